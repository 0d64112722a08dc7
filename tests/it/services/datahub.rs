//! What DataHub's resolvers and controllers do and the stand-in does not.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::{MockServer, Request, ResponseTemplate};

use super::{probe, serve};
use crate::support::{
    Run, Sandbox, assert_contains,
    background::{Background, eventually},
    block_on,
};

const MODEL: &str = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)";
const MART: &str = "urn:li:dataset:(urn:li:dataPlatform:hive,mart,PROD)";
const SOURCE: &str = "urn:li:dataset:(urn:li:dataPlatform:hive,source,PROD)";
const JOB: &str = "urn:li:dataJob:(urn:li:dataFlow:(airflow,daily,PROD),load)";

/// A server without the event API. A model is trained on a mart, which 104 runs and then a job write.
#[derive(Clone, Default)]
struct Gms {
    denied: &'static [&'static str],
    unstated: &'static [&'static str],
    denies_incident_entities: bool,
    /// Its list of models goes round in a circle, as that of datasets always does.
    has_broken_search: bool,
}

impl Gms {
    fn run(self, arguments: &[&str]) -> (Run, MockServer) {
        let server = serve(move |request: &Request| self.answer(request));
        let mut sandbox = Sandbox::new();
        (
            sandbox
                .env("DATAHUB_GMS_URL", server.uri())
                .run(&[arguments, &["--format", "json"]].concat()),
            server,
        )
    }

    fn answer(&self, request: &Request) -> ResponseTemplate {
        let body: Value = request.body_json().unwrap_or_default();
        let answer = match request.url.path() {
            "/config" => json!({"versions": {"acryldata/datahub": {"version": "v1.0.0"}}}),
            "/api/graphql" => {
                json!({"data": self.graphql(body["operationName"].as_str().unwrap(), &body["variables"])})
            }
            "/openapi/v3/entity/scroll" => json!({"entities": []}),
            "/openapi/v3/entity/incident" => {
                return ResponseTemplate::new(if self.denies_incident_entities {
                    403
                } else {
                    412
                });
            }
            path if path.ends_with("/batchGet") => body
                .as_array()
                .unwrap()
                .iter()
                .filter_map(aspects)
                .collect(),
            _ => return ResponseTemplate::new(404),
        };
        ResponseTemplate::new(200).set_body_json(answer)
    }

    fn graphql(&self, operation: &str, variables: &Value) -> Value {
        let entity = |urn: &Value| {
            let kind = if urn == MODEL { "MLModel" } else { "Dataset" };
            let flags = [
                "canEditTags",
                "canEditIncidents",
                "canViewDatasetProfile",
                "canViewDatasetOperations",
            ];
            let flag = |name: &str| {
                json!((!self.unstated.contains(&name)).then(|| !self.denied.contains(&name)))
            };
            let privileges: serde_json::Map<_, _> = flags
                .into_iter()
                .map(|name| (name.into(), flag(name)))
                .collect();
            json!({"__typename": kind, "urn": urn, "privileges": privileges, "relationships": producers(urn, variables)})
        };
        match operation {
            "Me" => json!({"me": {"corpUser": {"urn": "urn:li:corpuser:dataforge"}}}),
            "ListEntities" => {
                let (urn, next) = match variables["kinds"][0].as_str() {
                    Some("MLMODEL") => (MODEL, self.has_broken_search.then_some("again")),
                    _ => (MART, Some("more")),
                };
                json!({"scrollAcrossEntities": {"nextScrollId": next, "searchResults": [{"entity": entity(&json!(urn))}]}})
            }
            _ => {
                json!({"entities": variables["urns"].as_array().unwrap().iter().map(entity).collect::<Value>()})
            }
        }
    }
}

/// The resolver drops the page's deleted entities, here the first ten, and takes those off the total.
fn producers(urn: &Value, variables: &Value) -> Value {
    let all = if urn == MART { 105 } else { 0 };
    let [start, count] = ["start", "count"].map(|name| variables[name].as_u64().unwrap_or(0));
    let (deleted, live): (Vec<_>, Vec<_>) =
        (start..all.min(start + count)).partition(|number| *number < 10);
    let edge = |number: u64| match number {
        104 => json!({"entity": {"__typename": "DataJob", "urn": JOB}}),
        _ => {
            json!({"entity": {"__typename": "DataProcessInstance", "urn": format!("urn:li:dataProcessInstance:{number}")}})
        }
    };
    json!({"total": all - deleted.len() as u64, "relationships": live.into_iter().map(edge).collect::<Value>()})
}

