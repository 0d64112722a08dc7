//! Tries the catalog, the token's privileges and DataHub's MCP server.

use anyhow::{Result, anyhow, ensure};

use super::{Health, PATIENCE, ProbeStatus, sources::sources};
use crate::{
    app::App,
    catalog::{self, Catalog, DataHub, Mcp, Topic},
    config::DataHubSettings,
    domain::{Kind, Urn, text},
};

const GRANT: &str = "grant it with the policy in docs/datahub.md";

/// Returns datasets to try the sources on.
pub async fn probe(app: &App, health: &mut Health) -> Vec<Urn> {
    let settings = DataHubSettings {
        patience: app.settings.datahub.patience.min(PATIENCE),
        ..app.settings.datahub.clone()
    };
    let datasets = match app.settings.catalog_files.is_empty() {
        true => server(app, &settings, health).await,
        false => files(app, health).await,
    };
    let datasets = datasets.unwrap_or_else(|error| {
        health.catalog_usable = false;
        health.note("catalog", ProbeStatus::Failing, format!("{error:#}"), None);
        Vec::new()
    });
    if let Some(mcp) = Mcp::new(&app.settings.datahub) {
        let tools = mcp.tools().await.and_then(|tools| {
            ensure!(
                tools.iter().any(|tool| tool == "get_lineage"),
                "it has no get_lineage tool"
            );
            Ok(text::count(tools.len(), "tool"))
        });
        health.tried(
            "DataHub MCP server",
            tools,
            (
                ProbeStatus::Failing,
                "check MCP_SERVER_URL or [mcp]; until then lineage is read over GraphQL",
            ),
        );
    }
    datasets
}

async fn files(app: &App, health: &mut Health) -> Result<Vec<Urn>> {
    let catalog = app.catalog().await?;
    health.note(
        "catalog",
        ProbeStatus::Ok,
        text::count(app.settings.catalog_files.len(), "metadata file"),
        None,
    );
    models(&*catalog, health).await?;
    Ok(catalog.list(Kind::Dataset).await?)
}

async fn models(catalog: &dyn Catalog, health: &mut Health) -> Result<Vec<Urn>> {
    let models = catalog.list(Kind::Model).await?;
    match models.len() {
        0 => health.note(
            "models",
            ProbeStatus::Limited,
            "none is visible",
            Some("ingest your model registry, or let the token's user see it"),
        ),
        all => health.note("models", ProbeStatus::Ok, text::count(all, "model"), None),
    }
    Ok(models)
}

async fn server(app: &App, settings: &DataHubSettings, health: &mut Health) -> Result<Vec<Urn>> {
    let datahub = DataHub::new(settings)?;
    let version = app
        .server(&datahub)
        .await?
        .version
        .unwrap_or("of unknown version".to_owned());
    let actor = datahub.actor().await?;
    health.note(
        "catalog",
        ProbeStatus::Ok,
        format!(
            "DataHub {version} at {}, as {}",
            datahub.address(),
            actor.name()
        ),
        None,
    );
    let models = models(&datahub, health).await?;
    // A catalog may hold a million datasets, and only a rule without a table needs more than one.
    let datasets = match sources(app).any(|(_, spec)| spec.lacks_table() || spec.is_lake()) {
        true => datahub.list(Kind::Dataset).await?,
        false => datahub.first_page(Kind::Dataset).await?,
    };
    if let Some(model) = models.first() {
        let read = catalog::snapshots(&datahub, std::slice::from_ref(model))
            .await?
            .into_values()
            .find_map(Result::err);
        health.tried(
            "read aspects",
            read.map_or(Ok("allowed".to_owned()), |reason| Err(anyhow!(reason))),
            (ProbeStatus::Failing, GRANT),
        );
    }
    let listed = datahub
        .active_incidents()
        .await
        .map(|active| text::count(active.len(), "active incident"));
    health.tried(
        "read incidents",
        listed.map_err(Into::into),
        (ProbeStatus::Failing, GRANT),
    );
    privileges(app, &datahub, datasets.first(), models.first(), health).await;
    if settings.follows_events {
        let mut polled = datahub.events(Topic::ChangeLog, None, 1, 1).await;
        if polled.is_err() {
            polled = datahub.events(Topic::Platform, None, 1, 1).await;
        }
        let fix = "grant GET_METADATA_CHANGE_LOG_EVENTS or GET_PLATFORM_EVENTS; until then `watch` only polls";
        health.tried(
            "change events",
            polled.map(|_| "available".to_owned()).map_err(Into::into),
            (ProbeStatus::Limited, fix),
        );
    }
    Ok(datasets)
}

async fn privileges(
    app: &App,
    datahub: &DataHub,
    dataset: Option<&Urn>,
    model: Option<&Urn>,
    health: &mut Health,
) {
    let mut may_need_fallback = true;
    if let Some(dataset) = dataset.filter(|_| !app.settings.dry_run) {
        match datahub.may_write_incidents(dataset).await {
            Ok(true) => {
                may_need_fallback = false;
                health.note(
                    "write incidents",
                    ProbeStatus::Ok,
                    "exactly once, under dataforge's own URNs",
                    None,
                );
            }
            Ok(false) => {
                let detail = "EDIT_ENTITY on incidents is denied, so raiseIncident is used, which avoids duplicates only by best effort";
                health.note("write incidents", ProbeStatus::Limited, detail, Some(GRANT));
            }
            Err(error) => health.note("write incidents", ProbeStatus::Unknown, error, None),
        }
    }
    for entity in dataset.into_iter().chain(model) {
        let name = format!("{} privileges", entity.entity_type());
        let on = entity.name();
        match datahub.missing_privileges(entity, may_need_fallback).await {
            Ok(missing) if missing.is_empty() => {
                health.note(&name, ProbeStatus::Ok, format!("all held on {on}"), None)
            }
            Ok(missing) => health.note(
                &name,
                ProbeStatus::Failing,
                format!("{} denied on {on}", text::list(missing, 9)),
                Some(GRANT),
            ),
            Err(error) => health.note(
                &name,
                ProbeStatus::Unknown,
                format!("the server did not say: {error}"),
                None,
            ),
        }
    }
}
