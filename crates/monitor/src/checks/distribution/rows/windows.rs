//! Compares the newest window of a source that has a time column with the rows before it.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Profile, TimeRange, Values};
use dataforge_domain::time::{self, Day, HOUR, WEEK};
use jiff::Timestamp;

use super::{Source, ensure_enough_rows};
use crate::{
    checks::distribution::{
        baseline::Baseline,
        charts,
        gauge::{Gauge, not_yet},
        periods::{Calendar, StoredPeriod},
        pool::Pool,
        rolling::{HISTORY_ROWS, Rolling},
        tracker::Setup,
        verdicts::{Onsets, Verdicts, signature},
    },
    drift::FEWEST_ROWS,
    observed::Arrivals,
    plugin::{Counts, Halt, Sampled, Side},
};

/// The rows sampled of a window.
const WINDOW_ROWS: usize = 16_384;

pub struct Windows<'a> {
    source: Source<'a>,
    arrivals: &'a Arrivals,
    calendar: Calendar<'a>,
    /// The one to judge.
    window: TimeRange,
    /// The start of the first recent day that holds rows.
    first_day: Timestamp,
}

impl<'a> Windows<'a> {
    pub fn new(source: Source<'a>, arrivals: &'a Arrivals) -> Result<Self, Halt> {
        let subject = source.context.subject;
        let length = subject.config.window_length();
        let window = arrivals.window(length, source.context.now);
        let Some((window, (first_day, _))) = window.zip(arrivals.days.first()) else {
            return Err(not_yet(
                format!(
                    "it has no complete window of {} yet",
                    time::duration(length)
                ),
                "wait for more rows, or check its `time_column`",
            ));
        };
        let calendar = Calendar {
            time_column: subject.time_column().unwrap_or_default(),
            window: length,
        };
        Ok(Self {
            source,
            arrivals,
            calendar,
            window,
            first_day: first_day.start(),
        })
    }

    /// Where a baseline that ends at `end` starts.
    fn baseline_start(&self, end: Timestamp) -> Timestamp {
        end.checked_sub(self.calendar.longest_span())
            .unwrap_or(Timestamp::MIN)
    }

    fn count(&self, range: TimeRange) -> Result<Arc<Profile>, Halt> {
        self.source.context.counts(request(range, None))
    }

    /// Records a baseline from the weeks of rows before `end`, and returns those rows.
    fn record_until(&mut self, end: Timestamp) -> Result<Arc<Sampled>, Halt> {
        let needed = self.calendar.shortest_span();
        if end.duration_since(self.first_day) < needed {
            let needed = time::duration(needed);
            return Err(not_yet(
                format!("a baseline needs {needed} of rows before the newest window"),
                "wait for more rows, or give it a `reference`",
            ));
        }
        let start = self.baseline_start(end);
        let request = request(TimeRange { start, end }, None);
        let read = self.source.context.sampled(request, HISTORY_ROWS)?;
        self.record_from(&read)?;
        Ok(read)
    }

    fn record_from(&mut self, read: &Sampled) -> Result<(), Halt> {
        ensure_enough_rows(read)?;
        let profile = match self.source.names.reference {
            Some(_) => read.profile.clone(),
            None => without_empty_columns(read.profile.clone()),
        };
        self.source.save_first(Baseline::new(profile));
        Ok(())
    }

    /// The week that ends with `day`, if the source or the history still has it.
    fn past_week(&self, day: Day) -> Result<Option<Arc<Profile>>, Halt> {
        let length = self.calendar.window;
        let end = day.end();
        let start = end.checked_sub(length.max(WEEK)).unwrap_or(Timestamp::MIN);
        let is_whole = |week: &Arc<Profile>| {
            let span = (week.periods.as_ref()).map(|own| own.newest.duration_since(own.oldest));
            week.rows >= FEWEST_ROWS && !week.columns.is_empty() && span >= Some(WEEK * 4 / 7)
        };
        let week = without_empty_columns(self.count(TimeRange { start, end })?);
        if is_whole(&week) {
            return Ok(Some(week));
        }
        let history = &*self.source.history;
        let stored = StoredPeriod::load_all(self.source.context, history)?.split_off(&start);
        let pool = Pool::new(self.calendar, history, &stored, end, |_| false);
        // A baseline's periods are no shorter than an hour.
        Ok(Some(Arc::new(pool.profile)).filter(|week| is_whole(week) && length >= HOUR))
    }
}

