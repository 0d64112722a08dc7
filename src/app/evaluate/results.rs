//! What the checks of a pass have said so far.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Serialize;

use crate::{
    domain::Urn,
    monitor::{CheckKey, Finding, Outcomes, alert::ModelLogs, plugin::Heard},
};

#[derive(Default)]
pub struct CheckResults {
    pub outcomes: Outcomes,
    /// The checks that pass here, and are unknown since their incident was raised by another rule.
    pub passing_by_own_rule: BTreeSet<CheckKey>,
    /// The checks that ran in the knowledge of their open incident.
    pub held_against_incident: HashSet<CheckKey>,
    /// The `info` findings that stand beside outcomes, and open no incident.
    pub notes: Vec<(CheckKey, Finding)>,
    /// The checks that wait for a source. Their outcome is unknown meanwhile.
    pub pending: BTreeSet<CheckKey>,
    /// A digest of the settings of each check that fails or has an incident.
    pub rules: HashMap<CheckKey, String>,
    pub heard: HashMap<CheckKey, Heard>,
    pub logs: ModelLogs,
    /// The assets and models of which something that changes was checked.
    pub moving: HashSet<Urn>,
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub entity: Option<Urn>,
    pub message: String,
}

impl Warning {
    pub fn general(message: impl Into<String>) -> Self {
        Self {
            entity: None,
            message: message.into(),
        }
    }
}
