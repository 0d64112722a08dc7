//! What a server must offer to be counted in, and the table that is open in it.

use serde_json::Value;

use super::dialect::Dialect;
use crate::error::Fault;

pub(crate) type EachRow<'a> = &'a mut (dyn FnMut(Row) -> Result<(), Fault> + Send);

pub(crate) trait Session: Send {
    /// Whether [`Self::version`] is worth a connection.
    const HAS_VERSIONS: bool = false;

    /// Text that changes when the table is written, found without reading it. `table` is SQL.
    fn version(
        &mut self,
        _table: &str,
    ) -> impl Future<Output = Result<Option<String>, Fault>> + Send {
        async { Ok(None) }
    }

    fn dialect(&self) -> &'static Dialect;

    /// The table's name as SQL, and its columns.
    fn describe(
        &mut self,
        table: &[String],
    ) -> impl Future<Output = Result<(String, Vec<SqlColumn>), Fault>> + Send;

    /// Passes on each row as it arrives.
    fn query(
        &mut self,
        sql: String,
        each: EachRow<'_>,
    ) -> impl Future<Output = Result<(), Fault>> + Send;

    fn close(self) -> impl Future<Output = ()> + Send;
}

#[derive(Clone)]
pub(crate) struct SqlColumn {
    pub name: String,
    pub declared: String,
    /// The column as an expression.
    pub value: String,
    pub kind: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Number,
    /// Labels, or dates kept as text.
    Text,
    /// Labels of another type, such as booleans.
    Label,
    /// A date or a timestamp.
    Instant,
    /// The time column, whose expression gives seconds since 1970.
    Seconds,
    /// A time of day.
    Clock,
    /// Lists, maps and JSON.
    Nested,
    Skipped(&'static str),
}

impl Type {
    pub const OTHER: Self = Self::Skipped("its type is not counted in SQL; cast it in a view");
}

/// Numbers may arrive as text.
pub(crate) struct Row(pub Vec<Value>);

impl Row {
    pub(super) fn text(&self, i: usize) -> Option<&str> {
        self.0.get(i)?.as_str()
    }

    pub(super) fn number(&self, i: usize) -> Option<f64> {
        self.0
            .get(i)?
            .as_f64()
            .or_else(|| self.text(i)?.parse().ok())
    }

    pub(super) fn count(&self, i: usize) -> Result<u64, Fault> {
        self.number(i)
            .map(|count| count as u64)
            .ok_or_else(|| "the answer lacks a count".into())
    }
}

/// The rows that are to be read, and the session that reads them.
pub(crate) struct Scan<S> {
    pub(super) session: S,
    pub(super) dialect: &'static Dialect,
    /// The source's name, for messages.
    pub(super) name: String,
    /// The table's name as SQL.
    pub(super) table: String,
    pub(super) columns: Vec<SqlColumn>,
    /// A condition that keeps the rows in range.
    pub(super) filter: String,
}

impl<S: Session> Scan<S> {
    /// `name` is the source's, for messages.
    pub async fn start(mut session: S, name: String, table: &[String]) -> Result<Self, Fault> {
        let (table, columns) = session.describe(table).await?;
        Ok(Self {
            dialect: session.dialect(),
            session,
            name,
            table,
            columns,
            filter: "true".into(),
        })
    }

    pub(super) async fn query(&mut self, sql: String, each: EachRow<'_>) -> Result<(), Fault> {
        tracing::info!(target: crate::SQL_LOG, "{}: {sql}", self.name);
        self.session.query(sql, each).await
    }

    pub fn column_count(&self) -> usize {
        self.columns.len()
    }

    pub async fn close(self) {
        self.session.close().await;
    }

    pub(super) async fn count_rows(&mut self) -> Result<u64, Fault> {
        let sql = format!("SELECT count(*) FROM {} WHERE {}", self.table, self.filter);
        self.first_row(sql).await?.count(0)
    }

    /// A relation with these `expression AS name` columns, for the rows that also meet `condition`.
    pub(super) fn rows(&self, inputs: &[String], condition: &str) -> String {
        let inputs = inputs.join(", ");
        let Self { table, filter, .. } = self;
        format!(
            "(SELECT {inputs} FROM {table} WHERE {filter} AND {condition}{}) AS t",
            self.dialect.evaluate_once
        )
    }

    pub(super) async fn first_row(&mut self, sql: String) -> Result<Row, Fault> {
        let mut first = None;
        self.query(sql, &mut |row| {
            first.get_or_insert(row);
            Ok(())
        })
        .await?;
        Ok(first.unwrap_or(Row(Vec::new())))
    }
}
