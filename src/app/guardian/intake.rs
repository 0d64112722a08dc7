//! Stores what a webhook brings before it is answered. The work comes later, from the queue.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::{review::Decision, task::Task};
use crate::{
    app::App,
    domain::text,
    github::webhook::Event,
    guardian::proposal::Proposal,
    store::{AuditEntry, AuditKind, Batch, Record},
};

/// Slack's own bound on the age of a request.
pub const CLICK_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const DELIVERIES_A_COMMIT: usize = 256;
const MOST_QUEUED: u64 = 10_000;

type Request = (String, Task, oneshot::Sender<Result<(), String>>);

pub struct Intake {
    pub app: Arc<App>,
    deliveries: mpsc::Sender<Request>,
    one_click: Mutex<()>,
}

/// A press of a button on a card.
pub struct Click {
    pub signature: String,
    pub user: String,
    pub proposal: String,
    pub decision: Decision,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Clicked {
    Queued,
    Replayed,
    NotAllowed,
    NoSuchProposal,
}

/// By a digest of its signature.
#[derive(Serialize, Deserialize)]
struct SeenClick {
    at: Timestamp,
}

impl Record for SeenClick {
    const KIND: &'static str = "slack_click";
}

impl Intake {
    /// Deliveries that arrive together share one commit, so a burst does not queue for the disk.
    pub fn start(app: Arc<App>) -> Self {
        let (deliveries, mut arrived) = mpsc::channel::<Request>(DELIVERIES_A_COMMIT * 4);
        let writer = app.clone();
        tokio::spawn(async move {
            let mut requests = Vec::new();
            while arrived.recv_many(&mut requests, DELIVERIES_A_COMMIT).await > 0 {
                let mut batch = Batch::default();
                requests
                    .iter()
                    .for_each(|(id, task, _)| batch.enqueue(id, task));
                let result = queue(&writer, batch)
                    .await
                    .map_err(|error| format!("{error:#}"));
                requests
                    .drain(..)
                    .for_each(|(.., reply)| drop(reply.send(result.clone())));
                writer.wake_workers();
            }
        });
        Self {
            app,
            deliveries,
            one_click: Mutex::default(),
        }
    }

    /// Returns once the event would outlive the process.
    pub async fn delivery(&self, id: String, repo: String, event: Event) -> Result<()> {
        let repo = self
            .app
            .settings
            .guardian
            .repo(&repo)
            .map_or(repo, |known| known.name.clone());
        // The id is not signed, so it cannot be trusted to tell two events apart.
        let key = text::digest(&format!("{id} {repo} {event:?}"), 32);
        let (reply, stored) = oneshot::channel();
        self.deliveries
            .send((key, Task::Delivery { id, repo, event }, reply))
            .await
            .map_err(|_| anyhow!("it is stopping"))?;
        stored.await?.map_err(anyhow::Error::msg)
    }

    pub async fn click(
        &self,
        Click {
            signature,
            user,
            proposal,
            decision,
        }: Click,
    ) -> Result<Clicked> {
        let app = &self.app;
        let key = text::digest(&signature.to_lowercase(), 32);
        let _turn = self.one_click.lock().await;
        if app.store.get::<SeenClick>(&key).await?.is_some() {
            return Ok(Clicked::Replayed);
        }
        let Some(known) = app.store.get::<Proposal>(&proposal).await? else {
            return Ok(Clicked::NoSuchProposal);
        };
        let mut batch = Batch::default();
        let actor = format!("slack:{user}");
        batch.put(
            &key,
            &SeenClick {
                at: Timestamp::now(),
            },
        );
        let is_allowed = app.settings.guardian.approvers.contains(&user);
        if is_allowed {
            batch.enqueue(
                &key,
                &Task::Decide {
                    proposal,
                    decision,
                    actor,
                },
            );
        } else {
            let summary =
                format!("{proposal}: refused a decision from someone who is not an approver");
            app.store
                .audit(&[AuditEntry::new(
                    app.now(),
                    AuditKind::Event,
                    &actor,
                    Some(&known.correction.entity),
                    summary,
                )])
                .await?;
        }
        app.store.save(batch).await?;
        app.wake_workers();
        Ok(if is_allowed {
            Clicked::Queued
        } else {
            Clicked::NotAllowed
        })
    }
}

/// Saves deliveries, unless the queue is full. The catch-up job later finds any push that was
/// refused.
async fn queue(app: &App, deliveries: Batch) -> Result<()> {
    let waiting = app.store.jobs_waiting::<Task>().await?;
    ensure!(
        waiting < MOST_QUEUED,
        "the queue is at its limit of {MOST_QUEUED} deliveries"
    );
    app.store.save(deliveries).await
}

/// Forgets the clicks that can no longer be replayed. A request is accepted from one lifetime
/// before its timestamp to one after, and a third is a margin.
pub async fn forget_old_clicks(app: &App) -> Result<()> {
    let mut batch = Batch::default();
    let seen = app.store.all::<SeenClick>().await?.into_iter();
    seen.filter(|(_, click)| Timestamp::now().duration_since(click.at) > CLICK_LIFETIME * 3)
        .for_each(|(key, _)| batch.delete::<SeenClick>(key));
    app.store.save(batch).await
}
