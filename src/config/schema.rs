//! A JSON Schema for `dataforge.toml`, made from the types that read it.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{
    Selector,
    datahub::McpKeys,
    guardian::{GuardianKeys, RepoKeys},
    names::{self, SETTINGS, Shape},
    notify::NotifyKeys,
    rules::{MODEL_KEYS, RuleKeys},
};

/// Draft 7, which is the newest that every TOML editor reads.
pub fn json_schema() -> Value {
    let mut generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let rules = generator.subschema_for::<Vec<RuleKeys>>().to_value();
    let mut dataset_rules = rules.clone();
    if let Some(keys) = dataset_rules["items"]["properties"].as_object_mut() {
        keys.retain(|key, _| !MODEL_KEYS.contains(&key.as_str()));
    }
    let mut keys = json!({
        "watch": generator.subschema_for::<Selector>(),
        "dataset": dataset_rules,
        "model": rules,
        "notify": generator.subschema_for::<NotifyKeys>(),
        "mcp": generator.subschema_for::<McpKeys>(),
        "repo": generator.subschema_for::<Vec<RepoKeys>>(),
        "guardian": generator.subschema_for::<GuardianKeys>(),
    });
    for (name, shape, description) in SETTINGS {
        let kind = match shape {
            Shape::Text => "string",
            Shape::Number => "number",
            Shape::Switch => "boolean",
        };
        names::keys(name)
            .for_each(|key| keys[key] = json!({"type": kind, "description": description}));
    }
    json!({
        "$schema": generator.settings().meta_schema,
        "title": super::DEFAULT_FILE,
        "type": "object",
        "properties": keys,
        "additionalProperties": false,
    })
}
