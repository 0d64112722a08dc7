//! The walk one level at a time, for a caller that decides how far to go.

use std::collections::{BTreeSet, HashMap};

use super::{Walk, of_kind};
use crate::{
    catalog::{Catalog, Result, snapshots::AspectSet},
    domain::{Edge, Kind, Snapshot, Urn, Via},
};

/// Larger than a pass's batch, since a step asks the index nothing else.
const PRODUCER_BATCH: usize = 250;

impl<'a> Walk<'a> {
    /// Reads what documents describe. An entity is unreadable while the index leaves out one of
    /// its `known_producers` that still writes it, since the index may then be hiding others.
    pub fn for_documents(
        catalog: &'a dyn Catalog,
        known_producers: HashMap<Urn, BTreeSet<Urn>>,
    ) -> Self {
        Self {
            aspect_set: AspectSet::Definition,
            ..Self::new(catalog, known_producers)
        }
    }

    pub fn snapshots(&self) -> &HashMap<Urn, Snapshot> {
        &self.snapshots
    }

    /// Reads entities and completes their upstreams. A pipeline's upstreams are its jobs.
    pub async fn step(&mut self, urns: &[Urn]) -> Result<()> {
        let indexed = self
            .read_level(
                urns,
                &[Kind::Dataset, Kind::Model, Kind::Flow],
                PRODUCER_BATCH,
            )
            .await?;
        let listed: HashMap<_, _> = indexed
            .into_iter()
            .map(|(urn, found)| (urn.clone(), self.note_candidates(urn, found)))
            .collect();
        self.borrow_group_training(&of_kind(urns, &[Kind::Model]));
        let candidates: Vec<_> = listed
            .keys()
            .flat_map(|urn| &self.producers[urn])
            .cloned()
            .collect();
        self.read(&candidates).await?;
        for (urn, listed) in listed {
            if let Err(reason) = self.confirm(&urn, &listed) {
                self.unreadable.entry(urn).or_insert(reason);
            }
        }
        Ok(())
    }

    /// Notes the jobs and runs that may write an entity, and returns all that the index listed.
    /// Runs come and go, so they count for a dataset only if it has no other lineage.
    fn note_candidates(&mut self, urn: Urn, found: Vec<Urn>) -> BTreeSet<Urn> {
        let has_upstreams = self
            .snapshots
            .get(&urn)
            .is_some_and(|snapshot| !snapshot.upstreams.is_empty());
        let has_job = found.iter().any(|producer| producer.kind() == Kind::Job);
        let runs_count = urn.kind() == Kind::Model || !(has_upstreams || has_job);
        let candidates = self.producers.entry(urn).or_default();
        candidates.extend(found.iter().cloned());
        candidates.retain(|producer| {
            producer.kind() == Kind::Job || (runs_count && producer.kind() == Kind::Run)
        });
        found.into_iter().collect()
    }

    fn confirm(&mut self, output: &Urn, listed: &BTreeSet<Urn>) -> Result<(), String> {
        let candidates = self.producers.remove(output).unwrap_or_default();
        if !self.snapshots.get(output).is_some_and(Snapshot::is_live) {
            return Ok(());
        }
        let mut upstreams = Vec::new();
        let mut run = None;
        for producer in candidates {
            let Some(snapshot) = self.snapshots.get(&producer) else {
                let reason = self.unreadable.get(&producer).map_or("", String::as_str);
                return Err(format!(
                    "its producer {} cannot be read: {reason}",
                    producer.name()
                ));
            };
            if !snapshot.is_live()
                || !(snapshot.outputs.contains(output) || producer.flow().as_ref() == Some(output))
            {
                continue;
            }
            if !listed.contains(&producer) {
                return Err(format!(
                    "DataHub's graph index lags, and leaves out its producer {}",
                    producer.name()
                ));
            }
            if producer.kind() == Kind::Run && output.kind() == Kind::Dataset {
                let inputs = snapshot.upstreams.iter().map(|edge| edge.to.clone());
                upstreams
                    .extend(inputs.filter(|input| input.kind() != Kind::Run && input != output));
                run = Some(producer);
            } else {
                upstreams.push(producer);
            }
        }
        if let Some(snapshot) = self.snapshots.get_mut(output) {
            snapshot
                .upstreams
                .extend(upstreams.into_iter().map(|to| Edge { to, via: Via::Data }));
            snapshot.related.extend(run);
        }
        Ok(())
    }
}
