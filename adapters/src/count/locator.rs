//! Finds a number's bucket in about a nanosecond.
//!
//! A monotone function, computed on whole vectors, maps each number to a cell of a table that says
//! how many edges lie in earlier cells. Two comparisons then settle it; a binary search is left for
//! cells crowded with edges. The function decides the speed only, never the bucket.

use super::tally::Tally;
use crate::simd::vectorised;
use crate::{Grid, Numeric};

const CELLS_PER_EDGE: usize = 6;
const RUN: usize = 512;
const LANES: usize = 16;

pub(super) struct Locator {
    grid: Grid,
    /// The grid's edges, then infinity.
    edges: Vec<f64>,
    scale: Scale,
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
        let mut scale =
            Self { centre, sharpness: (1.0 / width).clamp(f64::MIN_POSITIVE, f64::MAX), low: 0, high: 0, shift: 0 };
        // The outermost edges are extremes and fences, far from the rest.
        let margin = edges.len() / 1024;
        if let Some(last) = edges.len().checked_sub(margin + 1) {
            (scale.low, scale.high) = (scale.position(edges[margin]), scale.position(edges[last]));
        }
        while scale.high.abs_diff(scale.low) >> scale.shift > (2 * CELLS_PER_EDGE * edges.len()) as u32 {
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
        self.position(x).max(self.low).min(self.high).wrapping_sub(self.low) as u32 >> self.shift
    }

    /// How many of some evenly picked edges share their cell with the edge two further on.
    fn crowding(&self, edges: &[f64]) -> usize {
        edges.windows(3).step_by(4).filter(|run| self.cell(run[0]) == self.cell(run[2])).count()
    }

    fn best(edges: &[f64]) -> Self {
        let at = |share: f64| edges.get((share * edges.len() as f64) as usize).copied().unwrap_or(0.0);
        let (spread, span) = (at(0.75) - at(0.25), at(0.999) - at(0.0));
        let shapes = [(at(0.5), spread), (at(0.5), span), (at(0.002), at(0.25) - at(0.0)), (0.0, at(0.02).abs())];
        let scales = shapes.map(|(centre, width)| Self::new(edges, centre, width));
        scales.into_iter().min_by_key(|scale| scale.crowding(edges)).unwrap_or(scales[0])
    }
}

impl Locator {
    pub fn new(grid: Grid) -> Self {
        let scale = Scale::best(&grid.edges);
        let mut table = Vec::new();
        for (before, &edge) in grid.edges.iter().enumerate() {
            table.resize(scale.cell(edge) as usize + 1, before.try_into().unwrap_or(u16::MAX));
        }
        table.resize(table.len().max(1), 0);
        Self { edges: grid.edges.iter().copied().chain([f64::INFINITY]).collect(), grid, scale, table }
    }

    /// The grid's buckets, then negative and positive infinity.
    pub fn size(&self) -> usize {
        self.grid.buckets() + 2
    }

    /// The bucket of a finite number.
    #[inline(always)]
    pub fn bucket(&self, x: f64) -> usize {
        locate(&self.table, &self.edges, self.scale.cell(x), x)
    }

    pub fn add(&self, tally: &mut Tally, numbers: &[f64], weights: Option<&[u32]>) {
        for (i, run) in numbers.chunks(RUN).enumerate() {
            let weights = weights.map(|weights| &weights[i * RUN..][..run.len()]);
            if !vectorised(
                #[inline(always)]
                || self.add_ordinary(tally, run, weights),
            ) {
                self.add_any(tally, run, weights);
            }
        }
    }

    /// Adds a run unless it holds a number that is not finite or does not occur.
    #[inline(always)]
    fn add_ordinary(&self, tally: &mut Tally, run: &[f64], weights: Option<&[u32]>) -> bool {
        let scale = self.scale;
        let mut cells = [0; RUN];
        let mut ordinary = weights.is_none_or(|weights| weights.iter().fold(true, |all, &weight| all & (weight > 0)));
        for (cell, &x) in cells.iter_mut().zip(run) {
            *cell = scale.cell(x);
            ordinary &= x.abs() < f64::INFINITY;
        }
        if !ordinary {
            return false;
        }
        extend_range(tally, run);
        let (table, edges, counts) = (&self.table[..], &self.edges[..], &mut tally.counts[..]);
        let buckets = cells.iter().zip(run).map(
            #[inline(always)]
            |(&cell, &x)| locate(table, edges, cell, x),
        );
        match weights {
            None => {
                for bucket in buckets {
                    counts[bucket] += 1;
                }
            }
            Some(weights) => {
                for (bucket, &weight) in buckets.zip(weights) {
                    counts[bucket] += u64::from(weight);
                }
            }
        }
        true
    }

    fn add_any(&self, tally: &mut Tally, run: &[f64], weights: Option<&[u32]>) {
        let (mut numbers, mut times, mut kept) = ([0.0; RUN], [0; RUN], 0);
        for (i, &x) in run.iter().enumerate() {
            let weight = weights.map_or(1, |weights| weights[i]);
            (numbers[kept], times[kept]) = (x, weight);
            kept += usize::from(x.is_finite() & (weight > 0));
            if x.is_infinite() {
                tally.counts[self.grid.buckets() + usize::from(x > 0.0)] += u64::from(weight);
            }
        }
        vectorised(
            #[inline(always)]
            || self.add_ordinary(tally, &numbers[..kept], Some(&times[..kept])),
        );
    }

    pub fn finish(self, mut tally: Tally) -> Numeric {
        let infinite = tally.counts.split_off(self.grid.buckets());
        // Adding zero turns -0.0 into 0.0, which could otherwise depend on which came first.
        let (min, max) = if tally.min <= tally.max { (tally.min + 0.0, tally.max + 0.0) } else { (0.0, 0.0) };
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

#[inline(always)]
fn locate(table: &[u16], edges: &[f64], cell: u32, x: f64) -> usize {
    let mut below = usize::from(table[cell as usize]);
    below += usize::from(edges[below] < x);
    below += usize::from(edges[below] < x);
    if edges[below] < x {
        below += search(&edges[below..], x);
    }
    2 * below + usize::from(edges[below] <= x)
}

#[cold]
fn search(edges: &[f64], x: f64) -> usize {
    match edges.get(..8) {
        Some(near) if x <= near[7] => near.iter().filter(|&&edge| edge < x).count(),
        _ => edges.partition_point(|&edge| edge < x),
    }
}

#[inline(always)]
fn extend_range(tally: &mut Tally, run: &[f64]) {
    let (least, greatest) = (|a: f64, b: f64| if b < a { b } else { a }, |a: f64, b: f64| if b > a { b } else { a });
    let (mut low, mut high) = ([tally.min; LANES], [tally.max; LANES]);
    let (vectors, rest) = run.as_chunks::<LANES>();
    for vector in vectors {
        for lane in 0..LANES {
            (low[lane], high[lane]) = (least(low[lane], vector[lane]), greatest(high[lane], vector[lane]));
        }
    }
    tally.min = low.iter().chain(rest).copied().fold(tally.min, least);
    tally.max = high.iter().chain(rest).copied().fold(tally.max, greatest);
}
