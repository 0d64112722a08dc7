//! A table's metadata file: its schemas, partition specs and snapshots.

use std::collections::HashMap;
use std::io::Read;

use arrow_schema::{DataType, TimeUnit};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Fault;
use crate::limits::{Limited, check_columns, check_nesting};
use crate::read::TableColumn;
use crate::sources::lake::snapshot::{UNCOUNTED, decimal};
use crate::sources::lake::storage::{LOG_FILE_TOO_LONG, LONGEST_LOG_FILE};

const CORRUPT_SCHEMA: &str = "its schema is corrupt";

/// Version 1 may have `schema` and `partition-spec` in place of the lists.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Metadata {
    format_version: u32,
    pub table_uuid: Option<String>,
    pub location: String,
    schema: Option<Value>,
    #[serde(default)]
    schemas: Vec<Value>,
    current_schema_id: Option<i64>,
    partition_spec: Option<Vec<PartitionField>>,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    properties: HashMap<String, Value>,
    pub current_snapshot_id: Option<i64>,
    #[serde(default)]
    snapshots: Vec<Commit>,
    pub last_updated_ms: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionSpec {
    spec_id: i64,
    fields: Vec<PartitionField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct PartitionField {
    pub source_id: Option<i32>,
    pub transform: String,
}

/// What Iceberg calls a snapshot.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Commit {
    snapshot_id: i64,
    parent_snapshot_id: Option<i64>,
    timestamp_ms: i64,
    pub manifest_list: Option<String>,
    /// Version 1 may list them here.
    pub manifests: Option<Vec<String>>,
    key_id: Option<String>,
    #[serde(default)]
    summary: HashMap<String, Value>,
}

impl Metadata {
    pub fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        let parsed = if bytes.starts_with(&[0x1f, 0x8b]) {
            let mut json = Vec::new();
            let mut limited = Limited {
                bytes: flate2::bufread::GzDecoder::new(bytes),
                left: LONGEST_LOG_FILE,
                words: LOG_FILE_TOO_LONG,
            };
            limited.read_to_end(&mut json)?;
            serde_json::from_slice(&json)
        } else {
            serde_json::from_slice(bytes)
        };
        // serde's own message may quote a value.
        parsed
            .map_err(|error| format!("it is not Iceberg's metadata (line {})", error.line()).into())
    }

    /// `None` before the first write.
    pub fn current(&self) -> Result<Option<&Commit>, Fault> {
        if self.format_version > 3 {
            let version = self.format_version;
            return Err(format!("Iceberg's format version {version} is not supported").into());
        }
        let Some(id) = self.current_snapshot_id.filter(|&id| id != -1) else {
            return Ok(None);
        };
        let current = self
            .snapshots
            .iter()
            .find(|commit| commit.snapshot_id == id);
        match current.ok_or("its metadata lacks its current snapshot")? {
            commit if commit.key_id.is_some() => {
                Err("an encrypted Iceberg table is not supported".into())
            }
            commit => Ok(Some(commit)),
        }
    }

    /// The time of the last commit that added rows, or else of the oldest that has not expired.
    pub fn last_write(&self) -> Option<Timestamp> {
        let by_id: HashMap<_, _> = self
            .snapshots
            .iter()
            .map(|commit| (commit.snapshot_id, commit))
            .collect();
        let find = |id: Option<i64>| by_id.get(&id?).copied();
        let ancestors = std::iter::successors(find(self.current_snapshot_id), |commit| {
            find(commit.parent_snapshot_id).filter(|_| !commit.adds_rows())
        });
        Timestamp::from_millisecond(ancestors.take(by_id.len()).last()?.timestamp_ms).ok()
    }

    pub fn partition_fields(&self, spec_id: i64) -> Result<&[PartitionField], Fault> {
        let spec = self
            .partition_specs
            .iter()
            .find(|spec| spec.spec_id == spec_id);
        let only = self
            .partition_spec
            .as_ref()
            .filter(|_| self.partition_specs.is_empty());
        let fields = spec.map(|spec| &spec.fields).or(only);
        Ok(fields.ok_or("its metadata lacks a partition spec that a manifest uses")?)
    }

    pub fn columns(&self) -> Result<Vec<TableColumn>, Fault> {
        let is_current = |schema: &&Value| schema["schema-id"].as_i64() == self.current_schema_id;
        let schema = self
            .schemas
            .iter()
            .find(is_current)
            .or(self.schema.as_ref());
        self.columns_of(schema.ok_or(CORRUPT_SCHEMA)?)
    }

    /// The column with this id, even if it has been dropped.
    pub fn column(&self, id: i64) -> Result<TableColumn, Fault> {
        for schema in self.schemas.iter().rev().chain(&self.schema) {
            let mut columns = self.columns_of(schema)?.into_iter();
            if let Some(column) = columns.find(|column| column.id.map(i64::from) == Some(id)) {
                return Ok(column);
            }
        }
        Err("equality deletes by a struct or an unknown column are not supported".into())
    }

    fn columns_of(&self, schema: &Value) -> Result<Vec<TableColumn>, Fault> {
        let mapping = self
            .properties
            .get("schema.name-mapping.default")
            .and_then(Value::as_str);
        let mapping: Value = mapping
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let mut columns = Vec::new();
        let root = Parent {
            prefix: String::new(),
            depth: 0,
            paths: vec![Vec::new()],
        };
        root.add_fields(schema, &mapping, &mut columns)?;
        Ok(columns)
    }
}

