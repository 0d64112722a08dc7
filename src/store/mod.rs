//! The local state, in SQLite or PostgreSQL.
//!
//! It is a memory, not the truth: DataHub holds the incidents, and losing the state duplicates
//! none and resolves none.

mod audit;
mod batch;
mod cached;
mod errors;
mod jobs;
mod lock;
mod private;
mod records;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use sqlx::{
    AnyPool, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{MigrateError, Migration, MigrationType, Migrator},
};

use self::errors::{DAMAGED, explained};
pub use self::{
    audit::{AuditEntry, AuditKind},
    batch::{Batch, Record},
    cached::Cached,
    errors::damaged_record,
    jobs::{Job, Queued},
    lock::Lock,
};
use crate::config::StateLocation;

const DATABASE_FILE: &str = "state.db";
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608";
/// In order. A released migration is never edited: its checksum is in every database.
const MIGRATIONS: &[(&str, &str)] = &[
    ("records", include_str!("migrations/0001_records.sql")),
    ("audit", include_str!("migrations/0002_audit.sql")),
    ("jobs", include_str!("migrations/0003_jobs.sql")),
];

/// Which catalog the records are about. Trying out a file must not move a server's baselines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Server,
    Files,
}

#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    scope: Scope,
    backend: Backend,
    /// In a dry run, changes stay here and end with the process.
    unsaved: Option<Arc<Mutex<Batch>>>,
}

#[derive(Clone)]
enum Backend {
    Folder(PathBuf),
    Postgres,
    /// A replay, or a dry run that found no state and leaves none.
    Memory,
}

impl Store {
    pub async fn open(location: &StateLocation, scope: Scope, dry_run: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let (pool, backend) = match location {
            StateLocation::Postgres(url) => {
                let pool = open_postgres(url.expose_secret())
                    .await
                    .context("cannot open the state in PostgreSQL")?;
                (pool, Backend::Postgres)
            }
            StateLocation::Folder(folder) if dry_run && !folder.join(DATABASE_FILE).exists() => {
                (open_sqlite("sqlite::memory:", 1).await?, Backend::Memory)
            }
            StateLocation::Folder(folder) => {
                let pool = open_folder(folder).await;
                (
                    pool.with_context(|| format!("cannot open the state in {}", folder.display()))?,
                    Backend::Folder(folder.clone()),
                )
            }
        };
        Ok(Self {
            pool,
            scope,
            backend,
            unsaved: dry_run.then(Arc::default),
        })
    }

    /// An empty state in a folder that the caller removes. Nothing waits for the disk.
    pub async fn scratch(folder: &Path) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = open_sqlite(&sqlite_url(&folder.join(DATABASE_FILE))?, 1).await?;
        sqlx::Executor::execute(&pool, "PRAGMA synchronous = OFF").await?;
        Ok(Self {
            pool,
            scope: Scope::Server,
            backend: Backend::Memory,
            unsaved: None,
        })
    }

    /// Folds SQLite's log into the database file, so that a copy of that one file is whole.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

async fn open_postgres(url: &str) -> Result<AnyPool> {
    let url =
        dataforge_adapters::checking_certificates(url.parse().context("its URL is not valid")?);
    let pool = AnyPoolOptions::new()
        .max_connections(8)
        .acquire_timeout(Duration::from_secs(10))
        .connect(url.as_str())
        .await?;
    migrate(&pool).await?;
    Ok(pool)
}

async fn open_folder(folder: &Path) -> Result<AnyPool> {
    private::create_folder(folder)?;
    let _migrating = lock::lock_migrations(folder).await?;
    let path = folder.join(DATABASE_FILE);
    // SQLite gives its log the mode of this file. Closing a file drops the locks that the process
    // has on it, so one that is there is not opened here.
    if !path.exists() {
        private::open(&path)?;
    }
    private::restrict(folder, |name| {
        name.starts_with(DATABASE_FILE) || lock::is_lock_file(name)
    })?;
    open_sqlite(&sqlite_url(&path)?, 4).await
}

fn sqlite_url(path: &Path) -> Result<String> {
    let path = utf8_percent_encode(
        path.to_str().context("its path is not UTF-8")?,
        NON_ALPHANUMERIC,
    );
    Ok(format!("sqlite:{path}?mode=rwc"))
}

async fn open_sqlite(url: &str, connections: u32) -> Result<AnyPool> {
    let options = AnyPoolOptions::new()
        .max_connections(connections)
        .idle_timeout(None)
        .max_lifetime(None);
    let options = options
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async move { sqlx::Executor::execute(connection, PRAGMAS).await.map(drop) })
        });
    // The pool would retry a failing `after_connect` until it timed out, and hide the cause.
    let connect = async {
        let mut probe = <sqlx::AnyConnection as sqlx::Connection>::connect(url).await?;
        sqlx::Executor::execute(&mut probe, PRAGMAS).await?;
        options.connect(url).await
    };
    let pool = connect.await.map_err(|error| explained(&error))?;
    migrate(&pool).await?;
    Ok(pool)
}

async fn migrate(pool: &AnyPool) -> Result<()> {
    let migration = |(version, &(name, sql)): (i64, &(&'static str, &'static str))| {
        Migration::new(
            version,
            name.into(),
            MigrationType::Simple,
            sql.into_sql_str(),
            false,
        )
    };
    match Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect())
        .run(pool)
        .await
    {
        Err(MigrateError::VersionMissing(version)) => Err(anyhow!(
            "a newer dataforge wrote it (format {version}; this one reads {}), so upgrade",
            MIGRATIONS.len()
        )),
        Err(MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)) => {
            Err(explained(&error))
        }
        result => result.map_err(|error| anyhow!("{error}; {DAMAGED}")),
    }
}
