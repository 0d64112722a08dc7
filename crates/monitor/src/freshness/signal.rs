//! Finds when a dataset last got new data, and when DataHub last had the chance to learn of more.

use dataforge_domain::{
    Activity, OperationKind, Snapshot,
    time::{self, HOUR, MINUTE},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Clocks differ by this much without anything being wrong.
pub const SKEW: SignedDuration = HOUR;
const YEAR_2000_MILLIS: i64 = 946_684_800_000;
/// An operation reported later than this was found by a crawl, and not pushed by its pipeline.
const PUSH_DELAY: SignedDuration = SignedDuration::from_mins(10);

/// What the catalog has on a dataset and on each of its siblings.
pub type Entries<'a> = Vec<(&'a Activity, &'a Snapshot)>;

/// From the weakest to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Signal {
    #[serde(rename = "lastModified")]
    LastModified,
    #[serde(rename = "operation")]
    Operation,
    #[serde(rename = "newestRow")]
    NewestRow,
    /// For a view.
    #[serde(rename = "upstream")]
    Upstream,
}

#[derive(Clone, Debug)]
pub struct Reading {
    pub signal: Signal,
    pub last_write: Timestamp,
    /// The latest moment up to which the signal is known.
    pub observed: Timestamp,
    /// When crawls are known to have run.
    pub crawls: Vec<Timestamp>,
    /// When a crawl reported the last write; `None` when its pipeline pushed it, or no operation is on record.
    pub found_by_crawl: Option<Timestamp>,
    /// A `lastModified` that no operation accounts for, as when a crawl has not yet got to those.
    pub unreported_change: Option<Timestamp>,
    /// The time is that of an ALTER, so the data can only be that old or older.
    pub is_upper_bound: bool,
}

impl Reading {
    /// Whether news of a write has to wait for a crawl.
    pub fn is_crawled(&self) -> bool {
        self.signal == Signal::LastModified || self.found_by_crawl.is_some()
    }
}

impl Signal {
    pub fn words(self) -> &'static str {
        match self {
            Self::LastModified => "its lastModified time",
            Self::Operation => "its newest data-changing operation",
            Self::NewestRow => "the time of its newest row",
            Self::Upstream => "the newest write to the tables under it",
        }
    }
}

/// The best reading of a dataset. Times that cannot be right are described in `set_aside`.
pub fn best(entries: &Entries, now: Timestamp, set_aside: &mut Vec<String>) -> Option<Reading> {
    let readings = entries
        .iter()
        .filter_map(|(activity, snapshot)| read(activity, snapshot, now, set_aside));
    readings.max_by_key(|reading| (reading.signal, reading.last_write))
}

/// A view has new data when any table under it has, so each must have a signal.
pub fn of_view(tables: &[Entries], now: Timestamp) -> Option<Reading> {
    let readings: Vec<_> = tables
        .iter()
        .map(|table| best(table, now, &mut Vec::new()))
        .collect::<Option<_>>()?;
    let signal = readings.iter().map(|reading| reading.signal).max()?;
    let newest = readings
        .into_iter()
        .max_by_key(|reading| reading.last_write)?;
    let found_by_crawl = newest
        .found_by_crawl
        .or(newest.is_crawled().then_some(newest.observed));
    Some(Reading {
        signal,
        found_by_crawl,
        ..newest
    })
}

fn read(
    activity: &Activity,
    snapshot: &Snapshot,
    now: Timestamp,
    set_aside: &mut Vec<String>,
) -> Option<Reading> {
    let mut checked = |what: &str, millis| {
        plausible(millis, now).unwrap_or_else(|why| {
            if !set_aside.iter().any(|note| note.starts_with(what)) {
                set_aside.push(format!(
                    "{what} {millis} is implausible and was set aside: {why}"
                ));
            }
            None
        })
    };
    let crawled = |time: Option<Timestamp>| plausible(time?.as_millisecond(), now).ok().flatten();
    let mut crawls = Vec::new();
    let mut observed = None;
    let (mut last_write, mut last_upkeep, mut found_by_crawl) = (None, None, None);
    for operation in &activity.operations {
        let Some(happened) = checked("the operation time", operation.happened_millis) else {
            continue;
        };
        let reported = plausible(operation.reported_millis, now)
            .ok()
            .flatten()
            .unwrap_or(happened);
        observed = observed.max(Some(reported));
        let by_crawl = (reported > happened + PUSH_DELAY).then_some(reported);
        crawls.extend(by_crawl);
        if operation.kind != OperationKind::Upkeep && Some(happened) > last_write {
            found_by_crawl = by_crawl;
        }
        let newest = if operation.kind == OperationKind::Upkeep {
            &mut last_upkeep
        } else {
            &mut last_write
        };
        *newest = Some(happened).max(*newest);
    }
    let modified = snapshot.modified;
    let last_modified = modified.and_then(|modified| checked("lastModified", modified.millis));
    let is_upkeep = |time: Timestamp| {
        last_upkeep.is_some_and(|upkeep| time.duration_since(upkeep).abs() <= MINUTE)
    };
    let (signal, last_write) = last_write
        .map(|time| (Signal::Operation, time))
        .or(last_modified.map(|time| (Signal::LastModified, time)))?;
    // A crawl that finds no new operation writes none, so only the table's other aspects date it.
    let seen = crawled(match signal {
        Signal::LastModified => modified.and_then(|modified| modified.observed),
        _ => snapshot.crawled,
    });
    observed = observed.max(seen);
    crawls.extend(seen);
    Some(Reading {
        signal,
        last_write,
        observed: observed.map_or(last_write, |observed| observed.max(last_write)),
        crawls,
        found_by_crawl,
        unreported_change: last_modified
            .filter(|time| *time > last_write + MINUTE && !is_upkeep(*time)),
        is_upper_bound: signal == Signal::LastModified && is_upkeep(last_write),
    })
}

/// Zero is how DataHub spells "not known".
pub fn plausible(millis: i64, now: Timestamp) -> Result<Option<Timestamp>, &'static str> {
    let latest = (now + SKEW).as_millisecond();
    let fits = |millis: i64| (YEAR_2000_MILLIS..=latest).contains(&millis);
    match millis {
        0 => Ok(None),
        _ if fits(millis) => Ok(time::from_millis(millis).map(|time| time.min(now))),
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
