//! Grows one tree from histograms of the gradient.

use std::ops::Range;

use super::tree::{BINS, Codes, Split, Tree};
use super::{Input, Parameters};

/// Sums of the slope and of the curvature.
type Sums = [f32; 2];
/// For each input, the sums of each code.
type Histogram = Vec<[Sums; BINS]>;

pub struct Grower<'a> {
    inputs: &'a [Input],
    parameters: Parameters,
    /// The training rows' codes, in the inputs alone.
    codes: Codes,
    gradients: Vec<Sums>,
    /// The training rows, arranged so that each node's are together.
    rows: Vec<u32>,
    scratch: Vec<u32>,
    /// What splits on each column have gained so far.
    pub gains: Vec<f64>,
}

struct Choice {
    gain: f32,
    input: usize,
    split: Split,
    right: Sums,
}

fn plus(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}

impl<'a> Grower<'a> {
    pub fn new(all: &Codes, inputs: &'a [Input], training: &[u32], parameters: Parameters) -> Self {
        let mut codes = Codes::new(training.len(), inputs.len().max(1));
        for (place, input) in inputs.iter().enumerate() {
            let code = |&row: &u32| all.row(row as usize)[input.column];
            codes.set_column(place, training.iter().map(code));
        }
        Self {
            inputs,
            parameters,
            codes,
            gradients: Vec::new(),
            rows: Vec::new(),
            scratch: vec![0; training.len()],
            gains: vec![0.0; all.width()],
        }
    }

    /// Grows the next tree, and adds it to the training rows' `predictions`.
    pub fn grow(&mut self, targets: &[f64], predictions: &mut [f64]) -> Tree {
        let gradient = |(&prediction, &target): (&f64, &f64)| {
            let gradient = self.parameters.loss.gradient(prediction, target);
            gradient.map(|part| part as f32)
        };
        self.gradients = predictions.iter().zip(targets).map(gradient).collect();
        self.rows = (0..targets.len() as u32).collect();
        let leaves = 1 << self.parameters.depth;
        let mut tree = Tree {
            splits: vec![Split::default(); leaves - 1],
            leaves: vec![0.0; leaves],
        };
        let total = self.gradients.iter().copied().fold([0.0; 2], plus);
        let all = 0..targets.len();
        let mut open = vec![(0, all.clone(), total, self.histogram(all))];
        while let Some((node, range, total, mut histogram)) = open.pop() {
            let Some(choice) = self.best_split(&histogram, total) else {
                let value = self.leaf_value(total);
                tree.leaves[leftmost_leaf(node, leaves)] = value;
                for &row in &self.rows[range] {
                    predictions[row as usize] += f64::from(value);
                }
                continue;
            };
            tree.splits[node] = choice.split;
            self.gains[usize::from(choice.split.0)] += f64::from(choice.gain);
            let middle = self.partition(range.clone(), &choice);
            let mut children = [
                (
                    2 * node + 1,
                    range.start..middle,
                    minus(total, choice.right),
                ),
                (2 * node + 2, middle..range.end, choice.right),
            ];
            children.sort_by_key(|(_, range, _)| range.len());
            let [smaller, larger] = children;
            // Only the smaller child is counted. A leaf gets no histogram, so it is not split.
            let mut counted = Histogram::new();
            if smaller.0 < tree.splits.len() {
                counted = self.histogram(smaller.1.clone());
                let cells = histogram.as_flattened_mut().iter_mut();
                for (cell, &part) in cells.zip(counted.as_flattened()) {
                    *cell = minus(*cell, part);
                }
            } else {
                histogram.clear();
            }
            open.push((smaller.0, smaller.1, smaller.2, counted));
            open.push((larger.0, larger.1, larger.2, histogram));
        }
        tree
    }

    fn ridge(&self) -> f32 {
        self.parameters.least_weight
    }

    /// Rounded, which halves a stored forest.
    fn leaf_value(&self, [slope, curvature]: Sums) -> f32 {
        let value = self.parameters.learning_rate * slope / (curvature.max(0.0) + self.ridge());
        (value * 1e4).round() / 1e4
    }

    fn histogram(&self, range: Range<usize>) -> Histogram {
        let mut histogram = vec![[[0.0; 2]; BINS]; self.inputs.len()];
        for &row in &self.rows[range] {
            let gradient = self.gradients[row as usize];
            for (cells, &code) in histogram.iter_mut().zip(self.codes.row(row as usize)) {
                let cell = &mut cells[usize::from(code) % BINS];
                *cell = plus(*cell, gradient);
            }
        }
        histogram
    }

    /// Moves the rows that go left to the front, and returns where the others start.
    fn partition(&mut self, range: Range<usize>, choice: &Choice) -> usize {
        let mut lefts = range.start;
        let mut rights = 0;
        for index in range.clone() {
            let row = self.rows[index];
            let side = choice
                .split
                .side(self.codes.row(row as usize)[choice.input]);
            self.rows[lefts] = row;
            self.scratch[rights] = row;
            lefts += 1 - side;
            rights += side;
        }
        self.rows[lefts..range.end].copy_from_slice(&self.scratch[..rights]);
        lefts
    }

    fn best_split(&self, histogram: &Histogram, total: Sums) -> Option<Choice> {
        let least = self.parameters.least_weight;
        if total[1] < 2.0 * least {
            return None;
        }
        let worth = |[slope, curvature]: Sums| slope * slope / (curvature + self.ridge());
        let mut best: Option<Choice> = None;
        // Tries sending each start of `order` right.
        let mut try_order = |input: usize, order: &[usize]| {
            let mut most = best.as_ref().map_or(0.0, |best| best.gain) + worth(total);
            let mut found = None;
            let mut right = [0.0; 2];
            for (place, &code) in order.iter().enumerate() {
                right = plus(right, histogram[input][code % BINS]);
                let left = minus(total, right);
                if right[1] >= least && left[1] >= least && worth(left) + worth(right) > most {
                    most = worth(left) + worth(right);
                    found = Some((place, right));
                }
            }
            if let Some((place, right)) = found {
                best = Some(Choice {
                    gain: most - worth(total),
                    input,
                    split: Split::new(self.inputs[input].column, order[..=place].iter().copied()),
                    right,
                });
            }
        };
        let mut order = Vec::with_capacity(BINS);
        for (place, (input, cells)) in self.inputs.iter().zip(histogram).enumerate() {
            order.clear();
            if input.is_ordered {
                // From the top with nulls left last, then with nulls first.
                order.push(0);
                order.extend((1..input.codes).rev());
                try_order(place, &order[1..]);
                if cells[0][1] > least / 100.0 {
                    try_order(place, &order);
                }
            } else {
                order.extend((0..input.codes).filter(|&code| cells[code][1] > least / 4.0));
                let centre = total[0] / total[1];
                let pull = |&code: &usize| {
                    let [slope, curvature] = cells[code];
                    (slope - centre * curvature) / (curvature + self.ridge())
                };
                order.sort_unstable_by(|a, b| pull(a).total_cmp(&pull(b)));
                try_order(place, &order);
                order.reverse();
                try_order(place, &order);
            }
        }
        best
    }
}

fn leftmost_leaf(mut node: usize, leaves: usize) -> usize {
    while node < leaves - 1 {
        node = 2 * node + 1;
    }
    node - (leaves - 1)
}
