//! Text files: CSV with any usual delimiter, and JSON Lines. One thread at a time cuts the stream
//! into blocks of whole records, and any thread parses a block.

mod cells;
mod csv;
mod dialect;
mod digits;
mod json;
mod missing;
mod number;
mod time;
mod tokens;

pub(crate) use cells::{as_key, looks_like, number_of};
pub(super) use cells::{read_plain, read_strings};
pub(super) use number::Decimal;
pub(crate) use time::{date_of, is_time, time_of, time_of_number};

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use self::dialect::Dialect;
use super::ranges::Cursor;
use super::{Decode, Pieces, Ranges, Sink, numbered};
use crate::error::Fault;
use crate::limits::{Limited, UNPACKS_TOO_FAR, damaged, most_unpacked};

/// With its index of cells, a block fits the second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// Wide rows get larger blocks, so that each column still has a run of cells.
const BLOCK_BYTES_PER_COLUMN: usize = 2 << 10;
const LONGEST_BLOCK: usize = 8 << 20;
const LONGEST_RECORD: usize = 64 << 20;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

/// How a file is written, once its start has been read.
pub(super) struct Syntax {
    named_json: bool,
    records: OnceLock<Records>,
}

impl Syntax {
    pub fn new(file_name: &str) -> Self {
        let mut extensions = file_name.rsplit('.').take(2).map(str::to_lowercase);
        Self {
            named_json: extensions.any(|e| ["json", "jsonl", "ndjson"].contains(&&*e)),
            records: OnceLock::new(),
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.records.get(), Some(Records::Json))
    }
}

enum Records {
    /// Nothing but white space.
    None,
    Json,
    Csv(Dialect),
}

pub(super) fn pieces<'a>(
    file: Arc<dyn Ranges>,
    compression: Compression,
    syntax: &'a Syntax,
) -> Result<Pieces<'a>, Fault> {
    let (size, left) = (file.size(), most_unpacked(file.size()));
    let raw = Cursor::buffered(file);
    let (unpacked, size): (Box<dyn Read + Send>, _) = match compression {
        Compression::None => (Box::new(raw), size),
        Compression::Gzip => (Box::new(MultiGzDecoder::new(raw)), size.saturating_mul(8)),
        Compression::Zstd => (
            Box::new(zstd::Decoder::with_buffer(raw)?),
            size.saturating_mul(8),
        ),
    };
    let unpacked = Limited {
        bytes: unpacked,
        left,
        words: UNPACKS_TOO_FAR,
    };
    let text = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(unpacked);
    let mut blocks = Blocks {
        text,
        size,
        pending: Vec::new(),
        ended: false,
        line: 1,
    };
    let records = match syntax.records.get() {
        Some(known) => known,
        None => {
            let sniffed = blocks.sniff(syntax.named_json)?;
            syntax.records.get_or_init(|| sniffed)
        }
    };
    if let Records::Csv(dialect) = records {
        blocks.fill(dialect.body)?;
        blocks.split(dialect.body.min(blocks.pending.len()));
    }
    let mut first = true;
    Ok(numbered(std::iter::from_fn(move || {
        let block = match blocks.next(records) {
            // A file with a header and no rows still shows its columns.
            Ok(block) if block.bytes.is_empty() && !first => return None,
            Ok(block) => block,
            Err(fault) => return Some(Err(fault)),
        };
        first = false;
        Some(Ok(Box::new(move |sink: &mut dyn Sink| match records {
            Records::None => Ok(()),
            Records::Json => sink.batch(&json::parse(block.checked()?)?, true).map(drop),
            Records::Csv(dialect) => sink
                .batch(&csv::parse(block.checked()?, dialect)?, true)
                .map(drop),
        }) as Decode))
    })))
}

/// Whole records, and the line on which the first starts.
struct Block {
    bytes: Vec<u8>,
    line: usize,
    is_last: bool,
}

impl Block {
    fn line_at(&self, offset: usize) -> usize {
        self.line + lines(&self.bytes[..offset])
    }

    fn checked(self) -> Result<Self, Fault> {
        check_text(&self.bytes, self.line).map(|()| self)
    }
}

