//! Looks at the data of one dataset or model, for `scan` and for `accept`.

mod charts;
pub(super) mod fetch;
mod gauge;
mod plan;
mod profiles;
mod rows;
mod volume;

use std::fmt::{Debug, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::charts::{Charts, ColumnChart, Histograms, VolumeChart, VolumeDay, charts};
use self::{
    gauge::Distribution,
    plan::Plan,
    profiles::{Profiled, Profiles},
    rows::{Counted, Rows},
};
use super::{App, memory::Remembered};
use crate::{
    config::{DataRule, Rule},
    domain::{
        Asset, Kind, Sla, Urn, text,
        time::{Day, WEEK, instant},
    },
    monitor::{
        self, Check, CheckKey, Gap, Outcome,
        arrivals::Arrivals,
        distribution::{self, Latest, Runs, is_among},
        freshness::{Cadence, Writes},
        incident::Ledger,
    },
    store::{Batch, Record},
};

/// What the data checks keep about one entity. Baselines are large, and have records of their own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct DataMemory {
    /// Each basis keeps its own baseline, so that a pass without the config moves none.
    #[serde(skip_serializing_if = "is_default")]
    by_rows: distribution::Memory,
    #[serde(skip_serializing_if = "is_default")]
    by_profiles: distribution::Memory,
    #[serde(skip_serializing_if = "is_default")]
    volume: monitor::volume::Memory,
    #[serde(skip_serializing_if = "is_default")]
    volume_basis: Option<monitor::volume::Basis>,
    #[serde(skip_serializing_if = "is_default")]
    counted: Counted,
    #[serde(skip_serializing_if = "is_default")]
    profiled: Option<Profiled>,
    writes: Writes,
    /// With a digest of the source's version and settings, if it has a version.
    #[serde(skip_serializing_if = "is_default")]
    arrivals: Option<(Option<String>, Arrivals)>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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
    sla: Option<Sla>,
    now: Timestamp,
}

pub(super) struct Examiner<'a> {
    subject: Subject<'a>,
    /// An error once the source has proved unreadable.
    plan: Option<Result<Plan, Gap>>,
    version: Option<String>,
    /// The last of its totals is its present row count.
    is_counted: bool,
    /// Why its profiles are not up to date.
    profile_gap: Option<Gap>,
    /// Its recent profiles, if they have changed in this pass.
    runs: Option<Runs>,
    past_runs: Runs,
    memory: DataMemory,
    changes: Batch,
}

/// What the data and the history of writes add to the freshness check.
#[derive(Default)]
pub(super) struct Timing {
    pub newest_row: Option<Result<Timestamp, String>>,
    pub cadence: Option<Cadence>,
}

fn unreadable(reason: impl Display) -> Gap {
    Gap::outage(
        reason.to_string(),
        "check its `source`, `reference` and `time_column`; the next pass tries again",
    )
}

impl Subject<'_> {
    fn ignores(&self, column: &str) -> bool {
        is_among(
            column,
            self.rule.ignore_columns.as_deref().unwrap_or_default(),
        )
    }

    fn shown(&self) -> &[String] {
        self.rule.show_values.as_deref().unwrap_or_default()
    }

    /// A digest of `data` and of the settings by which it is judged.
    fn stamp(&self, data: impl Debug) -> String {
        let settings = (
            self.app.settings.drift_rule(),
            &self.rule.ignore_columns,
            self.shown(),
        );
        text::digest(&format!("{data:?} {settings:?}"), 24)
    }

    async fn stored<R: Record>(&self) -> Result<Option<R>, Gap> {
        self.stored_as(self.home.as_str()).await
    }

    async fn stored_as<R: Record>(&self, id: &str) -> Result<Option<R>, Gap> {
        let damaged = |error| {
            Gap::new(
                format!("{error:#}"),
                "restore the state, or start from an empty one",
            )
        };
        self.app.store.get(id).await.map_err(damaged)
    }
}

