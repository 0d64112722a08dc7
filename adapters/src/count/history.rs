//! Counts a column by period, on coarse buckets taken from its finished counts.

use ndarray::Array2;

use super::labels::Candidates;
use super::locator::Locator;
use crate::read::Cells;
use crate::{Bucket, Categorical, Grid, History, Numeric, Periods, Values};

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
    /// With a target for each bucket of the locator.
    Numbers {
        locator: Locator,
        targets: Vec<Target>,
    },
    /// With a level for each slot of the table, then one for all other labels.
    Labels {
        table: Candidates,
        levels: Vec<Level>,
        tracked: usize,
    },
}

#[derive(Clone, Copy)]
struct Target {
    bucket: u16,
    /// Whether the value is too common in the whole side to count as a peak.
    heavy: bool,
}

impl Target {
    fn new(bucket: usize, heavy: bool) -> Self {
        Self {
            bucket: bucket as u16,
            heavy,
        }
    }
}

#[derive(Clone, Copy)]
struct Level {
    target: Target,
    /// The level's place among those that may prove to occur in one period alone.
    tracked: u16,
}

const UNTRACKED: u16 = u16::MAX;

impl PeriodCounter {
    /// `None` for a column that has no history.
    pub fn new(values: &Values, baseline: Option<&Values>, periods: usize) -> Option<Self> {
        let (buckets, sorter) = match (values, baseline) {
            (Values::Numeric(side), Some(Values::Numeric(baseline))) => numbers(side, baseline),
            (Values::Numeric(side), _) => numbers(side, side),
            (Values::Categorical(side), Some(Values::Categorical(baseline))) => {
                labels(side, Some(baseline))
            }
            (Values::Categorical(side), _) => labels(side, None),
            (Values::Temporal | Values::Nested, _) => {
                (vec![Bucket::Null, Bucket::Other], Sorter::Times)
            }
            (Values::Empty | Values::Skipped { .. }, _) => return None,
        };
        Some(Self {
            buckets,
            periods,
            sorter,
        })
    }

    fn width(&self) -> usize {
        self.buckets.len() + PEAK_COUNTS
    }

    pub fn size(&self) -> usize {
        let tracked = if let Sorter::Labels { tracked, .. } = self.sorter {
            tracked
        } else {
            0
        };
        self.periods * self.width() + 3 * tracked
    }