impl Gauge for Windows<'_> {
    fn setup(&self) -> Setup {
        self.source.setup(Some(self.calendar.time_column))
    }

    /// Rows that arrive after the window are no reason to read it again.
    fn stamp(&self, is_failing: bool) -> Option<String> {
        let Self {
            window, arrivals, ..
        } = *self;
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
        if let Some(reference) = self.source.read_reference()? {
            return self.record_from(&reference);
        }
        self.source.first_seen = Some(self.record_until(self.window.start)?);
        Ok(())
    }

    fn record_before(&mut self, end: Timestamp) -> Result<bool, Halt> {
        match self.record_until(end) {
            Err(read @ Halt::Read(_)) => Err(read),
            recorded => Ok(recorded.is_ok()),
        }
    }

    fn compare(&mut self) -> Result<Verdicts, Halt> {
        let source = &mut self.source;
        let context = source.context;
        let baseline = source.baseline()?;
        let against = baseline.columns();
        let read = context.sampled(request(self.window, Some(against.clone())), WINDOW_ROWS)?;
        let map = context.load(context.home())?;
        let baseline = source.matched_to(baseline, &read.profile);
        let rolling = Rolling {
            context,
            calendar: self.calendar,
            arrivals: self.arrivals,
            window: self.window,
            history: source.history,
            suspects: &source.suspects,
        };
        let (judgement, sides) = rolling.judge(&baseline, &read, source.first_seen.clone())?;
        let sides = [sides.each_ref(), [&against, &read.profile]];
        charts::keep_histograms(context, &judgement.faults, &sides);
        charts::keep_day(context, map, &judgement, self.window);
        let config = &context.subject.config;
        let step_of = |name: &str| source.history.step_of(name);
        Ok(Verdicts {
            signature: signature(&judgement.faults, &read.profile),
            ..Verdicts::of_judgement(&judgement, Some(self.window), config, step_of)
        })
    }

    /// The new columns, and those that were accepted on few days.
    fn add_refreshed_columns(
        &mut self,
        columns: &mut Onsets,
        verdicts: &Verdicts,
    ) -> Result<(), Halt> {
        let baseline = self.source.baseline()?;
        let known = baseline.columns();
        let others = verdicts.steady.iter().chain(verdicts.skipped.keys());
        let new = others.filter(|name| known.column(name).is_none());
        let new = new.map(|name| (name.as_str(), self.window.start));
        for (name, since) in new.chain(baseline.young_columns()) {
            columns.entry(name.to_owned()).or_insert(since);
        }
        Ok(())
    }

    fn adopt(&mut self, columns: &Onsets) -> Result<(), Halt> {
        let TimeRange { start: latest, end } = self.window;
        let mut by_start: BTreeMap<Timestamp, Vec<&str>> = BTreeMap::new();
        for (name, since) in columns {
            // The change may have come part-way through its first window.
            let start = since.checked_add(self.calendar.window).unwrap_or(latest);
            let start = start.clamp(self.baseline_start(latest), latest);
            by_start.entry(start).or_default().push(name);
        }
        let mut baseline = Arc::unwrap_or_clone(self.source.baseline()?);
        for (start, names) in by_start {
            let present = self.count(TimeRange { start, end })?;
            baseline.adopt(Arc::unwrap_or_clone(present), &names);
            for name in names {
                self.source.history.restart(name, start);
            }
        }
        self.source.save(baseline);
        Ok(())
    }

    fn rewind(&mut self, day: Day) -> Result<String, Halt> {
        let (baseline, words) = match self.past_week(day)? {
            Some(week) => (
                Baseline::new(week),
                format!("its rows of the week up to {}", day.date()),
            ),
            None => self.source.snapshots.baseline_as_of(day)?,
        };
        self.source.start_over(baseline, Some(self.window.start));
        Ok(words)
    }
}

fn request(range: TimeRange, against: Option<Arc<Profile>>) -> Counts {
    Counts {
        side: Side::Source,
        is_timed: true,
        range: Some(range),
        against,
    }
}

/// For the rows of a past range: older or newer files may be all that have such a column.
fn without_empty_columns(mut profile: Arc<Profile>) -> Arc<Profile> {
    let columns = &mut Arc::make_mut(&mut profile).columns;
    columns.retain(|column| column.values != Values::Empty);
    profile
}
