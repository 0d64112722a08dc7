//! One pass over every row, on all threads. Each keeps tallies of its own, which are added up.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

use super::clock::{Calendar, Clock};
use super::column::ColumnState;
use super::rows::{Routes, Scan, kept_rows};
use super::tally::{Counter, Tally};
use crate::error::{Fault, decoding};
use crate::limits::check_columns;
use crate::read::{
    Batch, Cells, DataFile, Field, Kind, Layout, Misfit, Piece, Pieces, Reading, Sink, Want,
};
use crate::{Error, Periods};

pub(super) struct Job<'a> {
    key: &'a str,
    reading: Reading<'a>,
    counter: &'a Counter,
}

impl<'a> Job<'a> {
    pub fn new(column: &'a ColumnState, counter: &'a Counter) -> Self {
        Self {
            key: &column.field.key,
            reading: column.reading,
            counter,
        }
    }
}

pub(super) struct Totals {
    pub rows: u64,
    pub clock: Clock,
    /// Every column met, in order of first appearance.
    pub fields: Vec<Field>,
}

/// A job's counts, or the kind of a cell that did not fit it.
type Outcome = Result<Tally, Kind>;

pub(super) fn count(
    scan: &Scan,
    jobs: &[Job],
    periods: Option<&Periods>,
) -> Result<(Totals, Vec<Outcome>), Error> {
    let layout = if periods.is_some() {
        Layout::WithTime
    } else {
        Layout::Any
    };
    let want = scan.want(jobs.iter().map(|job| (job.key, job.reading)), layout);
    let calendar = periods.map(Calendar::new);
    let files = scan
        .files()
        .map(|file| (file, Mutex::new(Progress::Unopened)))
        .collect();
    let queue = Queue {
        files,
        want: &want,
        next: AtomicUsize::new(0),
        failed: AtomicBool::new(false),
    };
    let work = |_| {
        let mut worker = Worker {
            scan,
            want: &want,
            jobs,
            calendar: calendar.as_ref(),
            file: &scan.table.files[0],
            place: (0, 0),
            routes: Routes::default(),
            found: Found::new(jobs.len()),
        };
        let done = queue.drain(&mut worker);
        queue.failed.fetch_or(done.is_err(), Relaxed);
        done.map(|()| worker.found)
    };
    let threads = (0..rayon::current_num_threads())
        .into_par_iter()
        .with_max_len(1);
    let found = threads
        .map(work)
        .try_reduce(|| Found::new(jobs.len()), |a, b| Ok(a.merge(b)))?;
    let mut fields: Vec<_> = found.fields.into_values().collect();
    fields.sort_unstable_by_key(|&(place, _)| place);
    let totals = Totals {
        rows: found.rows,
        clock: found.clock,
        fields: fields.into_iter().map(|(_, f)| f).collect(),
    };
    let tallies = found.tallies.into_iter().zip(jobs);
    Ok((
        totals,
        tallies
            .map(|(tally, job)| tally.unwrap_or_else(|| Ok(job.counter.tally())))
            .collect(),
    ))
}

/// Hands out pieces. A thread keeps to a file of its own while unopened ones remain, so that
/// compressed files unpack side by side; after that it helps with the others' files.
struct Queue<'a> {
    files: Vec<(&'a DataFile, Mutex<Progress<'a>>)>,
    want: &'a Want<'a>,
    next: AtomicUsize,
    failed: AtomicBool,
}

enum Progress<'a> {
    Unopened,
    /// With the number of pieces handed out.
    Open(Pieces<'a>, usize),
    Finished,
}

