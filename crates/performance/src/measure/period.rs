//! The periods that metrics are followed over. Times are UTC, in microseconds since 1970.

use std::collections::BTreeSet;

use dataforge_adapters::{NO_TIME, Sample, SampleValues};
use dataforge_domain::time::Day;
use jiff::Timestamp;
use serde::Serialize;

const HOUR: i64 = 3_600_000_000;
const DAY: i64 = 24 * HOUR;
/// 1970-01-05: weeks start on a Monday.
const FIRST_MONDAY: i64 = 4 * DAY;
/// The most periods that the reference and the current rows should each be cut into.
const MOST_PERIODS: [usize; 2] = [200, 62];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

impl Step {
    /// The shortest that leaves few enough periods.
    pub fn fitting(samples: [&Sample; 2], column: &str) -> Option<Self> {
        let hours = |sample: &Sample| -> BTreeSet<i64> {
            match sample.column(column).map(|column| &column.values) {
                Some(SampleValues::Times(times)) => (times.iter())
                    .filter_map(|&time| Self::Hour.start(time))
                    .collect(),
                _ => BTreeSet::new(),
            }
        };
        let hours = samples.map(hours);
        let fits = |step: &Self| {
            let periods = |hours: &BTreeSet<i64>| -> BTreeSet<_> {
                hours.iter().map(|&hour| step.start(hour)).collect()
            };
            (hours.iter().zip(MOST_PERIODS)).all(|(hours, most)| periods(hours).len() <= most)
        };
        let are_dates = hours.iter().flatten().all(|hour| hour % DAY == 0);
        let steps = [Self::Hour, Self::Day, Self::Week, Self::Month, Self::Year];
        steps.into_iter().skip(usize::from(are_dates)).find(fits)
    }

    /// The start of the period that holds a time.
    #[inline]
    pub fn start(self, time: i64) -> Option<i64> {
        let date = || Some(Day::of(Timestamp::from_microsecond(time).ok()?).date());
        let first_day = match self {
            _ if time == NO_TIME => return None,
            Self::Hour => return time.checked_sub(time.rem_euclid(HOUR)),
            Self::Day => return time.checked_sub(time.rem_euclid(DAY)),
            Self::Week => {
                return time.checked_sub(time.checked_sub(FIRST_MONDAY)?.rem_euclid(7 * DAY));
            }
            Self::Month => date()?.first_of_month(),
            Self::Year => date()?.first_of_year(),
        };
        Some(Day::on(first_day).start().as_microsecond())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Hour => "hour",
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Year => "year",
        }
    }

    /// A period as people write it.
    pub fn spell(self, start: Timestamp) -> String {
        let spelling = match self {
            Self::Hour => "%Y-%m-%d %H:%M",
            Self::Day | Self::Week => "%Y-%m-%d",
            Self::Month => "%Y-%m",
            Self::Year => "%Y",
        };
        start.strftime(spelling).to_string()
    }
}
