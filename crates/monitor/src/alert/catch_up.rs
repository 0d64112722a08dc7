//! Repairing a cause does not repair the tables below it: each still has to be loaded. Until it has
//! had its turn, a symptom stays a symptom of the repaired cause.

use std::collections::HashMap;

use dataforge_domain::{
    Kind, Urn,
    time::{DAY, HOUR},
};
use jiff::Timestamp;

use super::{
    root_cause::{TracedFault, nearest_first},
    types::{Alert, Alerts, Repairs, Surroundings},
};
use crate::{CheckKey, Outcomes, ResolveReason, impact::Downstream};

/// Gives each alert that is waiting for its turn its repaired cause, and returns those causes.
pub fn hold_symptoms(around: &Surroundings, outcomes: &Outcomes, alerts: &mut Alerts) -> Repairs {
    let is_healthy = |key: &CheckKey| {
        around.passing_by_own_rule.contains(key)
            || outcomes.get(key).is_some_and(|outcome| {
                outcome.is_clear(ResolveReason::Healthy)
                    || around.was_last_seen_repaired(key, outcome)
            })
    };
    // An incident tells of a repaired fault whatever this state remembers.
    let is_needed = !alerts.is_empty() && around.known.keys().any(is_healthy);
    let downstream = &Downstream::new(around.lineage, around.models.iter().filter(|_| is_needed));
    let mut repaired: HashMap<&Urn, Vec<_>> = HashMap::new();
    for (key, known) in around
        .known
        .iter()
        .filter(|(key, known)| is_healthy(key) && !known.has_ended)
    {
        let fault = TracedFault::new(around.lineage, downstream, &key.entity, &known.finding);
        repaired
            .entry(around.lineage.asset(&key.entity).urn())
            .or_default()
            .push((key, fault));
    }

    let mut repairs = Repairs::new();
    for (key, _) in outcomes
        .iter()
        .filter(|(key, _)| around.open_fault(key).is_none())
    {
        let Some(alert) = alerts
            .get_mut(key)
            .filter(|alert| alert.caused_by.is_none())
        else {
            continue;
        };
        let remembered = (around.history)(key).and_then(|history| history.caused_by.as_ref());
        let explained = || {
            if !is_needed {
                return None;
            }
            let symptom = TracedFault::new(around.lineage, downstream, &key.entity, &alert.finding);
            let upstream = nearest_first(around.lineage.asset(&key.entity), |_| false);
            let mut faults = upstream
                .iter()
                .filter_map(|asset| repaired.get(asset.urn()))
                .flatten();
            faults
                .find(|(_, fault)| fault.explains(&symptom, downstream))
                .map(|(cause, _)| *cause)
        };
        let Some(cause) = remembered
            .filter(|cause| is_healthy(cause))
            .or_else(explained)
        else {
            continue;
        };
        let repaired_at = repaired_at(around, cause);
        alert.catch_up_by = turn_ends(around, outcomes, (key, alert), cause, repaired_at);
        if alert.catch_up_by.is_some() {
            alert.caused_by = Some(cause.clone());
            repairs.insert(cause.clone(), repaired_at);
        }
    }

    // A symptom that could not be checked has not been seen to catch up.
    let unchecked = outcomes.iter().filter(|(_, outcome)| {
        outcome
            .unknown_kind()
            .is_some_and(|kind| kind.leaves_doubt())
    });
    for (key, _) in unchecked.filter(|(key, _)| around.open_fault(key).is_none()) {
        let cause = (around.history)(key).and_then(|history| history.caused_by.as_ref());
        let repair = cause
            .filter(|cause| is_healthy(cause))
            .map(|cause| (cause.clone(), repaired_at(around, cause)));
        repairs.extend(repair.filter(|(_, at)| around.now < *at + DAY));
    }
    repairs
}

fn repaired_at(around: &Surroundings, cause: &CheckKey) -> Timestamp {
    let known = around.known.get(cause);
    let history = (around.history)(cause);
    // A closed incident is not updated when its fault returns.
    let has_failed_since = |at: Timestamp| {
        known.is_some_and(|known| !known.is_open)
            && history.is_some_and(|history| history.recovered_at(around.now) > Some(at))
    };
    let recorded = (known.and_then(|known| known.repaired_at)).filter(|at| !has_failed_since(*at));
    // A new state has not seen it fail, and an older one may remember only the time before the fault.
    let remembered = || {
        let at = history?.recovered_at(around.now).or(history?.ok_since())?;
        known
            .is_none_or(|known| known.finding.since <= at)
            .then_some(at)
    };
    recorded
        .or_else(remembered)
        .map_or(around.now, |at| at.min(around.now))
}

/// When a symptom's turn ends, unless it has been seen to miss it.
fn turn_ends(
    around: &Surroundings,
    outcomes: &Outcomes,
    (key, alert): (&CheckKey, &Alert),
    cause: &CheckKey,
    repaired_at: Timestamp,
) -> Option<Timestamp> {
    let finding = &alert.finding;
    // The crawl that ended a platform's silence may still be on its way to this dataset.
    if cause.entity.kind() == Kind::Platform {
        let end = repaired_at + HOUR;
        return (finding.evidence.fault_kind().is_silence() && around.now < end).then_some(end);
    }
    // Further down a chain, the turn starts when the table above has caught up.
    let parents = around.lineage.asset(&key.entity).parents();
    let caught_up = parents.iter().filter_map(|parent| {
        let parent = CheckKey::new(parent.urn(), &key.check);
        outcomes
            .get(&parent)
            .filter(|outcome| outcome.is_clear(ResolveReason::Healthy) && parent != *cause)?;
        (around.history)(&parent)?.recovered_at(around.now)
    });
    let start = caught_up.fold(repaired_at, Timestamp::max);
    let (end, observed) = match &finding.next_load {
        Some(next_load) => ((next_load.due_after)(start), next_load.observed),
        None => (start + DAY, around.now),
    };
    (observed <= end).then_some(end)
}
