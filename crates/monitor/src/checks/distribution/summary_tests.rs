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

const COMMON: f64 = 0.02;
/// A change of unit multiplies the mean, the median and the spread alike, to within this factor.
const ALIKE: f64 = 1.2;

/// The rows measured, and what they held.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run(pub u64, pub ColumnSummary);

pub fn counts(runs: &[Run]) -> Counts {
    counts_of(pooled(
        &runs
            .iter()
            .map(|run| run.nulls().unwrap_or(Share::new(0, run.0)))
            .collect::<Vec<_>>(),
    ))
}

fn counts_of(nulls: Share) -> Counts {
    Counts {
        rows: nulls.rows as u64,
        nulls: nulls.hits.round() as u64,
    }
}

fn pooled(shares: &[Share]) -> Share {
    Share {
        hits: shares.iter().map(|it| it.hits).sum(),
        rows: shares.iter().map(|it| it.rows).sum(),
    }
}

impl Run {
    fn nulls(&self) -> Option<Share> {
        Some(Share::from_rate(self.1.null_rate?, self.0 as f64))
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
            self.0 as f64 * (1.0 - self.1.null_rate.unwrap_or(0.0)),
        )
    }

    fn label(&self, label: &str) -> Option<Share> {
        let all = self.1.frequencies.values().sum();
        (all > 0).then(|| Share::new(self.1.frequencies.get(label).copied().unwrap_or(0), all))
    }

    /// The share of values at or below `x`, between the quantiles and level beyond them.
    fn rank(&self, x: f64) -> Option<f64> {
        let points = &self.1.quantiles;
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
        let (reference, windows) = (
            pooled(runs),
            if runs.len() < FEWEST_RUNS { &[] } else { runs },
        );
        let is_enough = reference.rows.min(current.rows) >= FEWEST_ROWS as f64;
        (is_enough
            && ShareTest {
                reference,
                current,
                windows,
            }
            .moved(self.tests))
        .then(|| (reference.rate(), current.rate()))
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
            .filter(|it| it.len() >= FEWEST_RUNS)?;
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
        let novel = last
            .1
            .frequencies
            .keys()
            .filter(|label| !first.1.frequencies.contains_key(*label));
        // Dates and batch numbers are expected to give way to new ones.
        let rotates = novel
            .filter_map(|label| last.label(label))
            .map(Share::rate)
            .sum::<f64>()
            > COMMON
            || last
                .1
                .frequencies
                .keys()
                .any(|label| time::parse_instant(label).is_ok());
        if rotates || last.1.frequencies.is_empty() || self.now.1.frequencies.is_empty() {
            return None;
        }
        let labels: BTreeSet<_> = self
            .past
            .iter()
            .chain([self.now])
            .flat_map(|run| run.1.frequencies.keys())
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
            .map(|it| sides(it))
            .map(|(a, b)| (a.hits, b.hits))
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
        let past: Vec<_> = self.past.iter().filter_map(|run| run.1.moments).collect();
        let [mean, median_was, spread] = [0, 1, 2].map(|at| median(past.iter().map(|it| it[at])));
        // Ids, clocks and running totals are expected to move.
        let rises = past.is_sorted_by(|a, b| a[0] <= b[0])
            && past.windows(2).filter(|it| it[0][0] < it[1][0]).count() >= 3;
        if rises {
            return None;
        }
        let tail = self.quantiles(column);
        let shifted = || {
            let (mean, median_was, spread) =
                (mean?, median_was?, spread.filter(|spread| *spread > 0.0)?);
            // One outlier moves only the mean, and a tie can move only the median.
            let shift = |run: &Run| {
                let [by_mean, by_median] =
                    run.1.moments.map(|it| [it[0] - mean, it[1] - median_was])?;
                Some(by_mean.clamp(by_median.min(0.0), by_median.max(0.0)) / spread)
            };
            self.moved(|run| Some(run.of_values(Normal::standard().cdf(shift(run)?))))?;
            Some(Reason::Shifted {
                deviations: shift(self.now)?,
                median_was,
                median_now: self.now.1.moments?[1],
            })
        };
        let scaled = || {
            let now = self.now.1.moments?;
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
            run.1
                .quantiles
                .iter()
                .map(|(rank, _)| *rank)
                .collect::<Vec<_>>()
        };
        let own = ranks(self.now);
        let alike: Vec<_> = self.past.iter().filter(|run| ranks(run) == own).collect();
        let edges = (0..own.len()).map(|at| median(alike.iter().map(|run| run.1.quantiles[at].1)));
        let edges = edges
            .collect::<Option<Vec<_>>>()
            .filter(|it| it.len() >= 3 && it.is_sorted_by(|a, b| a < b))?;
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
        let step = if alike
            .iter()
            .flat_map(|run| &run.1.quantiles)
            .all(|it| it.1.fract() == 0.0)
        {
            1.0
        } else {
            0.0
        };
        let mut inner = (1..edges.len() - 1)
            .filter(|&at| (self.now.1.quantiles[at].1 - edges[at]).abs() > step);
        inner.find_map(|at| {
            let (edge, upper) = (edges[at], own[at] > 0.5);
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
