//! Metrics measured on labelled rows, from counts that can be merged and stored.

mod breakdown;
mod classes;
mod errors;
mod join;
mod ranking;
mod skew;

use serde::{Deserialize, Serialize};

pub use self::breakdown::Breakdown;
pub use self::join::{KeyRange, LabelIndex, LabelIndexBuilder, SampleJoin};
pub use self::skew::Skew;
use self::{classes::ClassCounts, errors::ErrorSums};
use crate::{Metrics, Target, Task, Unusable, packed, stats::ratio};

/// AUC is exact up to this many distinct scores. Past it, neighbouring scores share a cell.
const EXACT_CELLS: usize = 1 << 18;
/// The cells that [`Tally::compact`] keeps for each prediction column.
const STORED_CELLS: usize = 1024;

/// The counts behind every measured metric. Its size does not grow with the rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    rows: u64,
    unscored: u64,
    labelled: u64,
    #[serde(with = "packed")]
    counts: Counts,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Counts {
    Classes(ClassCounts),
    Errors(ErrorSums),
}

/// What a [`Tally`] comes to.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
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

impl Tally {
    pub fn new(target: &Target) -> Self {
        let counts = match target.task {
            Task::Regression => Counts::Errors(ErrorSums::default()),
            Task::Binary => Counts::Classes(ClassCounts::new(2, 1)),
            Task::Multiclass => {
                Counts::Classes(ClassCounts::new(target.class_count(), target.class_count()))
            }
        };
        let mut tally = Self {
            rows: 0,
            unscored: 0,
            labelled: 0,
            counts,
        };
        tally.share_cells(EXACT_CELLS);
        tally
    }

    /// Counts one row: a score for each prediction column, and its [`Target::outcome`].
    /// A classifier's scores must not be ones that [`Target::refuses`].
    #[inline]
    pub fn add(&mut self, scores: &[f64], outcome: f64) {
        self.rows += 1;
        if !scores.iter().all(|score| score.is_finite()) {
            self.unscored += 1;
            return;
        }
        let outcome = (!outcome.is_nan()).then_some(outcome);
        self.labelled += u64::from(outcome.is_some());
        match &mut self.counts {
            Counts::Classes(counts) => counts.add(scores, outcome.map(|class| class as usize)),
            Counts::Errors(sums) => sums.add(scores[0], outcome),
        }
    }

    /// Counts many rows, given a vector for each prediction column.
    pub fn add_columns(&mut self, scores: &[Vec<f64>], outcomes: &[f64]) {
        let mut of_row = Vec::new();
        for (row, &outcome) in outcomes.iter().enumerate() {
            of_row.clear();
            of_row.extend(scores.iter().map(|column| column[row]));
            self.add(&of_row, outcome);
        }
    }

    /// Adds the rows of another tally of the same model.
    pub fn merge(&mut self, other: &Self) -> Result<(), Unusable> {
        match (&mut self.counts, &other.counts) {
            (Counts::Classes(counts), Counts::Classes(more)) => counts.merge(more)?,
            (Counts::Errors(sums), Counts::Errors(more)) => sums.merge(more),
            _ => return Err(Unusable::OtherTask),
        }
        self.rows += other.rows;
        self.unscored += other.unscored;
        self.labelled += other.labelled;
        Ok(())
    }

    /// Shrinks it to a few kilobytes, for storing. Only AUC loses precision.
    pub fn compact(&mut self) {
        if let Counts::Classes(counts) = &mut self.counts {
            counts.limit_cells(STORED_CELLS);
        }
    }

    /// Divides a number of cells among the prediction columns.
    fn share_cells(&mut self, cells: usize) {
        if let Counts::Classes(counts) = &mut self.counts {
            counts.limit_cells((cells / counts.columns()).max(64));
        }
    }

    pub fn measure(&self) -> Measured {
        let figures = match &self.counts {
            _ if self.labelled == 0 => Measured::default(),
            Counts::Classes(counts) => counts.measure(),
            Counts::Errors(sums) => sums.measure(),
        };
        Measured {
            rows: self.rows,
            unscored: self.unscored,
            labelled: self.labelled,
            ..figures
        }
    }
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
