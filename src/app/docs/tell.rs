//! Tells owners, once, which of their documents a change has made wrong.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{DocReport, Document, Home};
use crate::{
    app::{
        App,
        notify::{Audience, Router, outbox},
    },
    docs::{Difference, Verdict},
    domain::{Lineage, Urn, text},
    monitor::Severity,
    notify::{Destination, List, Message},
    store::{Batch, Record},
};

const ITEMS_LISTED: usize = 20;

/// The changes that a document's owners have heard of since one verification.
#[derive(PartialEq, Serialize, Deserialize)]
struct Told {
    verified: Option<Timestamp>,
    changes: BTreeSet<String>,
}

impl Record for Told {
    const KIND: &'static str = "told_of_stale_doc";
}

/// What one changed entity has done to the documents that one destination answers for.
#[derive(Default)]
struct News<'a> {
    reasons: BTreeSet<&'a str>,
    docs: BTreeSet<&'a str>,
}

/// Identifies a change by its wording. Siblings share a name, so the same change to both is
/// announced once.
fn key(change: &Difference) -> String {
    text::digest(&change.reason.to_lowercase(), 16)
}

/// Queues the messages, and returns the documents that have gone stale or gained a reason.
pub(super) async fn tell(
    app: &App,
    documents: &[Document],
    reports: &[DocReport],
    lineage: &Lineage,
) -> Result<BTreeSet<String>> {
    let _turn = app.store.lock("docs-news").await?;
    let told = app.store.all::<Told>().await?;
    let mut batch = Batch::default();
    let mut fresh_news = Vec::new();
    for (document, report) in documents.iter().zip(reports) {
        let (id, was_marked) = match &document.home {
            Home::File(place) => (place.path.display().to_string(), false),
            Home::Catalog(urn, marks) => (urn.to_string(), marks.already_show(report)),
            Home::Nowhere => continue,
        };
        let before = told.get(&id);
        match report.verdict {
            Verdict::Fresh if before.is_some() => batch.delete::<Told>(id),
            Verdict::Stale => {
                let heard = before
                    .filter(|told| told.verified == report.verified_at)
                    .map(|told| &told.changes);
                let unheard = report
                    .changes
                    .iter()
                    .filter(|change| heard.is_none_or(|heard| !heard.contains(&key(change))));
                let unheard: Vec<_> = unheard.collect();
                if !unheard.is_empty() {
                    let changes = report
                        .changes
                        .iter()
                        .map(key)
                        .chain(heard.into_iter().flatten().cloned())
                        .collect();
                    batch.put(
                        id,
                        &Told {
                            verified: report.verified_at,
                            changes,
                        },
                    );
                    // A verdict is written only after it has been told, so losing the state repeats
                    // nothing.
                    fresh_news
                        .extend((before.is_some() || !was_marked).then_some((report, unheard)));
                }
            }
            _ => {}
        }
    }
    let audiences: Vec<_> = fresh_news
        .iter()
        .map(|(report, changes)| audience(report, changes, lineage))
        .collect();
    let router = Router::new(app, &audiences.iter().collect::<Vec<_>>()).await?;
    let mut messages: BTreeMap<(String, &Urn), (Destination, News)> = BTreeMap::new();
    for ((report, changes), audience) in fresh_news.iter().zip(&audiences) {
        // A wrong document is no reason to wake anyone.
        for to in router
            .destinations(audience)
            .into_iter()
            .filter(|to| !matches!(to, Destination::Pagerduty { .. }))
        {
            for change in changes {
                let cause = lineage.asset(&change.entity).urn();
                let (_, news) = messages
                    .entry((to.label(), cause))
                    .or_insert_with(|| (to.clone(), News::default()));
                news.reasons.insert(&change.reason);
                news.docs.insert(&report.doc);
            }
        }
    }
    for ((_, cause), (to, news)) in messages.iter().filter(|_| !app.settings.dry_run) {
        outbox::send(&mut batch, to, &message(app, cause, news));
    }
    app.store.save(batch).await?;
    app.wake_workers();
    Ok(fresh_news
        .iter()
        .map(|(report, _)| report.doc.clone())
        .collect())
}

/// It is the document that needs mending, so its owners come before those of what changed.
fn audience<'a>(
    report: &'a DocReport,
    changes: &[&'a Difference],
    lineage: &'a Lineage,
) -> Audience<'a> {
    Audience {
        entities: report
            .entities
            .iter()
            .map(|urn| lineage.asset(urn))
            .collect(),
        affected: changes
            .iter()
            .map(|change| lineage.asset(&change.entity))
            .collect(),
        severity: Severity::Warn,
    }
}

fn message(app: &App, cause: &Urn, News { reasons, docs }: &News) -> Message {
    let datahub = &app.settings.datahub;
    let item = |doc: &&str| match doc.parse::<Urn>() {
        Ok(urn) => (urn.name().into_owned(), datahub.link(&urn)),
        Err(_) => ((*doc).to_owned(), None),
    };
    let subject = if docs.len() == 1 {
        "This doc is".to_owned()
    } else {
        format!("These {} docs are", docs.len())
    };
    let next_step = "`dataforge docs status URN|FILE --explain` shows the edits to make.";
    Message {
        subject: format!("stale-docs-{:016x}", rand::random::<u64>()),
        severity: Severity::Warn.to_string(),
        title: format!(
            "{subject} now wrong because {} changed",
            text::one_line(&cause.name())
        ),
        paragraphs: vec![
            text::list(reasons.iter().copied(), 10),
            next_step.to_owned(),
        ],
        lists: vec![List {
            heading: "Stale documents".to_owned(),
            items: docs.iter().take(ITEMS_LISTED).map(item).collect(),
            count: docs.len(),
        }],
        link: datahub.link(cause),
        data: json!({"kind": "stale_docs", "entity": cause, "reasons": reasons, "docs": docs}),
        ..Message::default()
    }
}
