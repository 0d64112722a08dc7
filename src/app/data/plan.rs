//! Turns the rules about a dataset or a model into sources. Nothing else resolves one for a check.

use dataforge_adapters::{Error, Source};
use jiff::SignedDuration;

use crate::{
    config::{DataRule, Settings},
    domain::{Asset, Kind, time::DAY},
};

/// Where an entity's rows are.
pub struct Plan {
    pub source: Source,
    pub time_column: Option<String>,
    pub window: SignedDuration,
    pub reference: Option<Reference>,
}

pub struct Reference {
    pub source: Source,
    pub time_column: Option<String>,
}

impl Plan {
    /// `None` when no rule gives it a source.
    pub fn of(settings: &Settings, asset: Asset, rule: &DataRule) -> Option<Result<Self, Error>> {
        let source = rule
            .source
            .as_ref()?
            .resolve(asset.urn(), &settings.base_dir);
        let reference = match (&rule.reference, asset.urn().kind()) {
            (Some(spec), _) => Some((spec.resolve(asset.urn(), &settings.base_dir), None)),
            (None, Kind::Model) => {
                <[Asset; 1]>::try_from(asset.training_data())
                    .ok()
                    .and_then(|[training]| {
                        let rule = settings.rules.of(training).data;
                        Some((
                            rule.source?.resolve(training.urn(), &settings.base_dir),
                            rule.time_column,
                        ))
                    })
            }
            (None, _) => None,
        };
        let reference = reference.map(|(source, own_column)| {
            source.map(|source| Reference {
                source,
                time_column: own_column.or(rule.time_column.clone()),
            })
        });
        Some(source.and_then(|source| {
            let (time_column, window) = (rule.time_column.clone(), rule.window.unwrap_or(DAY));
            Ok(Self {
                source,
                time_column,
                window,
                reference: reference.transpose()?,
            })
        }))
    }
}
