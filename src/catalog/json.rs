//! Reads and edits aspects as untyped JSON, which keeps the fields that dataforge does not know.

use serde_json::{Value, json};

/// Empty for anything but an array.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `None` for a blank string, or anything but a string.
pub fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

/// The aspect to edit: an empty object if there is none.
pub fn object_or_empty(aspect: Option<Value>) -> Value {
    aspect.filter(Value::is_object).unwrap_or_else(|| json!({}))
}
