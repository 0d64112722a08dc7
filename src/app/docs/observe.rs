//! Reads what a set of documents depends on, in one walk that they all share.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Document, Options};
use crate::{
    app::App,
    catalog::Walk,
    docs::{Present, Record, Rename, Renames, Rules},
    domain::{Overlay, Urn},
    store::{self, Batch},
};

/// The RENAME statements that commits have made to one dataset.
#[derive(Serialize, Deserialize)]
struct Committed {
    renames: Vec<Rename>,
}

impl store::Record for Committed {
    const KIND: &'static str = "committed_renames";
}

pub(super) async fn observe(
    app: &App,
    documents: &[Document],
    overlay: &Overlay,
) -> Result<Present> {
    let documents: Vec<_> = documents
        .iter()
        .filter(|document| document.problem.is_none())
        .collect();
    let mut producers: HashMap<Urn, BTreeSet<Urn>> = HashMap::new();
    for Record { fingerprint, .. } in documents.iter().flat_map(|document| &document.records) {
        for (output, producer) in fingerprint.producers() {
            producers
                .entry(output.clone())
                .or_default()
                .insert(producer.clone());
        }
    }
    let catalog = app.catalog().await?;
    let mut walk = Walk::for_documents(&*catalog, producers);
    let mut read = HashSet::new();
    let mut pending: Vec<_> = documents.iter().map(|document| &document.scope).collect();
    while !pending.is_empty() {
        let mut frontier = BTreeSet::new();
        pending.retain(|scope| {
            let unread: Vec<_> = scope
                .covered(walk.snapshots())
                .into_iter()
                .filter(|urn| !read.contains(*urn))
                .collect();
            frontier.extend(unread.iter().copied().cloned());
            !unread.is_empty()
        });
        let frontier = Vec::from_iter(frontier);
        walk.step(&frontier).await?;
        read.extend(frontier);
    }
    Ok(Present::new(walk.finish(), overlay))
}

pub(super) async fn rules(app: &App, options: &Options) -> Result<Rules> {
    let mut renames = Renames {
        confirmed: options.renames.clone(),
        ..committed(app).await?
    };
    renames.learn(&options.overlay);
    Ok(Rules {
        renames,
        ignore: options.ignore.clone(),
        overlay: options.overlay.clone(),
        now: app.now(),
    })
}

/// Notes the certain renames of a merged commit, so that they count as certain once they are
/// ingested.
pub async fn remember_renames(app: &App, overlay: &Overlay) -> Result<()> {
    let mut known = committed(app).await?;
    let mut batch = Batch::default();
    known.learn(overlay);
    for (urn, renames) in known
        .committed
        .into_iter()
        .filter(|(urn, _)| overlay.contains_key(urn))
    {
        batch.put(urn, &Committed { renames });
    }
    app.store.save(batch).await
}

async fn committed(app: &App) -> Result<Renames> {
    let stored = app.store.all::<Committed>().await?.into_iter();
    Ok(Renames {
        committed: stored
            .map(|(urn, committed)| (Urn::new(urn), committed.renames))
            .collect(),
        confirmed: Vec::new(),
    })
}
