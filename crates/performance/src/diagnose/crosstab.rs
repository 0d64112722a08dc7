//! Some rows of one column, counted by value and by hint, and how well a channel accounts for them.

use foldhash::HashMap;

use crate::boost::BINS;
use crate::model::feature::Feature;
use crate::model::hint::{Forecast, Hint};
use crate::stats::{divergence, normalise, ratio};

/// A run of values is cut into cells of about this share of the rows.
const CELL_SHARE: f64 = 1.0 / 128.0;
/// A value with this share of the rows has a cell to itself.
const COMMON_NUMBER: f64 = 0.01;
const COMMON_LABEL: f64 = 0.001;
/// The share of sound rows that may have any hint, so that a few odd rows cannot decide.
const STRAYS: f64 = 0.03;
const SCALING_STEPS: usize = 12;
/// The most by which selection makes the rows with one hint commoner or rarer.
const HEAVIEST: f64 = 5.0;

/// Rows that hold one value, or neighbouring values with one code.
pub struct Cell {
    /// The mean, if there are several.
    pub value: f64,
    pub code: u8,
    pub is_single: bool,
    pub is_novel: bool,
    pub rows: f64,
    pub by_hint: Vec<f32>,
}

/// For each cell, the chance of each true code.
pub type Channel = Vec<[f64; BINS]>;

pub struct Crosstab<'a> {
    pub feature: &'a Feature,
    /// Null first, then by value.
    pub cells: Vec<Cell>,
    /// Each row's cell.
    pub cell_of: Vec<u16>,
    /// Each distinct value that is not null, with its rows.
    pub values: Vec<(f64, f64)>,
    pub rows: f64,
    pub forecast: Forecast,
    /// The rows that the hints expect in each code.
    pub expected: Vec<f64>,
    /// The rows that each code would have with its share of the reference.
    pub unshifted: Vec<f64>,
    /// The share of the rows that has each hint.
    hint_shares: Vec<f64>,
}

/// Log-likelihoods of the rows' hints given their values, in nats.
#[derive(Clone, Copy)]
pub struct Fit {
    /// If rows were selected by the other columns, so that the hints forecast this one.
    pub by_others: f64,
    /// If they were selected by this column.
    pub by_itself: f64,
    /// How far the true values would be from the forecast.
    pub divergence: f64,
}

impl<'a> Crosstab<'a> {
    pub fn new(feature: &'a Feature, hint: &Hint, values: &[f64], hints: &[u8]) -> Self {
        let rows = values.len() as f64;
        let mut hint_shares = hint.count(hints.iter().copied());
        let forecast = hint.forecast(feature, &hint_shares);
        normalise(&mut hint_shares);
        let mut table = Self {
            feature,
            cells: Vec::new(),
            cell_of: vec![0; values.len()],
            values: Vec::new(),
            rows,
            expected: feature.by_code(&forecast.groups),
            unshifted: feature.shares().iter().map(|share| share * rows).collect(),
            forecast,
            hint_shares,
        };
        let null_first = |value: f64| {
            if value.is_nan() {
                f64::NEG_INFINITY
            } else {
                value + 0.0
            }
        };
        let mut order: Vec<(f64, usize)> = (values.iter().map(|&value| null_first(value)))
            .zip(0..)
            .collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let is_numeric = feature.bins.numbers().is_some();
        let common = if is_numeric {
            COMMON_NUMBER
        } else {
            COMMON_LABEL
        };
        // The cell that is being filled for each code, apart for novel values.
        let mut open: HashMap<(u8, bool), usize> = HashMap::default();
        for run in order.chunk_by(|a, b| a.0 == b.0) {
            let value = values[run[0].1];
            let count = run.len() as f64;
            let code = feature.bins.code(value);
            let is_novel = feature.bins.is_novel(value);
            let is_single = code == 0 || count >= (common * rows).max(3.0);
            let has_room = |&index: &usize| {
                !is_single && (!is_numeric || table.cells[index].rows < CELL_SHARE * rows)
            };
            let index = open.get(&(code, is_novel)).copied().filter(has_room);
            let index = index.unwrap_or_else(|| {
                table.cells.push(Cell {
                    value,
                    code,
                    is_single,
                    is_novel,
                    rows: 0.0,
                    by_hint: vec![0.0; hint.len()],
                });
                table.cells.len() - 1
            });
            let cell = &mut table.cells[index];
            cell.rows += count;
            if !is_single {
                cell.value += (value - cell.value) * count / cell.rows;
                open.insert((code, is_novel), index);
            }
            for &(_, row) in run {
                cell.by_hint[usize::from(hints[row])] += 1.0;
                table.cell_of[row] = index as u16;
            }
            if code != 0 {
                table.values.push((value, count));
            }
        }
        table
    }

    /// The channel of a sound column: every value is what it says.
    pub fn identity(&self) -> Channel {
        self.cells.iter().map(|cell| only(cell.code)).collect()
    }

    /// The rows in each code, with each cell counted by `weight`.
    pub fn count(&self, weight: impl Fn(usize, &Cell) -> f64) -> Vec<f64> {
        let mut counts = vec![0.0; self.expected.len()];
        for (index, cell) in self.cells.iter().enumerate() {
            counts[usize::from(cell.code)] += weight(index, cell);
        }
        counts
    }

