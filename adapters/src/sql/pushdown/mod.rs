//! Has a database count a table, so that only counts come back. Written once for every [`Dialect`].
//!
//! Each step is one scan for all columns: `survey` finds their kinds and ranges, `sample` their
//! quantiles, `count` counts every row on those, and with a time column `history` counts again by
//! period. Only names, as quoted identifiers, and numbers are ever written into a statement.

mod count;
mod dialect;
mod history;
mod sample;
mod survey;
mod tally;
mod time;

use serde_json::Value;

pub(super) use self::dialect::Dialect;
use self::time::TimeColumn;
use super::find_time_column;
use crate::error::Fault;
use crate::read::Field;
use crate::{Periods, Profile, Request, Timeline};

pub(super) type Each<'a> = &'a mut (dyn FnMut(Row) -> Result<(), Fault> + Send);

pub(super) trait Session: Send {
    const DIALECT: Dialect;

    /// The table's name as SQL, and its columns.
    fn describe(
        &mut self,
        table: &[String],
    ) -> impl Future<Output = Result<(String, Vec<SqlColumn>), Fault>> + Send;

    /// Passes on each row as it arrives.
    fn query(
        &mut self,
        sql: String,
        each: Each<'_>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    fn close(self) -> impl Future<Output = ()> + Send;
}

pub(super) struct SqlColumn {
    pub name: String,
    pub declared: String,
    /// The column as an expression.
    pub value: String,
    pub kind: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Number,
    /// Labels, or dates kept as text.
    Text,
    /// Labels of another type, such as booleans.
    Label,
    /// A date or a timestamp.
    Instant,
    /// A time of day.
    Clock,
    Skipped(&'static str),
}

impl Type {
    pub const NESTED: Self = Self::Skipped(Field::LIST);
    pub const OTHER: Self = Self::Skipped("its type is not counted in SQL; cast it in a view");
}

/// Numbers may arrive as text.
pub(super) struct Row(pub Vec<Value>);

impl Row {
    fn text(&self, i: usize) -> Option<&str> {
        self.0.get(i)?.as_str()
    }

    fn number(&self, i: usize) -> Option<f64> {
        self.0
            .get(i)?
            .as_f64()
            .or_else(|| self.text(i)?.parse().ok())
    }

    fn count(&self, i: usize) -> Result<u64, Fault> {
        self.number(i)
            .map(|count| count as u64)
            .ok_or_else(|| "the answer lacks a count".into())
    }
}

/// The rows that are to be counted, and the session that counts them.
struct Scan<S> {
    session: S,
    table: String,
    /// A condition that keeps the rows in range.
    filter: String,
}

impl<S: Session> Scan<S> {
    /// A relation with these `expression AS name` columns, for the rows that also meet `condition`.
    fn rows(&self, inputs: &[String], condition: &str) -> String {
        let (inputs, Self { table, filter, .. }) = (inputs.join(", "), self);
        format!(
            "(SELECT {inputs} FROM {table} WHERE {filter} AND {condition}{}) AS t",
            S::DIALECT.evaluate_once()
        )
    }

    async fn first_row(&mut self, sql: String) -> Result<Row, Fault> {
        let mut first = None;
        self.session
            .query(sql, &mut |row| {
                first.get_or_insert(row);
                Ok(())
            })
            .await?;
        Ok(first.unwrap_or(Row(Vec::new())))
    }
}

async fn start<S: Session>(
    mut session: S,
    table: &[String],
) -> Result<(Scan<S>, Vec<SqlColumn>), Fault> {
    let (table, columns) = session.describe(table).await?;
    Ok((
        Scan {
            session,
            table,
            filter: "true".into(),
        },
        columns,
    ))
}

async fn time_column<S: Session>(
    scan: &mut Scan<S>,
    columns: &[SqlColumn],
    name: &str,
) -> Result<TimeColumn, Fault> {
    let position = find_time_column(columns.iter().map(|column| column.name.as_str()), name)?;
    TimeColumn::new(scan, &columns[position]).await
}

pub(super) async fn timeline(
    session: impl Session,
    table: &[String],
    column: &str,
) -> Result<Timeline, Fault> {
    let (mut scan, columns) = start(session, table).await?;
    let timeline = time_column(&mut scan, &columns, column)
        .await?
        .timeline(&mut scan)
        .await?;
    scan.session.close().await;
    Ok(timeline)
}

pub(super) async fn profile(
    session: impl Session,
    table: &[String],
    request: &Request,
) -> Result<Profile, Fault> {
    let (mut scan, mut columns) = start(session, table).await?;
    if columns
        .iter()
        .all(|column| matches!(column.kind, Type::Skipped(_)))
    {
        return Err("it has no column that this user may read and that can be counted".into());
    }
    let mut history = None;
    if let Some(name) = &request.time_column {
        let time = time_column(&mut scan, &columns, name).await?;
        if let Some(range) = request.range {
            scan.filter = time.within(range);
        }
        for column in columns.iter_mut().filter(|column| column.name == time.name) {
            (column.kind, column.value) = (Type::Instant, time.seconds.clone());
        }
        history = Periods::new(&time.name, &time.timeline(&mut scan).await?)
            .map(|periods| (periods, time));
    }
    let mut plans = survey::survey(&mut scan, &columns, request.against.as_deref()).await?;
    sample::refine(&mut scan, &mut plans).await?;
    let (rows, mut counted) = count::count(&mut scan, &plans).await?;
    if let Some((periods, time)) = &history {
        history::add(&mut scan, &plans, &mut counted, periods, time).await?;
    }
    scan.session.close().await;
    let columns = counted.into_iter().map(|counted| counted.column).collect();
    Ok(Profile {
        periods: history.map(|(periods, _)| periods),
        ..Profile::new(rows, columns)
    })
}
