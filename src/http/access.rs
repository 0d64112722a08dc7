//! Decides who is served. The guard wraps every route, so a new one is closed unless it is listed here.

use std::{net::IpAddr, sync::Arc};

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{api::Problem, sign_in, token::Caller};
use crate::app::App;

/// Served without the token: they show nothing, or check a signature of their own.
const OPEN_PATHS: &[&str] = &["/healthz", "/webhooks/github", "/webhooks/slack"];
/// For any response that sets no value of its own.
const HEADERS: &[(&str, &str)] = &[
    ("cache-control", "no-store"),
    (
        "content-security-policy",
        "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    // Under `no-referrer`, a browser would send our own forms with `Origin: null`.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub async fn guard(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match refusal(&app, &caller, &request) {
        Some(refusal) => refusal,
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response
            .headers_mut()
            .entry(*name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

/// With `DATAFORGE_TOKEN` set, a request must bear it or be signed in. Without, only this machine
/// is served. Either way, no other site's page is.
fn refusal(app: &App, caller: &Caller, request: &Request) -> Option<Response> {
    let path = request.uri().path();
    let headers = request.headers();
    let forbidden = |reason| Some(Problem::new(StatusCode::FORBIDDEN, reason).into_response());
    if OPEN_PATHS.contains(&path) {
        return None;
    }
    let site = Site::of(headers);
    let is_safe = request.method().is_safe();
    // A link from elsewhere, such as in Slack, is a GET without an Origin.
    if site == Site::Other && (!is_safe || headers.contains_key(header::ORIGIN)) {
        return forbidden("requests from other origins are refused");
    }
    let Some(token) = &app.settings.token else {
        // Another site's name may have been pointed at this machine.
        let is_local = text(headers, "host").is_some_and(is_loopback);
        return if is_local {
            None
        } else {
            forbidden("set DATAFORGE_TOKEN to serve this beyond localhost")
        };
    };
    match bearer(headers).map(|given| caller.knows(token, given)) {
        _ if path == sign_in::PATH => return None,
        Some(Ok(true)) => return None,
        Some(Err(refusal)) => return Some(refusal.into_response()),
        Some(Ok(false)) | None => {}
    }
    if sign_in::has_session(token, headers) {
        let may_act = is_safe || site == Site::Own;
        return if may_act {
            None
        } else {
            forbidden("a post with a cookie must say its Origin")
        };
    }
    if text(headers, "accept").is_some_and(|accepted| accepted.contains("text/html")) {
        let page = request
            .uri()
            .path_and_query()
            .filter(|_| request.method() == Method::GET);
        return Some(sign_in::redirect(page.map_or("/", |page| page.as_str())));
    }
    let problem = Problem::new(
        StatusCode::UNAUTHORIZED,
        "send DATAFORGE_TOKEN as a bearer token",
    );
    Some(([(header::WWW_AUTHENTICATE, "Bearer")], problem).into_response())
}

/// Whose page made a request. A page can set neither header that tells.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    Own,
    Other,
    /// Not a browser's request, or one that the user typed.
    Unstated,
}

impl Site {
    fn of(headers: &HeaderMap) -> Self {
        let is_host = |origin: &str| {
            let site = origin.split_once("://").map(|(_, site)| site);
            site.zip(text(headers, "host"))
                .is_some_and(|(site, host)| site.eq_ignore_ascii_case(host))
        };
        // The browser's own word comes first, since a proxy may have rewritten Host.
        match (text(headers, "sec-fetch-site"), headers.get(header::ORIGIN)) {
            (Some("same-origin"), _) => Self::Own,
            (Some("none") | None, None) => Self::Unstated,
            (Some("none") | None, Some(origin)) if origin.to_str().is_ok_and(is_host) => Self::Own,
            _ => Self::Other,
        }
    }
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, given) = text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(given)
}

fn is_loopback(host: &str) -> bool {
    host.parse::<axum::http::uri::Authority>()
        .is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name.eq_ignore_ascii_case("localhost")
                || name
                    .parse::<IpAddr>()
                    .is_ok_and(|address| address.is_loopback())
        })
}
