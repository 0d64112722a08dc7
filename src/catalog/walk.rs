//! The one lineage walk: breadth first, in batches, and shared by everything it starts from.

mod step;

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::try_join;

use super::{
    Answers, Catalog, Error, Result, batch::INDEX_BATCH, in_batches, snapshots,
    snapshots::AspectSet,
};
use crate::domain::{Edge, Kind, Lineage, Snapshot, Urn, Via};

/// A scheduler records a run for every execution. Past this many they only repeat the job's lineage.
const RUNS_WORTH_READING: usize = 50;

pub struct Walk<'a> {
    catalog: &'a dyn Catalog,
    aspect_set: AspectSet,
    snapshots: HashMap<Urn, Snapshot>,
    unreadable: HashMap<Urn, String>,
    /// The entities whose upstreams have been followed.
    followed: HashSet<Urn>,
    /// Candidates for the jobs and runs that write each entity; their own aspects decide.
    producers: HashMap<Urn, BTreeSet<Urn>>,
    /// The primary keys of each feature's table, read when the first feature is met.
    table_keys: Option<Result<HashMap<Urn, Vec<Edge>>, String>>,
}

impl<'a> Walk<'a> {
    /// `known_producers` are those of an earlier walk, so that a lagging index loses no edge.
    pub fn new(catalog: &'a dyn Catalog, known_producers: HashMap<Urn, BTreeSet<Urn>>) -> Self {
        Self {
            catalog,
            aspect_set: AspectSet::Health,
            snapshots: HashMap::new(),
            unreadable: HashMap::new(),
            followed: HashSet::new(),
            producers: known_producers,
            table_keys: None,
        }
    }

    /// Reads entities without following their edges.
    pub async fn read(&mut self, urns: &[Urn]) -> Result<()> {
        let answers = snapshots::read(self.catalog, &self.unread(urns), self.aspect_set).await?;
        self.absorb(answers);
        Ok(())
    }

    pub fn snapshot(&self, urn: &Urn) -> Option<&Snapshot> {
        self.snapshots.get(urn)
    }

    /// Adds edges that the catalog lacks to an entity that has been read.
    pub fn add_upstreams(&mut self, urn: &Urn, edges: impl IntoIterator<Item = Edge>) {
        if let Some(snapshot) = self.snapshots.get_mut(urn) {
            snapshot.upstreams.extend(edges);
        }
    }

    pub fn add_sibling(&mut self, urn: &Urn, sibling: Urn) {
        if let Some(snapshot) = self.snapshots.get_mut(urn) {
            snapshot.siblings.push(sibling);
        }
    }

    /// The entities whose upstreams have all been read.
    pub fn followed(&self) -> impl Iterator<Item = (&Urn, &Snapshot)> {
        let whole = self
            .followed
            .iter()
            .filter(|urn| !self.unreadable.contains_key(urn));
        whole.filter_map(|urn| self.snapshots.get_key_value(urn))
    }

    pub fn has_read_all(&self) -> bool {
        self.unreadable.is_empty()
    }

