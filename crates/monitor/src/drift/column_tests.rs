//! What the checks of one column share: its gate, its history and the slack.

use dataforge_adapters::{Bucket, Column};

use super::Share;
use super::backtest::Backtest;
use super::coverage::Slack;
use super::evidence::{Gate, Swing};
use super::mix::Mix;
use super::share::Past;

/// A value or category with this share of either side is followed by itself.
pub const HEAVY: f64 = 0.02;
/// The families of checks among which the false alarm rate is split: six on each column, and the
/// searches of whole rows.
pub const FAMILIES: usize = 7;
/// A value with less than this share swings mostly because rows come in clumps.
const UNCOMMON: f64 = 0.1;
/// An uncommon value must gain this many times the most that such a value took in any window.
const BEYOND_PEAK: f64 = 2.0;

pub struct ColumnTests<'a> {
    /// For one family of checks.
    pub gate: Gate,
    pub history: Option<Backtest<'a>>,
    /// Rows without a time are in no period. With many of them, the history shows the swing but
    /// cannot forecast the whole.
    is_forecast: bool,
    slack: &'a Slack,
}

/// One share, ready for the gates.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub was: f64,
    pub now: f64,
    /// The forecast, once the slack is allowed for.
    expected: Share,
    current: Share,
    /// `None` when the history does not follow this share.
    pub swing: Option<Swing>,
}

impl<'a> ColumnTests<'a> {
    /// For one of `columns`, as the reference has it.
    pub fn new(
        columns: usize,
        column: &Column,
        history: Option<Backtest<'a>>,
        slack: &'a Slack,
    ) -> Self {
        let timed = history.as_ref().map_or(0.0, Backtest::values);
        let gate = Gate::new(history.as_ref().map(|history| history.length))
            .in_clumps_of(
                history
                    .as_ref()
                    .map_or(1.0, |history| clump(singles(history))),
            )
            .among(columns * FAMILIES);
        Self {
            gate,
            history,
            is_forecast: timed >= 0.98 * (column.rows - column.nulls) as f64,
            slack,
        }
    }

    pub fn measure(
        &self,
        reference: Share,
        current: Share,
        past: impl FnOnce(&Backtest) -> Option<Past>,
    ) -> Measured {
        let past = self.history.as_ref().and_then(past);
        let forecast = past.as_ref().map(|past| past.forecast);
        let forecast = forecast.filter(|forecast| self.is_forecast && forecast.rows > 0.0);
        Measured {
            was: reference.rate(),
            now: current.rate(),
            expected: self.slack.excuse(forecast.unwrap_or(reference), current),
            current,
            swing: past.as_ref().and_then(Past::swing),
        }
    }

    /// Both sides' counts in some groups, with the history's buckets summed into the same groups.
    pub fn mix(&self, sides: &[Vec<f64>; 2], group_of: impl Fn(Bucket) -> usize) -> Mix {
        let [reference, current] = sides;
        let history = self.history.as_ref();
        let past = history.map(|history| history.grouped(current.len(), group_of));
        let (forecast, windows) = past.unzip();
        let forecast = forecast.filter(|forecast| self.is_forecast && forecast.sum() > 0.0);
        let expected = forecast.as_ref().and_then(|counts| counts.as_slice());
        Mix {
            expected: self
                .slack
                .excuse_all(expected.unwrap_or(reference), current)
                .into(),
            current: current.clone().into(),
            windows: windows.unwrap_or_default(),
        }
    }

    /// Whether a single value or category moved. `rivals` counts those that could have by chance.
    pub fn level_moved(
        &self,
        share: &Measured,
        floor: f64,
        rivals: impl FnOnce() -> usize,
    ) -> bool {
        let peak = self.history.as_ref().map_or(0.0, |history| history.peak);
        let burst = (BEYOND_PEAK * peak).min(peak.midpoint(1.0));
        let gained = share.now - share.was;
        let is_burst = share.was < UNCOMMON && 0.0 < gained && gained <= burst;
        let gate = self.gate.above(floor);
        !is_burst && share.moved(gate) && share.moved(gate.among(rivals()))
    }
}

/// The past of each value or category that has a bucket of its own.
fn singles<'a>(history: &'a Backtest) -> impl Iterator<Item = Past> + 'a {
    let is_single =
        |at: &usize| matches!(history.buckets[*at], Bucket::Equal(_) | Bucket::Category(_));
    (0..history.buckets.len())
        .filter(is_single)
        .map(|at| history.at(at))
}

/// How many rows weigh as one, as when they are joined to a coarser table. It shows in the uncommon
/// values, which swing little for any other reason.
pub fn clump(values: impl Iterator<Item = Past>) -> f64 {
    let uncommon = values.filter(|past| past.total.hits > 0.0 && past.total.rate() < UNCOMMON);
    let clumps = uncommon.filter_map(|past| Some(past.swing()?.clump()));
    // Part of their swing is of the level, which each test allows for by itself.
    middle(clumps.collect()).unwrap_or(1.0).midpoint(1.0)
}

fn middle(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Measured {
    pub fn moved(&self, gate: Gate) -> bool {
        self.expected.moved_to(self.current, self.swing, gate)
    }

    /// For choosing the share that tells most.
    pub fn size(&self) -> f64 {
        self.expected.distance(self.current)
    }

    /// The floor that a family of shares sets for each of them: their median correlation.
    pub fn floor<'a>(family: impl IntoIterator<Item = &'a Self>) -> f64 {
        let swings = family.into_iter().filter_map(|share| share.swing);
        middle(swings.map(|swing| swing.correlation).collect()).unwrap_or(0.0)
    }
}
