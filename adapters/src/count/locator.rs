//! Finds a number's bucket in about a nanosecond.
//!
//! A monotone function, computed on whole vectors, maps each number to a cell of a table. Most cells
//! hold no edge, and give the bucket at once. In the others two comparisons settle it, or a binary
//! search where edges crowd. The function decides the speed only, never the bucket.

use super::tally::Tally;
use crate::profile::{from_ordered, ordered};
use crate::simd::vectorised;
use crate::{Grid, Numeric};

/// The table has between half this many cells for each edge, and this many.
const CELLS_PER_EDGE: usize = 12;
/// Few edges get more cells than that, since they are seldom evenly spread.
const FEWEST_CELLS: usize = 2048;
const RUN: usize = 512;

pub(super) struct Locator {
    grid: Grid,
    /// The grid's edges, then infinity.
    edges: Vec<f64>,
    scale: Scale,
    /// For each cell, twice the edges in earlier cells, plus one if it holds an edge itself.
    table: Vec<u16>,
}

/// Linear within `1 / sharpness` of the centre and logarithmic beyond, by way of a float's bits.
#[derive(Clone, Copy)]
struct Scale {
    centre: f64,
    sharpness: f64,
    low: i32,
    high: i32,
    shift: u32,
}

impl Scale {
    fn new(edges: &[f64], centre: f64, width: f64) -> Self {
        let mut scale = Self {
            centre,
            sharpness: (1.0 / width).clamp(f64::MIN_POSITIVE, f64::MAX),
            low: 0,
            high: 0,
            shift: 0,
        };
        // The outermost edges are extremes and fences, far from the rest.
        let margin = edges.len() / 1024;
        if let Some(last) = edges.len().checked_sub(margin + 1) {
            (scale.low, scale.high) = (scale.position(edges[margin]), scale.position(edges[last]));
        }
        while scale.high.abs_diff(scale.low) >> scale.shift
            > (CELLS_PER_EDGE * edges.len()).max(FEWEST_CELLS) as u32
        {
            scale.shift += 1;
        }
        scale
    }

    #[inline(always)]
    fn position(&self, x: f64) -> i32 {
        let y = ((x - self.centre) * self.sharpness) as f32;
        let distance = ((y.abs() + 1.0).to_bits() - 1f32.to_bits()) as i32;
        if y < 0.0 { -distance } else { distance }
    }

    #[inline(always)]
    fn cell(&self, x: f64) -> u32 {
        self.position(x)
            .max(self.low)
            .min(self.high)
            .wrapping_sub(self.low) as u32
            >> self.shift
    }

    /// How many of some evenly picked edges share their cell with the edge two further on.
    fn crowding(&self, edges: &[f64]) -> usize {
        edges
            .windows(3)
            .step_by(4)
            .filter(|run| self.cell(run[0]) == self.cell(run[2]))
            .count()
    }

    fn best(edges: &[f64]) -> Self {
        let at = |share: f64| {
            edges
                .get((share * edges.len() as f64) as usize)
                .copied()
                .unwrap_or(0.0)
        };
        let (spread, span) = (at(0.75) - at(0.25), at(0.999) - at(0.0));
        let shapes = [
            (at(0.5), spread),
            (at(0.5), span),
            (at(0.002), at(0.25) - at(0.0)),
            (0.0, at(0.02).abs()),
        ];
        let scales = shapes.map(|(centre, width)| Self::new(edges, centre, width));
        scales
            .into_iter()
            .min_by_key(|scale| scale.crowding(edges))
            .unwrap_or(scales[0])
    }
}

impl Locator {
    pub fn new(grid: Grid) -> Self {
        let scale = Scale::best(&grid.edges);
        let last_cell = grid.edges.last().map_or(0, |&edge| scale.cell(edge));
        let mut table = vec![0; last_cell as usize + 1];
        let mut filled = 0;
        for (before, &edge) in grid.edges.iter().enumerate() {
            let cell = scale.cell(edge) as usize;
            if cell >= filled {
                let gap = (2 * before).try_into().unwrap_or(u16::MAX);
                table[filled..cell].fill(gap);
                table[cell] = gap | 1;
                filled = cell + 1;
            }
        }
        Self {
            edges: grid.edges.iter().copied().chain([f64::INFINITY]).collect(),
            grid,
            scale,
            table,
        }
    }

    /// The grid's buckets, then negative infinity, positive infinity and NaN.
    pub fn size(&self) -> usize {
        self.grid.buckets() + 3
    }

