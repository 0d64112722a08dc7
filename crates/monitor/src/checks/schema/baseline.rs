//! The accepted schema of one dataset, and how it moves.

use std::collections::BTreeSet;

use dataforge_domain::{
    Change, Schema, Snapshot, Urn,
    schema::{Platform, diff},
};
use serde::{Deserialize, Serialize};

use super::evidence::Evidence;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Baseline {
    pub schema: Schema,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deletion_accepted: bool,
    /// Changes that were accepted on a sibling, and that this one has yet to show.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub expected: BTreeSet<String>,
}

/// The same for a change to either of two siblings, which spell names and types their own way.
pub fn gist(change: &Change) -> String {
    let what = match change {
        Change::Removed { .. } | Change::Renamed { .. } => "removed",
        Change::Retyped { .. } => "retyped",
        Change::Added { .. } => "added",
    };
    format!("{what}:{}", change.column().to_lowercase())
}

impl Baseline {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            schema: snapshot.schema.clone().unwrap_or_default(),
            deletion_accepted: snapshot.is_gone(),
            expected: BTreeSet::new(),
        }
    }

    pub fn has_columns(&self) -> bool {
        !self.schema.columns.is_empty()
    }

    /// What has changed and was not accepted.
    pub fn changes_to(&mut self, dataset: &Urn, current: &Schema) -> Vec<Change> {
        let changes = diff(Platform::of(dataset), &self.schema, current);
        let (expected, others): (Vec<_>, Vec<_>) = changes
            .into_iter()
            .partition(|change| self.expected.remove(&gist(change)));
        if others.is_empty() {
            // Descriptions and order follow the catalog, since they tell a rename from a drop.
            self.schema.clone_from(current);
        } else if !expected.is_empty() {
            self.schema.apply(&expected);
        }
        others
    }

    /// Whether `reported` tells the same changes as `found`. A rebuilt baseline has lost the hints
    /// about renames, so the first telling is the better one.
    pub fn is_told_by(&self, reported: &Evidence, found: &Evidence, current: &Schema) -> bool {
        let mut told = self.schema.clone();
        told.apply(&reported.changes);
        reported.parts(true) == found.parts(true)
            && diff(Platform::of(&found.dataset), &told, current).is_empty()
    }
}
