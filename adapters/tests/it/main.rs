//! Tests of the crate through its public interface, on files that they write.

mod categories;
mod damage;
mod folders;
mod formats;
mod invariance;
mod loads;
mod numbers;
mod parquet_flaws;
mod parquet_writers;
mod samples;
mod spellings;
mod support;
mod time;
