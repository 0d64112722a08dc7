//! Where data lives, as the user names it, and the questions that can be asked of it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::reader::{Kind, Location, Reader};
use crate::sources::command::{self, Command};
use crate::sources::lake::Address;
use crate::sources::{KINDS, local};
use crate::timeout::{DEFAULT_TIMEOUT, LONGEST_TIMEOUT, too_slow};
use crate::{
    Error, FileTimes, Profile, ReadAs, Request, RowBatch, Sample, Sampling, Survey, TableLog,
    Timeline,
};

/// A cheap handle on a source of any kind. Neither `Display` nor `Debug` shows credentials.
///
/// Each reading has a deadline and shares no thread or lock with another. Dropping its future
/// stops its work.
#[derive(Clone)]
pub struct Source {
    kind: &'static str,
    reader: Arc<dyn Reader>,
    timeout: Duration,
    is_attended: bool,
}

impl Source {
    /// Reads nothing yet. A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        Self::parse_in(text, base, None)
    }

    /// The files or the table at `location`, which may be anything: it is refused unless it lies in
    /// the folder `lake`, a path or the URL of an object store.
    pub fn in_lake(lake: &str, location: &str, base: &Path) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::invalid("in a lake", cause);
        let (lake, options) = lake.split_at(lake.find("?timeout=").unwrap_or(lake.len()));
        let lake = Address::parse(lake, base).filter(|_| !shows_password(lake));
        let lake =
            lake.ok_or_else(|| invalid("a lake is a folder, on disk or in an object store"))?;
        let location = Address::parse(location, base).filter(|found| found.is_in(&lake));
        let location = location
            .ok_or_else(|| invalid(&format!("its location in the catalog is not under {lake}")))?;
        Self::parse_in(&format!("{location}{options}"), base, Some(&lake))
    }

    fn parse_in(text: &str, base: &Path, lake: Option<&Address>) -> Result<Self, Error> {
        let Some((scheme, rest)) = text.trim_start().split_once("://") else {
            return Self::parse_path(text, base, lake);
        };
        // SQLAlchemy adds a driver, as in `postgresql+psycopg`.
        let scheme = &scheme.split('+').next().unwrap_or_default().to_lowercase();
        let scheme = scheme.split([':', '@', '=']).next().unwrap_or_default();
        // The rest may hold a password, so no message repeats it.
        let invalid = |cause: String| Error::invalid(format!("{scheme}://…"), cause);
        let kind = kind_of(scheme).ok_or_else(|| invalid(known_schemes()))?;
        let reader = (kind.parse)(Location {
            scheme,
            rest,
            base,
            lake,
        })
        .map_err(invalid)?;
        if shows_password(&reader.to_string()) {
            return Err(invalid("it takes no user or password".into()));
        }
        Ok(Self::new(kind.name, reader))
    }

    fn parse_path(text: &str, base: &Path, lake: Option<&Address>) -> Result<Self, Error> {
        // A path is shown whole in messages, which a mistyped URL must not be.
        if let Some((scheme, _)) = text.split_once(':')
            && kind_of(scheme).is_some()
        {
            let cause = format!("it must start with {scheme}://");
            return Err(Error::invalid(format!("{scheme}:…"), cause));
        }
        if shows_password(text) && !base.join(text).exists() {
            let cause = format!("it holds a password but is no URL; {}", known_schemes());
            return Err(Error::invalid("…", cause));
        }
        let location = Location {
            scheme: "file",
            rest: text,
            base,
            lake,
        };
        let reader = (local::KIND.parse)(location)
            .map_err(|cause| Error::invalid(format!("{text:?}"), cause))?;
        Ok(Self::new(local::KIND.name, reader))
    }

    /// What a program prints. It runs in `base`, and `variables` names what it gets from the
    /// environment; `NAME*` is a prefix.
    pub fn command(
        words: &[String],
        timeout: Option<Duration>,
        variables: &[String],
        base: &Path,
    ) -> Result<Self, Error> {
        let program = Command::new(words, timeout, variables, base)?;
        Ok(Self::new(command::KIND.name, Arc::new(program)))
    }

    fn new(kind: &'static str, reader: Arc<dyn Reader>) -> Self {
        Self {
            kind,
            timeout: reader.timeout().unwrap_or(DEFAULT_TIMEOUT),
            reader,
            is_attended: false,
        }
    }

    /// For a person who waits and can interrupt: local files get no deadline but one they name,
    /// and [`Profile::left_out`] is not logged, since the caller shows it.
    pub fn attended(self) -> Self {
        Self {
            timeout: self.reader.timeout().unwrap_or(LONGEST_TIMEOUT),
            is_attended: true,
            ..self
        }
    }

    /// The name of every kind of source, such as `PostgreSQL`.
    pub fn kinds() -> impl Iterator<Item = &'static str> {
        let mut seen = foldhash::HashSet::default();
        let names = KINDS.iter().map(|kind| kind.name);
        names.filter(move |name| seen.insert(*name))
    }

    /// One of [`Self::kinds`].
    pub fn kind(&self) -> &'static str {
        self.kind
    }

    /// The longest that one reading takes.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Gives a connection that names no table the table of the dataset called `name`. The name may
    /// be anything: it only ever becomes quoted identifiers. Every other source stays as it is.
    pub fn for_dataset(self, name: &str) -> Result<Self, Error> {
        match self.reader.for_dataset(name) {
            Ok(Some(reader)) => Ok(Self { reader, ..self }),
            Ok(None) => Ok(self),
            Err(cause) => Err(self.invalid(&cause)),
        }
    }

    /// Whether this is a connection that names no table.
    pub fn lacks_table(&self) -> bool {
        self.reader.lacks_table()
    }

    /// False for a pipe.
    pub fn can_be_read_again(&self) -> bool {
        self.reader.can_be_read_again()
    }

    /// A fingerprint that changes when the data does, found without reading it. `None` when there
    /// is no such thing, or the source cannot be reached: then read it.
    pub async fn version(&self) -> Option<String> {
        let version = tokio::time::timeout(self.timeout, self.reader.version());
        version.await.ok()?
    }

    /// What the log of a Delta or Iceberg table says, without reading its data. `None` for any
    /// other source.
    pub async fn log(&self) -> Result<Option<TableLog>, Error> {
        self.read(&Request::default(), self.reader.log()).await
    }

    /// Tries a source whose scans are billed, without a scan, and returns how many columns it has.
    /// `None` for any other source.
    pub async fn probe(&self) -> Result<Option<usize>, Error> {
        self.read(&Request::default(), self.reader.probe()).await
    }

    /// The timeline of all the rows. Reads the time column alone.
    pub async fn timeline(&self, time_column: &str) -> Result<Timeline, Error> {
        Ok(self.survey(time_column, None, None).await?.timeline)
    }

    /// The timeline of a source that has been surveyed before. A server reads only the rows from
    /// `since` on, and a set of files only those that `files` lacks.
    pub async fn survey(
        &self,
        time_column: &str,
        since: Option<Timestamp>,
        files: Option<Arc<FileTimes>>,
    ) -> Result<Survey, Error> {
        let survey = self.reader.survey(time_column, since, files);
        self.read(&Request::default(), survey).await
    }

    pub async fn profile(&self, request: &Request) -> Result<Profile, Error> {
        Ok(self.counts(request, None).await?.0)
    }

    /// The profile and a sample of the same rows, from one reading.
    pub async fn profile_with_sample(
        &self,
        request: &Request,
        sampling: &Sampling,
    ) -> Result<(Profile, Sample), Error> {
        self.counts(request, Some(sampling)).await
    }

    async fn counts(
        &self,
        request: &Request,
        sampling: Option<&Sampling>,
    ) -> Result<(Profile, Sample), Error> {
        let counts = self
            .read(request, self.reader.counts(request, sampling))
            .await?;
        for note in counts.0.left_out.notes.iter().filter(|_| !self.is_attended) {
            tracing::warn!("{self}: {}", printable(note));
        }
        Ok(counts)
    }

    /// What is to be said of the files that a reading leaves out. A profile carries the same.
    pub async fn files_left_out(&self) -> Vec<String> {
        self.reader.files_left_out().await
    }

    /// The sample alone. Only the sampled columns are decoded.
    pub async fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error> {
        let rows = self.reader.rows(request, sampling);
        self.read(request, rows).await
    }

    /// Passes every row of `columns` to `each`, in flat memory. Batches come one at a time, in no
    /// set order. After an error, what was passed is incomplete.
    pub async fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        mut each: impl FnMut(RowBatch) + Send,
    ) -> Result<(), Error> {
        let stream = self.reader.stream(request, columns, &mut each);
        self.read(request, stream).await
    }

    /// Runs `reading` under the deadline, unless `request` cannot be answered.
    async fn read<T>(
        &self,
        request: &Request,
        reading: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        if self.lacks_table() {
            return Err(self.invalid("it names no table; add ?table=NAME"));
        }
        if request.range.is_some() && request.time_column.is_none() {
            return Err(self.invalid("a time range needs a time column"));
        }
        let outcome = tokio::time::timeout(self.timeout, reading).await;
        let outcome = outcome.map_err(|_| Error::unreadable(self, too_slow(self.timeout)))?;
        if let Some(detail) = outcome.as_ref().err().and_then(Error::detail) {
            tracing::warn!("{self}: {}", printable(detail));
        }
        outcome
    }

    fn invalid(&self, cause: &str) -> Error {
        Error::invalid(self, cause)
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn kind_of(scheme: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.schemes.contains(&scheme))
}

/// Whether text starts with `user:password@`, or has `password=` as a connection string does.
fn shows_password(text: &str) -> bool {
    let text = text
        .split_once("://")
        .map_or(text, |(_, rest)| rest)
        .to_lowercase();
    let has_user = text.split_once(':').is_some_and(|(user, rest)| {
        // One letter is a drive.
        user.len() != 1
            && !user.contains('/')
            && rest
                .split('?')
                .next()
                .is_some_and(|front| front.contains('@'))
    });
    has_user || ["password=", "pwd="].iter().any(|key| text.contains(key))
}

fn known_schemes() -> String {
    let usual = KINDS.iter().filter_map(|kind| kind.schemes.first());
    let usual: Vec<_> = usual.map(|scheme| format!("{scheme}://")).collect();
    format!(
        "give a path, or one of {}; a command source reads anything else",
        usual.join(", ")
    )
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reader.fmt(f)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({self})")
    }
}
