//! Messages wait in the state until a service has taken them, so an outage or a restart loses none.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::{
    app::{
        App, dependencies,
        jobs::{self, Failure},
    },
    domain::text,
    notify::{Destination, Error, Event, Message, Posted},
    store::{Batch, Job, Record},
};

/// What is left after this long goes out with the next pass.
const FLUSH_BUDGET: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Delivery {
    /// The same on every attempt, so that a receiver can drop a repeat.
    id: String,
    to: Destination,
    message: Message,
}

impl Job for Delivery {
    const KIND: &'static str = "notification";

    fn stream(&self) -> String {
        self.to.label()
    }
}

/// By subject and channel.
impl Record for Posted {
    const KIND: &'static str = "slack_message";
}

/// Queues a message. In Slack it replaces the earlier one on the same subject, until one is `Resolved`.
pub fn send(batch: &mut Batch, to: &Destination, message: &Message) {
    let id = format!("{:032x}", rand::random::<u128>());
    batch.enqueue(&id, &Delivery { id: id.clone(), to: to.clone(), message: message.clone() });
}

/// Delivers what it can before a command exits, and says what is left.
pub async fn flush(app: &App) -> Result<Option<String>> {
    jobs::drain(app, deliver, Some(FLUSH_BUDGET)).await?;
    backlog(app).await
}

pub async fn keep_delivering(app: &App) -> std::convert::Infallible {
    jobs::work(app, deliver).await
}

/// How many messages wait, and why, if any does.
pub async fn backlog(app: &App) -> Result<Option<String>> {
    let heads = app.store.next_jobs::<Delivery>().await?;
    let Some(error) = heads.into_iter().map(|queued| queued.last_error).max() else { return Ok(None) };
    let waiting = text::count(app.store.jobs_waiting::<Delivery>().await? as usize, "notification");
    Ok(Some(format!("{waiting} still in the outbox{}{error}", if error.is_empty() { "" } else { ": " })))
}

fn deliver<'a>(app: &'a App, delivery: &'a Delivery) -> BoxFuture<'a, Result<(), Failure>> {
    Box::pin(async move {
        let Delivery { id, to, message } = delivery;
        let (notifier, key) = (app.notifier().await?, format!("{} {}", message.subject, to.label()));
        let earlier: Option<Posted> = app.store.get(&key).await?;
        let mut result = notifier.send(to, message, id, earlier.as_ref()).await;
        // An owner's channel is free text in the catalog, and may be wrong.
        let fallback = app.settings.notify.fallback.slack_channel.clone().map(|channel| Destination::Slack { channel });
        if let (Err(error @ Error::NoSuchChannel(_)), Some(fallback)) =
            (&result, fallback.filter(|fallback| fallback != to))
        {
            tracing::warn!("{}: {error}; using {}", to.label(), fallback.label());
            result = notifier.send(&fallback, message, id, None).await;
        }
        dependencies::note(app, to.into(), &result);
        let posted = result.map_err(|error| match error {
            Error::Retry(_, wait) => Failure::Retry(anyhow!("{}: {error}", to.label()), wait),
            Error::NoSuchChannel(_) => {
                Failure::Retry(anyhow!("{}: {error}; invite the bot to the channel", to.label()), None)
            }
            Error::Refused(_) => Failure::Permanent(anyhow!("{}: {error}", to.label())),
        })?;
        let mut batch = Batch::default();
        match posted {
            Some(_) if message.event == Event::Resolved => batch.delete::<Posted>(key),
            Some(posted) => batch.put(key, &posted),
            None => {}
        }
        Ok(app.store.save(batch).await?)
    })
}
