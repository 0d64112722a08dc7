//! Trades the token for a cookie. The cookie is an expiry signed with the token, so every replica
//! takes it, and changing the token signs everyone out.

use std::sync::Arc;

use askama::Template;
use axum::{
    Extension, Form, Router,
    extract::{DefaultBodyLimit, Query, State},
    http::{HeaderMap, StatusCode, header},
    response::{Html, IntoResponse, Redirect, Response},
    routing::{get, post},
};
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::SecretString;
use serde::Deserialize;
use sha2::Sha256;

use super::{access::text, token::Caller};
use crate::{app::App, signature};

pub const PATH: &str = "/sign-in";
const COOKIE: &str = "dataforge_session";
const SESSION_SECONDS: i64 = 7 * 24 * 3600;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Page<'a> {
    next: &'a str,
    /// Why the last try failed.
    refusal: Option<&'static str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    token: String,
    next: String,
}

pub fn routes() -> Router<Arc<App>> {
    let routes = Router::new()
        .route(PATH, get(show).post(sign_in))
        .route("/sign-out", post(sign_out));
    routes.layer(DefaultBodyLimit::max(16 * 1024))
}

/// Sends a browser to the form, and from there on to `next`.
pub fn redirect(next: &str) -> Response {
    Redirect::to(&format!(
        "{PATH}?next={}",
        utf8_percent_encode(next, NON_ALPHANUMERIC)
    ))
    .into_response()
}

pub fn has_session(token: &SecretString, headers: &HeaderMap) -> bool {
    let is_valid = |cookie: &str| {
        let (expiry, signature) = cookie
            .trim()
            .strip_prefix(COOKIE)?
            .strip_prefix('=')?
            .split_once('.')?;
        let expiry = expiry
            .parse()
            .ok()
            .filter(|expiry| *expiry > Timestamp::now().as_second())?;
        signer(token, expiry)
            .verify_slice(&hex::decode(signature).ok()?)
            .ok()
    };
    // Other programs on the same host name set cookies too, and not always in ASCII.
    let mut lines = headers
        .get_all(header::COOKIE)
        .iter()
        .map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.any(|line| line.split(';').any(|cookie| is_valid(cookie).is_some()))
}

fn signer(token: &SecretString, expiry: i64) -> Hmac<Sha256> {
    signature::signer(token).chain_update(format!("session until {expiry}"))
}

async fn show(State(app): State<Arc<App>>, Query(fields): Query<Fields>) -> Response {
    match app.settings.token {
        Some(_) => form(StatusCode::OK, &fields),
        None => Redirect::to(fields.next()).into_response(),
    }
}

async fn sign_in(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Response {
    let token = app.settings.token.as_ref();
    let token = match token.map(|token| (token, caller.knows(token, &fields.token))) {
        Some((token, Ok(true))) => token,
        Some((_, Err(refusal))) => {
            return (
                refusal.headers(),
                form(StatusCode::TOO_MANY_REQUESTS, &fields),
            )
                .into_response();
        }
        _ => {
            tracing::warn!("a sign-in gave the wrong token");
            return form(StatusCode::UNAUTHORIZED, &fields);
        }
    };
    let expiry = Timestamp::now().as_second() + SESSION_SECONDS;
    let session = format!(
        "{expiry}.{}",
        hex::encode(signer(token, expiry).finalize().into_bytes())
    );
    with_cookie(&headers, &session, SESSION_SECONDS, fields.next())
}

async fn sign_out(headers: HeaderMap) -> Response {
    with_cookie(&headers, "", 0, PATH)
}

fn with_cookie(request: &HeaderMap, value: &str, seconds: i64, next: &str) -> Response {
    // TLS ends at a proxy, so only the browser's Origin tells of it.
    let is_https = text(request, "origin").is_some_and(|origin| origin.starts_with("https://"));
    let secure = if is_https { "; Secure" } else { "" };
    let cookie =
        format!("{COOKIE}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
    ([(header::SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}

fn form(status: StatusCode, fields: &Fields) -> Response {
    let page = Page {
        next: fields.next(),
        refusal: match status {
            StatusCode::OK => None,
            StatusCode::TOO_MANY_REQUESTS => {
                Some("Too many wrong tokens have come from this address. Try again in a minute.")
            }
            _ => Some("That is not this server's token."),
        },
    };
    (status, Html(page.to_string())).into_response()
}

impl Fields {
    /// Only ever a path on this server. Browsers read `//x` and `/\x` as another host.
    fn next(&self) -> &str {
        let is_plain = self
            .next
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if is_plain && self.next.starts_with('/') && !self.next.starts_with("//") {
            &self.next
        } else {
            "/"
        }
    }
}
