//! The test of one share of the rows: the nulls, one category, the values below a quantile.

use serde::{Deserialize, Serialize};

use super::evidence::{Contrast, FALSE_ALARM_RATE, Gate, LARGE_ENOUGH, Swing};

/// `hits` out of `rows`. Either may be an estimate, so neither need be whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub hits: f64,
    pub rows: f64,
}

impl Share {
    pub fn new(hits: u64, rows: u64) -> Self {
        Self {
            hits: hits as f64,
            rows: rows as f64,
        }
    }

    /// For a summary that gives a rate in place of a count.
    pub fn from_rate(rate: f64, rows: f64) -> Self {
        Self {
            hits: rate.clamp(0.0, 1.0) * rows,
            rows,
        }
    }

    pub fn rate(self) -> f64 {
        if self.rows > 0.0 {
            (self.hits / self.rows).clamp(0.0, 1.0)
        } else {
            0.0
        }
    }

    /// Cohen's h: a change in a share, on a scale where small shares weigh what they should.
    pub fn distance(self, other: Self) -> f64 {
        2.0 * (other.rate().sqrt().asin() - self.rate().sqrt().asin()).abs()
    }

    pub(super) fn contrast(self, later: Self) -> Contrast {
        let row = |share: Self| [share.hits.max(0.0), (share.rows - share.hits).max(0.0)];
        Contrast {
            rose: later.rate() > self.rate(),
            ..Contrast::of_counts(&row(self), &row(later))
        }
    }

    /// Whether the change to `later` passes all three gates.
    ///
    /// A rate swings by factors rather than by points: one that often doubles may well triple, yet
    /// never vanish. Such swings are close to normal in the cube root (Wilson and Hilferty), so the
    /// change passes only if no level between the two is both a usual swing away from this share, on
    /// that scale, and within noise of the later one.
    pub(super) fn moved_to(self, later: Self, swing: Swing, gate: Gate) -> bool {
        const LEVELS: u32 = 40;
        let contrast = self.contrast(later);
        if self.distance(later) < LARGE_ENOUGH {
            return false;
        }
        let Some((noise, usual)) = gate.allowances(&contrast, swing) else {
            return false;
        };
        let (was, now) = (self.rate(), later.rate());
        let variance = was * (1.0 - was) / contrast.rows;
        if usual * variance == 0.0 {
            return contrast.deviance > noise + usual;
        }
        let root = |share: f64| share.cbrt() - (1.0 - share).cbrt();
        let slope = (was.cbrt().powi(-2) + (1.0 - was).cbrt().powi(-2)) / 3.0;
        (0..=LEVELS)
            .map(|i| was + (now - was) * f64::from(i) / f64::from(LEVELS))
            .all(|level| {
                let swung = ((root(level) - root(was)) / slope).powi(2) / variance;
                swung / usual + Self::from_rate(level, self.rows).contrast(later).deviance / noise
                    > 1.0
            })
    }

    /// How the windows, each a part of this share's rows, stray from the rest of them.
    pub(super) fn swing(self, windows: &[Self], current: &Contrast) -> Swing {
        let rest = |window: &Self| Self {
            hits: self.hits - window.hits,
            rows: self.rows - window.rows,
        };
        Swing::of(
            windows.iter().map(|window| rest(window).contrast(*window)),
            current,
        )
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
        let swing = self
            .reference
            .swing(self.windows, &self.reference.contrast(self.current));
        let rows: f64 = self.windows.iter().map(|window| window.rows).sum();
        let length = (rows > 0.0).then(|| self.reference.rows * self.windows.len() as f64 / rows);
        let gate = Gate {
            alpha: FALSE_ALARM_RATE,
            length,
            floor: 0.0,
        };
        self.reference
            .moved_to(self.current, swing, gate.among(tests))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(runs: &[u64], now: u64, rows: u64) -> bool {
        let windows: Vec<_> = runs.iter().map(|&hits| Share::new(hits, rows)).collect();
        let reference = Share::new(runs.iter().sum(), rows * runs.len() as u64);
        ShareTest {
            reference,
            current: Share::new(now, rows),
            windows: &windows,
        }
        .moved(20)
    }

    #[test]
    fn each_gate_can_stop_a_change() {
        assert!(moved(&[100, 104, 96, 101, 99], 300, 1000));
        assert!(!moved(&[2, 2, 2, 2, 2], 6, 20), "chance");
        assert!(!moved(&[100_000; 5], 120_000, 1_000_000), "too small");
        assert!(
            !moved(&[20, 210, 60, 180, 30], 300, 1000),
            "the usual swing"
        );
    }

    #[test]
    fn a_share_that_swings_by_factors_may_double_but_not_vanish() {
        let runs = [70, 130, 100, 80, 140, 90, 60, 120, 110, 100].repeat(3);
        assert!(!moved(&runs, 240, 1000));
        assert!(moved(&runs, 0, 1000));
    }

    #[test]
    fn deviance_is_scipys_g_statistic() {
        // chi2_contingency([[30, 970], [25, 175]], correction=False, lambda_="log-likelihood")
        let deviance = Share::new(30, 1000).contrast(Share::new(25, 200)).deviance;
        assert!((deviance - 26.3491470116413).abs() < 1e-9, "{deviance}");
    }
}