impl<'a> Queue<'a> {
    fn drain(&self, worker: &mut Worker<'a>) -> Result<(), Error> {
        let own = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed))
            .take_while(|&i| i < self.files.len());
        for i in own.chain(0..self.files.len()) {
            worker.file = self.files[i].0;
            decoding(worker.file.name(), || {
                while let Some((piece, number)) = self.take(i)? {
                    worker.place = (i, number);
                    piece(worker)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn take(&self, i: usize) -> Result<Option<(Piece<'a>, usize)>, Fault> {
        let (file, progress) = &self.files[i];
        let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
        // Left finished unless a piece comes out, so that nobody reads on after a failure.
        let (mut pieces, number) = match std::mem::replace(&mut *progress, Progress::Finished) {
            _ if self.failed.load(Relaxed) => return Ok(None),
            Progress::Finished => return Ok(None),
            Progress::Unopened => (file.pieces(self.want)?, 0),
            Progress::Open(pieces, number) => (pieces, number),
        };
        let Some(piece) = pieces.next().transpose()? else {
            return Ok(None);
        };
        *progress = Progress::Open(pieces, number + 1);
        Ok(Some((piece, number)))
    }
}

/// A file, a piece of it and a position in that.
type Place = (usize, usize, usize);

struct Found {
    rows: u64,
    clock: Clock,
    fields: HashMap<String, (Place, Field)>,
    tallies: Vec<Option<Outcome>>,
}

impl Found {
    fn new(jobs: usize) -> Self {
        Self {
            rows: 0,
            clock: Clock::default(),
            fields: HashMap::default(),
            tallies: (0..jobs).map(|_| None).collect(),
        }
    }

    fn note(&mut self, place: Place, field: &Field) {
        let Some((first, known)) = self.fields.get_mut(&field.key) else {
            self.fields
                .insert(field.key.clone(), (place, field.clone()));
            return;
        };
        // A column that is null here may hold lists or objects elsewhere.
        let skipped = [known.skipped, field.skipped].into_iter().flatten().min();
        if place < *first {
            (*first, *known) = (place, field.clone());
        }
        known.skipped = skipped;
    }

    fn merge(mut self, other: Self) -> Self {
        self.rows += other.rows;
        self.clock.merge(other.clock);
        other
            .fields
            .values()
            .for_each(|(place, field)| self.note(*place, field));
        for (mine, theirs) in self.tallies.iter_mut().zip(other.tallies) {
            *mine = match (mine.take(), theirs) {
                (Some(Ok(a)), Some(Ok(b))) => Some(Ok(a.merge(b))),
                (Some(Err(kind)), _) | (_, Some(Err(kind))) => Some(Err(kind)),
                (only, None) | (None, only) => only,
            };
        }
        self
    }
}

struct Worker<'a> {
    scan: &'a Scan<'a>,
    want: &'a Want<'a>,
    jobs: &'a [Job<'a>],
    /// Present when periods are being counted.
    calendar: Option<&'a Calendar>,
    file: &'a DataFile,
    place: (usize, usize),
    routes: Routes,
    found: Found,
}

impl Sink for Worker<'_> {
    fn batch(&mut self, batch: &dyn Batch, new: bool) -> Result<bool, Fault> {
        let batches = [batch, &self.file.partition.repeated(batch.rows())];
        if self.routes.update(batches, self.want) || self.place.1 == 0 {
            for (position, field) in batches
                .iter()
                .flat_map(|batch| &batch.header().fields)
                .enumerate()
            {
                self.found
                    .note((self.place.0, self.place.1, position), field);
            }
        }
        check_columns(self.found.fields.len())?;
        let times = self.routes.times(batches, self.scan, self.want)?;
        let mut kept = kept_rows(batch.rows(), &times, self.want);
        if new {
            self.found.rows += kept.len() as u64;
        }
        let periods = match self.calendar {
            Some(calendar) => calendar.period_of_each(&times, &mut kept),
            None if new && !times.is_empty() => {
                self.found
                    .clock
                    .add(kept.iter().map(|&row| times[row as usize]));
                Vec::new()
            }
            None => Vec::new(),
        };
        for &(part, column, index) in self
            .routes
            .jobs
            .iter()
            .filter(|&&(part, ..)| part == 0 || new)
        {
            let (job, slot) = (&self.jobs[index], &mut self.found.tallies[index]);
            if matches!(slot, Some(Err(_))) {
                continue;
            }
            let read = batches[part].read(column, &job.reading, &kept, &mut |cells, rows| {
                if let Ok(tally) = slot.get_or_insert_with(|| Ok(job.counter.tally())) {
                    job.counter.add_rows(tally, cells, rows, &periods);
                }
            });
            match read {
                Ok(()) => {}
                Err(Misfit::Found(kind)) => *slot = Some(Err(kind)),
                Err(Misfit::Fault(fault)) => return Err(fault),
            }
        }
        Ok(true)
    }

    fn cells(&mut self, job: usize, cells: Cells<'_>, weights: Option<&[u32]>) {
        let counter = self.jobs[job].counter;
        if let Ok(tally) = self.found.tallies[job].get_or_insert_with(|| Ok(counter.tally())) {
            counter.add(tally, cells, weights);
        }
    }
}
