//! Remembers which commit made each breaking change, for when the catalog shows it later.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Analysis;
use crate::{
    app::{App, docs, memory::Remembered},
    domain::{Change, schema::same_name},
    guardian::bind::What,
    monitor::{Evidence, Outcome, Outcomes, schema::Commit},
    store::{Batch, Record},
};

/// An older commit is not the cause of a change that shows only now.
const RELEVANT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

/// By dataset, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sightings {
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

impl Record for Sightings {
    const KIND: &'static str = "commits";
}

pub async fn remember(app: &App, analysis: &Analysis, is_merged: bool) -> Result<()> {
    let (mut seen, now) = (BTreeMap::<_, Vec<_>>::new(), app.now());
    for bound in analysis
        .changes
        .iter()
        .chain(&analysis.replaced)
        .filter(|change| change.what.is_breaking())
    {
        let Some(id) = bound.commit.clone() else {
            continue;
        };
        let commit = Commit {
            repository: analysis.repo.name.clone(),
            id,
            place: bound.place.to_string(),
        };
        let change = match &bound.what {
            // Another column under the old name shows in a schema as a new type, if at all.
            What::ColumnReplaced { column } => Some(Change::Retyped {
                column: column.clone(),
                from: String::new(),
                to: String::new(),
                effect: Default::default(),
            }),
            other => other.column_change().cloned(),
        };
        let sighting = Sighting {
            change,
            commit,
            is_merged,
            at: now,
        };
        for member in analysis.lineage.asset(&bound.dataset).members {
            seen.entry(member).or_default().push(sighting.clone());
        }
    }
    let _alone = app.store.lock("commits").await?;
    let mut known = Remembered::<Sightings>::load(&app.store, seen.keys().copied()).await?;
    for (dataset, new) in seen {
        known.edit(dataset, |sightings| {
            sightings.get_or_insert_default().add(new, now)
        });
    }
    let mut batch = Batch::default();
    known.save_into(&mut batch);
    // A branch may yet be corrected or abandoned, with no further run to say so.
    if is_merged {
        docs::remember_renames(app, &analysis.overlay()).await?;
    }
    app.store.save(batch).await
}

/// Names the commit in each schema finding that one explains.
pub async fn name_in(app: &App, outcomes: &mut Outcomes) -> Result<()> {
    for outcome in outcomes.values_mut() {
        let Outcome::Failing(finding) = outcome else {
            continue;
        };
        let Evidence::Schema(evidence) = &mut finding.evidence else {
            continue;
        };
        let Some(sightings) = app
            .store
            .get::<Sightings>(evidence.dataset.as_str())
            .await?
        else {
            continue;
        };
        let breaks: HashSet<_> = evidence
            .changes
            .iter()
            .filter(|it| it.is_breaking())
            .map(break_of)
            .collect();
        let explains = |sighting: &&Sighting| match &sighting.change {
            None => evidence.deleted,
            Some(seen) => breaks.contains(&break_of(seen)),
        };
        let recent = sightings
            .seen
            .iter()
            .filter(|it| finding.since.duration_since(it.at) < RELEVANT_FOR);
        if let Some(best) = recent
            .filter(explains)
            .max_by_key(|sighting| sighting.is_merged)
        {
            (evidence.commit, evidence.unmerged) = (Some(best.commit.clone()), !best.is_merged);
        }
        for change in &mut evidence.changes {
            if let Change::Renamed {
                column,
                to,
                certain,
                ..
            } = change
            {
                *certain |= sightings
                    .renames()
                    .any(|(old, new)| same_name(old, column) && same_name(new, to));
            }
        }
    }
    Ok(())
}

/// The catalog cannot always tell a rename from a drop.
fn break_of(change: &Change) -> (String, bool) {
    (
        change.column().to_lowercase(),
        matches!(change, Change::Retyped { .. }),
    )
}

impl Sightings {
    /// Each merged commit, and when it was seen.
    pub fn merged(&self) -> impl Iterator<Item = (Timestamp, &Commit)> {
        self.seen
            .iter()
            .filter(|sighting| sighting.is_merged)
            .map(|sighting| (sighting.at, &sighting.commit))
    }

    fn renames(&self) -> impl Iterator<Item = (&str, &str)> {
        self.seen
            .iter()
            .filter(|sighting| sighting.is_merged)
            .filter_map(|sighting| match sighting.change.as_ref()? {
                Change::Renamed {
                    column,
                    to,
                    certain: true,
                    ..
                } => Some((&**column, &**to)),
                _ => None,
            })
    }

    /// A later push of a pull request replaces an earlier one, and never what was merged.
    fn add(&mut self, mut new: Vec<Sighting>, now: Timestamp) {
        let key = |sighting: &Sighting| sighting.change.as_ref().map(break_of);
        let (mut keys, is_merged) = (
            HashSet::new(),
            new.iter().any(|sighting| sighting.is_merged),
        );
        new.retain(|sighting| keys.insert(key(sighting)));
        let is_replaced = |old: &Sighting| keys.contains(&key(old)) && old.is_merged <= is_merged;
        self.seen
            .retain(|old| now.duration_since(old.at) < RELEVANT_FOR && !is_replaced(old));
        self.seen.extend(new);
    }
}
