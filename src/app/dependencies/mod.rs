//! What dataforge relies on, and how each has fared. One counts as working only once real traffic
//! has succeeded: being configured proves nothing.

mod dependency;

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fmt::Display,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::dependency::Dependency;
use super::App;
use crate::{
    domain::text,
    github,
    llm::Call,
    store::{Batch, Record},
};

/// While a dependency neither fails nor recovers, its times are saved no more often than this.
const REFRESH: SignedDuration = SignedDuration::from_mins(5);
const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    NotConfigured,
    /// Configured, but nothing has been asked of it yet.
    Untried,
    Working,
    Failing,
}

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[schemars(rename = "Dependency")]
pub struct Status {
    /// Such as `catalog` or `source_postgresql`.
    pub id: String,
    pub name: String,
    pub health: Health,
    /// What it is set to, without secrets; or how to configure it.
    pub detail: String,
    /// Both times may be up to five minutes behind.
    #[schemars(with = "Option<crate::domain::time::TimeText>")]
    pub last_success: Option<Timestamp>,
    pub last_error: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "DependencyFailure")]
pub struct Failure {
    #[schemars(with = "crate::domain::time::TimeText")]
    pub at: Timestamp,
    pub message: String,
}

/// By the dependency's id.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct LastContact {
    /// What it was set to. Traffic with another server says nothing of this one.
    target: String,
    is_failing: bool,
    last_success: Option<Timestamp>,
    last_error: Option<Failure>,
}

impl Record for LastContact {
    const KIND: &'static str = "dependency";
}

/// What this process has seen and not yet saved.
#[derive(Default)]
pub(super) struct Traffic(Mutex<BTreeMap<Dependency, LastContact>>);

impl Traffic {
    fn unsaved(&self) -> MutexGuard<'_, BTreeMap<Dependency, LastContact>> {
        self.0.lock().expect("no panic holds the lock")
    }
}

/// Notes how a real request went, in memory.
pub fn note<T, E: Display>(app: &App, dependency: Dependency, result: &Result<T, E>) {
    let mut unsaved = app.traffic.unsaved();
    let contact = unsaved.entry(dependency).or_default();
    // One good source must not hide another of its kind that failed in the same pass.
    contact.is_failing = result.is_err() || (contact.is_failing && dependency.is_source());
    match result {
        Ok(_) => contact.last_success = Some(app.now()),
        Err(error) => {
            let message = text::reported(&format!("{error:#}"), None, 500);
            contact.last_error = Some(Failure {
                at: app.now(),
                message,
            });
        }
    }
}

/// Notes each call to a language model. An answer that was rejected counts as a success, since the
/// provider did answer.
pub fn note_llm(app: &App, calls: &[Call]) {
    for call in calls {
        let failure = call.failure.as_ref().filter(|_| call.tokens.is_none());
        note(
            app,
            Dependency::Llm,
            &failure.map_or(Ok(()), |failure| {
                Err(format!("{}: {failure}", call.provider))
            }),
        );
    }
}

/// Notes a job's result as GitHub's only if GitHub caused the failure, or the job `has_asked` it
/// something and succeeded.
pub fn note_github(app: &App, result: &Result<()>, has_asked: bool) {
    if result
        .as_ref()
        .map_or_else(github::is_at_fault, |()| has_asked)
    {
        note(app, Dependency::Github, result);
    }
}

/// Saves all that was noted, at the end of a pass or a command. A failure is only logged.
pub async fn save(app: &App) {
    save_those(app, |_| true).await;
}

/// Saves what was noted every few seconds. Sources are left to [`save`], since their status covers
/// a whole pass.
pub async fn keep_saving(app: &App) -> Infallible {
    loop {
        tokio::time::sleep(SAVE_EVERY).await;
        save_those(app, |dependency| !dependency.is_source()).await;
    }
}

async fn save_those(app: &App, is_due: fn(Dependency) -> bool) {
    let seen: Vec<_> = app
        .traffic
        .unsaved()
        .extract_if(.., |dependency, _| is_due(*dependency))
        .collect();
    if !seen.is_empty()
        && let Err(error) = merge(app, seen).await
    {
        tracing::debug!("cannot save the status of dependencies: {error:#}");
    }
}

async fn merge(app: &App, seen: Vec<(Dependency, LastContact)>) -> Result<()> {
    let mut saved = app.store.all::<LastContact>().await?;
    let mut batch = Batch::default();
    for (dependency, new) in seen {
        let Ok(target) = dependency.target(&app.settings) else {
            continue;
        };
        let old = saved
            .remove(&dependency.id())
            .filter(|old| old.target == target)
            .unwrap_or_default();
        let is_later = |(new, old): (Option<Timestamp>, Option<Timestamp>)| {
            new.is_some_and(|new| old.is_none_or(|old| new.duration_since(old).abs() >= REFRESH))
        };
        let times = [
            (new.last_success, old.last_success),
            (new.error_time(), old.error_time()),
        ];
        let has_new_cause = new
            .last_error
            .as_ref()
            .zip(old.last_error.as_ref())
            .is_some_and(|(new, old)| new.message != old.message);
        if new.is_failing != old.is_failing || has_new_cause || times.into_iter().any(is_later) {
            let last_success = new.last_success.or(old.last_success);
            let last_error = new.last_error.or(old.last_error);
            batch.put(
                dependency.id(),
                &LastContact {
                    target,
                    is_failing: new.is_failing,
                    last_success,
                    last_error,
                },
            );
        }
    }
    app.store.save(batch).await
}

/// Whether this state has ever had a good answer from the catalog at its present address.
pub async fn has_reached_catalog(app: &App) -> bool {
    let mut statuses = list(app).await.into_iter();
    statuses.any(|status| status.id == Dependency::Catalog.id() && status.last_success.is_some())
}

/// Every dependency, in a fixed order. It answers even when the state does not.
pub async fn list(app: &App) -> Vec<Status> {
    let read = app.store.all::<LastContact>().await;
    let state = LastContact {
        target: Dependency::State.target(&app.settings).unwrap_or_default(),
        is_failing: read.is_err(),
        last_success: read.is_ok().then(|| app.now()),
        last_error: read.as_ref().err().map(|error| Failure {
            at: app.now(),
            message: format!("{error:#}"),
        }),
    };
    let mut saved = read.unwrap_or_default();
    saved.insert(Dependency::State.id(), state);
    let status = |dependency: Dependency| {
        let id = dependency.id();
        let target = dependency.target(&app.settings);
        let contact = saved
            .remove(&id)
            .filter(|contact| target.as_ref() == Ok(&contact.target))
            .unwrap_or_default();
        let health = match &target {
            Err(_) => Health::NotConfigured,
            Ok(_) if contact.is_failing => Health::Failing,
            Ok(_) if contact.last_success.is_some() => Health::Working,
            Ok(_) => Health::Untried,
        };
        Status {
            id,
            name: dependency.name(),
            health,
            detail: target.unwrap_or_else(str::to_owned),
            last_success: contact.last_success,
            last_error: contact.last_error,
        }
    };
    Dependency::all().map(status).collect()
}

impl LastContact {
    fn error_time(&self) -> Option<Timestamp> {
        self.last_error.as_ref().map(|failure| failure.at)
    }
}

impl Health {
    pub fn words(self) -> &'static str {
        match self {
            Self::NotConfigured => "not configured",
            Self::Untried => "not used yet",
            Self::Working => "working",
            Self::Failing => "failing",
        }
    }
}
