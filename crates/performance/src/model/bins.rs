//! Turns a column's values into codes. Code 0 is null.
//!
//! A value is one `f64` for either kind of column: a number, or a label's key. NaN is null.

use dataforge_adapters::{SampleValues, label_key};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::boost::BINS;
use crate::label_value;
use crate::roles::{by_level, level_keys};
use crate::stats::{bin_of, ratio, value_counts};

/// Stands for infinity, and for text in a column of numbers.
const HUGE: f64 = 1e100;
const MOST_KNOWN: usize = 1024;
/// Below this share of rows with a repeated value, a column is continuous and keeps no values.
const LEAST_KNOWN_SHARE: f64 = 0.3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bins {
    Numbers(NumberBins),
    Labels(LabelBins),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NumberBins {
    /// What has been subtracted from every value.
    origin: f64,
    edges: Vec<f64>,
    /// Each code's mean value.
    pub centres: Vec<f64>,
    pub range: [f64; 2],
    /// The commonest values that came more than once, ascending, with their shares of all rows.
    pub known: Vec<(f64, f32)>,
    /// For each code, the share of new rows whose value should not be among the known ones.
    pub novelty: Vec<f32>,
}

/// The commonest labels have the codes from 1, and the last code is every other label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelBins {
    keys: Vec<u64>,
    /// Each label's [`spelling`].
    pub spellings: Vec<u64>,
}

/// The [`spelling`] of each label of a column, by its key.
pub type Spellings = HashMap<u64, u64>;

/// A key that two labels share if they differ only in case, in padding, or as 1 does from true.
fn spelling(label: &str) -> u64 {
    label_key(&label_value(label.as_bytes()).to_le_bytes())
}

/// A column as labels, whatever it is stored as.
pub fn read_labels(column: &SampleValues, rows: usize) -> (Vec<f64>, Spellings) {
    let mut spellings = Spellings::default();
    let values = match column {
        SampleValues::Labels(labels) => {
            let spelled = (labels.levels.iter())
                .filter_map(|level| Some((level.key, spelling(level.label.as_ref()?))));
            spellings.extend(spelled);
            level_keys(labels)
        }
        SampleValues::Numbers { values, origin } => {
            let key = |value: &f64| {
                let text = (value + origin).to_string();
                let key = label_key(text.as_bytes());
                spellings.insert(key, spelling(&text));
                if value.is_nan() { f64::NAN } else { key as f64 }
            };
            values.iter().map(key).collect()
        }
        SampleValues::Times(_) => vec![0.0; rows],
        SampleValues::Empty => vec![f64::NAN; rows],
    };
    (values, spellings)
}

/// A column as numbers less `wanted_origin`, whatever it is stored as.
pub fn read_numbers(column: &SampleValues, rows: usize, wanted_origin: f64) -> Vec<f64> {
    let values = match column {
        SampleValues::Numbers { values, origin } => {
            let moved = |value: &f64| value + (origin - wanted_origin);
            values.iter().map(moved).collect()
        }
        SampleValues::Labels(labels) => {
            let number = |text: Option<&str>| match text.map(str::trim) {
                Some("false") => 0.0,
                Some("true") => 1.0,
                text => text.and_then(|text| text.parse().ok()).unwrap_or(HUGE),
            };
            let levels = labels.levels.iter();
            let numbers = levels.map(|level| number(level.label.as_deref()) - wanted_origin);
            by_level(labels, &numbers.collect::<Vec<_>>())
        }
        SampleValues::Times(_) => vec![HUGE; rows],
        SampleValues::Empty => vec![f64::NAN; rows],
    };
    let bounded = |value: f64| value.clamp(-HUGE, HUGE);
    values.into_iter().map(bounded).collect()
}

/// The values that came more than once, the commonest first.
fn repeated(counts: &[(f64, usize)], most: usize) -> Vec<(f64, usize)> {
    let mut repeated: Vec<_> = (counts.iter().copied())
        .filter(|&(_, count)| count > 1)
        .collect();
    repeated.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    repeated.truncate(most);
    repeated
}

impl LabelBins {
    pub fn new(values: &[f64], spellings: &Spellings) -> Self {
        let commonest = repeated(&value_counts(values.iter().copied()), BINS - 2);
        let keys: Vec<u64> = commonest.iter().map(|&(key, _)| key as u64).collect();
        let spelled = |key: &u64| spellings.get(key).copied().unwrap_or(*key);
        Self {
            spellings: keys.iter().map(spelled).collect(),
            keys,
        }
    }
}

