//! What one run of DataHub's profiler measured: a `datasetProfile`, without its sample values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub at: Timestamp,
    /// Its `rowCount`, which may be the whole table's although only a part was measured.
    pub rows: Option<u64>,
    /// For a partition, or without `rows`: about how many its counts and proportions imply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub implied_rows: Option<u64>,
    pub partition: Option<String>,
    /// The size of the sample, if it is of one.
    pub sample: Option<u64>,
    pub columns: BTreeMap<String, ColumnSummary>,
}

/// Only summaries of the same extent can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    #[default]
    Table,
    TableSample,
    Partition,
    PartitionSample,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnSummary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_rate: Option<f64>,
    /// The mean, the median and the standard deviation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moments: Option<[f64; 3]>,
    /// Ranks from 0 to 1 and their values, ascending.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quantiles: Vec<(f64, f64)>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub frequencies: BTreeMap<String, u64>,
}

impl Summary {
    pub fn extent(&self) -> Extent {
        match (&self.partition, self.sample) {
            (None, None) => Extent::Table,
            (None, Some(_)) => Extent::TableSample,
            (Some(_), None) => Extent::Partition,
            (Some(_), Some(_)) => Extent::PartitionSample,
        }
    }

    /// How many rows the columns' figures rest on.
    pub fn measured_rows(&self) -> u64 {
        self.sample.or(self.implied_rows).or(self.rows).unwrap_or(0)
    }
}

impl Extent {
    pub fn words(self) -> &'static str {
        match self {
            Self::Table => "the whole table",
            Self::TableSample => "a sample",
            Self::Partition => "one partition",
            Self::PartitionSample => "a sample of one partition",
        }
    }
}
