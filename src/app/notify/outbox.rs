//! Messages wait in the state until a service has taken them, so an outage or a restart loses none.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::future::BoxFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::told;
use crate::{
    app::{
        App, dependencies,
        jobs::{self, JobError},
    },
    catalog,
    domain::{Kind, Urn, text, time::MINUTE},
    notify::{Destination, Error, Event, Message, Notifier, Posted, Sending},
    store::{Batch, Job, Record},
};

/// A pass that waits for a source sends for this long at a time.
const EARLY_BUDGET: Duration = Duration::from_secs(10);
/// What is left after this long goes out with the next pass.
const FLUSH_BUDGET: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Delivery {
    /// The same on every attempt, so that a receiver can drop a repeat.
    id: String,
    to: Destination,
    message: Message,
    #[serde(default)]
    queued_at: Option<Timestamp>,
}

impl Job for Delivery {
    const KIND: &'static str = "notification";
    /// Each destination is a stream, and mostly waits.
    const STREAMS_AT_ONCE: usize = 128;

    fn stream(&self) -> String {
        self.to.label()
    }
}

/// By subject and channel.
impl Record for Posted {
    const KIND: &'static str = "slack_message";
}

/// The last delivery to a destination that may have got through, by the destination's label. It is saved
/// before the request, so that neither a lost reply nor a crash makes a second message.
#[derive(Serialize, Deserialize)]
struct Tried {
    delivery: String,
    at: Timestamp,
    is_confirmed: bool,
}

impl Record for Tried {
    const KIND: &'static str = "notification_tried";
}

/// Queues a message. In Slack it replaces the earlier one on the same subject, until one is `Resolved`.
pub fn send(batch: &mut Batch, to: &Destination, message: &Message) {
    let id = format!("{:032x}", rand::random::<u128>());
    batch.enqueue(
        &id,
        &Delivery {
            id: id.clone(),
            to: to.clone(),
            message: message.clone(),
            queued_at: Some(Timestamp::now()),
        },
    );
}

/// Delivers what it can before a command exits, and says what is left.
pub async fn flush(app: &App) -> Result<Option<String>> {
    jobs::drain(app, deliver, Some(FLUSH_BUDGET)).await?;
    backlog(app).await
}

/// Sends what is queued while a `scan` still waits for a slow source. `watch` has a worker that
/// does so anyway.
pub async fn send_early(app: &App) {
    if !app.watcher().is_service
        && let Err(error) = jobs::drain(app, deliver, Some(EARLY_BUDGET)).await
    {
        tracing::warn!("messages wait for the end of the pass: {error:#}");
    }
}

pub async fn keep_delivering(app: &App) -> std::convert::Infallible {
    jobs::work(app, deliver).await
}

/// How many messages wait, and why, if any does.
pub async fn backlog(app: &App) -> Result<Option<String>> {
    let heads = app.store.next_jobs::<Delivery>().await?;
    let Some(error) = heads.into_iter().map(|queued| queued.last_error).max() else {
        return Ok(None);
    };
    let waiting = text::count(
        app.store.jobs_waiting::<Delivery>().await? as usize,
        "notification",
    );
    Ok(Some(format!(
        "{waiting} still in the outbox{}{error}",
        if error.is_empty() { "" } else { ": " }
    )))
}

fn deliver<'a>(app: &'a App, delivery: &'a Delivery) -> BoxFuture<'a, Result<(), JobError>> {
    Box::pin(async move {
        let Delivery {
            id, to, message, ..
        } = delivery;
        let label = to.label();
        let tried = |is_confirmed| Tried {
            delivery: id.clone(),
            at: Timestamp::now(),
            is_confirmed,
        };
        let before = app
            .store
            .get::<Tried>(&label)
            .await?
            .filter(|before| before.delivery == *id);
        match &before {
            Some(before) if before.is_confirmed => return Ok(()),
            Some(_) if !to.pages() => {}
            _ if is_outdated(app, delivery).await? => return Ok(()),
            Some(_) => {}
            None => app.store.put(&label, &tried(false)).await?,
        }
        let key = format!("{} {label}", message.subject);
        let earlier: Option<Posted> = app.store.get(&key).await?;
        let sending = Sending {
            id,
            message,
            earlier: earlier.as_ref(),
            unconfirmed_since: before.map(|before| before.at),
        };
        let result = send_or_fall_back(app, app.notifier().await?, to, sending).await;
        dependencies::note(app, to.into(), &result);
        let mut batch = Batch::default();
        match &result {
            Ok(posted) => {
                batch.put(&label, &tried(true));
                match posted {
                    Some(_) if message.event == Event::Resolved => batch.delete::<Posted>(key),
                    Some(posted) => batch.put(key, posted),
                    None => {}
                }
            }
            Err(Error::Unclear(..)) => {}
            Err(_) if sending.unconfirmed_since.is_none() => batch.delete::<Tried>(&label),
            Err(_) => {}
        }
        app.store.save(batch).await?;
        result.map(drop).map_err(|error| match error {
            Error::Retry(_, wait) | Error::Unclear(_, wait) => {
                JobError::Retry(anyhow!("{label}: {error}"), wait)
            }
            Error::NoSuchChannel(_) => {
                anyhow!("{label}: {error}; invite the bot to the channel").into()
            }
            Error::Refused(_) => JobError::Permanent(anyhow!("{label}: {error}")),
        })
    })
}

/// Whether it would alert a person to an incident that has been resolved while it waited. A webhook
/// gets every event, since a program may count on their order.
async fn is_outdated(app: &App, delivery: &Delivery) -> Result<bool> {
    let Delivery {
        to,
        message,
        queued_at,
        ..
    } = delivery;
    if message.event == Event::Resolved || matches!(to, Destination::Webhook { .. }) {
        return Ok(false);
    }
    if told::is_over(&app.store, &message.subject).await? {
        return Ok(true);
    }
    // No pass may have looked since. If DataHub cannot tell, the page goes out.
    let incident = Urn::new(&*message.subject);
    let has_waited = queued_at.is_none_or(|at| Timestamp::now().duration_since(at) > MINUTE);
    if to.pages()
        && has_waited
        && incident.kind() == Kind::Incident
        && let Ok(catalog) = app.catalog().await
        && let Ok(mut answers) =
            catalog::incidents::read(&*catalog, std::slice::from_ref(&incident)).await
    {
        return Ok(matches!(answers.remove(&incident), Some(Ok(Some(current))) if !current.active));
    }
    Ok(false)
}

/// Sends a message, and to the default channel if its own does not exist: an owner's channel is
/// free text in the catalog.
async fn send_or_fall_back(
    app: &App,
    notifier: &Notifier,
    to: &Destination,
    sending: Sending<'_>,
) -> Result<Option<Posted>, Error> {
    let fallback = app
        .settings
        .notify
        .fallback
        .slack_channel
        .clone()
        .map(|channel| Destination::Slack { channel });
    match (
        notifier.send(to, sending).await,
        fallback.filter(|fallback| fallback != to),
    ) {
        (Err(error @ Error::NoSuchChannel(_)), Some(fallback)) => {
            tracing::warn!("{}: {error}; using {}", to.label(), fallback.label());
            notifier
                .send(
                    &fallback,
                    Sending {
                        earlier: None,
                        ..sending
                    },
                )
                .await
        }
        (result, _) => result,
    }
}
