//! The counts behind every measured metric, which can be merged.

use super::{classes::ClassCounts, errors::ErrorSums, measured::Measured};
use crate::{Target, Task, Unusable};

/// AUC is exact up to this many distinct scores. Past it, neighbouring scores share a cell.
pub const EXACT_CELLS: usize = 1 << 18;

/// Its size does not grow with the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    rows: u64,
    unscored: u64,
    labelled: u64,
    counts: TaskCounts,
}

#[derive(Clone, Debug, PartialEq)]
enum TaskCounts {
    Classes(ClassCounts),
    Errors(ErrorSums),
}

impl Tally {
    pub fn new(target: &Target) -> Self {
        let counts = match target.task {
            Task::Regression => TaskCounts::Errors(ErrorSums::default()),
            Task::Binary => TaskCounts::Classes(ClassCounts::new(2, 1)),
            Task::Multiclass => {
                TaskCounts::Classes(ClassCounts::new(target.class_count(), target.class_count()))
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
            TaskCounts::Classes(counts) => counts.add(scores, outcome.map(|class| class as usize)),
            TaskCounts::Errors(sums) => sums.add(scores[0], outcome),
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
            (TaskCounts::Classes(counts), TaskCounts::Classes(more)) => counts.merge(more)?,
            (TaskCounts::Errors(sums), TaskCounts::Errors(more)) => sums.merge(more),
            _ => return Err(Unusable::OtherTask),
        }
        self.rows += other.rows;
        self.unscored += other.unscored;
        self.labelled += other.labelled;
        Ok(())
    }

    /// How many rows have both a prediction and a label.
    pub fn labelled(&self) -> u64 {
        self.labelled
    }

    /// Divides a number of cells among the prediction columns.
    pub(super) fn share_cells(&mut self, cells: usize) {
        if let TaskCounts::Classes(counts) = &mut self.counts {
            counts.limit_cells((cells / counts.columns()).max(64));
        }
    }

    pub fn measure(&self) -> Measured {
        let figures = match &self.counts {
            _ if self.labelled == 0 => Measured::default(),
            TaskCounts::Classes(counts) => counts.measure(),
            TaskCounts::Errors(sums) => sums.measure(),
        };
        Measured {
            rows: self.rows,
            unscored: self.unscored,
            labelled: self.labelled,
            ..figures
        }
    }
}
