//! What lies one lineage hop from an entity. Jobs, charts and features are looked through, and
//! siblings count as one asset.

use std::collections::{BTreeSet, HashMap};

use dataforge_domain::{Kind, Snapshot, Urn};

pub type Snapshots = HashMap<Urn, Snapshot>;

/// Given snapshots that are not complete yet, it names what has to be read next.
#[derive(Debug, Default)]
pub struct Hop<'a> {
    /// The entity and its siblings, or a pipeline and its jobs.
    pub own: BTreeSet<&'a Urn>,
    /// The jobs, charts and features on the way.
    pub between: BTreeSet<&'a Urn>,
    pub sources: BTreeSet<&'a Urn>,
    pub outputs: BTreeSet<&'a Urn>,
}

impl<'a> Hop<'a> {
    pub fn around(entity: &'a Urn, snapshots: &'a Snapshots) -> Self {
        let live = |urn: &Urn| snapshots.get(urn).filter(|snapshot| snapshot.is_live());
        let upstreams = |urn: &Urn| {
            live(urn)
                .into_iter()
                .flat_map(|snapshot| &snapshot.upstreams)
                .map(|edge| &edge.to)
        };
        let mut hop = Self {
            own: family(entity, snapshots),
            ..Self::default()
        };
        if entity.kind() == Kind::Flow {
            hop.own.extend(upstreams(entity));
        }
        let mut pending: Vec<_> = hop.own.iter().copied().collect();
        while let Some(near) = pending.pop() {
            for far in upstreams(near).filter(|far| !hop.own.contains(far)) {
                match (near.kind(), far.kind()) {
                    // The task before a job on the way is a second hop.
                    (Kind::Job, Kind::Job) if !hop.own.contains(near) => {}
                    (Kind::Job, Kind::Job) | (_, Kind::Dataset | Kind::Model | Kind::Dashboard) => {
                        hop.sources.extend(family(far, snapshots));
                    }
                    _ => pending.extend(hop.between.insert(far).then_some(far)),
                }
            }
        }
        let outputs = hop
            .own
            .iter()
            .filter_map(|urn| live(urn))
            .flat_map(|snapshot| &snapshot.outputs);
        hop.outputs = outputs
            .flat_map(|output| family(output, snapshots))
            .collect();
        hop.sources
            .retain(|source| !hop.own.contains(source) && !hop.outputs.contains(source));
        hop
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Urn> {
        self.own
            .iter()
            .chain(&self.between)
            .chain(&self.sources)
            .chain(&self.outputs)
            .copied()
    }
}

/// Only an entity's own links are followed, so the answer is the same whatever else has been read.
pub fn family<'a>(entity: &'a Urn, snapshots: &'a Snapshots) -> BTreeSet<&'a Urn> {
    let mut family = BTreeSet::from([entity]);
    let mut pending = vec![entity];
    while let Some(member) = pending.pop() {
        let siblings = snapshots
            .get(member)
            .filter(|snapshot| snapshot.is_live())
            .into_iter()
            .flat_map(|snapshot| &snapshot.siblings);
        pending.extend(siblings.filter(|sibling| family.insert(sibling)));
    }
    family
}
