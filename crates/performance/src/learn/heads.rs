//! Fits each prediction column's surrogate and teacher.

use rayon::prelude::*;

use super::reference::{PredictionColumn, Reference};
use super::select::Selection;
use crate::boost::{Codes, Forest, Input, Loss, Parameters, TrainingSet};
use crate::model::feature::Feature;
use crate::model::head::{Belief, Residuals, Surrogate, Teacher, with_scores};
use crate::stats::{bin_of, mean, quantile_edges, ratio, sorted};

const FOLDS: usize = 3;
const SCORE_BINS: usize = 64;
const SURROGATE_ROWS: usize = 16_000;
const TEACHER_ROWS: usize = 20_000;
const MOST_VALIDATION_ROWS: usize = 4_000;
/// How many equally likely residuals stand for all of a regression's.
const RESIDUAL_SLICES: usize = 48;

fn inputs(features: &[Feature]) -> Vec<Input> {
    let input = |(column, feature): (usize, &Feature)| feature.input(column);
    features.iter().enumerate().map(input).collect()
}

/// Fewer trees for each of many classes, so that time and size stay bounded.
fn most_trees(wanted: usize, reference: &Reference) -> usize {
    (wanted * 4 / reference.columns.len()).clamp(10, wanted)
}

/// Splits the rows into some to train on and a sixth for validation.
fn hold_out(rows: usize, most_training: usize) -> [Vec<u32>; 2] {
    let validation = (rows / 6).min(MOST_VALIDATION_ROWS) as u32;
    let training = (validation..rows as u32).take(most_training);
    [training.collect(), (0..validation).collect()]
}

/// Also sets each feature's importance.
pub fn surrogates(reference: &Reference, selection: &mut Selection) -> Vec<Surrogate> {
    let codes = selection.codes(reference.len());
    let inputs = inputs(&selection.features);
    let [training, validation] = hold_out(reference.len(), SURROGATE_ROWS);
    let parameters = Parameters {
        loss: Loss::Squared,
        most_trees: most_trees(100, reference),
        depth: 5,
        learning_rate: 0.3,
        least_weight: 5.0,
    };
    let fit = |column: &PredictionColumn| {
        let set = TrainingSet {
            codes: &codes,
            inputs: &inputs,
            target: &column.scores,
            start: &vec![0.0; reference.len()],
            training: &training,
            validation: &validation,
        };
        let (forest, gains) = Forest::fit(&set, parameters);
        let predictions = forest.predict(&codes.of_rows(&validation));
        let edges = quantile_edges(
            predictions.iter().copied(),
            (validation.len() / 100).min(10),
        );
        let squares = |bin: Option<usize>| {
            let rows = predictions.iter().zip(&column.scores);
            let rows =
                rows.filter(|&(&value, _)| bin.is_none_or(|bin| bin_of(&edges, value) == bin));
            mean(rows.map(|(prediction, score)| (prediction - score).powi(2)))
        };
        let error = |bin| squares(Some(bin)).max(0.01 * squares(None)).max(1e-9);
        let surrogate = Surrogate {
            forest,
            errors: (0..=edges.len()).map(error).collect(),
            edges,
        };
        (surrogate, gains)
    };
    let (surrogates, gains): (_, Vec<_>) = reference.columns.par_iter().map(fit).unzip();
    for (index, feature) in selection.features.iter_mut().enumerate() {
        feature.importance = mean(gains.iter().map(|gains| gains[index]));
    }
    surrogates
}

/// Each teacher, with what it believes of the reference's rows where it was not trained on them.
pub fn teachers(
    reference: &Reference,
    features: &[Feature],
    codes: &Codes,
) -> Vec<(Teacher, Belief)> {
    let teach = |column| teacher(reference, column, features, codes);
    reference.columns.par_iter().map(teach).collect()
}

