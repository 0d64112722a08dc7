//! Reads DataHub metadata files, the format of the `file` sink, applying their records in order.

use std::{borrow::Cow, collections::HashMap, fmt, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer},
};
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::patch::Patched;
use crate::{
    catalog::{Aspect, Aspects, key_aspect},
    domain::{Urn, time},
    text_file,
};

const LIMIT_MB: u64 = 2048;
const TIME_SERIES: [&str; 2] = ["operation", "datasetProfile"];
/// Snapshot classes whose aspect name is not the class's name with a small first letter.
const ASPECT_NAMES: [(&str, &str); 2] = [
    ("TrainingData", "mlModelTrainingData"),
    ("EvaluationData", "mlModelEvaluationData"),
];
/// The fields that really are unions, and keep their one-key wrapper.
const UNIONS: [&str; 4] = ["type", "platformSchema", "values", "value"];

#[derive(Default)]
pub struct Entity {
    pub aspects: Aspects,
    /// The points of each time series aspect, in file order.
    pub series: HashMap<String, Vec<Box<RawValue>>>,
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
    last_observed: Option<f64>,
}

/// A record that does not say when it was observed counts as observed `now`, as it would on a server.
pub fn load(paths: &[PathBuf], now: Timestamp) -> Result<HashMap<Urn, Entity>> {
    let mut loader = Loader::new(now);
    for path in paths {
        text_file::read_with(path, LIMIT_MB, |text| {
            loader
                .read(text)
                .with_context(|| path.display().to_string())
        })?;
    }
    loader.finish()
}

/// Applies each record as it is parsed, so that only the aspects are kept.
pub struct Loader {
    now: Timestamp,
    entities: HashMap<Urn, Entity>,
    /// These stand in place of the entities' own until the end.
    patched: HashMap<Urn, HashMap<String, Patched>>,
    records: usize,
    /// Why a record that parsed could not be applied.
    failure: Option<anyhow::Error>,
}

impl<'de> Visitor<'de> for &mut Loader {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("records")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut records: A) -> Result<(), A::Error> {
        while let Some(record) = records.next_element()? {
            self.take(record)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        self.take(Record::deserialize(MapAccessDeserializer::new(fields))?)
    }
}

