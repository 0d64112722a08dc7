//! Binned rows, and the trees that are applied to them.

use serde::{Deserialize, Serialize};

/// The most codes in a column, null included.
pub const BINS: usize = 128;

/// Each row's bin in each column, row by row.
#[derive(Clone)]
pub struct Codes {
    width: usize,
    cells: Vec<u8>,
}

impl Codes {
    /// Every cell starts as null. `width` must not be zero.
    pub fn new(rows: usize, width: usize) -> Self {
        let cells = vec![0; rows * width];
        Self { width, cells }
    }

    pub fn rows(&self) -> usize {
        self.cells.len() / self.width
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn row(&self, row: usize) -> &[u8] {
        &self.cells[row * self.width..][..self.width]
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = u8> + Clone + '_ {
        self.cells.iter().skip(column).step_by(self.width).copied()
    }

    pub fn set_column(&mut self, column: usize, codes: impl IntoIterator<Item = u8>) {
        let cells = self.cells.iter_mut().skip(column).step_by(self.width);
        cells.zip(codes).for_each(|(cell, code)| *cell = code);
    }

    pub fn of_rows(&self, rows: &[u32]) -> Self {
        let mut cells = Vec::with_capacity(rows.len() * self.width);
        for &row in rows {
            cells.extend_from_slice(self.row(row as usize));
        }
        Self { cells, ..*self }
    }
}

/// A column, and the set of its codes that go right, as bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split(pub u8, pub [u64; 2]);

impl Split {
    pub fn new(column: usize, right: impl IntoIterator<Item = usize>) -> Self {
        let mut bits = [0; 2];
        for code in right {
            bits[code / 64] |= 1 << (code % 64);
        }
        Self(column as u8, bits)
    }

    /// 0 for left and 1 for right.
    #[inline]
    pub fn side(&self, code: u8) -> usize {
        (self.1[usize::from(code >> 6 & 1)] >> (code & 63) & 1) as usize
    }
}

/// A complete binary tree. Node `n` has the children `2n + 1` and `2n + 2`, and a node with
/// nothing to split on sends every row left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub splits: Vec<Split>,
    pub leaves: Vec<f32>,
}

impl Tree {
    pub fn scaled(mut self, factor: f32) -> Self {
        self.leaves.iter_mut().for_each(|leaf| *leaf *= factor);
        self
    }

    pub fn add_to(&self, codes: &Codes, predictions: &mut [f64]) {
        // Rows go down a level at a time, so that the processor works on several at once.
        const BLOCK: usize = 32;
        let blocks = codes.cells.chunks(BLOCK * codes.width);
        for (block, predictions) in blocks.zip(predictions.chunks_mut(BLOCK)) {
            let mut nodes = [0; BLOCK];
            for _ in 0..self.leaves.len().ilog2() {
                for (node, row) in nodes.iter_mut().zip(block.chunks_exact(codes.width)) {
                    let split = &self.splits[*node];
                    *node = 2 * *node + 1 + split.side(row[usize::from(split.0)]);
                }
            }
            for (prediction, node) in predictions.iter_mut().zip(nodes) {
                *prediction += f64::from(self.leaves[node - self.splits.len()]);
            }
        }
    }
}
