//! A path or an object store's URL, which may turn out to name a Delta or Iceberg table.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;

use super::storage::Storage;
use super::{Address, Head, LogReader, TableLog, delta, iceberg};
use crate::reader::{Location, Origin, Reader, TableReader};
use crate::sync::lock;
use crate::timeout::DEFAULT_TIMEOUT;
use crate::{Error, Request, Table};

/// Plain files. Both readings fail with [`Error::TableFormat`] if the files belong to a table.
#[async_trait]
pub(crate) trait Folder: fmt::Display + Send + Sync + 'static {
    async fn version(&self) -> Result<Option<String>, Error>;

    async fn table(&self) -> Result<Table, Error>;

    /// False for a pipe.
    fn can_be_read_again(&self) -> bool {
        true
    }
}

pub(crate) struct FolderOrTable<F> {
    folder: F,
    address: Address,
    /// Where else a table's files may lie.
    within: Option<Address>,
    log_reader: LogReader,
    /// Whether the last listing was refused as a table's.
    was_table: Mutex<Option<bool>>,
}

impl<F: Folder> FolderOrTable<F> {
    pub fn reader(
        folder: F,
        address: Address,
        timeout: Option<Duration>,
        location: &Location,
    ) -> Arc<dyn Reader> {
        Arc::new(Self {
            log_reader: LogReader::new(folder.to_string(), timeout),
            folder,
            address,
            within: location.lake.cloned(),
            was_table: Mutex::default(),
        })
    }

    /// Notes and returns whether `listing` was refused as a table's.
    fn is_table<T>(&self, listing: &Result<T, Error>) -> bool {
        let is_table = matches!(listing, Err(Error::TableFormat { .. }));
        *lock(&self.was_table) = Some(is_table);
        is_table
    }

    /// `None` unless the address is that of a whole table, or of one of Iceberg's metadata files.
    async fn head(&self) -> Result<Option<Head>, Error> {
        let (root, pinned) = iceberg::split_metadata_file(&self.address);
        let timeout = self.log_reader.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let storage = Storage::open(root, self.within.clone(), timeout, None);
        let storage = storage.map_err(|cause| Error::unreadable(self, cause))?;
        let find = move |storage: &Storage| {
            // A table that keeps both logs is written through Delta's.
            if pinned.is_none()
                && let Some(head) = delta::head(storage)?
            {
                return Ok(Some(head));
            }
            iceberg::head(storage, pinned.as_deref())
        };
        self.log_reader.run(&storage, find).await
    }
}

#[async_trait]
impl<F: Folder> Origin for FolderOrTable<F> {
    fn timeout(&self) -> Option<Duration> {
        self.log_reader.timeout
    }

    async fn version(&self) -> Option<String> {
        let version = self.folder.version().await;
        match self.is_table(&version) {
            true => Some(self.head().await.ok()??.version),
            false => version.ok()?,
        }
    }

    async fn log(&self) -> Result<Option<TableLog>, Error> {
        let was_table = *lock(&self.was_table);
        let is_table = match was_table {
            Some(known) => known,
            None => self.is_table(&self.folder.version().await),
        };
        if is_table && let Some(head) = self.head().await? {
            return self.log_reader.log(head).await.map(Some);
        }
        Ok(None)
    }

    async fn files_left_out(&self) -> Vec<String> {
        if !self.can_be_read_again() || *lock(&self.was_table) == Some(true) {
            return Vec::new();
        }
        let table = self.folder.table().await;
        table.map(|table| table.notes).unwrap_or_default()
    }

    fn can_be_read_again(&self) -> bool {
        self.folder.can_be_read_again()
    }
}

#[async_trait]
impl<F: Folder> TableReader for FolderOrTable<F> {
    async fn table(&self, request: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        let files = self.folder.table().await;
        if self.is_table(&files)
            && let Some(head) = self.head().await?
        {
            return self.log_reader.table(head, request).await;
        }
        files
    }

    fn threads(&self) -> usize {
        self.address.threads()
    }
}

impl<F: Folder> fmt::Display for FolderOrTable<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.fmt(f)
    }
}
