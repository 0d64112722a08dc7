//! Parquet files. Flat columns in common encodings are counted straight from their pages; the
//! Arrow reader covers the rest, and every pass that needs to know which row a cell is in.

mod chunks;
mod claims;
mod hybrid;
mod mapping;
mod mending;
mod pages;
mod picking;
mod records;

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow_array::types::Int8Type;
use arrow_array::{ArrayRef, BooleanArray, ListArray};
use arrow_schema::DataType;
use arrow_select::filter::FilterBuilder;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ArrowStringType, ProjectionMask};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{FooterTail, ParquetStatisticsPolicy, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use roaring::RoaringBitmap;

use self::chunks::Chunks;
pub(crate) use self::mapping::{Mapping, TableColumn};
use self::mapping::{Stored, repeated};
use self::pages::Decoder;
use self::picking::Picker;
pub(crate) use self::records::{cells, records};
use super::arrow::{ArrowBatch, flatten, header_of, leaves, micros_per_unit, to_micros};
use super::{BATCH_ROWS, Cells, Decode, Header, Layout, Piece, Pieces, Ranges, Want};
use crate::error::Fault;
use crate::limits::{TooLarge, check_rows, damaged};

/// The most columns that one piece decodes side by side, each with a page and a dictionary in
/// memory.
const COLUMNS_PER_PIECE: usize = 16;
/// Rows decoded at a time where each may hold thousands of values.
const ROWS_WITH_LISTS: usize = 512;
/// Footers are kept between passes until the process holds this many bytes of them.
const FOOTER_BUDGET: usize = 24 << 20;
const LONGEST_FOOTER: usize = 256 << 20;
static FOOTER_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A file's footer, once it has been read and if there is room for it.
#[derive(Default)]
pub(super) struct Footer(OnceLock<Arc<Metadata>>);

struct Metadata {
    arrow: ArrowReaderMetadata,
    header: Arc<Header>,
    /// One for each field of the header.
    columns: Vec<Stored>,
    deleted: RoaringBitmap,
    bytes: usize,
}

impl Footer {
    fn load(
        &self,
        file: &Arc<dyn Ranges>,
        mapping: Option<&Mapping>,
    ) -> Result<Arc<Metadata>, Fault> {
        if let Some(kept) = self.0.get() {
            return Ok(kept.clone());
        }
        let metadata = Arc::new(Metadata::read(file, mapping)?);
        if FOOTER_BYTES.load(Ordering::Relaxed) < FOOTER_BUDGET
            && self.0.set(metadata.clone()).is_ok()
        {
            FOOTER_BYTES.fetch_add(metadata.bytes, Ordering::Relaxed);
        }
        Ok(metadata)
    }
}

impl Drop for Footer {
    fn drop(&mut self) {
        FOOTER_BYTES.fetch_sub(self.0.get().map_or(0, |kept| kept.bytes), Ordering::Relaxed);
    }
}

impl Metadata {
    fn read(file: &Arc<dyn Ranges>, mapping: Option<&Mapping>) -> Result<Self, Fault> {
        let options = ArrowReaderOptions::new()
            .with_arrow_string_type(Some(ArrowStringType::Utf8View))
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let footer = read_footer(file.as_ref()).map_err(damaged)?;
        let arrow = mending::load(footer, options).map_err(damaged)?;
        let mut next = 0;
        let columns = leaves(arrow.schema())?.into_iter().map(|(_, data_type)| {
            let first = next;
            next += width(data_type);
            (data_type.clone(), first)
        });
        let columns: Vec<_> = columns.collect();
        let groups = arrow.metadata().row_groups();
        let flat = || {
            columns
                .iter()
                .filter(|(data_type, _)| !data_type.is_nested())
        };
        let consistent = next == arrow.parquet_schema().num_columns()
            && groups
                .iter()
                .map(|group| i128::from(group.num_rows()))
                .sum::<i128>()
                == arrow.metadata().file_metadata().num_rows().into()
            && groups.iter().all(|group| {
                group.num_rows() >= 0
                    && flat().all(|&(_, leaf)| group.column(leaf).num_values() == group.num_rows())
            });
        if !consistent {
            return Err("the file is corrupt (its footer contradicts itself)".into());
        }
        let rows = arrow.metadata().file_metadata().num_rows() as u64;
        check_rows(rows, file.size())?;
        let own = columns.into_iter();
        let own: Vec<_> = own
            .map(|(data_type, leaf)| Stored::InFile(data_type, leaf))
            .collect();
        let (header, columns) = match mapping {
            Some(mapping) => mapping.apply(&arrow, &own)?,
            None => (header_of(arrow.schema())?, own),
        };
        let deleted = mapping
            .map(|mapping| mapping.deleted.clone())
            .unwrap_or_default();
        if deleted.max().is_some_and(|last| u64::from(last) >= rows) {
            return Err("the table's log deletes a row that the file does not have".into());
        }
        Ok(Self {
            bytes: arrow.metadata().memory_size() + 400 * columns.len(),
            header,
            columns,
            deleted,
            arrow,
        })
    }

    /// A column's type and its first Parquet column, unless it is a constant.
    fn in_file(&self, column: usize) -> Option<(&DataType, usize)> {
        match &self.columns[column] {
            Stored::InFile(data_type, leaf) => Some((data_type, *leaf)),
            Stored::Constant(_) => None,
        }
    }

    fn is_nested(&self, column: usize) -> bool {
        self.in_file(column)
            .is_some_and(|(data_type, _)| data_type.is_nested())
    }

    /// The value of every row of a group, if that is known without reading it.
    fn constant(&self, group: &RowGroupMetaData, column: usize) -> Option<ArrayRef> {
        match &self.columns[column] {
            Stored::Constant(cell) => Some(cell.clone()),
            // Only the nulls of a list or map are counted, so one that has none need not be read.
            // A leaf's count of nulls includes its null and empty lists.
            Stored::InFile(data_type, leaf) => {
                let nulls = || group.column(*leaf).statistics()?.null_count_opt();
                (data_type.is_nested() && nulls() == Some(0)).then(empty_list)
            }
        }
    }

    /// The first and last microsecond of a row group's times, and whether none is null.
    fn span(&self, group: &RowGroupMetaData, column: usize) -> Option<(i64, i64, bool)> {
        let (data_type, leaf) = self.in_file(column)?;
        let unit = micros_per_unit(data_type)?;
        let statistics = group.column(leaf).statistics()?;
        let (min, max) = match statistics {
            Statistics::Int32(values) if *data_type == DataType::Date32 => {
                (i64::from(*values.min_opt()?), i64::from(*values.max_opt()?))
            }
            Statistics::Int64(values) => (*values.min_opt()?, *values.max_opt()?),
            _ => return None,
        };
        Some((
            to_micros(min, unit),
            to_micros(max, unit),
            statistics.null_count_opt() == Some(0),
        ))
    }
}

/// The end of the file, from the start of its footer.
fn read_footer(file: &dyn Ranges) -> Result<Bytes, Fault> {
    let last = |length: usize| -> Result<Vec<u8>, Fault> {
        let start = file
            .size()
            .checked_sub(length as u64)
            .ok_or("its footer is longer than the file")?;
        let mut bytes = vec![0; length];
        Ok(file.read_at(start, &mut bytes).map(|()| bytes)?)
    };
    let length = FooterTail::try_new(last(FOOTER_SIZE)?.as_slice().try_into()?)?.metadata_length();
    if length > LONGEST_FOOTER {
        return Err(TooLarge("its footer is over 256 MB".into()).into());
    }
    let footer = last(length + FOOTER_SIZE)?;
    claims::check_schema(&footer)?;
    Ok(footer.into())
}

/// One list that is not null.
fn empty_list() -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Int8Type, _, _>([Some(
        [None; 0],
    )]))
}

