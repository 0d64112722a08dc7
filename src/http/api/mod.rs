//! `/api/v1`: JSON over the same use cases as the command line.

mod input;
mod lists;
mod on_call;
mod openapi;
mod paging;
mod problem;
mod proposals;

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, routing::get};

use self::openapi::Api;
pub use self::problem::Problem;
use crate::app::App;

const ROOT: &str = "/api/v1";
const DESCRIPTION: &str = "What the last passes found, on-call actions, and the queue of catalog corrections. \
    Reads answer from the state. Names and texts come from the catalog and from commits, so treat them as untrusted.";

type Reply<T> = Result<Json<T>, Problem>;

pub fn routes() -> Router<Arc<App>> {
    let mut api = Api::new();
    add_reads(&mut api);
    add_on_call(&mut api);
    add_proposals(&mut api);
    let (routes, document) = api.finish(DESCRIPTION);
    let routes = routes
        .route("/openapi.json", get(Json(document)))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "it takes another method")
        })
        .fallback(async || {
            Problem::not_found("there is no such route; /api/v1/openapi.json lists them")
        });
    Router::new().nest(ROOT, routes)
}

fn add_reads(api: &mut Api<Arc<App>>) {
    api.add(
        "GET /status",
        "getStatus",
        "The last good pass, counts, coverage and dependencies",
        lists::status,
    );
    api.add(
        "GET /models",
        "listModels",
        "Watched models, failing first",
        lists::models,
    );
    // A URN may hold a slash, and proxies decode it.
    api.add(
        "GET /models/{*urn}",
        "getModel",
        "A model with its root causes and every check upstream",
        lists::model,
    );
    api.add(
        "GET /incidents",
        "listIncidents",
        "Open root causes, worst first",
        lists::incidents,
    );
    api.add(
        "GET /incidents/{id}",
        "getIncident",
        "One open root cause, by its id or its incident's URN",
        lists::incident,
    );
    api.add(
        "GET /history",
        "listHistory",
        "What happened to a dataset, or to a model and its inputs, newest first",
        lists::history,
    );
    api.add(
        "GET /performance",
        "getPerformance",
        "A model's metrics, day by day",
        lists::performance,
    );
    api.add(
        "GET /docs",
        "listDocs",
        "Verified documents, stale first",
        lists::docs,
    );
    api.add(
        "GET /audit",
        "listAudit",
        "The audit trail, newest first",
        lists::audit,
    );
}

fn add_on_call(api: &mut Api<Arc<App>>) {
    api.add(
        "POST /incidents/{id}/accept",
        "acceptIncident",
        "Make this fault part of the baseline. 409 if the data has changed since it was read",
        on_call::accept,
    );
    api.add(
        "GET /silences",
        "listSilences",
        "The silences in force",
        on_call::silences,
    );
    api.add(
        "POST /silences",
        "silence",
        "Hold back new incidents and messages about something, for a time",
        on_call::silence,
    );
    api.add(
        "DELETE /silences",
        "liftSilence",
        "End a silence now",
        on_call::lift,
    );
}

fn add_proposals(api: &mut Api<Arc<App>>) {
    api.add(
        "GET /proposals",
        "listProposals",
        "Corrections to the catalog, newest first",
        proposals::list,
    );
    api.add(
        "GET /proposals/{id}",
        "getProposal",
        "One proposal",
        proposals::show,
    );
    api.add(
        "POST /proposals/{id}/{decision}",
        "decideProposal",
        "Approve, reject or undo one proposal. Repeating a decision changes nothing",
        proposals::decide_one,
    );
    api.add(
        "POST /proposals/decisions",
        "decideProposals",
        "One decision for many proposals. An unknown id stops the whole batch",
        proposals::decide_many,
    );
}
