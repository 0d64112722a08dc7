//! Keeps the sampled rows' cells while one pass reads them.
//!
//! Rows are sampled by their position among all the rows in range, so a thread must know how many
//! come before its batch. Either an earlier pass has counted each part, or the source is one text
//! file or stream, whose blocks then take their positions in turn.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};

use foldhash::HashMap;

use super::queue::Part;
use crate::error::Fault;
use crate::read::{Batch, Cells, Misfit, Reading};
use crate::rows::{Packed, reservoir};
use crate::sync::lock;

pub(super) struct Draw<'a> {
    order: Order<'a>,
    /// A cell for each slot, for each job that is sampled and then for the time column.
    columns: Vec<Option<Mutex<Vec<Packed>>>>,
    slots: usize,
}

pub(super) enum Order<'a> {
    Known {
        /// The position of each part's first row.
        starts: &'a HashMap<Part, u64>,
        /// The position of the row in each slot, ascending.
        sampled: &'a [u64],
    },
    InTurn(Turns),
}

/// A reservoir that is filled as the rows come. A later row may take an earlier one's slot.
pub(super) struct Turns {
    seed: u64,
    /// The part whose turn it is, and the position of its first row.
    next: Mutex<(usize, u64)>,
    moved: Condvar,
    /// The position of the row in each slot.
    holders: Vec<AtomicU64>,
}

/// A sampled row of a batch.
#[derive(Clone, Copy)]
pub(super) struct Pick {
    pub row: u32,
    slot: u32,
    position: u64,
}

impl Turns {
    pub fn new(limit: usize, seed: u64) -> Self {
        Self {
            seed,
            next: Mutex::default(),
            moved: Condvar::new(),
            holders: (0..limit).map(|_| AtomicU64::new(u64::MAX)).collect(),
        }
    }

    /// Waits until every earlier part has been split into rows, which their threads do first.
    fn take(&self, part: usize, rows: u64) -> Vec<Pick> {
        let waiting = self
            .moved
            .wait_while(lock(&self.next), |next| next.0 < part);
        let mut next = waiting.unwrap_or_else(PoisonError::into_inner);
        let (turn, start) = *next;
        let mut picks = Vec::new();
        let enter = |position, slot: usize| {
            self.holders[slot].store(position, Relaxed);
            picks.push(Pick {
                row: (position - start) as u32,
                slot: slot as u32,
                position,
            });
        };
        reservoir::for_each_entry(start..start + rows, self.holders.len(), self.seed, enter);
        *next = (turn.saturating_add(1), start + rows);
        self.moved.notify_all();
        picks
    }
}

impl<'a> Draw<'a> {
    /// `sampled` says for each job, and then for the time column, whether its cells are kept.
    pub fn new(order: Order<'a>, sampled: impl Iterator<Item = bool>) -> Self {
        let slots = match &order {
            Order::Known { sampled, .. } => sampled.len(),
            Order::InTurn(turns) => turns.holders.len(),
        };
        let column = |is_sampled: bool| is_sampled.then(Mutex::default);
        Self {
            order,
            columns: sampled.map(column).collect(),
            slots,
        }
    }

    /// The sampled ones among `rows` rows that follow `before` others of their part, ascending.
    /// They are numbered from 0.
    pub fn picks(&self, part: Part, before: u64, rows: u64) -> Vec<Pick> {
        match &self.order {
            Order::Known { starts, sampled } => {
                let Some(start) = starts.get(&part).map(|start| start + before) else {
                    return Vec::new();
                };
                let slot_of = |position| sampled.partition_point(|&other| other < position);
                let pick = |slot: usize| Pick {
                    row: (sampled[slot] - start) as u32,
                    slot: slot as u32,
                    position: sampled[slot],
                };
                (slot_of(start)..slot_of(start + rows)).map(pick).collect()
            }
            Order::InTurn(turns) => {
                let picks = turns.take(part.1, rows);
                // Where the new row is null, the old row's cell must not stay.
                let replacing = picks.partition_point(|pick| pick.position < self.slots as u64);
                for job in 0..self.columns.len() {
                    self.keep(
                        job,
                        picks[replacing..].iter().map(|pick| (pick, Packed::NULL)),
                    );
                }
                picks
            }
        }
    }

    /// Lets go of the threads that wait for a failed part.
    pub fn give_up(&self) {
        if let Order::InTurn(turns) = &self.order {
            lock(&turns.next).0 = usize::MAX;
            turns.moved.notify_all();
        }
    }

