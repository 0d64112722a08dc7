//! The SQL dialects that are told apart.

use serde::Deserialize;
use sqlparser::dialect::{
    self, BigQueryDialect, GenericDialect, MySqlDialect, PostgreSqlDialect, SnowflakeDialect,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[serde(alias = "postgresql")]
    Postgres,
    MySql,
    Snowflake,
    BigQuery,
    #[default]
    Generic,
}

impl Dialect {
    pub fn of_platform(platform: &str) -> Self {
        match platform {
            "postgres" | "redshift" | "cockroachdb" => Self::Postgres,
            "mysql" | "mariadb" => Self::MySql,
            "snowflake" => Self::Snowflake,
            "bigquery" => Self::BigQuery,
            _ => Self::Generic,
        }
    }

    pub(super) fn grammar(self) -> &'static dyn dialect::Dialect {
        match self {
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
            Self::Snowflake => &SnowflakeDialect,
            Self::BigQuery => &BigQueryDialect,
            Self::Generic => &GenericDialect,
        }
    }
}
