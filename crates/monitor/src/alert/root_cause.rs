//! Tells causes from symptoms, so that one stalled source is one incident and not forty.
//!
//! A fault explains another only where their kinds and their timing fit. In doubt both stand.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
};

use dataforge_domain::{Asset, Lineage, Urn, time::DAY};
use jiff::{SignedDuration, Timestamp};

use crate::{
    CheckKey, FaultKind, Finding, Outcomes, ResolveReason,
    impact::{Downstream, Trace},
};

/// A nightly crawl can take this long to show a change, and the next load to feel it.
const NOTICE: SignedDuration = SignedDuration::from_hours(48);

/// A fault, with where its columns go.
pub struct TracedFault<'a> {
    asset: Asset<'a>,
    since: Timestamp,
    pub kind: FaultKind,
    /// One for each of the kind's columns.
    pub traces: Vec<Trace<'a>>,
    reach: OnceCell<ColumnReach<'a>>,
}

/// Where the columns of a fault end up, all together. For a fault of the whole table, all its columns.
#[derive(Default)]
struct ColumnReach<'a> {
    /// In lower case, as are the others.
    own_names: HashSet<String>,
    columns: HashSet<(&'a Urn, String)>,
    assets: HashSet<&'a Urn>,
}

impl<'a> TracedFault<'a> {
    pub fn new(
        lineage: &'a Lineage,
        downstream: &Downstream<'a>,
        entity: &'a Urn,
        finding: &Finding,
    ) -> Self {
        let kind = finding.evidence.fault_kind();
        Self {
            asset: lineage.asset(entity),
            since: finding.since,
            traces: kind
                .columns()
                .iter()
                .map(|column| downstream.trace(entity, column))
                .collect(),
            kind,
            reach: OnceCell::new(),
        }
    }

    fn reach(&self, downstream: &Downstream<'a>) -> &ColumnReach<'a> {
        self.reach.get_or_init(|| {
            let mut reach = ColumnReach::default();
            reach
                .own_names
                .extend(self.kind.columns().iter().map(|name| name.to_lowercase()));
            let schemas = self
                .asset
                .snapshots()
                .filter_map(|(_, snapshot)| snapshot.schema.as_ref());
            let all_columns = schemas
                .flat_map(|schema| schema.columns.iter())
                .filter(|_| self.traces.is_empty());
            let whole: Vec<_> = all_columns
                .map(|column| downstream.trace(self.asset.urn(), &column.name))
                .collect();
            for trace in self.traces.iter().chain(&whole) {
                reach.columns.extend(trace.columns.iter().cloned());
                reach.assets.extend(
                    trace
                        .columns
                        .iter()
                        .map(|(asset, _)| *asset)
                        .chain(trace.tables.iter().copied()),
                );
            }
            reach
        })
    }

    /// Whether this fault, on the same asset as `symptom` or upstream of it, accounts for it.
    pub fn explains(&self, symptom: &Self, downstream: &Downstream<'a>) -> bool {
        use FaultKind::*;
        let asset = symptom.asset.urn();
        let began = self.since;
        let felt = symptom.since;
        let in_time = began <= felt + NOTICE;
        let feeds = |columns: &[String]| {
            let reach = self.reach(downstream);
            // Lineage that was crawled after a drop no longer has the column, so its name must do.
            let mut names = columns.iter().map(|column| column.to_lowercase());
            names.all(|name| {
                reach.own_names.contains(&name) || reach.columns.contains(&(asset, name))
            })
        };
        // Lineage ends at a model, so the columns of its log are known by their names.
        let feeds_any = |features: &[String]| {
            let reach = self.reach(downstream);
            features.iter().map(|name| name.to_lowercase()).any(|name| {
                reach.own_names.contains(&name) || reach.columns.iter().any(|(_, fed)| *fed == name)
            })
        };
        let is_felt_at_once = || {
            let is_read = self
                .traces
                .iter()
                .any(|trace| trace.models.contains_key(asset));
            is_read && in_time && felt <= began + NOTICE
        };
        match (&self.kind, &symptom.kind) {
            (ColumnsBroken(_) | ColumnsDrifted { .. }, ModelHurt { features, is_blind }) => {
                (in_time && feeds_any(features)) || (*is_blind && is_felt_at_once())
            }
            // Other values in a feature do not keep a model from giving a score.
            (
                ColumnsDrifted {
                    are_null: false, ..
                },
                ScoresChanged { are_null: true, .. },
            ) => false,
            (ColumnsBroken(_) | ColumnsDrifted { .. }, ScoresChanged { .. }) => is_felt_at_once(),
            (ScoresChanged { is_shift, .. }, ModelHurt { features, .. }) => {
                features.is_empty() && in_time && (!is_shift || felt <= began + NOTICE)
            }
            (ModelHurt { features, .. }, ScoresChanged { .. }) => !features.is_empty() && in_time,
            (ColumnsBroken(_), ColumnsDrifted { columns, .. }) => in_time && feeds(columns),
            // Its last day may have been cut short, but no earlier one.
            (Stalled { last_write, .. }, TooFewRows { from }) => *last_write <= *from + DAY,
            _ if self.asset.urn() == asset => false,
            (
                Stalled {
                    last_write: source_write,
                    due: source_due,
                    ..
                },
                Stalled {
                    last_write, due, ..
                },
            ) => {
                // The source stopped before this one was due, and this one did not go on long without it.
                source_write <= due
                    && last_write.duration_since(*source_due) <= due.duration_since(*last_write)
            }
            // A join with a table that has stopped finds no match for the new rows.
            (
                Stalled {
                    last_write, due, ..
                },
                ColumnsDrifted {
                    columns,
                    are_null: true,
                },
            ) => {
                let is_from_here = |column: &String| {
                    feeds(std::slice::from_ref(column))
                        || (felt <= *due + NOTICE
                            && !has_known_origin(symptom.asset, column, downstream))
                };
                *last_write <= felt + DAY && columns.iter().all(is_from_here)
            }
            (Deleted | ColumnsBroken(_), Stalled { last_write, .. }) => {
                let is_read =
                    self.traces.is_empty() || self.reach(downstream).assets.contains(asset);
                is_read && *last_write <= began && began <= felt + DAY / 2
            }
            (Stalled { last_write, .. }, ModelHurt { features, .. }) => {
                *last_write <= felt + DAY && feeds_any(features)
            }
            (Deleted, ModelHurt { features, .. }) => in_time && feeds_any(features),
            (Deleted, TooFewRows { from }) => began <= *from + NOTICE,
            // One bad day upstream is reported for weeks, and must not hide another downstream.
            (TooFewRows { .. }, TooFewRows { .. }) | (TooManyRows, TooManyRows) => {
                in_time && felt <= began + NOTICE
            }
            (ColumnsBroken(_), ColumnsBroken(columns))
            | (ColumnsBroken(_) | ColumnsAdded(_), ColumnsAdded(columns))
            | (ColumnsDrifted { .. }, ColumnsDrifted { columns, .. }) => in_time && feeds(columns),
            _ => false,
        }
    }
}

/// Whether names or column lineage say which of an asset's inputs a column comes from.
fn has_known_origin<'a>(asset: Asset<'a>, column: &str, downstream: &Downstream<'a>) -> bool {
    let tells = |parent: &Asset<'a>| {
        parent.has_column(column) || downstream.has_column_lineage(parent.urn(), asset.urn())
    };
    asset.parents().iter().any(tells)
}

