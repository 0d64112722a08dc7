//! A DataHub incident, whoever raised it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Urn;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub urn: Urn,
    #[serde(rename = "type")]
    pub kind: IncidentType,
    pub title: String,
    pub description: String,
    pub priority: Option<Priority>,
    pub active: bool,
    pub stage: Option<Stage>,
    /// The note on the latest change of status.
    pub message: Option<String>,
    pub assignees: Vec<Urn>,
    /// DataHub shows the incident as belonging to the first.
    pub entities: Vec<Urn>,
    pub started: Timestamp,
    pub created: Timestamp,
    pub status_changed: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum IncidentType {
    Freshness,
    Volume,
    Field,
    DataSchema,
    Operational,
    #[serde(other)]
    Custom,
}

/// In the order of the numbers that DataHub stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Priority {
    Critical,
    High,
    Medium,
    Low,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Stage {
    Triage,
    Investigation,
    WorkInProgress,
    Fixed,
    NoActionRequired,
}
