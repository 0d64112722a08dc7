//! The metrics, and how the classification ones follow from a confusion matrix.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stats::{best_by, mean, ratio};

/// With more than two classes, AUC, F1, precision and recall are unweighted means over the classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    RocAuc,
    Accuracy,
    F1,
    Precision,
    Recall,
    Brier,
    /// The mean gap between score and outcome, in ten bins of equal width.
    CalibrationError,
    Mae,
    Rmse,
}

/// A metric that the rows leave undefined, such as the AUC of one class, is absent.
pub type Metrics = BTreeMap<Metric, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    /// The model is hurt.
    Failing,
    Unknown,
}

impl Metric {
    /// As in JSON.
    pub fn name(self) -> String {
        let name = serde_json::to_value(self).unwrap_or_default();
        name.as_str().unwrap_or_default().to_owned()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::RocAuc => "AUC",
            Self::Accuracy => "accuracy",
            Self::F1 => "F1",
            Self::Precision => "precision",
            Self::Recall => "recall",
            Self::Brier => "Brier score",
            Self::CalibrationError => "calibration error",
            Self::Mae => "MAE",
            Self::Rmse => "RMSE",
        }
    }

    /// A value of it, to the digits that people compare.
    pub fn spell(self, value: f64) -> String {
        match self.has_units() {
            true => dataforge_domain::words::number(value, 4),
            false => format!("{value:.3}"),
        }
    }

    /// Whether it is in the label's units, so that a change in it is given as a share.
    pub fn has_units(self) -> bool {
        matches!(self, Self::Mae | Self::Rmse)
    }

    /// How much worse `now` is: a difference, or for MAE and RMSE a share of `reference`.
    pub fn loss(self, reference: f64, now: f64) -> f64 {
        match self {
            Self::Mae | Self::Rmse => ((now - reference) / reference.max(1e-300)).min(1e12),
            Self::Brier | Self::CalibrationError => now - reference,
            Self::RocAuc | Self::Accuracy | Self::F1 | Self::Precision | Self::Recall => {
                reference - now
            }
        }
    }

    /// The smallest [`loss`](Self::loss) at which a model counts as hurt.
    pub fn limit(self) -> f64 {
        if self.has_units() { 0.10 } else { 0.02 }
    }
}

/// The class that one row's scores call. A single score calls class 1 from 0.5 up.
pub fn predicted_class(scores: &[f64]) -> usize {
    match scores {
        [score] => usize::from(*score >= 0.5),
        _ => best_by(0..scores.len(), |&class| scores[class]).unwrap_or(0),
    }
}

/// One row's part in the Brier score, if its label is `class`.
pub fn squared_error(scores: &[f64], class: usize) -> f64 {
    match scores {
        [score] => (score - class as f64).powi(2),
        _ => scores.iter().map(|score| score * score).sum::<f64>() - 2.0 * scores[class] + 1.0,
    }
}

/// Accuracy, F1, precision and recall, from rows by true class and then by predicted class.
pub fn from_confusion(confusion: &[Vec<f64>]) -> Metrics {
    let classes = confusion.len();
    let actual = |class: usize| confusion[class].iter().sum::<f64>();
    let called = |class: usize| confusion.iter().map(|row| row[class]).sum::<f64>();
    let scored: Vec<usize> = match classes {
        2 => vec![1],
        _ => (0..classes)
            .filter(|&class| actual(class) + called(class) > 0.0)
            .collect(),
    };
    let hits_over = |whole: &dyn Fn(usize) -> f64| {
        let share = |&class: &usize| ratio(confusion[class][class], whole(class));
        mean(scored.iter().map(share))
    };
    let hits = (0..classes).map(|class| confusion[class][class]).sum();
    let f1 = hits_over(&|class| (actual(class) + called(class)) / 2.0);
    Metrics::from([
        (
            Metric::Accuracy,
            ratio(hits, (0..classes).map(actual).sum()),
        ),
        (Metric::F1, f1),
        (Metric::Precision, hits_over(&called)),
        (Metric::Recall, hits_over(&actual)),
    ])
}