    pub fn samples(&self, job: usize) -> bool {
        self.columns[job].is_some()
    }

    pub fn keep<'p>(&self, job: usize, cells: impl Iterator<Item = (&'p Pick, Packed)>) {
        let Some(column) = &self.columns[job] else {
            return;
        };
        let mut column = lock(column);
        for (pick, cell) in cells {
            let slot = pick.slot as usize;
            if column.is_empty() {
                column.resize(self.slots, Packed::NULL);
            }
            let is_held = match &self.order {
                Order::Known { .. } => true,
                Order::InTurn(turns) => turns.holders[slot].load(Relaxed) == pick.position,
            };
            if is_held {
                column[slot] = cell;
            }
        }
    }

    /// `times` has the time of every row of the batch.
    pub fn keep_times(&self, picks: &[Pick], times: &[i64]) {
        let time = |pick: &Pick| Some(Packed::time(*times.get(pick.row as usize)?));
        let cells = picks.iter().filter_map(|pick| Some((pick, time(pick)?)));
        self.keep(self.columns.len() - 1, cells);
    }

    /// Keeps the picked ones among `cells`, which a column of `batch` has in `rows`.
    pub fn keep_cells(
        &self,
        job: usize,
        picks: &[Pick],
        (batch, column): (&dyn Batch, usize),
        cells: Cells<'_>,
        rows: &[u32],
    ) {
        if !self.samples(job) {
            return;
        }
        let present = among(picks, rows);
        match cells {
            Cells::Numbers(numbers) => self.keep(
                job,
                present.map(|(pick, i)| (pick, Packed::number(numbers[i]))),
            ),
            Cells::Labels(labels) => self.keep(
                job,
                present.map(|(pick, i)| (pick, Packed::label(labels[i]))),
            ),
            Cells::Present(_) => {
                let (picks, rows): (Vec<_>, Vec<_>) =
                    present.map(|(pick, _)| (pick, pick.row)).unzip();
                let times = batch.dates(column, &rows).into_iter().map(Packed::time);
                self.keep(job, picks.into_iter().zip(times));
            }
        }
    }

    /// Reads and keeps the cells of picked rows that are not being counted.
    pub fn read_cells(
        &self,
        job: usize,
        picks: &[Pick],
        (batch, column): (&dyn Batch, usize),
        reading: &Reading,
    ) -> Result<(), Fault> {
        if picks.is_empty() || !self.samples(job) {
            return Ok(());
        }
        let rows: Vec<u32> = picks.iter().map(|pick| pick.row).collect();
        let read = batch.read(column, reading, &rows, &mut |cells, rows| {
            self.keep_cells(job, picks, (batch, column), cells, rows)
        });
        read.map_err(|misfit| match misfit {
            Misfit::Fault(fault) => fault,
            Misfit::Found(_) => "it changed while it was being read".into(),
        })
    }

    /// The cells of each sampled column, in the source's order.
    pub fn finish(self) -> impl Iterator<Item = Option<Vec<Packed>>> + use<> {
        let mut slots = self.slots;
        let mut order = None;
        if let Order::InTurn(turns) = self.order {
            let holders = turns.holders.into_iter().map(AtomicU64::into_inner);
            let mut held: Vec<_> = holders
                .zip(0_usize..)
                .filter(|held| held.0 != u64::MAX)
                .collect();
            held.sort_unstable();
            slots = held.len();
            order = Some(held);
        }
        let in_order = move |cells: Vec<Packed>| match &order {
            _ if cells.is_empty() => vec![Packed::NULL; slots],
            Some(held) => held.iter().map(|&(_, slot)| cells[slot]).collect(),
            None => cells,
        };
        let unlock = |column: Mutex<_>| column.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.columns
            .into_iter()
            .map(move |column| column.map(unlock).map(&in_order))
    }
}

/// The picks that are among the ascending `rows`, each with its index there.
fn among<'p>(picks: &'p [Pick], rows: &[u32]) -> impl Iterator<Item = (&'p Pick, usize)> {
    // A row's index is its number less the rows that are absent before it, which only grow.
    let mut absent = 0;
    picks.iter().filter_map(move |pick| {
        let mut after = ((pick.row + 1).saturating_sub(absent) as usize).min(rows.len());
        while after > 0 && rows[after - 1] > pick.row {
            after -= 1;
        }
        absent = pick.row + 1 - after as u32;
        (after > 0 && rows[after - 1] == pick.row).then(|| (pick, after - 1))
    })
}
