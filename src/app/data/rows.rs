//! Measures an entity's distribution by reading its source.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use dataforge_adapters::{Error, Profile, Request, TimeRange, Values};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Subject, charts::Histograms, gauge::Gauge, plan::Plan, unreadable};
use crate::{
    app::dependencies::note_read,
    domain::{
        Kind, schema, text,
        time::{self, Day, WEEK},
    },
    monitor::{
        Gap,
        arrivals::Arrivals,
        distribution::{Baseline, Basis, Onsets, Setup, Verdicts, is_among},
        volume::Totals,
    },
    store::{Batch, Record},
};

/// A baseline reaches back this many weeks, or windows if those are longer.
const HISTORY_LENGTH: i32 = 8;
const FEWEST_ROWS: u64 = 20;
const WEEKS_KEPT: usize = 8;

impl Record for Baseline {
    const KIND: &'static str = "data_baseline";
}

/// A weekly snapshot, fine enough to become a baseline.
#[derive(Serialize, Deserialize)]
struct Week(Arc<Profile>);

impl Record for Week {
    const KIND: &'static str = "weekly_profile";
}

/// What reading a source leaves behind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counted {
    /// The day of each snapshot, oldest first.
    weeks: Vec<Day>,
    /// Without a time column: its row count over time, and the version that was last counted.
    pub totals: Totals,
    pub version: Option<String>,
}

pub struct Rows<'a> {
    subject: &'a Subject<'a>,
    plan: &'a Plan,
    version: Option<&'a str>,
    /// With a time column: the window to judge, and the first recent day that holds rows.
    window: Option<(TimeRange, Timestamp)>,
    /// The columns of its open incident.
    suspects: Vec<String>,
    counted: &'a mut Counted,
    /// Set once this pass has counted all its rows.
    is_counted: &'a mut bool,
    baseline: Option<Baseline>,
    has_moved: bool,
    /// All the rows on a grid of their own, once this pass has counted them so.
    whole: Option<Arc<Profile>>,
    changes: Batch,
}

impl<'a> Rows<'a> {
    pub fn new(
        subject: &'a Subject<'a>,
        plan: &'a Plan,
        version: Option<&'a str>,
        arrivals: Option<&Arrivals>,
        suspects: Vec<String>,
        counted: &'a mut Counted,
        is_counted: &'a mut bool,
    ) -> Result<Self, Gap> {
        let window = arrivals.map(|arrivals| {
            let first = arrivals.days.first().map(|(day, _)| day.start());
            arrivals
                .window(plan.window, subject.now)
                .zip(first)
                .ok_or_else(|| {
                    let reason = format!(
                        "it has no complete window of {} yet",
                        time::duration(plan.window)
                    );
                    Gap::for_now(reason, "wait for more rows, or check its `time_column`")
                })
        });
        let (window, changes) = (window.transpose()?, Batch::default());
        Ok(Self {
            subject,
            plan,
            version,
            window,
            suspects,
            counted,
            is_counted,
            baseline: None,
            has_moved: false,
            whole: None,
            changes,
        })
    }

    fn range(&self) -> Option<TimeRange> {
        self.window.map(|(range, _)| range)
    }

