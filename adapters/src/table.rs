//! A set of files that hold one table, wherever their bytes come from.

use std::fs;
use std::io::{self, BufWriter, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Schema;

use crate::folder::OpenFile;
use crate::limits::{LONGEST_STREAM, Limited};
use crate::read::{DataFile, is_dated};
use crate::{Error, Object, Profile, Ranges, Request, Timeline, count};

/// Its methods block, and use every thread of the current rayon pool.
pub struct Table {
    pub(crate) name: String,
    pub(crate) files: Vec<DataFile>,
}

impl Table {
    /// From files in a fixed order, each with its path below the table's folder, in which
    /// `key=value` folders become columns. `name` is for messages.
    pub fn new(
        name: &str,
        files: impl IntoIterator<Item = (String, Arc<dyn Object>)>,
    ) -> Result<Self, Error> {
        let files: Vec<_> = files
            .into_iter()
            .map(|(path, object)| DataFile::new(object, &path))
            .collect();
        if files.is_empty() {
            return Err(Error::NoFiles {
                name: name.to_owned(),
            });
        }
        Ok(Self {
            name: name.to_owned(),
            files,
        })
    }

    /// From a stream in any file format. Counting may need several passes, so the stream is first
    /// copied to a nameless temporary file.
    pub fn from_bytes(name: &str, bytes: impl Read) -> Result<Self, Error> {
        let mut bytes = Limited {
            bytes,
            left: LONGEST_STREAM,
            words: "it gave more than the limit of 16 GB",
        };
        Self::spool(name, |mut file| {
            io::copy(&mut bytes, &mut file)
                .map(drop)
                .map_err(|error| Error::unreadable(name, error))
        })
    }

    /// From Arrow batches, kept like [`Table::from_bytes`].
    pub fn from_batches(
        name: &str,
        schema: &Schema,
        batches: impl IntoIterator<Item = Result<RecordBatch, Error>>,
    ) -> Result<Self, Error> {
        let failed = |error| Error::unreadable(name, error);
        Self::spool(name, |file| {
            let mut writer = StreamWriter::try_new(BufWriter::new(file), schema).map_err(failed)?;
            for batch in batches {
                writer.write(&batch?).map_err(failed)?;
            }
            writer
                .finish()
                .and_then(|()| writer.flush())
                .map_err(failed)
        })
    }

    fn spool(name: &str, fill: impl FnOnce(&fs::File) -> Result<(), Error>) -> Result<Self, Error> {
        let failed =
            |error| Error::unreadable(name, format!("cannot keep a temporary copy: {error}"));
        let file = tempfile::tempfile().map_err(failed)?;
        fill(&file)?;
        let spooled = Spooled {
            name: name.to_owned(),
            file: Arc::new(OpenFile::new(file).map_err(failed)?),
        };
        Self::new(name, [(String::new(), Arc::new(spooled) as _)])
    }

    pub fn profile(&self, request: &Request) -> Result<Profile, Error> {
        count::profile(self, request)
    }

    pub fn timeline(&self, time_column: &str) -> Result<Timeline, Error> {
        count::timeline(self, time_column)
    }
}

struct Spooled {
    name: String,
    file: Arc<OpenFile>,
}

impl Object for Spooled {
    fn name(&self) -> &str {
        &self.name
    }

    fn open(&self) -> io::Result<Arc<dyn Ranges>> {
        Ok(self.file.clone())
    }
}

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
