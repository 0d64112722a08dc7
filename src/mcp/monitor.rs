//! The tools that report on models and incidents. None of them writes.

use anyhow::{Context, Error, ensure};
use rmcp::{Json, handler::server::wrapper::Parameters, tool, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Server, reply};
use crate::{
    app::{
        incidents::{self, IncidentReport},
        scan::{self, ModelFilter, Report},
    },
    domain::{Kind, Urn},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Model {
    /// An mlModel URN.
    urn: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// Only incidents on this dataset, or that name this model.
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

fn concerns(report: &IncidentReport, urn: &Urn) -> bool {
    report.key.entity == *urn
        || report.incident.entities.contains(urn)
        || report.affected_models.contains(urn)
}

#[tool_router(router = monitor_tools, vis = "pub(super)")]
impl Server {
    /// Checks an ML model's inputs now. `status` is ok, failing or unknown; `findings` say what is
    /// wrong, and `unknown` what could not be checked.
    #[tool(annotations(read_only_hint = true))]
    async fn model_health(
        &self,
        Parameters(it): Parameters<Model>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let urn: Urn = it.urn.parse().map_err(Error::msg)?;
            ensure!(urn.kind() == Kind::Model, "{urn} is not an mlModel");
            let (catalog, filter) = (
                self.app.catalog().await?,
                ModelFilter::of(vec![urn.clone()]),
            );
            let assessment = scan::assess(&self.app, &*catalog, &filter, &|_| {}).await?;
            let report = Report::new(&assessment, Vec::new(), Vec::new(), true);
            let model = report.models.iter().find(|model| model.urn == urn);
            let mut answer = json!(
                model.with_context(|| format!("{urn} is deleted, deprecated or not watched"))?
            );
            answer["findings"] = json!(report.findings);
            answer["unknown"] = json!(report.unknown);
            answer["warnings"] = json!(report.warnings);
            Ok(answer)
        })
        .await
    }

    /// Lists the open incidents on data that ML models depend on, worst first.
    #[tool(annotations(read_only_hint = true))]
    async fn list_incidents(
        &self,
        Parameters(it): Parameters<Listing>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            let about = it.urn.map(|urn| urn.parse::<Urn>()).transpose().map_err(Error::msg)?;
            let mut found = incidents::list(&self.app, it.include_resolved).await?;
            found.retain(|report| about.as_ref().is_none_or(|urn| concerns(report, urn)));
            let summary = |report: &IncidentReport| {
                json!({
                    "urn": report.incident.urn, "title": report.incident.title, "state": report.state,
                    "severity": report.severity, "entity": report.key.entity, "check": report.key.check,
                    "started": report.incident.started, "affected_model_count": report.affected_model_count,
                })
            };
            let shown: Vec<_> = found.iter().take(it.limit.unwrap_or(50)).map(summary).collect();
            Ok(json!({"incidents": shown, "total": found.len()}))
        })
        .await
    }

    /// Gives one incident in full: its evidence, the models that it affects, and what to do next.
    #[tool(annotations(read_only_hint = true))]
    async fn explain_incident(
        &self,
        Parameters(it): Parameters<Incident>,
    ) -> Result<Json<Answer>, String> {
        reply(async {
            Ok(json!(
                incidents::one(&self.app, &it.urn.parse().map_err(Error::msg)?).await?
            ))
        })
        .await
    }
}
