//! Decides who may use the routes that show the catalog or write to it.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use crate::app::App;

#[derive(Clone)]
pub struct Access {
    pub app: Arc<App>,
    /// Whether the server listens on a loopback address only.
    pub is_local: bool,
}

/// With `DATAFORGE_TOKEN` set, a request must bear it. Without, only this machine is served.
/// Either way, no other site's page is.
pub async fn guard(State(access): State<Access>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = text(headers, header::HOST).unwrap_or_default();
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, site)| site.eq_ignore_ascii_case(host));
    if headers.contains_key(header::ORIGIN) && !text(headers, header::ORIGIN).is_some_and(is_own) {
        return (StatusCode::FORBIDDEN, "requests from other origins are refused\n").into_response();
    }
    match &access.app.settings.token {
        Some(token) => {
            let given = text(headers, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
            let given =
                given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
            // Digests are compared, so the time taken says nothing about the token.
            if given.map(Sha256::digest) != Some(Sha256::digest(token.expose_secret())) {
                let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                return (StatusCode::UNAUTHORIZED, challenge, "send DATAFORGE_TOKEN as a bearer token\n")
                    .into_response();
            }
        }
        // Another site's name may have been pointed at this machine.
        None if access.is_local && is_loopback(host) => {}
        None => return (StatusCode::FORBIDDEN, "set DATAFORGE_TOKEN to serve this beyond localhost\n").into_response(),
    }
    next.run(request).await
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

fn is_loopback(host: &str) -> bool {
    host.parse::<axum::http::uri::Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
