//! What DataHub's connector for each platform can be told to report, as of acryl-datahub 1.7.
//! A recipe is refused if it has an option that its connector does not know.

use crate::Asset;

const PROFILED: [&str; 20] = [
    "abs",
    "athena",
    "bigquery",
    "clickhouse",
    "file",
    "gcs",
    "hana",
    "hive",
    "iceberg",
    "mariadb",
    "mssql",
    "mysql",
    "oracle",
    "postgres",
    "presto",
    "redshift",
    "s3",
    "snowflake",
    "teradata",
    "trino",
];

/// The name of the platform of the table itself, and not of its dbt model.
pub fn platform(dataset: Asset) -> String {
    let table = dataset
        .tables()
        .next()
        .map_or(dataset.urn(), |(urn, _)| urn);
    table
        .platform()
        .map(|platform| platform.name().into_owned())
        .unwrap_or_default()
}

/// The options of a recipe that make it report operations, if it has any.
pub fn for_operations(platform: &str) -> Option<&'static str> {
    Some(match platform {
        "snowflake" => "`include_operational_stats: true`",
        "databricks" | "redshift" => {
            "`include_usage_statistics: true` and `include_operational_stats: true`"
        }
        "bigquery" | "teradata" => {
            "`include_usage_statistics: true` and `usage.include_operational_stats: true`"
        }
        "hana" | "oracle" => "`include_query_usage: true` and `include_operational_stats: true`",
        _ => return None,
    })
}

/// The options of a recipe that make it report profiles, if it has any.
pub fn for_profiles(platform: &str) -> Option<&'static str> {
    match platform {
        "databricks" => Some("`profiling.enabled: true`, `profiling.method` and `warehouse_id`"),
        _ => PROFILED
            .contains(&platform)
            .then_some("`profiling.enabled: true`"),
    }
}

/// A remedy that starts with the recipe's `options`, if it has any.
pub fn remedy(options: Option<&str>, otherwise: &str) -> String {
    match options {
        Some(options) => format!("set {options} in its ingestion recipe, or {otherwise}"),
        None => otherwise.to_owned(),
    }
}
