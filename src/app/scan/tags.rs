//! Keeps a tag on each model that an open incident hurts. Few DataHub versions show a model's
//! incidents, and every one shows its tags.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;

use super::assess::Assessment;
use crate::{
    app::{
        App,
        write::{Tag, set_tags},
    },
    catalog::Catalog,
    domain::Urn,
    monitor::{CheckKey, Severity},
};

pub const AT_RISK: &str = "urn:li:tag:dataforge-at-risk";
const TAG: Tag = Tag {
    urn: AT_RISK,
    meaning: "Data that this model depends on has an open incident. dataforge adds and removes this tag.",
    actor: "monitor",
    reasons: ["removed the at-risk tag", "tagged it as at risk"],
};

/// Each model whose tag is wrong, and whether it should have one.
fn plan(assessment: &Assessment) -> Vec<(Urn, bool)> {
    let scope = &assessment.scope;
    let tag = Urn::new(AT_RISK);
    let mut hurt = HashSet::new();
    let mut in_doubt = assessment.models_cut_off_from_incidents();
    for (key, incidents) in &assessment.index().checks {
        if incidents.unreadable.is_some() {
            in_doubt.insert(scope.lineage.asset(&key.entity).urn());
        }
        let open = incidents.open().filter(|open| {
            open.block
                .as_ref()
                .is_none_or(|block| block.severity > Severity::Info)
        });
        let entities = open.into_iter().flat_map(|open| open.subjects(key));
        hurt.extend(entities.map(|entity| scope.lineage.asset(entity).urn()));
    }
    let has_tag = |model: &Urn| {
        scope
            .lineage
            .snapshots
            .get(model)
            .map(|snapshot| snapshot.tags.contains(&tag))
    };
    let watched = scope.models.iter().filter_map(|(model, reach)| {
        let reaches = |entities: &HashSet<&Urn>| {
            reach
                .assets
                .keys()
                .chain([model])
                .any(|entity| entities.contains(entity))
        };
        let is_sure = reach.unreadable.is_empty()
            && assessment.incidents.unlisted.is_none()
            && !reaches(&in_doubt);
        let wanted = reaches(&hurt);
        (has_tag(model)? != wanted && (wanted || is_sure)).then(|| (model.clone(), wanted))
    });
    let retired = scope
        .retired
        .iter()
        .filter(|model| has_tag(model) == Some(true))
        .map(|model| (model.clone(), false));
    watched.chain(retired).collect()
}

/// The checks upstream of each model that would lose its tag, unless its incident has just ended.
fn keys_under_tags_to_remove(app: &App, assessment: &Assessment) -> Vec<(CheckKey, u32)> {
    let scope = &assessment.scope;
    let has_just_ended = |key: &&CheckKey| {
        let incidents = assessment.index().checks.get(key);
        let latest = incidents.and_then(|incidents| incidents.latest.as_ref());
        latest.is_some_and(|latest| {
            let mark = latest
                .block
                .as_ref()
                .and_then(|block| block.watcher.as_ref());
            latest.incident.status_changed >= assessment.now
                && mark.is_none_or(|mark| !mark.on_call)
        })
    };
    let ended: HashSet<_> = assessment
        .known_incidents
        .iter()
        .filter(has_just_ended)
        .map(|key| &key.entity)
        .collect();
    let mut entities = BTreeSet::new();
    for (model, _) in plan(assessment).iter().filter(|(_, is_wanted)| !is_wanted) {
        let Some((model, reach)) = scope.models.get_key_value(model) else {
            continue;
        };
        if !reach.assets.keys().any(|asset| ended.contains(asset)) {
            entities.extend(reach.assets.keys().chain([model]));
        }
    }
    let keys = entities.into_iter().flat_map(|entity| {
        app.checks
            .iter()
            .map(|check| CheckKey::new(entity, &check.name))
    });
    keys.map(|key| (key, u32::MAX)).collect()
}

/// Returns what went wrong, if anything did.
pub async fn apply(
    app: &App,
    catalog: &dyn Catalog,
    assessment: &mut Assessment,
) -> Result<Option<String>> {
    // Another process may have set the tag, for an incident that the search index does not show yet.
    if !app.watcher().is_on_call() {
        let keys = keys_under_tags_to_remove(app, assessment);
        assessment.incidents.look_up(app, catalog, keys).await?;
    }
    let refusals = set_tags(app, &TAG, &plan(assessment)).await?;
    Ok(refusals.iter().min().map(|first| match refusals.len() {
        1 => first.clone(),
        all => format!("{first} (and on {} more)", all - 1),
    }))
}
