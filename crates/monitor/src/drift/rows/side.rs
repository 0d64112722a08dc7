//! One side's sampled rows, with the period that each belongs to.

use dataforge_adapters::{
    Category, Labels, Level, NO_TIME, Periods, Profile, Sample, SampleValues, Values,
};
use foldhash::HashMap;
use jiff::SignedDuration;

use crate::drift::Share;

/// The period of a row without a time.
pub const UNTIMED: u16 = u16::MAX;

/// Sampled rows, fresh from a source or pooled from stored windows. Fresh ones hold raw values.
#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub(super) sample: Sample,
    /// Each row's period, counted from 0. Empty without a time column.
    pub(super) period_of: Vec<u16>,
    pub(super) periods: usize,
    /// The length of a period in seconds. `None` when each is a window as long as the current data.
    pub(super) step: Option<i64>,
    /// The seconds from the first row to the last.
    pub(super) span: i64,
    /// By column: the periods in which it failed, or was not stored.
    pub(super) masks: HashMap<String, Vec<bool>>,
    /// Columns of which only the commonest labels can be told apart.
    pub(super) coarse: Vec<String>,
    /// The repeats in each period, where they were counted before the values were dropped.
    pub(super) repeats: Option<Vec<Share>>,
    /// Where rows were gathered by segment: how many rows the source has of each.
    pub(super) strata: Option<HashMap<u64, u64>>,
}

impl Rows {
    /// `periods` are those of the profile that was counted with the sample.
    pub fn new(sample: Sample, periods: Option<&Periods>) -> Self {
        let times = periods.and_then(|periods| match &sample.column(&periods.column)?.values {
            SampleValues::Times(times) => Some((periods, times)),
            _ => None,
        });
        let Some((periods, times)) = times else {
            return Self {
                sample,
                ..Self::default()
            };
        };
        let starts: Vec<i64> = periods
            .starts
            .iter()
            .map(|at| at.as_microsecond())
            .collect();
        let period = |&time: &i64| match time {
            NO_TIME => UNTIMED,
            _ => starts
                .partition_point(|&start| start <= time)
                .saturating_sub(1) as u16,
        };
        Self {
            period_of: times.iter().map(period).collect(),
            periods: starts.len(),
            step: Some(periods.step.as_secs()),
            span: periods.newest.duration_since(periods.oldest).as_secs(),
            sample,
            ..Self::default()
        }
    }

    /// Says that each pooled window was `step` long, where the current data is longer.
    pub fn in_steps_of(self, step: SignedDuration) -> Self {
        Self {
            step: Some(step.as_secs().max(1)),
            ..self
        }
    }

    /// Takes the text of labels from a profile. Stored rows have only their hashes.
    pub fn named_from(mut self, profile: &Profile) -> Self {
        let column_of = profile.by_name();
        for column in &mut self.sample.columns {
            let known = column_of(&column.name).map(|known| &known.values);
            if let (SampleValues::Labels(Labels { levels, .. }), Some(Values::Categorical(known))) =
                (&mut column.values, known)
            {
                let texts: HashMap<u64, &String> = (known
                    .top
                    .iter()
                    .filter(|top| top.label != Category::WITHHELD))
                .map(|top| (top.key, &top.label))
                .collect();
                for level in levels.iter_mut().filter(|level| level.label.is_none()) {
                    level.label = texts.get(&level.key).map(|&text| text.clone());
                }
            }
        }
        self
    }

    pub(super) fn len(&self) -> usize {
        self.sample.rows
    }

    /// Sets the cells of a column's masked periods to `masked`.
    pub(super) fn mask<T: Copy>(&self, column: &str, cells: &mut [T], masked: T) {
        let Some(mask) = self.masks.get(column) else {
            return;
        };
        for (cell, &period) in cells.iter_mut().zip(&self.period_of) {
            if mask.get(usize::from(period)) == Some(&true) {
                *cell = masked;
            }
        }
    }
}

/// Mixes a word into a hash. It is the same in every run, so that results are too.
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// About `most` of `rows` positions, spread over all of them without a fixed stride, which could
/// fall in step with the data.
pub fn spread(rows: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    let picks = rows.min(most);
    (0..picks).map(move |pick| {
        let start = pick * rows / picks;
        let end = (pick + 1) * rows / picks;
        start + mix(0, pick as u64) as usize % (end - start)
    })
}

/// Stands for a number where labels have their key.
pub fn number_key(value: f64) -> u64 {
    (value + 0.0).to_bits()
}

/// A column from each row's label key, with the commonest level first as in any sample.
pub fn labels_of(keys: &[Option<u64>], texts: &HashMap<u64, String>) -> Labels {
    let mut rows: HashMap<u64, u32> = HashMap::default();
    keys.iter()
        .flatten()
        .for_each(|&key| *rows.entry(key).or_default() += 1);
    let mut ranked: Vec<(u64, u32)> = rows.into_iter().collect();
    ranked.sort_unstable_by_key(|&(key, rows)| (std::cmp::Reverse(rows), key));
    let code_of: HashMap<u64, u32> = ranked.iter().map(|level| level.0).zip(0..).collect();
    let level = |&(key, _): &(u64, u32)| Level {
        key,
        label: texts.get(&key).cloned(),
    };
    Labels {
        codes: keys
            .iter()
            .map(|key| key.map_or(Labels::NULL, |key| code_of[&key]))
            .collect(),
        levels: ranked.iter().map(level).collect(),
    }
}
