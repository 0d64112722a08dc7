//! Counts a table into a profile, in as few passes as its data allows.
//!
//! Buckets are guessed from the first rows and all rows are counted exactly. The counts themselves
//! show whether the guess was good. A column for which it was not, such as a sorted one, is sampled
//! evenly and counted again; so is one that turns out to be of another kind. Samples are picked by
//! row number, so the result depends on neither the threads nor where files or pages end.

mod clock;
mod column;
mod history;
mod labels;
mod locator;
mod pass;
mod rows;
mod sample;
mod tally;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use self::column::ColumnState;
use self::history::PeriodCounter;
use self::pass::{Job, Totals};
use self::rows::Scan;
use self::tally::Counter;
use crate::profile::find_name;
use crate::read::{DataFile, DateOrder, Field};
use crate::{Error, Periods, Profile, Request, Table, Timeline};

/// Columns counted at a time in a columnar file, which keeps memory flat in a wide one.
const COLUMNS_PER_PASS: usize = 128;
/// Period counts that one thread holds at a time.
const PERIOD_COUNTS_PER_PASS: usize = 4 << 20;

pub(crate) fn timeline(table: &Table, time_column: &str) -> Result<Timeline, Error> {
    let request = Request {
        time_column: Some(time_column.to_owned()),
        ..Request::default()
    };
    in_either_date_order(table, &request, |scan| {
        let (totals, _) = pass::count(scan, &[], None)?;
        require_time_column(scan, &totals.fields)?;
        Ok(totals.clock.timeline())
    })
}

pub(crate) fn profile(table: &Table, request: &Request) -> Result<Profile, Error> {
    if request.range.is_some() && request.time_column.is_none() {
        return Err(Error::Invalid {
            name: table.name.clone(),
            cause: "a time range needs a time column".into(),
        });
    }
    in_either_date_order(table, request, |scan| {
        let (mut columns, totals) = count_columns(scan, request.against.as_deref())?;
        if columns.is_empty() {
            return Err(Error::unreadable(&table.name, "it is empty"));
        }
        let time = require_time_column(scan, &totals.fields)?;
        let timeline = totals.clock.timeline();
        let periods = time.and_then(|field| Periods::new(&field.name, &timeline));
        if let Some(column) =
            time.and_then(|field| columns.iter_mut().find(|c| c.field.key == field.key))
        {
            column.is_the_time_column(totals.rows - timeline.nulls, periods.as_ref());
        }
        if let Some(periods) = &periods {
            count_periods(scan, &mut columns, periods, totals.rows)?;
        }
        let mut columns: HashMap<_, _> = columns
            .into_iter()
            .map(|column| (column.field.key.clone(), column))
            .collect();
        let finish = |field: &Field| columns.remove(&field.key)?.finish(field, totals.rows);
        let columns = totals.fields.iter().filter_map(finish).collect();
        let omits_nulls = table.files.iter().any(DataFile::omits_nulls);
        Ok(Profile {
            periods,
            omits_nulls,
            ..Profile::new(totals.rows, columns)
        })
    })
}

/// `03/04/2024` has two readings. When such dates turn up, the one that fits every row is used.
fn in_either_date_order<T>(
    table: &Table,
    request: &Request,
    work: impl Fn(&Scan) -> Result<T, Error>,
) -> Result<T, Error> {
    let scan = |order| Scan::new(table, request.time_column.as_deref(), request.range, order);
    match work(&scan(DateOrder::Unknown)) {
        Err(ambiguous @ Error::AmbiguousDate { .. }) => {
            let fits = |order| pass::count(&scan(order), &[], None).map(drop);
            match (fits(DateOrder::DayFirst), fits(DateOrder::MonthFirst)) {
                (Ok(()), Ok(())) => Err(ambiguous),
                (Ok(()), Err(_)) => work(&scan(DateOrder::DayFirst)),
                (Err(_), Ok(())) => work(&scan(DateOrder::MonthFirst)),
                (Err(error), Err(_)) => Err(error),
            }
        }
        settled => settled,
    }
}

fn require_time_column<'a>(scan: &Scan, fields: &'a [Field]) -> Result<Option<&'a Field>, Error> {
    let Some(column) = scan.time_column else {
        return Ok(None);
    };
    let names = fields.iter().map(|field| field.name.as_str());
    let found = find_name(names.clone(), column.trim()).ok_or_else(|| Error::NoTimeColumn {
        name: scan.table.name.clone(),
        column: column.to_owned(),
        columns: names.take(50).map(str::to_owned).collect(),
    })?;
    Ok(Some(&fields[found]))
}

fn count_columns<'a>(
    scan: &Scan,
    baseline: Option<&'a Profile>,
) -> Result<(Vec<ColumnState<'a>>, Totals), Error> {
    let mut columns: Vec<ColumnState> = Vec::new();
    let mut known = HashSet::default();
    let by_name = baseline.map(Profile::by_name);
    let values = |name: &str| Some(&by_name.as_ref()?(name)?.values);
    let mut adopt = |columns: &mut Vec<_>, fields: &[Field]| {
        let time = require_time_column(scan, fields).ok().flatten();
        for field in fields
            .iter()
            .filter(|field| known.insert(field.key.clone()))
        {
            columns.push(ColumnState::new(
                field,
                values(&field.name),
                time.is_some_and(|time| time.key == field.key),
            ));
        }
    };
    adopt(&mut columns, &sample::first_fields(scan)?);
    let width = if scan.table.files[0].is_columnar() {
        COLUMNS_PER_PASS
    } else {
        usize::MAX
    };
    let mut rows = None;
    loop {
        let mut open: Vec<_> = columns
            .iter_mut()
            .filter(|column| !column.is_counted())
            .take(width)
            .collect();
        let counters = sample::counters(scan, &mut open)?;
        let jobs: Vec<_> = open
            .iter()
            .zip(&counters)
            .map(|(column, counter)| Job::new(column, counter))
            .collect();
        let (totals, tallies) = pass::count(scan, &jobs, None)?;
        same_rows(scan, *rows.get_or_insert(totals.rows), &totals)?;
        let results = open.into_par_iter().zip(counters).zip(tallies);
        results.for_each(|((column, counter), tally)| column.record(counter, tally));
        // Later files, and later lines of JSON, may have columns that the first did not.
        adopt(&mut columns, &totals.fields);
        if columns.iter().all(ColumnState::is_counted) {
            return Ok((columns, totals));
        }
    }
}

fn count_periods(
    scan: &Scan,
    columns: &mut [ColumnState],
    periods: &Periods,
    rows: u64,
) -> Result<(), Error> {
    let mut waiting = columns.iter_mut().filter_map(|column| {
        let counter = PeriodCounter::new(column.values()?, column.baseline, periods.starts.len())?;
        Some((column, Counter::Periods(counter)))
    });
    loop {
        let (mut group, mut size) = (Vec::new(), 0);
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
        let (totals, tallies) = pass::count(scan, &jobs, Some(periods))?;
        same_rows(scan, rows, &totals)?;
        for ((column, counter), tally) in group.into_iter().zip(tallies) {
            if let Counter::Periods(counter) = counter {
                let history = tally
                    .ok()
                    .and_then(|tally| counter.finish(&tally.counts, periods));
                column.history = Some(history.ok_or_else(|| changed(scan))?);
            }
        }
    }
}

fn same_rows(scan: &Scan, rows: u64, totals: &Totals) -> Result<(), Error> {
    if totals.rows == rows {
        Ok(())
    } else {
        Err(changed(scan))
    }
}

fn changed(scan: &Scan) -> Error {
    Error::unreadable(&scan.table.name, "it changed while it was being read")
}
