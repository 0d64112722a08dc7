//! Steps one check's incident: finds the verdict and the circumstances, and turns the effect into
//! a write.

use dataforge_domain::{Kind, Lineage, Urn, time::DAY};
use jiff::{SignedDuration, Timestamp};

use super::{
    block::EvidenceBlock,
    compose::IncidentWrite,
    coverage::{Coverage, ends_at_deleted_table, sees_all_of},
    draft::Draft,
    index::{CheckIncidents, TrackedIncident, episode_urn},
    lifecycle::{Circumstances, Effect, HoldReason, IncidentState, Verdict, step},
    same_fault::{is_same_fault, shows_exactly},
    watcher::{Authority, Watcher},
};
use crate::{
    CheckKey, Finding, History, Outcome, Outcomes, ResolveReason, Severity, alert::Alert,
    plugin::Registry,
};

/// From its third incident in quick succession, a check counts as flapping.
const FLAPPING_RECURRENCES: u32 = 2;
/// A fault that returns within this long of its resolution is a recurrence, and a flapping check
/// must pass for this long to be resolved.
const STEADY: SignedDuration = SignedDuration::from_hours(6);

/// What to do about one check, or why nothing is done.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub writes: Vec<IncidentWrite>,
    pub held: Option<HoldReason>,
    /// The write is this process's cue to tell its people.
    pub announces: bool,
}

/// One check in one pass.
pub struct Situation<'a> {
    pub key: &'a CheckKey,
    /// `None` when the pass did not run the check.
    pub outcome: Option<&'a Outcome>,
    /// Of every check of the pass.
    pub outcomes: &'a Outcomes,
    /// A digest of the settings that it ran with.
    pub rule: Option<&'a str>,
    pub alert: Option<&'a Alert>,
    /// When it was repaired, if its symptoms are still catching up.
    pub repaired_at: Option<Timestamp>,
    /// The open incident of its cause.
    pub cause_incident: Option<Urn>,
    pub history: Option<&'a History>,
    pub no_raise: Option<HoldReason>,
    /// Since when no watched model is known to have reached the entity, if the pass can tell.
    pub unreached_since: Option<Timestamp>,
    pub coverage: &'a Coverage,
    pub lineage: &'a Lineage,
    pub takes_models: bool,
    pub watcher: &'a Watcher,
    pub registry: &'a Registry,
    pub now: Timestamp,
}

/// Also notes in `incidents` what only the passing of time can show.
pub fn plan(situation: &Situation, incidents: &mut CheckIncidents) -> Plan {
    let now = situation.now;
    let unreached = &mut incidents.stored.unreached_since;
    unreached.take_if(|since| situation.outcome.is_some() || *since > now);
    *unreached = unreached.or(situation.unreached_since);
    let is_abandoned = situation
        .unreached_since
        .and(*unreached)
        .is_some_and(|since| now >= since + DAY);

    let authority = situation.authority(incidents);
    let (verdict, note) = match (situation.alert, situation.outcome) {
        (
            Some(Alert {
                caused_by: Some(_), ..
            }),
            _,
        ) => (Verdict::Symptom, ""),
        (Some(_), _) => (Verdict::Failing, ""),
        (None, _) if situation.repaired_at.is_some() => (Verdict::Repaired, ""),
        (None, Some(Outcome::Clear(reason, note))) => (Verdict::Clear(*reason), note.as_str()),
        (None, None) if is_abandoned && authority == Authority::Owner => (
            Verdict::Clear(ResolveReason::Unreached),
            "no watched model has reached it for a day",
        ),
        (None, _) => (Verdict::Unknown, ""),
    };
    let mut plan = situation.step(verdict, note, authority, incidents);
    if let Some(until) = situation.alert.and_then(|alert| alert.catch_up_by) {
        plan.held.get_or_insert(HoldReason::CatchingUp(until));
    }
    if let Some(open) = incidents.open().filter(|_| incidents.unreadable.is_none()) {
        let duplicates = incidents
            .earlier
            .iter()
            .filter(|other| other.incident.active);
        plan.writes
            .extend(duplicates.map(|duplicate| IncidentWrite {
                resolution: Some((
                    ResolveReason::Duplicate,
                    format!("it duplicates {}", open.incident.urn),
                )),
                ..IncidentWrite::to(&duplicate.incident)
            }));
    }
    plan
}

