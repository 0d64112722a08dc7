//! When a dataset is expected to get new data.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp, civil::Date, tz::TimeZone};

use super::time;

/// A promise about a dataset's freshness.
#[derive(Clone, Debug)]
pub enum Sla {
    /// Never longer than this without new data.
    Within(SignedDuration),
    /// New data after each scheduled run.
    Scheduled(Box<Timetable>),
    /// The dataset is not meant to change.
    Static,
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub cron: Cron,
    pub zone: TimeZone,
    /// How long a run may take.
    pub grace: SignedDuration,
    pub skip: Vec<Date>,
}

impl Timetable {
    /// The first run after `time` that is not on a skipped date.
    pub fn next_run(&self, mut time: Timestamp) -> Option<Timestamp> {
        loop {
            time = self.cron.next_after(time, &self.zone)?;
            if !self.skip.contains(&self.zone.to_datetime(time).date()) {
                return Some(time);
            }
        }
    }
}

impl fmt::Display for Timetable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let zone = self.zone.iana_name().unwrap_or("UTC");
        write!(
            f,
            "schedule {} {zone}, grace {}",
            self.cron,
            time::duration(self.grace)
        )
    }
}

/// A five-field cron expression.
#[derive(Clone, Debug)]
pub struct Cron {
    text: String,
    pattern: Box<croner::Cron>,
}

impl Cron {
    /// The run before the last one before `time`, in UTC.
    pub fn second_last(&self, time: Timestamp) -> Option<Timestamp> {
        let before = |time| self.pattern.find_previous_occurrence(&time, false).ok();
        let run = before(before(chrono::DateTime::from_timestamp(
            time.as_second(),
            0,
        )?)?)?;
        Timestamp::from_second(run.timestamp()).ok()
    }

    fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        // croner walks the wall clock, passed to it as if it were UTC; jiff then applies the zone.
        let wall = TimeZone::UTC.to_timestamp(zone.to_datetime(time)).ok()?;
        let mut wall = chrono::DateTime::from_timestamp(wall.as_second(), 0)?;
        loop {
            wall = self.pattern.find_next_occurrence(&wall, false).ok()?;
            let civil = TimeZone::UTC.to_datetime(Timestamp::from_second(wall.timestamp()).ok()?);
            let next = zone.to_timestamp(civil).ok()?;
            // An hour that daylight saving repeats maps to its first occurrence, which may be past.
            if next > time {
                return Some(next);
            }
        }
    }
}

impl FromStr for Cron {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |why: &dyn fmt::Display| {
            format!("{text:?} is not a five-field cron expression such as \"0 6 * * 1-5\": {why}")
        };
        let fields: Vec<_> = text.split_whitespace().collect();
        if fields.len() != 5 {
            return Err(refuse(&format!("it has {} fields", fields.len())));
        }
        let text = fields.join(" ");
        let cron = Cron {
            pattern: Box::new(text.parse().map_err(|error| refuse(&error))?),
            text,
        };
        match cron.next_after(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(cron),
            None => Err(refuse(&"it never fires")),
        }
    }
}

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
