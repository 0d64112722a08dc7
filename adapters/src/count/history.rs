//! Counts a column by period, on coarse buckets taken from its finished counts.

use foldhash::HashMap;
use ndarray::Array2;

use super::locator::Locator;
use crate::read::Cells;
use crate::{Bucket, Categorical, Grid, History, Numeric, Periods, Values, label_key};

/// Values share this many counts in each period; the largest reveals a point mass.
const PEAK_COUNTS: usize = 128;

/// The counts hold a row for each period: its buckets, then its peak counts. After the rows come
/// three sums for each tracked level.
pub(super) struct PeriodCounter {
    buckets: Vec<Bucket>,
    periods: usize,
    sorter: Sorter,
}

enum Sorter {
    Times,
    Numbers {
        locator: Locator,
        /// For each bucket of the locator: the history's bucket, and whether it is a heavy value.
        targets: Vec<(usize, bool)>,
    },
    Labels {
        levels: HashMap<u64, Level>,
        tracked: usize,
    },
}

#[derive(Clone, Copy)]
struct Level {
    bucket: usize,
    heavy: bool,
    /// The level's place among those that may prove to occur in one period alone.
    tracked: Option<usize>,
}

impl PeriodCounter {
    /// `None` for a column that has no history.
    pub fn new(values: &Values, baseline: Option<&Values>, periods: usize) -> Option<Self> {
        let (buckets, sorter) = match (values, baseline) {
            (Values::Numeric(side), Some(Values::Numeric(baseline))) => numbers(side, baseline),
            (Values::Numeric(side), _) => numbers(side, side),
            (Values::Categorical(side), Some(Values::Categorical(baseline))) => labels(side, Some(baseline)),
            (Values::Categorical(side), _) => labels(side, None),
            (Values::Temporal, _) => (vec![Bucket::Null, Bucket::Other], Sorter::Times),
            (Values::Empty | Values::Skipped { .. }, _) => return None,
        };
        Some(Self { buckets, periods, sorter })
    }

    fn width(&self) -> usize {
        self.buckets.len() + PEAK_COUNTS
    }

    pub fn size(&self) -> usize {
        let tracked = if let Sorter::Labels { tracked, .. } = self.sorter { tracked } else { 0 };
        self.periods * self.width() + 3 * tracked
    }

    pub fn add(&self, counts: &mut [u64], cells: Cells<'_>, periods: impl Iterator<Item = usize>) {
        let (width, peaks, other) = (self.width(), self.buckets.len(), self.buckets.len() - 1);
        let (rows, sums) = counts.split_at_mut(self.periods * width);
        let mut add = |period: usize, bucket: usize, heavy: bool, hash: u64| {
            rows[period * width + bucket] += 1;
            rows[period * width + peaks + hash as usize % PEAK_COUNTS] += u64::from(!heavy);
        };
        match (&self.sorter, cells) {
            (Sorter::Numbers { locator, targets }, Cells::Numbers(numbers)) => {
                for (&x, period) in numbers.iter().zip(periods).filter(|(x, _)| !x.is_nan()) {
                    let (bucket, heavy) = match x {
                        f64::NEG_INFINITY => (1, true),
                        f64::INFINITY => (other, true),
                        _ => targets[locator.bucket(x)],
                    };
                    let bits = (x + 0.0).to_bits();
                    add(period, bucket, heavy, (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57);
                }
            }
            (Sorter::Labels { levels, .. }, Cells::Labels(labels)) => {
                // Where `Unseen` is a bucket, every level that is not new is listed.
                let unlisted = if self.buckets[other - 1] == Bucket::Unseen { other - 1 } else { other };
                for (label, period) in labels.iter().zip(periods) {
                    let key = label_key(label);
                    let level =
                        levels.get(&key).copied().unwrap_or(Level { bucket: unlisted, heavy: false, tracked: None });
                    add(period, level.bucket, level.heavy, key);
                    if let Some(i) = level.tracked {
                        sums[3 * i] += 1;
                        sums[3 * i + 1] += period as u64;
                        sums[3 * i + 2] += (period * period) as u64;
                    }
                }
            }
            _ => periods.for_each(|period| add(period, other, true, 0)),
        }
    }

    /// `None` if a period has more cells than rows.
    pub fn finish(self, tally: &[u64], periods: &Periods) -> Option<History> {
        let (width, buckets) = (self.width(), self.buckets.len());
        let (rows, sums) = tally.split_at(self.periods * width);
        let mut counts = Array2::from_shape_fn((self.periods, buckets), |(period, i)| rows[period * width + i]);
        for (mut row, total) in counts.rows_mut().into_iter().zip(&periods.rows) {
            row[0] = total.checked_sub(row.sum())?;
        }
        // A level is in one period alone when its rows' period numbers have no variance.
        for &[rows, sum, squares] in sums.as_chunks().0.iter().filter(|sums| sums[0] > 0) {
            let period = sum / rows;
            if sum == period * rows && squares == period * sum {
                counts[(period as usize, buckets - 1)] -= rows;
                counts[(period as usize, buckets - 2)] += rows;
            }
        }
        let peak = |row: &[u64]| {
            let (largest, all) = (row.iter().copied().max().unwrap_or(0), row.iter().sum::<u64>());
            largest - (all - largest) / (PEAK_COUNTS as u64 - 1)
        };
        let peaks = rows.chunks(width).map(|row| peak(&row[buckets..])).collect();
        Some(History { buckets: self.buckets, counts, peaks })
    }
}

fn numbers(side: &Numeric, baseline: &Numeric) -> (Vec<Bucket>, Sorter) {
    let coarse = History::grid(side, baseline);
    let snapped = side.snapped(baseline);
    let marks = snapped.iter().flat_map(|&(low, _, high)| [low, high]);
    let fine = Grid::from_edges(coarse.edges.iter().copied().chain(marks));
    let heavy: Vec<usize> = side.heavy(History::HEAVY).map(|(value, _)| coarse.bucket(value)).collect();
    let inside = [f64::MIN].into_iter().chain(fine.lower_bounds());
    let target = |x: f64| {
        let near = snapped.iter().find(|&&(low, _, high)| low < x && x < high);
        let bucket = coarse.bucket(near.map_or(x, |&(_, value, _)| value));
        (bucket + 1, heavy.contains(&bucket))
    };
    let targets = inside.map(target).collect();
    (History::buckets_of(&coarse), Sorter::Numbers { locator: Locator::new(fine), targets })
}

fn labels(side: &Categorical, baseline: Option<&Categorical>) -> (Vec<Bucket>, Sorter) {
    let seen = baseline.unwrap_or(side);
    let keys = History::categories(side, seen);
    let mut buckets: Vec<_> = [Bucket::Null].into_iter().chain(keys.iter().map(|&key| Bucket::Category(key))).collect();
    let (mut levels, mut tracked) = (HashMap::default(), 0);
    if seen.levels.is_complete() {
        buckets.push(Bucket::Unseen);
        for (i, &(key, _)) in seen.levels.counts.iter().enumerate() {
            levels.insert(key, Level { bucket: buckets.len(), heavy: false, tracked: baseline.is_none().then_some(i) });
        }
        tracked = if baseline.is_none() { levels.len() } else { 0 };
    }
    buckets.push(Bucket::Other);
    let least = History::HEAVY * side.total() as f64;
    for (i, key) in keys.into_iter().enumerate() {
        let heavy = side.count(key).is_some_and(|count| count as f64 >= least);
        levels.insert(key, Level { bucket: i + 1, heavy, tracked: None });
    }
    (buckets, Sorter::Labels { levels, tracked })
}
