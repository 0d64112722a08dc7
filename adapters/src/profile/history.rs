//! Coarse counts for each period of time: how much a column usually swings, and when it moved.

use jiff::{SignedDuration, Timestamp};
use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::timeline::{DAY, HOUR, regroup};
use super::{Categorical, Grid, Numeric, Timeline};

/// Two years of days.
const MOST_PERIODS: usize = 750;
const HOURLY_SPAN: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Categories that get a bucket whatever their share.
const LEADING_CATEGORIES: usize = 24;

/// The periods, in UTC, that hold at least one row. Rows without a time are in none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Periods {
    /// The time column's name.
    pub column: String,
    /// An hour when the rows span less than a week; else a day, or weeks past 750 days.
    pub step: SignedDuration,
    /// Ascending.
    pub starts: Vec<Timestamp>,
    pub rows: Vec<u64>,
    pub oldest: Timestamp,
    pub newest: Timestamp,
    /// Rows by hour of the day, which tell a part of a day from a whole one. Spread evenly when the
    /// timeline is coarser than an hour.
    pub hours: [u64; 24],
}

impl Periods {
    /// `None` when no row has a time.
    pub fn new(column: &str, timeline: &Timeline) -> Option<Self> {
        let (oldest, newest) = timeline.oldest.zip(timeline.newest)?;
        let step = if newest.duration_since(oldest) < HOURLY_SPAN {
            HOUR
        } else {
            DAY
        };
        let (step, counts) = regroup(
            timeline.counts.clone(),
            step.max(timeline.step.as_secs()),
            MOST_PERIODS,
        );
        let (starts, rows) = counts.into_iter().unzip();
        let mut hours = [0; 24];
        for &(start, rows) in &timeline.counts {
            hours[(start.as_second().rem_euclid(DAY) / HOUR) as usize] += rows;
        }
        if timeline.step.as_secs() > HOUR {
            hours = [hours.iter().sum::<u64>().div_ceil(24); 24];
        }
        Some(Self {
            column: column.to_owned(),
            step,
            starts,
            rows,
            oldest,
            newest,
            hours,
        })
    }
}

/// One column of a [`History`]. Every row falls in exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bucket {
    Null,
    /// Below this edge and above the one before it.
    Below(f64),
    Equal(f64),
    /// The category with this key in [`Categorical::top`].
    Category(u64),
    /// Levels without a bucket that the baseline lacks; in a baseline, that occur in this period
    /// alone. Left out when the baseline has over 8,192 levels.
    Unseen,
    /// Every other non-null value: above the last edge, another category, any time.
    Other,
}

/// A side counted against a baseline has all the baseline's buckets, and its own heavy values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// `Null` first and `Other` last; edges ascend between them.
    pub buckets: Vec<Bucket>,
    /// One row for each period and one column for each bucket.
    pub counts: Array2<u64>,
    /// For each period, about how many rows hold its commonest value, leaving out those with 2% of
    /// the whole side: how large a passing point mass gets. Empty when it was not counted.
    pub peaks: Vec<u64>,
}

impl History {
    /// A value or category with this share of a side gets a bucket of its own.
    pub const HEAVY: f64 = 0.02;
    /// The quantiles of a baseline that are edges of its history.
    pub const QUANTILES: [f64; 15] = [
        0.01, 0.05, 0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 0.95, 0.99,
    ];

    /// The coarse grid for a numeric side: the baseline's quantiles and both sides' heavy values.
    /// A baseline passes itself.
    pub fn grid(side: &Numeric, baseline: &Numeric) -> Grid {
        let heavy = side
            .heavy(Self::HEAVY)
            .chain(baseline.heavy(Self::HEAVY))
            .map(|(value, _)| value);
        let edges = Self::QUANTILES
            .iter()
            .map(|&share| baseline.quantile(share))
            .chain(heavy);
        Grid {
            origin: side.grid.origin,
            ..Grid::from_edges(edges)
        }
    }

    /// The keys of the categories that get a bucket. A baseline passes itself.
    pub fn categories(side: &Categorical, baseline: &Categorical) -> Vec<u64> {
        let mut keys: Vec<u64> = Vec::new();
        for (counts, leading) in [(baseline, LEADING_CATEGORIES), (side, 0)] {
            let least = (Self::HEAVY * counts.total() as f64).max(2.0);
            for (rank, category) in counts.top.iter().enumerate() {
                if (rank < leading || category.count as f64 >= least)
                    && !keys.contains(&category.key)
                {
                    keys.push(category.key);
                }
            }
        }
        keys
    }

    /// `Null`, then the grid's buckets in order.
    pub fn buckets_of(grid: &Grid) -> Vec<Bucket> {
        let edges = grid
            .edges
            .iter()
            .flat_map(|&edge| [Bucket::Below(edge), Bucket::Equal(edge)]);
        [Bucket::Null]
            .into_iter()
            .chain(edges)
            .chain([Bucket::Other])
            .collect()
    }

    /// Each period's rows in one bucket, if the history has it.
    pub fn of(&self, bucket: Bucket) -> Option<Array1<u64>> {
        Some(self.counts.column(self.position(bucket)?).to_owned())
    }

    /// Each period's non-null rows.
    pub fn present(&self) -> Array1<u64> {
        self.counts
            .slice_axis(Axis(1), (1..).into())
            .sum_axis(Axis(1))
    }

    /// Each period's values at or below `x`, if that is one of the history's edges.
    pub fn at_most(&self, x: f64) -> Option<Array1<u64>> {
        let last = self.position(Bucket::Equal(x))?;
        Some(
            self.counts
                .slice_axis(Axis(1), (1..=last).into())
                .sum_axis(Axis(1)),
        )
    }

    fn position(&self, bucket: Bucket) -> Option<usize> {
        self.buckets
            .iter()
            .position(|&candidate| candidate == bucket)
    }
}
