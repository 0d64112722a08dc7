//! The HTTP side of `watch`: a thin entry point over `app`.

mod access;
mod api;
mod connections;
mod console;
mod metrics;
mod sign_in;
mod token;
mod webhooks;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, ensure};
use axum::{Router, middleware::from_fn_with_state, routing::get};
use tokio::task::JoinSet;

use crate::{app::App, mcp};

/// Serves until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route_service("/mcp", mcp::http_service(app.clone()))
        .route("/metrics", get(metrics::show))
        .merge(api::routes())
        .merge(console::routes())
        .merge(sign_in::routes())
        .merge(webhooks::routes(app.clone()))
        // Last, so that it covers all of the above.
        .layer(from_fn_with_state(app.clone(), access::guard))
        .with_state(app)
}

pub async fn serve(app: Arc<App>, address: SocketAddr) -> Result<Server> {
    ensure!(
        address.ip().is_loopback() || app.settings.token.is_some(),
        "other machines can reach {address}, so set DATAFORGE_TOKEN, such as to the output of `openssl rand -hex 32`"
    );
    let listener = connections::listen(address).with_context(|| {
        format!("cannot listen on {address}; choose another address with --listen")
    })?;
    let address = listener.local_addr()?;
    let mut task = JoinSet::new();
    task.spawn(connections::serve(listener, router(app)));
    Ok(Server {
        address,
        _task: task,
    })
}
