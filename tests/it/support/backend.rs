//! Where a test's catalog lives. It is read and written here without any of dataforge's own code.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{Connection, Row, SqliteConnection};

use super::{Sandbox, block_on, hub};

/// A whole pass sees every model, so tests take turns on a shared server.
static SHARED_SERVER: Mutex<()> = Mutex::new(());

pub enum Backend {
    Files { records: Vec<Value>, state: PathBuf },
    Server(Server),
}

pub struct Server {
    pub url: String,
    pub token: Option<String>,
    client: reqwest::Client,
    written: BTreeSet<String>,
    process: Option<Child>,
    hub: Option<hub::Listening>,
    /// The index of the server in this process is brought up to date before each command.
    pub flushes_index: bool,
    _turn: Option<MutexGuard<'static, ()>>,
}

fn entity_type(urn: &str) -> &str {
    urn.split(':').nth(2).unwrap()
}

fn entity_path(urn: &str) -> String {
    format!(
        "/openapi/v3/entity/{}/{}",
        entity_type(urn),
        utf8_percent_encode(urn, NON_ALPHANUMERIC)
    )
}

impl Server {
    /// The throwaway server that `DATAFORGE_TEST_GMS_URL` names.
    pub fn shared() -> Option<Self> {
        let mut server = Self::at(std::env::var("DATAFORGE_TEST_GMS_URL").ok()?, None);
        server._turn = Some(
            SHARED_SERVER
                .lock()
                .unwrap_or_else(|failed_test| failed_test.into_inner()),
        );
        server.token = std::env::var("DATAFORGE_TEST_GMS_TOKEN").ok();
        Some(server)
    }

