//! Turns what is known of a dataset's rows into one figure a day.

use dataforge_domain::time::{DAY, Day, HOUR};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Memory;
use crate::arrivals::Arrivals;

const TOTALS_KEPT: SignedDuration = SignedDuration::from_hours(70 * 24);
const FEWEST_TOTALS_KEPT: usize = 12;
/// The rest of a day's rows may still be on their way for this long.
const LATE_ROWS: SignedDuration = SignedDuration::from_hours(6);

/// Where the figures come from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Timeline,
    Profiles,
    Operations,
    Total,
}

/// What a day's figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// The rows that bear its date. A backfill changes the figure itself.
    Dated,
    /// The rows that were added on it. A backfill shows on a later day.
    Added,
    /// All the rows of a table that each load replaces.
    Size,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub basis: Basis,
    pub shape: Shape,
    /// Ascending. A day that cannot be measured has none.
    pub periods: Vec<Period>,
}

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub day: Day,
    pub rows: f64,
    /// The table lost over half its rows, which is more than clearing out old ones takes.
    pub is_truncation: bool,
}

/// A table's row count over time: the first and last of each half day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(Vec<(Timestamp, u64)>);

impl Basis {
    pub fn words(self) -> &'static str {
        match self {
            Self::Timeline => "the times of its rows",
            Self::Profiles => "the row counts in DataHub's profiles",
            Self::Operations => "the row counts of its inserts",
            Self::Total => "the row count of its source",
        }
    }
}

impl Period {
    fn new(day: Day, rows: u64) -> Self {
        Self {
            day,
            rows: rows as f64,
            is_truncation: false,
        }
    }
}

impl Series {
    /// The first day may be partial, and empty days after the last row are a matter of freshness.
    pub fn of_arrivals(arrivals: &Arrivals, now: Timestamp) -> Self {
        let ends = arrivals
            .days
            .first()
            .zip(arrivals.last_whole_day(now - LATE_ROWS));
        let days = ends
            .into_iter()
            .flat_map(|(&(first, _), last)| (1..=last - first).map(move |days| first + days));
        let rows = |day| {
            arrivals
                .days
                .binary_search_by_key(&day, |it| it.0)
                .map_or(0, |at| arrivals.days[at].1)
        };
        Self {
            basis: Basis::Timeline,
            shape: Shape::Dated,
            periods: days.map(|it| Period::new(it, rows(it))).collect(),
        }
    }

    pub fn of_inserts(days: impl Iterator<Item = (Day, u64)>) -> Self {
        let periods = days.map(|(day, rows)| Period::new(day, rows)).collect();
        Self {
            basis: Basis::Operations,
            shape: Shape::Added,
            periods,
        }
    }

    /// A table that hardly ever shrinks is judged by its growth, and any other by its size.
    pub fn of_totals(basis: Basis, totals: &Totals, memory: &Memory) -> Self {
        let shift = totals.day_shift();
        let days: Vec<_> = totals
            .0
            .chunk_by(|a, b| Day::of(a.0 + shift) == Day::of(b.0 + shift))
            .collect();
        let steps = days.windows(2).map(|pair| {
            let ((began, before), (ended, after)) = (pair[0][0], pair[1][0]);
            let (rows, is_truncation) = (after as f64 - before as f64, after < before / 2);
            (
                ended.duration_since(began),
                Period {
                    day: Day::of(ended + shift),
                    rows,
                    is_truncation,
                },
            )
        });
        let steps: Vec<_> = steps.collect();
        let sound = || {
            steps
                .iter()
                .filter(|(_, step)| !memory.leaves_out(step.day))
        };
        let [rises, falls] =
            [1.0, -1.0].map(|sign| sound().filter(|(_, step)| step.rows * sign > 0.0).count());
        if rises * 2 < sound().count() || falls > (sound().count() / 10).max(1) {
            let size = |day: &&[(Timestamp, u64)]| {
                Period::new(Day::of(day[0].0 + shift), day[day.len() - 1].1)
            };
            return Self {
                basis,
                shape: Shape::Size,
                periods: days.iter().map(size).collect(),
            };
        }
        // Growth over an unusual stretch of time says nothing about one load.
        let mut lengths: Vec<_> = steps.iter().map(|(length, _)| *length).collect();
        lengths.sort_unstable();
        let usual = lengths.get(lengths.len() / 2).copied().unwrap_or(DAY);
        let alike = steps
            .into_iter()
            .filter(|(length, step)| (*length - usual).abs() <= usual / 6 || step.is_truncation);
        Self {
            basis,
            shape: Shape::Added,
            periods: alike.map(|(_, step)| step).collect(),
        }
    }
}

impl Totals {
    /// `at` must not lie before a time already noted.
    pub fn note(&mut self, at: Timestamp, rows: u64) {
        let half_day = |time: Timestamp| time.as_second().div_euclid(DAY.as_secs() / 2);
        match &self.0[..] {
            [.., (last, _)] if at < *last => return,
            [.., (last, known)] if half_day(*last) == half_day(at) && *known == rows => return,
            [.., (first, _), _] if half_day(*first) == half_day(at) => drop(self.0.pop()),
            _ => {}
        }
        // Age is taken at the count before, so that one wrong time wipes no history.
        let before = self.last().map_or(at, |(time, _)| time);
        self.0.push((at, rows));
        let old = self
            .0
            .partition_point(|(time, _)| before.duration_since(*time) > TOTALS_KEPT);
        self.0
            .drain(..old.min(self.0.len().saturating_sub(FEWEST_TOTALS_KEPT)));
    }

    /// A count of our own replaces any that were made under a clock that ran ahead. Those come after a gap,
    /// whereas history runs on from a `now` that has been set back.
    pub fn note_present(&mut self, now: Timestamp, rows: u64) {
        let past = self.0.partition_point(|(time, _)| *time <= now);
        if self
            .0
            .get(past)
            .is_some_and(|(next, _)| *next > now + DAY * 2)
            && (past > 0 || self.0.len() <= 2)
        {
            self.0.truncate(past);
        }
        self.note(now, rows);
    }

    pub fn last(&self) -> Option<(Timestamp, u64)> {
        self.0.last().copied()
    }

    /// Counts taken round midnight fall on either side of it, so their days run from noon to noon.
    fn day_shift(&self) -> SignedDuration {
        let is_near = |time: Timestamp| Day::of(time - HOUR * 3) != Day::of(time + HOUR * 3);
        let near = self.0.iter().filter(|(time, _)| is_near(*time)).count();
        if near * 4 > self.0.len() * 3 {
            DAY / 2
        } else {
            SignedDuration::ZERO
        }
    }
}
