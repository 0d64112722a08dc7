//! The two-sided p-value of the two-sample Kolmogorov-Smirnov statistic, by the methods that
//! `scipy.stats.ks_2samp` chooses by default.

use std::f64::consts::PI;

use ndarray::{Array1, Array2};
use statrs::function::factorial::{factorial, ln_binomial, ln_factorial};

/// Up to this many values a side, the p-value is exact.
const MOST_FOR_EXACT: u64 = 10_000;

/// The chance of a statistic at least this large between samples of `m` and `n` values drawn from
/// one continuous distribution. A chance below about 1e-260 is given as zero.
pub fn ks_p_value(statistic: f64, m: u64, n: u64) -> f64 {
    let rows = super::evidence::effective_rows(m as f64, n as f64);
    let p_value = if statistic <= 0.0 || rows == 0.0 {
        1.0
    } else if rows * statistic * statistic > 300.0 {
        0.0
    } else if m.max(n) <= MOST_FOR_EXACT {
        exact(statistic, m as i64, n as i64)
    } else {
        one_sample(statistic, rows.round_ties_even().max(1.0))
    };
    p_value.clamp(0.0, 1.0)
}

/// Deals the pooled values out one at a time, in order, and sums the chance that the two empirical
/// distributions have come `statistic` apart.
fn exact(statistic: f64, m: i64, n: i64) -> f64 {
    // With i of the first k values in the first sample, the gap is |i (m + n) - k m| / (m n).
    let limit = (statistic * (m * n) as f64).round() as i64;
    let total = m + n;
    let counts: Vec<f64> = (0..=m + 1).map(|i| i as f64).collect();
    // The chance of each i so far is at index i + 1, with a zero on either side of the live ones.
    let mut chances = vec![0.0; m as usize + 3];
    let mut next = chances.clone();
    chances[1] = 1.0;
    let (mut low, mut high, mut escaped) = (0, 0, 0.0);
    for dealt in 0..total {
        high = (high + 1).min(m as usize);
        let (each, first, second) = (
            1.0 / (total - dealt) as f64,
            (m + 1) as f64,
            (n - dealt) as f64,
        );
        let sources = chances[low..=high].iter().zip(&chances[low + 1..=high + 1]);
        for ((chance, (fewer, same)), i) in next[low + 1..=high + 1]
            .iter_mut()
            .zip(sources)
            .zip(&counts[low..=high])
        {
            *chance = (fewer * (first - i) + same * (second + i)) * each;
        }
        let outside = |i: usize| (i as i64 * total - (dealt + 1) * m).abs() >= limit;
        while low <= high && outside(low) {
            escaped += next[low + 1];
            low += 1;
        }
        if low > high {
            return 1.0;
        }
        while outside(high) {
            escaped += next[high + 1];
            high -= 1;
        }
        (next[low], next[high + 2]) = (0.0, 0.0);
        std::mem::swap(&mut chances, &mut next);
    }
    escaped
}

/// The tail of the one-sample statistic for `n` values (Simard and L'Ecuyer's choice of methods).
fn one_sample(d: f64, n: f64) -> f64 {
    let small = n <= 140.0;
    if d >= 0.5 || n * d * d > if small { 4.0 } else { 2.2 } {
        2.0 * one_sided(d, n)
    } else if small {
        1.0 - durbin(d, n)
    } else {
        1.0 - pelz_good(d, n)
    }
}

/// Birnbaum and Tingey's sum. Its terms vary smoothly, so a long one is taken in strides.
fn one_sided(d: f64, n: f64) -> f64 {
    let stride = (n / 2000.0).ceil();
    let term = |j: u64| {
        let reached = d + j as f64 / n;
        let left = (1.0 - reached).max(0.0);
        (ln_binomial(n as u64, j) + (n - j as f64) * left.ln() + (j as f64 - 1.0) * reached.ln())
            .exp()
    };
    d * stride
        * (0..=(n * (1.0 - d)) as u64)
            .step_by(stride as usize)
            .map(term)
            .sum::<f64>()
}