    /// A stand-in of the test's own, started by the program that `DATAFORGE_TEST_DOUBLE` names.
    pub fn double(sandbox: &Sandbox, options: &[&str]) -> Self {
        let program = std::env::var("DATAFORGE_TEST_DOUBLE")
            .expect("DATAFORGE_TEST_DOUBLE names the stand-in's `run`");
        let port_file = sandbox.path("double.port");
        let mut command = Command::new(program);
        command
            .args(["--port", "0", "--port-file"])
            .arg(&port_file)
            .args(options)
            .stderr(Stdio::null());
        let mut server = Self::at(String::new(), Some(command.spawn().unwrap()));
        let start = Instant::now();
        while !port_file.exists() {
            assert!(
                start.elapsed() < Duration::from_secs(300),
                "the stand-in did not start"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        server.url = format!(
            "http://127.0.0.1:{}",
            std::fs::read_to_string(port_file).unwrap().trim()
        );
        server.token = options
            .iter()
            .skip_while(|option| **option != "--token")
            .nth(1)
            .map(ToString::to_string);
        server
    }

    pub fn hub() -> Self {
        let hub = hub::start();
        let mut server = Self::at(hub.url.clone(), None);
        server.hub = Some(hub);
        server
    }

    fn at(url: String, process: Option<Child>) -> Self {
        Self {
            url,
            token: None,
            client: reqwest::Client::new(),
            written: BTreeSet::new(),
            process,
            hub: None,
            flushes_index: false,
            _turn: None,
        }
    }

    pub fn connect(&self, sandbox: &mut Sandbox) {
        let token = self.token.as_deref().unwrap_or_default();
        sandbox
            .env("DATAHUB_GMS_URL", &self.url)
            .env("DATAHUB_GMS_TOKEN", token);
    }

    /// Null for a 404 or an empty body.
    pub fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Value {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let request = self.token.iter().fold(
            body.into_iter().fold(request, |it, body| it.json(body)),
            |it, token| it.bearer_auth(token),
        );
        block_on(async {
            let response = request.send().await.unwrap();
            let (status, text) = (response.status(), response.text().await.unwrap());
            assert!(
                status.is_success() || status == 404,
                "{path}: {status} {text}"
            );
            serde_json::from_str(&text).unwrap_or_default()
        })
    }

    pub fn graphql(&self, query: &str, variables: Value) -> Value {
        let mut reply = self.call(
            Method::POST,
            "/api/graphql",
            Some(&json!({"query": query, "variables": variables})),
        );
        assert!(reply["errors"].is_null(), "{reply}");
        reply["data"].take()
    }

    /// Calls one of the stand-in's control routes.
    pub fn control(&self, method: Method, route: &str, body: Option<Value>) -> Value {
        self.call(method, &format!("/_double/{route}"), body.as_ref())
    }

    fn incident_urns(&self) -> Vec<String> {
        let body = json!({"entities": ["incident"], "aspects": ["incidentKey"]});
        let page = self.call(
            Method::POST,
            "/openapi/v3/entity/scroll?count=1000",
            Some(&body),
        );
        page["entities"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entity| entity["urn"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Waits for the server's indexes to catch up, where `DATAFORGE_TEST_SETTLE_SECONDS` says they lag.
    pub fn settle(&self) {
        if self.flushes_index {
            self.control(Method::POST, "flush", None);
        }
        let seconds = std::env::var("DATAFORGE_TEST_SETTLE_SECONDS")
            .map_or(0.0, |seconds| seconds.parse().unwrap());
        std::thread::sleep(Duration::from_secs_f64(seconds));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        } else if self.hub.is_none() {
            for urn in self.incident_urns().iter().chain(&self.written) {
                self.call(Method::DELETE, &entity_path(urn), None);
            }
        }
    }
}

impl Backend {
    /// Writes an aspect as ingestion would.
    pub fn ingest(&mut self, urn: &str, aspect: &str, value: Value, metadata: Value) {
        match self {
            Self::Files { records, .. } => records.push(json!({
                "entityType": entity_type(urn), "entityUrn": urn, "changeType": "UPSERT", "aspectName": aspect,
                "aspect": {"json": value}, "systemMetadata": metadata,
            })),
            Self::Server(server) => {
                let body = json!([{"urn": urn, aspect: {"value": value, "systemMetadata": metadata}}]);
                server.call(Method::POST, &format!("/openapi/v3/entity/{}?async=false", entity_type(urn)), Some(&body));
                server.written.insert(urn.to_owned());
            }
        }
    }

    /// Overwrites an aspect that dataforge wrote, as a person in DataHub would.
    pub fn overwrite(&mut self, urn: &str, aspect: &str, value: Value) {
        let Self::Files { state, .. } = &*self else {
            return self.ingest(urn, aspect, value, json!({}));
        };
        let mut written = writes_in(state).remove(urn).unwrap();
        written["aspects"][aspect] =
            json!([written["aspects"][aspect][0].as_u64().unwrap() + 1, value]);
        let update =
            sqlx::query("UPDATE records SET body = $1 WHERE kind = 'catalog_write' AND id = $2");
        block_on(async {
            update
                .bind(written.to_string())
                .bind(urn)
                .execute(&mut connect(state).await)
                .await
                .unwrap()
        });
    }

    pub fn delete(&mut self, urn: &str) {
        match self {
            Self::Files { records, .. } => records.retain(|record| record["entityUrn"] != urn),
            Self::Server(server) => drop(server.call(Method::DELETE, &entity_path(urn), None)),
        }
    }

    /// The value that the catalog holds now, or null.
    pub fn aspect(&self, urn: &str, aspect: &str) -> Value {
        match self {
            Self::Server(server) => {
                server.call(Method::GET, &format!("{}/{aspect}", entity_path(urn)), None)["value"]
                    .take()
            }
            Self::Files { records, state } => {
                let written = writes_in(state)
                    .remove(urn)
                    .map(|it| it["aspects"][aspect][1].clone())
                    .filter(|it| !it.is_null());
                let ingested = records
                    .iter()
                    .rfind(|record| record["entityUrn"] == urn && record["aspectName"] == aspect);
                written
                    .or(ingested.map(|record| record["aspect"]["json"].clone()))
                    .unwrap_or_default()
            }
        }
    }

    pub fn tags(&self, urn: &str) -> BTreeSet<String> {
        let aspect = self.aspect(urn, "globalTags");
        let mut tags: BTreeSet<_> = aspect["tags"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["tag"].as_str().unwrap().to_owned())
            .collect();
        if let Self::Files { state, .. } = self
            && let Some(written) = writes_in(state).get(urn)
        {
            for (tag, present) in written["tags"].as_object().unwrap() {
                if present == true {
                    tags.insert(tag.clone())
                } else {
                    tags.remove(tag)
                };
            }
        }
        tags
    }

    /// Every incident's URN and `incidentInfo`.
    pub fn incidents(&self) -> BTreeMap<String, Value> {
        let urns = match self {
            Self::Server(server) => {
                server.settle();
                server.incident_urns()
            }
            Self::Files { state, .. } => writes_in(state)
                .into_keys()
                .filter(|urn| entity_type(urn) == "incident")
                .collect(),
        };
        urns.into_iter()
            .map(|urn| (urn.clone(), self.aspect(&urn, "incidentInfo")))
            .collect()
    }

    /// For files, the state also holds what a server would, and that part stays.
    pub fn lose_state(&self, sandbox: &Sandbox) {
        match self {
            Self::Server(_) => std::fs::remove_dir_all(sandbox.path(".dataforge")).unwrap(),
            Self::Files { state, .. } => block_on(async {
                sqlx::query("DELETE FROM records WHERE kind <> 'catalog_write'")
                    .execute(&mut connect(state).await)
                    .await
                    .unwrap();
            }),
        }
    }
}

async fn connect(state: &std::path::Path) -> SqliteConnection {
    SqliteConnection::connect(&format!("sqlite:{}", state.display()))
        .await
        .unwrap()
}

fn writes_in(state: &std::path::Path) -> BTreeMap<String, Value> {
    if !state.exists() {
        return BTreeMap::new();
    }
    let query = sqlx::query("SELECT id, body FROM records WHERE kind = 'catalog_write'");
    let rows = block_on(async { query.fetch_all(&mut connect(state).await).await.unwrap() });
    rows.iter()
        .map(|row| (row.get(0), serde_json::from_str(row.get(1)).unwrap()))
        .collect()
}
