//! Remembers which commit made each breaking change, for when the catalog shows it later.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Analysis;
use crate::{
    app::{App, docs, record_cache::RecordCache},
    domain::Change,
    guardian::bind::What,
    monitor::observed::{Commit, CommitSightings},
    store::Batch,
};

pub async fn remember(app: &App, analysis: &Analysis, is_merged: bool) -> Result<()> {
    let mut seen = BTreeMap::<_, Vec<_>>::new();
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
        for member in analysis.lineage.asset(&bound.dataset).members {
            seen.entry(member)
                .or_default()
                .push((change.clone(), commit.clone()));
        }
    }
    let _alone = app.store.lock("commits").await?;
    let mut known = RecordCache::<CommitSightings>::load(&app.store, seen.keys().copied()).await?;
    for (dataset, new) in seen {
        known.edit(dataset, |sightings| {
            sightings.add(new, is_merged, app.now())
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