/// How many Parquet columns hold a value of this type.
fn width(data_type: &DataType) -> usize {
    use DataType::*;
    match data_type {
        Struct(fields) => fields.iter().map(|field| width(field.data_type())).sum(),
        List(item)
        | LargeList(item)
        | FixedSizeList(item, _)
        | ListView(item)
        | LargeListView(item)
        | Map(item, _) => width(item.data_type()),
        _ => 1,
    }
}

pub(super) fn pieces<'a>(
    file: Arc<dyn Ranges>,
    footer: &Footer,
    mapping: Option<&Mapping>,
    want: &'a Want,
) -> Result<Pieces<'a>, Fault> {
    let metadata = footer.load(&file, mapping)?;
    // No rows first, so that a file shows its columns even if every row group is skipped.
    let columns = Piece {
        part: 0,
        read: without_columns(metadata.header.clone(), 0),
    };
    let rows = RowGroup::all(file, metadata).flat_map(move |group| {
        let index = group.index;
        let piece = move |read| Piece {
            part: index + 1,
            read,
        };
        group.pieces(want).into_iter().map(piece)
    });
    Ok(Box::new([columns].into_iter().chain(rows).map(Ok)))
}

#[derive(Clone)]
struct RowGroup {
    file: Arc<dyn Ranges>,
    metadata: Arc<Metadata>,
    index: usize,
    /// The numbers within the group of its deleted rows, ascending.
    deleted: Arc<[u32]>,
}

