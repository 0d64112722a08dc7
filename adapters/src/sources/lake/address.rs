//! Where a file or folder is, and whether it lies inside another. Catalogs and logs give addresses,
//! and neither is trusted.

use std::fmt;
use std::path::Path;

use crate::background::ALL_CORES;
use crate::sources::cloud::{self, BucketName};

#[derive(Clone)]
pub(crate) struct Address {
    /// `None` is this machine's disk.
    pub(super) bucket: Option<BucketName>,
    /// With forward slashes, and none at its end. On disk it is absolute.
    pub(super) path: String,
}

impl Address {
    pub fn on_disk(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let path = path
            .to_string_lossy()
            .replace(std::path::MAIN_SEPARATOR, "/");
        Self {
            bucket: None,
            path: path.trim_end_matches('/').to_owned(),
        }
    }

    pub fn in_bucket(bucket: BucketName, path: &str) -> Self {
        Self {
            bucket: Some(bucket),
            path: path.trim_matches('/').to_owned(),
        }
    }

    /// From a path, which may start from `base`, or from the URL of a file or an object.
    pub fn parse(text: &str, base: &Path) -> Option<Self> {
        let on_disk = |path| Some(Self::on_disk(&base.join(path)));
        match text.split_once(":/") {
            // Hadoop writes one slash, and others three.
            Some(("file", path)) if !path.starts_with('/') => on_disk(&text["file:".len()..]),
            Some(("file", path)) => on_disk(&path[1..]),
            // One letter is a drive.
            Some((scheme, rest)) if scheme.len() > 1 && !scheme.contains('/') => {
                let (bucket, path) =
                    BucketName::split(&scheme.to_lowercase(), rest.strip_prefix('/')?)?;
                Some(Self::in_bucket(bucket, path))
            }
            _ if text.is_empty() => None,
            _ => on_disk(text),
        }
    }

    pub(super) fn join(&self, relative: &str) -> Self {
        let path = match (&self.bucket, self.path.as_str()) {
            (Some(_), "") => relative.to_owned(),
            (_, folder) => format!("{folder}/{relative}"),
        };
        Self {
            bucket: self.bucket.clone(),
            path,
        }
    }

    /// Whether it is `folder` or lies below it. Links inside `folder` are its owner's, and count as
    /// part of it.
    pub fn is_in(&self, folder: &Self) -> bool {
        let starts_with = |folder: &str| {
            let below = Path::new(&self.path).strip_prefix(folder);
            below.is_ok_and(|below| !climbs(&below.to_string_lossy()))
        };
        let real = || {
            Path::new(&folder.path)
                .canonicalize()
                .ok()
                .filter(|_| self.bucket.is_none())
        };
        self.bucket == folder.bucket
            && (starts_with(&folder.path)
                || real().is_some_and(|real| starts_with(&real.to_string_lossy())))
    }

    /// How many threads read it.
    pub(super) fn threads(&self) -> usize {
        self.bucket.as_ref().map_or(ALL_CORES, |_| cloud::threads())
    }
}

/// Whether a relative path could lead out of its folder.
pub(super) fn climbs(path: &str) -> bool {
    path.split(['/', '\\']).any(|part| part == "..")
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bucket {
            Some(bucket) => write!(f, "{}/{}", bucket.url, self.path),
            None => f.write_str(&self.path),
        }
    }
}