    /// Writes the bucket of each number of a run. NaN's is `size() - 1`.
    #[inline(always)]
    fn locate(&self, run: &[f64], buckets: &mut [u32; RUN]) {
        let (scale, table, edges) = (self.scale, &self.table[..], &self.edges[..]);
        let mut finite = true;
        for (cell, &x) in buckets.iter_mut().zip(run) {
            *cell = scale.cell(x);
            finite &= x.abs() < f64::INFINITY;
        }
        // The numbers that share a cell with an edge are listed without a branch.
        let mut unsettled = [0u16; RUN];
        let mut count = 0;
        for (slot, i) in buckets[..run.len()].iter_mut().zip(0..) {
            let entry = table[*slot as usize];
            *slot = entry.into();
            unsettled[count % RUN] = i;
            count += usize::from(entry & 1);
        }
        for &i in &unsettled[..count] {
            let (slot, x) = (&mut buckets[usize::from(i) % RUN], run[usize::from(i)]);
            let mut below = *slot as usize / 2;
            below += usize::from(edges[below] < x);
            below += usize::from(edges[below] < x);
            if edges[below] < x {
                below += search(&edges[below..], x);
            }
            *slot = 2 * below as u32 + u32::from(edges[below] <= x);
        }
        if !finite {
            let first = self.grid.buckets() as u32;
            for (slot, &x) in buckets.iter_mut().zip(run) {
                let special = first + u32::from(x > 0.0) + 2 * u32::from(x.is_nan());
                *slot = if x.is_finite() { *slot } else { special };
            }
        }
    }

    /// Calls `visit` on each run of numbers with its offset and its buckets. Counting in a loop of
    /// its own is much faster: no look-up waits behind a store whose address is not known yet.
    #[inline(always)]
    pub fn for_each_run(&self, numbers: &[f64], mut visit: impl FnMut(usize, &[f64], &[u32])) {
        let mut buckets = [0; RUN];
        for (i, run) in numbers.chunks(RUN).enumerate() {
            vectorised(
                #[inline(always)]
                || self.locate(run, &mut buckets),
            );
            visit(i * RUN, run, &buckets[..run.len()]);
        }
    }

    pub fn add(&self, tally: &mut Tally, numbers: &[f64], weights: Option<&[u32]>) {
        self.for_each_run(numbers, |offset, run, buckets| {
            let counts = &mut tally.counts[..];
            let (low, high) = match weights {
                None => {
                    buckets
                        .iter()
                        .for_each(|&bucket| counts[bucket as usize] += 1);
                    vectorised(
                        #[inline(always)]
                        || range(run, |_| true),
                    )
                }
                Some(weights) => {
                    let weights = &weights[offset..][..run.len()];
                    buckets
                        .iter()
                        .zip(weights)
                        .for_each(|(&bucket, &n)| counts[bucket as usize] += u64::from(n));
                    vectorised(
                        #[inline(always)]
                        || range(run, |i| weights[i] > 0),
                    )
                }
            };
            (tally.min, tally.max) = (tally.min.min(low), tally.max.max(high));
        });
    }

    pub fn finish(self, mut tally: Tally) -> Numeric {
        let infinite = tally.counts.split_off(self.grid.buckets());
        let (min, max) = if tally.min <= tally.max {
            (tally.min, tally.max)
        } else {
            (0.0, 0.0)
        };
        Numeric {
            grid: self.grid,
            counts: tally.counts,
            negative_infinite: infinite[0],
            positive_infinite: infinite[1],
            min,
            max,
        }
    }
}

#[cold]
fn search(edges: &[f64], x: f64) -> usize {
    match edges.get(..8) {
        Some(near) if x <= near[7] => near.iter().filter(|&&edge| edge < x).count(),
        _ => edges.partition_point(|&edge| edge < x),
    }
}

/// The least and greatest of the finite numbers that occur; infinities the wrong way round if none
/// does.
#[inline(always)]
fn range(run: &[f64], occurs: impl Fn(usize) -> bool) -> (f64, f64) {
    // Unlike floats, integers may be compared in any order, and so on vectors.
    let (none_low, none_high) = (ordered(f64::INFINITY), ordered(f64::NEG_INFINITY));
    let (mut low, mut high) = (none_low, none_high);
    for (i, &x) in run.iter().enumerate() {
        let counts = occurs(i) & (x.abs() < f64::INFINITY);
        low = low.min(if counts { ordered(x) } else { none_low });
        high = high.max(if counts { ordered(x) } else { none_high });
    }
    (from_ordered(low), from_ordered(high))
}
