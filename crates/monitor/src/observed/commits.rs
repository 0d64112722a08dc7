//! The commits that were seen to break a dataset, kept for when the catalog shows the change.

use std::collections::HashSet;

use dataforge_domain::Change;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// An older commit is not the cause of a change that shows only now.
const RELEVANT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Those of one dataset, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommitSightings {
    seen: Vec<Sighting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sighting {
    /// `None` when the table itself went.
    change: Option<Change>,
    commit: Commit,
    is_merged: bool,
    at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub repository: String,
    pub id: String,
    /// The file and line.
    pub place: String,
}

/// What a change breaks. The catalog cannot always tell a rename from a drop, so those are alike.
fn break_of(change: &Change) -> (String, bool) {
    (
        change.column().to_lowercase(),
        matches!(change, Change::Retyped { .. }),
    )
}

impl CommitSightings {
    /// A later push of a pull request replaces an earlier one, and never what was merged.
    pub fn add(&mut self, mut new: Vec<(Option<Change>, Commit)>, is_merged: bool, now: Timestamp) {
        let mut breaks = HashSet::new();
        new.retain(|(change, _)| breaks.insert(change.as_ref().map(break_of)));
        self.seen.retain(|old| {
            let is_replaced =
                breaks.contains(&old.change.as_ref().map(break_of)) && old.is_merged <= is_merged;
            now.duration_since(old.at) < RELEVANT_FOR && !is_replaced
        });
        let sighting = |(change, commit)| Sighting {
            change,
            commit,
            is_merged,
            at: now,
        };
        self.seen.extend(new.into_iter().map(sighting));
    }

    /// Each merged commit, and when it was seen.
    pub fn merged(&self) -> impl Iterator<Item = (Timestamp, &Commit)> {
        let merged = self.seen.iter().filter(|sighting| sighting.is_merged);
        merged.map(|sighting| (sighting.at, &sighting.commit))
    }

    /// The commit behind one of the changes, or behind a deletion, and whether it is merged.
    pub fn behind(
        &self,
        changes: &[Change],
        is_deleted: bool,
        since: Timestamp,
    ) -> Option<(&Commit, bool)> {
        let breaking = changes.iter().filter(|change| change.is_breaking());
        let breaks: HashSet<_> = breaking.map(break_of).collect();
        let explains = |sighting: &&Sighting| {
            let is_alike = sighting
                .change
                .as_ref()
                .map_or(is_deleted, |seen| breaks.contains(&break_of(seen)));
            is_alike && since.duration_since(sighting.at) < RELEVANT_FOR
        };
        let best = self
            .seen
            .iter()
            .filter(explains)
            .max_by_key(|sighting| sighting.is_merged)?;
        Some((&best.commit, best.is_merged))
    }

    /// The old and new name, in lower case, of each column that a merged commit renamed.
    pub fn renames(&self) -> HashSet<(String, String)> {
        let merged = self.seen.iter().filter(|sighting| sighting.is_merged);
        let renames = merged.filter_map(|sighting| match sighting.change.as_ref()? {
            Change::Renamed {
                column,
                to,
                certain: true,
                ..
            } => Some((column.to_lowercase(), to.to_lowercase())),
            _ => None,
        });
        renames.collect()
    }
}
