//! An open bucket, whose objects are read from threads that may block.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::client::{self, Provider, S3Keys};
use crate::limits::MOST_FILES;
use crate::timeout::too_slow;
use crate::{Object, Ranges};

const READ_AHEAD: usize = 1 << 20;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct BucketName {
    provider: Provider,
    /// Such as `s3://bucket`, with the scheme as the provider's client wants it.
    pub url: String,
}

impl BucketName {
    /// The bucket and the path of `scheme://rest`, if that is in an object store.
    pub fn split<'a>(scheme: &str, rest: &'a str) -> Option<(Self, &'a str)> {
        let (provider, scheme) = match scheme {
            "s3" | "s3a" | "s3n" => (Provider::S3, "s3"),
            "gs" | "gcs" => (Provider::Gcs, "gs"),
            "az" | "azure" => (Provider::Azure, "az"),
            "abfs" | "abfss" | "wasb" | "wasbs" => (Provider::Azure, "abfss"),
            _ => return None,
        };
        let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |c: char| {
            c.is_ascii_alphanumeric()
                || "-_.".contains(c)
                || (c == '@' && provider == Provider::Azure)
        };
        let url = format!("{scheme}://{name}");
        (!name.is_empty() && name.chars().all(is_allowed)).then_some((Self { provider, url }, path))
    }

    /// Sends nothing yet. `keys` stand in for those of the environment.
    pub fn open(&self, timeout: Duration, keys: Option<&S3Keys>) -> Result<Bucket, String> {
        let store = self.provider.connect(&self.url, keys);
        Ok(Bucket {
            url: self.url.clone(),
            store: store.map_err(|error| client::reason(&error))?,
            runtime: Handle::current(),
            deadline: Instant::now() + timeout,
            timeout,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Bucket {
    url: String,
    pub(super) store: Arc<dyn ObjectStore>,
    runtime: Handle,
    deadline: Instant,
    timeout: Duration,
}

impl Bucket {
    /// With an `e_tag`, the bytes of two versions of the file are never mixed.
    pub fn object(&self, path: Path, size: u64, e_tag: Option<String>) -> Arc<dyn Object> {
        Arc::new(RemoteFile {
            name: format!("{}/{path}", self.url),
            path,
            size,
            e_tag,
            bucket: self.clone(),
        })
    }

    /// The objects below `folder` whose names sort after `after`, up to one more than [`MOST_FILES`].
    pub fn list(&self, folder: &Path, after: &str) -> io::Result<Vec<ObjectMeta>> {
        let listing = match after {
            "" => self.store.list(Some(folder)),
            _ => self
                .store
                .list_with_offset(Some(folder), &folder.clone().join(after)),
        };
        self.wait(listing.take(MOST_FILES + 1).try_collect())
    }

    pub fn size(&self, path: &Path) -> io::Result<u64> {
        let options = GetOptions {
            head: true,
            ..GetOptions::default()
        };
        Ok(self.wait(self.store.get_opts(path, options))?.meta.size)
    }

    fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
        let answer = self
            .runtime
            .block_on(async { timeout_at(self.deadline, request).await });
        let answer = answer.map_err(|_| io::Error::other(too_slow(self.timeout)))?;
        answer.map_err(|error| {
            let kind = match error {
                object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
                _ => io::ErrorKind::Other,
            };
            io::Error::new(kind, client::reason(&error))
        })
    }
}

#[derive(Clone)]
struct RemoteFile {
    name: String,
    path: Path,
    size: u64,
    e_tag: Option<String>,
    bucket: Bucket,
}

impl Object for RemoteFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(Arc::new(self.clone()))
    }

    fn version(&self) -> Option<String> {
        Some(format!("{} {}", self.size, self.e_tag.as_ref()?))
    }
}

impl Ranges for RemoteFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let options = GetOptions {
            range: Some((offset..offset + buffer.len() as u64).into()),
            if_match: self.e_tag.clone(),
            ..GetOptions::default()
        };
        let store = &self.bucket.store;
        let get = async { store.get_opts(&self.path, options).await?.bytes().await };
        io::Read::read_exact(&mut self.bucket.wait(get)?.as_ref(), buffer)
    }

    fn read_ahead(&self) -> usize {
        READ_AHEAD
    }
}
