//! Delta and Iceberg tables. `writers` needs the packages that `.ci/lakes` installs; the others write
//! their logs here.

mod delta;
mod iceberg;
mod writers;

use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use dataforge_adapters::{BatchColumn, ReadAs, Request, Source};
use parquet::{arrow::ArrowWriter, file::properties::WriterProperties};

use super::source;
use crate::support::{Sandbox, block_on};

/// 2026-01-05, in microseconds.
const MONDAY: i64 = 1_767_571_200_000_000;
const DAY: i64 = 86_400_000_000;

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// Its columns have the field ids 1, 2 and so on.
fn parquet(columns: &[(&str, ArrayRef)], properties: Option<WriterProperties>) -> Vec<u8> {
    let columns = columns
        .iter()
        .map(|(name, array)| (name, array.clone(), true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let mut schema = batch.schema().as_ref().clone();
    let fields = schema.fields.iter().zip(1..).map(|(field, id)| {
        let id = HashMap::from([("PARQUET:field_id".to_owned(), format!("{id}"))]);
        field.as_ref().clone().with_metadata(id)
    });
    schema.fields = fields.collect();
    let batch = RecordBatch::try_new(Arc::new(schema), batch.columns().to_vec()).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// A deletion vector of up to 4,096 rows below 65,536, with its length and checksum.
fn deletion_vector(rows: &[u16]) -> Vec<u8> {
    let header = [
        1_681_511_377u32,
        1,
        0,
        0,
        12_346,
        1,
        (rows.len() as u32 - 1) << 16,
        16,
    ];
    let mut bitmap: Vec<u8> = header.iter().flat_map(|word| word.to_le_bytes()).collect();
    bitmap.extend(rows.iter().flat_map(|row| row.to_le_bytes()));
    let bit = |crc: u32, _| (crc >> 1) ^ (0xEDB8_8320 * (crc & 1));
    let checksum = !bitmap
        .iter()
        .fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), bit));
    [
        &(bitmap.len() as u32).to_be_bytes(),
        &bitmap[..],
        &checksum.to_be_bytes(),
    ]
    .concat()
}

fn table(sandbox: &Sandbox, folder: &str) -> Source {
    source(sandbox.path(folder).to_str().unwrap())
}

/// The values of a column of integers, sorted.
fn values(source: &Source, request: &Request, column: &str) -> Vec<i64> {
    let mut values = Vec::new();
    let columns = [(column.to_owned(), ReadAs::Number)];
    let stream = source.stream(request, &columns, |batch| {
        if let BatchColumn::Numbers(numbers) = &batch.columns[0] {
            values.extend(numbers.iter().filter(|x| !x.is_nan()).map(|&x| x as i64));
        }
    });
    block_on(stream).unwrap();
    values.sort_unstable();
    values
}

fn refusal(sandbox: &Sandbox, source: &str) -> String {
    sandbox.run(&["drift", source, source]).exits(2).stderr
}
