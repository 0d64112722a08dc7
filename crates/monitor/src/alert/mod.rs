//! Relates the findings of a pass to each other and to models, so that one fault is one incident.

mod catch_up;
mod model_log;
mod root_cause;
mod silent_platform;
mod types;

use std::collections::{BTreeMap, HashMap};

use dataforge_domain::Kind;

use self::root_cause::TracedFault;
pub use self::{
    model_log::{ModelLog, ModelLogs},
    silent_platform::Evidence as PlatformEvidence,
    types::{Alert, Alerts, KnownFault, Repairs, Surroundings, Symptom},
};
use crate::{CheckKey, FaultKind, Outcome, Outcomes, Severity, impact::Downstream};

/// Also adds an outcome for each platform that has gone silent or come back.
pub fn build(around: &Surroundings, outcomes: &mut Outcomes) -> (Alerts, Repairs) {
    outcomes.retain(|key, _| key.entity.kind() != Kind::Platform);
    model_log::spare_idle_versions(around, outcomes);
    let mut alerts = of_findings(around, outcomes);
    model_log::keep_open_incidents(around, &mut alerts);
    model_log::fold_shared(around, &mut alerts);
    silent_platform::fold(around, outcomes, &mut alerts);
    keep_hidden_causes(around, outcomes, &mut alerts);
    let repairs = catch_up::hold_symptoms(around, outcomes, &mut alerts);
    list_symptoms(&mut alerts);
    (alerts, repairs)
}

fn of_findings(around: &Surroundings, outcomes: &Outcomes) -> Alerts {
    if outcomes.values().all(|outcome| outcome.finding().is_none()) {
        return Alerts::new();
    }
    let lineage = around.lineage;
    let downstream = &Downstream::new(lineage, around.models);
    let faults = outcomes.iter().filter_map(|(key, outcome)| {
        let finding = match outcome {
            Outcome::Failing(finding) => &**finding,
            // It holds its symptoms only until they have had their turn.
            Outcome::Unknown(_) if around.was_last_seen_repaired(key, outcome) => return None,
            // A fault that could not be checked has not gone away, and still explains its symptoms.
            Outcome::Unknown(_) => {
                &around
                    .open_fault(key)
                    .filter(|known| !known.has_ended)?
                    .finding
            }
            Outcome::Clear(..) => return None,
        };
        Some((
            key,
            TracedFault::new(lineage, downstream, &key.entity, finding),
        ))
    });
    let faults: BTreeMap<_, _> = faults.collect();
    let mut causes = root_cause::causes(lineage, downstream, outcomes, &faults);

    let mut alerts = Alerts::new();
    for (&key, fault) in &faults {
        let Some(mut finding) = outcomes[key].finding().cloned() else {
            continue;
        };
        let mut links = downstream.links(&key.entity, &fault.traces);
        links.retain(|link| around.models.binary_search(&link.model).is_ok());
        let is_unread =
            links.iter().all(|link| link.known_by.is_none()) && lineage.unreadable.is_empty();
        if is_unread
            && matches!(
                fault.kind,
                FaultKind::ColumnsBroken(_) | FaultKind::ColumnsDrifted { .. }
            )
        {
            finding.severity = finding.severity.min(Severity::Warn);
        }
        let traced = fault.kind.columns().iter().zip(&fault.traces);
        let features =
            traced
                .filter(|(_, trace)| !trace.features.is_empty())
                .map(|(column, trace)| {
                    (
                        column.clone(),
                        trace.features.iter().copied().cloned().collect(),
                    )
                });
        let mut alert = Alert {
            links,
            features: features.collect(),
            caused_by: causes.remove(key),
            ..Alert::alone(lineage, &key.entity, finding)
        };
        let worst = model_log::worst_severity(around, &alert);
        alert.finding.severity = alert.finding.severity.min(worst);
        alerts.insert(key.clone(), alert);
    }
    alerts
}

/// A symptom stays one while the path to its cause cannot be seen: an entity on it is unreadable,
/// its lineage has just vanished, or this state never knew the path.
fn keep_hidden_causes(around: &Surroundings, outcomes: &Outcomes, alerts: &mut Alerts) {
    let unreached = around
        .known
        .iter()
        .filter(|(cause, _)| !outcomes.contains_key(cause));
    let listed: HashMap<_, _> = unreached
        .flat_map(|(cause, known)| known.symptoms.iter().map(move |symptom| (symptom, cause)))
        .collect();
    let stands = |cause: &&CheckKey| {
        around.open_fault(cause).is_some()
            && !matches!(outcomes.get(cause), Some(Outcome::Clear(..)))
    };
    for (key, alert) in alerts
        .iter_mut()
        .filter(|(_, alert)| alert.caused_by.is_none())
    {
        let is_cut_off = |cause: &&CheckKey| {
            let lineage = around.lineage;
            let reach = lineage.reach(&key.entity);
            let is_unread = !reach.unreadable.is_empty();
            let outcome = outcomes.get(cause);
            if outcome.is_some_and(|outcome| around.was_last_seen_repaired(cause, outcome)) {
                // It has only its turn, unless an unread table in between may not have caught up.
                let parents = lineage.asset(&key.entity).parents();
                let is_parent = (parents.iter()).any(|it| it.members.contains(&cause.entity));
                return is_unread && !is_parent;
            }
            is_unread || (reach.assets.keys()).any(|asset| around.flickering.contains(asset))
        };
        let cause = match (around.history)(key) {
            Some(history) => history.caused_by.as_ref().filter(stands).filter(is_cut_off),
            // The list of an unreached cause may be older than the symptom's own incident.
            None if around.open_fault(key).is_some() => None,
            None => listed.get(key).copied().filter(stands),
        };
        // A broken schema that now only has an added column no longer explains any harm.
        let is_enough = |cause: &&CheckKey| {
            let finding = outcomes.get(cause).and_then(Outcome::finding);
            alert.finding.severity == Severity::Info
                || finding.is_none_or(|finding| finding.severity > Severity::Info)
        };
        alert.caused_by = cause.filter(is_enough).cloned();
    }
}

/// Points each symptom at the first cause in its chain, and lists it there.
fn list_symptoms(alerts: &mut Alerts) {
    let mut roots = Vec::new();
    for (key, alert) in alerts.iter().filter(|(_, alert)| alert.caused_by.is_some()) {
        let chain = std::iter::successors(alert.caused_by.as_ref(), |cause| {
            alerts.get(cause)?.caused_by.as_ref()
        });
        // What was remembered of earlier passes may close a loop. Then each fault stands by itself.
        let root = chain
            .take(alerts.len() + 1)
            .last()
            .filter(|root| alerts.get(root).is_none_or(|root| root.caused_by.is_none()));
        let deadline = alert
            .caused_by
            .as_ref()
            .and_then(|cause| alerts.get(cause)?.catch_up_by);
        roots.push((key.clone(), root.cloned(), deadline));
    }
    for (key, root, deadline) in roots {
        let Some(alert) = alerts.get_mut(&key) else {
            continue;
        };
        alert.caused_by.clone_from(&root);
        alert.catch_up_by = alert.catch_up_by.or(deadline);
        let severity = alert.finding.severity;
        let title = alert.finding.evidence.description(&key.entity).title;
        let cost = alert.finding.evidence.cost(&key.entity);
        if let Some(cause) = root.and_then(|root| alerts.get_mut(&root)) {
            cause.finding.severity = cause.finding.severity.max(severity);
            cause.costs.extend(cost);
            cause.symptoms.push(Symptom { key, title });
        }
    }
}