    /// `periods` has the period of each cell.
    pub fn add(&self, counts: &mut [u64], cells: Cells<'_>, periods: &[u16]) {
        let (width, peaks, other) = (self.width(), self.buckets.len(), self.buckets.len() - 1);
        let (rows, sums) = counts.split_at_mut(self.periods * width);
        let mut add = |period: u16, target: Target, hash: u64| {
            let row = usize::from(period) * width;
            rows[row + usize::from(target.bucket)] += 1;
            rows[row + peaks + hash as usize % PEAK_COUNTS] += u64::from(!target.heavy);
        };
        match (&self.sorter, cells) {
            (Sorter::Numbers { locator, targets }, Cells::Numbers(numbers)) => {
                locator.for_each_run(numbers, |offset, run, buckets| {
                    for ((&x, &bucket), &period) in run.iter().zip(buckets).zip(&periods[offset..])
                    {
                        let bits = (x + 0.0).to_bits();
                        add(
                            period,
                            targets[bucket as usize],
                            (bits ^ bits >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57,
                        );
                    }
                });
            }
            (Sorter::Labels { table, levels, .. }, Cells::Labels(labels)) => {
                table.for_each_run(labels, |offset, keys, slots| {
                    for ((&key, &slot), &period) in keys.iter().zip(slots).zip(&periods[offset..]) {
                        let level = levels[(slot as usize).min(levels.len() - 1)];
                        add(period, level.target, key);
                        if let Some([rows, sum, squares]) =
                            sums.as_chunks_mut().0.get_mut(usize::from(level.tracked))
                        {
                            *rows += 1;
                            *sum += u64::from(period);
                            *squares += u64::from(period).pow(2);
                        }
                    }
                });
            }
            _ => periods
                .iter()
                .for_each(|&period| add(period, Target::new(other, true), 0)),
        }
    }

    /// `None` if a period has more cells than rows.
    pub fn finish(self, tally: &[u64], periods: &Periods) -> Option<History> {
        let (width, buckets) = (self.width(), self.buckets.len());
        let (rows, sums) = tally.split_at(self.periods * width);
        let mut counts = Array2::from_shape_fn((self.periods, buckets), |(period, i)| {
            rows[period * width + i]
        });
        for (mut row, total) in counts.rows_mut().into_iter().zip(&periods.rows) {
            row[0] += total.checked_sub(row.sum())?;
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
            let (largest, all) = (
                row.iter().copied().max().unwrap_or(0),
                row.iter().sum::<u64>(),
            );
            largest - (all - largest) / (PEAK_COUNTS as u64 - 1)
        };
        let peaks = rows
            .chunks(width)
            .map(|row| peak(&row[buckets..]))
            .collect();
        Some(History {
            buckets: self.buckets,
            counts,
            peaks,
        })
    }
}

fn numbers(side: &Numeric, baseline: &Numeric) -> (Vec<Bucket>, Sorter) {
    let coarse = History::grid(side, baseline);
    let snapped = side.snapped(baseline);
    let marks = snapped.iter().flat_map(|&(low, _, high)| [low, high]);
    let fine = Grid::from_edges(coarse.edges.iter().copied().chain(marks));
    let heavy: Vec<usize> = side
        .heavy(History::HEAVY)
        .map(|(value, _)| coarse.bucket(value))
        .collect();
    let inside = [f64::MIN].into_iter().chain(fine.lower_bounds());
    let target = |x: f64| {
        let near = snapped.iter().find(|&&(low, _, high)| low < x && x < high);
        let bucket = coarse.bucket(near.map_or(x, |&(_, value, _)| value));
        Target::new(bucket + 1, heavy.contains(&bucket))
    };
    let not_finite = [1, coarse.buckets(), 0].map(|bucket| Target::new(bucket, true));
    let targets = inside.map(target).chain(not_finite).collect();
    (
        History::buckets_of(&coarse),
        Sorter::Numbers {
            locator: Locator::new(fine),
            targets,
        },
    )
}

fn labels(side: &Categorical, baseline: Option<&Categorical>) -> (Vec<Bucket>, Sorter) {
    let seen = baseline.unwrap_or(side);
    let keys = History::categories(side, seen);
    let mut buckets: Vec<_> = [Bucket::Null]
        .into_iter()
        .chain(keys.iter().map(|&key| Bucket::Category(key)))
        .collect();
    let listed = if seen.levels.is_complete() {
        &seen.levels.counts[..]
    } else {
        &[]
    };
    // Where `Unseen` is a bucket, every level that is not new is listed.
    let unlisted = Level {
        target: Target::new(buckets.len(), false),
        tracked: UNTRACKED,
    };
    buckets.extend(seen.levels.is_complete().then_some(Bucket::Unseen));
    let other = Target::new(buckets.len(), false);
    buckets.push(Bucket::Other);

    let table = Candidates::of(
        &listed
            .iter()
            .map(|&(key, _)| key)
            .chain(keys.iter().copied())
            .collect::<Vec<_>>(),
    );
    let mut levels = vec![unlisted; table.slots() + 1];
    let tracked = if baseline.is_none() { listed.len() } else { 0 };
    for (i, &(key, _)) in listed.iter().enumerate() {
        levels[table.index(key)] = Level {
            target: other,
            tracked: i as u16,
        };
    }
    let least = History::HEAVY * side.total() as f64;
    for (i, key) in keys.into_iter().enumerate() {
        let heavy = side.count(key).is_some_and(|count| count as f64 >= least);
        levels[table.index(key)] = Level {
            target: Target::new(i + 1, heavy),
            tracked: UNTRACKED,
        };
    }
    (
        buckets,
        Sorter::Labels {
            table,
            levels,
            tracked,
        },
    )
}
