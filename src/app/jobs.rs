//! Runs queued jobs. One process at a time works each kind, so a crash frees its jobs at once.

use std::{collections::HashSet, time::Duration};

use anyhow::Result;
use futures::{StreamExt, future::BoxFuture};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::App;
use crate::{
    store::{AuditEntry, AuditKind, Job, Lock, Queued},
    together::together,
};

const STREAMS_AT_ONCE: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The most that the other side can ask a job to wait.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// A job that still fails after this long is given up, with an entry in the audit trail.
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Its age alone must not end a job, since a stop or a jump of the clock gives it no try.
const FEWEST_TRIES: u32 = 20;
/// How often a worker looks for retries, and for jobs that another process queued.
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub enum Failure {
    /// It may work later; not before the wait, where the other side asked for one.
    Retry(anyhow::Error, Option<Duration>),
    /// It can never work.
    Permanent(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Retry(error, None)
    }
}

pub type Handler<J> = for<'a> fn(&'a App, &'a J) -> BoxFuture<'a, Result<(), Failure>>;

/// Works for as long as it is polled. Call [`App::wake_workers`] after queueing, to save it a wait.
pub async fn work<J: Job>(app: &App, handle: Handler<J>) -> std::convert::Infallible {
    loop {
        let woken = app.work_queued.notified();
        if let Err(error) = drain(app, handle, None).await {
            tracing::error!("cannot work the {} queue: {error:#}", J::KIND);
        }
        let _ = timeout(POLL, woken).await;
    }
}

/// Runs jobs until none is left that can run. With a `budget`, as for a command that will then
/// exit, it starts none after that long, and tries each failed stream once whether or not it is due.
pub async fn drain<J: Job>(app: &App, handle: Handler<J>, budget: Option<Duration>) -> Result<()> {
    let (start, mut stuck, mut lock) = (Instant::now(), HashSet::new(), None);
    while budget.is_none_or(|budget| start.elapsed() < budget) {
        let mut due = app.store.next_jobs::<J>().await?;
        // A wait longer than any that is set shows that the clock has gone back.
        let waits =
            |until: Timestamp| until > Timestamp::now() && until <= Timestamp::now() + LONGEST_WAIT;
        due.retain(|it| {
            if budget.is_some() {
                !stuck.contains(&it.job.stream())
            } else {
                !waits(it.retry_at)
            }
        });
        if due.is_empty() {
            break;
        }
        let is_locked = match &mut lock {
            Some(lock) => Lock::is_held(lock).await,
            None => false,
        };
        if !is_locked {
            lock = app.store.try_lock(J::KIND).await?;
            // The queue is read again under the lock, since its last holder may have done these.
            if lock.is_some() { continue } else { break }
        }
        for failed in together(&due, STREAMS_AT_ONCE, |queued| run(app, handle, queued))
            .collect::<Vec<_>>()
            .await
        {
            stuck.extend(failed?);
        }
    }
    Ok(())
}

/// Returns the job's stream if that must wait.
async fn run<J: Job>(app: &App, handle: Handler<J>, queued: &Queued<J>) -> Result<Option<String>> {
    let is_hopeless =
        queued.failures >= FEWEST_TRIES && Timestamp::now() >= queued.queued_at + GIVE_UP_AFTER;
    match handle(app, &queued.job).await {
        Ok(()) => {}
        Err(Failure::Retry(error, asked)) if !is_hopeless => {
            tracing::warn!("a {} job failed, and stays queued: {error:#}", J::KIND);
            let pause = Duration::from_secs(1 << queued.failures.min(10)).min(LONGEST_PAUSE);
            let until = Timestamp::now() + pause.max(asked.unwrap_or_default().min(LONGEST_WAIT));
            app.store
                .postpone_job::<J>(&queued.id, until, &format!("{error:#}"))
                .await?;
            return Ok(Some(queued.job.stream()));
        }
        Err(Failure::Retry(error, _) | Failure::Permanent(error)) => {
            let summary = format!("gave up on a {} job: {error:#}", J::KIND);
            tracing::error!("{summary}");
            app.store
                .audit(&[
                    AuditEntry::new(app.now(), AuditKind::Event, "queue", None, summary)
                        .with(json!({"job": queued.id})),
                ])
                .await?;
        }
    }
    app.store.finish_job::<J>(&queued.id).await?;
    Ok(None)
}
