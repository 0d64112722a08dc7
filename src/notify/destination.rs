//! Where a message goes. It is stored with the message, so it holds no secret: a routing key or a
//! webhook's URL is named by a digest, and looked up in the settings when the message is sent.

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{config::NotifySettings, domain::text};

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "service", rename_all = "snake_case", from = "StoredDestination")]
pub enum Destination {
    Slack { channel: String },
    Pagerduty { digest: String },
    Webhook { digest: String },
}

/// Also reads the records of release 0.1.0, which hold the key or the URL in place of its digest.
#[derive(Deserialize)]
#[serde(tag = "service", rename_all = "snake_case")]
enum StoredDestination {
    Slack {
        channel: String,
    },
    Pagerduty {
        digest: Option<String>,
        #[serde(default)]
        routing_key: String,
    },
    Webhook {
        digest: Option<String>,
        #[serde(default)]
        url: String,
    },
}

impl From<StoredDestination> for Destination {
    fn from(stored: StoredDestination) -> Self {
        match stored {
            StoredDestination::Slack { channel } => Self::Slack { channel },
            StoredDestination::Pagerduty {
                digest,
                routing_key,
            } => Self::Pagerduty {
                digest: digest.unwrap_or_else(|| digest_of(&routing_key)),
            },
            StoredDestination::Webhook { digest, url } => Self::Webhook {
                digest: digest.unwrap_or_else(|| digest_of(&url)),
            },
        }
    }
}

fn digest_of(secret: &str) -> String {
    text::digest(secret, 8)
}

impl Destination {
    pub fn pagerduty(routing_key: &str) -> Self {
        Self::Pagerduty {
            digest: digest_of(routing_key),
        }
    }

    pub fn webhook(url: &Url) -> Self {
        Self::Webhook {
            digest: digest_of(url.as_str()),
        }
    }

    /// Whether a message wakes someone, so that only a change for the worse is worth another.
    pub fn pages(&self) -> bool {
        matches!(self, Self::Pagerduty { .. })
    }

    pub fn label(&self) -> String {
        match self {
            Self::Slack { channel } => format!("slack {channel}"),
            Self::Pagerduty { digest } => format!("pagerduty {digest}"),
            Self::Webhook { digest } => format!("webhook {digest}"),
        }
    }

    /// The key that it names, or the default if that one has been replaced.
    pub(super) fn routing_key<'a>(&self, settings: &'a NotifySettings) -> Option<&'a str> {
        let mut keys = settings
            .targets()
            .filter_map(|targets| targets.pagerduty_key.as_ref());
        let own = keys.find(|key| Self::pagerduty(key.expose_secret()) == *self);
        Some(
            own.or(settings.fallback.pagerduty_key.as_ref())?
                .expose_secret(),
        )
    }

    /// The URL that it names, or the default if that one has been replaced.
    pub(super) fn webhook_url<'a>(&self, settings: &'a NotifySettings) -> Option<&'a Url> {
        let mut urls = settings
            .targets()
            .filter_map(|targets| targets.webhook_url.as_ref());
        urls.find(|url| Self::webhook(url) == *self)
            .or(settings.fallback.webhook_url.as_ref())
    }
}
