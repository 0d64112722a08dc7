//! Reads a snapshot's manifests, and finds the deletes that apply to each data file.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow_schema::DataType;
use foldhash::HashMap;
use rayon::prelude::*;

use super::avro::{self, Datum};
use super::locate;
use super::metadata::{Commit, Metadata, PartitionField};
use crate::error::Fault;
use crate::read::{TableColumn, hyphenated, micros_per_unit, time_text, to_micros};
use crate::sources::lake::deletes::{DeleteBy, DeleteFile, DeletionVector, VectorBytes};
use crate::sources::lake::snapshot::{LiveFile, Snapshot, check_files};
use crate::sources::lake::storage::{File, Storage};

const CORRUPT: &str = "it is no Iceberg manifest";
/// The field id of `file_path` in a file of deleted positions.
const FILE_PATH_ID: i64 = 2_147_483_546;

struct Manifest {
    file: File,
    spec_id: i64,
    /// Entries without a sequence number of their own have this one.
    sequence: i64,
}

/// A live file of any kind.
struct ManifestEntry {
    sequence: i64,
    /// The spec and the values. `None` if the spec has no fields.
    partition: Option<String>,
    content: Content,
}

enum Content {
    Data(LiveFile),
    /// With the address of the data file, if it is for one alone.
    Deletes(DeleteFile, Option<String>),
    Vector(DeletionVector, String),
}

struct ManifestReader<'a> {
    storage: &'a Storage,
    metadata: &'a Metadata,
    columns: &'a [TableColumn],
    /// The positions of the columns, by their ids.
    positions: HashMap<i64, usize>,
    location: Arc<str>,
}

