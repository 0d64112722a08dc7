//! Joins labels that are kept apart from a log to all of its rows, by a key.

use std::hash::{BuildHasher, Hasher};

use dataforge_adapters::RowBatch;
use foldhash::quality::FixedState;
use rayon::slice::ParallelSliceMut;

use crate::{Target, Unusable};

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
    pub fn add_batch(&mut self, batch: &RowBatch, target: &Target) {
        for row in 0..batch.rows {
            if let Some(key) = batch.columns[0].text(row) {
                self.add(key, target.label_in(&batch.columns[1], row));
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
    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// Whether any row has found its label here.
    pub fn has_matched(&self) -> bool {
        self.is_used.contains(&true)
    }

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
