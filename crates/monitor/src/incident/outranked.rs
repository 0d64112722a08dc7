//! When a scan from elsewhere leaves a fault to the watcher. It has seen fewer passes than the
//! watcher, so it knows less of baselines and causes.

use std::collections::BTreeSet;

use dataforge_domain::{Urn, time::DAY};
use jiff::{SignedDuration, Timestamp};

use super::{
    index::{CheckIncidents, IncidentIndex, TrackedIncident},
    lifecycle::HoldReason,
    watcher::Watcher,
};
use crate::{CheckKey, CheckName, Finding, ResolveReason};

/// After this long the scan raises the fault itself, since the watcher may be gone.
const WATCHERS_TURN: SignedDuration = DAY;
/// An incident that was raised or resolved longer ago is no sign that its watcher still runs.
const WATCHER_TRUSTED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

impl CheckIncidents {
    /// Whether `scan` is outranked by the process that kept the latest incident.
    pub(super) fn outranks(&self, scan: &Watcher) -> bool {
        self.mark().is_some_and(|mark| scan.is_outranked_by(mark))
    }

    /// Whether `watcher` is on call, and the latest incident is from a scan with another state.
    pub fn is_hearsay(&self, watcher: &Watcher) -> bool {
        self.mark().is_some_and(|mark| watcher.distrusts(mark))
    }
}

impl IncidentIndex {
    /// Why this process may not raise a finding, going by the incidents of one that outranks it.
    pub fn left_to_watcher(
        &self,
        key: &CheckKey,
        finding: &Finding,
        now: Timestamp,
    ) -> Option<HoldReason> {
        let latest = (self.checks.get(key))
            .filter(|incidents| incidents.outranks(&self.watcher))
            .and_then(|incidents| incidents.latest.as_ref());
        let closed = latest.map(|latest| latest.incident.status_changed);
        let ended = latest.filter(|_| Some(finding.since) <= closed);
        if ended.is_some_and(|ended| ended.resolution() == Some(ResolveReason::Healthy)) {
            return Some(HoldReason::Overruled);
        }
        // The scan may have recorded such a baseline while the data was broken.
        let has_doubtful_baseline =
            finding.evidence.is_kept_exact && self.is_watched(&key.entity, now);
        let is_in_doubt = has_doubtful_baseline || ended.is_some_and(TrackedIncident::is_folded);
        let until = finding.since.max(closed.unwrap_or(finding.since)) + WATCHERS_TURN;
        (is_in_doubt && now < until).then_some(HoldReason::WatchersTurn(until))
    }

    /// Whether a process that outranks this one has lately kept an incident on `entity`.
    fn is_watched(&self, entity: &Urn, now: Timestamp) -> bool {
        let first = CheckKey::new(entity, &CheckName::new(""));
        (self.checks.range(first..))
            .take_while(|(key, _)| key.entity == *entity)
            .filter(|(_, incidents)| incidents.outranks(&self.watcher))
            .filter_map(|(_, incidents)| incidents.latest.as_ref())
            .any(|latest| now < latest.incident.status_changed + WATCHER_TRUSTED_FOR)
    }

    /// The checks that the open incidents of a process which outranks this one list as symptoms.
    pub fn watchers_symptoms(&self, now: Timestamp) -> BTreeSet<CheckKey> {
        let theirs = self
            .checks
            .values()
            .filter(|incidents| incidents.outranks(&self.watcher));
        // The list of a reopened incident is never brought up to date.
        let is_current = |open: &&TrackedIncident| {
            open.resolution().is_none() || now < open.incident.status_changed + WATCHERS_TURN
        };
        theirs
            .filter_map(|incidents| incidents.open().filter(is_current)?.block.as_ref())
            .flat_map(|block| &block.symptoms)
            .map(|symptom| symptom.key.clone())
            .collect()
    }
}
