//! A `source` or `reference` in a rule: a path or URL, or `{ command = […] }`.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Result, bail};
use dataforge_adapters::{Error, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use crate::domain::{Kind, Urn, time};

/// Checked when it is read. `Debug` shows no credentials.
#[derive(Clone)]
pub enum SourceSpec {
    Text(String),
    Command {
        words: Vec<String>,
        timeout: Option<Duration>,
        variables: Vec<String>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommandKeys {
    /// A program that prints the rows, and its arguments. No shell is used.
    #[schemars(with = "Vec<String>")]
    command: Value,
    /// A duration such as "2m".
    timeout: Option<String>,
    /// The environment variables that it is given, by name or glob.
    #[serde(default)]
    env: Vec<String>,
}

impl SourceSpec {
    pub(super) fn parse(value: Value) -> Result<Self> {
        let spec = match value {
            Value::String(text) => Self::Text(text),
            Value::Table(_) => {
                let keys: CommandKeys = super::file::section(value)?;
                // serde's own message would quote the text, which may hold a secret.
                let Ok(words) = keys.command.try_into() else {
                    bail!(
                        r#"no shell is used, so `command` is a list of words, such as ["python3", "export.py"]"#
                    );
                };
                let timeout = keys
                    .timeout
                    .as_deref()
                    .map(time::parse_duration)
                    .transpose()
                    .map_err(anyhow::Error::msg)?;
                Self::Command {
                    words,
                    timeout: timeout.map(|timeout| timeout.unsigned_abs()),
                    variables: keys.env,
                }
            }
            _ => bail!(r#"give a path, a URL, or {{ command = ["program", "argument"] }}"#),
        };
        spec.source(Path::new(""))?;
        Ok(spec)
    }

    /// One from the command line, where a relative path starts from the working folder.
    pub fn typed(text: &str) -> Result<Self> {
        Self::parse(Value::String(if text.contains("://") {
            text.to_owned()
        } else {
            std::path::absolute(text)?.to_string_lossy().into_owned()
        }))
    }

    /// Where the rows of a dataset or a model are. Relative paths start from `base_dir`.
    pub fn resolve(&self, entity: &Urn, base_dir: &Path) -> Result<Source, Error> {
        let source = self.source(base_dir)?;
        if entity.kind() == Kind::Dataset {
            source.for_dataset(&entity.name())
        } else {
            Ok(source)
        }
    }

    /// Whether it is a connection that leaves the table to a dataset's name.
    pub fn lacks_table(&self) -> bool {
        self.source(Path::new(""))
            .is_ok_and(|source| source.lacks_table())
    }

    /// One of [`Source::kinds`].
    pub fn kind(&self) -> Option<&'static str> {
        self.source(Path::new("")).ok().map(|source| source.kind())
    }

    fn source(&self, base_dir: &Path) -> Result<Source, Error> {
        match self {
            Self::Text(text) => Source::parse(text, base_dir),
            Self::Command {
                words,
                timeout,
                variables,
            } => Source::command(words, *timeout, variables, base_dir),
        }
    }
}

impl fmt::Debug for SourceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source(Path::new("")).fmt(f)
    }
}
