//! DataHub's event API, which names entities as they change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::DataHub;
use crate::{
    catalog::{Error, Result},
    domain::Urn,
};

pub(super) const PATH: &str = "/openapi/v1/events/poll";
/// The aspects whose change can alter a verdict at once. Times and profiles are left to the next
/// pass, since a crawl that is halfway through would show a source recovered and its marts not.
const RELEVANT_ASPECTS: &[&str] = &[
    "chartQuery",
    "mlModelEvaluationData",
    "dataProcessInstanceOutput",
    "schemaMetadata",
    "status",
    "deprecation",
    "ownership",
    "viewProperties",
    "upstreamLineage",
    "siblings",
    "datasetKey",
    "dataJobInputOutput",
    "dataTransformLogic",
    "dashboardInfo",
    "chartInfo",
    "mlModelProperties",
    "mlModelTrainingData",
    "mlFeatureProperties",
    "dataProcessInstanceInput",
    "editableDatasetProperties",
];
const RELEVANT_CATEGORIES: [&str; 5] = [
    "TECHNICAL_SCHEMA",
    "LIFECYCLE",
    "DEPRECATION",
    "OWNER",
    "OWNERSHIP",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topic {
    /// Every aspect change.
    #[serde(rename = "MetadataChangeLog_Versioned_v1")]
    ChangeLog,
    /// Fewer kinds of change, but on older servers and under another privilege.
    #[serde(rename = "PlatformEvent_v1")]
    Platform,
}

pub struct Events {
    /// Where the next poll starts.
    pub offset: Option<String>,
    /// How many events came, relevant or not.
    pub count: usize,
    pub changed: BTreeSet<Urn>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    offset_id: Option<String>,
    #[serde(default)]
    events: Vec<Envelope>,
}

#[derive(Deserialize)]
struct Envelope {
    value: String,
}

impl DataHub {
    /// Answers once `limit` events are in hand or `wait_seconds` have passed. Without an offset it starts at the end.
    pub async fn events(
        &self,
        topic: Topic,
        offset: Option<&str>,
        limit: usize,
        wait_seconds: u32,
    ) -> Result<Events> {
        let page = match self.poll(topic, offset, limit, wait_seconds).await {
            // Each event holds an aspect twice, so a burst of wide schemas can pass the limit on a reply.
            Err(Error::Rejected(_)) if limit > 1 => {
                self.poll(topic, offset, 1, wait_seconds).await?
            }
            page => page?,
        };
        let changed = page
            .events
            .iter()
            .filter_map(|event| changed_entity(topic, &serde_json::from_str(&event.value).ok()?));
        Ok(Events {
            offset: page.offset_id,
            count: page.events.len(),
            changed: changed.collect(),
        })
    }

    async fn poll(
        &self,
        topic: Topic,
        offset: Option<&str>,
        limit: usize,
        wait_seconds: u32,
    ) -> Result<Page> {
        let name = serde_json::json!(topic);
        let limit = limit.to_string();
        let wait = wait_seconds.to_string();
        let mut query = vec![
            ("topic", name.as_str().unwrap_or_default()),
            ("limit", &limit),
            ("pollTimeoutSeconds", &wait),
        ];
        query.extend(offset.map(|offset| ("offsetId", offset)));
        self.http.get(PATH, &query).await
    }
}

fn changed_entity(topic: Topic, event: &Value) -> Option<Urn> {
    // Avro's JSON wraps an optional value in an object named for its type.
    let text = |value: &Value| {
        value
            .as_str()
            .or(value["string"].as_str())
            .map(str::to_owned)
    };
    match topic {
        Topic::ChangeLog => {
            let is_relevant = event["changeType"] != "RESTATE"
                && RELEVANT_ASPECTS.contains(&&*text(&event["aspectName"])?);
            text(&event["entityUrn"])
                .filter(|_| is_relevant)
                .map(Urn::new)
        }
        Topic::Platform => {
            // Each character of an Avro bytes field stands for one byte.
            let bytes: Option<Vec<u8>> = event["payload"]["value"]
                .as_str()?
                .chars()
                .map(|c| u8::try_from(c).ok())
                .collect();
            let change: Value = serde_json::from_slice(&bytes?).ok()?;
            let is_relevant = event["name"] == "entityChangeEvent"
                && RELEVANT_CATEGORIES.contains(&change["category"].as_str()?);
            text(&change["entityUrn"])
                .filter(|_| is_relevant)
                .map(Urn::new)
        }
    }
}
