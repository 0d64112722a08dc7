//! Lists and reads a table's files, on disk or in a bucket. Every method but `open` blocks.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::address::{Address, climbs};
use crate::background::check_wanted;
use crate::error::{Fault, decoding};
use crate::limits::{MOST_FILES, TooLarge};
use crate::read::OpenFile;
use crate::sources::cloud::{Bucket, S3Keys};
use crate::{Object, Ranges};

/// The most bytes in a file of the log that is read whole, also once it is unpacked.
pub(super) const LONGEST_LOG_FILE: u64 = 1 << 30;
pub(super) const LOG_FILE_TOO_LONG: &str =
    "it is over the limit of 1 GB for one file of a table's log";

#[derive(Clone)]
pub(super) struct Storage {
    /// The table's folder.
    root: Address,
    /// Where else its files may lie.
    within: Option<Address>,
    bucket: Option<Bucket>,
}

/// A file that a folder's listing found.
#[derive(Clone)]
pub(super) struct Entry {
    pub name: String,
    pub size: u64,
    pub modified: SystemTime,
}

/// A file that the table may read.
#[derive(Clone)]
pub(super) struct File {
    pub address: Address,
    /// Saves an object store a request.
    pub size: Option<u64>,
}

impl Storage {
    pub fn open(
        root: Address,
        within: Option<Address>,
        timeout: Duration,
        keys: Option<&S3Keys>,
    ) -> Result<Self, String> {
        let bucket = root.bucket.as_ref().map(|name| name.open(timeout, keys));
        Ok(Self {
            within: within.filter(|within| within.bucket == root.bucket),
            bucket: bucket.transpose()?,
            root,
        })
    }

    pub fn root(&self) -> &Address {
        &self.root
    }

    pub fn threads(&self) -> usize {
        self.root.threads()
    }

    /// The file that a log names, by a URL or by its path from the table's folder.
    pub fn locate(&self, path: &str, size: Option<u64>) -> Result<File, Fault> {
        let has_scheme = path
            .split('/')
            .next()
            .is_some_and(|first| first.ends_with(':'));
        let address = if has_scheme || Path::new(path).is_absolute() {
            let is_allowed = |address: &Address| {
                let mut folders = [&self.root].into_iter().chain(&self.within);
                folders.any(|folder| address.is_in(folder))
            };
            Address::parse(path, Path::new("")).filter(is_allowed)
        } else {
            (!climbs(path)).then(|| self.root.join(path))
        };
        let address = address.ok_or(
            "its log names a file outside its folder, as a shallow clone's or an imported table's \
             does; read it through a `lake` that holds both, or give iceberg:// a `within`",
        )?;
        Ok(File { address, size })
    }

    /// The files right inside one of the table's folders whose names sort after `after`, in order.
    pub fn list(&self, folder: &str, after: &str) -> Result<Vec<Entry>, Fault> {
        let folder = self.root.join(folder).path;
        let mut entries = match &self.bucket {
            Some(bucket) => list_bucket(bucket, &folder, after)?,
            None => list_disk(&folder, after)?,
        };
        if entries.len() > MOST_FILES {
            return Err(TooLarge("its log has over 1,000,000 files".into()).into());
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn object(&self, file: &File) -> io::Result<Arc<dyn Object>> {
        let path = &file.address.path;
        let Some(bucket) = &self.bucket else {
            return Ok(Arc::new(DiskFile(path.clone())));
        };
        let path = object_path(path)?;
        let size = file.size.map_or_else(|| bucket.size(&path), Ok)?;
        Ok(bucket.object(path, size, None))
    }

    /// Runs `decode` on an open file, and names the file in any failure.
    pub fn decode<T>(
        &self,
        file: &File,
        decode: impl FnOnce(Arc<dyn Ranges>) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        check_wanted()?;
        let open = || decode(self.object(file)?.open()?);
        Ok(decoding(&file.address.to_string(), open)?)
    }

    /// The same with all the file's bytes.
    pub fn read<T>(
        &self,
        file: &File,
        decode: impl FnOnce(&[u8]) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.decode(file, |file| decode(&bytes(file.as_ref(), 0, file.size())?))
    }
}

pub(super) fn bytes(file: &dyn Ranges, offset: u64, length: u64) -> Result<Vec<u8>, Fault> {
    if offset.saturating_add(length) > file.size() {
        return Err("it is shorter than the table's log says".into());
    }
    if length > LONGEST_LOG_FILE {
        return Err(TooLarge(LOG_FILE_TOO_LONG.into()).into());
    }
    let mut bytes = vec![0; length as usize];
    file.read_at(offset, &mut bytes)?;
    Ok(bytes)
}

fn object_path(path: &str) -> io::Result<object_store::path::Path> {
    let invalid = |_| io::Error::other("its path has an empty part, `.` or a control character");
    object_store::path::Path::parse(path).map_err(invalid)
}

fn list_bucket(bucket: &Bucket, folder: &str, after: &str) -> io::Result<Vec<Entry>> {
    let folder = object_path(folder)?;
    let objects = bucket.list(&folder, after)?;
    // A listing that was cut short is passed on whole, so that it is refused for its length.
    let is_whole = objects.len() <= MOST_FILES;
    let objects = objects.into_iter();
    let objects =
        objects.filter(|object| !is_whole || object.location.parent().as_ref() == Some(&folder));
    let entry = |object: object_store::ObjectMeta| Entry {
        name: object.location.filename().unwrap_or_default().to_owned(),
        size: object.size,
        modified: object.last_modified.into(),
    };
    Ok(objects.map(entry).collect())
}

fn list_disk(folder: &str, after: &str) -> io::Result<Vec<Entry>> {
    if !Path::new(folder).is_dir() {
        return Ok(Vec::new());
    }
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.as_str() <= after {
            continue;
        }
        match fs::metadata(entry.path()) {
            Ok(found) if found.is_file() => entries.push(Entry {
                name,
                size: found.len(),
                modified: found.modified()?,
            }),
            // A writer's temporary file may be gone by now.
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        if entries.len() > MOST_FILES {
            break;
        }
    }
    Ok(entries)
}

struct DiskFile(String);

impl Object for DiskFile {
    fn name(&self) -> &str {
        &self.0
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(Arc::new(OpenFile::new(fs::File::open(&self.0)?)?))
    }
}