    /// For each cell, the chance of each true group.
    fn by_group(&self, channel: &Channel) -> Vec<Vec<f64>> {
        channel
            .iter()
            .map(|codes| self.feature.by_group(codes))
            .collect()
    }

    /// The log-likelihood of the rows' hints, given each cell's true groups and each group's hints.
    fn likelihood(&self, cell_groups: &[Vec<f64>], group_hints: &[Vec<f64>]) -> f64 {
        let mut chances = vec![0.0; self.hint_shares.len()];
        let of_cell = |(cell, groups): (&Cell, &Vec<f64>)| {
            for (chance, share) in chances.iter_mut().zip(&self.hint_shares) {
                *chance = STRAYS * share;
            }
            for (weight, hints) in groups.iter().zip(group_hints).filter(|pair| *pair.0 > 1e-6) {
                for (chance, part) in chances.iter_mut().zip(hints) {
                    *chance += weight * part;
                }
            }
            let seen = cell
                .by_hint
                .iter()
                .zip(&chances)
                .filter(|pair| *pair.0 > 0.0);
            seen.map(|(rows, &chance)| f64::from(rows * (chance as f32).ln()))
                .sum::<f64>()
        };
        self.cells.iter().zip(cell_groups).map(of_cell).sum()
    }

    pub fn fit(&self, channel: &Channel) -> Fit {
        let forecast = &self.forecast;
        let cell_groups = self.by_group(channel);
        let mut true_groups = vec![0.0; forecast.groups.len()];
        for (cell, groups) in self.cells.iter().zip(&cell_groups) {
            for (rows, chance) in true_groups.iter_mut().zip(groups) {
                *rows += cell.rows * chance;
            }
        }
        let divergence = divergence(&true_groups, &forecast.groups);
        // Each side is charged for the shares that it takes from the rows themselves.
        let free_shares = (self.hint_shares.len() as f64 - true_groups.len() as f64) / 2.0;
        Fit {
            by_others: self.likelihood(&cell_groups, &forecast.by_others)
                - divergence
                - free_shares,
            by_itself: self.likelihood(&cell_groups, &forecast.by_itself),
            divergence: (divergence - true_groups.len() as f64 / 2.0).max(0.0),
        }
    }

    /// The fit of a sound column in rows that were selected both by it and by the others. That
    /// leaves the odds ratios between hints and groups as they were, and frees both sets of shares.
    pub fn fit_of_any_selection(&self) -> f64 {
        let identity = self.identity();
        let groups = self.feature.by_group(&self.count(|_, cell| cell.rows));
        let mut chances = self.forecast.by_itself.clone();
        let mut weights = vec![1.0; self.hint_shares.len()];
        for _ in 0..SCALING_STEPS {
            for (hint, share) in self.hint_shares.iter().enumerate() {
                let rows = chances
                    .iter()
                    .zip(&groups)
                    .map(|(hints, rows)| hints[hint] * rows);
                let weight = (weights[hint] * ratio(share * self.rows, rows.sum()))
                    .clamp(1.0 / HEAVIEST, HEAVIEST);
                let factor = weight / std::mem::replace(&mut weights[hint], weight);
                chances.iter_mut().for_each(|hints| hints[hint] *= factor);
            }
            chances.iter_mut().for_each(|hints| normalise(hints));
        }
        self.likelihood(&self.by_group(&identity), &chances) - self.hint_shares.len() as f64 / 2.0
    }

    /// The share of the rows whose value a channel would really change. A number that moves by
    /// less than a seventh of the ranks counts in part.
    pub fn changed_share(&self, channel: &Channel) -> f64 {
        let ranks = self.feature.ranks();
        let numbers = self.feature.bins.numbers();
        let changed = |(cell, chances): (&Cell, &[f64; BINS])| {
            let own = usize::from(cell.code);
            let overshoot = numbers.map_or(0.0, |numbers| numbers.overshoot(cell.value));
            let distance = |code: usize| match numbers {
                Some(_) if own != 0 && code != 0 => {
                    (7.0 * (ranks[code] - ranks[own]).abs() + 4.0 * overshoot).min(1.0)
                }
                _ => f64::from(code != own),
            };
            let codes = chances.iter().take(ranks.len()).enumerate();
            cell.rows
                * codes
                    .map(|(code, chance)| chance * distance(code))
                    .sum::<f64>()
        };
        ratio(self.cells.iter().zip(channel).map(changed).sum(), self.rows)
    }
}

/// Certainty of one code.
pub fn only(code: u8) -> [f64; BINS] {
    let mut chances = [0.0; BINS];
    chances[usize::from(code)] = 1.0;
    chances
}

/// `code` with the chance `kept`, and otherwise a code in proportion to `weights`.
pub fn kept_or(code: u8, kept: f64, weights: &[f64]) -> [f64; BINS] {
    let mut chances = [0.0; BINS];
    chances[..weights.len()].copy_from_slice(weights);
    normalise(&mut chances);
    chances.iter_mut().for_each(|chance| *chance *= 1.0 - kept);
    chances[usize::from(code)] += 1.0 - chances.iter().sum::<f64>();
    chances
}
