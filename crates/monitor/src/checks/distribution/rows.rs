//! Measures a subject's distribution by reading its source.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Profile, TimeRange, Values};
use dataforge_domain::{
    Kind,
    schema::same_name,
    text,
    time::{self, DAY, Day, HOUR, WEEK},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    baseline::Baseline,
    evidence::{Basis, Drifted},
    gauge::{Gauge, not_yet, uncovered},
    history::History,
    periods::{Calendar, StoredPeriod},
    picture,
    pool::Pool,
    rolling::{self, HISTORY_ROWS, Rolling},
    row_faults::RowFaults,
    tracker::Setup,
    verdicts::{Onsets, Verdicts},
};
use crate::{
    UnknownKind,
    drift::{
        FEWEST_ROWS,
        rows::{self, StoredRows},
    },
    observed::Arrivals,
    plugin::{Context, Counts, Halt, Sampled, Side, SideRecord, SourceNames},
};

/// A source that has had no new row for this long is a snapshot.
const STILL_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// A baseline reaches back this many weeks, or windows if those are longer.
const HISTORY_LENGTH: i32 = 8;
/// The rows sampled of a window, and of a source that is compared whole.
const WINDOW_ROWS: usize = 16_384;
const WHOLE_ROWS: usize = 8192;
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
    /// The columns of its unresolved fault, and since when each has failed.
    suspects: Vec<(Drifted, Timestamp)>,
    history: &'a mut History,
    /// The day of each weekly snapshot, oldest first.
    weeks: &'a mut Vec<Day>,
    /// The rows that this pass has made its first baseline of.
    first_seen: Option<Arc<Sampled>>,
}

