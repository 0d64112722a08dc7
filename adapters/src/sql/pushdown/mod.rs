//! Has a database count a table, so that only counts and a sample come back. Written once for
//! every [`Dialect`].
//!
//! Each step is one scan for all columns: `survey` finds their kinds and ranges, `quantiles` their
//! quantiles, `count` counts every row on those, and with a time column `history` counts again by
//! period. `sample` draws whole rows. Only names, as quoted identifiers, and numbers are ever
//! written into a statement.

mod count;
mod dialect;
pub(crate) mod dialects;
mod history;
mod quantiles;
mod sample;
mod session;
mod stream;
mod survey;
mod tally;
mod time;
#[cfg(test)]
mod zetasql;

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::dialect::{Dialect, fill};
pub(crate) use self::session::{EachRow, Row, Scan, Session, SqlColumn, Type};
pub(crate) use self::stream::stream;
use self::time::TimeColumn;
use crate::error::Fault;
use crate::fingerprint::fingerprint;
use crate::{Periods, Profile, Request, Sample, Sampling, TimeRange, Timeline};

/// Changes when the table's rows or columns do.
pub(crate) async fn version(mut scan: Scan<impl Session>) -> Result<Option<String>, Fault> {
    let writes = scan.session.version(&scan.table).await?;
    scan.session.close().await;
    let columns = scan.columns.into_iter().map(|column| {
        let is_read = !matches!(column.kind, Type::Skipped(_));
        format!("{} {} {is_read}", column.name, column.declared)
    });
    Ok(writes.map(|writes| fingerprint(columns.chain([writes]))))
}

/// Of the rows from `since` on, or else of all.
pub(crate) async fn timeline(
    mut scan: Scan<impl Session>,
    column: &str,
    since: Option<Timestamp>,
) -> Result<Timeline, Fault> {
    const CENTURY: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);
    let time = TimeColumn::named(&mut scan, column).await?;
    if let Some(start) = since {
        let end = start.checked_add(CENTURY).unwrap_or(start);
        scan.filter = time.within(TimeRange { start, end });
    }
    let timeline = time.timeline(&mut scan).await?;
    scan.session.close().await;
    Ok(timeline)
}

pub(crate) async fn counts<S: Session>(
    mut scan: Scan<S>,
    request: &Request,
    sampling: Option<&Sampling>,
) -> Result<(Profile, Sample), Fault> {
    let is_skipped = |column: &SqlColumn| matches!(column.kind, Type::Skipped(_));
    if scan.columns.iter().all(is_skipped) {
        return Err("it has no column that this user may read and that can be counted".into());
    }
    let mut history = None;
    if let Some(time) = TimeColumn::apply(&mut scan, request).await? {
        let periods = Periods::new(&time.name, &time.timeline(&mut scan).await?);
        history = periods.map(|periods| (periods, time));
    }
    let mut columns = scan.columns.clone();
    survey::convert(scan.dialect, &mut columns, request.against.as_deref());
    let mut plans = survey::survey(&mut scan, &columns, request.against.as_deref()).await?;
    quantiles::refine(&mut scan, &mut plans).await?;
    let (rows, mut counted) = count::count(&mut scan, &plans).await?;
    let has_history = !sampling.is_some_and(|own| own.replaces_history);
    if let Some((periods, time)) = history.as_ref().filter(|_| has_history) {
        history::add(&mut scan, &plans, &mut counted, periods, time).await?;
    }
    let sample = match sampling {
        Some(sampling) => sample::draw(&mut scan, &plans, rows, sampling).await?,
        None => Sample::default(),
    };
    scan.session.close().await;
    let columns = counted.into_iter().map(|counted| counted.column).collect();
    let profile = Profile {
        periods: history.map(|(periods, _)| periods),
        ..Profile::new(rows, columns)
    };
    Ok((profile, sample))
}

pub(crate) async fn rows<S: Session>(
    mut scan: Scan<S>,
    request: &Request,
    sampling: &Sampling,
) -> Result<Sample, Fault> {
    TimeColumn::apply(&mut scan, request).await?;
    let mut columns = scan.columns.clone();
    survey::convert(scan.dialect, &mut columns, request.against.as_deref());
    columns.retain(|column| sample::is_wanted(column, sampling));
    let plans = survey::survey(&mut scan, &columns, request.against.as_deref()).await?;
    let rows = scan.count_rows().await?;
    let sample = sample::draw(&mut scan, &plans, rows, sampling).await?;
    scan.session.close().await;
    Ok(sample)
}
