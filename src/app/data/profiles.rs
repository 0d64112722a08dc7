//! Measures a dataset's distribution from the profiles that DataHub holds.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Subject, gauge::Gauge};
use crate::{
    domain::{
        Extent, Summary,
        time::{Day, instant},
    },
    monitor::{
        Gap,
        distribution::{Basis, Onsets, Pinned, Runs, Setup, Verdicts},
        volume::Totals,
    },
    store::{Batch, Record},
};

/// A profile older than this says nothing of the present.
pub(super) const OUTDATED: SignedDuration = SignedDuration::from_hours(35 * 24);

impl Record for Runs {
    const KIND: &'static str = "profile_runs";
}

impl Record for Pinned {
    const KIND: &'static str = "profile_baseline";
}

/// What can be said of a dataset's profiles without loading them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profiled {
    /// The time of the newest that has been read.
    pub newest: Timestamp,
    /// `None` when they measure no column.
    pub extent: Option<Extent>,
    pub has_history: bool,
    /// The time and the rows of the newest that is judged. Later ones may measure no column.
    judged: Option<(Timestamp, u64)>,
    pub totals: Totals,
    /// The partition that the last of the totals is of.
    partition: Option<String>,
}

impl Profiled {
    fn judged_at(&self) -> Timestamp {
        self.judged.map_or(self.newest, |(at, _)| at)
    }

    pub fn add(&mut self, runs: &mut Runs, mut summaries: Vec<Summary>) {
        summaries.sort_by_key(|summary| summary.at);
        runs.add(summaries.iter().cloned());
        (self.extent, self.has_history) = (runs.extent(), runs.has_history());
        self.judged = runs.newest().map(|run| (run.at, run.measured_rows()));
        let is_partitioned = match self.extent {
            Some(extent) => matches!(extent, Extent::Partition | Extent::PartitionSample),
            None => summaries
                .last()
                .is_some_and(|summary| summary.partition.is_some()),
        };
        for Summary {
            at,
            rows,
            partition,
            ..
        } in summaries
            .into_iter()
            .filter(|summary| summary.at > self.newest)
        {
            // A partition is counted once, since it may be profiled again while it fills.
            let is_alike = partition.is_some() == is_partitioned
                && (!is_partitioned || partition != self.partition);
            let Some(rows) = rows.filter(|_| is_alike) else {
                continue;
            };
            if self.partition.is_some() != is_partitioned {
                self.totals = Totals::default();
            }
            self.partition = partition;
            self.totals.note(at, rows);
        }
    }
}

pub struct Profiles<'a> {
    subject: &'a Subject<'a>,
    profiled: &'a Profiled,
    extent: Extent,
    /// The recent runs, if this pass has them in hand.
    runs: Option<Runs>,
    /// The runs up to the date of `accept --as-of`.
    past: &'a Runs,
    /// A baseline that has moved in this pass.
    moved: Option<Pinned>,
}

impl<'a> Profiles<'a> {
    /// `None` when the profiles measure no column.
    pub fn new(
        subject: &'a Subject<'a>,
        profiled: &'a Profiled,
        runs: Option<Runs>,
        past: &'a Runs,
    ) -> Result<Option<Self>, Gap> {
        let Some(extent) = profiled.extent else {
            return Ok(None);
        };
        if subject.now.duration_since(profiled.judged_at()) > OUTDATED {
            let reason = format!(
                "its newest profile of its columns is from {}",
                instant(profiled.judged_at())
            );
            return Err(Gap::new(
                reason,
                "profile it again, or give it a `source` in a [[dataset]] rule",
            ));
        }
        Ok(Some(Self {
            subject,
            profiled,
            extent,
            runs,
            past,
            moved: None,
        }))
    }

    async fn runs(&mut self) -> Result<&Runs, Gap> {
        let runs = match self.runs.take() {
            Some(runs) => runs,
            None => self.subject.stored().await?.unwrap_or_default(),
        };
        Ok(self.runs.insert(runs))
    }

    async fn baseline(&self) -> Result<Pinned, Gap> {
        let baseline = match &self.moved {
            Some(moved) => Some(moved.clone()),
            None => self.subject.stored::<Pinned>().await?,
        };
        baseline
            .filter(|baseline| baseline.extent == self.extent)
            .ok_or_else(|| {
                let reason = format!(
                    "its profiles are now of {}, unlike its baseline's",
                    self.extent.words()
                );
                Gap::new(reason, "run `dataforge accept` once they span a week")
            })
    }
}

#[async_trait]
impl Gauge for Profiles<'_> {
    fn setup(&self) -> Setup {
        Setup {
            basis: Basis::Profiles,
            reference: None,
            cut: Some(self.extent.words().to_owned()),
        }
    }

    fn ignores(&self, column: &str) -> bool {
        self.subject.ignores(column)
    }

    fn stamp(&self) -> Option<String> {
        Some(self.subject.stamp(self.profiled.newest))
    }

    async fn record(&mut self) -> Result<(), Gap> {
        let pinned = if self.profiled.has_history {
            self.runs().await?.pin_history()
        } else {
            None
        };
        self.moved = Some(pinned.ok_or_else(|| match self.profiled.judged {
            Some((_, 0)) => Gap::new(
                "its profiles count no rows",
                "profile it with row counts, or give it a `source`",
            ),
            _ => Gap::for_now(
                "a baseline needs a week of profiles before the newest",
                "wait for more, or give it a `source`",
            ),
        })?);
        Ok(())
    }

    async fn compare(&mut self) -> Result<Verdicts, Gap> {
        let (subject, baseline) = (self.subject, self.baseline().await?);
        let rule = subject.app.settings.drift_rule();
        let comparison =
            baseline.compare(self.runs().await?, &rule, |column| subject.ignores(column));
        Ok(Verdicts {
            at: Some(self.profiled.judged_at()),
            ..Verdicts::new(&comparison, None, subject.shown())
        })
    }

    /// The columns that the baseline lacks.
    async fn widen(&mut self, columns: &mut Onsets, verdicts: &Verdicts) -> Result<(), Gap> {
        let baseline = self.baseline().await?;
        let new = verdicts.skipped.keys().filter(|name| !baseline.has(name));
        columns.extend(new.map(|name| (name.clone(), Timestamp::MIN)));
        Ok(())
    }

    async fn adopt(&mut self, columns: &Onsets) -> Result<(), Gap> {
        let mut baseline = self.baseline().await?;
        baseline.adopt(self.runs().await?, columns);
        self.moved = Some(baseline);
        Ok(())
    }

    async fn rewind(&mut self, day: Day) -> Result<String, Gap> {
        let pinned = self
            .past
            .pin_all()
            .filter(|pinned| pinned.extent == self.extent)
            .ok_or_else(|| {
                Gap::new(
                    format!("DataHub has no week of like profiles up to {}", day.date()),
                    "choose another date",
                )
            })?;
        self.moved = Some(pinned);
        Ok(format!("DataHub's profiles up to {}", day.date()))
    }

    fn finish(self: Box<Self>) -> Batch {
        let mut changes = Batch::default();
        self.moved
            .inspect(|baseline| changes.put(&self.subject.home, baseline));
        changes
    }
}
