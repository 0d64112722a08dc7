//! A `source` or `reference` in a rule: a path or URL, `{ command = […] }` or `{ lake = … }`.

use std::{fmt, path::Path, time::Duration};

use anyhow::{Result, bail, ensure};
use dataforge_adapters::{Error, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Value;

use super::rules::{one_or_many, text_or};
use crate::domain::{Kind, Snapshot, Urn, time};

/// Checked when it is read. `Debug` shows no credentials.
#[derive(Clone)]
pub enum SourceSpec {
    Text(String),
    Command {
        words: Vec<String>,
        timeout: Option<Duration>,
        variables: Vec<String>,
    },
    /// Wherever the catalog says that a dataset is, if that lies in one of these folders.
    Lake {
        folders: Vec<String>,
        /// Known once the rule has been applied to a dataset.
        location: Option<String>,
    },
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LakeKeys {
    /// One or more folders. A dataset is read from its location in the catalog, if that lies in one.
    #[schemars(schema_with = "text_or::<Vec<String>>")]
    lake: Value,
}

/// The tables that `source` may be.
#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum SourceKeys {
    Command(CommandKeys),
    Lake(LakeKeys),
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
    /// A dataset's `source`, which alone may be a lake.
    pub(super) fn parse_source(value: Value) -> Result<Self> {
        if value.get("lake").is_none() {
            return Self::parse(value);
        }
        let folders = one_or_many(super::file::section::<LakeKeys>(value)?.lake);
        ensure!(
            !folders.is_empty(),
            r#"`lake` is a folder such as "s3://lake/features/", or a list of them"#
        );
        for folder in &folders {
            let itself = folder.split("?timeout=").next().unwrap_or_default();
            Source::in_lake(folder, itself, Path::new(""))?;
        }
        Ok(Self::Lake {
            folders,
            location: None,
        })
    }

    /// A lake with a dataset's location; `None` if the catalog gives it none. Any other stays as it is.
    pub fn located<'a>(&self, mut snapshots: impl Iterator<Item = &'a Snapshot>) -> Option<Self> {
        let Self::Lake { folders, .. } = self else {
            return Some(self.clone());
        };
        Some(Self::Lake {
            folders: folders.clone(),
            location: Some(
                snapshots
                    .find_map(|snapshot| snapshot.location.as_deref())?
                    .to_owned(),
            ),
        })
    }

    pub fn is_lake(&self) -> bool {
        matches!(self, Self::Lake { .. })
    }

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
            // Without a location, it stands for its first folder.
            Self::Lake {
                folders,
                location: None,
            } => Source::parse(&folders[0], base_dir),
            Self::Lake {
                folders,
                location: Some(location),
            } => {
                let open = |folder: &String| Source::in_lake(folder, location, base_dir);
                folders
                    .iter()
                    .find_map(|folder| open(folder).ok())
                    .map_or_else(|| open(&folders[0]), Ok)
            }
        }
    }
}

impl fmt::Debug for SourceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source(Path::new("")).fmt(f)
    }
}
