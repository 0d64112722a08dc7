//! Holds the API's answers to its own OpenAPI document.

use serde_json::{Map, Value};

use crate::support::client::Served;

pub struct Described<'a> {
    served: &'a Served,
    document: Value,
}

impl<'a> Described<'a> {
    pub fn new(served: &'a Served) -> Self {
        Self {
            served,
            document: served.get("/api/v1/openapi.json", &[]).is(200).json(),
        }
    }

    /// `route` is the document's name for `path`.
    pub fn get(&self, route: &str, path: &str) -> Value {
        self.checked(route, "get", 200, self.served.get(path, &[]).is(200).json())
    }

    pub fn post(&self, route: &str, path: &str, body: &Value, status: u16) -> Value {
        self.checked(
            route,
            "post",
            status,
            self.served
                .post(path, &[], &body.to_string())
                .is(status)
                .json(),
        )
    }

    fn checked(&self, route: &str, method: &str, status: u16, answer: Value) -> Value {
        let response =
            self.resolved(&self.document["paths"][route][method]["responses"][status.to_string()]);
        self.check(
            &response["content"]["application/json"]["schema"],
            &answer,
            route,
        );
        answer
    }

    fn resolved<'b>(&'b self, part: &'b Value) -> &'b Value {
        part["$ref"]
            .as_str()
            .map_or(part, |target| self.document.pointer(&target[1..]).unwrap())
    }

    fn check(&self, schema: &Value, value: &Value, place: &str) {
        let schema = self.resolved(schema);
        assert!(schema.is_object(), "{place} is not described");
        let is = |kind: &Value| match kind.as_str().unwrap() {
            "null" => value.is_null(),
            "boolean" => value.is_boolean(),
            "integer" => value.is_u64(),
            "number" => value.is_number(),
            "string" => value.is_string(),
            "array" => value.is_array(),
            _ => value.is_object(),
        };
        let fits = match &schema["type"] {
            Value::Null => value.is_object(),
            Value::Array(kinds) => kinds.iter().any(is),
            kind => is(kind),
        };
        assert!(
            fits && schema["enum"]
                .as_array()
                .is_none_or(|all| all.contains(value)),
            "{place}: {value} for {schema}"
        );
        for item in value.as_array().into_iter().flatten() {
            self.check(&schema["items"], item, place);
        }
        let parts = schema["allOf"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|part| self.resolved(part))
            .chain([schema]);
        let known: Map<_, _> = parts
            .filter_map(|part| part["properties"].as_object().cloned())
            .flatten()
            .collect();
        for (key, field) in value
            .as_object()
            .filter(|_| !known.is_empty())
            .into_iter()
            .flatten()
        {
            self.check(
                known.get(key).unwrap_or(&Value::Null),
                field,
                &format!("{place}.{key}"),
            );
        }
    }
}