/// Each symptom with its most upstream cause.
pub fn causes<'a>(
    lineage: &'a Lineage,
    downstream: &Downstream<'a>,
    outcomes: &'a Outcomes,
    faults: &BTreeMap<&'a CheckKey, TracedFault<'a>>,
) -> BTreeMap<CheckKey, CheckKey> {
    let mut by_asset: HashMap<&Urn, Vec<_>> = HashMap::new();
    for (&key, fault) in faults {
        by_asset
            .entry(fault.asset.urn())
            .or_default()
            .push((key, fault));
    }
    let mut nearest: BTreeMap<&CheckKey, &CheckKey> = BTreeMap::new();
    // Oldest last, so that in a lineage cycle the oldest fault is the one left standing.
    let mut symptoms: Vec<_> = faults.iter().collect();
    symptoms.sort_by_key(|(_, fault)| std::cmp::Reverse(fault.since));
    for (&key, symptom) in symptoms {
        // A stall does not pass through a dataset that is fresh.
        let stops_here = |asset: Asset| {
            let outcome = || outcomes.get(&CheckKey::new(asset.urn(), &key.check));
            matches!(symptom.kind, FaultKind::Stalled { .. })
                && outcome().is_some_and(|outcome| outcome.is_clear(ResolveReason::Healthy))
        };
        let suspects = nearest_first(lineage.asset(&key.entity), stops_here);
        let mut candidates = suspects
            .iter()
            .filter_map(|asset| by_asset.get(asset.urn()))
            .flatten();
        let cause = candidates.find(|(candidate, cause)| {
            cause.explains(symptom, downstream) && root_of(&nearest, candidate) != key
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

/// The asset and its upstreams, without going past one that `stops_here`.
pub fn nearest_first<'a>(asset: Asset<'a>, stops_here: impl Fn(Asset) -> bool) -> Vec<Asset<'a>> {
    let mut found = Vec::new();
    let mut seen = HashSet::from([asset.urn()]);
    let mut queue = VecDeque::from([asset]);
    while let Some(next) = queue.pop_front() {
        found.push(next);
        if !stops_here(next) {
            queue.extend(
                next.parents()
                    .into_iter()
                    .filter(|parent| seen.insert(parent.urn())),
            );
        }
    }
    found
}
