//! Splits delimited text into cells. A quote is special only at the start of a cell, so the one in
//! `5" pipe` is text.

use crate::limits::TooLarge;
use crate::simd::{matching, vectorised};

/// Each delimiter or quote costs eight bytes. Only a block with an enormous record has this many.
const MOST_MARKS: usize = 16 << 20;

/// Where a cell's text lies in its block.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline(always)]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start as usize..self.end as usize]
    }

    pub fn is_quoted(self, bytes: &[u8]) -> bool {
        bytes[..self.start as usize].ends_with(b"\"")
    }
}

#[derive(Default)]
pub(super) struct Tokens {
    /// Without their outer quotes.
    pub cells: Vec<Span>,
    /// For each record, the number of cells up to its end and the offset of its line ending. A line
    /// without a byte is no record.
    pub records: Vec<(u32, u32)>,
    /// The cells in which quotes are doubled.
    pub escaped: Vec<u32>,
    /// Where the first quote that is never closed, or has more text after its close, was opened.
    pub bad_quote: Option<usize>,
    /// The records, by number, with a line ending inside quotes.
    pub multiline: Vec<u32>,
}

impl Tokens {
    /// Without `has_quotes`, a quote is text wherever it is.
    pub fn new(bytes: &[u8], delimiter: u8, has_quotes: bool) -> Result<Self, TooLarge> {
        let mut tokens = Self {
            cells: Vec::with_capacity((bytes.len() / 6).min(MOST_MARKS / 8)),
            ..Self::default()
        };
        if has_quotes && memchr::memchr(b'"', bytes).is_some() {
            vectorised(
                #[inline(always)]
                || tokens.split_quoted(bytes, delimiter),
            )?;
        } else {
            vectorised(
                #[inline(always)]
                || tokens.split_plain(bytes, delimiter),
            )?;
        }
        if delimiter == b' ' {
            tokens.join_runs_of_spaces(bytes);
        }
        Ok(tokens)
    }

    /// Columns that are lined up with spaces have no empty cells between them.
    fn join_runs_of_spaces(&mut self, bytes: &[u8]) {
        let mut kept = Self::default();
        let mut escaped = self.escaped.iter().peekable();
        for (record, end) in self.records() {
            let first = kept.cells.len();
            for i in record {
                let cell = self.cells[i];
                if escaped.next_if_eq(&&(i as u32)).is_some() {
                    kept.escaped.push(kept.cells.len() as u32);
                }
                if cell.start < cell.end || cell.is_quoted(bytes) {
                    kept.cells.push(cell);
                }
            }
            if kept.cells.len() > first {
                kept.records.push((kept.cells.len() as u32, end as u32));
            }
        }
        self.cells = kept.cells;
        self.records = kept.records;
        self.escaped = kept.escaped;
        self.multiline.clear();
    }

    /// Each record's cells, with the offset of its line ending.
    pub fn records(&self) -> impl Iterator<Item = (std::ops::Range<usize>, usize)> + '_ {
        let mut first = 0;
        self.records.iter().map(move |&(end, offset)| {
            (
                std::mem::replace(&mut first, end as usize)..end as usize,
                offset as usize,
            )
        })
    }

    #[inline(always)]
    fn end_record(&mut self, at: u32, start: u32) {
        let first = self.records.last().map_or(0, |&(end, _)| end);
        if start == at && self.cells.len() as u32 == first + 1 {
            self.cells.pop();
        } else {
            self.records.push((self.cells.len() as u32, at));
        }
    }

    #[inline(always)]
    fn split_plain(&mut self, bytes: &[u8], delimiter: u8) -> Result<(), TooLarge> {
        let mut start = 0;
        for_each_match(
            bytes,
            [delimiter, b'\n', b'\r'],
            #[inline(always)]
            |at, byte| {
                self.cells.push(Span { start, end: at });
                if byte != delimiter {
                    self.end_record(at, start);
                }
                start = at + 1;
            },
        )
    }

    #[inline(always)]
    fn split_quoted(&mut self, bytes: &[u8], delimiter: u8) -> Result<(), TooLarge> {
        let mut start = 0;
        let mut opened = None;
        let mut closed = 0;
        let mut inside = false;
        let mut escaped = false;
        for_each_match(
            bytes,
            [delimiter, b'\n', b'\r', b'"'],
            #[inline(always)]
            |at, byte| {
                if byte == b'"' {
                    match opened {
                        Some(_) if inside => (inside, closed) = (false, at),
                        Some(_) if closed + 1 == at => (inside, escaped) = (true, true),
                        None if is_blank(&bytes[start as usize..at as usize]) => {
                            (opened, inside) = (Some(at), true)
                        }
                        _ => {}
                    }
                } else if !inside {
                    let mut cell = Span { start, end: at };
                    if let Some(opened) = opened.take() {
                        cell = Span {
                            start: opened + 1,
                            end: closed,
                        };
                        if !is_blank(&bytes[closed as usize + 1..at as usize]) {
                            self.bad_quote.get_or_insert(opened as usize);
                        }
                        if std::mem::take(&mut escaped) {
                            self.escaped.push(self.cells.len() as u32);
                        }
                    }
                    self.cells.push(cell);
                    if byte != delimiter {
                        self.end_record(at, start);
                    }
                    start = at + 1;
                } else if byte != delimiter
                    && self.multiline.last() != Some(&(self.records.len() as u32))
                {
                    self.multiline.push(self.records.len() as u32);
                }
            },
        )?;
        if let Some(opened) = opened {
            self.bad_quote.get_or_insert(opened as usize);
        }
        Ok(())
    }
}

