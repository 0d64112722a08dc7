//! What a column's values say by themselves. Selecting rows cannot make up values, nulls or
//! spikes, so each of those is a sign of a fault, even where the other columns say nothing.
//!
//! Another column's fault can spoil the hints, so a sign must hold with them and without them.

use super::crosstab::{Cell, Crosstab};
use super::fault::Fault;
use crate::model::{hint::Volatility, swing::Span};
use crate::stats::ratio;

/// Evidence, in nats, that hints can hardly outweigh.
pub const PLAIN: f64 = 40.0;
/// A column that drifts more than this between periods, as weather does, may take any shape.
const VOLATILE: f64 = 0.1;
/// Selection seldom multiplies a value's share by more than this.
const MOST_SELECTED: f64 = 8.0;
/// A number this common is a kind of row, like a label, and may move apart from its neighbours.
const LIKE_A_LABEL: f64 = 0.12;
/// So may any number in a column with no more values than this.
const FEW_VALUES: usize = 16;

pub struct Signs {
    /// How strongly they say that the column is broken, in nats.
    pub strength: f64,
    /// The fault that the strongest sign points to.
    pub fault: Fault,
    /// For each cell, the rows that should not be there.
    pub excess: Vec<f64>,
    /// Whether some numbers are far outside the reference's range.
    pub has_far_values: bool,
    pub is_volatile: bool,
}

impl Signs {
    pub fn new(table: &Crosstab, volatility: Volatility, span: Span) -> Self {
        let mut signs = Self {
            strength: 0.0,
            fault: Fault::Replaced,
            excess: vec![0.0; table.cells.len()],
            has_far_values: false,
            is_volatile: span.variance > 0.0
                && (table.feature.is_volatile
                    || volatility.drift * span.variance.sqrt() > VOLATILE),
        };
        signs.find_nulls(table, 4.0 * volatility.nulls * span.variance.sqrt());
        signs.find_novel_values(table, if span.is_later { 0.05 } else { 0.01 });
        signs.find_spikes(table, span.is_later);
        signs
    }

    fn note(&mut self, fault: Fault, strength: f64) {
        if strength > self.strength {
            self.strength = strength.min(PLAIN);
            self.fault = fault;
        }
    }

    /// Whether the excess lies in so many cells that it must come from a map of the values.
    pub fn is_spread(&self, table: &Crosstab) -> bool {
        let mut singles: Vec<f64> = (table.cells.iter().zip(&self.excess))
            .map(|(cell, &excess)| if cell.is_single { excess } else { 0.0 })
            .collect();
        singles.sort_by(|a, b| b.total_cmp(a));
        singles.iter().take(2).sum::<f64>() < 0.85 * self.excess.iter().sum::<f64>()
    }

    /// `usual` is a share of the rows by which nulls rise by themselves.
    fn find_nulls(&mut self, table: &Crosstab, usual: f64) {
        let Some(cell) = table.cells.first().filter(|cell| cell.code == 0) else {
            return;
        };
        let expected = table.expected[0].max(table.unshifted[0]);
        let least = (0.02 + usual) * table.rows + 4.0 * (expected + 1.0).sqrt();
        if cell.rows - expected > least {
            self.excess[0] = excess_at_random(table, cell, table.expected[0]);
            let odds = |rows: f64| rows / (table.rows - rows + 1.0);
            let rise = odds(cell.rows) / odds(expected + 1.0);
            self.note(Fault::Nulls, 8.0 * rise.ln());
        }
    }

