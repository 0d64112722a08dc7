//! Catches a column that is removed, renamed or retyped, and a deleted dataset, under a model that
//! still reads it.
//!
//! The diff is against the accepted schema and not the previous one, so a dropped column stays
//! failing until it returns or a person accepts the change.

use std::iter::repeat_n;

use dataforge_domain::{
    Asset, Change, Schema, Snapshot, Urn,
    schema::{Platform, diff},
    text::{code, count, list, shell_word},
    time::DAY,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Clearance, Finding, Nature, Outcome, Severity, Story, Testimony,
    incident::{Record, Tracked},
};

const CHANGES_LISTED: usize = 25;

/// The accepted schema of one dataset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub schema: Schema,
    pub deletion_accepted: bool,
    /// The latest incident whose acceptance is already part of this baseline.
    pub accepted_incident: Option<Urn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The sibling whose schema was compared.
    pub dataset: Urn,
    pub deleted: bool,
    /// A lost baseline is rebuilt from them.
    pub changes: Vec<Change>,
    /// How many more of the notable kind did not fit in the incident.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// The commit was seen only on a branch, so something else may have made the change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unmerged: bool,
}

/// A commit that was seen to make one of the changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub repository: String,
    pub id: String,
    /// The file and line.
    pub place: String,
}

pub struct Subject<'a> {
    pub dataset: &'a Urn,
    pub snapshot: &'a Snapshot,
    /// False when models reach it only as training data.
    pub flows: bool,
    /// The latest incident of this check, in any state.
    pub incident: Option<&'a Tracked>,
    /// The fault that the previous pass found, and when it was first seen.
    pub known_fault: Option<(&'a [String], Timestamp)>,
}

impl Baseline {
    pub fn of(snapshot: &Snapshot, accepted_incident: Option<Urn>) -> Self {
        Self {
            schema: snapshot.schema.clone().unwrap_or_default(),
            deletion_accepted: snapshot.is_gone(),
            accepted_incident,
        }
    }

    /// Whether a pass would find nothing changed.
    pub fn matches(&self, dataset: &Urn, snapshot: &Snapshot) -> bool {
        match &snapshot.schema {
            _ if snapshot.is_gone() => self.deletion_accepted,
            current => current.as_ref().is_none_or(|current| {
                diff(Platform::of(dataset), &self.schema, current).is_empty()
            }),
        }
    }
}

/// One sibling speaks for the asset, or one dropped column would be told twice. It is the one that
/// an open incident is about, else the first that has a schema or has been deleted.
pub fn member_to_judge<'a>(
    asset: Asset<'a>,
    open: Option<&Tracked>,
    has_baseline: impl Fn(&Urn) -> bool,
) -> Option<(&'a Urn, &'a Snapshot)> {
    let judged = open.and_then(|tracked| match &tracked.record.as_ref()?.evidence {
        super::Evidence::Schema(evidence) => {
            asset.snapshots().find(|(urn, _)| **urn == evidence.dataset)
        }
        _ => None,
    });
    let speaks = |(urn, snapshot): &(&Urn, &Snapshot)| {
        snapshot.schema.is_some() || snapshot.removed || has_baseline(urn)
    };
    judged
        .or_else(|| asset.snapshots().find(speaks))
        .or_else(|| asset.snapshots().next())
}

pub fn judge(subject: &Subject, baseline: &mut Option<Baseline>, now: Timestamp) -> Outcome {
    let outcome = compare(subject, baseline, now);
    if let Some((baseline, open)) = baseline
        .as_mut()
        .zip(subject.incident.filter(|it| it.incident.active))
    {
        match outcome {
            // An incident that was accepted and is failing again may be accepted again.
            Outcome::Failing(_) => baseline.accepted_incident = None,
            // A reopened one still says `accepted`, which must not be replayed when it is closed again.
            _ if open.was_cleared()
                || matches!(outcome, Outcome::Clear(Clearance::Accepted, _)) =>
            {
                baseline.accepted_incident = Some(open.incident.urn.clone());
            }
            _ => {}
        }
    }
    outcome
}

