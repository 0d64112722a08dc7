//! Chooses the models of a pass, and reads everything upstream of them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::progress::{Progress, Step};
use crate::{
    app::{
        App,
        evaluate::Target,
        lineage_memory::{self, Recalled},
    },
    catalog::{Catalog, Walk},
    config::Selector,
    domain::{Edge, Kind, Lineage, Reach, Snapshot, Urn, Via},
    monitor::incident::Coverage,
    store::{Batch, Record},
};

/// How DataHub's MLflow connector marks a version in the Archived stage.
const ARCHIVED: &str = "urn:li:tag:mlflow_archived";

/// Which of the watched models a pass looks at; all of them by default.
#[derive(Clone, Debug, Default)]
pub struct ModelFilter {
    pub models: Vec<Urn>,
    pub selector: Selector,
}

pub struct ScanScope {
    pub lineage: Lineage,
    /// Each watched model, and what it reaches.
    pub models: BTreeMap<Urn, Reach>,
    /// Deleted, deprecated or archived models.
    pub retired: BTreeSet<Urn>,
    /// Each reached asset, and whether data still flows from it to any model.
    pub assets: BTreeMap<Urn, bool>,
    pub coverage: Coverage,
    /// A [`ModelFilter`] left out some of the models that the config says to watch.
    pub is_narrowed: bool,
    /// The entities whose upstreams have just vanished, and are remembered.
    pub flickering: BTreeSet<Urn>,
    /// Since when entities have been unreached, where that began before this pass.
    pub cut_off_since: HashMap<Urn, Timestamp>,
}

/// What DataHub's indexes showed last time. Each is checked against current aspects before use,
/// so that an index that lags or is being rebuilt hides nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct IndexMemory {
    models: BTreeSet<Urn>,
    producers: BTreeMap<Urn, BTreeSet<Urn>>,
}

const INDEX_ID: &str = "catalog";

impl Record for IndexMemory {
    const KIND: &'static str = "index";
}

impl ModelFilter {
    pub fn of(models: Vec<Urn>) -> Self {
        Self {
            models,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.models.is_empty() && self.selector.is_empty()
    }
}

/// The watched models, with a lineage that holds `datasets` too. It changes no state.
pub async fn survey(app: &App, catalog: &dyn Catalog, datasets: &[Urn]) -> Result<ScanScope> {
    ScanScope::read(
        app,
        catalog,
        &ModelFilter::default(),
        datasets,
        &|_| {},
        &mut Batch::default(),
    )
    .await
}

pub fn is_retired(model: &Snapshot) -> bool {
    !model.is_live() || model.deprecated || model.tags.iter().any(|tag| tag.as_str() == ARCHIVED)
}

impl ScanScope {
    pub(super) async fn read(
        app: &App,
        catalog: &dyn Catalog,
        filter: &ModelFilter,
        also: &[Urn],
        progress: Progress<'_>,
        changes: &mut Batch,
    ) -> Result<Self> {
        let settings = &app.settings;
        let remembered: IndexMemory = app.store.get(INDEX_ID).await?.unwrap_or_default();
        let mut candidates: BTreeSet<_> = filter.models.iter().cloned().collect();
        if candidates.is_empty() {
            candidates.extend(
                catalog
                    .list(Kind::Model)
                    .await
                    .context("cannot list the models")?,
            );
            candidates.extend(remembered.models.iter().cloned());
        }
        let candidates = Vec::from_iter(candidates);
        let mut walk = Walk::new(catalog, remembered.producers.clone().into_iter().collect());
        walk.read(&candidates).await?;

        let mut watched = Vec::new();
        let mut retired = BTreeSet::new();
        for model in &candidates {
            let snapshot = walk.snapshot(model);
            // `--model` names a model outright, whatever the config's selectors say.
            let is_selected = filter.selector.matches_entity(model, snapshot)
                && (!filter.models.is_empty() || settings.watch.matches_entity(model, snapshot));
            match snapshot {
                Some(snapshot) if is_retired(snapshot) => {
                    ensure!(
                        snapshot.exists || filter.models.is_empty(),
                        "the catalog has no model {model}; check its platform, name and environment"
                    );
                    retired.insert(model.clone());
                }
                Some(snapshot) if is_selected => {
                    let inputs = settings.rules.inputs_of(model, snapshot).to_vec();
                    walk.add_upstreams(
                        model,
                        inputs.into_iter().map(|to| Edge {
                            to,
                            via: Via::Config,
                        }),
                    );
                    watched.push(model.clone());
                }
                Some(_) => {}
                // Its tags cannot be read, so it may well be one of those selected.
                None => watched.push(model.clone()),
            }
        }

        walk.follow(&[&watched, also].concat(), &|entities| {
            progress(Step::Walking { entities })
        })
        .await?;
        let recalled =
            lineage_memory::recall(&app.store, &mut walk, filter.is_empty(), app.now(), changes)
                .await?;
        let lineage = walk.finish();
        let first_failure = candidates
            .first()
            .and_then(|model| lineage.unreadable.get(model));
        if let Some(reason) = first_failure.filter(|_| lineage.snapshots.is_empty()) {
            bail!("no model could be read: {reason}");
        }
        let mut scope = Self::new(lineage, watched, recalled);
        scope.retired = retired;
        scope.is_narrowed = !filter.is_empty();
        scope.coverage.is_whole = filter.is_empty() && settings.watch.is_empty();
        let memory = scope.index_memory(&remembered);
        if memory != remembered {
            changes.put(INDEX_ID, &memory);
        }
        Ok(scope)
    }

