//! An entity's lineage as a tree, with each check's state, evidence and history. It changes nothing.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    App,
    incidents::subject_of,
    scan::{Assessment, Narrowing, Progress, Report, UnknownReport, assess},
};
use crate::{
    domain::{Asset, Kind, Urn},
    monitor::{Check, CheckKey, Evidence, Outcome, Severity, Status, Turn},
};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub entity: Urn,
    /// The watched models that depend on it.
    pub models: Vec<Urn>,
    /// The entity and then its upstreams, depth first.
    pub tree: Vec<Node>,
    /// What is wrong with a model's lineage as a whole.
    pub gaps: Vec<UnknownReport>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub urn: Urn,
    pub depth: usize,
    pub siblings: Vec<Urn>,
    /// It stands earlier in the tree, with its checks and upstreams.
    pub repeated: bool,
    pub checks: Vec<CheckState>,
}

#[derive(Debug, Serialize)]
pub struct CheckState {
    pub check: Check,
    pub status: Status,
    pub severity: Option<Severity>,
    pub note: String,
    /// The next step for a fault, or the remedy for a gap.
    pub advice: Option<String>,
    pub evidence: Option<Evidence>,
    pub caused_by: Option<Urn>,
    pub incident: Option<Urn>,
    pub held: Option<String>,
    pub history: Vec<Turn>,
}

/// `urn` is a model, a dataset that a model reaches, or one of our incidents.
pub async fn explain(app: &App, urn: &Urn, progress: Progress<'_>) -> Result<Explanation> {
    let catalog = app.catalog().await?;
    let (entity, _) = subject_of(&*catalog, urn).await?;
    let narrowing = Narrowing {
        models: Vec::from_iter((entity.kind() == Kind::Model).then(|| entity.clone())),
        ..Narrowing::default()
    };
    let assessment = assess(app, &*catalog, &narrowing, progress).await?;
    let estate = &assessment.estate;
    let asset = estate.lineage.asset(&entity);
    let silent = assessment
        .cases
        .get(&CheckKey::new(&entity, Check::Freshness))
        .filter(|_| entity.kind() == Kind::Platform);
    let depends =
        |model: &&Urn| **model == entity || estate.models[*model].assets.contains_key(asset.urn());
    let models: Vec<_> = estate
        .models
        .keys()
        .filter(depends)
        .chain(silent.into_iter().flat_map(|case| case.models()))
        .cloned()
        .collect();
    ensure!(
        !estate.retired.contains(&entity),
        "{entity} is deleted or deprecated, so it is not watched"
    );
    ensure!(
        !models.is_empty(),
        "no watched model reaches {entity}, so nothing is checked there"
    );
    let mut gaps = Report::new(&assessment, Vec::new(), Vec::new(), true).unknown;
    gaps.retain(|gap| gap.check == Check::Lineage && gap.entity == entity);
    Ok(Explanation {
        tree: tree(&assessment, asset),
        entity: entity.clone(),
        models,
        gaps,
    })
}

pub fn tree(assessment: &Assessment, root: Asset) -> Vec<Node> {
    let (mut nodes, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(root, 0)]);
    while let Some((asset, depth)) = pending.pop() {
        let repeated = !seen.insert(asset.urn());
        let keys = Check::OF_DATA
            .iter()
            .filter(|_| !repeated)
            .flat_map(|check| {
                asset
                    .members
                    .iter()
                    .map(|member| CheckKey::new(member, *check))
            });
        let checks = keys
            .filter_map(|key| check_state(assessment, &key))
            .collect();
        nodes.push(Node {
            urn: asset.urn().clone(),
            depth,
            siblings: asset.members[1..].to_vec(),
            repeated,
            checks,
        });
        if !repeated {
            pending.extend(
                asset
                    .parents()
                    .into_iter()
                    .rev()
                    .map(|parent| (parent, depth + 1)),
            );
        }
    }
    nodes
}

fn check_state(assessment: &Assessment, key: &CheckKey) -> Option<CheckState> {
    let (outcome, case) = (assessment.outcomes.get(key)?, assessment.cases.get(key));
    let mut history = assessment
        .history(key)
        .map(|history| history.turns.clone())
        .unwrap_or_default();
    // What this look found is shown above, and is not saved.
    history.retain(|turn| turn.at < assessment.now);
    let (note, advice) = match outcome {
        _ if outcome.awaits_baseline() => (
            "no baseline yet".to_owned(),
            Some("`dataforge scan` records one".to_owned()),
        ),
        Outcome::Unknown(gap) => (gap.reason.clone(), Some(gap.remedy.clone())),
        _ => (
            outcome.headline(&key.entity),
            case.map(|case| case.finding.evidence.story(&key.entity).next_step),
        ),
    };
    Some(CheckState {
        check: key.check,
        status: outcome.status(),
        severity: case.map(|case| case.finding.severity),
        note,
        advice,
        evidence: case.map(|case| case.finding.evidence.clone()),
        caused_by: case.and_then(|case| Some(case.caused_by.as_ref()?.entity.clone())),
        incident: assessment
            .ledger()
            .open(key)
            .map(|tracked| tracked.incident.urn.clone()),
        held: assessment.plans.get(key).and_then(|plan| plan.held.clone()),
        history,
    })
}
