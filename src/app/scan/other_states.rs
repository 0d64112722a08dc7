//! Finds the incidents that another state has just raised, before the search index lists them.

use jiff::SignedDuration;

use super::assess::Assessment;
use crate::{
    app::App,
    domain::Kind,
    monitor::{CheckKey, Outcome, UnknownKind},
};

/// For this long after a repair, a scan from elsewhere may still hold a baseline from the fault.
const LATELY: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Assessment {
    /// A check that passed before its open incident was found may still fail that incident's rule.
    pub(super) fn doubt_checks_with_late_incidents(&mut self) {
        let Self {
            results, incidents, ..
        } = self;
        let index = &incidents.index;
        for (key, _) in index.all_open() {
            let is_judged = results.held_against_incident.contains(key)
                || key.entity.kind() == Kind::Platform
                || index.checks[key].is_hearsay(&index.watcher);
            if let Some(outcome @ Outcome::Clear(..)) = results.outcomes.get_mut(key)
                && !is_judged
            {
                *outcome = UnknownKind::Queued
                    .because(
                        "it passes here, but another process has just raised an incident for it",
                        "the next pass checks it against that incident",
                    )
                    .into();
            }
        }
    }

    /// A scan that recorded its baseline during a fault takes the repair for a change. So it looks
    /// for signs that the entity has a watcher, and the watcher looks for what such a scan raised.
    pub(super) fn keys_shared_with_other_states(&self, app: &App) -> Vec<CheckKey> {
        if app.watcher().is_on_call() {
            let can_rebuild = |key: &&CheckKey| {
                (app.checks.get(key.check.as_str())).is_some_and(|check| check.can_rebuild)
            };
            let is_lately_repaired = |key: &&CheckKey| {
                let repaired = self
                    .history(key)
                    .and_then(|past| past.recovered_at(self.now));
                repaired.is_some_and(|at| self.now < at + LATELY)
            };
            let keys = self.results.outcomes.keys().filter(can_rebuild);
            return keys.filter(is_lately_repaired).cloned().collect();
        }
        let unraised = self.alerts.iter().filter(|(key, alert)| {
            alert.finding.evidence.is_kept_exact && self.index().open(key).is_none()
        });
        let keys = unraised.flat_map(|(key, _)| {
            (app.checks.iter()).map(|check| CheckKey::new(&key.entity, &check.name))
        });
        keys.collect()
    }
}
