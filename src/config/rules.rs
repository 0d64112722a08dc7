//! `[[dataset]]` and `[[model]]` rules. The first matching rule to set a key wins.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, tz::TimeZone};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use toml::Value;

use super::{
    Glob, RuleList, Selector, SourceSpec,
    model_keys::{self, LabelKeys},
    source::{CommandKeys, SourceKeys},
};
use crate::{
    domain::{Asset, Kind, Sla, Snapshot, Timetable, Urn, time},
    monitor::plugin::{CheckConfig, ColumnConfig, ModelConfig, RuleLookup},
};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub datasets: RuleList,
    pub models: RuleList,
    /// What the command line says of single entities. It comes before any rule.
    pub overrides: BTreeMap<Urn, Rule>,
}

#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub inputs: Option<Vec<Urn>>,
    /// Where an entity's rows are, and what to compare them with.
    pub source: Option<SourceSpec>,
    pub reference: Option<SourceSpec>,
    /// Where a model's labels are, if not in its log.
    pub label_source: Option<SourceSpec>,
    pub log_dataset: Option<Urn>,
    pub checks: CheckConfig,
}

impl RuleLookup for Rules {
    fn config(&self, asset: Asset) -> CheckConfig {
        self.of(asset).checks
    }

    fn freshness_rule_matches(&self, asset: Asset, other: Asset) -> bool {
        let rule = self
            .datasets
            .of_asset(asset)
            .find(|(_, rule)| rule.checks.freshness.is_some());
        rule.is_some_and(|(selector, _)| selector.matches(other))
    }
}

impl Rules {
    /// All that the rules say about a dataset or a model.
    pub fn of(&self, asset: Asset) -> Rule {
        let rules = if asset.urn().kind() == Kind::Model {
            &self.models
        } else {
            &self.datasets
        };
        (asset
            .members
            .iter()
            .filter_map(|urn| self.overrides.get(urn)))
        .chain(rules.of_asset(asset).map(|(_, rule)| rule))
        .fold(Rule::default(), |earlier, later| {
            let snapshots = asset.snapshots().map(|(_, snapshot)| snapshot);
            let source = earlier
                .source
                .clone()
                .or_else(|| later.source.as_ref()?.located(snapshots));
            Rule {
                source,
                ..earlier.or(later)
            }
        })
    }

    /// The `[[dataset]]` rules, and then the `[[model]]` rules.
    pub fn all(&self) -> impl Iterator<Item = &(Selector, Rule)> {
        self.datasets.iter().chain(self.models.iter())
    }

    /// The inputs that the rules give a model, which the walk needs before there is a lineage.
    pub fn inputs_of(&self, model: &Urn, snapshot: &Snapshot) -> &[Urn] {
        self.models
            .of_entity(model, snapshot)
            .find_map(|(_, rule)| rule.inputs.as_deref())
            .unwrap_or_default()
    }
}

impl Rule {
    /// Every place that it reads rows from.
    pub fn sources(&self) -> impl Iterator<Item = &SourceSpec> {
        [&self.source, &self.reference, &self.label_source]
            .into_iter()
            .flatten()
    }

    fn or(self, later: &Self) -> Self {
        Self {
            inputs: self.inputs.or_else(|| later.inputs.clone()),
            source: self.source.or_else(|| later.source.clone()),
            reference: self.reference.or_else(|| later.reference.clone()),
            // It is part of `label`, so both come from one rule.
            label_source: match self.checks.model.label {
                Some(_) => self.label_source,
                None => later.label_source.clone(),
            },
            log_dataset: self.log_dataset.or_else(|| later.log_dataset.clone()),
            checks: self.checks.or(&later.checks),
        }
    }
}

