//! When a source's rows happened.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub(super) const HOUR: i64 = 3600;
pub(super) const DAY: i64 = 24 * HOUR;
/// 1970-01-05, so that weeks start on a Monday.
const FIRST_MONDAY: i64 = 4 * DAY;
/// Over two years of hours.
const MOST_STEPS: usize = 20_000;

/// From `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeRange {
    pub start: Timestamp,
    pub end: Timestamp,
}

/// Row counts over time, in UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// An hour, unless over 20,000 hours hold rows: then a day, a week or a multiple of a week.
    pub step: SignedDuration,
    /// The start of each step that holds rows, and how many, ascending.
    pub counts: Vec<(Timestamp, u64)>,
    pub oldest: Option<Timestamp>,
    pub newest: Option<Timestamp>,
    /// Rows without a time.
    pub nulls: u64,
}

impl Timeline {
    /// From row counts by hour, in any order, the oldest and newest time, and the rows without one.
    pub fn from_hours(
        hours: impl IntoIterator<Item = (Timestamp, u64)>,
        span: Option<(Timestamp, Timestamp)>,
        nulls: u64,
    ) -> Self {
        Self::from_steps(hours.into_iter().collect(), HOUR, span, nulls)
    }

    pub(crate) fn from_steps(
        counts: Vec<(Timestamp, u64)>,
        seconds: i64,
        span: Option<(Timestamp, Timestamp)>,
        nulls: u64,
    ) -> Self {
        let (step, counts) = regroup(counts, seconds, MOST_STEPS);
        let (oldest, newest) = span.unzip();
        Self {
            step,
            counts,
            oldest,
            newest,
            nulls,
        }
    }
}

/// Sums counts into the shortest steps, of at least `step` seconds, that leave at most `most`.
/// Empty steps cost nothing, so one stray date in 1970 does not coarsen the rest.
pub(super) fn regroup(
    mut counts: Vec<(Timestamp, u64)>,
    mut step: i64,
    most: usize,
) -> (SignedDuration, Vec<(Timestamp, u64)>) {
    loop {
        let mut sums = BTreeMap::new();
        for (time, rows) in counts {
            let start = time.as_second() - (time.as_second() - FIRST_MONDAY).rem_euclid(step);
            *sums
                .entry(Timestamp::from_second(start).unwrap_or(Timestamp::MIN))
                .or_default() += rows;
        }
        counts = sums.into_iter().collect();
        if counts.len() <= most {
            return (SignedDuration::from_secs(step), counts);
        }
        step = match step {
            HOUR => DAY,
            DAY => 7 * DAY,
            weeks => 4 * weeks,
        };
    }
}
