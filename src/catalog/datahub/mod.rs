//! DataHub 1.0 and later: OpenAPI v3 for aspects, GraphQL for what only its indexes know.

mod aspects;
mod events;
mod graphql;
mod http;
mod index;
mod mcp;
mod privileges;
mod profiles;
mod timeline;

use std::collections::HashMap;

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub use self::{events::Topic, mcp::Mcp};
use self::{
    graphql::{
        AddTag, CreateTag, Me, RaiseIncident, RemoveTag, ReportAssertion, UpdateIncident,
        UpsertAssertion, add_tag, create_tag, me, no_data, remove_tag,
    },
    http::{Delivery, Http},
};
use super::{
    Answers, Aspects, Catalog, Error, Replacement, Result, Server,
    assertions::{Assertion, AssertionResult},
    incidents, key_aspect,
};
use crate::{
    config::DataHubSettings,
    domain::{Activity, Incident, Kind, Summary, Urn},
};

pub struct DataHub {
    http: Http,
    actor: OnceCell<Urn>,
    mcp: Option<Mcp>,
}

impl DataHub {
    pub fn new(settings: &DataHubSettings) -> Result<Self> {
        Ok(Self {
            http: Http::new(settings)?,
            actor: OnceCell::new(),
            mcp: Mcp::new(settings),
        })
    }

    /// The server's URL without any credentials in it.
    pub fn address(&self) -> String {
        self.http.address()
    }

    /// Some entities of a kind, in one request however many there are.
    pub async fn first_page(&self, kind: Kind) -> Result<Vec<Urn>> {
        index::first_page(&self.http, kind).await
    }
}

#[async_trait]
impl Catalog for DataHub {
    async fn server(&self) -> Result<Server> {
        let config: Value = self.http.get("/config", &[]).await?;
        let server = Server {
            version: config["versions"]["acryldata/datahub"]["version"]
                .as_str()
                .map(|version| self.http.safe(version)),
            clock: self.http.last_date(),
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
            match self
                .http
                .graphql::<Me>(me::Variables, Delivery::Repeatable)
                .await
            {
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

    async fn column_history(&self, dataset: &Urn) -> Result<HashMap<String, Timestamp>> {
        timeline::column_history(&self.http, dataset).await
    }

    async fn aspects(&self, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>> {
        aspects::read(&self.http, urns, names).await
    }

    async fn producers(&self, urns: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        let Some(mcp) = &self.mcp else {
            return index::producers(&self.http, urns).await;
        };
        let mut answers = mcp.upstreams(urns).await;
        let rest: Vec<_> = urns
            .iter()
            .filter(|urn| !answers.contains_key(urn))
            .cloned()
            .collect();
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
        index::active_incidents(&self.http).await
    }

    async fn incidents_on(&self, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        index::incidents_on(&self.http, datasets).await
    }

    async fn write(
        &self,
        urn: &Urn,
        aspect: &str,
        value: &Value,
        version: Option<&str>,
    ) -> Result<()> {
        self.write_all(
            aspect,
            &[Replacement {
                urn,
                value: value.clone(),
                version,
            }],
        )
        .await
    }

    async fn write_all(&self, aspect: &str, writes: &[Replacement<'_>]) -> Result<()> {
        aspects::write(&self.http, aspect, writes).await
    }

    async fn raise_incident(&self, incident: &Incident) -> Result<Urn> {
        let mut input = incident_input(incident);
        input["type"] = json!(incident.kind);
        input["startedAt"] = json!(incident.started.as_millisecond());
        let data = self
            .http
            .graphql::<RaiseIncident>(variables(json!({"input": input}))?, Delivery::AtMostOnce)
            .await?;
        data.raise_incident.map(Urn::new).ok_or_else(no_data)
    }

    async fn update_incident(&self, incident: &Incident) -> Result<()> {
        let variables = variables(json!({"urn": incident.urn, "input": incident_input(incident)}))?;
        self.http
            .graphql::<UpdateIncident>(variables, Delivery::Repeatable)
            .await
            .map(drop)
    }

    async fn define_tag(&self, tag: &Urn, description: &str) -> Result<()> {
        if !self
            .aspects(std::slice::from_ref(tag), &[&key_aspect(tag)])
            .await?
            .is_empty()
        {
            return Ok(());
        }
        let variables = create_tag::Variables {
            name: tag.name().into(),
            description: description.to_owned(),
        };
        match self
            .http
            .graphql::<CreateTag>(variables, Delivery::Repeatable)
            .await
        {
            Err(error) if !error.to_string().contains("already exists") => Err(error),
            _ => Ok(()),
        }
    }

    async fn define_assertion(&self, assertion: &Assertion) -> Result<()> {
        let variables = variables(json!({"urn": assertion.urn, "input": assertion.input()}))?;
        (self
            .http
            .graphql::<UpsertAssertion>(variables, Delivery::Repeatable)
            .await)
            .map(drop)
    }

    async fn report_assertion(&self, urn: &Urn, result: &AssertionResult) -> Result<()> {
        let variables = variables(json!({"urn": urn, "result": result.input()}))?;
        (self
            .http
            .graphql::<ReportAssertion>(variables, Delivery::Repeatable)
            .await)
            .map(drop)
    }

    async fn set_tag(&self, entity: &Urn, tag: &Urn, present: bool) -> Result<()> {
        let entity = entity.to_string();
        let tag = tag.to_string();
        match present {
            true => self
                .http
                .graphql::<AddTag>(add_tag::Variables { entity, tag }, Delivery::Repeatable)
                .await
                .map(drop),
            false => self
                .http
                .graphql::<RemoveTag>(remove_tag::Variables { entity, tag }, Delivery::Repeatable)
                .await
                .map(drop),
        }
    }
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
