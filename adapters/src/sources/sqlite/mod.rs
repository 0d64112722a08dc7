//! A table or view in a SQLite file, whose rows are copied out and counted as a file's are.

mod copy;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs};

use async_trait::async_trait;
use rusqlite::{Connection, InterruptHandle, OpenFlags, OptionalExtension};

use self::copy::copy;
use crate::error::Fault;
use crate::fingerprint::{fingerprint, stamp};
use crate::reader::{Kind, Location, Origin, Reader, TableReader};
use crate::sql::names::TableName;
use crate::sql::options::{Options, decoded};
use crate::timeout::PATIENCE;
use crate::{Error, Request, Table, background};

pub(super) const KIND: Kind = Kind {
    name: "SQLite",
    schemes: &["sqlite"],
    parse,
};

fn parse(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (text, mut options) = Options::split(location.rest);
    if text.is_empty() {
        return Err("write it as sqlite://FILE?table=NAME".into());
    }
    let source = Sqlite {
        text: text.to_owned(),
        path: location.base.join(decoded(text)),
        table: TableName::new(&mut options)?,
        timeout: options.timeout()?,
    };
    options.finish()?;
    Ok(Arc::new(source))
}

#[derive(Clone)]
struct Sqlite {
    text: String,
    path: PathBuf,
    table: TableName,
    timeout: Duration,
}

impl Sqlite {
    /// Blocks.
    fn stamps(&self) -> Option<String> {
        // A view may depend on the clock.
        let found = find(&self.open().ok()?, &self.table.parts).ok();
        let (table, _) = found.filter(|(_, kind)| kind == "table")?;
        let path = self.path.canonicalize().ok()?;
        let file = stamp(&fs::metadata(&path).ok()?)?;
        // Commits go to the log first. Opening it may touch its change time, so that is left out.
        let log = fs::metadata(format!("{}-wal", path.display())).ok();
        let log = log.filter(|log| log.len() > 0);
        let log = log.map(|log| format!("{} {:?}", log.len(), log.modified().ok()));
        let file = fingerprint([path.display().to_string(), file]);
        Some(fingerprint([table, file, log.unwrap_or_default()]))
    }

    fn open(&self) -> Result<Connection, Fault> {
        fs::metadata(&self.path)?;
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(PATIENCE)?;
        Ok(connection)
    }

    /// Runs `work` off the async threads.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let source = self.clone();
        let work = move || work(&source).map_err(|fault| Error::from_fault(&source, fault));
        background::run(self.to_string(), 1, work).await
    }
}

#[async_trait]
impl Origin for Sqlite {
    fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }

    async fn version(&self) -> Option<String> {
        self.run(|source| Ok(source.stamps())).await.ok()?
    }

    fn lacks_table(&self) -> bool {
        self.table.is_missing()
    }

    fn for_dataset(&self, name: &str) -> Result<Option<Arc<dyn Reader>>, String> {
        let with_table = |table| {
            Arc::new(Self {
                table,
                ..self.clone()
            }) as _
        };
        Ok(self.table.for_dataset(name)?.map(with_table))
    }
}

#[async_trait]
impl TableReader for Sqlite {
    async fn table(&self, request: &Request, columns: Option<&[String]>) -> Result<Table, Error> {
        let connection = self.run(Self::open).await?;
        let _when_dropped = Interrupt(connection.get_interrupt_handle());
        let request = request.clone();
        let columns = columns.map(<[String]>::to_vec);
        self.run(move |source| {
            let (table, _) = find(&connection, &source.table.parts)?;
            copy(
                &connection,
                &table,
                &source.to_string(),
                &request,
                columns.as_deref(),
            )
        })
        .await
    }
}

impl fmt::Display for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite://{}{}", self.text, self.table)
    }
}

struct Interrupt(InterruptHandle);

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.interrupt();
    }
}

/// The name and type of the table or view. A catalog puts the file's name and `main` in front.
fn find(connection: &Connection, parts: &[String]) -> Result<(String, String), Fault> {
    let sql = "SELECT name, type FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";
    for first in 0..parts.len() {
        let found = connection
            .query_row(sql, [parts[first..].join(".")], |row| row.try_into())
            .optional()?;
        if let Some(found) = found {
            return Ok(found);
        }
    }
    Err("there is no such table or view".into())
}
