//! Why a fault gets no new incident in this pass.

use std::collections::BTreeSet;

use super::assess::Assessment;
use crate::{
    app::{App, check_state},
    domain::Kind,
    monitor::{CheckKey, FaultKind, Status, alert::Alert, incident::lifecycle::HoldReason},
};

impl Assessment {
    pub(super) fn why_not_raise(
        &self,
        app: &App,
        key: &CheckKey,
        alert: &Alert,
        watchers_symptoms: &BTreeSet<CheckKey>,
    ) -> Option<HoldReason> {
        let is_only_on_models = alert
            .entities
            .iter()
            .all(|entity| entity.kind() == Kind::Model);
        if let Some(silence) = self.silence_of(key, alert) {
            Some(HoldReason::Silenced(silence))
        } else if is_only_on_models && !self.server.takes_incidents_on_models() {
            Some(HoldReason::NoPlace)
        } else if watchers_symptoms.contains(key) {
            Some(HoldReason::WatchersSymptom)
        } else if self.may_have_unread_cause(key, alert) {
            Some(HoldReason::CauseUnread)
        } else if !app.watcher().is_on_call() && self.may_have_unreadable_cause(app, key) {
            Some(HoldReason::CauseUnreadable)
        } else {
            self.index().left_to_watcher(key, &alert.finding, self.now)
        }
    }

    /// Whether a check that is still being read could turn out to explain a fault.
    fn may_have_unread_cause(&self, key: &CheckKey, alert: &Alert) -> bool {
        let Self { results, scope, .. } = self;
        // A source that outlasts the pass holds nothing back any longer.
        if !self.is_unfinished || alert.caused_by.is_some() {
            return false;
        }
        let is_about_rows = matches!(
            alert.finding.evidence.fault_kind(),
            FaultKind::ColumnsDrifted { .. }
                | FaultKind::TooFewRows { .. }
                | FaultKind::TooManyRows
        );
        let upstream = scope.lineage.reach(&key.entity).assets;
        results.pending.iter().any(|pending| {
            let asset = scope.lineage.asset(&pending.entity).urn();
            pending.entity != key.entity
                && upstream.contains_key(asset)
                && (is_about_rows || pending.check == key.check)
        })
    }

    /// Whether a fault is new to this state, and an incident upstream of it could not be read.
    fn may_have_unreadable_cause(&self, app: &App, key: &CheckKey) -> bool {
        let last = self.history(key).and_then(|history| history.changes.last());
        let was_failing =
            last.is_some_and(|last| last.status == Status::Failing && last.at < self.now);
        if was_failing || self.index().unread.is_empty() {
            return false;
        }
        let lineage = &self.scope.lineage;
        let upstream = lineage.reach(&key.entity).assets.into_keys();
        upstream
            .flat_map(|asset| check_state::keys(&app.checks, lineage.asset(&asset)))
            .any(|cause| cause.entity != key.entity && self.index().has_unread(&cause))
    }
}
