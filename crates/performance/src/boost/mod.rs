//! Gradient boosting on binned columns: the one learner behind every estimate.

mod grow;
mod tree;

use serde::{Deserialize, Serialize};

pub use self::tree::{BINS, Codes};
use self::{grow::Grower, tree::Tree};

/// Boosting stops once this many trees in a row have not helped on the validation rows.
const PATIENCE: usize = 6;

/// A column that trees may split on.
#[derive(Clone, Copy)]
pub struct Input {
    pub column: usize,
    /// How many codes it uses. Code 0 is null.
    pub codes: usize,
    /// Whether the codes after null are in order, as a number's are.
    pub is_ordered: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Squared,
    /// The prediction is a logit.
    Logistic,
    /// The prediction is the logarithm of a positive mean.
    Poisson,
}

#[derive(Clone, Copy)]
pub struct Parameters {
    pub loss: Loss,
    pub most_trees: usize,
    pub depth: usize,
    pub learning_rate: f32,
    /// The least curvature in a leaf. Under squared loss that is its rows.
    pub least_weight: f32,
}

/// What to learn. `target` and `start` have a value for every row of `codes`.
pub struct TrainingSet<'a> {
    pub codes: &'a Codes,
    pub inputs: &'a [Input],
    pub target: &'a [f64],
    /// The prediction that the trees add to.
    pub start: &'a [f64],
    pub training: &'a [u32],
    /// Rows that are not trained on, and say when to stop.
    pub validation: &'a [u32],
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forest(Vec<Tree>);

impl Loss {
    /// The prediction on the target's scale.
    pub fn mean(self, prediction: f64) -> f64 {
        match self {
            Self::Squared => prediction,
            Self::Logistic => crate::stats::sigmoid(prediction),
            Self::Poisson => prediction.min(30.0).exp(),
        }
    }

    /// The slope towards the target, and the curvature.
    pub fn gradient(self, prediction: f64, target: f64) -> [f64; 2] {
        let mean = self.mean(prediction);
        let curvature = match self {
            Self::Squared => 1.0,
            Self::Logistic => mean * (1.0 - mean),
            Self::Poisson => mean,
        };
        [target - mean, curvature]
    }

    fn of(self, prediction: f64, target: f64) -> f64 {
        match self {
            Self::Squared => (prediction - target).powi(2),
            Self::Logistic => prediction.min(30.0).exp().ln_1p() - target * prediction.min(30.0),
            Self::Poisson => self.mean(prediction) - target * prediction,
        }
    }
}

impl Forest {
    /// Also gives the share of its gain that came from each column of the codes.
    pub fn fit(set: &TrainingSet, parameters: Parameters) -> (Self, Vec<f64>) {
        let pick = |values: &[f64], rows: &[u32]| -> Vec<f64> {
            rows.iter().map(|&row| values[row as usize]).collect()
        };
        let targets = pick(set.target, set.training);
        let mut predictions = pick(set.start, set.training);
        let validation_codes = set.codes.of_rows(set.validation);
        let validation_targets = pick(set.target, set.validation);
        let mut validation_predictions = pick(set.start, set.validation);
        let validation_loss = |predictions: &[f64]| -> f64 {
            let rows = predictions.iter().zip(&validation_targets);
            rows.map(|(&value, &target)| parameters.loss.of(value, target))
                .sum()
        };
        let mut grower = Grower::new(set.codes, set.inputs, set.training, parameters);
        let mut trees = Vec::new();
        let mut best_count = 0;
        let mut best_loss = validation_loss(&validation_predictions);
        while trees.len() < parameters.most_trees.min(best_count + PATIENCE) {
            let tree = grower.grow(&targets, &mut predictions);
            tree.add_to(&validation_codes, &mut validation_predictions);
            trees.push(tree);
            let loss = validation_loss(&validation_predictions);
            if loss < best_loss {
                best_count = trees.len();
                best_loss = loss;
            }
        }
        trees.truncate(best_count);
        let mut gains = grower.gains;
        if trees.is_empty() {
            gains.fill(0.0);
        }
        crate::stats::normalise(&mut gains);
        (Self(trees), gains)
    }

    /// One forest that predicts the mean of several.
    pub fn mean_of(forests: Vec<Self>) -> Self {
        let share = 1.0 / forests.len() as f32;
        let trees = forests.into_iter().flat_map(|forest| forest.0);
        Self(trees.map(|tree| tree.scaled(share)).collect())
    }

    pub fn predict(&self, codes: &Codes) -> Vec<f64> {
        let mut predictions = vec![0.0; codes.rows()];
        for tree in &self.0 {
            tree.add_to(codes, &mut predictions);
        }
        predictions
    }
}
