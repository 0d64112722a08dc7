//! Joins labels that are kept apart from the log to its rows, by a key.

use std::hash::{BuildHasher, Hasher};

use dataforge_adapters::{Labels, Level, RowBatch, Sample, SampleColumn, SampleValues, label_key};
use foldhash::{HashMap, quality::FixedState};
use rayon::slice::ParallelSliceMut;

use crate::Unusable;
use crate::target::{by_level, label_in, values_of};

/// A share of all keys, by their hash. Labels that are too many to hold are joined a range at a
/// time, with one reading of both sources for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyRange {
    first: u64,
    last: u64,
}

impl KeyRange {
    pub const ALL: Self = Self {
        first: 0,
        last: u64::MAX,
    };

    fn holds(self, hash: u64) -> bool {
        (self.first..=self.last).contains(&hash)
    }

    /// The keys after these, if there are any.
    pub fn rest(self) -> Option<Self> {
        Some(Self {
            first: self.last.checked_add(1)?,
            last: u64::MAX,
        })
    }
}

fn hash(key: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(key);
    hasher.write_usize(key.len());
    hasher.finish()
}

/// Collects labels by key, at 16 bytes each.
pub struct LabelIndexBuilder {
    range: KeyRange,
    most_labels: usize,
    labels: Vec<(u64, f64)>,
    repeats: u64,
    conflicts: u64,
}

impl LabelIndexBuilder {
    /// It narrows `range` as far as it must to hold no more than `most_labels`.
    pub fn new(range: KeyRange, most_labels: usize) -> Self {
        Self {
            range,
            most_labels: most_labels.max(8),
            labels: Vec::new(),
            repeats: 0,
            conflicts: 0,
        }
    }

    /// `label` is a [`label_value`](crate::label_value). One that is null is no label yet.
    #[inline]
    pub fn add(&mut self, key: &[u8], label: f64) {
        let hash = hash(key);
        if label.is_nan() || !self.range.holds(hash) {
            return;
        }
        self.labels.push((hash, label));
        if self.labels.len() >= self.most_labels {
            self.sort();
            let kept = self.most_labels * 3 / 4;
            if self.labels.len() > kept {
                self.labels.truncate(kept);
                self.range.last = self.labels[kept - 1].0;
            }
        }
    }

    /// The batch's columns are the key and the label.
    pub fn add_batch(&mut self, batch: &RowBatch) {
        for row in 0..batch.rows {
            if let Some(key) = batch.columns[0].text(row) {
                self.add(key, label_in(&batch.columns[1], row));
            }
        }
    }

    fn sort(&mut self) {
        self.labels.par_sort_unstable_by_key(|&(hash, _)| hash);
        self.labels.dedup_by(|next, kept| {
            let is_repeat = next.0 == kept.0;
            self.repeats += u64::from(is_repeat);
            self.conflicts += u64::from(is_repeat && next.1 != kept.1);
            is_repeat
        });
    }

    /// A key may come again only with the same label.
    pub fn finish(mut self) -> Result<LabelIndex, Unusable> {
        self.sort();
        if self.conflicts > 0 {
            return Err(Unusable::RepeatedKeys(self.conflicts));
        }
        let mut index = LabelIndex {
            range: self.range,
            has_repeats: self.repeats > 0,
            bucket_width: (self.range.last - self.range.first) / (self.labels.len() as u64 / 4 + 2)
                + 1,
            starts: vec![0; self.labels.len() / 4 + 4],
            is_used: vec![false; self.labels.len()],
            labels: self.labels,
            reused: 0,
        };
        for &(hash, _) in &index.labels {
            let bucket = index.bucket(hash);
            index.starts[bucket + 1] += 1;
        }
        for bucket in 1..index.starts.len() {
            index.starts[bucket] += index.starts[bucket - 1];
        }
        Ok(index)
    }
}

/// The labels of one range of keys, sorted by hash, with where each bucket of hashes starts.
pub struct LabelIndex {
    pub range: KeyRange,
    /// Whether the labels gave some key more than once.
    pub has_repeats: bool,
    /// How many rows have asked for a label that an earlier row had.
    pub reused: u64,
    bucket_width: u64,
    starts: Vec<u32>,
    labels: Vec<(u64, f64)>,
    is_used: Vec<bool>,
}

impl LabelIndex {
    fn bucket(&self, hash: u64) -> usize {
        ((hash - self.range.first) / self.bucket_width) as usize
    }

