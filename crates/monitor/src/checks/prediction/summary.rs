//! One window of one prediction column in a few figures, and how it departs from earlier windows.

use serde::{Deserialize, Serialize};

use super::evidence::{Change, Figures};
use crate::median::median;

const LEVELS: [f64; 11] = [0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.99];
/// A figure is unusual only if it would be so after this many standard errors of chance.
const DEVIATIONS: f64 = 4.0;
/// The least rise in the share of nulls, and in that of the commonest score.
const MORE_NULLS: f64 = 0.05;
const MORE_ALIKE: f64 = 0.25;
/// With this share of the rows at one score, the model has only one answer.
pub const CONSTANT: f64 = 0.999;
/// The least Kolmogorov-Smirnov distance from the usual scores, with a week of windows and without.
const MOVED: f64 = 0.15;
const FAR_MOVED: f64 = 0.4;
const ENOUGH_WINDOWS: usize = 7;
/// Scores whose spread has changed by this factor are on another scale.
const RESCALED: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    null_share: f64,
    /// Of the rows that have a score.
    commonest_share: f64,
    /// At [`LEVELS`]. Empty if no row has a score.
    quantiles: Vec<f32>,
}

pub struct Scores {
    sorted: Vec<f64>,
    rows: usize,
    pub summary: Summary,
}

impl Summary {
    /// The 5th, 25th, 50th, 75th and 95th percentiles, if any row has a score.
    pub fn spread(&self) -> Option<[f32; 5]> {
        (self.quantiles.len() == LEVELS.len())
            .then(|| [1, 3, 5, 7, 9].map(|level| self.quantiles[level]))
    }

    fn distinct_quantiles(&self) -> usize {
        self.quantiles.chunk_by(|a, b| a == b).count()
    }
}

