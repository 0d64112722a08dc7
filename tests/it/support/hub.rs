//! As much of DataHub as a pass uses, in memory, for tests that need a server and no service.
//!
//! Its index of incidents shows nothing new until `POST /_double/flush`, like the stand-in's under
//! `--index-lag`. It validates nothing: the stand-in does.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Bytes,
    http::{StatusCode, Uri},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::block_on;

/// A server on loopback, until it is dropped.
pub struct Listening {
    pub url: String,
    _task: JoinSet<()>,
}

pub fn listen(router: Router) -> Listening {
    block_on(async {
        let (listener, mut task) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            JoinSet::new(),
        );
        let url = format!("http://{}", listener.local_addr().unwrap());
        task.spawn(async { axum::serve(listener, router).await.unwrap() });
        Listening { url, _task: task }
    })
}

pub fn start() -> Listening {
    let hub = Arc::new(Mutex::new(Hub::default()));
    listen(
        Router::new().fallback(move |uri: Uri, body: Bytes| async move {
            match hub.lock().unwrap().answer(
                uri.path(),
                serde_json::from_slice(&body).unwrap_or_default(),
            ) {
                Ok(reply) => (StatusCode::OK, Json(reply)),
                Err(status) => (status, Json(json!({}))),
            }
        }),
    )
}

#[derive(Default)]
struct Hub {
    /// Each entity's aspects, each with its `value` and `systemMetadata`.
    entities: BTreeMap<String, BTreeMap<String, Value>>,
    indexed_incidents: BTreeMap<String, Value>,
    /// Each with its assertion under `about`.
    assertion_results: Vec<Value>,
    /// Of each whole table, oldest first.
    profiles: BTreeMap<String, Vec<Value>>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Hub {
    fn answer(&mut self, path: &str, body: Value) -> Result<Value, StatusCode> {
        Ok(match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            ["config"] => json!({"versions": {"acryldata/datahub": {"version": "v1.7.0"}}}),
            ["_double", "flush"] => {
                let info = |urn: &String| (urn.clone(), self.value(urn, "incidentInfo").clone());
                self.indexed_incidents = self.all("incident").map(info).collect();
                json!({})
            }
            ["_double", "take_assertion_results"] => {
                std::mem::take(&mut self.assertion_results).into()
            }
            ["api", "graphql"] => {
                json!({"data": self.graphql(text(&body["operationName"]), &body["variables"])?})
            }
            ["openapi", "v3", "entity", "scroll"] => {
                let is_active = |urn| {
                    self.indexed_incidents
                        .get(urn)
                        .is_some_and(|it| it["status"]["state"] == "ACTIVE")
                };
                let found = self
                    .all("incident")
                    .filter(|urn| body["filter"].is_null() || is_active(*urn));
                json!({"entities": found.map(|urn| json!({"urn": urn})).collect::<Vec<_>>()})
            }
            ["openapi", "v3", "entity", _, "batchGet"] => {
                items(&body).iter().filter_map(|it| self.read(it)).collect()
            }
            ["openapi", "v3", "entity", _] => {
                items(&body)
                    .iter()
                    .try_for_each(|entity| self.write(entity))?;
                json!([])
            }
            ["openapi", "v3", "entity", _, urn, aspect] => {
                json!({"value": self.value(&percent_decode_str(urn).decode_utf8_lossy(), aspect)})
            }
            _ => return Err(StatusCode::FORBIDDEN),
        })
    }

    fn all(&self, entity_type: &str) -> impl Iterator<Item = &String> {
        let prefix = format!("urn:li:{entity_type}:");
        self.entities
            .keys()
            .filter(move |urn| urn.starts_with(&prefix))
    }

    fn value(&self, urn: &str, aspect: &str) -> &Value {
        self.entities
            .get(urn)
            .and_then(|it| it.get(aspect))
            .map_or(&Value::Null, |it| &it["value"])
    }

    fn read(&self, wanted: &Value) -> Option<Value> {
        let aspects = self.entities.get(text(&wanted["urn"]))?;
        let found = wanted.as_object()?.keys().filter_map(|name| match &**name {
            "urn" => Some((name, wanted["urn"].clone())),
            _ if name.ends_with("Key") => Some((name, json!({"value": {}}))),
            _ => Some((name, aspects.get(name)?.clone())),
        });
        Some(found.collect())
    }

