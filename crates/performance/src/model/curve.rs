//! Calibration: a piecewise linear curve from a score to its label.

use serde::{Deserialize, Serialize};

use crate::boost::Loss;
use crate::stats::{bin_of, solve, sorted};

/// Where the knots lie among the scores.
const KNOTS: [f64; 9] = [0.002, 0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97, 0.998];
/// How strongly a change of slope is resisted, in rows.
const STIFFNESS: f64 = 4.0;
const NEWTON_STEPS: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    knots: Vec<f64>,
    heights: Vec<f64>,
    /// Beyond the outer knots.
    outer_slope: f64,
}

impl Curve {
    /// `scores` are standardised, and not empty.
    pub fn fit(scores: &[f64], labels: &[f64], loss: Loss) -> Self {
        let ordered = sorted(scores.iter().copied());
        let mut knots: Vec<f64> = KNOTS
            .map(|share| ordered[(share * ordered.len() as f64) as usize])
            .into();
        knots.dedup_by(|next, kept| *next - *kept < 0.05);
        if knots.len() == 1 {
            knots.push(knots[0] + 1.0);
        }
        let mut curve = Self {
            heights: vec![0.0; knots.len()],
            knots,
            outer_slope: 0.0,
        };
        let steps = if loss == Loss::Squared {
            2
        } else {
            NEWTON_STEPS
        };
        for _ in 0..steps {
            if curve.improve(scores, labels, loss) < 1e-3 {
                break;
            }
            // A regression's errors are taken to stay as they were at the outer knots.
            if loss == Loss::Squared {
                let last = curve.knots.len() - 1;
                let rise = curve.heights[last] - curve.heights[0];
                curve.outer_slope = rise / (curve.knots[last] - curve.knots[0]);
            }
        }
        curve
    }

    /// The knot below a score, and how far the score is towards the next, from 0 to 1.
    fn place(&self, score: f64) -> (usize, f64) {
        let index = bin_of(&self.knots[1..self.knots.len() - 1], score);
        let along = (score - self.knots[index]) / (self.knots[index + 1] - self.knots[index]);
        (index, along.clamp(0.0, 1.0))
    }

    pub fn at(&self, score: f64) -> f64 {
        let (index, along) = self.place(score);
        let beyond = score - score.clamp(self.knots[0], self.knots[self.knots.len() - 1]);
        self.heights[index] * (1.0 - along)
            + self.heights[index + 1] * along
            + self.outer_slope * beyond
    }

    /// One step of Newton's method. Returns its size.
    fn improve(&mut self, scores: &[f64], labels: &[f64], loss: Loss) -> f64 {
        let size = self.knots.len();
        let mut curvatures = vec![vec![0.0; size]; size];
        let mut slopes = vec![0.0; size];
        let mut add = |first: usize, weights: &[f64], [slope, curvature]: [f64; 2]| {
            for (row, weight) in (first..).zip(weights) {
                slopes[row] += slope * weight;
                for (column, other) in (first..).zip(weights) {
                    curvatures[row][column] += curvature * weight * other;
                }
            }
        };
        for (&score, &label) in scores.iter().zip(labels) {
            let (index, along) = self.place(score);
            let gradient = loss.gradient(self.at(score), label);
            add(index, &[1.0 - along, along], gradient);
        }
        for (index, knots) in self.knots.windows(3).enumerate() {
            let [before, after] = [knots[1] - knots[0], knots[2] - knots[1]].map(f64::recip);
            let weights = [before, -before - after, after];
            let heights = weights.iter().zip(&self.heights[index..]);
            let bend: f64 = heights.map(|(weight, height)| weight * height).sum();
            add(index, &weights, [-STIFFNESS * bend, STIFFNESS]);
        }
        // Keeps the curve finite where the score separates the classes.
        for (index, height) in self.heights.iter().enumerate() {
            add(index, &[1.0], [-0.02 * height, 0.02]);
        }
        let mut largest: f64 = 0.0;
        for (height, step) in self.heights.iter_mut().zip(solve(curvatures, slopes)) {
            *height += step;
            largest = largest.max(step.abs());
        }
        largest
    }
}
