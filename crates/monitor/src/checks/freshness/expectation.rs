//! By when a dataset must have had new data.

use dataforge_domain::{
    Timetable,
    time::{self, DAY, MINUTE},
};
use jiff::{SignedDuration, Timestamp};

use crate::observed::Cadence;

const LEAST_GRACE: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug)]
pub enum Expectation {
    Within(SignedDuration),
    Scheduled(Box<Timetable>),
    Learned(Cadence),
}

impl Expectation {
    /// When a dataset last written at `time` becomes late.
    pub fn due_after(&self, time: Timestamp) -> Timestamp {
        self.after_missing(1, time)
    }

    /// When it has been late twice over.
    pub fn critical_after(&self, time: Timestamp) -> Timestamp {
        self.after_missing(2, time)
    }

    fn after_missing(&self, loads: i32, time: Timestamp) -> Timestamp {
        match self {
            Self::Within(sla) => time + *sla * loads,
            Self::Learned(cadence) => cadence.after_missing(loads, time),
            Self::Scheduled(timetable) => {
                // A run whose clock is a little fast must not look like the one before.
                let run = (0..loads).try_fold(time + MINUTE, |time, _| timetable.next_run(time));
                run.and_then(|run| run.checked_add(timetable.grace).ok())
                    .unwrap_or(Timestamp::MAX)
            }
        }
    }

    /// When hearing nothing since `heard` has gone on too long.
    pub fn silent_after(&self, heard: Timestamp, is_crawled: bool) -> Timestamp {
        match self {
            Self::Within(sla) => heard + *sla + grace(*sla),
            // The schedule is the pipeline's. A crawl may well run only once a day.
            _ if is_crawled => self.due_after(heard).max(heard + DAY + grace(DAY)),
            _ => self.due_after(heard),
        }
    }

    /// Whether loads come at known times, and not merely often enough.
    pub fn has_rhythm(&self) -> bool {
        !matches!(self, Self::Within(_))
    }

    pub fn words(&self) -> String {
        match self {
            Self::Within(sla) => format!("SLA {}", time::duration(*sla)),
            Self::Scheduled(timetable) => timetable.to_string(),
            Self::Learned(cadence) => cadence.words().to_owned(),
        }
    }
}

/// How late a crawl that runs every `period` may be.
pub fn grace(period: SignedDuration) -> SignedDuration {
    (period / 4).max(LEAST_GRACE.min(period))
}
