//! DataHub's JSON Patch, whose paths address the items of an array by key and not by index.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

const DEEPEST_PATH: usize = 32;

/// The fields that identify an item of a keyed array; none for an array of plain URNs.
fn keys_of(field: &str) -> Option<&'static [&'static str]> {
    Some(match field {
        "tags" => &["tag"],
        "terms" => &["urn"],
        "owners" => &["owner", "type"],
        "properties" => &["propertyUrn"],
        "upstreams" => &["dataset"],
        "editableSchemaFieldInfo" => &["fieldPath"],
        "domains" | "siblings" | "inputDatasets" | "outputDatasets" | "inputDatajobs" => &[],
        _ if field.ends_with("Edges") => &["destinationUrn"],
        _ => return None,
    })
}

/// `patch` is a list of operations, or an object that holds one under `patch`.
pub fn apply(current: Option<Value>, patch: Value) -> Result<Value> {
    let mut document = current.unwrap_or_else(|| json!({}));
    let operations =
        patch.get("patch").unwrap_or(&patch).as_array().context("its patch is not a list of operations")?;
    for operation in operations {
        let path = operation["path"].as_str().context("a patch operation has no path")?;
        let steps: Vec<_> = path.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        ensure!(steps.len() <= DEEPEST_PATH, "a patch path is deeper than {DEEPEST_PATH} steps");
        let value = match operation["op"].as_str() {
            Some("add" | "replace") => Some(&operation["value"]),
            Some("remove") => None,
            _ => bail!("DataHub has no patch operation {}", operation["op"]),
        };
        set(&mut document, &steps, value).with_context(|| format!("the patch path {path} does not fit the aspect"))?;
    }
    Ok(document)
}

/// Sets the value at `steps`, or removes it.
fn set(object: &mut Value, steps: &[String], value: Option<&Value>) -> Option<()> {
    let (field, rest) = steps.split_first()?;
    let object = object.as_object_mut()?;
    if rest.is_empty() {
        match value {
            Some(Value::Object(empty)) if empty.is_empty() && is_array(field) => {
                object.insert(field.clone(), json!([]))
            }
            Some(value) => object.insert(field.clone(), value.clone()),
            None => object.remove(field),
        };
        return Some(());
    }
    let inner = object.entry(field).or_insert_with(|| if is_array(field) { json!([]) } else { json!({}) });
    match keys_of(field) {
        Some(keys) => set_item(inner.as_array_mut()?, keys, rest, value),
        None if is_array(field) => set_column_edge(inner.as_array_mut()?, rest, value.is_some()),
        None => set(inner, rest, value),
    }
}

fn is_array(field: &str) -> bool {
    field == "fineGrainedLineages" || keys_of(field).is_some()
}

fn set_item(items: &mut Vec<Value>, keys: &[&str], steps: &[String], value: Option<&Value>) -> Option<()> {
    let is_target = |item: &Value| match item.as_str() {
        Some(plain) => plain == steps[0],
        // Later steps vary between SDK releases, and are keys only where they name a plain token.
        None => keys.iter().zip(steps).all(|(key, step)| {
            item[key] == **step || (*key == "type" && !step.chars().all(|c| c.is_ascii_uppercase() || c == '_'))
        }),
    };
    if keys == ["fieldPath"] && steps.len() > 1 {
        if !items.iter().any(is_target) {
            items.push(json!({"fieldPath": steps[0]}));
        }
        return set(items.iter_mut().find(|item| is_target(item))?, &steps[1..], value);
    }
    items.retain(|item| !is_target(item));
    items.extend(value.map(|value| if keys.is_empty() { json!(steps[0]) } else { value.clone() }));
    Some(())
}

/// The path is transform / downstream field / query / upstream field.
fn set_column_edge(mappings: &mut Vec<Value>, steps: &[String], present: bool) -> Option<()> {
    let [_, downstream, .., upstream] = steps else { return None };
    for mapping in mappings.iter_mut().filter(|mapping| mapping["downstreams"] == json!([downstream])) {
        mapping.get_mut("upstreams")?.as_array_mut()?.retain(|field| field != upstream);
    }
    if present {
        mappings.push(json!({"upstreams": [upstream], "downstreams": [downstream]}));
    }
    Some(())
}
