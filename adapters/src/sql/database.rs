//! A table on a server that counts it. A kind of server implements [`Server`] and a [`Session`].

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::names::TableName;
use super::options::Options;
use super::outages;
use super::pushdown::{self, Scan, Session};
use crate::error::Fault;
use crate::reader::{EachBatch, Origin, Reader};
use crate::{Error, FileTimes, Profile, ReadAs, Request, Sample, Sampling, Survey};

/// `Display` is its URL without credentials or options.
pub(crate) trait Server: Clone + fmt::Display + Send + Sync + 'static {
    type Session: Session;

    /// Whether its owner pays for each scan.
    fn is_billed(&self) -> bool {
        false
    }

    /// The session is wanted for no longer than `timeout`.
    fn open(&self, timeout: Duration) -> impl Future<Output = Result<Self::Session, Fault>> + Send;

    /// A table's name, of one to three parts, with those that the server needs added.
    fn qualified(&self, parts: Vec<String>) -> Result<Vec<String>, String> {
        Ok(parts)
    }
}

pub(crate) struct Database<S> {
    server: S,
    table: TableName,
    timeout: Duration,
}

impl<S: Server> Database<S> {
    /// `server` takes the options that are its own.
    pub fn parse(
        mut options: Options,
        server: impl FnOnce(&mut Options) -> Result<S, String>,
    ) -> Result<Arc<dyn Reader>, String> {
        let table = TableName::new(&mut options)?;
        let timeout = options.timeout()?;
        let server = server(&mut options)?;
        options.finish()?;
        Self::reader(server, table, timeout)
    }

    fn reader(
        server: S,
        mut table: TableName,
        timeout: Duration,
    ) -> Result<Arc<dyn Reader>, String> {
        if let [first, _, _, _, ..] = &table.parts[..] {
            return Err(format!(
                "{:?} has more parts than a table's name; \
                 leave the first out with ?prefix={first}.",
                table.parts.join(".")
            ));
        }
        if !table.is_missing() {
            table.parts = server.qualified(table.parts)?;
        }
        Ok(Arc::new(Self {
            server,
            table,
            timeout,
        }))
    }

    /// Runs `work` in a new session, unless the server has just been found unreachable.
    async fn read<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        work: impl FnOnce(Scan<S::Session>) -> F,
    ) -> Result<T, Error> {
        let outcome = async {
            let session = self.server.open(self.timeout).await?;
            work(Scan::start(session, self.to_string(), &self.table.parts).await?).await
        };
        let outcome = outages::remembering(self.server.to_string(), outcome).await;
        outcome.map_err(|fault| Error::from_fault(self, fault))
    }
}

#[async_trait]
impl<S: Server> Origin for Database<S> {
    async fn version(&self) -> Option<String> {
        if !S::Session::HAS_VERSIONS || self.lacks_table() {
            return None;
        }
        self.read(pushdown::version).await.ok()?
    }

    fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }

    async fn probe(&self) -> Result<Option<usize>, Error> {
        if !self.server.is_billed() {
            return Ok(None);
        }
        self.read(|scan| async move {
            let columns = scan.column_count();
            scan.close().await;
            Ok(Some(columns))
        })
        .await
    }

    fn lacks_table(&self) -> bool {
        self.table.is_missing()
    }

    fn for_dataset(&self, name: &str) -> Result<Option<Arc<dyn Reader>>, String> {
        let with_table = |table| Self::reader(self.server.clone(), table, self.timeout);
        self.table.for_dataset(name)?.map(with_table).transpose()
    }
}

#[async_trait]
impl<S: Server> Reader for Database<S> {
    async fn survey(
        &self,
        time_column: &str,
        since: Option<Timestamp>,
        _: Option<Arc<FileTimes>>,
    ) -> Result<Survey, Error> {
        let timeline = self.read(|scan| pushdown::timeline(scan, time_column, since));
        Ok(Survey {
            since,
            ..timeline.await?.into()
        })
    }

    async fn counts(
        &self,
        request: &Request,
        sampling: Option<&Sampling>,
    ) -> Result<(Profile, Sample), Error> {
        self.read(|scan| pushdown::counts(scan, request, sampling))
            .await
    }

    async fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error> {
        self.read(|scan| pushdown::rows(scan, request, sampling))
            .await
    }

    async fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        each: EachBatch<'_>,
    ) -> Result<(), Error> {
        self.read(|scan| pushdown::stream(scan, request, columns, each))
            .await
    }
}

impl<S: Server> fmt::Display for Database<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.server, self.table)
    }
}
