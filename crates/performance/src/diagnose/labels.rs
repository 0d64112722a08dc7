//! Explanations in which labels were given other names.

use super::crosstab::{Cell, Crosstab, kept_or, only};
use super::explanation::Explanation;
use super::fault::Fault;
use crate::model::bins::{LabelBins, Spellings};
use crate::stats::best_by;

pub fn explanations(table: &Crosstab, bins: &LabelBins, spellings: &Spellings) -> Vec<Explanation> {
    let found = [respelled(table, bins, spellings), rematched(table)];
    found.into_iter().flatten().collect()
}

/// New labels are the old ones that they spell in another case or with padding.
fn respelled(table: &Crosstab, bins: &LabelBins, spellings: &Spellings) -> Option<Explanation> {
    let mut channel = table.identity();
    let [mut novel, mut matched] = [0.0; 2];
    for (cell, chances) in table.cells.iter().zip(&mut channel) {
        if cell.is_novel && cell.is_single {
            novel += cell.rows;
            let spelling = spellings.get(&(cell.value as u64));
            if let Some(place) = (bins.spellings.iter()).position(|known| Some(known) == spelling) {
                *chances = only(place as u8 + 1);
                matched += cell.rows;
            }
        }
    }
    (matched > 0.5 * novel).then(|| Explanation::new(Fault::Relabelled, channel, 30.0))
}

/// Matches each label, commonest first, to the unmatched old label nearest in share and hints.
fn rematched(table: &Crosstab) -> Option<Explanation> {
    let mut channel = table.identity();
    let mut cells: Vec<_> = (table.cells.iter().zip(&mut channel))
        .filter(|(cell, _)| cell.code != 0)
        .collect();
    cells.sort_by(|a, b| b.0.rows.total_cmp(&a.0.rows));
    let mut free = table.expected.clone();
    free[0] = 0.0;
    let mut moved = 0.0;
    for (cell, chances) in cells {
        let codes = (1..free.len() - 1).filter(|&code| free[code] > 0.0);
        let hint_fits = hint_fits(table, cell);
        let likelihood = |&code: &usize| {
            let count = cell.rows * (free[code] / cell.rows).ln() + cell.rows - free[code];
            let stays = if code == usize::from(cell.code) {
                4.0
            } else {
                0.0
            };
            hint_fits[table.feature.group_of(code as u8)] + count + stays
        };
        match best_by(codes, likelihood).filter(|_| cell.is_single) {
            Some(code) => {
                moved += f64::from(code != usize::from(cell.code));
                free[code] = 0.0;
                *chances = only(code as u8);
            }
            None if cell.is_novel => *chances = kept_or(cell.code, 0.0, &free),
            None => {}
        }
    }
    (moved > 0.0).then(|| {
        Explanation::new(Fault::Relabelled, channel, 0.0)
            .simple()
            .charged(2.0 * moved)
    })
}

/// The log-likelihood of a cell's hints, were it of each group.
fn hint_fits(table: &Crosstab, cell: &Cell) -> Vec<f64> {
    let fit = |chances: &Vec<f64>| {
        let seen = cell
            .by_hint
            .iter()
            .zip(chances)
            .filter(|pair| *pair.0 > 0.0);
        seen.map(|(&rows, chance)| f64::from(rows) * (chance + 1e-4).ln())
            .sum()
    };
    table.forecast.by_others.iter().map(fit).collect()
}
