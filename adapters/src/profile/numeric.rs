//! The exact counts of a numeric column on a grid, and what can be read from them.

use serde::{Deserialize, Serialize};

use super::grid::{Grid, ascending, quantiles};

/// Quantile edges that a side adds to its baseline's. Any value holding 1% of it lands on one.
const OWN_EDGES: usize = 256;

/// A side counted against a baseline has all the baseline's edges, so the two compare exactly at
/// each of them. In every profile, a value that holds over 1% of the rows is an edge.
///
/// All values here, arguments included, are relative to [`Grid::origin`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Numeric {
    pub grid: Grid,
    /// Finite values in each of the grid's buckets.
    pub counts: Vec<u64>,
    pub negative_infinite: u64,
    pub positive_infinite: u64,
    /// Of the finite values; both zero when there is none.
    pub min: f64,
    pub max: f64,
}

impl Numeric {
    /// Counts values that are relative to the grid's origin. NaN is left out.
    pub fn of_values(values: &[f64], grid: Grid) -> Self {
        let finite = || values.iter().copied().filter(|value| value.is_finite());
        let mut counts = vec![0; grid.buckets()];
        finite().for_each(|value| counts[grid.bucket(value)] += 1);
        let equal_to = |end: f64| values.iter().filter(|&&value| value == end).count() as u64;
        Self {
            grid,
            counts,
            negative_infinite: equal_to(f64::NEG_INFINITY),
            positive_infinite: equal_to(f64::INFINITY),
            min: finite().reduce(f64::min).unwrap_or(0.0),
            max: finite().reduce(f64::max).unwrap_or(0.0),
        }
    }

    /// Non-null values, infinite ones included.
    pub fn total(&self) -> u64 {
        self.finite() + self.negative_infinite + self.positive_infinite
    }

    pub fn finite(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Whether it holds nothing but 0 and 1.
    pub(crate) fn is_binary(&self) -> bool {
        let is_bit = |&(value, _): &(f64, u64)| value == 0.0 || value == 1.0;
        let bits = self.points().filter(is_bit).map(|(_, count)| count);
        self.grid.origin == 0.0 && bits.sum::<u64>() == self.total()
    }

    /// Values at or below `x`. Exact at an edge and outside the data's range; elsewhere it leaves
    /// out the bucket that `x` splits.
    pub fn at_most(&self, x: f64) -> u64 {
        let whole = if x >= self.max {
            self.counts.len()
        } else {
            self.grid.bucket(x).next_multiple_of(2)
        };
        self.negative_infinite + self.counts[..whole].iter().sum::<u64>()
    }

    /// Values below `x`, as exact as [`Numeric::at_most`].
    pub fn below(&self, x: f64) -> u64 {
        let whole = if x > self.max {
            self.counts.len()
        } else {
            self.grid.bucket(x)
        };
        self.negative_infinite + self.counts[..whole].iter().sum::<u64>()
    }

    /// Values equal to `x`: exact at an edge. Elsewhere it is the count of the bucket around `x`,
    /// an upper bound that in a baseline is under 0.2% of the rows or a single one.
    pub fn equal(&self, x: f64) -> u64 {
        if (self.min..=self.max).contains(&x) {
            self.counts[self.grid.bucket(x)]
        } else {
            0
        }
    }

    /// Each edge with the number of values equal to it, ascending.
    pub fn points(&self) -> impl Iterator<Item = (f64, u64)> + '_ {
        self.grid
            .edges
            .iter()
            .copied()
            .zip(self.counts.iter().copied().skip(1).step_by(2))
    }

