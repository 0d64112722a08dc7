//! How much a model's performance moves by itself from one period of the reference to the next.

use dataforge_adapters::NO_TIME;
use serde::{Deserialize, Serialize};

use crate::stats::{mean, value_counts};

/// Neighbouring periods are alike, so `n` of them average out like `n` to this power.
const INDEPENDENCE: f64 = 0.6;

/// The standard deviations are over single periods, in units of the headline metric's loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Swing {
    /// A period's length, and the reference's first and last time, in microseconds.
    pub step: i64,
    pub range: [i64; 2],
    pub periods: usize,
    /// Of the estimate, as the mix of rows changes.
    pub estimated: f64,
    /// Of the estimate's error, as the meaning of the labels changes.
    pub unseen: f64,
}

/// Where some rows lie in time, beside the reference.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// Whether most of them are outside the reference's time.
    pub is_later: bool,
    /// The variance that they may show, as a multiple of a single period's.
    pub variance: f64,
}

impl Swing {
    /// Rows without times are taken to be one later period.
    pub fn span(&self, times: &[i64]) -> Span {
        let dated = || times.iter().filter(|&&time| time != NO_TIME);
        let periods = value_counts(dated().map(|time| time.div_euclid(self.step) as f64));
        // Periods with few rows count for less.
        let rows = dated().count() as f64;
        let shares = periods.iter().map(|&(_, count)| count as f64 / rows);
        let part = match shares.map(|share| share * share).sum() {
            0.0 => 1.0,
            squares => f64::powf(squares, INDEPENDENCE),
        };
        let whole = (self.periods as f64).powf(-INDEPENDENCE);
        let [first, last] = self.range;
        let is_later = mean(dated().map(|time| f64::from((first..=last).contains(time)))) < 0.5;
        let variance = if is_later {
            part + whole
        } else {
            (part - 1.2 * whole).max(0.0)
        };
        Span { is_later, variance }
    }
}
