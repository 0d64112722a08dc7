//! Lists dataforge's incidents as the catalog holds them now.

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use super::{App, ledger::Books};
use crate::{
    catalog::{self, Catalog},
    domain::{Incident, Kind, Urn},
    monitor::{
        Check, CheckKey, Evidence, Severity, Symptom,
        incident::{Ledger, Tracked, record_of},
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
    pub evidence: Option<Evidence>,
    pub affected_models: Vec<Urn>,
    pub affected_model_count: usize,
    pub symptoms: Vec<Symptom>,
}

impl IncidentReport {
    pub fn new(key: &CheckKey, tracked: &Tracked) -> Self {
        let record = tracked.record.as_ref();
        Self {
            incident: tracked.incident.clone(),
            state: if tracked.incident.active {
                "ACTIVE"
            } else {
                "RESOLVED"
            },
            key: key.clone(),
            severity: record.map(|record| record.severity),
            evidence: record.map(|record| record.evidence.clone()),
            affected_models: record
                .map(|record| record.affected_models.clone())
                .unwrap_or_default(),
            affected_model_count: record.map_or(0, |record| record.affected_model_count),
            symptoms: record
                .map(|record| record.symptoms.clone())
                .unwrap_or_default(),
        }
    }
}

/// The open incidents, worst first; with `resolved_too`, also the latest of each check that the state knows.
pub async fn list(app: &App, resolved_too: bool) -> Result<Vec<IncidentReport>> {
    let catalog = app.catalog().await?;
    let mut books = Books::open(&*catalog, &app.store).await?;
    if resolved_too {
        let keys: Vec<_> = books.ledger.entries.keys().cloned().collect();
        books.look_up(&*catalog, keys).await?;
    }
    // A short list must not pass for the whole one.
    if let Some(reason) = books.unlisted.as_ref().or(books
        .ledger
        .entries
        .values()
        .find_map(|entry| entry.blocked.as_ref()))
    {
        return Err(anyhow!("{reason}"));
    }
    let tracked = books
        .ledger
        .entries
        .iter()
        .filter_map(|(key, entry)| Some((key, entry.latest.as_ref()?)));
    let mut reports: Vec<_> = tracked
        .filter(|(_, it)| resolved_too || it.incident.active)
        .map(|(key, it)| IncidentReport::new(key, it))
        .collect();
    reports.sort_by_key(|it| {
        std::cmp::Reverse((it.incident.active, it.severity, it.affected_model_count))
    });
    Ok(reports)
}

/// One incident, open or not.
pub async fn one(app: &App, urn: &Urn) -> Result<IncidentReport> {
    anyhow::ensure!(urn.kind() == Kind::Incident, "{urn} is not an incident");
    let (key, incident) = read(&*app.catalog().await?, urn).await?;
    Ok(IncidentReport::new(
        &key,
        &Tracked {
            record: record_of(&incident, None),
            incident,
        },
    ))
}

/// The entity and check that one of our incidents is about. Any other URN stands for itself.
pub(super) async fn subject_of(catalog: &dyn Catalog, urn: &Urn) -> Result<(Urn, Option<Check>)> {
    if urn.kind() != Kind::Incident {
        return Ok((urn.clone(), None));
    }
    let (key, _) = read(catalog, urn).await?;
    Ok((key.entity, Some(key.check)))
}

async fn read(catalog: &dyn Catalog, urn: &Urn) -> Result<(CheckKey, Incident)> {
    let answer = catalog::incidents::read(catalog, std::slice::from_ref(urn))
        .await?
        .remove(urn)
        .unwrap_or(Ok(None));
    let incident = answer
        .map_err(anyhow::Error::msg)?
        .with_context(|| format!("the catalog has no {urn}"))?;
    let key = Ledger::key_of(&incident)
        .with_context(|| format!("{urn} is not one of dataforge's incidents"))?;
    Ok((key, incident))
}
