//! The rows of one block of delimited text.

use std::sync::Arc;

use super::blocks::{BLOCK_BYTES, Block, lines};
use super::cells::read_plain;
use super::dialect::Dialect;
use super::heading::Heading;
use super::number::quick_numbers;
use super::time::time_of;
use super::tokens::{Span, Tokens, unescape};
use crate::error::Fault;
use crate::profile::positional_name;
use crate::read::{
    Batch, DateOrder, Field, Header, Lesson, Misfit, Quoting, Reading, SkippedLines, Style, Take,
};
use crate::simd::prefetch;

const TOTALS: [&[u8]; 4] = [b"total", b"totals", b"total:", b"grand total"];

/// A file's dialect under its table's style.
#[derive(Clone)]
pub(super) struct CsvFile<'a> {
    dialect: &'a Dialect,
    style: &'a Style,
    header: Arc<Header>,
    has_header: bool,
    /// The offset at which its rows start.
    pub body: usize,
}

pub(super) struct CsvBatch<'a> {
    file: CsvFile<'a>,
    block: Block,
    cells: Vec<Span>,
    /// Each row's first cell.
    rows: Vec<u32>,
    skipped: SkippedLines,
}

impl<'a> CsvFile<'a> {
    /// `partition` has the columns that the file's folders give.
    pub fn new(dialect: &'a Dialect, style: &'a Style, partition: &Header) -> Result<Self, Fault> {
        let own = |names: &'a Vec<String>| {
            let names = names.iter().filter(|name| partition.find(name).is_none());
            names.collect::<Vec<_>>()
        };
        let given = style.names.as_ref().map(own);
        let has_header = match (dialect.heading, &given) {
            (Heading::Names, _) | (Heading::Doubtful, None) => true,
            // Among files without a header, a part whose first row could be either has none.
            (Heading::Doubtful, Some(names)) => {
                !dialect.is_export || names.iter().any(|name| dialect.header.find(name).is_some())
            }
            (Heading::Values, _) => false,
        };
        let width = dialect.width;
        let header = match given {
            _ if has_header => dialect.header.clone(),
            None => {
                style.note(Lesson::NoHeader);
                return Err("it has no header line".into());
            }
            Some(names) if names.is_empty() => Header::new(
                (0..width)
                    .map(|i| Field::new(&positional_name(i)))
                    .collect(),
            ),
            Some(names) if names.len() == width => {
                Header::new(names.iter().map(|name| Field::new(name)).collect())
            }
            Some(names) => {
                let named = names.len();
                return Err(format!(
                    "it has no header line, and its {width} cells do not match the {named} \
                     columns that are named elsewhere; add a header line"
                )
                .into());
            }
        };
        Ok(Self {
            dialect,
            style,
            header,
            has_header,
            body: if has_header {
                dialect.body
            } else {
                dialect.first_row
            },
        })
    }

    /// Notes the next way of quoting to try, now that `bytes` could not be read.
    pub fn doubt_quoting(&self, bytes: &[u8]) {
        let quoting = self.style.quoting;
        if quoting == Quoting::Doubled && memchr::memmem::find(bytes, b"\\\"").is_some() {
            self.style.note(Lesson::Quoting(Quoting::Backslash));
        } else if self.dialect.may_lack_quoting && self.dialect.delimiter != b',' {
            self.style.note(Lesson::Quoting(Quoting::Literal));
        }
    }

    /// The start of a record that is really several rows: one cell happens to begin with a quote,
    /// and a later one to end with one. Each of its lines then has a row's number of delimiters.
    fn swallowed_rows(&self, bytes: &[u8], tokens: &Tokens) -> Option<usize> {
        let Dialect {
            delimiter, width, ..
        } = *self.dialect;
        let fewest_delimiters = if delimiter.is_ascii_control() { 2 } else { 8 };
        let end_of = |record: u32| Some(tokens.records.get(record as usize)?.1 as usize);
        tokens.multiline.iter().find_map(|&record| {
            let start = record.checked_sub(1).and_then(end_of).unwrap_or(0);
            let lines = bytes[start..end_of(record)?].split(|byte| b"\r\n".contains(byte));
            let mut rows = 0;
            for line in lines.filter(|line| !line.is_empty()) {
                (memchr::memchr_iter(delimiter, line).count() + 1 == width).then_some(())?;
                rows += 1;
            }
            (rows > 1 && rows * (width - 1) >= fewest_delimiters).then_some(start + 1)
        })
    }

    fn tokens(&self, block: &Block) -> Result<Tokens, Fault> {
        let has_quotes = self.style.quoting != Quoting::Literal;
        let tokens = Tokens::new(&block.bytes, self.dialect.delimiter, has_quotes)?;
        if let Some(at) = tokens.bad_quote {
            self.doubt_quoting(&block.bytes);
            return Err(format!(
                "the quote opened on {} is not closed at the end of its cell; \
                 write a quote inside a cell as \"\"",
                block.line_at(at)
            )
            .into());
        }
        if self.dialect.may_lack_quoting
            && let Some(at) = self.swallowed_rows(&block.bytes, &tokens)
        {
            self.style.note(Lesson::Quoting(Quoting::Literal));
            return Err(format!(
                "a quote on {} is closed only on a later line, though each line between is a \
                 whole row; quote such cells, and write a quote inside one as \"\"",
                block.line_at(at)
            )
            .into());
        }
        Ok(tokens)
    }

    pub fn parse(self, mut block: Block) -> Result<CsvBatch<'a>, Fault> {
        let dialect = self.dialect;
        let width = dialect.width;
        let mut tokens = self.tokens(&block)?;
        for &cell in &tokens.escaped {
            unescape(&mut block.bytes, &mut tokens.cells[cell as usize]);
        }
        // Only a person or a spreadsheet adds empty rows and totals.
        let is_laid_out = self.has_header && !dialect.is_export;
        let mut skipped = SkippedLines::default();
        let text = |cell: &Span| cell.of(&block.bytes).trim_ascii();
        let mut rows = Vec::with_capacity(tokens.records.len());
        for (record, end) in tokens.records() {
            let cells = &tokens.cells[record.clone()];
            let is_empty = cells.iter().all(|cell| text(cell).is_empty())
                && !cells.iter().any(|cell| {
                    cell.is_quoted(&block.bytes) && (width == 1 || dialect.has_empty_labels)
                });
            // Files joined with `cat` repeat their header.
            let is_header = || {
                let mut names = cells.iter().zip(&dialect.names);
                self.has_header
                    && width > 1
                    && cells.len() >= width
                    && names.all(|(cell, name)| text(cell) == name)
            };
            let has_text = |extra: &[Span]| extra.iter().any(|cell| !text(cell).is_empty());
            if is_empty && (is_laid_out || cells.len() < width) {
                skipped.empty += u64::from(cells.len() >= width);
            } else if is_header() {
                skipped.other += 1;
            } else if cells.get(width..).is_none_or(has_text) {
                return Err(self.wrong_width(&block, cells.len(), end));
            } else {
                rows.push(record.start as u32);
            }
        }
        // A spreadsheet's last row may sum up the others.
        let first_cell = |row: &u32| text(&tokens.cells[*row as usize]);
        if let Some((last, others)) = rows.split_last().filter(|_| block.is_last && width > 1)
            && is_laid_out
            && TOTALS
                .iter()
                .any(|total| total.eq_ignore_ascii_case(first_cell(last)))
            && others.iter().all(|row| first_cell(row) != first_cell(last))
        {
            rows.pop();
            skipped.other += 1;
        }
        if block.is_first && self.has_header {
            skipped.other += dialect.lines_around_header;
        }
        // In a file of one column, a null is written as a line with nothing on it.
        if width == 1 && tokens.multiline.is_empty() {
            let ending = usize::from(block.is_first && self.body > 0);
            skipped.empty +=
                lines(&block.bytes).saturating_sub(tokens.records.len() + ending) as u64;
        }
        Ok(CsvBatch {
            file: self,
            block,
            cells: tokens.cells,
            rows,
            skipped,
        })
    }

    fn wrong_width(&self, block: &Block, found: usize, at: usize) -> Fault {
        if block.bytes.contains(&b'"') {
            self.doubt_quoting(&block.bytes);
        }
        let width = self.dialect.width;
        let cause = match found < width {
            true => "is the file cut short?",
            false => "does a cell need quotes?",
        };
        let cells = if found == 1 { "cell" } else { "cells" };
        let first = if self.has_header {
            "the header"
        } else {
            "the first row"
        };
        format!(
            "{} has {found} {cells} but {first} has {width}; {cause}",
            block.line_at(at)
        )
        .into()
    }
}

