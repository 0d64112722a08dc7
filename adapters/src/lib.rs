//! Reads a source and returns mergeable column profiles. Knows nothing of DataHub.
//!
//! A [`Source`] lists its files as a [`Table`]. `read` turns each file into batches of cells, and
//! `count` turns those into a [`Profile`], which is plain data. A database that counts for itself
//! skips both, and assembles a profile from a [`Grid`] and its own counts.

mod cloud;
mod command;
mod count;
pub mod critmin;
mod error;
mod folder;
mod limits;
mod profile;
mod read;
pub mod retry;
mod simd;
mod source;
mod sql;
mod table;

pub use cloud::CloudFiles;
pub use command::Command;
pub use error::Error;
pub use folder::Files;
pub use profile::{
    Bucket, Categorical, Category, Column, FORMAT, Grid, History, Levels, Novelty, Numeric,
    Periods, Profile, TimeRange, Timeline, Values, label_key,
};
pub use read::{Object, Ranges};
pub use source::{Request, Source};
pub use sql::Database;
pub use table::Table;
