//! How closely two columns follow each other.
//!
//! The reference gives each pair of codes a score: the log of how much more often it occurs than it
//! would if the columns were unrelated. The strength of the link in some rows is their mean score,
//! less what the same values would score if paired at random. So it falls in proportion to the rows
//! whose values are misplaced, and a change in either column's own mix moves it little.

use std::sync::LazyLock;

use ndarray::{Array1, Array2, Axis};

use super::study::{Study, cross};

/// The rows of an unrelated table that are added to each pair of codes, which keeps rare pairs
/// from scoring wildly.
const PRIOR_ROWS: f64 = 1.0;
/// A link weaker than this, in nats, is not worth following.
pub const WEAKEST: f64 = 0.03;
/// A link is intact while it keeps this share of its strength.
const INTACT: f64 = 0.75;
/// A window with fewer rows says nothing of the link.
const FEWEST_ROWS: f64 = 20.0;

pub struct Link {
    /// Positions in the study.
    pub columns: [usize; 2],
    /// The strength in rows of the reference that the scores were not taken from.
    pub was: f64,
    pub now: f64,
    /// The variance of `now - was` that sampling explains.
    pub noise: f64,
    /// The variance between the reference's windows, and the weakest of them, once counted.
    pub swing: f64,
    pub weakest: f64,
}

/// The mean score of some rows beyond chance pairing, and the variance of that mean.
struct Strength {
    mean: f64,
    variance: f64,
}

/// The shared information of two columns, in nats, less its bias.
pub fn information(counts: &Array2<f64>) -> f64 {
    let entropy = |counts: &mut dyn Iterator<Item = &f64>| {
        let filled = counts.filter(|&&count| count > 0.0);
        filled.fold((0.0, 0.0), |(sum, cells), count| {
            (sum + times_its_log(*count), cells + 1.0)
        })
    };
    let rows = counts.sum().max(1.0);
    let (joint, cells) = entropy(&mut counts.iter());
    let (first, height) = entropy(&mut counts.sum_axis(Axis(1)).iter());
    let (second, width) = entropy(&mut counts.sum_axis(Axis(0)).iter());
    (joint - first - second - (cells - height - width + 1.0) / 2.0) / rows + rows.ln()
}

/// For a whole number. Most are small, and looking them up is far quicker than a logarithm.
fn times_its_log(count: f64) -> f64 {
    static SMALL: LazyLock<[f64; 256]> =
        LazyLock::new(|| std::array::from_fn(|count| count as f64 * (count as f64).ln()));
    (SMALL.get(count as usize).copied()).unwrap_or_else(|| count * count.ln())
}

/// The score of each pair of codes. With `held_out` at 1, a row's own count is left out of its
/// score.
fn scores(counts: &Array2<f64>, held_out: f64) -> Array2<f64> {
    let rows = counts.sum().max(1.0);
    let first = counts.sum_axis(Axis(1));
    let second = counts.sum_axis(Axis(0));
    Array2::from_shape_fn(counts.dim(), |(a, b)| {
        let unrelated = (first[a] - held_out).max(0.0) * (second[b] - held_out).max(0.0) / rows;
        (((counts[(a, b)] - held_out).max(0.0) + PRIOR_ROWS) / (unrelated + PRIOR_ROWS)).ln()
    })
}

/// `seen` scores the rows as they are paired, and `paired` as they might have been.
fn strength(counts: &Array2<f64>, seen: &Array2<f64>, paired: &Array2<f64>) -> Strength {
    let rows = counts.sum().max(1.0);
    let first: Array1<f64> = counts.sum_axis(Axis(1)) / rows;
    let second: Array1<f64> = counts.sum_axis(Axis(0)) / rows;
    let mean = (counts * seen).sum() / rows;
    let by_first = paired.dot(&second);
    let by_second = first.dot(paired);
    let chance = first.dot(&by_first);
    // Each row adds its own score, and through its two values moves the score of chance pairs.
    let effect = |((a, b), count): ((usize, usize), &f64)| {
        count * (seen[(a, b)] - by_first[a] - by_second[b] - mean + 2.0 * chance).powi(2)
    };
    Strength {
        mean: mean - chance,
        variance: counts.indexed_iter().map(effect).sum::<f64>() / rows.powi(2),
    }
}

