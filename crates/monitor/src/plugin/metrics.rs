//! A model's metrics over time, as the console, the API and `/metrics` show them.

use std::collections::BTreeMap;

use dataforge_adapters::TimeRange;
use dataforge_performance::{Cause, Interval, Metric, Metrics};
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelMetrics {
    /// Its value in the `version_column`.
    pub version: Option<String>,
    /// The metric that decides, and that `days` follows: AUC or MAE.
    pub headline: Metric,
    pub reference: Metrics,
    /// Completes a sentence that starts with the model's name.
    pub summary: String,
    /// The newest rows that have enough labels.
    pub measured: Option<MeasuredSpan>,
    /// The newest window.
    pub estimated: Option<EstimatedSpan>,
    /// Oldest first.
    pub days: Vec<DayMetric>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeasuredSpan {
    /// `None` for a log without a time column, which is judged whole.
    pub window: Option<TimeRange>,
    pub labelled: u64,
    pub labelled_share: f64,
    pub metrics: Metrics,
    /// Worst first.
    #[serde(default)]
    pub segments: Vec<SegmentMetrics>,
}

/// The rows with one value of a column that `segments` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SegmentMetrics {
    pub column: String,
    /// Empty for null.
    pub value: String,
    pub labelled: u64,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EstimatedSpan {
    pub window: Option<TimeRange>,
    pub metrics: BTreeMap<Metric, Interval>,
    /// Worst first.
    pub causes: Vec<Cause>,
    /// Why it cannot be trusted.
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DayMetric {
    pub date: Date,
    pub rows: u64,
    pub labelled: u64,
    pub measured: Option<f64>,
    /// What was estimated for the last window that ended on this day.
    pub estimated: Option<Interval>,
    pub is_failing: bool,
}

impl ModelMetrics {
    /// Its last day and its first, which order versions by how lately they served.
    pub fn served(&self) -> [Option<Date>; 2] {
        [self.days.last(), self.days.first()].map(|day| day.map(|day| day.date))
    }
}
