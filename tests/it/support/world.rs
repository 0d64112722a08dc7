//! A catalog, a simulated clock and the binary, for writing a fault's life as a timeline.
//!
//! The catalog is a metadata file, or the server that `DATAFORGE_TEST_GMS_URL` names.

use std::{collections::BTreeSet, process::Command};

use dataforge::{
    app::App,
    config::{Flags, Settings},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    Run, Sandbox,
    backend::{Backend, Server},
};

/// A Monday.
const START: &str = "2026-03-02T12:00:00Z";
pub const AT_RISK: &str = "urn:li:tag:dataforge-at-risk";
pub const COLUMNS: &[(&str, &str)] = &[
    ("id", "BIGINT"),
    ("amount", "DOUBLE"),
    ("country", "VARCHAR"),
];

pub struct World {
    pub catalog: Backend,
    pub sandbox: Sandbox,
    pub now: Timestamp,
    /// Keeps a test clear of the time series that earlier ones left on a shared server.
    prefix: String,
}

/// One incident, as the catalog holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub urn: String,
    pub info: Value,
}

pub fn stamp() -> Value {
    json!({"time": 0, "actor": "urn:li:corpuser:ingestion"})
}

impl World {
    pub fn new() -> Self {
        match Server::shared() {
            Some(server) => Self {
                prefix: format!("t{}.", rand::random::<u32>()),
                ..Self::on(Sandbox::new(), Some(server))
            },
            None => Self::on_files(),
        }
    }

    pub fn on_files() -> Self {
        Self::on(Sandbox::new(), None)
    }

    /// On a server in this process, which knows only what a pass asks.
    pub fn on_hub() -> Self {
        Self::on(Sandbox::new(), Some(Server::hub()))
    }

    /// For a test in which two states must meet in one catalog.
    pub fn on_server() -> Self {
        let world = Self::new();
        match world.catalog {
            Backend::Server(_) => world,
            Backend::Files { .. } => {
                let mut server = Server::hub();
                server.flushes_index = true;
                Self::on(Sandbox::new(), Some(server))
            }
        }
    }

    /// Another machine that reaches the same server. It has a state of its own, and notifies no one.
    pub fn laptop(&self, config: &str) -> Sandbox {
        let mut laptop = Sandbox::new();
        self.server().connect(&mut laptop);
        laptop.write("dataforge.toml", config);
        laptop
    }

    /// For `#[ignore]`d tests that inject faults. `options` go to the stand-in.
    pub fn on_double(options: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let server = Server::double(&sandbox, options);
        Self::on(sandbox, Some(server))
    }

    fn on(mut sandbox: Sandbox, server: Option<Server>) -> Self {
        if let Some(server) = &server {
            server.connect(&mut sandbox);
        }
        let files = || Backend::Files {
            records: Vec::new(),
            state: sandbox.path(".dataforge/state/state.db"),
        };
        Self {
            catalog: server.map_or_else(files, Backend::Server),
            sandbox,
            now: START.parse().unwrap(),
            prefix: String::new(),
        }
    }

    pub fn server(&self) -> &Server {
        let Backend::Server(server) = &self.catalog else {
            panic!("this test needs a server")
        };
        server
    }

    pub fn wait(&mut self, hours: i64) {
        self.now += SignedDuration::from_hours(hours);
    }

    /// In epoch milliseconds.
    pub fn ago(&self, hours: i64) -> i64 {
        (self.now - SignedDuration::from_hours(hours)).as_millisecond()
    }

    pub fn config(&self, toml: &str) {
        self.sandbox.write("dataforge.toml", toml);
    }

    pub fn urn(&self, entity_type: &str, platform: &str, name: &str) -> String {
        format!(
            "urn:li:{entity_type}:(urn:li:dataPlatform:{platform},{}{name},PROD)",
            self.prefix
        )
    }

    /// Ingests an aspect in a crawl that runs now.
    pub fn put(&mut self, urn: &str, aspect: &str, value: Value) {
        self.put_crawled(urn, aspect, value, 0);
    }

    pub fn put_crawled(&mut self, urn: &str, aspect: &str, value: Value, hours_ago: i64) {
        let metadata = json!({"lastObserved": self.ago(hours_ago), "runId": "crawl"});
        self.catalog.ingest(urn, aspect, value, metadata);
    }

    /// A Snowflake table with [`COLUMNS`], written an hour ago.
    pub fn table(&mut self, name: &str) -> String {
        let urn = self.urn("dataset", "snowflake", name);
        self.columns(&urn, COLUMNS);
        self.modified(&urn, 1);
        urn
    }

    /// Each column is a field path and a native type.
    pub fn columns(&mut self, dataset: &str, columns: &[(&str, &str)]) {
        let field = |(path, native): &(&str, &str)| {
            let kind = if native.contains("CHAR") {
                "com.linkedin.schema.StringType"
            } else {
                "com.linkedin.schema.NumberType"
            };
            json!({"fieldPath": path, "nativeDataType": native, "type": {"type": {kind: {}}}})
        };
        self.fields(dataset, columns.iter().map(field).collect());
    }

