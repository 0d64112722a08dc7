//! The pages about dataforge itself: its audit trail and its dependencies.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};

use super::frame::{Answer, Asked, Frame, href, render};
use crate::{
    app::{
        App,
        dependencies::{self, Health, Status},
        names::{self, Directory},
    },
    domain::{Kind, Urn},
    store::{AuditEntry, AuditKind},
};

const ENTRIES_A_PAGE: usize = 50;

#[derive(Template)]
#[template(path = "console/audit.html")]
struct Audit {
    frame: Frame,
    /// What was typed.
    name: String,
    about: Option<Urn>,
    /// Why the name means no one entity.
    unmatched: Option<String>,
    rows: Vec<AuditRow>,
    older: Option<String>,
}

struct AuditRow {
    entry: AuditEntry,
    kind: &'static str,
    detail: Option<String>,
}

#[derive(Template)]
#[template(path = "console/dependencies.html")]
struct Dependencies {
    frame: Frame,
    /// Each with the class that colours it.
    used: Vec<(&'static str, Status)>,
    unused: Vec<Status>,
}

/// The entity that a name means, or else why it means none. An empty name gives neither.
async fn audited_entity(app: &App, name: &str) -> anyhow::Result<(Option<Urn>, Option<String>)> {
    if name.is_empty() {
        return Ok((None, None));
    }
    let kinds = [Kind::Dataset, Kind::Model, Kind::Platform];
    Ok(match names::watched(app).await?.one(name, &kinds) {
        Ok(urn) => (Some(urn), None),
        // A table that no model reads may still have proposals or documents.
        Err(unknown) => {
            match Directory::of(app.store.audited_entities().await?).one(name, &kinds) {
                Ok(urn) => (Some(urn), None),
                Err(_) => (None, Some(unknown.to_string())),
            }
        }
    })
}

pub async fn audit(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let name = asked.urn.trim();
    let (about, unmatched) = audited_entity(&app, name).await?;
    let before = Some(asked.before.as_str()).filter(|id| !id.is_empty());
    let mut entries = app
        .store
        .audit_trail(about.as_ref(), before, ENTRIES_A_PAGE as u32 + 1)
        .await?;
    entries.retain(|_| unmatched.is_none());
    let has_older = entries.len() > ENTRIES_A_PAGE;
    entries.truncate(ENTRIES_A_PAGE);
    let older = entries
        .last()
        .filter(|_| has_older)
        .map(|last| href("/audit", &[("urn", &asked.urn), ("before", &last.id)]));
    let row = |entry: AuditEntry| AuditRow {
        kind: match entry.kind {
            AuditKind::Event => "event",
            AuditKind::Decision => "decision",
            AuditKind::ModelCall => "model call",
            AuditKind::Write => "write",
        },
        detail: (!entry.detail.is_null()).then(|| format!("{:#}", entry.detail)),
        entry,
    };
    let rows = entries.into_iter().map(row).collect();
    render(&Audit {
        frame: Frame::new(&app, "/audit", "Audit", &asked).await?,
        name: name.to_owned(),
        about,
        unmatched,
        rows,
        older,
    })
}

pub async fn dependencies(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let mut used = Vec::new();
    let mut unused = Vec::new();
    for status in dependencies::list(&app).await {
        match status.health {
            Health::NotConfigured => unused.push(status),
            Health::Untried => used.push(("unknown", status)),
            Health::Working => used.push(("ok", status)),
            Health::Failing => used.push(("failing", status)),
        }
    }
    render(&Dependencies {
        frame: Frame::new(&app, "/dependencies", "Dependencies", &asked).await?,
        used,
        unused,
    })
}
