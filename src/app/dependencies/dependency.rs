//! Each thing that dataforge relies on: its name, and what the settings point it at.

use std::collections::BTreeSet;

use dataforge_adapters::Source;

use crate::{
    config::{Settings, StateLocation},
    domain::text,
    notify::Destination,
};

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
    pub(super) fn all() -> impl Iterator<Item = Self> {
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

    pub(super) fn is_source(self) -> bool {
        matches!(self, Self::Source(_))
    }

    pub(super) fn id(self) -> String {
        match self {
            Self::Source(kind) => format!("source_{}", kind.to_lowercase().replace(' ', "_")),
            Self::Events => "events".to_owned(),
            other => other.name().to_lowercase(),
        }
    }

    pub(super) fn name(self) -> String {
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
    pub(super) fn target(self, settings: &Settings) -> Result<String, &'static str> {
        let origin = |url: &url::Url| url.origin().ascii_serialization();
        let listed = |names: BTreeSet<String>| (!names.is_empty()).then(|| text::list(names, 3));
        let files = listed(
            settings
                .catalog_files
                .iter()
                .map(|file| file.display().to_string())
                .collect(),
        );
        let notify = &settings.notify;
        let datahub = &settings.datahub;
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
                        .map(|provider| format!("{} {}", provider.kind.name(), provider.model))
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
                    .filter_map(|targets| targets.webhook_url.as_ref().map(origin))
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
