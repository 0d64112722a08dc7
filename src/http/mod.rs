//! The HTTP side of `watch`: a thin entry point over `app`.

mod access;
mod webhooks;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{Router, middleware::from_fn_with_state, routing::get};
use tokio::{net::TcpListener, task::JoinSet};

use self::access::Access;
use crate::{app::App, mcp};

/// Serves until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _task: JoinSet<std::io::Result<()>>,
}

fn router(app: Arc<App>, address: SocketAddr) -> Router {
    let access = Access { app: app.clone(), is_local: address.ip().is_loopback() };
    let guarded = Router::new()
        .route_service("/mcp", mcp::http_service(app.clone()))
        .route_layer(from_fn_with_state(access, access::guard));
    guarded.route("/healthz", get(async || "ok\n")).merge(webhooks::routes(app.clone())).with_state(app)
}

pub async fn serve(app: Arc<App>, address: SocketAddr) -> Result<Server> {
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    let (address, mut task) = (listener.local_addr()?, JoinSet::new());
    task.spawn(axum::serve(listener, router(app, address)).into_future());
    Ok(Server { address, _task: task })
}