impl<'a> Rows<'a> {
    /// `has_windows` says that its baseline was recorded for judging windows.
    pub fn new(
        context: &'a Context<'a>,
        names: &'a SourceNames,
        has_windows: bool,
        suspects: Vec<(Drifted, Timestamp)>,
        (weeks, history): (&'a mut Vec<Day>, &'a mut History),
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
            history,
            first_seen: None,
        })
    }

    fn range(&self) -> Option<TimeRange> {
        self.window.map(|(range, _)| range)
    }

    fn history_start(&self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.length.max(WEEK) * HISTORY_LENGTH)
            .unwrap_or(Timestamp::MIN)
    }

    fn request(&self, range: Option<TimeRange>, against: Option<Arc<Profile>>) -> Counts {
        Counts {
            side: Side::Source,
            is_timed: self.window.is_some(),
            range,
            against,
        }
    }

    fn count(&self, range: Option<TimeRange>) -> Result<Arc<Profile>, Halt> {
        self.context.counts(self.request(range, None))
    }

    /// All the rows on a grid of their own.
    fn whole(&self) -> Result<Arc<Sampled>, Halt> {
        self.context.sampled(self.request(None, None), WHOLE_ROWS)
    }

    fn coded(&self, read: &Sampled) -> StoredRows {
        let rows = rows::Rows::new(read.sample.clone(), None);
        StoredRows::of_baseline(&rows, self.context.subject.config.segments())
    }

    fn calendar(&self) -> Calendar<'a> {
        Calendar {
            time_column: self.context.subject.time_column().unwrap_or_default(),
            window: self.length,
        }
    }

    /// Drops the history, so that it is counted again from `start` on, or else from the start.
    fn forget_history(&mut self, start: Option<Timestamp>) {
        for start in self.history.forget_from(Timestamp::MIN) {
            self.context
                .delete::<StoredPeriod>(&rolling::id(self.context, start));
        }
        *self.history = History::default();
        self.history.not_before = start;
    }

    fn week_id(&self, day: Day) -> String {
        format!("{} {}", self.context.home(), day.date())
    }

    /// Takes a snapshot of a source that is compared whole, once a week. One that cannot be counted
    /// now is left to the next pass that reads the source.
    fn keep_week(&mut self) -> Result<(), Halt> {
        let today = Day::of(self.context.now);
        if (self.weeks.last()).is_some_and(|last| (0..7).contains(&(today - *last))) {
            return Ok(());
        }
        match self.whole() {
            Ok(read) if read.profile.rows >= FEWEST_ROWS => {
                self.context
                    .save(&self.week_id(today), Week(read.profile.clone()));
            }
            Err(read @ Halt::Read(_)) => return Err(read),
            _ => return Ok(()),
        }
        self.weeks.push(today);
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

    /// The weeks of rows before `end`, or without a time column all of them.
    fn read_baseline(&self, end: Option<Timestamp>) -> Result<Arc<Sampled>, Halt> {
        let Some(((_, first_day), end)) = self.window.zip(end) else {
            return self.whole();
        };
        let needed = WEEK.max(self.length * 2).min(WEEK * HISTORY_LENGTH);
        if end.duration_since(first_day) < needed {
            return Err(not_yet(
                format!(
                    "a baseline needs {} of rows before the newest window",
                    time::duration(needed)
                ),
                "wait for more rows, or give it a `reference`",
            ));
        }
        let start = self.history_start(end);
        let request = self.request(Some(TimeRange { start, end }), None);
        self.context.sampled(request, HISTORY_ROWS)
    }

    fn keep_first(&mut self, read: &Sampled) -> Result<(), Halt> {
        if read.profile.rows < FEWEST_ROWS {
            let reason = format!(
                "too few rows for a baseline: {}, and {FEWEST_ROWS} are needed",
                read.profile.rows
            );
            return Err(uncovered(
                reason,
                "wait for more rows, or give it a `reference` that has them",
            ));
        }
        let is_range = self.window.is_some() && self.names.reference.is_none();
        let mut baseline = match is_range {
            true => Baseline::new(without_empty_columns(read.profile.clone())),
            false => Baseline::new(read.profile.clone()),
        };
        baseline.rows = self.window.is_none().then(|| self.coded(read));
        baseline.is_unmatched =
            self.names.reference.is_some() && self.context.subject.urn().kind() == Kind::Model;
        self.keep(baseline);
        self.forget_history(None);
        Ok(())
    }

    /// Training data has a label, and often more, that was never served.
    fn matched_to(&self, mut baseline: Arc<Baseline>, current: &Profile) -> Arc<Baseline> {
        if baseline.is_unmatched && current.rows > 0 {
            let is_suspect = |name: &str| {
                self.suspects
                    .iter()
                    .any(|(own, _)| same_name(&own.name, name))
            };
            let matched = Arc::make_mut(&mut baseline);
            matched.remove(|name| current.column(name).is_none() && !is_suspect(name));
            matched.is_unmatched = false;
            self.keep(matched.clone());
        }
        baseline
    }

    fn compare_whole(&mut self) -> Result<Verdicts, Halt> {
        let subject = self.context.subject;
        let baseline = self.baseline()?;
        let against = baseline.columns();
        let read = match self.first_seen.clone() {
            Some(read) => read,
            None => self
                .context
                .sampled(self.request(None, Some(against.clone())), WHOLE_ROWS)?,
        };
        let mut row_faults = RowFaults::load(self.context)?;
        self.keep_week()?;
        let baseline = self.matched_to(baseline, &read.profile);
        let mut comparison = baseline.compare(&read.profile, subject);
        if let Some(coded) = &baseline.rows {
            let reference = StoredRows::pool([coded]).named_from(&against);
            let current = rows::Rows::new(read.sample.clone(), None);
            rows::inspect(
                &mut comparison,
                &reference,
                &current,
                subject.config.segments(),
            );
        }
        row_faults.note_whole(&mut comparison, self.context.now);
        row_faults.save(self.context);
        picture::keep_histograms(self.context, &comparison, &[[&against, &read.profile]]);
        Ok(Verdicts {
            signature: picture::signature(&comparison, &read.profile),
            ..Verdicts::new(&comparison, None, &subject.config)
        })
    }

    fn compare_window(
        &mut self,
        window: TimeRange,
        arrivals: &'a Arrivals,
    ) -> Result<Verdicts, Halt> {
        let baseline = self.baseline()?;
        let against = baseline.columns();
        let request = self.request(Some(window), Some(against.clone()));
        let read = self.context.sampled(request, WINDOW_ROWS)?;
        let map = self.context.load(self.context.home())?;
        let baseline = self.matched_to(baseline, &read.profile);
        let rolling = Rolling {
            context: self.context,
            calendar: self.calendar(),
            arrivals,
            window,
            history: self.history,
            suspects: &self.suspects,
        };
        let (judgement, sides) = rolling.judge(&baseline, &read, self.first_seen.clone())?;
        let sides = [sides.each_ref(), [&against, &read.profile]];
        picture::keep_histograms(self.context, &judgement.faults, &sides);
        picture::keep_day(self.context, map, &judgement, window);
        let config = &self.context.subject.config;
        let step_of = |name: &str| self.history.step_of(name);
        Ok(Verdicts {
            signature: picture::signature(&judgement.faults, &read.profile),
            ..Verdicts::of_judgement(&judgement, Some(window), config, step_of)
        })
    }

    /// The week that ends with `day`, if the source or the history still has it.
    fn past_week(&self, day: Day) -> Result<Option<Arc<Profile>>, Halt> {
        let end = day.end();
        let start = end
            .checked_sub(self.length.max(WEEK))
            .unwrap_or(Timestamp::MIN);
        let is_whole = |week: &Arc<Profile>| {
            let span = (week.periods.as_ref()).map(|own| own.newest.duration_since(own.oldest));
            week.rows >= FEWEST_ROWS && !week.columns.is_empty() && span >= Some(WEEK * 4 / 7)
        };
        let week = without_empty_columns(self.count(Some(TimeRange { start, end }))?);
        if is_whole(&week) {
            return Ok(Some(week));
        }
        let stored = rolling::load(self.context, self.history)?.split_off(&start);
        let pool = Pool::new(self.calendar(), self.history, &stored, end, |_| false);
        // A baseline's periods are no shorter than an hour.
        Ok(Some(Arc::new(pool.profile)).filter(|week| is_whole(week) && self.length >= HOUR))
    }
}

