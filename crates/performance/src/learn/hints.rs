//! Fits each feature's hint.

use rayon::prelude::*;

use super::{reference::Reference, select::explained};
use crate::boost::{Codes, Forest, Input, Loss, Parameters, TrainingSet};
use crate::model::feature::Feature;
use crate::model::hint::{Hint, Volatility};
use crate::stats::{bin_of, correlation, mean, quantile_edges, ratio};

const TRAINING_ROWS: usize = 6_000;
const TABLE_ROWS: usize = 24_000;
const MOST_INPUTS: usize = 10;
/// A column that is null this often gets a second forest, which predicts that.
const COMMON_NULLS: f64 = 0.03;

pub struct LearnedHint {
    pub hint: Hint,
    /// The feature, now with groups. A sharp hint has more of them.
    pub feature: Feature,
    /// The hint of each of the first rows.
    pub row_hints: Vec<u8>,
}

/// The rows that hints are learned from: the first train the trees, and the others fill the table.
struct Rows<'a> {
    features: &'a [Feature],
    codes: Codes,
    training: usize,
}

pub fn learn(reference: &Reference, features: &[Feature], codes: &Codes) -> Vec<LearnedHint> {
    let used = reference.len().min(TRAINING_ROWS + TABLE_ROWS) as u32;
    let rows = Rows {
        features,
        codes: codes.of_rows(&(0..used).collect::<Vec<_>>()),
        training: (reference.len() / 2).min(TRAINING_ROWS),
    };
    let learn = |column| rows.learn(column, &reference.columns[0].scores);
    (0..features.len()).into_par_iter().map(learn).collect()
}

impl Rows<'_> {
    fn learn(&self, column: usize, scores: &[f64]) -> LearnedHint {
        let mut feature = self.features[column].clone();
        let codes: Vec<u8> = self.codes.column(column).collect();
        let ranks = ranks(&feature, &codes, scores);
        let ranked: Vec<f64> = (codes.iter())
            .map(|&code| ranks[usize::from(code)])
            .collect();
        let (first, mut reliance) = self.fit(column, &ranked);
        let mut second = Forest::default();
        if let Some(special) = special_code(&feature) {
            let holds_it: Vec<f64> = (codes.iter())
                .map(|&code| f64::from(code == special))
                .collect();
            let (forest, gains) = self.fit(column, &holds_it);
            second = forest;
            (reliance.iter_mut().zip(gains)).for_each(|(share, gain)| *share = share.max(gain));
        }
        let [outer, inner] = [&first, &second].map(|forest| forest.predict(&self.codes));

        let table_rows = codes.len() - self.training;
        // The more a hint says, the finer the table that it can fill.
        let most = match correlation(&outer[self.training..], &ranked[self.training..]) {
            0.9.. => (table_rows / 60).min(64),
            0.6.. => (table_rows / 150).min(24),
            0.3.. => (table_rows / 150).min(12),
            _ => (table_rows / 150).min(6),
        };
        let inner_cells = match most {
            _ if second == Forest::default() => 1,
            25.. => 2,
            _ => (table_rows / 1_000).clamp(2, 4),
        };
        let cells = if most > 24 {
            most
        } else {
            (most / inner_cells.min(2)).max(3)
        };
        let groups = most.max(table_rows / 150).clamp(8, most.max(20));
        feature.group(&ranks, groups);
        let edges = quantile_edges(outer.iter().copied(), cells);
        let edges_within = |bin: usize| {
            let rows = outer.iter().zip(&inner);
            let rows = rows.filter(|&(&outer, _)| bin_of(&edges, outer) == bin);
            quantile_edges(rows.map(|(_, &inner)| inner), inner_cells)
        };
        let mut hint = Hint {
            forests: [first, second],
            inner_edges: (0..=edges.len()).map(edges_within).collect(),
            edges,
            table: Vec::new(),
            reliance: reliance.into_iter().map(|share| share as f32).collect(),
            volatility: Volatility::default(),
        };
        let row_hints = hint.of_predictions(&outer, &inner);
        hint.table = vec![vec![0; feature.group_count()]; hint.len()];
        for (&cell, &code) in row_hints.iter().zip(&codes).skip(self.training) {
            hint.table[usize::from(cell)][feature.group_of(code)] += 1;
        }
        LearnedHint {
            hint,
            feature,
            row_hints,
        }
    }

    /// Predicts `target` from the other columns that say most about it.
    fn fit(&self, column: usize, target: &[f64]) -> (Forest, Vec<f64>) {
        let worth = |other: usize| {
            let codes: Vec<u8> = self.codes.column(other).take(self.training).collect();
            (explained(&codes, &target[..self.training]), other)
        };
        let others = (0..self.features.len()).filter(|&other| other != column);
        let mut others: Vec<(f64, usize)> = others.map(worth).collect();
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        let inputs: Vec<Input> = (others.iter().take(MOST_INPUTS))
            .map(|&(_, other)| self.features[other].input(other))
            .collect();
        let first_validation = self.training as u32 * 4 / 5;
        let set = TrainingSet {
            codes: &self.codes,
            inputs: &inputs,
            target,
            start: &vec![mean(target.iter().copied()); target.len()],
            training: &(0..first_validation).collect::<Vec<_>>(),
            validation: &(first_validation..self.training as u32).collect::<Vec<_>>(),
        };
        let parameters = Parameters {
            loss: Loss::Squared,
            most_trees: 20,
            depth: 4,
            learning_rate: 0.35,
            least_weight: 10.0,
        };
        Forest::fit(&set, parameters)
    }
}

/// Each code's rank. Labels are put in order of their mean score.
fn ranks(feature: &Feature, codes: &[u8], scores: &[f64]) -> Vec<f64> {
    if feature.bins.numbers().is_some() {
        return feature.ranks();
    }
    let mut sums = vec![[0.0; 2]; feature.counts.len()];
    for (&code, score) in codes.iter().zip(scores) {
        sums[usize::from(code)][0] += score;
        sums[usize::from(code)][1] += 1.0;
    }
    let mean_score = |&code: &usize| ratio(sums[code][0], sums[code][1]);
    let mut order: Vec<usize> = (1..sums.len()).collect();
    order.sort_by(|a, b| mean_score(a).total_cmp(&mean_score(b)));
    feature.ranks_in(order)
}

/// A code that ranks say little about, and that faults often fill: null, or the commonest label.
fn special_code(feature: &Feature) -> Option<u8> {
    if feature.shares()[0] >= COMMON_NULLS {
        return Some(0);
    }
    let used = feature.counts.iter().filter(|&&count| count > 0);
    (feature.bins.numbers().is_none() && used.count() > 2).then_some(1)
}
