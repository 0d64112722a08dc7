//! A regression model's sums.

use super::{measured::Measured, skew::Skew};
use crate::stats::ratio;
use crate::{Metric, Metrics};

/// Larger errors count as this, so that their squares stay finite.
const LARGEST: f64 = 1e140;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorSums {
    absolute_errors: Moments,
    /// The predictions of the rows with a label, and of those without.
    labelled: Moments,
    unlabelled: Moments,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Moments {
    rows: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        let value = value.clamp(-LARGEST, LARGEST);
        self.rows += 1.0;
        self.sum += value;
        self.squares += value * value;
    }

    fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn mean(&self) -> f64 {
        ratio(self.sum, self.rows)
    }

    fn variance(&self) -> f64 {
        (ratio(self.squares, self.rows) - self.mean().powi(2)).max(0.0)
    }
}

impl ErrorSums {
    pub fn add(&mut self, prediction: f64, label: Option<f64>) {
        match label {
            Some(label) => {
                self.absolute_errors.add((label - prediction).abs());
                self.labelled.add(prediction);
            }
            None => self.unlabelled.add(prediction),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.absolute_errors.merge(&other.absolute_errors);
        self.labelled.merge(&other.labelled);
        self.unlabelled.merge(&other.unlabelled);
    }

    pub fn measure(&self) -> Measured {
        let errors = &self.absolute_errors;
        Measured {
            metrics: Metrics::from([
                (Metric::Mae, errors.mean()),
                (Metric::Rmse, ratio(errors.squares, errors.rows).sqrt()),
            ]),
            skew: self.is_skewed().then_some(Skew::Score),
            standard_error: ratio(errors.variance(), errors.rows - 1.0).sqrt(),
            ..Measured::default()
        }
    }

    /// Whether the labelled rows' mean prediction is clearly not that of all rows.
    fn is_skewed(&self) -> bool {
        let mut all = self.labelled.clone();
        all.merge(&self.unlabelled);
        let gap = (self.labelled.mean() - all.mean()).abs();
        let chance = (1.0 / self.labelled.rows - 1.0 / all.rows).sqrt();
        gap > all.variance().sqrt() * (4.0 * chance).max(0.1)
    }
}
