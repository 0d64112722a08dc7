//! The test of one share of the rows: the nulls, one category, the values below a quantile.

use serde::{Deserialize, Serialize};

use super::evidence::{Contrast, Gate, LARGE_ENOUGH, Moments, Outcome, Swing};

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
        Contrast::of_counts(&row(self), &row(later))
    }

    /// Whether the change to `later` passes all three gates.
    pub(super) fn moved_to(self, later: Self, swing: Option<Swing>, gate: Gate) -> bool {
        let contrast = |before, after| {
            Self::from_rate(self.rate(), before).contrast(Self::from_rate(later.rate(), after))
        };
        self.distance(later) >= LARGE_ENOUGH
            && gate.passes(&self.moments(), &later.moments(), swing, contrast)
    }

    fn moments(self) -> Moments {
        Moments {
            mean: self.rate(),
            variance: self.rate() * (1.0 - self.rate()),
            rows: self.rows,
        }
    }
}

/// A share in the whole reference, in each of its windows, and as forecast for the current data.
#[derive(Clone, Debug)]
pub struct Past {
    pub total: Share,
    pub forecast: Share,
    pub windows: Vec<Outcome<Share>>,
}

impl Past {
    /// Without a calendar, each window is forecast by the rest of `total`.
    pub fn steady(total: Share, windows: impl IntoIterator<Item = Share>) -> Self {
        let outcome = |seen: Share| Outcome {
            forecast: Share {
                hits: total.hits - seen.hits,
                rows: total.rows - seen.rows,
            },
            seen,
            is_alike: true,
        };
        Self {
            total,
            forecast: total,
            windows: windows.into_iter().map(outcome).collect(),
        }
    }

    /// The same windows with no trend or season, for a share that should not be let creep.
    pub fn held_steady(self) -> Self {
        Self::steady(self.total, self.windows.iter().map(|window| window.seen))
    }

    pub fn swing(&self) -> Option<Swing> {
        Swing::of(self.windows.iter().map(|window| Outcome {
            forecast: window.forecast.moments(),
            seen: window.seen.moments(),
            is_alike: window.is_alike,
        }))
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
        let swing = Past::steady(self.reference, self.windows.iter().copied()).swing();
        let rows: f64 = self.windows.iter().map(|window| window.rows).sum();
        let length = (rows > 0.0).then(|| self.reference.rows * self.windows.len() as f64 / rows);
        let gate = Gate::new(length);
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
