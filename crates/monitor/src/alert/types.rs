//! An alert, and what goes into making the alerts of a pass.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dataforge_domain::{Lineage, Urn};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::model_log::ModelLogs;
use crate::{CheckKey, Finding, History, Outcome, impact::Link, plugin::Heard};

/// A finding with the models that it hurts, and either its cause or its symptoms.
#[derive(Clone)]
pub struct Alert {
    /// A cause takes the severity of its worst symptom.
    pub finding: Finding,
    /// One for each affected model, in order of URN.
    pub links: Vec<Link>,
    /// The features that each failing column is known to feed.
    pub features: BTreeMap<String, Vec<Urn>>,
    pub caused_by: Option<CheckKey>,
    /// Its cause has been repaired, and it has until then to catch up.
    pub catch_up_by: Option<Timestamp>,
    pub symptoms: Vec<Symptom>,
    /// What it costs each model that it is known to hurt, in Markdown.
    pub costs: Vec<String>,
    /// What the incident is attached to, besides models.
    pub entities: Vec<Urn>,
    pub owners: Vec<Urn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Symptom {
    #[serde(flatten)]
    pub key: CheckKey,
    pub title: String,
}

pub type Alerts = BTreeMap<CheckKey, Alert>;

/// When each cause was repaired whose symptoms are still catching up.
pub type Repairs = BTreeMap<CheckKey, Timestamp>;

/// A fault as its incident tells it.
pub struct KnownFault {
    pub finding: Finding,
    /// False if a person has resolved the incident.
    pub is_open: bool,
    /// dataforge resolved the incident and a person reopened it. Its old fault explains nothing.
    pub has_ended: bool,
    pub repaired_at: Option<Timestamp>,
    /// The first of them.
    pub symptoms: Vec<CheckKey>,
}

/// All that is known besides the outcomes.
pub struct Surroundings<'a> {
    pub lineage: &'a Lineage,
    /// The watched models, in order.
    pub models: &'a [Urn],
    /// Entities whose upstreams have vanished, and are remembered from an earlier pass.
    pub flickering: &'a BTreeSet<Urn>,
    /// The checks that pass here, and are unknown since their incident was raised by another rule.
    pub passing_by_own_rule: &'a BTreeSet<CheckKey>,
    pub heard: &'a HashMap<CheckKey, Heard>,
    pub logs: &'a ModelLogs,
    /// The faults of the incidents that are not over.
    pub known: &'a BTreeMap<CheckKey, KnownFault>,
    /// Up to the last pass.
    pub history: &'a (dyn Fn(&CheckKey) -> Option<&'a History> + Sync),
    /// The pass left out some of the models that are watched.
    pub is_narrowed: bool,
    pub now: Timestamp,
}

impl Alert {
    /// Before it is related to any model or other finding.
    pub fn alone(lineage: &Lineage, entity: &Urn, finding: Finding) -> Self {
        Self {
            finding,
            links: Vec::new(),
            features: BTreeMap::new(),
            caused_by: None,
            catch_up_by: None,
            symptoms: Vec::new(),
            costs: Vec::new(),
            entities: vec![entity.clone()],
            owners: lineage.asset(entity).owners(),
        }
    }

    pub fn models(&self) -> impl Iterator<Item = &Urn> {
        self.links.iter().map(|link| &link.model)
    }
}

impl Surroundings<'_> {
    pub(super) fn open_fault(&self, key: &CheckKey) -> Option<&KnownFault> {
        self.known.get(key).filter(|known| known.is_open)
    }

    /// Whether a check could not run, and its open incident says that its fault was repaired.
    pub(super) fn was_last_seen_repaired(&self, key: &CheckKey, outcome: &Outcome) -> bool {
        matches!(outcome, Outcome::Unknown(_))
            && !self.passing_by_own_rule.contains(key)
            && self
                .open_fault(key)
                .is_some_and(|known| known.repaired_at.is_some() && !known.has_ended)
    }
}
