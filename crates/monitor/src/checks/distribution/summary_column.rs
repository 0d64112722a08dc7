//! Judges one column from the summaries in DataHub's profiles. Each figure is turned into a share of
//! the rows, and earlier runs show how much that share usually swings. A summary cannot give an
//! honest KS p-value, so none is claimed.

use std::collections::BTreeSet;

use dataforge_domain::{ColumnSummary, time};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

use crate::{
    drift::{ColumnComparison, Counts, FEWEST_ROWS, Reason, Rule, Share, ShareTest, psi_index},
    median::median,
    observed::FEWEST_RUNS,
};

/// A label with a smaller share of the rows is not followed.
const COMMON: f64 = 0.02;
/// A change of unit multiplies the mean, the median and the spread alike, to within this factor.
const ALIKE: f64 = 1.2;

/// One column in one run of the profiler. It is stored as a pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "(u64, ColumnSummary)", into = "(u64, ColumnSummary)")]
pub struct Run {
    /// How many were measured.
    pub rows: u64,
    pub summary: ColumnSummary,
}

impl From<(u64, ColumnSummary)> for Run {
    fn from((rows, summary): (u64, ColumnSummary)) -> Self {
        Self { rows, summary }
    }
}

impl From<Run> for (u64, ColumnSummary) {
    fn from(run: Run) -> Self {
        (run.rows, run.summary)
    }
}

pub fn counts(runs: &[Run]) -> Counts {
    let nulls = |run: &Run| run.nulls().unwrap_or(Share::new(0, run.rows));
    counts_of(pooled(&runs.iter().map(nulls).collect::<Vec<_>>()))
}

fn counts_of(nulls: Share) -> Counts {
    Counts {
        rows: nulls.rows as u64,
        nulls: nulls.hits.round() as u64,
    }
}

fn pooled(shares: &[Share]) -> Share {
    Share {
        hits: shares.iter().map(|share| share.hits).sum(),
        rows: shares.iter().map(|share| share.rows).sum(),
    }
}

impl Run {
    fn nulls(&self) -> Option<Share> {
        Some(Share::from_rate(self.summary.null_rate?, self.rows as f64))
    }

    /// The nulls among the rows added since `earlier`, if the two can differ by added rows alone.
    fn nulls_since(&self, earlier: &Self) -> Option<Share> {
        let (now, was) = self.nulls().zip(earlier.nulls())?;
        let added = Share {
            hits: (now.hits - was.hits).round(),
            rows: now.rows - was.rows,
        };
        (0.0..=added.rows).contains(&added.hits).then_some(added)
    }

    fn of_values(&self, rate: f64) -> Share {
        Share::from_rate(
            rate,
            self.rows as f64 * (1.0 - self.summary.null_rate.unwrap_or(0.0)),
        )
    }

    fn label(&self, label: &str) -> Option<Share> {
        let all = self.summary.frequencies.values().sum();
        (all > 0).then(|| {
            Share::new(
                self.summary.frequencies.get(label).copied().unwrap_or(0),
                all,
            )
        })
    }

    /// The share of values at or below `x`, between the quantiles and level beyond them.
    fn rank(&self, x: f64) -> Option<f64> {
        let points = &self.summary.quantiles;
        let above = points.partition_point(|(_, value)| *value <= x);
        match (
            above.checked_sub(1).map(|below| points[below]),
            points.get(above),
        ) {
            (Some(low), Some(high)) => {
                Some(low.0 + (high.0 - low.0) * (x - low.1) / (high.1 - low.1))
            }
            (low, high) => low.or(high.copied()).map(|(rank, _)| rank),
        }
    }
}

/// One column's newest run against its baseline's.
pub struct ColumnTests<'a> {
    pub past: &'a [Run],
    pub now: &'a Run,
    /// How many shares are tried in all columns together.
    pub tests: usize,
}