pub(super) fn snapshot(storage: &Storage, metadata: &Metadata) -> Result<Snapshot, Fault> {
    let current = metadata.current()?;
    let columns = metadata.columns()?;
    let ids = columns
        .iter()
        .map(|column| column.id.unwrap_or_default().into());
    let reader = ManifestReader {
        storage,
        metadata,
        columns: &columns,
        positions: ids.zip(0..).collect(),
        location: metadata.location.as_str().into(),
    };
    let manifests = current.map_or(Ok(Vec::new()), |commit| reader.manifests(commit))?;
    let mut entries = Vec::new();
    // A few at a time, so that a table past the limit is refused early.
    for manifests in manifests.chunks(64) {
        let read = manifests
            .par_iter()
            .map(|manifest| reader.entries(manifest));
        entries.extend(read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        check_files(entries.len())?;
    }
    entries.sort_by_key(|entry| entry.sequence);
    let (files, delete_files) = match_deletes(entries);
    Ok(Snapshot {
        columns: columns.into(),
        files,
        delete_files,
        last_write: metadata.last_write(),
    })
}

/// What a delete file may apply to.
#[derive(PartialEq, Eq, Hash)]
enum DeleteScope {
    Table,
    Partition(String),
    File(String),
}

/// Deleted positions apply to the files of their own commit and older ones, and deleted keys to
/// older ones alone. A deletion vector holds all of a file's deleted positions.
fn match_deletes(entries: Vec<ManifestEntry>) -> (Vec<LiveFile>, Vec<DeleteFile>) {
    let mut data = Vec::new();
    let mut delete_files = Vec::new();
    let mut vectors = HashMap::default();
    let mut scopes: HashMap<DeleteScope, Vec<(i64, u32)>> = HashMap::default();
    for entry in entries {
        let partition = entry
            .partition
            .map_or(DeleteScope::Table, DeleteScope::Partition);
        match entry.content {
            Content::Data(file) => data.push((entry.sequence, partition, file)),
            Content::Vector(vector, address) => _ = vectors.insert(address, vector),
            Content::Deletes(file, address) => {
                let scope = scopes
                    .entry(address.map_or(partition, DeleteScope::File))
                    .or_default();
                scope.push((entry.sequence, delete_files.len() as u32));
                delete_files.push(file);
            }
        }
    }
    let with_deletes = |(sequence, partition, mut file): (i64, DeleteScope, LiveFile)| {
        let address = file.file.address.to_string();
        file.deletion_vector = vectors.remove(&address);
        let applies = |&&(deleted_at, at): &&(i64, u32)| match delete_files[at as usize].by {
            DeleteBy::Position { .. } => sequence <= deleted_at && file.deletion_vector.is_none(),
            DeleteBy::Equality(_) => sequence < deleted_at,
        };
        let partition = Some(partition).filter(|scope| *scope != DeleteScope::Table);
        let own = [DeleteScope::Table, DeleteScope::File(address)]
            .into_iter()
            .chain(partition);
        let candidates = own.filter_map(|scope| scopes.get(&scope)).flatten();
        file.delete_files = candidates.filter(applies).map(|&(_, at)| at).collect();
        file
    };
    (data.into_iter().map(with_deletes).collect(), delete_files)
}

impl ManifestReader<'_> {
    fn locate(&self, path: Option<&str>, size: Option<u64>) -> Result<File, Fault> {
        locate(self.storage, &self.location, path.ok_or(CORRUPT)?, size)
    }

    fn manifests(&self, commit: &Commit) -> Result<Vec<Manifest>, Fault> {
        let mut manifests = Vec::new();
        if let Some(paths) = commit
            .manifests
            .as_ref()
            .filter(|_| commit.manifest_list.is_none())
        {
            for path in paths {
                manifests.push(Manifest {
                    file: self.locate(Some(path), None)?,
                    spec_id: 0,
                    sequence: 0,
                });
            }
            return Ok(manifests);
        }
        let add = |record: &Datum| {
            manifests.push(Manifest {
                file: self.locate(
                    record.get("manifest_path").text(),
                    record.get("manifest_length").count(),
                )?,
                spec_id: record.get("partition_spec_id").long().ok_or(CORRUPT)?,
                sequence: record.get("sequence_number").long().unwrap_or(0),
            });
            Ok(check_files(manifests.len())?)
        };
        let list = self.locate(commit.manifest_list.as_deref(), None)?;
        self.storage.read(&list, |bytes| avro::read(bytes, add))?;
        Ok(manifests)
    }

    fn entries(&self, manifest: &Manifest) -> Result<Vec<ManifestEntry>, Fault> {
        const DELETED: i64 = 2;
        let spec = self.metadata.partition_fields(manifest.spec_id)?;
        let is_partitioned = spec.iter().any(|field| field.transform != "void");
        let mut entries = Vec::new();
        let add = |record: &Datum| {
            if record.get("status").long().ok_or(CORRUPT)? == DELETED {
                return Ok(());
            }
            let file = record.get("data_file");
            let values = file
                .get("partition")
                .fields()
                .iter()
                .map(|(_, value)| value);
            entries.push(ManifestEntry {
                sequence: record
                    .get("sequence_number")
                    .long()
                    .unwrap_or(manifest.sequence),
                partition: is_partitioned
                    .then(|| format!("{} {:?}", manifest.spec_id, values.collect::<Vec<_>>())),
                content: self.content(file, spec)?,
            });
            Ok(check_files(entries.len())?)
        };
        self.storage
            .read(&manifest.file, |bytes| avro::read(bytes, add))?;
        Ok(entries)
    }

    fn content(&self, record: &Datum, spec: &[PartitionField]) -> Result<Content, Fault> {
        const DATA: i64 = 0;
        const POSITIONS: i64 = 1;
        const KEYS: i64 = 2;
        let file = self.locate(
            record.get("file_path").text(),
            record.get("file_size_in_bytes").count(),
        )?;
        let rows = record.get("record_count").count().ok_or(CORRUPT)?;
        let format = record
            .get("file_format")
            .text()
            .ok_or(CORRUPT)?
            .to_uppercase();
        if record
            .get("key_metadata")
            .bytes()
            .is_some_and(|key| !key.is_empty())
        {
            return Err("an encrypted Iceberg table is not supported".into());
        }
        let address = |path| Ok::<_, Fault>(self.locate(path, None)?.address.to_string());
        let referenced = record.get("referenced_data_file").text();
        Ok(
            match (
                record.get("content").long().unwrap_or(DATA),
                format.as_str(),
            ) {
                (DATA, "PARQUET") => Content::Data(LiveFile {
                    file,
                    rows: Some(rows),
                    partition: self.identity_partition(record.get("partition"), spec),
                    spans: self.spans(record),
                    deletion_vector: None,
                    delete_files: Vec::new(),
                }),
                (POSITIONS, "PUFFIN") => {
                    let stored = VectorBytes::InFile {
                        file,
                        offset: record.get("content_offset").count().ok_or(CORRUPT)?,
                        length: record.get("content_size_in_bytes").count().ok_or(CORRUPT)?,
                    };
                    Content::Vector(DeletionVector { stored, rows }, address(referenced)?)
                }
                (POSITIONS, "PARQUET") => {
                    let only =
                        bounds(record, FILE_PATH_ID).filter(|(least, greatest)| least == greatest);
                    let only = referenced.or(only.and_then(|(path, _)| str::from_utf8(path).ok()));
                    let location = self.location.clone();
                    let by = DeleteBy::Position { location };
                    let only = only.and_then(|path| address(Some(path)).ok());
                    Content::Deletes(DeleteFile { file, rows, by }, only)
                }
                (KEYS, "PARQUET") => {
                    let ids = record
                        .get("equality_ids")
                        .items()
                        .iter()
                        .filter_map(Datum::long);
                    let keys = ids
                        .map(|id| self.key_column(id))
                        .collect::<Result<Arc<[_]>, _>>()?;
                    keys.first().ok_or(CORRUPT)?;
                    let by = DeleteBy::Equality(keys);
                    Content::Deletes(DeleteFile { file, rows, by }, None)
                }
                (_, other) => {
                    let format = format!("{other:.20}");
                    return Err(format!(
                    "Iceberg files of the format {format:?} are not supported; read it through a SQL source"
                )
                .into());
                }
            },
        )
    }

    fn key_column(&self, id: i64) -> Result<TableColumn, Fault> {
        let column = match self.positions.get(&id) {
            Some(&at) => self.columns[at].clone(),
            None => self.metadata.column(id)?,
        };
        match column.skipped.is_some() || column.data_type.is_nested() {
            true => Err(format!(
                "equality deletes by the column `{}` are not supported",
                column.name
            )
            .into()),
            false => Ok(column),
        }
    }

    /// Files that were imported from Hive lack the columns that they are partitioned by.
    fn identity_partition(
        &self,
        values: &Datum,
        spec: &[PartitionField],
    ) -> Vec<(usize, Option<String>)> {
        let fields = spec
            .iter()
            .zip(values.fields())
            .filter(|(field, _)| field.transform == "identity");
        let value = |(field, (_, value)): (&PartitionField, &(_, Datum))| {
            let at = *self.positions.get(&field.source_id?.into())?;
            Some((at, text_of(value, &self.columns[at].data_type)))
        };
        fields.filter_map(value).collect()
    }

    fn spans(&self, record: &Datum) -> Vec<(usize, RangeInclusive<i64>)> {
        let span = |(at, column): (usize, &TableColumn)| {
            let unit = micros_per_unit(&column.data_type)?;
            // A date stays four bytes long after its column has been promoted to a timestamp.
            let micros = |bound: &[u8]| match bound.try_into() {
                Ok(days) => Some(to_micros(
                    i32::from_le_bytes(days).into(),
                    micros_per_unit(&DataType::Date32)?,
                )),
                Err(_) => Some(to_micros(i64::from_le_bytes(bound.try_into().ok()?), unit)),
            };
            let (least, greatest) = bounds(record, column.id?.into())?;
            Some((at, micros(least)?..=micros(greatest)?))
        };
        self.columns.iter().enumerate().filter_map(span).collect()
    }
}

