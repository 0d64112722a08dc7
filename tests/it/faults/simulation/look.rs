//! One pass as it is seen from outside, and one check in it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Weather, estate::Verdict};
use crate::{
    faults::relay::Wire,
    support::world::{Incident, Report},
};

/// A broken invariant, in words.
pub type Breach = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($breach:tt)+) => {
        if !$holds {
            return Err(format!($($breach)+));
        }
    };
}
pub(super) use require;

pub struct Seen<'a> {
    pub weather: Weather,
    pub report: &'a Report,
    pub before: &'a [Incident],
    pub after: &'a [Incident],
    pub tags: &'a BTreeMap<String, Value>,
    pub wire: &'a Wire,
}

pub struct Look<'a> {
    pub table: usize,
    pub check: usize,
    pub verdict: Verdict,
    pub finding: Option<&'a Value>,
    /// The check's incidents, oldest first.
    pub before: Vec<&'a Incident>,
    pub after: Vec<&'a Incident>,
}

impl Seen<'_> {
    /// How many webhooks have told that it was `raised`, or `resolved`, alone or in a storm.
    pub fn deliveries(&self, incident: &Incident, event: &str) -> usize {
        let tells = |hook: &&Value| match hook["data"]["incidents"].as_array() {
            None => hook["subject"] == incident.urn && hook["event"] == event,
            Some(storm) => storm.iter().any(|member| {
                let has_ended = event == "resolved" && member["open"] == false;
                member["incident"] == incident.urn && (hook["event"] == event || has_ended)
            }),
        };
        let sent = self.wire.webhooks.iter().filter(tells);
        BTreeSet::from_iter(sent.map(|hook| hook["delivery"].as_str())).len()
    }

    /// Whether the pass can tell that it has found every open incident.
    pub fn lists_all(&self) -> bool {
        let warnings = self.report.json["warnings"].to_string();
        !self.weather.index_lags && !warnings.contains("could not be read")
    }
}

impl Look<'_> {
    pub fn was_open(&self) -> bool {
        self.before.last().is_some_and(|latest| latest.is_open())
    }

    pub fn is_open(&self) -> bool {
        self.after.last().is_some_and(|latest| latest.is_open())
    }

    pub fn is_raised(&self) -> bool {
        self.after.len() > self.before.len()
    }

    /// Whether dataforge closed its incident in this pass, for this reason.
    pub fn is_resolved_as(&self, reason: &str) -> bool {
        (self.was_open() || self.is_raised())
            && !self.is_open()
            && self.after.last().unwrap().evidence()["resolution"] == reason
    }

    pub fn hurts(&self) -> bool {
        matches!(self.verdict, Verdict::Failing(_, severity) if severity != "info")
    }

    /// Whether the report says that its cause is repaired, and that it has time to catch up.
    pub fn has_its_turn(&self) -> bool {
        let held = self.finding.and_then(|finding| finding["held"].as_str());
        held.is_some_and(|held| held.starts_with("its cause has recovered"))
    }

    /// The entity that the report gives as its cause.
    pub fn caused_by(&self) -> Option<&str> {
        self.finding?["caused_by"].as_str()
    }
}
