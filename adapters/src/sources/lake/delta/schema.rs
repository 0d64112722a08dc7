//! A Delta table's columns, and the names that its files and its log know them by.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use arrow_schema::{DataType, TimeUnit};
use serde_json::Value;

use super::actions::{Metadata, Stats};
use crate::error::Fault;
use crate::limits::{check_columns, check_nesting};
use crate::read::TableColumn;
use crate::sources::lake::snapshot::{UNCOUNTED, decimal};

const CORRUPT: &str = "its schema is corrupt";

#[derive(Clone, Copy, PartialEq)]
enum ColumnMapping {
    None,
    Name,
    Id,
}

pub(super) struct Columns {
    pub all: Vec<TableColumn>,
    mapping: ColumnMapping,
    /// The position of each partition column, and its physical name.
    partitions: Vec<(usize, String)>,
    /// The positions of the date and timestamp columns, by their physical paths.
    times: HashMap<Vec<String>, usize>,
}

impl Columns {
    pub fn new(metadata: &Metadata) -> Result<Self, Fault> {
        let mode = metadata
            .configuration
            .get("delta.columnMapping.mode")
            .cloned()
            .flatten();
        let mapping = match mode.map(|mode| mode.to_lowercase()).as_deref() {
            None | Some("none") => ColumnMapping::None,
            Some("name") => ColumnMapping::Name,
            Some("id") => ColumnMapping::Id,
            Some(other) => {
                let mode = format!("{other:.20}");
                return Err(format!("the column mapping mode {mode:?} is not supported").into());
            }
        };
        let mut columns = Self {
            all: Vec::new(),
            mapping,
            partitions: Vec::new(),
            times: HashMap::new(),
        };
        let schema: Value = serde_json::from_str(&metadata.schema_string).map_err(|_| CORRUPT)?;
        columns.add_fields(&schema, "", &[])?;
        for name in &metadata.partition_columns {
            let position = columns
                .all
                .iter()
                .position(|column| column.name.eq_ignore_ascii_case(name));
            let position = position.ok_or("it is partitioned by a column that it does not have")?;
            columns
                .partitions
                .push((position, columns.all[position].paths.concat().concat()));
        }
        Ok(columns)
    }

    fn add_fields(&mut self, parent: &Value, prefix: &str, path: &[String]) -> Result<(), Fault> {
        check_nesting(path.len(), prefix.len())?;
        for field in parent["fields"].as_array().ok_or(CORRUPT)? {
            let own_name = field["name"].as_str().ok_or(CORRUPT)?;
            let metadata = &field["metadata"];
            let physical = match self.mapping {
                ColumnMapping::None => own_name,
                _ => metadata["delta.columnMapping.physicalName"]
                    .as_str()
                    .ok_or(CORRUPT)?,
            };
            let name = format!("{prefix}{own_name}");
            let path = [path, &[physical.to_owned()]].concat();
            if field["type"]["type"] == "struct" {
                self.add_fields(&field["type"], &format!("{name}."), &path)?;
                continue;
            }
            let data_type = data_type(&field["type"]);
            if data_type.as_ref().is_some_and(DataType::is_temporal) {
                self.times.insert(path.clone(), self.all.len());
            }
            let id = metadata["delta.columnMapping.id"]
                .as_i64()
                .and_then(|id| id.try_into().ok());
            self.all.push(TableColumn {
                name,
                skipped: data_type.is_none().then_some(UNCOUNTED),
                data_type: data_type.unwrap_or(DataType::Null),
                id: id.filter(|_| self.mapping == ColumnMapping::Id),
                paths: vec![path],
                default: None,
            });
            check_columns(self.all.len())?;
        }
        Ok(())
    }

    /// An empty value is null, whatever its type.
    pub fn partition(
        &self,
        values: &HashMap<String, Option<String>>,
    ) -> Vec<(usize, Option<String>)> {
        let value = |physical: &str| {
            let mut values = values.iter();
            let (_, value) = values.find(|(name, _)| name.eq_ignore_ascii_case(physical))?;
            value.clone().filter(|text| !text.is_empty())
        };
        self.partitions
            .iter()
            .map(|(position, physical)| (*position, value(physical)))
            .collect()
    }

    pub fn spans(&self, stats: &Stats) -> Vec<(usize, RangeInclusive<i64>)> {
        let spans = stats.spans.iter();
        spans
            .filter_map(|(path, span)| Some((*self.times.get(path)?, span.clone())))
            .collect()
    }
}

/// `None` for a type that is not counted, such as `variant`.
fn data_type(written: &Value) -> Option<DataType> {
    Some(match written.as_str().or(written["type"].as_str())? {
        "boolean" => DataType::Boolean,
        "byte" => DataType::Int8,
        "short" => DataType::Int16,
        "integer" => DataType::Int32,
        "long" => DataType::Int64,
        "float" => DataType::Float32,
        "double" => DataType::Float64,
        "string" => DataType::Utf8,
        "binary" => DataType::Binary,
        "date" => DataType::Date32,
        "timestamp" | "timestamp_ntz" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "void" => DataType::Null,
        "array" | "map" => DataType::new_list(DataType::Null, true),
        other => decimal(other)?,
    })
}
