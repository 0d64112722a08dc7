//! The rows of a data file that are deleted: by a deletion vector, or by Iceberg's delete files.

use std::sync::Arc;

use arrow_schema::DataType;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use roaring::RoaringBitmap;
use serde_json::Value;

use super::snapshot::LiveFile;
use super::storage::{File, Storage, bytes};
use crate::error::Fault;
use crate::limits::TooLarge;
use crate::read::{Mapping, TableColumn, cells};

const CORRUPT: &str = "a deletion vector is corrupt";
/// The limit on equality deletes, whose keys are all held in memory.
const MOST_DELETED_KEYS: u64 = 20_000_000;

/// A bitmap of row numbers, which Delta and Iceberg store alike.
pub(super) struct DeletionVector {
    pub stored: VectorBytes,
    /// How many rows it deletes.
    pub rows: u64,
}

pub(super) enum VectorBytes {
    Inline(Vec<u8>),
    /// From `offset`: the bitmap's length, the bitmap and its checksum, `length` bytes in all.
    InFile {
        file: File,
        offset: u64,
        length: u64,
    },
}

impl DeletionVector {
    pub fn read(&self, storage: &Storage) -> Result<RoaringBitmap, Fault> {
        match &self.stored {
            VectorBytes::Inline(bitmap) => Ok(self.decode(bitmap).ok_or(CORRUPT)?),
            VectorBytes::InFile {
                file,
                offset,
                length,
            } => storage.decode(file, |file| {
                let framed = bytes(file.as_ref(), *offset, *length)?;
                Ok(unframed(&framed)
                    .and_then(|bitmap| self.decode(bitmap))
                    .ok_or(CORRUPT)?)
            }),
        }
    }

    /// After a magic number comes a 64-bit Roaring bitmap: a count of 32-bit ones, and each with its
    /// high bits. No Parquet file has the rows to need a second.
    fn decode(&self, bytes: &[u8]) -> Option<RoaringBitmap> {
        const MAGIC: [u8; 4] = 1_681_511_377u32.to_le_bytes();
        let (&count, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let bitmap = match u64::from_le_bytes(count) {
            0 => RoaringBitmap::new(),
            1 => RoaringBitmap::deserialize_from(rest.strip_prefix(&[0; 4])?).ok()?,
            _ => return None,
        };
        (bitmap.len() == self.rows).then_some(bitmap)
    }
}

fn unframed(bytes: &[u8]) -> Option<&[u8]> {
    let (&length, rest) = bytes.split_first_chunk()?;
    let (bitmap, rest) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
    let mut checksum = flate2::Crc::new();
    checksum.update(bitmap);
    (rest == checksum.sum().to_be_bytes()).then_some(bitmap)
}

/// A Parquet file that lists deleted rows.
pub(super) struct DeleteFile {
    pub file: File,
    pub rows: u64,
    pub by: DeleteBy,
}

pub(super) enum DeleteBy {
    /// A data file's path and a row's number. The table's folder is written as `location` in those.
    Position { location: Arc<str> },
    /// The values in these columns.
    Equality(Arc<[TableColumn]>),
}

/// What the delete files hold, by their positions in the snapshot.
pub(super) struct DeleteFiles<'a>(HashMap<u32, Deleted<'a>>);

enum Deleted<'a> {
    /// By the data file's address.
    Rows(HashMap<String, RoaringBitmap>),
    Keys(&'a Arc<[TableColumn]>, HashSet<String>),
}

