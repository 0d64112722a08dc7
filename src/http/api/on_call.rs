//! Accepts a fault as the baseline, and makes, lists and lifts silences.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Problem, Reply,
    input::{self, Body, Id, Parameters, Remark, Segments, Shared},
    lists::{not_watched, open_incident},
};
use crate::{
    app::{
        App,
        accept::{self, Acceptance, DataChanged},
        names, read_model,
        silence::{self, Silence, Silences},
    },
    domain::{Kind, Urn, text, time},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shown {
    /// As the root cause gave it.
    version: String,
    /// Who accepts it. It is not verified.
    actor: Option<Remark>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSilence {
    /// A watched model, dataset or platform, by its name or URN; or an open incident's URN.
    entity: String,
    /// How long it lasts.
    #[serde(rename = "for")]
    #[schemars(example = &"4h")]
    length: String,
    /// Why, for whoever finds it silenced.
    reason: Remark,
    /// Who asks. It is not verified.
    actor: Option<Remark>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lift {
    /// What is silenced, by its name or URN.
    entity: String,
    /// Who asks. It is not verified.
    actor: Option<Remark>,
}

#[derive(Serialize, JsonSchema)]
pub struct SilenceList {
    silences: Vec<Silence>,
}

pub async fn accept(
    State(app): Shared,
    Segments(Id { id }): Segments<Id>,
    Body(shown): Body<Shown>,
) -> Reply<Acceptance> {
    let fault = open_incident(&app, &id).await?;
    refuse_in_dry_run(&app)?;
    if fault.version.is_none() {
        return Err(conflict(
            "it cannot be accepted: its check has no baseline, or did not run",
        ));
    }
    // A task of its own, so that a caller who hangs up cuts nothing short.
    let work = tokio::spawn(async move {
        let key = fault.key;
        let actor = input::actor(shown.actor);
        let accepted =
            accept::accept_shown(&app, &key.entity, key.check, &shown.version, &actor).await;
        recheck(app, key.entity).await;
        accepted
    });
    match work.await.map_err(anyhow::Error::from)? {
        Ok(acceptance) => Ok(Json(acceptance)),
        Err(error) if error.is::<DataChanged>() => Err(conflict(error.to_string())),
        Err(error) => Err(error.into()),
    }
}

pub async fn silences(State(app): Shared) -> Reply<SilenceList> {
    let silences = Silences::load(&app).await?.sorted();
    Ok(Json(SilenceList { silences }))
}

pub async fn silence(State(app): Shared, Body(asked): Body<NewSilence>) -> Reply<Silence> {
    let entity = subject(&app, &asked.entity).await?;
    if !names::watched(&app).await?.is_checked(&entity) {
        return Err(not_watched(&entity));
    }
    let length = time::parse_duration(&asked.length).map_err(Problem::bad_request)?;
    let reason = text::one_line(asked.reason.0.trim());
    if reason.is_empty() {
        return Err(Problem::bad_request(
            "say why it is silenced, for whoever is on call next",
        ));
    }
    refuse_in_dry_run(&app)?;
    let made =
        silence::silence_as(&app, &input::actor(asked.actor), &entity, length, &reason).await?;
    tokio::spawn(recheck(app, entity));
    Ok(Json(made))
}

pub async fn lift(State(app): Shared, Parameters(asked): Parameters<Lift>) -> Reply<Silence> {
    let entity = subject(&app, &asked.entity).await?;
    if !Silences::load(&app).await?.has(&entity) {
        return Err(Problem::not_found(format!("{entity} is not silenced")));
    }
    refuse_in_dry_run(&app)?;
    let lifted = silence::lift_as(&app, &input::actor(asked.actor), &entity).await?;
    tokio::spawn(recheck(app, entity));
    Ok(Json(lifted))
}

/// An incident stands for its entity.
async fn subject(app: &App, name: &str) -> Result<Urn, Problem> {
    let urn = input::entity(app, name, names::CHECKED_OR_PLATFORM).await?;
    if urn.kind() != Kind::Incident {
        return Ok(urn);
    }
    let fault = read_model::incident(app, urn.as_str()).await?;
    (fault.map(|fault| fault.key.entity))
        .ok_or_else(|| Problem::not_found(format!("there is no open incident {urn}")))
}

async fn recheck(app: Arc<App>, entity: Urn) {
    if let Err(error) = read_model::recheck(&app, &entity).await {
        tracing::warn!("the recheck of {entity} failed: {error:#}");
    }
}

fn refuse_in_dry_run(app: &App) -> Result<(), Problem> {
    if app.settings.dry_run {
        return Err(conflict("this server is in a dry run"));
    }
    Ok(())
}

fn conflict(message: impl Into<String>) -> Problem {
    Problem::new(StatusCode::CONFLICT, message)
}
