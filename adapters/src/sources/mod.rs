//! The registry: each kind of source is one module here, and one line of [`KINDS`].

mod cloud;
pub(crate) mod command;
mod critmin;
pub(crate) mod lake;
pub(crate) mod local;
mod postgres;
mod sqlite;
mod trino;
pub(crate) mod warehouse;

pub use self::postgres::checking_certificates;
use crate::reader::Kind;

pub(crate) const KINDS: &[Kind] = &[
    local::KIND,
    cloud::S3,
    cloud::GCS,
    cloud::AZURE,
    lake::ICEBERG_REST,
    sqlite::KIND,
    postgres::KIND,
    trino::KIND,
    warehouse::SNOWFLAKE,
    warehouse::BIGQUERY,
    warehouse::DATABRICKS,
    warehouse::DUCKDB,
    warehouse::ADBC,
    critmin::KIND,
    command::KIND,
];
