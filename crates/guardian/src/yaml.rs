//! YAML, and JSON as a part of it, as dbt and Liquibase read it.

use serde_json::Value;

/// Each document of a file.
pub fn parse(text: &str) -> Result<Vec<Value>, String> {
    // Real projects use a few anchors hundreds of times. Their expansion has a limit of its own.
    let budget = serde_saphyr::budget! { enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! {
        // Otherwise a column named `no` or `on` would be a boolean.
        strict_booleans: true,
        duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: budget,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| error.to_string())
}

/// Those tools read YAML 1.1, which has more words for these.
pub fn boolean(value: &Value) -> Option<bool> {
    value
        .as_bool()
        .or_else(|| match &*value.as_str()?.to_lowercase() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        })
}

/// A string as it is, and a number or boolean as it is written.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The items of a list, or the one value that stands in its place.
pub fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(value),
    }
}