    fn new(lineage: Lineage, watched: Vec<Urn>, recalled: Recalled) -> Self {
        let mut models = BTreeMap::new();
        let mut assets = BTreeMap::new();
        let mut coverage = Coverage::default();
        // A job or a feature that has lost links is known by the assets and models next below it.
        let mut flickering = BTreeSet::new();
        if !recalled.flickering.is_empty() {
            let ends = lineage
                .snapshots
                .keys()
                .filter(|urn| matches!(urn.kind(), Kind::Dataset | Kind::Model));
            let ends = ends
                .map(|urn| lineage.asset(urn))
                .filter(|asset| asset.route().any(|urn| recalled.flickering.contains(urn)));
            flickering.extend(ends.map(|asset| asset.urn().clone()));
        }
        for model in watched {
            let reach = lineage.reach(&model);
            for (asset, flows) in &reach.assets {
                *assets.entry(asset.clone()).or_default() |= flows;
            }
            coverage
                .partly_read
                .extend((!reach.unreadable.is_empty()).then(|| model.clone()));
            if !flickering.is_empty()
                && reach
                    .assets
                    .keys()
                    .chain([&model])
                    .any(|urn| flickering.contains(urn))
            {
                coverage.flickering.insert(model.clone());
            }
            models.insert(model, reach);
        }
        let cut_off_since = recalled.cut_off_since;
        Self {
            lineage,
            models,
            retired: BTreeSet::new(),
            assets,
            coverage,
            is_narrowed: false,
            flickering,
            cut_off_since,
        }
    }

    /// Every reached dataset, siblings included.
    pub fn datasets(&self) -> impl Iterator<Item = &Urn> {
        self.assets
            .keys()
            .flat_map(|urn| self.lineage.asset(urn).members)
    }

    pub fn reaches(&self, entity: &Urn) -> bool {
        self.models.contains_key(entity)
            || self.assets.contains_key(self.lineage.asset(entity).urn())
    }

    /// Whether the pass has read all that the config says to watch.
    pub fn is_complete(&self) -> bool {
        !self.is_narrowed && self.coverage.partly_read.is_empty()
    }

    /// Every asset and model to check.
    pub(super) fn targets(&self) -> Vec<Target<'_>> {
        let lineage = &self.lineage;
        let mut read = HashSet::new();
        for (urn, snapshot) in lineage
            .snapshots
            .iter()
            .filter(|(_, snapshot)| !snapshot.removed)
        {
            let is_outside_sibling = |to: &&Urn| {
                let siblings = lineage.asset(to).members;
                siblings.len() > 1 && !siblings.contains(urn)
            };
            read.extend(
                snapshot
                    .upstreams
                    .iter()
                    .map(|edge| &edge.to)
                    .filter(is_outside_sibling),
            );
        }
        let models = self.models.keys().map(|model| (model, &true));
        let targets = self.assets.iter().chain(models).map(|(urn, flows)| {
            let asset = lineage.asset(urn);
            Target {
                asset,
                read_members: asset
                    .members
                    .iter()
                    .filter(|member| read.contains(member))
                    .collect(),
                flows: *flows,
                is_partly_known: !self.is_complete(),
                only: None,
            }
        });
        targets.collect()
    }

    /// What was known, corrected by whatever this pass could read.
    fn index_memory(&self, known: &IndexMemory) -> IndexMemory {
        let snapshots = &self.lineage.snapshots;
        let models = known
            .models
            .iter()
            .chain(self.models.keys())
            .filter(|model| !self.retired.contains(model));
        let has_read_all = self.is_complete() && self.coverage.is_whole;
        let mut producers = known.producers.clone();
        producers.retain(|_, jobs| {
            jobs.retain(|job| !has_read_all && !snapshots.contains_key(job));
            !jobs.is_empty()
        });
        for (job, snapshot) in snapshots.iter().filter(|(_, snapshot)| snapshot.is_live()) {
            for output in snapshot
                .outputs
                .iter()
                .filter(|output| snapshots.contains_key(output))
            {
                producers
                    .entry(output.clone())
                    .or_default()
                    .insert(job.clone());
            }
        }
        IndexMemory {
            models: models.cloned().collect(),
            producers,
        }
    }
}
