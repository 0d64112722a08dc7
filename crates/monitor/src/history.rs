//! What one check of one entity has said over time.

use dataforge_domain::time::CLOCK_SKEW;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    key::CheckKey,
    outcome::{Outcome, Severity, Status},
};

const CHANGES_KEPT: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// Each change of status, severity or fault, oldest first.
    #[serde(rename = "turns")]
    pub changes: Vec<StatusChange>,
    /// The standing fault and when it began. It lasts through passes that could not look.
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<(Vec<String>, Timestamp)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<CheckKey>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatusChange {
    pub at: Timestamp,
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    pub note: String,
}

impl History {
    /// When it last became ok, if it still is.
    pub fn ok_since(&self) -> Option<Timestamp> {
        let last = self.changes.last()?;
        (last.status == Status::Ok).then_some(last.at)
    }

    /// For a check that passes `now`: when it stopped failing, if it has been seen to fail.
    pub fn recovered_at(&self, now: Timestamp) -> Option<Timestamp> {
        let is_failing = |change: &StatusChange| change.status == Status::Failing;
        let later = &self.changes[self.changes.iter().rposition(is_failing)?..];
        let recovery = later.iter().find(|change| change.status == Status::Ok);
        Some(recovery.map_or(now, |change| change.at.min(now)))
    }

    /// `severity` and `caused_by` are those of the finding once it is related to the others.
    pub fn note(
        &mut self,
        key: &CheckKey,
        outcome: &Outcome,
        severity: Option<Severity>,
        caused_by: Option<&CheckKey>,
        now: Timestamp,
    ) {
        let status = outcome.status();
        let fault = outcome
            .finding()
            .map(|finding| (finding.evidence.fault(), finding.since));
        let known = self.fault.as_ref().map(|(parts, _)| parts);
        let is_new_fault = fault
            .as_ref()
            .is_some_and(|(parts, _)| known != Some(parts));
        // What was noted under a clock that ran ahead must not stay the newest until then.
        let is_change = self.changes.last().is_none_or(|last| {
            (last.status, last.severity) != (status, severity) || last.at > now + CLOCK_SKEW
        });
        if is_new_fault || is_change {
            let note = outcome.headline(&key.entity);
            self.changes.reserve_exact(1);
            self.changes.push(StatusChange {
                at: now,
                status,
                severity,
                note,
            });
            self.changes
                .drain(..self.changes.len().saturating_sub(CHANGES_KEPT));
        }
        if status != Status::Unknown {
            self.fault = fault;
            self.caused_by = caused_by.cloned();
        }
    }
}
