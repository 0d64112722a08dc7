//! A JSON Schema for `dataforge.toml`, made from the types that read it.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::{
    Selector,
    datahub::McpKeys,
    guardian::{GuardianKeys, RepoKeys},
    names::{self, SETTINGS, Shape},
    notify::NotifyKeys,
    rules::RuleKeys,
};

/// Draft 7, which is the newest that every TOML editor reads.
pub fn json_schema() -> Value {
    let mut generator = SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let rules = generator.subschema_for::<Vec<RuleKeys>>().to_value();
    let rules_without = |key: &str| {
        let mut rules = rules.clone();
        rules["items"]["properties"]
            .as_object_mut()
            .and_then(|keys| keys.remove(key));
        rules
    };
    let mut keys = json!({
        "watch": generator.subschema_for::<Selector>(),
        "dataset": rules_without("inputs"),
        "model": rules_without("freshness"),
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
