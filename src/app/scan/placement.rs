//! Finds a place for an incident about a model, on a server that takes none on models.

use anyhow::Result;

use crate::{
    app::App,
    catalog::{Catalog, Server},
    domain::{Kind, Lineage, Urn},
    monitor::{CheckKey, alert::Alert},
};

/// Moves the alert to the model's log, if it must and can be. It never goes on an input, whose
/// owners and other readers would take a sound table for a broken one.
pub async fn place(
    app: &App,
    catalog: &dyn Catalog,
    server: &Server,
    lineage: &Lineage,
    key: &CheckKey,
    alert: &mut Alert,
) {
    if key.entity.kind() != Kind::Model || server.takes_incidents_on_models() {
        return;
    }
    match log_dataset(app, catalog, lineage, &key.entity).await {
        Ok(Some(log)) => alert.entities = vec![log],
        Ok(None) => {}
        Err(error) => tracing::warn!("cannot find the log of {}: {error:#}", key.entity),
    }
}

/// The dataset that stands for a model's log: its `log_dataset`, or else one that a `[[dataset]]`
/// rule gives the same source.
async fn log_dataset(
    app: &App,
    catalog: &dyn Catalog,
    lineage: &Lineage,
    model: &Urn,
) -> Result<Option<Urn>> {
    let (rules, base) = (&app.settings.rules, &app.settings.base_dir);
    let rule = rules.of(lineage.asset(model));
    let log = (rule.source).and_then(|source| source.resolve(model, base).ok());
    let has_candidates = rules.datasets.iter().any(|(_, rule)| rule.source.is_some());
    let (None, Some(log), true) = (&rule.log_dataset, log, has_candidates) else {
        return Ok(rule.log_dataset);
    };
    let is_log = |dataset: &Urn| {
        let source = rules.of(lineage.asset(dataset)).source;
        let source = source.and_then(|source| source.resolve(dataset, base).ok());
        source.is_some_and(|source| source.to_string() == log.to_string())
    };
    let datasets = catalog.list(Kind::Dataset).await?;
    Ok(datasets.into_iter().filter(is_log).min())
}
