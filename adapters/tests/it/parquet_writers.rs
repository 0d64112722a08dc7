//! The page reader against the Arrow reader, on files from other writers. `.ci/parquet-writers`
//! writes them and runs this.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;

use arrow_array::RecordBatchReader;
use dataforge_adapters::{Request, Table, Values};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use crate::support::*;

#[test]
#[ignore = "needs the files that scripts/parquet_writers.py writes"]
fn pages_and_arrow_agree_on_every_writers_files() {
    let folder = PathBuf::from(std::env::var("DATAFORGE_TEST_PARQUET").unwrap());
    let nulls: HashMap<String, u64> =
        serde_json::from_slice(&fs::read(folder.join("nulls.json")).unwrap()).unwrap();
    let mut first = None;
    for writer in ["pyarrow", "polars", "duckdb"] {
        let paths: Vec<_> = fs::read_dir(folder.join(writer))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        assert!(!paths.is_empty());
        for path in paths {
            let name = path.display();
            let pages = untyped(profile(fs::read(&path).unwrap()));
            let reader =
                ParquetRecordBatchReader::try_new(File::open(&path).unwrap(), 5000).unwrap();
            let batches = Table::from_batches(
                "arrow",
                &reader.schema(),
                reader.map(|batch| Ok(batch.unwrap())),
            );
            let arrow = untyped(batches.unwrap().profile(&Request::default()).unwrap());
            let first = first.get_or_insert_with(|| pages.clone());
            assert_eq!(
                (pages.columns.len(), arrow.columns.len()),
                (nulls.len(), nulls.len()),
                "{name}"
            );
            for ((column, arrow), first) in
                pages.columns.iter().zip(&arrow.columns).zip(&first.columns)
            {
                assert!(
                    column == arrow,
                    "{name}: the readers differ on {}",
                    column.name
                );
                assert!(
                    column == first,
                    "{name}: {} differs from the first file's",
                    column.name
                );
                let is_nested = column.values == Values::Nested;
                assert!(
                    is_nested == (column.name == "list") && column.nulls == nulls[&column.name],
                    "{name}: {}",
                    column.name
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the files that scripts/parquet_writers.py writes"]
fn page_checksums_are_verified() {
    let folder = PathBuf::from(std::env::var("DATAFORGE_TEST_PARQUET").unwrap());
    let mut bytes = fs::read(folder.join("pyarrow/checksums-v1.parquet")).unwrap();
    // Among the first column's doubles, where any bits are a valid value.
    bytes[5000] ^= 1;
    assert!(failure(bytes).contains("checksum"));
}
