//! Small pieces of arithmetic that several steps share.

use rand::{SeedableRng, rngs::Xoshiro256PlusPlus};

pub type Random = Xoshiro256PlusPlus;

/// Every draw is seeded, so the same rows always give the same result.
pub fn random(seed: usize) -> Random {
    Random::seed_from_u64(seed as u64)
}

/// Zero where there is nothing to divide by.
pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let add = |(sum, count), value| (sum + value, count + 1.0);
    let (sum, count) = values.into_iter().fold((0.0, 0.0), add);
    ratio(sum, count)
}

pub fn variance(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    mean(values.iter().map(|value| (value - centre).powi(2)))
}

pub fn correlation(first: &[f64], second: &[f64]) -> f64 {
    let [first_mean, second_mean] = [first, second].map(|side| mean(side.iter().copied()));
    let products = (first.iter().zip(second)).map(|(a, b)| (a - first_mean) * (b - second_mean));
    ratio(mean(products), (variance(first) * variance(second)).sqrt())
}

pub fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// Scales `weights` to sum to one, unless they are all zero.
pub fn normalise(weights: &mut [f64]) {
    let total: f64 = weights.iter().sum();
    for weight in weights {
        *weight = ratio(*weight, total);
    }
}

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Each distinct value that is not null, ascending, with its count.
pub fn value_counts(values: impl IntoIterator<Item = f64>) -> Vec<(f64, usize)> {
    let values = sorted(values.into_iter().filter(|value| !value.is_nan()));
    let runs = values.chunk_by(|a, b| a == b);
    runs.map(|run| (run[0], run.len())).collect()
}

/// The distinct edges that cut `values` into at most `parts` of about equal size.
pub fn quantile_edges(values: impl IntoIterator<Item = f64>, parts: usize) -> Vec<f64> {
    let values = sorted(values);
    let edges = (1..parts).filter_map(|part| values.get(part * values.len() / parts));
    let mut edges: Vec<f64> = edges.copied().collect();
    edges.dedup();
    edges
}

/// The number of edges below `value`.
pub fn bin_of(edges: &[f64], value: f64) -> usize {
    edges.partition_point(|&edge| edge < value)
}

/// The Kullback-Leibler divergence of counts from expected counts, times the rows, in nats.
pub fn divergence(counts: &[f64], expected: &[f64]) -> f64 {
    let scale = ratio(counts.iter().sum(), expected.iter().sum());
    let cells = counts.iter().zip(expected);
    cells
        .filter(|&(&count, _)| count > 0.0)
        .map(|(count, expected)| count * (count / (expected * scale).max(0.05)).ln())
        .sum()
}

/// The divergence for each row, less what chance alone would give.
pub fn excess_divergence(counts: &[f64], expected: &[f64]) -> f64 {
    let cells = counts.iter().filter(|&&count| count > 0.0).count() as f64;
    let excess = divergence(counts, expected) - cells / 2.0;
    ratio(excess.max(0.0), counts.iter().sum())
}

/// The variance of `values` that lies between their groups, less what chance alone would give.
pub fn between_groups(rows: impl IntoIterator<Item = (usize, f64)>) -> f64 {
    let mut groups: Vec<[f64; 2]> = Vec::new();
    let mut squares = 0.0;
    for (group, value) in rows {
        if group >= groups.len() {
            groups.resize(group + 1, [0.0; 2]);
        }
        groups[group][0] += 1.0;
        groups[group][1] += value;
        squares += value * value;
    }
    groups.retain(|[count, _]| *count > 0.0);
    let [count, sum] = [0, 1].map(|part| groups.iter().map(|group| group[part]).sum::<f64>());
    let fitted: f64 = groups.iter().map(|[count, sum]| sum * sum / count).sum();
    let within = ratio(squares - fitted, count - groups.len() as f64);
    let between = fitted - ratio(sum * sum, count) - (groups.len() as f64 - 1.0) * within;
    ratio(between.max(0.0), count)
}

/// Solves `matrix * x = target` for a small, positive definite matrix.
pub fn solve(mut matrix: Vec<Vec<f64>>, mut target: Vec<f64>) -> Vec<f64> {
    for pivot in 0..target.len() {
        let pivot_row = matrix[pivot].clone();
        for row in (0..target.len()).filter(|&row| row != pivot) {
            let factor = ratio(matrix[row][pivot], pivot_row[pivot]);
            for (cell, above) in matrix[row].iter_mut().zip(&pivot_row) {
                *cell -= factor * above;
            }
            target[row] -= factor * target[pivot];
        }
    }
    let solved = |row: usize| ratio(target[row], matrix[row][row]);
    (0..target.len()).map(solved).collect()
}

/// The item with the highest score. The first wins a tie.
pub fn best_by<T>(items: impl IntoIterator<Item = T>, score: impl Fn(&T) -> f64) -> Option<T> {
    let scored = items.into_iter().map(|item| (score(&item), item));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best });
    best.map(|(_, item)| item)
}

/// The values in some rows of a column.
pub fn pick<T: Copy>(rows: &[usize], column: &[T]) -> Vec<T> {
    rows.iter().map(|&row| column[row]).collect()
}
