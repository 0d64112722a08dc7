//! Runs passes on an interval or a cron schedule, one at a time, and rechecks in between whatever
//! DataHub says has changed.

use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    pin::Pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use futures::FutureExt;
use tokio::{sync::Notify, task::JoinSet, time::MissedTickBehavior};
use tokio_cron_scheduler::{Job, JobScheduler};

use super::{
    App, dependencies, docs,
    events::{self, Changes},
    guardian,
    notify::outbox,
    scan::{self, ModelFilter, Pass},
};
use crate::{
    domain::{Cron, Urn},
    store::Lock,
};

/// How long a pass may go on after the request to stop. Every write is safe to cut short.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const CLOCK_CHECK: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub enum Timing {
    Every(Duration),
    /// In UTC.
    Cron(Cron),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occasion {
    First,
    Scheduled,
    /// Only the models that depend on something that has changed.
    Recheck,
}

pub struct Watch<'a> {
    pub app: &'a Arc<App>,
    pub filter: ModelFilter,
    pub timing: Timing,
    pub show: &'a dyn Fn(&Pass, Occasion) -> Result<()>,
}

impl Watch<'_> {
    /// Of the processes that share a state, all work the queues, and one runs the passes until it dies.
    pub async fn until(&self, stop: impl Future<Output = ()>) -> Result<()> {
        tokio::pin!(stop);
        self.app.become_service();
        self.app.read_model.expect_passes(self.timing.clone());
        let mut background = JoinSet::new();
        let app = self.app.clone();
        background.spawn(async move { match outbox::keep_delivering(&app).await {} });
        background
            .spawn(guardian::work::keep_working(self.app.clone()).map(|never| match never {}));
        let app = self.app.clone();
        background.spawn(async move { match dependencies::keep_saving(&app).await {} });
        let mut at_once = self.app.store.try_lock("watch").await?;
        loop {
            let is_start_up = at_once.is_some();
            let leadership = match at_once.take() {
                Some(leadership) => leadership,
                None => tokio::select! {
                    () = &mut stop => break,
                    leadership = self.stand_by() => leadership,
                },
            };
            // A task of its own, so that a busy pass cannot delay the check.
            let mut holding = JoinSet::new();
            holding.spawn(leadership.hold());
            self.app.activity.set_leading(true);
            tokio::select! {
                biased;
                _ = holding.join_next() => tracing::warn!("lost the state's watch lock, so no longer running the passes"),
                led = self.lead(is_start_up, stop.as_mut()) => break led?,
            }
            self.app.activity.set_leading(false);
        }
        tracing::info!("stopped");
        Ok(())
    }

    /// Waits to lead, through any outage of the state.
    async fn stand_by(&self) -> Lock {
        loop {
            match self.app.store.lock("watch").await {
                Ok(leadership) => {
                    tracing::info!("took over the passes");
                    return leadership;
                }
                Err(error) => tracing::error!("cannot ask for the watch lock: {error:#}"),
            }
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }

    /// The first pass starts at once. At start-up its failure ends the watch, since the settings are
    /// then the likely cause, unless the fault lies with a catalog that has answered before. A later
    /// failure is an outage to outlast.
    async fn lead(
        &self,
        is_start_up: bool,
        mut stop: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<()> {
        let mut background = JoinSet::new();
        let app = self.app.clone();
        background.spawn(async move { match events::follow(&app).await {} });
        background.spawn(watch_documents(self.app.clone(), self.timing.clone()));
        // It holds one permit at most, so ticks that come during a pass merge into one.
        let due = Arc::new(Notify::new());
        start_ticking(&self.timing, due.clone(), &mut background).await?;
        let mut changes = Changes::subscribe(self.app);
        let mut dependents = Dependents::default();
        let mut occasion = Occasion::First;
        let mut filter = self.filter.clone();
        loop {
            let start = tokio::time::Instant::now();
            let is_next_due = || {
                due.notified()
                    .now_or_never()
                    .inspect(|()| due.notify_one())
                    .is_some()
            };
            let mut pass = Box::pin(scan::scan_until(self.app, &filter, &|_| {}, &is_next_due));
            let result = tokio::select! {
                result = &mut pass => result,
                () = &mut stop => {
                    let finished = tokio::time::timeout(TIME_TO_FINISH, pass).await;
                    return if let Ok(Ok(pass)) = finished { (self.show)(&pass, occasion) } else { Ok(()) };
                }
            };
            drop(pass);
            self.app.activity.count_pass(
                result.is_ok(),
                (occasion != Occasion::Recheck).then(|| start.elapsed()),
            );
            dependencies::save(self.app).await;
            match result {
                Ok(pass) => {
                    (self.show)(&pass, occasion)?;
                    if occasion != Occasion::Recheck {
                        dependents = Dependents::of(&pass);
                    }
                }
                Err(error) => {
                    if is_start_up
                        && occasion == Occasion::First
                        && !(error.is::<crate::catalog::Error>()
                            && dependencies::has_reached_catalog(self.app).await)
                    {
                        return Err(error);
                    }
                    tracing::error!("the pass failed: {error:#}");
                }
            }
            if let Err(error) =
                guardian::work::queue_upkeep(self.app, occasion != Occasion::Recheck).await
            {
                tracing::error!("cannot queue the upkeep of proposals: {error:#}");
            }
            (occasion, filter) = tokio::select! {
                biased;
                () = &mut stop => return Ok(()),
                () = due.notified() => (Occasion::Scheduled, self.filter.clone()),
                models = dependents.next_touched(&mut changes) => (Occasion::Recheck, ModelFilter::of(models)),
            };
        }
    }
}

async fn watch_documents(app: Arc<App>, timing: Timing) {
    let every = if let Timing::Every(period) = timing {
        period
    } else {
        app.settings.poll_interval
    };
    let log = |report: &docs::Report| {
        for doc in &report.docs {
            let line = format!(
                "{} is stale: {}",
                doc.doc,
                doc.reason.as_deref().unwrap_or_default()
            );
            tracing::info!("{}", crate::domain::text::one_line(&line));
        }
        Ok(())
    };
    let Err(error) = docs::Live::new(&app, &app.settings.base_dir)
        .run(every, false, log)
        .await;
    tracing::error!("documents are no longer watched: {error:#}");
}

/// The models downstream of each dataset, as of the last whole pass.
#[derive(Default)]
struct Dependents(HashMap<Urn, Vec<Urn>>);

impl Dependents {
    fn of(pass: &Pass) -> Self {
        let mut models: HashMap<_, Vec<_>> = HashMap::new();
        for model in &pass.report.models {
            model.inputs.iter().for_each(|input| {
                models
                    .entry(input.clone())
                    .or_default()
                    .push(model.urn.clone())
            });
        }
        Self(models)
    }

    async fn next_touched(&self, changes: &mut Changes) -> Vec<Urn> {
        loop {
            let touched: BTreeSet<_> = changes
                .next()
                .await
                .iter()
                .filter_map(|urn| self.0.get(urn))
                .flatten()
                .cloned()
                .collect();
            if !touched.is_empty() {
                return touched.into_iter().collect();
            }
        }
    }
}

async fn start_ticking(
    timing: &Timing,
    due: Arc<Notify>,
    background: &mut JoinSet<()>,
) -> Result<()> {
    match timing {
        Timing::Every(period) => {
            let mut ticks =
                tokio::time::interval_at(tokio::time::Instant::now() + *period, *period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            background.spawn(async move {
                loop {
                    ticks.tick().await;
                    due.notify_one();
                }
            });
        }
        Timing::Cron(cron) => {
            // The scheduler wants a field for seconds first.
            let pattern = format!("0 {cron}");
            let job = move || {
                let due = due.clone();
                Job::new(&pattern, move |_, _| due.notify_one())
            };
            let scheduler = JobScheduler::new().await?;
            let mut id = scheduler.add(job()?).await?;
            scheduler.start().await?;
            // It would go on waiting for the run that it planned by the old time.
            let replan = async move {
                loop {
                    clock_goes_back().await;
                    scheduler.remove(&id).await?;
                    id = scheduler.add(job()?).await?;
                }
            };
            background.spawn(replan.map(|Err(error): Result<Infallible>| {
                tracing::error!("cannot plan passes: {error}")
            }));
        }
    }
    Ok(())
}

async fn clock_goes_back() {
    loop {
        let before = SystemTime::now();
        tokio::time::sleep(CLOCK_CHECK).await;
        if SystemTime::now() < before {
            return;
        }
    }
}
