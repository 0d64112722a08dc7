//! The life of one check's incident, as a state machine.

use std::fmt;

use dataforge_domain::time::instant;
use jiff::Timestamp;

use super::watcher::Authority;
use crate::ResolveReason;

/// Where a check's latest incident stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IncidentState {
    /// The check has never had one.
    None,
    /// It could not be read, or a later release wrote it. It is left alone.
    Unreadable,
    /// A write that may have created one had no clear outcome, and cannot safely be repeated.
    Raising,
    Open,
    /// Open, although its check passes again: its symptoms have yet to catch up.
    Recovering,
    /// dataforge resolved it, and a person opened it again.
    Reopened,
    /// A person resolved it, and the check has not passed since.
    Dismissed,
    /// The same, as needing no action. That accepts its change as the baseline.
    Accepted,
    /// It is closed and its fault is over. A new fault gets a new incident.
    Resolved,
}

/// What a pass, or a person, has concluded about the check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Failing,
    /// Failing, and another fault explains it.
    Symptom,
    /// It passes, but its symptoms have yet to catch up.
    Repaired,
    /// It passes, does not apply, or is no longer needed.
    Clear(ResolveReason),
    /// It could not run, or the pass did not reach it.
    Unknown,
    /// A person has just made the present data the baseline.
    AcceptedByPerson,
}

/// Whatever else a step depends on.
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    pub authority: Authority,
    /// The check has a finding.
    pub is_failing: bool,
    /// The finding has no part that the latest incident lacked.
    pub is_same_fault: bool,
    /// The open incident says something other than it should.
    pub has_news: bool,
    /// This process must tell its people of the open incident, and note that there.
    pub must_announce: bool,
    /// The symptom's cause has an open incident, and no person has reopened the symptom's own.
    pub can_fold: bool,
    /// Why no incident may be raised now.
    pub no_raise: Option<HoldReason>,
    /// The check has been flapping, and must go on passing until then.
    pub unsteady_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    /// Nothing is written, although a person might expect it.
    Hold(HoldReason),
    Raise,
    Update,
    /// Note in another watcher's incident that this one has announced it.
    NoteAnnounced,
    NoteRepaired,
    Resolve(ResolveReason),
    /// Note in an incident that a person has resolved that its change was accepted afterwards.
    NoteAccepted,
    /// Create an incident that is already resolved, so that other states learn of the acceptance.
    RecordAccepted,
    /// Remember that the fault of an incident that a person has resolved is over.
    Settle,
}

/// Why a fault has no open incident, or a check that passes still has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldReason {
    Unreadable,
    MayExist,
    Dismissed,
    Reopened,
    /// The process that is on call has resolved it as healthy since this scan's fault began.
    Overruled,
    /// That process is better placed to judge the fault, and has until then to raise it.
    WatchersTurn(Timestamp),
    /// An open incident of that process lists it as a symptom.
    WatchersSymptom,
    /// Until when, and why.
    Silenced(String),
    /// The server takes no incident on a model, and there is no dataset to put it on.
    NoPlace,
    /// A check that may explain it is still being read.
    CauseUnread,
    /// An incident that may explain it could not be read.
    CauseUnreadable,
    CatchingUp(Timestamp),
    WaitingForSymptoms,
    Flapping(Timestamp),
}

impl IncidentState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Recovering | Self::Reopened)
    }
}

