//! Finds and loads a driver, and makes the blocking calls to it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use adbc_core::error::{Error, Status};
use adbc_core::options::{AdbcVersion, OptionDatabase, OptionStatement};
use adbc_core::{Connection as _, Database as _, Driver as _, Optionable, Statement as _};
use adbc_core::{LOAD_FLAG_ALLOW_RELATIVE_PATHS, LOAD_FLAG_DEFAULT};
use adbc_driver_manager::{ManagedConnection, ManagedDriver};
use arrow_array::RecordBatch;

use super::connection::{Event, Failure};
use super::running::{self, Cancel};
use crate::environment::variable;
use crate::sync::lock;

/// A driver is never unloaded: those written in Go cannot be.
static LOADED: Mutex<Vec<(String, ManagedDriver)>> = Mutex::new(Vec::new());

pub(super) struct Driver(ManagedDriver);

impl Driver {
    /// `name` is that of a driver's manifest or Python package, or the path of its library.
    pub fn load(name: &str) -> Result<Self, String> {
        let mut loaded = lock(&LOADED);
        if let Some((_, driver)) = loaded.iter().find(|(known, _)| known == name) {
            return Ok(Self(driver.clone()));
        }
        let is_path = Path::new(name).is_absolute();
        let is_duckdb = name
            .rsplit('/')
            .next()
            .is_some_and(|file| file.contains("duckdb"));
        let entry_point = is_duckdb.then_some(&b"duckdb_adbc_init"[..]);
        let open = |name: &Path| {
            let flags = LOAD_FLAG_DEFAULT & !LOAD_FLAG_ALLOW_RELATIVE_PATHS;
            let open =
                |version| ManagedDriver::load_from_name(name, entry_point, version, flags, None);
            open(AdbcVersion::V110).or_else(|error| open(AdbcVersion::V100).map_err(|_| error))
        };
        let package = format!("adbc_driver_{name}");
        let others = in_python_packages(&package)
            .into_iter()
            .chain([package.into()]);
        let found = open(Path::new(name)).or_else(|error| {
            others
                .filter(|_| !is_path)
                .find_map(|name| open(&name).ok())
                .ok_or(error)
        });
        let driver = found.map_err(|error| match is_path {
            true => format!("its ADBC driver cannot be loaded: {}", error.message),
            false => format!(
                "the ADBC driver `{name}` was not found; install it with `pip install dbc` and \
                 `dbc install {name}`, or give the path of its library with ?driver="
            ),
        })?;
        loaded.push((name.to_owned(), driver.clone()));
        Ok(Self(driver))
    }

    pub fn connect(
        mut self,
        options: Vec<(String, String)>,
        statement_options: Vec<(&'static str, i64)>,
    ) -> Result<Connection, String> {
        let options = options.into_iter();
        let options =
            options.map(|(key, value)| (OptionDatabase::from(key.as_str()), value.into()));
        let database = self.0.new_database_with_opts(options);
        let connection = database.and_then(|database| database.new_connection());
        Ok(Connection {
            connection: connection.map_err(|error| error.message)?,
            statement_options,
        })
    }
}

/// The library in a package of the active Python environment, or of the one that holds this program.
fn in_python_packages(package: &str) -> Vec<PathBuf> {
    let own = std::env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.parent()?.to_owned()));
    let environments = variable("VIRTUAL_ENV")
        .map(PathBuf::from)
        .into_iter()
        .chain(own);
    let folders = environments.flat_map(|environment| {
        let versions = std::fs::read_dir(environment.join("lib"))
            .into_iter()
            .flatten()
            .flatten();
        versions
            .map(|version| version.path())
            .chain([environment.join("Lib")])
    });
    // The packages call it `.so` on every system.
    let library = format!("site-packages/{package}/lib{package}.so");
    folders
        .map(|folder| folder.join(&library))
        .filter(|path| path.is_file())
        .collect()
}

pub(super) struct Connection {
    connection: ManagedConnection,
    statement_options: Vec<(&'static str, i64)>,
}

impl Connection {
    /// Runs a statement while `send` returns true.
    pub fn run(&mut self, sql: &str, send: impl Fn(Event) -> bool) -> Result<(), Failure> {
        let mut statement = self.connection.new_statement()?;
        for &(key, value) in &self.statement_options {
            statement.set_option(OptionStatement::from(key), value.into())?;
        }
        // Some drivers can cancel only through the connection.
        let handles = [
            statement.get_cancel_handle(),
            self.connection.get_cancel_handle(),
        ];
        let cancel: Cancel =
            Arc::new(move || _ = handles.iter().any(|handle| handle.try_cancel().is_ok()));
        running::note(&cancel);
        if !send(Event::Started(Arc::downgrade(&cancel))) {
            return Ok(());
        }
        statement.set_sql_query(sql)?;
        let batches = statement.execute()?;
        for batch in [Ok(RecordBatch::new_empty(batches.schema()))]
            .into_iter()
            .chain(batches)
        {
            if !send(Event::Batch(batch.map_err(Error::from)?)) {
                cancel();
                break;
            }
        }
        Ok(())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        /// The SQLSTATE class of errors of syntax and access.
        const CLASS: [u8; 2] = *b"42";
        let is_refusal = matches!(error.status, Status::Unauthenticated | Status::Unauthorized);
        Self {
            is_about_query: is_refusal
                || error
                    .sqlstate
                    .map(|letter| letter as u8)
                    .starts_with(&CLASS),
            message: error.message,
        }
    }
}
