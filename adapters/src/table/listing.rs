//! Which files of a folder hold a table's rows, on a disk or in an object store.

use crate::Error;
use crate::read::is_dated;

/// A file's `relative` path, behind the partitions by time that its whole `name` has above that.
pub(crate) fn with_dated_folders(name: &str, relative: &str) -> String {
    let named = name
        .split('/')
        .rev()
        .skip(relative.split('/').count())
        .filter(|folder| is_dated(folder));
    named.fold(relative.to_owned(), |path, folder| {
        format!("{folder}/{path}")
    })
}

/// Whether a file or folder is a writer's marker or work in progress, such as `_SUCCESS`.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '~']) || (name.starts_with('_') && !name.contains('='))
}

/// Fails if `path`, below a table's folder, belongs to a format whose log says which files count.
pub(crate) fn refuse_table_format(name: &str, path: &str) -> Result<(), Error> {
    let inside = |folder| path.split('/').rev().skip(1).any(|part| part == folder);
    let format = if inside("_delta_log") {
        "a Delta"
    } else if inside(".hoodie") {
        "a Hudi"
    } else if inside("metadata") && path.trim_end_matches(".gz").ends_with(".metadata.json") {
        "an Iceberg"
    } else {
        return Ok(());
    };
    Err(Error::TableFormat {
        name: name.to_owned(),
        format,
    })
}

/// The files of a folder that hold data. Those that might, such as `.txt` and `.json`, count only
/// when none surely does: beside Parquet files they are notes and manifests.
pub(crate) fn data_files<T>(mut files: Vec<T>, path: impl Fn(&T) -> &str) -> Vec<T> {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum IsData {
        No,
        Perhaps,
        Surely,
    }
    let is_data = |file: &T| {
        let name = path(file)
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let mut parts = name
            .split('.')
            .skip(1)
            .filter(|part| !["gz", "gzip", "zst", "zstd"].contains(part));
        match parts.by_ref().last() {
            Some(
                "parquet" | "parq" | "pq" | "csv" | "tsv" | "tab" | "psv" | "jsonl" | "ndjson",
            ) => IsData::Surely,
            Some("arrow" | "arrows" | "feather" | "ipc") => IsData::Surely,
            // Unreadable here, but leaving them out would give a verdict on part of the data.
            Some("orc" | "avro" | "bz2" | "xz" | "lz4" | "snappy") => IsData::Surely,
            // Hive, Spark and Trino number their files, with or without an extension.
            None | Some("json" | "txt") if name.starts_with("part-") => IsData::Surely,
            None if name.starts_with(|c: char| c.is_ascii_digit()) => IsData::Surely,
            None | Some("json" | "txt" | "dat" | "log") if !name.starts_with("readme") => {
                IsData::Perhaps
            }
            _ => IsData::No,
        }
    };
    let best = files
        .iter()
        .map(is_data)
        .max()
        .unwrap_or(IsData::No)
        .max(IsData::Perhaps);
    files.retain(|file| is_data(file) == best);
    files
}
