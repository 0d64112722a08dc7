//! Counts labels exactly in bounded memory.
//!
//! Levels whose keys are lowest are all counted, which is every level of most columns. Beyond
//! those, the levels that a sample or the baseline suggests get a count each, and the rest share
//! counts by key. A large shared count gives away a common level that was not suggested.

use std::hint::select_unpredictable;

use foldhash::HashMap;

use super::tally::{LevelTally, Tally};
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

impl Candidates {
    /// `sampled` has how often each key occurs in a sample.
    pub fn new(sampled: HashMap<u64, u32>, baseline: Option<&Categorical>) -> Self {
        let least = if sampled.len() > MOST_SUGGESTED { 2 } else { 1 };
        let mut common: Vec<_> = sampled
            .into_iter()
            .filter(|&(_, count)| count >= least)
            .collect();
        common.sort_unstable_by_key(|&(key, count)| (std::cmp::Reverse(count), key));
        let common = common.into_iter().take(MOST_SUGGESTED).map(|(key, _)| key);
        Self::of(
            &common
                .chain(baseline.iter().flat_map(|b| &b.top).map(|c| c.key))
                .collect::<Vec<_>>(),
        )
    }

    pub fn of(keys: &[u64]) -> Self {
        let slots = (3 * keys.len()).next_power_of_two().max(16);
        let mut multiplier = 0x9e37_79b9_7f4a_7c15_u64;
        loop {
            let mut table = Self {
                keys: vec![VACANT; slots],
                multiplier,
            };
            if keys.iter().all(|&key| table.insert(key)) {
                return table;
            }
            multiplier = multiplier.wrapping_mul(0xd134_2543_de82_ef95);
        }
    }

    #[inline(always)]
    fn homes(&self, key: u64) -> [usize; 2] {
        let mixed = key.wrapping_mul(self.multiplier);
        [(mixed >> 48) as usize, (mixed >> 32) as usize].map(|slot| slot & (self.keys.len() - 1))
    }

    fn insert(&mut self, mut key: u64) -> bool {
        let [mut slot, second] = self.homes(key);
        if self.keys[second] == key || self.keys[slot] == key {
            return true;
        }
        for _ in 0..100 {
            key = std::mem::replace(&mut self.keys[slot], key);
            if key == VACANT {
                return true;
            }
            let [first, second] = self.homes(key);
            slot = if slot == first { second } else { first };
        }
        false
    }

    pub fn slots(&self) -> usize {
        self.keys.len()
    }

    /// A count for each slot, then the shared ones.
    pub fn size(&self) -> usize {
        self.slots() + SHARED_COUNTS
    }

    /// A candidate's slot, or another key's shared count.
    #[inline(always)]
    pub fn index(&self, key: u64) -> usize {
        let [first, second] = self.homes(key);
        let shared = self.slots() + key as usize % SHARED_COUNTS;
        let otherwise = select_unpredictable(self.keys[second] == key, second, shared);
        select_unpredictable(self.keys[first] == key, first, otherwise)
    }

    /// Calls `visit` on each run of labels with its offset, its keys and their indices.
    #[inline(always)]
    pub fn for_each_run(&self, labels: &[&[u8]], mut visit: impl FnMut(usize, &[u64], &[u32])) {
        let (mut keys, mut indices) = ([0; RUN], [0; RUN]);
        for (i, run) in labels.chunks(RUN).enumerate() {
            for ((key, index), label) in keys.iter_mut().zip(&mut indices).zip(run) {
                *key = label_key(label);
                *index = self.index(*key) as u32;
            }
            visit(i * RUN, &keys[..run.len()], &indices[..run.len()]);
        }
    }

    pub fn add(&self, tally: &mut Tally, labels: &[&[u8]], weights: Option<&[u32]>) {
        match weights {
            None => self.add_weighted(tally, labels, |_| 1),
            Some(weights) => self.add_weighted(tally, labels, |i| weights[i].into()),
        }
    }

    #[inline(always)]
    fn add_weighted(&self, tally: &mut Tally, labels: &[&[u8]], weight: impl Fn(usize) -> u64) {
        let (counts, levels, slots) = (
            &mut tally.counts[..],
            &mut tally.levels,
            self.slots() as u32,
        );
        self.for_each_run(labels, |offset, keys, indices| {
            // Labels that need more than a count are noted without a branch, and dealt with
            // afterwards.
            let (mut noted, limit) = ([0u64; RUN / 64], levels.limit);
            for ((noted, keys), (indices, offset)) in noted
                .iter_mut()
                .zip(keys.chunks(64))
                .zip(indices.chunks(64).zip((offset..).step_by(64)))
            {
                for (i, (&key, &index)) in keys.iter().zip(indices).enumerate() {
                    let before = counts[index as usize];
                    counts[index as usize] = before + weight(offset + i);
                    *noted |= u64::from(select_unpredictable(
                        index < slots,
                        before == 0,
                        key < limit,
                    )) << i;
                }
            }
            for (word, mut noted) in noted.into_iter().enumerate() {
                while noted != 0 {
                    let i = 64 * word + noted.trailing_zeros() as usize;
                    noted &= noted - 1;
                    let (key, label, count) = (keys[i], labels[offset + i], weight(offset + i));
                    if count > 0 && indices[i] < slots {
                        levels.names.insert(key, Category::shown(label).into());
                    } else if count > 0 && key < levels.limit {
                        levels.add(key, label, count);
                    }
                }
            }
        });
    }

    /// The counts, and whether they surely include every level that deserves a name.
    pub fn finish(self, tally: Tally, baseline: Option<&Categorical>) -> (Categorical, bool) {
        let LevelTally {
            limit,
            others,
            mut names,
        } = tally.levels;
        let (own, shared) = tally.counts.split_at(self.slots());
        let total: u64 = tally.counts.iter().sum();
        let candidates = self
            .keys
            .iter()
            .copied()
            .zip(own.iter().copied())
            .filter(|&(_, count)| count > 0);
        let levels = Levels::new(
            limit,
            candidates
                .clone()
                .chain(others.iter().map(|(&key, &count)| (key, count))),
        );
        let least = Categorical::least_named(total, &levels);
        let common: Vec<_> = others
            .into_iter()
            .filter(|&(_, count)| count >= least)
            .collect();
        let fine = if levels.is_complete() {
            common.iter().all(|(key, _)| names.contains_key(key))
        } else {
            shared.iter().all(|&count| count < least)
        };
        let category = |(key, count)| Category {
            key,
            label: names.remove(&key).unwrap_or_default().into(),
            count,
        };
        let known = candidates.chain(common).map(category).collect();
        (Categorical::assemble(known, total, levels, baseline), fine)
    }
}
