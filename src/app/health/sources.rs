//! Tries each source that a rule names.

use std::time::Duration;

use anyhow::Result;
use dataforge_adapters::{Request, Source};
use tokio::time::timeout;

use super::{Health, ProbeStatus};
use crate::{
    app::App,
    catalog,
    config::{Selector, SourceSpec},
    domain::{Urn, text},
};

const SOURCE_PATIENCE: Duration = Duration::from_secs(30);

pub async fn probe(app: &App, datasets: &[Urn], health: &mut Health) {
    for (selector, spec) in sources(app) {
        if !spec.is_lake() {
            source(app, selector, spec, datasets, health).await;
        } else if let Some(located) = one_in_lake(app, selector, spec, datasets).await {
            source(app, selector, &located, datasets, health).await;
        } else {
            let detail =
                format!("{spec:?} was not tried: no dataset that was looked at lies in that lake");
            health.note("source", ProbeStatus::Unknown, detail, None);
        }
    }
}

pub fn sources(app: &App) -> impl Iterator<Item = (&Selector, &SourceSpec)> {
    let rules = app.settings.rules.all();
    rules.flat_map(|(selector, rule)| rule.sources().map(move |spec| (selector, spec)))
}

/// A connection without a table is tried on a dataset that its rule matches.
async fn source(
    app: &App,
    selector: &Selector,
    spec: &SourceSpec,
    datasets: &[Urn],
    health: &mut Health,
) {
    let anything = Urn::qualify("mlModel", "any");
    let matching = || {
        datasets
            .iter()
            .find(|dataset| selector.matches_entity(dataset, None))
    };
    let Some(entity) = (if spec.lacks_table() {
        matching()
    } else {
        Some(&anything)
    }) else {
        return health.note(
            "source",
            ProbeStatus::Unknown,
            format!("{spec:?} was not tried: no dataset's URN matches its rule"),
            None,
        );
    };
    let found = match spec.resolve(entity, &app.settings.base_dir) {
        Ok(source) => {
            let Ok(size) = timeout(SOURCE_PATIENCE, describe_size(&source)).await else {
                let seconds = SOURCE_PATIENCE.as_secs();
                let detail = format!("{source} was still being read after {seconds} s");
                return health.note("source", ProbeStatus::Unknown, detail, None);
            };
            size.map(|size| format!("{source}: {size}"))
        }
        Err(error) => Err(error.into()),
    };
    let fix = "correct `source` or `reference`, or its credentials";
    health.tried("source", found, (ProbeStatus::Failing, fix));
}

/// Its columns, or its rows if it cannot be probed without reading them.
async fn describe_size(source: &Source) -> Result<String> {
    Ok(match source.probe().await? {
        Some(columns) => text::count(columns, "column"),
        None => text::count(
            source.profile(&Request::default()).await?.rows as usize,
            "row",
        ),
    })
}

/// A lake with the location of one of the first datasets that its rule may match.
async fn one_in_lake(
    app: &App,
    selector: &Selector,
    lake: &SourceSpec,
    datasets: &[Urn],
) -> Option<SourceSpec> {
    const MOST_READ: usize = 1000;
    let matching = datasets
        .iter()
        .filter(|dataset| selector.matches_entity(dataset, None));
    let matching: Vec<_> = matching.take(MOST_READ).cloned().collect();
    let catalog = app.catalog().await.ok()?;
    let snapshots = catalog::snapshots(&*catalog, &matching).await.ok()?;
    matching.iter().find_map(|dataset| {
        let located = lake.located(snapshots.get(dataset)?.iter())?;
        located
            .resolve(dataset, &app.settings.base_dir)
            .is_ok()
            .then_some(located)
    })
}
