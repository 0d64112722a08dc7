//! Carries out planned writes. A dry run takes the same path, and stops short of the catalog.

use std::collections::HashMap;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;

use super::read::{IncidentStore, put};
use crate::{
    app::{App, write::WRITES_AT_ONCE},
    catalog::{Catalog, Error, incidents},
    concurrent::map_concurrent,
    domain::{Incident, Urn},
    monitor::{
        CheckKey,
        incident::{CheckIncidents, IncidentWrite, StoredIncident},
    },
    store::{AuditEntry, AuditKind, Batch},
};

/// A change to an incident that was made, or that a dry run would make.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Write {
    pub action: Verb,
    pub incident: Urn,
    pub title: String,
    #[serde(flatten)]
    pub key: CheckKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Raised,
    Updated,
    Resolved,
}

#[derive(Default)]
pub struct Applied {
    pub writes: Vec<Write>,
    pub errors: Vec<String>,
}

enum Done {
    /// The incident as it now is, and whether that is this write's doing.
    Stands(Box<Incident>, bool),
    /// `raiseIncident` may or may not have made one.
    Unclear(Error),
}

struct Writer<'a> {
    app: &'a App,
    catalog: &'a dyn Catalog,
    now: Timestamp,
}

impl Write {
    pub fn is_update(&self) -> bool {
        self.action == Verb::Updated
    }
}

impl IncidentStore {
    /// One failed write does not stop the others. The index and the state show whatever was done.
    pub async fn apply(
        &mut self,
        app: &App,
        catalog: &dyn Catalog,
        writes: &[(CheckKey, IncidentWrite)],
        rules: &HashMap<CheckKey, String>,
    ) -> Result<Applied> {
        let writer = &Writer {
            app,
            catalog,
            now: app.now(),
        };
        let checks = &self.index.checks;
        let mut work = map_concurrent(
            writes,
            WRITES_AT_ONCE,
            |planned @ (key, write)| async move {
                (planned, writer.perform(key, write, &checks[key]).await)
            },
        );
        let mut results = Vec::new();
        let mut fatal = None;
        while fatal.is_none()
            && let Some((planned, done)) = work.next().await
        {
            match done {
                Err(error @ Error::Unusable(_)) => fatal = Some(error),
                done => results.push((planned, done)),
            }
        }
        drop(work);

        results.sort_by_key(|((key, _), _)| key);
        let mut applied = Applied::default();
        for ((key, write), done) in results {
            let about = format!("the {} incident on {}", key.check, key.entity.name());
            match done {
                Ok(Done::Stands(incident, is_ours)) => {
                    applied.writes.extend(is_ours.then(|| Write {
                        action: verb(write),
                        incident: incident.urn.clone(),
                        title: incident.title.clone(),
                        key: key.clone(),
                    }));
                    self.entry(key).track(key, *incident);
                }
                Ok(Done::Unclear(error)) => {
                    self.entry(key).stored.raising_since = Some(writer.now);
                    applied.errors.push(format!("{about} may or may not have been raised ({error}); a later pass will find out"));
                }
                Err(error @ Error::Forbidden(_)) => applied.errors.push(format!(
                    "cannot write {about}: {error}; grant the token's user EDIT_ENTITY_INCIDENTS"
                )),
                Err(error) => applied
                    .errors
                    .push(format!("cannot write {about}: {error}")),
            }
        }
        self.remember(app, rules).await?;
        let entry = |write: &Write| {
            let summary = format!("{:?} an incident: {}", write.action, write.title);
            AuditEntry::new(
                writer.now,
                AuditKind::Write,
                "monitor",
                Some(&write.key.entity),
                summary,
            )
            .with(serde_json::json!(write))
        };
        app.store
            .audit(&Vec::from_iter(applied.writes.iter().map(entry)))
            .await?;
        fatal.map_or(Ok(applied), |error| Err(error.into()))
    }
}

impl Writer<'_> {
    async fn perform(
        &self,
        key: &CheckKey,
        write: &IncidentWrite,
        known: &CheckIncidents,
    ) -> Result<Done, Error> {
        if let Some(incident) = write.created(self.now) {
            return self.create(key, incident, &known.stored).await;
        }
        let tracked = known
            .latest
            .iter()
            .chain(&known.earlier)
            .find(|tracked| tracked.incident.urn == write.urn);
        let copy = tracked.and_then(|tracked| tracked.block.as_ref());
        if let Some(tracked) = tracked.filter(|_| self.app.settings.dry_run) {
            return Ok(Done::Stands(
                Box::new(write.applied_to(&tracked.incident, copy, self.now)),
                true,
            ));
        }
        // One that a person has resolved or reopened since it was read is left as it is.
        let change = |current: &Incident| {
            (current.active == write.was_open).then(|| write.applied_to(current, copy, self.now))
        };
        let (incident, was_written) = incidents::edit(self.catalog, &write.urn, &change).await?;
        Ok(Done::Stands(Box::new(incident), was_written))
    }

    async fn create(
        &self,
        key: &CheckKey,
        incident: Incident,
        stored: &StoredIncident,
    ) -> Result<Done, Error> {
        if self.app.settings.dry_run {
            return Ok(Done::Stands(Box::new(incident), true));
        }
        match incidents::create(self.catalog, &incident).await {
            Ok(found) => {
                let is_ours = found.description == incident.description;
                return Ok(Done::Stands(Box::new(found), is_ours));
            }
            Err(Error::Forbidden(_)) => {}
            Err(error) => return Err(error),
        }
        // `raiseIncident` cannot be repeated safely, so the attempt is on record before it is made.
        self.remember(
            key,
            StoredIncident {
                raising_since: Some(self.now),
                ..stored.clone()
            },
        )
        .await?;
        match incidents::raise(self.catalog, &incident).await {
            Ok(raised) => {
                let incident = Some(raised.urn.clone());
                self.remember(
                    key,
                    StoredIncident {
                        incident,
                        episode: stored.episode,
                        ..StoredIncident::default()
                    },
                )
                .await?;
                Ok(Done::Stands(Box::new(raised), true))
            }
            Err(error @ Error::Failed(_)) => Ok(Done::Unclear(error)),
            Err(error) => self.remember(key, stored.clone()).await.and(Err(error)),
        }
    }

    async fn remember(&self, key: &CheckKey, stored: StoredIncident) -> Result<(), Error> {
        let mut batch = Batch::default();
        put(&mut batch, key, stored);
        self.app
            .store
            .save(batch)
            .await
            .map_err(|error| Error::Unusable(format!("{error:#}")))
    }
}

fn verb(write: &IncidentWrite) -> Verb {
    match write.resolution {
        Some(_) if write.was_open || write.is_new => Verb::Resolved,
        None if write.is_new => Verb::Raised,
        _ => Verb::Updated,
    }
}
