//! Plans the writes that bring DataHub's incidents into line with what the checks found.
//!
//! Only a check that ran and passed resolves an incident, and only news is written.

use std::collections::BTreeSet;

use dataforge_domain::{
    Kind, Urn,
    time::{self, DAY},
};
use jiff::{SignedDuration, Timestamp};

use super::{
    compose::Draft,
    ledger::{Entry, Tracked, episode_urn},
    record::Record,
};
use crate::{
    Case, CheckKey, Clearance, Evidence, History, Outcome,
    distribution::{Identity, Origin},
};

/// From its third incident in quick succession, a check counts as flapping.
const FLAPPING_RECURRENCES: u32 = 2;
/// A fault that returns within this long of its resolution is a recurrence, and a flapping check
/// must pass for this long to be resolved.
const STEADY: SignedDuration = SignedDuration::from_hours(6);
/// How long the search index is given to show an incident that `raiseIncident` may have made.
const INDEX_WAIT: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug)]
pub enum Action {
    Raise(Urn, Box<Draft>),
    Update(Urn, Box<Draft>),
    Resolve(Urn, Clearance, String),
    /// Notes in an incident that a person has resolved that its change was accepted afterwards.
    NoteAccepted(Urn),
}

/// What to do about one check, or why a fault gets no incident now.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub held: Option<String>,
}

/// How much of the catalog a pass has seen.
pub struct Coverage {
    /// No selector or `--model` left any model out.
    pub is_whole: bool,
    /// Models whose lineage could not all be read.
    pub partly_read: BTreeSet<Urn>,
}

pub struct Situation<'a> {
    pub key: &'a CheckKey,
    /// `None` when the pass did not reach the entity.
    pub outcome: Option<&'a Outcome>,
    pub case: Option<&'a Case>,
    pub history: Option<&'a History>,
    /// Why a person has asked to hear nothing of it.
    pub silenced: Option<&'a str>,
    /// The pass has shown that no watched model reaches the entity.
    pub is_unreached: bool,
    pub coverage: &'a Coverage,
    pub now: Timestamp,
}

impl Coverage {
    /// Whether this pass can tell that a model no longer depends on something.
    fn settles(&self, model: &Urn) -> bool {
        self.is_whole && !self.partly_read.contains(model)
    }

    pub fn is_complete(&self) -> bool {
        self.is_whole && self.partly_read.is_empty()
    }

    /// Whether this pass has read all that lies between an incident and its models.
    fn settles_all_of(&self, record: &Record) -> bool {
        let lists_all = record.affected_models.len() == record.affected_model_count;
        self.is_complete()
            || (lists_all
                && record
                    .affected_models
                    .iter()
                    .all(|model| self.settles(model)))
    }
}

/// Also notes in the entry's memo what only the passing of time can show.
pub fn reconcile(situation: &Situation, entry: &mut Entry) -> Plan {
    if let Some(reason) = &entry.blocked {
        return Plan::hold(reason.clone());
    }
    entry
        .memo
        .unreached_since
        .take_if(|since| situation.outcome.is_some() || *since > situation.now);
    let mut plan = match (situation.outcome, situation.case) {
        (_, Some(case)) => match entry.open() {
            Some(open) => update(situation, case, open),
            None => raise(situation, case, entry),
        },
        (Some(Outcome::Clear(clearance, note)), _) => resolve(situation, *clearance, note, entry),
        (None, _)
            if situation.is_unreached
                && situation.now
                    >= *entry.memo.unreached_since.get_or_insert(situation.now) + DAY =>
        {
            resolve(
                situation,
                Clearance::Unreached,
                "no watched model has reached it for a day",
                entry,
            )
        }
        _ => Plan::default(),
    };
    if let Some(open) = entry.open() {
        let note = format!("it duplicates {}", open.incident.urn);
        plan.actions.extend(
            entry
                .duplicates
                .iter()
                .map(|urn| Action::Resolve(urn.clone(), Clearance::Duplicate, note.clone())),
        );
    }
    plan
}

/// Drift from data that was first seen after a resolution, as when the state was lost, is another fault.
fn began_after(case: &Case, resolved: &Tracked) -> bool {
    let Evidence::Distribution(evidence) = &case.finding.evidence else {
        return false;
    };
    let Identity {
        origin, recorded, ..
    } = evidence.baseline;
    origin == Origin::FirstSeen
        && (resolved.incident.status_changed..case.finding.since).contains(&recorded)
}

