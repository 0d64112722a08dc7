//! Judges one document against its records.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    fmt,
};

use dataforge_domain::{
    Change, Overlay, Schema, Urn,
    schema::{self, Platform},
    text,
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Difference, Fingerprint, Present, Record, Relation, Renames, Repair, Scope, What, difference,
    feeds,
    hop::family,
    mentions::Text,
    repair::{self, Context},
};

/// If the catalog still lacks a change this long after a document was verified with it, the change
/// is taken to have been withdrawn.
const INGESTION_AWAITED: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fresh,
    Stale,
    Unverified,
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub renames: Renames,
    /// Kinds of change that make nothing stale.
    pub ignore: Vec<String>,
    /// The changes of the commits that are being checked.
    pub overlay: Overlay,
    pub now: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why it is not fresh.
    pub reason: Option<String>,
    pub changes: Vec<Difference>,
    pub repair: Repair,
    /// The digest of the present fingerprint.
    pub fingerprint: Option<String>,
    /// Whether the certain edits answer every change, so that the edited text can be verified
    /// unread.
    pub is_repairable: bool,
    /// Entities that do not yet show the commits that it was verified with.
    pub awaiting_ingestion: BTreeSet<Urn>,
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Fresh, Self::Stale, Self::Unverified, Self::Unknown];
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Judgement {
    pub fn of(verdict: Verdict, reason: impl Into<String>) -> Self {
        Self {
            verdict,
            reason: Some(reason.into()),
            ..Self::fresh()
        }
    }

    fn fresh() -> Self {
        Self {
            verdict: Verdict::Fresh,
            reason: None,
            changes: Vec::new(),
            repair: Repair::default(),
            fingerprint: None,
            is_repairable: false,
            awaiting_ingestion: BTreeSet::new(),
        }
    }
}

/// `scope` is what the document is about now, which may be more or less than its records cover.
pub fn judge(
    present: &Present,
    scope: &Scope,
    records: &[Record],
    text: &str,
    rules: &Rules,
) -> Judgement {
    try_judge(present, scope, records, text, rules)
        .unwrap_or_else(|reason| Judgement::of(Verdict::Unknown, reason))
}

fn try_judge(
    present: &Present,
    scope: &Scope,
    records: &[Record],
    text: &str,
    rules: &Rules,
) -> Result<Judgement, String> {
    let now = present.without_feeds(scope)?;
    let recorded: HashSet<_> = records
        .iter()
        .flat_map(|record| record.fingerprint.scope.named())
        .collect();
    let unrecorded: Vec<_> = scope
        .named()
        .filter(|urn| !recorded.contains(urn))
        .collect();
    if let Some(missing) = unrecorded.iter().find(|urn| now.states[**urn].gone) {
        return Err(format!("the catalog has no {missing}"));
    }
    let text = LazyCell::new(|| Text::new(text));
    let mut changes = Vec::new();
    let mut awaiting_ingestion = BTreeSet::new();
    for record in records {
        let awaited = awaited(record, &now, rules);
        changes.extend(changes_since(
            &record.fingerprint,
            &now,
            &awaited,
            present,
            rules,
            &|column| text.names(column),
        )?);
        awaiting_ingestion.extend(awaited);
    }
    share_certainty(&mut changes, present);
    let mut seen = HashSet::new();
    changes.retain(|change| {
        !rules.ignore.iter().any(|kind| kind == change.kind)
            && seen.insert((change.entity.clone(), change.reason.clone()))
    });
    let judgement = match (changes.is_empty(), unrecorded.is_empty()) {
        (true, true) => Judgement::fresh(),
        (true, false) if records.is_empty() => {
            Judgement::of(Verdict::Unverified, "it has never been verified")
        }
        (true, false) => {
            let names = text::list(unrecorded.iter().map(|urn| text::code(&urn.name())), 5);
            Judgement::of(
                Verdict::Unverified,
                format!("it has not been verified against {names}"),
            )
        }
        (false, _) => {
            let repair = repair::plan(
                &Context {
                    present,
                    scope,
                    confirmed: &rules.renames.confirmed,
                    text: &text,
                },
                &changes,
            );
            let is_repairable = unrecorded.is_empty()
                && changes.iter().all(|change| change.kind == "rename")
                && repair.edits.iter().all(|edit| edit.certain);
            let more = Some(changes.len() - 1).filter(|more| *more > 0);
            let more = more
                .map(|more| format!(" (and {})", text::count(more, "more change")))
                .unwrap_or_default();
            let stale = Judgement::of(Verdict::Stale, format!("{}{more}", changes[0].reason));
            Judgement {
                changes,
                repair,
                is_repairable,
                ..stale
            }
        }
    };
    Ok(Judgement {
        fingerprint: Some(now.digest()),
        awaiting_ingestion,
        ..judgement
    })
}

