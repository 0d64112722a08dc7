//! The tools that report on models and incidents. None of them writes.

use anyhow::{Context, Error, Result, ensure};
use rmcp::{Json, handler::server::wrapper::Parameters, tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Server, reply};
use crate::{
    app::{
        App, explain,
        incidents::{self, IncidentReport},
        names,
        read_model::{self, ModelQuery, Paging, RootCause},
        scan::{self, ModelFilter, Report},
    },
    domain::Kind,
    monitor::Status,
};

const DEFAULT_LIMIT: usize = 50;
const LARGEST_LIMIT: usize = 1000;
const DEFAULT_DAYS: usize = 30;
const FAULTS_A_MODEL: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Models {
    /// Only models with this status. `failing` gives those that are hurt.
    status: Option<Status>,
    /// Words that must all be in a model's name, its owners' names or its reason.
    search: Option<String>,
    /// How many to return; 50 by default and 1,000 at most.
    limit: Option<usize>,
    /// How many to skip, for the next page.
    #[serde(default)]
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Model {
    /// The model's name, display name or URN; or a model group, for all its models.
    #[serde(alias = "name")]
    urn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct History {
    /// The model's name, display name or URN.
    #[serde(alias = "name")]
    urn: String,
    /// How many of its latest days to give; 30 by default.
    days: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Dataset {
    /// The dataset's name, such as `shop.orders` or `orders`, or its URN.
    #[serde(alias = "name")]
    urn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// Only incidents on this dataset, or that hurt this model or model group. A name or a URN.
    #[serde(alias = "name")]
    urn: Option<String>,
    /// Also the latest resolved incident of each check.
    #[serde(default)]
    include_resolved: bool,
    /// How many to return; 50 by default.
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Incident {
    /// An incident URN from list_incidents or model_health.
    urn: String,
}

/// A root cause, in as much detail as says why and since when.
fn cause(fault: &RootCause) -> Value {
    json!({
        "title": fault.title, "summary": fault.summary, "costs": fault.costs, "since": fault.since,
        "severity": fault.severity, "check": fault.key.check, "entity": fault.key.entity,
        "incident": fault.incident, "unconfirmed": fault.unconfirmed,
    })
}

async fn list_models(app: &App, asked: Models) -> Result<Value> {
    let limit = asked.limit.unwrap_or(DEFAULT_LIMIT);
    ensure!(
        (1..=LARGEST_LIMIT).contains(&limit),
        "limit must be from 1 to {LARGEST_LIMIT}"
    );
    let overview = read_model::overview(app).await?;
    // An empty list would pass for "no model is hurt".
    ensure!(
        overview.last_good_pass.is_some(),
        "no pass has been recorded in this state, so nothing is known of the models; run \
         `dataforge scan` or `dataforge watch` with the same --state, or call model_health for one model"
    );
    let filter = ModelQuery {
        search: asked.search.unwrap_or_default(),
        status: asked.status,
        ..ModelQuery::default()
    };
    let paging = Paging {
        offset: asked.offset,
        limit,
    };
    let page = read_model::models(app, &filter, paging).await?;
    let directory = names::watched(app).await?;
    let ids = (page.items.iter()).flat_map(|model| model.faults.iter().take(FAULTS_A_MODEL));
    let faults = read_model::faults_by_id(app, ids).await?;
    let models = page.items.iter().map(|model| {
        let causes = model.faults.iter().take(FAULTS_A_MODEL);
        json!({
            "name": model.name, "urn": model.urn, "status": model.status, "reason": model.reason,
            "remedy": model.remedy, "checked_at": model.checked_at,
            "owners": Value::from_iter(model.owners.iter().map(|owner| directory.display(owner))),
            "causes": Value::from_iter(causes.filter_map(|id| faults.get(id)).map(cause)),
            "cause_count": model.faults.len(),
        })
    });
    Ok(json!({
        "models": Value::from_iter(models), "total": page.total, "counts": overview.models,
        "last_good_pass": overview.last_good_pass, "is_stale": overview.is_stale,
        "failure": overview.failure,
    }))
}

async fn model_health(app: &App, name: &str) -> Result<Value> {
    let models = names::all(app, &[name], &[Kind::Model]).await?;
    for urn in &models {
        ensure!(urn.kind() == Kind::Model, "{urn} is not an mlModel");
    }
    let catalog = app.catalog().await?;
    let assessment = scan::assess(app, &*catalog, &ModelFilter::of(models), &|_| {}).await?;
    let report = Report::new(&assessment, Vec::new(), Vec::new(), true);
    let mut answer = match &report.models[..] {
        [] => anyhow::bail!("{name} is deleted, deprecated or not watched"),
        [model] => json!(model),
        all => json!({"status": all.iter().map(|model| model.status).min(), "models": all}),
    };
    answer["findings"] = json!(report.findings);
    answer["unknown"] = json!(report.unknown);
    answer["warnings"] = json!(report.warnings);
    Ok(answer)
}

#[tool_router(router = monitor_tools, vis = "pub(super)")]
impl Server {
    /// Lists the watched ML models, failing first, as of the last pass. Start here to learn which
    /// models are hurt, why (`causes`) and since when. `is_stale` says that passes have been missed.
    #[tool(annotations(read_only_hint = true))]
    async fn list_models(
        &self,
        Parameters(asked): Parameters<Models>,
    ) -> Result<Json<Answer>, String> {
        reply(list_models(&self.app, asked)).await
    }

    /// Checks an ML model and its inputs now. `status` is ok, failing or unknown; `findings` say
    /// what is wrong and since when, and `unknown` what could not be checked.
    #[tool(annotations(read_only_hint = true))]
    async fn model_health(
        &self,
        Parameters(model): Parameters<Model>,
    ) -> Result<Json<Answer>, String> {
        reply(model_health(&self.app, &model.urn)).await
    }

    /// Gives an ML model's metrics (AUC or MAE, and others) day by day, as of the last pass:
    /// `measured` from labels, and `estimated` with an interval until they come. Say which kind a
    /// figure is. `causes` are the features that account for a loss.
    #[tool(annotations(read_only_hint = true))]
    async fn model_performance(
        &self,
        Parameters(asked): Parameters<History>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let urn = names::one(&self.app, &asked.urn, &[Kind::Model]).await?;
            let days = asked.days.unwrap_or(DEFAULT_DAYS);
            let found = read_model::performance(&self.app, &urn, days).await?;
            Ok(json!(
                found.with_context(|| format!("no pass has watched {urn}"))?
            ))
        })
        .await
    }

    /// Checks a table's data now: whether it is up to date (freshness), and its schema, volume and
    /// distributions. Gives each check's figures and history, and the models that read the table.
    #[tool(annotations(read_only_hint = true))]
    async fn dataset_health(
        &self,
        Parameters(dataset): Parameters<Dataset>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let urn = names::one(&self.app, &dataset.urn, &[Kind::Dataset]).await?;
            Ok(json!(explain::dataset(&self.app, &urn).await?))
        })
        .await
    }

    /// Lists the open incidents on data that ML models depend on, worst first.
    #[tool(annotations(read_only_hint = true))]
    async fn list_incidents(
        &self,
        Parameters(asked): Parameters<Listing>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let found = incidents::about(&self.app, asked.urn.as_deref(), asked.include_resolved).await?;
            let summary = |report: &IncidentReport| {
                json!({
                    "urn": report.incident.urn, "title": report.incident.title, "state": report.state,
                    "severity": report.severity, "entity": report.key.entity, "check": report.key.check,
                    "started": report.incident.started, "affected_model_count": report.affected_model_count,
                })
            };
            let shown: Vec<_> = found.iter().take(asked.limit.unwrap_or(DEFAULT_LIMIT)).map(summary).collect();
            Ok(json!({"incidents": shown, "total": found.len()}))
        })
        .await
    }

    /// Gives one incident in full: its evidence, the models that it affects, and what to do next.
    #[tool(annotations(read_only_hint = true))]
    async fn explain_incident(
        &self,
        Parameters(asked): Parameters<Incident>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            Ok(json!(
                incidents::one(&self.app, &asked.urn.parse().map_err(Error::msg)?).await?
            ))
        })
        .await
    }
}
