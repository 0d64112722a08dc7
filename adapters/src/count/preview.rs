//! Some of a column's cells, from which its buckets are guessed before it is counted.

use foldhash::HashMap;

use crate::label_key;
use crate::read::{Cells, Kind, looks_like};

const INSPECTED: usize = 16;

#[derive(Default)]
pub(super) struct Preview {
    pub numbers: Vec<f64>,
    /// How often each label's key was met.
    pub labels: HashMap<u64, u32>,
    labels_met: usize,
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

    pub fn add(&mut self, cells: Cells<'_>) {
        match cells {
            Cells::Numbers(numbers) => self.numbers.extend_from_slice(numbers),
            Cells::Labels(labels) => {
                for label in labels {
                    *self.labels.entry(label_key(label)).or_default() += 1;
                    if self.labels_met.is_multiple_of(INSPECTED) || self.labels_met < INSPECTED {
                        self.looks.push(looks_like(label));
                    }
                    self.labels_met += 1;
                }
            }
            Cells::Times(_) => {}
        }
    }
}
