//! The table of vendors: each warehouse's dialect, and what a session with it needs.

use crate::sql::pushdown::{Dialect, dialects};

#[derive(Clone, Copy)]
pub(super) struct Vendor {
    /// Its URLs' scheme, which also names its dialect and its driver.
    name: &'static str,
    pub dialect: &'static Dialect,
    /// Statements that start a session. `{0}` is its timeout in seconds.
    pub setup: &'static [&'static str],
    /// A statement that fails unless the table or view exists. `{0}` is its name for use inside a
    /// string, and `{1}` its name as SQL.
    pub look_up: Option<&'static str>,
    pub columns: Columns,
    /// Whether a name that was created without quotes is kept in upper case.
    pub folds_to_upper: bool,
}

/// Where a table's columns are learned.
#[derive(Clone, Copy)]
pub(super) enum Columns {
    /// From the Arrow schema of an answer without rows.
    Arrow,
    /// From a statement that lists names and types, where the driver passes some types on as text.
    /// `{0}` is the table, and `{1}` is `*` or a struct's `name.*`.
    Described(&'static str),
}

static VENDORS: [Vendor; 4] = [
    Vendor {
        name: "snowflake",
        dialect: &dialects::SNOWFLAKE,
        setup: &[
            "ALTER SESSION SET QUERY_TAG = 'dataforge', TIMEZONE = 'UTC', STATEMENT_TIMEOUT_IN_SECONDS = {0}",
        ],
        look_up: None,
        columns: Columns::Described("DESCRIBE TABLE {0}"),
        folds_to_upper: true,
    },
    Vendor {
        name: "bigquery",
        dialect: &dialects::BIGQUERY,
        setup: &[],
        look_up: None,
        columns: Columns::Arrow,
        folds_to_upper: false,
    },
    Vendor {
        name: "databricks",
        dialect: &dialects::DATABRICKS,
        setup: &["SET TIME ZONE 'UTC'"],
        // A query would take `parquet`.`/path` for the files there.
        look_up: Some("SHOW COLUMNS IN {1}"),
        columns: Columns::Described("DESCRIBE QUERY SELECT {1} FROM {0}"),
        folds_to_upper: false,
    },
    Vendor {
        name: "duckdb",
        dialect: &dialects::DUCKDB,
        setup: &["SET TimeZone = 'UTC'"],
        // A query would take "secrets"."csv" for a file.
        look_up: Some("SELECT 1 FROM pragma_table_info('{0}')"),
        columns: Columns::Arrow,
        folds_to_upper: false,
    },
];

pub(super) fn vendor(name: &str) -> Result<&'static Vendor, String> {
    let found = VENDORS.iter().find(|vendor| vendor.name == name);
    found.ok_or_else(|| {
        format!(
            "`dialect` is one of {}",
            VENDORS.map(|vendor| vendor.name).join(", ")
        )
    })
}