#[inline(always)]
fn is_blank(bytes: &[u8]) -> bool {
    // Backwards, so that no run of spaces is walked once for every later quote.
    bytes.iter().rev().all(|&byte| byte == b' ')
}

/// Visits each of `needles` in `bytes`, then a newline after the last byte.
#[inline(always)]
fn for_each_match<const N: usize>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(u32, u8),
) -> Result<(), TooLarge> {
    let mut marks = 0;
    let (vectors, rest) = bytes.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    last[rest.len()] = b'\n';
    for (i, vector) in vectors.iter().chain([&last]).enumerate() {
        let mut mask = matching(vector, needles);
        marks += mask.count_ones() as usize;
        if marks > MOST_MARKS {
            return Err(TooLarge(
                "a record has over 16 million delimiters and quotes".into(),
            ));
        }
        while mask != 0 {
            let lane = mask.trailing_zeros();
            visit(i as u32 * 64 + lane, vector[lane as usize % 64]);
            mask &= mask - 1;
        }
    }
    Ok(())
}

/// The length of the whole records at the start of `bytes`, if there are any.
pub(super) fn last_record_end(bytes: &[u8], delimiter: u8) -> Result<Option<usize>, TooLarge> {
    let is_newline = |byte| byte == b'\n' || byte == b'\r';
    // Only quotes matter, and only the stretches between quoted cells can hold a line ending.
    let mut gaps = Vec::new();
    let (mut outside_from, mut inside) = (0, false);
    if memchr::memchr(b'"', bytes).is_some() {
        for_each_match(bytes, [b'"'], |at, _| {
            let at = at as usize;
            let before = || {
                bytes[..at]
                    .iter()
                    .rfind(|&&byte| byte != b' ' || byte == delimiter)
            };
            if inside {
                (outside_from, inside) = (at + 1, false);
            } else if at == outside_from
                || before().is_none_or(|&byte| byte == delimiter || is_newline(byte))
            {
                gaps.push(outside_from as u32..at as u32);
                inside = true;
            }
        })?;
    }
    if !inside {
        gaps.push(outside_from as u32..bytes.len() as u32);
    }
    Ok(gaps.iter().rev().find_map(|gap| {
        let start = gap.start as usize;
        memchr::memrchr2(b'\n', b'\r', &bytes[start..gap.end as usize]).map(|at| start + at + 1)
    }))
}

/// Undoubles the quotes of a cell in place.
pub(super) fn unescape(bytes: &mut [u8], cell: &mut Span) {
    let (mut from, mut to) = (cell.start as usize, cell.start as usize);
    while from < cell.end as usize {
        bytes[to] = bytes[from];
        from += 1 + usize::from(bytes[from] == b'"');
        to += 1;
    }
    bytes[to..cell.end as usize].fill(b' ');
    cell.end = to as u32;
}
