//! One pass over every row, on all threads. Each keeps tallies of its own, which are added up.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::clock::{Calendar, Clock};
use super::column::ColumnState;
use super::counter::Counter;
use super::draw::{Draw, Pick};
use super::queue::{self, Part, Worker};
use super::scan::{Routes, Scan, kept_rows};
use super::tally::Tally;
use crate::background::check_wanted;
use crate::error::Fault;
use crate::limits::check_columns;
use crate::read::{
    Batch, Cells, DataFile, Field, Kind, Layout, Misfit, NO_TIME, Reading, Sink, SkippedLines, Want,
};
use crate::rows::Packed;
use crate::{Error, Periods};

pub(super) struct Job<'a> {
    pub field: &'a Field,
    reading: Reading<'a>,
    /// `None` reads the sampled rows alone.
    counter: Option<&'a Counter>,
}

impl<'a> Job<'a> {
    pub fn new(column: &'a ColumnState, counter: &'a Counter) -> Self {
        Self {
            counter: Some(counter),
            ..Self::sample_only(column)
        }
    }

    /// Lists and maps have no place in a sample.
    pub fn has_values(&self) -> bool {
        self.reading.kind != Kind::Nested
    }

    pub fn sample_only(column: &'a ColumnState) -> Self {
        Self {
            field: &column.field,
            reading: column.reading,
            counter: None,
        }
    }
}

pub(super) struct Totals {
    pub rows: u64,
    /// The rows in range of each part.
    pub parts: BTreeMap<Part, u64>,
    pub clock: Clock,
    pub skipped: SkippedLines,
    /// Every column met, in order of first appearance.
    pub fields: Vec<Field>,
}

/// A job's counts, or the kind of a cell that did not fit it.
pub(super) type Outcome = Result<Tally, Kind>;

/// Returns an outcome for each job that has a counter.
pub(super) fn count(
    scan: &Scan,
    jobs: &[Job],
    periods: Option<&Periods>,
    draw: Option<&Draw>,
) -> Result<(Totals, Vec<Outcome>), Error> {
    let layout = match periods.is_none() && jobs.iter().all(|job| job.counter.is_some()) {
        true => Layout::Any,
        false => Layout::WithTime,
    };
    let columns = jobs.iter().map(|job| (job.field.key.as_str(), job.reading));
    let want = Want {
        is_sampled: draw.is_some(),
        ..scan.want(columns, layout)
    };
    let calendar = periods.map(Calendar::new);
    let workers = queue::read_all(scan, &want, || Counting {
        scan,
        want: &want,
        jobs,
        calendar: calendar.as_ref(),
        draw,
        file: &scan.table.files[0],
        part: (0, 0),
        rows_before: 0,
        picks: Vec::new(),
        routes: Routes::default(),
        found: Found::new(jobs.len()),
    })?;
    let found = workers.into_iter().map(|worker| worker.found);
    let found = found.fold(Found::new(jobs.len()), Found::merge);
    let mut fields: Vec<_> = found.fields.into_values().collect();
    fields.sort_unstable_by_key(|&(place, _)| place);
    let totals = Totals {
        rows: found.parts.values().sum(),
        parts: found.parts,
        clock: found.clock,
        skipped: found.skipped,
        fields: fields.into_iter().map(|(_, field)| field).collect(),
    };
    let outcome = |(tally, job): (Option<Outcome>, &Job)| {
        let counter = job.counter?;
        Some(tally.unwrap_or_else(|| Ok(counter.tally())))
    };
    let outcomes = found.tallies.into_iter().zip(jobs).filter_map(outcome);
    Ok((totals, outcomes.collect()))
}

/// A part, and a column's position in it.
type Place = (Part, usize);

struct Found {
    parts: BTreeMap<Part, u64>,
    clock: Clock,
    skipped: SkippedLines,
    fields: HashMap<String, (Place, Field)>,
    tallies: Vec<Option<Outcome>>,
}

impl Found {
    fn new(jobs: usize) -> Self {
        Self {
            parts: BTreeMap::new(),
            clock: Clock::default(),
            skipped: SkippedLines::default(),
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
        // A column that is null here may hold objects elsewhere.
        let skipped = [known.skipped, field.skipped].into_iter().flatten().min();
        if place < *first {
            *first = place;
            *known = field.clone();
        }
        known.skipped = skipped;
    }

    fn merge(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        self.clock.merge(other.clock);
        self.skipped.add(other.skipped);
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

/// One thread's share of a pass.
struct Counting<'a> {
    scan: &'a Scan<'a>,
    want: &'a Want<'a>,
    jobs: &'a [Job<'a>],
    /// Present when periods are being counted.
    calendar: Option<&'a Calendar>,
    draw: Option<&'a Draw<'a>>,
    file: &'a DataFile,
    part: Part,
    /// The rows in range in this piece's earlier batches.
    rows_before: u64,
    /// The sampled rows of the batch or column chunk that is being read.
    picks: Vec<Pick>,
    routes: Routes,
    found: Found,
}

impl<'a> Worker<'a> for Counting<'a> {
    fn start(&mut self, file: &'a DataFile, part: Part) {
        self.file = file;
        self.part = part;
        self.rows_before = 0;
    }

