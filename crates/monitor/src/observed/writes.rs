//! A dataset's recent writes, gathered over passes so that one short page of operations is enough.

use std::collections::BTreeMap;

use dataforge_domain::{
    Operation, OperationKind,
    time::{self, Day, plausible},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cadence::{Cadence, DAY, Fit, Minute, minute};

const MINUTES_KEPT: i32 = 29 * DAY;
/// However old they are, for a table that is seldom written.
const FEWEST_KEPT: usize = 40;
/// Writes closer together than this count as one.
const CLOSEST: i32 = 40;
const INSERT_DAYS_KEPT: i32 = 70;
/// A page of operations that spans this long needs no deeper one.
const LONG_ENOUGH: i32 = 15 * DAY;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writes {
    /// Ascending, with none missing between the first and the last.
    #[serde(with = "gaps")]
    minutes: Vec<Minute>,
    /// `None` while the times are those of `lastModified`.
    newest_operation: Option<Timestamp>,
    /// The newest operation of any kind, where that is later than the last write.
    #[serde(skip_serializing_if = "Option::is_none")]
    upkeep_until: Option<Timestamp>,
    /// The newest operation that brought data, where that is not `newest_operation`. If no page has
    /// reached one, it is the oldest operation that was read, which the last write came before.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_data: Option<Timestamp>,
    fit: Option<Fit>,
    /// Each day's inserted rows, and in how many inserts.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    inserts: BTreeMap<Day, (u64, u32)>,
}

/// The newest operations of a dataset, in any order.
#[derive(Clone, Copy)]
pub struct OperationPage<'a> {
    pub operations: &'a [Operation],
    /// There may be older ones.
    pub is_full: bool,
}

impl OperationPage<'_> {
    /// A time a little ahead of `now` stays as it is, or each pass would take it for another write.
    fn timed(&self, now: Timestamp) -> impl Iterator<Item = (Timestamp, &Operation)> {
        let timed = self.operations.iter().filter(move |operation| {
            matches!(plausible(operation.happened_millis, now), Ok(Some(_)))
        });
        timed.filter_map(|operation| {
            Some((time::from_millis(operation.happened_millis)?, operation))
        })
    }

    pub fn last_write(&self, now: Timestamp) -> Option<Timestamp> {
        self.timed(now)
            .filter(|(_, operation)| operation.brings_data())
            .map(|(time, _)| time.min(now))
            .max()
    }
}

impl Writes {
    pub fn newest_operation(&self) -> Option<Timestamp> {
        self.newest_operation
    }

    /// The newest operation that brought data, as far as is known.
    pub fn last_write(&self) -> Option<Timestamp> {
        self.last_data.or(self.newest_operation)
    }

    /// Whether the page reaches back to what is known.
    fn joins(&self, page: OperationPage, now: Timestamp) -> bool {
        let oldest = page.timed(now).map(|(time, _)| time).min();
        let known = self.upkeep_until.max(self.newest_operation);
        known.is_some_and(|known| !page.is_full || oldest.is_none_or(|oldest| oldest <= known))
    }

    /// Whether the page neither reaches back to what is known nor says enough by itself.
    pub fn needs_more_than(&self, page: OperationPage, now: Timestamp) -> bool {
        let minutes = || page.timed(now).map(|(time, _)| minute(time));
        let span = minutes()
            .max()
            .zip(minutes().min())
            .map(|(newest, oldest)| newest - oldest);
        let says_too_little =
            span.is_some_and(|span| span < LONG_ENOUGH || page.last_write(now).is_none());
        page.is_full && !self.joins(page, now) && says_too_little
    }

    pub fn note_operations(&mut self, page: OperationPage, now: Timestamp) {
        let times = || page.timed(now).map(|(time, _)| time);
        // A hole in the record must not be learned as a usual pause.
        if !self.joins(page, now) && (page.is_full || page.last_write(now).is_some()) {
            *self = Self::default();
        }
        let with_data = page
            .timed(now)
            .filter(|(_, operation)| operation.brings_data());
        let last_data = with_data.map(|(time, _)| time).max().max(self.last_write());
        let last_data = last_data.or(times().min().filter(|_| page.is_full));
        self.note_loads(page, now);
        self.last_data = last_data.filter(|time| Some(*time) != self.newest_operation);
        let newest = times().max().max(self.upkeep_until);
        self.upkeep_until =
            newest.filter(|time| Some(*time) > self.newest_operation && last_data.is_some());
    }

