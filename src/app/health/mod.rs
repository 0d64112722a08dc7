//! Tries each configured dependency and privilege, and says how to fix what fails.

mod catalog;
mod services;
mod sources;

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::{App, notify::outbox};
use crate::domain::text;

/// Someone is waiting for the answer, so a dead server gets less time than in a pass.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
pub struct Health {
    pub checks: Vec<Probe>,
    /// No pass can run until the catalog answers.
    pub catalog_usable: bool,
}

#[derive(Debug, Serialize)]
pub struct Probe {
    pub name: String,
    pub status: ProbeStatus,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeStatus {
    Ok,
    /// It works, less well than it could.
    Limited,
    /// It was not or could not be tried.
    Unknown,
    Failing,
}

impl Health {
    fn note(&mut self, name: &str, status: ProbeStatus, detail: impl ToString, fix: Option<&str>) {
        self.checks.push(Probe {
            name: name.to_owned(),
            status,
            detail: text::without_passwords(&detail.to_string()),
            fix: fix.map(str::to_owned),
        });
    }

    /// `status` and `fix` apply if it failed.
    fn tried(&mut self, name: &str, result: Result<String>, (status, fix): (ProbeStatus, &str)) {
        match result {
            Ok(detail) => self.note(name, ProbeStatus::Ok, detail, None),
            Err(error) => self.note(name, status, format!("{error:#}"), Some(fix)),
        }
    }
}

pub async fn health(app: &App) -> Result<Health> {
    let mut health = Health {
        checks: Vec::new(),
        catalog_usable: true,
    };
    match outbox::backlog(app).await? {
        Some(backlog) => health.note(
            "state",
            ProbeStatus::Limited,
            backlog,
            Some("the next pass tries again"),
        ),
        None => health.note("state", ProbeStatus::Ok, "open and up to date", None),
    }
    let datasets = catalog::probe(app, &mut health).await;
    sources::probe(app, &datasets, &mut health).await;
    services::probe(app, &mut health).await?;
    Ok(health)
}
