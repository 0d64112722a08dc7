//! The check on a column's nulls.

use dataforge_adapters::{Column, Profile};

use super::column_tests::ColumnTests;
use super::share::Past;
use super::{Reason, Share};

/// How many columns on each side of its own null share are tried as a column's twin.
const NEIGHBOURS: usize = 4;
/// Twins differ, period by period, by at most this share of their nulls.
const MOST_APART: f64 = 0.3;

/// Finds a column's twin: another that has always been null about as often in each period, as the
/// departure and arrival of a cancelled flight are. However much their nulls swing, they swing
/// together.
pub struct Twins<'a> {
    /// Each side of the columns that have some nulls and a history, by their nulls.
    columns: Vec<[&'a Column; 2]>,
}

/// The nulls that a column has beyond its twin's.
struct Surplus {
    periods: Vec<Share>,
    now: Share,
}

/// Nulls are held against the whole reference, never a trend, so that a creeping rise is found.
pub fn reason(
    tests: &ColumnTests,
    before: &Column,
    after: &Column,
    twins: &Twins,
) -> Option<Reason> {
    let past = tests
        .history
        .as_ref()
        .map(|history| history.nulls().held_steady());
    // Rows without a time are in no period, so the history speaks for the whole only without them.
    let all_timed = (before.history.as_ref()).is_some_and(|own| own.counts.sum() == before.rows);
    let timed = past.as_ref().filter(|_| all_timed).map(|past| past.total);
    let was = timed.unwrap_or(Share::new(before.nulls, before.rows));
    let now = Share::new(after.nulls, after.rows);
    let past = past.map(|past| Past {
        forecast: was,
        ..past
    });
    let share = tests.measure(was, now, |_| past.clone());
    if after.nulls == after.rows {
        // However much its null rate swings, a column that is seldom empty should not be now.
        let windows = past.map(|past| past.windows).unwrap_or_default();
        let empty = windows.iter().filter(|window| window.seen.rate() > 0.95);
        let unheard_of = was.rate() < 0.5 && empty.count() * 10 <= windows.len();
        return (share.moved(tests.gate) || unheard_of)
            .then_some(Reason::WentNull { was: share.was });
    }
    let left_its_twin = || {
        share.now > share.was
            && tests.measure(was, now, |_| None).moved(tests.gate)
            && twins
                .surplus(before, after)
                .is_some_and(|surplus| surplus.moved(tests))
    };
    (share.moved(tests.gate) || left_its_twin()).then_some(Reason::Nulls {
        was: share.was,
        now: share.now,
    })
}

impl<'a> Twins<'a> {
    pub fn new(reference: &'a Profile, current: &'a Profile) -> Self {
        let pairs = reference.pair(current).into_iter();
        let mut columns: Vec<_> = pairs
            .filter_map(|(before, after)| Some([before?, after?]))
            .filter(|[before, _]| before.nulls > 0 && before.history.is_some())
            .collect();
        columns.sort_by_key(|[before, _]| before.nulls);
        Self { columns }
    }

    /// Against the closest twin, if there is one.
    fn surplus(&self, before: &Column, after: &Column) -> Option<Surplus> {
        let own = &before.history.as_ref()?.counts;
        let place = self
            .columns
            .partition_point(|[other, _]| other.nulls < before.nulls);
        let near = self.columns.iter().skip(place.saturating_sub(NEIGHBOURS));
        let others = near
            .take(2 * NEIGHBOURS + 1)
            .filter(|[other, _]| other.name != before.name);
        let distances = others.filter_map(|&[other, other_now]| {
            let theirs = other.history.as_ref()?.counts.column(0);
            let gaps = own.column(0).into_iter().zip(theirs);
            let apart: u64 = gaps.map(|(own, theirs)| own.abs_diff(*theirs)).sum();
            (apart as f64 <= MOST_APART * before.nulls as f64).then_some((apart, theirs, other_now))
        });
        let (_, theirs, twin_now) = distances.min_by_key(|(apart, ..)| *apart)?;
        // Of the rows in which the twin has a value.
        let beyond = |nulls: u64, twin: u64, rows: u64| {
            Share::new(nulls.saturating_sub(twin), rows.saturating_sub(twin))
        };
        let periods = own.rows().into_iter().zip(theirs);
        Some(Surplus {
            periods: periods
                .map(|(own, &twin)| beyond(own[0], twin, own.sum()))
                .collect(),
            now: beyond(after.nulls, twin_now.nulls, after.rows),
        })
    }
}

impl Surplus {
    fn moved(&self, tests: &ColumnTests) -> bool {
        let total = Share {
            hits: self.periods.iter().map(|period| period.hits).sum(),
            rows: self.periods.iter().map(|period| period.rows).sum(),
        };
        let past = Past::steady(total, self.periods.iter().copied());
        let share = tests.measure(total, self.now, |_| Some(past));
        share.now > share.was && share.moved(tests.gate)
    }
}
