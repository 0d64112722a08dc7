//! One prediction column's scores, counted in order, which is all that AUC needs.

use foldhash::HashMap;

/// The columns of a cell's counts.
pub const NEGATIVE: usize = 0;
pub const POSITIVE: usize = 1;
pub const UNLABELLED: usize = 2;
pub type Cell = [u64; 3];

/// A cell for each distinct score. When there are too many, every score loses its last bit, and so
/// on until they fit. The result does not depend on the order of the rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Ranking {
    most_cells: usize,
    dropped_bits: u32,
    cells: HashMap<u64, Cell>,
}

pub struct Auc {
    pub value: f64,
    /// The most that sharing cells can have changed it by.
    pub bound: f64,
    /// DeLong's estimate.
    pub variance: f64,
}

/// Rises with the score, and is as fine near 1 as near 0.
fn key(score: f64) -> u64 {
    let distance = score.min(1.0 - score).max(0.0).abs().to_bits();
    if score < 0.5 {
        distance
    } else {
        2 * 0.5f64.to_bits() - distance
    }
}

impl Ranking {
    pub fn new() -> Self {
        Self {
            most_cells: usize::MAX,
            dropped_bits: 0,
            cells: HashMap::default(),
        }
    }

    #[inline]
    pub fn add(&mut self, score: f64, column: usize) {
        let cell = self.cells.entry(key(score) >> self.dropped_bits);
        cell.or_default()[column] += 1;
        if self.cells.len() > self.most_cells {
            self.coarsen(self.dropped_bits);
        }
    }

    pub fn limit_cells(&mut self, most_cells: usize) {
        self.most_cells = self.most_cells.min(most_cells);
        if self.cells.len() > self.most_cells {
            self.coarsen(self.dropped_bits);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.dropped_bits > self.dropped_bits {
            self.coarsen(other.dropped_bits);
        }
        self.absorb(other.in_order(), self.dropped_bits - other.dropped_bits);
        self.limit_cells(self.most_cells);
    }

    /// Drops at least `bits` in all, and as many more as it takes for the cells to fit.
    fn coarsen(&mut self, bits: u32) {
        let cells = self.in_order();
        let fits = |more: &u32| {
            let runs = cells.chunk_by(|a, b| a.0 >> more == b.0 >> more);
            runs.count() <= self.most_cells
        };
        let choices: Vec<u32> = (bits - self.dropped_bits..63 - self.dropped_bits).collect();
        let more = bits - self.dropped_bits + choices.partition_point(|more| !fits(more)) as u32;
        self.dropped_bits += more;
        self.cells = HashMap::default();
        self.absorb(cells, more);
    }

    fn absorb(&mut self, cells: Vec<(u64, Cell)>, dropped_bits: u32) {
        for (key, counts) in cells {
            let cell = self.cells.entry(key >> dropped_bits).or_default();
            (0..3).for_each(|column| cell[column] += counts[column]);
        }
    }

    pub fn in_order(&self) -> Vec<(u64, Cell)> {
        let mut cells: Vec<_> = self.cells.iter().map(|(&key, &cell)| (key, cell)).collect();
        cells.sort_unstable_by_key(|&(key, _)| key);
        cells
    }

    /// `None` unless both classes have a row.
    pub fn auc(&self) -> Option<Auc> {
        let cells = self.in_order();
        let total = |column: usize| cells.iter().map(|(_, cell)| cell[column]).sum::<u64>() as f64;
        let negatives = total(NEGATIVE);
        let positives = total(POSITIVE);
        if negatives == 0.0 || positives == 0.0 {
            return None;
        }
        let [mut negatives_below, mut positives_below] = [0.0; 2];
        let [
            mut value,
            mut tied,
            mut positive_squares,
            mut negative_squares,
        ] = [0.0; 4];
        for (_, cell) in &cells {
            let negative = cell[NEGATIVE] as f64 / negatives;
            let positive = cell[POSITIVE] as f64 / positives;
            let beaten = negatives_below + negative / 2.0;
            value += positive * beaten;
            tied += positive * negative;
            positive_squares += positive * beaten * beaten;
            negative_squares += negative * (1.0 - positives_below - positive / 2.0).powi(2);
            negatives_below += negative;
            positives_below += positive;
        }
        let spread = |squares: f64, rows: f64| (squares - value * value).max(0.0) / rows;
        // A few rows can rank perfectly by luck, which DeLong's estimate takes for certainty.
        let luck = (0.5 / positives.min(negatives)).powi(2);
        Some(Auc {
            value: value.min(1.0),
            bound: if self.dropped_bits > 0 {
                tied / 2.0
            } else {
                0.0
            },
            variance: spread(positive_squares, positives)
                + spread(negative_squares, negatives)
                + luck,
        })
    }
}
