//! Looks at the data of one dataset or model, for `scan` and for `accept`.

mod charts;
mod gauge;
mod plan;
mod rows;

use std::fmt::{Debug, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::charts::{Charts, ColumnChart, Histograms, charts};
use self::{gauge::Distribution, plan::Plan, rows::Rows};
use super::{App, memory::Remembered};
use crate::{
    config::DataRule,
    domain::{Asset, Urn, text},
    monitor::{
        Check, CheckKey, Gap, Outcome,
        arrivals::Arrivals,
        distribution::{self, Latest, is_among},
        incident::Ledger,
    },
    store::{Batch, Record},
};

/// What the data checks keep about one entity. Baselines are large, and have records of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DataMemory {
    rows: distribution::Memory,
    /// With a digest of the source's version and settings, if it has a version.
    arrivals: Option<(Option<String>, Arrivals)>,
}

impl Record for DataMemory {
    const KIND: &'static str = "data";
}

/// What stays the same about an entity throughout a pass.
struct Subject<'a> {
    app: &'a App,
    asset: Asset<'a>,
    /// The sibling under whose URN its records are kept.
    home: Urn,
    rule: DataRule,
    now: Timestamp,
}

pub(super) struct Examiner<'a> {
    subject: Subject<'a>,
    /// An error once the source has proved unreadable.
    plan: Option<Result<Plan, Gap>>,
    version: Option<String>,
    memory: DataMemory,
    changes: Batch,
}

fn unreadable(reason: impl Display) -> Gap {
    Gap::new(reason.to_string(), "check its `source`, `reference` and `time_column`; the next pass tries again")
}

impl Subject<'_> {
    fn ignores(&self, column: &str) -> bool {
        is_among(column, self.rule.ignore_columns.as_deref().unwrap_or_default())
    }

    fn shown(&self) -> &[String] {
        self.rule.show_values.as_deref().unwrap_or_default()
    }

    /// A digest of `data` and of the settings by which it is judged.
    fn stamp(&self, data: impl Debug) -> String {
        let settings = (self.app.settings.drift_rule(), &self.rule.ignore_columns, self.shown());
        text::digest(&format!("{data:?} {settings:?}"), 24)
    }

    async fn stored<R: Record>(&self) -> Result<Option<R>, Gap> {
        let damaged = |error| Gap::new(format!("{error:#}"), "restore the state, or start from an empty one");
        self.app.store.get(self.home.as_str()).await.map_err(damaged)
    }
}

impl<'a> Examiner<'a> {
    pub fn new(app: &'a App, asset: Asset<'a>, remembered: &Remembered<DataMemory>, now: Timestamp) -> Self {
        let home = asset.members.iter().find(|urn| remembered.get(urn).is_some()).unwrap_or(asset.urn());
        let rule = app.settings.rules.of(asset).data;
        Self {
            plan: Plan::of(&app.settings, asset, &rule).map(|plan| plan.map_err(unreadable)),
            subject: Subject { app, asset, home: home.clone(), rule, now },
            version: None,
            memory: remembered.get(home).cloned().unwrap_or_default(),
            changes: Batch::default(),
        }
    }

    pub fn asset(&self) -> Asset<'a> {
        self.subject.asset
    }

    pub fn key(&self, ledger: &Ledger, check: Check) -> CheckKey {
        ledger.key_for(self.asset(), check)
    }

    /// Whether this pass may record its first baseline.
    pub fn lacks_baseline(&self) -> bool {
        self.plan.is_some() && self.memory.rows.baseline.is_none()
    }

    /// Finds the source's version, and reads its time column if that has changed.
    pub async fn look(&mut self) {
        let Some(Ok(plan)) = &self.plan else { return };
        self.version = plan.source.version().await;
        let Some(column) = &plan.time_column else { return self.memory.arrivals = None };
        let now = self.subject.now;
        let stamp = self.version.as_ref().map(|it| text::digest(&format!("{it} {} {column}", plan.source), 24));
        let is_current = self.memory.arrivals.as_ref().is_some_and(|(known, arrivals)| {
            stamp.is_some() && *known == stamp && arrivals.outdated_at.is_none_or(|outdated| now < outdated)
        });
        if !is_current {
            match plan.source.timeline(column).await {
                Ok(timeline) => self.memory.arrivals = Some((stamp, Arrivals::new(&timeline, now))),
                Err(error) => self.plan = Some(Err(unreadable(error))),
            }
        }
    }

    /// `None` when there is nothing to measure it with.
    pub async fn check_distribution(&mut self, ledger: &Ledger) -> Option<Outcome> {
        let checked = async {
            let Some(mut distribution) = self.distribution(ledger)? else { return Ok(None) };
            let outcome = distribution.check().await;
            let changes = distribution.finish();
            self.changes.append(changes);
            outcome.map(Some)
        };
        checked.await.unwrap_or_else(|gap| Some(Outcome::Unknown(gap)))
    }

    /// Says what the baseline now is.
    pub async fn accept_distribution(&mut self, ledger: &Ledger) -> Result<Option<String>, Gap> {
        let Some(mut distribution) = self.distribution(ledger)? else { return Ok(None) };
        let accepted = distribution.accept().await;
        let changes = distribution.finish();
        self.changes.append(changes);
        accepted.map(Some)
    }

    fn distribution<'s>(&'s mut self, ledger: &'s Ledger) -> Result<Option<Distribution<'s>>, Gap> {
        let key = self.key(ledger, Check::Distribution);
        let Some(plan) = &self.plan else { return Ok(None) };
        if let Some(reason) = ledger.entries.get(&key).and_then(|entry| entry.blocked.as_ref()) {
            return Err(Gap::new(reason, "run `dataforge health`; the next pass tries again"));
        }
        let (plan, latest) = (plan.as_ref().map_err(Gap::clone)?, Latest(ledger.latest(&key)));
        let arrivals = self.memory.arrivals.as_ref().map(|(_, arrivals)| arrivals);
        let suspects = latest.open_columns().map(|(column, _)| column.name.clone()).collect();
        let gauge = Box::new(Rows::new(&self.subject, plan, self.version.as_deref(), arrivals, suspects)?);
        Ok(Some(Distribution { gauge, memory: &mut self.memory.rows, latest, now: self.subject.now }))
    }

    pub fn save_into(self, remembered: &Remembered<DataMemory>, changes: &mut Batch) {
        let home = &self.subject.home;
        if self.memory != *remembered.get(home).unwrap_or(&DataMemory::default()) {
            changes.put(home, &self.memory);
        }
        changes.append(self.changes);
    }
}
