//! Arrow IPC files (Feather 2) and streams. Both hold the same messages, which are read here one at
//! a time so that each size they claim is checked before it is acted on.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, Message, MetadataVersion, root_as_footer, root_as_message};

use super::arrow::{ArrowBatch, flatten, header_of};
use super::ranges::Cursor;
use super::{BATCH_ROWS, Decode, Pieces, Ranges, Sink, numbered};
use crate::error::Fault;
use crate::limits::{check_rows, check_unpacked, damaged};

/// Comes before a message's length.
const MARKER: [u8; 4] = [0xff; 4];

pub(super) fn file_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    /// The end-of-stream marker and padding.
    const SLACK: i128 = 72;
    let mut tail = [0; 10];
    let end = file
        .size()
        .checked_sub(10)
        .ok_or_else(|| damaged("it has no footer"))?;
    file.read_at(end, &mut tail)?;
    let length = read_footer_length(tail).map_err(damaged)?;
    let start = end
        .checked_sub(length as u64)
        .ok_or_else(|| damaged("its footer is too long"))?;
    let mut footer = vec![0; length];
    file.read_at(start, &mut footer)?;
    let footer = root_as_footer(&footer).map_err(|_| damaged("its footer is malformed"))?;
    let blocks: Vec<Block> = [footer.dictionaries(), footer.recordBatches()]
        .into_iter()
        .flatten()
        .flatten()
        .copied()
        .collect();
    let size = |block: &Block| i128::from(block.metaDataLength()) + i128::from(block.bodyLength());
    let covered = match blocks
        .iter()
        .map(|block| i128::from(block.offset()) + size(block))
        .max()
    {
        Some(last) => (0..=SLACK).contains(&(i128::from(start) - last)),
        // Then the file holds only the schema, of which the footer has a copy.
        None => i128::from(start) <= length as i128 + 3 * SLACK,
    };
    let mut offsets = foldhash::HashSet::default();
    if !covered || !blocks.iter().all(|block| offsets.insert(block.offset())) {
        return Err(damaged("its footer does not match its batches"));
    }
    let mut messages = Messages::new(file.clone());
    let listed = blocks.into_iter().map(move |block| {
        messages
            .cursor
            .seek(SeekFrom::Start(block.offset().try_into()?))?;
        let found = messages
            .read()?
            .filter(|found| found.bytes.len() as i128 == size(&block));
        found.ok_or_else(|| "its footer does not match its batches".into())
    });
    pieces(footer.schema(), file.size(), listed)
}

pub(super) fn stream_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    let mut messages = Messages::new(file.clone());
    let first = messages
        .read()
        .and_then(|first| Ok(first.ok_or("it has no schema")?))
        .map_err(damaged)?;
    let first = first.message()?;
    // The format lets a stream end without its marker, but writers add it, and a writer that died
    // between two batches would otherwise go unnoticed.
    let rest = std::iter::from_fn(move || match messages.read() {
        Ok(None) if !messages.cursor.fill_buf().is_ok_and(<[u8]>::is_empty) => {
            Some(Err("it goes on after its end marker".into()))
        }
        read => read.transpose(),
    });
    pieces(first.header_as_schema(), file.size(), rest)
}

struct Messages {
    cursor: BufReader<Cursor>,
    size: u64,
}

/// A message as the file has it: its length, its description and its body.
struct Framed {
    bytes: Vec<u8>,
    description: std::ops::Range<usize>,
}

impl Messages {
    fn new(file: Arc<dyn Ranges>) -> Self {
        Self {
            size: file.size(),
            cursor: Cursor::buffered(file),
        }
    }

    /// `None` at the end marker.
    fn read(&mut self) -> Result<Option<Framed>, Fault> {
        let mut bytes = Vec::new();
        self.append(&mut bytes, 4)?;
        if bytes == MARKER {
            self.append(&mut bytes, 4)?;
        }
        let (start, length) = (
            bytes.len(),
            bytes
                .last_chunk()
                .map_or(0, |&length| i32::from_le_bytes(length)),
        );
        if length == 0 {
            return Ok(None);
        }
        self.append(&mut bytes, length.into())?;
        let mut framed = Framed {
            description: start..bytes.len(),
            bytes,
        };
        let body = framed.message()?.bodyLength();
        self.append(&mut framed.bytes, body)?;
        Ok(Some(framed))
    }

