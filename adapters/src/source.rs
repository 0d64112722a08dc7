//! Where data lives, as the user names it, and the questions that can be asked of it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use sha2::{Digest, Sha256};

use crate::critmin::Documents;
use crate::{CloudFiles, Command, Database, Error, Files, Profile, Table, TimeRange, Timeline};

/// How long one question to a database, an object store or a command may take.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a server may stay unreachable.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Neither `Display` nor `Debug` shows credentials.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A local file, folder or glob.
    Files(Files),
    /// The same on S3, GCS or Azure.
    Cloud(CloudFiles),
    /// A table in SQLite, PostgreSQL or Trino.
    Database(Database),
    /// What a program prints.
    Command(Command),
    /// CritMin's features for each document of a folder.
    CritMin(Documents),
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Adds [`Profile::periods`] and each column's history.
    pub time_column: Option<String>,
    /// Counts only the rows whose time lies in it. Needs `time_column`.
    pub range: Option<TimeRange>,
    /// The baseline on whose grids to count. Without one the grids come from the data; only such a
    /// profile is fine enough to serve as a baseline itself.
    pub against: Option<Arc<Profile>>,
}

impl Source {
    pub const KINDS: [&'static str; 6] = [
        "File",
        "Object store",
        "SQLite",
        "PostgreSQL",
        "Trino",
        "Command",
    ];

    /// One of [`Self::KINDS`].
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Files(_) | Self::CritMin(_) => "File",
            Self::Cloud(_) => "Object store",
            Self::Database(database) => database.kind(),
            Self::Command(_) => "Command",
        }
    }

    /// Reads nothing yet. A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        let Some((scheme, rest)) = text.trim_start().split_once("://") else {
            // A path is shown whole in messages, which a mistyped URL must not be.
            return match text.split_once(':') {
                Some((scheme @ ("postgres" | "postgresql" | "trino" | "sqlite" | "s3"), _)) => {
                    Err(Error::Invalid {
                        name: format!("{scheme}:…"),
                        cause: format!("it must start with {scheme}://"),
                    })
                }
                _ => Files::new(text, base).map(Self::Files),
            };
        };
        // SQLAlchemy adds a driver, as in `postgresql+psycopg`.
        let scheme = scheme.split('+').next().unwrap_or_default().to_lowercase();
        // The rest may hold a password, so no message repeats it.
        let invalid = |cause| Error::Invalid {
            name: format!("{scheme}://…"),
            cause,
        };
        match scheme.as_str() {
            "file" => Files::new(rest, base).map(Self::Files),
            "critmin" => Documents::new(rest, base).map(Self::CritMin),
            "sqlite" => Database::sqlite(rest, base).map(Self::Database).map_err(invalid),
            "postgres" | "postgresql" => Database::postgres(rest).map(Self::Database).map_err(invalid),
            "trino" => Database::trino(rest).map(Self::Database).map_err(invalid),
            _ if CloudFiles::serves(&scheme) => CloudFiles::new(&scheme, rest).map(Self::Cloud).map_err(invalid),
            _ => Err(invalid(
                "give a path, or s3://, gs://, az://, sqlite://, postgres://, trino:// or critmin://; \
                 a command source reads anything else"
                    .into(),
            )),
        }
    }

    /// Gives a connection that names no table the table of the dataset called `name`. The name may
    /// be anything: it only ever becomes quoted identifiers. Every other source stays as it is.
    pub fn for_dataset(self, name: &str) -> Result<Self, Error> {
        match self {
            Self::Database(database) => database.for_dataset(name).map(Self::Database),
            complete => Ok(complete),
        }
    }

    /// Whether this is a connection that names no table.
    pub fn lacks_table(&self) -> bool {
        matches!(self, Self::Database(database) if database.lacks_table())
    }

    pub async fn profile(&self, request: &Request) -> Result<Profile, Error> {
        if request.range.is_some() && request.time_column.is_none() {
            return Err(Error::Invalid {
                name: self.to_string(),
                cause: "a time range needs a time column".into(),
            });
        }
        let (range, owned) = (request.range, request.clone());
        let count = move |table: Table| table.profile(&owned);
        match self {
            Self::Files(files) => with_copy(files, move |files| count(files.table()?)).await,
            Self::CritMin(documents) => {
                with_copy(documents, move |documents| count(documents.table()?)).await
            }
            Self::Cloud(files) => files.read(count).await,
            Self::Command(command) => command.read(range, count).await,
            Self::Database(database) => database.profile(request).await,
        }
    }

    /// Reads the time column alone.
    pub async fn timeline(&self, time_column: &str) -> Result<Timeline, Error> {
        let column = time_column.to_owned();
        let count = move |table: Table| table.timeline(&column);
        match self {
            Self::Files(files) => with_copy(files, move |files| count(files.table()?)).await,
            Self::CritMin(documents) => {
                with_copy(documents, move |documents| count(documents.table()?)).await
            }
            Self::Cloud(files) => files.read(count).await,
            Self::Command(command) => command.read(None, count).await,
            Self::Database(database) => database.timeline(time_column).await,
        }
    }

    /// A fingerprint that changes when the data does, found without reading it. `None` when there
    /// is no such thing, or the source cannot be reached: then read it.
    pub async fn version(&self) -> Option<String> {
        match self {
            Self::Files(files) => with_copy(files, |files| files.version()).await.ok()?,
            Self::CritMin(documents) => with_copy(documents, |documents| documents.version())
                .await
                .ok()?,
            Self::Cloud(files) => files.version().await.ok(),
            Self::Command(_) => None,
            Self::Database(database) => with_copy(database, |database| Ok(database.version()))
                .await
                .ok()?,
        }
    }
}

async fn with_copy<S: Clone + fmt::Display + Send + 'static, T: Send + 'static>(
    source: &S,
    work: impl FnOnce(S) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let copy = source.clone();
    blocking(source.to_string(), move || work(copy)).await
}

/// Keeps counting off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    name: String,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::unreadable(name, error))?
}

/// The `timeout` option of a URL.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|timeout| Duration::try_from(timeout).ok());
    let timeout = timeout
        .filter(|timeout| (Duration::from_millis(1)..=Duration::from_hours(24)).contains(timeout));
    timeout.ok_or_else(|| "`timeout` is not a duration of up to 24h, such as 30s or 10m".into())
}

pub(crate) fn too_slow(timeout: Duration) -> String {
    let timeout = SignedDuration::try_from(timeout).unwrap_or(SignedDuration::MAX);
    format!("it did not finish in {timeout:#}; give the source a longer `timeout`")
}

pub(crate) fn fingerprint(parts: impl IntoIterator<Item = String>) -> String {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| {
        hash.chain_update(part).chain_update([0])
    });
    hash.finalize()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// An empty variable counts as unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(files) => files.fmt(f),
            Self::Cloud(files) => files.fmt(f),
            Self::Database(database) => database.fmt(f),
            Self::Command(command) => command.fmt(f),
            Self::CritMin(documents) => documents.fmt(f),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({self})")
    }
}
