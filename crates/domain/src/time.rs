//! Durations and instants as people type and read them. Everything is UTC.

use std::ops::{Add, Sub};

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

pub const MINUTE: SignedDuration = SignedDuration::from_mins(1);
pub const HOUR: SignedDuration = SignedDuration::from_hours(1);
pub const DAY: SignedDuration = SignedDuration::from_hours(24);
pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Clocks differ by this much without anything being wrong.
pub const CLOCK_SKEW: SignedDuration = HOUR;
const YEAR_2000_MILLIS: i64 = 946_684_800_000;
const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 3660);

/// Stands in for a [`Timestamp`] where a JSON Schema is derived.
#[derive(schemars::JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct TimeText(pub String);

/// A calendar day, counted from 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day(i32);

impl Day {
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second().div_euclid(DAY.as_secs()) as i32)
    }

    pub fn on(date: civil::Date) -> Self {
        Self((date.duration_since(civil::date(1970, 1, 1)).as_secs() / DAY.as_secs()) as i32)
    }

    pub fn date(self) -> civil::Date {
        TimeZone::UTC.to_datetime(self.start()).date()
    }

    pub fn start(self) -> Timestamp {
        let bound = if self.0 < 0 {
            Timestamp::MIN
        } else {
            Timestamp::MAX
        };
        Timestamp::from_second(i64::from(self.0) * DAY.as_secs()).unwrap_or(bound)
    }

    pub fn end(self) -> Timestamp {
        (self + 1).start()
    }
}

impl Add<i32> for Day {
    type Output = Self;

    fn add(self, days: i32) -> Self {
        Self(self.0 + days)
    }
}

impl Sub for Day {
    type Output = i32;

    fn sub(self, earlier: Self) -> i32 {
        self.0 - earlier.0
    }
}

/// Reads `90m`, `6h`, `7d` or `1 week`.
pub fn parse_duration(text: &str) -> Result<SignedDuration, String> {
    let span = text
        .trim()
        .to_lowercase()
        .parse::<Span>()
        .or_else(|_| text.parse());
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .ok()
        .filter(|duration| duration.is_positive() && *duration <= LONGEST)
        .ok_or_else(|| {
            format!("{text:?} is not a duration of up to ten years, such as 30m, 6h or 7d")
        })
}

/// Reads an RFC 3339 time, or a date or time with no zone as UTC.
pub fn parse_instant(text: &str) -> Result<Timestamp, String> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>()?);
    let instant = text.parse().or_else(|_| in_utc()).ok();
    // The bound leaves room to add any duration without overflow.
    instant
        .filter(|instant: &Timestamp| (0..100_000_000_000).contains(&instant.as_second()))
        .ok_or_else(|| format!("{text:?} is not a time such as 2026-03-01 or 2026-03-01T06:00:00Z"))
}

pub fn from_millis(millis: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis).ok()
}

/// Reads a time from the catalog, or says why it cannot be right. Zero is how DataHub spells "not known".
pub fn plausible(millis: i64, now: Timestamp) -> Result<Option<Timestamp>, &'static str> {
    let latest = (now + CLOCK_SKEW).as_millisecond();
    let fits = |millis: i64| (YEAR_2000_MILLIS..=latest).contains(&millis);
    match millis {
        0 => Ok(None),
        _ if fits(millis) => Ok(from_millis(millis).map(|time| time.min(now))),
        _ if fits(millis.saturating_mul(1000)) => {
            Err("it looks like seconds, and DataHub expects milliseconds")
        }
        _ if fits(millis / 1000) => {
            Err("it looks like microseconds, and DataHub expects milliseconds")
        }
        _ if fits(millis / 1_000_000) => {
            Err("it looks like nanoseconds, and DataHub expects milliseconds")
        }
        _ if millis > latest => Err("it is in the future"),
        _ => Err("it is before the year 2000"),
    }
}

/// `2026-03-01 06:00 UTC`.
pub fn instant(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// `45 min`, `36 h`, `9 days`: the largest unit that loses little.
pub fn duration(length: SignedDuration) -> String {
    let seconds = length.as_secs_f64().max(0.0);
    let (unit, name) = match seconds {
        ..60.0 => (1.0, "s"),
        3600.0 | 7200.0..259_200.0 => (3600.0, "h"),
        ..7200.0 => (60.0, "min"),
        _ => (86_400.0, "days"),
    };
    format!("{:.0} {name}", seconds / unit)
}