/// The distribution function by Durbin's matrix.
fn durbin(d: f64, n: f64) -> f64 {
    if n * d <= 0.5 {
        return 0.0;
    }
    let k = (n * d).ceil() as usize;
    let (size, h) = (2 * k - 1, k as f64 - n * d);
    let matrix = Array2::from_shape_fn((size, size), |(row, column)| {
        let Some(steps) = (row + 1).checked_sub(column) else {
            return 0.0;
        };
        let power = |base: f64| base.powi(steps as i32);
        let kept = match (column == 0, row == size - 1) {
            (true, true) => 1.0 - 2.0 * power(h) + power((2.0 * h - 1.0).max(0.0)),
            (false, false) => 1.0,
            _ => 1.0 - power(h),
        };
        kept / factorial(steps as u64)
    });
    let start = Array1::from_shape_fn(size, |i| f64::from(i == k - 1));
    let end = (0..n as u64).fold(start, |state, _| matrix.dot(&state));
    end[k - 1] * (ln_factorial(n as u64) - n * n.ln()).exp()
}

/// The distribution function by Pelz and Good's series.
fn pelz_good(d: f64, n: f64) -> f64 {
    let z = d * n.sqrt();
    let zz = z * z;
    let mut terms = [0.0; 4];
    for k in (1..=20).map(f64::from) {
        let (odd, whole) = ((PI * (k - 0.5)).powi(2), (PI * k).powi(2));
        let (a, b) = ((-odd / (2.0 * zz)).exp(), (-whole / (2.0 * zz)).exp());
        let second = 6.0 * zz.powi(3)
            + 2.0 * zz * zz
            + (2.0 * zz * zz - 5.0 * zz) * odd
            + (1.0 - 2.0 * zz) * odd * odd;
        let third = (5.0 - 30.0 * zz) * odd.powi(3)
            + (212.0 * zz * zz - 60.0 * zz) * odd * odd
            + (135.0 * zz * zz - 96.0 * zz.powi(3)) * odd
            - 30.0 * zz.powi(3)
            - 90.0 * zz.powi(4);
        terms[0] += a / z;
        terms[1] += a * (odd - zz) / (6.0 * z.powi(4));
        terms[2] += a * second / (72.0 * z.powi(7)) - b * whole / (36.0 * z.powi(3));
        terms[3] += a * third / (6480.0 * z.powi(10))
            + b * whole * (3.0 * zz - whole) / (216.0 * z.powi(6));
    }
    (2.0 * PI).sqrt()
        * terms
            .iter()
            .rev()
            .fold(0.0, |sum, term| sum / n.sqrt() + term)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_scipy() {
        // (m, n, statistic, p-value) from scipy 1.17's `ks_2samp` on normal samples.
        let pinned = [
            (5, 8, 0.375, 6.837606838e-01),
            (100, 100, 0.14, 2.819416298e-01),
            (30, 30, 1.0, 1.691123389e-17),
            (300, 47, 0.13425531914893618, 4.154862888e-01),
            (5000, 200, 0.2498, 4.773832242e-11),
            (10000, 9973, 0.009757384939336207, 7.229793648e-01),
            (10000, 10000, 0.1094, 1.665467275e-52),
            (20000, 25, 0.15639999999999998, 5.232076220e-01),
            (20000, 100, 0.07839999999999991, 5.440692019e-01),
            (20000, 100, 0.37715, 2.744447266e-13),
            (20000, 30, 0.6998833333333334, 2.971285878e-15),
            (10001, 500, 0.040160183981601816, 4.155723436e-01),
            (20000, 1000, 0.026599999999999957, 5.023646358e-01),
            (50000, 50000, 0.004640000000000033, 6.529601031e-01),
            (50000, 40000, 0.023270000000000013, 6.939993076e-11),
            (3000000, 3000000, 0.0020443333333333147, 7.166364475e-06),
        ];
        for (m, n, statistic, expected) in pinned {
            let found = ks_p_value(statistic, m, n);
            assert!(
                (found / expected - 1.0_f64).abs() < 1e-5,
                "{m} and {n} at {statistic}: {found}, not {expected}"
            );
        }
    }

    #[test]
    fn the_ends_of_the_range_are_probabilities() {
        for (m, n) in [
            (1, 1),
            (1, 50_000),
            (20, 30),
            (300, 20_000),
            (10_000_000, 10_000_000),
        ] {
            assert_eq!(ks_p_value(0.0, m, n), 1.0);
            assert!(ks_p_value(1e-12, m, n) > 0.999_999, "{m} {n}");
            assert!((0.0..=1.0).contains(&ks_p_value(1.0, m, n)), "{m} {n}");
        }
    }
}
