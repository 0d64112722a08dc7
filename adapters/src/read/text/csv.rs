//! The rows of one block of delimited text.

use std::sync::Arc;

use super::cells::read_plain;
use super::dialect::Dialect;
use super::number::quick_number;
use super::time::time_of;
use super::tokens::{Span, Tokens, unescape};
use super::{BLOCK_BYTES, Block};
use crate::error::Fault;
use crate::read::{Batch, DateOrder, Header, Misfit, Reading, Take};
use crate::simd::prefetch;

const TOTALS: [&[u8]; 4] = [b"total", b"totals", b"total:", b"grand total"];

pub(super) struct CsvBatch<'a> {
    dialect: &'a Dialect,
    block: Block,
    cells: Vec<Span>,
    /// Each row's first cell.
    rows: Vec<u32>,
}

pub(super) fn parse(mut block: Block, dialect: &Dialect) -> Result<CsvBatch<'_>, Fault> {
    let mut tokens = Tokens::new(&block.bytes, dialect.delimiter)?;
    if let Some(at) = tokens.bad_quote {
        let line = block.line_at(at);
        return Err(format!(
            "the quote opened on line {line} is not closed at the end of its cell; write a quote inside a cell as \"\""
        )
        .into());
    }
    for &cell in &tokens.escaped {
        unescape(&mut block.bytes, &mut tokens.cells[cell as usize]);
    }
    let width = dialect.names.len();
    let text = |cell: &Span| cell.of(&block.bytes).trim_ascii();
    let mut rows = Vec::with_capacity(tokens.records.len());
    for (record, end) in tokens.records() {
        let cells = &tokens.cells[record.clone()];
        // In a file of one column, `""` is how a missing value is written.
        let blank = cells.iter().all(|cell| text(cell).is_empty())
            && (width > 1 || cells[0].start != cells[0].end);
        // Files joined with `cat` repeat their header.
        let header = || {
            width > 1
                && cells.len() >= width
                && cells
                    .iter()
                    .zip(&dialect.names)
                    .all(|(cell, name)| text(cell) == name)
        };
        if blank || header() {
            continue;
        }
        if cells
            .get(width..)
            .is_none_or(|extra| extra.iter().any(|cell| !text(cell).is_empty()))
        {
            let cause = if cells.len() < width {
                "is the file cut short?"
            } else {
                "does a cell need quotes?"
            };
            let (line, found) = (block.line_at(end), cells.len());
            let cells = if found == 1 { "cell" } else { "cells" };
            return Err(format!(
                "line {line} has {found} {cells} but the header has {width}; {cause}"
            )
            .into());
        }
        rows.push(record.start as u32);
    }
    // A spreadsheet's last row may sum up the others.
    let first_cell = |row: &u32| text(&tokens.cells[*row as usize]);
    if let Some((last, others)) = rows.split_last().filter(|_| block.is_last && width > 1)
        && TOTALS
            .iter()
            .any(|total| total.eq_ignore_ascii_case(first_cell(last)))
        && others.iter().all(|row| first_cell(row) != first_cell(last))
    {
        rows.pop();
    }
    Ok(CsvBatch {
        dialect,
        block,
        cells: tokens.cells,
        rows,
    })
}

impl CsvBatch<'_> {
    #[inline(always)]
    fn span(&self, row: usize, column: usize) -> Span {
        self.cells[self.rows[row] as usize + column]
    }
}

impl Batch for CsvBatch<'_> {
    fn header(&self) -> &Arc<Header> {
        &self.dialect.header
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
        let decimal = self.dialect.decimals[column];
        let quick = |row| {
            quick_number(
                &self.block.bytes,
                self.span(row, column),
                decimal,
                reading.origin,
            )
        };
        read_plain(rows, cell, quick, decimal, reading, take).map_err(|misfit| match misfit {
            Misfit::Fault(fault) => Misfit::Fault(
                format!(
                    "in column `{}`, {fault}",
                    self.dialect.header.fields[column].name
                )
                .into(),
            ),
            found => found,
        })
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
