//! A durable queue. A job is queued in the same transaction as the records that call for it, and
//! deleted once done, so it runs at least once and must be safe to run twice.

use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{AnyConnection, Row};

use super::{
    Store,
    batch::{Batch, NewJob},
    errors::{Doing, decode_row},
};

/// Every later release must read a queued job's JSON.
pub trait Job: Serialize + DeserializeOwned + Send + Sync {
    const KIND: &'static str;
    const STREAMS_AT_ONCE: usize = 8;

    /// Jobs of one stream run in order, and one that fails holds up only its own stream.
    fn stream(&self) -> String;
}

#[derive(Debug)]
pub struct Queued<J> {
    pub id: String,
    pub job: J,
    pub queued_at: Timestamp,
    pub failures: u32,
    pub retry_at: Timestamp,
    pub last_error: String,
}

impl Batch {
    /// Does nothing if a job with this id is still queued.
    pub fn enqueue<J: Job>(&mut self, id: impl ToString, job: &J) {
        let body = serde_json::to_string(job).expect("jobs have only string keys");
        self.jobs.push(NewJob {
            kind: J::KIND,
            id: id.to_string(),
            stream: job.stream(),
            body,
        });
    }
}

impl Store {
    /// Gives each job its position: the time in microseconds, but after every job that waits, even
    /// if the clock has gone back.
    pub(super) async fn assign_positions(
        &self,
        jobs: Vec<NewJob>,
    ) -> sqlx::Result<impl Iterator<Item = (i64, NewJob)>> {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        if !jobs.is_empty() {
            let last =
                sqlx::query_scalar("SELECT coalesce(max(position), 0) FROM jobs WHERE scope = $1");
            let last: i64 = last.bind(self.scope.name()).fetch_one(&self.pool).await?;
            NEXT.fetch_max(
                Timestamp::now().as_microsecond().max(last + 1),
                Ordering::Relaxed,
            );
        }
        Ok((NEXT.fetch_add(jobs.len() as i64, Ordering::Relaxed)..).zip(jobs))
    }

    pub(super) async fn insert_job(
        &self,
        into: &mut AnyConnection,
        position: i64,
        job: NewJob,
    ) -> sqlx::Result<()> {
        let insert = sqlx::query(
            "INSERT INTO jobs VALUES ($1, $2, $3, $4, $5, $6, 0, 0, '') ON CONFLICT (scope, kind, id) DO NOTHING",
        );
        let insert = insert
            .bind(self.scope.name())
            .bind(job.kind)
            .bind(job.id)
            .bind(job.stream);
        insert
            .bind(position)
            .bind(job.body)
            .execute(into)
            .await
            .map(drop)
    }

    /// The first job of each stream. A dry run sees none.
    pub async fn next_jobs<J: Job>(&self) -> Result<Vec<Queued<J>>> {
        if self.unsaved.is_some() {
            return Ok(Vec::new());
        }
        let query = sqlx::query(
            "SELECT id, body, position, failures, retry_at, last_error FROM jobs WHERE scope = $1 AND kind = $2 AND (stream, position) IN \
             (SELECT stream, min(position) FROM jobs WHERE scope = $1 AND kind = $2 GROUP BY stream) ORDER BY position",
        );
        let rows = query
            .bind(self.scope.name())
            .bind(J::KIND)
            .fetch_all(&self.pool)
            .await
            .doing("read the job queue")?;
        let queued = |row: &sqlx::any::AnyRow| {
            let (id, job) = decode_row("jobs", J::KIND, row)?;
            Ok(Queued {
                id,
                job,
                queued_at: Timestamp::from_microsecond(row.try_get(2)?)?,
                failures: row.try_get::<i64, _>(3)?.try_into()?,
                retry_at: Timestamp::from_millisecond(row.try_get(4)?)?,
                last_error: row.try_get(5)?,
            })
        };
        rows.iter().map(queued).collect()
    }

    pub async fn jobs_waiting<J: Job>(&self) -> Result<u64> {
        let count = sqlx::query("SELECT count(*) FROM jobs WHERE scope = $1 AND kind = $2")
            .bind(self.scope.name())
            .bind(J::KIND);
        Ok(count
            .fetch_one(&self.pool)
            .await
            .doing("read the job queue")?
            .try_get::<i64, _>(0)?
            .try_into()?)
    }

    /// How many jobs of any kind wait, and when the oldest was queued.
    pub async fn job_backlog(&self) -> Result<(u64, Option<Timestamp>)> {
        let query =
            sqlx::query("SELECT count(*), coalesce(min(position), 0) FROM jobs WHERE scope = $1");
        let row = query
            .bind(self.scope.name())
            .fetch_one(&self.pool)
            .await
            .doing("read the job queue")?;
        let (count, oldest) = (
            row.try_get::<i64, _>(0)?,
            Timestamp::from_microsecond(row.try_get(1)?)?,
        );
        Ok((count.try_into()?, (count > 0).then_some(oldest)))
    }

    pub async fn finish_job<J: Job>(&self, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM jobs WHERE scope = $1 AND kind = $2 AND id = $3");
        delete
            .bind(self.scope.name())
            .bind(J::KIND)
            .bind(id)
            .execute(&self.pool)
            .await
            .map(drop)
            .doing("save the job queue")
    }

    pub async fn postpone_job<J: Job>(
        &self,
        id: &str,
        until: Timestamp,
        error: &str,
    ) -> Result<()> {
        let update = sqlx::query(
            "UPDATE jobs SET failures = failures + 1, retry_at = $4, last_error = $5 WHERE scope = $1 AND kind = $2 AND id = $3",
        );
        let update = update
            .bind(self.scope.name())
            .bind(J::KIND)
            .bind(id)
            .bind(until.as_millisecond())
            .bind(error);
        update
            .execute(&self.pool)
            .await
            .map(drop)
            .doing("save the job queue")
    }
}
