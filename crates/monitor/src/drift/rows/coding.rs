//! Replaces a column's values, on both sides, by a few codes chosen from the reference.

use dataforge_adapters::{Labels, Level, NO_TIME, SampleValues};
use foldhash::HashMap;

use super::side::spread;

/// The code of a cell that is left out, as if its row had not been sampled.
pub const MASKED: u8 = 0;
pub const NULL: u8 = 1;
/// The code of the first non-null bucket.
pub const FIRST: u8 = 2;
/// Labels without a code of their own that the reference holds more than once.
const OTHER: u8 = FIRST;
/// The code of the commonest label.
pub const FIRST_LABEL: u8 = FIRST + 1;

/// Numbers are cut at these many quantiles, and near each end.
const QUANTILES: usize = 16;
/// The values from which the quantiles are taken.
const SORTED: usize = 1024;
const MOST_LABELS: usize = 64;
const FEWEST_OF_A_LABEL: usize = 10;
/// The labels new to the current data that get a code of their own.
const MOST_NEW_LABELS: usize = 4;

/// What each code stands for.
#[derive(Clone, Debug)]
pub enum Book {
    /// A code for each gap around these ascending bounds. The first and last lie beyond the
    /// reference's range, and the last also takes fractions among whole numbers.
    Numbers(Vec<f64>),
    /// `OTHER`; the `known` commonest of `levels`; the rest of them, which are new; and last, the
    /// other labels that the reference lacks.
    Labels { levels: Vec<Level>, known: usize },
    /// One code for every value.
    Presence,
}

impl Book {
    /// One more than the highest code.
    pub fn size(&self) -> usize {
        usize::from(FIRST)
            + match self {
                Self::Numbers(bounds) => bounds.len() + 1,
                Self::Labels { levels, .. } => levels.len() + 2,
                Self::Presence => 1,
            }
    }
}

/// The book and each side's codes. `None` unless the sides hold the same kind of value.
pub fn encode(sides: [&SampleValues; 2], is_coarse: bool) -> Option<(Book, [Vec<u8>; 2])> {
    use SampleValues::{Labels, Numbers, Times};
    match sides {
        [
            Numbers {
                values: before,
                origin,
            },
            Numbers {
                values: after,
                origin: other,
            },
        ] if origin == other => {
            let sorted = sorted(before);
            let bounds = bounds(before, &sorted)?;
            let mut codes = [before, after].map(|values| number_codes(values, &bounds));
            if !sorted.iter().any(|&value| is_fraction(value)) {
                for (values, codes) in [before, after].into_iter().zip(&mut codes) {
                    let cells = values
                        .iter()
                        .zip(codes)
                        .filter(|(value, _)| is_fraction(**value));
                    cells.for_each(|(_, code)| *code = FIRST + bounds.len() as u8);
                }
            }
            Some((Book::Numbers(bounds), codes))
        }
        [Labels(before), Labels(after)] => Some(labels(before, after, is_coarse)),
        [Times(before), Times(after)] => {
            let code = |&time: &i64| if time == NO_TIME { NULL } else { FIRST };
            let codes = [before, after].map(|times| times.iter().map(code).collect());
            Some((Book::Presence, codes))
        }
        _ => None,
    }
}

pub fn number_codes(values: &[f64], bounds: &[f64]) -> Vec<u8> {
    // One bound at a time over a run of values, which the compiler turns into vector code.
    const RUN: usize = 64;
    let mut codes = Vec::with_capacity(values.len());
    for run in values.chunks(RUN) {
        let mut passed = [0u64; RUN];
        for bound in bounds {
            for (passed, value) in passed.iter_mut().zip(run) {
                *passed += u64::from(bound < value);
            }
        }
        let code = |(value, passed): (&f64, u64)| match value.is_nan() {
            true => NULL,
            false => FIRST + passed as u8,
        };
        codes.extend(run.iter().zip(passed).map(code));
    }
    codes
}

/// Some of the finite values, ascending.
pub fn sorted(values: &[f64]) -> Vec<f64> {
    let finite = |value: &f64| value.is_finite();
    let picks = spread(values.len(), SORTED).map(|row| values[row]);
    let mut sorted: Vec<f64> = picks.filter(finite).collect();
    // A column that is mostly null needs more of its rows.
    if sorted.len() < SORTED / 4 {
        sorted = values.iter().copied().filter(finite).collect();
    }
    sorted.sort_unstable_by(f64::total_cmp);
    sorted
}

