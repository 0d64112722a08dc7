//! The three gates: not chance, large enough, not the usual swing.
//!
//! Every test is put on one scale, the deviance: twice the log likelihood ratio of "the two sides
//! differ" to "they do not". Dividing it by the effective number of rows gives a squared effect
//! size, which for a share is close to the square of Cohen's h.
//!
//! Real rows are worth fewer observations than they seem, in two ways. They come in clumps, such as
//! the lines of one order, which thins both sides. And the level itself swings between windows, so
//! that however long the reference is, it foretells the next window only as well as a small sample
//! would. Both are measured on the reference, and the test is run on the observations that are
//! left.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

/// About how often chance alone may alarm on a whole comparison, however many columns it has.
pub const FALSE_ALARM_RATE: f64 = 0.02;
/// The smallest effect that matters: 50% to 60%, 10% to 17%, or none to 1%.
pub const LARGE_ENOUGH: f64 = 0.2;
/// A reference this many windows long knows its swing so poorly that the variance is doubled.
const SHORT_REFERENCE: f64 = 10.0;
/// A change must pass the largest that any window showed by this factor.
pub const BEYOND_RECORD: f64 = 1.25;

/// One comparison of two samples.
#[derive(Clone, Copy, Debug)]
pub struct Contrast {
    pub deviance: f64,
    pub freedom: f64,
    /// Half the harmonic mean of the two sample sizes.
    pub rows: f64,
}

/// A window of the reference beside its forecast.
#[derive(Clone, Debug)]
pub struct Outcome<T> {
    pub forecast: T,
    pub seen: T,
    /// Whether the current data may look like this window and be usual.
    pub is_alike: bool,
}

/// The mean and variance of a score over some rows. A share is the mean of a score of 0 or 1.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
    pub rows: f64,
}

/// How far the windows of the reference strayed from their forecasts.
#[derive(Clone, Copy, Debug)]
pub struct Swing {
    /// The variance of the errors beyond what sampling explains, as a share of the variance between
    /// rows: the correlation between rows of one window.
    pub correlation: f64,
    /// The mean rows of a window.
    rows: f64,
    /// The lowest and highest mean of any window that the current data may look like.
    range: [f64; 2],
}

/// How strict to be with one test.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// How often chance may pass.
    pub alpha: f64,
    /// The reference's length in windows, when it has a history.
    pub length: Option<f64>,
    /// How many rows weigh as one observation.
    pub clump: f64,
    /// The correlation to allow at least. A few windows can make one share look steadier than its
    /// kin, and some shares have no history of their own.
    pub floor: f64,
}

pub fn effective_rows(a: f64, b: f64) -> f64 {
    if a + b > 0.0 { a * b / (a + b) } else { 0.0 }
}

impl Contrast {
    /// The G-test of two rows of counts.
    pub fn of_counts(before: &[f64], after: &[f64]) -> Self {
        let (m, n): (f64, f64) = (before.iter().sum(), after.iter().sum());
        let term = |seen: f64, expected: f64| {
            if seen > 0.0 {
                seen * (seen / expected).ln()
            } else {
                0.0
            }
        };
        let (mut half, mut filled, mut rarity) = (0.0, 0.0, 0.0);
        for (&a, &b) in before.iter().zip(after).filter(|(a, b)| **a + **b > 0.0) {
            let pooled = (a + b) / (m + n);
            half += term(a, m * pooled) + term(b, n * pooled);
            filled += 1.0;
            rarity += pooled.recip();
        }
        let (rows, freedom) = (effective_rows(m, n), f64::max(filled - 1.0, 1.0));
        // Williams's correction: many thin buckets inflate the statistic.
        let inflation = if filled > 2.0 && rows > 0.0 {
            (1.0 / rows - 1.0 / (m + n)) * (rarity - 1.0) / (6.0 * freedom)
        } else {
            0.0
        };
        Self {
            deviance: (2.0 * half).max(0.0) / (1.0 + inflation),
            freedom,
            rows,
        }
    }

    pub fn effect(&self) -> f64 {
        if self.rows > 0.0 {
            (self.deviance / self.rows).sqrt()
        } else {
            0.0
        }
    }
}

