//! `/metrics`, in Prometheus's text format. Labels take a few fixed values, and never a URN.

use std::{fmt::Display, sync::Arc};

use axum::{extract::State, http::header, response::IntoResponse};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::api::Problem;
use crate::{
    app::{
        App,
        dependencies::{self, Health},
        guardian::review,
        read_model,
    },
    docs::Verdict,
    guardian::proposal,
    monitor::Status,
};

#[derive(Default)]
struct Exposition(String);

/// It fails when the state does, which Prometheus shows as `up == 0`.
pub async fn show(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Problem> {
    let mut out = Exposition::default();
    of_this_process(&app, &mut out);
    of_passes(&app, &mut out).await?;
    of_queues(&app, &mut out).await?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        out.0,
    ))
}

fn of_this_process(app: &App, out: &mut Exposition) {
    let work = app.activity.now();
    out.by(
        "build_info",
        "Always 1.",
        "version",
        [(env!("CARGO_PKG_VERSION"), 1)],
    );
    out.one(
        "leader",
        "1 if this process runs the passes.",
        u8::from(work.is_leading),
    );
    let passes = [("ok", work.good_passes), ("error", work.failed_passes)];
    out.by(
        "passes_total",
        "Passes that this process has run, rechecks included.",
        "result",
        passes,
    );
    out.one(
        "pass_duration_seconds",
        "How long this process's last scheduled pass took.",
        work.last_took.as_secs_f64(),
    );
}

async fn of_passes(app: &App, out: &mut Exposition) -> anyhow::Result<()> {
    let overview = read_model::overview(app).await?;
    let last_good = overview.last_good_pass.map_or(0, Timestamp::as_second);
    out.one(
        "last_good_pass_timestamp_seconds",
        "When the last good pass ran; 0 before the first.",
        last_good,
    );
    out.one(
        "passes_overdue",
        "1 if passes have been missed, or none has succeeded.",
        u8::from(overview.is_stale),
    );
    out.one(
        "last_pass_failed",
        "1 if the last pass could not finish.",
        u8::from(overview.failure.is_some()),
    );
    out.one(
        "pass_problems",
        "Failed writes and general warnings of the last pass.",
        overview.problems.len(),
    );
    let (models, checks) = (overview.models, &overview.coverage.checks);
    let models = [
        (Status::Failing, models.failing),
        (Status::Unknown, models.unknown),
        (Status::Ok, models.ok),
    ];
    out.by("models", "Watched models.", "status", models);
    out.one("open_incidents", "Open incidents.", overview.open_incidents);
    out.by(
        "checks_ran",
        "Checks that ran.",
        "check",
        checks.iter().map(|it| (&it.check, it.tally.ran)),
    );
    let unknown = checks
        .iter()
        .map(|it| (&it.check, it.tally.total - it.tally.ran));
    out.by(
        "checks_unknown",
        "Checks that could not run.",
        "check",
        unknown,
    );

    let docs = read_model::docs(app).await?;
    let counts = Verdict::ALL.map(|verdict| {
        (
            verdict,
            docs.docs
                .iter()
                .filter(|doc| doc.verdict == verdict)
                .count(),
        )
    });
    out.by("docs", "Watched documents.", "verdict", counts);

    let tried = dependencies::list(app)
        .await
        .into_iter()
        .filter_map(|it| match it.health {
            Health::Working => Some((it.id, 1)),
            Health::Failing => Some((it.id, 0)),
            Health::NotConfigured | Health::Untried => None,
        });
    out.by(
        "dependency_up",
        "1 if its latest real traffic succeeded; absent before any.",
        "dependency",
        tried,
    );
    Ok(())
}

async fn of_queues(app: &App, out: &mut Exposition) -> anyhow::Result<()> {
    let proposals = review::list(app).await?;
    let counts = proposal::State::ALL.map(|state| (state, proposals.count(state)));
    out.by("proposals", "Proposals in the state.", "state", counts);
    let (queued, oldest) = app.store.job_backlog().await?;
    out.one("queued_jobs", "Messages and deliveries that wait.", queued);
    let age = oldest.map_or(0, |oldest| {
        Timestamp::now().duration_since(oldest).as_secs().max(0)
    });
    out.one(
        "oldest_job_age_seconds",
        "How long the oldest has waited.",
        age,
    );
    Ok(())
}

impl Exposition {
    fn describe(&mut self, name: &str, help: &str) {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        self.0 += &format!("# HELP dataforge_{name} {help}\n# TYPE dataforge_{name} {kind}\n");
    }

    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.describe(name, help);
        self.0 += &format!("dataforge_{name} {value}\n");
    }

    /// Each label value is spelled, and quoted, as in JSON.
    fn by<L: Serialize, V: Display>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        rows: impl IntoIterator<Item = (L, V)>,
    ) {
        self.describe(name, help);
        for (key, value) in rows {
            self.0 += &format!("dataforge_{name}{{{label}={}}} {value}\n", json!(key));
        }
    }
}
