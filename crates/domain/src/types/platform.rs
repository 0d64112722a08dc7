//! The platforms on which one name stands for different types.

use crate::Urn;

/// Whose names for types apply. `FLOAT` has 64 bits on PostgreSQL and 32 on MySQL, for example.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    BigQuery,
    ClickHouse,
    /// A dbt node, whose types are those of some warehouse.
    Dbt,
    MySql,
    Oracle,
    Postgres,
    Redshift,
    Snowflake,
    Sqlite,
    SqlServer,
    /// Hive, Spark, Trino, Avro, Parquet and the rest, which agree where their names overlap.
    #[default]
    Other,
}

impl Platform {
    pub fn of(dataset: &Urn) -> Self {
        dataset
            .platform()
            .map_or(Self::Other, |platform| Self::named(&platform.name()))
    }

    /// From DataHub's name for it.
    pub fn named(name: &str) -> Self {
        match &*name.to_lowercase() {
            "bigquery" | "spanner" => Self::BigQuery,
            "clickhouse" => Self::ClickHouse,
            "dbt" => Self::Dbt,
            "mysql" | "mariadb" | "tidb" | "doris" | "starrocks" => Self::MySql,
            "oracle" => Self::Oracle,
            "postgres" | "postgresql" | "cockroachdb" | "greenplum" | "timescaledb" => {
                Self::Postgres
            }
            "redshift" => Self::Redshift,
            "snowflake" => Self::Snowflake,
            "sqlite" => Self::Sqlite,
            "mssql" | "sqlserver" | "synapse" | "fabric" => Self::SqlServer,
            _ => Self::Other,
        }
    }

    /// The platform that two lower-case spellings give away, where only one writes them so.
    pub(super) fn behind(self, spellings: [&str; 2]) -> Self {
        let either_starts = |names: &[&str]| {
            let starts = |spelling: &&str| names.iter().any(|name| spelling.starts_with(name));
            spellings.iter().any(starts)
        };
        match self {
            Self::Oracle | Self::Snowflake => self,
            _ if either_starts(&["number(38"]) => Self::Snowflake,
            Self::Dbt if either_starts(&["number", "timestamp_ntz"]) => Self::Snowflake,
            Self::Dbt if either_starts(&["int64", "float64", "bignumeric"]) => Self::BigQuery,
            Self::Dbt if either_starts(&["character", "double precision"]) => Self::Postgres,
            Self::Dbt | Self::Other if either_starts(&["tinyint(1)"]) => Self::MySql,
            _ => self,
        }
    }
}
