//! What each check has said over time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Case, CheckKey, Outcome, Severity, Status, freshness::SKEW};

const TURNS_KEPT: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Each change of status, severity or fault, oldest first.
    pub turns: Vec<Turn>,
    /// The standing fault and when it began. It lasts through passes that could not look.
    fault: Option<(Vec<String>, Timestamp)>,
    pub caused_by: Option<CheckKey>,
    /// Its cause has recovered, and it has until then to be loaded again.
    pub catching_up_until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub at: Timestamp,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    pub note: String,
}

impl History {
    pub fn fault(&self) -> Option<(&[String], Timestamp)> {
        self.fault.as_ref().map(|(fault, since)| (&**fault, *since))
    }

    /// When it last became ok, if it still is.
    pub fn ok_since(&self) -> Option<Timestamp> {
        self.turns
            .last()
            .filter(|turn| turn.status == Status::Ok)
            .map(|turn| turn.at)
    }

    /// Whether the last pass that could look found it ok.
    pub fn was_ok(&self) -> bool {
        self.turns
            .iter()
            .rfind(|turn| turn.status != Status::Unknown)
            .is_some_and(|turn| turn.status == Status::Ok)
    }

    pub fn note(&mut self, key: &CheckKey, outcome: &Outcome, case: Option<&Case>, now: Timestamp) {
        let (status, severity) = (outcome.status(), case.map(|case| case.finding.severity));
        let fault = case.map(|case| {
            (
                case.finding.evidence.testimony().fault(),
                case.finding.since,
            )
        });
        let is_new_fault = fault
            .as_ref()
            .is_some_and(|(fault, _)| self.fault().is_none_or(|(known, _)| known != fault));
        // What was noted under a clock that ran ahead must not hold anything back until then.
        let was_ahead = self.turns.last().is_some_and(|last| last.at > now + SKEW);
        self.catching_up_until.take_if(|_| was_ahead);
        if is_new_fault
            || was_ahead
            || self
                .turns
                .last()
                .is_none_or(|last| (last.status, last.severity) != (status, severity))
        {
            self.turns.reserve_exact(1);
            self.turns.push(Turn {
                at: now,
                status,
                severity,
                note: outcome.headline(&key.entity),
            });
            self.turns
                .drain(..self.turns.len().saturating_sub(TURNS_KEPT));
        }
        if status == Status::Unknown {
            return;
        }
        let is_symptom = case.is_some_and(|case| case.caused_by.is_some());
        self.catching_up_until = match case {
            Some(case) if self.caused_by.is_some() && !is_symptom => case.finding.next_due,
            Some(_) if !is_symptom => self.catching_up_until,
            _ => None,
        };
        (self.fault, self.caused_by) = (fault, case.and_then(|case| case.caused_by.clone()));
    }
}
