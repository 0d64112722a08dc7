//! Counts a table into a profile, in as few passes as its data allows.
//!
//! Buckets are guessed from the first rows and all rows are counted exactly. The counts themselves
//! show whether the guess was good. A column for which it was not, such as a sorted one, is
//! previewed evenly and counted again; so is one that turns out to be of another kind. Rows are
//! picked by their number, so the result depends on neither the threads nor where files or pages
//! end.

mod clock;
mod column;
mod counter;
mod draw;
mod history;
mod labels;
mod locator;
mod pass;
mod preview;
mod queue;
mod retries;
mod sampler;
mod scan;
mod stream;
mod survey;
mod tally;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use self::column::ColumnState;
use self::counter::Counter;
use self::history::PeriodCounter;
use self::pass::{Job, Totals};
use self::retries::with_scan;
use self::sampler::Sampler;
use self::scan::Scan;
use self::stream::Stream;
use crate::profile::is_row_index;
use crate::read::{DataFile, Field, SkippedLines};
use crate::{
    Error, LeftOut, Periods, Profile, ReadAs, Request, RowBatch, Sample, Sampling, Table, Timeline,
};

/// Columns counted at a time in a columnar file, which keeps memory flat in a wide one.
const COLUMNS_PER_PASS: usize = 128;
/// Period counts that one thread holds at a time.
const PERIOD_COUNTS_PER_PASS: usize = 4 << 20;

impl Table {
    pub fn timeline(&self, time_column: &str) -> Result<Timeline, Error> {
        let request = Request {
            time_column: Some(time_column.to_owned()),
            ..Request::default()
        };
        with_scan(self, &request, |scan| {
            let (totals, _) = pass::count(scan, &[], None, None)?;
            scan.time_field(&totals.fields)?;
            Ok(totals.clock.timeline())
        })
    }

    pub fn profile(&self, request: &Request) -> Result<Profile, Error> {
        Ok(self.counts(request, None)?.0)
    }

    /// The profile, and a sample that is empty unless `sampling` is given.
    pub fn counts(
        &self,
        request: &Request,
        sampling: Option<&Sampling>,
    ) -> Result<(Profile, Sample), Error> {
        let baseline = request.against.as_deref();
        with_scan(self, request, |scan| count(scan, baseline, sampling, None))
    }

    /// The sample alone. Its columns are still counted, since a column's kind rests on every cell.
    pub fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error> {
        let baseline = request.against.as_deref();
        let work = |scan: &Scan| count(scan, baseline, Some(sampling), Some(sampling));
        Ok(with_scan(self, request, work)?.1)
    }

    /// Calls `each` from any thread.
    pub fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        each: &(dyn Fn(RowBatch) + Sync),
    ) -> Result<(), Error> {
        let stream = Stream {
            columns,
            each,
            sent: Default::default(),
        };
        with_scan(self, request, |scan| stream.run(scan))
    }
}

/// With `only`, nothing is counted but the columns that it names, and those not by period.
fn count(
    scan: &Scan,
    baseline: Option<&Profile>,
    sampling: Option<&Sampling>,
    only: Option<&Sampling>,
) -> Result<(Profile, Sample), Error> {
    let mut sampler = Sampler::new(sampling);
    let has_history = only.is_none() && !sampling.is_some_and(|own| own.replaces_history);
    let (mut columns, totals) = count_columns(scan, baseline, only, has_history, &mut sampler)?;
    if columns.is_empty() {
        return Err(Error::unreadable(&scan.table.name, "it is empty"));
    }
    let time = scan.time_field(&totals.fields)?;
    let timeline = totals.clock.timeline();
    let periods = time.and_then(|field| Periods::new(&field.name, &timeline));
    let is_time = |column: &&mut ColumnState| time.is_some_and(|time| time.key == column.field.key);
    if let Some(column) = columns.iter_mut().find(is_time) {
        column.is_the_time_column(totals.rows - timeline.nulls, periods.as_ref());
    }
    if let Some(periods) = periods.as_ref().filter(|_| has_history) {
        count_periods(scan, &mut columns, periods, &mut sampler)?;
    }
    sampler.complete(scan, &columns)?;
    let mut columns: HashMap<_, _> = columns
        .into_iter()
        .map(|column| (column.field.key.clone(), column))
        .collect();
    let mut finish = |field: &Field| columns.remove(&field.key)?.finish(field, totals.rows);
    let finished = totals
        .fields
        .iter()
        .filter_map(|field| Some((field, finish(field)?)));
    let mut finished: Vec<_> = finished.collect();
    let numbering = numbering(baseline, &totals.fields);
    for (field, column) in &mut finished {
        if let Some(name) = numbering.get(&field.key) {
            column.name.clone_from(name);
        }
    }
    let sample = sampler.finish(&finished, time);
    let columns = finished.into_iter().map(|(_, column)| column).collect();
    let profile = Profile {
        periods,
        omits_nulls: scan.table.files.iter().any(DataFile::omits_nulls),
        left_out: left_out(scan, totals.skipped),
        ..Profile::new(totals.rows, columns)
    };
    Ok((profile, sample))
}

