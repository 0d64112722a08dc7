//! The routes that only read. They answer from the state, and never wait for a pass or for DataHub.

use axum::{Json, extract::State, http::Uri};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Problem, Reply,
    input::{Id, Parameters, Segments, Shared, entity},
    paging::{Limit, More, with_parameter},
};
use crate::{
    app::{
        App, dependencies, names,
        read_model::{self, DocSummary, Event, ModelDetail, ModelSummary, Overview, RootCause},
    },
    docs::Verdict,
    domain::{Kind, Urn, text, time::TimeText},
    monitor::{CheckName, Severity, Status},
    store::AuditEntry,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelQuery {
    status: Option<Status>,
    /// Words that must all match, in any letter case.
    #[serde(default)]
    q: String,
    #[serde(default)]
    limit: Limit,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
pub struct ModelPath {
    /// Its name or URN.
    urn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IncidentQuery {
    check: Option<CheckName>,
    severity: Option<Severity>,
    /// The name or URN of a model that it hurts.
    model: Option<String>,
    /// Words that must all match, in any letter case.
    #[serde(default)]
    q: String,
    #[serde(default)]
    limit: Limit,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DocQuery {
    verdict: Option<Verdict>,
    #[serde(default)]
    limit: Limit,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditQuery {
    /// A name or a URN.
    entity: Option<String>,
    /// Only entries older than the one with this id.
    #[schemars(regex(pattern = "^[0-9a-fA-F]+$"))]
    before: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryQuery {
    /// The name or URN of a watched model or dataset.
    entity: String,
    #[serde(default)]
    limit: Limit,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PerformanceQuery {
    /// Its name or URN.
    model: String,
    /// How many of its latest days to give; all by default.
    days: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct ServiceStatus {
    #[serde(flatten)]
    overview: Overview,
    dependencies: Vec<dependencies::Status>,
}

#[derive(Serialize, JsonSchema)]
pub struct ModelPage {
    models: Vec<ModelSummary>,
    #[serde(flatten)]
    more: More,
}

#[derive(Serialize, JsonSchema)]
pub struct IncidentPage {
    incidents: Vec<RootCause>,
    #[serde(flatten)]
    more: More,
    /// An empty list means little unless a pass has looked.
    #[schemars(with = "Option<TimeText>")]
    last_good_pass: Option<Timestamp>,
    /// Passes have been missed, so the list may be incomplete.
    is_stale: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct DocPage {
    docs: Vec<DocSummary>,
    #[serde(flatten)]
    more: More,
    #[schemars(with = "Option<TimeText>")]
    swept_at: Option<Timestamp>,
}

#[derive(Serialize, JsonSchema)]
pub struct AuditPage {
    entries: Vec<AuditEntry>,
    /// The path of the next page.
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct HistoryPage {
    entity: Urn,
    events: Vec<Event>,
    #[serde(flatten)]
    more: More,
}

pub async fn status(State(app): Shared) -> Reply<ServiceStatus> {
    Ok(Json(ServiceStatus {
        overview: read_model::overview(&app).await?,
        dependencies: dependencies::list(&app).await,
    }))
}

pub async fn models(
    State(app): Shared,
    asked: Uri,
    Parameters(query): Parameters<ModelQuery>,
) -> Reply<ModelPage> {
    let filter = read_model::ModelQuery {
        search: query.q,
        status: query.status,
        ..read_model::ModelQuery::default()
    };
    let page = read_model::models(&app, &filter, query.limit.after(query.offset)).await?;
    Ok(Json(ModelPage {
        more: More::of(&page, &asked),
        models: page.items,
    }))
}

pub async fn model(State(app): Shared, Segments(path): Segments<ModelPath>) -> Reply<ModelDetail> {
    let urn = entity(&app, &path.urn, &[Kind::Model]).await?;
    let model = read_model::model(&app, &urn).await?;
    model.map(Json).ok_or_else(|| not_watched(&urn))
}

pub async fn incidents(
    State(app): Shared,
    asked: Uri,
    Parameters(query): Parameters<IncidentQuery>,
) -> Reply<IncidentPage> {
    if let Some(unknown) =
        (query.check.as_ref()).filter(|name| app.checks.get(name.as_str()).is_none())
    {
        let known = text::list(
            app.checks.iter().map(|check| check.name.to_string()),
            usize::MAX,
        );
        return Err(Problem::bad_request(format!(
            "there is no check {:?}; there are {known}",
            unknown.as_str()
        )));
    }
    let model = match &query.model {
        Some(name) => Some(entity(&app, name, &[Kind::Model]).await?),
        None => None,
    };
    let filter = read_model::IncidentQuery {
        search: query.q,
        check: query.check,
        severity: query.severity,
        model,
    };
    let page = read_model::incidents(&app, &filter, query.limit.after(query.offset)).await?;
    let overview = read_model::overview(&app).await?;
    Ok(Json(IncidentPage {
        more: More::of(&page, &asked),
        incidents: page.items,
        last_good_pass: overview.last_good_pass,
        is_stale: overview.is_stale,
    }))
}

pub async fn incident(State(app): Shared, Segments(Id { id }): Segments<Id>) -> Reply<RootCause> {
    open_incident(&app, &id).await.map(Json)
}

pub async fn history(
    State(app): Shared,
    asked: Uri,
    Parameters(query): Parameters<HistoryQuery>,
) -> Reply<HistoryPage> {
    let urn = entity(&app, &query.entity, names::CHECKED).await?;
    let events = (read_model::history_of(&app, &urn).await?).ok_or_else(|| not_watched(&urn))?;
    let page = query.limit.after(query.offset).of(events, |event| event);
    Ok(Json(HistoryPage {
        entity: urn,
        more: More::of(&page, &asked),
        events: page.items,
    }))
}

pub async fn performance(
    State(app): Shared,
    Parameters(query): Parameters<PerformanceQuery>,
) -> Reply<read_model::ModelPerformance> {
    let urn = entity(&app, &query.model, &[Kind::Model]).await?;
    let found = read_model::performance(&app, &urn, query.days.unwrap_or(usize::MAX)).await?;
    found.map(Json).ok_or_else(|| not_watched(&urn))
}

pub async fn docs(
    State(app): Shared,
    asked: Uri,
    Parameters(query): Parameters<DocQuery>,
) -> Reply<DocPage> {
    let swept = read_model::docs(&app).await?;
    let matches = (swept.docs.iter())
        .filter(|doc| query.verdict.is_none_or(|verdict| doc.verdict == verdict));
    let page = query
        .limit
        .after(query.offset)
        .of(matches, DocSummary::clone);
    Ok(Json(DocPage {
        more: More::of(&page, &asked),
        docs: page.items,
        swept_at: swept.swept_at,
    }))
}

/// Paged by id, since entries arrive at the front while a client reads.
pub async fn audit(
    State(app): Shared,
    asked: Uri,
    Parameters(query): Parameters<AuditQuery>,
) -> Reply<AuditPage> {
    let is_id = |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let before = query.before.as_deref();
    if !before.is_none_or(is_id) {
        return Err(Problem::bad_request("before must be the id of an entry"));
    }
    let about = match &query.entity {
        Some(name) => Some(entity(&app, name, names::CHECKED).await?),
        None => None,
    };
    let Limit(limit) = query.limit;
    let mut entries = (app
        .store
        .audit_trail(about.as_ref(), before, limit as u32 + 1))
    .await?;
    let next =
        (entries.len() > limit).then(|| with_parameter(&asked, "before", &entries[limit - 1].id));
    entries.truncate(limit);
    Ok(Json(AuditPage { entries, next }))
}

/// `id` is a root cause's own, or its incident's URN.
pub async fn open_incident(app: &App, id: &str) -> Result<RootCause, Problem> {
    let fault = read_model::incident(app, id).await?;
    fault.ok_or_else(|| Problem::not_found(format!("there is no open incident {id:?}")))
}

pub fn not_watched(urn: &Urn) -> Problem {
    Problem::not_found(format!("no pass has watched {urn}"))
}
