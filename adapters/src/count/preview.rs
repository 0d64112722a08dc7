//! Some of a column's cells, from which its buckets are guessed before it is counted.

use foldhash::HashMap;

use crate::label_key;
use crate::read::{Cells, Kind, TimeNumbers, looks_like};

const INSPECTED: usize = 16;

#[derive(Default)]
pub(super) struct Preview {
    pub numbers: Vec<f64>,
    /// How often each label's key was met.
    pub labels: HashMap<u64, u32>,
    labels_met: usize,
    /// How many of the labels are dates such as `20240105`.
    date_keys: usize,
    /// What one label in every [`INSPECTED`] looks like.
    looks: Vec<Kind>,
}

impl Preview {
    /// The kind that most labels look like.
    pub fn resembles(&self) -> Kind {
        let is_most = |kind: &Kind| {
            2 * self.looks.iter().filter(|&look| look == kind).count() > self.looks.len()
        };
        [Kind::Number, Kind::Time]
            .into_iter()
            .find(is_most)
            .unwrap_or(Kind::Text)
    }

    /// Whether there are numbers, and all pass `test`.
    pub fn has_only(&self, test: impl Fn(f64) -> bool) -> bool {
        let mut numbers = self
            .numbers
            .iter()
            .filter(|number| !number.is_nan())
            .peekable();
        numbers.peek().is_some() && numbers.all(|&number| test(number))
    }

    /// Whether its numbers or labels are dates such as `20240105`.
    pub fn has_date_keys(&self) -> bool {
        let is_key = |&&number: &&f64| TimeNumbers::is_date_key(number);
        let keys = || self.numbers.iter().filter(is_key).count();
        (self.labels_met > 0 && self.date_keys == self.labels_met)
            || (self.has_only(|number| TimeNumbers::DateKeys.includes(number))
                && 2 * keys() > self.numbers.len())
    }

    pub fn add(&mut self, cells: Cells<'_>) {
        match cells {
            Cells::Numbers(numbers) => self.numbers.extend_from_slice(numbers),
            Cells::Labels(labels) => {
                for label in labels {
                    *self.labels.entry(label_key(label)).or_default() += 1;
                    if self.labels_met.is_multiple_of(INSPECTED) || self.labels_met < INSPECTED {
                        self.looks.push(looks_like(label));
                    }
                    if self.date_keys == self.labels_met && label.len() == 8 {
                        let number = lexical_core::parse(label);
                        self.date_keys += usize::from(number.is_ok_and(TimeNumbers::is_date_key));
                    }
                    self.labels_met += 1;
                }
            }
            Cells::Present(_) => {}
        }
    }
}
