//! Whether the rows that have a label so far can stand for those that do not.
//!
//! Both kinds of row have a score. If the two are scored alike, they can. If the unlabelled rows
//! are scored like another mix of the same classes, one class's labels came first, and that mix
//! says how to weight them.

use serde::{Deserialize, Serialize};

use crate::stats::{normalise, ratio};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skew {
    /// Some classes get their labels sooner than others.
    Class,
    /// The labelled rows are scored unlike the rest, and no mix of classes explains it.
    Score,
}

/// Rows of which the model said about the same.
pub struct Band {
    /// By true class.
    pub labelled: Vec<f64>,
    pub unlabelled: f64,
}

/// A mismatch must misplace this share of all rows to matter.
const LEAST_MISPLACED: f64 = 0.01;
const MIXING_STEPS: usize = 300;

/// The weight of each class's labelled rows, or `None` if they need none.
pub fn class_weights(bands: &[Band]) -> Result<Option<Vec<f64>>, Skew> {
    let classes = bands[0].labelled.len();
    let labelled: Vec<f64> = (0..classes)
        .map(|class| bands.iter().map(|band| band.labelled[class]).sum())
        .collect();
    let unlabelled: f64 = bands.iter().map(|band| band.unlabelled).sum();
    // How many unlabelled rows each labelled row of a class stands for.
    let mut stands_for = vec![ratio(unlabelled, labelled.iter().sum()); classes];
    if explains(bands, &stands_for, 3.0) {
        return Ok(None);
    }
    for _ in 0..MIXING_STEPS {
        let mut shared_out = vec![0.0; classes];
        for band in bands {
            let mut shares = band.expected(&stands_for);
            normalise(&mut shares);
            (0..classes).for_each(|class| shared_out[class] += shares[class] * band.unlabelled);
        }
        (0..classes)
            .for_each(|class| stands_for[class] = ratio(shared_out[class], labelled[class]));
    }
    if labelled.contains(&0.0) {
        Err(Skew::Class)
    } else if explains(bands, &stands_for, 5.0) {
        Ok(Some(stands_for.iter().map(|rows| 1.0 + rows).collect()))
    } else {
        Err(Skew::Score)
    }
}

impl Band {
    /// The unlabelled rows of each class that it should hold.
    fn expected(&self, stands_for: &[f64]) -> Vec<f64> {
        let classes = self.labelled.iter().zip(stands_for);
        classes.map(|(rows, weight)| rows * weight).collect()
    }
}

/// Whether the unlabelled rows lie where the weighted labelled rows do, within a number of
/// standard deviations of the chi-squared statistic.
fn explains(bands: &[Band], stands_for: &[f64], deviations: f64) -> bool {
    let [mut chi_squared, mut misplaced, mut rows] = [0.0; 3];
    let heaviest = stands_for.iter().copied().fold(0.0, f64::max);
    for band in bands {
        let expected = band.expected(stands_for);
        let gap = band.unlabelled - expected.iter().sum::<f64>();
        let classes = expected.iter().zip(stands_for);
        let noise: f64 = classes.map(|(rows, weight)| rows * (1.0 + weight)).sum();
        chi_squared += gap * gap / (noise + (1.0 + heaviest).powi(2));
        misplaced += gap.abs() / 2.0;
        rows += band.unlabelled + band.labelled.iter().sum::<f64>();
    }
    let freedom = bands.len() as f64;
    misplaced <= LEAST_MISPLACED * rows
        || chi_squared < freedom + deviations * (2.0 * freedom).sqrt()
}
