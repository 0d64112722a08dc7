//! Turns what is known of a dataset's rows into one figure a day.

use dataforge_domain::time::{DAY, Day};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::observed::{Arrivals, Totals};

/// The rest of a day's rows may still be on their way for this long.
const LATE_ROWS: SignedDuration = SignedDuration::from_hours(6);

/// A failing day is reported until this many newer ones have been measured.
pub const DAYS_JUDGED: i32 = 14;
/// From the first figure to the first that can be judged. Fourteen days give thirteen whole ones.
pub const DAYS_NEEDED: i32 = 13;
pub const FEWEST_PERIODS: usize = 6;
/// Figures from the catalog say nothing of the present once three of their usual gaps have passed,
/// taken as no fewer and no more days than this.
const OUTDATED_DAYS: [i32; 2] = [7, 35];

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
    /// The rows that were added on that day. A backfill shows on a later day.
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
    pub fn is_long_enough(&self) -> bool {
        let ends = self.periods.first().zip(self.periods.last());
        self.periods.len() > FEWEST_PERIODS
            && ends.is_some_and(|(first, last)| last.day - first.day >= DAYS_NEEDED)
    }

    pub fn is_outdated(&self, now: Timestamp) -> bool {
        let Some((first, last)) = self.periods.first().zip(self.periods.last()) else {
            return false;
        };
        let gap = (last.day - first.day) / (self.periods.len() as i32 - 1).max(1);
        self.basis != Basis::Timeline
            && Day::of(now) - last.day > (3 * gap).clamp(OUTDATED_DAYS[0], OUTDATED_DAYS[1])
    }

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
                .binary_search_by_key(&day, |day| day.0)
                .map_or(0, |at| arrivals.days[at].1)
        };
        Self {
            basis: Basis::Timeline,
            shape: Shape::Dated,
            periods: days.map(|day| Period::new(day, rows(day))).collect(),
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
    /// `is_left_out` names the days that failed, which say nothing of its habits.
    pub fn of_totals(basis: Basis, totals: &Totals, is_left_out: impl Fn(Day) -> bool) -> Self {
        let shift = totals.day_shift();
        let days: Vec<_> = totals
            .counts()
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
        let sound = || steps.iter().filter(|(_, step)| !is_left_out(step.day));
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
