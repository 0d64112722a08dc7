//! What the monitor keeps in the state between passes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    domain::Urn,
    monitor::{Check, History, freshness, schema},
    store::{Batch, Record, Store},
};

/// About one dataset or model, by its URN.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EntityMemory {
    pub freshness: freshness::Memory,
    /// Boxed, since the map makes room for eleven at once.
    pub checks: BTreeMap<Check, Box<History>>,
}

/// What DataHub's indexes showed last time. Each is checked against current aspects before use,
/// so that an index that lags or is being rebuilt hides nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IndexMemory {
    pub models: BTreeSet<Urn>,
    pub producers: BTreeMap<Urn, BTreeSet<Urn>>,
}

impl IndexMemory {
    pub const ID: &str = "catalog";
}

impl Record for EntityMemory {
    const KIND: &'static str = "entity";
}

impl Record for IndexMemory {
    const KIND: &'static str = "index";
}

impl Record for schema::Baseline {
    const KIND: &'static str = "schema_baseline";
}

/// Records by URN that save only what was changed.
pub struct Remembered<R> {
    records: HashMap<String, Box<R>>,
    changed: BTreeSet<String>,
}

impl<R: Record + Clone + PartialEq> Remembered<R> {
    pub async fn load(store: &Store, urns: impl IntoIterator<Item = &Urn>) -> Result<Self> {
        let ids: Vec<_> = urns.into_iter().map(Urn::as_str).collect();
        let found = store.get_many(&ids).await?.into_iter();
        Ok(Self {
            records: found.map(|(id, record)| (id, Box::new(record))).collect(),
            changed: BTreeSet::new(),
        })
    }

    pub fn get(&self, urn: &Urn) -> Option<&R> {
        self.records.get(urn.as_str()).map(Box::as_ref)
    }

    pub fn edit<T>(&mut self, urn: &Urn, change: impl FnOnce(&mut Option<R>) -> T) -> T {
        let mut record = self.get(urn).cloned();
        let result = change(&mut record);
        if let Some(record) = record.filter(|record| self.get(urn) != Some(record)) {
            self.records.insert(urn.to_string(), Box::new(record));
            self.changed.insert(urn.to_string());
        }
        result
    }

    pub fn save_into(&self, batch: &mut Batch) {
        for id in &self.changed {
            batch.put(id, &*self.records[id]);
        }
    }
}
