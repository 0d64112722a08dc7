//! Reads a Parquet file in order, for the files in which a table keeps its own books: checkpoints
//! and lists of deleted rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, StructArray};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::chunks::Chunks;
use super::{Mapping, Metadata, RowGroup};
use crate::background::check_wanted;
use crate::error::Fault;
use crate::read::{Ranges, json_value};

/// Passes on each row as a JSON object, with the Parquet columns whose path `is_wanted`.
pub(crate) fn records(
    file: Arc<dyn Ranges>,
    is_wanted: impl Fn(&[String]) -> bool,
    mut each: impl FnMut(Value) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let metadata = Metadata::read(&file, None)?.arrow;
    let schema = metadata.parquet_schema();
    let leaves = (0..schema.num_columns()).filter(|&i| is_wanted(schema.column(i).path().parts()));
    let leaves: Vec<_> = leaves.collect();
    let groups = metadata.metadata().row_groups().iter();
    let chunks = groups.flat_map(|group| leaves.iter().map(|&leaf| group.column(leaf)));
    let chunks = Chunks::new(file, chunks);
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, metadata.clone())
        .with_projection(ProjectionMask::leaves(schema, leaves));
    for batch in reader.build()? {
        check_wanted()?;
        let rows = batch?;
        let count = rows.num_rows();
        let rows = StructArray::from(rows);
        (0..count).try_for_each(|row| each(json_value(&rows, row)?))?;
    }
    Ok(())
}

/// Passes on the cells of `mapping`'s columns in each row.
pub(crate) fn cells(
    file: Arc<dyn Ranges>,
    mapping: &Mapping,
    mut each: impl FnMut(Vec<Value>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let metadata = Arc::new(Metadata::read(&file, Some(mapping))?);
    let columns: Vec<_> = (0..mapping.columns.len()).collect();
    for group in RowGroup::all(file, metadata) {
        group.read_rows(&columns, &mut |batch| {
            check_wanted()?;
            for row in 0..batch.rows {
                let cell = |array: &ArrayRef| json_value(array, row);
                each(
                    batch
                        .columns
                        .iter()
                        .flatten()
                        .map(cell)
                        .collect::<Result<_, _>>()?,
                )?;
            }
            Ok(true)
        })?;
    }
    Ok(())
}
