//! A tally is one thread's counts of one column. Any two add up.

use foldhash::HashMap;

use crate::{Categorical, Category, Levels};

pub(super) struct Tally {
    /// Laid out as the counter likes.
    pub counts: Vec<u64>,
    pub min: f64,
    pub max: f64,
    pub levels: LevelTally,
}

impl Tally {
    pub fn merge(mut self, other: Self) -> Self {
        self.counts
            .iter_mut()
            .zip(other.counts)
            .for_each(|(mine, theirs)| *mine += theirs);
        self.levels.merge(other.levels);
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            ..self
        }
    }
}

/// What the counts alone do not tell: the levels with the lowest keys, and labels.
pub(super) struct LevelTally {
    pub limit: u64,
    /// Levels below the limit that are no candidates.
    pub others: HashMap<u64, u64>,
    /// The labels of the candidates that were met, and of the first others.
    pub names: HashMap<u64, Box<str>>,
}

impl Default for LevelTally {
    fn default() -> Self {
        Self {
            limit: Levels::ALL,
            others: HashMap::default(),
            names: HashMap::default(),
        }
    }
}

impl LevelTally {
    pub fn add(&mut self, key: u64, label: &[u8], count: u64) {
        let before = self.others.len();
        *self.others.entry(key).or_default() += count;
        if before < Categorical::NAMED && self.others.len() > before {
            self.names.insert(key, Category::shown(label).into());
        }
        if self.others.len() >= Levels::MOST * 3 / 2 {
            let mut keys: Vec<u64> = self.others.keys().copied().collect();
            let limit = *keys.select_nth_unstable(Levels::MOST).1;
            // A new map, since removals would leave this one to double in size.
            let mut kept = HashMap::with_capacity_and_hasher(keys.len(), Default::default());
            kept.extend(self.others.drain().filter(|&(key, _)| key < limit));
            self.limit = limit;
            self.others = kept;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.limit = self.limit.min(other.limit);
        self.names.extend(other.names);
        self.others.retain(|&key, _| key < self.limit);
        for (key, count) in other
            .others
            .into_iter()
            .filter(|&(key, _)| key < self.limit)
        {
            *self.others.entry(key).or_default() += count;
        }
    }
}
