//! Builds the router and its OpenAPI document together, from each handler's own types.

use axum::{
    Json, Router,
    extract::State,
    handler::Handler,
    http::{Method, Uri},
    routing::{MethodFilter, on},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    ROOT,
    input::{Body, Parameters, Segments},
    problem::{Problem, ProblemBody},
};

const JSON: &str = "application/json";

pub struct Api<S> {
    router: Router<S>,
    paths: Value,
    /// A field with a default may be left out of a request, but is in every response.
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

/// A handler's argument, which adds what it takes to an operation.
pub trait Input {
    fn describe(_operation: &mut Value, _schemas: &mut SchemaGenerator) {}
}

/// A handler's result, which adds its responses to an operation.
pub trait Output {
    fn describe(responses: &mut Value, schemas: &mut SchemaGenerator);
}

/// A function whose arguments and result all describe themselves.
pub trait Described<Arguments> {
    fn describe(
        operation: &mut Value,
        requests: &mut SchemaGenerator,
        responses: &mut SchemaGenerator,
    );
}

macro_rules! described {
    ($($argument:ident),*) => {
        impl<F, R, $($argument: Input),*> Described<($($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R,
            R: Future<Output: Output>,
        {
            fn describe(operation: &mut Value, requests: &mut SchemaGenerator, responses: &mut SchemaGenerator) {
                $($argument::describe(operation, requests);)*
                <R::Output as Output>::describe(&mut operation["responses"], responses);
            }
        }
    };
}

described!(A);
described!(A, B);
described!(A, B, C);

impl<S> Input for State<S> {}

impl Input for Uri {}

impl<T: JsonSchema> Input for Parameters<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        add_parameters::<T>("query", operation, schemas);
    }
}

impl<T: JsonSchema> Input for Segments<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        add_parameters::<T>("path", operation, schemas);
    }
}

impl<T: JsonSchema> Input for Body<T> {
    fn describe(operation: &mut Value, schemas: &mut SchemaGenerator) {
        let schema = schemas.subschema_for::<T>();
        let is_required = schema.get("required").is_some();
        operation["requestBody"] =
            json!({"required": is_required, "content": {JSON: {"schema": schema}}});
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(responses: &mut Value, schemas: &mut SchemaGenerator) {
        responses["200"] = response::<T>("Done", schemas);
    }
}

impl<T: Output> Output for Result<T, Problem> {
    fn describe(responses: &mut Value, schemas: &mut SchemaGenerator) {
        T::describe(responses, schemas);
        responses["default"] = response::<ProblemBody>("Why it was refused, or failed", schemas);
    }
}

pub fn response<T: JsonSchema>(description: &str, schemas: &mut SchemaGenerator) -> Value {
    json!({"description": description, "content": {JSON: {"schema": schemas.subschema_for::<T>()}}})
}

/// One parameter for each field of `T`.
fn add_parameters<T: JsonSchema>(
    place: &str,
    operation: &mut Value,
    schemas: &mut SchemaGenerator,
) {
    let object = schemas.subschema_for::<T>().to_value();
    let mut parameters = operation["parameters"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    for (name, schema) in object["properties"].as_object().into_iter().flatten() {
        let is_required =
            (object["required"].as_array()).is_some_and(|all| all.contains(&json!(name)));
        parameters.push(json!({
            "name": name, "in": place, "required": is_required, "schema": without_null(schema),
            "description": schema["description"].as_str().unwrap_or_default(),
        }));
    }
    operation["parameters"] = parameters.into();
}

/// A URL has no null: a parameter is given, or left out.
fn without_null(schema: &Value) -> Value {
    let mut schema = schema
        .get("anyOf")
        .map_or(schema, |choices| &choices[0])
        .clone();
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    schema
}

impl<S: Clone + Send + Sync + 'static> Api<S> {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12();
        Self {
            router: Router::new(),
            paths: json!({}),
            requests: (settings
                .clone()
                .with(|settings| settings.inline_subschemas = true))
            .into_generator(),
            responses: (settings.for_serialize())
                .with(|settings| settings.definitions_path = "/components/schemas".into())
                .into_generator(),
        }
    }

    /// `route` is a method and a path, such as `GET /models`.
    pub fn add<H, T: 'static, A>(&mut self, route: &str, id: &str, summary: &str, handler: H)
    where
        H: Handler<T, S> + Described<A>,
    {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let filter = (method.parse::<Method>().ok())
            .and_then(|method| MethodFilter::try_from(method).ok())
            .expect("a standard method");
        let operation = &mut self.paths[path.replace('*', "")][method.to_lowercase()];
        *operation = json!({"operationId": id, "summary": summary});
        H::describe(operation, &mut self.requests, &mut self.responses);
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
    }

    pub fn finish(mut self, description: &str) -> (Router<S>, Value) {
        let token = json!({
            "type": "http", "scheme": "bearer",
            "description": "DATAFORGE_TOKEN, where the server has one",
        });
        let document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "dataforge",
                "version": env!("CARGO_PKG_VERSION"),
                "description": description,
                "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
            },
            "servers": [{"url": ROOT}],
            "security": [{"token": []}, {}],
            "paths": self.paths,
            "components": {
                "securitySchemes": {"token": token},
                "schemas": self.responses.take_definitions(true),
            },
        });
        (self.router, document)
    }
}
