//! DataHub 1.0 and later: OpenAPI v3 for aspects, GraphQL for what only its indexes know.

mod events;
mod graphql;
mod http;
mod index;
mod mcp;
mod privileges;
mod profiles;
mod timeline;

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json, value::RawValue};
use tokio::sync::OnceCell;

pub use self::{events::Topic, mcp::Mcp};
use self::{
    graphql::{
        AddTag, CreateTag, Me, RaiseIncident, RemoveTag, UpdateIncident, add_tag, create_tag, me, no_data, remove_tag,
    },
    http::{Delivery, Http},
};
use super::{Answers, Aspect, Aspects, Catalog, Error, Result, Server, incidents, key_aspect};
use crate::{
    config::DataHubSettings,
    domain::{Activity, Incident, Kind, Summary, Urn, time},
};

pub struct DataHub {
    http: Http,
    actor: OnceCell<Urn>,
    mcp: Option<Mcp>,
}

impl DataHub {
    pub fn new(settings: &DataHubSettings) -> Result<Self> {
        Ok(Self { http: Http::new(settings)?, actor: OnceCell::new(), mcp: Mcp::new(settings) })
    }

    /// The server's URL without any credentials in it.
    pub fn address(&self) -> String {
        self.http.address()
    }
}

#[async_trait]
impl Catalog for DataHub {
    async fn server(&self) -> Result<Server> {
        let config: Value = self.http.get("/config", &[]).await?;
        let server = Server {
            version: config["versions"]["acryldata/datahub"]["version"].as_str().map(|it| self.http.safe(it)),
        };
        match server.release() {
            // The hosted product numbers its releases 0.3.x, so only the old open-source lines are refused.
            Some((0, minor @ 8..)) => Err(Error::Unusable(format!(
                "DataHub at {} is 0.{minor}; dataforge needs 1.0 or later",
                self.address()
            ))),
            _ => Ok(server),
        }
    }

    async fn actor(&self) -> Result<Urn> {
        let ask = async {
            match self.http.graphql::<Me>(me::Variables, Delivery::Repeatable).await {
                Ok(me::ResponseData { me: Some(me) }) => Ok(Urn::new(me.corp_user.urn)),
                Err(error @ Error::Unusable(_)) => Err(error),
                // The name only signs audit stamps, which is no reason to hold an incident back.
                _ => Ok(Urn::qualify("corpuser", "dataforge")),
            }
        };
        self.actor.get_or_try_init(|| ask).await.cloned()
    }

    async fn list(&self, kind: Kind) -> Result<Vec<Urn>> {
        index::list(&self.http, kind).await
    }

    async fn with_property(&self, name: &str) -> Result<Vec<Urn>> {
        index::with_property(&self.http, name).await
    }

    async fn column_history(&self, dataset: &Urn) -> Result<HashMap<String, jiff::Timestamp>> {
        timeline::column_history(&self.http, dataset).await
    }

