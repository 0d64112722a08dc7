//! Tells a fault that an incident already shows from a new one.

use super::{block::EvidenceBlock, index::TrackedIncident, watcher::Authority};
use crate::Finding;

/// Whether a finding is the fault that a person closed `resolved` about.
pub(super) fn is_same_fault(
    finding: &Finding,
    resolved: &TrackedIncident,
    authority: Authority,
) -> bool {
    let closed = resolved.incident.status_changed;
    // A change from a baseline that was taken afterwards, as when the state was lost, is a new one.
    let is_from_later_baseline = finding
        .evidence
        .baseline_first_seen()
        .is_some_and(|recorded| (closed..finding.since).contains(&recorded));
    let began_before = finding.since <= closed;
    !is_from_later_baseline
        && resolved.block.as_ref().map_or(began_before, |block| {
            // Another rule tells the same fault in other parts, so only its start can show that.
            let is_alike =
                authority == Authority::Other && began_before && finding.severity <= block.severity;
            // A scan rebuilds its baseline from the closed incident, which lacks what changed since.
            // So while that fault stands, only the watcher can tell whether it has grown.
            let fault = finding.evidence.fault();
            let still_stands = authority == Authority::Other
                && finding.evidence.is_kept_exact
                && block.fault.iter().any(|part| fault.contains(part));
            is_alike || still_stands || block.covers(&fault)
        })
}

/// Whether another state that accepts this incident's evidence would accept just this finding.
pub(super) fn shows_exactly(tracked: &TrackedIncident, finding: &Finding) -> bool {
    let is_exact =
        |block: &EvidenceBlock| block.is_cut() || block.evidence == finding.evidence.json();
    !finding.evidence.is_kept_exact || tracked.block.as_ref().is_some_and(is_exact)
}
