//! The lines of a commit and the rows of a checkpoint.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Fault;
use crate::read::{DateOrder, NO_TIME, time_of};
use crate::sources::lake::deletes::{self, VectorBytes};
use crate::sources::lake::storage::Storage;
use crate::sql::options::decoded;

/// What a reader must understand, and this one does. Variant columns are listed but not counted.
const READER_FEATURES: [&str; 11] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];
/// Operations that write files but bring no new data.
const UPKEEP: [&str; 5] = ["DELETE", "OPTIMIZE", "REORG", "RESTORE", "COMPUTE STATS"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Action {
    pub add: Option<Add>,
    pub remove: Option<Remove>,
    pub meta_data: Option<Metadata>,
    pub protocol: Option<Protocol>,
    pub sidecar: Option<Sidecar>,
    /// Writers may put anything here.
    commit_info: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Add {
    /// Percent-encoded, as every path in the log is.
    pub path: String,
    #[serde(default)]
    pub partition_values: HashMap<String, Option<String>>,
    pub size: Option<u64>,
    pub modification_time: Option<i64>,
    #[serde(default)]
    data_change: bool,
    #[serde(default)]
    pub stats: Stats,
    pub deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Remove {
    path: String,
    deletion_vector: Option<DeletionVector>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub schema_string: String,
    #[serde(default)]
    pub partition_columns: Vec<String>,
    #[serde(default)]
    pub configuration: HashMap<String, Option<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Sidecar {
    pub path: String,
    pub size_in_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
    offset: Option<u64>,
    size_in_bytes: u32,
    cardinality: u64,
}

/// What is of use in a file's statistics.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Stats {
    pub rows: Option<u64>,
    /// The path of each column whose bounds look like times, and those in microseconds.
    pub spans: Vec<(Vec<String>, RangeInclusive<i64>)>,
}

/// A path, and where its deletion vector is.
pub(super) type FileKey = (String, Option<(String, Option<u64>)>);

fn key(path: &str, vector: Option<&DeletionVector>) -> FileKey {
    let vector = vector.map(|vector| (vector.path_or_inline_dv.clone(), vector.offset));
    (decoded(path), vector)
}

impl Add {
    pub fn key(&self) -> FileKey {
        key(&self.path, self.deletion_vector.as_ref())
    }
}

impl Remove {
    pub fn key(&self) -> FileKey {
        key(&self.path, self.deletion_vector.as_ref())
    }
}

impl Action {
    pub fn parse_lines(bytes: &[u8]) -> Result<Vec<Self>, Fault> {
        let actions = serde_json::Deserializer::from_slice(bytes).into_iter();
        // serde's own message may quote a value.
        let corrupt =
            |error: serde_json::Error| format!("line {} is no Delta action", error.line());
        Ok(actions.collect::<Result<_, _>>().map_err(corrupt)?)
    }

    /// Whether a checkpoint's column is one that [`Self::from_row`] looks at.
    pub fn is_needed(path: &[String]) -> bool {
        let is_unused =
            |name: &String| ["tags", "partitionValues_parsed", "nullCount"].contains(&&**name);
        ["add", "metaData", "protocol", "sidecar"].contains(&&*path[0])
            && !path.iter().take(3).any(is_unused)
    }

    pub fn from_row(mut row: Value) -> Result<Self, Fault> {
        // A checkpoint may hold the statistics as a struct in place of JSON text.
        if let Some(add) = row.get_mut("add").and_then(Value::as_object_mut)
            && let Some(parsed) = add.remove("stats_parsed")
        {
            add.entry("stats").or_insert(parsed);
        }
        serde_json::from_value(row).map_err(|_| "a row is no Delta action".into())
    }
}

/// Whether a commit brought new data. Adding a file again with a deletion vector brings none.
pub(super) fn adds_rows(commit: &[Action]) -> bool {
    let operation = commit_info(commit).and_then(|info| info["operation"].as_str());
    let has_rows =
        |add: &Add| add.data_change && add.deletion_vector.is_none() && add.stats.rows != Some(0);
    !operation.is_some_and(|operation| UPKEEP.contains(&operation))
        && commit
            .iter()
            .filter_map(|action| action.add.as_ref())
            .any(has_rows)
}

/// When a commit says that it was made.
pub(super) fn time(commit: &[Action]) -> Option<Timestamp> {
    let info = commit_info(commit)?;
    let millis = info["inCommitTimestamp"]
        .as_i64()
        .or(info["timestamp"].as_i64())?;
    Timestamp::from_millisecond(millis).ok()
}

fn commit_info(commit: &[Action]) -> Option<&Value> {
    commit.iter().find_map(|action| action.commit_info.as_ref())
}

impl Protocol {
    pub fn check(&self) -> Result<(), String> {
        let refuse = |what: String| {
            Err(format!(
                "it needs {what}, which dataforge does not support; read it through a SQL source"
            ))
        };
        let mut features = self.reader_features.iter().flatten();
        match features.find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
            Some(feature) => refuse(format!("the Delta feature {:?}", format!("{feature:.60}"))),
            None if self.min_reader_version > 3 => refuse(format!(
                "Delta's reader version {}",
                self.min_reader_version
            )),
            None => Ok(()),
        }
    }
}

impl DeletionVector {
    pub fn locate(self, storage: &Storage) -> Result<deletes::DeletionVector, Fault> {
        const CORRUPT: &str = "its log has a corrupt deletion vector";
        /// The bitmap's length before it, and its checksum after.
        const FRAME: u64 = 8;
        let text = &self.path_or_inline_dv;
        let in_file = |path: &str| {
            Ok::<_, Fault>(VectorBytes::InFile {
                file: storage.locate(path, None)?,
                offset: self.offset.unwrap_or(1),
                length: u64::from(self.size_in_bytes) + FRAME,
            })
        };
        let stored = match self.storage_type.as_str() {
            "i" => VectorBytes::Inline(z85::decode(text).map_err(|_| CORRUPT)?),
            "p" => in_file(&decoded(text))?,
            "u" => in_file(&file_name(text).ok_or(CORRUPT)?)?,
            other => {
                let kind = format!("{other:.20}");
                return Err(
                    format!("a deletion vector of storage type {kind:?} is not supported").into(),
                );
            }
        };
        Ok(deletes::DeletionVector {
            stored,
            rows: self.cardinality,
        })
    }
}

/// From a folder's name, which may be empty, and a UUID in 20 characters of Z85.
fn file_name(text: &str) -> Option<String> {
    let (folder, uuid) = text.split_at_checked(text.len().checked_sub(20)?)?;
    let uuid: [u8; 16] = z85::decode(uuid).ok()?.try_into().ok()?;
    let uuid = crate::read::hyphenated(&uuid);
    let separator = if folder.is_empty() { "" } else { "/" };
    Some(format!(
        "{folder}{separator}deletion_vector_{}.bin",
        str::from_utf8(&uuid).ok()?
    ))
}

impl From<Value> for Stats {
    /// Statistics are optional, so ones that cannot be read are as good as none.
    fn from(stats: Value) -> Self {
        let stats = match stats {
            Value::String(text) => serde_json::from_str(&text).unwrap_or_default(),
            parsed => parsed,
        };
        let mut found = Self {
            rows: stats["numRecords"].as_u64(),
            spans: Vec::new(),
        };
        found.add_spans(&mut Vec::new(), &stats["minValues"], &stats["maxValues"]);
        found
    }
}

impl Stats {
    fn add_spans(&mut self, path: &mut Vec<String>, least: &Value, greatest: &Value) {
        /// Timestamps are cut to milliseconds.
        const CUT_OFF: i64 = 999;
        let time = |bound: &Value| {
            let text = bound
                .as_str()
                .filter(|text| text.as_bytes().get(4) == Some(&b'-'))?;
            time_of(text.as_bytes(), DateOrder::Unknown)
                .ok()
                .filter(|&time| time != NO_TIME)
        };
        if let Some(fields) = least.as_object() {
            for (name, least) in fields {
                path.push(name.clone());
                self.add_spans(path, least, &greatest[name]);
                path.pop();
            }
        } else if let Some((first, last)) = time(least).zip(time(greatest)) {
            self.spans
                .push((path.clone(), first - CUT_OFF..=last.saturating_add(CUT_OFF)));
        }
    }
}
