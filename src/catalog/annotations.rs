//! Reads the descriptions, tags and terms of datasets and their columns.

use serde_json::{Value, json};

use super::{
    Answers, Aspects, Catalog, Result, aspects,
    json::{items, text},
};
use crate::domain::{Annotations, Notes, Urn, schema::column_name};

pub(super) const FIELDS: &str = "editableSchemaFieldInfo";
const READ: &[&str] = &[
    "schemaMetadata",
    "editableSchemaMetadata",
    "datasetProperties",
    "editableDatasetProperties",
    "globalTags",
    "glossaryTerms",
];

pub async fn annotations(catalog: &dyn Catalog, datasets: &[Urn]) -> Result<Answers<Annotations>> {
    let answers = aspects(catalog, datasets, READ).await?.into_iter();
    Ok(answers
        .map(|(urn, answer)| (urn, answer.map(|aspects| decode(&aspects))))
        .collect())
}

fn decode(aspects: &Aspects) -> Annotations {
    let value = |name: &str| -> Value {
        aspects
            .get(name)
            .and_then(|aspect| aspect.decode().ok())
            .unwrap_or_default()
    };
    let by_column = |fields: &Value| -> Vec<_> {
        let entry = |field: &Value| {
            Some((
                Some(column_name(field["fieldPath"].as_str()?)),
                notes(field),
            ))
        };
        items(fields).iter().filter_map(entry).collect()
    };
    let own = json!({
        "description": value("editableDatasetProperties")["description"],
        "globalTags": value("globalTags"),
        "glossaryTerms": value("glossaryTerms"),
    });
    let ingested = by_column(&value("schemaMetadata")["fields"])
        .into_iter()
        .chain([(None, notes(&value("datasetProperties")))]);
    let edited = by_column(&value("editableSchemaMetadata")[FIELDS])
        .into_iter()
        .chain([(None, notes(&own))]);
    Annotations {
        ingested: ingested.collect(),
        edited: edited.collect(),
    }
}

fn notes(holder: &Value) -> Notes {
    let urns = |list: &Value, key: &str| {
        items(list)
            .iter()
            .filter_map(|item| item[key].as_str())
            .map(Urn::new)
            .collect()
    };
    Notes {
        description: text(&holder["description"]).map(str::to_owned),
        tags: urns(&holder["globalTags"]["tags"], "tag"),
        terms: urns(&holder["glossaryTerms"]["terms"], "urn"),
    }
}