/// For a person who has just accepted the check's present data. `situation` is from before that.
pub fn plan_acceptance(situation: &Situation, incidents: &mut CheckIncidents) -> Plan {
    let note = "the change was accepted with `dataforge accept`";
    // An accepted deletion passes while it hides column changes, and those are accepted only now.
    // So its incident must say so, even if a pass has seen the check pass since it was closed.
    let passes_as_accepted = situation
        .outcome
        .is_some_and(|outcome| outcome.is_clear(ResolveReason::Accepted));
    let shown = incidents.latest.as_ref().map(TrackedIncident::state);
    if passes_as_accepted && shown == Some(IncidentState::Accepted) {
        incidents.stored.settled = false;
    }
    // If a person has resolved it as needing no action, that is why its check passes.
    let was_accepted = incidents.state(situation.now) == IncidentState::Accepted;
    let mut plan = situation.step(
        Verdict::AcceptedByPerson,
        note,
        Authority::SameRule,
        incidents,
    );
    // If the data has been repaired, no other state must take the incident's change as accepted.
    if let Some(Outcome::Clear(ResolveReason::Healthy, note)) = situation.outcome
        && !was_accepted
    {
        for write in &mut plan.writes {
            write.resolution = Some((ResolveReason::Healthy, note.clone()));
        }
    }
    plan
}