fn without_columns<'a>(header: Arc<Header>, rows: usize) -> Decode<'a> {
    Box::new(move |sink| {
        let mut batch = ArrowBatch {
            columns: vec![None; header.fields.len()],
            header,
            rows: 0,
        };
        for start in (0..rows.max(1)).step_by(BATCH_ROWS) {
            batch.rows = BATCH_ROWS.min(rows - start);
            if !sink.batch(&batch, true)? {
                break;
            }
        }
        Ok(())
    })
}

impl RowGroup {
    fn all(file: Arc<dyn Ranges>, metadata: Arc<Metadata>) -> impl Iterator<Item = Self> {
        let mut end = 0u32;
        (0..metadata.arrow.metadata().num_row_groups()).map(move |index| {
            let rows = metadata.arrow.metadata().row_group(index).num_rows();
            let start = end;
            end = end.saturating_add(rows.try_into().unwrap_or(u32::MAX));
            let deleted = metadata.deleted.range(start..end).map(|row| row - start);
            Self {
                file: file.clone(),
                metadata: metadata.clone(),
                index,
                deleted: deleted.collect(),
            }
        })
    }

    /// How many of its rows are not deleted.
    fn rows(&self) -> usize {
        self.describe().num_rows() as usize - self.deleted.len()
    }

    fn describe(&self) -> &RowGroupMetaData {
        self.metadata.arrow.metadata().row_group(self.index)
    }

