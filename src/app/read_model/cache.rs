//! Keeps the read model's lists parsed, and knows when what they say is too old to trust.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::{
    Docs,
    records::{Failure, Head, ModelSummary, RootCause, StoredList, only},
};
use crate::{
    app::{App, watch::Timing},
    domain::time,
    monitor::Status,
    store::Cached,
};

/// Allowed on top of one missed pass, for a pass that is under way.
const TIME_FOR_A_PASS: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Cache {
    timing: OnceLock<Timing>,
    models: Cached<StoredList<ModelSummary>>,
    faults: Cached<StoredList<RootCause>>,
    pub(super) readers: Cached<super::model::Readers>,
    pub(super) docs: Cached<Docs>,
    pub(super) past: Cached<super::PastIncidents>,
}

/// The read model at one moment.
pub(super) struct ReadModel {
    pub head: Head,
    pub models: Arc<StoredList<ModelSummary>>,
    pub faults: Arc<StoredList<RootCause>>,
    pub now: Timestamp,
    /// What was last checked before this has missed two passes.
    pub stale_before: Timestamp,
}

impl Cache {
    /// Says how often passes are meant to run. Until then, the poll interval is assumed.
    pub fn expect_passes(&self, timing: Timing) {
        self.timing.get_or_init(|| timing);
    }
}

impl ReadModel {
    pub async fn read(app: &App) -> Result<Self> {
        let cache = &app.read_model;
        let now = app.now();
        let head: Head = only(&app.store).await?;
        let models = cache
            .models
            .at(Some(head.models_digest), only(&app.store))
            .await?;
        let faults = cache
            .faults
            .at(Some(head.faults_digest), only(&app.store))
            .await?;
        let settled = now - TIME_FOR_A_PASS;
        let twice =
            |period: &std::time::Duration| settled.checked_sub(period.saturating_mul(2)).ok();
        let stale_before = match cache.timing.get() {
            Some(Timing::Cron(cron)) => cron.second_last(settled),
            Some(Timing::Every(period)) => twice(period),
            None => twice(&app.settings.poll_interval),
        };
        Ok(Self {
            head,
            models,
            faults,
            now,
            stale_before: stale_before.unwrap_or(Timestamp::MIN),
        })
    }

    fn checked_at(&self, model: &ModelSummary) -> Option<Timestamp> {
        model.checked_at.or(self.head.last_whole_pass)
    }

    /// A pass that has failed since the model was checked.
    fn later_failure(&self, model: &ModelSummary) -> Option<&Failure> {
        let failure = self.head.failure.as_ref();
        failure.filter(|failure| self.checked_at(model) <= Some(failure.at))
    }

    pub fn is_stale(&self, model: &ModelSummary) -> bool {
        self.later_failure(model).is_some()
            || self
                .checked_at(model)
                .is_none_or(|at| at < self.stale_before)
    }

    pub fn status(&self, model: &ModelSummary) -> Status {
        if model.status == Status::Ok && self.is_stale(model) {
            Status::Unknown
        } else {
            model.status
        }
    }

    /// The summary as it stands now.
    pub fn present(&self, stored: &ModelSummary) -> ModelSummary {
        let mut model = ModelSummary {
            status: self.status(stored),
            checked_at: self.checked_at(stored),
            ..stored.clone()
        };
        if model.status != stored.status {
            let age = time::duration(
                self.now
                    .duration_since(model.checked_at.unwrap_or(self.now)),
            );
            let (why, remedy) = match self.later_failure(stored) {
                Some(_) => ("the last pass failed", "run `dataforge health`"),
                None => (
                    "no pass has checked it since",
                    "see that `dataforge watch` is running, and run `dataforge health`",
                ),
            };
            model.reason = Some(format!("it was ok {age} ago, but {why}"));
            model.remedy = Some(remedy.to_owned());
        }
        model
    }
}
