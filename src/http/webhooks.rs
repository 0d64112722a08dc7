//! GitHub's and Slack's webhooks: verify the raw body, store the event, and answer.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use futures::TryStreamExt;
use hmac::Mac;
use jiff::Timestamp;
use secrecy::SecretString;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::{
    app::{
        App,
        guardian::{
            card,
            intake::{CLICK_LIFETIME, Click, Clicked, Intake},
            review::Decision,
        },
    },
    domain::text,
    github::webhook,
    signature::signer,
};

/// GitHub sends nothing larger.
const GITHUB_LIMIT: usize = 25 << 20;
const SLACK_LIMIT: usize = 1 << 20;

/// Anyone can send a body, since it is verified only once it is whole. So few larger than this are held at once.
const USUAL_SIZE: usize = 1 << 20;
static LARGE_BODIES: Semaphore = Semaphore::const_new(4);

type Refusal = (StatusCode, String);

pub fn routes<S>(app: Arc<App>) -> Router<S> {
    let intake = Arc::new(Intake::start(app));
    Router::new()
        .route("/webhooks/github", post(github))
        .route("/webhooks/slack", post(slack))
        .with_state(intake)
}

async fn github(
    State(intake): State<Arc<Intake>>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let secret = secret(
        &intake.app.settings.guardian.github_secret,
        "GITHUB_WEBHOOK_SECRET",
    )?;
    let body = read(&headers, body, GITHUB_LIMIT).await?;
    verify(
        secret,
        &[&body],
        header(&headers, "x-hub-signature-256").strip_prefix("sha256="),
    )?;
    let parsed = webhook::parse(header(&headers, "x-github-event"), &body);
    let parsed = parsed.map_err(|error| {
        (
            StatusCode::BAD_REQUEST,
            format!("the payload is not GitHub's: {error:#}\n"),
        )
    })?;
    let Some((repo, event)) = parsed else {
        return Ok(StatusCode::OK);
    };
    let id = text::shorten(header(&headers, "x-github-delivery"), 80);
    intake.delivery(id, repo, event).await.map_err(not_stored)?;
    Ok(StatusCode::ACCEPTED)
}

async fn slack(
    State(intake): State<Arc<Intake>>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let secret = secret(
        &intake.app.settings.guardian.slack_secret,
        "SLACK_SIGNING_SECRET",
    )?;
    let body = read(&headers, body, SLACK_LIMIT).await?;
    let sent = header(&headers, "x-slack-request-timestamp");
    let signature = header(&headers, "x-slack-signature");
    verify(
        secret,
        &[b"v0:", sent.as_bytes(), b":", &body],
        signature.strip_prefix("v0="),
    )?;
    let sent = sent
        .parse()
        .ok()
        .and_then(|seconds| Timestamp::from_second(seconds).ok());
    if sent.is_none_or(|sent| Timestamp::now().duration_since(sent).abs() > CLICK_LIFETIME) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "the request is more than five minutes old\n".to_owned(),
        ));
    }
    let field = url::form_urlencoded::parse(&body).find(|(name, _)| name == "payload");
    let payload: Value = field
        .and_then(|(_, json)| serde_json::from_str(&json).ok())
        .unwrap_or_default();
    let action = &payload["actions"][0];
    let decision = match action["action_id"].as_str() {
        Some(card::APPROVE) => Decision::Approve,
        Some(card::REJECT) => Decision::Reject,
        _ => {
            return Err((
                StatusCode::BAD_REQUEST,
                "the payload is not a press of Approve or Reject\n".to_owned(),
            ));
        }
    };
    let word = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let click = Click {
        signature: signature.to_owned(),
        user: word(&payload["user"]["id"]),
        proposal: word(&action["value"]),
        decision,
    };
    let (status, reason) = match intake.click(click).await.map_err(not_stored)? {
        Clicked::Queued => return Ok(StatusCode::OK),
        Clicked::Replayed => (
            StatusCode::UNAUTHORIZED,
            "this request has been sent before",
        ),
        Clicked::NotAllowed => (
            StatusCode::FORBIDDEN,
            "this user is not among the approvers in [guardian]",
        ),
        Clicked::NoSuchProposal => (StatusCode::NOT_FOUND, "there is no such proposal"),
    };
    Err((status, format!("{reason}\n")))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    super::access::text(headers, name).unwrap_or_default()
}

fn secret<'a>(secret: &'a Option<SecretString>, name: &str) -> Result<&'a SecretString, Refusal> {
    secret.as_ref().ok_or_else(|| {
        (
            StatusCode::UNAUTHORIZED,
            format!("{name} is not set, so no signature can be verified\n"),
        )
    })
}

async fn read(headers: &HeaderMap, body: Body, limit: usize) -> Result<Vec<u8>, Refusal> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is larger than {} MB\n", limit >> 20),
        )
    };
    if header(headers, "content-length")
        .parse()
        .is_ok_and(|length: u64| length > limit as u64)
    {
        return Err(too_large());
    }
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut turn = None;
    let broken = |_| {
        (
            StatusCode::BAD_REQUEST,
            "the body was cut short, or came too slowly\n".to_owned(),
        )
    };
    while let Some(chunk) = chunks.try_next().await.map_err(broken)? {
        match bytes.len() + chunk.len() {
            length if length > limit => return Err(too_large()),
            length if length > USUAL_SIZE && turn.is_none() => {
                turn = Some(LARGE_BODIES.acquire().await)
            }
            _ => {}
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Compares in constant time.
fn verify(secret: &SecretString, parts: &[&[u8]], signature: Option<&str>) -> Result<(), Refusal> {
    let mut mac = signer(secret);
    parts.iter().for_each(|part| mac.update(part));
    let verified = signature
        .and_then(|hex| hex::decode(hex).ok())
        .and_then(|signature| mac.verify_slice(&signature).ok());
    verified.ok_or_else(|| {
        (
            StatusCode::UNAUTHORIZED,
            "the signature is missing or wrong\n".to_owned(),
        )
    })
}

fn not_stored(error: anyhow::Error) -> Refusal {
    tracing::error!("cannot store a webhook's event: {error:#}");
    // Only a verified sender gets this far.
    (
        StatusCode::SERVICE_UNAVAILABLE,
        format!("the event could not be stored: {error}\n"),
    )
}