    async fn aspects(&self, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>> {
        let Some(first) = urns.first() else { return Ok(HashMap::new()) };
        let wanted = |urn: &Urn| -> Map<_, _> {
            names.iter().map(|name| ((*name).to_owned(), json!({}))).chain([("urn".to_owned(), json!(urn))]).collect()
        };
        let path = format!("{}/batchGet", entity_path(first));
        let entities: Vec<Entity> =
            self.http.post(&path, &[("systemMetadata", "true")], &urns.iter().map(wanted).collect()).await?;
        Ok(entities.into_iter().map(|entity| (entity.urn, entity.aspects)).collect())
    }

    async fn producers(&self, urns: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        let Some(mcp) = &self.mcp else { return index::producers(&self.http, urns).await };
        let mut answers = mcp.upstreams(urns).await;
        // The MCP server lists no runs. They train models, and may be all that writes a dataset.
        answers.retain(|urn, answer| {
            urn.kind() == Kind::Dataset && answer.as_ref().is_ok_and(|upstreams| !upstreams.is_empty())
        });
        let rest: Vec<_> = urns.iter().filter(|urn| !answers.contains_key(urn)).cloned().collect();
        answers.extend(index::producers(&self.http, &rest).await?);
        Ok(answers)
    }

    async fn activity(&self, datasets: &[Urn], operations: usize) -> Result<Answers<Activity>> {
        index::activity(&self.http, datasets, operations).await
    }

    async fn profiles(
        &self,
        datasets: &[Urn],
        limit: usize,
        until: Option<Timestamp>,
    ) -> Result<Answers<Vec<Summary>>> {
        profiles::read(&self.http, datasets, limit, until).await
    }

    async fn active_incidents(&self) -> Result<Vec<Urn>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            scroll_id: Option<String>,
            #[serde(default)]
            entities: Vec<Entity>,
        }
        // GraphQL cannot list incidents. Servers before 1.3 ignore the filter.
        let filter = json!({"and": [{"criteria": [{"field": "state", "values": ["ACTIVE"]}]}]});
        let body = json!({"entities": ["incident"], "aspects": ["incidentKey"], "filter": filter});
        let (mut found, mut after) = (BTreeSet::new(), None::<String>);
        loop {
            let mut query = vec![("count", "1000"), ("skipCache", "true")];
            query.extend(after.as_deref().map(|id| ("scrollId", id)));
            let page: Page = self.http.post("/openapi/v3/entity/scroll", &query, &body).await?;
            found.extend(page.entities.into_iter().map(|entity| entity.urn));
            if page.scroll_id.is_none() || page.scroll_id == after {
                return Ok(found.into_iter().collect());
            }
            after = page.scroll_id;
        }
    }

    async fn incidents_on(&self, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        index::incidents_on(&self.http, datasets).await
    }

    async fn write(&self, urn: &Urn, aspect: &str, value: &Value, version: Option<&str>) -> Result<()> {
        let body =
            json!([{"urn": urn, aspect: {"value": value, "headers": {"If-Version-Match": version.unwrap_or("-1")}}}]);
        // The default is to queue the write, and then a failed precondition still answers 202.
        self.http.post::<IgnoredAny>(&entity_path(urn), &[("async", "false")], &body).await.map(drop)
    }

    async fn raise_incident(&self, incident: &Incident) -> Result<Urn> {
        let mut input = incident_input(incident);
        input["type"] = json!(incident.kind);
        input["startedAt"] = json!(incident.started.as_millisecond());
        let data =
            self.http.graphql::<RaiseIncident>(variables(json!({"input": input}))?, Delivery::AtMostOnce).await?;
        data.raise_incident.map(Urn::new).ok_or_else(no_data)
    }

    async fn update_incident(&self, incident: &Incident) -> Result<()> {
        let variables = variables(json!({"urn": incident.urn, "input": incident_input(incident)}))?;
        self.http.graphql::<UpdateIncident>(variables, Delivery::Repeatable).await.map(drop)
    }

    async fn define_tag(&self, tag: &Urn, description: &str) -> Result<()> {
        if !self.aspects(std::slice::from_ref(tag), &[&key_aspect(tag)]).await?.is_empty() {
            return Ok(());
        }
        let variables = create_tag::Variables { name: tag.name().into(), description: description.to_owned() };
        match self.http.graphql::<CreateTag>(variables, Delivery::Repeatable).await {
            Err(error) if !error.to_string().contains("already exists") => Err(error),
            _ => Ok(()),
        }
    }

    async fn set_tag(&self, entity: &Urn, tag: &Urn, present: bool) -> Result<()> {
        let (entity, tag) = (entity.to_string(), tag.to_string());
        match present {
            true => {
                self.http.graphql::<AddTag>(add_tag::Variables { entity, tag }, Delivery::Repeatable).await.map(drop)
            }
            false => self
                .http
                .graphql::<RemoveTag>(remove_tag::Variables { entity, tag }, Delivery::Repeatable)
                .await
                .map(drop),
        }
    }
}

fn entity_path(urn: &Urn) -> String {
    format!("/openapi/v3/entity/{}", utf8_percent_encode(urn.entity_type(), NON_ALPHANUMERIC))
}

/// Everything is sent, since `updateIncident` clears the priority and assignees that it is not given.
fn incident_input(incident: &Incident) -> Value {
    json!({
        "title": incident.title,
        "description": incident.description,
        "resourceUrns": incident.entities,
        "priority": incident.priority,
        "assigneeUrns": incident.assignees,
        "status": incidents::status(incident),
    })
}

fn variables<T: serde::de::DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Error::Rejected(error.to_string()))
}

/// An OpenAPI entity: its URN, and a key for each aspect.
struct Entity {
    urn: Urn,
    aspects: Aspects,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    value: Box<RawValue>,
    system_metadata: Option<SystemMetadata>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SystemMetadata {
    version: Option<String>,
    last_observed: Option<i64>,
}

// By hand, because `#[serde(flatten)]` cannot hold raw values.
impl<'de> Deserialize<'de> for Entity {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> serde::de::Visitor<'de> for Visitor {
            type Value = Entity;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("an entity")
            }

            fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<Entity, A::Error> {
                let (mut urn, mut aspects) = (None, Aspects::new());
                while let Some(key) = map.next_key::<String>()? {
                    match &*key {
                        "urn" => urn = Some(map.next_value()?),
                        "scrollId" => drop(map.next_value::<IgnoredAny>()?),
                        _ => {
                            aspects.extend(map.next_value::<Option<Envelope>>()?.map(|envelope| (key, envelope.into())))
                        }
                    }
                }
                Ok(Entity { urn: urn.ok_or_else(|| serde::de::Error::missing_field("urn"))?, aspects })
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

impl From<Envelope> for Aspect {
    fn from(envelope: Envelope) -> Self {
        let metadata = envelope.system_metadata.unwrap_or_default();
        Self {
            value: envelope.value,
            // Rows from before DataHub counted versions are at their first.
            version: metadata.version.unwrap_or_else(|| "1".to_owned()),
            observed: metadata.last_observed.and_then(time::from_millis),
        }
    }
}
