//! Turns what a person or an agent types into URNs: a name, its ending, a display name or a model
//! group. Each pass keeps the names of what it watches, and the catalog is asked about the rest.

mod directory;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};

pub use self::directory::{Directory, NameError};
use self::directory::{Entry, as_urn};
use super::{
    App, read_model,
    scan::{ScanScope, is_retired},
};
use crate::{
    catalog::{self, Catalog, descriptions},
    domain::{Kind, Snapshot, Urn, time::DAY},
};

/// What checks run on.
pub const CHECKED: &[Kind] = &[Kind::Model, Kind::Dataset];
pub const CHECKED_OR_PLATFORM: &[Kind] = &[Kind::Model, Kind::Dataset, Kind::Platform];
const RECORD_ID: &str = "current";

type Entries = BTreeMap<Urn, Entry>;

/// The watched models and datasets, with their groups, platforms and owners, as of the last pass.
/// It never calls the catalog.
pub async fn watched(app: &App) -> Result<Arc<Directory>> {
    let read = async { Ok(app.store.get(RECORD_ID).await?.unwrap_or_default()) };
    let revision = app.store.revision::<Directory>().await?;
    app.names.at(revision, read).await
}

/// The entity of one of `kinds` that a name means. What is watched comes before what is not.
pub async fn one(app: &App, name: &str, kinds: &[Kind]) -> Result<Urn> {
    Ok(directory_for(app, &[name], kinds).await?.one(name, kinds)?)
}

/// The entities that some names mean, with all the models of each group.
pub async fn all(app: &App, names: &[impl AsRef<str>], kinds: &[Kind]) -> Result<Vec<Urn>> {
    let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
    let directory = directory_for(app, &names, kinds).await?;
    let mut urns = BTreeSet::new();
    for name in names {
        urns.extend(directory.all(name, kinds)?);
    }
    Ok(urns.into_iter().collect())
}

/// For each name, the entity with a description that it means, in the whole catalog.
pub async fn described(app: &App, names: &[impl AsRef<str>]) -> Result<Vec<Urn>> {
    let mut entries = Entries::new();
    if !are_urns(names.iter().map(AsRef::as_ref))? {
        let catalog = &*app.catalog().await?;
        entries = models_in(catalog).await?;
        for kind in descriptions::KINDS
            .into_iter()
            .filter(|kind| *kind != Kind::Model)
        {
            let urns = catalog.list(kind).await?;
            entries.extend(named(catalog, urns, &Entries::new()).await?);
        }
    }
    let directory = Directory::new(entries);
    (names.iter())
        .map(|name| Ok(directory.one(name.as_ref(), &descriptions::KINDS)?))
        .collect()
}

/// Whether each says by itself which entity it means.
fn are_urns<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<bool, NameError> {
    names.into_iter().try_fold(true, |all, name| {
        Ok(as_urn(name)?.is_some_and(|urn| urn.kind() != Kind::ModelGroup) && all)
    })
}

/// Reads no more than it takes to look `names` up.
async fn directory_for(app: &App, names: &[&str], kinds: &[Kind]) -> Result<Arc<Directory>> {
    if are_urns(names.iter().copied())? {
        return Ok(Arc::default());
    }
    let known = watched(app).await?;
    let is_known = |name: &&str| !matches!(known.all(name, kinds), Err(NameError::Unknown(_)));
    let are_known = names.iter().all(is_known);
    // A group may have gained a version since, which is often the very one that is meant.
    let is_group = |name: &&str| {
        let typed = as_urn(name).ok().flatten();
        (known.matches(name, kinds).into_iter().chain(typed))
            .any(|urn| urn.kind() == Kind::ModelGroup)
    };
    let is_settled = |name: &&str| known.all(name, kinds).is_ok() && !is_group(name);
    if names.iter().all(is_settled) && read_model::is_whole_and_recent(app).await? {
        return Ok(known);
    }
    match with_catalog(app, &known, names, kinds).await {
        Ok(directory) => Ok(Arc::new(directory)),
        Err(error) if are_known => {
            tracing::warn!("names are taken as the last pass knew them: {error:#}");
            Ok(known)
        }
        Err(error) => Err(error.context("cannot look the name up")),
    }
}

/// The catalog's models as they are now. Its datasets are listed only if a name fits nothing else.
async fn with_catalog(
    app: &App,
    known: &Directory,
    names: &[&str],
    kinds: &[Kind],
) -> Result<Directory> {
    let catalog = &*app.catalog().await?;
    let mut entries = known.entries.clone();
    if kinds.contains(&Kind::Model) {
        let mut models = models_in(catalog).await?;
        for (urn, model) in &mut models {
            model.label = known.entries.get(urn).and_then(|known| known.label.clone());
        }
        entries.retain(|urn, _| !matches!(urn.kind(), Kind::Model | Kind::ModelGroup));
        entries.extend(models);
    }
    let directory = Directory::new(entries);
    let is_unknown = |name: &&str| matches!(directory.all(name, kinds), Err(NameError::Unknown(_)));
    if !kinds.contains(&Kind::Dataset) || !names.iter().any(is_unknown) {
        return Ok(directory);
    }
    let mut entries = directory.entries;
    for dataset in catalog.list(Kind::Dataset).await? {
        for urn in dataset.platform().into_iter().chain([dataset]) {
            entries.entry(urn).or_default();
        }
    }
    Ok(Directory::new(entries))
}

