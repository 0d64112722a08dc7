//! Finds when a dataset last got new data, and when DataHub last had the chance to learn of more.

use dataforge_domain::{
    Activity, Snapshot,
    time::{MINUTE, plausible},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// An operation reported later than this was found by a crawl, and not pushed by its pipeline.
const PUSH_DELAY: SignedDuration = SignedDuration::from_mins(10);

/// What the catalog has on one dataset.
pub struct CatalogEntry<'a> {
    pub activity: &'a Activity,
    pub snapshot: &'a Snapshot,
    /// Its last write as remembered, for when newer operations of other kinds hide it.
    pub hidden_write: Option<Timestamp>,
    /// Lineage names this sibling as an input.
    pub is_read: bool,
}

/// From the weakest to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Signal {
    #[serde(rename = "lastModified")]
    LastModified,
    #[serde(rename = "operation")]
    Operation,
    #[serde(rename = "tableLog")]
    TableLog,
    #[serde(rename = "newestRow")]
    NewestRow,
    /// For a view.
    #[serde(rename = "upstream")]
    Upstream,
}

/// When a dataset last got new data, and how that is known.
#[derive(Clone, Debug)]
pub struct LastWrite {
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

impl LastWrite {
    /// One that dataforge has just read from the source itself.
    pub fn read_now(signal: Signal, last_write: Timestamp, now: Timestamp) -> Self {
        Self {
            signal,
            last_write: last_write.min(now),
            observed: now,
            crawls: Vec::new(),
            found_by_crawl: None,
            unreported_change: None,
            is_upper_bound: false,
        }
    }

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
            Self::TableLog => "the last write in its table's log",
            Self::NewestRow => "the time of its newest row",
            Self::Upstream => "the newest write to the tables under it",
        }
    }
}

/// The best signal among a dataset's siblings. Between equal signals, a sibling that is read speaks
/// for itself. Times that cannot be right are described in `set_aside`.
pub fn best(
    siblings: &[CatalogEntry],
    now: Timestamp,
    set_aside: &mut Vec<String>,
) -> Option<LastWrite> {
    let readings = siblings
        .iter()
        .filter_map(|entry| Some((entry.is_read, read(entry, now, set_aside)?)));
    let best = readings.max_by_key(|(is_read, reading)| {
        let time = reading.last_write.as_millisecond();
        (
            reading.signal,
            *is_read,
            if *is_read { -time } else { time },
        )
    });
    best.map(|(_, reading)| reading)
}

/// A view has new data when any table under it has, so each must have a signal.
pub fn of_view(tables: &[Vec<CatalogEntry>], now: Timestamp) -> Option<LastWrite> {
    let readings = tables.iter().map(|table| best(table, now, &mut Vec::new()));
    let readings: Vec<_> = readings.collect::<Option<_>>()?;
    let signal = readings.iter().map(|reading| reading.signal).max()?;
    let newest = readings
        .into_iter()
        .max_by_key(|reading| reading.last_write)?;
    let found_by_crawl = newest
        .found_by_crawl
        .or(newest.is_crawled().then_some(newest.observed));
    Some(LastWrite {
        signal,
        found_by_crawl,
        ..newest
    })
}

fn read(entry: &CatalogEntry, now: Timestamp, set_aside: &mut Vec<String>) -> Option<LastWrite> {
    let CatalogEntry {
        activity, snapshot, ..
    } = entry;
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
    let mut last_write = None;
    let mut last_upkeep = None;
    let mut found_by_crawl = None;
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
        if !operation.brings_data() {
            last_upkeep = last_upkeep.max(Some(happened));
        } else if Some(happened) > last_write {
            last_write = Some(happened);
            found_by_crawl = by_crawl;
        }
    }
    if last_write.is_none() && last_upkeep.is_some() {
        last_write = entry.hidden_write;
        found_by_crawl = crawls
            .iter()
            .copied()
            .max()
            .filter(|_| last_write.is_some());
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
    Some(LastWrite {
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
