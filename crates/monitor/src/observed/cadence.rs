//! Learns when a dataset is usually written, so that a weekday table does not page on Sunday and
//! an hourly one need not wait a day.
//!
//! A pattern is kept only if it predicts the history that it came from, and the margin that it
//! allows grows with its errors there.

use dataforge_domain::time::Day;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::arrivals::Arrivals;

/// Since 1970.
pub(super) type Minute = i32;

const HOUR: i32 = 60;
pub(super) const DAY: i32 = 24 * HOUR;
const WEEK: i32 = 7 * DAY;
const LONGEST_MONTH: i32 = 31 * DAY;
const WEEKS_CONSULTED: usize = 4;
/// A day's rows may come in one batch the next morning.
const ROW_MARGIN: i32 = 12 * HOUR;

#[derive(Clone, Debug)]
pub struct Cadence {
    fit: Fit,
    /// Ascending.
    writes: Vec<Minute>,
    clock: Clock,
}

/// What the times that a cadence is asked about are times of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clock {
    Writes,
    /// Rows, where the pattern is that of the days that hold rows.
    RowDays,
    /// Rows, where the pattern is that of the writes that bring them up to a day later.
    RowsByWrites,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fit {
    pattern: Pattern,
    margin: i32,
    rhythm: Rhythm,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Pattern {
    /// As in the weeks before. Writes within `tolerance` minutes of each other are the same load.
    Week {
        tolerance: i32,
    },
    Every(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rhythm {
    Hourly,
    Daily,
    Weekdays,
    Weekly,
    Monthly,
    Other,
}

pub(super) fn minute(time: Timestamp) -> Minute {
    time.as_second()
        .div_euclid(60)
        .clamp(0, i64::from(Minute::MAX / 2)) as Minute
}

impl Cadence {
    pub(super) fn new(fit: Fit, writes: Vec<Minute>) -> Self {
        Self {
            fit,
            writes,
            clock: Clock::Writes,
        }
    }

    /// For a dataset judged by its newest row. Its rows cannot show how soon they are loaded, so
    /// this only ever excuses days off.
    pub fn of_rows(arrivals: &Arrivals, of_writes: Option<Self>) -> Option<Self> {
        let has_days_off = |fit: &Fit| !matches!(fit.rhythm, Rhythm::Hourly | Rhythm::Daily);
        let writes: Vec<_> = arrivals
            .days
            .iter()
            .map(|(day, _)| minute(day.end()))
            .collect();
        let by_writes = of_writes
            .filter(|cadence| has_days_off(&cadence.fit))
            .map(|cadence| Self {
                clock: Clock::RowsByWrites,
                ..cadence
            });
        by_writes.or_else(|| {
            let fit = Fit::learn(&writes).filter(has_days_off)?;
            Some(Self {
                fit: Fit {
                    margin: fit.margin.max(ROW_MARGIN),
                    ..fit
                },
                writes,
                clock: Clock::RowDays,
            })
        })
    }

    /// False if only the rows' dates have the rhythm, as those of a one-off snapshot may.
    pub fn shows_it_is_loaded(&self) -> bool {
        self.clock != Clock::RowDays
    }

    /// When so many loads after the one at `time` have all been missed.
    pub fn after_missing(&self, loads: i32, time: Timestamp) -> Timestamp {
        let start = match self.clock {
            Clock::Writes => minute(time),
            Clock::RowDays => minute(Day::of(time - SignedDuration::from_secs(1)).end()),
            Clock::RowsByWrites => minute(time) + DAY,
        };
        let next = |time: Minute, _| {
            self.fit
                .pattern
                .next(&self.writes, time)
                .unwrap_or(time + WEEK)
        };
        let due = (0..loads).fold(start, next) + self.fit.margin;
        Timestamp::from_second(i64::from(due) * 60).unwrap_or(Timestamp::MAX)
    }

    pub fn words(&self) -> &'static str {
        match self.fit.rhythm {
            Rhythm::Hourly => "usually loaded at least hourly",
            Rhythm::Daily => "usually loaded every day",
            Rhythm::Weekdays => "usually loaded on weekdays",
            Rhythm::Weekly => "usually loaded weekly",
            Rhythm::Monthly => "usually loaded monthly",
            Rhythm::Other => "usually loaded by now",
        }
    }
}

impl Pattern {
    /// When the load after the one at `time` is expected.
    fn next(self, writes: &[Minute], time: Minute) -> Option<Minute> {
        let tolerance = match self {
            Self::Every(gap) => return Some(time + gap),
            Self::Week { tolerance } => tolerance,
        };
        let after = time + tolerance;
        let first = *writes.first()?;
        let last = *writes.last()?;
        // The nearest other weeks that the history covers, later ones included.
        let weeks =
            ((after - last).div_euclid(WEEK) + 1).max(-2)..=(after - first).div_euclid(WEEK);
        let mut times = [0; WEEKS_CONSULTED];
        let mut found = 0;
        for back in weeks
            .filter(|weeks| *weeks != 0)
            .take(WEEKS_CONSULTED)
            .map(|weeks| weeks * WEEK)
        {
            times[found] = writes[writes.partition_point(|write| *write <= after - back)] + back;
            found += 1;
        }
        times[..found].sort_unstable();
        times[..found].get(found / 2).copied()
    }
}

impl Fit {
    /// `None` when the history is too short or too irregular.
    pub(super) fn learn(writes: &[Minute]) -> Option<Self> {
        let span = writes.last()? - writes.first()?;
        if span < 2 * WEEK - DAY / 2 {
            return None;
        }
        // The gap that a random moment falls in, which a burst of writes does not shorten.
        let mut gaps: Vec<_> = writes.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let mut covered = 0;
        let gap = gaps.into_iter().find(|gap| {
            covered += gap;
            covered >= span / 2
        })?;
        (gap < 5 * DAY)
            .then(|| Self::by_week(writes, gap))
            .flatten()
            .or_else(|| Self::by_interval(writes, gap))
    }

    fn by_week(writes: &[Minute], gap: i32) -> Option<Self> {
        let pattern = Pattern::Week {
            tolerance: (gap / 3).clamp(HOUR * 3 / 2, 8 * HOUR),
        };
        let predictions = writes
            .windows(2)
            .filter_map(|pair| Some((pair, pattern.next(writes, pair[0])?)));
        let (errors, waits): (Vec<_>, Vec<_>) = predictions
            .map(|(pair, due)| (pair[1] - due, due - pair[0]))
            .unzip();
        let span = writes.last()? - writes.first()?;
        let days_a_week = f64::from(WEEK) * distinct_days(writes) / f64::from(span);
        // It has days off if a long wait comes every two weeks or more often.
        let long_waits = waits.iter().filter(|wait| **wait > 40 * HOUR).count();
        let has_days_off = long_waits * 14 * DAY as usize >= span as usize;
        let rhythm = match has_days_off {
            true if (4.2..6.3).contains(&days_a_week) => Rhythm::Weekdays,
            true => Rhythm::Other,
            false if gap < HOUR * 7 / 4 => Rhythm::Hourly,
            false => Rhythm::Daily,
        };
        let is_enough = errors.len() >= 5;
        let margin = (gap / 4).clamp(2 * HOUR, 6 * HOUR) + 3 * largest_but_stalls(errors);
        (is_enough && margin <= gap.max(DAY)).then_some(Self {
            pattern,
            margin,
            rhythm,
        })
    }

    fn by_interval(writes: &[Minute], gap: i32) -> Option<Self> {
        let loads: Vec<_> = writes
            .chunk_by(|a, b| b - a < gap / 8)
            .map(|load| load[0])
            .collect();
        let mut gaps: Vec<_> = loads.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable();
        let usual = *gaps.get(gaps.len().checked_sub(1)? / 2)?;
        let (rhythm, usual, fewest) = match f64::from(usual) / f64::from(DAY) {
            6.0..8.0 => (Rhythm::Weekly, WEEK, 3),
            27.0..34.0 => (Rhythm::Monthly, LONGEST_MONTH, 2),
            2.0.. => (Rhythm::Other, usual, 6),
            _ => return None,
        };
        // A gap of two or three periods is a stall in the pattern, and not a flaw in it.
        let stalls = gaps
            .iter()
            .rev()
            .take(gaps.len() / 3)
            .take_while(|gap| **gap > usual * 3 / 2)
            .count();
        gaps.truncate(gaps.len() - stalls);
        let is_regular =
            largest_but_stalls(gaps.iter().map(|gap| (gap - usual).abs()).collect()) <= usual / 6;
        let lateness = largest_but_stalls(gaps.iter().map(|gap| gap - usual).collect());
        let margin = (usual / 4).min(4 * DAY) + 2 * lateness;
        (gaps.len() >= fewest && is_regular).then_some(Self {
            pattern: Pattern::Every(usual),
            margin,
            rhythm,
        })
    }
}

fn distinct_days(writes: &[Minute]) -> f64 {
    writes.chunk_by(|a, b| a / DAY == b / DAY).count() as f64 - 1.0
}

/// The largest error, or zero, once the few that may be real stalls are left out.
fn largest_but_stalls(mut errors: Vec<i32>) -> i32 {
    errors.sort_unstable();
    errors
        .iter()
        .rev()
        .nth((errors.len() / 6).min(4))
        .map_or(0, |error| (*error).max(0))
}