/// The effect of a verdict, and the state once that effect has been applied.
pub fn step(
    state: IncidentState,
    verdict: Verdict,
    given: &Circumstances,
) -> (IncidentState, Effect) {
    use IncidentState::{
        Accepted, Dismissed, None, Open, Raising, Recovering, Reopened, Resolved, Unreadable,
    };
    use Verdict::{AcceptedByPerson, Clear, Failing, Repaired, Symptom, Unknown};

    let stay = |effect| (state, effect);
    let hold = |reason| (state, Effect::Hold(reason));
    let resolve = |reason| (Resolved, Effect::Resolve(reason));
    let raise = || given.no_raise.clone().map_or((Open, Effect::Raise), hold);
    let update = || match given.authority {
        Authority::Other if given.must_announce => stay(Effect::NoteAnnounced),
        Authority::Other => stay(Effect::Nothing),
        Authority::Owner | Authority::SameRule if given.has_news => (Open, Effect::Update),
        Authority::Owner | Authority::SameRule => stay(Effect::Nothing),
    };
    let record_acceptance = || match given.is_failing {
        true => (Resolved, Effect::RecordAccepted),
        false => stay(Effect::Nothing),
    };

    match (state, verdict) {
        (Unreadable, Failing | Symptom | Repaired | Clear(_) | Unknown | AcceptedByPerson) => {
            hold(HoldReason::Unreadable)
        }
        (
            None | Raising | Open | Recovering | Reopened | Dismissed | Accepted | Resolved,
            Unknown,
        ) => stay(Effect::Nothing),

        (None | Resolved, Failing) => raise(),
        (Raising, Failing | AcceptedByPerson) => hold(HoldReason::MayExist),
        (Dismissed | Accepted, Failing) if given.is_same_fault => hold(HoldReason::Dismissed),
        (Dismissed | Accepted, Failing) => raise(),
        (Open | Recovering | Reopened, Failing) => update(),

        (None | Raising | Dismissed | Accepted | Resolved, Symptom) => stay(Effect::Nothing),
        (Open | Recovering, Symptom) if given.can_fold && given.authority == Authority::Owner => {
            resolve(ResolveReason::Duplicate)
        }
        (Open | Recovering | Reopened, Symptom) => update(),

        (None | Raising | Resolved, Repaired | Clear(_)) => stay(Effect::Nothing),
        (Dismissed | Accepted, Repaired | Clear(_)) if given.authority == Authority::Other => {
            stay(Effect::Nothing)
        }
        (Dismissed | Accepted, Repaired | Clear(_)) => (Resolved, Effect::Settle),
        (Reopened, Repaired | Clear(_)) => hold(HoldReason::Reopened),
        // Only the watcher knows when it was repaired, and the symptoms' time counts from then.
        (Open, Repaired) if given.authority == Authority::Other => {
            hold(HoldReason::WaitingForSymptoms)
        }
        (Open, Repaired) => (Recovering, Effect::NoteRepaired),
        (Recovering, Repaired) => hold(HoldReason::WaitingForSymptoms),
        (Open | Recovering, Clear(ResolveReason::Healthy))
            if let Some(until) = given.unsteady_until =>
        {
            hold(HoldReason::Flapping(until))
        }
        (Open | Recovering, Clear(reason)) => resolve(reason),

        (Open | Recovering | Reopened, AcceptedByPerson) => resolve(ResolveReason::Accepted),
        (Dismissed | Accepted, AcceptedByPerson) if given.is_same_fault || !given.is_failing => {
            (Resolved, Effect::NoteAccepted)
        }
        (None | Dismissed | Accepted | Resolved, AcceptedByPerson) => record_acceptance(),
    }
}

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&match self {
            Self::Unreadable => "its incident could not be read".to_owned(),
            Self::MayExist => {
                "an incident may have been raised already; waiting for DataHub's index to show it"
                    .to_owned()
            }
            Self::Dismissed => "a person resolved its incident".to_owned(),
            Self::Reopened => "a person reopened its incident".to_owned(),
            Self::Overruled => "the process that watches it has since found it healthy".to_owned(),
            Self::WatchersTurn(until) => format!(
                "it is left to the process that watches it until {}",
                instant(*until)
            ),
            Self::WatchersSymptom => {
                "the process that watches it lists it as a symptom of an open incident".to_owned()
            }
            Self::Silenced(why) => why.clone(),
            Self::NoPlace => {
                "DataHub before 1.7 takes no incident on a model, and no dataset is known to be \
                 this one's log; name one as `log_dataset` in its [[model]] rule"
                    .to_owned()
            }
            Self::CauseUnread => "a source that may explain it is still being read".to_owned(),
            Self::CauseUnreadable => {
                "an incident that may explain it could not be read, so it waits a pass".to_owned()
            }
            Self::CatchingUp(until) => format!(
                "its cause has recovered, and its next load is due by {}",
                instant(*until)
            ),
            Self::WaitingForSymptoms => {
                "it is repaired, and its incident waits for the tables below it to catch up"
                    .to_owned()
            }
            Self::Flapping(until) => format!(
                "it has been flapping, so its incident stays open until {}",
                instant(*until)
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, IncidentState as State, *};

    const VERDICTS: [Verdict; 6] = [
        Verdict::Failing,
        Verdict::Symptom,
        Verdict::Repaired,
        Verdict::Clear(ResolveReason::Healthy),
        Verdict::Unknown,
        Verdict::AcceptedByPerson,
    ];

    /// Its own watcher has found something new, and nothing stands in the way.
    fn plain() -> Circumstances {
        Circumstances {
            is_failing: true,
            has_news: true,
            can_fold: true,
            ..Circumstances::default()
        }
    }

    #[test]
    fn every_pair_of_state_and_verdict() {
        let [folded, fixed, accepted] = [
            ResolveReason::Duplicate,
            ResolveReason::Healthy,
            ResolveReason::Accepted,
        ]
        .map(|reason| move || Resolve(reason));
        let may_exist = || Hold(HoldReason::MayExist);
        let reopened = || Hold(HoldReason::Reopened);
        let waiting = Hold(HoldReason::WaitingForSymptoms);
        #[rustfmt::skip]
        let table = [
            //                   Failing      Symptom   Repaired      Clear       Unknown  Accepted
            (State::None,       [Raise,       Nothing,  Nothing,      Nothing,    Nothing, RecordAccepted]),
            (State::Raising,    [may_exist(), Nothing,  Nothing,      Nothing,    Nothing, may_exist()]),
            (State::Open,       [Update,      folded(), NoteRepaired, fixed(),    Nothing, accepted()]),
            (State::Recovering, [Update,      folded(), waiting,      fixed(),    Nothing, accepted()]),
            (State::Reopened,   [Update,      Update,   reopened(),   reopened(), Nothing, accepted()]),
            (State::Dismissed,  [Raise,       Nothing,  Settle,       Settle,     Nothing, RecordAccepted]),
            (State::Accepted,   [Raise,       Nothing,  Settle,       Settle,     Nothing, RecordAccepted]),
            (State::Resolved,   [Raise,       Nothing,  Nothing,      Nothing,    Nothing, RecordAccepted]),
            (State::Unreadable, [(); 6].map(|()| Hold(HoldReason::Unreadable))),
        ];
        for (state, effects) in table {
            for (verdict, effect) in VERDICTS.into_iter().zip(effects) {
                let next = match effect {
                    Raise | Update => State::Open,
                    NoteRepaired => State::Recovering,
                    Resolve(_) | NoteAccepted | RecordAccepted | Settle => State::Resolved,
                    Nothing | Hold(_) | NoteAnnounced => state,
                };
                assert_eq!(
                    step(state, verdict, &plain()),
                    (next, effect),
                    "{state:?} {verdict:?}"
                );
            }
        }
    }

    #[test]
    fn each_circumstance_changes_what_it_should() {
        let effect = |state, verdict, change: &dyn Fn(&mut Circumstances)| {
            let mut given = plain();
            change(&mut given);
            step(state, verdict, &given).1
        };
        for state in [State::Dismissed, State::Accepted] {
            let same = |given: &mut Circumstances| given.is_same_fault = true;
            assert_eq!(
                effect(state, Verdict::Failing, &same),
                Hold(HoldReason::Dismissed)
            );
            assert_eq!(
                effect(state, Verdict::AcceptedByPerson, &same),
                NoteAccepted
            );
        }
        let homeless = |given: &mut Circumstances| given.no_raise = Some(HoldReason::NoPlace);
        assert_eq!(
            effect(State::Resolved, Verdict::Failing, &homeless),
            Hold(HoldReason::NoPlace)
        );
        assert_eq!(effect(State::Open, Verdict::Failing, &homeless), Update);
        assert_eq!(
            effect(State::Open, Verdict::Failing, &|given| given.has_news =
                false),
            Nothing
        );
        assert_eq!(
            effect(State::Open, Verdict::Symptom, &|given| given.can_fold =
                false),
            Update
        );
        assert_eq!(
            effect(State::None, Verdict::AcceptedByPerson, &|given| given
                .is_failing =
                false),
            Nothing
        );

        let other = |given: &mut Circumstances| given.authority = Authority::Other;
        assert_eq!(effect(State::Open, Verdict::Failing, &other), Nothing);
        assert_eq!(effect(State::Open, Verdict::Symptom, &other), Nothing);
        assert_eq!(effect(State::Dismissed, VERDICTS[3], &other), Nothing);
        assert_eq!(
            effect(State::Open, Verdict::Repaired, &other),
            Hold(HoldReason::WaitingForSymptoms)
        );
        let announcing = |given: &mut Circumstances| {
            other(given);
            given.must_announce = true;
        };
        assert_eq!(
            effect(State::Open, Verdict::Failing, &announcing),
            NoteAnnounced
        );

        let flapping = |given: &mut Circumstances| given.unsteady_until = Some(Timestamp::MAX);
        assert_eq!(
            effect(State::Open, VERDICTS[3], &flapping),
            Hold(HoldReason::Flapping(Timestamp::MAX))
        );
        let exempt = ResolveReason::Exempt;
        assert_eq!(
            effect(State::Open, Verdict::Clear(exempt), &flapping),
            Resolve(exempt)
        );
    }
}
