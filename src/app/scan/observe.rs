//! Chooses the models of a pass, and reads everything upstream of them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::{Narrowing, Progress, Step};
use crate::{
    app::{App, memory::IndexMemory},
    catalog::{Catalog, Walk},
    domain::{Edge, Kind, Lineage, Reach, Urn, Via},
    monitor::incident::Coverage,
    store::Batch,
};

pub struct Estate {
    pub lineage: Lineage,
    /// Each watched model, and what it reaches.
    pub models: BTreeMap<Urn, Reach>,
    /// Deleted or deprecated models.
    pub retired: BTreeSet<Urn>,
    /// Each reached asset, and whether data still flows from it to any model.
    pub assets: BTreeMap<Urn, bool>,
    pub coverage: Coverage,
    /// The models are all those that the config says to watch.
    pub is_standing_selection: bool,
}

/// The watched models, with a lineage that holds `datasets` too. It changes no state.
pub async fn survey(app: &App, catalog: &dyn Catalog, datasets: &[Urn]) -> Result<Estate> {
    observe(
        app,
        catalog,
        &Narrowing::default(),
        datasets,
        &|_| {},
        &mut Batch::default(),
    )
    .await
}

pub async fn observe(
    app: &App,
    catalog: &dyn Catalog,
    narrowing: &Narrowing,
    also: &[Urn],
    progress: Progress<'_>,
    changes: &mut Batch,
) -> Result<Estate> {
    let remembered: IndexMemory = app.store.get(IndexMemory::ID).await?.unwrap_or_default();
    let mut candidates: BTreeSet<_> = narrowing.models.iter().cloned().collect();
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

    let (mut watched, mut retired) = (Vec::new(), BTreeSet::new());
    for model in &candidates {
        let snapshot = walk.snapshot(model);
        // `--model` names a model outright, whatever the config's selectors say.
        let is_selected = narrowing.selector.matches_entity(model, snapshot)
            && (!narrowing.models.is_empty() || app.settings.watch.matches_entity(model, snapshot));
        match snapshot {
            Some(snapshot) if !snapshot.is_live() || snapshot.deprecated => {
                ensure!(
                    snapshot.exists || narrowing.models.is_empty(),
                    "the catalog has no model {model}; check its platform, name and environment"
                );
                retired.insert(model.clone());
            }
            Some(snapshot) if is_selected => {
                let inputs = app.settings.rules.inputs_of(model, snapshot).to_vec();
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
    let starts = [&watched, also].concat();
    let lineage = walk
        .upstream_of(&starts, &|entities| progress(Step::Walking { entities }))
        .await?;
    if let Some(reason) = candidates
        .first()
        .and_then(|model| lineage.unreadable.get(model))
        .filter(|_| lineage.snapshots.is_empty())
    {
        bail!("no model could be read: {reason}");
    }
    let estate = Estate::new(
        lineage,
        watched,
        retired,
        narrowing.is_empty(),
        app.settings.watch.is_empty(),
    );
    let memory = estate.index_memory(&remembered);
    if memory != remembered {
        changes.put(IndexMemory::ID, &memory);
    }
    Ok(estate)
}

impl Estate {
    fn new(
        lineage: Lineage,
        watched: Vec<Urn>,
        retired: BTreeSet<Urn>,
        is_standing_selection: bool,
        watches_all: bool,
    ) -> Self {
        let models: BTreeMap<_, _> = watched
            .into_iter()
            .map(|model| (model.clone(), lineage.reach(&model)))
            .collect();
        let mut assets = BTreeMap::new();
        for (asset, flows) in models.values().flat_map(|reach| &reach.assets) {
            *assets.entry(asset.clone()).or_default() |= flows;
        }
        let partly_read = models
            .iter()
            .filter(|(_, reach)| !reach.unreadable.is_empty())
            .map(|(model, _)| model.clone())
            .collect();
        let coverage = Coverage {
            is_whole: is_standing_selection && watches_all,
            partly_read,
        };
        Self {
            lineage,
            models,
            retired,
            assets,
            coverage,
            is_standing_selection,
        }
    }

    /// Every reached dataset, siblings included.
    pub fn datasets(&self) -> impl Iterator<Item = &Urn> {
        self.assets
            .keys()
            .flat_map(|urn| self.lineage.asset(urn).members)
    }

    /// What was known, corrected by whatever this pass could read.
    fn index_memory(&self, known: &IndexMemory) -> IndexMemory {
        let Lineage { snapshots, .. } = &self.lineage;
        let models = known
            .models
            .iter()
            .chain(self.models.keys())
            .filter(|model| !self.retired.contains(model));
        let mut producers = known.producers.clone();
        producers.retain(|_, jobs| {
            jobs.retain(|job| !self.coverage.is_complete() && !snapshots.contains_key(job));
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
