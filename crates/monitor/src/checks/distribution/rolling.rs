//! Judges the newest window of a source against its recent healthy history, and keeps that history.
//!
//! Each period is read once. Those that no pass has judged are judged in order before they enter
//! the history, so a fault that began between two passes stays out of it too.

use std::sync::Arc;

use dataforge_adapters::{Profile, TimeRange};
use dataforge_domain::time::Day;
use jiff::Timestamp;

use super::{
    baseline::Baseline,
    evidence::Drifted,
    history::{Failure, Failures, History},
    moves::{self, CREEP_PERIODS, Judgement},
    periods::{Calendar, ROWS_KEPT, Slice, StoredPeriod, StoredPeriods},
    pool::Pool,
    row_faults::RowFaults,
    verdicts::is_ignored,
};
use crate::{
    drift::Comparison,
    observed::Arrivals,
    plugin::{Context, Counts, Halt, Sampled, Side},
};

/// The rows sampled of all the periods that a pass catches up on.
pub const HISTORY_ROWS: usize = 56 * ROWS_KEPT;
/// Of the periods that a pass catches up on, this many have their whole rows searched too.
const PERIODS_INSPECTED: usize = 7;
/// How many broken periods show what a breakage looks like.
const BROKEN_PERIODS: usize = 7;
/// A period is counted again once late rows have added this share to it.
const LATE_SHARE: f64 = 0.1;

pub struct Rolling<'a> {
    pub context: &'a Context<'a>,
    pub calendar: Calendar<'a>,
    pub arrivals: &'a Arrivals,
    pub window: TimeRange,
    pub history: &'a mut History,
    /// The columns of its unresolved fault, and when that began.
    pub suspects: &'a [(Drifted, Timestamp)],
}

impl<'a> Rolling<'a> {
    /// `newest` is the window, counted against the baseline. `at_hand` is a reading of the rows
    /// before it, if this pass has made one. Also returns the two sides that were compared: the
    /// history and the window, in the columns that have a history.
    pub fn judge(
        mut self,
        baseline: &Baseline,
        newest: &Sampled,
        at_hand: Option<Arc<Sampled>>,
    ) -> Result<(Judgement, [Profile; 2]), Halt> {
        self.forget_what_changed();
        let is_first = self.history.periods.is_empty() && self.history.not_before.is_none();
        let missed = match (self.missed_range(), at_hand) {
            (None, _) => None,
            (Some(_), Some(read)) if is_first => Some(read),
            (Some(range), _) => Some(self.read(range, baseline)?),
        };
        let mut stored = StoredPeriod::load_all(self.context, self.history)?;
        let mut row_faults = RowFaults::load(self.context)?;

        let missed = missed.as_ref().map(|read| self.calendar.split(read));
        let mut missed = missed.unwrap_or_default();
        missed.drain(..missed.len().saturating_sub(self.calendar.history_length()));
        if is_first {
            self.build(&missed, &mut stored);
        } else {
            self.catch_up(&missed, baseline, &mut stored, &mut row_faults);
        }
        let judged = self.judge_window(newest, baseline, &stored, &mut row_faults, is_first);
        row_faults.save(self.context);
        let in_window = self
            .calendar
            .window
            .div_duration_f64(self.calendar.period());
        let length = self.calendar.history_length() + in_window.ceil() as usize;
        let dropped = self.history.trim(length);
        StoredPeriod::delete_all(self.context, dropped);
        Ok(judged)
    }

    /// Late rows and backfills make a period, and those after it, due again.
    fn forget_what_changed(&mut self) {
        let cut = format!(
            "{} {}",
            self.calendar.time_column,
            self.calendar.period().as_secs()
        );
        if self.history.cut != cut {
            let dropped = self.history.forget_from(Timestamp::MIN);
            StoredPeriod::delete_all(self.context, dropped);
            self.history.cut = cut;
        }
        let counted = &self.history.periods;
        let has_changed = |&start: &Timestamp| {
            let rows = self.arrivals.rows_in(self.calendar.period_at(start));
            let before = match counted.binary_search_by_key(&start, |period| period.start) {
                Ok(at) => counted[at].rows,
                Err(_) => Some(0),
            };
            rows.zip(before)
                .is_some_and(|(rows, before)| rows as f64 > before as f64 * (1.0 + LATE_SHARE))
        };
        let recent = (Day::of(self.window.end) + -Arrivals::LATE_DAYS).start();
        let first = counted
            .first()
            .map_or(self.window.end, |period| period.start);
        let first = self.calendar.period_at(first.max(recent)).start;
        let changed = self.starts(first, self.window.start).find(has_changed);
        let dropped = self.history.forget_from(changed.unwrap_or(self.window.end));
        StoredPeriod::delete_all(self.context, dropped);
    }

