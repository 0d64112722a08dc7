//! The evidence block: versioned JSON at the end of an incident's description.
//!
//! An incident has no other place for it that every DataHub version and every reader shows.

use std::{collections::BTreeMap, ops::Range};

use dataforge_domain::{Priority, Urn};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CheckKey, Clearance, Evidence, Severity, Symptom, impact::Link};

pub const FORMAT: u64 = 1;
/// The search index refuses a description of over 32 KB, so lists are cut and their counts kept.
pub const MODELS_LISTED: usize = 100;
pub const SYMPTOMS_LISTED: usize = 20;
pub const LINKS_LISTED: usize = 10;
const LONGEST_PRETTY: usize = 16_000;
const LONGEST_BLOCK: usize = 24_000;
const FEWEST_CHANGES_LISTED: usize = 32;
const FENCE: &str = "```";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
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
    pub evidence: Evidence,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<String, Vec<Urn>>,
    pub affected_models: Vec<Urn>,
    pub affected_model_count: usize,
    pub links: Vec<Link>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub symptoms: Vec<Symptom>,
    #[serde(default)]
    pub symptom_count: usize,
    /// The fault that explains this one, where that came to light after this was raised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caused_by: Option<CheckKey>,
    /// How many incidents of this check came just before this one.
    #[serde(default)]
    pub recurrences: u32,
    /// Set when dataforge resolved the incident, and not a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Clearance>,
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
}

#[derive(Debug)]
pub enum Block {
    Found(Box<Record>),
    /// Ours, in a format from a later release, which may spell the key otherwise.
    Newer {
        key: Option<CheckKey>,
        version: u64,
    },
    Missing,
}

impl Record {
    /// Keeps every change of a schema if it can, since a lost baseline is rebuilt from them.
    pub(super) fn cut_to_fit(mut self) -> Self {
        while serde_json::json!(self).to_string().len() > LONGEST_BLOCK
            && let Evidence::Schema(evidence) = &mut self.evidence
            && evidence.changes.len() >= 2 * FEWEST_CHANGES_LISTED
        {
            evidence.halve();
            self.fault.truncate(evidence.changes.len());
        }
        self
    }

    /// `fault` and the evidence list only the first of a schema's changes.
    pub fn is_cut(&self) -> bool {
        matches!(&self.evidence, Evidence::Schema(evidence) if evidence.omitted.is_some())
    }

    /// Whether `fault` has no part that this lacks.
    pub(super) fn covers(&self, fault: &[String]) -> bool {
        let compared = if self.is_cut() {
            self.fault.len()
        } else {
            fault.len()
        };
        fault
            .iter()
            .take(compared)
            .all(|part| self.fault.contains(part))
    }

    pub fn to_block(&self) -> String {
        let pretty = serde_json::to_string_pretty(self)
            .ok()
            .filter(|json| json.len() <= LONGEST_PRETTY);
        let json = pretty.unwrap_or_else(|| serde_json::json!(self).to_string());
        // A backtick in a column's name must not close the fence.
        format!("{FENCE}json\n{}\n{FENCE}", json.replace('`', "\\u0060"))
    }
}

impl Block {
    pub fn read(description: &str) -> Self {
        let Some((_, json)) = locate(description) else {
            return Self::Missing;
        };
        match json["version"].as_u64() {
            Some(version) if version > FORMAT => Self::Newer {
                key: CheckKey::deserialize(&json).ok(),
                version,
            },
            _ => Record::deserialize(json)
                .map_or(Self::Missing, |record| Self::Found(Box::new(record))),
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
