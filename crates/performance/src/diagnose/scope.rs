//! Finds the rows that a fault may be confined to.

use crate::boost::{BINS, Codes};
use crate::stats::{best_by, mean, ratio, variance};

const FEWEST_ROWS: f64 = 30.0;
const LEAST_SHARE: f64 = 0.02;
/// In standard errors. It is high because every label of every column is tried.
const LEAST_CONTRAST: f64 = 5.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// The rows that hold one code in another column.
    Segment {
        column: usize,
        code: u8,
    },
    /// The rows from one on, or those before it.
    Since(usize),
    Before(usize),
}

impl Scope {
    /// The rows inside it, and those outside.
    pub fn split(self, codes: &Codes) -> [Vec<u32>; 2] {
        let holds = |&row: &u32| match self {
            Self::Segment { column, code } => codes.row(row as usize)[column] == code,
            Self::Since(first) => row as usize >= first,
            Self::Before(end) => (row as usize) < end,
        };
        let (inside, outside) = (0..codes.rows() as u32).partition(holds);
        [inside, outside]
    }

    /// The scope in which `suspicion` is highest beside the other rows, if any stands out.
    /// Segments are sought in every feature but those in `spared`.
    pub fn most_suspect(codes: &Codes, suspicion: &[f64], spared: &[usize]) -> Option<Self> {
        let rows = suspicion.len() as f64;
        let centre = mean(suspicion.iter().copied());
        let spread = variance(suspicion).sqrt();
        let least = FEWEST_ROWS.max(LEAST_SHARE * rows);
        let mut scopes = Vec::new();
        let mut offer = |scope: Self, count: f64, excess: f64| {
            let contrast = ratio(excess, spread * (count * (1.0 - count / rows)).sqrt());
            if count.min(rows - count) >= least && contrast > LEAST_CONTRAST {
                scopes.push((contrast, scope));
            }
        };
        for column in (0..codes.width() - 1).filter(|column| !spared.contains(column)) {
            let mut sums = [[0.0; 2]; BINS];
            for (code, value) in codes.column(column).zip(suspicion) {
                sums[usize::from(code)][0] += 1.0;
                sums[usize::from(code)][1] += value - centre;
            }
            for (code, [count, excess]) in (0..).zip(sums) {
                offer(Self::Segment { column, code }, count, excess);
            }
        }
        let mut excess = 0.0;
        for (row, value) in suspicion.iter().enumerate() {
            offer(Self::Before(row), row as f64, excess);
            offer(Self::Since(row), rows - row as f64, -excess);
            excess += value - centre;
        }
        best_by(scopes, |&(contrast, _)| contrast).map(|(_, scope)| scope)
    }
}
