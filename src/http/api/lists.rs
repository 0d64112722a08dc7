//! The routes that only read. They answer from the state, and never wait for a pass or for DataHub.

use std::sync::Arc;

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::Uri,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Problem, Reply,
    paging::{paging, reply, with_parameter},
};
use crate::{
    app::{
        App, dependencies,
        read_model::{self},
    },
    docs::Verdict,
    domain::Urn,
    monitor::{CheckName, Severity, Status},
};

pub type Shared = State<Arc<App>>;
/// An unknown parameter is refused, since a mistyped filter would pass for an answer.
pub type Parameters<T> = Result<Query<T>, QueryRejection>;
pub type Segments<T> = Result<Path<T>, PathRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelQuery {
    status: Option<Status>,
    q: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncidentQuery {
    check: Option<CheckName>,
    severity: Option<Severity>,
    model: Option<String>,
    q: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DocQuery {
    verdict: Option<Verdict>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    entity: Option<String>,
    before: Option<String>,
    limit: Option<usize>,
}

pub fn urn(text: &str) -> Result<Urn, Problem> {
    text.parse().map_err(Problem::bad_request)
}

pub async fn status(State(app): Shared) -> Reply {
    let mut status = json!(read_model::overview(&app).await?);
    status["dependencies"] = json!(dependencies::list(&app).await);
    Ok(Json(status))
}

pub async fn models(State(app): Shared, asked: Uri, query: Parameters<ModelQuery>) -> Reply {
    let ModelQuery {
        status,
        q,
        limit,
        offset,
    } = query?.0;
    let filter = read_model::ModelQuery {
        search: q.unwrap_or_default(),
        status,
        ..read_model::ModelQuery::default()
    };
    Ok(reply(
        "models",
        read_model::models(&app, &filter, paging(limit, offset)?).await?,
        &asked,
    ))
}

pub async fn model(State(app): Shared, path: Segments<String>) -> Reply {
    let urn = urn(&path?.0)?;
    let model = read_model::model(&app, &urn).await?;
    Ok(Json(json!(model.ok_or_else(|| Problem::not_found(
        format!("no pass has watched a model {urn}")
    ))?)))
}

pub async fn incidents(State(app): Shared, asked: Uri, query: Parameters<IncidentQuery>) -> Reply {
    let IncidentQuery {
        check,
        severity,
        model,
        q,
        limit,
        offset,
    } = query?.0;
    if let Some(unknown) = check
        .as_ref()
        .filter(|name| app.checks.get(name.as_str()).is_none())
    {
        let known = crate::domain::text::list(
            app.checks.iter().map(|check| check.name.to_string()),
            usize::MAX,
        );
        return Err(Problem::bad_request(format!(
            "there is no check {:?}; there are {known}",
            unknown.as_str()
        )));
    }
    let model = model.as_deref().map(urn).transpose()?;
    let filter = read_model::IncidentQuery {
        search: q.unwrap_or_default(),
        check,
        severity,
        model,
    };
    let mut page = reply(
        "incidents",
        read_model::incidents(&app, &filter, paging(limit, offset)?).await?,
        &asked,
    );
    // An empty list means little unless a pass has looked.
    let overview = read_model::overview(&app).await?;
    (page.0["last_good_pass"], page.0["is_stale"]) =
        (json!(overview.last_good_pass), json!(overview.is_stale));
    Ok(page)
}

pub async fn incident(State(app): Shared, path: Segments<String>) -> Reply {
    let Path(id) = path?;
    let incident = read_model::incident(&app, &id).await?;
    Ok(Json(json!(incident.ok_or_else(|| Problem::not_found(
        format!("there is no open incident {id:?}")
    ))?)))
}

pub async fn docs(State(app): Shared, asked: Uri, query: Parameters<DocQuery>) -> Reply {
    let DocQuery {
        verdict,
        limit,
        offset,
    } = query?.0;
    let swept = read_model::docs(&app).await?;
    let matches = swept
        .docs
        .iter()
        .filter(|doc| verdict.is_none_or(|verdict| doc.verdict == verdict));
    let mut page = reply(
        "docs",
        paging(limit, offset)?.of(matches, |doc| doc),
        &asked,
    );
    page.0["swept_at"] = json!(swept.swept_at);
    Ok(page)
}

/// Paged by id, since entries arrive at the front while a client reads.
pub async fn audit(State(app): Shared, asked: Uri, query: Parameters<AuditQuery>) -> Reply {
    let AuditQuery {
        entity,
        before,
        limit,
    } = query?.0;
    let (entity, limit) = (
        entity.as_deref().map(urn).transpose()?,
        paging(limit, None)?.limit,
    );
    if before
        .as_ref()
        .is_some_and(|id| id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        return Err(Problem::bad_request("before must be the id of an entry"));
    }
    let mut entries = app
        .store
        .audit_trail(entity.as_ref(), before.as_deref(), limit as u32 + 1)
        .await?;
    let next =
        (entries.len() > limit).then(|| with_parameter(&asked, "before", &entries[limit - 1].id));
    entries.truncate(limit);
    Ok(Json(json!({"entries": entries, "next": next})))
}