/// The strength in some `rows`, scaled to the mix of values in `reference`. On a calm day two
/// delays are both small and say less of each other, though they are related as they always were.
fn strength_in(rows: &Array2<f64>, reference: &Array2<f64>, table: &Array2<f64>) -> Strength {
    const ROUNDS: usize = 6;
    let seen = strength(rows, table, table);
    // Raking gives the reference the rows' own mix, and keeps its odds ratios.
    let mut raked = reference + 1e-3;
    for axis in [Axis(0), Axis(1)].repeat(ROUNDS) {
        let factors = rows.sum_axis(axis) / raked.sum_axis(axis).mapv(|sum| sum.max(1e-9));
        raked *= &factors.insert_axis(axis);
    }
    let [usual, expected] = [reference, &raked].map(|counts| strength(counts, table, table).mean);
    let scale = usual / expected.max(usual / 4.0).max(1e-9);
    Strength {
        mean: seen.mean * scale,
        variance: seen.variance * scale * scale,
    }
}

impl Link {
    /// `None` when the two columns are hardly related.
    pub fn new(study: &Study, columns: [usize; 2]) -> Option<Self> {
        let [first, second] = columns.map(|column| &study.columns[column]);
        let before = cross(first.side(0), second.side(0));
        let table = scores(&before, 0.0);
        let was = strength(&before, &scores(&before, 1.0), &table);
        if was.mean < WEAKEST {
            return None;
        }
        let after = cross(first.side(1), second.side(1));
        let now = strength_in(&after, &before, &table);
        // Rows that hold one value of a column have no variance, and show nothing.
        let usual_noise = was.variance * before.sum() / after.sum().max(1.0);
        (after.sum() >= FEWEST_ROWS).then_some(Self {
            columns,
            was: was.mean,
            now: now.mean,
            noise: was.variance + now.variance.max(usual_noise),
            swing: 0.0,
            weakest: was.mean,
        })
    }

    /// Measures the link in each window of the reference, with scores from the rest of it.
    pub fn count_windows(&mut self, study: &Study) {
        if study.windows.is_empty() {
            return;
        }
        let [first, second] = self.columns.map(|column| study.columns[column].side(0));
        let all = cross(first, second);
        let windows = study.cross_by_window(first, second);
        let measure = |window: Array2<f64>| {
            let rest = &all - &window;
            (window.sum() >= FEWEST_ROWS).then(|| strength_in(&window, &rest, &scores(&rest, 0.0)))
        };
        let strengths: Vec<Strength> = windows.filter_map(measure).collect();
        if strengths.is_empty() {
            return;
        }
        let mean = |of: &dyn Fn(&Strength) -> f64| {
            strengths.iter().map(of).sum::<f64>() / strengths.len() as f64
        };
        self.was = mean(&|window| window.mean).min(self.was);
        self.swing = mean(&|window| (window.mean - self.was).powi(2) - window.variance).max(0.0);
        let least = strengths
            .iter()
            .map(|window| window.mean + window.variance.sqrt());
        self.weakest = least.fold(self.was, f64::min);
    }

    /// Whether it has clearly kept its strength. One that swings widely could have lost half of it
    /// and not show that.
    pub fn is_intact(&self) -> bool {
        self.now - 2.0 * self.noise.sqrt() - self.swing.sqrt() > INTACT * self.was
            && self.was >= 2.0 * WEAKEST
    }

    pub fn partner_of(&self, column: usize) -> usize {
        self.columns[usize::from(self.columns[0] == column)]
    }
}
