//! The root causes of a pass, as they are shown.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use super::records::RootCause;
use crate::{
    app::{App, scan::Assessment},
    domain::Urn,
    monitor::{CheckKey, Description, Outcome, Severity, alert::Alert, incident::TrackedIncident},
};

/// The fault that a finding is shown under: its cause, if that is shown, else itself.
pub fn root_of<'a>(assessment: &Assessment, key: &'a CheckKey, alert: &'a Alert) -> &'a CheckKey {
    let is_shown = |cause: &&CheckKey| {
        assessment.alerts.contains_key(cause) || assessment.index().open(cause).is_some()
    };
    alert.caused_by.as_ref().filter(is_shown).unwrap_or(key)
}

/// Worst first.
pub fn faults(app: &App, assessment: &Assessment) -> Vec<RootCause> {
    let index = assessment.index();
    let mut hurt: HashMap<&CheckKey, BTreeSet<&Urn>> = HashMap::new();
    for (key, alert) in &assessment.alerts {
        hurt.entry(root_of(assessment, key, alert))
            .or_default()
            .extend(alert.models());
    }
    let mut faults = Vec::new();
    for (key, alert) in &assessment.alerts {
        let open = index.open(key);
        if open.is_none() && root_of(assessment, key, alert) != key {
            continue;
        }
        let finding = &alert.finding;
        let can_accept = app
            .checks
            .get(key.check.as_str())
            .is_some_and(|check| check.about.no_baseline.is_none());
        let models = hurt.remove(key).unwrap_or_else(|| alert.models().collect());
        faults.push(RootCause {
            severity: finding.severity,
            since: finding.since,
            evidence: Some(finding.evidence.json()),
            version: can_accept.then(|| finding.version()),
            owners: alert.owners.clone(),
            costs: alert.costs.clone(),
            held: assessment.held(key).filter(|_| open.is_none()),
            silenced: assessment.silence_of(key, alert),
            symptoms: alert.symptoms.clone(),
            affected_models: models.into_iter().cloned().collect(),
            ..described(
                assessment,
                key,
                finding.evidence.description(&key.entity),
                open,
            )
        });
    }
    let others = index
        .all_open()
        .filter(|(key, _)| !assessment.alerts.contains_key(key));
    faults.extend(others.map(|(key, open)| unconfirmed(app, assessment, key, open)));
    sort(&mut faults);
    faults
}

pub fn sort(faults: &mut [RootCause]) {
    faults.sort_by_cached_key(|fault| {
        (
            Reverse((fault.severity, fault.affected_models.len())),
            fault.since,
            fault.id.clone(),
        )
    });
}

fn described(
    assessment: &Assessment,
    key: &CheckKey,
    description: Description,
    open: Option<&TrackedIncident>,
) -> RootCause {
    let Description {
        title,
        summary,
        details,
        next_step,
    } = description;
    let incident = open.map(|open| &open.incident);
    RootCause {
        id: key.fingerprint(),
        key: key.clone(),
        severity: Severity::Warn,
        title,
        summary,
        details,
        next_step,
        since: incident.map_or(assessment.now, |incident| incident.started),
        costs: Vec::new(),
        evidence: None,
        version: None,
        incident: incident.map(|incident| incident.urn.clone()),
        stage: incident.and_then(|incident| incident.stage),
        owners: assessment.scope.lineage.asset(&key.entity).owners(),
        assignees: incident
            .map(|incident| incident.assignees.clone())
            .unwrap_or_default(),
        held: None,
        silenced: None,
        unconfirmed: None,
        symptoms: Vec::new(),
        affected_models: Vec::new(),
    }
}

/// An open incident whose check did not fail in this pass, as the catalog holds it.
fn unconfirmed(
    app: &App,
    assessment: &Assessment,
    key: &CheckKey,
    open: &TrackedIncident,
) -> RootCause {
    let evidence = open
        .block
        .as_ref()
        .and_then(|block| block.typed_evidence(&app.checks));
    let description = evidence
        .map(|evidence| evidence.description(&key.entity))
        .unwrap_or_default();
    let description = Description {
        title: open.incident.title.clone(),
        ..description
    };
    let mut fault = described(assessment, key, description, Some(open));
    fault.unconfirmed = Some(match assessment.results.outcomes.get(key) {
        Some(Outcome::Clear(_, note)) => {
            let why = assessment
                .held(key)
                .unwrap_or("its incident is still open".to_owned());
            format!("the check passes ({note}), but {why}")
        }
        Some(outcome) => outcome.headline(&key.entity),
        None => "no model in the last pass reaches it".to_owned(),
    });
    if let Some(block) = &open.block {
        fault.severity = block.severity;
        fault.since = block.since;
        fault.costs.clone_from(&block.costs);
        fault.evidence = Some(block.evidence.clone());
        fault.symptoms.clone_from(&block.symptoms);
        fault.affected_models.clone_from(&block.affected_models);
    }
    fault
}