/// Every model, and the groups that have one.
async fn models_in(catalog: &dyn Catalog) -> Result<Entries> {
    let models = catalog.list(Kind::Model).await?;
    let mut entries = Entries::new();
    for (urn, snapshot) in catalog::snapshots(catalog, &models).await? {
        // Left out, it could be the missing member of a group, or a second model of the name.
        let snapshot = (snapshot.map_err(|reason| anyhow!(reason)))
            .with_context(|| format!("cannot read {urn}"))?;
        entries.insert(urn, model_entry(&snapshot));
    }
    let groups: BTreeSet<_> = (entries.values())
        .flat_map(|model| model.groups.clone())
        .collect();
    entries.extend(named(catalog, groups, &Entries::new()).await?);
    Ok(entries)
}

fn model_entry(model: &Snapshot) -> Entry {
    let groups = (model.related.iter()).filter(|urn| urn.kind() == Kind::ModelGroup);
    Entry {
        name: model.display_name.clone(),
        groups: groups.cloned().collect(),
        is_retired: is_retired(model),
        ..Entry::default()
    }
}

/// An entry for each URN, with its display name. One that cannot be read stays as it is `known`.
async fn named(
    catalog: &dyn Catalog,
    urns: impl IntoIterator<Item = Urn>,
    known: &Entries,
) -> Result<Entries> {
    let mut entries: Entries = (urns.into_iter())
        .map(|urn| (urn.clone(), known.get(&urn).cloned().unwrap_or_default()))
        .collect();
    let urns: Vec<_> = entries.keys().cloned().collect();
    for (urn, answer) in catalog::display_names(catalog, urns).await? {
        if let (Ok(name), Some(entry)) = (answer, entries.get_mut(&urn)) {
            entry.name = name.filter(|name| **name != *urn.name());
        }
    }
    Ok(entries)
}

/// Keeps the names of what a pass has watched. A whole pass replaces them, and a narrowed one adds.
/// `people` are any others to be shown by name, such as assignees.
pub(super) async fn remember(
    app: &App,
    scope: &ScanScope,
    people: impl IntoIterator<Item = Urn>,
) -> Result<()> {
    let directory = watched(app).await?;
    let known = &directory.entries;
    let lineage = &scope.lineage;
    let mut entries = Entries::new();
    let mut others: BTreeSet<_> = people.into_iter().collect();
    for urn in scope.models.keys().chain(scope.datasets()) {
        let mut entry = known.get(urn).cloned().unwrap_or_default();
        if let Some(snapshot) = lineage.snapshots.get(urn) {
            if urn.kind() == Kind::Model {
                let label = Some(lineage.name(urn))
                    .filter(|label| {
                        snapshot
                            .display_name
                            .as_deref()
                            .is_some_and(|name| name != label)
                    })
                    .map(Box::from);
                // A narrowed pass may not have seen the other models of that name.
                let label = label.or(entry.label.filter(|_| scope.is_narrowed));
                entry = Entry {
                    label,
                    ..model_entry(snapshot)
                };
            } else {
                entry.name.clone_from(&snapshot.display_name);
                entry.leader = Some(lineage.asset(urn).urn().clone()).filter(|first| first != urn);
                others.extend(urn.platform());
            }
            others.extend(snapshot.owners.iter().cloned());
        }
        others.extend(entry.groups.iter().cloned());
        entries.insert(urn.clone(), entry);
    }
    // People and groups are seldom renamed, so the known ones are read only once a day.
    let now = app.now();
    let is_due =
        !scope.is_narrowed && (directory.refreshed).is_none_or(|at| !(at..at + DAY).contains(&now));
    let (kept, unread): (Vec<_>, Vec<_>) =
        (others.into_iter()).partition(|urn| !is_due && known.contains_key(urn));
    entries.extend(kept.iter().map(|urn| (urn.clone(), known[urn].clone())));
    entries.extend(named(&*app.catalog().await?, unread, known).await?);
    if scope.is_narrowed {
        let unseen = (known.iter())
            .filter(|(urn, _)| !entries.contains_key(urn) && !scope.retired.contains(urn));
        let unseen: Vec<_> = unseen
            .map(|(urn, entry)| (urn.clone(), entry.clone()))
            .collect();
        entries.extend(unseen);
    }
    if is_due || entries != *known {
        let mut updated = Directory::new(entries);
        updated.refreshed = is_due.then_some(now).or(directory.refreshed);
        app.store.put(RECORD_ID, &updated).await?;
    }
    Ok(())
}
