//! Which periods of a source have been counted, and which columns failed in each.
//!
//! A period is a day, a window if that is shorter, or one of DataHub's profiles. A column's healthy
//! history is the recent periods in which it did not fail. So it follows the seasons, and never
//! takes in a fault.

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::time::WEEK;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    drift::{Comparison, Skip},
    plugin::CheckConfig,
};

/// A mild step is the new normal once it has lasted this long, and this many periods.
const LASTING: SignedDuration = WEEK;
const FEWEST_LASTING: usize = 3;

/// Column names are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The time column and the length of a period.
    pub cut: String,
    /// Ascending. Of a source, each has a [`StoredPeriod`](super::periods::StoredPeriod).
    pub periods: Vec<Period>,
    /// The columns whose history was started anew, and from when.
    restarts: BTreeMap<String, Timestamp>,
    /// The columns that took a mild step that lasted, and when.
    steps: BTreeMap<String, Timestamp>,
    /// No period before this is counted: a person chose another baseline.
    pub not_before: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub start: Timestamp,
    /// The rows that the source had in it when it was counted, if known.
    pub rows: Option<u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    failed: Failures,
}

pub type Failures = BTreeMap<String, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Failure {
    /// A plain shift that is small beside the column's spread.
    MildShift,
    LargeShift,
    Breakage,
}

impl History {
    pub fn is_healthy(&self, period: &Period, column: &str) -> bool {
        let restart = self.restarts.get(column);
        !period.failed.contains_key(column) && restart.is_none_or(|from| *from <= period.start)
    }

    /// For the period that starts at `start`. False if there is none.
    pub fn was_healthy(&self, start: Timestamp, column: &str) -> bool {
        let at = self.periods.binary_search_by_key(&start, |own| own.start);
        at.is_ok_and(|at| self.is_healthy(&self.periods[at], column))
    }

    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// Adds a period, or replaces what is known of it.
    pub fn note(&mut self, start: Timestamp, rows: Option<u64>, failed: Failures) {
        let period = Period {
            start,
            rows,
            failed,
        };
        match self.periods.binary_search_by_key(&start, |own| own.start) {
            Ok(at) => self.periods[at] = period,
            Err(at) => self.periods.insert(at, period),
        }
    }

    pub fn failures(&self, start: Timestamp) -> Failures {
        let period = self.periods.iter().rfind(|period| period.start == start);
        period.map(|own| own.failed.clone()).unwrap_or_default()
    }

    /// Marks a column as failing from `since` on, wherever it has no mark yet.
    pub fn fail_since(&mut self, column: &str, since: Timestamp, failure: Failure) {
        for period in self.periods.iter_mut().filter(|own| own.start >= since) {
            period
                .failed
                .entry(column.to_lowercase())
                .or_insert(failure);
        }
    }

    /// Makes a column's periods from `since` on its whole history.
    pub fn restart(&mut self, column: &str, since: Timestamp) {
        let column = column.to_lowercase();
        self.clear(&column, since);
        self.steps.remove(&column);
        self.restarts.insert(column, since);
    }

    fn clear(&mut self, column: &str, since: Timestamp) {
        for period in self.periods.iter_mut().filter(|own| own.start >= since) {
            period.failed.remove(column);
        }
    }

    pub fn step_of(&self, column: &str) -> Option<Timestamp> {
        self.steps.get(&column.to_lowercase()).copied()
    }

    /// The newest periods, for as far back as the column failed in each.
    pub fn failing_run(&self, column: &str) -> &[Period] {
        let is_healthy = |period: &Period| !period.failed.contains_key(column);
        &self.periods[self
            .periods
            .iter()
            .rposition(is_healthy)
            .map_or(0, |at| at + 1)..]
    }

    /// The columns that have failed in every period for long, with the first of those periods.
    /// `end` is that of the newest period.
    pub fn lasting(&self, end: Timestamp) -> Vec<(String, Timestamp)> {
        let failing = self.periods.last().into_iter();
        let lasting = |column: &String| {
            let run = self.failing_run(column);
            let since = run.first()?.start;
            (run.len() >= FEWEST_LASTING && end.duration_since(since) >= LASTING)
                .then(|| (column.clone(), since))
        };
        (failing.flat_map(|period| period.failed.keys()))
            .filter_map(lasting)
            .collect()
    }

    /// Takes each mild step that has lasted into its column's history, and returns those columns.
    pub fn take_in_steps(&mut self, end: Timestamp, config: &CheckConfig) -> Vec<String> {
        let lasting = self.lasting(end).into_iter();
        lasting
            .filter(|(column, _)| config.column(column).pinned != Some(true))
            .filter(|(column, since)| self.take_in_step(column, *since))
            .map(|(column, _)| column)
            .collect()
    }

    /// A column that was failing and cannot be judged now has not been seen to recover.
    pub fn with_unjudged(&self, mut failed: Failures, comparison: &Comparison) -> Failures {
        for column in comparison.columns.iter().filter(|column| {
            column
                .skipped
                .as_ref()
                .is_some_and(|skip| *skip != Skip::Counter)
        }) {
            let name = column.name.to_lowercase();
            let failure = self.periods.last().and_then(|period| period.failure(&name));
            failed.extend(failure.map(|failure| (name, failure)));
        }
        failed
    }

    fn take_in_step(&mut self, column: &str, since: Timestamp) -> bool {
        let run = self.failing_run(column);
        let periods_of = |failure| {
            run.iter()
                .filter(|own| own.failed[column] == failure)
                .count()
        };
        let is_step =
            periods_of(Failure::Breakage) == 0 && periods_of(Failure::MildShift) * 2 > run.len();
        if is_step {
            self.clear(column, since);
            self.steps.insert(column.to_owned(), since);
        }
        is_step
    }

    /// Clears the plain shifts that are over. In a history that is being built, they were judged
    /// by too few periods.
    pub fn clear_past_shifts(&mut self) {
        let mut lasts: Option<BTreeSet<String>> = None;
        for period in self.periods.iter_mut().rev() {
            let lasting = lasts.get_or_insert_with(|| period.failed.keys().cloned().collect());
            lasting.retain(|column| period.failed.contains_key(column));
            (period.failed).retain(|column, failure| {
                *failure == Failure::Breakage || lasting.contains(column)
            });
        }
    }

    /// Drops the periods from `start` on, and returns their starts.
    pub fn forget_from(&mut self, start: Timestamp) -> Vec<Timestamp> {
        let kept = self.periods.partition_point(|own| own.start < start);
        self.periods.drain(kept..).map(|own| own.start).collect()
    }

    /// Keeps the newest `length` periods, and half as many healthy ones of each column that is
    /// failing, however old. Returns the starts of the others.
    pub fn trim(&mut self, length: usize) -> Vec<Timestamp> {
        let newest = self.periods.iter().rev();
        let mut kept: BTreeSet<_> = newest.clone().take(length).map(|own| own.start).collect();
        for column in newest.clone().take(1).flat_map(|own| own.failed.keys()) {
            let healthy = newest.clone().filter(|own| self.is_healthy(own, column));
            kept.extend(healthy.take(length / 2).map(|own| own.start));
        }
        let dropped = self
            .periods
            .extract_if(.., |own| !kept.contains(&own.start));
        let dropped = dropped.map(|own| own.start).collect();
        if let Some(oldest) = self.periods.first().map(|own| own.start) {
            self.restarts.retain(|_, from| *from > oldest);
            self.steps.retain(|_, from| *from > oldest);
        }
        dropped
    }
}

impl Period {
    pub fn failure(&self, column: &str) -> Option<Failure> {
        self.failed.get(column).copied()
    }
}
