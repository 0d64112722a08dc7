//! A set of files that hold one table, wherever their bytes come from.

pub(crate) mod file_names;
pub(crate) mod file_times;
pub(crate) mod listing;
pub(crate) mod loads;
pub(crate) mod pattern;

use std::fs;
use std::io::{self, BufWriter, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Schema;

use crate::limits::{LONGEST_STREAM, Limited};
use crate::read::{DataFile, OpenFile};
use crate::{Error, Object, Ranges};

/// Its methods, most of which are in `count`, block and use every thread of the current rayon pool.
pub struct Table {
    pub(crate) name: String,
    pub(crate) files: Vec<DataFile>,
    /// What is to be said of the files that were left out.
    pub(crate) notes: Vec<String>,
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
            notes: Vec::new(),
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