impl ColumnTests<'_> {
    /// The share before and now, if it moved.
    fn moved(&self, share: impl Fn(&Run) -> Option<Share>) -> Option<(f64, f64)> {
        self.moved_from(
            &self.past.iter().filter_map(&share).collect::<Vec<_>>(),
            share(self.now)?,
        )
    }

    fn moved_from(&self, runs: &[Share], current: Share) -> Option<(f64, f64)> {
        let reference = pooled(runs);
        let windows = if runs.len() < FEWEST_RUNS { &[] } else { runs };
        let test = ShareTest {
            reference,
            current,
            windows,
        };
        let is_enough = reference.rows.min(current.rows) >= FEWEST_ROWS as f64;
        (is_enough && test.moved(self.tests)).then(|| (reference.rate(), current.rate()))
    }

    pub fn nulls(&self) -> Option<Reason> {
        let (was, now) = self.moved(Run::nulls)?;
        Some(if now == 1.0 {
            Reason::WentNull { was }
        } else {
            Reason::Nulls { was, now }
        })
    }

    /// A bad load hardly moves the null rate of a table that only grows, so judge the load itself.
    /// The column's counts become those of the loads.
    pub fn added_nulls(&self, recent: &[Run], column: &mut ColumnComparison) {
        let Some([usual, newest]) = self.bad_load(recent) else {
            return;
        };
        (column.reference, column.current) = (counts_of(usual), counts_of(newest));
        column.reasons.push(Reason::Nulls {
            was: usual.rate(),
            now: newest.rate(),
        });
    }

    /// The nulls of the usual loads and of the newest, if those are too many.
    fn bad_load(&self, recent: &[Run]) -> Option<[Share; 2]> {
        let loads = |runs: &[Run]| -> Vec<Option<Share>> {
            let steps = runs.windows(2).map(|pair| pair[1].nulls_since(&pair[0]));
            steps
                .filter(|added| added.is_none_or(|added| added.rows > 0.0))
                .collect()
        };
        let usual = loads(self.past)
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .filter(|loads| loads.len() >= FEWEST_RUNS)?;
        let newest = loads(recent).pop()??;
        let (was, now) = self.moved_from(&usual, newest)?;
        (now > was).then(|| [pooled(&usual), newest])
    }

    pub fn values(&self, column: &mut ColumnComparison, rule: &Rule) {
        let reason = self.labels(column).or_else(|| self.numbers(column));
        // Someone who raises the threshold wants to hear of no lesser change in the mix of values.
        let threshold = column.psi_threshold(rule);
        let is_lesser = threshold > Rule::DEFAULT_PSI_THRESHOLD
            && column.psi.is_some_and(|psi| psi <= threshold);
        column.reasons.extend(reason.filter(|_| !is_lesser));
    }

    fn labels(&self, column: &mut ColumnComparison) -> Option<Reason> {
        let (first, last) = self.past.first().zip(self.past.last())?;
        let last_labels = || last.summary.frequencies.keys();
        let novel = last_labels().filter(|label| !first.summary.frequencies.contains_key(*label));
        let novel_shares = novel.filter_map(|label| last.label(label)).map(Share::rate);
        // Dates and batch numbers are expected to give way to new ones.
        let rotates = novel_shares.sum::<f64>() > COMMON
            || last_labels().any(|label| time::parse_instant(label).is_ok());
        if rotates || last.summary.frequencies.is_empty() || self.now.summary.frequencies.is_empty()
        {
            return None;
        }
        let labels: BTreeSet<_> = self
            .past
            .iter()
            .chain([self.now])
            .flat_map(|run| run.summary.frequencies.keys())
            .collect();
        let sides = |label: &str| {
            let before: Vec<_> = self
                .past
                .iter()
                .filter_map(|run| run.label(label))
                .collect();
            (pooled(&before), self.now.label(label).unwrap_or_default())
        };
        let (was, now): (Vec<_>, Vec<_>) = labels
            .iter()
            .map(|label| sides(label))
            .map(|(was, now)| (was.hits, now.hits))
            .unzip();
        column.psi = Some(psi_index(&was, &now));
        let moves = labels
            .into_iter()
            .filter_map(|label| Some((label, self.moved(|run| run.label(label))?)));
        let common = moves.filter(|(_, (was, now))| was.max(*now) >= COMMON);
        let (label, (was, now)) =
            common.max_by(|(_, a), (_, b)| (a.1 - a.0).abs().total_cmp(&(b.1 - b.0).abs()))?;
        Some(Reason::CategoryShare {
            label: label.clone(),
            was,
            now,
        })
    }

    fn numbers(&self, column: &mut ColumnComparison) -> Option<Reason> {
        let past: Vec<_> = self
            .past
            .iter()
            .filter_map(|run| run.summary.moments)
            .collect();
        let [mean, median_was, spread] =
            [0, 1, 2].map(|at| median(past.iter().map(|moments| moments[at])));
        // Ids, clocks and running totals are expected to move.
        let rises = past.is_sorted_by(|a, b| a[0] <= b[0])
            && past
                .windows(2)
                .filter(|pair| pair[0][0] < pair[1][0])
                .count()
                >= 3;
        if rises {
            return None;
        }
        let tail = self.quantiles(column);
        let shifted = || {
            let (mean, median_was, spread) =
                (mean?, median_was?, spread.filter(|spread| *spread > 0.0)?);
            // One outlier moves only the mean, and a tie can move only the median.
            let shift = |run: &Run| {
                let [own_mean, own_median, _] = run.summary.moments?;
                let by_mean = own_mean - mean;
                let by_median = own_median - median_was;
                Some(by_mean.clamp(by_median.min(0.0), by_median.max(0.0)) / spread)
            };
            self.moved(|run| Some(run.of_values(Normal::standard().cdf(shift(run)?))))?;
            Some(Reason::Shifted {
                deviations: shift(self.now)?,
                median_was,
                median_now: self.now.summary.moments?[1],
            })
        };
        let scaled = || {
            let now = self.now.summary.moments?;
            let factor = now[0] / mean?;
            let is_alike = |ratio: f64| (1.0 / ALIKE..ALIKE).contains(&ratio);
            let fits = is_alike(now[1] / (median_was? * factor))
                && is_alike(now[2] / (spread? * factor.abs()));
            (fits && !(1.0 / ALIKE.powi(2)..ALIKE.powi(2)).contains(&factor)).then_some(
                Reason::Scaled {
                    factor,
                    median_was: median_was?,
                    median_now: now[1],
                },
            )
        };
        let reason = shifted().or(tail)?;
        scaled().or(Some(reason))
    }

    /// Rebuilds both curves from their quantiles, where none of those is tied.
    fn quantiles(&self, column: &mut ColumnComparison) -> Option<Reason> {
        let ranks = |run: &Run| {
            run.summary
                .quantiles
                .iter()
                .map(|(rank, _)| *rank)
                .collect::<Vec<_>>()
        };
        let own = ranks(self.now);
        let alike: Vec<_> = self.past.iter().filter(|run| ranks(run) == own).collect();
        let edges =
            (0..own.len()).map(|at| median(alike.iter().map(|run| run.summary.quantiles[at].1)));
        let edges = edges
            .collect::<Option<Vec<_>>>()
            .filter(|edges| edges.len() >= 3 && edges.is_sorted_by(|a, b| a < b))?;
        let now: Vec<_> = edges
            .iter()
            .map(|edge| self.now.rank(*edge))
            .collect::<Option<_>>()?;
        let buckets = |ranks: &[f64]| -> Vec<f64> {
            let bounds = [&[0.0], ranks, &[1.0]].concat();
            bounds
                .windows(2)
                .map(|pair| (pair[1] - pair[0]).max(0.0))
                .collect()
        };
        column.psi = Some(psi_index(&buckets(&own), &buckets(&now)));
        column.ks_statistic = own
            .iter()
            .zip(&now)
            .map(|(was, now)| (was - now).abs())
            .reduce(f64::max);
        // A quantile of whole numbers steps to its neighbour at the slightest change.
        let mut points = alike.iter().flat_map(|run| &run.summary.quantiles);
        let are_whole = points.all(|(_, value)| value.fract() == 0.0);
        let step = if are_whole { 1.0 } else { 0.0 };
        let mut inner = (1..edges.len() - 1)
            .filter(|&at| (self.now.summary.quantiles[at].1 - edges[at]).abs() > step);
        inner.find_map(|at| {
            let edge = edges[at];
            let upper = own[at] > 0.5;
            let beyond = |rank: f64| if upper { 1.0 - rank } else { rank };
            let (was, now) = self.moved(|run| Some(run.of_values(beyond(run.rank(edge)?))))?;
            Some(Reason::Tail {
                upper,
                edge,
                was,
                now,
            })
        })
    }
}
