//! The recent healthy history of every column, added up into one reference.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Column, Profile, Values};
use dataforge_domain::time::{DAY, HOUR};
use jiff::Timestamp;
use rayon::prelude::*;

use super::{
    history::{History, Period},
    periods::{Calendar, Slice, StoredPeriod, StoredPeriods},
};
use crate::{
    drift::{
        self, Comparison,
        rows::{self, Rows, StoredRows},
    },
    plugin::Subject,
};

/// With fewer healthy periods, or under a week of them, a column's usual swing is not known.
const FEWEST_PERIODS: usize = 4;
/// The periods whose rows are searched for segments and relations.
const PERIODS_SEARCHED: usize = 56;
/// A column wanders if the share of a period's values under its median swings by this much.
const WANDERING: f64 = 0.2;

pub struct Pool<'a> {
    calendar: Calendar<'a>,
    /// It has only the columns with enough history.
    pub profile: Profile,
    /// Each with the columns that are not healthy in it.
    periods: Vec<(Timestamp, Arc<StoredPeriod>, Vec<String>)>,
}

impl<'a> Pool<'a> {
    /// Of the periods that start before `end`.
    pub fn new(
        calendar: Calendar<'a>,
        history: &History,
        stored: &StoredPeriods,
        end: Timestamp,
        is_ignored: impl Fn(&str) -> bool,
    ) -> Self {
        let earlier = history.periods.iter().filter(|period| period.start < end);
        let periods: Vec<(&Period, &Arc<StoredPeriod>)> = earlier
            .filter_map(|period| Some((period, stored.get(&period.start)?)))
            .collect();
        let mut healthy: BTreeMap<String, Vec<Option<&Column>>> = BTreeMap::new();
        let mut masks = vec![Vec::new(); periods.len()];
        for (at, (period, counted)) in periods.iter().enumerate() {
            for column in &counted.profile.columns {
                let name = column.name.to_lowercase();
                if history.is_healthy(period, &name) {
                    let parts = healthy.entry(name);
                    parts.or_insert_with(|| vec![None; periods.len()])[at] = Some(column);
                } else {
                    masks[at].push(name);
                }
            }
        }
        let has_enough = |column: &Column| {
            let Some(own) = &column.history else {
                return false;
            };
            let filled = periods.iter().zip(own.counts.rows());
            let filled = filled.filter(|(_, counts)| counts.sum() > 0);
            let starts: Vec<_> = filled.map(|((period, _), _)| period.start).collect();
            let needed = calendar.shortest_span() - DAY;
            starts.len() >= FEWEST_PERIODS
                && starts[starts.len() - 1].duration_since(starts[0]) >= needed
        };
        healthy.retain(|name, _| !is_ignored(name));
        let columns = healthy
            .par_iter()
            .filter_map(|(_, parts)| Column::pool(parts));
        let sizes = periods
            .iter()
            .map(|(period, counted)| (period.start, counted.profile.rows));
        let profile = Profile {
            periods: calendar.axis(sizes.clone()),
            omits_nulls: periods.iter().any(|(_, own)| own.profile.omits_nulls),
            ..Profile::new(
                sizes.map(|(_, rows)| rows).sum(),
                columns.filter(has_enough).collect(),
            )
        };
        let periods = periods.into_iter().zip(masks);
        Self {
            calendar,
            profile,
            periods: periods
                .map(|((period, counted), masked)| (period.start, counted.clone(), masked))
                .collect(),
        }
    }

    /// Judges each column that has a history, and gives the counts that it went by. `periods` are
    /// the starts and rows of those that the slice covers.
    pub fn compare(
        &self,
        slice: &Slice,
        periods: &[(Timestamp, u64)],
        subject: &Subject,
    ) -> (Comparison, Profile) {
        let mut current = slice.sample.profile(slice.whole, Some(&self.profile));
        let known = self.profile.by_name();
        let config = &subject.config;
        current.columns.retain(|own| known(&own.name).is_some());
        current.periods = self.calendar.axis(periods.iter().copied());
        let comparison = drift::compare_with(
            &self.profile,
            &current,
            &subject.defaults.drift_rule,
            &|name| config.column(name).psi_threshold,
        );
        (comparison, current)
    }

    /// Adds what whole rows show: segments, relations and repeats. `current` is from `compare`.
    pub fn inspect(
        &self,
        comparison: &mut Comparison,
        slice: &Slice,
        current: &Profile,
        segments: &[String],
    ) {
        if self.profile.columns.is_empty() {
            return;
        }
        // Part of a day is held against the same time of other days.
        let is_alike = |start: Timestamp| {
            let apart = slice.range.start.duration_since(start).as_secs() % DAY.as_secs();
            self.calendar.period() == DAY || apart.min(DAY.as_secs() - apart) <= HOUR.as_secs()
        };
        let alike = self.periods.iter().filter(|(start, ..)| is_alike(*start));
        let masked = |(_, counted, masked): &(_, Arc<StoredPeriod>, Vec<String>)| {
            let mut rows = counted.rows.clone();
            masked.iter().for_each(|column| rows.mask(column));
            rows
        };
        let length =
            PERIODS_SEARCHED.max(current.periods.as_ref().map_or(0, |own| own.rows.len()) * 8);
        let newest: Vec<StoredRows> = alike.rev().take(length).map(masked).collect();
        let reference = StoredRows::pool(newest.iter().rev())
            .in_steps_of(self.calendar.period())
            .named_from(&self.profile);
        let rows = Rows::new(slice.sample.clone(), current.periods.as_ref());
        rows::inspect(comparison, &reference, &rows, segments);
    }

    /// Whether a column's level moves far from one period to the next, as the weather's does.
    pub fn wanders(&self, name: &str) -> bool {
        let spread = || {
            let column = self.profile.column(name)?;
            let (Values::Numeric(numbers), Some(history)) = (&column.values, &column.history)
            else {
                return None;
            };
            let low = history
                .at_most(numbers.quantile(0.5))?
                .mapv(|rows| rows as f64);
            let rows = history.present().mapv(|rows| rows as f64);
            let excess = &low - &(&rows * (low.sum() / rows.sum()));
            let squares = &excess * &excess / rows.mapv(|rows| rows.max(1.0));
            Some((squares.sum() / rows.sum()).sqrt())
        };
        spread().is_some_and(|spread| spread > WANDERING)
    }

    /// A column's share of nulls in the last `periods`, healthy or not.
    pub fn recent_null_rate(&self, name: &str, periods: usize) -> f64 {
        let recent = self.periods.iter().rev().take(periods);
        let columns = recent.filter_map(|(_, counted, _)| counted.profile.column(name));
        let (nulls, rows) = columns.fold((0, 0), |sums, column| {
            (sums.0 + column.nulls, sums.1 + column.rows)
        });
        nulls as f64 / rows.max(1) as f64
    }
}
