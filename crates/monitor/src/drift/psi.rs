//! The population stability index, and the buckets it is taken over.

use dataforge_adapters::{Categorical, Category, Grid, Numeric};

/// Stands in for the share of an empty bucket, whose logarithm is infinite.
const LEAST_SHARE: f64 = 1e-4;
const DECILES: [f64; 9] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9];

pub fn index(reference: &[f64], current: &[f64]) -> f64 {
    let (m, n) = (
        reference.iter().sum::<f64>().max(1.0),
        current.iter().sum::<f64>().max(1.0),
    );
    let shares = reference
        .iter()
        .zip(current)
        .map(|(a, b)| ((a / m).max(LEAST_SHARE), (b / n).max(LEAST_SHARE)));
    shares.map(|(p, q)| (q - p) * (q / p).ln()).sum()
}

/// The reference's deciles, where a value that holds a tenth of it is a bucket by itself.
pub struct Deciles {
    grid: Grid,
    /// The decile of each of the grid's buckets.
    of_bucket: Vec<usize>,
}

impl Deciles {
    pub fn new(reference: &Numeric) -> Self {
        let grid = Grid::from_edges(DECILES.map(|share| reference.quantile(share)));
        let mut of_bucket = vec![0];
        for &edge in &grid.edges {
            let tied = reference.equal(edge) * 10 >= reference.finite();
            let own = of_bucket[of_bucket.len() - 1] + usize::from(tied);
            of_bucket.extend([own, own + 1]);
        }
        Self { grid, of_bucket }
    }

    pub fn buckets(&self) -> usize {
        self.of(f64::INFINITY) + 1
    }

    pub fn of(&self, value: f64) -> usize {
        self.of_bucket[self.grid.bucket(value)]
    }

    pub fn counts(&self, side: &Numeric) -> Vec<f64> {
        let mut counts = vec![0.0; self.buckets()];
        for (&decile, count) in self.of_bucket.iter().zip(ordered_counts(side, &self.grid)) {
            counts[decile] += count;
        }
        counts
    }
}

/// A side's counts on a coarser grid, with infinite values in the outermost buckets.
pub fn ordered_counts(side: &Numeric, grid: &Grid) -> Vec<f64> {
    let mut counts: Vec<f64> = side
        .counts_on(grid)
        .into_iter()
        .map(|count| count as f64)
        .collect();
    counts[0] += side.negative_infinite as f64;
    counts[grid.buckets() - 1] += side.positive_infinite as f64;
    counts
}

pub fn of_numbers(reference: &Numeric, current: &Numeric) -> f64 {
    let deciles = Deciles::new(reference);
    index(&deciles.counts(reference), &deciles.counts(current))
}

/// Over the categories that hold 1% of either side and five rows, and one bucket for the rest.
pub fn of_labels(reference: &Categorical, current: &Categorical) -> f64 {
    let (m, n) = (reference.total(), current.total());
    let common = |count: u64, total: u64| count >= 5 && count * 100 >= total;
    let named =
        paired(reference, current).filter(|&(_, was, now)| common(was, m) || common(now, n));
    let [before, after] = with_rest(named.map(|(_, was, now)| (was, now)), m, n);
    index(&before, &after)
}

/// Each category named on either side, with its count in the reference and in the current data.
pub fn paired<'a>(
    reference: &'a Categorical,
    current: &'a Categorical,
) -> impl Iterator<Item = (&'a Category, u64, u64)> {
    // The current side lists all that the reference names. One that the reference does not count
    // holds at most a thousandth of it.
    let unknown = reference.total() / 1000;
    current.top.iter().map(move |category| {
        let was = reference
            .count(category.key)
            .unwrap_or_else(|| unknown.min(category.count));
        (category, was, category.count)
    })
}

/// The counts of each side, followed by what is left of its total.
pub fn with_rest(counts: impl Iterator<Item = (u64, u64)>, m: u64, n: u64) -> [Vec<f64>; 2] {
    let (before, after): (Vec<u64>, Vec<u64>) = counts.unzip();
    [(before, m), (after, n)].map(|(counts, total)| {
        let rest = total.saturating_sub(counts.iter().sum());
        counts
            .into_iter()
            .chain([rest])
            .map(|count| count as f64)
            .collect()
    })
}
