//! Finds the sampled rows of a column chunk among its pages' values, which leave out the nulls.

use super::hybrid::{Codes, Corrupt};
use crate::rows::Packed;

pub(super) struct Picker {
    /// The sampled rows, ascending, and the cell of each.
    rows: Vec<u32>,
    cells: Vec<Packed>,
    /// How many of them, and how many of all the rows, earlier pages held.
    picks_done: usize,
    rows_done: usize,
}

/// A sampled value that is not null.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    /// Its number among the sampled rows.
    pub number: usize,
    /// Its index among the values of a page, or of the dictionary.
    pub index: usize,
}

impl Picker {
    pub fn new(rows: Vec<u32>) -> Self {
        Self {
            cells: vec![Packed::NULL; rows.len()],
            rows,
            picks_done: 0,
            rows_done: 0,
        }
    }

    /// The picks of the next page, which has `rows` rows. If some are null, `nulls` has the page's
    /// definition levels, and the level of a value.
    pub fn next_page(
        &mut self,
        rows: usize,
        mut nulls: Option<(Codes, usize)>,
    ) -> Result<Vec<Pick>, Corrupt> {
        let first_row = self.rows_done;
        self.rows_done += rows;
        let sampled = &self.rows[self.picks_done..];
        let sampled = &sampled[..sampled.partition_point(|&row| (row as usize) < self.rows_done)];
        let mut picks = Vec::with_capacity(sampled.len());
        let mut rows_seen = 0;
        let mut values_seen = 0;
        for (number, &row) in (self.picks_done..).zip(sampled) {
            let row = row as usize - first_row;
            let Some((levels, defined)) = &mut nulls else {
                picks.push(Pick { number, index: row });
                continue;
            };
            values_seen += levels.count(*defined, rows_seen..row)?;
            rows_seen = row;
            if levels.get(row)? == *defined {
                let index = values_seen;
                picks.push(Pick { number, index });
            }
        }
        self.picks_done += sampled.len();
        Ok(picks)
    }

    pub fn set(&mut self, pick: Pick, cell: Packed) {
        self.cells[pick.number] = cell;
    }

    pub fn finish(self) -> Vec<Packed> {
        self.cells
    }
}
