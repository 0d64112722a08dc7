//! Turns files into cells. A file is cut into pieces that any thread can decode, and each piece
//! hands its cells to a [`Sink`]. Nothing here knows what is done with them.

mod arrow;
mod convert;
mod file;
mod header;
mod ipc;
mod json_value;
pub(crate) mod name_hints;
mod parquet;
mod partition;
mod ranges;
mod style;
mod text;

pub(crate) use arrow::{hyphenated, micros_per_unit, to_micros, type_name};
pub(crate) use file::DataFile;
pub(crate) use header::{Field, Header};
pub(crate) use json_value::{json_value, time_text};
pub(crate) use parquet::{Mapping, TableColumn, cells, records};
pub(crate) use partition::is_dated;
pub(crate) use ranges::OpenFile;
pub use ranges::{Object, Ranges};
pub(crate) use style::{Lesson, Quoting, Style};
pub use text::class_number;
pub(crate) use text::{
    TimeNumbers, as_key, date_of, looks_like, number_of, time_of, time_of_number,
};

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::error::Fault;
pub(crate) use crate::rows::NO_TIME;
use crate::rows::Packed;
use crate::{Categorical, UNDATED};

/// Rows decoded at a time: enough to amortise a call, few enough to stay in cache.
pub(crate) const BATCH_ROWS: usize = 8192;

/// What a column's cells are. A column has the narrowest kind that fits all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Empty,
    Number,
    Boolean,
    Time,
    Text,
    /// Lists and maps. A column that holds any is only checked for nulls.
    Nested,
}

impl Kind {
    pub fn widen(self, found: Self) -> Self {
        if self == Self::Empty || self == found {
            found
        } else if self == Self::Nested || found == Self::Nested {
            Self::Nested
        } else {
            Self::Text
        }
    }
}

/// How to read one column.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reading<'a> {
    pub kind: Kind,
    /// The baseline's kind, which settles cells that could be read in two ways.
    pub expected: Kind,
    /// The baseline's labels, which stay labels even if they look like `NA`.
    pub labels: Option<&'a Categorical>,
    /// The baseline had no value, so a word that was missing there, such as `none`, is missing
    /// among labels too.
    pub was_empty: bool,
    /// Subtracted from numbers before they are rounded to doubles.
    pub origin: f64,
    /// Whether text among numbers or times is missing, rather than a misfit.
    pub skips_strays: bool,
    /// The baseline's kind was inferred from text, so a typed cell is read as its text would be.
    pub is_loose: bool,
    /// The baseline holds no numbers but 0 and 1, so booleans are those.
    pub is_binary: bool,
    /// The numbers that count as times.
    pub time_numbers: TimeNumbers,
    /// The baseline counted UUIDs as their 16 bytes, as release 0.1.0 did.
    pub has_raw_uuids: bool,
}

/// Why a column's cells were not read.
pub(crate) enum Misfit {
    /// A cell is of this other kind.
    Found(Kind),
    Fault(Fault),
}

