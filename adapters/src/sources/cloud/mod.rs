//! A file, folder or glob on S3, GCS or Azure, read by byte ranges.

mod client;
mod listing;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use async_trait::async_trait;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use self::client::Provider;
use self::listing::Selection;
use crate::fingerprint::fingerprint;
use crate::reader::{Kind, Location, Origin, Reader, TableReader};
use crate::table::listing::{Listing, with_dated_folders};
use crate::timeout::{DEFAULT_TIMEOUT, split_timeout, too_slow};
use crate::{Error, Object, Ranges, Request, Table};

const NAME: &str = "Object store";

pub(super) const S3: Kind = Kind {
    name: NAME,
    schemes: &["s3", "s3a", "s3n"],
    parse: |location| CloudFiles::parse(Provider::S3, "s3", location),
};

pub(super) const GCS: Kind = Kind {
    name: NAME,
    schemes: &["gs", "gcs"],
    parse: |location| CloudFiles::parse(Provider::Gcs, "gs", location),
};

pub(super) const AZURE: Kind = Kind {
    name: NAME,
    schemes: &["az", "azure", "abfs", "abfss", "wasb", "wasbs"],
    parse: |location| match location.scheme {
        "az" | "azure" => CloudFiles::parse(Provider::Azure, "az", location),
        _ => CloudFiles::parse(Provider::Azure, "abfss", location),
    },
};

const READ_AHEAD: usize = 1 << 20;
/// A thread waits for each of its requests, so a small machine needs more threads than cores.
const FEWEST_THREADS: usize = 6;

struct CloudFiles {
    provider: Provider,
    /// Such as `s3://bucket`.
    bucket: String,
    path: String,
    timeout: Duration,
}

impl CloudFiles {
    /// `scheme` is spelled as the provider's client wants it.
    fn parse(
        provider: Provider,
        scheme: &str,
        location: Location,
    ) -> Result<Arc<dyn Reader>, String> {
        let (rest, timeout) = split_timeout(location.rest)?;
        let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |c: char| {
            c.is_ascii_alphanumeric()
                || "-_.".contains(c)
                || (c == '@' && provider == Provider::Azure)
        };
        // In a glob `?` is any character, but a token or a signature would follow it with `name=`.
        let has_query = path
            .rsplit('/')
            .next()
            .and_then(|name| name.split_once('?'))
            .is_some_and(|(_, query)| query.contains('='));
        if bucket.is_empty()
            || !bucket.chars().all(is_name)
            || has_query
            || path.contains('&') && path.contains('?')
        {
            return Err(format!(
                "write it as {scheme}://BUCKET/PATH; credentials and endpoints come from the environment"
            ));
        }
        Selection::new(path)?;
        Ok(Arc::new(Self {
            provider,
            bucket: format!("{scheme}://{bucket}"),
            path: path.to_owned(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        }))
    }

    async fn list(&self) -> Result<(Connection, Listing<(String, ObjectMeta)>), Error> {
        let store = self.provider.connect(&self.bucket);
        let connection = Connection {
            store: store.map_err(|error| Error::unreadable(self, client::reason(&error)))?,
            runtime: Handle::current(),
            deadline: Instant::now() + self.timeout,
            timeout: self.timeout,
        };
        let selection =
            Selection::new(&self.path).map_err(|cause| Error::unreadable(self, cause))?;
        let files = selection
            .files(&self.to_string(), connection.store.as_ref())
            .await?;
        Ok((connection, files))
    }
}

#[async_trait]
impl Origin for CloudFiles {
    fn timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }

    async fn version(&self) -> Option<String> {
        let (_, Listing { files, .. }) = self.list().await.ok()?;
        let stamp = |(_, file): (_, ObjectMeta)| {
            format!(
                "{}/{} {} {} {:?}",
                self.bucket, file.location, file.size, file.last_modified, file.e_tag
            )
        };
        Some(fingerprint(files.into_iter().map(stamp)))
    }
}

#[async_trait]
impl TableReader for CloudFiles {
    async fn table(&self, _: &Request, _: Option<&[String]>) -> Result<Table, Error> {
        let (connection, Listing { files, notes }) = self.list().await?;
        let files = files.into_iter().map(|(relative, meta)| {
            let name = format!("{}/{}", self.bucket, meta.location);
            let path = with_dated_folders(&name, &relative);
            let file = RemoteFile {
                name,
                meta,
                connection: connection.clone(),
            };
            (path, Arc::new(file) as _)
        });
        let table = Table::new(&self.to_string(), files)?;
        Ok(Table { notes, ..table })
    }

    fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        cores.max(FEWEST_THREADS)
    }
}

impl fmt::Display for CloudFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket, self.path)
    }
}

#[derive(Clone)]
struct Connection {
    store: Arc<dyn ObjectStore>,
    runtime: Handle,
    deadline: Instant,
    timeout: Duration,
}

#[derive(Clone)]
struct RemoteFile {
    name: String,
    meta: ObjectMeta,
    connection: Connection,
}

impl Object for RemoteFile {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(Arc::new(self.clone()))
    }
}

impl Ranges for RemoteFile {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        let Connection {
            store,
            runtime,
            deadline,
            timeout,
        } = &self.connection;
        // The tag keeps the bytes of two versions of the file from being mixed.
        let options = GetOptions {
            range: Some((offset..offset + buffer.len() as u64).into()),
            if_match: self.meta.e_tag.clone(),
            ..GetOptions::default()
        };
        let get = async {
            store
                .get_opts(&self.meta.location, options)
                .await?
                .bytes()
                .await
        };
        let bytes = runtime
            .block_on(async { timeout_at(*deadline, get).await })
            .map_err(|_| io::Error::other(too_slow(*timeout)))?
            .map_err(|error| io::Error::other(client::reason(&error)))?;
        io::Read::read_exact(&mut bytes.as_ref(), buffer)
    }

    fn read_ahead(&self) -> usize {
        READ_AHEAD
    }
}