    fn starts(&self, first: Timestamp, end: Timestamp) -> impl Iterator<Item = Timestamp> + use<> {
        let step = self.calendar.period();
        std::iter::successors(Some(first), move |start| start.checked_add(step).ok())
            .take_while(move |start| *start < end)
    }

    /// The periods before the window that hold rows and have not been counted.
    fn missed_range(&self) -> Option<TimeRange> {
        let end = self.calendar.period_at(self.window.start).start;
        let span = self.calendar.period() * self.calendar.history_length() as i32;
        let counted = self.history.periods.last();
        let bounds = [
            end.checked_sub(span).ok(),
            counted.map(|period| self.calendar.period_at(period.start).end),
            self.history.not_before,
        ];
        let start = bounds.into_iter().flatten().max()?;
        let range = TimeRange { start, end };
        (start < end && self.arrivals.rows_in(range) != Some(0)).then_some(range)
    }

    fn read(&self, range: TimeRange, baseline: &Baseline) -> Result<Arc<Sampled>, Halt> {
        let request = Counts {
            side: Side::Source,
            is_timed: true,
            range: Some(range),
            against: Some(baseline.columns()),
        };
        self.context.sampled(request, HISTORY_ROWS)
    }

    fn pool(&self, stored: &StoredPeriods, end: Timestamp) -> Pool<'a> {
        let is_ignored = |name: &str| is_ignored(self.context.subject, name);
        Pool::new(self.calendar, self.history, stored, end, is_ignored)
    }

    /// Adds a period to the history, and saves what was counted of it.
    fn keep(&mut self, slice: &Slice, failed: Failures, has_repeats: bool) -> Arc<StoredPeriod> {
        let segments = self.context.subject.config.segments();
        let mut counted = slice.stored(segments);
        if has_repeats {
            counted.rows.mask_repeats();
        }
        let rows = self.arrivals.rows_in(slice.range);
        self.history.note(slice.range.start, rows, failed);
        counted.save(self.context, slice.range.start)
    }

    /// Builds a first history. A fault that came and went stays out of it. A change that has lasted
    /// a week is the normal state, unless an incident says otherwise.
    fn build(&mut self, periods: &[Slice], stored: &mut StoredPeriods) {
        let subject = self.context.subject;
        for day in by_day(periods) {
            let pool = self.pool(stored, day[0].range.start);
            for slice in day {
                let (comparison, _) = pool.compare(slice, &[size(slice)], subject);
                let failed = moves::failures(&comparison, subject, |name| pool.wanders(name));
                stored.insert(slice.range.start, self.keep(slice, failed, false));
            }
            let reported = self.suspects.iter();
            for (column, since) in reported.filter(|(column, _)| column.diagnosis.is_some()) {
                let failure = match column.is_breakage() {
                    true => Failure::Breakage,
                    false => Failure::LargeShift,
                };
                self.history.fail_since(&column.name, *since, failure);
            }
            for (column, since) in self.history.lasting(day[day.len() - 1].range.end) {
                let is_reported = |(own, _): &(Drifted, _)| own.name.to_lowercase() == column;
                if !self.suspects.iter().any(is_reported) {
                    self.history.restart(&column, since);
                }
            }
        }
        self.history.clear_past_shifts();
    }

    /// Judges the periods that no pass has seen, oldest first, and adds them to the history.
    fn catch_up(
        &mut self,
        periods: &[Slice],
        baseline: &Baseline,
        stored: &mut StoredPeriods,
        row_faults: &mut RowFaults,
    ) {
        let subject = self.context.subject;
        let against = baseline.columns();
        let mut left = periods.len();
        for day in by_day(periods) {
            let pool = self.pool(stored, day[0].range.start);
            for slice in day {
                let row_faults = (left <= PERIODS_INSPECTED).then_some(&mut *row_faults);
                left -= 1;
                let (recent, current) =
                    self.compare_with_history(&pool, slice, &[size(slice)], stored, row_faults);
                let has_repeats = recent.repeated_rows.is_some();
                let mut counted = slice.sample.profile(slice.whole, Some(&against));
                counted.periods = current.periods;
                let pinned = baseline.compare(&counted, subject);
                let (_, failed) = self.combine(recent, pinned, &pool);
                stored.insert(slice.range.start, self.keep(slice, failed, has_repeats));
            }
            self.history
                .take_in_steps(day[day.len() - 1].range.end, &subject.config);
        }
    }

    fn judge_window(
        &mut self,
        read: &Sampled,
        baseline: &Baseline,
        stored: &StoredPeriods,
        row_faults: &mut RowFaults,
        is_first: bool,
    ) -> (Judgement, [Profile; 2]) {
        let subject = self.context.subject;
        let start = self.calendar.period_at(self.window.start).start;
        let pinned = baseline.compare(&read.profile, subject);
        let mut pool = self.pool(stored, start);
        if is_first {
            // A column that was broken all along has no healthy history, only its baseline.
            let broken: Vec<_> = (pinned.drifted())
                .filter(|column| moves::looks_broken(column, &pool))
                .collect();
            for column in &broken {
                self.history.restart(&column.name, start);
            }
            if !broken.is_empty() {
                pool = self.pool(stored, start);
            }
        }
        let periods = self.calendar.split(read);
        let window = Slice {
            range: self.window,
            sample: read.sample.clone(),
            whole: &read.profile,
        };
        let sizes: Vec<_> = periods.iter().map(size).collect();
        let (recent, current) =
            self.compare_with_history(&pool, &window, &sizes, stored, Some(row_faults));
        let has_repeats = recent.repeated_rows.is_some();
        let (mut judgement, failed) = self.combine(recent, pinned, &pool);
        let first = self.window.start;
        for slice in periods.iter().filter(|slice| slice.range.start >= first) {
            // A window of several days shares all but its last with earlier windows.
            let mut marks = failed.clone();
            if slice.range.end < self.window.end {
                marks.extend(self.history.failures(slice.range.start));
            }
            self.keep(slice, marks, has_repeats);
        }
        for column in self.history.take_in_steps(self.window.end, &subject.config) {
            judgement.take_as_moved(&column);
        }
        let is_explained = |name: &str| {
            row_faults
                .stopped
                .iter()
                .any(|own| own.segment.column == name)
        };
        judgement.moved.retain(|column| !is_explained(&column.name));
        judgement.count_exactly(&read.profile);
        (judgement, [pool.profile, current])
    }

    /// Also gives the counts that it went by. Whole rows are searched only given `row_faults`.
    fn compare_with_history(
        &self,
        pool: &Pool,
        slice: &Slice,
        periods: &[(Timestamp, u64)],
        stored: &StoredPeriods,
        row_faults: Option<&mut RowFaults>,
    ) -> (Comparison, Profile) {
        let subject = self.context.subject;
        let (mut recent, current) = pool.compare(slice, periods, subject);
        if let Some(row_faults) = row_faults {
            pool.inspect(&mut recent, slice, &current, subject.config.segments());
            row_faults.note_window(&mut recent, &current, slice.range);
        }
        self.hold_unrepaired(&mut recent, pool, &current, stored);
        (recent, current)
    }

    /// Joins the comparisons with the history and with the baseline. Also gives the failures to
    /// note in the history.
    fn combine(
        &self,
        recent: Comparison,
        pinned: Comparison,
        pool: &Pool,
    ) -> (Judgement, Failures) {
        let subject = self.context.subject;
        let recent_null_rate = |name: &str| pool.recent_null_rate(name, CREEP_PERIODS);
        let judgement = Judgement::new(recent, pinned, subject, recent_null_rate);
        let failed = moves::failures(&judgement.faults, subject, |name| pool.wanders(name));
        let failed = self.history.with_unjudged(failed, &judgement.faults);
        (judgement, failed)
    }

    /// While a column fails, its healthy periods age, and the test against them grows more lenient.
    /// So it has not recovered while it looks more like its broken periods than its healthy ones.
    fn hold_unrepaired(
        &self,
        recent: &mut Comparison,
        pool: &Pool,
        current: &Profile,
        stored: &StoredPeriods,
    ) {
        let steady = recent.columns.iter_mut().filter(|column| !column.drifted);
        for column in steady {
            let name = column.name.to_lowercase();
            let run = self.history.failing_run(&name).iter().rev();
            let broken = run.filter(|period| period.failure(&name) == Some(Failure::Breakage));
            let broken: Vec<_> = (broken.take(BROKEN_PERIODS))
                .map(|period| stored.get(&period.start)?.profile.column(&name))
                .collect();
            moves::hold_if_still_broken(column, &broken, pool, current);
        }
    }
}

fn size(slice: &Slice) -> (Timestamp, u64) {
    (slice.range.start, slice.sample.rows as u64)
}

/// The periods of one day share a pool.
fn by_day<'s, 'a>(periods: &'s [Slice<'a>]) -> impl Iterator<Item = &'s [Slice<'a>]> {
    periods.chunk_by(|a, b| Day::of(a.range.start) == Day::of(b.range.start))
}
