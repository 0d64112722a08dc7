//! Cuts the reference into windows as long as the current data, to see how much it usually swings.

use std::ops::Range;

use dataforge_adapters::{Bucket, History, Periods};
use ndarray::{Array1, Array2, Axis, s};

use super::{FEWEST_ROWS, Share};

/// A window is cut shorter than the current data rather than leave fewer that do not overlap.
const FEWEST_DISJOINT: usize = 4;
/// More windows than this say little more about the swing.
const MOST_WINDOWS: usize = 120;

/// Runs of the reference's periods.
#[derive(Debug)]
pub struct Windows {
    runs: Vec<Range<usize>>,
    length: f64,
}

/// One column's counts in each window.
#[derive(Debug)]
pub struct Windowed<'a> {
    pub buckets: &'a [Bucket],
    /// A row for each window.
    pub counts: Array2<f64>,
    /// The counts of all periods together.
    pub total: Array1<f64>,
    /// The largest share of a window that one otherwise uncommon value took.
    pub peak: f64,
    /// How many windows fit in the reference end to end.
    pub length: f64,
}

impl Windows {
    /// `None` when the reference is too short to show a swing.
    pub fn new(reference: &Periods, current: &Periods) -> Option<Self> {
        let (periods, step) = (reference.starts.len(), reference.step.as_secs());
        // Periods that hold rows, rather than time, so that a stray date does not stretch it.
        let mut touched: Vec<i64> = current
            .starts
            .iter()
            .map(|start| start.as_second().div_euclid(step))
            .collect();
        touched.dedup();
        let touched = touched.len() * (current.step.as_secs() / step).max(1) as usize;
        let spanned = (current.newest.duration_since(current.oldest).as_secs() / step) as usize + 1;
        let length = touched.min(spanned).min(periods / FEWEST_DISJOINT);
        if length == 0 {
            return None;
        }
        let starts = periods - length + 1;
        // A stride of whole weeks would see only one weekday.
        let stride = starts.div_ceil(MOST_WINDOWS);
        let stride = stride + usize::from(stride.is_multiple_of(7));
        let runs = (0..starts)
            .rev()
            .step_by(stride)
            .map(|start| start..start + length)
            .collect();
        Some(Self {
            runs,
            length: periods as f64 / length as f64,
        })
    }

    pub fn over<'a>(&self, history: &'a History) -> Windowed<'a> {
        let mut running = Array2::zeros((history.counts.nrows() + 1, history.counts.ncols()));
        running
            .slice_mut(s![1.., ..])
            .zip_mut_with(&history.counts, |sum, &count| *sum = count as f64);
        for period in outages(history) {
            running[(period + 1, 0)] = 0.0;
        }
        running.accumulate_axis_inplace(Axis(0), |earlier, sum| *sum += earlier);
        let counts =
            Array2::from_shape_fn((self.runs.len(), running.ncols()), |(window, bucket)| {
                running[(self.runs[window].end, bucket)]
                    - running[(self.runs[window].start, bucket)]
            });
        let present = counts.slice(s![.., 1..]).sum_axis(Axis(1));
        let usual = present.mean().unwrap_or(0.0).max(1.0);
        let peaks = self.runs.iter().zip(present).filter_map(|(window, rows)| {
            Some(*history.peaks.get(window.clone())?.iter().max()? as f64 / rows.max(usual))
        });
        let total = running.row(history.counts.nrows()).to_owned();
        Windowed {
            buckets: &history.buckets,
            peak: peaks.fold(0.0, f64::max),
            counts,
            total,
            length: self.length,
        }
    }
}

/// The periods in which a column that is seldom empty was. Their nulls are left out of its history,
/// or one outage in the reference would pass off every later one as usual.
fn outages(history: &History) -> Vec<usize> {
    let (nulls, rows) = (history.counts.column(0), history.counts.sum_axis(Axis(1)));
    let is_empty =
        |&period: &usize| rows[period] >= FEWEST_ROWS && nulls[period] * 10 >= rows[period] * 9;
    let empty: Vec<usize> = (0..rows.len()).filter(is_empty).collect();
    let seldom = empty.len() * 10 <= rows.len() && nulls.sum() * 2 < rows.sum();
    if seldom { empty } else { Vec::new() }
}

/// A share in the whole reference and in each of its windows.
#[derive(Clone, Debug)]
pub struct Past {
    pub total: Share,
    pub windows: Vec<Share>,
}

impl Windowed<'_> {
    /// The null share of all rows.
    pub fn nulls(&self) -> Past {
        self.share(0..1, 0)
    }

    /// The share of one bucket among the non-null rows, if the history has it.
    pub fn of(&self, bucket: Bucket) -> Option<Past> {
        self.position(bucket).map(|at| self.share(at..at + 1, 1))
    }

    /// The share of the first `buckets` after `Null` among the non-null rows.
    pub fn lowest(&self, buckets: usize) -> Past {
        self.share(1..buckets + 1, 1)
    }

    pub fn position(&self, bucket: Bucket) -> Option<usize> {
        self.buckets
            .iter()
            .position(|&candidate| candidate == bucket)
    }

    fn share(&self, hits: Range<usize>, first_counted: usize) -> Past {
        let share = |row: ndarray::ArrayView1<f64>| Share {
            hits: row.slice(s![hits.clone()]).sum(),
            rows: row.slice(s![first_counted..]).sum(),
        };
        Past {
            total: share(self.total.view()),
            windows: self.counts.rows().into_iter().map(share).collect(),
        }
    }

    /// For each window, the rest of the reference and the window, with buckets summed into `groups`
    /// groups. `Null` is left out.
    pub fn splits(
        &self,
        groups: usize,
        group_of: impl Fn(Bucket) -> usize,
    ) -> Vec<[Array1<f64>; 2]> {
        let targets: Vec<usize> = self.buckets[1..]
            .iter()
            .map(|&bucket| group_of(bucket))
            .collect();
        let grouped = |row: ndarray::ArrayView1<f64>| {
            let mut sums = Array1::zeros(groups);
            targets
                .iter()
                .zip(row.iter().skip(1))
                .for_each(|(&group, count)| sums[group] += count);
            sums
        };
        let total = grouped(self.total.view());
        self.counts
            .rows()
            .into_iter()
            .map(grouped)
            .map(|window| [&total - &window, window])
            .collect()
    }
}