/// The least and greatest value of a file's column.
fn bounds<'a>(record: &Datum<'a>, id: i64) -> Option<(&'a [u8], &'a [u8])> {
    let bound = |name| {
        let mut pairs = record.get(name).items().iter();
        pairs
            .find(|pair| pair.get("key").long() == Some(id))?
            .get("value")
            .bytes()
    };
    bound("lower_bounds").zip(bound("upper_bounds"))
}

/// A partition's value, as Delta would spell it.
fn text_of(value: &Datum, data_type: &DataType) -> Option<String> {
    Some(match (value, data_type) {
        (Datum::Boolean(flag), _) => flag.to_string(),
        (&Datum::Long(ticks), _) if let Some(unit) = micros_per_unit(data_type) => {
            time_text(to_micros(ticks, unit))
        }
        (Datum::Long(number), _) => number.to_string(),
        (Datum::Double(number), _) => number.to_string(),
        (Datum::Bytes(digits), DataType::Decimal128(_, scale)) => {
            let sign = i128::from(*digits.first()? as i8 >> 7);
            let unscaled = digits
                .iter()
                .fold(sign, |number, &byte| number << 8 | i128::from(byte));
            format!("{unscaled}e{}", -i32::from(*scale))
        }
        (Datum::Bytes(uuid), DataType::FixedSizeBinary(16)) => {
            String::from_utf8_lossy(&hyphenated(uuid)).into_owned()
        }
        (Datum::Bytes(text), _) => String::from_utf8_lossy(text).into_owned(),
        (Datum::Null | Datum::Array(_) | Datum::Record(_), _) => return None,
    })
}
