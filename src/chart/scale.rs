//! A vertical axis with round ends.

use super::{Tick, at};
use crate::{domain::words::number, monitor::histogram::round_step};

const GRIDLINES: f64 = 4.0;

pub struct Scale {
    low: f64,
    step: f64,
    steps: f64,
    is_share: bool,
}

impl Scale {
    /// It spans the finite `values`, and at least a hundredth of the largest.
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = range(values);
        let largest = least.abs().max(most.abs());
        let span = (most - least).max(if largest == 0.0 { 1.0 } else { largest / 100.0 });
        let step = round_step(span / GRIDLINES);
        Self::from_step((least / step).floor() * step, step, most, false)
    }

    /// For values from 0 to 1, which it labels as percentages.
    pub fn of_shares(values: impl IntoIterator<Item = f64>) -> Self {
        let [least, most] = range(values);
        let step = round_step((most - least).max(0.01) / GRIDLINES);
        Self::from_step(
            ((least / step).floor() * step).min(1.0 - step),
            step,
            most,
            true,
        )
    }

    fn from_step(low: f64, step: f64, most: f64, is_share: bool) -> Self {
        Self {
            low,
            step,
            steps: ((most - low) / step - 1e-9).ceil().max(1.0),
            is_share,
        }
    }

    pub fn y(&self, value: f64) -> f64 {
        100.0 - (value - self.low) / (self.step * self.steps) * 100.0
    }

    pub fn ticks(&self) -> Vec<Tick> {
        let values = (0..=self.steps as u32).map(|index| self.low + f64::from(index) * self.step);
        let tick = |value: f64| Tick {
            at: self.y(value),
            label: match self.is_share {
                true => format!("{}%", at(value * 100.0)),
                // Adding up steps leaves a trace of rounding where there should be a zero.
                false if value.abs() < self.step / 1e6 => "0".to_owned(),
                false => number(value, 4),
            },
        };
        values.map(tick).collect()
    }
}

/// The least and the most of the finite values; zeros if there are none.
pub(super) fn range(values: impl IntoIterator<Item = f64>) -> [f64; 2] {
    let finite = values.into_iter().filter(|value| value.is_finite());
    (finite.map(|value| [value; 2]))
        .reduce(|[least, most], [value, _]| [least.min(value), most.max(value)])
        .unwrap_or_default()
}