    /// Empty loads count too: they show a day without rows.
    fn note_loads(&mut self, page: OperationPage, now: Timestamp) {
        let mut writes: Vec<_> = page
            .timed(now)
            .filter(|(_, operation)| operation.kind != OperationKind::Upkeep)
            .collect();
        // Each crawl may report the same write again.
        writes.sort_by_key(|(time, operation)| (*time, operation.rows));
        writes.dedup_by_key(|(time, operation)| (*time, operation.rows));
        let Some(&(newest, _)) = writes.last() else {
            return;
        };

        let mut listed: BTreeMap<Day, (u64, u32)> = BTreeMap::new();
        for (time, operation) in writes
            .iter()
            .filter(|(_, operation)| operation.kind == OperationKind::Insert)
        {
            let Some(rows) = operation.rows else { continue };
            let is_new = self.newest_operation.is_none_or(|known| *time > known);
            for days in [Some(&mut listed), is_new.then_some(&mut self.inserts)]
                .into_iter()
                .flatten()
            {
                let (sum, count) = days.entry(Day::of(*time)).or_default();
                (*sum, *count) = (sum.saturating_add(rows), *count + 1);
            }
        }
        // An insert that was reported late is older than the newest known one.
        for (day, sum) in listed {
            let known = self.inserts.entry(day).or_default();
            *known = sum.max(*known);
        }
        self.inserts
            .retain(|day, _| Day::of(newest) - *day < INSERT_DAYS_KEPT);
        self.newest_operation = self.newest_operation.max(Some(newest));
        let with_data = writes
            .iter()
            .filter(|(_, operation)| operation.brings_data());
        self.add(with_data.map(|(time, _)| minute(*time)));
    }

    /// For a dataset without operations.
    pub fn note_modified(&mut self, millis: i64, now: Timestamp) {
        let Ok(Some(modified)) = plausible(millis, now) else {
            return;
        };
        match self.newest_operation {
            // They may only be hidden for now.
            Some(newest) if minute(modified) - minute(newest) < MINUTES_KEPT => return,
            Some(_) => *self = Self::default(),
            None => {}
        }
        self.add([minute(modified)]);
    }

    /// `times` ascend. Learning is the costly part, and is done at a day's first write.
    fn add(&mut self, times: impl IntoIterator<Item = Minute>) {
        let known = self.minutes.last().copied();
        for time in times {
            if self
                .minutes
                .last()
                .is_none_or(|last| time - last >= CLOSEST)
            {
                self.minutes.push(time);
            }
        }
        if let Some(&newest) = self
            .minutes
            .last()
            .filter(|newest| known.is_none_or(|known| known / DAY < *newest / DAY))
        {
            let old = self
                .minutes
                .partition_point(|time| newest - time > MINUTES_KEPT);
            self.minutes
                .drain(..old.min(self.minutes.len().saturating_sub(FEWEST_KEPT)));
            self.fit = Fit::learn(&self.minutes);
        }
    }

    /// Oldest first.
    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.minutes
            .iter()
            .filter_map(|minute| Timestamp::from_second(i64::from(*minute) * 60).ok())
    }

    pub fn cadence(&self) -> Option<Cadence> {
        Some(Cadence::new(self.fit?, self.minutes.clone()))
    }

    /// The rows inserted on each whole day. The first may be partial, and the last is whole once it
    /// has had as many inserts as any day of the week before it.
    pub fn inserted(&self) -> impl Iterator<Item = (Day, u64)> {
        let mut counts = self.inserts.values().rev().map(|(_, count)| *count);
        let is_last_whole = counts.next() >= counts.take(7).max();
        let whole = self.inserts.len() - usize::from(!is_last_whole);
        self.inserts
            .iter()
            .take(whole)
            .skip(1)
            .map(|(day, (rows, _))| (*day, *rows))
    }

    pub fn counts_rows(&self) -> bool {
        !self.inserts.is_empty()
    }
}

/// Stores each time as its distance from the one before, which is far shorter.
mod gaps {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(times: &[i32], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(times.iter().scan(0, |before, time| {
            Some(time - std::mem::replace(before, *time))
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<i32>, D::Error> {
        let mut times = Vec::<i32>::deserialize(from)?;
        (1..times.len()).for_each(|at| times[at] = times[at].saturating_add(times[at - 1]));
        Ok(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use dataforge_domain::time::MINUTE;

    #[test]
    fn an_insert_from_a_clock_that_is_a_little_ahead_counts_once() {
        let start: Timestamp = "2026-03-02T12:00:00Z".parse().unwrap();
        let mut writes = Writes::default();
        let millis = (start + MINUTE * 12).as_millisecond();
        let operations = [Operation {
            kind: OperationKind::Insert,
            happened_millis: millis,
            reported_millis: millis,
            rows: Some(100),
        }];
        for minutes in [0, 5, 10, 15] {
            writes.note_operations(
                OperationPage {
                    operations: &operations,
                    is_full: false,
                },
                start + MINUTE * minutes,
            );
        }
        assert_eq!(writes.inserts[&Day::of(start)], (100, 1));
    }
}
