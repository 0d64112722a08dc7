//! The demo for the console: some healthy days, a merged commit, and then the faults.

use std::path::Path;

use anyhow::Result;
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};

use super::{CATALOG_FILE, CONFIG, Phase, catalog, export, open_at};
use crate::{
    app::{
        App,
        docs::{self, Options, Target, Verification},
        guardian::{analyse, propose::propose},
        scan::{ModelFilter, scan},
    },
    config::DEFAULT_FILE,
    domain::{Urn, time::DAY},
    github::{Blob, Range, Repository, Tree},
};

/// The last healthy pass saw the last load, which the broken phase dates 31 hours back.
const LAST_HEALTHY: SignedDuration = SignedDuration::from_mins(31 * 60 - 90);
const HEALTHY_DAYS: i32 = 4;
const MERGED: SignedDuration = SignedDuration::from_hours(3);
const REPO: &str = "\n[[repo]]\nname = \"acme/warehouse\"\nplatform = \"snowflake\"\n";
const BASE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
const HEAD: &str = "9f2c41e7a8b35d60c1f4e2a97b8d03c65e1a7f42";
const MIGRATION_PATH: &str = "migrations/0042_drivers.sql";
const MIGRATION: &str = "\
ALTER TABLE taxi.staging_trips DROP COLUMN passenger_count;
CREATE TABLE taxi.drivers (driver_id INTEGER, email VARCHAR, phone VARCHAR, licensed_on DATE);
COMMENT ON COLUMN taxi.drivers.licensed_on IS 'When the licence was last renewed';
";

/// A repository whose one commit adds the migration.
struct OneCommit;

#[async_trait]
impl Repository for OneCommit {
    async fn tree(&self, commit: &str) -> Result<Tree> {
        let blob = Blob {
            id: HEAD.to_owned(),
            size: MIGRATION.len() as u64,
        };
        Ok((commit == HEAD)
            .then(|| (MIGRATION_PATH.to_owned(), blob))
            .into_iter()
            .collect())
    }

    async fn blobs(&self, ids: &[String]) -> Result<Vec<Vec<u8>>> {
        Ok(vec![MIGRATION.into(); ids.len()])
    }

    async fn last_commit(&self, head: &str, _path: &str) -> Result<Option<String>> {
        Ok(Some(head.to_owned()))
    }
}

/// Plays the story in `folder` up to its faults, and returns the app on it.
pub async fn stage(folder: &Path) -> Result<App> {
    let now = Timestamp::now();
    for days_before in (0..HEALTHY_DAYS).rev() {
        let then = now - LAST_HEALTHY - DAY * days_before;
        write(
            folder,
            if days_before + 1 == HEALTHY_DAYS {
                Phase::First
            } else {
                Phase::Healthy
            },
            then,
        )?;
        let app = open_at(folder, Some(then)).await?;
        scan(&app, &ModelFilter::default(), &|_| {}).await?;
        app.store.close().await;
    }
    let app = open_at(folder, Some(now - MERGED)).await?;
    let described =
        [catalog::TRIP_MODEL, catalog::STAGING_TRIPS].map(|urn| Target::Entity(Urn::new(urn)));
    docs::verify(
        &app,
        &described,
        &Verification::default(),
        &Options::default(),
    )
    .await?;
    let range = Range {
        base: Some(BASE.to_owned()),
        head: HEAD.to_owned(),
    };
    let repo = app.settings.guardian.repo_for(None, &[])?;
    propose(
        &app,
        &analyse(&app, &repo, &OneCommit, range).await?,
        &OneCommit,
    )
    .await?;
    app.store.close().await;

    write(folder, Phase::Broken, now)?;
    let app = open_at(folder, None).await?;
    scan(&app, &ModelFilter::default(), &|_| {}).await?;
    docs::Live::new(&app, folder).sweep().await?;
    Ok(app)
}

fn write(folder: &Path, phase: Phase, now: Timestamp) -> Result<()> {
    export(folder, phase, now)?;
    let records = [catalog::records(phase, now), catalog::for_review(now)].concat();
    std::fs::write(folder.join(CATALOG_FILE), serde_json::to_string(&records)?)?;
    Ok(std::fs::write(
        folder.join(DEFAULT_FILE),
        [CONFIG, REPO].concat(),
    )?)
}