/// The entities whose committed changes the record holds, and that ingestion may yet bring.
fn awaited(record: &Record, now: &Fingerprint, rules: &Rules) -> BTreeSet<Urn> {
    let is_recent = rules.now.duration_since(record.verified) < INGESTION_AWAITED;
    let unchanged = record.fingerprint.behind.iter().filter(|(urn, old)| {
        let (Some(current), Some(verified)) =
            (now.states.get(*urn), record.fingerprint.states.get(*urn))
        else {
            return false;
        };
        let current = current.schema();
        is_recent
            && schema::diff(Platform::of(urn), &old.schema(), &current).is_empty()
            && !is_reverted(urn, &verified.schema(), &current, rules)
    });
    unchanged.map(|(urn, _)| urn.clone()).collect()
}

/// Whether a later commit takes back some of what is awaited, so that it will never be ingested.
fn is_reverted(urn: &Urn, verified: &Schema, current: &Schema, rules: &Rules) -> bool {
    let is_awaited = |column: &str| verified.has(column) && !current.has(column);
    let reverts = |change: &Change| match change {
        Change::Added { column, .. } => current.has(column) && !verified.has(column),
        Change::Removed { column, .. } | Change::Renamed { column, .. } => is_awaited(column),
        Change::Retyped { .. } => false,
    };
    // Of the merged renames to or from a name, the latest says whether the column still has it.
    let mut lost_names = HashSet::new();
    for rename in rules.renames.committed.get(urn).into_iter().flatten() {
        lost_names.remove(&rename.to.to_lowercase());
        lost_names.insert(rename.from.to_lowercase());
    }
    rules.overlay.get(urn).into_iter().flatten().any(reverts)
        || lost_names.iter().any(|name| is_awaited(name))
}

/// Siblings are one table, and often only one of them has the descriptions that make a rename
/// certain.
fn share_certainty(changes: &mut [Difference], present: &Present) {
    let mut certain = HashSet::new();
    for change in &*changes {
        if let Some(Change::Renamed {
            column,
            to,
            certain: true,
            ..
        }) = change.column_change()
        {
            let twins = family(&change.entity, &present.lineage.snapshots).into_iter();
            certain
                .extend(twins.map(|twin| (twin.clone(), column.to_lowercase(), to.to_lowercase())));
        }
    }
    for change in changes {
        if let Some(Change::Renamed {
            column,
            to,
            data_type,
            certain: false,
        }) = change.column_change().cloned()
            && certain.contains(&(
                change.entity.clone(),
                column.to_lowercase(),
                to.to_lowercase(),
            ))
        {
            *change = Difference::new(
                &change.entity,
                What::Column(Change::Renamed {
                    column,
                    to,
                    data_type,
                    certain: true,
                }),
            );
        }
    }
}

/// An entity that only one fingerprint covers is skipped: it shows as an added or removed
/// dependency of another.
fn changes_since(
    then: &Fingerprint,
    now: &Fingerprint,
    awaited: &BTreeSet<Urn>,
    present: &Present,
    rules: &Rules,
    is_named: &dyn Fn(&str) -> bool,
) -> Result<Vec<Difference>, String> {
    let feeds_now = LazyCell::new(|| present.feeds(&now.scope));
    let mut changes = Vec::new();
    for (urn, before) in &then.states {
        let Some(after) = now
            .states
            .get(urn)
            .filter(|after| after.id() != before.id())
        else {
            continue;
        };
        let column_matters = |column: &str| {
            then.feeds
                .get(urn)
                .is_none_or(|feeding| feeds::includes(feeding, column))
                || is_named(column)
                || feeds_now
                    .get(urn)
                    .is_some_and(|feeding| feeds::includes(feeding, column))
        };
        let matters = |what: &What| match what {
            What::Column(_) if awaited.contains(urn) => false,
            What::Column(Change::Renamed { column, to, .. }) => {
                column_matters(column) || column_matters(to)
            }
            What::Column(change) => column_matters(change.column()),
            // What else an upstream job writes says nothing about this entity.
            What::DependencyAdded {
                relation: Relation::Output,
                ..
            }
            | What::DependencyRemoved {
                relation: Relation::Output,
                ..
            } => now
                .scope
                .named()
                .any(|named| named == urn || urn.flow().as_ref() == Some(named)),
            _ => true,
        };
        let found = difference::between(before, after, &rules.renames)?;
        changes.extend(
            found
                .into_iter()
                .filter(matters)
                .map(|what| Difference::new(urn, what)),
        );
    }
    Ok(changes)
}
