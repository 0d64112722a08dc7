//! Relates the findings about models' logs: versions that share a log share its faults, and a
//! change that costs a model nothing is no emergency.

use std::collections::{BTreeMap, HashMap};

use dataforge_domain::Urn;

use super::types::{Alert, Alerts, Surroundings};
use crate::{CheckKey, FaultKind, Outcome, Outcomes, Severity, UnknownKind};

/// What a pass has seen of one model's log.
#[derive(Clone, Debug, Default)]
pub struct ModelLog {
    /// The same for models that log the same predictions to the same source.
    pub name: String,
    /// Its version has no rows in the newest window.
    pub is_idle: bool,
    /// Its performance in the newest window was measured or estimated, and holds up.
    pub is_unhurt: bool,
}

pub type ModelLogs = HashMap<Urn, ModelLog>;

/// A fault in a log is none of a version that has stopped writing to it. If no watched version
/// writes to it, whatever does is not being judged, and that must not look healthy.
pub(super) fn spare_idle_versions(around: &Surroundings, outcomes: &mut Outcomes) {
    let is_served = |name: &str| (around.logs.values()).any(|log| log.name == name && !log.is_idle);
    for (key, outcome) in outcomes.iter_mut() {
        let Some(log) = around.logs.get(&key.entity).filter(|log| log.is_idle) else {
            continue;
        };
        if is_served(&log.name) {
            *outcome = Outcome::exempt("this version has stopped serving");
        } else if !outcome.has_run() && outcome.unknown_kind().is_none() && !around.is_narrowed {
            let reason = "none of the watched versions has rows in the newest window of its log";
            let remedy = "ingest the version that serves, or widen [watch]";
            *outcome = UnknownKind::Unmet.because(reason, remedy).into();
        }
    }
}

/// Of two findings that tell one fault in a model's log, the one with an open incident stands for
/// both. Otherwise a check that sees the fault a pass later would open a second.
pub(super) fn keep_open_incidents(around: &Surroundings, alerts: &mut Alerts) {
    let open: Vec<CheckKey> = (alerts.keys())
        .filter(|key| around.logs.contains_key(&key.entity) && around.open_fault(key).is_some())
        .cloned()
        .collect();
    for key in open {
        let is_newcomer = |cause: &CheckKey| {
            cause.entity == key.entity
                && !around.known.contains_key(cause)
                && alerts
                    .get(cause)
                    .is_some_and(|root| root.caused_by.is_none())
        };
        let Some(newcomer) = alerts[&key].caused_by.clone().filter(is_newcomer) else {
            continue;
        };
        for (other, alert) in alerts.iter_mut() {
            if *other == key {
                alert.caused_by = None;
            } else if *other == newcomer {
                alert.caused_by = Some(key.clone());
            }
        }
    }
}

/// Makes one version's finding stand for the same finding of the others in its log.
pub(super) fn fold_shared(around: &Surroundings, alerts: &mut Alerts) {
    let mut groups: BTreeMap<_, Vec<CheckKey>> = BTreeMap::new();
    for (key, _) in alerts.iter().filter(|(_, alert)| alert.caused_by.is_none()) {
        if let Some(log) = around.logs.get(&key.entity) {
            let group = groups.entry((&log.name, key.check.clone()));
            group.or_default().push(key.clone());
        }
    }
    for mut keys in groups.into_values() {
        keys.sort_by_key(|key| around.open_fault(key).is_none());
        let mut causes: Vec<CheckKey> = Vec::new();
        for key in keys {
            let fault = alerts[&key].finding.evidence.fault();
            let is_same = |cause: &&CheckKey| {
                let known = alerts[*cause].finding.evidence.fault();
                fault.iter().all(|part| known.contains(part))
            };
            match causes.iter().find(is_same) {
                Some(cause) => fold(alerts, &key, cause),
                None => causes.push(key),
            }
        }
    }
}

fn fold(alerts: &mut Alerts, key: &CheckKey, cause: &CheckKey) {
    let links = alerts[key].links.clone();
    if let Some(symptom) = alerts.get_mut(key) {
        symptom.caused_by = Some(cause.clone());
    }
    if let Some(cause) = alerts.get_mut(cause) {
        cause.links.extend(links);
        cause.links.sort_by(|a, b| a.model.cmp(&b.model));
        cause.links.dedup_by(|a, b| a.model == b.model);
    }
}

/// The worst that a finding can be, given what it is known to cost.
pub(super) fn worst_severity(around: &Surroundings, alert: &Alert) -> Severity {
    let logs = (alert.links.iter())
        .filter(|link| link.known_by.is_some())
        .map(|link| around.logs.get(&link.model));
    let mut serving = logs
        .filter(|log| !log.is_some_and(|log| log.is_idle))
        .peekable();
    let is_harmless =
        serving.peek().is_some() && serving.all(|log| log.is_some_and(|log| log.is_unhurt));
    match alert.finding.evidence.fault_kind() {
        FaultKind::ColumnsDrifted { .. } if is_harmless => Severity::Warn,
        _ => Severity::Critical,
    }
}
