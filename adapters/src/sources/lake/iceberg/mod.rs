//! Apache Iceberg: the current snapshot of a metadata file, found in the table's folder or given by
//! a REST catalog.

mod avro;
mod manifests;
mod metadata;
mod rest;

use self::metadata::Metadata;
pub(crate) use self::rest::REST;
use super::storage::{Entry, File, Storage};
use super::{Address, Head};
use crate::error::Fault;
use crate::fingerprint::fingerprint;

const FOLDER: &str = "metadata";
const NAME_ONE: &str =
    "read it through its catalog with iceberg://, or name its current metadata file";

fn is_metadata_file(name: &str) -> bool {
    name.trim_end_matches(".gz").ends_with(".metadata.json") && !name.starts_with('.')
}

/// The table's folder, and the name of a metadata file if `address` is that of one.
pub(super) fn split_metadata_file(address: &Address) -> (Address, Option<String>) {
    match address.path.rsplit_once(&format!("/{FOLDER}/")) {
        Some((table, name)) if is_metadata_file(name) => {
            let root = Address {
                bucket: address.bucket.clone(),
                path: table.to_owned(),
            };
            (root, Some(name.to_owned()))
        }
        _ => (address.clone(), None),
    }
}

/// The file that the metadata calls `path`. A table writes every path in full, from its `location`,
/// which is no longer where it is once it has been copied or mounted elsewhere.
pub(super) fn locate(
    storage: &Storage,
    location: &str,
    path: &str,
    size: Option<u64>,
) -> Result<File, Fault> {
    /// Writers differ in the scheme, as in `s3a://` and `file:/`.
    fn bare(url: &str) -> &str {
        let path = url.split_once(":/").map_or(url, |(_, path)| path);
        path.trim_start_matches("./").trim_matches('/')
    }
    let below = bare(path)
        .strip_prefix(bare(location))
        .filter(|below| below.starts_with('/'));
    storage.locate(
        below.map_or(path, |below| below.trim_start_matches('/')),
        size,
    )
}

/// `None` if the folder has no metadata file. `pinned` names the one to read.
pub(super) fn head(storage: &Storage, pinned: Option<&str>) -> Result<Option<Head>, Fault> {
    let mut entries = storage.list(FOLDER, "")?;
    entries.retain(|entry| {
        is_metadata_file(&entry.name) && pinned.is_none_or(|name| name == entry.name)
    });
    let Some(last_written) = entries.iter().max_by_key(|entry| entry.modified).cloned() else {
        return Ok(None);
    };
    let current = highest_version(&entries)?.clone();
    let stamp = |entry: &Entry| format!("{} {} {:?}", entry.name, entry.size, entry.modified);
    let version = fingerprint([
        storage.root().to_string(),
        stamp(&current),
        stamp(&last_written),
    ]);
    let load = move |storage: &Storage| {
        let read = |entry: &Entry| {
            let file = storage.locate(&format!("{FOLDER}/{}", entry.name), Some(entry.size))?;
            storage.read(&file, Metadata::parse)
        };
        let metadata = read(&current)?;
        // A table that is dropped and made again counts from 0 beside the old one's files.
        if last_written.name != current.name
            && read(&last_written)?.table_uuid != metadata.table_uuid
        {
            return Err(format!("its folder holds more than one Iceberg table; {NAME_ONE}").into());
        }
        manifests::snapshot(storage, &metadata)
    };
    Ok(Some(Head {
        storage: storage.clone(),
        version,
        load: Box::new(load),
    }))
}

/// Names start with a version, as in `v7.metadata.json` and `00007-UUID.metadata.json`. A commit
/// that failed can leave a second file of one version, and only the catalog knows which counts.
fn highest_version(entries: &[Entry]) -> Result<&Entry, Fault> {
    let version = |entry: &&Entry| {
        let digits = entry
            .name
            .trim_start_matches('v')
            .split(['-', '.'])
            .next()?;
        digits.parse::<u64>().ok()
    };
    let highest = entries.iter().filter_map(|entry| version(&entry)).max();
    let mut candidates = entries.iter().filter(|entry| version(entry) == highest);
    match (candidates.next(), candidates.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(
            format!("several of its Iceberg metadata files could be the newest; {NAME_ONE}").into(),
        ),
    }
}
