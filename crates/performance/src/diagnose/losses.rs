//! Explanations in which some values were lost, so that only the hints say what they were.

use super::crosstab::{Cell, Channel, Crosstab, kept_or};
use super::explanation::Explanation;
use super::fault::Fault;
use super::signs::{Signs, excess_at_random};
use crate::stats::{best_by, ratio};

/// The shares of the values that are tried as being on the wrong rows, least first.
pub const MISMATCHED_SHARES: [f64; 3] = [0.3, 0.6, 1.0];

pub fn explanations(table: &Crosstab, signs: &Signs) -> Vec<Explanation> {
    let mut found = Vec::new();
    if signs.strength > 0.0 {
        let is_mapped = table.feature.bins.numbers().is_some() && signs.is_spread(table);
        let preference = if is_mapped { -10.0 } else { 6.0 };
        found.extend(lost(table, &signs.excess, &signs.fault, preference));
    } else if let Some(excess) = most_gained(table) {
        let is_null = excess[0] > 0.0 && table.cells[0].code == 0;
        let fault = if is_null { Fault::Nulls } else { Fault::Stuck };
        found.extend(
            lost(table, &excess, &fault, 3.0)
                .into_iter()
                .map(Explanation::simple),
        );
    }
    found.push(Explanation::new(Fault::Replaced, least_replaced(table), -4.0).charged(2.0));
    for share in MISMATCHED_SHARES {
        let shuffled = |cell: &Cell| kept_or(cell.code, 1.0 - share, &table.expected);
        let channel = table.cells.iter().map(shuffled).collect();
        // It cannot make up values, so it does not explain any signs.
        let preference = -signs.strength;
        found.push(Explanation::new(Fault::Mismatched, channel, preference).charged(2.0));
    }
    found
}

/// Each cell keeps all but its excess, whose true codes are in proportion to `weights`.
fn replaced(table: &Crosstab, excess: &[f64], weights: &[f64]) -> Channel {
    let chances =
        |(cell, excess): (&Cell, &f64)| kept_or(cell.code, 1.0 - excess / cell.rows, weights);
    table.cells.iter().zip(excess).map(chances).collect()
}

/// The excess came from any value, or from those that have all but vanished, as in clipping.
fn lost(table: &Crosstab, excess: &[f64], fault: &Fault, preference: f64) -> Vec<Explanation> {
    let at_random = replaced(table, excess, &table.expected);
    let mut found = vec![Explanation::new(fault.clone(), at_random, preference)];
    let total: f64 = excess.iter().sum();
    let kept = table.count(|index, cell| cell.rows - excess[index]);
    let thinning = 1.0 - total / table.rows;
    let vanished = |(kept, expected): (&f64, &f64)| {
        if *kept < 0.3 * thinning * expected {
            expected - kept
        } else {
            0.0
        }
    };
    let vanished: Vec<f64> = kept.iter().zip(&table.expected).map(vanished).collect();
    if vanished.iter().sum::<f64>() > 0.5 * total {
        // Nothing else was thinned then, so a known value keeps all that was expected of it.
        let beyond_expected = |(cell, &excess): (&Cell, &f64)| {
            let code = usize::from(cell.code);
            let missing = (table.expected[code] - kept[code]).max(0.0);
            if cell.is_novel {
                excess
            } else {
                (excess - missing).max(0.0)
            }
        };
        let excess: Vec<f64> = table
            .cells
            .iter()
            .zip(excess)
            .map(beyond_expected)
            .collect();
        let channel = replaced(table, &excess, &vanished);
        found.push(Explanation::new(fault.clone(), channel, preference).charged(2.0));
    }
    found
}

/// The excess of the one value that has gained most, if any has.
fn most_gained(table: &Crosstab) -> Option<Vec<f64>> {
    let expected = |cell: &Cell| table.expected[usize::from(cell.code)];
    let singles = table
        .cells
        .iter()
        .enumerate()
        .filter(|(_, cell)| cell.is_single);
    let (index, cell) = best_by(singles, |(_, cell)| cell.rows - expected(cell))?;
    let mut excess = vec![0.0; table.cells.len()];
    excess[index] = excess_at_random(table, cell, expected(cell));
    (excess[index] > 0.0).then_some(excess)
}

/// The fewest changes that would give every code the rows expected of it.
fn least_replaced(table: &Crosstab) -> Channel {
    let counts = table.count(|_, cell| cell.rows);
    let codes = counts.iter().zip(&table.expected);
    let gaps: Vec<f64> = codes
        .map(|(rows, expected)| {
            let gap = rows - expected;
            if gap.abs() > 2.0 * (expected + 1.0).sqrt() {
                gap
            } else {
                0.0
            }
        })
        .collect();
    let excess = |cell: &Cell| {
        let code = usize::from(cell.code);
        cell.rows * ratio(gaps[code].max(0.0), counts[code])
    };
    let excess: Vec<f64> = table.cells.iter().map(excess).collect();
    let deficits: Vec<f64> = gaps.iter().map(|gap| (-gap).max(0.0)).collect();
    replaced(table, &excess, &deficits)
}
