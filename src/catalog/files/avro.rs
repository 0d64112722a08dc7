//! Turns the Avro form of an aspect into the one that DataHub's API gives.

use serde_json::Value;

/// Snapshot classes whose aspect name is not the class's name with a small first letter.
const ASPECT_NAMES: [(&str, &str); 2] = [
    ("TrainingData", "mlModelTrainingData"),
    ("EvaluationData", "mlModelEvaluationData"),
];
/// The fields that really are unions, and keep their one-key wrapper.
const UNIONS: [&str; 4] = ["type", "platformSchema", "values", "value"];

pub fn has_null(json: &str) -> bool {
    json.match_indices("null")
        .any(|(at, _)| json[..at].trim_end().ends_with(':'))
}

pub fn aspect_name(class: &str) -> String {
    let class = class.rsplit('.').next().unwrap_or(class);
    if let Some((_, name)) = ASPECT_NAMES.iter().find(|(known, _)| *known == class) {
        return (*name).to_owned();
    }
    let class = class.replace("ML", "Ml");
    let mut letters = class.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_lowercase)
        .chain(letters)
        .collect()
}

/// Drops Avro's habits: nulls, wrapped optionals and longer class names.
pub fn plain(value: Value, field: &str) -> Value {
    let is_wrapper = |key: &str| {
        key.starts_with("com.linkedin.")
            || matches!(key, "string" | "long" | "int" | "boolean" | "array" | "map")
    };
    match value {
        Value::Array(items) => items.into_iter().map(|item| plain(item, field)).collect(),
        Value::Object(map)
            if map.len() == 1
                && field != "customProperties"
                && !UNIONS.contains(&field)
                && map.keys().all(|key| is_wrapper(key)) =>
        {
            map.into_values()
                .next()
                .map_or(Value::Null, |inner| plain(inner, field))
        }
        Value::Object(map) => {
            let present = map.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(
                present
                    .map(|(key, value)| (key.replace("pegasus2avro.", ""), plain(value, &key)))
                    .collect(),
            )
        }
        other => other,
    }
}
