//! Locks between the processes that share a state: file locks beside SQLite, advisory locks in
//! PostgreSQL.

use std::{
    fs::{File, TryLockError},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use sqlx::{AnyConnection, Row};

use super::{Backend, Scope, Store, private};
use crate::domain::text;

const RETRY: Duration = Duration::from_millis(50);
const TRIES_BEFORE_SAYING_SO: u32 = 20;
const CHECK_EVERY: Duration = Duration::from_millis(500);
/// Shorter than [`KEEP_ALIVE`] allows, so a holder that is cut off stops before another starts.
const SESSION_PATIENCE: Duration = Duration::from_secs(10);
/// A machine that vanishes closes no socket. By default its lock would then last two hours; so, 25
/// seconds.
const KEEP_ALIVE: &str = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; \
                          SET tcp_keepalives_count = 3; SET tcp_user_timeout = 25000";

/// Held until dropped. The operating system or the database frees it if the process dies.
#[derive(Default)]
pub struct Lock {
    _file: Option<File>,
    session: Option<AnyConnection>,
}

impl Lock {
    /// PostgreSQL frees a lock when its session ends, as in a restart or a failover, and tells no
    /// one.
    pub async fn is_held(&mut self) -> bool {
        let Some(session) = &mut self.session else {
            return true;
        };
        let answer =
            tokio::time::timeout(SESSION_PATIENCE, sqlx::query("SELECT 1").execute(session)).await;
        answer.is_ok_and(|answer| answer.is_ok())
    }

    /// Holds the lock, and returns if it is lost.
    pub async fn hold(mut self) {
        while self.is_held().await {
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }
}

impl Store {
    /// Keeps any other pass, or change of baseline, from running meanwhile.
    pub async fn lock_pass(&self) -> Result<Lock> {
        self.lock("pass").await
    }

    pub async fn lock(&self, name: &str) -> Result<Lock> {
        wait_for(name, || self.try_lock(name)).await
    }

    /// A dry run changes nothing, so it always gets the lock and holds no one up.
    pub async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let name = format!("{}-{name}", self.scope.name());
        match &self.backend {
            Backend::Folder(folder) if self.unsaved.is_none() => try_lock_file(folder, &name),
            Backend::Postgres if self.unsaved.is_none() => {
                let key = i64::from_str_radix(&text::digest(&format!("dataforge {name}"), 15), 16)?;
                let mut session = self.pool.acquire().await?;
                let attempt =
                    sqlx::query("SELECT CAST(CAST(pg_try_advisory_lock($1) AS INTEGER) AS BIGINT)")
                        .bind(key);
                let is_ours = attempt
                    .fetch_one(&mut *session)
                    .await?
                    .try_get::<i64, _>(0)?
                    == 1;
                if !is_ours {
                    return Ok(None);
                }
                let mut session = session.detach();
                sqlx::Executor::execute(&mut session, KEEP_ALIVE).await?;
                Ok(Some(Lock {
                    _file: None,
                    session: Some(session),
                }))
            }
            _ => Ok(Some(Lock::default())),
        }
    }
}

/// sqlx takes no lock on SQLite, and two first runs would both migrate.
pub(super) async fn lock_migrations(folder: &Path) -> Result<Lock> {
    wait_for("migration", || {
        std::future::ready(try_lock_file(folder, "migrate"))
    })
    .await
}

/// Polls, since a thread blocked on a lock would hold up a clean stop.
async fn wait_for<F: Future<Output = Result<Option<Lock>>>>(
    name: &str,
    attempt: impl Fn() -> F,
) -> Result<Lock> {
    let mut tries = 0u32;
    loop {
        if let Some(lock) = attempt().await? {
            return Ok(lock);
        }
        tries = tries.saturating_add(1);
        if tries == TRIES_BEFORE_SAYING_SO {
            tracing::info!(
                "waiting: another dataforge process with this state has the {name} lock"
            );
        }
        tokio::time::sleep(RETRY * if tries < TRIES_BEFORE_SAYING_SO { 1 } else { 5 }).await;
    }
}

pub(super) fn is_lock_file(name: &str) -> bool {
    let is_scoped = [Scope::Server, Scope::Files]
        .iter()
        .any(|scope| name.starts_with(&format!("{}-", scope.name())));
    name == "migrate.lock" || (is_scoped && name.ends_with(".lock"))
}

fn try_lock_file(folder: &Path, name: &str) -> Result<Option<Lock>> {
    let path = folder.join(format!("{name}.lock"));
    let file = private::open(&path).with_context(|| format!("cannot write {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock {
            _file: Some(file),
            session: None,
        })),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