/// Non-null cells of one column.
#[derive(Clone, Copy)]
pub(crate) enum Cells<'a> {
    /// NaN is still among them.
    Numbers(&'a [f64]),
    Labels(&'a [&'a [u8]]),
    /// This many times, lists or maps.
    Present(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Unknown,
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SkippedLines {
    /// With nothing but empty cells.
    pub empty: u64,
    /// Titles, units, totals and repeats of the header.
    pub other: u64,
}

impl SkippedLines {
    pub fn add(&mut self, more: Self) {
        self.empty += more.empty;
        self.other += more.other;
    }
}

/// Receives cells and the row of each.
pub(crate) type Take<'a> = &'a mut dyn FnMut(Cells<'_>, &[u32]);

/// Some rows of a file.
pub(crate) trait Batch {
    /// All the file's columns, whichever of them this batch holds.
    fn header(&self) -> &Arc<Header>;

    fn rows(&self) -> usize;

    /// Passes on the non-null cells among `rows`. Does nothing for a column that it does not hold.
    fn read(
        &self,
        column: usize,
        reading: &Reading,
        rows: &[u32],
        take: Take,
    ) -> Result<(), Misfit>;

    /// Every row's microseconds since 1970, or [`NO_TIME`].
    fn times(&self, column: usize, order: DateOrder) -> Result<Vec<i64>, Fault>;

    /// The lines among its rows that were not taken as rows.
    fn skipped_lines(&self) -> SkippedLines {
        SkippedLines::default()
    }

    /// The microseconds of `rows`, which are known to hold times, in any column but the time
    /// column.
    fn dates(&self, column: usize, rows: &[u32]) -> Vec<i64> {
        dates_of_text(self, column, rows)
    }
}

fn dates_of_text(batch: &(impl Batch + ?Sized), column: usize, rows: &[u32]) -> Vec<i64> {
    let as_text = Reading {
        kind: Kind::Text,
        ..Reading::default()
    };
    let mut dates = Vec::new();
    let _ = batch.read(column, &as_text, rows, &mut |cells, _| {
        if let Cells::Labels(labels) = cells {
            dates.extend(labels.iter().map(|label| date_of(label)));
        }
    });
    dates.resize(rows.len(), UNDATED);
    dates
}

pub(crate) trait Sink {
    /// Rows may come several times with different columns; they are `new` in exactly one batch.
    /// Returns whether more are wanted.
    fn batch(&mut self, batch: &dyn Batch, new: bool) -> Result<bool, Fault>;

    /// Cells of the wanted column `job` without their rows, each occurring `weights` times or once.
    /// Only under [`Layout::Any`].
    fn cells(&mut self, _job: usize, _cells: Cells<'_>, _weights: Option<&[u32]>) {}

    /// Asked before bare cells come: which of their part's `rows` are sampled, ascending.
    fn sampled_rows(&mut self, _job: usize, _rows: u64) -> Vec<u32> {
        Vec::new()
    }

    /// The cell of each of those rows.
    fn sampled_cells(&mut self, _job: usize, _cells: Vec<Packed>) {}
}

/// How a columnar file may be cut up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Each row once, in order.
    WholeRows,
    /// Batches of some of the columns, each with the time column.
    WithTime,
    /// Also bare cells, where the range keeps every row.
    Any,
}

/// What one pass over a table needs.
pub(crate) struct Want<'a> {
    /// By [`Field::key`]: the job's number and how it reads.
    pub columns: HashMap<&'a str, (usize, Reading<'a>)>,
    pub time_column: Option<&'a str>,
    /// In microseconds. The sink filters rows; a reader may skip those that it knows lie outside.
    pub range: Option<Range<i64>>,
    pub layout: Layout,
    pub style: &'a Style,
    /// Whether [`Sink::sampled_rows`] may name any.
    pub is_sampled: bool,
}

pub(crate) struct Piece<'a> {
    /// The number of its block, batch or row group in the file, the same in every pass. Pieces of
    /// one part hold different columns of the same rows.
    pub part: usize,
    pub read: Decode<'a>,
}

type Decode<'a> = Box<dyn FnOnce(&mut dyn Sink) -> Result<(), Fault> + Send + 'a>;

/// Makes each of `parts` a piece.
fn numbered<'a>(parts: impl Iterator<Item = Result<Decode<'a>, Fault>> + Send + 'a) -> Pieces<'a> {
    Box::new(
        parts
            .enumerate()
            .map(|(part, read)| Ok(Piece { part, read: read? })),
    )
}

pub(crate) type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece<'a>, Fault>> + Send + 'a>;

/// `value - origin`, exact until the final rounding.
#[inline(always)]
fn relative(value: i128, origin: f64) -> f64 {
    value.saturating_sub(origin as i128) as f64
}
