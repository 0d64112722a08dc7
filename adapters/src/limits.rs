//! The limits on a table's files, each far above real use. docs/limits.md states them.

use std::io::{self, Read};

use crate::background::check_wanted;
use crate::error::Fault;

pub(crate) const MOST_COLUMNS: usize = 20_000;
/// Levels of objects or structs.
pub(crate) const DEEPEST: usize = 64;
/// Every column of an object or struct repeats its name.
const LONGEST_PARENT_NAME: usize = 1000;
/// Files and folders met in one search.
pub(crate) const MOST_FILES: usize = 1_000_000;
/// A pipe or a command's output is kept on disk, which one that never ends would fill.
pub(crate) const LONGEST_STREAM: u64 = 16 << 30;
/// Compressed bytes may unpack to this much and [`MOST_GROWTH`] times their size. gzip itself
/// reaches 1,032 times at most.
const FREE_GROWTH: u64 = 128 << 20;
const MOST_GROWTH: u64 = 2000;
/// Run lengths let a few bytes stand for any number of rows.
const MOST_ROWS_A_BYTE: u64 = 100_000;

/// Input past a limit, which is not to be called corrupt.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TooLarge(pub String);

pub(crate) fn check_columns(columns: usize) -> Result<(), TooLarge> {
    ensure(columns <= MOST_COLUMNS, || {
        "it has over 20,000 columns".into()
    })
}

/// For an object or struct `depth` levels down, whose whole name has `name_bytes`.
pub(crate) fn check_nesting(depth: usize, name_bytes: usize) -> Result<(), TooLarge> {
    ensure(depth <= DEEPEST, || {
        format!("its columns are nested over {DEEPEST} deep")
    })?;
    ensure(name_bytes <= LONGEST_PARENT_NAME, || {
        "the name of a nested column is over 1,000 bytes".into()
    })
}

pub(crate) fn check_rows(rows: u64, file_bytes: u64) -> Result<(), TooLarge> {
    ensure(rows / MOST_ROWS_A_BYTE <= file_bytes, || {
        format!("it claims {rows} rows, over 100,000 for each byte")
    })
}

pub(crate) fn most_unpacked(packed: u64) -> u64 {
    packed
        .saturating_mul(MOST_GROWTH)
        .saturating_add(FREE_GROWTH)
}

pub(crate) const UNPACKS_TOO_FAR: &str = "it unpacks to over 128 MB plus 2,000 times its size";

pub(crate) fn check_unpacked(unpacked: u64, packed: u64) -> Result<(), TooLarge> {
    ensure(unpacked <= most_unpacked(packed), || UNPACKS_TOO_FAR.into())
}

fn ensure(holds: bool, words: impl FnOnce() -> String) -> Result<(), TooLarge> {
    if holds {
        Ok(())
    } else {
        Err(TooLarge(words()))
    }
}

/// Calls a decoder's failure damage, unless a limit caused it.
pub(crate) fn damaged(fault: impl Into<Fault>) -> Fault {
    let fault = fault.into();
    if fault.is::<TooLarge>() {
        fault
    } else {
        format!("the file is truncated or corrupt ({fault})").into()
    }
}

/// Fails with `words` once more than `left` bytes have been read, or the reading is cancelled.
pub(crate) struct Limited<R> {
    pub bytes: R,
    pub left: u64,
    pub words: &'static str,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_wanted().map_err(io::Error::other)?;
        let read = self.bytes.read(buffer)?;
        let too_long = || io::Error::new(io::ErrorKind::FileTooLarge, self.words);
        self.left = self.left.checked_sub(read as u64).ok_or_else(too_long)?;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_may_reach_its_limit_but_not_pass_it() {
        let copy = |bytes| {
            io::copy(
                &mut Limited {
                    bytes: io::repeat(0).take(bytes),
                    left: 100,
                    words: "long",
                },
                &mut io::sink(),
            )
        };
        assert_eq!(copy(100).unwrap(), 100);
        assert_eq!(copy(u64::MAX).unwrap_err().to_string(), "long");
    }
}
