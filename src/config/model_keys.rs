//! The keys of a `[[model]]` rule that take more than one form.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use super::{
    SourceSpec,
    rules::{one_or_many, text_or},
    source::CommandKeys,
};
use crate::{
    domain::{Kind, Urn},
    monitor::plugin::Label,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LabelKeys {
    column: String,
    /// Where the labels are, if not in the log.
    #[schemars(default, schema_with = "text_or::<CommandKeys>")]
    source: Option<Value>,
    /// The column that the log and that source share.
    on: Option<String>,
}

pub(super) fn prediction(value: Value) -> Result<Vec<String>> {
    let columns = one_or_many(value);
    ensure!(
        !columns.is_empty() && columns.iter().all(|column| !column.trim().is_empty()),
        r#"give a column such as "score", or one for each class, such as ["p_cat", "p_dog"]"#
    );
    let distinct = BTreeSet::from_iter(&columns);
    ensure!(distinct.len() == columns.len(), "it names a column twice");
    Ok(columns)
}

pub(super) fn label(value: Value) -> Result<(Label, Option<SourceSpec>)> {
    let LabelKeys { column, source, on } = match value {
        Value::String(column) => return Ok((Label { column, key: None }, None)),
        Value::Table(_) => super::file::section(value)?,
        _ => bail!(r#"give a column, or {{ column = "churned", source = "labels/", on = "id" }}"#),
    };
    ensure!(
        source.is_some() == on.is_some(),
        "`source` and `on` go together: where the labels are, and the column that joins them to the log"
    );
    Ok((
        Label { column, key: on },
        source.map(SourceSpec::parse).transpose()?,
    ))
}

pub(super) fn dataset(text: &str) -> Result<Urn> {
    let urn: Urn = text.parse().map_err(anyhow::Error::msg)?;
    ensure!(urn.kind() == Kind::Dataset, "{urn} is not a dataset");
    Ok(urn)
}