    /// `usual` is the share of the rows that may be novel in sound data.
    fn find_novel_values(&mut self, table: &Crosstab, usual: f64) {
        let numbers = table.feature.bins.numbers();
        let expected = match numbers {
            Some(numbers) => {
                let codes = table
                    .count(|_, cell| cell.rows)
                    .into_iter()
                    .zip(&numbers.novelty);
                let known = codes.filter(|&(_, &novelty)| novelty < 0.5);
                let unknown: f64 = known
                    .map(|(rows, &novelty)| rows * f64::from(novelty))
                    .sum();
                unknown + 4.0 * table.rows / table.feature.rows()
            }
            None => {
                let other = table.expected.len() - 1;
                table.expected[other].max(table.unshifted[other])
            }
        };
        let is_far = |cell: &Cell| numbers.is_some_and(|bins| bins.overshoot(cell.value) > 1.5);
        let rows_where = |holds: &dyn Fn(&Cell) -> bool| -> f64 {
            let cells = table.cells.iter().filter(|cell| holds(cell));
            cells.map(|cell| cell.rows).sum()
        };
        let novel = rows_where(&|cell| cell.is_novel);
        let chance = expected.min(0.1 * table.rows) + 3.0 * (expected + 1.0).sqrt();
        let share = (novel - expected - chance) / table.rows - usual;
        let are_many = share > 0.0 && !self.is_volatile;
        self.has_far_values = rows_where(&is_far) > 2.0 + 8.0 * table.rows / table.feature.rows();
        for (cell, excess) in table.cells.iter().zip(&mut self.excess) {
            if self.has_far_values && is_far(cell) {
                *excess = cell.rows;
            } else if are_many && cell.is_novel {
                *excess = cell.rows * (1.0 - expected / novel);
            }
        }
        if self.has_far_values {
            self.note(Fault::NewValues, PLAIN);
        } else if are_many {
            self.note(Fault::NewValues, 12.0 + 200.0 * share);
        }
    }

    /// Values that have gained far more than selection would give them.
    fn find_spikes(&mut self, table: &Crosstab, is_later: bool) {
        let shares = table.feature.shares();
        let counts = table.count(|_, cell| cell.rows);
        for (index, cell) in table.cells.iter().enumerate() {
            let code = usize::from(cell.code);
            if !cell.is_single || code == 0 || self.excess[index] > 0.0 {
                continue;
            }
            let numbers = table.feature.bins.numbers();
            let share = match numbers {
                Some(numbers) => numbers.known_share(cell.value).unwrap_or(0.0),
                None if cell.is_novel => continue,
                None => shares[code],
            };
            let share = share.max(2.0 / table.feature.rows());
            let part = ratio(share, shares[code]).min(1.0);
            let selected = |baseline: &[f64]| {
                let expected = baseline[code] * part;
                let gain = if numbers.is_some() && shares.len() > FEW_VALUES && share < LIKE_A_LABEL
                {
                    1.3 * neighbours_gain(cell, expected, &counts, baseline)
                } else {
                    MOST_SELECTED
                };
                expected * gain.min(MOST_SELECTED)
            };
            let usual = selected(&table.expected).max(selected(&table.unshifted));
            // The reference's own count of a rare value is uncertain too.
            let noise = (usual + 1.0 + usual.powi(2) / (share * table.feature.rows())).sqrt();
            // With time, the newest values of a column such as a year of make fill up.
            let is_newest = numbers.is_some() && shares[code + 1..].iter().sum::<f64>() < 0.02;
            let least = match is_later {
                _ if self.is_volatile => 0.6,
                true if is_newest => 0.3,
                true => 0.05,
                false => 0.025,
            };
            if cell.rows - usual > (least * table.rows).max(4.0 * noise) {
                self.excess[index] = excess_at_random(table, cell, table.expected[code] * part);
                let strength = 12.0 + 6.0 * (cell.rows / (usual + 1.0)).ln();
                self.note(Fault::Stuck, strength);
            }
        }
    }
}

/// The rows of a cell that came from elsewhere, if rows of every value were as likely to come.
pub fn excess_at_random(table: &Crosstab, cell: &Cell, expected: f64) -> f64 {
    let stayed = ratio(table.rows - cell.rows, table.rows - expected);
    (cell.rows - expected * stayed).max(0.0)
}

/// The ratio of rows to expected rows just below or just above a number, whichever is larger.
fn neighbours_gain(cell: &Cell, own_expected: f64, counts: &[f64], baseline: &[f64]) -> f64 {
    let code = usize::from(cell.code);
    let enough = 0.08 * counts.iter().sum::<f64>();
    let gain = |codes: &mut dyn Iterator<Item = usize>| {
        let mut rows = counts[code] - cell.rows;
        let mut expected = (baseline[code] - own_expected).max(0.0);
        for code in codes {
            if expected > enough {
                break;
            }
            rows += counts[code];
            expected += baseline[code];
        }
        rows / (expected + 1.0)
    };
    gain(&mut (1..code).rev()).max(gain(&mut (code + 1..counts.len())))
}
