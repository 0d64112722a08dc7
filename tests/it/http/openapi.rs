//! Holds the API's answers to its own OpenAPI document.

use serde_json::Value;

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
        let responses = &self.document["paths"][route][method]["responses"];
        let response = responses
            .get(status.to_string())
            .unwrap_or(&responses["default"]);
        let schema = &response["content"]["application/json"]["schema"];
        assert_eq!(self.mismatch(schema, &answer), None, "{route}");
        answer
    }

    fn resolved<'b>(&'b self, part: &'b Value) -> &'b Value {
        part["$ref"]
            .as_str()
            .map_or(part, |target| self.document.pointer(&target[1..]).unwrap())
    }

    /// Enough of JSON Schema to find a wrong type, or a key that is missing or not described.
    fn mismatch(&self, schema: &Value, value: &Value) -> Option<String> {
        let schema = self.resolved(schema);
        let list = |key: &str| schema[key].as_array().cloned().unwrap_or_default();
        let choices = [list("anyOf"), list("oneOf")].concat();
        if !choices.is_empty() {
            let mismatches = choices.iter().map(|choice| self.mismatch(choice, value));
            return mismatches
                .collect::<Option<Vec<_>>>()
                .map(|all| all.join(", and "));
        }
        let is = |kind: &Value| match kind.as_str() {
            Some("null") => value.is_null(),
            Some("boolean") => value.is_boolean(),
            Some("integer") => value.is_u64(),
            Some("number") => value.is_number(),
            Some("string") => value.is_string(),
            Some("array") => value.is_array(),
            Some(_) => value.is_object(),
            None => !schema.is_null(),
        };
        let fits = (schema["type"].as_array())
            .map_or(is(&schema["type"]), |kinds| kinds.iter().any(is))
            && (list("enum").is_empty() || list("enum").contains(value))
            && (list("required").iter()).all(|key| value.get(key.as_str().unwrap()).is_some());
        if !fits {
            return Some(format!("{value} does not fit {schema}"));
        }
        let items = (value.as_array().into_iter().flatten())
            .filter_map(|item| Some((schema.get("items")?, item)));
        let fields = (value.as_object().into_iter().flatten())
            .filter_map(|(key, field)| Some((&schema.get("properties")?[key], field)));
        items
            .chain(fields)
            .find_map(|(schema, value)| self.mismatch(schema, value))
    }
}
