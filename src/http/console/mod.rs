//! The console: pages rendered from the read model, and the forms on them.
//!
//! Every text goes through a template, which escapes it. Only templates are ever marked `safe`.

mod actions;
mod charts;
mod detail;
mod drift_map;
mod frame;
mod graph;
mod lists;
mod operations;
mod past;
mod performance;
mod review;

use std::sync::Arc;

use axum::{
    Router,
    http::header,
    routing::{get, post},
};

use crate::{app::App, chart};

const STYLE: &str = include_str!("../../../templates/console/console.css");
const SCRIPT: &str = include_str!("../../../templates/console/console.js");

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(lists::overview))
        .route("/models", get(lists::models))
        .route("/model", get(detail::model))
        .route("/dataset", get(detail::dataset))
        .route("/column", get(drift_map::column))
        .route("/incidents", get(lists::incidents))
        .route("/incidents/resolved", get(past::list))
        .route("/incidents/{id}", get(detail::incident))
        .route("/on-call", post(actions::on_call))
        .route("/docs", get(review::docs))
        .route("/proposals", get(review::proposals).post(actions::decide))
        .route("/audit", get(operations::audit))
        .route("/dependencies", get(operations::dependencies))
        .fallback(async || {
            frame::ErrorPage::missing(
                "There is no such page",
                "Check the address, or start from one of these.",
            )
        })
        .route(
            "/console.css",
            get(async || {
                (
                    [(header::CONTENT_TYPE, "text/css; charset=utf-8")],
                    [STYLE, chart::STYLE].concat(),
                )
            }),
        )
        .route(
            "/console.js",
            get(async || {
                (
                    [(header::CONTENT_TYPE, "text/javascript; charset=utf-8")],
                    SCRIPT,
                )
            }),
        )
}
