//! `/metrics`, in Prometheus's text format. Labels take a few fixed values, but for those
//! that name a model, which [`MOST_MODELS`] bounds.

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
        read_model::{self, ModelQuery, Paging},
    },
    docs::Verdict,
    domain::Urn,
    guardian::proposal,
    monitor::{Status, plugin::ModelMetrics},
};

const MOST_MODELS: usize = 1000;
const VERSIONS_A_MODEL: usize = 3;

#[derive(Default)]
struct Exposition(String);

/// It fails when the state does, which Prometheus shows as `up == 0`.
pub async fn show(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Problem> {
    let mut out = Exposition::default();
    of_this_process(&app, &mut out);
    of_passes(&app, &mut out).await?;
    of_models(&app, &mut out).await?;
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
    let counters = app.activity.snapshot();
    out.by(
        "build_info",
        "Always 1.",
        "version",
        [(env!("CARGO_PKG_VERSION"), 1)],
    );
    out.one(
        "leader",
        "1 if this process runs the passes.",
        u8::from(counters.is_leading),
    );
    let passes = [
        ("ok", counters.good_passes),
        ("error", counters.failed_passes),
    ];
    out.by(
        "passes_total",
        "Passes that this process has run, rechecks included.",
        "result",
        passes,
    );
    out.one(
        "pass_duration_seconds",
        "How long this process's last scheduled pass took.",
        counters.last_took.as_secs_f64(),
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
    let models = overview.models;
    let checks = &overview.coverage.checks;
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
        checks
            .iter()
            .map(|counted| (&counted.check, counted.tally.ran)),
    );
    let unknown = checks
        .iter()
        .map(|counted| (&counted.check, counted.tally.total - counted.tally.ran));
    out.by(
        "checks_unknown",
        "Checks that could not run.",
        "check",
        unknown,
    );

    let docs = read_model::docs(app).await?;
    let counts = Verdict::ALL.map(|verdict| (verdict, docs.count(verdict)));
    out.by("docs", "Watched documents.", "verdict", counts);

    let tried = dependencies::list(app)
        .await
        .into_iter()
        .filter_map(|status| match status.health {
            Health::Working => Some((status.id, 1)),
            Health::Failing => Some((status.id, 0)),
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

async fn of_models(app: &App, out: &mut Exposition) -> anyhow::Result<()> {
    let first = Paging {
        offset: 0,
        limit: MOST_MODELS,
    };
    let page = read_model::models(app, &ModelQuery::default(), first).await?;
    let omitted = page.total - page.items.len();
    out.one(
        "models_omitted",
        "Models that have no series of their own.",
        omitted,
    );
    out.describe(
        "model_status",
        "Always 1, under the model's present status.",
    );
    for model in &page.items {
        let status = model.status.to_string();
        out.of_model("model_status", &model.urn, &[("status", &status)], 1);
    }
    let models: Vec<_> = page.items.iter().map(|model| &model.urn).collect();
    let found = read_model::model_metrics(app, &models).await?;
    let versions = (models.iter()).flat_map(|&model| {
        let versions = found.get(model).into_iter().flatten();
        versions
            .take(VERSIONS_A_MODEL)
            .map(move |version| (model, version))
    });
    of_performance(&versions.collect::<Vec<_>>(), out);
    Ok(())
}

fn of_performance(versions: &[(&Urn, &ModelMetrics)], out: &mut Exposition) {
    const VALUE: &str = "model_performance";
    const END: &str = "model_performance_timestamp_seconds";
    // Each family's lines must stand together.
    let mut ends = Exposition::default();
    out.describe(
        VALUE,
        "The metric that a model is judged by: its reference, measured and estimated values.",
    );
    ends.describe(
        END,
        "Where the rows behind a measured or estimated value end.",
    );
    for (model, metrics) in versions {
        let version = metrics.version.as_deref().unwrap_or_default();
        let metric = metrics.headline;
        let measured = metrics.measured.as_ref();
        // An estimate that cannot be trusted must set off no alert, and clear none.
        let estimated = (metrics.estimated.as_ref()).filter(|span| span.doubt.is_none());
        let interval = estimated.and_then(|span| span.metrics.get(&metric));
        let values = [
            ("reference", metrics.reference.get(&metric).copied()),
            (
                "measured",
                measured.and_then(|span| span.metrics.get(&metric).copied()),
            ),
            ("estimated", interval.map(|interval| interval.estimated)),
            ("estimated_low", interval.map(|interval| interval.low)),
            ("estimated_high", interval.map(|interval| interval.high)),
        ];
        let name = metric.name();
        for (basis, value) in values {
            if let Some(value) = value {
                let labels = [("version", version), ("metric", &name), ("basis", basis)];
                out.of_model(VALUE, model, &labels, value);
            }
        }
        let windows = [
            ("measured", measured.and_then(|span| span.window)),
            ("estimated", estimated.and_then(|span| span.window)),
        ];
        for (basis, window) in windows {
            if let Some(window) = window {
                let labels = [("version", version), ("basis", basis)];
                ends.of_model(END, model, &labels, window.end.as_second());
            }
        }
    }
    out.0 += &ends.0;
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

    /// The parts of a URN tell every model apart, and stay when its display name changes.
    fn of_model(&mut self, name: &str, model: &Urn, more: &[(&str, &str)], value: impl Display) {
        let parts = model.parts();
        let part = |position: usize| parts.get(position).copied().unwrap_or_default();
        let platform = part(0).trim_start_matches("urn:li:dataPlatform:");
        let own = [("model", part(1)), ("platform", platform), ("env", part(2))];
        let labels = own.iter().chain(more).map(|(label, text)| {
            let text = text
                .replace('\\', r"\\")
                .replace('"', r#"\""#)
                .replace('\n', r"\n");
            format!("{label}=\"{text}\"")
        });
        let labels = labels.collect::<Vec<_>>().join(",");
        self.0 += &format!("dataforge_{name}{{{labels}}} {value}\n");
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
