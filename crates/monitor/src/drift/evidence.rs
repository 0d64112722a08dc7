//! The three gates: not chance, large enough, not the usual swing.
//!
//! Every test is put on one scale, the deviance: twice the log likelihood ratio of "the two sides
//! differ" to "they do not". Dividing it by the effective number of rows gives a squared effect
//! size, which for a share is close to the square of Cohen's h. Chance and swing are independent
//! sources of variance, so the deviance that each can explain adds up.

use statrs::distribution::{ChiSquared, ContinuousCDF, Normal};

/// About how often chance alone may alarm on a whole comparison, however many columns it has.
pub const FALSE_ALARM_RATE: f64 = 0.02;
/// The smallest effect that matters: 50% to 60%, 10% to 17%, or none to 1%.
pub const LARGE_ENOUGH: f64 = 0.2;
/// The usual swing reaches this many standard deviations of a long reference's windows.
const DEVIATIONS: f64 = 3.5;
/// A reference this many windows long knows its swing so poorly that the variance is doubled.
const SHORT_REFERENCE: f64 = 10.0;
/// A change must pass the largest that any window showed by this factor.
const BEYOND_RECORD: f64 = 1.25;

/// One comparison of two samples.
#[derive(Clone, Copy, Debug)]
pub struct Contrast {
    pub deviance: f64,
    pub freedom: f64,
    /// Half the harmonic mean of the two sample sizes.
    pub rows: f64,
    /// Whether the second sample is the higher. Always true for a test without a direction.
    pub rose: bool,
}

/// How far windows of the reference stray from the rest of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Swing {
    /// The mean deviance beyond what sampling explains, at the current data's size.
    pub excess: f64,
    /// The largest squared effect of any window that moved the same way as the current data.
    record: f64,
}

/// How strict to be with one test.
#[derive(Clone, Copy, Debug)]
pub struct Gate {
    /// How often chance may pass.
    pub alpha: f64,
    /// The reference's length in windows, when it has a history.
    pub length: Option<f64>,
    /// The excess to allow at least. A few windows can make one share look steadier than its kin,
    /// and some shares have no history of their own.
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
            rose: true,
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
    /// From each window's contrast with the rest of the reference.
    pub fn of(windows: impl IntoIterator<Item = Contrast>, current: &Contrast) -> Self {
        let windows: Vec<Contrast> = windows
            .into_iter()
            .filter(|window| window.rows > 0.0)
            .collect();
        let mean = |of: fn(&Contrast) -> f64| {
            windows.iter().map(of).sum::<f64>() / windows.len().max(1) as f64
        };
        let (excess, rows) = (mean(|w| w.deviance - w.freedom).max(0.0), mean(|w| w.rows));
        // A swing of the whole level does not shrink as rows are added; clumps of rows do not thin
        // out as rows are taken away. Allow for whichever is worse.
        let growth = if rows > 0.0 {
            (current.rows / rows).max(1.0)
        } else {
            1.0
        };
        let alike = windows.iter().filter(|window| window.rose == current.rose);
        let record = alike
            .map(|w| (w.deviance - w.freedom) / w.rows.max(rows))
            .fold(0.0, f64::max);
        Self {
            excess: excess * growth,
            record,
        }
    }

    /// The floor that a family of shares sets for each of them: half their median excess.
    pub fn floor(family: impl IntoIterator<Item = Self>) -> f64 {
        let mut excesses: Vec<f64> = family.into_iter().map(|swing| swing.excess).collect();
        excesses.sort_by(f64::total_cmp);
        excesses
            .get(excesses.len() / 2)
            .map_or(0.0, |median| median / 2.0)
    }
}

impl Gate {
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

    /// Whether a change is neither chance nor the usual swing.
    pub fn passes(&self, contrast: &Contrast, swing: Swing) -> bool {
        self.allowances(contrast, swing)
            .is_some_and(|(noise, swing)| contrast.deviance > noise + swing)
    }

    /// The deviance that noise can explain, and that the measured swing can. `None` when the change
    /// fails whatever they are.
    pub fn allowances(&self, contrast: &Contrast, swing: Swing) -> Option<(f64, f64)> {
        // No useful rate admits less than the first, and most contrasts are spared the quantile.
        if contrast.deviance
            <= f64::max(
                contrast.freedom + 2.0,
                BEYOND_RECORD.powi(2) * swing.record * contrast.rows,
            )
        {
            return None;
        }
        let chance = if contrast.freedom > 1.0 {
            ChiSquared::new(contrast.freedom)
                .ok()?
                .inverse_cdf(1.0 - self.alpha.max(1e-15))
        } else {
            Normal::standard().inverse_cdf(self.alpha / 2.0).powi(2)
        };
        // Any real share wanders by an amount that does not matter, even one that held still in the
        // reference; and two samples are never quite independent draws.
        let Some(length) = self.length else {
            return Some((chance + (LARGE_ENOUGH / 2.0).powi(2) * contrast.rows, 0.0));
        };
        let reach = DEVIATIONS.powi(2) * (1.0 + SHORT_REFERENCE / length);
        let unseen =
            LARGE_ENOUGH.powi(2) * contrast.rows + reach * (self.floor - swing.excess).max(0.0);
        Some((chance + unseen, reach * swing.excess))
    }
}
