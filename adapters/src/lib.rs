//! Reads a source and returns column profiles, sampled rows or streamed rows. Knows nothing of
//! DataHub.
//!
//! A [`Source`] is a handle on one of the kinds in `sources`. Most list their files as a [`Table`]:
//! `read` turns each file into batches of cells, and `count` turns those into a [`Profile`] and a
//! [`Sample`], which are plain data. A database that counts for itself goes through `sql`.

mod background;
mod count;
pub mod critmin;
mod environment;
mod error;
mod fingerprint;
mod heap;
mod limits;
mod privacy;
mod profile;
mod read;
mod reader;
mod request;
pub mod retry;
mod rows;
mod simd;
mod source;
mod sources;
mod sql;
mod sync;
mod table;
mod timeout;

pub use error::Error;
pub use heap::keep_freed_memory;
pub use profile::{
    Bucket, Categorical, Category, Column, FORMAT, Grid, History, LeftOut, Levels, Novelty,
    Numeric, Periods, Profile, TimeRange, Timeline, Values, label_key,
};
pub use read::{Object, Ranges, class_number};
pub use request::{ReadAs, Request, Sampling};
pub use rows::{
    BatchColumn, Labels, Level, NO_TIME, RowBatch, Sample, SampleColumn, SampleValues, Texts,
    UNDATED,
};
pub use source::Source;
pub use sources::checking_certificates;
pub use sources::lake::TableLog;
pub use sources::warehouse::{cancel_queries, first_query};
pub use table::Table;
pub use table::file_times::{FileTimes, Survey};

/// The `tracing` target of each statement that is sent to a database.
pub const SQL_LOG: &str = "sql";
