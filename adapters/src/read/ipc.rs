//! Arrow IPC files (Feather 2) and streams.

use std::io::BufRead;
use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader, read_footer_length};
use arrow_schema::ArrowError;

use super::arrow::{ArrowBatch, flatten, header_of};
use super::ranges::Cursor;
use super::{BATCH_ROWS, Piece, Pieces, Ranges};
use crate::error::Fault;

pub(super) fn file_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    let open = || -> Result<_, Fault> {
        check_index(file.as_ref())?;
        Ok(FileReader::try_new(Cursor::buffered(file.clone()), None)?)
    };
    let reader = open().map_err(|error| format!("the file is truncated or corrupt ({error})"))?;
    Ok(pieces(reader, |reader, batches| reader.num_batches() == batches))
}

/// The reader trusts the footer's list of batches, so make sure that it covers the file and no more.
fn check_index(file: &dyn Ranges) -> Result<(), Fault> {
    /// The end-of-stream marker and padding.
    const SLACK: i128 = 72;
    let mut tail = [0; 10];
    let end = file.size().checked_sub(10).ok_or("it has no footer")?;
    file.read_at(end, &mut tail)?;
    let length = read_footer_length(tail)?;
    let start = end.checked_sub(length as u64).ok_or("its footer is too long")?;
    let mut footer = vec![0; length];
    file.read_at(start, &mut footer)?;
    let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| "its footer is malformed")?;
    let blocks = [footer.recordBatches(), footer.dictionaries()].into_iter().flatten().flatten();
    let ends = blocks.map(|b| i128::from(b.offset()) + i128::from(b.metaDataLength()) + i128::from(b.bodyLength()));
    let covered = match ends.max() {
        Some(last) => (0..=SLACK).contains(&(i128::from(start) - last)),
        // Then the file holds only the schema, of which the footer has a copy.
        None => i128::from(start) <= length as i128 + 3 * SLACK,
    };
    if covered { Ok(()) } else { Err("its footer does not match its batches".into()) }
}

pub(super) fn stream_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    // The format lets a stream end without its marker, but writers add it, and a writer that died
    // between two batches would otherwise go unnoticed.
    let mut end = [0; 8];
    file.read_at(file.size().checked_sub(8).ok_or("the Arrow stream is truncated")?, &mut end)?;
    if end != [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0] {
        return Err("the Arrow stream is truncated: it has no end marker".into());
    }
    let reader = StreamReader::try_new(Cursor::buffered(file), None)?;
    Ok(pieces(reader, |reader, _| reader.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty)))
}

/// A reader takes some corrupt messages for the end, so `is_whole` checks it after its last batch.
fn pieces<'a, R: RecordBatchReader + Send + 'a>(mut reader: R, is_whole: fn(&mut R, usize) -> bool) -> Pieces<'a> {
    let header = header_of(&reader.schema());
    // An empty batch first, so that a file without rows still shows its columns.
    let first = RecordBatch::new_empty(reader.schema());
    let mut read = 0;
    let rest = std::iter::from_fn(move || match reader.next() {
        None if !is_whole(&mut reader, read) => Some(Err(ArrowError::IpcError("it ends before its last batch".into()))),
        batch => batch.inspect(|_| read += 1),
    });
    let batches = [Ok(first)].into_iter().chain(rest);
    Box::new(batches.flat_map(move |batch| {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => {
                return vec![Err(format!("the file is truncated or corrupt ({error})").into())];
            }
        };
        let slices = (0..batch.num_rows().max(1)).step_by(BATCH_ROWS).map(|start| {
            let slice = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
            let header = header.clone();
            Ok(Box::new(move |sink: &mut dyn super::Sink| {
                let columns = flatten(&slice)?.into_iter().map(Some).collect();
                sink.batch(&ArrowBatch { header, columns, rows: slice.num_rows() }, true).map(drop)
            }) as Piece)
        });
        slices.collect()
    }))
}
