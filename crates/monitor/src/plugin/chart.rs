//! What a check can have the console draw.

use std::collections::BTreeMap;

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
    DriftMap(DriftMap),
    /// A model's predictions, oldest first.
    Scores(Vec<ScoreWindow>),
}

pub struct ScoreWindow {
    pub start: Timestamp,
    /// The 5th, 25th, 50th, 75th and 95th.
    pub percentiles: [f32; 5],
    pub is_failing: bool,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// How each column fared on each recent day. It is drawn for a check that lists this kind among its
/// records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriftMap {
    /// Oldest first. A day on which nothing was judged is left out.
    pub days: Vec<DriftDay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftDay {
    pub date: Date,
    pub columns: BTreeMap<String, ColumnDay>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDay {
    pub psi: Option<f32>,
    pub null_rate: f32,
    pub state: ColumnState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnState {
    Steady,
    /// Away from its baseline, but in line with its recent history.
    Moved,
    Failing,
}

impl SideRecord for DriftMap {
    const KIND: &'static str = "drift_map";
}
