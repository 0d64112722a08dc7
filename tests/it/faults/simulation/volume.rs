//! The row counts of a table that each load replaces, and that is profiled every noon.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::estate::Verdict;
use crate::support::world::World;

const DAY: SignedDuration = SignedDuration::from_hours(24);
const USUAL_ROWS: u64 = 1_000_000;

pub struct Volume {
    profiled: Timestamp,
    /// Whether its next load will be short.
    pub is_short: bool,
    /// The fault that its newest profile shows.
    pub fault: Option<String>,
    /// The fault as of the last pass that could look.
    pub last_found: Option<String>,
    /// Each fault is deeper than the last, so that it never passes for a habit.
    short_rows: u64,
    pub accepted: BTreeSet<String>,
}

impl Volume {
    pub fn new(table: &str, world: &mut World) -> Self {
        let mut volume = Self {
            profiled: world.now - DAY * 28,
            is_short: false,
            fault: None,
            last_found: None,
            short_rows: USUAL_ROWS,
            accepted: BTreeSet::new(),
        };
        volume.profile(table, true, world);
        volume
    }

    /// Ingests the profiles that are due, and returns whether a fault has gone on for another day.
    pub fn profile(&mut self, table: &str, is_loaded: bool, world: &mut World) -> bool {
        let before = self.profiled;
        while self.profiled + DAY <= world.now {
            self.profiled += DAY;
            if is_loaded && self.is_short != self.fault.is_some() {
                self.fault = self
                    .is_short
                    .then(|| format!("too_few:{}", self.profiled.strftime("%F")));
                self.short_rows /= 3;
            }
            let profile = json!({
                "timestampMillis": self.profiled.as_millisecond(),
                "rowCount": self.fault.as_ref().map_or(USUAL_ROWS, |_| self.short_rows),
            });
            world
                .catalog
                .ingest(table, "datasetProfile", profile, json!({}));
        }
        self.profiled > before && self.fault.is_some()
    }

    pub fn lose_state(&mut self) {
        self.accepted.clear();
        self.last_found = None;
    }

    pub fn verdict(&self) -> Verdict {
        match self
            .fault
            .clone()
            .filter(|fault| !self.accepted.contains(fault))
        {
            Some(fault) => Verdict::Failing([fault].into(), "warn"),
            None => Verdict::Healthy,
        }
    }
}
