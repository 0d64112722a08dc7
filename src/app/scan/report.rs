//! The result of a pass. Its serialised form is `scan --format json`.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    assess::Assessment,
    model_status::{self, ModelReport, UnknownReport},
};
use crate::{
    app::{
        evaluate::Warning,
        incident_store::{Verb, Write},
    },
    domain::Urn,
    monitor::{
        CheckKey, CheckName, Finding, Outcome, Severity, Status, UnknownKind, alert::Alert,
        impact::Link,
    },
};

const LINKS_SHOWN: usize = 50;

#[derive(Debug, Serialize)]
pub struct Report {
    pub at: Timestamp,
    pub dry_run: bool,
    /// Selectors, `--model` or a change event left some models out.
    pub narrowed: bool,
    pub models: Vec<ModelReport>,
    /// Worst first, causes before symptoms.
    pub findings: Vec<FindingReport>,
    pub unknown: Vec<UnknownReport>,
    pub actions: Actions,
    pub writes: Vec<Write>,
    pub warnings: Vec<Warning>,
    /// Writes that failed. The next pass tries them again.
    pub errors: Vec<String>,
    /// No model matched, or no check ran and no baseline was recorded. A warning says which.
    #[serde(skip)]
    pub looked_at_nothing: bool,
}

#[derive(Debug, Serialize)]
pub struct FindingReport {
    pub check: CheckName,
    pub entity: Urn,
    pub severity: Severity,
    pub title: String,
    pub next_step: String,
    pub since: Timestamp,
    /// With the `features` that each failing column feeds.
    pub evidence: Value,
    pub affected_models: Vec<Urn>,
    /// What it costs each model that it is known to hurt, in Markdown.
    pub costs: Vec<String>,
    pub links: Vec<Link>,
    /// The entity whose fault explains this one.
    pub caused_by: Option<Urn>,
    /// Its own incident, else its cause's.
    pub incident: Option<Urn>,
    /// Why it has no open incident.
    pub held: Option<String>,
    pub silenced: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Actions {
    pub raised: usize,
    pub updated: usize,
    pub resolved: usize,
}

impl Report {
    pub fn new(
        assessment: &Assessment,
        writes: Vec<Write>,
        errors: Vec<String>,
        dry_run: bool,
    ) -> Self {
        let (models, mut unknown) = model_status::models(assessment);
        unknown.extend(
            assessment
                .results
                .outcomes
                .iter()
                .filter_map(|(key, outcome)| {
                    let Outcome::Unknown(gap) = outcome else {
                        return None;
                    };
                    Some(UnknownReport {
                        check: key.check.clone(),
                        entity: key.entity.clone(),
                        reason: gap.reason.clone(),
                        remedy: gap.remedy.clone(),
                    })
                }),
        );
        let mut findings: Vec<_> = assessment
            .alerts
            .iter()
            .map(|(key, alert)| finding(assessment, key, alert))
            .collect();
        let notes = assessment.results.notes.iter();
        findings.extend(notes.map(|(key, finding)| note(key, finding, &models)));
        findings.sort_by_key(|finding| {
            (
                finding.severity == Severity::Info,
                finding.caused_by.is_some(),
                std::cmp::Reverse((finding.severity, finding.affected_models.len())),
            )
        });
        let idleness = why_nothing_was_checked(assessment);
        let general = assessment
            .incidents
            .unlisted
            .iter()
            .chain(&idleness)
            .map(Warning::general);
        let count = |verb| writes.iter().filter(|write| write.action == verb).count();
        Self {
            at: assessment.now,
            dry_run,
            narrowed: assessment.scope.is_narrowed,
            models,
            findings,
            unknown,
            actions: Actions {
                raised: count(Verb::Raised),
                updated: count(Verb::Updated),
                resolved: count(Verb::Resolved),
            },
            writes,
            warnings: assessment
                .results
                .warnings
                .iter()
                .cloned()
                .chain(general)
                .collect(),
            errors,
            looked_at_nothing: idleness.is_some(),
        }
    }

    pub fn count(&self, status: Status) -> usize {
        self.models
            .iter()
            .filter(|model| model.status == status)
            .count()
    }
}

fn why_nothing_was_checked(assessment: &Assessment) -> Option<String> {
    let has_looked = |outcome: &Outcome| {
        outcome.has_run() || outcome.unknown_kind() == Some(UnknownKind::FirstSight)
    };
    if assessment.scope.models.is_empty() {
        Some(format!(
            "nothing was checked: no live ML model matched ({} deleted, deprecated or archived); ingest models, or widen the selection",
            assessment.scope.retired.len()
        ))
    } else if !assessment.results.outcomes.values().any(has_looked) {
        Some("nothing was checked: no check could run and no baseline was recorded; `dataforge init` says what is missing".to_owned())
    } else {
        None
    }
}

fn finding(assessment: &Assessment, key: &CheckKey, alert: &Alert) -> FindingReport {
    let description = alert.finding.evidence.description(&key.entity);
    let own_and_cause = [key, alert.caused_by.as_ref().unwrap_or(key)];
    let incident = own_and_cause
        .into_iter()
        .find_map(|key| assessment.index().open(key));
    let mut evidence = alert.finding.evidence.json();
    if !alert.features.is_empty() {
        evidence["features"] = json!(alert.features);
    }
    FindingReport {
        check: key.check.clone(),
        entity: key.entity.clone(),
        severity: alert.finding.severity,
        title: description.title,
        next_step: description.next_step,
        since: alert.finding.since,
        evidence,
        affected_models: alert.models().cloned().collect(),
        costs: alert.costs.clone(),
        links: alert.links.iter().take(LINKS_SHOWN).cloned().collect(),
        caused_by: alert.caused_by.as_ref().map(|cause| cause.entity.clone()),
        incident: incident.map(|tracked| tracked.incident.urn.clone()),
        held: own_and_cause
            .into_iter()
            .find_map(|key| assessment.held(key)),
        silenced: own_and_cause.into_iter().any(|key| {
            assessment
                .silence_of(key, assessment.alerts.get(key).unwrap_or(alert))
                .is_some()
        }),
    }
}

fn note(key: &CheckKey, finding: &Finding, models: &[ModelReport]) -> FindingReport {
    let description = finding.evidence.description(&key.entity);
    let reads_it =
        |model: &&ModelReport| model.urn == key.entity || model.inputs.contains(&key.entity);
    FindingReport {
        check: key.check.clone(),
        entity: key.entity.clone(),
        severity: finding.severity,
        title: description.title,
        next_step: description.next_step,
        since: finding.since,
        evidence: finding.evidence.json(),
        affected_models: models
            .iter()
            .filter(reads_it)
            .map(|model| model.urn.clone())
            .collect(),
        links: Vec::new(),
        costs: Vec::new(),
        caused_by: None,
        incident: None,
        held: None,
        silenced: false,
    }
}
