//! Lists dataforge's incidents as the catalog holds them now.

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use super::{App, incident_store::IncidentStore, names, read_model};
use crate::{
    catalog::{self, Catalog},
    domain::{Incident, Kind, Urn},
    monitor::{
        CheckKey, CheckName, Severity,
        alert::Symptom,
        incident::{EvidenceBlock, IncidentIndex, ParsedBlock},
    },
};

#[derive(Debug, Serialize)]
pub struct IncidentReport {
    #[serde(flatten)]
    pub incident: Incident,
    pub state: &'static str,
    #[serde(flatten)]
    pub key: CheckKey,
    /// `None` when a person has removed the evidence block.
    pub severity: Option<Severity>,
    pub evidence: Option<serde_json::Value>,
    pub affected_models: Vec<Urn>,
    pub affected_model_count: usize,
    pub symptoms: Vec<Symptom>,
}

impl IncidentReport {
    pub fn new(key: &CheckKey, incident: &Incident, block: Option<&EvidenceBlock>) -> Self {
        Self {
            incident: incident.clone(),
            state: if incident.active {
                "ACTIVE"
            } else {
                "RESOLVED"
            },
            key: key.clone(),
            severity: block.map(|block| block.severity),
            evidence: block.map(|block| block.evidence.clone()),
            affected_models: block
                .map(|block| block.affected_models.clone())
                .unwrap_or_default(),
            affected_model_count: block.map_or(0, |block| block.affected_model_count),
            symptoms: block
                .map(|block| block.symptoms.clone())
                .unwrap_or_default(),
        }
    }
}

/// The open incidents, worst first; with `resolved_too`, also the latest of each check that the state knows.
pub async fn list(app: &App, resolved_too: bool) -> Result<Vec<IncidentReport>> {
    let catalog = app.catalog().await?;
    let mut store = IncidentStore::open(app, &*catalog).await?;
    if resolved_too {
        let keys = store
            .index
            .checks
            .keys()
            .map(|key| (key.clone(), u32::MAX))
            .collect();
        store.look_up(app, &*catalog, keys).await?;
    }
    // A short list must not pass for the whole one.
    let checks = &store.index.checks;
    if let Some(reason) = store.unlisted.as_ref().or(checks
        .values()
        .find_map(|incidents| incidents.unreadable.as_ref()))
    {
        return Err(anyhow!("{reason}"));
    }
    let reports = checks.iter().filter_map(|(key, incidents)| {
        let latest = incidents
            .latest
            .as_ref()
            .filter(|latest| resolved_too || latest.incident.active)?;
        Some(IncidentReport::new(
            key,
            &latest.incident,
            latest.block.as_ref(),
        ))
    });
    let mut reports: Vec<_> = reports.collect();
    reports.sort_by_key(|report| {
        std::cmp::Reverse((
            report.incident.active,
            report.severity,
            report.affected_model_count,
        ))
    });
    Ok(reports)
}

/// [`list`], or with `name` only the incidents on that dataset, or that hurt that model or group.
pub async fn about(
    app: &App,
    name: Option<&str>,
    resolved_too: bool,
) -> Result<Vec<IncidentReport>> {
    let Some(name) = name else {
        return list(app, resolved_too).await;
    };
    let subjects = names::all(app, &[name], names::CHECKED_OR_PLATFORM).await?;
    // An incident lists only the first of its models, and the last pass knows them all.
    let mut reaching = Vec::new();
    for subject in &subjects {
        let faults = read_model::model(app, subject).await?;
        reaching.extend(
            faults
                .into_iter()
                .flat_map(|model| model.incidents)
                .map(|fault| fault.key),
        );
    }
    let mut reports = list(app, resolved_too).await?;
    reports.retain(|report| {
        let symptoms = report.symptoms.iter().map(|symptom| &symptom.key.entity);
        let mut named = (report
            .incident
            .entities
            .iter()
            .chain(&report.affected_models))
        .chain(symptoms)
        .chain([&report.key.entity]);
        named.any(|urn| subjects.contains(urn)) || reaching.contains(&report.key)
    });
    Ok(reports)
}

/// One incident, open or not.
pub async fn one(app: &App, urn: &Urn) -> Result<IncidentReport> {
    anyhow::ensure!(urn.kind() == Kind::Incident, "{urn} is not an incident");
    let (key, incident) = read(app, &*app.catalog().await?, urn).await?;
    let block = ParsedBlock::read(&incident.description).found();
    Ok(IncidentReport::new(&key, &incident, block.as_ref()))
}

/// The entity and check that one of our incidents is about. Any other URN stands for itself.
pub(super) async fn subject_of(
    app: &App,
    catalog: &dyn Catalog,
    urn: &Urn,
) -> Result<(Urn, Option<CheckName>)> {
    if urn.kind() != Kind::Incident {
        return Ok((urn.clone(), None));
    }
    let (key, _) = read(app, catalog, urn).await?;
    Ok((key.entity, Some(key.check)))
}

async fn read(app: &App, catalog: &dyn Catalog, urn: &Urn) -> Result<(CheckKey, Incident)> {
    let answer = catalog::incidents::read(catalog, std::slice::from_ref(urn))
        .await?
        .remove(urn)
        .unwrap_or(Ok(None));
    let incident = answer
        .map_err(anyhow::Error::msg)?
        .with_context(|| format!("the catalog has no {urn}"))?;
    let key = IncidentIndex::key_of(&incident, &app.checks)
        .with_context(|| format!("{urn} is not one of dataforge's incidents"))?;
    Ok((key, incident))
}
