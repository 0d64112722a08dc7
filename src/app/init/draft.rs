//! Writes the starter config. Catalog text goes into it only as TOML strings and one-line comments.

use serde_json::json;

use super::{CoverageGap, Suggestion, columns, suggest::columns_of};
use crate::{
    app::scan::ScanScope,
    domain::{Asset, Kind, Urn, connector, text},
    monitor::plugin::{About, Registry},
};

const RULES_DRAFTED: usize = 30;
const INPUTS: &str = r#"inputs = ["urn:li:dataset:(urn:li:dataPlatform:PLATFORM,NAME,PROD)"]"#;
const STARTER: &str = r##"# dataforge's settings. Everything here is optional, and a line takes effect once its # is gone.
# The rules below are guesses for you to confirm. A line with a second # has to be filled in first.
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

pub(super) fn starter_config(
    registry: &Registry,
    scope: &ScanScope,
    suggestions: &[Suggestion],
    gaps: &[CoverageGap],
) -> String {
    let is_drafted = |entity: &Urn| {
        let has_inputs =
            |suggestion: &Suggestion| suggestion.model == *entity && !suggestion.inputs.is_empty();
        let is_snapshot = entity.kind() == Kind::Dataset
            && connector::platform(scope.lineage.asset(entity)) == "mlflow";
        !is_snapshot && !suggestions.iter().any(has_inputs)
    };
    let mut entities: Vec<(&Urn, Vec<&CoverageGap>)> = Vec::new();
    for gap in gaps {
        match entities
            .iter()
            .position(|(entity, _)| **entity == gap.entity)
        {
            Some(known) => entities[known].1.push(gap),
            None if entities.len() < RULES_DRAFTED && is_drafted(&gap.entity) => {
                entities.push((&gap.entity, vec![gap]))
            }
            None => {}
        }
    }
    let suggested = suggestions.iter().take(RULES_DRAFTED).map(suggested_rule);
    let closing = entities
        .iter()
        .map(|(entity, gaps)| closing_rule(registry, scope, entity, gaps));
    let comment = |line: &String| format!("# {}\n", text::one_line(line));
    suggested
        .chain(closing)
        .fold(STARTER.to_owned(), |config, lines| {
            format!(
                "{config}\n{}",
                lines.iter().map(comment).collect::<String>()
            )
        })
}

fn setting(key: &str, value: &str) -> String {
    format!("{key} = {}", json!(value))
}

fn suggested_rule(suggestion: &Suggestion) -> Vec<String> {
    let mut lines = vec![
        "[[model]]".to_owned(),
        setting("match", suggestion.model.as_str()),
    ];
    if !suggestion.inputs.is_empty() {
        lines.push("inputs = [  # keep those that the model is really fed from".to_owned());
        let inputs = suggestion.inputs.iter();
        lines.extend(inputs.map(|input| {
            format!(
                "{},  # {}",
                json!(input.urn),
                suggestion.reason_for_input(input)
            )
        }));
        lines.push("]".to_owned());
    }
    if let Some(log) = &suggestion.log {
        let reason = suggestion.reason_for_log(log);
        lines.push(format!(
            "{}  # {reason}",
            setting("log_dataset", log.urn.as_str())
        ));
        // A location from the catalog could be any path, so a person has to take it over.
        let source = log
            .location
            .as_deref()
            .map_or_else(|| connection(&log.urn), str::to_owned);
        lines.push(format!("# {}", setting("source", &source)));
        let columns = [
            ("time_column", log.time_column.as_ref()),
            ("prediction", Some(&log.prediction)),
            ("label", log.label.as_ref()),
            ("version_column", log.version_column.as_ref()),
        ];
        lines.extend(
            columns
                .into_iter()
                .filter_map(|(key, column)| Some(setting(key, column?))),
        );
    }
    lines
}

/// A `source` for a table, with capitals for what the catalog cannot tell.
fn connection(dataset: &Urn) -> String {
    let name = dataset.name();
    let table = name.replace('%', "%25").replace('&', "%26");
    let first = table.split('.').next().unwrap_or_default();
    let platform = dataset
        .platform()
        .map(|platform| platform.name().into_owned());
    match platform.as_deref().unwrap_or_default() {
        "postgres" => format!("postgres://USER@HOST/{first}?table={table}"),
        "snowflake" => format!("snowflake://USER@ACCOUNT?warehouse=WAREHOUSE&table={table}"),
        "bigquery" => format!("bigquery://{first}?table={table}"),
        "databricks" => format!("databricks://HOST/sql/1.0/warehouses/ID?table={table}"),
        "trino" => format!("trino://USER@HOST?table={table}"),
        "iceberg" => format!("iceberg://HOST/PATH?table={table}"),
        _ => "PATH OR URL".to_owned(),
    }
}

fn closing_rule(
    registry: &Registry,
    scope: &ScanScope,
    entity: &Urn,
    gaps: &[&CoverageGap],
) -> Vec<String> {
    let asset = scope.lineage.asset(entity);
    let reasons = gaps
        .iter()
        .map(|gap| format!("# Its {} is not watched: {}.", gap.check, gap.reason));
    let mut lines: Vec<_> = reasons.collect();
    let is_model = entity.kind() == Kind::Model;
    lines.push(if is_model { "[[model]]" } else { "[[dataset]]" }.to_owned());
    lines.push(setting("match", entity.as_str()));
    let flows = scope
        .models
        .values()
        .any(|reach| reach.assets.get(asset.urn()) == Some(&true));
    let is_only_trained_on = !is_model && !flows;
    if is_only_trained_on {
        lines.push(
            r#"freshness = "static"  # if it is reloaded, say how often, as in "24h""#.to_owned(),
        );
    }
    for gap in gaps {
        let check = registry.get(gap.check.as_str());
        for &wanted in check.map_or(&[INPUTS][..], |check| check.about.settings) {
            let line = match wanted {
                About::SOURCE => Some(source(asset)),
                About::TIME_COLUMN => time_column(asset),
                other => Some(other.to_owned()),
            };
            let line = line.filter(|line| !lines.contains(line));
            lines.extend(line);
        }
    }
    lines
}

fn source(dataset: Asset) -> String {
    let (table, snapshot) = dataset.tables().next().unzip();
    let location = snapshot.and_then(|snapshot| snapshot.location.as_deref());
    let source = location.map_or_else(|| connection(table.unwrap_or(dataset.urn())), str::to_owned);
    format!("# {}", setting("source", &source))
}

fn time_column(dataset: Asset) -> Option<String> {
    let time = dataset
        .snapshots()
        .find_map(|(_, snapshot)| columns::time(&columns_of(snapshot)))?;
    Some(setting("time_column", &time.name))
}
