//! A file, folder or glob on S3, GCS or Azure, read by byte ranges.

mod client;
mod listing;

use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use object_store::{GetOptions, ObjectMeta, ObjectStore};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use self::client::Provider;
use self::listing::Selection;
use crate::source::{DEFAULT_TIMEOUT, blocking, fingerprint, parse_timeout, too_slow};
use crate::table::with_dated_folders;
use crate::{Error, Object, Ranges, Table};

const READ_AHEAD: usize = 1 << 20;
/// A thread waits for each of its requests, so a small machine needs more threads than cores.
const FEWEST_THREADS: usize = 6;
static READERS: LazyLock<Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    ThreadPoolBuilder::new()
        .num_threads(rayon::current_num_threads().max(FEWEST_THREADS))
        .build()
});

#[derive(Clone, PartialEq, Eq)]
pub struct CloudFiles {
    provider: Provider,
    /// Such as `s3://bucket`.
    bucket: String,
    path: String,
    timeout: Duration,
}

impl CloudFiles {
    pub(crate) fn serves(scheme: &str) -> bool {
        Provider::of(scheme).is_some()
    }

    pub(crate) fn new(scheme: &str, rest: &str) -> Result<Self, String> {
        let (provider, scheme) = Provider::of(scheme).ok_or("it is not an object store")?;
        let (rest, timeout) = match rest.rsplit_once("?timeout=") {
            Some((rest, timeout)) => (rest, parse_timeout(timeout)?),
            None => (rest, DEFAULT_TIMEOUT),
        };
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
        Ok(Self {
            provider,
            bucket: format!("{scheme}://{bucket}"),
            path: path.to_owned(),
            timeout,
        })
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        count: impl FnOnce(Table) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (connection, files) = self.list().await?;
        let files = files.into_iter().map(|(relative, meta)| {
            let name = format!("{}/{}", self.bucket, meta.location);
            (
                with_dated_folders(&name, &relative),
                Arc::new(RemoteFile {
                    name,
                    meta,
                    connection: connection.clone(),
                }) as _,
            )
        });
        let table = Table::new(&self.to_string(), files)?;
        let readers = READERS
            .as_ref()
            .map_err(|error| Error::unreadable(self, error))?;
        blocking(self.to_string(), move || readers.install(|| count(table))).await
    }

    pub(crate) async fn version(&self) -> Result<String, Error> {
        let (_, files) = self.list().await?;
        let stamp = |(_, file): (_, ObjectMeta)| {
            format!(
                "{}/{} {} {} {:?}",
                self.bucket, file.location, file.size, file.last_modified, file.e_tag
            )
        };
        Ok(fingerprint(files.into_iter().map(stamp)))
    }

    async fn list(&self) -> Result<(Connection, Vec<(String, ObjectMeta)>), Error> {
        let deadline = Instant::now() + self.timeout;
        let store = self
            .provider
            .connect(&self.bucket)
            .map_err(|error| Error::unreadable(self, client::reason(&error)))?;
        let selection =
            Selection::new(&self.path).map_err(|cause| Error::unreadable(self, cause))?;
        let listed = timeout_at(deadline, selection.files(&self.to_string(), store.as_ref())).await;
        let files = listed.map_err(|_| Error::unreadable(self, too_slow(self.timeout)))??;
        Ok((
            Connection {
                store,
                runtime: Handle::current(),
                deadline,
                timeout: self.timeout,
            },
            files,
        ))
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
