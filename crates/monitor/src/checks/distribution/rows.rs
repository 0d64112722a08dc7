//! Measures a subject's distribution by reading its source.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Profile, TimeRange, Values};
use dataforge_domain::{
    Kind,
    schema::same_name,
    text,
    time::{self, DAY, Day, WEEK},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    baseline::Baseline,
    evidence::Basis,
    gauge::{Gauge, not_yet, uncovered},
    picture,
    tracker::Setup,
    verdicts::{Onsets, Verdicts, is_among},
};
use crate::{
    UnknownKind,
    plugin::{Context, Counts, Halt, Side, SideRecord, SourceNames},
};

/// A source that has had no new row for this long is a snapshot.
const STILL_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A baseline reaches back this many weeks, or windows if those are longer.
const HISTORY_LENGTH: i32 = 8;
const FEWEST_ROWS: u64 = 20;
const WEEKS_KEPT: usize = 8;

/// A weekly snapshot, fine enough to become a baseline.
#[derive(Serialize, Deserialize)]
pub struct Week(Arc<Profile>);

impl SideRecord for Week {
    const KIND: &'static str = "weekly_profile";
}

pub struct Rows<'a> {
    context: &'a Context<'a>,
    names: &'a SourceNames,
    version: Option<&'a str>,
    /// The length of a window.
    length: SignedDuration,
    /// With a time column: the window to judge, and the first recent day that holds rows.
    window: Option<(TimeRange, Timestamp)>,
    /// The columns of its unresolved fault.
    suspects: Vec<String>,
    /// The day of each weekly snapshot, oldest first.
    weeks: &'a mut Vec<Day>,
    /// All the rows on a grid of their own, once they have been counted so.
    whole: Option<Arc<Profile>>,
}

impl<'a> Rows<'a> {
    /// `has_windows` says that its baseline was recorded for judging windows.
    pub fn new(
        context: &'a Context<'a>,
        names: &'a SourceNames,
        has_windows: bool,
        suspects: Vec<String>,
        weeks: &'a mut Vec<Day>,
    ) -> Result<Self, Halt> {
        let subject = context.subject;
        let version = context.source_version()?;
        let length = subject.config.window.unwrap_or(DAY);
        // The last day of a snapshot is no news, so a snapshot is compared whole.
        let arrivals = context.arrivals()?.filter(|arrivals| {
            let is_old = |newest| context.now.duration_since(newest) > STILL_FOR.max(length * 2);
            let was_always_still = !has_windows && arrivals.newest.is_some_and(is_old);
            subject.urn().kind() == Kind::Model || !(subject.config.is_static() || was_always_still)
        });
        let window = arrivals.map(|arrivals| {
            let first = arrivals.days.first().map(|(day, _)| day.start());
            arrivals
                .window(length, context.now)
                .zip(first)
                .ok_or_else(|| {
                    let reason = format!(
                        "it has no complete window of {} yet",
                        time::duration(length)
                    );
                    not_yet(reason, "wait for more rows, or check its `time_column`")
                })
        });
        Ok(Self {
            context,
            names,
            version,
            length,
            window: window.transpose()?,
            suspects,
            weeks,
            whole: None,
        })
    }

    fn range(&self) -> Option<TimeRange> {
        self.window.map(|(range, _)| range)
    }