fn left_out(scan: &Scan, skipped: SkippedLines) -> LeftOut {
    let note = |count: u64, what: &str| match count {
        0 => None,
        1 => Some(format!("left out 1 line {what}")),
        _ => Some(format!("left out {count} lines {what}")),
    };
    let lines = [
        note(skipped.empty, "without any value"),
        note(
            skipped.other,
            "taken for a title, units, a total or a repeat of the header",
        ),
    ];
    LeftOut {
        empty_rows: if scan.has_range() { 0 } else { skipped.empty },
        notes: scan
            .table
            .notes
            .iter()
            .cloned()
            .chain(lines.into_iter().flatten())
            .collect(),
    }
}

/// Against a baseline that had no header, columns pair up by position: its name for each field.
fn numbering(baseline: Option<&Profile>, fields: &[Field]) -> HashMap<String, String> {
    let names = baseline
        .into_iter()
        .flat_map(Profile::positional_names)
        .map(str::to_owned);
    let fields = fields.iter().filter(|field| !is_row_index(&field.name));
    fields.map(|field| field.key.clone()).zip(names).collect()
}

fn count_columns<'a>(
    scan: &Scan,
    baseline: Option<&'a Profile>,
    only: Option<&Sampling>,
    has_history: bool,
    sampler: &mut Sampler,
) -> Result<(Vec<ColumnState<'a>>, Totals), Error> {
    let mut columns: Vec<ColumnState> = Vec::new();
    let mut known = HashSet::default();
    let by_name = baseline.map(Profile::by_name);
    let before = |name: &str| by_name.as_ref()?(name);
    let mut adopt = |columns: &mut Vec<_>, fields: &[Field]| {
        let time = scan.time_field(fields).ok().flatten();
        let numbering = numbering(baseline, fields);
        for field in fields
            .iter()
            .filter(|field| known.insert(field.key.clone()))
        {
            let is_time = time.is_some_and(|time| time.key == field.key);
            let name = numbering.get(&field.key).unwrap_or(&field.name);
            let mut column = ColumnState::new(field, before(name), is_time);
            column.is_json = scan.table.files[0].omits_nulls();
            if only.is_some_and(|only| !only.includes(&field.name)) {
                column.leave_out();
            }
            columns.push(column);
        }
    };
    let first_fields = survey::first_fields(scan)?;
    adopt(&mut columns, &first_fields);
    sampler.fit(&first_fields);
    // The pass that counts by period reads whole rows anyway, and knows their positions.
    let samples_later = scan.time_column.is_some() && has_history;
    if !samples_later {
        sampler.count_parts(scan)?;
    }
    let width = match scan.table.files[0].is_columnar() {
        true => COLUMNS_PER_PASS,
        false => usize::MAX,
    };
    loop {
        let open = columns.iter_mut().filter(|column| !column.is_counted());
        let mut open: Vec<_> = open.take(width).collect();
        let counters = survey::counters(scan, &mut open)?;
        let jobs = open.iter().zip(&counters);
        let jobs: Vec<_> = jobs
            .map(|(column, counter)| Job::new(column, counter))
            .collect();
        let (totals, tallies) = match samples_later {
            true => sampler.pass_without_sample(scan, &jobs)?,
            false => sampler.pass(scan, &jobs, None)?,
        };
        let results = open.into_par_iter().zip(counters).zip(tallies);
        results.for_each(|((column, counter), tally)| column.record(counter, tally));
        // Later files, and later lines of JSON, may have columns that the first did not.
        adopt(&mut columns, &totals.fields);
        sampler.fit(&totals.fields);
        if columns.iter().all(ColumnState::is_counted) {
            return Ok((columns, totals));
        }
    }
}

fn count_periods(
    scan: &Scan,
    columns: &mut [ColumnState],
    periods: &Periods,
    sampler: &mut Sampler,
) -> Result<(), Error> {
    let mut waiting = columns.iter_mut().filter_map(|column| {
        let counter = PeriodCounter::new(column.values()?, column.baseline, periods.starts.len())?;
        Some((column, Counter::Periods(counter)))
    });
    loop {
        let mut group = Vec::new();
        let mut size = 0;
        while size < PERIOD_COUNTS_PER_PASS
            && let Some((column, counter)) = waiting.next()
        {
            size += counter.size();
            group.push((column, counter));
        }
        if group.is_empty() {
            return Ok(());
        }
        let jobs: Vec<_> = group
            .iter()
            .map(|(column, counter)| Job::new(column, counter))
            .collect();
        let (_, tallies) = sampler.pass(scan, &jobs, Some(periods))?;
        for ((column, counter), tally) in group.into_iter().zip(tallies) {
            if let Counter::Periods(counter) = counter {
                let history = tally
                    .ok()
                    .and_then(|tally| counter.finish(&tally.counts, periods));
                column.history = Some(history.ok_or_else(|| scan.changed())?);
            }
        }
    }
}
