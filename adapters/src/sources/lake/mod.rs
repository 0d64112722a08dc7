//! Delta and Iceberg tables. Each format's log becomes a [`Snapshot`], which lists the live files
//! for the same Parquet reader that counts a plain folder.

mod address;
mod deletes;
mod delta;
mod folder;
mod iceberg;
mod snapshot;
mod storage;

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

pub(crate) use self::address::Address;
pub(super) use self::folder::{Folder, FolderOrTable};
pub(super) use self::iceberg::REST as ICEBERG_REST;
use self::snapshot::Snapshot;
use self::storage::Storage;
use crate::error::Fault;
use crate::sync::lock;
use crate::{Error, Request, Table, background};

/// What a table's log says of its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableLog {
    /// When rows were last added. Compactions, deletions and changes of schema do not count. If the
    /// log no longer reaches back to that write, this is the latest that it can have been.
    pub last_write: Option<Timestamp>,
    /// Its live rows, unless only reading can tell.
    pub rows: Option<u64>,
}

/// The newest state of a table, as far as it can be told without reading the whole log.
struct Head {
    storage: Storage,
    /// Changes with every commit.
    version: String,
    load: Load,
}

type Load = Box<dyn FnOnce(&Storage) -> Result<Snapshot, Fault> + Send>;

/// The last version that was seen of each table, and its log.
static LOGS: LazyLock<Mutex<HashMap<String, (String, TableLog)>>> = LazyLock::new(Mutex::default);

/// Reads a table from its head, and keeps its snapshot while that is the newest.
struct LogReader {
    /// For messages.
    name: String,
    timeout: Option<Duration>,
    kept: tokio::sync::Mutex<Option<(String, Arc<Snapshot>)>>,
}

impl LogReader {
    fn new(name: String, timeout: Option<Duration>) -> Self {
        Self {
            name,
            timeout,
            kept: Default::default(),
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        storage: &Storage,
        work: impl FnOnce(&Storage) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let name = self.name.clone();
        let owned = storage.clone();
        let work = move || work(&owned).map_err(|fault| Error::from_fault(name, fault));
        background::run(self.name.clone(), storage.threads(), work).await
    }

    async fn snapshot(&self, head: Head) -> Result<Arc<Snapshot>, Error> {
        let mut kept = self.kept.lock().await;
        if let Some((_, snapshot)) = kept
            .as_ref()
            .filter(|(version, _)| *version == head.version)
        {
            return Ok(snapshot.clone());
        }
        let snapshot = Arc::new(self.run(&head.storage, head.load).await?);
        *kept = Some((head.version, snapshot.clone()));
        Ok(snapshot)
    }

    async fn log(&self, head: Head) -> Result<TableLog, Error> {
        let table = head.storage.root().to_string();
        let version = head.version.clone();
        if let Some((_, log)) = lock(&LOGS)
            .get(&table)
            .filter(|(known, _)| *known == version)
        {
            return Ok(*log);
        }
        let log = self.snapshot(head).await?.log();
        lock(&LOGS).insert(table, (version, log));
        Ok(log)
    }

    async fn table(&self, head: Head, request: &Request) -> Result<Table, Error> {
        let storage = head.storage.clone();
        let snapshot = self.snapshot(head).await?;
        let name = self.name.clone();
        let request = request.clone();
        let work = move |storage: &Storage| snapshot.table(&name, storage, &request);
        self.run(&storage, work).await
    }
}
