//! When a source's rows happened, reduced to what the checks need and small enough to keep.

use dataforge_adapters::{TimeRange, Timeline};
use dataforge_domain::time::{DAY, Day, HOUR};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::drift::FEWEST_ROWS;

const DAYS_KEPT: i32 = 120;
const HOURS_KEPT: SignedDuration = SignedDuration::from_hours(48);
/// A period is complete when no more than this share of its rows would usually be still to come.
const STILL_TO_COME: f64 = 0.05;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Arrivals {
    /// Each recent day that holds rows, and how many, ascending.
    pub days: Vec<(Day, u64)>,
    /// A date without a time of day counts to the end of its day.
    pub newest: Option<Timestamp>,
    /// The rows reach the usual end of the newest one's day.
    ends_whole: bool,
    /// When the first of the rows that were left out as lying in the future becomes present.
    pub outdated_at: Option<Timestamp>,
    /// All its rows, whatever their time.
    pub rows: Option<u64>,
    /// Each of the last hours that holds rows, and how many, ascending.
    hours: Vec<(Timestamp, u64)>,
    /// A digest of the source's name and time column.
    pub origin: String,
    /// When its recent days were last read.
    pub read_at: Option<Timestamp>,
    /// How many readings could not rule out a change to its rows.
    pub changes: u64,
    /// How many of those found no new rows to explain the change.
    pub rewrites: u64,
}

impl Arrivals {
    /// Rows that come late are noticed for this many days.
    pub const LATE_DAYS: i32 = 14;

    pub fn new(timeline: &Timeline, now: Timestamp) -> Self {
        let (past, future) = timeline
            .counts
            .split_at(timeline.counts.partition_point(|(start, _)| *start <= now));
        let outdated_at = future.first().map(|(start, _)| *start);
        let timed: u64 = timeline.counts.iter().map(|(_, rows)| rows).sum();
        let rows = Some(timed + timeline.nulls);
        let Some(&(last_step, _)) = past.last() else {
            return Self {
                outdated_at,
                rows,
                ..Self::default()
            };
        };
        let newest = timeline
            .newest
            .filter(|_| future.is_empty())
            .unwrap_or(last_step);
        let last_day = Day::of(newest);
        let mut days: Vec<(Day, u64)> = Vec::new();
        let mut hours = [0; 24];
        for &(start, rows) in past
            .iter()
            .filter(|(start, _)| last_day - Day::of(*start) < DAYS_KEPT)
        {
            hours[hour_of(start)] += rows;
            match days.last_mut() {
                Some((day, sum)) if *day == Day::of(start) => *sum += rows,
                _ => days.push((Day::of(start), rows)),
            }
        }
        let all = hours.iter().sum::<u64>();
        let is_dates = hours[0] == all && newest == last_day.start();
        let later = match timeline.step {
            HOUR => hours[hour_of(newest) + 1..].iter().sum::<u64>() as f64 / all as f64,
            _ => last_day.end().duration_since(newest).div_duration_f64(DAY),
        };
        let newest = Some(if is_dates { last_day.end() } else { newest });
        let recent =
            past.partition_point(|(start, _)| last_step.duration_since(*start) > HOURS_KEPT);
        Self {
            days,
            newest,
            ends_whole: is_dates || later <= STILL_TO_COME,
            outdated_at,
            rows,
            hours: past[recent..].to_vec(),
            ..Self::default()
        }
    }

    /// Adds the days before `since`, which these lack, from an `earlier` reading.
    pub fn continue_from(&mut self, earlier: &Self, since: Day) {
        let last = self.days.last().map_or(since, |(day, _)| *day);
        let is_kept = |&&(day, _): &&(Day, u64)| day < since && last - day < DAYS_KEPT;
        self.days
            .splice(..0, earlier.days.iter().filter(is_kept).copied());
        let older = earlier.rows.unwrap_or(0);
        let older = older.saturating_sub(earlier.rows_since(since));
        self.rows = Some(older + self.rows_since(since));
    }

    pub fn rows_since(&self, since: Day) -> u64 {
        let days = self.days.iter().filter(|(day, _)| *day >= since);
        days.map(|(_, rows)| rows).sum()
    }

    /// `None` unless the range is whole days, or whole hours among the last.
    pub fn rows_in(&self, range: TimeRange) -> Option<u64> {
        let is_in_steps_of = |step: SignedDuration| {
            [range.start, range.end].map(|time| time.as_second() % step.as_secs()) == [0; 2]
        };
        if is_in_steps_of(DAY) {
            return Some(
                self.rows_since(Day::of(range.start)) - self.rows_since(Day::of(range.end)),
            );
        }
        let (newest, _) = self.hours.last()?;
        let is_known = is_in_steps_of(HOUR) && newest.duration_since(range.start) <= HOURS_KEPT;
        let hours = self.hours.iter();
        let inside = hours.filter(|(start, _)| (range.start..range.end).contains(start));
        is_known.then(|| inside.map(|(_, rows)| rows).sum())
    }

    /// The newest day that is over and whose rows have all come, though it may have none.
    pub fn last_whole_day(&self, now: Timestamp) -> Option<Day> {
        let &(last, _) = self.days.last()?;
        Some(if self.ends_whole && last.end() <= now {
            last
        } else {
            last + -1
        })
    }

    /// The newest complete window that holds rows. It ends at midnight, or at a multiple of its
    /// length if that is under a day.
    pub fn window(&self, length: SignedDuration, now: Timestamp) -> Option<TimeRange> {
        let end = if length < DAY {
            let reached = self
                .newest?
                .checked_add(length.mul_f64(STILL_TO_COME))
                .ok()?
                .min(now)
                .as_second();
            let end = reached - reached.rem_euclid(length.as_secs().max(1));
            self.last_busy_end(Timestamp::from_second(end).ok()?, length)
        } else {
            let whole = self.last_whole_day(now)?;
            self.days.iter().rfind(|(day, _)| *day <= whole)?.0.end()
        };
        Some(TimeRange {
            start: end.checked_sub(length).ok()?,
            end,
        })
    }

    /// Passes over the windows of a quiet night, which have too few rows to be judged.
    fn last_busy_end(&self, end: Timestamp, length: SignedDuration) -> Timestamp {
        let ends = std::iter::successors(Some(end), |later| later.checked_sub(length).ok());
        let is_busy = |&end: &Timestamp| {
            let start = end.checked_sub(length).unwrap_or(end);
            self.rows_in(TimeRange { start, end })
                .is_none_or(|rows| rows >= FEWEST_ROWS)
        };
        let mut of_the_day = ends.take_while(|earlier| end.duration_since(*earlier) < DAY);
        of_the_day.find(is_busy).unwrap_or(end)
    }
}

fn hour_of(time: Timestamp) -> usize {
    time.duration_since(Day::of(time).start()).as_hours() as usize
}
