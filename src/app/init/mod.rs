//! Shows what would be watched and what would not, and drafts a config that names each gap.

mod columns;
mod draft;
mod suggest;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

pub use self::suggest::{Input, Log, Suggestion};
use super::{
    App,
    scan::{Assessment, ModelFilter, Progress, assess},
};
use crate::{
    domain::{Kind, Urn, connector},
    monitor::{
        CheckKey, CheckName, Outcome,
        plugin::{About, Registry},
    },
};

#[derive(Debug, Serialize)]
pub struct Coverage {
    /// The checks of datasets, in order.
    pub checks: Vec<CheckName>,
    pub models: Vec<ModelCoverage>,
    /// Those that leave most models uncovered come first.
    pub gaps: Vec<CoverageGap>,
    pub suggestions: Vec<Suggestion>,
    /// A `dataforge.toml` in which every line is a comment, so that it changes nothing until a person
    /// has read it.
    #[serde(skip)]
    pub starter_config: String,
}

#[derive(Debug, Serialize)]
pub struct ModelCoverage {
    pub urn: Urn,
    pub inputs: usize,
    /// For each check, on how many of the inputs it can run.
    pub watched: BTreeMap<CheckName, usize>,
    /// The inputs on which each check cannot.
    pub unwatched: BTreeMap<CheckName, Vec<Urn>>,
}

#[derive(Debug, Serialize)]
pub struct CoverageGap {
    pub check: CheckName,
    pub entity: Urn,
    pub reason: String,
    pub remedy: String,
    pub models: usize,
}

pub async fn coverage(app: &App, progress: Progress<'_>) -> Result<Coverage> {
    let catalog = app.catalog().await?;
    let assessment = assess(app, &*catalog, &ModelFilter::default(), progress).await?;
    let checks = app
        .checks
        .iter()
        .filter(|check| check.about.subjects.contains(&Kind::Dataset));
    let checks: Vec<_> = checks.map(|check| check.name.clone()).collect();
    let mut gaps: BTreeMap<CheckKey, CoverageGap> = BTreeMap::new();
    let mut models = Vec::new();
    for (urn, reach) in &assessment.scope.models {
        let mut model = ModelCoverage {
            urn: urn.clone(),
            inputs: reach.assets.len(),
            watched: BTreeMap::new(),
            unwatched: BTreeMap::new(),
        };
        let lineage = reach
            .assets
            .is_empty()
            .then(|| CheckKey::new(urn, &CheckName::lineage()));
        for key in reach
            .assets
            .keys()
            .flat_map(|dataset| checks.iter().map(|check| CheckKey::new(dataset, check)))
            .chain(lineage)
        {
            let Some((reason, remedy)) = gap(&app.checks, &assessment, &key) else {
                *model.watched.entry(key.check).or_default() += 1;
                continue;
            };
            model
                .unwatched
                .entry(key.check.clone())
                .or_default()
                .push(key.entity.clone());
            gaps.entry(key.clone())
                .or_insert(CoverageGap {
                    check: key.check,
                    entity: key.entity,
                    reason,
                    remedy,
                    models: 0,
                })
                .models += 1;
        }
        models.push(model);
    }
    let mut gaps: Vec<_> = gaps.into_values().collect();
    gaps.sort_by_key(|gap| {
        (
            checks.iter().position(|check| *check == gap.check),
            std::cmp::Reverse(gap.models),
        )
    });
    let suggestions = suggest::suggestions(app, &*catalog, &assessment.scope).await?;
    Ok(Coverage {
        starter_config: draft::starter_config(&app.checks, &assessment.scope, &suggestions, &gaps),
        suggestions,
        checks,
        models,
        gaps,
    })
}

/// Why a check cannot run, and the setting that would let it.
fn gap(registry: &Registry, assessment: &Assessment, key: &CheckKey) -> Option<(String, String)> {
    let key = assessment
        .index()
        .key_for(assessment.scope.lineage.asset(&key.entity), &key.check);
    let platform = connector::platform(assessment.scope.lineage.asset(&key.entity));
    let (reason, remedy) = match (
        assessment.results.outcomes.get(&key),
        registry.get(key.check.as_str()),
    ) {
        (Some(Outcome::Unknown(gap)), _) if !gap.kind.passes_by_itself() => {
            (&*gap.reason, &*gap.remedy)
        }
        (Some(_), _) => return None,
        (None, Some(_)) if platform == "mlflow" => (
            "it is a snapshot that a training run logged",
            "list the tables that the model is fed from as `inputs` in a [[model]] rule",
        ),
        (None, Some(check)) => {
            let (reason, remedy) = check.about.unwatched;
            let can_use_profiles = check.about.settings.contains(&About::SOURCE);
            let options = connector::for_profiles(&platform).filter(|_| can_use_profiles);
            return Some((reason.to_owned(), connector::remedy(options, remedy)));
        }
        (None, None) => (
            "no known inputs",
            "log its datasets in the training run, link its features, or list `inputs` in a [[model]] rule",
        ),
    };
    Some((reason.to_owned(), remedy.to_owned()))
}
