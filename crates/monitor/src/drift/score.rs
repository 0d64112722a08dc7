//! The test of a mean score, which pools what many shares each show too weakly: a shift moves the
//! mean rank, and a change of spread the mean squared distance from the middle rank.

use ndarray::{Array1, ArrayView1};

use super::evidence::{Contrast, effective_rows};

/// For buckets in ascending order: a score for location, and one for spread.
pub fn rank_scores(counts: ArrayView1<f64>) -> [Array1<f64>; 2] {
    let (total, mut below) = (counts.sum().max(1.0), 0.0);
    let ranks: Array1<f64> = (counts.iter())
        .map(|count| {
            below += count;
            (below - count / 2.0) / total - 0.5
        })
        .collect();
    [ranks.clone(), ranks.mapv(|rank| rank * rank)]
}

/// The likelihood ratio test within the exponential tilts of the pooled counts. Unlike a z-test it
/// stays honest far out in the tail when most rows are tied; for a 0/1 score it is the G-test.
pub fn contrast(scores: &Array1<f64>, before: ArrayView1<f64>, after: ArrayView1<f64>) -> Contrast {
    let pooled = &before + &after;
    let pooled = &pooled / pooled.sum().max(1.0);
    let side = |counts: ArrayView1<f64>| match counts.sum() {
        0.0 => 0.0,
        rows => 2.0 * rows * divergence(scores, &pooled, scores.dot(&counts) / rows),
    };
    Contrast {
        deviance: side(before) + side(after),
        ..quick_contrast(scores, before, after)
    }
}

/// The z-test, which is close enough for the modest differences between windows.
pub fn quick_contrast(
    scores: &Array1<f64>,
    before: ArrayView1<f64>,
    after: ArrayView1<f64>,
) -> Contrast {
    let (m, n) = (before.sum().max(1.0), after.sum().max(1.0));
    let (sum_before, sum_after) = (scores.dot(&before), scores.dot(&after));
    let mean = (sum_before + sum_after) / (m + n);
    let squares = scores
        .iter()
        .zip(before)
        .zip(after)
        .map(|((score, a), b)| (a + b) * (score - mean).powi(2));
    let variance = squares.sum::<f64>() / (m + n);
    let (gap, rows) = (
        sum_after / n - sum_before / m,
        effective_rows(before.sum(), after.sum()),
    );
    let deviance = if variance > 1e-12 {
        gap * gap * rows / variance
    } else {
        0.0
    };
    Contrast {
        deviance,
        freedom: 1.0,
        rows,
        rose: gap > 0.0,
    }
}

/// The Kullback-Leibler divergence from `shares` of its tilt whose mean score is `mean`.
fn divergence(scores: &Array1<f64>, shares: &Array1<f64>, mean: f64) -> f64 {
    // Scores lie within 1 of each other, so the weights cannot overflow.
    const STEEPEST: f64 = 200.0;
    let weights = |tilt: f64| {
        scores
            .iter()
            .zip(shares)
            .map(move |(s, p)| (s - mean, p * (tilt * (s - mean)).exp()))
    };
    let (mut low, mut high) = (-STEEPEST, STEEPEST);
    for _ in 0..24 {
        let tilt = low.midpoint(high);
        if weights(tilt)
            .map(|(offset, weight)| offset * weight)
            .sum::<f64>()
            > 0.0
        {
            high = tilt;
        } else {
            low = tilt;
        }
    }
    (-weights(low.midpoint(high))
        .map(|(_, weight)| weight)
        .sum::<f64>()
        .ln())
    .max(0.0)
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn a_two_valued_score_gives_the_g_test() {
        let scored = contrast(
            &array![0.0, 1.0],
            array![970.0, 30.0].view(),
            array![175.0, 25.0].view(),
        );
        let counted = Contrast::of_counts(&[970.0, 30.0], &[175.0, 25.0]);
        assert!(
            (scored.deviance - counted.deviance).abs() < 1e-4,
            "{scored:?} {counted:?}"
        );
    }
}
