//! DataHub's JSON Patch, whose paths address the items of an array by key and not by index.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

const DEEPEST_PATH: usize = 32;
const COLUMN_EDGES: &str = "fineGrainedLineages";

/// An aspect, taken apart as far as patches have reached into it, so that each costs only its own
/// size.
pub enum Patched {
    Whole(Value),
    Fields(BTreeMap<String, Patched>),
    /// By what identifies each: an owner also has a type, and a column edge two ends.
    Items(BTreeMap<String, BTreeMap<String, Patched>>),
}

struct Operation<'a> {
    /// `None` removes.
    value: Option<&'a Value>,
    /// By array, which field of an item each step gives.
    keys: &'a Value,
}

/// The field that identifies an item of an array; empty for an array of plain URNs.
fn key_of(field: &str) -> Option<&'static str> {
    Some(match field {
        "tags" => "tag",
        "terms" => "urn",
        "owners" => "owner",
        "properties" => "propertyUrn",
        "upstreams" => "dataset",
        "editableSchemaFieldInfo" => "fieldPath",
        "domains" | "siblings" | "inputDatasets" | "outputDatasets" | "inputDatajobs" => "",
        "inputs" | "charts" | "datasets" | COLUMN_EDGES => "",
        "dashboards" => "destinationUrn",
        _ if field.ends_with("Edges") => "destinationUrn",
        _ => return None,
    })
}

impl Patched {
    /// `patch` is a list of operations, or an object that holds one under `patch`.
    pub fn apply(&mut self, patch: &Value) -> Result<()> {
        let operations = patch.get("patch").unwrap_or(patch).as_array();
        for operation in operations.context("its patch is not a list of operations")? {
            let path = operation["path"]
                .as_str()
                .context("a patch operation has no path")?;
            let steps = path
                .split('/')
                .skip(1)
                .map(|step| step.replace("~1", "/").replace("~0", "~"));
            let mut steps: Vec<_> = steps.take(DEEPEST_PATH + 1).collect();
            ensure!(
                steps.len() <= DEEPEST_PATH,
                "a patch path is deeper than {DEEPEST_PATH} steps"
            );
            let value = match operation["op"].as_str() {
                Some("add" | "replace") => Some(&operation["value"]),
                Some("remove") => None,
                _ => bail!("DataHub has no patch operation {}", operation["op"]),
            };
            let operation = Operation {
                value,
                keys: &patch["arrayPrimaryKeys"],
            };
            // The server keeps the plain list of domains in step with these.
            if steps.len() > 1 && steps[0] == "domainAssociations" {
                steps = ["domains"]
                    .into_iter()
                    .chain(operation.step(&steps, "domain"))
                    .map(str::to_owned)
                    .collect();
            }
            self.set(&steps, &operation)
                .with_context(|| format!("the patch path {path} does not fit the aspect"))?;
        }
        Ok(())
    }

    pub fn into_value(self) -> Value {
        match self {
            Self::Whole(value) => value,
            Self::Fields(fields) => fields
                .into_iter()
                .map(|(name, inner)| (name, inner.into_value()))
                .collect(),
            Self::Items(items) => items
                .into_values()
                .flat_map(BTreeMap::into_values)
                .map(Self::into_value)
                .collect(),
        }
    }

    fn set(&mut self, steps: &[String], operation: &Operation) -> Option<()> {
        if let Self::Whole(Value::Object(object)) = self {
            *self = Self::Fields(
                std::mem::take(object)
                    .into_iter()
                    .map(|(name, value)| (name, Self::Whole(value)))
                    .collect(),
            );
        }
        let (Self::Fields(fields), [field, rest @ ..]) = (self, steps) else {
            return None;
        };
        let empty = || {
            if key_of(field).is_some() {
                json!([])
            } else {
                json!({})
            }
        };
        if rest.is_empty() {
            match operation.value {
                Some(value) if *value == json!({}) => {
                    fields.insert(field.clone(), Self::Whole(empty()))
                }
                Some(value) => fields.insert(field.clone(), Self::Whole(value.clone())),
                None => fields.remove(field),
            };
            return Some(());
        }
        let inner = fields
            .entry(field.clone())
            .or_insert_with(|| Self::Whole(empty()));
        match inner {
            Self::Whole(Value::Array(_)) | Self::Items(_) => inner.set_item(steps, operation),
            _ => inner.set(rest, operation),
        }
    }

