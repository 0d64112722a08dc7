//! Cuts a stream of text into blocks of whole records.

use std::io::{self, Read};

use super::rewriting::{Rewrite, Rewritten};
use super::tokens::last_record_end;
use crate::error::Fault;
use crate::limits::damaged;

/// With its index of cells, a block fits the second-level cache.
pub(super) const BLOCK_BYTES: usize = 256 << 10;
/// Wide rows get larger blocks, so that each column still has a run of cells.
const BLOCK_BYTES_PER_COLUMN: usize = 2 << 10;
const LONGEST_BLOCK: usize = 8 << 20;
const LONGEST_RECORD: usize = 64 << 20;

/// Whole records, and the line on which the first starts.
pub(super) struct Block {
    pub bytes: Vec<u8>,
    line: usize,
    /// What a line is called in messages: the lines of a JSON array are its items.
    unit: &'static str,
    pub is_first: bool,
    pub is_last: bool,
}

impl Block {
    /// Such as `line 7`.
    pub fn line_at(&self, offset: usize) -> String {
        format!("{} {}", self.unit, self.line + lines(&self.bytes[..offset]))
    }

    pub fn checked(self) -> Result<Self, Fault> {
        check_text(&self.bytes, self.line).map(|()| self)
    }
}

pub(super) fn check_text(bytes: &[u8], line: usize) -> Result<(), Fault> {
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

pub(super) fn lines(bytes: &[u8]) -> usize {
    match memchr::memchr_iter(b'\n', bytes).count() {
        0 => memchr::memchr_iter(b'\r', bytes.strip_suffix(b"\r").unwrap_or(bytes)).count(),
        newlines => newlines,
    }
}

/// Where a block may end.
#[derive(Clone, Copy, Default)]
pub(super) struct Cut {
    pub columns: usize,
    /// The delimiter, if a quoted cell may hold a line ending.
    pub quoted_by: Option<u8>,
}

pub(super) struct Blocks {
    text: Box<dyn Read + Send>,
    /// About how long the text is, so that a small file gets a small buffer.
    size: u64,
    pending: Vec<u8>,
    ended: bool,
    line: usize,
    unit: &'static str,
    has_begun: bool,
}

impl Blocks {
    pub fn new(text: Box<dyn Read + Send>, size: u64) -> Self {
        Self {
            text,
            size,
            pending: Vec::new(),
            ended: false,
            line: 1,
            unit: "line",
            has_begun: false,
        }
    }

    /// The rest of the text, passed through `rewrite`.
    pub fn rewritten(self, rewrite: impl Rewrite + 'static, unit: &'static str) -> Self {
        let text = io::Cursor::new(self.pending).chain(self.text);
        Self {
            line: self.line,
            unit,
            ..Self::new(Box::new(Rewritten::new(text, rewrite)), self.size)
        }
    }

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
                Ok(read) => {
                    filled += read;
                    self.ended = read == 0;
                }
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
        let block = Block {
            is_first: !self.has_begun,
            is_last: self.ended && rest.is_empty(),
            bytes: std::mem::replace(&mut self.pending, rest),
            line: self.line,
            unit: self.unit,
        };
        self.line += lines(&block.bytes);
        block
    }

    /// The first bytes of the text.
    pub fn peek(&mut self) -> Result<&[u8], Fault> {
        self.fill(BLOCK_BYTES / 4)?;
        Ok(&self.pending)
    }

    /// Enough of the first lines to tell how they are written, and whether that is all the text.
    pub fn first_lines(&mut self) -> Result<(&[u8], bool), Fault> {
        let mut length = self.peek()?.len();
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
        Ok((&self.pending, self.ended))
    }

    pub fn skip(&mut self, length: usize) -> Result<(), Fault> {
        self.fill(length)?;
        self.split(length.min(self.pending.len()));
        Ok(())
    }

    /// Empty at the end of the text.
    pub fn next(&mut self, cut: Cut) -> Result<Block, Fault> {
        let mut length = (cut.columns * BLOCK_BYTES_PER_COLUMN).clamp(BLOCK_BYTES, LONGEST_BLOCK);
        loop {
            self.fill(length + 1)?;
            // Not all that is pending, which is more after sniffing: each pass must cut alike.
            let front = &self.pending[..length.min(self.pending.len())];
            let end = match cut.quoted_by {
                _ if self.pending.len() <= length => Some(self.pending.len()),
                Some(delimiter) => last_record_end(front, delimiter)?,
                None => memchr::memrchr2(b'\n', b'\r', front).map(|newline| newline + 1),
            };
            match end {
                Some(end) => {
                    let block = self.split(end);
                    self.has_begun = true;
                    return Ok(block);
                }
                // In small steps, so that few short records come with a long one.
                None if length < LONGEST_RECORD => {
                    length = (length + length / 4).min(LONGEST_RECORD)
                }
                None => return Err(self.too_long()),
            }
        }
    }

    fn too_long(&self) -> Fault {
        let Self { unit, line, .. } = self;
        Box::new(LongRecord(format!(
            "the record on {unit} {line} is over 64 MB; is a quote left open?"
        )))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct LongRecord(String);
