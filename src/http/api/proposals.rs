//! Lists proposals, and decides them one or many at a time.

use std::{borrow::Cow, collections::HashSet, sync::Arc};

use anyhow::Context;
use axum::{
    Json, extract,
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Problem, Reply,
    input::{self, Body, Id, Parameters, Remark, Segments, Shared},
    openapi::{Output, response},
    paging::{LARGEST_LIMIT, Limit, More},
};
use crate::{
    app::{
        App,
        guardian::review::{self, Decision},
        names,
    },
    domain::Kind,
    guardian::proposal::{Proposal, State},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProposalQuery {
    state: Option<State>,
    /// A URN, or the name of a dataset that has a proposal.
    entity: Option<String>,
    #[serde(default)]
    limit: Limit,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
pub struct DecisionPath {
    id: String,
    decision: Decision,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remarks {
    reason: Option<Remark>,
    /// Who decided. It is not verified.
    actor: Option<Remark>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decisions {
    decision: Decision,
    #[schemars(length(min = 1, max = LARGEST_LIMIT))]
    ids: Vec<String>,
    reason: Option<Remark>,
    /// Who decided. It is not verified.
    actor: Option<Remark>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProposalPage {
    proposals: Vec<Proposal>,
    #[serde(flatten)]
    more: More,
}

#[derive(Serialize, JsonSchema)]
pub struct Decided {
    /// As they stand now.
    proposals: Vec<Proposal>,
    errors: Vec<String>,
    /// The server writes nothing.
    dry_run: bool,
    #[serde(skip)]
    status: StatusCode,
}

impl IntoResponse for Decided {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

impl Output for Decided {
    fn describe(responses: &mut Value, schemas: &mut SchemaGenerator) {
        responses["200"] = response::<Self>("All were decided", schemas);
        responses["409"] = response::<Self>("Some were not decided, and the rest were", schemas);
    }
}

pub async fn list(
    app: Shared,
    asked: Uri,
    Parameters(query): Parameters<ProposalQuery>,
) -> Reply<ProposalPage> {
    let all = review::list(&app).await?;
    let entities = all
        .iter()
        .map(|proposal| proposal.correction.entity.clone());
    let entity = (query.entity.as_deref())
        .map(|name| names::Directory::of(entities).one(name, &[Kind::Dataset]))
        .transpose()?;
    let matches = all.iter().filter(|proposal| {
        query.state.is_none_or(|state| proposal.state == state)
            && (entity.as_ref()).is_none_or(|urn| proposal.correction.entity == *urn)
    });
    let page = query.limit.after(query.offset).of(matches, Cow::into_owned);
    Ok(Json(ProposalPage {
        more: More::of(&page, &asked),
        proposals: page.items,
    }))
}

pub async fn show(app: Shared, Segments(Id { id }): Segments<Id>) -> Reply<Proposal> {
    let all = review::list(&app).await?;
    let proposal = all.iter().find(|proposal| proposal.id() == id);
    proposal
        .map(Cow::into_owned)
        .map(Json)
        .ok_or_else(|| no_such(&id))
}

pub async fn decide_one(
    extract::State(app): Shared,
    Segments(DecisionPath { id, decision }): Segments<DecisionPath>,
    Body(Remarks { reason, actor }): Body<Remarks>,
) -> Result<Decided, Problem> {
    let decisions = Decisions {
        decision,
        ids: vec![id],
        reason,
        actor,
    };
    decide(app, decisions).await
}

pub async fn decide_many(
    extract::State(app): Shared,
    Body(decisions): Body<Decisions>,
) -> Result<Decided, Problem> {
    decide(app, decisions).await
}

async fn decide(app: Arc<App>, asked: Decisions) -> Result<Decided, Problem> {
    if !(1..=LARGEST_LIMIT).contains(&asked.ids.len()) {
        return Err(Problem::bad_request(format!(
            "ids must name from 1 to {LARGEST_LIMIT} proposals"
        )));
    }
    let known: HashSet<_> = review::list(&app)
        .await?
        .iter()
        .map(|proposal| proposal.id().to_owned())
        .collect();
    if let Some(unknown) = asked.ids.iter().find(|id| !known.contains(*id)) {
        return Err(no_such(unknown));
    }
    let dry_run = app.settings.dry_run;
    // A task of its own, so that a client that hangs up does not leave the batch half done.
    let deciding = tokio::spawn(async move {
        let actor = input::actor(asked.actor);
        let reason = asked.reason.as_ref().map(|Remark(text)| &**text);
        review::decide(&app, asked.decision, &asked.ids, &actor, reason).await
    });
    let reviewed = deciding.await.context("the decision was cut short")??;
    let status = if reviewed.met_conflict || !reviewed.errors.is_empty() {
        StatusCode::CONFLICT
    } else {
        StatusCode::OK
    };
    Ok(Decided {
        proposals: reviewed.proposals,
        errors: reviewed.errors,
        dry_run,
        status,
    })
}

fn no_such(id: &str) -> Problem {
    Problem::not_found(format!("there is no proposal {id:?}"))
}
