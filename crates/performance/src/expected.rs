//! The metrics that scores should get, given what is believed of their rows' labels.

use rand::RngExt;

use crate::metric::{from_confusion, predicted_class, squared_error};
use crate::model::head::Belief;
use crate::stats::{bin_of, mean, normalise, random, ratio, value_counts, variance};
use crate::{Metric, Metrics};

/// How many sets of labels are drawn to see how far luck moves a classifier's metrics.
const TRIALS: usize = 100;

/// Scores, with a belief about each row's label.
pub enum Expected {
    Classes(Classes),
    /// Each row's expected absolute error, squared error and fourth power of the error.
    Errors(Vec<[f64; 3]>),
}

pub struct Classes {
    /// Row by row, a score for each prediction column and a chance for each class.
    scores: Vec<f64>,
    chances: Vec<f64>,
    columns: usize,
    classes: usize,
    predicted: Vec<usize>,
    /// For each column and row: how many rows score lower, with ties counted as half.
    ranks: Vec<Vec<f64>>,
}

impl Expected {
    /// `scores` has a vector for each prediction column. `draws` are equally likely, and each has
    /// a belief for each column. `shape` is that of a regression's residuals.
    pub fn new(scores: &[Vec<f64>], draws: &[Vec<Belief>], shape: Option<&[f64]>) -> Self {
        let Some(shape) = shape else {
            return Self::Classes(Classes::new(scores, draws));
        };
        let weight = 1.0 / (draws.len() * shape.len()) as f64;
        let powers = |(row, score): (usize, &f64)| {
            let mut sums = [0.0; 3];
            for belief in draws.iter().map(|beliefs| &beliefs[0]) {
                for residual in shape {
                    let error = belief.means[row] + belief.sizes[row] * residual - score;
                    let size = error.abs().min(1e60);
                    sums[0] += size;
                    sums[1] += size.powi(2);
                    sums[2] += size.powi(4);
                }
            }
            sums.map(|sum| sum * weight)
        };
        Self::Errors(scores[0].iter().enumerate().map(powers).collect())
    }

    pub fn metrics(&self) -> Metrics {
        match self {
            Self::Classes(classes) => {
                let rows = classes.chances.chunks(classes.classes).enumerate();
                classes.metrics(rows.flat_map(|(row, chances)| {
                    (0..chances.len()).map(move |class| (row, class, chances[class]))
                }))
            }
            Self::Errors(rows) => Metrics::from([
                (Metric::Mae, mean(rows.iter().map(|row| row[0]))),
                (Metric::Rmse, mean(rows.iter().map(|row| row[1])).sqrt()),
            ]),
        }
    }

    /// Each metric's standard deviation over the labels that these rows might have.
    pub fn luck(&self) -> Metrics {
        match self {
            Self::Classes(classes) => classes.luck(),
            Self::Errors(rows) => {
                let spread = |low: usize| {
                    let variance = mean(rows.iter().map(|row| row[low + 1] - row[low].powi(2)));
                    ratio(variance.max(0.0), rows.len() as f64).sqrt()
                };
                let rmse = self.metrics()[&Metric::Rmse];
                Metrics::from([
                    (Metric::Mae, spread(0)),
                    (Metric::Rmse, ratio(spread(1), 2.0 * rmse)),
                ])
            }
        }
    }

    /// Each row's part in the headline metric's loss: the mean over some of the rows is about
    /// how much worse the model does on those.
    pub fn influence(&self) -> Vec<f64> {
        match self {
            Self::Classes(classes) => classes.influence(),
            Self::Errors(rows) => {
                let mae = self.metrics()[&Metric::Mae];
                rows.iter().map(|row| ratio(row[0] - mae, mae)).collect()
            }
        }
    }
}

impl Classes {
    fn new(columns: &[Vec<f64>], draws: &[Vec<Belief>]) -> Self {
        let rows = columns[0].len();
        let classes = columns.len().max(2);
        let scores: Vec<f64> = (0..rows)
            .flat_map(|row| columns.iter().map(move |column| column[row]))
            .collect();
        let mut chances = vec![0.0; rows * classes];
        for (row, chances) in chances.chunks_mut(classes).enumerate() {
            let chance = |column: usize| mean(draws.iter().map(|draw| draw[column].means[row]));
            if columns.len() == 1 {
                chances.copy_from_slice(&[1.0 - chance(0), chance(0)]);
            } else {
                (0..classes).for_each(|class| chances[class] = chance(class) + 1e-12);
                normalise(chances);
            }
        }
        Self {
            predicted: scores.chunks(columns.len()).map(predicted_class).collect(),
            ranks: (columns.iter())
                .map(|column| weight_below(column, |_| 1.0))
                .collect(),
            scores,
            chances,
            columns: columns.len(),
            classes,
        }
    }