fn check_text(bytes: &[u8], line: usize) -> Result<(), Fault> {
    if let Some(at) = memchr::memchr(0, bytes) {
        let line = line + lines(&bytes[..at]);
        return Err(format!(
            "line {line} has a zero byte: the file is corrupt, binary, or UTF-16 without a byte order mark"
        )
        .into());
    }
    match std::str::from_utf8(bytes) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            "line {} is not UTF-8; save the file as UTF-8",
            line + lines(&bytes[..error.valid_up_to()])
        )
        .into()),
    }
}

fn lines(bytes: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', bytes).count() {
        0 => memchr::memchr_iter(b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).count(),
        newlines => newlines,
    }
}

struct Blocks<R> {
    text: R,
    /// About how long the text is, so that a small file gets a small buffer.
    size: u64,
    pending: Vec<u8>,
    ended: bool,
    line: usize,
}

impl<R: Read> Blocks<R> {
    /// Reads until `length` bytes are pending or the text ends.
    fn fill(&mut self, length: usize) -> Result<(), Fault> {
        let mut filled = self.pending.len();
        while filled < length && !self.ended {
            if filled == self.pending.len() {
                self.pending.resize(
                    length.min(
                        filled
                            .saturating_mul(2)
                            .max(self.size.saturating_add(1) as usize),
                    ),
                    0,
                );
            }
            match self.text.read(&mut self.pending[filled..]) {
                Ok(read) => (filled, self.ended) = (filled + read, read == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error)
                    if error.raw_os_error().is_some()
                        || error.kind() == io::ErrorKind::FileTooLarge =>
                {
                    return Err(error.into());
                }
                Err(error) => return Err(damaged(error)),
            }
        }
        self.pending.truncate(filled);
        Ok(())
    }

    fn split(&mut self, length: usize) -> Block {
        let rest = self.pending.split_off(length);
        let is_last = self.ended && rest.is_empty();
        let block = Block {
            bytes: std::mem::replace(&mut self.pending, rest),
            line: self.line,
            is_last,
        };
        self.line += lines(&block.bytes);
        block
    }

    fn sniff(&mut self, named_json: bool) -> Result<Records, Fault> {
        let mut length = BLOCK_BYTES / 4;
        self.fill(length)?;
        let is_short = |lines, length| {
            lines < 50 && length < LONGEST_BLOCK || lines == 0 && length < LONGEST_RECORD
        };
        while !self.ended && is_short(lines(&self.pending), length) {
            length *= 2;
            self.fill(length)?;
        }
        if !self.ended && lines(&self.pending) == 0 {
            return Err(self.too_long());
        }
        let start = self.pending.trim_ascii_start();
        let second = start
            .get(1..)
            .unwrap_or_default()
            .trim_ascii_start()
            .first();
        match (start.first(), second) {
            (None, _) if self.ended => Ok(Records::None),
            (Some(b'{'), _) => Ok(Records::Json),
            (Some(b'['), Some(b'{' | b'[' | b']')) => Err(
                "it is one JSON array; write one object on each line, as `jq -c '.[]'` does".into(),
            ),
            _ if named_json => Ok(Records::Json),
            _ => Dialect::sniff(&self.pending, self.ended).map(Records::Csv),
        }
    }

    /// Empty at the end of the text.
    fn next(&mut self, records: &Records) -> Result<Block, Fault> {
        let columns = if let Records::Csv(dialect) = records {
            dialect.header.fields.len()
        } else {
            0
        };
        let mut length = (columns * BLOCK_BYTES_PER_COLUMN).clamp(BLOCK_BYTES, LONGEST_BLOCK);
        loop {
            self.fill(length + 1)?;
            // Not all that is pending, which is more after sniffing: each pass must cut alike.
            let front = &self.pending[..length.min(self.pending.len())];
            let end = match records {
                _ if self.pending.len() <= length => Some(self.pending.len()),
                Records::Csv(dialect) => tokens::last_record_end(front, dialect.delimiter)?,
                _ => memchr::memrchr2(b'\n', b'\r', front).map(|newline| newline + 1),
            };
            match end {
                Some(end) => return Ok(self.split(end)),
                // In small steps, so that few short records come with a long one.
                None if length < LONGEST_RECORD => {
                    length = (length + length / 4).min(LONGEST_RECORD)
                }
                None => return Err(self.too_long()),
            }
        }
    }

    fn too_long(&self) -> Fault {
        format!(
            "the record on line {} is over 64 MB; is a quote left open?",
            self.line
        )
        .into()
    }
}
