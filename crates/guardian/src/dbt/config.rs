//! The settings that decide whether and where a model is built.

use std::collections::BTreeMap;

use serde_json::Value;

use super::jinja;
use crate::yaml;

/// Each key with the names that it goes by. BigQuery and snapshots have their own.
#[rustfmt::skip]
const KEYS: &[(&str, &[&str])] = &[
    ("alias", &["alias"]),
    ("schema", &["schema", "dataset", "target_schema"]),
    ("database", &["database", "project", "catalog", "target_database"]),
    ("enabled", &["enabled"]),
    ("materialized", &["materialized"]),
    ("column_types", &["column_types"]),
    ("delimiter", &["delimiter"]),
];

/// A value that only running dbt would give is kept as its Jinja, in braces.
#[derive(Clone, Debug, Default)]
pub struct Config(BTreeMap<&'static str, String>);

impl Config {
    /// Takes the settings of `dbt_project.yml` for a file at `path` below one of the folders of
    /// `section`, such as `models`. A deeper folder wins.
    pub fn of_folders(settings: &Value, section: &str, path: &str) -> Self {
        let mut config = Self::default();
        let mut level = &settings[section];
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        let project = settings["name"].as_str().unwrap_or_default();
        config.take_yaml(level);
        // The project's name may be left out.
        if !level[project].is_null() {
            level = &level[project];
            config.take_yaml(level);
        }
        for step in stem.split('/') {
            level = &level[step];
            config.take_yaml(level);
        }
        config
    }

    pub fn take_yaml(&mut self, block: &Value) {
        for (key, value) in block.as_object().into_iter().flatten() {
            match value {
                // Without a `+`, a mapping is a folder of that name.
                Value::Object(_) if !key.starts_with('+') && key != "column_types" => {}
                Value::Null => self.set(key, None),
                _ => self.set(key, yaml::scalar(value).or_else(|| Some(value.to_string()))),
            }
        }
    }

    /// Takes a model's own `config()`, which wins over all YAML.
    pub fn take_calls(&mut self, template: &str) {
        for (key, code) in jinja::config(template) {
            let value = match (jinja::literal(code), &*code.to_lowercase()) {
                (Some(text), _) => Some(text.to_owned()),
                (None, "none") => None,
                (None, "true" | "false") => Some(code.to_owned()),
                _ => Some(format!(
                    "{{{{{}}}}}",
                    code.replace(char::is_whitespace, "").replace('"', "'")
                )),
            };
            self.set(key, value);
        }
    }

    fn set(&mut self, name: &str, value: Option<String>) {
        let name = name.trim_start_matches('+');
        if let Some((key, _)) = KEYS.iter().find(|(_, names)| names.contains(&name)) {
            match value {
                Some(value) => self.0.insert(key, value),
                None => self.0.remove(key),
            };
        }
    }

    /// The value, unless it needs Jinja.
    pub fn get(&self, key: &str) -> Option<&str> {
        let value = self.0.get(key)?;
        (!value.contains('{')).then_some(value.trim())
    }

    pub fn is_enabled(&self) -> bool {
        self.get("enabled")
            .and_then(|text| yaml::boolean(&text.into()))
            != Some(false)
    }

    /// The settings whose effect on the table is not worked out, so that a change to one is listed.
    pub fn unfollowed(&self) -> BTreeMap<&'static str, &str> {
        let is_unfollowed = |key: &str, value: &str| {
            value.contains('{')
                || key == "delimiter"
                || (key == "materialized" && value == "ephemeral")
        };
        let settings = self.0.iter().map(|(key, value)| (*key, &**value));
        settings
            .filter(|(key, value)| is_unfollowed(key, value))
            .collect()
    }
}
