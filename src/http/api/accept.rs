//! Accepts a fault as the baseline, if it is still the one that the caller saw.

use axum::{
    Json,
    body::Bytes,
    extract::{State, rejection::BytesRejection},
    http::StatusCode,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Problem, Reply,
    lists::{Segments, Shared},
};
use crate::app::{
    accept::{self, DataChanged},
    read_model,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Shown {
    version: String,
}

pub async fn accept(
    State(app): Shared,
    path: Segments<String>,
    body: Result<Bytes, BytesRejection>,
) -> Reply {
    let id = path?.0;
    let Shown { version } = serde_json::from_slice(&body?)
        .map_err(|error| Problem::bad_request(format!("the body is not as expected: {error}")))?;
    let fault = read_model::incident(&app, &id).await?;
    let fault =
        fault.ok_or_else(|| Problem::not_found(format!("there is no open incident {id:?}")))?;
    let conflict = |message: String| Problem::new(StatusCode::CONFLICT, message);
    if fault.version.is_none() || app.settings.dry_run {
        return Err(conflict("it cannot be accepted: its check has no baseline or did not run, or this server is in a dry run".to_owned()));
    }
    // A task of its own, so that a caller who hangs up cuts nothing short.
    let work = tokio::spawn(async move {
        let key = fault.key;
        let accepted = accept::accept_shown(&app, &key.entity, key.check, &version, "api").await;
        if let Err(error) = read_model::recheck(&app, &key.entity).await {
            tracing::warn!("the recheck after an acceptance failed: {error:#}");
        }
        accepted
    });
    match work.await.map_err(anyhow::Error::from)? {
        Ok(acceptance) => Ok(Json(json!(acceptance))),
        Err(error) if error.is::<DataChanged>() => Err(conflict(error.to_string())),
        Err(error) => Err(error.into()),
    }
}
