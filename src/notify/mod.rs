//! Slack, PagerDuty and signed webhooks. Each takes the same [`Message`], whose text stays text.

mod pagerduty;
pub mod slack;
mod webhook;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::slack::{Posted, Slack};
use crate::{
    config::NotifySettings,
    domain::text,
    retry::{self, NoReply, Policy, Reply},
};

/// The outbox retries for longer; this only rides out a blip.
const PATIENCE: Duration = Duration::from_secs(8);

/// Something to tell people, as it stands after one event. It waits in the outbox as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Message {
    /// Names the matter, such as an incident's URN. Later messages about it replace earlier ones.
    pub subject: String,
    pub event: Event,
    /// `warn` or `critical`.
    pub severity: String,
    pub title: String,
    /// Plain text, with names in backticks.
    pub paragraphs: Vec<String>,
    /// Headed lists, such as the affected models.
    pub lists: Vec<List>,
    pub link: Option<String>,
    /// What a program would want to know.
    pub data: Value,
    /// Ready-made blocks for Slack, in place of those built from the above.
    pub slack_blocks: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    #[default]
    Raised,
    Updated,
    Resolved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct List {
    pub heading: String,
    /// Each a text, and perhaps a URL.
    pub items: Vec<(String, Option<String>)>,
    /// How many there are in all.
    pub count: usize,
}

/// Holds the routing key itself, since PagerDuty drops a resolve that comes with another.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "service", rename_all = "snake_case")]
pub enum Destination {
    Slack { channel: String },
    Pagerduty { routing_key: String },
    Webhook { url: String },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Retry(String, Option<Duration>),
    /// The channel does not exist, or the bot may not post there.
    #[error("{0}")]
    NoSuchChannel(String),
    /// No retry can help.
    #[error("{0}")]
    Refused(String),
}

pub struct Notifier {
    client: reqwest::Client,
    settings: NotifySettings,
    slack: Option<Slack>,
}

impl Notifier {
    pub fn new(settings: &NotifySettings) -> anyhow::Result<Self> {
        let client = retry::client()?;
        let slack = settings.slack_token.clone().map(|token| Slack::new(client.clone(), &settings.slack_url, token));
        Ok(Self { client, settings: settings.clone(), slack })
    }

    pub fn slack(&self) -> Result<&Slack, Error> {
        self.slack.as_ref().ok_or_else(|| Error::Retry("SLACK_BOT_TOKEN is not set".to_owned(), None))
    }

    /// `earlier` is the Slack message to edit. Returns the one to edit next time.
    pub async fn send(
        &self,
        to: &Destination,
        message: &Message,
        delivery: &str,
        earlier: Option<&Posted>,
    ) -> Result<Option<Posted>, Error> {
        match to {
            Destination::Slack { channel } => self.slack()?.show(channel, message, earlier).await.map(Some),
            Destination::Pagerduty { routing_key } => {
                pagerduty::send(&self.client, &self.settings.pagerduty_url, routing_key, message).await.map(|()| None)
            }
            Destination::Webhook { url } => {
                webhook::send(&self.client, url, self.settings.webhook_secret.as_ref(), message, delivery)
                    .await
                    .map(|()| None)
            }
        }
    }
}

impl Destination {
    /// Tells destinations apart without giving away a key or a URL.
    pub fn label(&self) -> String {
        match self {
            Self::Slack { channel } => format!("slack {channel}"),
            Self::Pagerduty { routing_key } => format!("pagerduty {}", text::digest(routing_key, 8)),
            Self::Webhook { url } => format!("webhook {}", text::digest(url, 8)),
        }
    }
}

/// Sends a request, and takes any failure but a malformed request as one that may pass.
async fn call(service: &str, repeatable: bool, request: impl Fn() -> reqwest::RequestBuilder) -> Result<Reply, Error> {
    let unreachable = |failure: NoReply| Error::Retry(format!("cannot reach {service}: {failure}"), None);
    // A long Retry-After is the outbox's to wait out.
    let reply = tokio::time::timeout(PATIENCE * 2, Policy { patience: PATIENCE, repeatable }.send(request)).await;
    let reply = reply
        .map_err(|_| Error::Retry(format!("{service} is throttling"), Some(PATIENCE * 2)))?
        .map_err(unreachable)?;
    let answered = format!("{service} answered HTTP {}", reply.status);
    match reply.status.as_u16() {
        200..300 => Ok(reply),
        400 | 413 | 422 => Err(Error::Refused(answered)),
        _ => Err(Error::Retry(answered, reply.retry_after())),
    }
}
