//! The reference's usable rows, with their scores and labels made ready to learn from.

use dataforge_adapters::Sample;
use rand::seq::SliceRandom;

use crate::boost::Loss;
use crate::model::{curve::Curve, head::Scale};
use crate::stats::{pick, random};
use crate::{Metrics, Roles, Tally, Target, Task, Unusable};

const FEWEST_ROWS: usize = 200;
const FEWEST_OF_A_CLASS: usize = 10;

/// The rows are shuffled, so that any run of them is a fair sample.
pub struct Reference {
    /// Each row's place in the sample.
    places: Vec<usize>,
    /// As logged, for each prediction column.
    pub scores: Vec<Vec<f64>>,
    /// Each row's class number or label.
    pub outcomes: Vec<f64>,
    /// Empty without a time column.
    pub times: Vec<i64>,
    pub columns: Vec<PredictionColumn>,
    pub loss: Loss,
    pub metrics: Metrics,
}

/// One prediction column, on its scale.
pub struct PredictionColumn {
    pub scale: Scale,
    pub scores: Vec<f64>,
    /// Whether each row is of the column's class, or else its label.
    pub labels: Vec<f64>,
    pub curve: Curve,
    /// The curve at each row's score.
    pub calibrated: Vec<f64>,
}

impl Reference {
    pub fn new(sample: &Sample, roles: &Roles, target: &Target) -> Result<Self, Unusable> {
        let scores = roles.checked_scores(sample, target)?;
        let outcomes = roles.outcomes(sample, target)?;
        let is_scored = |row: usize| scores.iter().all(|column| column[row].is_finite());
        let mut places: Vec<usize> = (0..sample.rows)
            .filter(|&row| is_scored(row) && !outcomes[row].is_nan())
            .collect();
        places.shuffle(&mut random(0));
        let scores: Vec<_> = scores.iter().map(|column| pick(&places, column)).collect();
        let outcomes = pick(&places, &outcomes);
        check_size(&outcomes, target)?;
        let loss = match target.task {
            Task::Regression => Loss::Squared,
            Task::Binary | Task::Multiclass => Loss::Logistic,
        };
        let first_class = usize::from(target.task == Task::Binary);
        let column =
            |(scores, class): (&Vec<f64>, _)| PredictionColumn::new(scores, &outcomes, class, loss);
        let mut tally = Tally::new(target);
        tally.add_columns(&scores, &outcomes);
        Ok(Self {
            times: (roles.times(sample)).map_or(Vec::new(), |times| pick(&places, times)),
            columns: scores.iter().zip(first_class..).map(column).collect(),
            metrics: tally.measure().metrics,
            places,
            scores,
            outcomes,
            loss,
        })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// These rows of one of the sample's columns.
    pub fn pick(&self, column: &[f64]) -> Vec<f64> {
        pick(&self.places, column)
    }

    /// Each row's place in the source's order.
    pub fn places(&self) -> impl Iterator<Item = f64> {
        self.places.iter().map(|&place| place as f64)
    }
}

fn check_size(outcomes: &[f64], target: &Target) -> Result<(), Unusable> {
    let what = "have both a prediction and a label";
    Unusable::unless_enough(outcomes.len(), FEWEST_ROWS, what)?;
    let mut counts = vec![0; target.class_count()];
    if !counts.is_empty() {
        outcomes
            .iter()
            .for_each(|&class| counts[class as usize] += 1);
    }
    counts.sort_unstable();
    match counts[..] {
        [.., second, _] => {
            let what = "are of the second commonest class";
            Unusable::unless_enough(second, FEWEST_OF_A_CLASS, what)
        }
        _ => Ok(()),
    }
}

impl PredictionColumn {
    fn new(scores: &[f64], outcomes: &[f64], class: usize, loss: Loss) -> Self {
        let (scale, labels) = if loss == Loss::Squared {
            let scale = Scale::of_values(scores, outcomes);
            let labels = scale.apply(outcomes);
            (scale, labels)
        } else {
            let is_of_class = |&outcome: &f64| f64::from(outcome as usize == class);
            let labels = outcomes.iter().map(is_of_class).collect();
            (Scale::of_probabilities(scores), labels)
        };
        let scores = scale.apply(scores);
        let curve = Curve::fit(&scores, &labels, loss);
        Self {
            calibrated: scores.iter().map(|&score| curve.at(score)).collect(),
            scale,
            scores,
            labels,
            curve,
        }
    }

    /// Each row's label less what its calibrated score predicts.
    pub fn residuals(&self, loss: Loss) -> Vec<f64> {
        let rows = self.labels.iter().zip(&self.calibrated);
        rows.map(|(label, &value)| label - loss.mean(value))
            .collect()
    }
}
