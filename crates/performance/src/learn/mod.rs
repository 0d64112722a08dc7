//! Learns from a labelled reference, once, all that estimates need.

mod heads;
mod hints;
mod periods;
mod reference;
mod select;

use dataforge_adapters::Sample;
use rayon::prelude::*;

use self::{periods::Periods, reference::Reference};
use crate::boost::Codes;
use crate::expected::Expected;
use crate::model::{FORMAT, Parts, feature::Feature, head::Head};
use crate::stats::{pick, ratio, variance};
use crate::{Learned, LeftOut, Roles, Tally, Target, Unusable};

impl Learned {
    /// `sample` holds the features, the predictions and the label. Its rows without a label or a
    /// prediction are left out. The result depends on nothing but the arguments.
    pub fn new(sample: &Sample, roles: &Roles, target: &Target) -> Result<Self, Unusable> {
        let reference = Reference::new(sample, roles, target)?;
        let mut selection = select::features(sample, roles, &reference);
        let surrogates = loop {
            let surrogates = heads::surrogates(&reference, &mut selection);
            let Some(leak) = select::partial_leak(&reference, &selection) else {
                break surrogates;
            };
            selection.leave_out(leak, LeftOut::Leak);
        };
        let codes = selection.codes(reference.len());
        let periods = Periods::new(&reference.times);
        for (column, feature) in selection.features.iter_mut().enumerate() {
            let is_volatile =
                |periods: &Periods| periods.is_volatile(feature, codes.column(column));
            feature.is_volatile = periods.as_ref().is_some_and(is_volatile);
        }
        let (taught, mut hints) = rayon::join(
            || heads::teachers(&reference, &selection.features, &codes),
            || hints::learn(&reference, &selection.features, &codes),
        );
        let (teachers, beliefs): (Vec<_>, Vec<_>) = taught.into_iter().unzip();
        let shape = (teachers[0].residuals.as_ref()).map(|residuals| &residuals.shape[..]);
        let draws = [beliefs];
        let expected = Expected::new(&reference.scores, &draws, shape);
        let luck = expected.luck();
        let influence = expected.influence();
        let row_spread = variance(&influence).sqrt();

        hints
            .par_iter_mut()
            .enumerate()
            .for_each(|(column, learned)| {
                let feature = &mut learned.feature;
                feature.difficulty = difficulty(feature, &codes, column, &influence);
                if let Some(periods) = &periods {
                    let codes: Vec<u8> = codes.column(column).collect();
                    learned.hint.volatility =
                        periods.volatility(feature, &learned.hint, &codes, &learned.row_hints);
                }
            });
        let headline = target.task.headline();
        let whole = reference.metrics[&headline];
        let losses = |rows: &[usize]| {
            let scores: Vec<_> = reference.scores.iter().map(|all| pick(rows, all)).collect();
            let beliefs = draws[0].iter().map(|belief| belief.of_rows(rows)).collect();
            let estimated = Expected::new(&scores, &[beliefs], shape).metrics()[&headline];
            let mut tally = Tally::new(target);
            tally.add_columns(&scores, &pick(rows, &reference.outcomes));
            let measured = *tally.measure().metrics.get(&headline)?;
            Some([estimated, measured].map(|value| headline.loss(whole, value)))
        };
        let row_luck =
            headline.loss(whole, whole + luck[&headline]).abs() * (reference.len() as f64).sqrt();
        let swing = periods.map(|periods| periods.swing(losses, [row_spread, row_luck]));
        let (features, hints) = hints
            .into_iter()
            .map(|learned| (learned.feature, learned.hint))
            .unzip();
        let head = |((column, surrogate), teacher): ((&reference::PredictionColumn, _), _)| Head {
            scale: column.scale.clone(),
            surrogate,
            teacher,
        };
        let heads = reference.columns.iter().zip(surrogates).zip(teachers);
        Ok(Self {
            format: FORMAT,
            roles: roles.clone(),
            target: target.clone(),
            reference: reference.metrics.clone(),
            left_out: selection.left_out,
            parts: Parts {
                features,
                hints,
                heads: heads.map(head).collect(),
                expected: expected.metrics(),
                luck,
                row_spread,
                swing,
            },
        })
    }
}

/// The mean influence of each group's rows.
fn difficulty(feature: &Feature, codes: &Codes, column: usize, influence: &[f64]) -> Vec<f32> {
    let mut sums = vec![0.0; feature.group_count()];
    for (code, influence) in codes.column(column).zip(influence) {
        sums[feature.group_of(code)] += influence;
    }
    let groups = sums
        .into_iter()
        .zip(feature.count_groups(codes.column(column)));
    groups.map(|(sum, rows)| ratio(sum, rows) as f32).collect()
}
