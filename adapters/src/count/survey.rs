//! Reads rows in order to find each column's kind and guess its buckets.

use foldhash::HashMap;
use rayon::prelude::*;

use super::column::ColumnState;
use super::counter::Counter;
use super::preview::Preview;
use super::scan::{Routes, Scan, kept_rows};
use crate::background::check_wanted;
use crate::error::{Fault, decoding};
use crate::read::{Batch, DataFile, Field, Kind, Layout, Misfit, Reading, Sink, Want};
use crate::{Error, label_key};

/// Each thread that previews reads the rows for itself, so more of them gain little.
const MOST_READERS: usize = 4;
/// The columns of the table's first rows.
pub(super) fn first_fields(scan: &Scan) -> Result<Vec<Field>, Error> {
    let want = scan.want(std::iter::empty(), Layout::WholeRows);
    let mut fields = Vec::new();
    in_order(scan, &want, &mut |batches, _| {
        fields = batches
            .iter()
            .flat_map(|batch| batch.header().fields.clone())
            .collect();
        Ok(fields.is_empty())
    })?;
    Ok(fields)
}

/// Previews each column as its state asks, and returns their counters in the same order.
pub(super) fn counters(
    scan: &Scan,
    columns: &mut [&mut ColumnState],
) -> Result<Vec<Counter>, Error> {
    let readers = rayon::current_num_threads().min(MOST_READERS);
    // Dealt out like cards, since neighbouring columns tend to cost the same; in a wide table
    // several at a time, since they also share cache lines.
    let run = columns.len() / (8 * readers) + 1;
    let reader_of = |column: usize| column / run % readers;
    let mut hands: Vec<Vec<&mut ColumnState>> = (0..readers).map(|_| Vec::new()).collect();
    let total = columns.len();
    for (i, column) in columns.iter_mut().enumerate() {
        hands[reader_of(i)].push(column);
    }
    let preview_hand = |mut hand: Vec<&mut ColumnState>| {
        let mut previews: Vec<Option<Preview>> = hand.iter().map(|_| None).collect();
        for evenly in [true, false] {
            // A column that changes kind goes back to its first rows.
            loop {
                let open = hand.iter_mut().zip(&mut previews);
                let open = open.filter(|(column, preview)| {
                    preview.is_none() && column.stride.is_some() == evenly
                });
                let mut open: Vec<_> = open
                    .map(|(column, preview)| (&mut **column, preview))
                    .collect();
                if open.is_empty() {
                    break;
                }
                draw(scan, &mut open, evenly)?;
            }
        }
        let counters = hand
            .into_par_iter()
            .zip(previews)
            .map(|(column, preview)| column.counter(preview.unwrap_or_default()));
        Ok(counters.collect::<Vec<_>>().into_iter())
    };
    let mut hands: Vec<_> = hands
        .into_par_iter()
        .with_max_len(1)
        .map(preview_hand)
        .collect::<Result<_, Error>>()?;
    Ok((0..total)
        .filter_map(|i| hands[reader_of(i)].next())
        .collect())
}

/// Fills each preview, or leaves it `None` if its column changed kind on the way.
fn draw(
    scan: &Scan,
    columns: &mut [(&mut ColumnState, &mut Option<Preview>)],
    evenly: bool,
) -> Result<(), Error> {
    let keys: Vec<String> = columns
        .iter()
        .map(|(column, _)| column.field.key.clone())
        .collect();
    // Whole rows are decoded the same way whatever their kind, which is yet to be found.
    let want = scan.want(
        keys.iter().map(|key| (key.as_str(), Reading::default())),
        Layout::WholeRows,
    );
    columns
        .iter_mut()
        .for_each(|(_, preview)| **preview = Some(Preview::default()));
    let mut routes = Routes::default();
    let mut seen = 0;
    in_order(scan, &want, &mut |batches, want| {
        routes.update(batches, want);
        let kept = kept_rows(batches[0].rows(), &routes.times(batches, scan, want)?, want);
        // Shared, since JSON with many rare keys has far fewer cells than rows times columns.
        let mut picked: HashMap<u64, Vec<u32>> = HashMap::default();
        for &(part, position, job) in &routes.jobs {
            let (column, slot) = &mut columns[job];
            let Some(preview) = slot else { continue };
            loop {
                let rows = match column.stride {
                    Some(stride) => picked
                        .entry(stride)
                        .or_insert_with(|| picks(&kept, seen, stride)),
                    None => {
                        &kept[..kept
                            .len()
                            .min(column.first_rows().saturating_sub(seen) as usize)]
                    }
                };
                match batches[part].read(position, &column.reading, rows, &mut |cells, _| {
                    preview.add(cells)
                }) {
                    Ok(()) => break,
                    Err(Misfit::Fault(fault)) => return Err(fault),
                    Err(Misfit::Found(kind)) if column.reading.kind == Kind::Empty => {
                        column.widen(kind)
                    }
                    Err(Misfit::Found(kind)) => {
                        column.widen(kind);
                        **slot = None;
                        break;
                    }
                }
            }
        }
        seen += kept.len() as u64;
        Ok(columns
            .iter()
            .any(|(column, preview)| preview.is_some() && (evenly || seen < column.first_rows())))
    })
}

/// One at random in every `stride` of `rows`, which follow `seen` others.
fn picks(rows: &[u32], seen: u64, stride: u64) -> Vec<u32> {
    let blocks = seen / stride..(seen + rows.len() as u64).div_ceil(stride);
    let positions = blocks.map(|block| block * stride + label_key(&block.to_le_bytes()) % stride);
    positions
        .filter_map(|position| rows.get(position.checked_sub(seen)? as usize).copied())
        .collect()
}

/// Receives a batch and its partition's columns, and returns whether it wants more.
type Visit<'a> = &'a mut dyn FnMut([&dyn Batch; 2], &Want) -> Result<bool, Fault>;

fn in_order(scan: &Scan, want: &Want, visit: Visit) -> Result<(), Error> {
    struct InOrder<'a, 'b> {
        file: &'a DataFile,
        want: &'a Want<'a>,
        visit: Visit<'b>,
        more: bool,
    }
    impl Sink for InOrder<'_, '_> {
        fn batch(&mut self, batch: &dyn Batch, _: bool) -> Result<bool, Fault> {
            check_wanted()?;
            self.more = (self.visit)(
                [batch, &self.file.partition.repeated(batch.rows())],
                self.want,
            )?;
            Ok(self.more)
        }
    }
    for file in scan.files() {
        let mut sink = InOrder {
            file,
            want,
            visit: &mut *visit,
            more: true,
        };
        decoding(file.name(), || {
            let mut pieces = file.pieces(want)?;
            while sink.more
                && let Some(piece) = pieces.next()
            {
                (piece?.read)(&mut sink)?;
            }
            Ok(())
        })?;
        if !sink.more {
            break;
        }
    }
    Ok(())
}
