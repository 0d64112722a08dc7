//! Reads `dataforge.toml`, and words its mistakes.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use toml::{Table, Value};

use super::{
    Repo, Rules, Selector,
    datahub::McpKeys,
    guardian::{GuardianKeys, RepoKeys},
    names,
    notify::NotifyKeys,
    rule_list::RuleList,
    rules::RuleKeys,
};
use crate::{spelling, text_file};

const SECTIONS: &[&str] = &[
    "watch", "dataset", "model", "notify", "mcp", "repo", "guardian",
];

#[derive(Debug, Default)]
pub struct ConfigFile {
    pub settings: HashMap<&'static str, String>,
    pub repos: Vec<Repo>,
    pub guardian: GuardianKeys,
    pub watch: Selector,
    pub rules: Rules,
    pub notify: NotifyKeys,
    pub mcp: Option<McpKeys>,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = text_file::read(path, 16)?;
        Self::parse(&text).with_context(|| path.display().to_string())
    }

    fn parse(text: &str) -> Result<Self> {
        // The parser's own rendering quotes the line, which may hold a secret.
        let table: Table = text.parse().map_err(|error: toml::de::Error| {
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            anyhow!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                error.message()
            )
        })?;
        let mut file = Self::default();
        for (key, value) in table {
            match &*key {
                "repo" => file.repos = sections(&key, value, RepoKeys::check)?,
                "guardian" => file.guardian = section(value).context("[guardian]")?,
                "watch" => file.watch = section(value).context("[watch]")?,
                "notify" => file.notify = section(value).context("[notify]")?,
                "mcp" => file.mcp = Some(section(value).context("[mcp]")?),
                "dataset" => {
                    file.rules.datasets =
                        RuleList::new(sections(&key, value, RuleKeys::for_dataset)?)?
                }
                "model" => {
                    file.rules.models = RuleList::new(sections(&key, value, RuleKeys::for_model)?)?
                }
                _ => {
                    let (name, text) = setting(&key, value)?;
                    file.settings.insert(name, text);
                }
            }
        }
        Ok(file)
    }
}

fn setting(key: &str, value: Value) -> Result<(&'static str, String)> {
    let Some(name) =
        names::all().find(|name| names::keys(name).any(|known| known.eq_ignore_ascii_case(key)))
    else {
        let settings = names::all().map(str::to_lowercase);
        bail!(unknown_key(
            key,
            settings.chain(SECTIONS.iter().map(ToString::to_string))
        ));
    };
    match value {
        Value::String(text) => Ok((name, text)),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok((name, value.to_string())),
        _ => bail!("`{key}` takes one value"),
    }
}

/// The entries of a repeated `[[name]]` section.
fn sections<Keys: DeserializeOwned, T>(
    name: &str,
    value: Value,
    check: fn(Keys) -> Result<T>,
) -> Result<Vec<T>> {
    let Value::Array(entries) = value else {
        bail!("write [[{name}]], with double brackets, above each rule")
    };
    let read = |(index, entry)| {
        section(entry)
            .and_then(check)
            .with_context(|| format!("[[{name}]] number {}", index + 1))
    };
    entries.into_iter().enumerate().map(read).collect()
}

pub(super) fn section<T: DeserializeOwned>(value: Value) -> Result<T> {
    value.try_into().map_err(|error: toml::de::Error| {
        // serde says: unknown field `x`, expected one of `a`, `b`
        let mut quoted = error
            .message()
            .split('`')
            .skip(1)
            .step_by(2)
            .map(str::to_owned);
        match quoted
            .next()
            .filter(|_| error.message().starts_with("unknown field"))
        {
            Some(key) => anyhow!(unknown_key(&key, quoted)),
            None => anyhow!("{}", error.to_string().trim().replace('\n', " ")),
        }
    })
}

fn unknown_key(key: &str, valid: impl Iterator<Item = String>) -> String {
    const MOST_LISTED: usize = 30;
    let valid: Vec<_> = valid.collect();
    let advice = match spelling::near(key, &valid).first() {
        Some(nearest) => format!("the nearest valid one is `{nearest}`"),
        None if valid.len() <= MOST_LISTED => format!("the valid ones are {}", valid.join(", ")),
        None => "`dataforge schema` lists the valid ones".to_owned(),
    };
    format!("unknown key `{key}`; {advice}")
}
