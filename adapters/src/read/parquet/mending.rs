//! Loads a footer, mending the flaws of known writers that other readers forgive.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData};

use super::claims::without_foreign_fields;

pub(super) fn load(footer: Bytes, options: ArrowReaderOptions) -> Result<ArrowReaderMetadata> {
    let loaded = ArrowReaderMetadata::load(&footer, options.clone()).or_else(|error| {
        let mended = without_foreign_fields(&footer).map_err(|_| error)?;
        ArrowReaderMetadata::load(&Bytes::from(mended), options.clone())
    })?;
    let file = loaded.metadata().file_metadata();
    let groups = loaded.metadata().row_groups();
    let rows = groups
        .iter()
        .fold(0, |rows: i64, group| rows.saturating_add(group.num_rows()));
    // Early releases of parquet-rs left the file's own count at 0.
    let lacks_rows = file.num_rows() == 0 && rows > 0;
    // Dremio and others write 0 for a chunk that has no dictionary.
    let has_false_dictionary =
        |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    let mut chunks = groups.iter().flat_map(|group| group.columns());
    if !lacks_rows && !chunks.any(has_false_dictionary) {
        return Ok(loaded);
    }
    let mut groups = groups.to_vec();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if has_false_dictionary(chunk) {
            *chunk = chunk
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .build()?;
        }
    }
    let file = FileMetaData::new(
        file.version(),
        if lacks_rows { rows } else { file.num_rows() },
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(file, groups)), options)
}