fn compare(subject: &Subject, baseline: &mut Option<Baseline>, now: Timestamp) -> Outcome {
    let snapshot = subject.snapshot;
    let standing = follow_incident(subject, baseline);
    if !snapshot.is_live() || (snapshot.is_gone() && baseline.is_some()) {
        return judge_absent(subject, baseline.as_ref(), standing.is_some(), now);
    }
    let Some(current) = &snapshot.schema else {
        return match standing {
            Some(evidence) if evidence.deleted => Outcome::healthy("the dataset is back"),
            _ => Outcome::unknown(
                "DataHub has no schema for it",
                "ingest its schema (`schemaMetadata`)",
            ),
        };
    };
    let Some(accepted) = baseline
        .as_mut()
        .filter(|baseline| !baseline.schema.columns.is_empty())
    else {
        let open = subject.incident.filter(|tracked| tracked.incident.active);
        if open.is_some_and(|tracked| tracked.record.as_ref().is_none_or(Record::is_cut)) {
            return Outcome::unknown(
                "its accepted schema is lost, and the evidence block of its open incident is gone or cut short",
                "run `dataforge accept` once the schema is right",
            );
        }
        let accepted = subject.incident.filter(|tracked| tracked.is_accepted());
        *baseline = Some(Baseline::of(
            snapshot,
            accepted.map(|tracked| tracked.incident.urn.clone()),
        ));
        return Outcome::baseline_recorded();
    };
    accepted.deletion_accepted = false;
    let platform = Platform::of(subject.dataset);
    let changes = diff(platform, &accepted.schema, current);
    if changes.is_empty() {
        // Descriptions and order follow the catalog, since they tell a rename from a drop.
        accepted.schema.clone_from(current);
        return Outcome::healthy(format!(
            "its {} match the accepted schema",
            count(current.columns.len(), "column")
        ));
    }
    let fresh = Evidence {
        dataset: subject.dataset.clone(),
        deleted: false,
        changes,
        omitted: None,
        commit: None,
        unmerged: false,
    };
    // A rebuilt baseline has lost the hints about renames, so the same diff keeps its first telling.
    let still_holds = |standing: &&Evidence| {
        let mut told = accepted.schema.clone();
        told.apply(&standing.changes);
        standing.parts(true) == fresh.parts(true) && diff(platform, &told, current).is_empty()
    };
    let evidence = standing.filter(still_holds).cloned().unwrap_or(fresh);
    let since = first_seen(subject, &evidence, standing.is_some(), now);
    let severity = if evidence.changes.iter().any(Change::is_breaking) {
        Severity::Critical
    } else {
        Severity::Info
    };
    if severity == Severity::Info && now >= since + DAY {
        accepted.schema.clone_from(current);
        return Outcome::Clear(
            Clearance::Accepted,
            "a change that breaks nothing is accepted after a day".to_owned(),
        );
    }
    Outcome::Failing(Finding::new(
        severity,
        super::Evidence::Schema(evidence),
        since,
    ))
}

/// Brings the baseline into line with the incident, which outlives any local state. Returns the
/// incident's evidence if its fault still stands against the baseline.
fn follow_incident<'a>(
    subject: &Subject<'a>,
    baseline: &mut Option<Baseline>,
) -> Option<&'a Evidence> {
    let tracked = subject.incident?;
    let super::Evidence::Schema(evidence) = &tracked.record.as_ref()?.evidence else {
        return None;
    };
    let urn = &tracked.incident.urn;
    if evidence.dataset != *subject.dataset
        || baseline.as_ref().is_some_and(|it| {
            it.accepted_incident.as_ref() == Some(urn) && !tracked.incident.active
        })
    {
        return None;
    }
    if tracked.is_accepted() {
        // Only the changes that the person saw are accepted, and not any made since.
        if baseline.is_some() || evidence.deleted {
            let baseline = baseline.get_or_insert_default();
            baseline.schema.apply(&evidence.changes);
            (baseline.deletion_accepted, baseline.accepted_incident) =
                (evidence.deleted, Some(urn.clone()));
        }
        return None;
    }
    // Half of the changes would rebuild a schema that never was.
    let is_too_little = evidence.omitted.is_some() && baseline.is_none();
    if tracked.was_cleared() || (!tracked.incident.active && baseline.is_some()) || is_too_little {
        return None;
    }
    let baseline = baseline.get_or_insert_with(|| Baseline {
        deletion_accepted: false,
        ..Baseline::of(subject.snapshot, None)
    });
    // Reopening takes an acceptance back.
    baseline.accepted_incident = None;
    if !baseline.schema.columns.is_empty() {
        baseline
            .schema
            .apply(evidence.changes.iter().map(Change::inverse));
    }
    Some(evidence)
}

fn judge_absent(
    subject: &Subject,
    baseline: Option<&Baseline>,
    incident_stands: bool,
    now: Timestamp,
) -> Outcome {
    let fix_lineage =
        "correct the model's lineage, or name its real inputs with `inputs` in a [[model]] rule";
    match baseline {
        Some(baseline) if baseline.deletion_accepted => {
            Outcome::Clear(Clearance::Accepted, "its deletion was accepted".to_owned())
        }
        None if !subject.snapshot.exists => Outcome::unknown(
            "lineage names it, but it has never been ingested",
            "ingest it, or correct the URN in the lineage",
        ),
        None if !subject.flows => Outcome::unknown(
            "it is training data that had been deleted when first seen",
            fix_lineage,
        ),
        _ => {
            let evidence = Evidence {
                dataset: subject.dataset.clone(),
                deleted: true,
                changes: Vec::new(),
                omitted: None,
                commit: None,
                unmerged: false,
            };
            let since = first_seen(subject, &evidence, incident_stands, now);
            Outcome::Failing(Finding::new(
                Severity::Critical,
                super::Evidence::Schema(evidence),
                since,
            ))
        }
    }
}

