//! A pass over the models: observe, judge, plan, and write the difference.

mod assertions;
mod assess;
mod holds;
mod model_status;
mod other_states;
mod pass;
mod phrase;
pub(super) mod placement;
mod progress;
mod report;
mod scope;
mod tags;

pub use self::{
    assess::{Assessment, assess},
    model_status::{ModelReport, Tally, UnknownReport},
    pass::{IsNextDue, Pass, run as run_pass},
    progress::{Progress, Step},
    report::{FindingReport, Report},
    scope::{ModelFilter, ScanScope, is_retired, survey},
    tags::AT_RISK,
};
use super::{
    App,
    dependencies::{self, Dependency},
    names, read_model, retention,
};
pub use super::{
    evaluate::Warning,
    incident_store::{Verb, Write},
};
use crate::domain::Kind;

/// Runs a pass to its end, however long its sources take.
pub async fn scan(app: &App, filter: &ModelFilter, progress: Progress<'_>) -> anyhow::Result<Pass> {
    scan_until(app, filter, progress, &|| false).await
}

pub async fn scan_until(
    app: &App,
    filter: &ModelFilter,
    progress: Progress<'_>,
    is_next_due: IsNextDue<'_>,
) -> anyhow::Result<Pass> {
    for model in &filter.models {
        anyhow::ensure!(model.kind() == Kind::Model, "{model} is not an mlModel");
    }
    let _only_pass = app.store.lock_pass().await?;
    let (mut result, is_catalogs_doing) = match app.catalog().await {
        Ok(catalog) => {
            let result = pass::run(app, &*catalog, filter, progress, is_next_due).await;
            let is_own_failure = result
                .as_ref()
                .is_err_and(|error| !error.is::<crate::catalog::Error>());
            (result, !is_own_failure)
        }
        Err(error) => (Err(error), true),
    };
    if is_catalogs_doing {
        dependencies::note(app, Dependency::Catalog, &result);
    }
    match &mut result {
        _ if app.settings.dry_run => {}
        Ok(pass) => {
            let open = pass.assessment.index().all_open();
            let assignees: Vec<_> =
                (open.flat_map(|(_, open)| open.incident.assignees.clone())).collect();
            if let Err(error) = names::remember(app, &pass.assessment.scope, assignees).await {
                pass.report.warnings.push(Warning::general(format!(
                    "names were not brought up to date: {error:#}"
                )));
            }
            if let Err(error) = read_model::save(app, filter, pass).await {
                pass.report.warnings.push(Warning::general(format!(
                    "the console will not show this pass: {error:#}"
                )));
            }
            if let Err(error) = retention::after_pass(app, &pass.assessment).await {
                pass.report.warnings.push(Warning::general(format!(
                    "old history was not dropped from the state: {error:#}"
                )));
            }
        }
        // A mistyped `--model` says nothing about the watch. The pass's own error is the one to report.
        Err(error) if filter.models.is_empty() => drop(read_model::note_failure(app, error).await),
        Err(_) => {}
    }
    result
}
