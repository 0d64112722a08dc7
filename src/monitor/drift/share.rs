//! The test of one share of the rows: the nulls, one category, the values below a quantile.

use serde::{Deserialize, Serialize};

use super::evidence::{Contrast, LARGE_ENOUGH, Swing};
use super::trial::false_alarm_rate;

/// `hits` out of `rows`. Either may be an estimate, so neither need be whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub hits: f64,
    pub rows: f64,
}

impl Share {
    pub fn new(hits: u64, rows: u64) -> Self {
        Self { hits: hits as f64, rows: rows as f64 }
    }

    /// For a summary that gives a rate in place of a count.
    pub fn from_rate(rate: f64, rows: f64) -> Self {
        Self { hits: rate.clamp(0.0, 1.0) * rows, rows }
    }

    pub fn rate(self) -> f64 {
        if self.rows > 0.0 { (self.hits / self.rows).clamp(0.0, 1.0) } else { 0.0 }
    }

    /// Cohen's h: a change in a share, on a scale where small shares weigh what they should.
    pub fn distance(self, other: Self) -> f64 {
        2.0 * (other.rate().sqrt().asin() - self.rate().sqrt().asin()).abs()
    }

    pub(super) fn contrast(self, later: Self) -> Contrast {
        let row = |share: Self| [share.hits.max(0.0), (share.rows - share.hits).max(0.0)];
        Contrast { rose: later.rate() > self.rate(), ..Contrast::of_counts(&row(self), &row(later)) }
    }

    /// How the windows, each a part of this share's rows, stray from the rest of them.
    pub(super) fn swing(self, windows: &[Self], current: &Contrast) -> Swing {
        let rest = |window: &Self| Self { hits: self.hits - window.hits, rows: self.rows - window.rows };
        Swing::of(windows.iter().map(|window| rest(window).contrast(*window)), current)
    }
}

/// The rule on a single share, for callers that have summaries in place of profiles.
#[derive(Clone, Copy, Debug)]
pub struct ShareTest<'a> {
    pub reference: Share,
    pub current: Share,
    /// Parts of `reference`, each like `current` in length, such as earlier runs. They may overlap.
    /// With none, the swing is taken to be nil.
    pub windows: &'a [Share],
}

impl ShareTest<'_> {
    /// Whether the share moved by more than chance, by enough to matter and by more than its usual
    /// swing. `tests` is how many shares the caller tries in all: they split one false alarm rate.
    pub fn moved(&self, tests: usize) -> bool {
        let contrast = self.reference.contrast(self.current);
        let swing = self.reference.swing(self.windows, &contrast);
        self.reference.distance(self.current) >= LARGE_ENOUGH
            && contrast.strength(false_alarm_rate() / tests.max(1) as f64, swing) > 1.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(runs: &[u64], now: u64, rows: u64) -> bool {
        let windows: Vec<_> = runs.iter().map(|&hits| Share::new(hits, rows)).collect();
        let reference = Share::new(runs.iter().sum(), rows * runs.len() as u64);
        ShareTest { reference, current: Share::new(now, rows), windows: &windows }.moved(20)
    }

    #[test]
    fn each_gate_can_stop_a_change() {
        assert!(moved(&[100, 104, 96, 101, 99], 300, 1000));
        assert!(!moved(&[2, 2, 2, 2, 2], 6, 20), "chance");
        assert!(!moved(&[100_000; 5], 120_000, 1_000_000), "too small");
        assert!(!moved(&[20, 210, 60, 180, 30], 300, 1000), "the usual swing");
    }

    #[test]
    fn deviance_is_scipys_g_statistic() {
        // chi2_contingency([[30, 970], [25, 175]], correction=False, lambda_="log-likelihood")
        let deviance = Share::new(30, 1000).contrast(Share::new(25, 200)).deviance;
        assert!((deviance - 26.3491470116413).abs() < 1e-9, "{deviance}");
    }
}