    fn append(&mut self, bytes: &mut Vec<u8>, length: i64) -> Result<(), Fault> {
        let left = self.size.saturating_sub(self.cursor.stream_position()?);
        let length = u64::try_from(length)
            .ok()
            .filter(|&length| length <= left)
            .ok_or("it ends early")?;
        let start = bytes.len();
        bytes.resize(start + length as usize, 0);
        Ok(self.cursor.read_exact(&mut bytes[start..])?)
    }
}

impl Framed {
    fn message(&self) -> Result<Message<'_>, Fault> {
        Ok(root_as_message(&self.bytes[self.description.clone()])
            .map_err(|_| "a message is malformed")?)
    }

    /// `None` for a dictionary, which `decoder` keeps.
    fn decode(self, decoder: &mut FileDecoder) -> Result<Option<RecordBatch>, Fault> {
        let (message, body) = (self.message()?, &self.bytes[self.description.end..]);
        let dictionary = message.header_as_dictionary_batch();
        let batch = dictionary.map_or(message.header_as_record_batch(), |dictionary| {
            dictionary.data()
        });
        let batch = batch.ok_or("a message is not a batch")?;
        if batch.compression().is_some() {
            // Each buffer starts with the size that it unpacks to, or -1 if it is not packed.
            let claim = |at: i64| {
                body.get(usize::try_from(at).ok()?..)?
                    .first_chunk()
                    .copied()
                    .map(i64::from_le_bytes)
            };
            let buffers = batch
                .buffers()
                .into_iter()
                .flatten()
                .filter(|buffer| buffer.length() > 0);
            let claims = buffers.filter_map(|buffer| u64::try_from(claim(buffer.offset())?).ok());
            check_unpacked(claims.fold(0, u64::saturating_add), body.len() as u64)?;
        }
        let block = Block::new(0, self.description.end.try_into()?, body.len() as i64);
        if dictionary.is_some() {
            return Ok(decoder
                .read_dictionary(&block, &self.bytes.into())
                .map(|()| None)?);
        }
        Ok(decoder.read_record_batch(&block, &self.bytes.into())?)
    }
}

fn pieces<'a>(
    schema: Option<arrow_ipc::Schema>,
    file_bytes: u64,
    messages: impl Iterator<Item = Result<Framed, Fault>> + Send + 'a,
) -> Result<Pieces<'a>, Fault> {
    let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
    if !schema.endianness().equals_to_target_endianness() {
        return Err("it was written in another byte order".into());
    }
    let schema = Arc::new(try_fb_to_schema(schema).map_err(damaged)?);
    let header = header_of(&schema)?;
    // An empty batch first, so that a file without rows still shows its columns.
    let first = RecordBatch::new_empty(schema.clone());
    // V1 lets each message give its own version: pyarrow writes a V5 footer after V4 messages.
    let (mut decoder, mut rows) = (FileDecoder::new(schema, MetadataVersion::V1), 0_u64);
    let mut decode = move |framed: Result<Framed, Fault>| {
        let batch = framed?.decode(&mut decoder)?;
        rows = rows.saturating_add(batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
        check_rows(rows, file_bytes)?;
        Ok::<_, Fault>(batch)
    };
    let rest = messages.filter_map(move |framed| decode(framed).map_err(damaged).transpose());
    let slices = move |batch: RecordBatch| {
        let header = header.clone();
        (0..batch.num_rows().max(1))
            .step_by(BATCH_ROWS)
            .map(move |start| {
                let (slice, header) = (
                    batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)),
                    header.clone(),
                );
                Ok(Box::new(move |sink: &mut dyn Sink| {
                    let columns = flatten(&slice)?.into_iter().map(Some).collect();
                    sink.batch(
                        &ArrowBatch {
                            header,
                            columns,
                            rows: slice.num_rows(),
                        },
                        true,
                    )
                    .map(drop)
                }) as Decode)
            })
    };
    Ok(numbered([Ok(first)].into_iter().chain(rest).flat_map(
        move |batch| -> Box<dyn Iterator<Item = _> + Send> {
            match batch {
                Ok(batch) => Box::new(slices(batch)),
                Err(fault) => Box::new([Err(fault)].into_iter()),
            }
        },
    )))
}
