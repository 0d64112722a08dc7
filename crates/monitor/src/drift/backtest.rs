//! One column's history: what it forecasts for the current data, and how its own windows differed
//! from their forecasts.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use dataforge_adapters::{Bucket, History, Periods};
use ndarray::{Array1, Array2, ArrayView1, Axis, s};

use super::FEWEST_ROWS;
use super::evidence::Outcome;
use super::forecast::{Forecasts, Method, Period};
use super::share::{Past, Share};

/// A method must err this much less than a simpler one to be preferred.
const CLEARLY_BETTER: f64 = 0.9;
/// Methods are compared on about this many groups of a column's buckets.
const GROUPS_COMPARED: usize = 8;

/// Makes each column's [`Backtest`]. Columns with the same gaps share their forecasts' weights.
pub struct Backtests<'a> {
    reference: &'a Periods,
    current: Option<&'a Periods>,
    by_periods: Mutex<HashMap<Vec<usize>, Option<Arc<Forecasts>>>>,
}

/// Counts are running sums over the buckets, so that any run of buckets is one subtraction.
#[derive(Debug)]
pub struct Backtest<'a> {
    pub buckets: &'a [Bucket],
    /// A row for each window.
    seen: Array2<f64>,
    /// A row for each window, then one for the current data.
    forecast: Array2<f64>,
    /// All periods together.
    total: Array1<f64>,
    alike: Vec<bool>,
    /// The largest share of a window that one otherwise uncommon value took.
    pub peak: f64,
    /// How many windows fit in the reference end to end.
    pub length: f64,
}

impl<'a> Backtests<'a> {
    pub fn new(reference: &'a Periods, current: Option<&'a Periods>) -> Self {
        Self {
            reference,
            current,
            by_periods: Mutex::default(),
        }
    }

    /// `None` when the history is too short to show a swing. A period in which the column has no
    /// rows at all, null or not, is a gap.
    pub fn of<'h>(&self, history: &'h History) -> Option<Backtest<'h>> {
        let rows = history.counts.sum_axis(Axis(1));
        let kept: Vec<usize> = (0..rows.len()).filter(|&period| rows[period] > 0).collect();
        let forecasts = self.forecasts(&kept)?;
        let mut counts = history.counts.select(Axis(0), &kept).mapv(|n| n as f64);
        forget_outages(&mut counts);
        let mut periods = Array2::zeros((kept.len(), counts.ncols() + 1));
        periods.slice_mut(s![.., 1..]).assign(&counts);
        periods.accumulate_axis_inplace(Axis(1), |before, sum| *sum += before);

        let seen = window_sums(&periods, &forecasts.windows);
        let method = best_method(&forecasts, &periods, &seen, history.buckets.as_slice());
        let present = &seen.column(counts.ncols()) - &seen.column(1);
        let usual = present.mean().unwrap_or(0.0).max(1.0);
        let peak = |(window, rows): (&Range<usize>, f64)| {
            let peaks = kept[window.clone()].iter().map(|&at| history.peaks.get(at));
            Some(*peaks.flatten().max()? as f64 / rows.max(usual))
        };
        let peaks = forecasts.windows.iter().zip(present).filter_map(peak);
        Some(Backtest {
            buckets: &history.buckets,
            forecast: method.weights.dot(&periods),
            total: periods.sum_axis(Axis(0)),
            alike: method.alike.clone(),
            peak: peaks.fold(0.0, f64::max),
            length: forecasts.length,
            seen,
        })
    }

    fn forecasts(&self, kept: &[usize]) -> Option<Arc<Forecasts>> {
        let make = || {
            let Periods { starts, rows, .. } = self.reference;
            let period = |&at: &usize| Some((starts.get(at)?.as_second(), *rows.get(at)? as f64));
            let periods: Vec<Period> = kept.iter().map(period).collect::<Option<_>>()?;
            Forecasts::new(&periods, self.reference.step.as_secs(), self.current).map(Arc::new)
        };
        let mut made = self.by_periods.lock().expect("no panic holds the lock");
        made.entry(kept.to_vec()).or_insert_with(make).clone()
    }
}

/// Leaves out the nulls of periods in which a column that is seldom empty was. One outage in the
/// reference would otherwise pass off every later one as usual.
fn forget_outages(counts: &mut Array2<f64>) {
    let rows = counts.sum_axis(Axis(1));
    let mut nulls = counts.column_mut(0);
    let is_empty =
        |&period: &usize| rows[period] >= FEWEST_ROWS as f64 && nulls[period] >= 0.9 * rows[period];
    let empty: Vec<usize> = (0..rows.len()).filter(is_empty).collect();
    if empty.len() * 10 <= rows.len() && nulls.sum() * 2.0 < rows.sum() {
        empty.into_iter().for_each(|period| nulls[period] = 0.0);
    }
}

