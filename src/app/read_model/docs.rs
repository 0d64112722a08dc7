//! The verdicts of the last sweep of the verified documents.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    cache::ReadModel,
    records::{Failure, ONLY, only},
};
use crate::{
    app::{App, docs::DocReport},
    docs::{Edit, Verdict},
    domain::Urn,
    store::Record,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Docs {
    /// `None` until a sweep has succeeded.
    pub swept_at: Option<Timestamp>,
    pub failure: Option<Failure>,
    /// Stale first.
    pub docs: Vec<DocSummary>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DocSummary {
    /// A path or a URN.
    pub doc: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// What has changed since it was verified, in words.
    pub changes: Vec<String>,
    pub edits: Vec<Edit>,
    pub entities: Vec<Urn>,
    pub owners: Vec<Urn>,
    #[schemars(with = "Option<crate::domain::time::TimeText>")]
    pub verified_at: Option<Timestamp>,
}

impl Docs {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.docs
            .iter()
            .filter(|doc| doc.verdict == verdict)
            .count()
    }
}

impl Record for Docs {
    const KIND: &'static str = "board_docs";
    const IS_CACHED: bool = true;
}

/// Once a sweep has failed or been missed, no document is called fresh.
pub async fn docs(app: &App) -> Result<Arc<Docs>> {
    let mut docs = app
        .read_model
        .docs
        .at(app.store.revision::<Docs>().await?, only(&app.store))
        .await?;
    if docs.failure.is_some() || docs.swept_at < Some(ReadModel::read(app).await?.stale_before) {
        for doc in Arc::make_mut(&mut docs)
            .docs
            .iter_mut()
            .filter(|doc| doc.verdict == Verdict::Fresh)
        {
            (doc.verdict, doc.reason) = (
                Verdict::Unknown,
                Some("no sweep has checked it lately".to_owned()),
            );
        }
    }
    Ok(docs)
}

/// A sweep replaces every verdict, and a recheck only its own.
pub async fn save_docs(app: &App, reports: &[DocReport], is_sweep: bool) -> Result<()> {
    let mut saved = match is_sweep {
        true => Docs {
            swept_at: Some(app.now()),
            ..Docs::default()
        },
        false if reports.is_empty() => return Ok(()),
        false => only(&app.store).await?,
    };
    let judged: HashSet<_> = reports.iter().map(|report| &report.doc).collect();
    saved.docs.retain(|doc| !judged.contains(&doc.doc));
    saved.docs.extend(reports.iter().map(|report| {
        DocSummary {
            doc: report.doc.clone(),
            verdict: report.verdict,
            reason: report.reason.clone(),
            changes: report
                .changes
                .iter()
                .map(|change| change.reason.clone())
                .collect(),
            edits: report.edits.clone(),
            entities: report.entities.clone(),
            owners: report.owners.clone(),
            verified_at: report.verified_at,
        }
    }));
    saved.docs.sort_by_cached_key(|doc| {
        (
            doc.verdict != Verdict::Stale,
            doc.verdict == Verdict::Fresh,
            doc.doc.clone(),
        )
    });
    app.store.put(ONLY, &saved).await
}

/// For documents that a person has just verified. One that no sweep lists is left out, since it may
/// lie outside the watched folder.
pub async fn update_docs(app: &App, reports: &[DocReport]) -> Result<()> {
    let saved: Docs = only(&app.store).await?;
    let listed: HashSet<_> = saved.docs.iter().map(|doc| &doc.doc).collect();
    let reports = reports.iter().filter(|report| listed.contains(&report.doc));
    save_docs(app, &Vec::from_iter(reports.cloned()), false).await
}

pub async fn note_docs_failure(app: &App, error: &anyhow::Error) -> Result<()> {
    let saved: Docs = only(&app.store).await?;
    let failure = Some(Failure::new(app.now(), error));
    app.store.put(ONLY, &Docs { failure, ..saved }).await
}