fn teacher(
    reference: &Reference,
    column: &PredictionColumn,
    features: &[Feature],
    codes: &Codes,
) -> (Teacher, Belief) {
    let score_edges = quantile_edges(column.scores.iter().copied(), SCORE_BINS);
    let codes = with_scores(codes.clone(), &score_edges, &column.scores);
    let mut inputs = inputs(features);
    inputs.push(Input {
        column: features.len(),
        codes: score_edges.len() + 2,
        is_ordered: true,
    });
    let is_regression = reference.loss == Loss::Squared;
    let parameters = Parameters {
        loss: reference.loss,
        most_trees: most_trees(60, reference),
        depth: 4,
        learning_rate: if is_regression { 0.25 } else { 0.15 },
        least_weight: if is_regression { 20.0 } else { 8.0 },
    };
    let fit_fold = |fold: usize| {
        let (validation, mut training): (Vec<u32>, Vec<u32>) =
            (0..reference.len() as u32).partition(|&row| row as usize % FOLDS == fold);
        training.truncate(TEACHER_ROWS);
        let set = TrainingSet {
            codes: &codes,
            inputs: &inputs,
            target: &column.labels,
            start: &column.calibrated,
            training: &training,
            validation: &validation[..validation.len().min(TEACHER_ROWS / 2)],
        };
        let (forest, _) = Forest::fit(&set, parameters);
        let corrections = forest.predict(&codes.of_rows(&validation));
        (forest, corrections)
    };
    let (forests, corrections): (_, Vec<_>) = (0..FOLDS).into_par_iter().map(fit_fold).unzip();
    let predictions: Vec<f64> = (0..reference.len())
        .map(|row| column.calibrated[row] + corrections[row % FOLDS][row / FOLDS])
        .collect();
    let residuals = is_regression.then(|| residuals(column, &predictions, &codes, &inputs));
    let sizes = residuals.as_ref().map(|residuals| residuals.sizes(&codes));
    let belief = (column.scale).belief(&predictions, &sizes.unwrap_or_default());
    let mut score_counts = vec![0.0; score_edges.len() + 1];
    for &score in &column.scores {
        score_counts[bin_of(&score_edges, score)] += 1.0;
    }
    let teacher = Teacher {
        score_counts,
        curve: column.curve.clone(),
        score_edges,
        forest: Forest::mean_of(forests),
        residuals,
    };
    (teacher, belief)
}

fn residuals(
    column: &PredictionColumn,
    predictions: &[f64],
    codes: &Codes,
    inputs: &[Input],
) -> Residuals {
    let rows = column.labels.iter().zip(predictions);
    let errors: Vec<f64> = rows.map(|(label, prediction)| label - prediction).collect();
    let mean_size = mean(errors.iter().map(|error| error.abs()));
    let sizes: Vec<f64> = (errors.iter())
        .map(|error| ratio(error.abs(), mean_size))
        .collect();
    let [training, validation] = hold_out(errors.len(), TEACHER_ROWS);
    let set = TrainingSet {
        codes,
        inputs,
        target: &sizes,
        start: &vec![0.0; errors.len()],
        training: &training,
        validation: &validation,
    };
    let parameters = Parameters {
        loss: Loss::Poisson,
        most_trees: 50,
        depth: 3,
        learning_rate: 0.2,
        least_weight: 30.0,
    };
    let mut residuals = Residuals {
        forest: Forest::fit(&set, parameters).0,
        mean_size,
        shape: Vec::new(),
    };
    let scaled = errors.iter().zip(residuals.sizes(codes));
    let scaled = sorted(scaled.map(|(&error, size)| ratio(error, size)));
    // The root mean square of a slice keeps a heavy tail's part in RMSE.
    let slice = |index: usize| {
        let [start, end] = [index, index + 1].map(|edge| edge * scaled.len() / RESIDUAL_SLICES);
        let squares = mean(scaled[start..end].iter().map(|value| value * value));
        squares.sqrt().copysign(scaled[start.midpoint(end)])
    };
    residuals.shape = (0..RESIDUAL_SLICES).map(slice).collect();
    residuals
}
