//! The evidence block: versioned JSON at the end of an incident's description.
//!
//! An incident has no other place for it that every DataHub version and every reader shows.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
};

use dataforge_domain::{Priority, Urn};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::watcher::WatcherMark;
use crate::{
    CheckKey, Evidence, ResolveReason, Severity,
    alert::{PlatformEvidence, Symptom},
    impact::Link,
    plugin::Registry,
};

pub const FORMAT: u64 = 1;
const FENCE: &str = "```";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvidenceBlock {
    /// The format's version.
    pub version: u64,
    /// The fingerprint of `key`, under a name that marks the block as ours.
    #[serde(rename = "dataforge_fingerprint")]
    pub fingerprint: String,
    #[serde(flatten)]
    pub key: CheckKey,
    pub severity: Severity,
    pub since: Timestamp,
    pub fault: Vec<String>,
    pub evidence: Value,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<String, Vec<Urn>>,
    /// The first of them, in order.
    pub affected_models: Vec<Urn>,
    pub affected_model_count: usize,
    /// The display names of the models that its text names, where their URNs say otherwise.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub model_names: BTreeMap<Urn, String>,
    pub links: Vec<Link>,
    /// The first of them, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symptoms: Vec<Symptom>,
    #[serde(default)]
    pub symptom_count: usize,
    /// What the fault costs the first of the models that it hurts, in Markdown.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<String>,
    /// The fault that explains this one, where that came to light after this was raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<CheckKey>,
    /// How many incidents of this check came just before this one.
    #[serde(default)]
    pub recurrences: u32,
    /// When its own check passed again, if it then had to wait for its symptoms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repaired_at: Option<Timestamp>,
    /// Set when dataforge resolved the incident, and not a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<ResolveReason>,
    /// A person has reopened it, so it is not folded into its cause.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reopened: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watcher: Option<WatcherMark>,
    pub written: Written,
}

/// What dataforge last wrote. Whatever differs from it is a person's, and is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Written {
    pub priority: Priority,
    /// A digest.
    pub title: String,
    /// A digest of each paragraph, with spaces between.
    pub paragraphs: String,
    /// A digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assignees: Option<String>,
}

#[derive(Debug)]
pub enum ParsedBlock {
    Found(Box<EvidenceBlock>),
    /// Ours, in a format from a later release, which may spell the key otherwise.
    Newer {
        key: Option<CheckKey>,
        version: u64,
    },
    Missing,
}

impl EvidenceBlock {
    pub fn model_name(&self, model: &Urn) -> String {
        (self.model_names.get(model).cloned()).unwrap_or_else(|| model.name().into_owned())
    }

    /// `None` for the evidence of a check that this process does not have.
    pub fn typed_evidence(&self, registry: &Registry) -> Option<Evidence> {
        let of_platform = || Evidence::parse::<PlatformEvidence>(&self.evidence).map(Evidence::new);
        registry.evidence(&self.evidence).or_else(of_platform)
    }

    /// Whether `fault` and `evidence` hold only a part, since the whole did not fit.
    pub fn is_cut(&self) -> bool {
        self.evidence.get("omitted").is_some()
    }

    /// Whether `fault` has no part that this lacks, as far as this tells.
    pub(super) fn covers(&self, fault: &[String]) -> bool {
        let known: HashSet<_> = self.fault.iter().collect();
        let compared = if self.is_cut() {
            known.len()
        } else {
            fault.len()
        };
        fault.iter().take(compared).all(|part| known.contains(part))
    }

    pub fn to_markdown(&self, is_pretty: bool) -> String {
        let json = match is_pretty {
            true => serde_json::to_string_pretty(self),
            false => serde_json::to_string(self),
        };
        let json = json.expect("it has only string keys");
        // A backtick in a column's name must not close the fence.
        format!("{FENCE}json\n{}\n{FENCE}", json.replace('`', "\\u0060"))
    }
}

impl ParsedBlock {
    pub fn read(description: &str) -> Self {
        let Some((_, json)) = locate(description) else {
            return Self::Missing;
        };
        match json["version"].as_u64() {
            Some(version) if version > FORMAT => Self::Newer {
                key: CheckKey::deserialize(&json).ok(),
                version,
            },
            _ => Box::deserialize(json).map_or(Self::Missing, Self::Found),
        }
    }

    pub fn found(self) -> Option<EvidenceBlock> {
        match self {
            Self::Found(block) => Some(*block),
            Self::Newer { .. } | Self::Missing => None,
        }
    }
}

/// The last fenced block that is ours, however an editor has reflowed the text round it.
pub(super) fn locate(description: &str) -> Option<(Range<usize>, Value)> {
    let fences: Vec<_> = description.match_indices(FENCE).map(|(at, _)| at).collect();
    fences.windows(2).rev().find_map(|pair| {
        let inside = &description[pair[0] + FENCE.len()..pair[1]];
        let json: Value =
            serde_json::from_str(inside.strip_prefix("json").unwrap_or(inside)).ok()?;
        json.get("dataforge_fingerprint")
            .is_some()
            .then(|| (pair[0]..pair[1] + FENCE.len(), json))
    })
}
