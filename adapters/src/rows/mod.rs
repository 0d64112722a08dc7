//! Rows as plain data: a bounded [`Sample`] of a source, and the batches of a stream.

mod batch;
mod counts;
mod packed;
pub(crate) mod reservoir;
mod sample;

pub use batch::{BatchColumn, RowBatch, Texts};
pub use packed::NO_TIME;
pub(crate) use packed::Packed;
pub use sample::{Labels, Level, Sample, SampleColumn, SampleValues, UNDATED};
