//! Counts rows by the hour, and finds the period of each.

use foldhash::HashMap;
use jiff::Timestamp;

use crate::read::NO_TIME;
use crate::{Periods, Timeline};

const MICROS: i64 = 1_000_000;
const HOUR: i64 = 3600 * MICROS;
/// Past this many hours, far more than a timeline keeps, rows are counted by the day.
const MOST_HOURS: usize = 200_000;

pub(super) struct Clock {
    step: i64,
    /// By the first microsecond of a step.
    counts: HashMap<i64, u64>,
    oldest: i64,
    newest: i64,
    nulls: u64,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            step: HOUR,
            counts: HashMap::default(),
            oldest: i64::MAX,
            newest: i64::MIN,
            nulls: 0,
        }
    }
}

/// "Never" is often written as the last day of 9999, which is just beyond what a `Timestamp` holds.
fn representable(time: i64) -> i64 {
    const YEAR_ONE: i64 = -62_135_596_800 * MICROS;
    time.clamp(YEAR_ONE, Timestamp::MAX.as_second() * MICROS)
}

impl Clock {
    pub fn add(&mut self, times: impl Iterator<Item = i64>) {
        // Neighbouring rows are mostly in the same hour.
        let (mut start, mut run) = (0, 0);
        for time in times {
            if time == NO_TIME {
                self.nulls += 1;
                continue;
            }
            let time = representable(time);
            (self.oldest, self.newest) = (self.oldest.min(time), self.newest.max(time));
            if !(start..start + HOUR).contains(&time) {
                self.record(start, run);
                (start, run) = (time - time.rem_euclid(HOUR), 0);
            }
            run += 1;
        }
        self.record(start, run);
        if self.counts.len() > MOST_HOURS {
            self.widen(24 * HOUR);
        }
    }

    fn record(&mut self, hour: i64, rows: u64) {
        if rows > 0 {
            let start = if self.step == HOUR {
                hour
            } else {
                hour - hour.rem_euclid(self.step)
            };
            *self.counts.entry(start).or_default() += rows;
        }
    }

    fn widen(&mut self, step: i64) {
        if step > self.step {
            self.step = step;
            std::mem::take(&mut self.counts)
                .into_iter()
                .for_each(|(start, rows)| self.record(start, rows));
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.widen(other.step);
        other
            .counts
            .into_iter()
            .for_each(|(start, rows)| self.record(start, rows));
        (self.oldest, self.newest) = (self.oldest.min(other.oldest), self.newest.max(other.newest));
        self.nulls += other.nulls;
    }

    pub fn timeline(&self) -> Timeline {
        let at = |time| Timestamp::from_microsecond(time).unwrap_or(Timestamp::MIN);
        let span = (self.oldest <= self.newest).then(|| (at(self.oldest), at(self.newest)));
        let counts = self.counts.iter().map(|(&start, &rows)| (at(start), rows));
        Timeline::from_steps(counts.collect(), self.step / MICROS, span, self.nulls)
    }
}

/// Finds the period of a time.
pub(super) struct Calendar {
    /// Each period's first microsecond.
    starts: Vec<i64>,
    step: i64,
}

impl Calendar {
    pub fn new(periods: &Periods) -> Self {
        let starts = periods
            .starts
            .iter()
            .map(|start| start.as_microsecond())
            .collect();
        Self {
            starts,
            step: periods.step.as_secs() * MICROS,
        }
    }

    /// The period of each row. Rows without a time leave `kept`.
    pub fn period_of_each(&self, times: &[i64], kept: &mut Vec<u32>) -> Vec<u16> {
        kept.retain(|&row| times[row as usize] != NO_TIME);
        let mut periods = vec![0; times.len()];
        for &row in kept.iter() {
            periods[row as usize] = self.period(representable(times[row as usize])) as u16;
        }
        periods
    }

    fn period(&self, time: i64) -> usize {
        // Counting steps from the middle is right unless a period in between is empty.
        let middle = self.starts.len() / 2;
        let guess =
            middle.wrapping_add_signed((time - self.starts[middle]).div_euclid(self.step) as isize);
        match self.starts.get(guess) {
            Some(&start) if (start..start + self.step).contains(&time) => guess,
            _ => self
                .starts
                .partition_point(|&start| start <= time)
                .saturating_sub(1),
        }
    }
}
