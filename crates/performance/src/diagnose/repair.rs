//! What a broken column's values may really have been.

use rand::RngExt;

use super::column::Finding;
use super::scope::Scope;
use super::signs::PLAIN;
use super::swap::Swap;
use super::{Fault, Observed};
use crate::model::{feature::Feature, hint::Hint};
use crate::stats::{mean, random};

pub struct Repair {
    pub column: usize,
    pub fault: Fault,
    /// In nats. Above zero, a fault is likelier than not.
    pub evidence: f64,
    /// Whether the values show it by themselves.
    pub has_signs: bool,
    pub scope: Option<Scope>,
    /// The share of all rows that the fault changed.
    pub changed: f64,
    /// The share of all rows whose true value is only guessed at.
    pub guessed: f64,
    /// Equally likely versions of the column's codes.
    pub draws: Vec<Vec<u8>>,
    /// Rows whose value is false even where its code may be right.
    pub is_false: Vec<bool>,
    /// A repair of another column that would do about as well.
    pub rival: Option<Box<Repair>>,
}

impl Repair {
    fn none(column: usize, fault: Fault, observed: &Observed, draws: usize) -> Self {
        Self {
            column,
            fault,
            evidence: PLAIN,
            has_signs: true,
            scope: None,
            changed: 0.0,
            guessed: 0.0,
            draws: vec![observed.codes.column(column).collect(); draws],
            is_false: vec![false; observed.rows()],
            rival: None,
        }
    }

    pub fn of_finding(column: usize, finding: &Finding, observed: &Observed, draws: usize) -> Self {
        let table = &finding.table;
        let share = table.rows / observed.rows() as f64;
        let mut repair = Self {
            evidence: finding.evidence,
            has_signs: finding.signs > 0.0,
            scope: finding.scope,
            changed: table.changed_share(&finding.explanation.channel) * share,
            ..Self::none(column, finding.explanation.fault.clone(), observed, draws)
        };
        let channel = &finding.explanation.channel;
        let ranks = table.feature.ranks();
        let is_numeric = table.feature.bins.numbers().is_some();
        for (cell, chances) in table.cells.iter().zip(channel) {
            let likeliest =
                crate::stats::best_by(0..ranks.len(), |&code| chances[code]).unwrap_or(0);
            let is_near = |&code: &usize| {
                code == likeliest || is_numeric && (ranks[code] - ranks[likeliest]).abs() < 0.03
            };
            let sure: f64 = (0..ranks.len())
                .filter(is_near)
                .map(|code| chances[code])
                .sum();
            repair.guessed += (1.0 - sure) * cell.rows / observed.rows() as f64;
        }
        let bins = &table.feature.bins;
        if let Some((map, only_novel)) = finding.explanation.map {
            let values = observed.values[column].as_deref().unwrap_or_default();
            for row in finding.rows.iter().map(|&row| row as usize) {
                if !values[row].is_nan() && (!only_novel || bins.is_novel(values[row])) {
                    repair.set(row, bins.code(map.apply(values[row])));
                }
            }
            return repair;
        }
        // Only an exact map is sure of every code.
        repair.guessed = repair.guessed.max(0.05 * repair.changed);
        let mut random = random(column);
        let mut weights = vec![0.0; ranks.len()];
        for ((&row, &cell), &hint) in finding.rows.iter().zip(&table.cell_of).zip(&finding.hints) {
            let chances = &channel[usize::from(cell)];
            let cell = &table.cells[usize::from(cell)];
            let is_mapped = matches!(
                repair.fault,
                Fault::Rescaled | Fault::Reversed | Fault::Distorted | Fault::Noisy
            );
            repair.is_false[row as usize] =
                cell.is_novel && (is_mapped || chances[usize::from(cell.code)] < 0.5);
            for ((weight, chance), code) in weights.iter_mut().zip(chances).zip(0..) {
                let likelihood =
                    table.forecast.by_others[table.feature.group_of(code)][usize::from(hint)];
                *weight = chance * (likelihood + 1e-12);
            }
            repair.draw(row as usize, &weights, random.random());
        }
        repair
    }

    /// Both halves of a swap.
    pub fn of_swap(
        swap: &Swap,
        features: &[Feature],
        observed: &Observed,
        draws: usize,
    ) -> [Self; 2] {
        [0, 1].map(|side| {
            let column = swap.columns[side];
            let values = observed.values[swap.columns[1 - side]]
                .as_deref()
                .unwrap_or_default();
            let mut repair = Self::none(column, Fault::Swapped, observed, draws);
            for row in swap.rows.iter().map(|&row| row as usize) {
                repair.set(row, features[column].bins.code(values[row]));
            }
            repair.scope = swap.scope;
            repair.changed = mean(repair.is_false.iter().map(|&is_false| f64::from(is_false)));
            repair
        })
    }

    /// One guess at a column that the rows lack.
    pub fn of_missing(column: usize, feature: &Feature, hint: &Hint, observed: &Observed) -> Self {
        let mut repair = Self::none(column, Fault::Missing, observed, 1);
        let weights: Vec<Vec<f64>> = (hint.chances(feature).iter())
            .map(|chances| feature.by_code(chances))
            .collect();
        let mut random = random(column);
        for (row, hint) in hint.of(&observed.codes).into_iter().enumerate() {
            repair.draw(row, &weights[usize::from(hint)], random.random());
        }
        repair.guessed = 1.0;
        repair
    }

    fn set(&mut self, row: usize, code: u8) {
        self.draws.iter_mut().for_each(|draw| draw[row] = code);
        self.is_false[row] = true;
    }

    /// Draws a row's codes at evenly spaced quantiles, which averages out faster than chance.
    fn draw(&mut self, row: usize, weights: &[f64], start: f64) {
        let count = self.draws.len();
        let step = weights.iter().sum::<f64>() / count as f64;
        let first = (start * count as f64) as usize;
        let mut next = (start * count as f64).fract() * step;
        let mut drawn = 0;
        for (code, weight) in (0..).zip(weights) {
            next -= weight;
            while next < 0.0 && drawn < count {
                self.draws[(first + drawn) % count][row] = code;
                drawn += 1;
                next += step;
            }
        }
    }
}
