//! What dataforge relies on, and how each has fared. One counts as working only once real traffic
//! has succeeded: being configured proves nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    fmt::Display,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use dataforge_adapters::Source;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::App;
use crate::{
    config::{Settings, StateLocation},
    domain::text,
    github,
    llm::Call,
    notify::Destination,
    store::{Batch, Record},
};

/// While a dependency neither fails nor recovers, its times are saved no more often than this.
const REFRESH: SignedDuration = SignedDuration::from_mins(5);
const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    Catalog,
    State,
    Events,
    /// Every source of one kind, as [`Source::kind`] names it.
    Source(&'static str),
    Llm,
    Slack,
    Pagerduty,
    Webhook,
    Github,
}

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

/// An answer that was not used still shows that the provider works.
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

/// Work on a repository may fail for other reasons, and may succeed without asking GitHub anything.
pub fn note_github(app: &App, result: &Result<()>, has_asked: bool) {
    if result
        .as_ref()
        .map_or_else(github::is_at_fault, |()| has_asked)
    {
        note(app, Dependency::Github, result);
    }
}

/// At the end of a pass or a command. A status is never worth failing either for.
pub async fn save(app: &App) {
    save_those(app, |_| true).await;
}

/// Between passes. Sources wait for the end of theirs.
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
    let (mut saved, mut batch) = (app.store.all::<LastContact>().await?, Batch::default());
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
            let (last_success, last_error) = (
                new.last_success.or(old.last_success),
                new.last_error.or(old.last_error),
            );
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
        let (id, target) = (dependency.id(), dependency.target(&app.settings));
        let contact = saved
            .remove(&id)
            .filter(|it| target.as_ref() == Ok(&it.target))
            .unwrap_or_default();
        let health = match &target {
            Err(_) => Health::NotConfigured,
            Ok(_) if contact.is_failing => Health::Failing,
            Ok(_) if contact.last_success.is_some() => Health::Working,
            Ok(_) => Health::Untried,
        };
        let (
            detail,
            LastContact {
                last_success,
                last_error,
                ..
            },
        ) = (target.unwrap_or_else(str::to_owned), contact);
        Status {
            id,
            name: dependency.name(),
            health,
            detail,
            last_success,
            last_error,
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

impl From<&Destination> for Dependency {
    fn from(destination: &Destination) -> Self {
        match destination {
            Destination::Slack { .. } => Self::Slack,
            Destination::Pagerduty { .. } => Self::Pagerduty,
            Destination::Webhook { .. } => Self::Webhook,
        }
    }
}

impl Dependency {
    fn all() -> impl Iterator<Item = Self> {
        let services = [
            Self::Llm,
            Self::Slack,
            Self::Pagerduty,
            Self::Webhook,
            Self::Github,
        ];
        [Self::Catalog, Self::State, Self::Events]
            .into_iter()
            .chain(Source::kinds().map(Self::Source))
            .chain(services)
    }

    fn is_source(self) -> bool {
        matches!(self, Self::Source(_))
    }

    fn id(self) -> String {
        match self {
            Self::Source(kind) => format!("source_{}", kind.to_lowercase().replace(' ', "_")),
            Self::Events => "events".to_owned(),
            other => other.name().to_lowercase(),
        }
    }

    fn name(self) -> String {
        match self {
            Self::Source(kind) => return format!("{kind} sources"),
            Self::Catalog => "Catalog",
            Self::State => "State",
            Self::Events => "Change events",
            Self::Llm => "LLM",
            Self::Slack => "Slack",
            Self::Pagerduty => "PagerDuty",
            Self::Webhook => "Webhook",
            Self::Github => "GitHub",
        }
        .to_owned()
    }

    /// What it is set to, or else how to set it. A URL is cut to its origin, since the rest may hold a secret.
    fn target(self, settings: &Settings) -> Result<String, &'static str> {
        let origin = |url: &url::Url| url.origin().ascii_serialization();
        let listed = |names: BTreeSet<String>| (!names.is_empty()).then(|| text::list(names, 3));
        let files = listed(
            settings
                .catalog_files
                .iter()
                .map(|file| file.display().to_string())
                .collect(),
        );
        let (notify, datahub) = (&settings.notify, &settings.datahub);
        match self {
            Self::Catalog => Ok(files.unwrap_or_else(|| origin(&datahub.url))),
            Self::State => Ok(match &settings.state {
                StateLocation::Folder(folder) => format!("SQLite in {}", folder.display()),
                StateLocation::Postgres(_) => "PostgreSQL".to_owned(),
            }),
            Self::Events if files.is_some() => Err("Metadata files have no events."),
            Self::Events => datahub
                .follows_events
                .then(|| origin(&datahub.url))
                .ok_or("DATAHUB_EVENTS is off."),
            Self::Source(kind) => {
                let mut specs = settings
                    .rules
                    .all()
                    .flat_map(|(_, rule)| [&rule.source, &rule.reference])
                    .flatten();
                let is_used = specs.any(|spec| spec.kind() == Some(kind));
                is_used
                    .then(|| "Named in the config's rules".to_owned())
                    .ok_or("No rule has such a `source`.")
            }
            Self::Llm => {
                let providers = settings.llm.providers.iter();
                listed(
                    providers
                        .map(|it| format!("{} {}", it.kind.name(), it.model))
                        .collect(),
                )
                .ok_or("Rules word everything. Set LLM_PROVIDER to have a model phrase it.")
            }
            Self::Slack => notify
                .slack_token
                .as_ref()
                .map(|_| origin(&notify.slack_url))
                .ok_or("Set SLACK_BOT_TOKEN."),
            Self::Pagerduty => {
                let has_key = notify
                    .targets()
                    .any(|targets| targets.pagerduty_key.is_some());
                has_key
                    .then(|| origin(&notify.pagerduty_url))
                    .ok_or("Set PAGERDUTY_ROUTING_KEY.")
            }
            Self::Webhook => listed(
                notify
                    .targets()
                    .filter_map(|it| it.webhook_url.as_ref().map(origin))
                    .collect(),
            )
            .ok_or("Set DATAFORGE_WEBHOOK_URL and DATAFORGE_WEBHOOK_SECRET."),
            Self::Github => {
                let guardian = &settings.guardian;
                let is_set = guardian.github_secret.is_some() && !guardian.repos.is_empty();
                is_set
                    .then(|| origin(&guardian.github_url))
                    .ok_or("Set GITHUB_WEBHOOK_SECRET, and add a [[repo]].")
            }
        }
    }
}