fn aspects(asked: &Value) -> Option<Value> {
    let mut held = match asked["urn"].as_str()? {
        MODEL => {
            json!({"mlModelKey": {}, "mlModelTrainingData": {"trainingData": [{"dataset": MART}]}})
        }
        MART | SOURCE => json!({"datasetKey": {}, "datasetProperties": {}}),
        JOB => {
            json!({"dataJobKey": {}, "dataJobInputOutput": {"inputDatasets": [SOURCE], "outputDatasets": [MART]}})
        }
        _ => return None,
    };
    held.as_object_mut()?
        .values_mut()
        .for_each(|value| *value = json!({"value": value.take()}));
    held["urn"] = asked["urn"].clone();
    Some(held)
}

#[test]
fn a_job_behind_a_page_with_deleted_runs_is_followed() {
    let (scan, _) = Gms::default().run(&["scan", "--dry-run"]);
    assert_eq!(scan.json()["models"][0]["inputs"], json!([MART, SOURCE]));
}

#[test]
fn a_search_that_repeats_itself_is_not_taken_for_the_whole_list() {
    let (scan, _) = Gms {
        has_broken_search: true,
        ..Gms::default()
    }
    .run(&["scan", "--dry-run"]);
    assert_contains(&scan.exits(2).stderr, "keeps returning the same pages");
}

#[test]
fn health_names_each_privilege_that_is_needed_and_denied() {
    let health = |gms: Gms| gms.run(&["health"]).0;
    let denied = health(Gms {
        denied: &["canViewDatasetProfile", "canEditTags"],
        ..Gms::default()
    });
    assert_eq!(
        probe(&denied, "dataset privileges"),
        "failing: VIEW_DATASET_PROFILE denied on mart"
    );
    assert_eq!(
        probe(&denied, "mlModel privileges"),
        "failing: EDIT_ENTITY_TAGS denied on churn"
    );

    let direct = Gms {
        denied: &["canEditIncidents"],
        ..Gms::default()
    };
    assert_eq!(
        probe(&health(direct.clone()).exits(0), "dataset privileges"),
        "ok: all held on mart"
    );
    let neither = health(Gms {
        denies_incident_entities: true,
        ..direct
    });
    assert_eq!(
        probe(&neither, "dataset privileges"),
        "failing: EDIT_ENTITY_INCIDENTS denied on mart"
    );

    let silent = health(Gms {
        unstated: &["canViewDatasetOperations"],
        ..Gms::default()
    });
    assert_contains(&probe(&silent, "dataset privileges"), "unknown: ");
}

#[test]
fn health_reads_one_page_of_datasets_and_knows_a_server_without_events() {
    let (health, server) = Gms::default().run(&["health"]);
    assert_contains(&probe(&health, "change events"), "no event API");
    let requests = block_on(server.received_requests()).unwrap();
    assert_eq!(
        requests
            .iter()
            .filter(|it| String::from_utf8_lossy(&it.body).contains("\"DATASET\""))
            .count(),
        1
    );
}

#[test]
fn a_burst_of_events_too_large_for_one_reply_does_not_stop_the_stream() {
    let asks = |request: &Request, part: &str| {
        request
            .url
            .query()
            .is_some_and(|query| query.contains(part))
    };
    let server = serve(move |request: &Request| {
        let page = |page: Value| {
            ResponseTemplate::new(200)
                .set_body_json(page)
                .set_delay(Duration::from_millis(50))
        };
        match request.url.path() {
            "/openapi/v1/events/poll" if asks(request, "offsetId=before") => {
                match asks(request, "limit=1&") {
                    true => page(json!({"offsetId": "after", "events": [{"value": "{}"}]})),
                    false => ResponseTemplate::new(200).set_body_bytes(vec![b' '; 65 << 20]),
                }
            }
            "/openapi/v1/events/poll" => {
                page(json!({"offsetId": if asks(request, "after") { "after" } else { "before" }}))
            }
            _ => Gms::default().answer(request),
        }
    });
    let mut sandbox = Sandbox::new();
    sandbox.env("DATAHUB_GMS_URL", server.uri());
    let _watch =
        Background::start(sandbox.command(&["watch", "--dry-run", "--listen", "127.0.0.1:0"]));
    eventually("the next offset", || {
        block_on(server.received_requests())
            .unwrap()
            .iter()
            .any(|it| asks(it, "after"))
    });
}
