//! Slack, PagerDuty and signed webhooks. Each takes the same [`Message`], whose text stays text.

mod destination;
mod pagerduty;
pub mod slack;
mod webhook;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::{
    destination::Destination,
    slack::{Posted, Slack},
};
use crate::{
    config::NotifySettings,
    retry::{self, NoReply, Policy, Reply},
};

/// The outbox retries for longer; this only rides out a blip. A slow answer is worth its wait, since
/// without one it is unclear whether the message went.
const POLICY: Policy = Policy {
    throttle_patience: Duration::from_secs(8),
    tries: 4,
    megabytes: 8,
    ..Policy::new(Duration::from_secs(20))
};
/// The outbox's least wait for a service that cannot be reached or is throttling.
const SOON: Duration = Duration::from_secs(1);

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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It was not taken, and may be later. With a wait, time alone should mend it.
    #[error("{0}")]
    Retry(String, Option<Duration>),
    /// The same, but it may have been taken.
    #[error("{0}")]
    Unclear(String, Option<Duration>),
    /// The channel does not exist, or the bot may not post there.
    #[error("{0}")]
    NoSuchChannel(String),
    /// No retry can help.
    #[error("{0}")]
    Refused(String),
}

/// One try at sending a message.
#[derive(Clone, Copy)]
pub struct Sending<'a> {
    /// The same on every try.
    pub id: &'a str,
    pub message: &'a Message,
    /// The Slack message to edit.
    pub earlier: Option<&'a Posted>,
    /// When a try began that may have got through.
    pub unconfirmed_since: Option<Timestamp>,
}

pub struct Notifier {
    client: reqwest::Client,
    settings: NotifySettings,
    slack: Option<Slack>,
}

impl Message {
    pub fn is_worse_than(&self, earlier: &Self) -> bool {
        self.severity == "critical" && earlier.severity != self.severity
    }
}

impl Notifier {
    pub fn new(settings: &NotifySettings) -> anyhow::Result<Self> {
        let client = retry::client()?;
        let slack = settings
            .slack_token
            .clone()
            .map(|token| Slack::new(client.clone(), &settings.slack_url, token));
        Ok(Self {
            client,
            settings: settings.clone(),
            slack,
        })
    }

    pub fn slack(&self) -> Result<&Slack, Error> {
        self.slack
            .as_ref()
            .ok_or_else(|| Error::Retry("SLACK_BOT_TOKEN is not set".to_owned(), None))
    }

    /// Returns the Slack message to edit next time.
    pub async fn send(
        &self,
        to: &Destination,
        sending: Sending<'_>,
    ) -> Result<Option<Posted>, Error> {
        let Self {
            client, settings, ..
        } = self;
        let unset = |what| Error::Retry(format!("the settings no longer have its {what}"), None);
        match to {
            Destination::Slack { channel } => {
                return self.slack()?.show(channel, sending).await.map(Some);
            }
            Destination::Pagerduty { .. } => {
                let routing_key = to
                    .routing_key(settings)
                    .ok_or_else(|| unset("routing key"))?;
                pagerduty::send(
                    client,
                    &settings.pagerduty_url,
                    routing_key,
                    sending.message,
                )
                .await?
            }
            Destination::Webhook { .. } => {
                let url = to
                    .webhook_url(settings)
                    .ok_or_else(|| unset("URL"))?
                    .as_str();
                webhook::send(
                    client,
                    url,
                    settings.webhook_secret.as_ref(),
                    sending.message,
                    sending.id,
                )
                .await?
            }
        }
        Ok(None)
    }
}

/// Sends a request, and takes any failure but a malformed request as one that may pass.
async fn call(
    service: &str,
    repeatable: bool,
    request: impl Fn() -> reqwest::RequestBuilder,
) -> Result<Reply, Error> {
    let reply = Policy {
        repeatable,
        ..POLICY
    }
    .send(request)
    .await
    .map_err(|failure| {
        let said = format!("no answer from {service}: {failure}");
        match failure {
            NoReply::Unsent(_) | NoReply::Untrusted(_) => Error::Retry(said, Some(SOON)),
            NoReply::Lost(_) => Error::Unclear(said, None),
            NoReply::TooLarge(_) => Error::Refused(said),
        }
    })?;
    let answered = format!("{service} answered HTTP {}", reply.status);
    match reply.status.as_u16() {
        200..300 => Ok(reply),
        400 | 413 | 422 => Err(Error::Refused(answered)),
        429 => Err(Error::Retry(answered, reply.retry_after().or(Some(SOON)))),
        500.. => Err(Error::Unclear(answered, reply.retry_after())),
        _ => Err(Error::Retry(answered, None)),
    }
}