impl<'a> DeleteFiles<'a> {
    /// Reads those of `all` that apply to `data`.
    pub fn read(
        storage: &Storage,
        all: &'a [DeleteFile],
        data: &[&LiveFile],
    ) -> Result<Self, Fault> {
        let needed: HashSet<u32> = data
            .iter()
            .flat_map(|file| &file.delete_files)
            .copied()
            .collect();
        let needed: Vec<_> = needed
            .into_iter()
            .map(|at| (at, &all[at as usize]))
            .collect();
        let by_key = needed
            .iter()
            .filter(|(_, file)| matches!(file.by, DeleteBy::Equality(_)));
        if by_key.fold(0u64, |keys, (_, file)| keys.saturating_add(file.rows)) > MOST_DELETED_KEYS {
            let words =
                "it has over 20,000,000 equality deletes; compact it with rewrite_data_files";
            return Err(TooLarge(words.into()).into());
        }
        let read = needed
            .into_par_iter()
            .map(|(at, file)| Ok((at, file.read(storage)?)));
        Ok(Self(read.collect::<Result<_, Fault>>()?))
    }

    pub fn deleted_rows(
        &self,
        storage: &Storage,
        data: &LiveFile,
        mapping: &Mapping,
    ) -> Result<RoaringBitmap, Fault> {
        let mut deleted = RoaringBitmap::new();
        // The data file is read once for each set of key columns.
        let mut by_columns: HashMap<Vec<_>, (_, Vec<_>)> = HashMap::default();
        for at in &data.delete_files {
            match &self.0[at] {
                Deleted::Rows(rows) => {
                    if let Some(rows) = rows.get(&data.file.address.to_string()) {
                        deleted |= rows;
                    }
                }
                Deleted::Keys(columns, keys) => {
                    let ids = columns.iter().map(|column| column.id).collect();
                    by_columns
                        .entry(ids)
                        .or_insert((columns, Vec::new()))
                        .1
                        .push(keys);
                }
            }
        }
        for (columns, sets) in by_columns.into_values() {
            let mut row = 0;
            storage.decode(&data.file, |file| {
                cells(file, &key_mapping(columns, mapping), |cells| {
                    let key = Value::from(cells).to_string();
                    if sets.iter().any(|keys| keys.contains(&key)) {
                        deleted.insert(row);
                    }
                    row += 1;
                    Ok(())
                })
            })?;
        }
        Ok(deleted)
    }
}

/// A data file's `mapping`, narrowed to the key columns.
fn key_mapping(keys: &Arc<[TableColumn]>, mapping: &Mapping) -> Mapping {
    let as_key = |(at, value): &(usize, Option<String>)| {
        let position = keys
            .iter()
            .position(|key| key.id == mapping.columns[*at].id)?;
        Some((position, value.clone()))
    };
    Mapping {
        partition: mapping.partition.iter().filter_map(as_key).collect(),
        ..Mapping::new(keys.clone())
    }
}

impl DeleteFile {
    fn read(&self, storage: &Storage) -> Result<Deleted<'_>, Fault> {
        storage.decode(&self.file, |file| match &self.by {
            DeleteBy::Equality(columns) => {
                let mut keys = HashSet::default();
                cells(file, &Mapping::new(columns.clone()), |cells| {
                    keys.insert(Value::from(cells).to_string());
                    Ok(())
                })?;
                Ok(Deleted::Keys(columns, keys))
            }
            DeleteBy::Position { location } => {
                let columns = [
                    TableColumn::named("file_path", DataType::Utf8),
                    TableColumn::named("pos", DataType::Int64),
                ];
                let mut by_path: HashMap<String, RoaringBitmap> = HashMap::default();
                cells(file, &Mapping::new(columns), |cells| {
                    let row = cells[1].as_u64().and_then(|row| u32::try_from(row).ok());
                    let (path, row) = cells[0]
                        .as_str()
                        .zip(row)
                        .ok_or("it is no list of deleted rows")?;
                    by_path.entry(path.to_owned()).or_default().insert(row);
                    Ok(())
                })?;
                let mut by_address: HashMap<String, RoaringBitmap> = HashMap::default();
                for (path, rows) in by_path {
                    // A path outside the table's folders cannot be that of a live file.
                    if let Ok(file) = super::iceberg::locate(storage, location, &path, None) {
                        *by_address.entry(file.address.to_string()).or_default() |= rows;
                    }
                }
                Ok(Deleted::Rows(by_address))
            }
        })
    }
}