    /// Each row's label, NaN if it has none, or `None` if the row belongs to another range.
    /// Rows without a key belong to the first.
    pub fn labels<'a>(&mut self, keys: impl Iterator<Item = Option<&'a [u8]>>) -> Vec<Option<f64>> {
        // Each step is a loop of its own, so that the rows' waits for memory overlap.
        let hashes: Vec<Option<u64>> = keys.map(|key| key.map(hash)).collect();
        let place = |hash: &Option<u64>| {
            let bucket = self.bucket(hash.filter(|&hash| self.range.holds(hash))?);
            Some(self.starts[bucket] as usize..self.starts[bucket + 1] as usize)
        };
        let places: Vec<_> = hashes.iter().map(place).collect();
        let find = |(hash, place): (&Option<u64>, Option<std::ops::Range<usize>>)| {
            place?.find(|&index| Some(self.labels[index].0) == *hash)
        };
        let found: Vec<Option<usize>> = hashes.iter().zip(places).map(find).collect();
        let label = |(hash, found): (Option<u64>, Option<usize>)| match found {
            Some(index) => {
                self.reused += u64::from(std::mem::replace(&mut self.is_used[index], true));
                Some(self.labels[index].1)
            }
            None => self.range.holds(hash.unwrap_or(0)).then_some(f64::NAN),
        };
        hashes.into_iter().zip(found).map(label).collect()
    }
}

/// Finds the labels of a sample's rows while all the labels stream past.
pub struct SampleJoin {
    /// Each row's key as the sample holds it: a number less `origin`, or a label's key.
    keys: Vec<f64>,
    origin: Option<f64>,
    /// By the bits of a key: the label, and its text if it has any.
    found: HashMap<u64, Option<(f64, Option<String>)>>,
}

impl SampleJoin {
    pub fn new(sample: &Sample, key: &str) -> Result<Self, Unusable> {
        let (keys, origin) = match values_of(sample, key)? {
            SampleValues::Numbers { values, origin } => (values.clone(), Some(*origin)),
            SampleValues::Labels(labels) => {
                let keys: Vec<f64> = labels.levels.iter().map(|level| level.key as f64).collect();
                (by_level(labels, &keys), None)
            }
            SampleValues::Times(_) => return Err(Unusable::TimesAsKey(key.to_owned())),
            SampleValues::Empty => return Err(Unusable::AllNull(key.to_owned())),
        };
        let present = keys.iter().filter(|key| !key.is_nan());
        Ok(Self {
            found: present.map(|key| (key.to_bits(), None)).collect(),
            keys,
            origin,
        })
    }

    /// Offers one row of the labels, with both columns read as text.
    pub fn add(&mut self, key: &[u8], label: &[u8]) {
        let key = match self.origin {
            Some(origin) => number_less(key, origin),
            None => Some(label_key(key) as f64),
        };
        if let Some(found) = key.and_then(|key| self.found.get_mut(&key.to_bits())) {
            let text = String::from_utf8_lossy(label);
            let is_number = text.trim().parse::<f64>().is_ok();
            let value = crate::label_value(label);
            if !value.is_nan() {
                *found = Some((value, (!is_number).then(|| text.into_owned())));
            }
        }
    }

    /// The batch's columns are the key and the label.
    pub fn add_batch(&mut self, batch: &RowBatch) {
        for row in 0..batch.rows {
            if let [Some(key), Some(label)] = [0, 1].map(|column| batch.columns[column].text(row)) {
                self.add(key, label);
            }
        }
    }

    /// Puts the labels in `sample` as the column `name`, in place of any that it had.
    pub fn finish(self, sample: &mut Sample, name: &str) {
        let label_of = |key: &f64| self.found.get(&key.to_bits())?.as_ref();
        let labels: Vec<_> = self.keys.iter().map(label_of).collect();
        let values = if labels.iter().flatten().any(|(_, text)| text.is_some()) {
            SampleValues::Labels(as_levels(&labels))
        } else {
            let value = |label: &Option<&(f64, _)>| label.map_or(f64::NAN, |label| label.0);
            SampleValues::Numbers {
                values: labels.iter().map(value).collect(),
                origin: 0.0,
            }
        };
        let replaced = sample.column(name).map(|column| column.name.clone());
        (sample.columns).retain(|column| Some(&column.name) != replaced.as_ref());
        let name = name.to_owned();
        sample.columns.push(SampleColumn { name, values });
    }
}

/// Whole numbers are subtracted before they are rounded, as the sample's were.
fn number_less(text: &[u8], origin: f64) -> Option<f64> {
    let text = str::from_utf8(text).ok()?.trim();
    match text.parse::<i128>() {
        Ok(whole) => Some(whole.checked_sub(origin as i128)? as f64),
        Err(_) => Some(text.parse::<f64>().ok()? - origin),
    }
}

fn as_levels(labels: &[Option<&(f64, Option<String>)>]) -> Labels {
    let mut codes_by_value: HashMap<u64, u32> = HashMap::default();
    let mut levels = Vec::new();
    let mut code_of = |(value, text): &(f64, Option<String>)| {
        *codes_by_value.entry(value.to_bits()).or_insert_with(|| {
            let label = text.clone().unwrap_or_else(|| value.to_string());
            levels.push(Level {
                key: label_key(label.as_bytes()),
                label: Some(label),
            });
            levels.len() as u32 - 1
        })
    };
    let code = |label: &Option<_>| label.map_or(Labels::NULL, &mut code_of);
    let codes = labels.iter().map(code).collect();
    Labels { codes, levels }
}