impl Scores {
    /// NaN is null.
    pub fn new(scores: impl ExactSizeIterator<Item = f64>) -> Self {
        let rows = scores.len();
        // Stored quantiles are single precision, and must be equal to the scores that they were.
        let rounded = scores.map(|score| f64::from(score as f32));
        let mut sorted: Vec<f64> = rounded.filter(|score| score.is_finite()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let commonest = sorted.chunk_by(|a, b| a == b).map(<[f64]>::len).max();
        let quantiles = LEVELS.iter().filter_map(|&level| quantile(&sorted, level));
        let summary = Summary {
            null_share: 1.0 - sorted.len() as f64 / rows.max(1) as f64,
            commonest_share: commonest.map_or(0.0, |rows| rows as f64 / sorted.len() as f64),
            quantiles: quantiles.map(|value| value as f32).collect(),
        };
        Self {
            sorted,
            rows,
            summary,
        }
    }

    /// `history` holds sound windows. Unless it has been accepted, a model that has never given a
    /// score, or never more than one, is at fault too.
    pub fn change(&self, history: &[&Summary], is_accepted: bool) -> Option<(Change, Figures)> {
        let now = &self.summary;
        let scored: Vec<&Summary> = (history.iter().copied())
            .filter(|summary| !summary.quantiles.is_empty())
            .collect();
        let shares = |now, past: &[f64]| Figures::Shares {
            now,
            usual: median(past.iter().copied()),
        };

        let nulls: Vec<f64> = history.iter().map(|summary| summary.null_share).collect();
        let is_unscored = self.sorted.is_empty() && !is_accepted;
        if is_unscored || has_risen(now.null_share, self.rows, &nulls, MORE_NULLS) {
            return Some((Change::Null, shares(now.null_share, &nulls)));
        }

        let alike: Vec<f64> = scored
            .iter()
            .map(|summary| summary.commonest_share)
            .collect();
        // A model that flags one row in a hundred may well flag none.
        let is_lopsided = alike.iter().any(|share| (0.95..CONSTANT).contains(share));
        let has_varied = alike.iter().any(|share| *share < CONSTANT);
        let is_constant =
            now.commonest_share >= CONSTANT && !is_lopsided && (has_varied || !is_accepted);
        // Between two classes, it is a shift that makes one commoner.
        let is_graded = scored
            .iter()
            .any(|summary| summary.distinct_quantiles() > 2);
        let is_heaped =
            is_graded && has_risen(now.commonest_share, self.sorted.len(), &alike, MORE_ALIKE);
        if is_constant || is_heaped {
            return Some((Change::Stuck, shares(now.commonest_share, &alike)));
        }
        self.movement(&scored)
    }

    /// Scores have moved if they are far from the usual ones, and some quantile is where no sound
    /// window's has been. Distance alone would take every busy day for a fault.
    fn movement(&self, history: &[&Summary]) -> Option<(Change, Figures)> {
        let past = |index: usize| -> Vec<f64> {
            let quantiles = history.iter().map(|summary| summary.quantiles[index]);
            quantiles.map(f64::from).collect()
        };
        let usual: Option<Vec<f64>> = (0..LEVELS.len()).map(|index| median(past(index))).collect();
        let usual = usual.filter(|_| !self.sorted.is_empty())?;
        let rows = self.sorted.len() as f64;
        let is_unusual = |(index, &level): (usize, &f64)| {
            let chance = DEVIATIONS * (level * (1.0 - level) / rows).sqrt();
            let (least, most) = usual_range(&past(index));
            let is_above = level > chance && quantile(&self.sorted, level - chance) > Some(most);
            let is_below =
                level + chance < 1.0 && quantile(&self.sorted, level + chance) < Some(least);
            is_above || is_below
        };
        let gap = |(&level, &usual): (&f64, &f64)| {
            let below = self.sorted.partition_point(|&score| score < usual) as f64 / rows;
            let up_to = self.sorted.partition_point(|&score| score <= usual) as f64 / rows;
            (below - level).max(level - up_to)
        };
        let distance = LEVELS.iter().zip(&usual).map(gap).fold(0.0, f64::max);
        let least = if history.len() < ENOUGH_WINDOWS {
            FAR_MOVED
        } else {
            MOVED
        };
        // No quantile can be told from the very edge, so the highest scores are compared as well.
        let top = LEVELS.len() - 1;
        let has_lost_top = rows * (1.0 - LEVELS[top - 1]) >= DEVIATIONS.powi(2)
            && self
                .sorted
                .last()
                .is_some_and(|&highest| highest < usual_range(&past(top)).0);
        let has_moved = distance >= least && LEVELS.iter().enumerate().any(is_unusual);

        let now: Vec<f64> = self
            .summary
            .quantiles
            .iter()
            .copied()
            .map(f64::from)
            .collect();
        let scale = (now[top] - now[0]) / (usual[top] - usual[0]);
        let is_rescaled =
            scale > 0.0 && scale.is_finite() && !(1.0 / RESCALED..RESCALED).contains(&scale);
        let change = match () {
            () if is_rescaled && (has_moved || has_lost_top && history.len() >= ENOUGH_WINDOWS) => {
                Change::Rescaled
            }
            () if has_moved => Change::Shifted,
            () => return None,
        };
        let ends = |quantiles: &[f64]| [quantiles[0], quantiles[top / 2], quantiles[top]];
        let figures = Figures::Quantiles {
            now: ends(&now),
            usual: ends(&usual),
        };
        Some((change, figures))
    }
}

fn quantile(sorted: &[f64], level: f64) -> Option<f64> {
    let place = (level * sorted.len() as f64) as usize;
    sorted.get(place.min(sorted.len().checked_sub(1)?)).copied()
}

/// The range of past values, widened by more the fewer they are. The rarest are left out, since
/// the history that was found at first sight may hold a fault. `past` is not empty.
fn usual_range(past: &[f64]) -> (f64, f64) {
    let mut sorted = past.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rare = sorted.len() / 14;
    let least = sorted[rare];
    let most = sorted[sorted.len() - 1 - rare];
    let margin = (most - least) * (1.0 + 4.0 / sorted.len() as f64);
    (least - margin, most + margin)
}

fn has_risen(share: f64, rows: usize, past: &[f64], least_rise: f64) -> bool {
    let Some(usual) = median(past.iter().copied()) else {
        return false;
    };
    let chance = DEVIATIONS * (share * (1.0 - share) / rows.max(1) as f64).sqrt();
    // However widely the share has ranged, it has risen once half of the other rows have joined it.
    let bound = usual_range(past)
        .1
        .min(past.iter().copied().fold(0.0, f64::max).midpoint(1.0));
    share - chance > bound && share - usual >= least_rise
}
