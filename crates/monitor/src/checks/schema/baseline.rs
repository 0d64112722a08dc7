//! The accepted schema of one dataset, and how it moves.

use std::collections::{BTreeSet, HashMap, HashSet};

use dataforge_domain::{
    Change, Schema, Snapshot, Urn,
    schema::{Platform, diff},
};
use serde::{Deserialize, Serialize};

use super::evidence::parts;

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

    /// Its changes after which a column is as in `accepted`, the baseline of its sibling `table`.
    pub fn changes_towards(&self, accepted: &Self, table: &Urn, current: &Schema) -> Vec<Change> {
        let platform = Platform::of(table);
        let changes = diff(platform, &self.schema, current);
        if changes.is_empty() || !self.has_columns() {
            return Vec::new();
        }
        let columns = accepted.schema.columns.iter();
        let types: HashMap<_, _> = columns
            .map(|column| (column.name.to_lowercase(), &column.data_type))
            .collect();
        let type_of = |column: &str| types.get(&column.to_lowercase());
        let towards = |change| match change {
            Change::Added { column, data_type }
            | Change::Renamed {
                to: column,
                data_type,
                ..
            } => type_of(&column).map(|_| Change::Added { column, data_type }),
            Change::Retyped {
                ref column, ref to, ..
            } => {
                let is_alike = platform.retype(type_of(column)?, to).is_none();
                is_alike.then_some(change)
            }
            Change::Removed { .. } => None,
        };
        changes.into_iter().filter_map(towards).collect()
    }

    /// For a sibling of the dataset that has these changes, which no one has accepted.
    pub fn unaccept<'a>(&mut self, changes: impl Iterator<Item = &'a Change> + Clone) {
        for change in changes.clone() {
            self.expected.remove(&gist(change));
        }
        let added = changes.filter_map(|change| match change {
            Change::Added { column, .. } | Change::Renamed { to: column, .. } => {
                Some(column.to_lowercase())
            }
            Change::Removed { .. } | Change::Retyped { .. } => None,
        });
        let added: HashSet<_> = added.collect();
        if !added.is_empty() {
            let columns = self.schema.columns.iter();
            let kept = columns.filter(|column| !added.contains(&column.name.to_lowercase()));
            self.schema.columns = kept.cloned().collect();
        }
    }

    /// Whether `reported` tells the same changes as `found`. A rebuilt baseline has lost the order of
    /// columns and the hints about renames, so the first telling is the better one.
    pub fn is_told_by(
        &self,
        dataset: &Urn,
        reported: &[Change],
        found: &[Change],
        current: &Schema,
    ) -> bool {
        let mut told = self.schema.clone();
        told.apply(reported);
        parts(reported, true) == parts(found, true)
            && diff(Platform::of(dataset), &told, current).is_empty()
    }
}
