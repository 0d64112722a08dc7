//! Shows what would be watched and what would not, and drafts a config that names each gap.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{
    App,
    scan::{Assessment, ModelFilter, Progress, assess},
};
use crate::{
    domain::{Kind, Urn, text},
    monitor::{CheckKey, CheckName, Outcome, plugin::Registry},
};

const RULES_DRAFTED: usize = 30;
const INPUTS: &str = r#"inputs = ["urn:li:dataset:(urn:li:dataPlatform:PLATFORM,NAME,PROD)"]"#;
const STARTER: &str = r##"# dataforge's settings. Everything here is optional, and a line takes effect once its # is gone.
# Secrets belong in the environment or in .env.

# datahub_gms_url = "http://localhost:8080"
# freshness_sla_hours = 24

# Watch only some models.
# [watch]
# tag = "production"

# Where an incident goes when none of its owners has a Slack channel. Needs SLACK_BOT_TOKEN.
# [notify]
# slack_channel = "#ml-oncall"
"##;

#[derive(Debug, Serialize)]
pub struct Coverage {
    /// The checks of datasets, in order.
    pub checks: Vec<CheckName>,
    pub models: Vec<ModelCoverage>,
    /// Those that leave most models uncovered come first.
    pub gaps: Vec<CoverageGap>,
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
    let assessment = assess(
        app,
        &*app.catalog().await?,
        &ModelFilter::default(),
        progress,
    )
    .await?;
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
    Ok(Coverage {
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
    let (reason, remedy) = match (
        assessment.results.outcomes.get(&key),
        registry.get(key.check.as_str()),
    ) {
        (Some(Outcome::Unknown(gap)), _) if !gap.kind.passes_by_itself() => {
            (&*gap.reason, &*gap.remedy)
        }
        (Some(_), _) => return None,
        (None, Some(check)) => check.about.unwatched,
        (None, None) => (
            "no known inputs",
            "log its datasets in the training run, link its features, or list `inputs` in a [[model]] rule",
        ),
    };
    Some((reason.to_owned(), remedy.to_owned()))
}

impl Coverage {
    /// Every line is a comment, so that the file changes nothing until a person has read it.
    pub fn starter_config(&self, registry: &Registry) -> String {
        let mut entities: Vec<(&Urn, Vec<&CoverageGap>)> = Vec::new();
        for gap in &self.gaps {
            match entities
                .iter()
                .position(|(entity, _)| **entity == gap.entity)
            {
                Some(known) => entities[known].1.push(gap),
                None if entities.len() < RULES_DRAFTED => entities.push((&gap.entity, vec![gap])),
                None => {}
            }
        }
        entities
            .iter()
            .fold(STARTER.to_owned(), |config, (entity, gaps)| {
                config + &draft_rule(registry, entity, gaps)
            })
    }
}

fn draft_rule(registry: &Registry, entity: &Urn, gaps: &[&CoverageGap]) -> String {
    let mut lines: Vec<_> = gaps
        .iter()
        .map(|gap| format!("# Its {} is not watched: {}.", gap.check, gap.reason))
        .collect();
    lines.push(
        if entity.kind() == Kind::Model {
            "[[model]]"
        } else {
            "[[dataset]]"
        }
        .to_owned(),
    );
    lines.push(format!("match = {}", serde_json::json!(entity)));
    for gap in gaps {
        let check = registry.get(gap.check.as_str());
        for setting in check.map_or(&[INPUTS][..], |check| check.about.settings) {
            if !lines.iter().any(|line| line == setting) {
                lines.push((*setting).to_owned());
            }
        }
    }
    lines.iter().fold("\n".to_owned(), |rule, line| {
        format!("{rule}# {}\n", text::one_line(line))
    })
}
