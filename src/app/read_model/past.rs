//! The root causes that have ended, so that an incident's page outlives it.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::records::{ONLY, RootCause, only};
use crate::{
    app::{App, scan::Assessment},
    domain::Urn,
    monitor::{
        Status,
        plugin::{ColumnHistogram, Histograms, SideRecord},
    },
    store::{Batch, Record},
};

const INCIDENTS_KEPT: usize = 500;
/// How many items are kept of each list in a root cause.
const ITEMS_KEPT: usize = 50;
const COLUMNS_KEPT: usize = 4;

/// The one that ended last comes first.
#[derive(Default, Serialize, Deserialize)]
pub struct PastIncidents(pub Vec<PastIncident>);

#[derive(Clone, Serialize, Deserialize)]
pub struct PastIncident {
    /// As it was last shown, with its lists cut short.
    pub cause: RootCause,
    pub model_count: usize,
    pub ended: Timestamp,
    /// Its worst columns, as they were when it began.
    pub columns: Vec<ColumnHistogram>,
}

/// The worst columns of a standing root cause, by its id. The check's own drawing moves on.
#[derive(Serialize, Deserialize)]
struct Picture(Vec<ColumnHistogram>);

impl Record for PastIncidents {
    const KIND: &'static str = "board_past";
    const IS_CACHED: bool = true;
}

impl Record for Picture {
    const KIND: &'static str = "board_picture";
}

impl PastIncident {
    pub fn lasted(&self) -> SignedDuration {
        self.ended.duration_since(self.cause.since)
    }
}

impl PastIncidents {
    /// `id` is an incident's URN, or a root cause's id for the last time that it failed.
    pub fn find(&self, id: &str) -> Option<&PastIncident> {
        self.0.iter().find(|past| past.cause.has_id(id))
    }

    pub fn reaching<'a>(&'a self, model: &'a Urn) -> impl Iterator<Item = &'a PastIncident> {
        (self.0.iter()).filter(|past| past.cause.affected_models.contains(model))
    }
}

pub async fn past_incidents(app: &App) -> Result<Arc<PastIncidents>> {
    let revision = app.store.revision::<PastIncidents>().await?;
    app.read_model.past.at(revision, only(&app.store)).await
}

/// Notes the root causes that a pass has added to the list, and those that it has taken off.
pub(super) async fn note_changes(
    app: &App,
    assessment: &Assessment,
    [before, after]: [&[RootCause]; 2],
    batch: &mut Batch,
) -> Result<()> {
    let begun = difference(after, before);
    let entities: Vec<_> = begun
        .iter()
        .map(|cause| cause.key.entity.as_str())
        .collect();
    let mut drawn = (app
        .store
        .get_of_kind::<Histograms>(Histograms::KIND, &entities))
    .await?;
    for cause in begun {
        let check = app.checks.get(cause.key.check.as_str());
        if check.is_some_and(|check| check.about.records.contains(&Histograms::KIND))
            && let Some(histograms) = drawn.remove(cause.key.entity.as_str())
        {
            let drifted = histograms
                .columns
                .into_iter()
                .filter(|column| column.drifted);
            batch.put(&cause.id, &Picture(drifted.take(COLUMNS_KEPT).collect()));
        }
    }

    let gone = difference(before, after);
    let ids: Vec<_> = gone.iter().map(|cause| &*cause.id).collect();
    let mut pictures = app.store.get_many::<Picture>(&ids).await?;
    pictures.keys().for_each(|id| batch.delete::<Picture>(id));
    // One that had no incident also leaves the list when its check cannot run, which is no ending.
    let has_ended = |cause: &&RootCause| {
        let outcome = assessment.results.outcomes.get(&cause.key);
        cause.incident.is_some() || outcome.is_some_and(|outcome| outcome.status() == Status::Ok)
    };
    let ended = gone.into_iter().filter(has_ended).take(INCIDENTS_KEPT);
    let mut past: Vec<_> = ended
        .map(|cause| PastIncident {
            cause: shortened(cause),
            model_count: cause.affected_models.len(),
            ended: assessment.now,
            columns: (pictures.remove(&cause.id)).map_or(Vec::new(), |picture| picture.0),
        })
        .collect();
    if !past.is_empty() {
        let earlier = past_incidents(app).await?;
        past.extend(earlier.0.iter().take(INCIDENTS_KEPT - past.len()).cloned());
        batch.put(ONLY, &PastIncidents(past));
    }
    Ok(())
}

fn difference<'a>(causes: &'a [RootCause], others: &[RootCause]) -> Vec<&'a RootCause> {
    let ids: HashSet<_> = others.iter().map(|cause| &cause.id).collect();
    causes
        .iter()
        .filter(|cause| !ids.contains(&cause.id))
        .collect()
}

fn shortened(cause: &RootCause) -> RootCause {
    let mut cause = RootCause {
        evidence: None,
        version: None,
        held: None,
        silenced: None,
        unconfirmed: None,
        ..cause.clone()
    };
    cause.affected_models.truncate(ITEMS_KEPT);
    cause.details.truncate(ITEMS_KEPT);
    cause.symptoms.truncate(ITEMS_KEPT);
    cause.costs.truncate(ITEMS_KEPT);
    cause
}