fn window_sums(periods: &Array2<f64>, windows: &[Range<usize>]) -> Array2<f64> {
    let mut running = Array2::zeros((periods.nrows() + 1, periods.ncols()));
    running.slice_mut(s![1.., ..]).assign(periods);
    running.accumulate_axis_inplace(Axis(0), |earlier, sum| *sum += earlier);
    Array2::from_shape_fn((windows.len(), periods.ncols()), |(window, bucket)| {
        running[(windows[window].end, bucket)] - running[(windows[window].start, bucket)]
    })
}

/// The method that erred least on the column's own windows.
fn best_method<'a>(
    forecasts: &'a Forecasts,
    periods: &Array2<f64>,
    seen: &Array2<f64>,
    buckets: &[Bucket],
) -> &'a Method {
    let is_ordered = matches!(buckets.get(1), Some(Bucket::Below(_)));
    let bounds = group_bounds(&periods.sum_axis(Axis(0)));
    let periods = periods.select(Axis(1), &bounds);
    let seen = seen.select(Axis(1), &bounds);
    let last = bounds.len() - 1;
    // Numbers are compared by their shares up to each bound, and labels by those between bounds.
    let share = |sums: &ArrayView1<f64>, group: usize| {
        let from = if is_ordered { 0 } else { group };
        (sums[group + 1] - sums[from]) / (sums[last] - sums[0]).max(f64::MIN_POSITIVE)
    };
    let error = |method: &Method| -> f64 {
        let forecast = method.weights.dot(&periods);
        let windows = forecast.rows().into_iter().zip(seen.rows());
        windows
            .map(|(forecast, seen)| {
                let gaps = (0..last).map(|group| share(&seen, group) - share(&forecast, group));
                (seen[last] - seen[0]) * gaps.map(|gap| gap * gap).sum::<f64>()
            })
            .sum()
    };
    let mut best = (&forecasts.methods[0], error(&forecasts.methods[0]));
    for method in &forecasts.methods[1..] {
        let error = error(method);
        if error < CLEARLY_BETTER * best.1 {
            best = (method, error);
        }
    }
    best.0
}

/// Positions in running sums that split the non-null rows into a few groups of like size.
fn group_bounds(total: &Array1<f64>) -> Vec<usize> {
    let last = total.len() - 1;
    let least = (total[last] - total[1]) / (2 * GROUPS_COMPARED) as f64;
    let mut bounds = vec![1];
    for bound in 2..=last {
        if bound == last || total[bound] - total[bounds[bounds.len() - 1]] >= least {
            bounds.push(bound);
        }
    }
    bounds
}

impl Backtest<'_> {
    /// The null share of all rows.
    pub fn nulls(&self) -> Past {
        self.share(0..1, 0)
    }

    /// The share of one bucket among the non-null rows, if the history has it.
    pub fn of(&self, bucket: Bucket) -> Option<Past> {
        self.position(bucket).map(|at| self.at(at))
    }

    /// The same, for the bucket at a position.
    pub fn at(&self, position: usize) -> Past {
        self.share(position..position + 1, 1)
    }

    /// The share of the first `buckets` after `Null` among the non-null rows.
    pub fn lowest(&self, buckets: usize) -> Past {
        self.share(1..(buckets + 1).min(self.buckets.len()), 1)
    }

    pub fn position(&self, bucket: Bucket) -> Option<usize> {
        self.buckets.iter().position(|&own| own == bucket)
    }

    /// The non-null rows of all periods.
    pub fn values(&self) -> f64 {
        self.total[self.buckets.len()] - self.total[1]
    }

    fn share(&self, hits: Range<usize>, first_counted: usize) -> Past {
        let share = |sums: ArrayView1<f64>| Share {
            hits: sums[hits.end] - sums[hits.start],
            rows: sums[self.buckets.len()] - sums[first_counted],
        };
        let (forecast, windows) = self.read(share);
        Past {
            total: share(self.total.view()),
            forecast,
            windows,
        }
    }

    /// The current data's forecast and each window's outcome, with the buckets after `Null` summed
    /// into `groups` groups.
    pub fn grouped(
        &self,
        groups: usize,
        group_of: impl Fn(Bucket) -> usize,
    ) -> (Array1<f64>, Vec<Outcome<Array1<f64>>>) {
        let targets: Vec<usize> = self.buckets.iter().skip(1).copied().map(group_of).collect();
        self.read(|sums| {
            let mut counts = Array1::zeros(groups);
            for (at, &group) in targets.iter().enumerate() {
                counts[group] += (sums[at + 2] - sums[at + 1]).max(0.0);
            }
            counts
        })
    }

    fn read<T>(&self, read: impl Fn(ArrayView1<f64>) -> T) -> (T, Vec<Outcome<T>>) {
        let outcome = |(window, &is_alike): (usize, &bool)| Outcome {
            forecast: read(self.forecast.row(window)),
            seen: read(self.seen.row(window)),
            is_alike,
        };
        let windows = self.alike.iter().enumerate().map(outcome).collect();
        (read(self.forecast.row(self.alike.len())), windows)
    }
}
