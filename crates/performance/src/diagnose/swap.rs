//! Finds two columns that have changed places, in all rows or in some.

use super::observed::Observed;
use super::scope::Scope;
use crate::model::feature::Feature;
use crate::stats::{excess_divergence, mean};

/// Both columns must have moved this far, in nats a row.
const LEAST_MOVED: f64 = 0.02;

pub struct Swap {
    pub columns: [usize; 2],
    pub scope: Option<Scope>,
    pub rows: Vec<u32>,
}

/// How far a column's values are from the reference's, with novel ones as a group of their own.
fn distance(feature: &Feature, values: &[f64]) -> f64 {
    let mut expected = feature.by_group(&feature.shares());
    let mut counts = vec![0.0; expected.len() + 1];
    expected.push(0.02);
    for &value in values {
        let group = match feature.bins.is_novel(value) {
            true => expected.len() - 1,
            false => feature.group_of(feature.bins.code(value)),
        };
        counts[group] += 1.0;
    }
    excess_divergence(&counts, &expected)
}

/// For each value, roughly the logarithm of how often the reference's column held it.
fn likelihoods(feature: &Feature, values: &[f64]) -> Vec<f64> {
    let shares = feature.shares();
    let likelihood = |&value: &f64| {
        let code = usize::from(feature.bins.code(value));
        let share = match feature.bins.numbers() {
            _ if feature.bins.is_novel(value) => 0.0,
            Some(numbers) if code != 0 => numbers.known_share(value).unwrap_or_else(|| {
                let neighbours = &numbers.centres[(code - 1).max(1)..shares.len().min(code + 2)];
                let width = neighbours[neighbours.len() - 1] - neighbours[0];
                (1e-4 * shares[code] * (numbers.range[1] - numbers.range[0]) / width).min(1e-3)
            }),
            _ => shares[code],
        };
        (share + 1e-7).ln()
    };
    values.iter().map(likelihood).collect()
}

/// `may_be_broken` says which columns to try.
pub fn find(
    features: &[Feature],
    observed: &Observed,
    may_be_broken: impl Fn(usize) -> bool,
) -> Option<Swap> {
    let moved = |column: usize| {
        let values = observed.values[column].as_deref()?;
        let distance = distance(&features[column], values);
        (distance > LEAST_MOVED).then_some((column, values, distance))
    };
    let columns = (0..features.len()).filter(|&column| may_be_broken(column));
    let mut moved: Vec<_> = columns.filter_map(moved).collect();
    moved.sort_by(|a, b| b.2.total_cmp(&a.2));
    moved.truncate(6);
    let pairs = (0..moved.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    pairs.into_iter().find_map(|pair| {
        let columns = pair.map(|place| moved[place].0);
        let values = pair.map(|place| moved[place].1);
        let pair_features = columns.map(|column| &features[column]);
        let (scope, rows) = likelier_swapped(pair_features, values, columns, observed)?;
        let mends = |side: usize| {
            let mut mended = values[side].to_vec();
            for &row in &rows {
                mended[row as usize] = values[1 - side][row as usize];
            }
            distance(pair_features[side], &mended)
        };
        let before = pair.map(|place| moved[place].2);
        let after = [mends(0), mends(1)];
        let is_mended = after[0] < before[0]
            && after[1] < before[1]
            && after[0] + after[1] < 0.4 * (before[0] + before[1]);
        is_mended.then_some(Swap {
            columns,
            scope,
            rows,
        })
    })
}

/// The rows in which swapping back would put novel values in their place.
fn likelier_swapped(
    features: [&Feature; 2],
    values: [&[f64]; 2],
    columns: [usize; 2],
    observed: &Observed,
) -> Option<(Option<Scope>, Vec<u32>)> {
    if features[0].bins.numbers().is_some() != features[1].bins.numbers().is_some() {
        return None;
    }
    let [kept, swapped] =
        [0, 1].map(|turn| [0, 1].map(|side| likelihoods(features[side], values[side ^ turn])));
    let gain = |row: usize| swapped[0][row] + swapped[1][row] - kept[0][row] - kept[1][row];
    let gains: Vec<f64> = (0..observed.rows()).map(gain).collect();
    let mean_gain = |rows: &[u32]| mean(rows.iter().map(|&row| gains[row as usize]));
    let scope = Scope::most_suspect(&observed.codes, &gains, &columns)
        .filter(|scope| mean_gain(&scope.split(&observed.codes)[1]) < 0.0);
    let rows = match scope {
        Some(scope) => scope.split(&observed.codes)[0].clone(),
        None => (0..observed.rows() as u32).collect(),
    };
    let novel_share = |turn: usize| {
        let is_novel = |&row: &u32| {
            (0..2).any(|side| {
                features[side]
                    .bins
                    .is_novel(values[side ^ turn][row as usize])
            })
        };
        mean(rows.iter().map(|row| f64::from(is_novel(row))))
    };
    let is_likelier = mean_gain(&rows) > 0.5 && novel_share(0) > 0.05 + 2.0 * novel_share(1);
    is_likelier.then_some((scope, rows))
}
