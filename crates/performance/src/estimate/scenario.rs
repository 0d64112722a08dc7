//! The metrics that the rows should get, if a certain set of repairs is right.

use rayon::prelude::*;

use super::rescore::{Foreign, Rescored, Rescorer};
use crate::boost::Codes;
use crate::diagnose::{Observed, Repair};
use crate::expected::Expected;
use crate::model::head::Belief;
use crate::stats::{normalise, ratio};
use crate::{Learned, Metric, Metrics, Task};

pub struct Scenario {
    pub metrics: Metrics,
    /// What they would be without the faults.
    pub sound_metrics: Metrics,
    pub expected: Expected,
    /// One version of the repaired codes.
    pub codes: Codes,
    /// Each repair's share of the faults' cost, and last, that of foreign scores.
    pub blame: Vec<f64>,
    /// The first prediction column whose scores are foreign.
    pub foreign: Option<(usize, Foreign)>,
    pub unaffected_by: Option<usize>,
}

impl Scenario {
    pub fn new(
        learned: &Learned,
        observed: &Observed,
        repairs: &[&Repair],
        is_uncheckable: &[bool],
    ) -> Self {
        let version = |draw: usize| {
            let mut codes = observed.codes.clone();
            for repair in repairs {
                codes.set_column(repair.column, repair.draws[draw].iter().copied());
            }
            codes
        };
        let draws = repairs.first().map_or(1, |repair| repair.draws.len());
        let mut versions: Vec<Codes> = (0..draws).map(version).collect();
        let rescorer = Rescorer {
            observed,
            repairs,
            versions: &versions,
            is_uncheckable,
            is_regression: learned.target.task == Task::Regression,
        };
        let heads = &learned.parts.heads;
        let rescored: Vec<Rescored> = (heads.par_iter().zip(&observed.scores))
            .map(|(head, scores)| rescorer.rescore(head, scores))
            .collect();
        let believe = |(draw, codes): (usize, &Codes)| {
            let columns = heads.iter().zip(&rescored);
            columns
                .map(|(head, scores)| head.believe(codes, &scores.draws[draw]))
                .collect()
        };
        let beliefs: Vec<Vec<Belief>> = versions.par_iter().enumerate().map(believe).collect();
        let shape = (heads[0].teacher.residuals.as_ref()).map(|residuals| &residuals.shape[..]);
        let expected = Expected::new(&observed.scores, &beliefs, shape);
        let raw = expected.metrics();

        let foreign = (rescored.iter().enumerate())
            .find_map(|(column, scores)| Some((column, scores.foreign?)));
        let raw_sound = if repairs.is_empty() && foreign.is_none() {
            raw.clone()
        } else {
            let columns = heads.iter().zip(&rescored);
            let scores: Vec<Vec<f64>> = columns
                .map(|(head, scores)| {
                    scores.draws[0]
                        .iter()
                        .map(|&score| head.scale.undo(score))
                        .collect()
                })
                .collect();
            Expected::new(&scores, &beliefs[..1], shape).metrics()
        };
        let mut blame: Vec<f64> = (0..=repairs.len())
            .map(|index| rescored.iter().map(|scores| scores.blame[index]).sum())
            .collect();
        normalise(&mut blame);
        Self {
            metrics: corrected(learned, &raw, &raw_sound),
            sound_metrics: corrected(learned, &raw_sound, &raw_sound),
            expected,
            codes: versions.swap_remove(0),
            blame,
            foreign,
            unaffected_by: rescored.iter().find_map(|scores| scores.unaffected_by),
        }
    }
}

/// Takes off the error that the estimator made on the reference itself.
fn corrected(learned: &Learned, raw: &Metrics, raw_sound: &Metrics) -> Metrics {
    let correct = |(&metric, &value): (&Metric, &f64)| {
        let expected = learned.parts.expected[&metric];
        let error = learned.reference.get(&metric).unwrap_or(&expected) - expected;
        let value = match metric {
            Metric::Mae | Metric::Rmse => {
                let weight = ratio(raw_sound[&metric], expected);
                // The labels' own scatter counts for less, the more a fault adds to it.
                (value + error * weight * ratio(raw_sound[&metric], value).min(1.0)).max(0.0)
            }
            Metric::RocAuc => {
                let weight = ((value - 0.5) / (expected - 0.5).max(0.05)).clamp(-1.0, 1.0);
                (value + error * weight).clamp(0.0, 1.0)
            }
            Metric::Brier => (value + error).max(0.0),
            _ => (value + error).clamp(0.0, 1.0),
        };
        (metric, value)
    };
    raw.iter().map(correct).collect()
}
