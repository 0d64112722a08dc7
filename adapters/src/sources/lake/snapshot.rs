//! One version of a table, in terms that both formats share.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use jiff::Timestamp;
use rayon::prelude::*;

use super::TableLog;
use super::deletes::{DeleteFile, DeleteFiles, DeletionVector};
use super::storage::{File, Storage};
use crate::error::Fault;
use crate::limits::{MOST_FILES, TooLarge};
use crate::profile::find_name;
use crate::read::{DataFile, DateOrder, Mapping, NO_TIME, TableColumn, time_of};
use crate::{Request, Table};

pub(super) const UNCOUNTED: &str = "its type is not counted";

pub(super) struct Snapshot {
    pub columns: Arc<[TableColumn]>,
    /// Oldest first.
    pub files: Vec<LiveFile>,
    pub delete_files: Vec<DeleteFile>,
    pub last_write: Option<Timestamp>,
}

pub(super) struct LiveFile {
    pub file: File,
    /// Deleted rows included.
    pub rows: Option<u64>,
    /// The positions of partition columns, and their values as text.
    pub partition: Vec<(usize, Option<String>)>,
    /// The positions of date and timestamp columns, and the microseconds that their values lie in.
    pub spans: Vec<(usize, RangeInclusive<i64>)>,
    pub deletion_vector: Option<DeletionVector>,
    /// The positions of the [`Snapshot::delete_files`] that apply to it.
    pub delete_files: Vec<u32>,
}

pub(super) fn check_files(files: usize) -> Result<(), TooLarge> {
    match files <= MOST_FILES {
        true => Ok(()),
        false => Err(TooLarge("it has over 1,000,000 files".into())),
    }
}

/// The type of `decimal(10, 2)`, which both formats spell alike.
pub(super) fn decimal(name: &str) -> Option<DataType> {
    let (precision, scale) = name
        .strip_prefix("decimal(")?
        .strip_suffix(')')?
        .split_once(',')?;
    Some(DataType::Decimal128(
        precision.trim().parse().ok()?,
        scale.trim().parse().ok()?,
    ))
}

impl Snapshot {
    pub fn log(&self) -> TableLog {
        let live_rows = |file: &LiveFile| {
            let deleted = file
                .deletion_vector
                .as_ref()
                .map_or(0, |vector| vector.rows);
            file.rows
                .filter(|_| file.delete_files.is_empty())?
                .checked_sub(deleted)
        };
        TableLog {
            last_write: self.last_write,
            rows: self
                .files
                .iter()
                .try_fold(0u64, |rows, file| rows.checked_add(live_rows(file)?)),
        }
    }

    /// The files that may hold rows in the request's range.
    pub fn table(&self, name: &str, storage: &Storage, request: &Request) -> Result<Table, Fault> {
        let names = self.columns.iter().map(|column| column.name.as_str());
        let time = request
            .time_column
            .as_ref()
            .and_then(|time| find_name(names, time.trim()));
        let is_outside = |file: &LiveFile| {
            let (span, range) = file.span(time?).zip(request.range)?;
            Some(
                *span.end() < range.start.as_microsecond()
                    || *span.start() >= range.end.as_microsecond(),
            )
        };
        let files: Vec<_> = self
            .files
            .iter()
            .filter(|file| is_outside(file) != Some(true))
            .collect();
        if files.is_empty() {
            let field =
                |column: &TableColumn| Field::new(&column.name, column.data_type.clone(), true);
            let schema = Schema::new(self.columns.iter().map(field).collect::<Vec<_>>());
            return Ok(Table::from_batches(name, &schema, [])?);
        }
        let delete_files = DeleteFiles::read(storage, &self.delete_files, &files)?;
        let open = |live: &LiveFile| {
            let mut mapping = Mapping::new(self.columns.clone());
            mapping.partition = live.partition.clone();
            mapping.deleted = delete_files.deleted_rows(storage, live, &mapping)?;
            if let Some(vector) = &live.deletion_vector {
                mapping.deleted |= vector.read(storage)?;
            }
            Ok(DataFile::mapped(storage.object(&live.file)?, mapping))
        };
        Ok(Table {
            name: name.to_owned(),
            files: files
                .into_par_iter()
                .map(open)
                .collect::<Result<_, Fault>>()?,
            notes: Vec::new(),
        })
    }
}

impl LiveFile {
    fn span(&self, column: usize) -> Option<RangeInclusive<i64>> {
        if let Some((_, span)) = self.spans.iter().find(|(at, _)| *at == column) {
            return Some(span.clone());
        }
        let (_, value) = self.partition.iter().find(|(at, _)| *at == column)?;
        let time = match value {
            Some(text) => time_of(text.as_bytes(), DateOrder::Unknown).ok()?,
            None => NO_TIME,
        };
        Some(time..=time)
    }
}
