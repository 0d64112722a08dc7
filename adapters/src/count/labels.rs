//! Counts labels exactly in bounded memory.
//!
//! Levels whose keys are lowest are all counted, which is every level of most columns. Beyond those,
//! the levels that a sample or the baseline suggests get a count each, and the rest share counts by
//! key. A large shared count gives away a common level that was not suggested.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::tally::Tally;
use crate::{Categorical, Category, Levels, label_key};

const MOST_SUGGESTED: usize = 2048;
const SHARED_COUNTS: usize = 4096;
const RUN: usize = 256;
/// No label's key, since keys have 48 bits.
const VACANT: u64 = u64::MAX;

/// A cuckoo table: a key is in one of two slots, so that finding it takes no branch.
pub(super) struct Candidates {
    keys: Vec<u64>,
    multiplier: u64,
}

/// What the counts alone do not tell: the levels with the lowest keys, and labels.
pub(super) struct LevelTally {
    limit: u64,
    /// Levels below the limit that are no candidates.
    others: HashMap<u64, (u64, Box<str>)>,
    /// The labels of the candidates that were met.
    names: HashMap<u64, Box<str>>,
}

impl Default for LevelTally {
    fn default() -> Self {
        Self { limit: Levels::ALL, others: HashMap::default(), names: HashMap::default() }
    }
}

impl LevelTally {
    fn add(&mut self, key: u64, label: &[u8], count: u64) {
        // Past the first limit, only candidates are named.
        let named = self.limit == Levels::ALL;
        let name = || {
            if named { Category::shown(label).into() } else { Box::default() }
        };
        self.others.entry(key).or_insert_with(|| (0, name())).0 += count;
        if self.others.len() >= Levels::MOST * 3 / 2 {
            let mut keys: Vec<u64> = self.others.keys().copied().collect();
            let limit = *keys.select_nth_unstable(Levels::MOST).1;
            self.others.retain(|&key, _| key < limit);
            self.limit = limit;
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.limit = self.limit.min(other.limit);
        self.names.extend(other.names);
        for (key, (count, name)) in other.others {
            self.others.entry(key).or_insert((0, name)).0 += count;
        }
        self.others.retain(|&key, _| key < self.limit);
    }
}

impl Candidates {
    /// `sampled` has how often each key occurs in a sample.
    pub fn new(sampled: HashMap<u64, u32>, baseline: Option<&Categorical>) -> Self {
        let least = if sampled.len() > MOST_SUGGESTED { 2 } else { 1 };
        let mut common: Vec<_> = sampled.into_iter().filter(|&(_, count)| count >= least).collect();
        common.sort_unstable_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
        let common = common.into_iter().take(MOST_SUGGESTED).map(|(key, _)| key);
        let keys: Vec<u64> = common.chain(baseline.iter().flat_map(|b| &b.top).map(|c| c.key)).collect();
        let slots = (3 * keys.len()).next_power_of_two().max(16);
        let mut multiplier = 0x9e37_79b9_7f4a_7c15_u64;
        loop {
            let mut table = Self { keys: vec![VACANT; slots], multiplier };
            if keys.iter().all(|&key| table.insert(key)) {
                return table;
            }
            multiplier = multiplier.wrapping_mul(0xd134_2543_de82_ef95);
        }
    }

    #[inline(always)]
    fn slots(&self, key: u64) -> [usize; 2] {
        let mixed = key.wrapping_mul(self.multiplier);
        [(mixed >> 48) as usize, (mixed >> 32) as usize].map(|slot| slot & (self.keys.len() - 1))
    }

    fn insert(&mut self, mut key: u64) -> bool {
        let [mut slot, second] = self.slots(key);
        if self.keys[second] == key || self.keys[slot] == key {
            return true;
        }
        for _ in 0..100 {
            key = std::mem::replace(&mut self.keys[slot], key);
            if key == VACANT {
                return true;
            }
            let [first, second] = self.slots(key);
            slot = if slot == first { second } else { first };
        }
        false
    }

    /// A count for each slot, then the shared ones.
    pub fn size(&self) -> usize {
        self.keys.len() + SHARED_COUNTS
    }

    pub fn add(&self, tally: &mut Tally, labels: &[&[u8]], weights: Option<&[u32]>) {
        for (i, run) in labels.chunks(RUN).enumerate() {
            match weights {
                None => self.add_run(tally, run, |_| 1),
                Some(weights) => self.add_run(tally, run, |j| weights[i * RUN + j].into()),
            }
        }
    }

    #[inline(always)]
    fn add_run(&self, tally: &mut Tally, run: &[&[u8]], weight: impl Fn(usize) -> u64) {
        let (counts, levels) = (&mut tally.counts[..], &mut tally.levels);
        let (slots, limit) = (self.keys.len(), levels.limit);
        // Labels that need more than a count are noted without a branch, and dealt with afterwards.
        let (mut noted, mut notes) = ([0u8; RUN], 0);
        for (i, label) in run.iter().enumerate() {
            let key = label_key(label);
            let index = self.index(key);
            let before = counts[index];
            counts[index] = before + weight(i);
            noted[notes % RUN] = i as u8;
            notes += usize::from(select_unpredictable(index < slots, before == 0, key < limit));
        }
        for i in noted[..notes].iter().map(|&i| usize::from(i)).filter(|&i| weight(i) > 0) {
            let key = label_key(run[i]);
            if self.index(key) < slots {
                levels.names.insert(key, Category::shown(run[i]).into());
            } else if key < levels.limit {
                levels.add(key, run[i], weight(i));
            }
        }
    }

    #[inline(always)]
    fn index(&self, key: u64) -> usize {
        let [first, second] = self.slots(key);
        let shared = self.keys.len() + key as usize % SHARED_COUNTS;
        let otherwise = select_unpredictable(self.keys[second] == key, second, shared);
        select_unpredictable(self.keys[first] == key, first, otherwise)
    }

    /// The counts, and whether they surely include every level that deserves a name.
    pub fn finish(self, tally: Tally, baseline: Option<&Categorical>) -> (Categorical, bool) {
        let LevelTally { limit, others, mut names } = tally.levels;
        let (own, shared) = tally.counts.split_at(self.keys.len());
        let total: u64 = tally.counts.iter().sum();
        let candidates = || self.keys.iter().copied().zip(own.iter().copied()).filter(|&(_, count)| count > 0);
        let levels = Levels::new(limit, candidates().chain(others.iter().map(|(&key, &(count, _))| (key, count))));
        let least = Categorical::least_named(total, &levels);
        let category = |key, label: Box<str>, count| Category { key, label: label.into(), count };
        let mut known: Vec<_> =
            candidates().map(|(key, count)| category(key, names.remove(&key).unwrap_or_default(), count)).collect();
        let complete = levels.is_complete();
        if complete {
            known.extend(others.into_iter().map(|(key, (count, label))| category(key, label, count)));
        }
        let fine = complete || shared.iter().all(|&count| count < least);
        (Categorical::assemble(known, total, levels, baseline), fine)
    }
}
