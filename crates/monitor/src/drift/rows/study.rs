//! What the searches share: both sides' coded columns, the reference's windows and the gate.

use std::ops::Range;

use dataforge_adapters::SampleValues;
use foldhash::HashMap;
use ndarray::{Array1, Array2, Array3, Axis, s};
use rayon::prelude::*;

use super::coding::{self, Book, FIRST, MASKED};
use super::moves::Set;
use super::side::Rows;
use crate::drift::column_tests::{FAMILIES, clump};
use crate::drift::evidence::Gate;
use crate::drift::forecast::{FEWEST_DISJOINT, windows};
use crate::drift::share::Past;
use crate::drift::{ColumnComparison, Comparison, Share};

/// The searches that split the rows' share of the false alarm rate.
const SEARCHES: usize = 4;
const MOST_WINDOWS: usize = 60;

pub struct Study<'a> {
    /// The reference, then the current data, as in every pair here.
    pub sides: [&'a Rows; 2],
    pub columns: Vec<Coded<'a>>,
    /// Runs of the reference's periods, as long as the current data. None without a time column.
    pub windows: Vec<Range<usize>>,
    /// For one search.
    pub gate: Gate,
}

/// A column that was judged, and that both samples hold.
pub struct Coded<'a> {
    /// Its position in the comparison.
    pub verdict: usize,
    /// As the reference's sample spells it.
    pub name: &'a str,
    pub values: [&'a SampleValues; 2],
    pub book: Book,
    /// The sets of its codes that are followed within segments.
    pub sets: Vec<Set>,
    pub codes: [Vec<u8>; 2],
}

/// One side's codes of a column, and one more than the highest.
pub type Codes<'a, T> = (&'a [T], usize);

impl<'a> Study<'a> {
    pub fn new(comparison: &Comparison, reference: &'a Rows, current: &'a Rows) -> Self {
        let [before, after] = [reference, current].map(by_name);
        let coded = |(verdict, column): (usize, &ColumnComparison)| {
            let (name, was) = before(&column.name).filter(|_| column.judged())?;
            let values = [was, after(&column.name)?.1];
            let is_coarse = reference.coarse.iter().any(|coarse| coarse == name);
            let (book, mut codes) = coding::encode(values, is_coarse)?;
            reference.mask(name, &mut codes[0], MASKED);
            Some(Coded {
                verdict,
                name,
                values,
                sets: Set::all(&book),
                book,
                codes,
            })
        };
        let wanted = reference.step.map_or(1, |step| current.span / step + 1) as usize;
        let size = wanted.min(reference.periods / FEWEST_DISJOINT);
        let length = (size > 0).then(|| reference.periods as f64 / size as f64);
        Self {
            sides: [reference, current],
            columns: comparison
                .columns
                .par_iter()
                .enumerate()
                .filter_map(coded)
                .collect(),
            windows: length.map_or(Vec::new(), |_| {
                windows(reference.periods, size, MOST_WINDOWS)
            }),
            gate: Gate::new(length).among(FAMILIES * SEARCHES),
        }
    }

    /// The counts of each pair of codes in each window of the reference.
    pub fn cross_by_window<T: Copy + Into<usize>>(
        &self,
        (rows, height): Codes<T>,
        (columns, width): Codes<u8>,
    ) -> impl Iterator<Item = Array2<f64>> + use<'_, T> {
        let reference = self.sides[0];
        let mut running = Array3::<f32>::zeros((reference.periods + 1, height, width));
        for ((&row, &column), &period) in rows.iter().zip(columns).zip(&reference.period_of) {
            if let Some(count) =
                running.get_mut((usize::from(period) + 1, row.into(), column.into()))
            {
                *count += 1.0;
            }
        }
        running.accumulate_axis_inplace(Axis(0), |earlier, sum| *sum += earlier);
        self.windows.iter().map(move |window| {
            let counts =
                &running.slice(s![window.end, .., ..]) - &running.slice(s![window.start, .., ..]);
            unmasked(counts.mapv(f64::from))
        })
    }

    /// How many rows of a column weigh as one, from how much its codes' shares swing.
    pub fn clump(&self, column: usize) -> f64 {
        let codes = self.columns[column].side(0);
        let everywhere = vec![FIRST; codes.0.len()];
        let windows = self.cross_by_window((&everywhere, usize::from(FIRST) + 1), codes);
        let windows: Vec<_> = windows.map(|counts| counts.sum_axis(Axis(0))).collect();
        let total = cross((&everywhere, usize::from(FIRST) + 1), codes).sum_axis(Axis(0));
        let pasts = (FIRST.into()..codes.1).map(|code| {
            let share = |counts: &Array1<f64>| Share {
                hits: counts[code],
                rows: counts.sum(),
            };
            Past::steady(share(&total), windows.iter().map(share))
        });
        clump(pasts)
    }
}

impl Coded<'_> {
    pub fn side(&self, side: usize) -> Codes<'_, u8> {
        (&self.codes[side], self.book.size())
    }
}

/// The counts of each pair of codes. Rows in which either is masked are left out.
pub fn cross<T: Copy + Into<usize>>(
    (rows, height): Codes<T>,
    (columns, width): Codes<u8>,
) -> Array2<f64> {
    let mut counts = vec![0u32; height * width];
    for (&row, &column) in rows.iter().zip(columns) {
        counts[row.into() * width + usize::from(column)] += 1;
    }
    let counts = counts.into_iter().map(f64::from).collect();
    unmasked(Array2::from_shape_vec((height, width), counts).unwrap_or_default())
}

fn unmasked(mut counts: Array2<f64>) -> Array2<f64> {
    counts.row_mut(MASKED.into()).fill(0.0);
    counts.column_mut(MASKED.into()).fill(0.0);
    counts
}

/// Finds a sample's column by its exact name, else in any case.
fn by_name<'a>(side: &'a Rows) -> impl Fn(&str) -> Option<(&'a str, &'a SampleValues)> {
    let columns = &side.sample.columns;
    let folded = columns
        .iter()
        .map(|column| (column.name.to_lowercase(), column));
    let exact = columns.iter().map(|column| (column.name.clone(), column));
    let names: HashMap<String, _> = folded.chain(exact).collect();
    move |name| {
        let column = names
            .get(name)
            .or_else(|| names.get(&name.to_lowercase()))?;
        Some((column.name.as_str(), &column.values))
    }
}