    pub fn fields(&mut self, dataset: &str, fields: Value) {
        let schema = json!({
            "schemaName": "schema", "platform": "urn:li:dataPlatform:snowflake", "version": 0, "hash": "", "fields": fields,
            "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        });
        self.put(dataset, "schemaMetadata", schema);
    }

    /// A crawl now finds that the dataset was last modified so long ago.
    pub fn modified(&mut self, dataset: &str, hours_ago: i64) {
        self.put(
            dataset,
            "datasetProperties",
            json!({"lastModified": {"time": self.ago(hours_ago)}}),
        );
    }

    pub fn operation(
        &mut self,
        dataset: &str,
        kind: &str,
        hours_ago: i64,
        reported_hours_ago: i64,
    ) {
        let value = json!({"operationType": kind, "lastUpdatedTimestamp": self.ago(hours_ago), "timestampMillis": self.ago(reported_hours_ago)});
        self.catalog.ingest(dataset, "operation", value, json!({}));
    }

    pub fn upstreams(&mut self, dataset: &str, upstreams: &[&str]) {
        self.upstream_columns(dataset, upstreams, &[]);
    }

    /// `columns` pairs a column of the first upstream with the one here that it feeds.
    pub fn upstream_columns(
        &mut self,
        dataset: &str,
        upstreams: &[&str],
        columns: &[(&str, &str)],
    ) {
        let field = |dataset, column| [format!("urn:li:schemaField:({dataset},{column})")];
        let mapping = |&(from, to)| json!({"upstreamType": "FIELD_SET", "upstreams": field(upstreams[0], from), "downstreamType": "FIELD", "downstreams": field(dataset, to)});
        let edges: Vec<_> = upstreams
            .iter()
            .map(|urn| json!({"dataset": urn, "type": "TRANSFORMED", "auditStamp": stamp()}))
            .collect();
        self.put(
            dataset,
            "upstreamLineage",
            json!({"upstreams": edges, "fineGrainedLineages": columns.iter().map(mapping).collect::<Vec<_>>()}),
        );
    }

    /// Makes two datasets one asset, as DataHub does for a dbt model and its table.
    pub fn siblings(&mut self, primary: &str, other: &str) {
        self.put(
            primary,
            "siblings",
            json!({"siblings": [other], "primary": true}),
        );
        self.put(
            other,
            "siblings",
            json!({"siblings": [primary], "primary": false}),
        );
    }

    /// Soft-deletes an entity, or brings it back.
    pub fn set_removed(&mut self, urn: &str, removed: bool) {
        self.put(urn, "status", json!({"removed": removed}));
    }

    pub fn owners(&mut self, urn: &str, owners: &[&str]) {
        let owners: Vec<_> = owners
            .iter()
            .map(|owner| json!({"owner": owner, "type": "TECHNICAL_OWNER"}))
            .collect();
        self.put(
            urn,
            "ownership",
            json!({"owners": owners, "lastModified": stamp()}),
        );
    }

    pub fn feature(&mut self, table: &str, name: &str, sources: &[&str]) -> String {
        let urn = format!("urn:li:mlFeature:({}{table},{name})", self.prefix);
        self.put(&urn, "mlFeatureProperties", json!({"sources": sources}));
        urn
    }

    /// A model with one feature, `amount`, derived from `sources`.
    pub fn model(&mut self, name: &str, sources: &[&str]) -> String {
        let feature = self.feature(name, "amount", sources);
        self.model_with(name, json!({"mlFeatures": [feature]}))
    }

    pub fn model_with(&mut self, name: &str, properties: Value) -> String {
        let urn = self.urn("mlModel", "mlflow", name);
        self.put(&urn, "mlModelProperties", properties);
        urn
    }

    /// The binary, pointed at the catalog as it is now, on the simulated clock.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_in(&self.sandbox, arguments)
    }

    fn command_in(&self, sandbox: &Sandbox, arguments: &[&str]) -> Command {
        let mut command = sandbox.command(arguments);
        command.args(["--now", &self.now.to_string()]);
        match &self.catalog {
            Backend::Server(server) => server.settle(),
            Backend::Files { records, .. } => {
                // A service that is running must never read half of it.
                let draft = format!("catalog.{:x}", rand::random::<u64>());
                self.sandbox.write(&draft, json!(records).to_string());
                std::fs::rename(self.sandbox.path(&draft), self.sandbox.path("catalog.json"))
                    .unwrap();
                command.args(["--catalog", "catalog.json"]);
            }
        }
        command
    }

    /// The library in this process, on the same metadata file, config, state and clock.
    pub async fn app(&self) -> App {
        self.command(&[]);
        let flags = Flags {
            config: Some(self.sandbox.path("dataforge.toml")),
            catalog_files: vec![self.sandbox.path("catalog.json")],
            ..Flags::default()
        };
        App::open(Settings::isolated(flags).unwrap(), Some(self.now))
            .await
            .unwrap()
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        self.run_in(&self.sandbox, arguments)
    }

    pub fn run_in(&self, sandbox: &Sandbox, arguments: &[&str]) -> Run {
        self.command_in(sandbox, arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn scan(&self) -> Report {
        self.scan_with(&[])
    }

    #[track_caller]
    pub fn scan_with(&self, arguments: &[&str]) -> Report {
        self.scan_in(&self.sandbox, arguments)
    }

    #[track_caller]
    pub fn scan_in(&self, sandbox: &Sandbox, arguments: &[&str]) -> Report {
        let run = self.run_in(
            sandbox,
            &[&["scan", "--format", "json"], arguments].concat(),
        );
        assert!(
            run.code < 2 || run.stdout.contains("nothing was checked"),
            "{run:?}"
        );
        Report {
            code: run.code,
            json: run.json(),
        }
    }

    /// Scans, and checks that no incident changed.
    #[track_caller]
    pub fn scan_writes_nothing(&self) -> Report {
        let before = self.incidents();
        let report = self.scan();
        assert_eq!(report.actions(), [0, 0, 0], "{:#}", report.json);
        assert_eq!(self.incidents(), before);
        report
    }

    pub fn incidents(&self) -> Vec<Incident> {
        self.catalog
            .incidents()
            .into_iter()
            .map(|(urn, info)| Incident { urn, info })
            .collect()
    }

    pub fn open_incidents(&self) -> Vec<Incident> {
        self.incidents()
            .into_iter()
            .filter(Incident::is_open)
            .collect()
    }

    #[track_caller]
    pub fn only_incident(&self) -> Incident {
        let [incident] = <[Incident; 1]>::try_from(self.incidents())
            .unwrap_or_else(|all| panic!("expected one incident: {all:#?}"));
        incident
    }

    /// A person edits an incident in DataHub.
    pub fn edit(&mut self, incident: &Incident, change: impl FnOnce(&mut Value)) {
        let mut info = self.catalog.aspect(&incident.urn, "incidentInfo");
        change(&mut info);
        self.catalog.overwrite(&incident.urn, "incidentInfo", info);
    }

    pub fn resolve_by_hand(&mut self, incident: &Incident, stage: &str) {
        let updated = json!({"time": self.ago(0), "actor": "urn:li:corpuser:on-call"});
        self.edit(
            incident,
            |info| {
                info["status"] =
                    json!({"state": "RESOLVED", "stage": stage, "lastUpdated": updated})
            },
        );
    }

    pub fn lose_state(&self) {
        self.catalog.lose_state(&self.sandbox);
    }

    pub fn is_tagged(&self, model: &str) -> bool {
        self.catalog.tags(model).contains(AT_RISK)
    }
}

impl Incident {
    pub fn is_open(&self) -> bool {
        self.info["status"]["state"] == "ACTIVE"
    }

    pub fn title(&self) -> &str {
        self.info["title"].as_str().unwrap()
    }

    pub fn description(&self) -> &str {
        self.info["description"].as_str().unwrap()
    }

    /// The parts of the fault that it shows.
    pub fn fault(&self) -> BTreeSet<String> {
        serde_json::from_value(self.evidence()["fault"].take()).unwrap()
    }

    /// The JSON block in its description.
    pub fn evidence(&self) -> Value {
        serde_json::from_str(
            self.description()
                .split("```json")
                .nth(1)
                .unwrap()
                .split("```")
                .next()
                .unwrap(),
        )
        .unwrap()
    }
}

/// What `scan --format json` printed.
#[derive(Debug)]
pub struct Report {
    pub code: i32,
    pub json: Value,
}

impl Report {
    /// Raised, updated and resolved.
    pub fn actions(&self) -> [u64; 3] {
        ["raised", "updated", "resolved"].map(|verb| self.json["actions"][verb].as_u64().unwrap())
    }

    pub fn findings(&self) -> &[Value] {
        self.json["findings"].as_array().unwrap()
    }

    #[track_caller]
    pub fn finding(&self, entity: &str, check: &str) -> &Value {
        self.find("findings", entity, check)
            .unwrap_or_else(|| panic!("no {check} finding on {entity}: {:#}", self.json))
    }

    /// Why the check is unknown.
    #[track_caller]
    pub fn gap(&self, entity: &str, check: &str) -> &str {
        let gap = self
            .find("unknown", entity, check)
            .unwrap_or_else(|| panic!("{check} of {entity} is not unknown: {:#}", self.json));
        gap["reason"].as_str().unwrap()
    }

    /// Whether the check is neither failing nor unknown.
    pub fn passed(&self, entity: &str, check: &str) -> bool {
        self.find("findings", entity, check)
            .or(self.find("unknown", entity, check))
            .is_none()
    }

    #[track_caller]
    pub fn model(&self, urn: &str) -> &Value {
        self.json["models"]
            .as_array()
            .unwrap()
            .iter()
            .find(|model| model["urn"] == urn)
            .unwrap_or_else(|| panic!("no {urn}: {:#}", self.json))
    }

    #[track_caller]
    pub fn status(&self, model: &str) -> &str {
        self.model(model)["status"].as_str().unwrap()
    }

    pub fn find(&self, list: &str, entity: &str, check: &str) -> Option<&Value> {
        self.json[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["entity"] == entity && it["check"] == check)
    }
}