    fn give_up(&mut self) {
        self.draw.inspect(|draw| draw.give_up());
    }
}

impl Counting<'_> {
    fn note_columns(&mut self, batches: [&dyn Batch; 2]) -> Result<(), Fault> {
        let starts_file = self.part.1 == 0 && self.rows_before == 0;
        if self.routes.update(batches, self.want) || starts_file {
            let fields = batches.iter().flat_map(|batch| &batch.header().fields);
            for (position, field) in fields.enumerate() {
                self.found.note((self.part, position), field);
            }
        }
        Ok(check_columns(self.found.fields.len())?)
    }

    /// Finds the sampled ones among the `kept` rows of a batch.
    fn pick(&mut self, kept: &[u32]) {
        if let Some(draw) = self.draw {
            self.picks = draw.picks(self.part, self.rows_before, kept.len() as u64);
            for pick in &mut self.picks {
                pick.row = kept[pick.row as usize];
            }
        }
        self.rows_before += kept.len() as u64;
    }
}

impl Sink for Counting<'_> {
    fn batch(&mut self, batch: &dyn Batch, new: bool) -> Result<bool, Fault> {
        check_wanted()?;
        let batches = [batch, &self.file.partition.repeated(batch.rows())];
        self.note_columns(batches)?;
        let times = self.routes.times(batches, self.scan, self.want)?;
        let mut kept = kept_rows(batch.rows(), &times, self.want);
        self.pick(&kept);
        self.found.skipped.add(batch.skipped_lines());
        if new && !kept.is_empty() {
            *self.found.parts.entry(self.part).or_default() += kept.len() as u64;
            self.draw
                .inspect(|draw| draw.keep_times(&self.picks, &times));
        }
        // A row without a time is in no period, but may be in the sample.
        let mut timeless = Vec::new();
        let mut periods = Vec::new();
        if let Some(calendar) = self.calendar {
            periods = calendar.period_of_each(&times, &mut kept);
            timeless.extend(
                self.picks
                    .iter()
                    .filter(|pick| times[pick.row as usize] == NO_TIME),
            );
        } else if new && !times.is_empty() {
            self.found
                .clock
                .add(kept.iter().map(|&row| times[row as usize]));
        }
        let routes = self.routes.jobs.iter();
        for &(side, column, index) in routes.filter(|&&(side, ..)| side == 0 || new) {
            let job = &self.jobs[index];
            let outcome = &mut self.found.tallies[index];
            let origin = (batches[side], column);
            if let Some(draw) = self.draw {
                let uncounted = if job.counter.is_some() {
                    &timeless
                } else {
                    &self.picks
                };
                draw.read_cells(index, uncounted, origin, &job.reading)?;
            }
            let Some(counter) = job.counter.filter(|_| !matches!(outcome, Some(Err(_)))) else {
                continue;
            };
            let read = batches[side].read(column, &job.reading, &kept, &mut |cells, rows| {
                if let Ok(tally) = outcome.get_or_insert_with(|| Ok(counter.tally())) {
                    counter.add_rows(tally, cells, rows, &periods);
                }
                if let Some(draw) = self.draw {
                    draw.keep_cells(index, &self.picks, origin, cells, rows);
                }
            });
            match read {
                Ok(()) => {}
                Err(Misfit::Found(kind)) => *outcome = Some(Err(kind)),
                Err(Misfit::Fault(fault)) => return Err(fault),
            }
        }
        Ok(true)
    }

    fn cells(&mut self, job: usize, cells: Cells<'_>, weights: Option<&[u32]>) {
        if let Some(counter) = self.jobs[job].counter
            && let Ok(tally) = self.found.tallies[job].get_or_insert_with(|| Ok(counter.tally()))
        {
            counter.add(tally, cells, weights);
        }
    }

    fn sampled_rows(&mut self, job: usize, rows: u64) -> Vec<u32> {
        let draw = self.draw.filter(|draw| draw.samples(job));
        self.picks = draw.map_or(Vec::new(), |draw| draw.picks(self.part, 0, rows));
        self.picks.iter().map(|pick| pick.row).collect()
    }

    fn sampled_cells(&mut self, job: usize, cells: Vec<Packed>) {
        self.draw
            .inspect(|draw| draw.keep(job, self.picks.iter().zip(cells)));
    }
}
