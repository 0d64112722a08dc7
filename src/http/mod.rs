//! The HTTP side of `watch`: a thin entry point over `app`.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use tokio::{net::TcpListener, task::JoinSet};

use crate::app::App;

/// Serves until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    _task: JoinSet<std::io::Result<()>>,
}

fn router(app: Arc<App>) -> Router {
    Router::new().route("/healthz", get(async || "ok\n")).with_state(app)
}

pub async fn serve(app: Arc<App>, address: SocketAddr) -> Result<Server> {
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    let (address, mut task) = (listener.local_addr()?, JoinSet::new());
    task.spawn(axum::serve(listener, router(app)).into_future());
    Ok(Server { address, _task: task })
}
