//! What a check can have the console draw.

use jiff::{Timestamp, civil::Date};
use serde::{Deserialize, Serialize};

use super::{context::SideRecord, metrics::ModelMetrics};
use crate::histogram::Bar;

pub enum Chart {
    /// When the subject was written, oldest first.
    Writes(Vec<Timestamp>),
    /// Oldest first.
    RowsByDay(Vec<DayRows>),
    Histogram(ColumnHistogram),
    /// One for each version of a model.
    Performance(Box<ModelMetrics>),
}

pub struct DayRows {
    pub date: Date,
    pub rows: i64,
    pub is_failing: bool,
}

/// The columns of a check's last comparison. The console draws them for a check that lists this
/// kind among its records.
#[derive(Debug, Serialize, Deserialize)]
pub struct Histograms {
    pub at: Timestamp,
    /// Worst first.
    pub columns: Vec<ColumnHistogram>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnHistogram {
    pub name: String,
    pub drifted: bool,
    pub psi: Option<f64>,
    /// Of the reference, then of the current data.
    pub null_rates: [f64; 2],
    /// The bars are ranges of numbers, in order.
    pub is_axis: bool,
    /// The bars' labels are raw values. Unless this is set, they must not leave the machine.
    pub may_show_values: bool,
    pub bars: Vec<Bar>,
}

impl SideRecord for Histograms {
    const KIND: &'static str = "histograms";
}
