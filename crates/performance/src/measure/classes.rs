//! A classifier's counts. They are kept by true class, so that classes can be weighted afterwards.

use super::measured::Measured;
use super::ranking::{Auc, NEGATIVE, POSITIVE, Ranking, UNLABELLED};
use super::skew::{self, Band, Skew};
use crate::metric::{from_confusion, predicted_class, squared_error};
use crate::stats::{mean, ratio};
use crate::{Metric, Metrics, Unusable};

const CALIBRATION_BINS: usize = 10;
/// How many bands of a binary model's score the labelled rows are compared with the others in.
const SCORE_BANDS: u64 = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct ClassCounts {
    /// One for each prediction column.
    rankings: Vec<Ranking>,
    classes: Vec<TrueClass>,
    /// Rows without a label, by predicted class.
    unlabelled: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
struct TrueClass {
    /// Its rows by predicted class.
    called: Vec<u64>,
    squared_error: f64,
    /// In each bin of the score, the sum of score minus outcome. With several prediction columns,
    /// the score is the highest one and the outcome is whether it was right.
    overconfidence: [f64; CALIBRATION_BINS],
}

impl ClassCounts {
    pub fn new(classes: usize, columns: usize) -> Self {
        let empty = TrueClass {
            called: vec![0; classes],
            squared_error: 0.0,
            overconfidence: [0.0; CALIBRATION_BINS],
        };
        Self {
            rankings: vec![Ranking::new(); columns],
            classes: vec![empty; classes],
            unlabelled: vec![0; classes],
        }
    }

    pub fn columns(&self) -> usize {
        self.rankings.len()
    }

    pub fn limit_cells(&mut self, most_cells: usize) {
        for ranking in &mut self.rankings {
            ranking.limit_cells(most_cells);
        }
    }

    #[inline]
    pub fn add(&mut self, scores: &[f64], class: Option<usize>) {
        let predicted = predicted_class(scores);
        let Some(class) = class else {
            self.unlabelled[predicted] += 1;
            if let [score] = scores {
                self.rankings[0].add(*score, UNLABELLED);
            }
            return;
        };
        // A single column scores class 1.
        let first_class = self.classes.len() - scores.len();
        for (column, &score) in scores.iter().enumerate() {
            let is_positive = first_class + column == class;
            self.rankings[column].add(score, if is_positive { POSITIVE } else { NEGATIVE });
        }
        let (score, is_hit) = match scores {
            [score] => (*score, class == 1),
            _ => (scores[predicted], class == predicted),
        };
        // A bin includes its upper edge.
        let edges_below = (1..CALIBRATION_BINS).filter(|&edge| score > edge as f64 * 0.1);
        let counts = &mut self.classes[class];
        counts.called[predicted] += 1;
        counts.squared_error += squared_error(scores, class);
        counts.overconfidence[edges_below.count()] += score - f64::from(is_hit);
    }

    pub fn merge(&mut self, other: &Self) -> Result<(), Unusable> {
        if self.columns() != other.columns() {
            return Err(Unusable::OtherTask);
        }
        for (ranking, more) in self.rankings.iter_mut().zip(&other.rankings) {
            ranking.merge(more);
        }
        for (class, more) in self.classes.iter_mut().zip(&other.classes) {
            add_each(&mut class.called, &more.called);
            add_each(&mut class.overconfidence, &more.overconfidence);
            class.squared_error += more.squared_error;
        }
        add_each(&mut self.unlabelled, &other.unlabelled);
        Ok(())
    }

    pub fn measure(&self) -> Measured {
        let aucs: Vec<Auc> = self.rankings.iter().filter_map(Ranking::auc).collect();
        let over_classes = |part: fn(&Auc) -> f64| mean(aucs.iter().map(part));
        let auc = (!aucs.is_empty()).then(|| (Metric::RocAuc, over_classes(|auc| auc.value)));
        let with_auc = |weights: &[f64]| self.metrics(weights).into_iter().chain(auc).collect();
        let (skew, adjusted) = match skew::class_weights(&self.bands()) {
            Ok(None) => (None, None),
            Ok(Some(weights)) => (Some(Skew::Class), Some(with_auc(&weights))),
            Err(skew) => (Some(skew), None),
        };
        Measured {
            metrics: with_auc(&vec![1.0; self.classes.len()]),
            skew,
            adjusted,
            auc_bound: over_classes(|auc| auc.bound),
            standard_error: over_classes(|auc| auc.variance.sqrt()),
            ..Measured::default()
        }
    }

    /// Every metric but AUC, with each true class's rows weighted.
    fn metrics(&self, weights: &[f64]) -> Metrics {
        let weighted = || self.classes.iter().zip(weights);
        let confusion: Vec<Vec<f64>> = weighted()
            .map(|(class, weight)| class.called.iter().map(|&n| n as f64 * weight).collect())
            .collect();
        let rows: f64 = confusion.iter().flatten().sum();
        let per_row = |part: &dyn Fn(&TrueClass) -> f64| {
            let sum = weighted().map(|(class, weight)| part(class) * weight).sum();
            ratio(sum, rows)
        };
        let gap = |bin: usize| per_row(&|class| class.overconfidence[bin]).abs();
        let mut metrics = from_confusion(&confusion);
        metrics.insert(Metric::Brier, per_row(&|class| class.squared_error));
        metrics.insert(
            Metric::CalibrationError,
            (0..CALIBRATION_BINS).map(gap).sum(),
        );
        metrics
    }

    /// The rows by what the model said of them: bands of its one score, or the predicted class.
    fn bands(&self) -> Vec<Band> {
        let [ranking] = &self.rankings[..] else {
            let band = |(predicted, &unlabelled): (usize, &u64)| Band {
                labelled: (self.classes.iter())
                    .map(|class| class.called[predicted] as f64)
                    .collect(),
                unlabelled: unlabelled as f64,
            };
            return self.unlabelled.iter().enumerate().map(band).collect();
        };
        let cells = ranking.in_order();
        let rows: u64 = cells.iter().flat_map(|(_, cell)| cell).sum();
        let mut bands = [[0.0; 3]; SCORE_BANDS as usize];
        let mut below = 0;
        for (_, cell) in cells {
            let band = &mut bands[(below * SCORE_BANDS / rows) as usize];
            add_each(band, &cell.map(|count| count as f64));
            below += cell.iter().sum::<u64>();
        }
        let band = |counts: [f64; 3]| Band {
            labelled: vec![counts[NEGATIVE], counts[POSITIVE]],
            unlabelled: counts[UNLABELLED],
        };
        bands.map(band).into()
    }
}

fn add_each<T: Copy + std::ops::AddAssign>(sums: &mut [T], more: &[T]) {
    sums.iter_mut()
        .zip(more)
        .for_each(|(sum, &more)| *sum += more);
}
