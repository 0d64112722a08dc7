//! `dataforge watch`.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Result;

use super::{Exit, Format, scan::Selection, scan_text};
use crate::{
    app::{
        App,
        scan::Pass,
        watch::{Occasion, Timing, Watch},
    },
    domain::{Cron, time},
    http,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The time between passes: seconds, or such as 5m [default: AGENT_POLL_INTERVAL_SECONDS, 300]
    #[arg(long, value_name = "TIME", value_parser = interval, conflicts_with = "schedule")]
    interval: Option<std::time::Duration>,
    /// Run passes on this five-field cron schedule, in UTC [default: AGENT_SCHEDULE]
    #[arg(long, visible_alias = "cron", value_name = "CRON")]
    schedule: Option<Cron>,
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9280")]
    listen: SocketAddr,
}

pub fn interval(text: &str) -> Result<std::time::Duration, String> {
    let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
    Ok(time::parse_duration(&format!("{text}{unit}"))?.unsigned_abs())
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let timing = match (
        args.interval,
        args.schedule.or_else(|| app.settings.schedule.clone()),
    ) {
        (None, Some(cron)) => Timing::Cron(cron),
        (interval, _) => Timing::Every(interval.unwrap_or(app.settings.poll_interval)),
    };
    let filter = args.selection.filter(app).await?;
    let stop = stop_signal()?;
    let server = http::serve(app.clone(), args.listen).await?;
    tracing::info!("listening on http://{}", server.address);
    let show = |Pass { report, .. }: &Pass, occasion| {
        report
            .errors
            .iter()
            .for_each(|error| tracing::error!("{error}"));
        if occasion == Occasion::Recheck && report.writes.is_empty() {
            return Ok(());
        }
        format.show(report, || {
            let at = time::instant(report.at);
            let writes = scan_text::writes(&report.writes, report.dry_run, usize::MAX);
            match occasion {
                Occasion::First => scan_text::report(report, false),
                Occasion::Scheduled => format!("{at} {}\n{writes}", scan_text::summary(report)),
                Occasion::Recheck => format!(
                    "{at} After a change, rechecked {}\n{writes}",
                    scan_text::summary(report)
                ),
            }
        })
    };
    Watch {
        app,
        filter,
        timing,
        show: &show,
    }
    .until(stop)
    .await?;
    Ok(Exit::Clean)
}

/// Listens from this call on, so that an early signal is not fatal.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
