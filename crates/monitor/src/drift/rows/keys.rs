//! The columns whose values split the rows into segments.

use std::cmp::Reverse;

use dataforge_adapters::{Labels, SampleValues};
use dataforge_domain::words::number;
use foldhash::HashMap;
use rayon::prelude::*;

use super::coding::{self, MASKED};
use super::side::number_key;
use super::study::{Coded, Codes, Study};
use crate::drift::{Comparison, Segment};

/// The code of the rows that are in no segment: nulls, and rare values.
const REST: u16 = 1;
const FIRST_SEGMENT: u16 = 2;
/// With fewer rows than this on both sides, a value is no segment.
pub const FEWEST_ROWS: u32 = 20;
const MOST_SEGMENTS: usize = 250;
pub const MOST_NAMED_SEGMENTS: usize = 2000;
/// The columns that are searched without being named. It keeps the cost linear in columns.
const MOST_KEYS: usize = 16;
/// Whole numbers with more values than this are measurements, not codes.
const MOST_CODES: usize = 12;

pub struct Key {
    /// Its position in the study.
    pub column: usize,
    pub is_named: bool,
    pub codes: [Vec<u16>; 2],
    /// From `FIRST_SEGMENT`.
    segments: Vec<Level>,
    /// The rows that each side's segments are a part of.
    pub rows: [f64; 2],
}

struct Level {
    key: u64,
    label: Option<String>,
    rows: [f64; 2],
}

/// The named columns, and then those of labels or codes whose segments hold most of the rows.
pub fn likely(study: &Study, comparison: &Comparison, names: &[String]) -> Vec<Key> {
    let mut keys = named(study, comparison, names);
    let is_free = |column: &usize| keys.iter().all(|key| key.column != *column);
    let mut candidates: Vec<usize> = (0..study.columns.len()).filter(is_free).collect();
    // Text names a segment more often than a number does, and a flag least often.
    let rank = |column: &Coded| match column.values[0] {
        SampleValues::Labels(labels) if labels.levels.len() > 2 => Some(0),
        SampleValues::Labels(_) => Some(2),
        SampleValues::Numbers { values, .. } => holds_codes(values, column).then_some(1),
        SampleValues::Times(_) | SampleValues::Empty => None,
    };
    let ranks: Vec<_> = study.columns.iter().map(rank).collect();
    candidates.retain(|&column| ranks[column].is_some());
    candidates.sort_by_key(|&column| ranks[column]);
    let most = keys.len() + MOST_KEYS;
    for candidates in candidates.chunks(MOST_KEYS) {
        let made = candidates
            .par_iter()
            .filter_map(|&column| Key::new(study, column, false));
        keys.par_extend(made.filter(Key::covers_most_rows));
        if keys.len() >= most {
            break;
        }
    }
    keys.truncate(most);
    keys
}

pub fn named(study: &Study, comparison: &Comparison, names: &[String]) -> Vec<Key> {
    let is_named = |&column: &usize| {
        let own = comparison.columns[study.columns[column].verdict]
            .name
            .to_lowercase();
        names.iter().any(|name| name.trim().to_lowercase() == own)
    };
    let columns = (0..study.columns.len()).filter(is_named);
    columns
        .filter_map(|column| Key::new(study, column, true))
        .collect()
}

fn holds_codes(values: &[f64], column: &Coded) -> bool {
    let is_whole = |value: &f64| value.is_nan() || value.fract() == 0.0;
    column.book.size() <= MOST_CODES + 4 && values.iter().take(100).all(is_whole) && {
        let mut distinct = coding::sorted(values);
        distinct.dedup();
        distinct.len() <= MOST_CODES
    }
}

