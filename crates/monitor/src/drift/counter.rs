//! Recognises numbers that are expected to move: row ids, and clocks or calendar parts kept as
//! plain numbers.

use dataforge_adapters::{Column, History, Numeric};
use ndarray::{Axis, s};

use super::mix::rank_scores;

/// Whether the reference counts up and the current values carry on from it.
pub fn counts_up(column: &Column, reference: &Numeric, current: &Numeric) -> bool {
    let span = reference.max - reference.min;
    // A counter that jumps by many times its whole past has more likely changed unit.
    let pace = (current.total() as f64 / reference.total() as f64).max(1.0);
    let in_step = current.quantile(0.5) <= reference.max + 50.0 * pace * span;
    let serial = is_serial(reference)
        && current.min >= reference.min
        && current.max > reference.max.max(current.min);
    let clock = || {
        current.quantile(0.01) >= reference.quantile(0.9)
            && column.history.as_ref().is_some_and(rises_with_time)
    };
    in_step && (serial || clock())
}

/// Whole numbers, none twice, that fill most of their range.
fn is_serial(side: &Numeric) -> bool {
    side.points()
        .all(|(value, count)| count <= 1 && value.fract() == 0.0)
        && side.max - side.min < 2.0 * side.finite() as f64
}

/// No period's mean rank is below the one before, and together they cover much of the range.
fn rises_with_time(history: &History) -> bool {
    const FEWEST_PERIODS: usize = 4;
    let counts = history.counts.slice(s![.., 1..]).mapv(|count| count as f64);
    let [ranks, _] = rank_scores(counts.sum_axis(Axis(0)).view());
    let filled = counts
        .rows()
        .into_iter()
        .filter(|period| period.sum() > 0.0);
    let means: Vec<f64> = filled
        .map(|period| ranks.dot(&period) / period.sum())
        .collect();
    means.len() >= FEWEST_PERIODS
        && means.is_sorted_by(|a, b| *a <= b + 1e-9)
        && means[means.len() - 1] - means[0] > 0.4
}
