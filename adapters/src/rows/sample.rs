//! A uniform sample of whole rows, column by column. It holds raw values, so it is never stored.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::packed::Packed;
use crate::profile::find_name;

/// Stands for a time that is present but has no sure date: a time of day alone, or `03/04/2024`
/// outside the time column.
pub const UNDATED: i64 = 0;

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The length of every column. The rows are in the source's order.
    pub rows: usize,
    /// How many rows they were drawn from.
    pub drawn_from: u64,
    /// Named and ordered as in the profile, without the columns that it skips.
    pub columns: Vec<SampleColumn>,
}

#[derive(Clone, Debug)]
pub struct SampleColumn {
    pub name: String,
    pub values: SampleValues,
}

/// A column has the same kind here as in the profile of all the rows.
#[derive(Clone, Debug)]
pub enum SampleValues {
    /// NaN is null. Values are relative to [`Grid::origin`](crate::Grid::origin), nearly always 0.
    Numbers {
        values: Vec<f64>,
        origin: f64,
    },
    Labels(Labels),
    /// Microseconds since 1970, [`NO_TIME`](crate::NO_TIME) for null, or [`UNDATED`].
    Times(Vec<i64>),
    /// Null in every row of the source.
    Empty,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Labels {
    /// Each row's index into `levels`, or [`Labels::NULL`].
    pub codes: Vec<u32>,
    /// The commonest in the sample first. Two samples have different codes: pair levels by key.
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    /// The [`label_key`](crate::label_key) of the whole label.
    pub key: u64,
    /// Cut to 120 bytes. In a column of over 1,000 levels, one with under 0.1% of the rows may
    /// have none; nor does one whose label the profile withholds.
    pub label: Option<String>,
}

impl Sample {
    /// The column of that exact name, else the only one that differs from it in case alone.
    pub fn column(&self, name: &str) -> Option<&SampleColumn> {
        let names = self.columns.iter().map(|column| column.name.as_str());
        Some(&self.columns[find_name(names, name)?])
    }
}

impl SampleValues {
    pub(crate) fn numbers(cells: Vec<Packed>, origin: f64) -> Self {
        let values = cells.into_iter().map(Packed::to_number).collect();
        Self::Numbers { values, origin }
    }

    pub(crate) fn times(cells: Vec<Packed>) -> Self {
        Self::Times(cells.into_iter().map(Packed::to_time).collect())
    }
}

impl Labels {
    pub const NULL: u32 = u32::MAX;

    /// `label_of` gives the label of a key, where it is known.
    pub(crate) fn new(cells: &[Packed], label_of: impl Fn(u64) -> Option<String>) -> Self {
        // Levels are first numbered as they are met, and then renumbered by their counts.
        let mut numbers: HashMap<u64, u32> = HashMap::default();
        let mut met: Vec<(Reverse<u32>, u64, u32)> = Vec::new();
        let mut number_of = |key| {
            let number = *numbers.entry(key).or_insert_with(|| {
                met.push((Reverse(0), key, met.len() as u32));
                met.len() as u32 - 1
            });
            met[number as usize].0.0 += 1;
            number
        };
        let number = |cell: &Packed| cell.to_key().map_or(Self::NULL, &mut number_of);
        let mut codes: Vec<u32> = cells.iter().map(number).collect();
        met.sort_unstable();
        let mut ranks = vec![0; met.len()];
        for (rank, &(.., number)) in (0..).zip(&met) {
            ranks[number as usize] = rank;
        }
        for code in &mut codes {
            *code = ranks.get(*code as usize).copied().unwrap_or(Self::NULL);
        }
        let level = |&(_, key, _): &_| Level {
            key,
            label: label_of(key),
        };
        Self {
            codes,
            levels: met.iter().map(level).collect(),
        }
    }
}