    /// The values that occur more than once and hold at least `share` of the non-null rows.
    pub fn heavy(&self, share: f64) -> impl Iterator<Item = (f64, u64)> + '_ {
        let least = (share * self.total() as f64).max(2.0);
        self.points()
            .filter(move |&(_, count)| count as f64 >= least)
    }

    /// The first edge at or below which `share` of the finite values lie, within `min..=max`.
    pub fn quantile(&self, share: f64) -> f64 {
        let wanted = (share * self.finite() as f64).max(1.0).ceil() as u64;
        // Many buckets are passed over at a time, and then one by one.
        let mut seen = 0;
        let mut passed = 0;
        for stride in self.counts.chunks(64) {
            let rows: u64 = stride.iter().sum();
            if seen + rows >= wanted {
                break;
            }
            seen += rows;
            passed += stride.len();
        }
        let reached = (passed..self.counts.len()).find(|&bucket| {
            seen += self.counts[bucket];
            seen >= wanted
        });
        let edge = reached.and_then(|bucket| self.grid.edges.get(bucket / 2));
        edge.map_or(self.max, |edge| edge.min(self.max))
    }

    /// The range, widened at each end by a quarter of the distance from the 1st to the 99th
    /// percentile.
    pub fn fences(&self) -> (f64, f64) {
        let margin = self.quantile(0.99) / 4.0 - self.quantile(0.01) / 4.0;
        (
            (self.min - margin).max(f64::MIN),
            (self.max + margin).min(f64::MAX),
        )
    }

    /// The exact numbers of finite values below and above the baseline's fences.
    pub fn outside(&self, baseline: &Self) -> (u64, u64) {
        let (low, high) = baseline.fences();
        let above = self.total() - self.positive_infinite - self.at_most(high);
        (self.below(low) - self.negative_infinite, above)
    }

    /// The two-sample Kolmogorov-Smirnov statistic, at most 0.002 below the true one when either
    /// side was counted against the other. Zero if a side is empty.
    pub fn ks(&self, other: &Self) -> f64 {
        let (n, m) = (self.total() as f64, other.total() as f64);
        if n == 0.0 || m == 0.0 {
            return 0.0;
        }
        let shared = self.shared_grid(other);
        let (mut left, mut right) = (self.negative_infinite, other.negative_infinite);
        let mut widest = (left as f64 / n - right as f64 / m).abs();
        for (a, b) in self
            .counts_on(&shared)
            .into_iter()
            .zip(other.counts_on(&shared))
        {
            (left, right) = (left + a, right + b);
            widest = widest.max((left as f64 / n - right as f64 / m).abs());
        }
        widest
    }

    /// The counts on a grid whose edges are among this one's.
    pub fn counts_on(&self, coarser: &Grid) -> Vec<u64> {
        let mut counts = vec![0; coarser.buckets()];
        let mut next = 0;
        for (pair, &edge) in self.counts.chunks_exact(2).zip(&self.grid.edges) {
            next += coarser.edges[next..]
                .iter()
                .take_while(|&&coarse| coarse < edge)
                .count();
            counts[2 * next] += pair[0];
            counts[2 * next + usize::from(coarser.edges.get(next) == Some(&edge))] += pair[1];
        }
        counts[2 * coarser.edges.len()] += self.counts.last().unwrap_or(&0);
        counts
    }

    /// Counts values that differ from one of the baseline's repeated values by rounding error
    /// alone, or by a sliver of the spread, as that value. It acts where [`Grid::against`] saw such
    /// values.
    pub fn snap_to(&mut self, baseline: &Self) {
        for (low, value, high) in self.snapped(baseline) {
            let near = self.grid.bucket(low) + 1..self.grid.bucket(high);
            let moved = self.counts[near].iter_mut().map(std::mem::take).sum();
            self.counts[self.grid.bucket(value)] = moved;
            for end in [&mut self.min, &mut self.max] {
                if low < *end && *end < high {
                    *end = value;
                }
            }
        }
    }

    /// The baseline's point masses whose tolerance this side's grid marks off.
    pub(crate) fn snapped(&self, baseline: &Self) -> Vec<(f64, f64, f64)> {
        let is_edge = |x: f64| self.grid.bucket(x) % 2 == 1;
        baseline
            .point_masses()
            .filter(|&(low, _, high)| is_edge(low) && is_edge(high))
            .collect()
    }

    /// Each repeated value, between the exclusive bounds of what counts as the same value.
    pub(crate) fn point_masses(&self) -> impl Iterator<Item = (f64, f64, f64)> + '_ {
        let edges = &self.grid.edges;
        // A move this small beside the spread is under 0.02 standard deviations.
        let slight = (self.quantile(0.99) / 200.0 - self.quantile(0.01) / 200.0).abs();
        // An integer past 2^53 is this far from its nearest double.
        let rounding = self.grid.origin.abs() * f64::EPSILON;
        self.heavy(0.001).filter_map(move |(value, _)| {
            let i = self.grid.bucket(value) / 2;
            let neighbours = [
                i.checked_sub(1).map(|i| edges[i]),
                edges.get(i + 1).copied(),
            ];
            let gap = neighbours
                .iter()
                .flatten()
                .fold(f64::INFINITY, |gap, x| gap.min((x - value).abs()));
            let scale = value.abs().max(self.max - self.min);
            let error = (if scale == 0.0 { 1e-8 } else { scale * 1e-6 }).min(0.01);
            let tolerance = error.max(slight).max(rounding).min(gap / 50.0);
            let (low, high) = (value - tolerance, value + tolerance);
            (low < value && value < high).then_some((low, value, high))
        })
    }

    fn shared_grid(&self, other: &Self) -> Grid {
        let mut theirs = other.grid.edges.iter().peekable();
        let shared = self.grid.edges.iter().copied().filter(|edge| {
            while theirs.next_if(|&x| x < edge).is_some() {}
            self.grid.origin == other.grid.origin && theirs.peek() == Some(&edge)
        });
        Grid {
            origin: self.grid.origin,
            edges: shared.collect(),
        }
    }
}

impl Grid {
    /// The grid on which to count another side: the baseline's edges and [fences](Numeric::fences),
    /// and the quantiles of a `sample` of that side, which may be empty. Pass the counts through
    /// [`Numeric::snap_to`].
    pub fn against(baseline: &Numeric, sample: impl IntoIterator<Item = f64>) -> Self {
        let sample = ascending(sample);
        let (low, high) = baseline.fences();
        let nudged = baseline.point_masses().filter(|&(low, value, high)| {
            let near = &sample
                [sample.partition_point(|&x| x <= low)..sample.partition_point(|&x| x < high)];
            near.first().is_some_and(|&x| x != value) || near.last().is_some_and(|&x| x != value)
        });
        let edges = (baseline.grid.edges.iter().copied())
            .chain([low, high])
            .chain(quantiles(&sample, OWN_EDGES))
            .chain(nudged.flat_map(|(low, _, high)| [low, high]));
        Self {
            origin: baseline.grid.origin,
            ..Self::from_edges(edges)
        }
    }
}
