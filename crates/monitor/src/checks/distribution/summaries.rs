//! A reference made of DataHub's profiles: some earlier runs of each column.

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::{ColumnSummary, Extent, Summary};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    history::History,
    summary_column::{ColumnTests, Run, counts},
    verdicts::{Onsets, keep_only_gross_changes},
};
use crate::{
    drift::{ColumnComparison, Comparison, FEWEST_ROWS, Kind, Rule, Skip},
    observed::{BASELINE_RUNS, FEWEST_RUNS, ProfileRuns, spans_a_week},
    plugin::{CheckConfig, SideRecord},
};

pub const A_WEEK_OF_RUNS: usize = 7;
/// About how many shares are tried in one column.
const TESTS_A_COLUMN: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Against {
    /// Every column gets a verdict, and the rows just added to a growing table are judged too.
    Baseline,
    /// Only the columns that it has runs of.
    Known,
}

/// Some runs of each column. The stored one is the baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileReference {
    pub extent: Extent,
    columns: BTreeMap<String, Vec<Run>>,
    /// For a column that has been failing: its healthy runs before that time. They outlast the
    /// recent runs that are kept.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    before_faults: BTreeMap<String, (Timestamp, Vec<Run>)>,
}

impl SideRecord for ProfileReference {
    const KIND: &'static str = "profile_baseline";
    const IS_PACKED: bool = true;
}

impl ProfileReference {
    /// A baseline from the runs before the newest, if they span a week. A column that changed some
    /// runs ago and has stayed changed keeps only the runs before that, so that its fault does not
    /// become the baseline.
    pub fn of_history(recent: &ProfileRuns) -> Option<Self> {
        let runs = recent.alike();
        let mut pinned = Self::of(&recent.earlier())?;
        let mut settled = BTreeSet::new();
        for cut in A_WEEK_OF_RUNS..runs.len() {
            let Some(mut before) = Self::of(&runs[..cut]) else {
                continue;
            };
            before.columns.retain(|name, _| !settled.contains(name));
            for later in &runs[cut..] {
                let verdicts = before.compare(
                    &[later],
                    &Rule::default(),
                    &CheckConfig::default(),
                    Against::Known,
                );
                let changed: BTreeSet<_> = verdicts.drifted().map(|column| &column.name).collect();
                before.columns.retain(|name, _| changed.contains(name));
            }
            settled.extend(before.columns.keys().cloned());
            pinned.columns.append(&mut before.columns);
        }
        Some(pinned)
    }

    pub fn of(runs: &[&Summary]) -> Option<Self> {
        let last = runs.last().filter(|_| spans_a_week(runs))?;
        let columns = last
            .columns
            .keys()
            .map(|name| (name.clone(), column_runs(runs, name)));
        let columns: BTreeMap<_, _> = columns.filter(|(_, runs)| !runs.is_empty()).collect();
        (!columns.is_empty()).then(|| Self {
            extent: last.extent(),
            columns,
            before_faults: BTreeMap::new(),
        })
    }

    /// The recent healthy history, from the `earlier` runs. A column with too little is left out.
    pub fn recent(&self, earlier: &[&Summary], history: &History) -> Self {
        let names = earlier.iter().flat_map(|run| run.columns.keys());
        let names: BTreeSet<_> = names.chain(self.before_faults.keys()).collect();
        let healthy = |name: &String| {
            let (since, older) = match self.before_faults.get(name) {
                Some((since, older)) => (*since, &older[..]),
                None => (Timestamp::MIN, &[][..]),
            };
            let later = healthy_runs(earlier, history, name, since);
            let mut runs = [older, &later].concat();
            runs.drain(..runs.len().saturating_sub(BASELINE_RUNS));
            (runs.len() >= FEWEST_RUNS).then(|| (name.clone(), runs))
        };
        Self {
            extent: self.extent,
            columns: names.into_iter().filter_map(healthy).collect(),
            before_faults: BTreeMap::new(),
        }
    }