    fn history_start(&self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.length.max(WEEK) * HISTORY_LENGTH)
            .unwrap_or(Timestamp::MIN)
    }

    fn count(
        &self,
        range: Option<TimeRange>,
        against: Option<Arc<Profile>>,
    ) -> Result<Arc<Profile>, Halt> {
        self.context.counts(Counts {
            side: Side::Source,
            is_timed: self.window.is_some(),
            range,
            against,
        })
    }

    /// A column without a value then is left out: older or newer files may be all that have it.
    fn count_past(&self, range: Option<TimeRange>) -> Result<Arc<Profile>, Halt> {
        let mut profile = self.count(range, None)?;
        if range.is_some() {
            Arc::make_mut(&mut profile)
                .columns
                .retain(|column| column.values != Values::Empty);
        }
        Ok(profile)
    }

    /// With a time column, the rows of the week that ends with `day`; without, all of them.
    fn count_week(&mut self, day: Day) -> Result<Arc<Profile>, Halt> {
        let start = day
            .end()
            .checked_sub(self.length.max(WEEK))
            .unwrap_or(Timestamp::MIN);
        match self.whole.clone() {
            Some(whole) => Ok(whole),
            None => self.count_past(self.range().map(|_| TimeRange {
                start,
                end: day.end(),
            })),
        }
    }

    fn week_id(&self, day: Day) -> String {
        format!("{} {}", self.context.home(), day.date())
    }

    /// One that cannot be counted now is left to the next pass that reads the source.
    fn keep_week(&mut self) -> Result<(), Halt> {
        let today = Day::of(self.context.now);
        let day = self
            .range()
            .map_or(today, |window| Day::of(window.end) + -1);
        if self
            .weeks
            .last()
            .is_some_and(|last| day - *last < 7 && *last <= today)
        {
            return Ok(());
        }
        match self.count_week(day) {
            Ok(profile) if profile.rows >= FEWEST_ROWS => {
                self.context.save(&self.week_id(day), Week(profile))
            }
            Err(read @ Halt::Read(_)) => return Err(read),
            _ => return Ok(()),
        }
        self.weeks.push(day);
        if self.weeks.len() > WEEKS_KEPT {
            let oldest = self.weeks.remove(0);
            self.context.delete::<Week>(&self.week_id(oldest));
        }
        Ok(())
    }

    fn baseline(&self) -> Result<Arc<Baseline>, Halt> {
        let remedy = "restore the state, or start from an empty one";
        let lost = || {
            UnknownKind::Outage
                .because("its baseline is not in the state", remedy)
                .into()
        };
        self.context.load(self.context.home())?.ok_or_else(lost)
    }

    fn keep(&self, baseline: Baseline) {
        self.context.save(self.context.home(), baseline);
    }

    fn first_seen(&mut self) -> Result<Arc<Profile>, Halt> {
        let Some((window, first_day)) = self.window else {
            let whole = self.count_past(None)?;
            return Ok(self.whole.insert(whole).clone());
        };
        let needed = WEEK.max(self.length * 2).min(WEEK * HISTORY_LENGTH);
        if window.start.duration_since(first_day) < needed {
            return Err(not_yet(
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
        self.count_past(Some(history))
    }
}

impl Gauge for Rows<'_> {
    fn setup(&self) -> Setup {
        let time_column = self
            .context
            .subject
            .time_column()
            .filter(|_| self.window.is_some());
        Setup {
            basis: Basis::Rows,
            reference: self
                .names
                .reference
                .as_ref()
                .map(|name| text::digest(name, 12)),
            cut: time_column.map(str::to_owned),
        }
    }

    /// A window has no row without a time, so the time column cannot be compared.
    fn ignores(&self, column: &str) -> bool {
        let subject = self.context.subject;
        subject.config.ignores(column)
            || subject
                .time_column()
                .is_some_and(|name| same_name(name, column))
    }

    fn stamp(&self) -> Option<String> {
        Some(format!("{} {:?}", self.version?, self.range()))
    }

    fn record(&mut self) -> Result<(), Halt> {
        let profile = match &self.names.reference {
            Some(_) => self.context.counts(Counts {
                side: Side::Reference,
                is_timed: true,
                range: None,
                against: None,
            })?,
            None => self.first_seen()?,
        };
        if profile.rows < FEWEST_ROWS {
            let reason = format!(
                "too few rows for a baseline: {}, and {FEWEST_ROWS} are needed",
                profile.rows
            );
            return Err(uncovered(
                reason,
                "wait for more rows, or give it a `reference` that has them",
            ));
        }
        let mut baseline = Baseline::new(profile);
        baseline.is_unmatched =
            self.names.reference.is_some() && self.context.subject.urn().kind() == Kind::Model;
        self.keep(baseline);
        Ok(())
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        let subject = self.context.subject;
        let mut baseline = self.baseline()?;
        let against = baseline.columns();
        let current = match self
            .whole
            .clone()
            .filter(|whole| Arc::ptr_eq(whole, &against))
        {
            Some(whole) => whole,
            None => self.count(self.range(), Some(against.clone()))?,
        };
        self.keep_week()?;
        if baseline.is_unmatched && current.rows > 0 {
            // Training data has a label, and often more, that was never served.
            let matched = Arc::make_mut(&mut baseline);
            matched
                .remove(|name| current.column(name).is_none() && !is_among(name, &self.suspects));
            matched.is_unmatched = false;
            self.keep(matched.clone());
        }
        let comparison = baseline.compare(&current, &subject.defaults.drift_rule, |name| {
            self.ignores(name)
        });
        self.context.save(
            self.context.home(),
            picture::histograms(self.context, &comparison, [&against, &current]),
        );
        Ok(Verdicts {
            signature: picture::signature(&comparison, &current),
            ..Verdicts::new(&comparison, self.range(), &subject.config)
        })
    }

    /// Without a time column, every column. With one, the new ones and those accepted on few days.
    fn widen(&mut self, columns: &mut Onsets, verdicts: &Verdicts) -> Result<(), Halt> {
        let start = self.range().map(|window| window.start);
        let now = self.context.now;
        let baseline = self.baseline()?;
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

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        let mut by_start: BTreeMap<Option<Timestamp>, Vec<&str>> = BTreeMap::new();
        for (name, since) in columns {
            // The change may have come part-way through its first window.
            let start = |window: TimeRange| {
                let whole_windows = since.checked_add(self.length).unwrap_or(window.start);
                whole_windows.clamp(self.history_start(window.start), window.start)
            };
            by_start
                .entry(self.range().map(start))
                .or_default()
                .push(name);
        }
        let mut baseline = Arc::unwrap_or_clone(self.baseline()?);
        for (start, names) in by_start {
            let range = start.zip(self.range()).map(|(start, window)| TimeRange {
                start,
                end: window.end,
            });
            baseline.adopt(Arc::unwrap_or_clone(self.count(range, None)?), &names);
        }
        self.keep(baseline);
        Ok(())
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let date = day.date();
        let kept = self.weeks.iter().copied().rfind(|kept| *kept <= day);
        // A source with a time column may still hold the very week that was asked for.
        let mut found = None;
        if self.window.is_some() {
            let week = self.count_week(day)?;
            let is_whole = week.periods.as_ref().is_some_and(|periods| {
                periods.newest.duration_since(periods.oldest) >= WEEK * 4 / 7
            });
            found = (is_whole && week.rows >= FEWEST_ROWS)
                .then(|| (week, format!("its rows of the week up to {date}")));
        }
        if let (None, Some(kept)) = (&found, kept) {
            let week = self.context.load::<Week>(&self.week_id(kept))?;
            found = week.map(|week| (week.0.clone(), format!("its snapshot of {}", kept.date())));
        }
        let (profile, words) = found.ok_or_else(|| {
            let dates = text::list(
                self.weeks.iter().map(|day| day.date().to_string()),
                WEEKS_KEPT,
            );
            let remedy = if dates.is_empty() {
                "give it a `reference`".to_owned()
            } else {
                format!("there are {dates}")
            };
            uncovered(format!("no snapshot was kept on or before {date}"), remedy)
        })?;
        self.keep(Baseline::new(profile));
        Ok(words)
    }
}