impl Swing {
    /// `None` when no window has rows.
    pub fn of(windows: impl IntoIterator<Item = Outcome<Moments>>) -> Option<Self> {
        let has_rows = |window: &Outcome<Moments>| window.seen.rows.min(window.forecast.rows) > 0.0;
        let windows: Vec<_> = windows.into_iter().filter(has_rows).collect();
        if windows.is_empty() {
            return None;
        }
        let sum = |term: &dyn Fn(&Moments, &Moments) -> f64| -> f64 {
            let terms = windows
                .iter()
                .map(|window| term(&window.forecast, &window.seen));
            terms.sum()
        };
        let all_rows = sum(&|_, seen| seen.rows);
        let rows = all_rows / windows.len() as f64;
        let mean = sum(&|_, seen| seen.rows * seen.mean) / all_rows;
        let excess = sum(&|forecast, seen| {
            let sampling = forecast.variance * (1.0 + seen.rows / forecast.rows);
            seen.rows * (seen.mean - forecast.mean).powi(2) - sampling
        });
        // Under a trend, the rows of a window may vary far more than its forecast expected.
        let overall = sum(&|_, seen| seen.rows * (seen.variance + (seen.mean - mean).powi(2)));
        let within = sum(&|forecast, seen| seen.rows * forecast.variance).max(overall / 2.0);
        // A window of few rows strays far by chance, which sets no record.
        let alike = windows.iter().filter(|window| window.is_alike);
        let means = alike.map(|Outcome { seen, .. }| {
            mean + (seen.mean - mean) * (seen.rows / rows).sqrt().min(1.0)
        });
        let range = means.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], mean| {
            [low.min(mean), high.max(mean)]
        });
        Some(Self {
            correlation: (excess / within.max(f64::MIN_POSITIVE)).clamp(0.0, 1.0),
            rows,
            range,
        })
    }

    /// How many rows would weigh as one if all the swing came from clumps.
    pub fn clump(&self) -> f64 {
        1.0 + self.correlation * self.rows
    }

    /// Whether `now` lies clearly farther from `expected` than any window has.
    pub fn is_record(&self, expected: &Moments, now: &Moments) -> bool {
        let reach = if now.mean > expected.mean {
            self.range[1] - expected.mean
        } else {
            expected.mean - self.range[0]
        };
        let noise = (expected.variance / self.rows).sqrt();
        (now.mean - expected.mean).abs() > BEYOND_RECORD * (reach - noise)
    }
}

impl Gate {
    /// For the whole of a comparison whose reference is `length` windows long.
    pub fn new(length: Option<f64>) -> Self {
        Self {
            alpha: FALSE_ALARM_RATE,
            length,
            clump: 1.0,
            floor: 0.0,
        }
    }

    /// For one of several tests that share this gate's false alarm rate.
    pub fn among(self, tests: usize) -> Self {
        Self {
            alpha: self.alpha / tests.max(1) as f64,
            ..self
        }
    }

    pub fn above(self, floor: f64) -> Self {
        Self { floor, ..self }
    }

    pub fn in_clumps_of(self, clump: f64) -> Self {
        Self { clump, ..self }
    }

    /// Whether a change from `expected` to `now` is neither chance nor the usual swing. `contrast`
    /// compares the two as if they had the given numbers of rows.
    pub fn passes(
        &self,
        expected: &Moments,
        now: &Moments,
        swing: Option<Swing>,
        contrast: impl FnOnce(f64, f64) -> Contrast,
    ) -> bool {
        if swing.is_some_and(|swing| !swing.is_record(expected, now)) {
            return false;
        }
        let (correlation, rows) =
            swing.map_or((0.0, now.rows), |swing| (swing.correlation, swing.rows));
        // A swing of the level does not shrink as rows are added, and clumps do not thin out as
        // rows are taken away. Allow for whichever is worse.
        let of_level = (correlation.max(self.floor) - (self.clump - 1.0) / rows).max(0.0);
        let of_level = of_level * (rows / now.rows).max(1.0) * self.doubt();
        let foretold = (self.clump / expected.rows + of_level).recip();
        self.exceeds(&contrast(foretold, now.rows / self.clump), 0.0)
    }

    /// Whether a contrast is beyond chance, after the mean `excess` deviance of the windows.
    pub fn exceeds(&self, contrast: &Contrast, excess: f64) -> bool {
        // No useful rate admits less than this, and most contrasts are spared the quantile.
        if contrast.deviance.is_nan() || contrast.deviance <= contrast.freedom + 2.0 {
            return false;
        }
        // Any real share wanders by an amount that does not matter, even one that held still in the
        // reference; and two samples are never quite independent draws.
        let wander = if self.length.is_some() {
            LARGE_ENOUGH
        } else {
            LARGE_ENOUGH / 2.0
        };
        let swing = self.reach() * excess;
        contrast.deviance > self.chance(contrast.freedom) + wander.powi(2) * contrast.rows + swing
    }

    /// The square of how many standard deviations of the windows' errors are still usual.
    pub fn reach(&self) -> f64 {
        self.chance(1.0) * self.doubt()
    }

    /// The deviance that chance passes at this gate's rate.
    fn chance(&self, freedom: f64) -> f64 {
        let alpha = self.alpha.max(1e-15);
        match ChiSquared::new(freedom) {
            Ok(deviance) if freedom > 1.0 => deviance.inverse_cdf(1.0 - alpha),
            _ => Normal::standard().inverse_cdf(alpha / 2.0).powi(2),
        }
    }

    /// The factor by which a variance that was measured on few windows may fall short.
    pub fn doubt(&self) -> f64 {
        1.0 + self.length.map_or(0.0, |length| SHORT_REFERENCE / length)
    }
}