/// A rule for what meets all its selectors. For each key, the first rule that sets it wins.
// serde cannot refuse unknown keys in nested structs, so this one is flat.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleKeys {
    /// A glob on the URN, or on the name within it.
    #[serde(rename = "match")]
    pattern: Option<Glob>,
    tag: Option<String>,
    platform: Option<String>,
    domain: Option<String>,
    /// An alias of a model's version, such as "champion".
    alias: Option<String>,
    /// A model's MLflow stage, such as "production".
    stage: Option<String>,
    /// A duration such as "6h", "static", or a schedule.
    #[schemars(default, schema_with = "text_or::<TimetableKeys>")]
    freshness: Option<Value>,
    /// The URNs of upstreams that the catalog lacks.
    inputs: Option<Vec<String>>,
    /// Where the rows are: a file, folder, glob, URL, command or lake.
    #[schemars(default, schema_with = "text_or::<SourceKeys>")]
    source: Option<Value>,
    /// What to compare them with; otherwise the data as first seen.
    #[schemars(default, schema_with = "text_or::<CommandKeys>")]
    reference: Option<Value>,
    /// With it, the newest complete window is judged.
    time_column: Option<String>,
    /// A duration such as "1d".
    window: Option<String>,
    /// Columns whose distribution is not judged.
    ignore_columns: Option<Vec<String>>,
    /// Columns whose categories and values may appear in incidents, messages and prompts.
    show_values: Option<Vec<String>>,
    /// The column of a model's log that holds its prediction, or one for each class.
    #[schemars(default, schema_with = "text_or::<Vec<String>>")]
    prediction: Option<Value>,
    /// The column that holds what really happened, in the log or in another source.
    #[schemars(default, schema_with = "text_or::<LabelKeys>")]
    label: Option<Value>,
    /// The label that each prediction column is the chance of.
    classes: Option<Vec<String>>,
    /// Takes the label for a number, even if it has only a few values.
    regression: Option<bool>,
    /// The column that says which version of the model scored each row.
    version_column: Option<String>,
    /// The URN of the log's dataset. It takes the model's incidents on DataHub before 1.7.
    log_dataset: Option<String>,
    /// Columns that are always searched for segments, and whose values may appear too.
    segments: Option<Vec<String>>,
    /// How single columns are judged, by name.
    #[serde(default)]
    columns: BTreeMap<String, ColumnConfig>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TimetableKeys {
    /// When loads start, in five fields.
    cron: String,
    /// Such as "Europe/Berlin"; UTC by default.
    zone: Option<String>,
    /// How long a load may take; an hour by default.
    grace: Option<String>,
    /// Dates with no load.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    skip: Vec<Value>,
}

pub(super) fn text_or<Keys: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<Keys>()]})
}

/// One text or a list of them. Empty for anything else.
pub(super) fn one_or_many(value: Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text],
        other => other.try_into().unwrap_or_default(),
    }
}

/// The keys that only a `[[model]]` rule takes, in the order that `for_dataset` tests them.
pub(super) const MODEL_KEYS: [&str; 9] = [
    "alias",
    "stage",
    "inputs",
    "prediction",
    "label",
    "classes",
    "regression",
    "version_column",
    "log_dataset",
];

impl RuleKeys {
    pub(super) fn for_dataset(self) -> Result<(Selector, Rule)> {
        let are_set: [bool; MODEL_KEYS.len()] = [
            self.alias.is_some(),
            self.stage.is_some(),
            self.inputs.is_some(),
            self.prediction.is_some(),
            self.label.is_some(),
            self.classes.is_some(),
            self.regression.is_some(),
            self.version_column.is_some(),
            self.log_dataset.is_some(),
        ];
        if let Some((key, _)) = MODEL_KEYS.iter().zip(are_set).find(|(_, is_set)| *is_set) {
            bail!("`{key}` belongs in a [[model]] rule");
        }
        self.check()
    }

    pub(super) fn for_model(self) -> Result<(Selector, Rule)> {
        let (selector, rule) = self.check()?;
        ensure!(
            !rule.source.as_ref().is_some_and(SourceSpec::is_lake),
            "a `lake` belongs in a [[dataset]] rule"
        );
        ensure!(
            !rule.sources().any(SourceSpec::lacks_table),
            "a model's name is not a table's; add ?table=NAME to the URL"
        );
        Ok((selector, rule))
    }

