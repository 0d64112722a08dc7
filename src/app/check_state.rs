//! What the state keeps about each dataset and model, by its URN.

use std::collections::BTreeMap;

use anyhow::Result;
use dataforge_adapters::FileTimes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::App;
use crate::{
    domain::{Asset, Urn},
    monitor::{
        CheckKey, CheckName, History,
        incident::Bookmark,
        observed::{CommitSightings, Observed, ProfileRuns},
        plugin::{Chart, DriftMap, Histograms, Registry, SideRecord},
    },
    store::Record,
};

/// One check's own state. Its kind is the check's `state_kind`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRecord {
    pub state: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "is_unused")]
    pub bookmark: Bookmark,
}

/// What each check has said over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histories {
    /// Boxed, since the map makes room for eleven at once.
    pub checks: BTreeMap<CheckName, Box<History>>,
}

impl Record for Histories {
    const KIND: &'static str = "entity";
}

impl Record for Observed {
    const KIND: &'static str = "data";
}

impl Record for FileTimes {
    const KIND: &'static str = "file_times";
}

impl Record for CommitSightings {
    const KIND: &'static str = <Self as SideRecord>::KIND;
}

fn is_unused(bookmark: &Bookmark) -> bool {
    *bookmark == Bookmark::default()
}

/// The kinds of record that are kept for an entity. They go together, since each refers to the others.
pub fn kinds(registry: &Registry) -> Vec<&'static str> {
    let of_checks = registry.iter().flat_map(|check| {
        check
            .about
            .records
            .iter()
            .copied()
            .chain([check.state_kind])
    });
    of_checks
        .chain([
            Histories::KIND,
            Observed::KIND,
            ProfileRuns::KIND,
            FileTimes::KIND,
        ])
        .collect()
}

/// The key of every check on every sibling of an asset, check by check.
pub fn keys(registry: &Registry, asset: Asset) -> Vec<CheckKey> {
    let mut keys = Vec::new();
    for check in registry.iter() {
        keys.extend(
            asset
                .members
                .iter()
                .map(|member| CheckKey::new(member, &check.name)),
        );
    }
    keys
}

/// What each check has to draw of a model, or of a dataset with its siblings.
pub async fn charts(app: &App, members: &[Urn]) -> Result<Vec<(CheckName, Chart)>> {
    let ids: Vec<_> = members.iter().map(Urn::as_str).collect();
    let mut observed = app.store.get_many::<Observed>(&ids).await?;
    let observed = ids
        .iter()
        .find_map(|id| observed.remove(*id))
        .unwrap_or_default();
    let mut found = Vec::new();
    for check in app.checks.iter() {
        let mut records = app
            .store
            .get_of_kind::<CheckRecord>(check.state_kind, &ids)
            .await?;
        let state = ids.iter().find_map(|id| records.remove(*id)?.state);
        let mut charts = check.charts(state.as_deref(), &observed, app.now());
        if check.about.records.contains(&Histograms::KIND) {
            let drawn = app
                .store
                .get_of_kind::<Histograms>(Histograms::KIND, &ids)
                .await?;
            let columns = drawn
                .into_values()
                .take(1)
                .flat_map(|histograms| histograms.columns);
            charts.extend(columns.map(Chart::Histogram));
        }
        if check.about.records.contains(&DriftMap::KIND) {
            let maps = app.store.get_of_kind(DriftMap::KIND, &ids).await?;
            charts.extend(maps.into_values().take(1).map(Chart::DriftMap));
        }
        found.extend(charts.into_iter().map(|chart| (check.name.clone(), chart)));
    }
    Ok(found)
}
