//! What a kind of source implements: [`Reader`] if it counts for itself, or the shorter
//! [`TableReader`] if it can offer its rows as files or Arrow batches.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use tokio::sync::mpsc;

use crate::background::{self, ALL_CORES};
use crate::sources::lake::Address;
use crate::{
    Error, FileTimes, Profile, ReadAs, Request, RowBatch, Sample, Sampling, Survey, Table, TableLog,
};

/// A kind of source, as the registry lists it.
pub(crate) struct Kind {
    /// What `health` and the metrics call it. Kinds may share a name.
    pub name: &'static str,
    /// The schemes of its URLs, the usual one first.
    pub schemes: &'static [&'static str],
    /// Reads nothing. The cause of a failure must not repeat the URL, which may hold a password.
    pub parse: fn(Location) -> Result<Arc<dyn Reader>, String>,
}

/// A source as the user wrote it.
pub(crate) struct Location<'a> {
    /// In lower case.
    pub scheme: &'a str,
    /// What follows `://`.
    pub rest: &'a str,
    /// Where a relative path starts.
    pub base: &'a Path,
    /// The lake that it was found in. A table's log may name files anywhere in that.
    pub lake: Option<&'a Address>,
}

/// Receives the batches of a stream.
pub(crate) type EachBatch<'a> = &'a mut (dyn FnMut(RowBatch) + Send);

/// What any source says of itself without reading a row. `Display` shows no credentials.
#[async_trait]
pub(crate) trait Origin: Display + Send + Sync {
    /// The longest that one reading may take; `None` leaves it to the caller.
    fn timeout(&self) -> Option<Duration>;

    /// A fingerprint that changes when the data does, if one is cheap to find.
    async fn version(&self) -> Option<String> {
        None
    }

    /// What its log says, if it keeps one.
    async fn log(&self) -> Result<Option<TableLog>, Error> {
        Ok(None)
    }

    /// How many columns it has, if reading its rows just to try it would cost money.
    async fn probe(&self) -> Result<Option<usize>, Error> {
        Ok(None)
    }

    /// What is to be said of the files that a reading leaves out.
    async fn files_left_out(&self) -> Vec<String> {
        Vec::new()
    }

    /// False for a pipe.
    fn can_be_read_again(&self) -> bool {
        true
    }

    /// Whether it is a connection that names no table.
    fn lacks_table(&self) -> bool {
        false
    }

    /// The same connection with the table of the dataset called `name`, if it lacks a table.
    fn for_dataset(&self, _name: &str) -> Result<Option<Arc<dyn Reader>>, String> {
        Ok(None)
    }
}

/// The readings behind the methods of [`Source`](crate::Source). Each must stop its work when its
/// future is dropped, which is also how a deadline ends it.
#[async_trait]
pub(crate) trait Reader: Origin {
    /// The timeline, as cheaply as this kind of source can: see [`Source::survey`].
    ///
    /// [`Source::survey`]: crate::Source::survey
    async fn survey(
        &self,
        time_column: &str,
        since: Option<Timestamp>,
        files: Option<Arc<FileTimes>>,
    ) -> Result<Survey, Error>;

    /// The profile, and a sample that is empty unless `sampling` is given.
    async fn counts(
        &self,
        request: &Request,
        sampling: Option<&Sampling>,
    ) -> Result<(Profile, Sample), Error>;

    async fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error>;

    async fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        each: EachBatch<'_>,
    ) -> Result<(), Error>;
}

/// A source whose rows are counted here.
#[async_trait]
pub(crate) trait TableReader: Origin {
    /// A table with at least the rows that `request` asks for, the time column and `columns`
    /// (`None` is all). Whatever else it holds is ignored.
    async fn table(&self, request: &Request, columns: Option<&[String]>) -> Result<Table, Error>;

    /// How many threads read it.
    fn threads(&self) -> usize {
        ALL_CORES
    }
}

/// Runs `work` on the source's table, on the source's own threads.
async fn with_table<T: Send + 'static>(
    source: &impl TableReader,
    request: &Request,
    columns: Option<&[String]>,
    work: impl FnOnce(&Table, &Request) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let mut table = source.table(request, columns).await?;
    let request = request.clone();
    let work = move || {
        table.narrow(&request);
        work(&table, &request)
    };
    background::run(source.to_string(), source.threads(), work).await
}

#[async_trait]
impl<T: TableReader> Reader for T {
    async fn survey(
        &self,
        time_column: &str,
        _: Option<Timestamp>,
        files: Option<Arc<FileTimes>>,
    ) -> Result<Survey, Error> {
        let column = time_column.to_owned();
        let request = Request {
            time_column: Some(column.clone()),
            ..Request::default()
        };
        let work = move |table: &Table, _: &Request| table.survey(&column, files.as_deref());
        with_table(self, &request, Some(&[]), work).await
    }

    async fn counts(
        &self,
        request: &Request,
        sampling: Option<&Sampling>,
    ) -> Result<(Profile, Sample), Error> {
        let sampling = sampling.cloned();
        let work = move |table: &Table, request: &Request| table.counts(request, sampling.as_ref());
        with_table(self, request, None, work).await
    }

    async fn rows(&self, request: &Request, sampling: &Sampling) -> Result<Sample, Error> {
        let owned = sampling.clone();
        let work = move |table: &Table, request: &Request| table.rows(request, &owned);
        with_table(self, request, sampling.columns.as_deref(), work).await
    }

    async fn stream(
        &self,
        request: &Request,
        columns: &[(String, ReadAs)],
        each: EachBatch<'_>,
    ) -> Result<(), Error> {
        const BATCHES_IN_FLIGHT: usize = 8;
        let names: Vec<String> = columns.iter().map(|(name, _)| name.clone()).collect();
        let columns = columns.to_vec();
        let (sender, mut receiver) = mpsc::channel(BATCHES_IN_FLIGHT);
        let work = move |table: &Table, request: &Request| {
            // A send fails only once this future is dropped, which cancels the reading too.
            table.stream(request, &columns, &|batch| _ = sender.blocking_send(batch))
        };
        let deliver = async {
            while let Some(batch) = receiver.recv().await {
                each(batch);
            }
            Ok(())
        };
        tokio::try_join!(with_table(self, request, Some(&names), work), deliver).map(drop)
    }
}
