//! A table in a database. PostgreSQL and Trino count it themselves; SQLite's rows are counted here.
//!
//! A table's name may come from the catalog, so it reaches SQL through [`quoted`] alone.

mod options;
mod outages;
mod postgres;
mod pushdown;
mod sqlite;
mod trino;

use std::fmt;
use std::path::Path;
use std::time::Duration;

use self::options::Options;
use crate::error::Fault;
use crate::profile::find_name;
use crate::source::too_slow;
use crate::{Error, Profile, Request, Timeline};

#[derive(Clone, PartialEq, Eq)]
pub struct Database {
    engine: Engine,
    /// The parts of the table's name; none until a dataset gives them.
    table: Vec<String>,
    /// What a dataset's name has in front of its table's.
    prefix: String,
    timeout: Duration,
}

#[derive(Clone, PartialEq, Eq)]
enum Engine {
    Sqlite(sqlite::File),
    Postgres(postgres::Server),
    Trino(trino::Server),
}

impl Database {
    /// Each of these takes what follows `://`.
    pub(crate) fn sqlite(rest: &str, base: &Path) -> Result<Self, String> {
        let (path, options) = Options::split(rest);
        Self::new(options, |_| {
            sqlite::File::new(path, base).map(Engine::Sqlite)
        })
    }

    pub(crate) fn postgres(rest: &str) -> Result<Self, String> {
        let (url, options) = Options::of_server("postgres", rest)?;
        Self::new(options, |options| {
            postgres::Server::new(url, options).map(Engine::Postgres)
        })
    }

    pub(crate) fn trino(rest: &str) -> Result<Self, String> {
        let (url, options) = Options::of_server("trino", rest)?;
        Self::new(options, |options| {
            trino::Server::new(&url, options).map(Engine::Trino)
        })
    }

    fn new(
        mut options: Options,
        engine: impl FnOnce(&mut Options) -> Result<Engine, String>,
    ) -> Result<Self, String> {
        let (table, prefix, timeout) = (
            options.take("table"),
            options.take("prefix"),
            options.timeout()?,
        );
        let engine = engine(&mut options)?;
        options.finish()?;
        let table = table.map(|name| engine.table(&name)).transpose()?;
        Ok(Self {
            engine,
            table: table.unwrap_or_default(),
            prefix: prefix.unwrap_or_default(),
            timeout,
        })
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.engine {
            Engine::Sqlite(_) => "SQLite",
            Engine::Postgres(_) => "PostgreSQL",
            Engine::Trino(_) => "Trino",
        }
    }

    pub(crate) fn lacks_table(&self) -> bool {
        self.table.is_empty()
    }

    pub(crate) fn for_dataset(self, name: &str) -> Result<Self, Error> {
        if !self.lacks_table() {
            return Ok(self);
        }
        let rest = name
            .strip_prefix(&self.prefix)
            .ok_or_else(|| format!("{name:?} does not start with its `prefix`"));
        match rest.and_then(|rest| self.engine.table(rest)) {
            Ok(table) => Ok(Self { table, ..self }),
            Err(cause) => Err(Error::Invalid {
                name: self.to_string(),
                cause,
            }),
        }
    }

    pub(crate) async fn profile(&self, request: &Request) -> Result<Profile, Error> {
        let (name, table) = (self.to_string(), self.table.as_slice());
        self.within_timeout(async {
            match &self.engine {
                Engine::Sqlite(file) => Ok(file.profile(&name, table, request).await?),
                Engine::Postgres(server) => {
                    pushdown::profile(server.open(self.timeout).await?, table, request).await
                }
                Engine::Trino(server) => pushdown::profile(server.open()?, table, request).await,
            }
        })
        .await
    }

    pub(crate) async fn timeline(&self, column: &str) -> Result<Timeline, Error> {
        let (name, table) = (self.to_string(), self.table.as_slice());
        self.within_timeout(async {
            match &self.engine {
                Engine::Sqlite(file) => Ok(file.timeline(&name, table, column).await?),
                Engine::Postgres(server) => {
                    pushdown::timeline(server.open(self.timeout).await?, table, column).await
                }
                Engine::Trino(server) => pushdown::timeline(server.open()?, table, column).await,
            }
        })
        .await
    }

    /// Blocks. A server has no cheap and sure sign of change.
    pub(crate) fn version(&self) -> Option<String> {
        match &self.engine {
            Engine::Sqlite(file) => file.version(&self.table),
            Engine::Postgres(_) | Engine::Trino(_) => None,
        }
    }

    async fn within_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Error> {
        let name = self.to_string();
        if self.lacks_table() {
            return Err(Error::Invalid {
                name,
                cause: "it names no table; add ?table=NAME".into(),
            });
        }
        outages::check(&self.engine.to_string())
            .map_err(|outage| Error::unreadable(&name, outage))?;
        let outcome = tokio::time::timeout(self.timeout, work).await;
        outcome
            .unwrap_or_else(|_| Err(too_slow(self.timeout).into()))
            .map_err(|fault| {
                if let Some(outage) = fault.downcast_ref() {
                    outages::note(self.engine.to_string(), outage);
                }
                match fault.downcast::<Error>().map(|error| *error) {
                    Ok(Error::NoTimeColumn {
                        column, columns, ..
                    }) => Error::NoTimeColumn {
                        name,
                        column,
                        columns,
                    },
                    Ok(error) => error,
                    Err(fault) => Error::unreadable(name, fault),
                }
            })
    }
}

impl Engine {
    fn table(&self, name: &str) -> Result<Vec<String>, String> {
        let parts: Vec<String> = name.split('.').map(str::to_owned).collect();
        if name.len() > 1000
            || name.contains(char::is_control)
            || parts.iter().any(String::is_empty)
        {
            return Err(format!(
                "{:?} is not the name of a table",
                name.chars().take(100).collect::<String>()
            ));
        }
        match self {
            Self::Sqlite(_) => Ok(parts),
            _ if parts.len() > 3 => Err(format!(
                "{name:?} has more parts than a table's name; leave the first out with ?prefix={}.",
                parts[0]
            )),
            Self::Postgres(_) => Ok(parts),
            Self::Trino(server) => server.qualified(parts),
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => file.fmt(f),
            Self::Postgres(server) => server.fmt(f),
            Self::Trino(server) => server.fmt(f),
        }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.engine.fmt(f)?;
        if self.lacks_table() {
            Ok(())
        } else {
            write!(f, "?table={}", self.table.join("."))
        }
    }
}

fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn quoted_name(parts: &[String]) -> String {
    parts
        .iter()
        .map(|part| quoted(part))
        .collect::<Vec<_>>()
        .join(".")
}

/// The error's source is named by [`Database::within_timeout`].
fn find_time_column<'a>(
    names: impl Iterator<Item = &'a str> + Clone,
    column: &str,
) -> Result<usize, Error> {
    find_name(names.clone(), column.trim()).ok_or_else(|| Error::NoTimeColumn {
        name: String::new(),
        column: column.to_owned(),
        columns: names.take(50).map(str::to_owned).collect(),
    })
}
