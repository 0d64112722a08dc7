//! The demo: the real code, on a generated catalog and data in a folder of its own.

mod catalog;
mod data;
mod flights;
mod stage;

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Serialize;

pub use self::stage::stage;
use super::{
    App,
    docs::{self, Applied, Options, Target, Verification},
    incidents::{self, IncidentReport},
    scan::{self, ModelFilter, Report},
};
use crate::{
    config::{DEFAULT_FILE, Flags, Settings},
    domain::Urn,
};

const CATALOG_FILE: &str = "catalog.json";
const CONFIG: &str = r#"[[dataset]]
match = "taxi.trip_features"
source = "data/trip_features.csv"

[[dataset]]
match = "taxi.zones"
freshness = "static"

[[dataset]]
match = "critmin.news"
source = "critmin://data/news"
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    First,
    Healthy,
    Broken,
    Repaired,
    Renamed,
}

#[derive(Debug, Serialize)]
pub struct Act {
    pub title: &'static str,
    pub story: &'static str,
    pub scan: Report,
    /// Those open afterwards.
    pub incidents: Vec<IncidentReport>,
    /// The verdict on the model's description, and the edit that would repair it.
    pub repair: Option<Applied>,
}

/// A phase to move to, if any, then a pass.
const ACTS: [(Option<Phase>, &str, &str); 6] = [
    (
        Some(Phase::First),
        "First sight",
        "Taxi-trip tables feed the model trip_risk, and news about minerals feeds critmin_risk. \
         The first pass records baselines, and does not call that a success.",
    ),
    (
        Some(Phase::Healthy),
        "Healthy",
        "New rows arrive, and every check passes.",
    ),
    (
        Some(Phase::Broken),
        "Four things break",
        "raw_trips stops loading, staging_trips loses a column, trip_distance turns into kilometres, \
         and the news turns bad. Both models go on scoring.",
    ),
    (
        None,
        "Nothing new",
        "Another pass finds the same faults, and writes nothing.",
    ),
    (
        Some(Phase::Repaired),
        "Repaired",
        "Everything is put right, and the incidents close themselves.",
    ),
    (
        Some(Phase::Renamed),
        "One rename, two casualties",
        "The description of trip_risk has been verified. Then a column is renamed in trip_features, \
         a table that the description never names.",
    ),
];

/// Writes the story's metadata file, data and config as they are in one phase.
pub fn export(folder: &Path, phase: Phase, now: Timestamp) -> Result<()> {
    let write = || -> Result<()> {
        data::write(&folder.join("data"), phase)?;
        std::fs::write(
            folder.join(CATALOG_FILE),
            serde_json::to_string_pretty(&catalog::records(phase, now))?,
        )?;
        Ok(std::fs::write(folder.join(DEFAULT_FILE), CONFIG)?)
    };
    write().with_context(|| format!("cannot write the demo to {}", folder.display()))
}

/// Whether exporting there would overwrite nothing but an earlier export.
pub fn may_export_to(folder: &Path) -> bool {
    let is_empty = std::fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
    is_empty
        || std::fs::read_to_string(folder.join(DEFAULT_FILE)).is_ok_and(|config| config == CONFIG)
}

/// The app on an exported story. It takes nothing from the user's environment, state or DataHub.
pub async fn open(folder: &Path) -> Result<App> {
    open_at(folder, None).await
}

async fn open_at(folder: &Path, fixed_time: Option<Timestamp>) -> Result<App> {
    let flags = Flags {
        config: Some(folder.join(DEFAULT_FILE)),
        catalog_files: vec![folder.join(CATALOG_FILE)],
        ..Flags::default()
    };
    App::open(Settings::isolated(flags)?, fixed_time).await
}

/// Plays every act, and hands each to `show` as it ends.
pub async fn play(mut show: impl FnMut(Act) -> Result<()>) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder for the demo")?;
    for (phase, title, story) in ACTS {
        if let Some(phase) = phase {
            export(folder.path(), phase, Timestamp::now())?;
        }
        let app = open(folder.path()).await?;
        let scan = scan::scan(&app, &ModelFilter::default(), &|_| {})
            .await?
            .report;
        let repair = document(&app, phase).await?;
        show(Act {
            title,
            story,
            scan,
            incidents: incidents::list(&app, false).await?,
            repair,
        })?;
        app.store.close().await;
    }
    flights::play(&mut show).await
}

async fn document(app: &App, phase: Option<Phase>) -> Result<Option<Applied>> {
    let model = Target::Entity(Urn::new(catalog::TRIP_MODEL));
    let options = Options::default();
    match phase {
        Some(Phase::Repaired) => docs::verify(app, &[model], &Verification::default(), &options)
            .await
            .map(|_| None),
        Some(Phase::Renamed) => docs::apply_edits(app, &model, &options, false)
            .await
            .map(Some),
        _ => Ok(None),
    }
}