fn first_seen(
    subject: &Subject,
    evidence: &Evidence,
    incident_stands: bool,
    now: Timestamp,
) -> Timestamp {
    let recorded = subject
        .incident
        .filter(|_| incident_stands)
        .and_then(|tracked| tracked.record.as_ref());
    let known = subject
        .known_fault
        .into_iter()
        .chain(recorded.map(|record| (&*record.fault, record.since)));
    let fault = evidence.fault();
    known
        .filter(|(known, _)| *known == fault)
        .map(|(_, since)| since)
        .min()
        .unwrap_or(now)
}

impl Evidence {
    /// Keeps the first half of the changes.
    pub fn halve(&mut self) {
        let notable = self.notable().len();
        self.changes.truncate(self.changes.len() / 2);
        *self.omitted.get_or_insert(0) += notable.saturating_sub(self.notable().len());
    }

    fn parts(&self, with_added: bool) -> Vec<String> {
        let mut parts = Vec::from_iter(self.deleted.then(|| "deleted".to_owned()));
        for change in &self.changes {
            match change {
                Change::Removed { column, .. } | Change::Renamed { column, .. } => {
                    parts.push(format!("removed:{column}"))
                }
                Change::Retyped { column, to, .. } if change.is_breaking() => {
                    parts.push(format!("retyped:{column}:{to}"))
                }
                Change::Retyped { column, to, .. } if with_added => {
                    parts.push(format!("widened:{column}:{to}"))
                }
                Change::Retyped { .. } | Change::Added { .. } => {}
            }
            if let (true, Change::Added { column, .. } | Change::Renamed { to: column, .. }) =
                (with_added, change)
            {
                parts.push(format!("added:{column}"));
            }
        }
        parts.sort();
        parts
    }

    /// The breaking changes, or all of them when none is.
    fn notable(&self) -> Vec<&Change> {
        let any_breaks = self.changes.iter().any(Change::is_breaking);
        self.changes
            .iter()
            .filter(|change| change.is_breaking() == any_breaks)
            .collect()
    }
}

impl Testimony for Evidence {
    fn fault(&self) -> Vec<String> {
        self.parts(!self.changes.iter().any(Change::is_breaking))
    }

    fn nature(&self) -> Nature {
        let notable = self.notable();
        let columns = notable
            .iter()
            .map(|change| change.column().to_owned())
            .collect();
        match notable.first() {
            None => Nature::Deleted,
            Some(change) if change.is_breaking() => Nature::ColumnsBroken(columns),
            Some(_) => Nature::ColumnsAdded(columns),
        }
    }

    fn story(&self, entity: &Urn) -> Story {
        let (name, quoted) = (entity.name(), code(&entity.name()));
        let accept = code(&format!("dataforge accept {}", shell_word(entity.as_str())));
        let notable = self.notable();
        let omitted = self.omitted.unwrap_or(0);
        let headline = |quote: fn(&str) -> String| {
            list(
                notable
                    .iter()
                    .map(|change| change.describe(quote))
                    .chain(repeat_n(String::new(), omitted.min(1 << 20))),
                2,
            )
        };
        let revert = match self.commit {
            Some(_) if !self.unmerged => "Revert the commit's change",
            _ => "Find the migration or pipeline change behind it. Revert that",
        };
        let (summary, next_step) = match self.nature() {
            Nature::Deleted => (
                format!("{quoted} has been deleted from DataHub, and live models still depend on it."),
                format!(
                    "Check whether the table still exists. If it does, repair its ingestion. If it was dropped, restore it, \
                     or move the models to its replacement and run {accept}."
                ),
            ),
            Nature::ColumnsAdded(_) => (
                format!(
                    "{quoted} has changed: {}. That breaks only a reader that takes columns by \
                     position or insists on the exact type.",
                    headline(code)
                ),
                "Nothing, unless a model is such a reader. This incident closes itself after a day.".to_owned(),
            ),
            _ => (
                format!(
                    "{quoted} no longer has the schema that its models were built on: {}. \
                     Features that read from there may now be null or wrong, with no error.",
                    headline(code)
                ),
                format!(
                    "{revert}, and this incident closes itself; or update the features and models, then run {accept}."
                ),
            ),
        };
        let mut details: Vec<_> = self
            .changes
            .iter()
            .take(CHANGES_LISTED)
            .map(|change| change.describe(code))
            .collect();
        match self.changes.len().saturating_add(omitted) {
            1 => details.clear(),
            all if all > CHANGES_LISTED => {
                details.push(format!("and {} more", all - CHANGES_LISTED))
            }
            _ => {}
        }
        details.extend(self.commit.iter().map(
            |Commit {
                 repository,
                 id,
                 place,
             }| {
                let commit = format!(
                    "commit {} of {}, in {}",
                    code(id),
                    code(repository),
                    code(place)
                );
                match self.unmerged {
                    true => format!("perhaps made by {commit}, which is not known to be merged"),
                    false => format!("made by {commit}"),
                }
            },
        ));
        let title = if self.deleted {
            format!("{name} was deleted")
        } else {
            format!("{name}: {}", headline(str::to_owned))
        };
        Story {
            title,
            summary,
            details,
            next_step,
        }
    }
}
