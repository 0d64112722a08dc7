//! A tally for each segment or period, within one budget of memory.

use std::{borrow::Borrow, hash::Hash};

use foldhash::HashMap;

use super::measured::Measured;
use super::tally::{EXACT_CELLS, Tally};
use crate::Target;

pub struct Breakdown<K> {
    empty: Tally,
    most_slices: usize,
    slices: HashMap<K, Tally>,
    is_overfull: bool,
}

impl<K: Hash + Ord + Clone> Breakdown<K> {
    pub fn new(target: &Target, most_slices: usize) -> Self {
        Self {
            empty: Tally::new(target),
            most_slices,
            slices: HashMap::default(),
            is_overfull: false,
        }
    }

    /// As [`Tally::add`], in the slice of `key`.
    #[inline]
    pub fn add<Q>(&mut self, key: &Q, scores: &[f64], outcome: f64)
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(tally) = self.slices.get_mut(key) {
            return tally.add(scores, outcome);
        }
        if self.slices.len() == self.most_slices {
            self.is_overfull = true;
            return;
        }
        let cells = EXACT_CELLS / (self.slices.len() + 1).next_power_of_two();
        for tally in self.slices.values_mut().chain([&mut self.empty]) {
            tally.share_cells(cells);
        }
        let mut tally = self.empty.clone();
        tally.add(scores, outcome);
        self.slices.insert(key.to_owned(), tally);
    }

    /// Each slice that there was room for, in the order of its key.
    pub fn into_tallies(self) -> Vec<(K, Tally)> {
        let mut slices: Vec<_> = self.slices.into_iter().collect();
        slices.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        slices
    }

    /// Each slice in the order of its key, or `None` if there were more than the most allowed.
    pub fn measure(&self) -> Option<Vec<(K, Measured)>> {
        if self.is_overfull {
            return None;
        }
        let measured = |(key, tally): (&K, &Tally)| (key.clone(), tally.measure());
        let mut slices: Vec<_> = self.slices.iter().map(measured).collect();
        slices.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Some(slices)
    }
}
