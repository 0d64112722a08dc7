//! One input of the model, as the reference showed it.

use serde::{Deserialize, Serialize};

use super::bins::{Bins, split_evenly};
use crate::boost::Input;
use crate::stats::{excess_divergence, normalise, ratio};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub bins: Bins,
    /// The reference's rows in each code.
    pub counts: Vec<u32>,
    /// Each code's group: a coarser code, for comparing counts. Null alone is in group 0.
    groups: Vec<u8>,
    group_count: usize,
    /// Its share in what explains the scores.
    pub importance: f64,
    /// Whether it moves with the time as weather does, so that another period may hold any values.
    pub is_volatile: bool,
    /// For each group, what its rows add to the headline metric's loss on average.
    pub difficulty: Vec<f32>,
}

impl Feature {
    pub fn new(name: &str, bins: Bins, codes: impl Iterator<Item = u8>) -> Self {
        let mut counts = vec![0; bins.len()];
        codes.for_each(|code| counts[usize::from(code)] += 1);
        Self {
            name: name.to_owned(),
            bins,
            counts,
            groups: Vec::new(),
            group_count: 0,
            importance: 0.0,
            is_volatile: false,
            difficulty: Vec::new(),
        }
    }

    /// Sorts the codes into at most `most` groups besides null, of codes that are close in rank.
    pub fn group(&mut self, ranks: &[f64], most: usize) {
        let mut order: Vec<usize> = (1..self.counts.len()).collect();
        order.sort_by(|&a, &b| ranks[a].total_cmp(&ranks[b]));
        let runs = split_evenly(&order, most, |&code| f64::from(self.counts[code]));
        self.groups = vec![0; self.counts.len()];
        for (group, run) in (1..).zip(runs) {
            run.iter().for_each(|&code| self.groups[code] = group);
        }
        self.group_count = self
            .groups
            .iter()
            .max()
            .map_or(0, |&last| usize::from(last) + 1);
    }

    pub fn group_count(&self) -> usize {
        self.group_count
    }

    pub fn group_of(&self, code: u8) -> usize {
        usize::from(self.groups[usize::from(code)])
    }

    /// Sums a number for each code into one for each group.
    pub fn by_group(&self, by_code: &[f64]) -> Vec<f64> {
        let mut sums = vec![0.0; self.group_count()];
        for (&group, value) in self.groups.iter().zip(by_code) {
            sums[usize::from(group)] += value;
        }
        sums
    }

    pub fn count_groups(&self, codes: impl Iterator<Item = u8>) -> Vec<f64> {
        let mut counts = vec![0.0; self.group_count()];
        codes.for_each(|code| counts[self.group_of(code)] += 1.0);
        counts
    }

    /// How far some rows' codes are from the reference's, in nats a row.
    pub fn shift(&self, codes: impl Iterator<Item = u8>) -> f64 {
        excess_divergence(&self.count_groups(codes), &self.by_group(&self.shares()))
    }

    /// Shares a number for each group out among its codes, as the reference's rows were.
    pub fn by_code(&self, by_group: &[f64]) -> Vec<f64> {
        let shares = self.shares();
        let group_shares = self.by_group(&shares);
        let part = |(share, &group): (&f64, &u8)| {
            by_group[usize::from(group)] * ratio(*share, group_shares[usize::from(group)])
        };
        shares.iter().zip(&self.groups).map(part).collect()
    }

    /// Each code's share of the reference's rows.
    pub fn shares(&self) -> Vec<f64> {
        let mut shares: Vec<f64> = self.counts.iter().map(|&count| f64::from(count)).collect();
        normalise(&mut shares);
        shares
    }

    pub fn rows(&self) -> f64 {
        self.counts.iter().map(|&count| f64::from(count)).sum()
    }

    /// Each code's middle rank among the values that are not null, from 0 to 1.
    pub fn ranks(&self) -> Vec<f64> {
        self.ranks_in(1..self.counts.len())
    }

    /// As [`Self::ranks`], with the codes in another order.
    pub fn ranks_in(&self, order: impl IntoIterator<Item = usize>) -> Vec<f64> {
        let present = self.rows() - f64::from(self.counts[0]);
        let mut ranks = vec![0.5; self.counts.len()];
        let mut below = 0.0;
        for code in order {
            let share = ratio(f64::from(self.counts[code]), present);
            ranks[code] = below + share / 2.0;
            below += share;
        }
        ranks
    }

    pub fn input(&self, column: usize) -> Input {
        Input {
            column,
            codes: self.counts.len(),
            is_ordered: self.bins.numbers().is_some(),
        }
    }
}
