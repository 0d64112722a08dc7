//! When a scan from elsewhere leaves a fault to the watcher. It has seen fewer passes than the
//! watcher, so it knows less of baselines and causes.

use std::collections::BTreeSet;

use dataforge_domain::time::DAY;
use jiff::{SignedDuration, Timestamp};

use super::{
    index::{CheckIncidents, IncidentIndex},
    lifecycle::HoldReason,
    watcher::Watcher,
};
use crate::{CheckKey, Finding, ResolveReason};

/// After this long the scan raises the fault itself, since the watcher may be gone.
const WATCHERS_TURN: SignedDuration = DAY;

impl CheckIncidents {
    /// Whether `scan` is outranked by the process that kept the latest incident.
    pub(super) fn outranks(&self, scan: &Watcher) -> bool {
        self.mark().is_some_and(|mark| scan.is_outranked_by(mark))
    }

    /// Why `scan` may not raise a finding, going by the watcher's last incident for the check.
    pub(super) fn left_to_watcher(
        &self,
        scan: &Watcher,
        finding: &Finding,
        now: Timestamp,
    ) -> Option<HoldReason> {
        let latest = self.latest.as_ref().filter(|_| self.outranks(scan))?;
        let closed = latest.incident.status_changed;
        let began_before = finding.since <= closed;
        if began_before && latest.resolution() == Some(ResolveReason::Healthy) {
            return Some(HoldReason::Overruled);
        }
        // The scan rebuilt such a baseline from the incident, perhaps while the data was broken.
        let has_doubtful_baseline = finding.evidence.is_kept_exact;
        let until = finding.since.max(closed) + WATCHERS_TURN;
        let is_in_doubt = has_doubtful_baseline || (began_before && latest.is_folded());
        (is_in_doubt && now < until).then_some(HoldReason::WatchersTurn(until))
    }
}

impl IncidentIndex {
    /// The checks that the open incidents of a process which outranks this one list as symptoms.
    pub fn watchers_symptoms(&self) -> BTreeSet<CheckKey> {
        let theirs = self
            .checks
            .values()
            .filter(|incidents| incidents.outranks(&self.watcher));
        theirs
            .filter_map(|incidents| incidents.open()?.block.as_ref())
            .filter(|block| block.resolution.is_none())
            .flat_map(|block| &block.symptoms)
            .map(|symptom| symptom.key.clone())
            .collect()
    }
}
