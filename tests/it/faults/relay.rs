//! Stands between the binary and a test's catalog, to count what passes and to disrupt it.
//! It also receives the webhooks.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    hub::{Listening, listen},
    world::World,
};

pub struct Relay {
    wire: Arc<Mutex<Wire>>,
    server: Listening,
}

#[derive(Default)]
pub struct Wire {
    pub disruption: Disruption,
    pub requests: usize,
    /// The body of each write that was sent, and the incidents among them.
    pub writes: Vec<String>,
    pub incidents: BTreeSet<String>,
    pub webhooks: Vec<Value>,
}

#[derive(Default)]
pub struct Disruption {
    /// Each write is applied, and the reply to its first attempt is cut off.
    pub loses_replies: bool,
    /// Every third request is first answered with 503 or 429.
    pub is_flaky: bool,
    /// Reading aspects is refused for a request that holds any of these texts.
    pub unreadable: Vec<String>,
    /// The same for writes.
    pub unwritable: Vec<String>,
    /// The index fails to give these datasets' operations.
    pub unindexed: Vec<String>,
    /// A person's edit of each of these incidents lands just before the first write to it.
    pub racing: BTreeMap<String, Value>,
    /// Requests whose path and body hold the text get no end of a reply.
    pub stall: Option<(&'static str, Stall)>,
    /// The time that replies are dated, in place of the real one.
    pub clock: Option<Timestamp>,
    pub tried: HashSet<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum Stall {
    Silent,
    /// A byte of the body every tenth of a second.
    Drip,
}

impl Relay {
    pub fn before(world: &mut World) -> Self {
        let (wire, catalog) = (Arc::<Mutex<Wire>>::default(), world.server().url.clone());
        let link = Arc::new(Link {
            wire: wire.clone(),
            catalog,
            client: reqwest::Client::new(),
        });
        let server = listen(Router::new().fallback(move |method, uri, body| async move {
            let mut response = link.answer(method, uri, body).await;
            if let Some(time) = link.wire().disruption.clock {
                let date = time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
                response
                    .headers_mut()
                    .insert(header::DATE, date.parse().unwrap());
            }
            response
        }));
        world
            .sandbox
            .env("DATAHUB_GMS_URL", &server.url)
            .env("DATAFORGE_WEBHOOK_SECRET", "signing-key");
        world
            .sandbox
            .env("DATAFORGE_WEBHOOK_URL", format!("{}/hook", server.url));
        Self { wire, server }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    pub fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap()
    }
}

struct Link {
    wire: Arc<Mutex<Wire>>,
    catalog: String,
    client: reqwest::Client,
}

/// What is to happen to a request that gets through.
struct Fate {
    race: Option<Value>,
    is_reply_lost: bool,
}

impl Link {
    fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().unwrap()
    }

    async fn answer(&self, method: Method, uri: Uri, body: Bytes) -> Response {
        let body = String::from_utf8(body.into()).unwrap();
        let stall = self
            .wire()
            .disruption
            .stall
            .filter(|(text, _)| format!("{uri} {body}").contains(text));
        let fate = self.wire().admit(uri.path(), &body, stall.is_some());
        match stall {
            Some((_, Stall::Silent)) => return std::future::pending().await,
            Some((_, Stall::Drip)) => {
                let drops =
                    stream::repeat(()).then(|()| tokio::time::sleep(Duration::from_millis(100)));
                return Body::from_stream(drops.map(|()| io::Result::Ok(" "))).into_response();
            }
            None => {}
        }
        let fate = match fate {
            Ok(fate) => fate,
            Err(status) => return (status, [(header::RETRY_AFTER, "0")], "{}").into_response(),
        };
        if let Some(edit) = fate.race {
            self.send(Method::POST, &uri, edit.to_string()).await;
        }
        let is_activity = body.contains("DatasetActivity");
        let (status, mut reply) = match uri.path() {
            "/hook" => (StatusCode::OK, String::new()),
            _ => self.send(method, &uri, body).await,
        };
        if fate.is_reply_lost {
            return Body::from_stream(stream::iter([Err::<Bytes, _>(io::Error::other("lost"))]))
                .into_response();
        }
        if is_activity {
            reply = with_errors(&reply, &self.wire().disruption.unindexed);
        }
        (status, reply).into_response()
    }

    async fn send(&self, method: Method, uri: &Uri, body: String) -> (StatusCode, String) {
        let request = self
            .client
            .request(method, format!("{}{uri}", self.catalog));
        let reply = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(body)
            .send()
            .await
            .unwrap();
        (reply.status(), reply.text().await.unwrap())
    }
}

impl Wire {
    fn admit(&mut self, path: &str, body: &str, is_stalled: bool) -> Result<Fate, StatusCode> {
        self.requests += 1;
        let (disruption, is_incident) =
            (&mut self.disruption, path == "/openapi/v3/entity/incident");
        let is_write = is_incident || body.contains("mutation ");
        let holds_any = |texts: &[String]| texts.iter().any(|text| body.contains(text));
        if disruption.is_flaky
            && self.requests.is_multiple_of(3)
            && disruption.tried.insert(format!("{path} {body}"))
        {
            let is_even = self.requests.is_multiple_of(2);
            return Err(if is_even {
                StatusCode::SERVICE_UNAVAILABLE
            } else {
                StatusCode::TOO_MANY_REQUESTS
            });
        }
        if path.ends_with("batchGet") && holds_any(&disruption.unreadable) {
            return Err(StatusCode::FORBIDDEN);
        }
        self.writes.extend(is_write.then(|| body.to_owned()));
        if is_stalled || (is_write && holds_any(&disruption.unwritable)) {
            return Err(StatusCode::BAD_REQUEST);
        }
        let mut race = None;
        if is_incident {
            let urn = serde_json::from_str::<Value>(body).unwrap()[0]["urn"]
                .as_str()
                .unwrap()
                .to_owned();
            race = disruption.racing.remove(&urn);
            self.incidents.insert(urn);
        } else if path == "/hook" {
            self.webhooks.push(serde_json::from_str(body).unwrap());
        }
        let is_reply_lost =
            disruption.loses_replies && is_write && disruption.tried.insert(body.to_owned());
        Ok(Fate {
            race,
            is_reply_lost,
        })
    }
}

fn with_errors(reply: &str, datasets: &[String]) -> String {
    let mut reply: Value = serde_json::from_str(reply).unwrap();
    let entities = reply["data"]["entities"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate();
    let failed = entities.filter(|(_, entity)| datasets.iter().any(|urn| entity["urn"] == **urn));
    let error = |(index, _)| json!({"message": "the index timed out", "path": ["entities", index, "operations"]});
    let errors: Vec<_> = failed.map(error).collect();
    if !errors.is_empty() {
        reply["errors"] = errors.into();
    }
    reply.to_string()
}