impl CsvBatch<'_> {
    #[inline(always)]
    fn span(&self, row: usize, column: usize) -> Span {
        self.cells[self.rows[row] as usize + column]
    }
}

impl Batch for CsvBatch<'_> {
    fn header(&self) -> &Arc<Header> {
        &self.file.header
    }

    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn read(
        &self,
        column: usize,
        reading: &Reading,
        rows: &[u32],
        take: Take,
    ) -> Result<(), Misfit> {
        if self.block.bytes.len() > 2 * BLOCK_BYTES {
            // A wide block outgrows the cache, and parsing would wait for one cell after another.
            for &row in rows {
                let start = self.span(row as usize, column).start as usize;
                [start, start + 32]
                    .into_iter()
                    .for_each(|at| prefetch(&self.block.bytes, at));
            }
        }
        let cell = |row| self.span(row, column).of(&self.block.bytes);
        let decimal = self.file.dialect.decimals[column];
        let span = |row| self.span(row, column);
        let quick = || Some(quick_numbers(&self.block.bytes, rows, span, decimal));
        let is_label = |row| {
            let span = self.span(row, column);
            self.file.dialect.has_empty_labels
                && span.start == span.end
                && span.is_quoted(&self.block.bytes)
        };
        read_plain(rows, cell, quick, is_label, decimal, reading, take).map_err(|misfit| {
            match misfit {
                Misfit::Fault(fault) => Misfit::Fault(
                    format!(
                        "in column `{}`, {fault}",
                        self.file.header.fields[column].name
                    )
                    .into(),
                ),
                found => found,
            }
        })
    }

    fn skipped_lines(&self) -> SkippedLines {
        self.skipped
    }

    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault> {
        let time = |span: Span| {
            time_of(span.of(&self.block.bytes), order).map_err(|fault| {
                super::time::on_line(fault, self.block.line_at(span.start as usize))
            })
        };
        (0..self.rows())
            .map(|row| time(self.span(row, column)))
            .collect()
    }
}
