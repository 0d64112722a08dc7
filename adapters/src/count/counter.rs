//! A counter says which count a cell adds to, and is shared by all threads.

use super::history::PeriodCounter;
use super::labels::Candidates;
use super::locator::Locator;
use super::tally::{LevelTally, Tally};
use crate::read::Cells;

pub(super) enum Counter {
    /// Counts only how many cells are not null.
    Presence,
    Numbers(Locator),
    Labels(Candidates),
    Periods(PeriodCounter),
}

impl Counter {
    pub fn size(&self) -> usize {
        match self {
            Self::Presence => 1,
            Self::Numbers(locator) => locator.size(),
            Self::Labels(candidates) => candidates.size(),
            Self::Periods(counter) => counter.size(),
        }
    }

    pub fn tally(&self) -> Tally {
        Tally {
            counts: vec![0; self.size()],
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            levels: LevelTally::default(),
        }
    }

    /// Adds each cell `weights` times, or once.
    pub fn add(&self, tally: &mut Tally, cells: Cells<'_>, weights: Option<&[u32]>) {
        match (self, cells) {
            (Self::Presence, Cells::Present(cells)) => tally.counts[0] += cells as u64,
            (Self::Numbers(locator), Cells::Numbers(numbers)) => {
                locator.add(tally, numbers, weights)
            }
            (Self::Labels(candidates), Cells::Labels(labels)) => {
                candidates.add(tally, labels, weights)
            }
            _ => unreachable!("cells are read as the kind that their counter was made for"),
        }
    }

    /// Adds cells that lie in `rows`, where `periods` has the period of every row.
    pub fn add_rows(&self, tally: &mut Tally, cells: Cells<'_>, rows: &[u32], periods: &[u16]) {
        match self {
            Self::Periods(counter) if rows.len() == periods.len() => {
                counter.add(&mut tally.counts, cells, periods)
            }
            Self::Periods(counter) => {
                counter.add(
                    &mut tally.counts,
                    cells,
                    &rows
                        .iter()
                        .map(|&row| periods[row as usize])
                        .collect::<Vec<_>>(),
                );
            }
            _ => self.add(tally, cells, None),
        }
    }
}
