//! Explanations in which numbers were mapped to others, and can be mapped back.

use super::crosstab::{Cell, Channel, Crosstab, kept_or, only};
use super::explanation::Explanation;
use super::fault::Fault;
use super::lattice;
use super::signs::Signs;
use crate::model::bins::NumberBins;
use crate::stats::{excess_divergence, normalise, ratio};

pub fn explanations(table: &Crosstab, bins: &NumberBins, signs: &Signs) -> Vec<Explanation> {
    let mut found = Vec::new();
    let rows_of = |holds: fn(&Cell) -> bool| -> f64 {
        let cells = table.cells.iter().filter(|cell| holds(cell));
        cells.map(|cell| cell.rows).sum()
    };
    let present = rows_of(|cell| cell.code != 0);
    // A spike or an error code is not the work of a map, however straight the rest looks.
    let is_mapped = signs.strength == 0.0 || signs.is_spread(table);
    let is_most = signs.excess.iter().sum::<f64>() > 0.4 * table.rows;
    if !is_mapped && (signs.fault == Fault::Nulls || signs.fault == Fault::Stuck && !is_most) {
        return found;
    }
    // Only some rows may have been mapped. Those are then the novel ones.
    let may_be_partial = signs.strength > 0.0 && is_mapped && rows_of(|cell| cell.is_novel) > 0.0;
    for only_novel in [false, true] {
        if present == 0.0 || only_novel && !may_be_partial {
            continue;
        }
        let is_moved = |cell: &Cell| cell.code != 0 && (cell.is_novel || !only_novel);
        let mut rising_curvature = 0.0;
        for is_rising in [true, false] {
            let channel = in_order(table, is_moved, is_rising);
            let curvature = 1.0 - straightness(table, bins, &channel, is_moved);
            let preference = (-3.0 * (curvature.max(1e-9) / 0.03).ln()).clamp(-6.0, 6.0);
            let preference = if is_mapped {
                preference
            } else {
                preference.min(0.0)
            };
            if is_rising {
                rising_curvature = curvature;
            }
            found.push(match is_rising {
                true if curvature < 0.03 => Explanation::new(Fault::Rescaled, channel, preference),
                true => Explanation::new(Fault::Distorted, channel, preference),
                // Selection does not turn a lopsided shape into its mirror image.
                false => Explanation {
                    is_simple: curvature < (0.1 * rising_curvature).min(0.01),
                    ..Explanation::new(Fault::Reversed, channel, preference - 4.0)
                },
            });
        }
        let values = table.values.iter().copied();
        let values = values.filter(|&(value, _)| !only_novel || table.feature.bins.is_novel(value));
        for map in lattice::maps(bins, values.collect()) {
            let mapped = |cell: &Cell| match is_moved(cell) {
                true => only(table.feature.bins.code(map.apply(cell.value))),
                false => only(cell.code),
            };
            let fault = if map.scale < 0.0 {
                Fault::Reversed
            } else {
                Fault::Rescaled
            };
            let channel = table.cells.iter().map(mapped).collect();
            let preference = if is_mapped { 14.0 } else { 0.0 };
            found.push(Explanation {
                map: Some((map, only_novel)),
                ..Explanation::new(fault, channel, preference).charged(3.0)
            });
        }
    }
    // A few outliers add variance too, but noise reaches most rows.
    let counts = table.feature.by_group(&table.count(|_, cell| cell.rows));
    if excess_divergence(&counts, &table.forecast.groups) > 0.02 {
        found.extend(noisy(table, bins));
    }
    found
}

/// Pairs the moved cells with the expected codes, rank for rank.
fn in_order(table: &Crosstab, is_moved: impl Fn(&Cell) -> bool, is_rising: bool) -> Channel {
    let mut channel = table.identity();
    let mut moved: Vec<_> = (table.cells.iter().zip(&mut channel))
        .filter(|(cell, _)| is_moved(cell))
        .collect();
    moved.sort_by(|a, b| a.0.value.total_cmp(&b.0.value));
    if !is_rising {
        moved.reverse();
    }
    let rows: f64 = moved.iter().map(|(cell, _)| cell.rows).sum();
    let scale = ratio(rows, table.expected[1..].iter().sum());
    let mut room: Vec<f64> = table.expected.iter().map(|rows| rows * scale).collect();
    let mut code = 1;
    for (cell, chances) in moved {
        chances.fill(0.0);
        let mut left = cell.rows;
        while left > room[code] && code + 1 < room.len() {
            chances[code] += room[code];
            left -= room[code];
            code += 1;
        }
        chances[code] += left;
        room[code] -= left;
        normalise(chances);
    }
    channel
}

/// The squared correlation of the moved values with what a channel makes of them.
fn straightness(
    table: &Crosstab,
    bins: &NumberBins,
    channel: &Channel,
    is_moved: impl Fn(&Cell) -> bool,
) -> f64 {
    let moved = table
        .cells
        .iter()
        .zip(channel)
        .filter(|(cell, _)| is_moved(cell));
    let points: Vec<(f64, [f64; 2])> = moved
        .map(|(cell, chances)| {
            let centres = chances.iter().zip(&bins.centres);
            (
                cell.rows,
                [
                    cell.value,
                    centres.map(|(chance, centre)| chance * centre).sum(),
                ],
            )
        })
        .collect();
    let mean = |of: &dyn Fn([f64; 2]) -> f64| {
        let sum = points.iter().map(|&(rows, point)| rows * of(point)).sum();
        ratio(sum, points.iter().map(|(rows, _)| rows).sum())
    };
    let centres = [0, 1].map(|axis| mean(&|point| point[axis]));
    let product = |a: usize, b: usize| mean(&|at| (at[a] - centres[a]) * (at[b] - centres[b]));
    ratio(product(0, 1), product(0, 0)) * ratio(product(0, 1), product(1, 1))
}

/// Normal noise that accounts for the added variance, if there is much.
fn noisy(table: &Crosstab, bins: &NumberBins) -> Option<Explanation> {
    let moments = |points: Vec<(f64, f64)>| {
        let rows = points.iter().map(|(_, rows)| rows).sum();
        let mean = ratio(points.iter().map(|(value, rows)| value * rows).sum(), rows);
        let squares = points
            .iter()
            .map(|(value, rows)| (value - mean).powi(2) * rows);
        (mean, ratio(squares.sum(), rows))
    };
    let (mean, variance) = moments(table.values.clone());
    let codes = bins
        .centres
        .iter()
        .copied()
        .zip(table.expected.iter().copied());
    let (expected_mean, expected_variance) = moments(codes.skip(1).collect());
    let noise = variance - expected_variance;
    if !(0.3..10.0).contains(&ratio(noise, expected_variance))
        || (mean - expected_mean).powi(2) > 0.05 * variance
    {
        return None;
    }
    let chances = |cell: &Cell| {
        let likelihood = |(centre, rows): (&f64, &f64)| {
            rows * (-(cell.value - centre).powi(2) / (2.0 * noise)).exp()
        };
        let codes = bins.centres.iter().zip(&table.expected);
        let mut weights: Vec<f64> = codes.map(likelihood).collect();
        weights[0] = 0.0;
        kept_or(cell.code, f64::from(cell.code == 0), &weights)
    };
    let channel = table.cells.iter().map(chances).collect();
    Some(Explanation::new(Fault::Noisy, channel, 1.0))
}