    pub async fn upstream_of(
        mut self,
        starts: &[Urn],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Lineage> {
        self.follow(starts, progress).await?;
        Ok(self.finish())
    }

    /// Follows every route upstream from `starts`, and reports the number of entities read as it goes.
    pub async fn follow(
        &mut self,
        starts: &[Urn],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<()> {
        let mut frontier = starts.to_vec();
        frontier.retain(|urn| self.followed.insert(urn.clone()));
        while !frontier.is_empty() {
            self.expand(&frontier).await?;
            progress(self.snapshots.len());
            let mut next = Vec::new();
            for (urn, snapshot) in frontier
                .iter()
                .filter_map(|urn| self.snapshots.get_key_value(urn))
            {
                let producers = self.producers.get(urn).into_iter().flatten();
                let upstreams = snapshot
                    .upstreams
                    .iter()
                    .map(|edge| &edge.to)
                    .chain(producers);
                let neighbours = upstreams
                    .filter(|_| !snapshot.removed)
                    .chain(&snapshot.siblings);
                next.extend(
                    neighbours
                        .filter(|urn| self.followed.insert((*urn).clone()))
                        .cloned(),
                );
            }
            frontier = next;
        }
        self.confirm_producers();
        Ok(())
    }

    /// Reads one entity and its siblings, and nothing upstream.
    pub async fn with_siblings(self, urn: &Urn) -> Result<Lineage> {
        self.with_siblings_of(std::slice::from_ref(urn)).await
    }

    pub async fn with_siblings_of(mut self, urns: &[Urn]) -> Result<Lineage> {
        self.read(urns).await?;
        let siblings: Vec<_> = self
            .snapshots
            .values()
            .flat_map(|snapshot| snapshot.siblings.clone())
            .collect();
        self.read(&siblings).await?;
        Ok(self.finish())
    }

    pub fn finish(self) -> Lineage {
        Lineage::new(self.snapshots, self.unreadable)
    }

    async fn expand(&mut self, frontier: &[Urn]) -> Result<()> {
        for (urn, found) in self
            .read_level(frontier, &[Kind::Dataset, Kind::Model], INDEX_BATCH)
            .await?
        {
            self.note_producers(urn, found);
        }
        self.borrow_group_training(&of_kind(frontier, &[Kind::Model]));
        self.add_table_keys(&of_kind(frontier, &[Kind::Feature]))
            .await
    }

    /// Reads entities, and returns what the index gives as the producers of those of the `produced` kinds.
    async fn read_level(
        &mut self,
        urns: &[Urn],
        produced: &[Kind],
        batch: usize,
    ) -> Result<Vec<(Urn, Vec<Urn>)>> {
        let catalog = self.catalog;
        let unread = self.unread(urns);
        let outputs = of_kind(urns, produced);
        let (answers, indexed) = try_join!(
            snapshots::read(catalog, &unread, self.aspect_set),
            producers(catalog, &outputs, batch)
        )?;
        self.absorb(answers);
        let mut found = Vec::new();
        for (urn, answer) in indexed {
            match answer {
                Ok(producers) => found.push((urn, producers)),
                Err(reason) => drop(self.unreadable.entry(urn).or_insert(reason)),
            }
        }
        Ok(found)
    }

    fn note_producers(&mut self, urn: Urn, mut found: Vec<Urn>) {
        found.retain(|producer| matches!(producer.kind(), Kind::Job | Kind::Run));
        let has_other_lineage = found.iter().any(|producer| producer.kind() == Kind::Job)
            || self
                .snapshots
                .get(&urn)
                .is_some_and(|snapshot| !snapshot.upstreams.is_empty());
        let candidates = self.producers.entry(urn).or_default();
        candidates.extend(found);
        if has_other_lineage && candidates.len() > RUNS_WORTH_READING {
            candidates.retain(|producer| producer.kind() == Kind::Job);
        }
    }

    /// A model that names no training job of its own takes its group's.
    fn borrow_group_training(&mut self, models: &[Urn]) {
        let is_trained = |urn: &Urn, model: &Snapshot| {
            self.producers
                .get(urn)
                .is_some_and(|producers| !producers.is_empty())
                || model
                    .upstreams
                    .iter()
                    .any(|edge| matches!(edge.to.kind(), Kind::Job | Kind::Run))
        };
        let untrained = models
            .iter()
            .filter_map(|urn| self.snapshots.get_key_value(urn))
            .filter(|(urn, model)| !is_trained(urn, model));
        let memberships = untrained.flat_map(|(urn, model)| {
            model
                .related
                .iter()
                .map(|group| (urn.clone(), group.clone()))
        });
        for (model, to) in memberships.collect::<Vec<_>>() {
            self.add_upstreams(
                &model,
                [Edge {
                    to,
                    via: Via::Training,
                }],
            );
        }
    }

    /// A feature is looked up by its table's keys, so it depends on their sources too.
    async fn add_table_keys(&mut self, features: &[Urn]) -> Result<()> {
        if features.is_empty() {
            return Ok(());
        }
        let keys = match self.table_keys.take() {
            Some(keys) => keys,
            None => table_keys(self.catalog).await?,
        };
        for feature in features {
            match &keys {
                Ok(keys) => {
                    self.add_upstreams(feature, keys.get(feature).into_iter().flatten().cloned())
                }
                Err(reason) => {
                    self.unreadable
                        .entry(feature.clone())
                        .or_insert_with(|| format!("cannot list feature tables: {reason}"));
                }
            }
        }
        self.table_keys = Some(keys);
        Ok(())
    }

    /// Turns candidates into edges where the producer, read just now, still names the output.
    fn confirm_producers(&mut self) {
        let followed = self
            .producers
            .extract_if(|output, _| self.followed.contains(output));
        for (output, candidates) in followed.collect::<Vec<_>>() {
            let via = if output.kind() == Kind::Model {
                Via::Training
            } else {
                Via::Data
            };
            let stands = |producer: &Urn| match self.snapshots.get(producer) {
                Some(snapshot) => snapshot.is_live() && snapshot.outputs.contains(&output),
                None => self.unreadable.contains_key(producer),
            };
            let edges: Vec<_> = candidates
                .into_iter()
                .filter(stands)
                .map(|to| Edge { to, via })
                .collect();
            self.add_upstreams(&output, edges);
        }
    }

    fn unread(&self, urns: &[Urn]) -> Vec<Urn> {
        let unread = urns
            .iter()
            .filter(|urn| !self.snapshots.contains_key(urn) && !self.unreadable.contains_key(urn));
        unread
            .cloned()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn absorb(&mut self, answers: Answers<Snapshot>) {
        for (urn, answer) in answers {
            match answer {
                Ok(snapshot) => drop(self.snapshots.insert(urn, snapshot)),
                Err(reason) => drop(self.unreadable.insert(urn, reason)),
            }
        }
    }
}

fn of_kind(urns: &[Urn], kinds: &[Kind]) -> Vec<Urn> {
    urns.iter()
        .filter(|urn| kinds.contains(&urn.kind()))
        .cloned()
        .collect()
}

async fn producers(catalog: &dyn Catalog, urns: &[Urn], batch: usize) -> Result<Answers<Vec<Urn>>> {
    in_batches(urns, batch, &|batch| {
        Box::pin(async move { catalog.producers(&batch).await })
    })
    .await
}

/// The inner error is a failure that leaves the rest of the catalog usable.
async fn table_keys(catalog: &dyn Catalog) -> Result<Result<HashMap<Urn, Vec<Edge>>, String>> {
    let tables = match catalog.list(Kind::FeatureTable).await {
        Ok(tables) => tables,
        Err(error @ Error::Unusable(_)) => return Err(error),
        Err(error) => return Ok(Err(error.to_string())),
    };
    let mut keys: HashMap<Urn, Vec<Edge>> = HashMap::new();
    for (urn, table) in snapshots(catalog, &tables).await? {
        match table {
            Ok(table) if table.upstreams.is_empty() || table.removed => {}
            Ok(table) => table.related.into_iter().for_each(|feature| {
                keys.entry(feature)
                    .or_default()
                    .extend(table.upstreams.clone())
            }),
            Err(reason) => tracing::warn!(
                "the keys of feature table {} are not followed: {reason}",
                urn.name()
            ),
        }
    }
    Ok(Ok(keys))
}
