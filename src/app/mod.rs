//! The use cases, which every entry point shares.

pub mod accept;
pub mod activity;
pub mod check_state;
pub mod demo;
pub mod dependencies;
pub mod docs;
pub mod drift;
mod evaluate;
pub mod events;
pub mod explain;
pub mod guardian;
pub mod health;
mod identity;
mod incident_store;
pub mod incidents;
pub mod init;
pub mod jobs;
mod lineage_memory;
pub mod names;
pub mod notify;
pub mod performance;
pub mod read_model;
mod record_cache;
pub mod replay;
mod retention;
pub mod scan;
pub mod silence;
mod upgrade;
pub mod watch;
pub mod write;

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Mutex, Notify, OnceCell, broadcast};

use crate::{
    catalog::{Catalog, DataHub, Files, Server},
    config::Settings,
    domain::{Urn, time},
    guardian::proposal::Proposal,
    monitor::{self, incident::Watcher, plugin::Registry},
    notify::Notifier,
    store::{Cached, Scope, Store},
};

pub struct App {
    pub settings: Settings,
    pub store: Store,
    pub checks: Registry,
    pub read_model: read_model::Cache,
    pub activity: activity::Activity,
    /// The time that every judgement takes as the present, in place of the clock's.
    fixed_time: Option<Timestamp>,
    watcher: OnceLock<Watcher>,
    slow_reads: evaluate::SlowReads,
    /// Set in a replay.
    replay: Option<evaluate::ReplayCache>,
    catalog: Mutex<Option<OpenCatalog>>,
    names: Cached<names::Directory>,
    proposals: Cached<Vec<Proposal>>,
    notifier: OnceCell<Notifier>,
    work_queued: Notify,
    traffic: dependencies::Traffic,
    changes: broadcast::Sender<Arc<BTreeSet<Urn>>>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this machine's clock says {} and DataHub's says {}, so no time can be judged; correct the wrong one",
    time::instant(*ours),
    time::instant(*theirs)
)]
struct WrongClock {
    ours: Timestamp,
    theirs: Timestamp,
}

struct OpenCatalog {
    catalog: Arc<dyn Catalog>,
    /// The length and time of each metadata file when it was read.
    file_stamps: Vec<Option<(u64, SystemTime)>>,
}

impl App {
    pub async fn open(settings: Settings, fixed_time: Option<Timestamp>) -> Result<Self> {
        let scope = if settings.catalog_files.is_empty() {
            Scope::Server
        } else {
            Scope::Files
        };
        let store = Store::open(&settings.state, scope, settings.dry_run).await?;
        upgrade::run(&store).await?;
        Ok(Self::new(settings, store, fixed_time))
    }

    fn new(settings: Settings, store: Store, fixed_time: Option<Timestamp>) -> Self {
        Self {
            settings,
            store,
            checks: monitor::checks::standard(),
            read_model: Default::default(),
            activity: Default::default(),
            fixed_time,
            watcher: OnceLock::new(),
            slow_reads: Default::default(),
            replay: None,
            catalog: Mutex::default(),
            names: Cached::default(),
            proposals: Cached::default(),
            notifier: OnceCell::new(),
            work_queued: Notify::new(),
            traffic: Default::default(),
            changes: broadcast::Sender::new(256),
        }
    }

    /// Who this process is to the incidents that it meets.
    fn watcher(&self) -> &Watcher {
        self.watcher
            .get_or_init(|| identity::watcher(&self.settings, false))
    }

    /// Says that this process runs `watch`. It must come before the first pass.
    pub fn become_service(&self) {
        self.watcher
            .get_or_init(|| identity::watcher(&self.settings, true));
    }

    pub async fn notifier(&self) -> Result<&Notifier> {
        self.notifier
            .get_or_try_init(|| async { Notifier::new(&self.settings.notify) })
            .await
    }

    /// Tells this process's workers that a job has been queued.
    pub fn wake_workers(&self) {
        self.work_queued.notify_waiters();
    }

    /// To the millisecond, as DataHub keeps time.
    pub fn now(&self) -> Timestamp {
        let now = self.fixed_time.unwrap_or_else(Timestamp::now);
        Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
    }

    /// Fails while its clock and ours disagree: every table would look stale, or a stale one fresh.
    async fn server(&self, catalog: &dyn Catalog) -> Result<Server> {
        let server = catalog.server().await?;
        let now = self.now();
        match server.clock.filter(|clock| {
            self.fixed_time.is_none() && now.duration_since(*clock).abs() > time::CLOCK_SKEW
        }) {
            Some(clock) => Err(WrongClock {
                ours: now,
                theirs: clock,
            }
            .into()),
            None => Ok(server),
        }
    }

    /// Metadata files are read again once they change.
    pub async fn catalog(&self) -> Result<Arc<dyn Catalog>> {
        let files = &self.settings.catalog_files;
        let stamp = |path| {
            std::fs::metadata(path)
                .and_then(|file| Ok((file.len(), file.modified()?)))
                .ok()
        };
        let file_stamps: Vec<_> = files.iter().map(stamp).collect();
        let mut open = self.catalog.lock().await;
        if let Some(open) = open.as_ref().filter(|open| open.file_stamps == file_stamps) {
            return Ok(open.catalog.clone());
        }
        let catalog: Arc<dyn Catalog> = match files.is_empty() {
            true => Arc::new(DataHub::new(&self.settings.datahub)?),
            false => Arc::new(Files::open(files, self.store.clone(), self.now()).await?),
        };
        *open = Some(OpenCatalog {
            catalog: catalog.clone(),
            file_stamps,
        });
        Ok(catalog)
    }
}