    /// The class that a prediction column scores.
    fn class_of(&self, column: usize) -> usize {
        self.classes - self.columns + column
    }

    /// The metrics when each (row, class) counts with a weight. A row's weights sum to one.
    fn metrics(&self, labels: impl Iterator<Item = (usize, usize, f64)>) -> Metrics {
        let mut confusion = vec![vec![0.0; self.classes]; self.classes];
        let mut rank_sums = vec![0.0; self.columns];
        let mut brier = 0.0;
        for (row, class, weight) in labels {
            confusion[class][self.predicted[row]] += weight;
            let scores = &self.scores[row * self.columns..][..self.columns];
            brier += weight * squared_error(scores, class);
            if let Some(column) = class.checked_sub(self.class_of(0)) {
                rank_sums[column] += weight * self.ranks[column][row];
            }
        }
        let rows = self.predicted.len() as f64;
        let auc = |(column, rank_sum): (usize, &f64)| {
            let positives: f64 = confusion[self.class_of(column)].iter().sum();
            let pairs = positives * (rows - positives);
            (pairs > 0.0).then(|| (rank_sum - positives * positives / 2.0) / pairs)
        };
        let aucs: Vec<f64> = rank_sums.iter().enumerate().filter_map(auc).collect();
        let mut metrics = from_confusion(&confusion);
        metrics.insert(
            Metric::RocAuc,
            if aucs.is_empty() { 0.5 } else { mean(aucs) },
        );
        metrics.insert(Metric::Brier, brier / rows);
        metrics
    }

    fn luck(&self) -> Metrics {
        let mut random = random(0);
        let mut draw = |(row, chances): (usize, &[f64])| {
            let mut left: f64 = random.random();
            let passed = chances[..self.classes - 1].iter().filter(|&&chance| {
                left -= chance;
                left >= 0.0
            });
            (row, passed.count(), 1.0)
        };
        let trials: Vec<Metrics> = (0..TRIALS)
            .map(|_| self.metrics(self.chances.chunks(self.classes).enumerate().map(&mut draw)))
            .collect();
        let spread = |&metric: &Metric| {
            let values: Vec<f64> = trials.iter().map(|trial| trial[&metric]).collect();
            (metric, variance(&values).sqrt())
        };
        trials[0].keys().map(spread).collect()
    }

    fn influence(&self) -> Vec<f64> {
        let rows = self.predicted.len();
        let mut influence = vec![0.0; rows];
        for column in 0..self.columns {
            let class = self.class_of(column);
            let chance = |row: usize| self.chances[row * self.classes + class];
            let ranks = &self.ranks[column];
            let positives: f64 = (0..rows).map(chance).sum();
            let negatives = rows as f64 - positives;
            let positives_below = weight_below(ranks, chance);
            let beaten = |row: usize| ratio(ranks[row] - positives_below[row], negatives);
            let auc = ratio(
                (0..rows).map(|row| chance(row) * beaten(row)).sum(),
                positives,
            );
            for (row, influence) in influence.iter_mut().enumerate() {
                let beaten_by = 1.0 - ratio(positives_below[row], positives);
                let gain = ratio(chance(row) * (beaten(row) - auc), positives)
                    + ratio((1.0 - chance(row)) * (beaten_by - auc), negatives);
                *influence -= gain * rows as f64 / self.columns as f64;
            }
        }
        influence
    }
}

/// For each row, the weight of the rows with a lower value, plus half of those with the same.
fn weight_below(values: &[f64], weight: impl Fn(usize) -> f64) -> Vec<f64> {
    let levels = value_counts(values.iter().copied());
    let levels: Vec<f64> = levels.into_iter().map(|(value, _)| value).collect();
    let level_of: Vec<usize> = values.iter().map(|&value| bin_of(&levels, value)).collect();
    let mut weights = vec![0.0; levels.len()];
    for (row, &level) in level_of.iter().enumerate() {
        weights[level] += weight(row);
    }
    let mut below = 0.0;
    for weight in &mut weights {
        below += *weight;
        *weight = below - *weight / 2.0;
    }
    level_of.into_iter().map(|level| weights[level]).collect()
}
