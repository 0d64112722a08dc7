//! The three gates: not chance, large enough, not the usual swing.
//!
//! Every test is put on one scale, the deviance: twice the log likelihood ratio of "the two sides
//! differ" to "they do not". Dividing it by the effective number of rows gives a squared effect
//! size, which for a share is close to the square of Cohen's h.

use statrs::distribution::{ChiSquared, ContinuousCDF};

/// The smallest effect that matters: 50% to 60%, 10% to 17%, or none to 1%.
pub const LARGE_ENOUGH: f64 = 0.2;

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
    pub record: f64,
}

pub fn effective_rows(a: f64, b: f64) -> f64 {
    if a + b > 0.0 { a * b / (a + b) } else { 0.0 }
}

impl Contrast {
    /// The G-test of two rows of counts.
    pub fn of_counts(before: &[f64], after: &[f64]) -> Self {
        let (m, n): (f64, f64) = (before.iter().sum(), after.iter().sum());
        let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
        let (mut half, mut filled) = (0.0, 0.0);
        for (&a, &b) in before.iter().zip(after).filter(|(a, b)| **a + **b > 0.0) {
            let pooled = (a + b) / (m + n);
            half += term(a, m * pooled) + term(b, n * pooled);
            filled += 1.0;
        }
        Self {
            deviance: (2.0 * half).max(0.0),
            freedom: f64::max(filled - 1.0, 1.0),
            rows: effective_rows(m, n),
            rose: true,
        }
    }

    pub fn effect(&self) -> f64 {
        if self.rows > 0.0 { (self.deviance / self.rows).sqrt() } else { 0.0 }
    }

    /// Above 1 when the change is neither chance, at a false alarm rate of `alpha`, nor the swing.
    pub fn strength(&self, alpha: f64, swing: Swing) -> f64 {
        // No useful rate admits less, and most contrasts are spared the quantile below.
        if self.deviance <= self.freedom + 2.0 {
            return 0.0;
        }
        let chance = ChiSquared::new(self.freedom).map_or(f64::INFINITY, |law| law.inverse_cdf(1.0 - alpha.max(1e-15)));
        let usual = chance + 5.0_f64.powi(2) * swing.excess;
        let record = 1.25_f64.powi(2) * swing.record * self.rows;
        self.deviance / usual.max(record)
    }
}

impl Swing {
    /// From each window's contrast with the rest of the reference.
    pub fn of(windows: impl IntoIterator<Item = Contrast>, current: &Contrast) -> Self {
        let windows: Vec<Contrast> = windows.into_iter().filter(|window| window.rows > 0.0).collect();
        let mean = |of: fn(&Contrast) -> f64| windows.iter().map(of).sum::<f64>() / windows.len().max(1) as f64;
        let (excess, rows) = (mean(|w| w.deviance - w.freedom).max(0.0), mean(|w| w.rows));
        // A swing of the whole level does not shrink as rows are added; clumps of rows do not thin
        // out as rows are taken away. Allow for whichever is worse.
        let growth = if rows > 0.0 { (current.rows / rows).max(1.0) } else { 1.0 };
        let alike = windows.iter().filter(|window| window.rose == current.rose);
        let record = alike.map(|window| (window.deviance - window.freedom) / window.rows.max(rows)).fold(0.0, f64::max);
        Self { excess: excess * growth, record }
    }

    /// A few windows can make one set look steadier than it is, so it is taken to swing at least
    /// as much as the typical one of its family.
    pub fn at_least(self, excess: f64) -> Self {
        Self { excess: self.excess.max(excess), ..self }
    }

    /// The median excess.
    pub fn typical(family: impl IntoIterator<Item = Self>) -> f64 {
        let mut excesses: Vec<f64> = family.into_iter().map(|swing| swing.excess).collect();
        excesses.sort_by(f64::total_cmp);
        excesses.get(excesses.len() / 2).copied().unwrap_or(0.0)
    }
}