impl Commit {
    /// A delete that rewrites files calls itself an overwrite, and cannot be told from one.
    fn adds_rows(&self) -> bool {
        let text = |key: &str| self.summary.get(key).and_then(Value::as_str);
        let count = |key| text(key).and_then(|text| text.parse::<u64>().ok());
        let added = count("added-records").unwrap_or(0);
        match text("operation") {
            Some("replace" | "delete") => false,
            _ if count("total-records").is_none() => true,
            _ => added > 0,
        }
    }
}

/// A struct whose fields are being listed.
struct Parent {
    prefix: String,
    depth: usize,
    /// What it may be called in a file without field ids.
    paths: Vec<Vec<String>>,
}

impl Parent {
    /// `mapping` is the part of the table's name mapping that covers these fields.
    fn add_fields(
        &self,
        schema: &Value,
        mapping: &Value,
        columns: &mut Vec<TableColumn>,
    ) -> Result<(), Fault> {
        const MOST_PATHS: usize = 64;
        check_nesting(self.depth, self.prefix.len())?;
        for field in schema["fields"].as_array().ok_or(CORRUPT_SCHEMA)? {
            let name = format!(
                "{}{}",
                self.prefix,
                field["name"].as_str().ok_or(CORRUPT_SCHEMA)?
            );
            let mut mapped = mapping.as_array().into_iter().flatten();
            let mapped = mapped
                .find(|mapped| mapped["field-id"] == field["id"])
                .unwrap_or(&Value::Null);
            let names = mapped["names"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let paths = names.flat_map(|name| {
                self.paths
                    .iter()
                    .map(move |parent| [&parent[..], &[name.to_owned()]].concat())
            });
            let paths = paths.take(MOST_PATHS).collect();
            if field["type"]["type"] == "struct" {
                let parent = Self {
                    prefix: format!("{name}."),
                    depth: self.depth + 1,
                    paths,
                };
                parent.add_fields(&field["type"], &mapped["fields"], columns)?;
                continue;
            }
            // A default of bytes is written in hex, which would be counted as another value.
            let has_default = !field["initial-default"].is_null();
            let data_type = data_type(&field["type"])
                .filter(|kind| !(has_default && *kind == DataType::Binary));
            let id = field["id"].as_i64().and_then(|id| id.try_into().ok());
            columns.push(TableColumn {
                name,
                skipped: data_type.is_none().then_some(UNCOUNTED),
                data_type: data_type.unwrap_or(DataType::Null),
                id: Some(id.ok_or(CORRUPT_SCHEMA)?),
                paths,
                default: match &field["initial-default"] {
                    Value::Null => None,
                    Value::String(text) => Some(text.clone()),
                    other => Some(other.to_string()),
                },
            });
            check_columns(columns.len())?;
        }
        Ok(())
    }
}

/// `None` for a type that is not counted, such as `variant` or `geometry`.
fn data_type(written: &Value) -> Option<DataType> {
    Some(match written.as_str().or(written["type"].as_str())? {
        "boolean" => DataType::Boolean,
        "int" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "uuid" => DataType::FixedSizeBinary(16),
        "date" => DataType::Date32,
        "time" => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" | "timestamptz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamp_ns" | "timestamptz_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
        "unknown" => DataType::Null,
        "list" | "map" => DataType::new_list(DataType::Null, true),
        other if other == "binary" || other.starts_with("fixed") => DataType::Binary,
        other => decimal(other)?,
    })
}
