//! Accepts connections, and keeps slow or numerous callers from using up what the passes need.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{Router, body::Body, extract::Request, serve::Listener};
use futures::{StreamExt, stream};
use hyper::{
    body::{Body as _, Incoming},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::token::{Caller, Guesses};

/// Half of the usual limit on open files. Later callers wait in the backlog.
const MOST_CONNECTIONS: usize = 512;
const LARGEST_HEAD: usize = 64 * 1024;
/// It also ends an idle connection, so it is longer than the minute for which proxies keep one.
const TIME_FOR_HEAD: Duration = Duration::from_secs(75);
const TIME_FOR_BODY: Duration = Duration::from_secs(30);

/// With the default backlog, a burst of webhooks loses connections, and each then waits a second to retry.
pub fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

pub async fn serve(mut listener: TcpListener, router: Router) {
    let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let guesses = Arc::new(Guesses::default());
    while let Ok(place) = room.clone().acquire_owned().await {
        let (stream, peer) = Listener::accept(&mut listener).await;
        // The tail of a large answer would otherwise wait for a delayed acknowledgement.
        drop(stream.set_nodelay(true));
        let routes = TowerToHyperService::new(router.clone());
        let caller = Caller::new(peer.ip(), guesses.clone());
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(caller.clone());
            routes.call(request.map(in_time))
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(TIME_FOR_HEAD)
            .max_buf_size(LARGEST_HEAD)
            // In a crowd, no one keeps a place between requests.
            .keep_alive(room.available_permits() > MOST_CONNECTIONS / 2)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { drop((connection.await, place)) });
    }
}

fn in_time(body: Incoming) -> Body {
    if body.is_end_stream() {
        return Body::empty();
    }
    let deadline = Instant::now() + TIME_FOR_BODY;
    Body::from_stream(stream::try_unfold(
        Body::new(body).into_data_stream(),
        move |mut chunks| async move {
            let late = |_| {
                axum::Error::new(format!(
                    "the body took over {} seconds",
                    TIME_FOR_BODY.as_secs()
                ))
            };
            let chunk = timeout_at(deadline, chunks.next())
                .await
                .map_err(late)?
                .transpose()?;
            Ok::<_, axum::Error>(chunk.map(|chunk| (chunk, chunks)))
        },
    ))
}
