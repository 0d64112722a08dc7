//! A table's row count over time.

use dataforge_domain::time::{DAY, Day, HOUR};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const TOTALS_KEPT: SignedDuration = SignedDuration::from_hours(70 * 24);
const FEWEST_TOTALS_KEPT: usize = 12;

/// The first and last count of each half day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(Vec<(Timestamp, u64)>);

impl Totals {
    /// `at` must not lie before a time already noted.
    pub fn note(&mut self, at: Timestamp, rows: u64) {
        let half_day = |time: Timestamp| time.as_second().div_euclid(DAY.as_secs() / 2);
        match &self.0[..] {
            [.., (last, _)] if at < *last => return,
            [.., (last, known)] if half_day(*last) == half_day(at) && *known == rows => return,
            [.., (first, _), _] if half_day(*first) == half_day(at) => drop(self.0.pop()),
            _ => {}
        }
        // Age is taken at the count before, so that one wrong time wipes no history.
        let before = self.last().map_or(at, |(time, _)| time);
        self.0.push((at, rows));
        let old = self
            .0
            .partition_point(|(time, _)| before.duration_since(*time) > TOTALS_KEPT);
        self.0
            .drain(..old.min(self.0.len().saturating_sub(FEWEST_TOTALS_KEPT)));
    }

    /// Notes a count that was made just now. Later counts are dropped if they start over two days
    /// after `now`, since a clock that ran ahead made them. Without such a gap, it is `now` that has
    /// been set back, and they stay.
    pub fn note_present(&mut self, now: Timestamp, rows: u64) {
        let past = self.0.partition_point(|(time, _)| *time <= now);
        if self
            .0
            .get(past)
            .is_some_and(|(next, _)| *next > now + DAY * 2)
            && (past > 0 || self.0.len() <= 2)
        {
            self.0.truncate(past);
        }
        self.note(now, rows);
    }

    pub fn last(&self) -> Option<(Timestamp, u64)> {
        self.0.last().copied()
    }

    /// Oldest first.
    pub fn counts(&self) -> &[(Timestamp, u64)] {
        &self.0
    }

    /// Counts taken round midnight fall on either side of it, so their days run from noon to noon.
    pub fn day_shift(&self) -> SignedDuration {
        let is_near = |time: Timestamp| Day::of(time - HOUR * 3) != Day::of(time + HOUR * 3);
        let near = self.0.iter().filter(|(time, _)| is_near(*time)).count();
        if near * 4 > self.0.len() * 3 {
            DAY / 2
        } else {
            SignedDuration::ZERO
        }
    }
}