impl Key {
    fn new(study: &Study, column: usize, is_named: bool) -> Option<Self> {
        let coded = &study.columns[column];
        let converted = coded.values.map(numbers_as_labels);
        let side = |side: usize| match coded.values[side] {
            SampleValues::Labels(labels) => Some(labels),
            _ => converted[side].as_ref(),
        };
        let sides = [side(0)?, side(1)?];
        let most = if is_named {
            MOST_NAMED_SEGMENTS
        } else {
            MOST_SEGMENTS
        };
        let mut segments = largest(sides, most);
        let code_of: HashMap<u64, u16> = segments
            .iter()
            .map(|level| level.key)
            .zip(FIRST_SEGMENT..)
            .collect();
        let mut codes = sides.map(|side| {
            let code = |level: &dataforge_adapters::Level| {
                code_of.get(&level.key).copied().unwrap_or(REST)
            };
            let codes: Vec<u16> = side.levels.iter().map(code).collect();
            let cell = |&level: &u32| codes.get(level as usize).copied().unwrap_or(REST);
            side.codes.iter().map(cell).collect::<Vec<u16>>()
        });
        study.sides[0].mask(coded.name, &mut codes[0], MASKED.into());
        let rows = [0, 1].map(|side| {
            let mut sampled = vec![0.0; segments.len() + usize::from(FIRST_SEGMENT)];
            codes[side]
                .iter()
                .for_each(|&code| sampled[usize::from(code)] += 1.0);
            let strata = study.sides[side].strata.as_ref();
            for (level, &sampled) in segments.iter_mut().zip(&sampled[FIRST_SEGMENT.into()..]) {
                let exact =
                    |strata: &HashMap<u64, u64>| *strata.get(&level.key).unwrap_or(&0) as f64;
                level.rows[side] = strata.map_or(sampled, exact);
            }
            let all = study.sides[side].sample.drawn_from as f64;
            strata.map_or(sampled[REST.into()..].iter().sum(), |_| all)
        });
        (!segments.is_empty()).then_some(Self {
            column,
            is_named,
            codes,
            segments,
            rows,
        })
    }

    fn covers_most_rows(&self) -> bool {
        let inside: f64 = self.segments.iter().map(|level| level.rows[0]).sum();
        self.segments.len() > 1 && inside >= self.rows[0] / 2.0
    }

    pub fn side(&self, side: usize) -> Codes<'_, u16> {
        (&self.codes[side], self.segments().end)
    }

    /// The codes that stand for segments.
    pub fn segments(&self) -> std::ops::Range<usize> {
        FIRST_SEGMENT.into()..usize::from(FIRST_SEGMENT) + self.segments.len()
    }

    /// A segment's share of each side's rows.
    pub fn shares(&self, segment: usize) -> [f64; 2] {
        let level = &self.segments[segment - usize::from(FIRST_SEGMENT)];
        [0, 1].map(|side| level.rows[side] / self.rows[side].max(1.0))
    }

    /// `column` is this key's name, and `side` the one whose share is told.
    pub fn describe(&self, column: &str, segment: usize, side: usize) -> Segment {
        Segment {
            column: column.to_owned(),
            value: self.segments[segment - usize::from(FIRST_SEGMENT)]
                .label
                .clone(),
            share: self.shares(segment)[side],
        }
    }
}

/// The levels with the largest share of either side.
fn largest(sides: [&Labels; 2], most: usize) -> Vec<Level> {
    let mut levels: HashMap<u64, (u64, Option<&String>)> = HashMap::default();
    for side in sides {
        let common = side.levels.iter().zip(side.level_rows());
        for (level, rows) in common.filter(|(_, rows)| *rows >= FEWEST_ROWS) {
            let (size, label) = levels.entry(level.key).or_default();
            *size = (*size).max((u64::from(rows) << 32) / side.codes.len() as u64);
            *label = label.or(level.label.as_ref());
        }
    }
    let mut levels: Vec<_> = levels.into_iter().collect();
    levels.sort_unstable_by_key(|&(key, (size, _))| (Reverse(size), key));
    let level = |(key, (_, label)): (u64, (u64, Option<&String>))| Level {
        key,
        label: label.cloned(),
        rows: [0.0; 2],
    };
    levels.into_iter().take(most).map(level).collect()
}

fn numbers_as_labels(values: &SampleValues) -> Option<Labels> {
    let SampleValues::Numbers { values, origin } = values else {
        return None;
    };
    let mut distinct: Vec<f64> = Vec::new();
    let mut code_of: HashMap<u64, u32> = HashMap::default();
    let mut code = |&value: &f64| match value.is_nan() {
        true => Labels::NULL,
        false => *code_of.entry(number_key(value)).or_insert_with(|| {
            distinct.push(value);
            distinct.len() as u32 - 1
        }),
    };
    let codes = values.iter().map(&mut code).collect();
    let level = |&value: &f64| dataforge_adapters::Level {
        key: number_key(value),
        label: Some(number(value + origin, 12)),
    };
    Some(Labels {
        codes,
        levels: distinct.iter().map(level).collect(),
    })
}