    fn check(self) -> Result<(Selector, Rule)> {
        let selector = Selector {
            pattern: self.pattern,
            tag: self.tag,
            platform: self.platform,
            domain: self.domain,
            alias: self.alias,
            stage: self.stage,
        };
        let label = self.label.map(model_keys::label).transpose();
        let (label, label_source) = label.context("`label`")?.unzip();
        let prediction = self.prediction.map(model_keys::prediction).transpose();
        if let (Ok(Some(columns)), Some(classes)) = (&prediction, &self.classes) {
            ensure!(
                classes.is_empty() || classes.len() == columns.len(),
                "`classes` needs one label for each `prediction` column"
            );
        }
        let log_dataset = self
            .log_dataset
            .as_deref()
            .map(model_keys::dataset)
            .transpose();
        let inputs = self
            .inputs
            .map(|inputs| inputs.iter().map(|text| input(text)).collect());
        let rule = Rule {
            inputs: inputs.transpose().context("`inputs`")?,

            source: self
                .source
                .map(SourceSpec::parse_source)
                .transpose()
                .context("`source`")?,
            reference: self
                .reference
                .map(SourceSpec::parse)
                .transpose()
                .context("`reference`")?,
            label_source: label_source.flatten(),
            log_dataset: log_dataset.context("`log_dataset`")?,
            checks: CheckConfig {
                freshness: self.freshness.map(sla).transpose().context("`freshness`")?,
                time_column: self.time_column,
                window: self
                    .window
                    .as_deref()
                    .map(duration)
                    .transpose()
                    .context("`window`")?,
                ignore_columns: self.ignore_columns,
                show_values: self.show_values,
                model: ModelConfig {
                    prediction: prediction.context("`prediction`")?,
                    label,
                    version_column: self.version_column,
                    classes: self.classes,
                    regression: self.regression,
                },
                segments: self.segments,
                columns: self
                    .columns
                    .into_iter()
                    .map(column)
                    .collect::<Result<_>>()?,
            },
        };
        Ok((selector, rule))
    }
}

fn column((name, config): (String, ColumnConfig)) -> Result<(String, ColumnConfig)> {
    ensure!(
        (config.psi_threshold).is_none_or(|threshold| threshold > 0.0 && threshold.is_finite()),
        "the `psi_threshold` of the column {name:?} must be a number above 0"
    );
    Ok((name, config))
}

fn duration(text: &str) -> Result<SignedDuration> {
    time::parse_duration(text).map_err(anyhow::Error::msg)
}

fn input(text: &str) -> Result<Urn> {
    let urn: Urn = text.parse().map_err(anyhow::Error::msg)?;
    let is_input = matches!(
        urn.kind(),
        Kind::Dataset | Kind::Feature | Kind::Job | Kind::Model
    );
    ensure!(is_input, "{urn} is not a dataset, feature, job or model");
    Ok(urn)
}

fn sla(value: Value) -> Result<Sla> {
    let keys: TimetableKeys = match value {
        Value::String(text) if text.trim().eq_ignore_ascii_case("static") => {
            return Ok(Sla::Static);
        }
        Value::String(text) => return duration(&text).map(Sla::Within),
        Value::Table(_) => super::file::section(value)?,
        _ => bail!(r#"give a duration such as "6h", "static", or {{ cron = "0 6 * * *" }}"#),
    };
    let zone = keys.zone.map(|name| {
        TimeZone::get(&name)
            .map_err(|_| anyhow!("{name:?} is not a time zone such as Europe/Berlin"))
    });
    let date = |value: &Value| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        text.parse()
            .map_err(|_| anyhow!("`skip` holds {text:?}, which is not a date such as 2026-12-25"))
    };
    Ok(Sla::Scheduled(Box::new(Timetable {
        cron: keys.cron.parse().map_err(anyhow::Error::msg)?,
        zone: zone.transpose()?.unwrap_or(TimeZone::UTC),
        grace: keys.grace.as_deref().map_or(Ok(time::HOUR), duration)?,
        skip: keys.skip.iter().map(date).collect::<Result<_>>()?,
    })))
}