    fn write(&mut self, entity: &Value) -> Result<(), StatusCode> {
        if let Some(profile) = entity.get("datasetProfile") {
            let profiles = self.profiles.entry(text(&entity["urn"]).to_owned());
            profiles.or_default().push(profile["value"].clone());
            return Ok(());
        }
        let aspects = self
            .entities
            .entry(text(&entity["urn"]).to_owned())
            .or_default();
        for (name, sent) in entity
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| *name != "urn")
        {
            let version = aspects
                .get(name)
                .map_or("-1", |it| text(&it["systemMetadata"]["version"]));
            if sent["headers"]["If-Version-Match"]
                .as_str()
                .is_some_and(|expected| expected != version)
            {
                return Err(StatusCode::PRECONDITION_FAILED);
            }
            let version = (version.parse::<i64>().unwrap().max(0) + 1).to_string();
            let metadata =
                json!({"version": version, "lastObserved": sent["systemMetadata"]["lastObserved"]});
            aspects.insert(
                name.clone(),
                json!({"value": sent["value"], "systemMetadata": metadata}),
            );
        }
        Ok(())
    }

    fn graphql(&mut self, operation: &str, variables: &Value) -> Result<Value, StatusCode> {
        let entity = |kind: &str, urn: &String| json!({"entity": {"__typename": kind, "urn": urn}});
        let each = |field: &str, answer: &dyn Fn(&Value) -> Value| {
            let one = |urn: &Value| {
                let kind = if text(urn).starts_with("urn:li:dataset:") {
                    "Dataset"
                } else {
                    "MLModel"
                };
                json!({"__typename": kind, "urn": urn, field: answer(urn)})
            };
            json!({"entities": items(&variables["urns"]).iter().map(one).collect::<Vec<_>>()})
        };
        let profiles = |limit: u64| {
            each("datasetProfiles", &|urn| {
                let newest_first = self.profiles.get(text(urn)).into_iter().flatten().rev();
                newest_first.take(limit as usize).cloned().collect()
            })
        };
        Ok(match operation {
            "Me" => json!({"me": {"corpUser": {"urn": "urn:li:corpuser:dataforge"}}}),
            "ListEntities" => {
                let models = self
                    .all("mlModel")
                    .filter(|_| variables["kinds"] == json!(["MLMODEL"]));
                let hits: Vec<_> = models.map(|urn| entity("MLModel", urn)).collect();
                json!({"scrollAcrossEntities": {"searchResults": hits}})
            }
            "Producers" => {
                let outputs =
                    |job: &str| items(&self.value(job, "dataJobInputOutput")["outputDatasets"]);
                let jobs: Vec<_> = self.all("dataJob").map(|job| (job, outputs(job))).collect();
                each("relationships", &|urn| {
                    let writers = jobs.iter().filter(|(_, outputs)| outputs.contains(urn));
                    let edges: Vec<_> = writers.map(|(job, _)| entity("DataJob", job)).collect();
                    json!({"total": edges.len(), "relationships": edges})
                })
            }
            "DatasetActivity" => profiles(1),
            "DatasetProfiles" => profiles(variables["limit"].as_u64().unwrap()),
            "DatasetIncidents" => each("incidents", &|urn| {
                let found = self
                    .indexed_incidents
                    .iter()
                    .filter(|(_, info)| items(&info["entities"]).contains(urn));
                json!({"incidents": found.map(|(urn, _)| json!({"urn": urn})).collect::<Vec<_>>()})
            }),
            "CreateTag" => {
                self.entities
                    .entry(format!("urn:li:tag:{}", text(&variables["name"])))
                    .or_default();
                json!({"createTag": ""})
            }
            "UpsertAssertion" => {
                self.write(&json!({"urn": variables["urn"], "assertionInfo": {"value": variables["input"]}}))?;
                json!({"upsertCustomAssertion": {"urn": variables["urn"]}})
            }
            "ReportAssertion" => {
                let mut result = variables["result"].clone();
                result["about"] = self.value(text(&variables["urn"]), "assertionInfo").clone();
                self.assertion_results.push(result);
                json!({"reportAssertionResult": true})
            }
            "AddTag" | "RemoveTag" => {
                let tags = Vec::from_iter(
                    (operation == "AddTag").then(|| json!({"tag": variables["tag"]})),
                );
                self.write(
                    &json!({"urn": variables["entity"], "globalTags": {"value": {"tags": tags}}}),
                )?;
                json!({"addTag": true, "removeTag": true})
            }
            _ => return Err(StatusCode::FORBIDDEN),
        })
    }
}
