//! A file, folder or glob on S3, GCS or Azure, read by byte ranges.

mod bucket;
mod client;
mod listing;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::ObjectMeta;

pub(super) use self::bucket::{Bucket, BucketName};
pub(super) use self::client::S3Keys;
use self::listing::Selection;
use super::lake::{Address, Folder, FolderOrTable};
use crate::fingerprint::fingerprint;
use crate::reader::{Kind, Location, Reader};
use crate::table::listing::{Listing, with_dated_folders};
use crate::timeout::{DEFAULT_TIMEOUT, split_timeout};
use crate::{Error, Table};

const NAME: &str = "Object store";

pub(super) const S3: Kind = Kind {
    name: NAME,
    schemes: &["s3", "s3a", "s3n"],
    parse,
};

pub(super) const GCS: Kind = Kind {
    name: NAME,
    schemes: &["gs", "gcs"],
    parse,
};

pub(super) const AZURE: Kind = Kind {
    name: NAME,
    schemes: &["az", "azure", "abfs", "abfss", "wasb", "wasbs"],
    parse,
};

/// A thread waits for each of its requests, so a small machine needs more threads than cores.
pub(super) fn threads() -> usize {
    const FEWEST_THREADS: usize = 6;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    cores.max(FEWEST_THREADS)
}

fn parse(location: Location) -> Result<Arc<dyn Reader>, String> {
    let (rest, timeout) = split_timeout(location.rest)?;
    // In a glob `?` is any character, but a token or a signature would follow it with `name=`.
    let has_query = |path: &str| {
        let query = path
            .rsplit('/')
            .next()
            .and_then(|name| name.split_once('?'));
        query.is_some_and(|(_, query)| query.contains('='))
            || path.contains('&') && path.contains('?')
    };
    let split = BucketName::split(location.scheme, rest).filter(|(_, path)| !has_query(path));
    let (bucket, path) = split.ok_or_else(|| {
        format!(
            "write it as {}://BUCKET/PATH; credentials and endpoints come from the environment",
            location.scheme
        )
    })?;
    Selection::new(path)?;
    let address = Address::in_bucket(bucket.clone(), path);
    let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
    let files = CloudFiles {
        bucket,
        path: path.to_owned(),
        timeout,
    };
    Ok(FolderOrTable::reader(
        files,
        address,
        Some(timeout),
        &location,
    ))
}

struct CloudFiles {
    bucket: BucketName,
    path: String,
    timeout: Duration,
}

impl CloudFiles {
    async fn list(&self) -> Result<(Bucket, Listing<(String, ObjectMeta)>), Error> {
        let failed = |cause| Error::unreadable(self, cause);
        let bucket = self.bucket.open(self.timeout, None).map_err(failed)?;
        let selection = Selection::new(&self.path).map_err(failed)?;
        let files = selection
            .files(&self.to_string(), bucket.store.as_ref())
            .await?;
        Ok((bucket, files))
    }
}

#[async_trait]
impl Folder for CloudFiles {
    async fn version(&self) -> Result<Option<String>, Error> {
        let (_, Listing { files, .. }) = self.list().await?;
        let stamp = |(_, file): (_, ObjectMeta)| {
            format!(
                "{}/{} {} {} {:?}",
                self.bucket.url, file.location, file.size, file.last_modified, file.e_tag
            )
        };
        Ok(Some(fingerprint(files.into_iter().map(stamp))))
    }

    async fn table(&self) -> Result<Table, Error> {
        let (bucket, Listing { files, notes }) = self.list().await?;
        let files = files.into_iter().map(|(relative, meta)| {
            let file = bucket.object(meta.location, meta.size, meta.e_tag);
            (with_dated_folders(file.name(), &relative), file)
        });
        let table = Table::new(&self.to_string(), files)?;
        Ok(Table { notes, ..table })
    }
}

impl fmt::Display for CloudFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.bucket.url, self.path)
    }
}
