//! What the checks of one column share: its false alarm rate, its history and the slack.

use ndarray::Array1;

use super::Share;
use super::coverage::Slack;
use super::evidence::{Contrast, LARGE_ENOUGH, Swing};
use super::windows::{Past, Windowed};

/// The most that chance alone may alarm on a whole comparison, however many columns it has.
pub fn false_alarm_rate() -> f64 {
    0.03
}

/// The families of checks among which a column's rate is split.
const FAMILIES: f64 = 6.0;

pub struct Trial<'a> {
    /// The false alarm rate of one family of checks.
    pub alpha: f64,
    pub history: Option<Windowed<'a>>,
    pub slack: &'a Slack,
}

/// One share, ready for the gates.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub was: f64,
    pub now: f64,
    pub contrast: Contrast,
    pub size: f64,
    /// `None` when the history does not follow this share.
    pub swing: Option<Swing>,
}

impl<'a> Trial<'a> {
    pub fn new(columns: usize, history: Option<Windowed<'a>>, slack: &'a Slack) -> Self {
        Self { alpha: false_alarm_rate() / columns.max(1) as f64 / FAMILIES, history, slack }
    }

    pub fn measure(&self, reference: Share, current: Share, past: impl FnOnce(&Windowed) -> Option<Past>) -> Measured {
        let expected = self.slack.excuse(reference, current);
        let contrast = expected.contrast(current);
        let swing = self.history.as_ref().and_then(past).map(|past| past.total.swing(&past.windows, &contrast));
        Measured { was: reference.rate(), now: current.rate(), contrast, size: expected.distance(current), swing }
    }

    /// Above 1 when the share passes every gate. It is one of `tests` in its family, and swings by
    /// at least `floor`.
    pub fn strength(&self, share: &Measured, tests: usize, floor: f64) -> f64 {
        if share.size < LARGE_ENOUGH {
            return 0.0;
        }
        share.contrast.strength(self.alpha / tests.max(1) as f64, share.swing.unwrap_or_default().at_least(floor))
    }

    /// Whether a single value or category moved. `rivals` is how many could have by chance.
    pub fn level_moved(&self, share: &Measured, rivals: usize, floor: f64) -> bool {
        let peak = self.history.as_ref().map_or(0.0, |history| history.peak);
        let passing = share.was < 0.02 && share.now > share.was && share.now <= 1.5 * peak;
        !passing && self.strength(share, rivals, floor) > 1.0
    }

    /// Whether a whole distribution moved by more than chance and its usual swing.
    pub fn differs(&self, reference: &[f64], current: &[f64], splits: &[[Array1<f64>; 2]]) -> bool {
        let contrast = Contrast::of_counts(&self.slack.excuse_all(reference, current), current);
        let windows =
            splits.iter().filter_map(|[rest, window]| Some(Contrast::of_counts(rest.as_slice()?, window.as_slice()?)));
        contrast.strength(self.alpha, Swing::of(windows, &contrast)) > 1.0
    }
}

impl Measured {
    /// The swing of the typical share among these.
    pub fn typical_swing<'a>(family: impl IntoIterator<Item = &'a Self>) -> f64 {
        Swing::typical(family.into_iter().filter_map(|share| share.swing))
    }
}
