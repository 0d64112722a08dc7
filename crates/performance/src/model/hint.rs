//! What the other columns of a row say about one column.
//!
//! Trees predict the column's rank, and perhaps whether it holds its commonest label or null. The
//! predictions are cut into cells, and a row's cell is its hint. A table of hints against the
//! column's groups then says whether values fit their rows, and what a lost value probably was.

use serde::{Deserialize, Serialize};

use super::feature::Feature;
use crate::boost::{Codes, Forest};
use crate::stats::{bin_of, divergence, normalise, ratio};

/// Each hint's counts are blended with this many rows spread like the whole column.
const PRIOR_ROWS: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub forests: [Forest; 2],
    /// The edges of the first prediction's bins, and of the second's within each of those.
    pub edges: Vec<f64>,
    pub inner_edges: Vec<Vec<f64>>,
    /// Reference rows that the trees were not trained on, by hint and then by group.
    pub table: Vec<Vec<u32>>,
    /// How far it rests on each feature, as shares.
    pub reliance: Vec<f32>,
    /// How the column moves from one period of the reference to the next.
    pub volatility: Volatility,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volatility {
    /// The mean divergence of a period's groups from what its hints expect, in nats a row.
    pub drift: f64,
    /// The standard deviation over periods of how well values fit their hints, in nats a row.
    pub fit: f64,
    /// The standard deviation over periods of the share of nulls.
    pub nulls: f64,
}

/// What rows with certain hints should hold, if the column is sound.
pub struct Forecast {
    /// The rows expected in each group.
    pub groups: Vec<f64>,
    /// The chance of each hint in each group, if rows were selected by the other columns.
    pub by_others: Vec<Vec<f64>>,
    /// The same if they were selected by this column, which leaves it as in the reference.
    pub by_itself: Vec<Vec<f64>>,
}

impl Hint {
    pub fn len(&self) -> usize {
        self.inner_edges.iter().map(|edges| edges.len() + 1).sum()
    }

    pub fn table_rows(&self) -> f64 {
        self.table.iter().flatten().sum::<u32>().into()
    }

    /// Each row's hint.
    pub fn of(&self, codes: &Codes) -> Vec<u8> {
        let [first, second] = self.forests.each_ref().map(|forest| forest.predict(codes));
        self.of_predictions(&first, &second)
    }

    pub fn of_predictions(&self, first: &[f64], second: &[f64]) -> Vec<u8> {
        let mut starts = vec![0];
        for edges in &self.inner_edges {
            starts.push(starts[starts.len() - 1] + edges.len() + 1);
        }
        let hint = |(&first, &second): (&f64, &f64)| {
            let outer = bin_of(&self.edges, first);
            (starts[outer] + bin_of(&self.inner_edges[outer], second)) as u8
        };
        first.iter().zip(second).map(hint).collect()
    }

    pub fn count(&self, hints: impl Iterator<Item = u8>) -> Vec<f64> {
        let mut counts = vec![0.0; self.len()];
        hints.for_each(|hint| counts[usize::from(hint)] += 1.0);
        counts
    }

    /// For each hint, the chance of each group.
    pub fn chances(&self, feature: &Feature) -> Vec<Vec<f64>> {
        let overall = feature.by_group(&feature.shares());
        let blend = |counts: &Vec<u32>| {
            let groups = counts.iter().zip(&overall);
            let mut chances: Vec<f64> = groups
                .map(|(&count, share)| f64::from(count) + PRIOR_ROWS * (share + 1e-6))
                .collect();
            normalise(&mut chances);
            chances
        };
        self.table.iter().map(blend).collect()
    }

    /// The leave-one-out gain in log-likelihood, in nats a row, from assuming that `share` of the
    /// reference's values are on the wrong rows. Above zero, the table is overfitted.
    pub fn gain_from_blur(&self, feature: &Feature, share: f64) -> f64 {
        let overall = feature.by_group(&feature.shares());
        let mut gain = 0.0;
        for counts in &self.table {
            let others = f64::from(counts.iter().sum::<u32>()) - 1.0 + PRIOR_ROWS;
            for (&count, usual) in counts.iter().zip(&overall).filter(|(count, _)| **count > 0) {
                let chance = (f64::from(count - 1) + PRIOR_ROWS * (usual + 1e-6)) / others;
                gain += f64::from(count) * (1.0 - share + share * usual / chance).ln();
            }
        }
        gain / self.table_rows().max(1.0)
    }

    /// `hint_counts` is how many rows have each hint.
    pub fn forecast(&self, feature: &Feature, hint_counts: &[f64]) -> Forecast {
        let chances = self.chances(feature);
        let joint = |rows: &[f64]| -> Vec<Vec<f64>> {
            let of_group = |group: usize| {
                let hints = chances.iter().zip(rows);
                hints.map(|(chances, rows)| chances[group] * rows).collect()
            };
            (0..feature.group_count()).map(of_group).collect()
        };
        let reference_counts: Vec<f64> = (self.table.iter())
            .map(|counts| f64::from(counts.iter().sum::<u32>()) + PRIOR_ROWS)
            .collect();
        let mut by_others = joint(hint_counts);
        let mut by_itself = joint(&reference_counts);
        let groups = by_others.iter().map(|hints| hints.iter().sum()).collect();
        for hints in by_others.iter_mut().chain(&mut by_itself) {
            normalise(hints);
        }
        Forecast {
            groups,
            by_others,
            by_itself,
        }
    }

    /// How much it says about the column: their mutual information, in nats.
    pub fn information(&self, feature: &Feature) -> f64 {
        let overall = feature.by_group(&feature.shares());
        let gain = |counts: &Vec<u32>| {
            divergence(
                &counts
                    .iter()
                    .map(|&count| f64::from(count))
                    .collect::<Vec<_>>(),
                &overall,
            )
        };
        self.table.iter().map(gain).sum::<f64>() / self.table_rows()
    }

    /// For each row, the logarithm of how much likelier its hint makes its value.
    pub fn fits(&self, feature: &Feature, rows: impl Iterator<Item = (u8, u8)>) -> Vec<f64> {
        let chances = self.chances(feature);
        let overall = feature.by_group(&feature.shares());
        let fit = |(hint, code): (u8, u8)| {
            let group = feature.group_of(code);
            let lift = ratio(chances[usize::from(hint)][group], overall[group]);
            (0.02 + 0.98 * lift).ln()
        };
        rows.map(fit).collect()
    }
}
