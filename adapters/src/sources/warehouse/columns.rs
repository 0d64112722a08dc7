//! Finds a warehouse table's columns, and how each is counted.

use arrow_schema::{DataType, Field};

use super::connection::Connection;
use super::vendors::{Columns, Vendor};
use crate::error::Fault;
use crate::limits::{check_columns, check_nesting};
use crate::read::{json_value, type_name};
use crate::sql::pushdown::{Dialect, SqlColumn, Type, fill};

/// The table's name as SQL, and its columns.
pub(super) async fn describe(
    connection: &mut Connection,
    vendor: &Vendor,
    table: &[String],
) -> Result<(String, Vec<SqlColumn>), Fault> {
    let written = quoted(vendor.dialect, table)?;
    // DataHub writes Snowflake's names in lower case, which keeps them in upper case.
    if vendor.folds_to_upper && written != written.to_uppercase() {
        let upper = written.to_uppercase();
        if let Ok(columns) = columns(connection, vendor, &upper).await {
            return Ok((upper, columns));
        }
    }
    let columns = columns(connection, vendor, &written).await?;
    Ok((written, columns))
}

/// Databricks expands `${…}` anywhere in a statement, before it parses it.
fn quoted(dialect: &Dialect, parts: &[String]) -> Result<String, Fault> {
    match parts.iter().any(|part| part.contains("${")) {
        true => {
            Err("the name of the table or of a column has `${` in it; rename it in a view".into())
        }
        false => Ok(dialect.quoted_name(parts)),
    }
}

async fn columns(
    connection: &mut Connection,
    vendor: &Vendor,
    table: &str,
) -> Result<Vec<SqlColumn>, Fault> {
    if let Some(look_up) = vendor.look_up {
        connection
            .ask(fill(look_up, &[&table.replace('\'', "''"), table]))
            .await?;
    }
    let mut columns = Vec::new();
    match vendor.columns {
        Columns::Arrow => {
            let (schema, _) = connection
                .ask(format!("SELECT * FROM {table} LIMIT 0"))
                .await?;
            for field in schema.fields() {
                flatten(vendor.dialect, &[], field, &mut columns)?;
            }
        }
        Columns::Described(statement) => {
            // The paths of the structs whose fields are yet to be listed, the table itself first.
            let mut parents = vec![Vec::new()];
            while let Some(parent) = parents.pop() {
                let dot = if parent.is_empty() { "" } else { "." };
                let all = format!("{}{dot}*", quoted(vendor.dialect, &parent)?);
                for (name, declared) in
                    described(connection, fill(statement, &[table, &all])).await?
                {
                    let path = [&parent[..], &[name]].concat();
                    check_nesting(path.len(), 0)?;
                    match declared.as_str() {
                        "struct" => parents.push(path),
                        _ => columns.push(column(
                            vendor.dialect,
                            &path,
                            kind_of_name(&declared),
                            declared,
                        )?),
                    }
                }
                check_columns(columns.len())?;
            }
        }
    }
    match columns.is_empty() {
        true => Err("the table does not exist, or has no column that this user may see".into()),
        false => Ok(columns),
    }
}

/// Each column's name, and the first word of its type in lower case.
async fn described(
    connection: &mut Connection,
    statement: String,
) -> Result<Vec<(String, String)>, Fault> {
    const UNEXPECTED: &str = "its columns were described in an unexpected way";
    let mut columns = Vec::new();
    for batch in connection.ask(statement).await?.1 {
        let [names, types, ..] = batch.columns() else {
            return Err(UNEXPECTED.into());
        };
        for row in 0..batch.num_rows() {
            let [name, declared] = [json_value(names, row)?, json_value(types, row)?];
            let (name, declared) = name.as_str().zip(declared.as_str()).ok_or(UNEXPECTED)?;
            let word = declared.split(['(', '<', ' ']).next().unwrap_or_default();
            columns.push((name.to_owned(), word.to_lowercase()));
        }
    }
    Ok(columns)
}

fn kind_of_name(declared: &str) -> Type {
    match declared {
        "tinyint" | "smallint" | "int" | "bigint" | "float" | "double" | "decimal" | "number"
        | "decfloat" => Type::Number,
        "string" | "varchar" | "char" => Type::Text,
        "boolean" | "uuid" => Type::Label,
        "date" | "timestamp" | "timestamp_ntz" | "timestamp_ltz" | "timestamp_tz" => Type::Instant,
        "time" => Type::Clock,
        "array" | "map" | "object" | "variant" | "vector" => Type::Nested,
        _ => Type::OTHER,
    }
}

/// The fields of a struct become columns, as they do in a file.
fn flatten(
    dialect: &Dialect,
    parent: &[String],
    field: &Field,
    columns: &mut Vec<SqlColumn>,
) -> Result<(), Fault> {
    use DataType::*;
    let path = [parent, &[field.name().clone()]].concat();
    check_nesting(path.len(), 0)?;
    let kind = match (field.extension_type_name(), field.data_type()) {
        (Some("arrow.json"), _) => Type::Nested,
        (Some("arrow.uuid" | "arrow.bool8"), _) => Type::Label,
        (Some(_), _) => Type::OTHER,
        (_, Struct(fields)) => {
            return fields
                .iter()
                .try_for_each(|field| flatten(dialect, &path, field, columns));
        }
        (_, number) if number.is_numeric() => Type::Number,
        (_, Utf8 | LargeUtf8 | Utf8View) => Type::Text,
        (_, Boolean | Dictionary(..)) => Type::Label,
        (_, Date32 | Date64 | Timestamp(..)) => Type::Instant,
        (_, Time32(_) | Time64(_)) => Type::Clock,
        (_, other) if other.is_nested() => Type::Nested,
        _ => Type::OTHER,
    };
    columns.push(column(dialect, &path, kind, type_name(field.data_type()))?);
    Ok(check_columns(columns.len())?)
}

fn column(
    dialect: &Dialect,
    path: &[String],
    kind: Type,
    declared: String,
) -> Result<SqlColumn, Fault> {
    Ok(SqlColumn {
        name: path.join("."),
        value: quoted(dialect, path)?,
        declared,
        kind,
    })
}
