//! What is learned of one prediction column: how it follows the features, and how the label
//! follows both.

use serde::{Deserialize, Serialize};

use super::curve::Curve;
use crate::boost::{Codes, Forest, Loss};
use crate::stats::{bin_of, mean, pick, sigmoid, variance};

/// Scores and predictions inside a head are on its [`Scale`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub scale: Scale,
    pub surrogate: Surrogate,
    pub teacher: Teacher,
}

/// Standardises scores. Probabilities become logits first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    /// The least and greatest probability, so that 0 and 1 have finite logits.
    bounds: Option<[f64; 2]>,
    centre: f64,
    spread: f64,
}

/// Trees that mimic the model, which is never seen: they give the score that a row should get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Surrogate {
    pub forest: Forest,
    /// Its mean squared error within bins of its own prediction, and their edges.
    pub errors: Vec<f64>,
    pub edges: Vec<f64>,
}

/// Predicts the label from a sound row and its score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Teacher {
    pub curve: Curve,
    /// Trees see the score as one more column, in these bins.
    pub score_edges: Vec<f64>,
    /// The reference's rows in each of those bins.
    pub score_counts: Vec<f64>,
    /// Corrects the curve.
    pub forest: Forest,
    /// For regression.
    pub residuals: Option<Residuals>,
}

/// How a regression's labels scatter about the teacher's prediction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Residuals {
    /// Trees that predict the logarithm of a residual's size, in units of `mean_size`.
    pub forest: Forest,
    pub mean_size: f64,
    /// Equally likely residuals, in units of their predicted size.
    pub shape: Vec<f64>,
}

/// What the teacher believes of each row's label.
#[derive(Clone, Default)]
pub struct Belief {
    /// The chance of the head's class, or the expected label in its own units.
    pub means: Vec<f64>,
    /// For regression: the size of the residual, in the label's units.
    pub sizes: Vec<f64>,
}

impl Belief {
    pub fn of_rows(&self, rows: &[usize]) -> Self {
        Self {
            means: pick(rows, &self.means),
            sizes: if self.sizes.is_empty() {
                Vec::new()
            } else {
                pick(rows, &self.sizes)
            },
        }
    }
}

/// Standardised scores are kept within this, so that one absurd score cannot overflow a sum.
const FURTHEST: f64 = 1e6;

impl Scale {
    /// A regression is scaled by its labels as well, in case it predicts a constant.
    pub fn of_values(scores: &[f64], labels: &[f64]) -> Self {
        let spread = variance(scores).max(1e-4 * variance(labels)).sqrt();
        Self {
            bounds: None,
            centre: mean(scores.iter().copied()),
            spread: spread.clamp(1e-150, 1e150),
        }
    }

    pub fn of_probabilities(scores: &[f64]) -> Self {
        let margin = |distance: fn(f64) -> f64| {
            let distances = scores.iter().map(|&score| distance(score));
            let least = distances.filter(|&gap| gap > 0.0).fold(0.02, f64::min);
            (least / 2.0).max(1e-7)
        };
        let mut scale = Self {
            bounds: Some([margin(|score| score), 1.0 - margin(|score| 1.0 - score)]),
            centre: 0.0,
            spread: 1.0,
        };
        let logits = scale.apply(scores);
        scale.centre = mean(logits.iter().copied());
        scale.spread = variance(&logits).sqrt().max(1e-3);
        scale
    }

    pub fn apply(&self, scores: &[f64]) -> Vec<f64> {
        let standardise = |&score: &f64| {
            let value = self.bounds.map_or(score, |[least, most]| {
                let chance = score.clamp(least, most);
                (chance / (1.0 - chance)).ln()
            });
            ((value - self.centre) / self.spread).clamp(-FURTHEST, FURTHEST)
        };
        scores.iter().map(standardise).collect()
    }

    pub fn undo(&self, score: f64) -> f64 {
        let value = self.centre + self.spread * score;
        self.bounds.map_or(value, |_| sigmoid(value))
    }

    /// Turns the teacher's predictions, and its residuals' sizes, into the label's own terms.
    pub fn belief(&self, predictions: &[f64], sizes: &[f64]) -> Belief {
        let mean = |&prediction: &f64| match self.bounds {
            Some(_) => sigmoid(prediction),
            None => self.undo(prediction),
        };
        Belief {
            means: predictions.iter().map(mean).collect(),
            sizes: sizes.iter().map(|size| size * self.spread).collect(),
        }
    }
}

impl Surrogate {
    /// The mean squared error that it makes where it predicts `score`.
    pub fn error_at(&self, score: f64) -> f64 {
        self.errors[bin_of(&self.edges, score)]
    }

    /// The share of the scores' variance that the features explain.
    pub fn fidelity(&self) -> f64 {
        1.0 - mean(self.errors.iter().copied())
    }
}

impl Residuals {
    pub fn sizes(&self, codes: &Codes) -> Vec<f64> {
        let logarithms = self.forest.predict(codes).into_iter();
        let size = |logarithm| self.mean_size * Loss::Poisson.mean(logarithm);
        logarithms.map(size).collect()
    }
}

/// Puts the scores' bins in the last column of `codes`, which is kept free for them.
pub fn with_scores(mut codes: Codes, edges: &[f64], scores: &[f64]) -> Codes {
    let code = |&score: &f64| bin_of(edges, score) as u8 + 1;
    codes.set_column(codes.width() - 1, scores.iter().map(code));
    codes
}

impl Head {
    pub fn believe(&self, codes: &Codes, scores: &[f64]) -> Belief {
        let teacher = &self.teacher;
        let codes = with_scores(codes.clone(), &teacher.score_edges, scores);
        let mut predictions = teacher.forest.predict(&codes);
        for (prediction, &score) in predictions.iter_mut().zip(scores) {
            *prediction += teacher.curve.at(score);
        }
        let sizes = (teacher.residuals.as_ref()).map(|residuals| residuals.sizes(&codes));
        self.scale.belief(&predictions, &sizes.unwrap_or_default())
    }
}
