//! The figures that labelled rows give.

use serde::{Deserialize, Serialize};

use super::skew::Skew;
use crate::{Metrics, stats::ratio};

/// What a [`Tally`](crate::Tally) comes to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub rows: u64,
    /// Rows without a prediction. No metric counts them.
    pub unscored: u64,
    /// Rows with both a prediction and a label.
    pub labelled: u64,
    /// On the labelled rows as they are.
    pub metrics: Metrics,
    /// How the labelled rows differ from the others, if they do.
    pub skew: Option<Skew>,
    /// With [`Skew::Class`]: the metrics with each class weighted up to its share of all rows.
    pub adjusted: Option<Metrics>,
    /// The most by which AUC can differ from its exact value.
    pub auc_bound: f64,
    /// The standard error of the headline metric, which is AUC or MAE.
    pub standard_error: f64,
}

impl Measured {
    /// The share of the scored rows that have a label.
    pub fn labelled_share(&self) -> f64 {
        ratio(self.labelled as f64, (self.rows - self.unscored) as f64)
    }

    /// The figures that stand for all the rows: the adjusted ones, if there are any.
    pub fn fairest(&self) -> &Metrics {
        self.adjusted.as_ref().unwrap_or(&self.metrics)
    }
}