impl Loader {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            entities: HashMap::new(),
            patched: HashMap::new(),
            records: 0,
            failure: None,
        }
    }

    /// An array of records, one record, or one of either after another, as in JSON Lines.
    pub fn read(&mut self, text: &str) -> Result<()> {
        let mut json = serde_json::Deserializer::from_str(text);
        self.records = 0;
        loop {
            json.deserialize_any(&mut *self).map_err(|error| {
                let unparsed =
                    || anyhow!("it is not a DataHub metadata file, which is a JSON array of records: {error}");
                self.failure.take().unwrap_or_else(unparsed)
            })?;
            if json.end().is_ok() {
                return Ok(());
            }
        }
    }

    pub fn finish(mut self) -> Result<HashMap<Urn, Entity>> {
        for (urn, patched) in self.patched {
            for (name, value) in patched {
                if let Some(aspect) = self
                    .entities
                    .get_mut(&urn)
                    .and_then(|entity| entity.aspects.get_mut(&name))
                {
                    aspect.value = to_raw_value(&value.into_value())?;
                }
            }
        }
        Ok(self.entities)
    }

    fn take<E: de::Error>(&mut self, record: Record) -> Result<(), E> {
        self.records += 1;
        self.failure = self
            .apply(record)
            .with_context(|| format!("record {}", self.records))
            .err();
        self.failure.as_ref().map_or(Ok(()), |_| Err(E::custom("")))
    }

    fn apply(&mut self, record: Record) -> Result<()> {
        let observation = record.system_metadata.unwrap_or_default();
        let millis = observation.last_observed.filter(|millis| *millis > 0.0);
        let observed = millis
            .and_then(|millis| time::from_millis(millis as i64))
            .unwrap_or(self.now);

        if let Some(snapshots) = record.proposed_snapshot {
            for snapshot in snapshots.into_values() {
                self.entities.entry(snapshot.urn.clone()).or_default();
                for (class, value) in snapshot.aspects.into_iter().flatten() {
                    self.put(
                        &snapshot.urn,
                        aspect_name(&class),
                        to_raw_value(&plain(value, ""))?,
                        observed,
                    );
                }
            }
            return Ok(());
        }
        let change = record.change_type.unwrap_or_default().to_uppercase();
        let (urn, name) = match (record.entity_urn, record.aspect_name) {
            (Some(urn), name)
                if change == "DELETE" && name.as_ref().is_none_or(|it| *it == key_aspect(&urn)) =>
            {
                self.patched.remove(&urn);
                self.entities.remove(&urn);
                return Ok(());
            }
            (Some(urn), Some(name)) => (urn, name),
            _ if record.bucket.is_some() => return Ok(()),
            _ => bail!("it has neither `proposedSnapshot` nor `entityUrn` and `aspectName`"),
        };
        if change == "DELETE" {
            self.unpatch(&urn, &name);
            self.entities
                .get_mut(&urn)
                .map(|entity| entity.aspects.remove(&name));
            return Ok(());
        }
        let json = match record.aspect {
            Some(Payload {
                json: Some(json), ..
            }) => Cow::Borrowed(json.get()),
            Some(Payload {
                value: Some(text), ..
            }) => Cow::Owned(text),
            _ => bail!("its `aspect` has neither `json` nor `value`"),
        };
        let current = self
            .entities
            .get(&urn)
            .and_then(|entity| entity.aspects.get(&name));
        match &*change {
            "CREATE" | "CREATE_ENTITY" if current.is_some() => {}
            "PATCH" => {
                let mut patched = match self.patched.get_mut(&urn).and_then(|all| all.remove(&name))
                {
                    Some(patched) => patched,
                    None => Patched::Whole(
                        current
                            .map(Aspect::decode)
                            .transpose()?
                            .unwrap_or(json!({})),
                    ),
                };
                patched.apply(&serde_json::from_str(&json)?)?;
                self.put(&urn, name.clone(), to_raw_value(&json!({}))?, observed);
                self.patched.entry(urn).or_default().insert(name, patched);
            }
            _ if has_null(&json) => self.put(
                &urn,
                name,
                to_raw_value(&plain(serde_json::from_str(&json)?, ""))?,
                observed,
            ),
            _ => self.put(
                &urn,
                name,
                RawValue::from_string(json.into_owned())?,
                observed,
            ),
        }
        Ok(())
    }

    fn unpatch(&mut self, urn: &Urn, name: &str) {
        self.patched.get_mut(urn).map(|all| all.remove(name));
    }

    fn put(&mut self, urn: &Urn, name: String, value: Box<RawValue>, observed: Timestamp) {
        self.unpatch(urn, &name);
        let entity = self.entities.entry(urn.clone()).or_default();
        if TIME_SERIES.contains(&&*name) {
            return entity.series.entry(name).or_default().push(value);
        }

        entity.aspects.insert(
            name,
            Aspect {
                value,
                version: "0".to_owned(),
                observed: Some(observed),
            },
        );
    }
}

fn has_null(json: &str) -> bool {
    json.match_indices("null")
        .any(|(at, _)| json[..at].trim_end().ends_with(':'))
}

fn aspect_name(class: &str) -> String {
    let class = class.rsplit('.').next().unwrap_or(class);
    if let Some((_, name)) = ASPECT_NAMES.iter().find(|(known, _)| *known == class) {
        return (*name).to_owned();
    }
    let class = class.replace("ML", "Ml");
    let mut letters = class.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_lowercase)
        .chain(letters)
        .collect()
}

/// Drops Avro's habits: nulls, wrapped optionals and longer class names.
fn plain(value: Value, field: &str) -> Value {
    let is_wrapper = |key: &str| {
        key.starts_with("com.linkedin.")
            || matches!(key, "string" | "long" | "int" | "boolean" | "array" | "map")
    };
    match value {
        Value::Array(items) => items.into_iter().map(|item| plain(item, field)).collect(),
        Value::Object(map)
            if map.len() == 1
                && field != "customProperties"
                && !UNIONS.contains(&field)
                && map.keys().all(|key| is_wrapper(key)) =>
        {
            map.into_values()
                .next()
                .map_or(Value::Null, |inner| plain(inner, field))
        }
        Value::Object(map) => {
            let present = map.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(
                present
                    .map(|(key, value)| (key.replace("pegasus2avro.", ""), plain(value, &key)))
                    .collect(),
            )
        }
        other => other,
    }
}
