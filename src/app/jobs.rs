//! Runs queued jobs. One process at a time works each kind, so a crash frees its jobs at once.

use std::{
    collections::HashSet,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use futures::{FutureExt, TryStreamExt, future::BoxFuture, stream};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::App;
use crate::store::{AuditEntry, AuditKind, Job, Lock, Queued};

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
pub enum JobError {
    /// It may work later; not before the wait, where the other side asked for one.
    Retry(anyhow::Error, Option<Duration>),
    /// It can never work.
    Permanent(anyhow::Error),
}

impl From<anyhow::Error> for JobError {
    fn from(error: anyhow::Error) -> Self {
        Self::Retry(error, None)
    }
}

pub type Handler<J> = for<'a> fn(&'a App, &'a J) -> BoxFuture<'a, Result<(), JobError>>;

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
    let worker = &Worker {
        app,
        deadline: budget.map(|budget| Instant::now() + budget),
        streams: Mutex::default(),
        job_done: Notify::new(),
    };
    // Each stream goes on as soon as its own job is done, so a slow one holds up no other.
    let lock = &tokio::sync::Mutex::new(None);
    let rounds = stream::try_unfold((), |()| async move {
        let due = worker.next_due::<J>(&mut *lock.lock().await).await?;
        anyhow::Ok((!due.is_empty()).then(|| (stream::iter(due.into_iter().map(Ok)), ())))
    });
    rounds
        .try_flatten()
        .try_for_each_concurrent(J::STREAMS_AT_ONCE, |queued| async move {
            let stuck = run(app, handle, &queued).await?;
            let mut streams = worker.streams();
            streams.running.remove(&queued.job.stream());
            streams.stuck.extend(stuck);
            worker.job_done.notify_one();
            Ok(())
        })
        .boxed()
        .await
}

struct Worker<'a> {
    app: &'a App,
    deadline: Option<Instant>,
    streams: Mutex<Streams>,
    job_done: Notify,
}

#[derive(Clone, Default)]
struct Streams {
    running: HashSet<String>,
    /// Their job has failed in this run.
    stuck: HashSet<String>,
}

impl Worker<'_> {
    fn streams(&self) -> MutexGuard<'_, Streams> {
        self.streams.lock().expect("no panic holds the lock")
    }

    /// Waits for jobs that can start. There are none once nothing runs and nothing is due.
    async fn next_due<J: Job>(&self, lock: &mut Option<Lock>) -> Result<Vec<Queued<J>>> {
        while self
            .deadline
            .is_none_or(|deadline| Instant::now() < deadline)
        {
            // Taken first, or a job that ends while the queue is read would be run again.
            let Streams { running, stuck } = self.streams().clone();
            let mut due = self.app.store.next_jobs::<J>().await?;
            // A wait longer than any that is set shows that the clock has gone back.
            let waits = |until: Timestamp| {
                until > Timestamp::now() && until <= Timestamp::now() + LONGEST_WAIT
            };
            due.retain(|queued| {
                let stream = queued.job.stream();
                let must_wait = if self.deadline.is_some() {
                    stuck.contains(&stream)
                } else {
                    waits(queued.retry_at)
                };
                !must_wait && !running.contains(&stream)
            });
            if due.is_empty() && running.is_empty() {
                break;
            } else if due.is_empty() {
                let _ = timeout(POLL, self.job_done.notified()).await;
            } else if let Some(held) = lock
                && held.is_held().await
            {
                self.streams()
                    .running
                    .extend(due.iter().map(|queued| queued.job.stream()));
                return Ok(due);
            } else {
                // The queue is read again under the lock, since its last holder may have done these.
                *lock = self.app.store.try_lock(J::KIND).await?;
                if lock.is_none() {
                    break;
                }
            }
        }
        Ok(Vec::new())
    }
}

/// Returns the job's stream if that must wait.
async fn run<J: Job>(app: &App, handle: Handler<J>, queued: &Queued<J>) -> Result<Option<String>> {
    let is_hopeless =
        queued.failures >= FEWEST_TRIES && Timestamp::now() >= queued.queued_at + GIVE_UP_AFTER;
    match handle(app, &queued.job).await {
        Ok(()) => {}
        Err(JobError::Retry(error, asked)) if !is_hopeless => {
            tracing::warn!("a {} job failed, and stays queued: {error:#}", J::KIND);
            let pause = Duration::from_secs(1 << queued.failures.min(10)).min(LONGEST_PAUSE);
            let until = Timestamp::now() + pause.max(asked.unwrap_or_default().min(LONGEST_WAIT));
            app.store
                .postpone_job::<J>(&queued.id, until, &format!("{error:#}"))
                .await?;
            return Ok(Some(queued.job.stream()));
        }
        Err(JobError::Retry(error, _) | JobError::Permanent(error)) => {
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
