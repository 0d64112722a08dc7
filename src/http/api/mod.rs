//! `/api/v1`: JSON over the same use cases as the command line. `openapi.yaml` describes it.

mod accept;
mod lists;
mod paging;
mod problem;
mod proposals;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use serde_json::{Value, json};

pub use self::problem::Problem;
use crate::app::App;

const ROOT: &str = "/api/v1";

type Reply = Result<Json<Value>, Problem>;

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document: Value =
        serde_saphyr::from_str(include_str!("openapi.yaml")).expect("a test reads it");
    document["info"]["version"] = json!(env!("CARGO_PKG_VERSION"));
    document
});

pub fn routes() -> Router<Arc<App>> {
    let routes = Router::new()
        .route("/openapi.json", get(async || Json(&*DOCUMENT)))
        .route("/status", get(lists::status))
        .route("/models", get(lists::models))
        // A URN may hold a slash, and proxies decode it.
        .route("/models/{*urn}", get(lists::model))
        .route("/incidents", get(lists::incidents))
        .route("/incidents/{id}", get(lists::incident))
        .route("/incidents/{id}/accept", post(accept::accept))
        .route("/docs", get(lists::docs))
        .route("/audit", get(lists::audit))
        .route("/proposals", get(proposals::list))
        .route("/proposals/decisions", post(proposals::decide_many))
        .route("/proposals/{id}", get(proposals::show))
        .route("/proposals/{id}/{decision}", post(proposals::decide_one))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "it takes another method")
        })
        .fallback(async || {
            Problem::not_found("there is no such route; /api/v1/openapi.json lists them")
        });
    Router::new().nest(ROOT, routes)
}