fn raise(situation: &Situation, case: &Case, entry: &Entry) -> Plan {
    let now = situation.now;
    let fault = case.finding.evidence.testimony().fault();
    let dismissed = entry
        .latest
        .as_ref()
        .filter(|it| !entry.is_settled() && !began_after(case, it));
    let covers = |record: &Record| record.covers(&fault);
    if case.caused_by.is_some() {
        return Plan::default();
    }
    // With its evidence gone, only its start can show that it was about this fault.
    if dismissed.is_some_and(|it| {
        it.record
            .as_ref()
            .map_or(case.finding.since <= it.incident.status_changed, covers)
    }) {
        return Plan::hold("a person resolved its incident");
    }
    if let Some(reason) = situation.silenced {
        return Plan::hold(reason);
    }
    if let Some(until) = situation
        .history
        .and_then(|history| history.catching_up_until)
        .filter(|until| now < *until)
    {
        return Plan::hold(format!(
            "its cause has recovered, and its next load is due by {}",
            time::instant(until)
        ));
    }
    if entry
        .memo
        .raising_since
        .is_some_and(|since| now.duration_since(since).abs() < INDEX_WAIT)
    {
        return Plan::hold(
            "an incident may have been raised already; waiting for DataHub's index to show it",
        );
    }
    let recent = entry
        .latest
        .as_ref()
        .filter(|tracked| now < tracked.incident.status_changed + STEADY);
    let recovered = recent
        .and_then(|tracked| tracked.record.as_ref())
        .filter(|record| record.resolution == Some(Clearance::Healthy));
    let mut draft = Draft::new(situation.key, case, []);
    draft.record.recurrences = recovered.map_or(0, |record| record.recurrences + 1);
    Plan::of(Action::Raise(
        episode_urn(situation.key, entry.memo.episode + 1),
        Box::new(draft),
    ))
}

fn update(situation: &Situation, case: &Case, open: &Tracked) -> Plan {
    let coverage = situation.coverage;
    let listed = open
        .record
        .iter()
        .flat_map(|record| &record.affected_models);
    let attached = open
        .incident
        .entities
        .iter()
        .filter(|entity| entity.kind() == Kind::Model);
    let mut draft = Draft::new(
        situation.key,
        case,
        listed
            .chain(attached)
            .filter(|model| !coverage.settles(model)),
    );
    if let Some(known) = &open.record {
        if !coverage.settles_all_of(known) {
            draft.keep_what_was_not_seen(known, &open.incident);
        }
        draft.record.recurrences = known.recurrences;
        if !draft.is_news(known) {
            return Plan::default();
        }
    }
    Plan::of(Action::Update(open.incident.urn.clone(), Box::new(draft)))
}

fn resolve(situation: &Situation, clearance: Clearance, note: &str, entry: &mut Entry) -> Plan {
    let Some(open) = entry.open() else {
        entry.memo.settled = true;
        entry.memo.incident = entry
            .latest
            .as_ref()
            .map(|tracked| tracked.incident.urn.clone())
            .or(entry.memo.incident.take());
        return Plan::default();
    };
    if open.was_cleared() {
        return Plan::hold("a person reopened its incident");
    }
    let is_flapping = open
        .record
        .as_ref()
        .is_some_and(|record| record.recurrences >= FLAPPING_RECURRENCES);
    let steady_from = situation
        .history
        .and_then(History::ok_since)
        .unwrap_or(situation.now)
        + STEADY;
    if is_flapping && clearance == Clearance::Healthy && situation.now < steady_from {
        return Plan::hold(format!(
            "it has been flapping, so its incident stays open until {}",
            time::instant(steady_from)
        ));
    }
    Plan::of(Action::Resolve(
        open.incident.urn.clone(),
        clearance,
        note.to_owned(),
    ))
}

impl Plan {
    fn of(action: Action) -> Self {
        Self {
            actions: vec![action],
            held: None,
        }
    }

    pub fn hold(reason: impl Into<String>) -> Self {
        Self {
            actions: Vec::new(),
            held: Some(reason.into()),
        }
    }
}
