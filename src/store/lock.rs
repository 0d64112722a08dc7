//! Keeps two processes that share a state from running a pass at once.

use std::{fs::File, path::Path, time::Duration};

use anyhow::{Context, Result};
use sqlx::AnyConnection;

use super::{Backend, Store};

/// "datafo" in ASCII, to stay clear of other users of the database.
const ADVISORY_KEY: i64 = 0x6461_7461_666f;
const RETRY: Duration = Duration::from_millis(25);

/// Held until dropped. The operating system or the database frees it if the process dies.
#[derive(Default)]
pub struct PassLock {
    _file: Option<File>,
    _session: Option<AnyConnection>,
}

impl Store {
    /// Waits for any other pass to end. A dry run changes nothing, so it does not wait.
    pub async fn lock_pass(&self) -> Result<PassLock> {
        match &self.backend {
            Backend::Folder(folder) if self.unsaved.is_none() => {
                Ok(PassLock { _file: Some(lock_file(&folder.join("pass.lock")).await?), _session: None })
            }
            Backend::Postgres if self.unsaved.is_none() => {
                let mut session = self.pool.acquire().await?.detach();
                sqlx::query("SELECT 1 FROM pg_advisory_lock($1)").bind(ADVISORY_KEY).execute(&mut session).await?;
                Ok(PassLock { _file: None, _session: Some(session) })
            }
            _ => Ok(PassLock::default()),
        }
    }
}

/// Polls, since a thread blocked on the lock would hold up a clean stop.
pub(super) async fn lock_file(path: &Path) -> Result<File> {
    let file = File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
    for attempt in 0.. {
        match file.try_lock() {
            Ok(()) => break,
            Err(std::fs::TryLockError::Error(error)) => return Err(error.into()),
            Err(std::fs::TryLockError::WouldBlock) if attempt == 40 => {
                tracing::info!("waiting for another dataforge process that uses this state");
            }
            Err(std::fs::TryLockError::WouldBlock) => {}
        }
        tokio::time::sleep(RETRY).await;
    }
    Ok(file)
}