/// Cuts near `quantiles` even steps and near each end, with a value that fills a step alone in its
/// bucket. Each lies midway between two values, so rounding error moves no value across one.
pub fn cuts(sorted: &[f64], quantiles: usize) -> Vec<f64> {
    let runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
    let step = sorted.len().div_ceil(quantiles);
    let tail = sorted.len() / 50;
    let mut cuts = Vec::new();
    let mut below = 0;
    let mut at_last_cut = 0;
    for pair in runs.windows(2) {
        let next = pair[1].len();
        below += pair[0].len();
        let is_due = runs.len() <= quantiles
            || below - at_last_cut >= step
            || next >= step
            || (at_last_cut == 0 && below >= tail)
            || (below..below + next).contains(&(sorted.len() - tail));
        if is_due {
            cuts.push(pair[0][0].midpoint(pair[1][0]));
            at_last_cut = below;
        }
    }
    cuts
}

/// The cuts, between fences that lie a quarter of the usual range outside all the values.
fn bounds(values: &[f64], sorted: &[f64]) -> Option<Vec<f64>> {
    let finite = values.iter().filter(|value| value.is_finite());
    let ends = (*sorted.first()?, *sorted.last()?);
    let (min, max) = finite.fold(ends, |(min, max), &value| (min.min(value), max.max(value)));
    let tail = sorted.len() / 100;
    let usual = sorted[sorted.len() - 1 - tail] / 4.0 - sorted[tail] / 4.0;
    let margin = if usual > 0.0 {
        usual
    } else {
        max.abs().max(0.01) * 1e-6
    };
    // Counts and amounts that reach zero do not pass it.
    let mut bounds = vec![if min == 0.0 {
        margin * -1e-6
    } else {
        min - margin
    }];
    bounds.extend(cuts(sorted, QUANTILES));
    bounds.push(max + margin);
    Some(bounds)
}

/// By more than rounding error. A cast rounds far quicker than `round` does.
fn is_fraction(value: f64) -> bool {
    let whole = (value + 0.5f64.copysign(value)) as i64 as f64;
    (1e-6..1.0).contains(&(value - whole).abs())
}

fn labels(before: &Labels, after: &Labels, is_coarse: bool) -> (Book, [Vec<u8>; 2]) {
    let [rows_before, rows_after] = [before, after].map(Labels::level_rows);
    // A label that led the reference by luck would seem to have fallen since.
    let least = (before.codes.len() / if is_coarse { 50 } else { 400 }).max(FEWEST_OF_A_LABEL);
    let common = rows_before
        .iter()
        .take_while(|&&rows| rows as usize >= least);
    let mut levels: Vec<Level> = before.levels[..common.count().min(MOST_LABELS)].to_vec();
    let known = levels.len();
    let mut code_of: HashMap<u64, u8> = before
        .levels
        .iter()
        .map(|level| (level.key, OTHER))
        .collect();
    if !is_coarse {
        let frequent = after.levels.iter().zip(rows_after);
        let frequent = frequent.take_while(|(_, rows)| *rows as usize >= FEWEST_OF_A_LABEL);
        let new = frequent.filter(|(level, _)| !code_of.contains_key(&level.key));
        levels.extend(new.take(MOST_NEW_LABELS).map(|(level, _)| level.clone()));
    }
    code_of.extend(levels.iter().map(|level| level.key).zip(FIRST_LABEL..));
    let unseen = if is_coarse {
        OTHER
    } else {
        FIRST_LABEL + levels.len() as u8
    };
    // A label that the reference holds once is as new to the rest of it as an unseen one is.
    let code_before = |(at, &rows): (usize, &u32)| match rows {
        _ if at < known => FIRST_LABEL + at as u8,
        1 => unseen,
        _ => OTHER,
    };
    let code_after = |level: &Level| code_of.get(&level.key).copied().unwrap_or(unseen);
    let sides: [(_, Vec<u8>); 2] = [
        (
            before,
            rows_before.iter().enumerate().map(code_before).collect(),
        ),
        (after, after.levels.iter().map(code_after).collect()),
    ];
    let codes = sides.map(|(side, codes)| {
        let cell = |&level: &u32| codes.get(level as usize).copied().unwrap_or(NULL);
        side.codes.iter().map(cell).collect()
    });
    (Book::Labels { levels, known }, codes)
}
