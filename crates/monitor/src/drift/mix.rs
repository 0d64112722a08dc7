//! Tests of a whole distribution. A mean score pools what many shares each show too weakly: a shift
//! moves the mean rank, and a change of spread the mean squared distance from the middle rank.

use ndarray::{Array1, ArrayView1};

use super::evidence::{
    BEYOND_RECORD, Contrast, Gate, LARGE_ENOUGH, Moments, Outcome, Swing, effective_rows,
};

/// The counts in some groups of buckets: as expected, as they are now, and in each window.
#[derive(Clone)]
pub struct Mix {
    pub expected: Array1<f64>,
    pub current: Array1<f64>,
    pub windows: Vec<Outcome<Array1<f64>>>,
}

impl Mix {
    /// Whether the mean of `scores`, which lie within 1 of each other, passes all three gates.
    pub fn score_moved(&self, scores: &Array1<f64>, gate: Gate) -> bool {
        let expected = moments(scores, &self.expected);
        let now = moments(scores, &self.current);
        if expected.rows.min(now.rows) < 1.0 {
            return false;
        }
        let at_sizes = |before: f64, after: f64| {
            let before = &self.expected * (before / expected.rows);
            let after = &self.current * (after / now.rows);
            contrast(scores, before.view(), after.view())
        };
        // The same shift gives a mean rank a larger effect than it gives any one share.
        let least = 1.25 * LARGE_ENOUGH;
        let gap = (now.mean - expected.mean).powi(2);
        if gap < least.powi(2) * expected.variance.min(now.variance) / 2.0
            || at_sizes(expected.rows, now.rows).effect() < least
        {
            return false;
        }
        let swing = Swing::of(self.windows.iter().map(|window| Outcome {
            forecast: moments(scores, &window.forecast),
            seen: moments(scores, &window.seen),
            is_alike: window.is_alike,
        }));
        gate.passes(&expected, &now, swing, at_sizes)
    }

    /// Whether the groups' shares differ in any way by more than chance and their usual swing.
    pub fn differs(&self, gate: Gate) -> bool {
        let contrast = |before: &Array1<f64>, after: &Array1<f64>| {
            let [before, after] = [before, after].map(|side| (side / gate.clump).to_vec());
            Contrast::of_counts(&before, &after)
        };
        let now = contrast(&self.expected, &self.current);
        if !gate.exceeds(&now, 0.0) {
            return false;
        }
        let windows: Vec<Contrast> = (self.windows.iter())
            .map(|window| contrast(&window.forecast, &window.seen))
            .collect();
        let mean = |of: fn(&Contrast) -> f64| {
            windows.iter().map(of).sum::<f64>() / windows.len().max(1) as f64
        };
        let rows = mean(|window| window.rows);
        // A window of few rows strays far by chance, which sets no record.
        let alike = self.windows.iter().filter(|window| window.is_alike);
        let unlike_now = alike.map(|window| contrast(&self.expected, &window.seen));
        let full = unlike_now.chain(windows.iter().copied());
        let full = full.filter(|window| window.rows >= rows / 2.0);
        let record = full.map(|window| window.effect()).fold(0.0, f64::max);
        let excess = mean(|window| window.deviance - window.freedom).max(0.0);
        let growth = (now.rows / rows.max(1.0)).max(1.0);
        now.effect() > BEYOND_RECORD * record && gate.exceeds(&now, excess * growth)
    }

    /// The rows outside one group.
    pub fn without(mut self, group: usize) -> Self {
        let windows = self.windows.iter_mut();
        let past = windows.flat_map(|window| [&mut window.forecast, &mut window.seen]);
        for counts in past.chain([&mut self.expected, &mut self.current]) {
            counts[group] = 0.0;
        }
        self
    }
}

fn moments(scores: &Array1<f64>, counts: &Array1<f64>) -> Moments {
    let rows = counts.sum();
    let divisor = rows.max(f64::MIN_POSITIVE);
    let mean = scores.dot(counts) / divisor;
    let squares = scores.iter().zip(counts);
    let squares = squares.map(|(score, count)| count * (score - mean).powi(2));
    Moments {
        mean,
        variance: squares.sum::<f64>() / divisor,
        rows,
    }
}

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
fn contrast(scores: &Array1<f64>, before: ArrayView1<f64>, after: ArrayView1<f64>) -> Contrast {
    let pooled = &before + &after;
    let pooled = &pooled / pooled.sum().max(1.0);
    let side = |counts: ArrayView1<f64>| match counts.sum() {
        0.0 => 0.0,
        rows => 2.0 * rows * divergence(scores, &pooled, scores.dot(&counts) / rows),
    };
    Contrast {
        deviance: side(before) + side(after),
        freedom: 1.0,
        rows: effective_rows(before.sum(), after.sum()),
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