impl<'a> Examiner<'a> {
    pub fn new(
        app: &'a App,
        asset: Asset<'a>,
        remembered: &Remembered<DataMemory>,
        now: Timestamp,
    ) -> Self {
        let home = asset
            .members
            .iter()
            .find(|urn| remembered.get(urn).is_some())
            .unwrap_or(asset.urn());
        let Rule {
            data: rule,
            freshness: sla,
            ..
        } = app.settings.rules.of(asset);
        Self {
            plan: Plan::of(&app.settings, asset, &rule).map(|plan| plan.map_err(unreadable)),
            subject: Subject {
                app,
                asset,
                home: home.clone(),
                rule,
                sla,
                now,
            },
            version: None,
            is_counted: false,
            profile_gap: None,
            runs: None,
            past_runs: Runs::default(),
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
        match (&self.plan, &self.memory.profiled) {
            (Some(_), _) => self.memory.by_rows.baseline.is_none(),
            (None, Some(profiled)) => {
                profiled.has_history && self.memory.by_profiles.baseline.is_none()
            }
            (None, None) => false,
        }
    }

    /// Finds the source's version, and reads its time column if that has changed.
    pub async fn look(&mut self) {
        let Some(Ok(plan)) = &self.plan else { return };
        self.version = plan.source.version().await;
        let (now, counted) = (self.subject.now, &mut self.memory.counted);
        let Some(column) = &plan.time_column else {
            self.is_counted = self.version.is_some() && self.version == counted.version;
            counted
                .totals
                .last()
                .filter(|_| self.is_counted)
                .inspect(|(_, rows)| counted.totals.note_present(now, *rows));
            return self.memory.arrivals = None;
        };
        let stamp = self
            .version
            .as_ref()
            .map(|it| text::digest(&format!("{it} {} {column}", plan.source), 24));
        let is_current = self
            .memory
            .arrivals
            .as_ref()
            .is_some_and(|(known, arrivals)| {
                stamp.is_some()
                    && *known == stamp
                    && arrivals.outdated_at.is_none_or(|outdated| now < outdated)
            });
        if !is_current {
            match super::dependencies::note_read(
                self.subject.app,
                &plan.source,
                plan.source.timeline(column).await,
            ) {
                Ok(timeline) => {
                    self.memory.volume.note_rows(
                        timeline.counts.iter().map(|(_, rows)| rows).sum::<u64>() + timeline.nulls,
                        now,
                    );
                    self.memory.arrivals = Some((stamp, Arrivals::new(&timeline, now)));
                }
                Err(error) => self.plan = Some(Err(unreadable(error))),
            }
        }
    }

    pub fn timing(&self) -> Timing {
        let of_writes = self.memory.writes.cadence();
        match (
            self.plan
                .as_ref()
                .filter(|_| self.subject.rule.time_column.is_some()),
            &self.memory.arrivals,
        ) {
            (Some(Err(gap)), _) => Timing {
                newest_row: Some(Err(gap.reason.clone())),
                cadence: None,
            },
            (Some(Ok(_)), Some((_, arrivals))) => Timing {
                newest_row: Some(
                    arrivals
                        .newest
                        .ok_or_else(|| "no row has a time up to the present".to_owned()),
                ),
                cadence: Cadence::of_rows(arrivals, of_writes),
            },
            _ => Timing {
                newest_row: None,
                cadence: of_writes,
            },
        }
    }

    /// `None` when there is nothing to measure it with.
    pub async fn check_distribution(&mut self, ledger: &Ledger) -> Option<Outcome> {
        let checked = async {
            let Some(mut distribution) = self.distribution(ledger)? else {
                return Ok(None);
            };
            let outcome = distribution.check().await;
            let changes = distribution.finish();
            self.changes.append(changes);
            outcome.map(Some)
        };
        match checked.await {
            Ok(Some(Outcome::Clear(..))) if let Some(gap) = self.stopped_log() => {
                Some(Outcome::Unknown(gap))
            }
            Ok(outcome) => outcome,
            Err(gap) => Some(Outcome::Unknown(gap)),
        }
    }

    /// No freshness check watches a serving log, and its last window must not look healthy for ever.
    fn stopped_log(&self) -> Option<Gap> {
        let (plan, newest) = (
            self.plan.as_ref()?.as_ref().ok()?,
            self.memory.arrivals.as_ref()?.1.newest?,
        );
        let has_stopped = self.subject.now.duration_since(newest) > WEEK.max(plan.window);
        (has_stopped && self.subject.home.kind() == Kind::Model).then(|| {
            Gap::new(
                format!("its serving log ends at {}", instant(newest)),
                "check that the model still logs to its `source`",
            )
        })
    }

    /// Says what the baseline now is.
    pub async fn accept_distribution(
        &mut self,
        ledger: &Ledger,
        as_of: Option<Day>,
    ) -> Result<Option<String>, Gap> {
        let Some(mut distribution) = self.distribution(ledger)? else {
            return Ok(None);
        };
        let accepted = distribution.accept(as_of).await;
        let changes = distribution.finish();
        self.changes.append(changes);
        accepted.map(Some)
    }

    fn distribution<'s>(&'s mut self, ledger: &'s Ledger) -> Result<Option<Distribution<'s>>, Gap> {
        let key = self.key(ledger, Check::Distribution);
        if let Some(reason) = ledger.blocked(&key) {
            return Err(Gap::new(
                reason,
                "run `dataforge health`; the next pass tries again",
            ));
        }
        let (subject, latest, now) = (&self.subject, Latest(ledger.latest(&key)), self.subject.now);
        let DataMemory {
            by_rows,
            by_profiles,
            counted,
            profiled,
            arrivals,
            ..
        } = &mut self.memory;
        match (&self.plan, &self.profile_gap, profiled) {
            (Some(Err(gap)), ..) | (None, Some(gap), _) => Err(gap.clone()),
            (Some(Ok(plan)), ..) => {
                let (version, arrivals) = (
                    self.version.as_deref(),
                    arrivals.as_ref().map(|(_, arrivals)| arrivals),
                );
                let suspects = latest
                    .open_columns()
                    .map(|(column, _)| column.name.clone())
                    .collect();
                let gauge = Rows::new(
                    subject,
                    plan,
                    version,
                    arrivals,
                    suspects,
                    counted,
                    &mut self.is_counted,
                )?;
                Ok(Some(Distribution {
                    gauge: Box::new(gauge),
                    memory: by_rows,
                    latest,
                    now,
                }))
            }
            (None, None, Some(profiled)) => {
                let gauge = Profiles::new(subject, profiled, self.runs.take(), &self.past_runs)?;
                Ok(gauge.map(|gauge| Distribution {
                    gauge: Box::new(gauge),
                    memory: by_profiles,
                    latest,
                    now,
                }))
            }
            (None, None, None) => Ok(None),
        }
    }

    pub fn save_into(self, remembered: &Remembered<DataMemory>, changes: &mut Batch) {
        let home = &self.subject.home;
        if self.memory != *remembered.get(home).unwrap_or(&DataMemory::default()) {
            changes.put(home, &self.memory);
        }
        changes.append(self.changes);
    }
}
