//! An entity's description, with the properties and tags that may hold a verdict on it.

use serde_json::{Value, json};

use super::{
    Answers, Aspects, Catalog, Result,
    batch::ASPECT_BATCH,
    in_batches,
    json::{items, object_or_empty, text},
    key_aspect, properties,
};
use crate::domain::{Kind, Urn};

/// The kinds whose descriptions can be verified.
pub const KINDS: [Kind; 6] = [
    Kind::Dataset,
    Kind::Job,
    Kind::Flow,
    Kind::Dashboard,
    Kind::Chart,
    Kind::Model,
];

#[derive(Clone, Debug, Default)]
pub struct Described {
    pub ingested: Option<String>,
    /// Shown in place of the ingested one.
    pub edited: Option<String>,
    pub properties: properties::Values,
    pub tags: Vec<Urn>,
}

impl Described {
    pub fn text(&self) -> &str {
        self.edited
            .as_deref()
            .or(self.ingested.as_deref())
            .unwrap_or_default()
    }
}

/// The aspects that hold the ingested description and the edited one.
pub fn aspects_of(kind: Kind) -> Option<(&'static str, &'static str)> {
    Some(match kind {
        Kind::Dataset => ("datasetProperties", "editableDatasetProperties"),
        Kind::Job => ("dataJobInfo", "editableDataJobProperties"),
        Kind::Flow => ("dataFlowInfo", "editableDataFlowProperties"),
        Kind::Dashboard => ("dashboardInfo", "editableDashboardProperties"),
        Kind::Chart => ("chartInfo", "editableChartProperties"),
        Kind::Model => ("mlModelProperties", "editableMlModelProperties"),
        _ => return None,
    })
}

/// `None` for an entity that does not exist, or is not of one of [`KINDS`].
pub async fn read(catalog: &dyn Catalog, urns: &[Urn]) -> Result<Answers<Option<Described>>> {
    in_batches(urns, ASPECT_BATCH, &|batch| {
        Box::pin(async move {
            let Some(names) = aspects_of(batch[0].kind()) else {
                return Ok(batch.into_iter().map(|urn| (urn, Ok(None))).collect());
            };
            let key = key_aspect(&batch[0]);
            let found = catalog
                .aspects(
                    &batch,
                    &[names.0, names.1, properties::ASPECT, "globalTags", &key],
                )
                .await?;
            let described = |urn| {
                found
                    .get(urn)
                    .map(|aspects| decode(aspects, names))
                    .transpose()
            };
            Ok(batch
                .iter()
                .map(|urn| (urn.clone(), described(urn)))
                .collect())
        })
    })
    .await
}

fn decode(aspects: &Aspects, (ingested, edited): (&str, &str)) -> Result<Described, String> {
    let value = |name: &str| -> Result<Value, String> {
        let decoded = aspects.get(name).map(|aspect| aspect.decode()).transpose();
        Ok(decoded
            .map_err(|error| format!("its {name} aspect is malformed: {error}"))?
            .unwrap_or_default())
    };
    let tags = value("globalTags")?;
    let tags = items(&tags["tags"])
        .iter()
        .filter_map(|item| item["tag"].as_str());
    Ok(Described {
        ingested: text_of(&value(ingested)?).map(str::to_owned),
        edited: text_of(&value(edited)?).map(str::to_owned),
        properties: properties::values(&value(properties::ASPECT)?),
        tags: tags.map(Urn::new).collect(),
    })
}

pub fn text_of(aspect: &Value) -> Option<&str> {
    text(&aspect["description"])
}

pub fn with_text(aspect: Option<Value>, text: &str) -> Value {
    let mut aspect = object_or_empty(aspect);
    aspect["description"] = json!(text);
    aspect
}
