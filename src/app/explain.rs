//! An entity's lineage as a tree, with each check's state, evidence and history. It changes nothing.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{
    App, check_state,
    incidents::subject_of,
    read_model,
    scan::{Assessment, ModelFilter, Progress, Report, UnknownReport, assess},
};
use crate::{
    domain::{Asset, Kind, Urn},
    monitor::{
        CheckKey, CheckName, Evidence, Outcome, Severity, Status, StatusChange, UnknownKind,
    },
};

const MODELS_NAMED: usize = 100;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub entity: Urn,
    /// The watched models that depend on it.
    pub models: Vec<Urn>,
    /// What DataHub calls each of them.
    pub model_names: Vec<String>,
    /// The entity and then its upstreams, depth first.
    pub tree: Vec<Node>,
    /// What is wrong with a model's lineage as a whole.
    pub gaps: Vec<UnknownReport>,
}

#[derive(Debug, Serialize)]
pub struct Node {
    pub urn: Urn,
    pub name: String,
    pub depth: usize,
    pub siblings: Vec<Urn>,
    /// It stands earlier in the tree, with its checks and upstreams.
    pub repeated: bool,
    pub checks: Vec<CheckState>,
}

#[derive(Debug, Serialize)]
pub struct CheckState {
    pub check: CheckName,
    pub status: Status,
    pub severity: Option<Severity>,
    pub note: String,
    /// The measurements behind a finding, in Markdown sentences.
    pub figures: Vec<String>,
    /// The next step for a fault, or the remedy for a gap.
    pub advice: Option<String>,
    pub evidence: Option<Evidence>,
    pub caused_by: Option<Urn>,
    pub incident: Option<Urn>,
    pub held: Option<String>,
    pub history: Vec<StatusChange>,
}

/// `urn` is a model, a dataset that a model reaches, or one of our incidents.
pub async fn explain(app: &App, urn: &Urn, progress: Progress<'_>) -> Result<Explanation> {
    Ok(assessed(app, urn, progress).await?.0)
}

async fn assessed(
    app: &App,
    urn: &Urn,
    progress: Progress<'_>,
) -> Result<(Explanation, Assessment)> {
    let catalog = app.catalog().await?;
    let (entity, _) = subject_of(app, &*catalog, urn).await?;
    let filter = ModelFilter::of(match entity.kind() {
        Kind::Model => vec![entity.clone()],
        Kind::Dataset => read_model::models_reaching(app, &entity).await?,
        _ => Vec::new(),
    });
    let assessment = assess(app, &*catalog, &filter, progress).await?;
    let scope = &assessment.scope;
    let asset = scope.lineage.asset(&entity);
    let of_platform = assessment
        .alerts
        .iter()
        .filter(|(key, _)| key.entity == entity && entity.kind() == Kind::Platform);
    let depends =
        |model: &&Urn| **model == entity || scope.models[*model].assets.contains_key(asset.urn());
    let models: Vec<_> = scope
        .models
        .keys()
        .filter(depends)
        .chain(of_platform.flat_map(|(_, alert)| alert.models()))
        .cloned()
        .collect();
    ensure!(
        !scope.retired.contains(&entity),
        "{entity} is deleted, deprecated or archived, so it is not watched"
    );
    ensure!(
        !models.is_empty(),
        "no watched model reaches {entity}, so nothing is checked there"
    );
    let mut gaps = Report::new(&assessment, Vec::new(), Vec::new(), true).unknown;
    gaps.retain(|gap| gap.check == CheckName::lineage() && gap.entity == entity);
    let explanation = Explanation {
        tree: tree(app, &assessment, asset),
        entity: entity.clone(),
        model_names: (models.iter())
            .map(|model| scope.lineage.name(model).into_owned())
            .collect(),
        models,
        gaps,
    };
    Ok((explanation, assessment))
}

/// A dataset's own checks, without its lineage.
#[derive(Debug, Serialize)]
pub struct DatasetHealth {
    pub urn: Urn,
    pub name: String,
    pub status: Status,
    pub checks: Vec<CheckState>,
    /// The first of the watched models that depend on it.
    pub models: Vec<String>,
    pub model_count: usize,
}

pub async fn dataset(app: &App, urn: &Urn) -> Result<DatasetHealth> {
    ensure!(urn.kind() == Kind::Dataset, "{urn} is not a dataset");
    let (explanation, assessment) = assessed(app, urn, &|_| {}).await?;
    let root = (explanation.tree.into_iter().next()).context("a tree starts with its entity")?;
    Ok(DatasetHealth {
        status: read_model::node(app, &assessment, assessment.scope.lineage.asset(urn)).status(),
        urn: root.urn,
        name: root.name,
        checks: root.checks,
        model_count: explanation.models.len(),
        models: (explanation.model_names.into_iter().take(MODELS_NAMED)).collect(),
    })
}

fn tree(app: &App, assessment: &Assessment, root: Asset) -> Vec<Node> {
    let mut nodes = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(root, 0)];
    while let Some((asset, depth)) = pending.pop() {
        let repeated = !seen.insert(asset.urn());
        let keys = check_state::keys(&app.checks, asset);
        let checks = keys
            .into_iter()
            .filter(|_| !repeated)
            .filter_map(|key| check_state(assessment, &key))
            .collect();
        nodes.push(Node {
            urn: asset.urn().clone(),
            name: assessment.scope.lineage.name(asset.urn()).into_owned(),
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
    let outcome = assessment.results.outcomes.get(key)?;
    let alert = assessment.alerts.get(key);
    let history = assessment
        .history(key)
        .map(|history| history.changes.clone());
    let description = alert.map(|alert| alert.finding.evidence.description(&key.entity));
    let figures = (description.iter()).flat_map(|description| {
        [&description.summary]
            .into_iter()
            .chain(&description.details)
    });
    let costs = alert.into_iter().flat_map(|alert| &alert.costs);
    let figures = figures.chain(costs).cloned().collect();
    let (note, advice) = match outcome {
        _ if outcome.unknown_kind() == Some(UnknownKind::FirstSight) => (
            "no baseline yet".to_owned(),
            Some("`dataforge scan` records one".to_owned()),
        ),
        Outcome::Unknown(gap) => (gap.reason.clone(), Some(gap.remedy.clone())),
        _ => (
            outcome.headline(&key.entity),
            description.map(|description| description.next_step),
        ),
    };
    Some(CheckState {
        check: key.check.clone(),
        status: outcome.status(),
        severity: alert.map(|alert| alert.finding.severity),
        note,
        figures,
        advice,
        evidence: alert.map(|alert| alert.finding.evidence.clone()),
        caused_by: alert.and_then(|alert| Some(alert.caused_by.as_ref()?.entity.clone())),
        incident: assessment
            .index()
            .open(key)
            .map(|tracked| tracked.incident.urn.clone()),
        held: assessment.held(key),
        history: history.unwrap_or_default(),
    })
}
