//! Carries out planned incident writes. A dry run takes the same path, and stops short of the catalog.

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    app::{
        App,
        ledger::{Books, put_memo},
        write::WRITES_AT_ONCE,
    },
    catalog::{Catalog, Error, Server, incidents},
    domain::{Incident, Urn},
    monitor::{
        CheckKey, Clearance,
        incident::{Action, Entry, Memo, cleared, record_of, resolved},
    },
    store::{AuditEntry, AuditKind, Batch},
    together::together,
};

/// A change to an incident that was made, or that a dry run would make.
#[derive(Clone, Debug, Serialize)]
pub struct Write {
    pub action: Verb,
    pub incident: Urn,
    pub title: String,
    #[serde(flatten)]
    pub key: CheckKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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

pub struct Writer<'a> {
    app: &'a App,
    catalog: &'a dyn Catalog,
    attach_models: bool,
    now: Timestamp,
}

enum Done {
    /// The incident as it now is, and whether that is this write's doing.
    Stands(Box<Incident>, bool),
    /// `raiseIncident` may or may not have made one.
    Unclear(Error),
}

impl<'a> Writer<'a> {
    pub fn new(app: &'a App, catalog: &'a dyn Catalog, server: &Server) -> Self {
        Self {
            app,
            catalog,
            attach_models: server.takes_incidents_on_models(),
            now: app.now(),
        }
    }

    /// One failed write does not stop the others. The books record whatever was done.
    pub async fn apply(
        &self,
        books: &mut Books,
        actions: &[(CheckKey, Action)],
    ) -> Result<Applied> {
        let (mut applied, mut results, mut fatal) = (Applied::default(), Vec::new(), None);
        let entries = &books.ledger.entries;
        let mut work = together(actions, WRITES_AT_ONCE, |it| async move {
            (it, self.perform(&it.0, &it.1, &entries[&it.0]).await)
        });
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
        for ((key, action), done) in results {
            let entry = books.ledger.entries.entry(key.clone()).or_default();
            let about = format!("the {} incident on {}", key.check, key.entity.name());
            match done {
                Ok(Done::Stands(incident, is_ours)) => {
                    let write = Write {
                        action: verb(action),
                        incident: incident.urn.clone(),
                        title: incident.title.clone(),
                        key: key.clone(),
                    };
                    applied.writes.extend(is_ours.then_some(write));
                    entry.track(key, *incident);
                }
                Ok(Done::Unclear(error)) => {
                    entry.memo.raising_since = Some(self.now);
                    applied
                        .errors
                        .push(format!("{about} may or may not have been raised ({error}); a later pass will find out"));
                }
                Err(error @ Error::Forbidden(_)) => applied.errors.push(format!(
                    "cannot write {about}: {error}; grant the token's user EDIT_ENTITY_INCIDENTS"
                )),
                Err(error) => applied
                    .errors
                    .push(format!("cannot write {about}: {error}")),
            }
        }
        let mut batch = Batch::default();
        books.save_into(&mut batch);
        self.app.store.save(batch).await?;
        let entry = |write: &Write| {
            let summary = format!("{:?} an incident: {}", write.action, write.title);
            AuditEntry::new(
                self.now,
                AuditKind::Write,
                "monitor",
                Some(&write.key.entity),
                summary,
            )
            .with(serde_json::json!(write))
        };
        self.app
            .store
            .audit(&applied.writes.iter().map(entry).collect::<Vec<_>>())
            .await?;
        fatal.map_or(Ok(applied), |error| Err(error.into()))
    }

    async fn perform(&self, key: &CheckKey, action: &Action, entry: &Entry) -> Result<Done, Error> {
        let known = |incident: &Incident| {
            record_of(
                incident,
                entry
                    .latest
                    .as_ref()
                    .and_then(|tracked| tracked.record.as_ref()),
            )
        };
        match action {
            Action::Raise(urn, draft) => {
                self.raise(
                    key,
                    draft
                        .as_ref()
                        .clone()
                        .into_incident(urn.clone(), self.attach_models, self.now),
                    &entry.memo,
                )
                .await
            }
            Action::Update(urn, draft) => {
                self.edit(urn, true, entry, &|it| {
                    draft.write_into(it, known(it).as_ref(), self.attach_models)
                })
                .await
            }
            Action::Resolve(urn, clearance, note) => {
                self.edit(urn, true, entry, &|it| {
                    resolved(it, known(it).as_ref(), *clearance, note, self.now)
                })
                .await
            }
            Action::NoteAccepted(urn) => {
                self.edit(urn, false, entry, &|it| {
                    cleared(it, known(it).as_ref(), Clearance::Accepted)
                })
                .await
            }
        }
    }

    async fn raise(&self, key: &CheckKey, incident: Incident, memo: &Memo) -> Result<Done, Error> {
        if self.app.settings.dry_run {
            return Ok(Done::Stands(Box::new(incident), true));
        }
        match incidents::create(self.catalog, &incident).await {
            Err(Error::Forbidden(_)) => {}
            created => {
                return created.map(|it| {
                    Done::Stands(Box::new(it.clone()), it.description == incident.description)
                });
            }
        }
        // `raiseIncident` cannot be repeated safely, so the attempt is on record before it is made.
        self.remember(
            key,
            &Memo {
                raising_since: Some(self.now),
                ..memo.clone()
            },
        )
        .await?;
        match incidents::raise(self.catalog, &incident).await {
            Ok(raised) => {
                self.remember(
                    key,
                    &Memo {
                        incident: Some(raised.urn.clone()),
                        episode: memo.episode,
                        ..Memo::default()
                    },
                )
                .await?;
                Ok(Done::Stands(Box::new(raised), true))
            }
            Err(error @ Error::Failed(_)) => Ok(Done::Unclear(error)),
            Err(error) => self.remember(key, memo).await.and(Err(error)),
        }
    }

    /// An incident that a person has resolved or reopened since it was read is left as it is.
    async fn edit(
        &self,
        urn: &Urn,
        was_active: bool,
        entry: &Entry,
        change: &(dyn Fn(&Incident) -> Incident + Sync),
    ) -> Result<Done, Error> {
        if let Some(latest) = entry.latest.as_ref().filter(|_| self.app.settings.dry_run) {
            return Ok(Done::Stands(
                Box::new(change(&Incident {
                    urn: urn.clone(),
                    ..latest.incident.clone()
                })),
                true,
            ));
        }
        let (incident, was_written) = incidents::edit(self.catalog, urn, &|it| {
            (it.active == was_active).then(|| change(it))
        })
        .await?;
        Ok(Done::Stands(Box::new(incident), was_written))
    }

    async fn remember(&self, key: &CheckKey, memo: &Memo) -> Result<(), Error> {
        let mut batch = Batch::default();
        put_memo(&mut batch, key, memo);
        self.app
            .store
            .save(batch)
            .await
            .map_err(|error| Error::Unusable(format!("{error:#}")))
    }
}

fn verb(action: &Action) -> Verb {
    match action {
        Action::Raise(..) => Verb::Raised,
        Action::Update(..) | Action::NoteAccepted(_) => Verb::Updated,
        Action::Resolve(..) => Verb::Resolved,
    }
}
