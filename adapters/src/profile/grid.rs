//! Where a numeric column is cut into buckets.

/// Quantile edges in a baseline. A bucket then holds about 0.05% of the rows, and KS is off by at
/// most one bucket.
const BASELINE_EDGES: usize = 2048;
/// Beyond this, doubles no longer tell neighbouring integers apart.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// Ascending finite edges. Each edge is a bucket of its own, and so is each gap around them:
/// bucket `2i` holds what lies strictly between edges `i - 1` and `i`, and bucket `2i + 1` what
/// equals edge `i`.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Grid {
    /// Subtracted from every value before it is counted, so add it back to show one. It is zero
    /// except for close-set integers beyond 2^53.
    pub origin: f64,
    pub edges: Vec<f64>,
}

impl Grid {
    /// From edges in any order, such as a database's quantiles. Repeats and non-finite ones go.
    pub fn from_edges(edges: impl IntoIterator<Item = f64>) -> Self {
        let mut edges = ascending(edges);
        edges.dedup();
        edges.shrink_to_fit();
        Self { origin: 0.0, edges }
    }

    /// A baseline's grid: every value of the sample if it has few, else its quantiles.
    pub fn from_sample(sample: impl IntoIterator<Item = f64>) -> Self {
        Self {
            origin: 0.0,
            edges: quantiles(&ascending(sample), BASELINE_EDGES),
        }
    }

    pub fn buckets(&self) -> usize {
        2 * self.edges.len() + 1
    }

    /// The bucket of a value from which the origin has been subtracted.
    pub fn bucket(&self, value: f64) -> usize {
        let below = self.edges.partition_point(|&edge| edge < value);
        2 * below + usize::from(self.edges.get(below) == Some(&value))
    }

    /// The inclusive lower bound of each bucket but the first, as SQL's `width_bucket` takes them.
    pub fn lower_bounds(&self) -> Vec<f64> {
        self.edges
            .iter()
            .flat_map(|&edge| [edge, edge.next_up()])
            .collect()
    }

    /// Moves the origin into the data when it is too far from zero for doubles to resolve.
    pub(crate) fn centred(mut self) -> Self {
        let quartile = |i: usize| {
            self.edges
                .get(self.edges.len() * i / 4)
                .copied()
                .unwrap_or(0.0)
        };
        let (middle, spread) = (quartile(2), quartile(3) - quartile(1));
        if (EXACT_INTEGERS..=u64::MAX as f64).contains(&middle.abs())
            && spread < middle.abs() * 1e-9
        {
            let edges = self.edges.iter().map(|edge| edge - middle);
            self = Self {
                origin: middle,
                ..Self::from_edges(edges)
            };
        }
        self
    }
}

/// An integer that sorts as the number does. Both zeros give the same one.
#[inline(always)]
pub(crate) fn ordered(x: f64) -> i64 {
    flip((x + 0.0).to_bits() as i64)
}

#[inline(always)]
pub(crate) fn from_ordered(key: i64) -> f64 {
    f64::from_bits(flip(key) as u64)
}

#[inline(always)]
fn flip(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

pub(super) fn ascending(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut keys: Vec<i64> = values
        .into_iter()
        .filter(|x| x.is_finite())
        .map(ordered)
        .collect();
    keys.sort_unstable();
    keys.into_iter().map(from_ordered).collect()
}

pub(super) fn quantiles(sorted: &[f64], most: usize) -> Vec<f64> {
    let mut edges: Vec<f64> = sorted
        .chunk_by(|a, b| a == b)
        .map(|run| run[0])
        .take(most + 1)
        .collect();
    if edges.len() > most {
        edges = (0..most)
            .map(|i| sorted[i * (sorted.len() - 1) / (most - 1)])
            .collect();
        edges.dedup();
    }
    edges
}