    /// `steps` start with the array's name.
    fn set_item(&mut self, steps: &[String], operation: &Operation) -> Option<()> {
        let field = &steps[0];
        let key = key_of(&steps[0]).unwrap_or_default();
        if let Self::Whole(Value::Array(array)) = self {
            let mut items = BTreeMap::<_, BTreeMap<_, _>>::new();
            for (id, detail, item) in std::mem::take(array)
                .into_iter()
                .flat_map(|item| identify(field, item))
            {
                items
                    .entry(id)
                    .or_default()
                    .insert(detail, Self::Whole(item));
            }
            *self = Self::Items(items);
        }
        let Self::Items(items) = self else {
            return None;
        };
        let (id, detail, value) = match (&**field, &steps[1..]) {
            // The path is transform / downstream field / query / upstream field.
            (COLUMN_EDGES, [_, to, .., from]) => (
                &**to,
                Some(&**from),
                operation.value.map(|_| column_edge(from, to)),
            ),
            (COLUMN_EDGES, _) => return None,
            ("editableSchemaFieldInfo", [path, rest @ ..]) if !rest.is_empty() => {
                let entry = items.entry(path.clone()).or_default().entry(String::new());
                return entry
                    .or_insert_with(|| Self::Whole(json!({key: path})))
                    .set(rest, operation);
            }
            _ => {
                let id = operation.step(steps, key)?;
                // Later steps vary between SDK releases, and give a type only where they name a
                // plain token.
                let is_token = |step: &&str| {
                    !step.is_empty() && step.chars().all(|c| c.is_ascii_uppercase() || c == '_')
                };
                let detail = steps[2..]
                    .iter()
                    .map(String::as_str)
                    .find(is_token)
                    .filter(|_| field == "owners");
                let is_plain = key_of(field) == Some("");
                (
                    id,
                    detail,
                    operation
                        .value
                        .map(|value| if is_plain { json!(id) } else { value.clone() }),
                )
            }
        };
        let same = items.entry(id.to_owned()).or_default();
        match detail {
            Some(detail) => drop(same.remove(detail)),
            None => same.clear(),
        }
        same.extend(value.map(|value| (detail.unwrap_or_default().to_owned(), Self::Whole(value))));
        Some(())
    }
}

impl Operation<'_> {
    /// The step after an array's name that gives `key`: the first, unless the patch orders them
    /// otherwise.
    fn step<'s>(&self, steps: &'s [String], key: &str) -> Option<&'s str> {
        let position = self.keys[&steps[0]]
            .as_array()
            .and_then(|keys| keys.iter().position(|known| known == key));
        steps.get(1 + position.unwrap_or(0)).map(String::as_str)
    }
}

fn column_edge(from: &str, to: &str) -> Value {
    json!({"upstreams": [from], "downstreams": [to]})
}

/// An item under its two keys. A column mapping is one item for each upstream.
fn identify(field: &str, item: Value) -> Vec<(String, String, Value)> {
    if let (COLUMN_EDGES, Some(froms), Some([Value::String(to)])) = (
        field,
        item["upstreams"].as_array(),
        item["downstreams"].as_array().map(Vec::as_slice),
    ) {
        return froms
            .iter()
            .filter_map(Value::as_str)
            .map(|from| (to.clone(), from.to_owned(), column_edge(from, to)))
            .collect();
    }
    let id = item
        .as_str()
        .or_else(|| item[key_of(field)?].as_str())
        .map_or_else(|| item.to_string(), str::to_owned);
    let detail = item["type"]
        .as_str()
        .filter(|_| field == "owners")
        .unwrap_or_default();
    vec![(id, detail.to_owned(), item)]
}