/// For the rows of a past range: older or newer files may be all that have such a column.
fn without_empty_columns(mut profile: Arc<Profile>) -> Arc<Profile> {
    let columns = &mut Arc::make_mut(&mut profile).columns;
    columns.retain(|column| column.values != Values::Empty);
    profile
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

    /// Rows that arrive after the window are no reason to read it again.
    fn stamp(&self, is_failing: bool) -> Option<String> {
        let Some((window, arrivals)) = self.range().zip(self.context.observed().arrivals()) else {
            return self.version.map(str::to_owned);
        };
        let last = Day::of(window.end);
        let days = arrivals.days.iter().rev().filter(|(day, _)| *day < last);
        let late: Vec<_> = days.take(Arrivals::LATE_DAYS as usize).collect();
        // Where a window's own rows are not known, any change may be to them.
        let rows = arrivals.rows_in(window);
        let changes = (is_failing || rows.is_none()).then_some(arrivals.changes);
        let rewrites = arrivals.rewrites;
        Some(format!(
            "{window:?} {rows:?} {late:?} {rewrites} {changes:?}"
        ))
    }

    fn record(&mut self) -> Result<(), Halt> {
        if self.names.reference.is_some() {
            let request = Counts {
                side: Side::Reference,
                is_timed: true,
                range: None,
                against: None,
            };
            return self.keep_first(&*self.context.sampled(request, WHOLE_ROWS)?);
        }
        let read = self.read_baseline(self.range().map(|window| window.start))?;
        self.keep_first(&read)?;
        self.first_seen = Some(read);
        Ok(())
    }

    fn record_before(&mut self, end: Timestamp) -> Result<bool, Halt> {
        if self.window.is_none() {
            return Ok(false);
        }
        match self
            .read_baseline(Some(end))
            .and_then(|read| self.keep_first(&read))
        {
            Err(read @ Halt::Read(_)) => Err(read),
            recorded => Ok(recorded.is_ok()),
        }
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        match self.range().zip(self.context.observed().arrivals()) {
            Some((window, arrivals)) => self.compare_window(window, arrivals),
            None => self.compare_whole(),
        }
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
            let Some(range) = range else {
                let read = self.whole()?;
                baseline.adopt(Profile::clone(&read.profile), &names);
                // Rows are kept only with all their columns, so one that still fails is left out.
                let mut coded = self.coded(&read);
                let failing = self.suspects.iter().map(|(column, _)| &column.name);
                (failing.filter(|name| !columns.contains_key(*name)))
                    .for_each(|name| coded.mask(name));
                baseline.rows = Some(coded);
                continue;
            };
            baseline.adopt(Arc::unwrap_or_clone(self.count(Some(range))?), &names);
            for name in names {
                self.history.restart(name, range.start);
            }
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
            let words = format!("its rows of the week up to {date}");
            found = self.past_week(day)?.map(|week| (week, words));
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
        self.forget_history(self.range().map(|window| window.start));
        Ok(words)
    }
}
