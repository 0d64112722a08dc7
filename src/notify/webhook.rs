//! A generic webhook: JSON, signed with HMAC-SHA256 over the exact bytes of the body.

use hmac::Mac;
use reqwest::header::CONTENT_TYPE;
use secrecy::SecretString;
use serde_json::json;

use super::{Error, Message, call};
use crate::signature::signer;

pub(super) async fn send(
    client: &reqwest::Client,
    url: &str,
    secret: Option<&SecretString>,
    message: &Message,
    delivery: &str,
) -> Result<(), Error> {
    let secret = secret
        .ok_or_else(|| Error::Retry("DATAFORGE_WEBHOOK_SECRET is not set".to_owned(), None))?;
    // The time is inside the signed body, so that a receiver can refuse a replay.
    let body = json!({
        "delivery": delivery,
        "sent_at": jiff::Timestamp::now(),
        "event": message.event,
        "subject": message.subject,
        "severity": message.severity,
        "title": message.title,
        "text": message.paragraphs.join("\n\n"),
        "link": message.link,
        "data": message.data,
    })
    .to_string();
    let mac = signer(secret);
    let signature = format!(
        "sha256={}",
        hex::encode(mac.chain_update(&body).finalize().into_bytes())
    );
    let request = || {
        let request = client
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .header("X-Dataforge-Delivery", delivery);
        request
            .header("X-Dataforge-Signature-256", &signature)
            .body(body.clone())
    };
    call("the webhook", true, request).await.map(drop)
}
