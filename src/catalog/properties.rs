//! Structured properties of type string: their definitions, and their values on an entity.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Catalog, Error, Result,
    json::{items, object_or_empty},
};
use crate::domain::Urn;

pub const ASPECT: &str = "structuredProperties";
const DEFINITION: &str = "propertyDefinition";
const SETTINGS: &str = "structuredPropertySettings";
const ENTITY_TYPES: [&str; 6] = [
    "dataset",
    "dataJob",
    "dataFlow",
    "dashboard",
    "chart",
    "mlModel",
];

/// By qualified name.
pub type Values = HashMap<String, Vec<String>>;

pub struct Definition {
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub is_list: bool,
    /// Otherwise it is shown on the asset and among the search filters.
    pub is_hidden: bool,
}

fn urn(name: &str) -> Urn {
    Urn::qualify("structuredProperty", name)
}

pub async fn is_defined(catalog: &dyn Catalog, name: &str) -> Result<bool> {
    Ok(!catalog
        .aspects(&[urn(name)], &[DEFINITION])
        .await?
        .is_empty())
}

/// Creates what is missing, and leaves alone what a person may have adjusted.
pub async fn define(catalog: &dyn Catalog, definitions: &[Definition]) -> Result<()> {
    let urns: Vec<_> = definitions
        .iter()
        .map(|definition| urn(definition.name))
        .collect();
    let found = catalog.aspects(&urns, &[DEFINITION, SETTINGS]).await?;
    for (definition, urn) in definitions.iter().zip(&urns) {
        let defined = json!({
            "qualifiedName": definition.name,
            "displayName": definition.title,
            "description": definition.description,
            "valueType": "urn:li:dataType:datahub.string",
            "cardinality": if definition.is_list { "MULTIPLE" } else { "SINGLE" },
            "entityTypes": ENTITY_TYPES.map(|name| format!("urn:li:entityType:datahub.{name}")),
        });
        let is_shown = !definition.is_hidden;
        let settings = json!({"isHidden": definition.is_hidden, "showInSearchFilters": is_shown, "showInAssetSummary": is_shown});
        for (aspect, value) in [(DEFINITION, defined), (SETTINGS, settings)] {
            if !found
                .get(urn)
                .is_some_and(|aspects| aspects.contains_key(aspect))
            {
                match catalog.write(urn, aspect, &value, None).await {
                    Ok(()) | Err(Error::Conflict) => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }
    Ok(())
}

pub fn values(aspect: &Value) -> Values {
    let entry = |item: &Value| {
        let name = item["propertyUrn"]
            .as_str()?
            .strip_prefix("urn:li:structuredProperty:")?;
        let texts = item["values"]
            .as_array()?
            .iter()
            .filter_map(|value| value["string"].as_str());
        Some((name.to_owned(), texts.map(str::to_owned).collect()))
    };
    items(&aspect["properties"])
        .iter()
        .filter_map(entry)
        .collect()
}

/// Sets the named properties in place, removes those given no value, and keeps every other.
pub fn with_values(aspect: Option<Value>, values: &[(&str, Vec<String>)]) -> Value {
    let mut aspect = object_or_empty(aspect);
    let mut items = items(&aspect["properties"]).to_vec();
    for (name, texts) in values {
        let urn = urn(name);
        let values = texts
            .iter()
            .map(|text| json!({"string": text}))
            .collect::<Value>();
        match items
            .iter()
            .position(|item| item["propertyUrn"] == urn.as_str())
        {
            Some(at) if texts.is_empty() => drop(items.remove(at)),
            Some(at) => items[at]["values"] = values,
            None if texts.is_empty() => {}
            None => items.push(json!({"propertyUrn": urn, "values": values})),
        }
    }
    aspect["properties"] = json!(items);
    aspect
}
