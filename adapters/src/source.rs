//! Where data lives, as the user names it, and the questions that can be asked of it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::folder::Files;
use crate::{Error, Profile, TimeRange, Timeline};

/// `Display` never shows credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// A local file, folder or glob.
    Files(Files),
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
    /// Reads nothing yet. A relative path starts from `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Error> {
        match text.split_once("://") {
            None => Files::new(text, base).map(Self::Files),
            Some(("file", path)) => Files::new(path, base).map(Self::Files),
            Some((scheme, _)) => Err(Error::Invalid {
                name: format!("{scheme}://…"),
                cause: "this kind of source is not supported".into(),
            }),
        }
    }

    pub async fn profile(&self, request: &Request) -> Result<Profile, Error> {
        let request = request.clone();
        match self.clone() {
            Self::Files(files) => self.blocking(move || files.table()?.profile(&request)).await,
        }
    }

    /// Reads the time column alone.
    pub async fn timeline(&self, time_column: &str) -> Result<Timeline, Error> {
        let column = time_column.to_owned();
        match self.clone() {
            Self::Files(files) => self.blocking(move || files.table()?.timeline(&column)).await,
        }
    }

    /// A fingerprint that changes when the data does, found without reading it. `None` when there
    /// is no such thing, or the source cannot be reached: then read it.
    pub async fn version(&self) -> Option<String> {
        match self.clone() {
            Self::Files(files) => self.blocking(move || files.version()).await.ok().flatten(),
        }
    }

    /// Keeps counting off the async threads.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        tokio::task::spawn_blocking(work).await.map_err(|error| Error::unreadable(self, error))?
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Files(files) => files.fmt(f),
        }
    }
}
