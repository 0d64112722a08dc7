//! Turns files into cells. A file is cut into pieces that any thread can decode, and each piece
//! hands its cells to a [`Sink`]. Nothing here knows what is done with them.

mod arrow;
mod file;
mod header;
mod ipc;
mod parquet;
mod partition;
mod ranges;
mod text;

pub(crate) use file::DataFile;
pub(crate) use header::{Field, Header};
pub(crate) use partition::is_dated;
pub use ranges::{Object, Ranges};
pub(crate) use text::{is_time, looks_like, time_of, time_of_number};

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::Categorical;
use crate::error::Fault;

/// Rows decoded at a time: enough to amortise a call, few enough to stay in cache.
const BATCH_ROWS: usize = 8192;
/// Stands for a missing time among microseconds since 1970.
pub(crate) const NO_TIME: i64 = i64::MIN;

/// What a column's cells are. A column has the narrowest kind that fits all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Empty,
    Number,
    Boolean,
    Time,
    Text,
}

impl Kind {
    pub fn widen(self, found: Self) -> Self {
        if self == Self::Empty || self == found {
            found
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
    /// The baseline had no value, so a word that was missing there, such as `none`, is missing among labels too.
    pub was_empty: bool,
    /// Subtracted from numbers before they are rounded to doubles.
    pub origin: f64,
    /// Whether text among numbers or times is missing, rather than a misfit.
    pub skips_strays: bool,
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
    /// This many times.
    Times(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    Unknown,
    DayFirst,
    MonthFirst,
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
}

pub(crate) trait Sink {
    /// Rows may come several times with different columns; they are `new` in exactly one batch.
    /// Returns whether more are wanted.
    fn batch(&mut self, batch: &dyn Batch, new: bool) -> Result<bool, Fault>;

    /// Cells of the wanted column `job` without their rows, each occurring `weights` times or once.
    /// Only under [`Layout::Any`].
    fn cells(&mut self, job: usize, cells: Cells<'_>, weights: Option<&[u32]>);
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
}

pub(crate) type Piece<'a> = Box<dyn FnOnce(&mut dyn Sink) -> Result<(), Fault> + Send + 'a>;
pub(crate) type Pieces<'a> = Box<dyn Iterator<Item = Result<Piece<'a>, Fault>> + Send + 'a>;

/// `value - origin`, exact until the final rounding.
#[inline(always)]
fn relative(value: i128, origin: f64) -> f64 {
    value.saturating_sub(origin as i128) as f64
}
