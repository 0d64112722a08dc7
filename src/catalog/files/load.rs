//! Applies the records of metadata files in order. Memory holds only where each aspect lies.

use std::{collections::HashMap, fs::File, io::Read, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use super::{
    avro::{aspect_name, has_null, plain},
    patch::Patched,
    records::{self, FILE_LIMIT_MB, FileRecord, Payload},
    spool::{Span, Spool},
};
use crate::{
    catalog::{Aspect, key_aspect},
    domain::{Urn, time},
};

const TIME_SERIES: [&str; 2] = ["operation", "datasetProfile"];
const MOST_ASPECTS: u32 = 5_000_000;
/// An aspect that is being patched is held as a tree, which takes about ten times its text.
const PATCHING_BYTES: usize = 16 << 20;

/// What the files hold.
#[derive(Default)]
pub struct Contents {
    /// Each entity, with its number.
    entities: HashMap<Urn, u32>,
    /// Each name of an aspect, with its number.
    names: HashMap<String, u32>,
    aspects: HashMap<Key, (Span, Timestamp)>,
    /// The points of each time series, in file order.
    series: HashMap<Key, Vec<Span>>,
    spool: Spool,
}

/// The numbers of an entity and of an aspect's name.
type Key = (u32, u32);

impl Contents {
    pub fn urns(&self) -> impl Iterator<Item = &Urn> {
        self.entities.keys()
    }

    pub fn has_entity(&self, urn: &Urn) -> bool {
        self.entities.contains_key(urn)
    }

    pub fn has_aspect(&self, urn: &Urn, name: &str) -> bool {
        self.key(urn, name)
            .is_some_and(|key| self.aspects.contains_key(&key))
    }

    pub fn aspect(&self, urn: &Urn, name: &str) -> Result<Option<Aspect>> {
        let stored = self.key(urn, name).and_then(|key| self.aspects.get(&key));
        let aspect = |&(span, observed): &(Span, Timestamp)| {
            Ok(Aspect {
                value: self.spool.get(span)?,
                version: "0".to_owned(),
                observed: Some(observed),
            })
        };
        stored.map(aspect).transpose()
    }

    /// The points of a time series, in file order. The error says what is wrong with one.
    pub fn points<T: DeserializeOwned>(&self, urn: &Urn, name: &str) -> Result<Vec<T>, String> {
        let spans = self.key(urn, name).and_then(|key| self.series.get(&key));
        let point = |span: &Span| {
            let json = self
                .spool
                .get(*span)
                .map_err(|error| format!("{error:#}"))?;
            serde_json::from_str(json.get())
                .map_err(|error| format!("its {name} aspect is malformed: {error}"))
        };
        spans.into_iter().flatten().map(point).collect()
    }

    fn key(&self, urn: &Urn, name: &str) -> Option<Key> {
        Some((*self.entities.get(urn)?, *self.names.get(name)?))
    }
}

/// A record that does not say when it was observed counts as observed `now`, as it would on a
/// server.
pub fn load(paths: &[PathBuf], now: Timestamp) -> Result<Contents> {
    let mut loader = Loader::new(now);
    for path in paths {
        let name = path.display();
        let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
        ensure!(
            file.metadata()?.len() <= FILE_LIMIT_MB << 20,
            "{name} is larger than the limit of {FILE_LIMIT_MB} MB"
        );
        loader.read(file).with_context(|| name.to_string())?;
    }
    loader.finish()
}

pub struct Loader {
    now: Timestamp,
    contents: Contents,
    /// The aspects that have been patched lately, which stand in place of those in `contents`.
    patched: HashMap<Key, Patched>,
    patched_bytes: usize,
    /// How many records and aspects have been met. Each new entity takes this as its number.
    count: u32,
}

impl Loader {
    pub fn new(now: Timestamp) -> Self {
        Self {
            now,
            contents: Contents::default(),
            patched: HashMap::new(),
            patched_bytes: 0,
            count: 0,
        }
    }

    pub fn read(&mut self, input: impl Read) -> Result<()> {
        records::read(input, |record| self.apply(record))
    }

    pub fn finish(mut self) -> Result<Contents> {
        self.store_patched()?;
        Ok(self.contents)
    }

    fn apply(&mut self, record: FileRecord) -> Result<()> {
        let millis = record
            .system_metadata
            .and_then(|metadata| metadata.last_observed);
        let observed = millis
            .filter(|millis| *millis > 0.0)
            .and_then(|millis| time::from_millis(millis as i64))
            .unwrap_or(self.now);
        if let Some(snapshots) = record.proposed_snapshot {
            for snapshot in snapshots.into_values() {
                self.entity(&snapshot.urn)?;
                for (class, value) in snapshot.aspects.into_iter().flatten() {
                    let value = to_raw_value(&plain(value, ""))?;
                    self.put(&snapshot.urn, &aspect_name(&class), &value, observed)?;
                }
            }
            return Ok(());
        }
        let change = record.change_type.unwrap_or_default().to_uppercase();
        let (urn, name) = match (record.entity_urn, record.aspect_name) {
            (Some(urn), name)
                if change == "DELETE"
                    && name.as_ref().is_none_or(|name| *name == key_aspect(&urn)) =>
            {
                // If it comes back it has a new number, and so none of its aspects.
                self.contents.entities.remove(&urn);
                return Ok(());
            }
            (Some(urn), Some(name)) => (urn, name),
            _ if record.bucket.is_some() => return Ok(()),
            _ => bail!("it has neither `proposedSnapshot` nor `entityUrn` and `aspectName`"),
        };
        if change == "DELETE" {
            if let Some(key) = self.contents.key(&urn, &name) {
                self.patched.remove(&key);
                self.contents.aspects.remove(&key);
            }
            return Ok(());
        }
        let json = match record.aspect {
            Some(Payload {
                json: Some(json), ..
            }) => json,
            Some(Payload {
                value: Some(text), ..
            }) => RawValue::from_string(text)?,
            _ => bail!("its `aspect` has neither `json` nor `value`"),
        };
        match &*change {
            "CREATE" | "CREATE_ENTITY" if self.contents.has_aspect(&urn, &name) => Ok(()),
            "PATCH" => self.patch(&urn, &name, &json, observed),
            _ if has_null(json.get()) => {
                let value = to_raw_value(&plain(serde_json::from_str(json.get())?, ""))?;
                self.put(&urn, &name, &value, observed)
            }
            _ => self.put(&urn, &name, &json, observed),
        }
    }

    fn patch(
        &mut self,
        urn: &Urn,
        name: &str,
        patch: &RawValue,
        observed: Timestamp,
    ) -> Result<()> {
        let held = self
            .contents
            .key(urn, name)
            .and_then(|key| self.patched.remove(&key));
        let mut patched = match held {
            Some(patched) => patched,
            None => {
                // Room is made only here, so that one large aspect is not stored after each of its
                // patches.
                if self.patched_bytes > PATCHING_BYTES {
                    self.store_patched()?;
                }
                let aspect = self.contents.aspect(urn, name)?;
                self.patched_bytes += aspect.as_ref().map_or(0, |aspect| aspect.value.get().len());
                Patched::Whole(aspect.map_or(Ok(json!({})), |aspect| aspect.decode())?)
            }
        };
        patched.apply(&serde_json::from_str(patch.get())?)?;
        self.patched_bytes += patch.get().len();
        self.put(urn, name, &to_raw_value(&json!({}))?, observed)?;
        self.patched
            .extend(self.contents.key(urn, name).map(|key| (key, patched)));
        Ok(())
    }

    fn store_patched(&mut self) -> Result<()> {
        self.patched_bytes = 0;
        for (key, patched) in self.patched.drain() {
            if let Some((span, _)) = self.contents.aspects.get_mut(&key) {
                *span = self
                    .contents
                    .spool
                    .put(&to_raw_value(&patched.into_value())?)?;
            }
        }
        Ok(())
    }

    fn entity(&mut self, urn: &Urn) -> Result<u32> {
        self.count += 1;
        ensure!(
            self.count <= MOST_ASPECTS,
            "the files hold more than the limit of {MOST_ASPECTS} aspects"
        );
        Ok(*self
            .contents
            .entities
            .entry(urn.clone())
            .or_insert(self.count))
    }

    fn put(&mut self, urn: &Urn, name: &str, value: &RawValue, observed: Timestamp) -> Result<()> {
        let entity = self.entity(urn)?;
        let key = (
            entity,
            *self
                .contents
                .names
                .entry(name.to_owned())
                .or_insert(self.count),
        );
        let span = self.contents.spool.put(value)?;
        self.patched.remove(&key);
        if TIME_SERIES.contains(&name) {
            self.contents.series.entry(key).or_default().push(span);
        } else {
            self.contents.aspects.insert(key, (span, observed));
        }
        Ok(())
    }
}
