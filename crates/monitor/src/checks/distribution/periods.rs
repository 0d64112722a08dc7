//! Cuts sampled rows into periods, and keeps what was counted of each.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{NO_TIME, Periods, Profile, Sample, SampleValues, TimeRange};
use dataforge_domain::time::{DAY, HOUR, WEEK};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::{
    drift::rows::{Rows, StoredRows, spread},
    plugin::{Context, Halt, Sampled, SideRecord},
};

/// The rows of a period that enter the history. More would show no change that matters.
pub const ROWS_KEPT: usize = 2048;
/// A history or a baseline reaches back this many weeks, or windows if those are longer.
const LONG_HISTORY: i32 = 8;
/// The history of windows shorter than a day reaches back this far.
const SHORT_HISTORY: SignedDuration = SignedDuration::from_hours(14 * 24);
const MOST_PERIODS: usize = 14 * 24;

/// What is kept of one period's rows. It holds counts and codes, and no row.
#[derive(Serialize, Deserialize)]
pub struct StoredPeriod {
    pub profile: Profile,
    pub rows: StoredRows,
}

impl SideRecord for StoredPeriod {
    const KIND: &'static str = "period";
}

/// By the start of each period.
pub type StoredPeriods = BTreeMap<Timestamp, Arc<StoredPeriod>>;

impl StoredPeriod {
    /// Those of the periods of a history that the state still has.
    pub fn load_all(context: &Context, history: &History) -> Result<StoredPeriods, Halt> {
        let starts = || history.periods.iter().map(|period| period.start);
        let ids: Vec<_> = starts().map(|start| Self::id(context, start)).collect();
        let records = starts().zip(context.load_all(&ids)?);
        Ok(records
            .filter_map(|(start, record)| Some((start, record?)))
            .collect())
    }

    pub fn save(self, context: &Context, start: Timestamp) -> Arc<Self> {
        context.save(&Self::id(context, start), self)
    }

    pub fn delete_all(context: &Context, starts: Vec<Timestamp>) {
        for start in starts {
            context.delete::<Self>(&Self::id(context, start));
        }
    }

    fn id(context: &Context, start: Timestamp) -> String {
        format!("{} {start}", context.home())
    }
}

/// How a source's time is cut.
#[derive(Clone, Copy)]
pub struct Calendar<'a> {
    pub time_column: &'a str,
    pub window: SignedDuration,
}

/// The sampled rows of a window or a period.
pub struct Slice<'a> {
    pub range: TimeRange,
    pub sample: Sample,
    /// The counts of all that was read with it.
    pub whole: &'a Profile,
}

impl Calendar<'_> {
    pub fn period(&self) -> SignedDuration {
        self.window.min(DAY)
    }

    /// How far back a baseline reaches.
    pub fn longest_span(&self) -> SignedDuration {
        self.window.max(WEEK).saturating_mul(LONG_HISTORY)
    }

    /// The least time that shows a column's usual swing: two windows, but one to eight weeks.
    pub fn shortest_span(&self) -> SignedDuration {
        self.window
            .saturating_mul(2)
            .clamp(WEEK, WEEK * LONG_HISTORY)
    }

    /// How many periods a history holds.
    pub fn history_length(&self) -> usize {
        let span = match self.window < DAY {
            true => SHORT_HISTORY,
            false => self.longest_span(),
        };
        ((span.as_secs() / self.period().as_secs().max(1)) as usize).min(MOST_PERIODS)
    }

    pub fn period_at(&self, time: Timestamp) -> TimeRange {
        let step = self.period().as_secs().max(1);
        let start = time.as_second() - time.as_second().rem_euclid(step);
        let start = Timestamp::from_second(start).unwrap_or(time);
        TimeRange {
            start,
            end: start.checked_add(self.period()).unwrap_or(start),
        }
    }

    /// The periods that hold sampled rows, oldest first.
    pub fn split<'s>(&self, read: &'s Sampled) -> Vec<Slice<'s>> {
        let sample = &read.sample;
        let mut rows_of: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
        let step = self.period().as_secs().max(1);
        for (row, time) in self.times(sample).iter().enumerate() {
            if *time != NO_TIME {
                let period = time.div_euclid(step * 1_000_000);
                rows_of.entry(period * step).or_default().push(row);
            }
        }
        let slice = |(start, rows): (i64, Vec<usize>)| {
            let drawn_from = sample.drawn_from * rows.len() as u64 / sample.rows as u64;
            Some(Slice {
                range: self.period_at(Timestamp::from_second(start).ok()?),
                sample: sample.select(&rows, drawn_from),
                whole: &read.profile,
            })
        };
        rows_of.into_iter().filter_map(slice).collect()
    }

    fn times<'s>(&self, sample: &'s Sample) -> &'s [i64] {
        match sample.column(self.time_column).map(|column| &column.values) {
            Some(SampleValues::Times(times)) => times,
            _ => &[],
        }
    }

    /// For whole periods, each with its start and its rows. `None` without any.
    pub fn axis(&self, periods: impl IntoIterator<Item = (Timestamp, u64)>) -> Option<Periods> {
        let (starts, rows): (Vec<Timestamp>, Vec<u64>) = periods.into_iter().unzip();
        let mut hours = [0; 24];
        if self.period() < DAY {
            for (start, rows) in starts.iter().zip(&rows) {
                hours[(start.as_second().rem_euclid(DAY.as_secs()) / HOUR.as_secs()) as usize] +=
                    rows;
            }
        } else {
            hours.fill(rows.iter().sum::<u64>().div_ceil(24));
        }
        Some(Periods {
            column: self.time_column.to_owned(),
            step: self.period(),
            oldest: *starts.first()?,
            newest: self.period_at(*starts.last()?).end - SignedDuration::from_secs(1),
            starts,
            rows,
            hours,
        })
    }
}

impl Slice<'_> {
    pub fn stored(&self, segments: &[String]) -> StoredPeriod {
        let kept: Vec<usize> = spread(self.sample.rows, ROWS_KEPT).collect();
        let kept = self.sample.select(&kept, self.sample.drawn_from);
        StoredPeriod {
            profile: kept.profile(self.whole, None).thinned(),
            rows: StoredRows::new(&Rows::new(self.sample.clone(), None), segments),
        }
    }
}
