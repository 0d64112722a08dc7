//! What the checks of one column share: its gate, its history and the slack.

use dataforge_adapters::Bucket;
use ndarray::Array1;

use super::Share;
use super::coverage::Slack;
use super::evidence::{Contrast, FALSE_ALARM_RATE, Gate, Swing};
use super::windows::{Past, Windowed};

/// A value or category with this share of either side is followed by itself.
pub const HEAVY: f64 = 0.02;
/// The families of checks among which a column's false alarm rate is split.
const FAMILIES: usize = 6;
/// An uncommon value must pass the most that such a value took in any window by this factor.
const BEYOND_PEAK: f64 = 1.5;

pub struct Trial<'a> {
    /// For one family of checks.
    pub gate: Gate,
    /// A floor for how much rows come in clumps of one value, as when they are joined to a coarser
    /// table. Many rows then weigh as one.
    pub clumping: f64,
    pub history: Option<Windowed<'a>>,
    pub slack: &'a Slack,
}

/// One share, ready for the gates.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub was: f64,
    pub now: f64,
    /// The reference's share once the slack is allowed for.
    expected: Share,
    current: Share,
    /// `None` when the history does not follow this share.
    pub swing: Option<Swing>,
}

impl<'a> Trial<'a> {
    /// For one of `columns`, whose current data has `rows`.
    pub fn new(columns: usize, rows: u64, history: Option<Windowed<'a>>, slack: &'a Slack) -> Self {
        let gate = Gate {
            alpha: FALSE_ALARM_RATE,
            length: history.as_ref().map(|history| history.length),
            floor: 0.0,
        };
        let clumping = history
            .as_ref()
            .map_or(0.0, |history| clumping(history, rows));
        Self {
            gate: gate.among(columns * FAMILIES),
            clumping,
            history,
            slack,
        }
    }

    pub fn measure(
        &self,
        reference: Share,
        current: Share,
        past: impl FnOnce(&Windowed) -> Option<Past>,
    ) -> Measured {
        let expected = self.slack.excuse(reference, current);
        let past = self.history.as_ref().and_then(past);
        let swing = past.map(|past| past.total.swing(&past.windows, &expected.contrast(current)));
        Measured {
            was: reference.rate(),
            now: current.rate(),
            expected,
            current,
            swing,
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
        let passing = share.was < HEAVY && share.was < share.now && share.now <= BEYOND_PEAK * peak;
        let gate = self.gate.above(floor);
        !passing && share.moved(gate) && share.moved(gate.among(rivals()))
    }

    /// Whether a whole distribution moved by more than chance and its usual swing.
    pub fn differs(&self, reference: &[f64], current: &[f64], splits: &[[Array1<f64>; 2]]) -> bool {
        let contrast = Contrast::of_counts(&self.slack.excuse_all(reference, current), current);
        let windows = splits.iter().filter_map(|[rest, window]| {
            Some(Contrast::of_counts(rest.as_slice()?, window.as_slice()?))
        });
        self.gate.passes(&contrast, Swing::of(windows, &contrast))
    }
}

/// From the uncommon values, which swing little for any other reason.
fn clumping(history: &Windowed, rows: u64) -> f64 {
    let singles = history
        .buckets
        .iter()
        .filter(|bucket| matches!(bucket, Bucket::Equal(_) | Bucket::Category(_)));
    let pasts = singles.filter_map(|&bucket| history.of(bucket));
    let uncommon = pasts.filter(|past| past.total.hits > 0.0 && past.total.rate() < 0.1);
    Swing::floor(uncommon.map(|past| {
        past.total
            .swing(&past.windows, &past.total.contrast(Share::new(0, rows)))
    }))
}

impl Measured {
    pub fn moved(&self, gate: Gate) -> bool {
        self.expected
            .moved_to(self.current, self.swing.unwrap_or_default(), gate)
    }

    /// For choosing the share that tells most.
    pub fn size(&self) -> f64 {
        self.expected.distance(self.current)
    }

    /// The floor that these shares set for each other, and for kin that have no history.
    pub fn floor<'a>(family: impl IntoIterator<Item = &'a Self>) -> f64 {
        Swing::floor(family.into_iter().filter_map(|share| share.swing))
    }
}
