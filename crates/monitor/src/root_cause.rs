//! Tells causes from symptoms, so that one stalled source is one incident and not forty.
//!
//! A fault explains another only where their kinds and their timing fit. In doubt both stand.

use std::collections::{BTreeMap, HashSet, VecDeque};

use dataforge_domain::{
    Asset, Lineage, Urn,
    time::{DAY, Day},
};
use jiff::{SignedDuration, Timestamp};

use super::{
    Check, CheckKey, Clearance, Evidence, Finding, Nature, Outcome, Outcomes, impact::Trace,
};

/// A nightly crawl can take this long to show a change, and the next load to feel it.
const NOTICE: SignedDuration = SignedDuration::from_hours(48);

/// A finding with what is needed to relate it to others.
pub struct Fault<'a> {
    pub finding: &'a Finding,
    pub nature: Nature,
    /// One for each of the nature's columns.
    pub traces: Vec<Trace<'a>>,
}

/// Each symptom with its most upstream cause.
pub fn causes(
    lineage: &Lineage,
    outcomes: &Outcomes,
    faults: &BTreeMap<&CheckKey, Fault>,
) -> BTreeMap<CheckKey, CheckKey> {
    let mut nearest: BTreeMap<&CheckKey, &CheckKey> = BTreeMap::new();
    // Oldest last, so that in a lineage cycle the oldest fault is the one left standing.
    let mut symptoms: Vec<_> = faults.iter().collect();
    symptoms.sort_by_key(|(_, fault)| std::cmp::Reverse(fault.finding.since));
    for (&key, symptom) in symptoms {
        let asset = lineage.asset(&key.entity);
        let keys_of = |upstream: Asset| -> Vec<_> {
            let keys = upstream
                .members
                .iter()
                .flat_map(|member| Check::OF_DATA.map(|check| CheckKey::new(member, check)));
            keys.filter_map(|key| faults.get_key_value(&key)).collect()
        };
        let mut candidates = suspects(asset, symptom, outcomes)
            .into_iter()
            .flat_map(keys_of);
        let cause = candidates.find(|(candidate, cause)| {
            explains(cause, symptom, asset.urn(), candidate.entity == key.entity)
                && root_of(&nearest, candidate) != key
        });
        nearest.extend(cause.map(|(cause, _)| (key, *cause)));
    }
    nearest
        .keys()
        .map(|symptom| ((*symptom).clone(), root_of(&nearest, symptom).clone()))
        .collect()
}

fn root_of<'a>(nearest: &BTreeMap<&CheckKey, &'a CheckKey>, key: &'a CheckKey) -> &'a CheckKey {
    std::iter::successors(Some(key), |key| nearest.get(key).copied())
        .last()
        .unwrap_or(key)
}

/// The asset and its upstreams, nearest first. A stall does not pass through a dataset that is fresh.
fn suspects<'a>(asset: Asset<'a>, symptom: &Fault, outcomes: &Outcomes) -> Vec<Asset<'a>> {
    let is_fresh = |asset: Asset| {
        matches!(
            outcomes.get(&CheckKey::new(asset.urn(), Check::Freshness)),
            Some(Outcome::Clear(Clearance::Healthy, _))
        )
    };
    let (mut found, mut seen) = (Vec::new(), HashSet::from([asset.urn()]));
    let mut queue = VecDeque::from([asset]);
    while let Some(next) = queue.pop_front() {
        found.push(next);
        if !(matches!(symptom.nature, Nature::Stalled { .. }) && is_fresh(next)) {
            queue.extend(
                next.parents()
                    .into_iter()
                    .filter(|parent| seen.insert(parent.urn())),
            );
        }
    }
    found
}

/// A volume finding dates from its newest spell of bad days, and may hold older ones.
fn first_felt(finding: &Finding) -> Timestamp {
    match &finding.evidence {
        Evidence::Volume(it) => it
            .spells
            .first()
            .map_or(finding.since, |spell| Day::on(spell.first).start()),
        _ => finding.since,
    }
}

fn explains(cause: &Fault, symptom: &Fault, asset: &Urn, is_same_asset: bool) -> bool {
    use Nature::*;
    let (began, felt) = (cause.finding.since, symptom.finding.since);
    let feeds = |columns: &[String]| {
        columns.iter().all(|column| {
            let is_namesake = cause
                .nature
                .columns()
                .iter()
                .any(|name| name.to_lowercase() == column.to_lowercase());
            // Lineage that was crawled after a drop no longer has the column, so its name must do.
            is_namesake
                || cause
                    .traces
                    .iter()
                    .any(|trace| trace.columns.contains(&(asset, column.to_lowercase())))
        })
    };
    let in_time = began <= felt + NOTICE;
    match (&cause.nature, &symptom.nature) {
        (ColumnsBroken(_), ColumnsDrifted(columns)) => in_time && feeds(columns),
        // Its last day may have been cut short, but no earlier one.
        (Stalled { last_write, .. }, TooFewRows) => {
            *last_write <= first_felt(symptom.finding) + DAY
        }
        _ if is_same_asset => false,
        (
            Stalled {
                last_write: source_write,
                due: source_due,
            },
            Stalled { last_write, due },
        ) => {
            // The source stopped before this one was due, and this one did not go on long without it.
            source_write <= due
                && last_write.duration_since(*source_due) <= due.duration_since(*last_write)
        }
        (Deleted | ColumnsBroken(_), Stalled { last_write, .. }) => {
            let is_read =
                cause.traces.is_empty() || cause.traces.iter().any(|trace| trace.touches(asset));
            is_read && *last_write <= began && began <= felt + DAY / 2
        }
        (Deleted, TooFewRows) => began <= first_felt(symptom.finding) + NOTICE,
        // One bad day upstream is reported for weeks, and must not hide another downstream.
        (TooFewRows, TooFewRows) | (TooManyRows, TooManyRows) => in_time && felt <= began + NOTICE,
        (ColumnsBroken(_), ColumnsBroken(columns))
        | (ColumnsBroken(_) | ColumnsAdded(_), ColumnsAdded(columns))
        | (ColumnsDrifted(_), ColumnsDrifted(columns)) => in_time && feeds(columns),
        _ => false,
    }
}