    /// Keeps the `recent` runs of each column that fails `at`, until it has a week of healthy runs
    /// again. Returns whether that changed anything.
    pub fn keep_before_faults(
        &mut self,
        recent: &Self,
        runs: &[&Summary],
        history: &History,
        at: Timestamp,
    ) -> bool {
        let before = self.before_faults.len();
        self.before_faults.retain(|name, (since, _)| {
            healthy_runs(runs, history, name, *since).len() < A_WEEK_OF_RUNS
        });
        let mut has_changed = self.before_faults.len() < before;
        for (name, healthy) in &recent.columns {
            if history.failing_run(&name.to_lowercase()).len() == 1 {
                self.before_faults
                    .insert(name.clone(), (at, healthy.clone()));
                has_changed = true;
            }
        }
        has_changed
    }

    pub fn has(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }

    /// Gives each of the columns its runs since its onset, or at least the newest.
    pub fn adopt(&mut self, recent: &ProfileRuns, columns: &Onsets) {
        let runs = recent.alike();
        for (name, since) in columns {
            let from = runs
                .partition_point(|run| run.at < *since)
                .min(runs.len().saturating_sub(1));
            self.columns
                .insert(name.clone(), column_runs(&runs[from..], name));
            self.before_faults.remove(name);
        }
        self.columns.retain(|_, runs| !runs.is_empty());
    }

    /// Judges the newest run.
    pub fn compare(
        &self,
        runs: &[&Summary],
        rule: &Rule,
        config: &CheckConfig,
        against: Against,
    ) -> Comparison {
        let Some(newest) = runs.last() else {
            return Comparison::new(*rule, Vec::new());
        };
        let judges_loads =
            against == Against::Baseline && self.extent == Extent::Table && newest.rows.is_some();
        let is_ignored =
            |name: &str| config.ignores(name) || against == Against::Known && !self.has(name);
        let judge = |(name, now): (&String, &ColumnSummary)| {
            let past = self.columns.get(name).map_or(&[][..], Vec::as_slice);
            let now = Run {
                rows: newest.measured_rows(),
                summary: now.clone(),
            };
            let kind = if now.summary.frequencies.is_empty() {
                Kind::Numeric
            } else {
                Kind::Categorical
            };
            let mut column =
                ColumnComparison::new(name, kind, counts(past), counts(std::slice::from_ref(&now)));
            column.own_psi_threshold = config.column(name).psi_threshold;
            if past.is_empty() {
                column.skipped = Some(Skip::OnlyInCurrent);
            } else if now.rows < FEWEST_ROWS {
                column.skipped = Some(Skip::TooFewRows {
                    reference: column.reference.rows,
                    current: now.rows,
                });
            } else {
                let tests = ColumnTests {
                    past,
                    now: &now,
                    tests: TESTS_A_COLUMN * self.columns.len(),
                };
                column.reasons.extend(tests.nulls());
                if column.reasons.is_empty() && judges_loads {
                    tests.added_nulls(&column_runs(runs, name), &mut column);
                }
                tests.values(&mut column, rule);
                column.drifted = !column.reasons.is_empty();
                if past.len() < FEWEST_RUNS {
                    keep_only_gross_changes(&mut column, rule);
                }
            }
            column
        };
        Comparison::new(
            *rule,
            newest
                .columns
                .iter()
                .filter(|(name, _)| !is_ignored(name))
                .map(judge)
                .collect(),
        )
    }
}

fn healthy_runs(runs: &[&Summary], history: &History, name: &str, since: Timestamp) -> Vec<Run> {
    let lowered = name.to_lowercase();
    let is_healthy = |run: &&Summary| run.at >= since && history.was_healthy(run.at, &lowered);
    column_runs(
        &runs.iter().copied().filter(is_healthy).collect::<Vec<_>>(),
        name,
    )
}

fn column_runs(runs: &[&Summary], name: &str) -> Vec<Run> {
    let run = |summary: &&Summary| {
        Some(Run {
            rows: summary.measured_rows(),
            summary: summary.columns.get(name)?.clone(),
        })
    };
    let runs = &runs[runs.len().saturating_sub(BASELINE_RUNS)..];
    runs.iter()
        .filter_map(run)
        .filter(|run| run.rows >= FEWEST_ROWS)
        .collect()
}
