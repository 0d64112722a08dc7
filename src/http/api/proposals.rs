//! Lists proposals, and decides them one or many at a time.

use std::{collections::HashSet, sync::Arc};

use anyhow::Context;
use axum::{
    Json,
    body::Bytes,
    extract::{self, Path, rejection::BytesRejection},
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Problem, Reply,
    lists::{Parameters, Segments, Shared, urn},
    paging::{LARGEST_LIMIT, paging, reply},
};
use crate::{
    app::{
        App,
        guardian::review::{self, Decision},
    },
    domain::text,
    guardian::proposal::State,
};

const LONGEST_TEXT: usize = 1000;

type Body = Result<Bytes, BytesRejection>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProposalQuery {
    state: Option<State>,
    entity: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Remarks {
    reason: Option<String>,
    actor: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decisions {
    decision: Decision,
    ids: Vec<String>,
    reason: Option<String>,
    actor: Option<String>,
}

pub async fn list(app: Shared, asked: Uri, query: Parameters<ProposalQuery>) -> Reply {
    let ProposalQuery {
        state,
        entity,
        limit,
        offset,
    } = query?.0;
    let (entity, paging) = (
        entity.as_deref().map(urn).transpose()?,
        paging(limit, offset)?,
    );
    let all = review::list(&app).await?;
    let matches = all.iter().filter(|it| {
        state.is_none_or(|state| it.state == state)
            && entity
                .as_ref()
                .is_none_or(|urn| it.correction.entity == *urn)
    });
    Ok(reply(
        "proposals",
        paging.of(matches, |proposal| proposal),
        &asked,
    ))
}

pub async fn show(app: Shared, path: Segments<String>) -> Reply {
    let Path(id) = path?;
    let all = review::list(&app).await?;
    let proposal = all.iter().find(|proposal| proposal.id() == id);
    Ok(Json(json!(proposal.ok_or_else(|| no_such(&id))?)))
}

pub async fn decide_one(
    extract::State(app): Shared,
    path: Segments<(String, Decision)>,
    body: Body,
) -> Result<Response, Problem> {
    let (Path((id, decision)), Remarks { reason, actor }) = (path?, parse(body)?);
    decide(
        app,
        Decisions {
            decision,
            ids: vec![id],
            reason,
            actor,
        },
    )
    .await
}

pub async fn decide_many(extract::State(app): Shared, body: Body) -> Result<Response, Problem> {
    decide(app, parse(body)?).await
}

async fn decide(
    app: Arc<App>,
    Decisions {
        decision,
        ids,
        reason,
        actor,
    }: Decisions,
) -> Result<Response, Problem> {
    if !(1..=LARGEST_LIMIT).contains(&ids.len()) {
        return Err(Problem::bad_request(format!(
            "ids must name from 1 to {LARGEST_LIMIT} proposals"
        )));
    }
    if [&reason, &actor]
        .into_iter()
        .flatten()
        .any(|text| text.chars().count() > LONGEST_TEXT)
    {
        return Err(Problem::bad_request(format!(
            "reason and actor take at most {LONGEST_TEXT} characters"
        )));
    }
    let known: HashSet<_> = review::list(&app)
        .await?
        .iter()
        .map(|proposal| proposal.id().to_owned())
        .collect();
    if let Some(unknown) = ids.iter().find(|id| !known.contains(*id)) {
        return Err(no_such(unknown));
    }
    // The name is only the caller's word, so the trail says how it came.
    let actor = actor.map_or("api".to_owned(), |name| {
        format!("api:{}", text::one_line(&name))
    });
    let dry_run = app.settings.dry_run;
    // A task of its own, so that a client that hangs up does not leave the batch half done.
    let deciding = tokio::spawn(async move {
        review::decide(&app, decision, &ids, &actor, reason.as_deref()).await
    });
    let reviewed = deciding.await.context("the decision was cut short")??;
    let status = if reviewed.met_conflict || !reviewed.errors.is_empty() {
        StatusCode::CONFLICT
    } else {
        StatusCode::OK
    };
    let body =
        json!({"proposals": reviewed.proposals, "errors": reviewed.errors, "dry_run": dry_run});
    Ok((status, Json(body)).into_response())
}

fn parse<T: DeserializeOwned>(body: Body) -> Result<T, Problem> {
    let body = body?;
    serde_json::from_slice(if body.is_empty() { b"{}" } else { &body }).map_err(|error| {
        Problem::bad_request(format!("the body is not the JSON expected: {error}"))
    })
}

fn no_such(id: &str) -> Problem {
    Problem::not_found(format!("there is no proposal {id:?}"))
}
