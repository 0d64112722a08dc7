//! Warehouses, through their vendors' ADBC drivers, which are loaded when first needed.

mod columns;
mod connection;
mod driver;
mod fetched;
mod running;
mod urls;
mod vendors;

use std::fmt;
use std::time::Duration;

use self::connection::{Connection, Settings};
pub use self::running::{cancel_queries, first_query};
use self::urls::SetTimeout;
pub(super) use self::urls::{ADBC, BIGQUERY, DATABRICKS, DUCKDB, SNOWFLAKE};
use self::vendors::Vendor;
use crate::error::Fault;
use crate::read::json_value;
use crate::sql::database::Server;
use crate::sql::pushdown::{Dialect, EachRow, Row, Session, SqlColumn, fill};

#[derive(Clone)]
struct Warehouse {
    vendor: &'static Vendor,
    /// Its URL without credentials or options.
    name: String,
    settings: Settings,
    set_timeout: SetTimeout,
    /// The leading parts of a table's name, for one that leaves them out.
    defaults: Vec<String>,
    /// Whether `name` is that of one server, which bills for its work.
    is_remote: bool,
}

impl Server for Warehouse {
    type Session = WarehouseSession;

    fn is_billed(&self) -> bool {
        self.is_remote
    }

    fn qualified(&self, parts: Vec<String>) -> Result<Vec<String>, String> {
        let front = self.defaults.get(..3 - parts.len()).unwrap_or_default();
        Ok([front, &parts].concat())
    }

    async fn open(&self, timeout: Duration) -> Result<WarehouseSession, Fault> {
        // A second late, so that the caller's own timer gives the reason.
        let timeout = timeout + Duration::from_secs(1);
        let mut settings = self.settings.clone();
        (self.set_timeout)(&mut settings, timeout);
        let mut connection = Connection::open(&self.name, settings, self.is_remote).await?;
        let seconds = timeout.as_secs().to_string();
        for statement in self.vendor.setup {
            connection.ask(fill(statement, &[&seconds])).await?;
        }
        Ok(WarehouseSession {
            vendor: self.vendor,
            connection,
        })
    }
}

impl fmt::Display for Warehouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

struct WarehouseSession {
    vendor: &'static Vendor,
    connection: Connection,
}

impl Session for WarehouseSession {
    fn dialect(&self) -> &'static Dialect {
        self.vendor.dialect
    }

    async fn describe(&mut self, table: &[String]) -> Result<(String, Vec<SqlColumn>), Fault> {
        columns::describe(&mut self.connection, self.vendor, table).await
    }

    async fn query(&mut self, sql: String, each: EachRow<'_>) -> Result<(), Fault> {
        let mut answer = self.connection.query(sql)?;
        while let Some(batch) = answer.next().await? {
            for row in 0..batch.num_rows() {
                let cells = batch.columns().iter().map(|column| json_value(column, row));
                each(Row(cells.collect::<Result<_, _>>()?))?;
            }
        }
        Ok(())
    }

    async fn close(self) {
        self.connection.close().await;
    }
}