    fn pieces<'a>(&self, want: &'a Want) -> Vec<Decode<'a>> {
        let (metadata, group) = (&self.metadata, self.describe());
        let time = want.time_column.and_then(|name| metadata.header.find(name));
        let keeps_every_row = match (
            &want.range,
            time.and_then(|column| metadata.span(group, column)),
        ) {
            _ if self.rows() == 0 => return Vec::new(),
            (None, _) => true,
            (Some(range), Some((first, last, _))) if last < range.start || first >= range.end => {
                return Vec::new();
            }
            (Some(range), Some((first, last, no_nulls))) => {
                no_nulls && range.contains(&first) && range.contains(&last)
            }
            (Some(_), None) => false,
        };
        let time = time.filter(|&column| !metadata.is_nested(column));
        let mut by_page = Vec::new();
        let mut by_row = Vec::new();
        for (column, field) in metadata.header.fields.iter().enumerate() {
            let Some((job, reading)) = want
                .columns
                .get(field.key.as_str())
                .filter(|_| field.skipped.is_none())
            else {
                continue;
            };
            let Some((data_type, leaf)) = metadata.in_file(column) else {
                by_row.push(column);
                continue;
            };
            let chunk = group.column(leaf);
            match Decoder::new(chunk, data_type, reading)
                .filter(|_| want.layout == Layout::Any && keeps_every_row)
                .filter(|decoder| !want.is_sampled || decoder.can_sample(group.num_rows()))
            {
                Some(decoder) => by_page.push((chunk.uncompressed_size(), leaf, *job, decoder)),
                None => by_row.push(column),
            }
        }
        let per_piece = match want.layout {
            Layout::WholeRows => usize::MAX,
            _ if by_row.len() * (group.num_rows() as usize) < 8 * BATCH_ROWS => COLUMNS_PER_PIECE,
            _ => by_row
                .len()
                .div_ceil(2 * rayon::current_num_threads())
                .min(COLUMNS_PER_PIECE),
        };
        let mut sets: Vec<&[usize]> = by_row.chunks(per_piece).collect();
        if sets.is_empty() {
            sets.push(&[]);
        }
        // The largest columns go first, so that no thread is left with one at the end.
        by_page.sort_by_key(|&(bytes, ..)| Reverse(bytes));
        let by_row = sets.into_iter().enumerate().map(|(i, set)| {
            self.clone()
                .by_row(set.iter().copied().chain(time).collect(), i == 0)
        });
        let by_page = by_page
            .into_iter()
            .map(|(_, leaf, job, decoder)| self.clone().by_page(leaf, job, decoder));
        by_row.chain(by_page).collect()
    }

    fn by_page<'a>(self, leaf: usize, job: usize, decoder: Decoder) -> Decode<'a> {
        Box::new(move |sink| {
            let chunk = self.describe().column(leaf);
            let chunks = Chunks::new(self.file.clone(), [chunk]);
            let sampled = sink.sampled_rows(job, self.rows() as u64);
            let mut picker = Picker::new(among_all_rows(sampled, &self.deleted));
            let deleted = Picker::new(self.deleted.to_vec());
            let emit =
                &mut |cells: Cells<'_>, weights: Option<&[u32]>| sink.cells(job, cells, weights);
            decoder
                .read(chunks, chunk, &mut picker, deleted, emit)
                .map_err(|error| {
                    format!(
                        "column `{}` is corrupt ({error})",
                        chunk.column_path().string()
                    )
                })?;
            sink.sampled_cells(job, picker.finish());
            Ok(())
        })
    }

    fn by_row<'a>(self, mut columns: Vec<usize>, new: bool) -> Decode<'a> {
        if columns.is_empty() {
            return without_columns(self.metadata.header.clone(), self.rows());
        }
        columns.sort_unstable();
        columns.dedup();
        Box::new(move |sink| self.read_rows(&columns, &mut |batch| sink.batch(batch, new)))
    }

    /// Passes on batches while `each` returns true.
    fn read_rows(
        &self,
        columns: &[usize],
        each: &mut dyn FnMut(&ArrowBatch) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let corrupt = |error: &dyn std::fmt::Display| format!("the file is corrupt ({error})");
        let (metadata, group) = (&self.metadata, self.describe());
        let header = metadata.header.clone();
        let mut batch = ArrowBatch {
            columns: vec![None; header.fields.len()],
            header,
            rows: 0,
        };
        let mut constants = Vec::new();
        let mut stored = Vec::new();
        for &column in columns {
            match metadata.constant(group, column) {
                Some(cell) => constants.push((column, repeated(&cell, BATCH_ROWS)?)),
                None => stored.extend(metadata.in_file(column).map(|place| (column, place))),
            }
        }
        // They are decoded in the file's order, which need not be the table's.
        stored.sort_by_key(|&(_, (_, leaf))| leaf);
        let leaves = || {
            let places = stored.iter().map(|&(_, place)| place);
            places.flat_map(|(data_type, first)| first..first + width(data_type))
        };
        let has_lists = stored.iter().any(|&(column, _)| metadata.is_nested(column));
        let chunks = Chunks::new(self.file.clone(), leaves().map(|leaf| group.column(leaf)));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata.arrow.clone())
                .with_row_groups(vec![self.index])
                .with_projection(ProjectionMask::leaves(
                    metadata.arrow.parquet_schema(),
                    leaves(),
                ))
                .with_batch_size(if has_lists {
                    ROWS_WITH_LISTS
                } else {
                    BATCH_ROWS
                })
                .build()
                .map_err(|error| corrupt(&error))?;
        let mut rows = 0;
        for decoded in reader {
            let decoded = decoded.map_err(|error| corrupt(&error))?;
            let live = self.live_rows(rows as usize, decoded.num_rows());
            let live = live.map(|live| FilterBuilder::new(&live).optimize().build());
            rows += decoded.num_rows() as i64;
            batch.rows = live
                .as_ref()
                .map_or(decoded.num_rows(), |live| live.count());
            for (&(column, _), array) in stored.iter().zip(flatten(&decoded)?) {
                let filtered = live.as_ref().map(|live| live.filter(&array));
                batch.columns[column] = Some(filtered.unwrap_or(Ok(array))?);
            }
            for (column, cells) in &constants {
                batch.columns[*column] = Some(cells.slice(0, batch.rows));
            }
            if batch.rows > 0 && !each(&batch)? {
                return Ok(());
            }
        }
        if rows != group.num_rows() {
            return Err(corrupt(&format!(
                "a row group of {} rows holds {rows}",
                group.num_rows()
            ))
            .into());
        }
        Ok(())
    }

    /// Which of `count` rows from `first` on are not deleted; `None` if all.
    fn live_rows(&self, first: usize, count: usize) -> Option<BooleanArray> {
        let before = |end: usize| self.deleted.partition_point(|&row| (row as usize) < end);
        let deleted = &self.deleted[before(first)..before(first + count)];
        deleted.first()?;
        let mut live = vec![true; count];
        for &row in deleted {
            live[row as usize - first] = false;
        }
        Some(live.into())
    }
}

/// Turns ascending numbers among the live rows into numbers among all rows.
fn among_all_rows(mut rows: Vec<u32>, deleted: &[u32]) -> Vec<u32> {
    let mut passed = 0;
    for row in &mut rows {
        while deleted
            .get(passed as usize)
            .is_some_and(|&next| next <= *row + passed)
        {
            passed += 1;
        }
        *row += passed;
    }
    rows
}
