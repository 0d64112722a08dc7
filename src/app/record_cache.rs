//! Records that are kept by URN, loaded together and saved only where they changed.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use crate::{
    domain::Urn,
    store::{Batch, Record, Store},
};

pub struct RecordCache<R> {
    records: HashMap<String, Box<R>>,
    changed: BTreeSet<String>,
}

impl<R: Record + Clone + Default + PartialEq> RecordCache<R> {
    pub async fn load(store: &Store, urns: impl IntoIterator<Item = &Urn>) -> Result<Self> {
        let ids: Vec<_> = urns.into_iter().map(Urn::as_str).collect();
        Ok(Self {
            records: store.get_of_kind(R::KIND, &ids).await?,
            changed: BTreeSet::new(),
        })
    }

    pub fn get(&self, urn: &Urn) -> Option<&R> {
        self.records.get(urn.as_str()).map(Box::as_ref)
    }

    pub fn edit(&mut self, urn: &Urn, change: impl FnOnce(&mut R)) {
        let mut record = self.get(urn).cloned().unwrap_or_default();
        change(&mut record);
        if self.get(urn) != Some(&record) {
            self.records.insert(urn.to_string(), Box::new(record));
            self.changed.insert(urn.to_string());
        }
    }

    pub fn save_into(&mut self, batch: &mut Batch) {
        for id in std::mem::take(&mut self.changed) {
            batch.put(&id, &*self.records[&id]);
        }
    }
}
