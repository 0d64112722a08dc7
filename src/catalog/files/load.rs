//! Reads DataHub metadata files, the format of the `file` sink, applying their records in order.

use std::{borrow::Cow, collections::HashMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::patch;
use crate::{
    catalog::{Aspect, Aspects, key_aspect},
    domain::{Urn, time},
    text_file,
};

const LIMIT_MB: u64 = 2048;
const NO_RUN: &str = "no-run-id-provided";
const TIME_SERIES: [&str; 2] = ["operation", "datasetProfile"];
/// Snapshot classes whose aspect name is not the class's name with a small first letter.
const ASPECT_NAMES: [(&str, &str); 2] =
    [("TrainingData", "mlModelTrainingData"), ("EvaluationData", "mlModelEvaluationData")];
/// The fields that really are unions, and keep their one-key wrapper.
const UNIONS: [&str; 4] = ["type", "platformSchema", "values", "value"];

#[derive(Default)]
pub struct Entity {
    pub aspects: Aspects,
    /// The points of each time series aspect, in file order.
    pub series: HashMap<String, Vec<Box<RawValue>>>,
    pub last_ingested: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record<'a> {
    entity_urn: Option<Urn>,
    aspect_name: Option<String>,
    change_type: Option<String>,
    #[serde(borrow)]
    aspect: Option<Payload<'a>>,
    proposed_snapshot: Option<HashMap<String, MceSnapshot>>,
    system_metadata: Option<Observation>,
    /// Marks obsolete usage data.
    bucket: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    json: Option<&'a RawValue>,
    value: Option<String>,
}

#[derive(Deserialize)]
struct MceSnapshot {
    urn: Urn,
    aspects: Vec<HashMap<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Observation {
    last_observed: Option<i64>,
    run_id: Option<String>,
}

/// A record that does not say when it was observed counts as observed `now`, as it would on a server.
pub fn load(path: &Path, now: Timestamp, entities: &mut HashMap<Urn, Entity>) -> Result<()> {
    let name = path.display();
    let text = text_file::read(path, LIMIT_MB)?;
    let records: Vec<Record> = serde_json::from_str(&text).map_err(|error| {
        anyhow!("{name} is not a DataHub metadata file, which is one JSON array of records: {error}")
    })?;
    for (index, record) in records.into_iter().enumerate() {
        apply(record, now, entities).with_context(|| format!("{name}: record {}", index + 1))?;
    }
    Ok(())
}

fn apply(record: Record, now: Timestamp, entities: &mut HashMap<Urn, Entity>) -> Result<()> {
    let observation = record.system_metadata.unwrap_or_default();
    let observed = observation.last_observed.filter(|millis| *millis > 0).and_then(time::from_millis).unwrap_or(now);
    let is_crawl = observation.run_id.is_some_and(|run| run != NO_RUN);
    if let Some(snapshots) = record.proposed_snapshot {
        for snapshot in snapshots.into_values() {
            let entity = entities.entry(snapshot.urn).or_default();
            for (class, value) in snapshot.aspects.into_iter().flatten() {
                entity.put(aspect_name(&class), to_raw_value(&plain(value, ""))?, observed, is_crawl);
            }
        }
        return Ok(());
    }
    let (Some(urn), Some(name)) = (record.entity_urn, record.aspect_name) else {
        return match record.bucket {
            Some(_) => Ok(()),
            None => bail!("it has neither `proposedSnapshot` nor `entityUrn` and `aspectName`"),
        };
    };
    let change = record.change_type.unwrap_or_default().to_uppercase();
    if change == "DELETE" {
        match name == key_aspect(&urn) {
            true => drop(entities.remove(&urn)),
            false => drop(entities.get_mut(&urn).map(|entity| entity.aspects.remove(&name))),
        }
        return Ok(());
    }
    let json = match record.aspect {
        Some(Payload { json: Some(json), .. }) => Cow::Borrowed(json.get()),
        Some(Payload { value: Some(text), .. }) => Cow::Owned(text),
        _ => bail!("its `aspect` has neither `json` nor `value`"),
    };
    let entity = entities.entry(urn).or_default();
    let value = match (&*change, entity.aspects.get(&name)) {
        ("CREATE", Some(_)) => return Ok(()),
        ("PATCH", current) => {
            let current = current.map(Aspect::decode).transpose()?;
            to_raw_value(&patch::apply(current, serde_json::from_str(&json)?)?)?
        }
        _ if json.contains(":null") || json.contains(": null") => {
            to_raw_value(&plain(serde_json::from_str(&json)?, ""))?
        }
        _ => RawValue::from_string(json.into_owned())?,
    };
    entity.put(name, value, observed, is_crawl);
    Ok(())
}

impl Entity {
    fn put(&mut self, name: String, value: Box<RawValue>, observed: Timestamp, is_crawl: bool) {
        if TIME_SERIES.contains(&&*name) {
            return self.series.entry(name).or_default().push(value);
        }
        self.last_ingested = self.last_ingested.max(is_crawl.then_some(observed));
        self.aspects.insert(name, Aspect { value, version: "0".to_owned(), observed: Some(observed) });
    }
}

fn aspect_name(class: &str) -> String {
    let class = class.rsplit('.').next().unwrap_or(class);
    if let Some((_, name)) = ASPECT_NAMES.iter().find(|(known, _)| *known == class) {
        return (*name).to_owned();
    }
    let class = class.replace("ML", "Ml");
    let mut letters = class.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect()
}

/// Drops Avro's habits: nulls, wrapped optionals and longer class names.
fn plain(value: Value, field: &str) -> Value {
    let is_wrapper = |key: &str| {
        key.starts_with("com.linkedin.") || matches!(key, "string" | "long" | "int" | "boolean" | "array" | "map")
    };
    match value {
        Value::Array(items) => items.into_iter().map(|item| plain(item, field)).collect(),
        Value::Object(map)
            if map.len() == 1
                && field != "customProperties"
                && !UNIONS.contains(&field)
                && map.keys().all(|key| is_wrapper(key)) =>
        {
            map.into_values().next().map_or(Value::Null, |inner| plain(inner, field))
        }
        Value::Object(map) => {
            let present = map.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(present.map(|(key, value)| (key.replace("pegasus2avro.", ""), plain(value, &key))).collect())
        }
        other => other,
    }
}
