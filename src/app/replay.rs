//! Runs the present config over the past, with the same checks and the same lifecycle as a scan.
//! Its state is temporary, its incidents stay in memory, and it tells no one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{
    App,
    scan::{self, ModelFilter, Report, Verb},
};
use crate::{
    catalog::Past,
    config::Settings,
    domain::{Urn, time},
    monitor::{CheckName, Severity},
    store::Store,
};

/// Over a year of hours, or 27 years of days.
const MOST_PASSES: i64 = 10_000;

#[derive(Debug, Serialize)]
pub struct Replay {
    pub from: Timestamp,
    pub until: Timestamp,
    pub passes: usize,
    /// How many of them could run a check, or record a baseline.
    pub passes_that_looked: usize,
    /// Oldest first.
    pub incidents: Vec<Replayed>,
    /// The checks that could not run in some passes, the most often first.
    pub unknown: Vec<Unchecked>,
}

#[derive(Debug, Serialize)]
pub struct Replayed {
    pub check: CheckName,
    pub entity: Urn,
    /// The highest that it had.
    pub severity: Severity,
    /// The one that it was opened with.
    pub title: String,
    pub opened: Timestamp,
    pub closed: Option<Timestamp>,
    #[serde(skip)]
    incident: Urn,
}

#[derive(Debug, Serialize)]
pub struct Unchecked {
    pub check: CheckName,
    pub entity: Urn,
    pub passes: usize,
    /// In the last of them.
    pub reason: String,
}

/// The passes lie `every` apart, and the last is at `until`, which is now if `None`.
pub async fn run(
    mut settings: Settings,
    until: Option<Timestamp>,
    [since, every]: [SignedDuration; 2],
    filter: impl AsyncFnOnce(&App) -> Result<ModelFilter>,
    progress: impl Fn(Timestamp),
) -> Result<Replay> {
    let steps = since.as_secs() / every.as_secs().max(1);
    ensure!(
        steps < MOST_PASSES,
        "that would be {steps} passes, and the limit is {MOST_PASSES}; shorten --since or lengthen --every"
    );
    settings.dry_run = false;
    settings.datahub.publishes_assertions = false;
    settings.llm.providers.clear();
    settings.notify.slack_token = None;
    settings.notify.routes.clear();
    settings.notify.fallback = Default::default();
    let scratch = tempfile::tempdir()?;
    let mut app = App::new(settings, Store::scratch(scratch.path()).await?, until);
    let until = app.now();
    let from = until.checked_sub(every * steps as i32);
    let from =
        from.map_err(|_| anyhow::anyhow!("--since {} is too long ago", time::duration(since)))?;
    let filter = &filter(&app).await?;
    let catalog = Past::new(app.catalog().await?);
    app.replay = Some(Default::default());

    let mut replay = Replay {
        from,
        until,
        passes: 0,
        passes_that_looked: 0,
        incidents: Vec::new(),
        unknown: Vec::new(),
    };
    let mut unknown = BTreeMap::new();
    for now in (0..=steps as i32).map(|step| from + every * step) {
        progress(now);
        app.fixed_time = Some(now);
        catalog.move_to(now);
        let pass = scan::run_pass(&app, &catalog, filter, &|_| {}, &|| false).await?;
        replay.add(&pass.report);
        for gap in pass.report.unknown {
            let (passes, reason) = unknown.entry((gap.entity, gap.check)).or_default();
            *passes += 1;
            *reason = gap.reason;
        }
    }
    let unchecked = |((entity, check), (passes, reason))| Unchecked {
        check,
        entity,
        passes,
        reason,
    };
    replay.unknown.extend(unknown.into_iter().map(unchecked));
    replay
        .unknown
        .sort_by_key(|gap| std::cmp::Reverse(gap.passes));
    Ok(replay)
}

impl Replay {
    fn add(&mut self, report: &Report) {
        self.passes += 1;
        self.passes_that_looked += usize::from(!report.looked_at_nothing);
        for write in &report.writes {
            match (self.open(&write.incident), write.action) {
                (Some(open), Verb::Resolved) => open.closed = Some(report.at),
                (None, Verb::Raised | Verb::Updated) => self.incidents.push(Replayed {
                    check: write.key.check.clone(),
                    entity: write.key.entity.clone(),
                    severity: Severity::Info,
                    title: write.title.clone(),
                    opened: report.at,
                    closed: None,
                    incident: write.incident.clone(),
                }),
                (Some(_), Verb::Raised | Verb::Updated) | (None, Verb::Resolved) => {}
            }
        }
        for finding in &report.findings {
            if let Some(open) = finding.incident.as_ref().and_then(|urn| self.open(urn)) {
                open.severity = open.severity.max(finding.severity);
            }
        }
    }

    fn open(&mut self, incident: &Urn) -> Option<&mut Replayed> {
        (self.incidents.iter_mut()).rfind(|own| own.closed.is_none() && own.incident == *incident)
    }
}