impl NumberBins {
    /// `None` if every value is null.
    pub fn new(values: &[f64], origin: f64) -> Option<Self> {
        let counts = value_counts(values.iter().copied());
        let range = [counts.first()?.0, counts.last()?.0];
        let mut known = repeated(&counts, MOST_KNOWN);
        let rows_of =
            |counts: &[(f64, usize)]| counts.iter().map(|run| run.1).sum::<usize>() as f64;
        if rows_of(&known) < LEAST_KNOWN_SHARE * rows_of(&counts) {
            known.retain(|&(_, count)| count as f64 >= 0.01 * values.len() as f64);
        }
        known.sort_by(|a, b| a.0.total_cmp(&b.0));
        let share = |&(value, count): &(f64, usize)| (value, count as f32 / values.len() as f32);
        let runs = split_evenly(&counts, BINS - 1, |&(_, count)| count as f64);
        let between =
            |pair: &[&[(f64, usize)]]| pair[0][pair[0].len() - 1].0.midpoint(pair[1][0].0);
        let mut bins = Self {
            origin,
            edges: runs.windows(2).map(between).collect(),
            centres: vec![0.0],
            range,
            known: known.iter().map(share).collect(),
            novelty: vec![0.0],
        };
        for run in runs {
            let sum: f64 = run.iter().map(|&(value, count)| value * count as f64).sum();
            // A value that came twice would have been unknown without either row.
            let novel = (run.iter())
                .filter(|&&(value, count)| count <= 2 || bins.known_share(value).is_none())
                .map(|&(_, count)| count as f64);
            bins.novelty.push(ratio(novel.sum(), rows_of(run)) as f32);
            bins.centres.push(sum / rows_of(run));
        }
        Some(bins)
    }

    /// The share of the known value within `tolerance` of this one.
    pub fn share_near(&self, value: f64, tolerance: f64) -> Option<f64> {
        let index = (self.known).partition_point(|&(known, _)| known < value - tolerance);
        let &(known, share) = self.known.get(index)?;
        (known <= value + tolerance).then_some(f64::from(share))
    }

    /// Allows for a value that has been through single precision.
    pub fn known_share(&self, value: f64) -> Option<f64> {
        let rounding = (2e-7 * value.abs()).min(1e-4 * (self.range[1] - self.range[0]));
        self.share_near(value, 0.0)
            .or_else(|| self.share_near(value, rounding))
    }

    /// How far a value lies outside the reference's range, in widths of that range.
    pub fn overshoot(&self, value: f64) -> f64 {
        let [low, high] = self.range;
        let beyond = (low - value).max(value - high) / (high - low).max(1e-300);
        if beyond > 1e-6 { beyond } else { 0.0 }
    }
}

/// Cuts `items` into at most `most` runs of about equal weight. A heavy item is a run of its own.
pub fn split_evenly<T>(items: &[T], most: usize, weight: impl Fn(&T) -> f64) -> Vec<&[T]> {
    let mut left: f64 = items.iter().map(&weight).sum();
    let mut runs = Vec::new();
    let mut start = 0;
    let mut held = 0.0;
    for (index, item) in items.iter().enumerate() {
        held += weight(item);
        let runs_left = most - runs.len();
        let is_full = |next: &T| held + weight(next) / 2.0 >= left / runs_left as f64;
        let can_spare = items.len() - index <= runs_left;
        if (items.get(index + 1)).is_none_or(|next| runs_left > 1 && (can_spare || is_full(next))) {
            runs.push(&items[start..=index]);
            start = index + 1;
            left -= std::mem::take(&mut held);
        }
    }
    runs
}

impl Bins {
    pub fn numbers(&self) -> Option<&NumberBins> {
        match self {
            Self::Numbers(numbers) => Some(numbers),
            Self::Labels(_) => None,
        }
    }

    /// How many codes there are, null included.
    pub fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.centres.len(),
            Self::Labels(labels) => labels.keys.len() + 2,
        }
    }

    pub fn read(&self, column: &SampleValues, rows: usize) -> (Vec<f64>, Spellings) {
        match self {
            Self::Numbers(numbers) => {
                let values = read_numbers(column, rows, numbers.origin);
                (values, Spellings::default())
            }
            Self::Labels(_) => read_labels(column, rows),
        }
    }

    pub fn code(&self, value: f64) -> u8 {
        let bin = match self {
            _ if value.is_nan() => return 0,
            Self::Numbers(numbers) => bin_of(&numbers.edges, value),
            Self::Labels(labels) => {
                let place = labels.keys.iter().position(|&key| key == value as u64);
                place.unwrap_or(labels.keys.len())
            }
        };
        bin as u8 + 1
    }

    pub fn codes<'a>(&'a self, values: &'a [f64]) -> impl Iterator<Item = u8> + 'a {
        values.iter().map(|&value| self.code(value))
    }

    /// Whether the reference lacked this value, where it knew most values of the kind.
    pub fn is_novel(&self, value: f64) -> bool {
        let code = usize::from(self.code(value));
        match self {
            _ if code == 0 => false,
            Self::Numbers(numbers) => {
                numbers.overshoot(value) > 0.0
                    || (numbers.novelty[code] < 0.5 && numbers.known_share(value).is_none())
            }
            Self::Labels(_) => code == self.len() - 1,
        }
    }
}
