//! One model in full: its summary, its root causes and everything upstream of it.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::{
    cache::ReadModel,
    records::{Head, ModelSummary, Node, RootCause, only},
};
use crate::{
    app::App,
    domain::{Kind, Urn},
};

const NODES_READ: usize = 2000;

/// The nodes next downstream of each dataset.
pub(super) type Readers = HashMap<Urn, Vec<Urn>>;

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct ModelDetail {
    #[serde(flatten)]
    pub summary: ModelSummary,
    /// It has missed its passes, so its checks say only how things were.
    pub is_stale: bool,
    /// Its root causes, worst first.
    pub incidents: Vec<RootCause>,
    /// The model and then its datasets, nearest first.
    pub lineage: Vec<Node>,
    /// The farthest datasets are left out.
    pub is_lineage_cut: bool,
}

/// `None` for a model that no pass has watched.
pub async fn model(app: &App, urn: &Urn) -> Result<Option<ModelDetail>> {
    let view = ReadModel::read(app).await?;
    let Some(stored) = view.models.items.iter().find(|model| model.urn == *urn) else {
        return Ok(None);
    };
    let mut lineage = Vec::new();
    let mut seen = HashSet::from([urn.clone()]);
    let mut level = vec![urn.clone()];
    while !level.is_empty() && lineage.len() < NODES_READ {
        let room = level.len().min(NODES_READ - lineage.len());
        let ids: Vec<_> = level.drain(..room).map(|urn| Node::id(&urn)).collect();
        let mut found = app
            .store
            .get_many::<Node>(&ids.iter().map(String::as_str).collect::<Vec<_>>())
            .await?;
        for node in ids.iter().filter_map(|id| found.remove(id)) {
            level.extend(
                node.parents
                    .iter()
                    .filter(|parent| seen.insert((*parent).clone()))
                    .cloned(),
            );
            lineage.push(node);
        }
    }
    let ids: HashSet<_> = stored.faults.iter().collect();
    Ok(Some(ModelDetail {
        summary: view.present(stored),
        is_stale: view.is_stale(stored),
        incidents: view
            .faults
            .items
            .iter()
            .filter(|fault| ids.contains(&fault.id))
            .cloned()
            .collect(),
        lineage,
        is_lineage_cut: !level.is_empty(),
    }))
}

/// A model, or a dataset by the URN that leads its siblings.
pub async fn asset(app: &App, urn: &Urn) -> Result<Option<Node>> {
    app.store.get(&Node::id(urn)).await
}

/// The models that the last pass found downstream of a dataset. None if that may be out of date.
pub async fn models_reaching(app: &App, dataset: &Urn) -> Result<Vec<Urn>> {
    if !super::is_whole_and_recent(app).await? {
        return Ok(Vec::new());
    }
    let head: Head = only(&app.store).await?;
    let cached = &app.read_model.readers;
    let readers = cached.at(Some(head.links_digest), readers(app)).await?;
    let mut reached = BTreeSet::new();
    let mut pending = vec![dataset];
    while let Some(urn) = pending.pop() {
        if reached.insert(urn) {
            pending.extend(readers.get(urn).into_iter().flatten());
        }
    }
    let models = reached.into_iter().filter(|urn| urn.kind() == Kind::Model);
    Ok(models.cloned().collect())
}

async fn readers(app: &App) -> Result<Readers> {
    let mut readers = Readers::new();
    for node in app.store.all::<Node>().await?.into_values() {
        for input in node.parents.into_iter().chain(node.siblings) {
            readers.entry(input).or_default().push(node.urn.clone());
        }
    }
    Ok(readers)
}
