//! The recent profiles that DataHub holds of a dataset.

use std::collections::BTreeSet;

use dataforge_domain::{
    ColumnSummary, Extent, Summary,
    time::{DAY, Day, WEEK},
};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::totals::Totals;

pub const BASELINE_RUNS: usize = 14;
pub const FEWEST_RUNS: usize = 4;
/// A fault may be this many runs old when it is first seen, so a long history leaves them out.
const RUNS_IN_DOUBT: usize = 3;

/// The last profile of each day and extent, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProfileRuns(Vec<Summary>);

/// What can be said of a dataset's profiles without loading them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profiled {
    /// The time of the newest that has been read.
    pub newest: Timestamp,
    /// `None` when they measure no column.
    pub extent: Option<Extent>,
    /// Those before the newest are enough for a baseline.
    pub has_history: bool,
    /// The time and the rows of the newest that is judged. Later ones may measure no column.
    pub judged: Option<(Timestamp, u64)>,
    /// How many columns that one measures.
    pub columns: usize,
    pub totals: Totals,
    /// The partition that the last of the totals is of.
    partition: Option<String>,
}

pub fn spans_a_week(runs: &[&Summary]) -> bool {
    runs.len() >= FEWEST_RUNS
        && runs[runs.len() - 1].at.duration_since(runs[0].at) >= WEEK - DAY * 3 / 2
}

/// Drops the digits that lie below a thousandth of the column's spread. They would be most of what
/// is stored.
fn round(column: &mut ColumnSummary) {
    let ends = column.quantiles.first().zip(column.quantiles.last());
    let spreads = [
        column.moments.map(|[.., deviation]| deviation),
        ends.map(|(low, high)| high.1 - low.1),
    ];
    // One outlier can make the deviation far larger than the spread of the other values.
    let spread = spreads
        .into_iter()
        .flatten()
        .filter(|spread| spread.is_normal());
    let Some(spread) = spread.reduce(f64::min) else {
        return;
    };
    let digits = (3.0 - spread.log10().floor()).clamp(2.0, 300.0) as usize;
    let moments = column.moments.iter_mut().flatten();
    for value in moments.chain(column.quantiles.iter_mut().map(|(_, value)| value)) {
        *value = format!("{value:.digits$}").parse().unwrap_or(*value);
    }
}

impl ProfileRuns {
    pub fn add(&mut self, summaries: impl IntoIterator<Item = Summary>) {
        let mut runs = Vec::from_iter(summaries);
        for run in &mut runs {
            run.columns.values_mut().for_each(round);
        }
        runs.append(&mut self.0);
        runs.sort_by_key(|run| std::cmp::Reverse(run.at));
        let mut seen = BTreeSet::new();
        runs.retain(|run| {
            !run.columns.is_empty() && seen.insert((Day::of(run.at), run.extent() as u8))
        });
        runs.truncate(BASELINE_RUNS + RUNS_IN_DOUBT + 1);
        runs.reverse();
        self.0 = runs;
    }

    /// That of most of the last few runs; `None` when no run has measured a column.
    fn extent(&self) -> Option<Extent> {
        let last = &self.0[self.0.len().saturating_sub(5)..];
        let runs_of = |extent: &Extent| last.iter().filter(|run| run.extent() == *extent).count();
        last.iter().map(Summary::extent).max_by_key(runs_of)
    }

    /// The runs of the usual extent. The last is the one that is judged.
    pub fn alike(&self) -> Vec<&Summary> {
        let extent = self.extent();
        self.0
            .iter()
            .filter(|run| Some(run.extent()) == extent)
            .collect()
    }

    /// The runs that a first baseline is made of.
    pub fn earlier(&self) -> Vec<&Summary> {
        let mut runs = self.alike();
        let left_out = if runs.len() > BASELINE_RUNS {
            RUNS_IN_DOUBT + 1
        } else {
            1
        };
        runs.truncate(runs.len().saturating_sub(left_out));
        runs
    }
}

impl Profiled {
    /// A profile older than this says nothing of the present.
    pub const OUTDATED: SignedDuration = SignedDuration::from_hours(35 * 24);

    pub fn judged_at(&self) -> Timestamp {
        self.judged.map_or(self.newest, |(at, _)| at)
    }

    pub fn add(&mut self, runs: &mut ProfileRuns, mut summaries: Vec<Summary>) {
        summaries.sort_by_key(|summary| summary.at);
        let sizes: Vec<_> = summaries
            .iter()
            .map(|run| (run.at, run.rows, run.partition.clone()))
            .collect();
        runs.add(summaries);
        self.extent = runs.extent();
        self.has_history = spans_a_week(&runs.earlier());
        self.judged = runs.alike().last().map(|run| (run.at, run.measured_rows()));
        self.columns = runs.alike().last().map_or(0, |run| run.columns.len());
        let is_partitioned = match self.extent {
            Some(extent) => matches!(extent, Extent::Partition | Extent::PartitionSample),
            None => sizes
                .last()
                .is_some_and(|(.., partition)| partition.is_some()),
        };
        for (at, rows, partition) in sizes.into_iter().filter(|(at, ..)| *at > self.newest) {
            // A partition is counted once, since it may be profiled again while it fills.
            let is_alike = partition.is_some() == is_partitioned
                && (!is_partitioned || partition != self.partition);
            let Some(rows) = rows.filter(|_| is_alike) else {
                continue;
            };
            if self.partition.is_some() != is_partitioned {
                self.totals = Totals::default();
            }
            self.partition = partition;
            self.totals.note(at, rows);
        }
    }
}