    fn history_start(&self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.plan.window.max(WEEK) * HISTORY_LENGTH)
            .unwrap_or(Timestamp::MIN)
    }

    async fn count(
        &mut self,
        range: Option<TimeRange>,
        against: Option<Arc<Profile>>,
    ) -> Result<Profile, Gap> {
        let request = Request {
            time_column: self.plan.time_column.clone(),
            range,
            against,
        };
        let profile = self.plan.source.profile(&request).await;
        let profile =
            note_read(self.subject.app, &self.plan.source, profile).map_err(unreadable)?;
        if range.is_none() {
            self.counted
                .totals
                .note_present(self.subject.now, profile.rows);
            (self.counted.version, *self.is_counted) = (self.version.map(str::to_owned), true);
        }
        Ok(profile)
    }

    /// A column without a value then is left out: older or newer files may be all that have it.
    async fn count_past(&mut self, range: Option<TimeRange>) -> Result<Arc<Profile>, Gap> {
        let mut profile = self.count(range, None).await?;
        profile
            .columns
            .retain(|column| range.is_none() || column.values != Values::Empty);
        Ok(Arc::new(profile))
    }

    /// With a time column, the rows of the week that ends with `day`; without, all of them.
    async fn count_week(&mut self, day: Day) -> Result<Arc<Profile>, Gap> {
        let start = day
            .end()
            .checked_sub(self.plan.window.max(WEEK))
            .unwrap_or(Timestamp::MIN);
        match self.whole.clone() {
            Some(whole) => Ok(whole),
            None => {
                self.count_past(self.range().map(|_| TimeRange {
                    start,
                    end: day.end(),
                }))
                .await
            }
        }
    }

    fn week_id(&self, day: Day) -> String {
        format!("{} {}", self.subject.home, day.date())
    }

    /// One that cannot be counted now is left to the next pass that reads the source.
    async fn keep_week(&mut self) {
        let day = self
            .range()
            .map_or(Day::of(self.subject.now), |window| Day::of(window.end) + -1);
        if self
            .counted
            .weeks
            .last()
            .is_none_or(|last| day - *last >= 7 || *last > Day::of(self.subject.now))
            && let Ok(profile) = self.count_week(day).await
            && profile.rows >= FEWEST_ROWS
        {
            self.changes.put(self.week_id(day), &Week(profile));
            self.counted.weeks.push(day);
            if self.counted.weeks.len() > WEEKS_KEPT {
                let oldest = self.counted.weeks.remove(0);
                self.changes.delete::<Week>(self.week_id(oldest));
            }
        }
    }

    async fn baseline(&mut self) -> Result<&mut Baseline, Gap> {
        let baseline = match self.baseline.take() {
            Some(baseline) => baseline,
            None => self
                .subject
                .stored()
                .await?
                .ok_or_else(|| unreadable("its baseline is not in the state"))?,
        };
        Ok(self.baseline.insert(baseline))
    }

    async fn first_seen(&mut self) -> Result<Arc<Profile>, Gap> {
        let Some((window, first_day)) = self.window else {
            let whole = self.count_past(None).await?;
            return Ok(self.whole.insert(whole).clone());
        };
        let needed = WEEK.max(self.plan.window * 2).min(WEEK * HISTORY_LENGTH);
        if window.start.duration_since(first_day) < needed {
            return Err(Gap::for_now(
                format!(
                    "a baseline needs {} of rows before the newest window",
                    time::duration(needed)
                ),
                "wait for more rows, or give it a `reference`",
            ));
        }
        let history = TimeRange {
            start: self.history_start(window.start),
            end: window.start,
        };
        self.count_past(Some(history)).await
    }
}