impl Situation<'_> {
    /// Of two watchers with different rules, the one that finds the fault sooner or worse keeps it.
    fn authority(&self, incidents: &CheckIncidents) -> Authority {
        let authority = incidents.authority(self.watcher, self.rule);
        let is_stricter = self
            .alert
            .zip(incidents.block())
            .is_some_and(|(alert, block)| {
                let Finding {
                    since, severity, ..
                } = alert.finding;
                let is_equal = block
                    .watcher
                    .as_ref()
                    .is_some_and(|mark| self.watcher.is_equal_of(mark));
                is_equal
                    && block.repaired_at.is_none()
                    && (since < block.since || (since == block.since && severity > block.severity))
            });
        if authority == Authority::Other && is_stricter && incidents.open().is_some() {
            Authority::Owner
        } else {
            authority
        }
    }

    fn step(
        &self,
        verdict: Verdict,
        note: &str,
        authority: Authority,
        incidents: &mut CheckIncidents,
    ) -> Plan {
        let state = incidents.state(self.now);
        let open = incidents.open();
        let needs_draft = open.is_some() || verdict != Verdict::Symptom;
        let mut draft = self
            .alert
            .filter(|_| needs_draft)
            .map(|alert| self.draft(alert, authority, incidents));
        let is_quiet = matches!(self.no_raise, Some(HoldReason::Silenced(_)));
        let untold = draft
            .as_ref()
            .filter(|draft| draft.block.severity > Severity::Info && !is_quiet);
        let untold = untold.and_then(|draft| self.watcher.untold(draft.block.watcher.as_ref()?));
        let known = open.and_then(|open| open.block.as_ref());
        let given = Circumstances {
            authority,
            is_failing: self.alert.is_some(),
            is_same_fault: self.alert.zip(incidents.latest.as_ref()).is_some_and(
                |(alert, latest)| {
                    is_same_fault(&alert.finding, latest, authority)
                        && (verdict != Verdict::AcceptedByPerson
                            || shows_exactly(latest, &alert.finding))
                },
            ),
            has_news: untold.is_some()
                || draft
                    .as_ref()
                    .zip(open)
                    .is_some_and(|(draft, open)| self.is_news(draft, open)),
            must_announce: untold.is_some(),
            can_fold: self.cause_incident.is_some()
                && !open.is_some_and(TrackedIncident::was_reopened),
            no_raise: self.no_raise.clone(),
            unsteady_until: known.and_then(|block| self.unsteady_until(block)),
        };

        let (_, effect) = step(state, verdict, &given);
        let existing = || {
            incidents
                .latest
                .as_ref()
                .map(|latest| IncidentWrite::to(&latest.incident))
        };
        let next = || {
            Some(IncidentWrite::creating(episode_urn(
                self.key,
                incidents.stored.episode + 1,
            )))
        };
        let accepted = Some((ResolveReason::Accepted, note.to_owned()));
        let announces = matches!(
            effect,
            Effect::Raise | Effect::Update | Effect::NoteAnnounced
        );
        let taken_by = incidents
            .mark()
            .filter(|mark| self.watcher.outranks(mark))
            .map(|mark| self.watcher.mark(self.rule.unwrap_or_default(), Some(mark)));
        let write = match effect {
            Effect::Nothing => None,
            Effect::Hold(reason) => {
                return Plan {
                    held: Some(reason),
                    ..Plan::default()
                };
            }
            Effect::Settle => {
                incidents.remember(authority);
                incidents.stored.settled = true;
                None
            }
            Effect::Raise => next().map(|write| IncidentWrite { draft, ..write }),
            Effect::RecordAccepted => next().map(|write| IncidentWrite {
                draft,
                resolution: accepted,
                ..write
            }),
            Effect::Update => existing().map(|write| IncidentWrite { draft, ..write }),
            Effect::NoteAnnounced => existing(),
            Effect::NoteAccepted => existing().map(|write| IncidentWrite {
                resolution: accepted,
                ..write
            }),
            Effect::NoteRepaired => existing().map(|write| IncidentWrite {
                repaired_at: self.repaired_at,
                draft: open
                    .and_then(|open| Draft::of_incident(open, self.registry))
                    .map(Box::new),
                ..write
            }),
            Effect::Resolve(reason) => existing().map(|write| match &self.cause_incident {
                Some(cause) if verdict == Verdict::Symptom => IncidentWrite {
                    caused_by: self.alert.and_then(|alert| alert.caused_by.clone()),
                    resolution: Some((
                        reason,
                        format!("it is a symptom of {cause}, which now stands for it"),
                    )),
                    taken_by,
                    ..write
                },
                // Other states learn what was accepted from the evidence, so that must be current.
                _ => IncidentWrite {
                    draft: draft.take().filter(|_| given.has_news),
                    resolution: Some((reason, note.to_owned())),
                    taken_by,
                    ..write
                },
            }),
        };
        let announced = untold.filter(|_| announces);
        Plan {
            announces: announced.is_some()
                || (announces && !matches!(state, IncidentState::Open | IncidentState::Recovering)),
            writes: Vec::from_iter(write.map(|write| IncidentWrite { announced, ..write })),
            held: None,
        }
    }

    fn draft(&self, alert: &Alert, authority: Authority, incidents: &CheckIncidents) -> Box<Draft> {
        let open = incidents.open();
        let known = open.and_then(|open| open.block.as_ref());
        let is_owner = authority == Authority::Owner;
        let listed = known.into_iter().flat_map(|block| &block.affected_models);
        let attached = open.into_iter().flat_map(|open| &open.incident.entities);
        let named = listed.chain(attached.filter(|entity| entity.kind() == Kind::Model));
        let is_cut_off = |model| ends_at_deleted_table(self.lineage, model);
        // A state that has not seen the lineage before cannot tell a removal from a flicker.
        let may_remove = is_owner && (incidents.was_ours() || named.clone().any(is_cut_off));
        let unseen = named.filter(|model| !(may_remove && self.coverage.settles(model)));
        let mut draft = Draft::new(self.key, alert, unseen);
        draft.attach_only_shared_models(self.lineage, self.takes_models);

        let mark = known.and_then(|block| block.watcher.as_ref());
        draft.block.watcher = match open.is_none() || is_owner {
            true => Some(self.watcher.mark(self.rule.unwrap_or_default(), mark)),
            false => mark.cloned(),
        };
        match open.zip(known) {
            Some((open, known)) => {
                let may_replace = may_remove
                    || (is_owner && sees_all_of(known, alert, self.lineage, self.outcomes));
                if !(may_replace && self.coverage.settles_all_of(known)) {
                    draft.keep_what_was_not_seen(known, &open.incident);
                }
                draft.block.recurrences = known.recurrences;
                draft.block.reopened = open.was_reopened();
                // An incident from before there were marks gets one with its next news.
                if let Some(own) = draft.block.watcher.as_mut().filter(|_| mark.is_none()) {
                    own.announced.extend(self.watcher.audience.clone());
                }
            }
            None => {
                let recent = incidents
                    .latest
                    .as_ref()
                    .filter(|latest| self.now < latest.incident.status_changed + STEADY);
                let recovered = recent.and_then(|latest| latest.block.as_ref());
                let recovered =
                    recovered.filter(|block| block.resolution == Some(ResolveReason::Healthy));
                draft.block.recurrences = recovered.map_or(0, |block| block.recurrences + 1);
            }
        }
        draft.name_models(self.lineage, known);
        Box::new(draft)
    }

    fn is_news(&self, draft: &Draft, open: &TrackedIncident) -> bool {
        let Some(known) = &open.block else {
            return true;
        };
        // Remembered lineage has no columns, so it may misjudge how bad the same fault is.
        let is_flickering = draft
            .block
            .affected_models
            .iter()
            .any(|model| self.coverage.flickering.contains(model));
        let is_unchanged = is_flickering
            && open.state() == IncidentState::Open
            && draft.has_fault_of(known)
            && draft.block.affected_model_count <= known.affected_model_count;
        !is_unchanged && draft.is_news(known, &open.incident)
    }

    fn unsteady_until(&self, block: &EvidenceBlock) -> Option<Timestamp> {
        let until = self.history.and_then(History::ok_since).unwrap_or(self.now) + STEADY;
        (block.recurrences >= FLAPPING_RECURRENCES && self.now < until).then_some(until)
    }
}
