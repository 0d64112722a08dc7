//! The read model as it is stored. Every whole pass makes it afresh.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    app::scan::Tally,
    domain::{Stage, Urn, text},
    monitor::{CheckKey, CheckName, Severity, Status, alert::Symptom},
    store::{Record, Store},
};

/// The id of each record of which there is only one.
pub(super) const ONLY: &str = "current";

pub(super) async fn only<R: Record + Default>(store: &Store) -> anyhow::Result<R> {
    Ok(store.get(ONLY).await?.unwrap_or_default())
}

/// Small, and read for every request: it says whether the large records have changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Head {
    pub last_pass: Option<Timestamp>,
    pub last_whole_pass: Option<Timestamp>,
    /// The last pass that was not limited to named models.
    pub last_sweep: Option<Timestamp>,
    pub failure: Option<Failure>,
    pub coverage: Coverage,
    pub problems: Vec<String>,
    pub models_digest: u64,
    pub faults_digest: u64,
    /// Changes whenever a node's links may have.
    pub links_digest: u64,
}

/// A pass that could not finish, with no good one since.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Failure {
    #[schemars(with = "crate::domain::time::TimeText")]
    pub at: Timestamp,
    pub reason: String,
}

/// A list that is stored whole, in the order in which it is shown.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct StoredList<T> {
    pub digest: u64,
    pub items: Vec<T>,
}

/// The digest of each stored [`Node`] by its id, so that a pass writes only those that changed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct NodeDigests(pub BTreeMap<String, u64>);

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ModelSummary {
    pub urn: Urn,
    pub name: String,
    pub status: Status,
    /// Of its worst fault.
    pub severity: Option<Severity>,
    pub checks: Tally,
    /// How many datasets it depends on.
    pub datasets: usize,
    pub owners: Vec<Urn>,
    /// The ids of the root causes that reach it, worst first.
    pub faults: Vec<String>,
    /// The title of its worst fault, or why it is unknown.
    pub reason: Option<String>,
    /// What would close the gap in its lineage.
    pub remedy: Option<String>,
    /// Stored only for a narrowed pass, so that a whole pass that changes nothing rewrites nothing.
    #[schemars(with = "Option<crate::domain::time::TimeText>")]
    pub checked_at: Option<Timestamp>,
}

/// A root cause: an open incident, or a failing check whose incident is held back.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RootCause {
    /// The fingerprint of `key`.
    pub id: String,
    #[serde(flatten)]
    pub key: CheckKey,
    pub severity: Severity,
    pub title: String,
    /// Markdown, as are `details` and `next_step`.
    pub summary: String,
    pub details: Vec<String>,
    pub next_step: String,
    /// What it costs each model that it is known to hurt, in Markdown.
    #[serde(default)]
    pub costs: Vec<String>,
    #[schemars(with = "crate::domain::time::TimeText")]
    pub since: Timestamp,
    pub evidence: Option<serde_json::Value>,
    /// What `accept` takes, to be sure of accepting this. `None` if it cannot be accepted now.
    #[serde(default)]
    pub version: Option<String>,
    pub incident: Option<Urn>,
    pub stage: Option<Stage>,
    /// The entity's present owners.
    pub owners: Vec<Urn>,
    #[serde(default)]
    pub assignees: Vec<Urn>,
    /// Why it has no open incident.
    pub held: Option<String>,
    /// Until when, and why.
    pub silenced: Option<String>,
    /// Why the last pass could not confirm that it still stands.
    pub unconfirmed: Option<String>,
    pub symptoms: Vec<Symptom>,
    pub affected_models: Vec<Urn>,
}

/// A model, or a dataset with its siblings. Each is stored once, however many models reach it.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Node {
    pub urn: Urn,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub siblings: Vec<Urn>,
    /// The nearest datasets upstream.
    pub parents: Vec<Urn>,
    pub checks: Vec<CheckState>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CheckState {
    pub check: CheckName,
    pub status: Status,
    /// The check does not apply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exempt: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    pub note: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// The id of its root cause, which may be itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_symptom: bool,
    /// It should have run, and did not.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unread: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Coverage {
    pub datasets: usize,
    pub checks: Vec<CheckCoverage>,
    /// The commonest first.
    pub gaps: Vec<CommonGap>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CheckCoverage {
    pub check: CheckName,
    #[serde(flatten)]
    pub tally: Tally,
}

/// Checks that could not run and share a remedy.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct CommonGap {
    pub check: CheckName,
    pub count: usize,
    /// One of the entities, and its reason.
    pub example: Urn,
    pub reason: String,
    pub remedy: String,
}

impl Failure {
    pub(super) fn new(at: Timestamp, error: &anyhow::Error) -> Self {
        Self {
            at,
            reason: format!("{error:#}"),
        }
    }
}

impl RootCause {
    /// `id` is its own, or its incident's URN.
    pub fn has_id(&self, id: &str) -> bool {
        self.id == id || (self.incident.as_ref()).is_some_and(|urn| urn.as_str() == id)
    }
}

impl Node {
    pub(super) fn id(urn: &Urn) -> String {
        text::digest(urn.as_str(), 16)
    }

    pub fn members(&self) -> Vec<Urn> {
        [&self.urn]
            .into_iter()
            .chain(&self.siblings)
            .cloned()
            .collect()
    }

    /// Judged as a model is: ok once any check has passed, and none fails or went unread.
    pub fn status(&self) -> Status {
        let has = |status| {
            self.checks
                .iter()
                .any(|check| check.status == status && !check.exempt)
        };
        match () {
            () if self
                .checks
                .iter()
                .any(|check| check.severity > Some(Severity::Info)) =>
            {
                Status::Failing
            }
            () if self.checks.iter().any(|check| check.is_unread) => Status::Unknown,
            () if has(Status::Ok) || has(Status::Failing) => Status::Ok,
            () => Status::Unknown,
        }
    }
}

impl<T> Default for StoredList<T> {
    fn default() -> Self {
        Self {
            digest: 0,
            items: Vec::new(),
        }
    }
}

impl Record for Head {
    const KIND: &'static str = "board";
}

impl Record for StoredList<ModelSummary> {
    const KIND: &'static str = "board_models";
}

impl Record for StoredList<RootCause> {
    const KIND: &'static str = "board_faults";
}

impl Record for NodeDigests {
    const KIND: &'static str = "board_digests";
}

impl Record for Node {
    const KIND: &'static str = "board_node";
}
