//! Makes a profile small enough to keep one for each window.

use super::{Categorical, Grid, Levels, Numeric, Profile, Values};

/// The edges or levels of all columns together, and the bounds on any one column's.
const ALL_ENTRIES: usize = 8000;
const FEWEST_ENTRIES: usize = 32;
const MOST_EDGES: usize = 256;
const MOST_LEVELS: usize = 512;
/// The labels whose text is kept.
const MOST_NAMED: usize = 48;

impl Profile {
    /// A column with few distinct values stays exact. Any other keeps its common values, and its
    /// quantiles or a random slice of its levels.
    pub fn thinned(mut self) -> Self {
        let entries = (ALL_ENTRIES / self.columns.len().max(1)).max(FEWEST_ENTRIES);
        for column in &mut self.columns {
            match &mut column.values {
                Values::Numeric(numbers) => numbers.thin(entries.min(MOST_EDGES)),
                Values::Categorical(labels) => labels.thin(entries.min(MOST_LEVELS)),
                _ => {}
            }
        }
        self
    }
}

impl Numeric {
    fn thin(&mut self, most: usize) {
        if self.grid.edges.len() > most {
            let quantiles = (most / 4) as u64;
            let heavy = (self.finite() / most as u64).max(2);
            let grid = self.coarser_grid(self.finite() / quantiles, heavy);
            self.counts = self.counts_on(&grid);
            self.grid = grid;
        }
    }

    /// An edge after every `step` values, at each value with `heavy` rows, and at both ends.
    fn coarser_grid(&self, step: u64, heavy: u64) -> Grid {
        let total = self.finite();
        let mut edges = Vec::new();
        let mut passed = 0;
        let mut at_last_edge = 0;
        for (&edge, pair) in self.grid.edges.iter().zip(self.counts.chunks_exact(2)) {
            passed += pair[0] + pair[1];
            // Values lie far apart in the tails, so the steps are shorter there.
            let step = step.min(at_last_edge).min(total - passed);
            if pair[1] >= heavy || passed - at_last_edge >= step {
                edges.push(edge);
                at_last_edge = passed;
            }
        }
        Grid {
            origin: self.grid.origin,
            edges,
        }
    }
}

impl Categorical {
    fn thin(&mut self, most: usize) {
        let total = self.total();
        self.top.truncate(MOST_NAMED.min(most / 2));
        self.other = total - self.top.iter().map(|level| level.count).sum::<u64>();
        let Levels { limit, counts } = &mut self.levels;
        if counts.len() > most {
            *limit = counts[most / 2].0;
            counts.truncate(most / 2);
        }
    }
}
