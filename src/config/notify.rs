//! `[notify]`: who hears of an incident, and through which service.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::{
    Glob, Selector,
    vars::{self, Vars},
};
use crate::{domain::Urn, monitor::Severity};

#[derive(Clone, Debug)]
pub struct NotifySettings {
    pub slack_token: Option<SecretString>,
    pub slack_url: Url,
    pub pagerduty_url: Url,
    pub webhook_secret: Option<SecretString>,
    /// In order: the first that matches and sets a target wins, for each service.
    pub routes: Vec<Route>,
    /// For what no route, and for Slack no owner, covers.
    pub fallback: Targets,
}

#[derive(Clone, Debug)]
pub struct Route {
    /// Matches the failing dataset or any affected model.
    pub selector: Selector,
    pub owner: Option<Urn>,
    pub min_severity: Severity,
    pub targets: Targets,
}

#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub slack_channel: Option<String>,
    pub pagerduty_key: Option<SecretString>,
    pub webhook_url: Option<Url>,
}

/// Who hears of an incident.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NotifyKeys {
    /// For when no route or owner has a channel.
    slack_channel: Option<String>,
    /// For when no route has one.
    webhook_url: Option<String>,
    #[serde(default)]
    route: Vec<RouteKeys>,
}

/// For each service, the first route that matches the failing dataset or an affected model wins.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RouteKeys {
    #[serde(rename = "match")]
    pattern: Option<Glob>,
    tag: Option<String>,
    platform: Option<String>,
    domain: Option<String>,
    alias: Option<String>,
    stage: Option<String>,
    /// The URN of a user or group.
    owner: Option<String>,
    /// `warn` by default.
    min_severity: Option<Severity>,
    slack_channel: Option<String>,
    /// The environment variable that holds the routing key.
    pagerduty_key_env: Option<String>,
    webhook_url: Option<String>,
}

impl NotifySettings {
    pub(super) fn read(keys: NotifyKeys, vars: &Vars) -> Result<Self> {
        let route = |(index, keys): (usize, RouteKeys)| {
            keys.check(vars)
                .with_context(|| format!("[[notify.route]] number {}", index + 1))
        };
        let settings = Self {
            slack_token: vars.secret("SLACK_BOT_TOKEN")?,
            slack_url: vars.url_or("SLACK_API_URL", "https://slack.com/api")?,
            pagerduty_url: vars.url_or(
                "PAGERDUTY_EVENTS_URL",
                "https://events.pagerduty.com/v2/enqueue",
            )?,
            webhook_secret: vars.secret("DATAFORGE_WEBHOOK_SECRET")?,
            routes: keys
                .route
                .into_iter()
                .enumerate()
                .map(route)
                .collect::<Result<_>>()?,
            fallback: Targets {
                slack_channel: keys.slack_channel,
                pagerduty_key: vars.secret("PAGERDUTY_ROUTING_KEY")?,
                webhook_url: vars
                    .url("DATAFORGE_WEBHOOK_URL")?
                    .or(webhook(keys.webhook_url)?),
            },
        };
        let is_signed = settings.webhook_secret.is_some()
            || settings
                .targets()
                .all(|targets| targets.webhook_url.is_none());
        ensure!(
            is_signed,
            "a webhook is always signed, so set DATAFORGE_WEBHOOK_SECRET"
        );
        Ok(settings)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Targets> {
        self.routes
            .iter()
            .map(|route| &route.targets)
            .chain([&self.fallback])
    }
}

fn webhook(url: Option<String>) -> Result<Option<Url>> {
    url.map(|url| vars::web_url("`webhook_url`", &url))
        .transpose()
}

impl RouteKeys {
    fn check(self, vars: &Vars) -> Result<Route> {
        let has_target = self.slack_channel.is_some()
            || self.pagerduty_key_env.is_some()
            || self.webhook_url.is_some();
        ensure!(
            has_target,
            "it needs `slack_channel`, `pagerduty_key_env` or `webhook_url`"
        );
        let key = |name: String| {
            // The name is left out of the message, in case it is the key itself.
            let key = vars
                .other(&name)
                .context("`pagerduty_key_env` must name an environment variable that is set")?;
            vars::secret(&name, key)
        };
        Ok(Route {
            selector: Selector {
                pattern: self.pattern,
                tag: self.tag,
                platform: self.platform,
                domain: self.domain,
                alias: self.alias,
                stage: self.stage,
            },
            owner: self
                .owner
                .map(|owner| owner.parse())
                .transpose()
                .map_err(anyhow::Error::msg)
                .context("`owner`")?,
            min_severity: self.min_severity.unwrap_or(Severity::Warn),
            targets: Targets {
                slack_channel: self.slack_channel,
                pagerduty_key: self.pagerduty_key_env.map(key).transpose()?,
                webhook_url: webhook(self.webhook_url)?,
            },
        })
    }
}
