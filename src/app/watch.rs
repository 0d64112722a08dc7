//! Runs passes on an interval or a cron schedule, one at a time, until asked to stop.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{sync::Notify, time::MissedTickBehavior};
use tokio_cron_scheduler::{Job, JobScheduler};

use super::{
    App,
    scan::{self, Narrowing, Pass},
};
use crate::domain::Cron;

/// How long a pass may go on after the request to stop. Every write is safe to cut short.
const TIME_TO_FINISH: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Timing {
    Every(Duration),
    /// In UTC.
    Cron(Box<Cron>),
}

/// The first pass starts at once, and its failure ends the watch, since the settings are then the
/// likely cause. A later failure is an outage to outlast.
pub async fn watch(
    app: &App,
    narrowing: &Narrowing,
    timing: &Timing,
    stop: impl Future<Output = ()>,
    show: impl Fn(&Pass) -> Result<()>,
) -> Result<()> {
    // It holds one permit at most, so ticks that come during a pass merge into one.
    let due = Arc::new(Notify::new());
    let _ticker = start_ticking(timing, due.clone()).await?;
    tokio::pin!(stop);
    for is_first in std::iter::once(true).chain(std::iter::repeat(false)) {
        let pass = scan::scan(app, narrowing, &|_| {});
        tokio::pin!(pass);
        let result = tokio::select! {
            result = &mut pass => result,
            () = &mut stop => {
                if let Ok(Ok(pass)) = tokio::time::timeout(TIME_TO_FINISH, pass).await {
                    show(&pass)?;
                }
                break;
            }
        };
        match result {
            Ok(pass) => show(&pass)?,
            Err(error) if is_first => return Err(error),
            Err(error) => tracing::error!("the pass failed: {error:#}"),
        }
        tokio::select! {
            biased;
            () = &mut stop => break,
            () = due.notified() => {}
        }
    }
    tracing::info!("stopped");
    Ok(())
}

/// Ticks until the result is dropped.
async fn start_ticking(timing: &Timing, due: Arc<Notify>) -> Result<tokio::task::JoinSet<()>> {
    let mut tasks = tokio::task::JoinSet::new();
    match timing {
        Timing::Every(period) => {
            let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + *period, *period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
            tasks.spawn(async move {
                loop {
                    ticks.tick().await;
                    due.notify_one();
                }
            });
        }
        Timing::Cron(cron) => {
            let scheduler = JobScheduler::new().await?;
            // The scheduler wants a field for seconds first.
            scheduler.add(Job::new(format!("0 {cron}"), move |_, _| due.notify_one())?).await?;
            scheduler.start().await?;
            tasks.spawn(async move {
                let _running = scheduler;
                std::future::pending().await
            });
        }
    }
    Ok(tasks)
}
