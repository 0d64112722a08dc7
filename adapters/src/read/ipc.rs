//! Arrow IPC files (Feather 2) and streams.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};

use super::arrow::{ArrowBatch, flatten, header_of};
use super::ranges::Cursor;
use super::{BATCH_ROWS, Piece, Pieces, Ranges};
use crate::error::Fault;

pub(super) fn file_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    let reader = FileReader::try_new(Cursor::buffered(file), None);
    Ok(pieces(reader.map_err(|error| format!("the file is truncated or corrupt ({error})"))?))
}

pub(super) fn stream_pieces<'a>(file: Arc<dyn Ranges>) -> Result<Pieces<'a>, Fault> {
    // The format lets a stream end without its marker, but writers add it, and a writer that died
    // between two batches would otherwise go unnoticed.
    let mut end = [0; 8];
    file.read_at(file.size().checked_sub(8).ok_or("the Arrow stream is truncated")?, &mut end)?;
    if end != [0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0] {
        return Err("the Arrow stream is truncated: it has no end marker".into());
    }
    Ok(pieces(StreamReader::try_new(Cursor::buffered(file), None)?))
}

fn pieces<'a>(reader: impl RecordBatchReader + Send + 'a) -> Pieces<'a> {
    let header = header_of(&reader.schema());
    // An empty batch first, so that a file without rows still shows its columns.
    let batches = [Ok(RecordBatch::new_empty(reader.schema()))].into_iter().chain(reader);
    Box::new(batches.flat_map(move |batch| {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => {
                return vec![Err(format!("the file is truncated or corrupt ({error})").into())];
            }
        };
        let slices = (0..batch.num_rows().max(1)).step_by(BATCH_ROWS).map(|start| {
            let slice = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
            let header = header.clone();
            Ok(Box::new(move |sink: &mut dyn super::Sink| {
                let columns = flatten(&slice)?.into_iter().map(Some).collect();
                sink.batch(&ArrowBatch { header, columns, rows: slice.num_rows() }, true).map(drop)
            }) as Piece)
        });
        slices.collect()
    }))
}