#[async_trait]
impl Gauge for Rows<'_> {
    fn setup(&self) -> Setup {
        let reference = self
            .plan
            .reference
            .as_ref()
            .map(|it| text::digest(&it.source.to_string(), 12));
        Setup {
            basis: Basis::Rows,
            reference,
            cut: self.plan.time_column.clone(),
        }
    }

    /// A window has no row without a time, so the time column cannot be compared.
    fn ignores(&self, column: &str) -> bool {
        self.subject.ignores(column)
            || self
                .plan
                .time_column
                .as_deref()
                .is_some_and(|it| schema::same_name(it, column))
    }

    fn stamp(&self) -> Option<String> {
        Some(self.subject.stamp((
            self.version?,
            &self.plan.source,
            &self.plan.time_column,
            self.range(),
        )))
    }

    async fn record(&mut self) -> Result<(), Gap> {
        let profile = match &self.plan.reference {
            Some(reference) => {
                let timed = Request {
                    time_column: reference.time_column.clone(),
                    ..Request::default()
                };
                let profile = match reference.source.profile(&timed).await {
                    Err(Error::NoTimeColumn { .. }) => {
                        reference.source.profile(&Request::default()).await
                    }
                    counted => counted,
                };
                Arc::new(
                    note_read(self.subject.app, &reference.source, profile).map_err(unreadable)?,
                )
            }
            None => self.first_seen().await?,
        };
        if profile.rows < FEWEST_ROWS {
            let reason = format!(
                "too few rows for a baseline: {}, and {FEWEST_ROWS} are needed",
                profile.rows
            );
            return Err(Gap::new(
                reason,
                "wait for more rows, or give it a `reference` that has them",
            ));
        }
        let mut baseline = Baseline::new(profile);
        baseline.is_unmatched =
            self.plan.reference.is_some() && self.subject.home.kind() == Kind::Model;
        (self.baseline, self.has_moved) = (Some(baseline), true);
        Ok(())
    }

    async fn compare(&mut self) -> Result<Verdicts, Gap> {
        let mut baseline = self.baseline().await?.clone();
        let against = baseline.columns();
        let current = match self
            .whole
            .clone()
            .filter(|whole| Arc::ptr_eq(whole, &against))
        {
            Some(whole) => whole,
            None => Arc::new(self.count(self.range(), Some(against.clone())).await?),
        };
        if baseline.is_unmatched && current.rows > 0 {
            // Training data has a label, and often more, that was never served.
            baseline
                .remove(|name| current.column(name).is_none() && !is_among(name, &self.suspects));
            (baseline.is_unmatched, self.has_moved) = (false, true);
        }
        let comparison =
            baseline.compare(&current, &self.subject.app.settings.drift_rule(), |it| {
                self.ignores(it)
            });
        self.changes.put(
            &self.subject.home,
            &Histograms::new(self.subject, &comparison, &against, &current),
        );
        self.baseline = Some(baseline);
        self.keep_week().await;
        Ok(Verdicts::new(
            &comparison,
            self.range(),
            self.subject.shown(),
        ))
    }

    /// Without a time column, every column. With one, the new ones and those accepted on few days.
    async fn widen(&mut self, columns: &mut Onsets, verdicts: &Verdicts) -> Result<(), Gap> {
        let (start, now) = (self.range().map(|window| window.start), self.subject.now);
        let baseline = self.baseline().await?;
        let known = baseline.columns();
        let others = verdicts.steady.iter().chain(verdicts.skipped.keys());
        let others = others.filter(|name| start.is_none() || known.column(name).is_none());
        for (name, since) in others
            .map(|name| (&**name, start.unwrap_or(now)))
            .chain(baseline.young_columns())
        {
            columns.entry(name.to_owned()).or_insert(since);
        }
        Ok(())
    }

    async fn adopt(&mut self, columns: &Onsets) -> Result<(), Gap> {
        let mut by_start: BTreeMap<Option<Timestamp>, Vec<&str>> = BTreeMap::new();
        for (name, since) in columns {
            // The change may have come part-way through its first window.
            let start = |window: TimeRange| {
                let whole_windows = since.checked_add(self.plan.window).unwrap_or(window.start);
                whole_windows.clamp(self.history_start(window.start), window.start)
            };
            by_start
                .entry(self.range().map(start))
                .or_default()
                .push(name);
        }
        let mut baseline = self.baseline().await?.clone();
        for (start, names) in by_start {
            let range = start.zip(self.range()).map(|(start, window)| TimeRange {
                start,
                end: window.end,
            });
            baseline.adopt(self.count(range, None).await?, &names);
        }
        (self.baseline, self.has_moved) = (Some(baseline), true);
        Ok(())
    }

    async fn rewind(&mut self, day: Day) -> Result<String, Gap> {
        let (date, kept) = (
            day.date(),
            self.counted
                .weeks
                .iter()
                .copied()
                .rfind(|kept| *kept <= day),
        );
        // A source with a time column may still hold the very week that was asked for.
        let mut found = None;
        if self.window.is_some() {
            let week = self.count_week(day).await?;
            let is_whole = week
                .periods
                .as_ref()
                .is_some_and(|it| it.newest.duration_since(it.oldest) >= WEEK * 4 / 7);
            found = (is_whole && week.rows >= FEWEST_ROWS)
                .then(|| (week, format!("its rows of the week up to {date}")));
        }
        if let (None, Some(kept)) = (&found, kept) {
            let week = self.subject.stored_as::<Week>(&self.week_id(kept)).await?;
            found = week.map(|Week(profile)| (profile, format!("its snapshot of {}", kept.date())));
        }
        let (profile, words) = found.ok_or_else(|| {
            let dates = text::list(
                self.counted.weeks.iter().map(|day| day.date().to_string()),
                WEEKS_KEPT,
            );
            let remedy = if dates.is_empty() {
                "give it a `reference`".to_owned()
            } else {
                format!("there are {dates}")
            };
            Gap::new(format!("no snapshot was kept on or before {date}"), remedy)
        })?;
        (self.baseline, self.has_moved) = (Some(Baseline::new(profile)), true);
        Ok(words)
    }

    fn finish(mut self: Box<Self>) -> Batch {
        if let Some(baseline) = self.baseline.as_ref().filter(|_| self.has_moved) {
            self.changes.put(&self.subject.home, baseline);
        }
        self.changes
    }
}
