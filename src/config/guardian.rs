//! `[[repo]]` and `[guardian]`: whose commits are read, and how corrections are reviewed.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use globset::{Glob, GlobSet};
use jiff::SignedDuration;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::vars::Vars;
use crate::{
    domain::{Urn, text, time},
    guardian::{Dialect, names::Namespace},
};

#[derive(Clone, Debug)]
pub struct GuardianSettings {
    pub repos: Vec<Repo>,
    pub github_url: Url,
    pub github_token: Option<SecretString>,
    pub github_secret: Option<SecretString>,
    pub slack_secret: Option<SecretString>,
    /// Slack member ids. With none, no button works.
    pub approvers: Vec<String>,
    pub slack_channel: Option<String>,
    pub pii_tag: Urn,
    pub expire_after: SignedDuration,
    /// A folder of templates that override the built-in ones.
    pub prompts: Option<PathBuf>,
    pub models: BTreeMap<Stage, String>,
    pub write_via: WriteVia,
}

#[derive(Clone, Debug, Default)]
pub struct Repo {
    /// `owner/name` on GitHub.
    pub name: String,
    pub namespace: Namespace,
    pub dialect: Dialect,
    pub branch: Option<String>,
    pub paths: Option<GlobSet>,
}

/// What a language model is asked about a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Classify,
    Detect,
    Draft,
    Score,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WriteVia {
    #[default]
    Rest,
    Mcp,
}

/// A repository of migrations or dbt models, and where its tables are in the catalog.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RepoKeys {
    /// `owner/name` on GitHub.
    name: String,
    platform: Option<String>,
    platform_instance: Option<String>,
    /// Completes a bare table name. For BigQuery, the project.
    database: Option<String>,
    /// Completes a bare table name. For BigQuery, the dataset.
    schema: Option<String>,
    /// `PROD` by default.
    env: Option<String>,
    /// By default it follows `platform`.
    dialect: Option<Dialect>,
    /// The default branch.
    branch: Option<String>,
    /// Globs of the files to read.
    paths: Option<Vec<String>>,
}

/// How corrections to the catalog are reviewed and written.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct GuardianKeys {
    /// Slack member ids. With none, no button works.
    approvers: Vec<String>,
    /// Where held proposals are posted; by default the channel in `[notify]`.
    slack_channel: Option<String>,
    /// The tag proposed for personal data.
    pii_tag: Option<String>,
    /// How long a proposal waits for a decision, such as "14d".
    expire_after: Option<String>,
    /// A folder of templates that override the built-in prompts.
    prompts: Option<PathBuf>,
    /// For each stage, "PROVIDER:MODEL" or "none".
    models: BTreeMap<Stage, String>,
    write_via: WriteVia,
}

impl RepoKeys {
    pub(super) fn check(self) -> Result<Repo> {
        let platform = self.platform.map(|name| {
            match &*Urn::qualify("dataPlatform", &name).name().to_lowercase() {
                "postgresql" => "postgres".to_owned(),
                name => name.to_owned(),
            }
        });
        let globs = |patterns: Vec<String>| {
            GlobSet::new(
                patterns
                    .iter()
                    .map(|pattern| Glob::new(pattern))
                    .collect::<Result<Vec<_>, _>>()?,
            )
        };
        Ok(Repo {
            name: self.name,
            dialect: self
                .dialect
                .or(platform.as_deref().map(Dialect::of_platform))
                .unwrap_or_default(),
            branch: self.branch,
            paths: self.paths.map(globs).transpose()?,
            namespace: Namespace {
                platform,
                instance: self.platform_instance,
                database: self.database,
                schema: self.schema,
                env: self
                    .env
                    .map_or(Namespace::default().env, |env| env.to_uppercase()),
            },
        })
    }
}

impl GuardianSettings {
    pub(super) fn read(repos: Vec<Repo>, keys: GuardianKeys, vars: &Vars) -> Result<Self> {
        for (position, repo) in repos.iter().enumerate() {
            let is_repeat = repos[..position]
                .iter()
                .any(|other| other.name.eq_ignore_ascii_case(&repo.name));
            ensure!(!is_repeat, "two [[repo]] sections are named {}", repo.name);
        }
        let expire_after = time::parse_duration(keys.expire_after.as_deref().unwrap_or("14d"));
        let listed = vars
            .text("SLACK_APPROVERS")
            .map(|list| list.split(',').map(|id| id.trim().to_owned()).collect());
        Ok(Self {
            repos,
            github_url: vars.url_or("GITHUB_API_URL", "https://api.github.com")?,
            github_token: vars.secret("GITHUB_TOKEN")?,
            github_secret: vars.text("GITHUB_WEBHOOK_SECRET").map(Into::into),
            slack_secret: vars.secret("SLACK_SIGNING_SECRET")?,
            approvers: listed.unwrap_or(keys.approvers),
            slack_channel: keys.slack_channel,
            pii_tag: Urn::qualify("tag", keys.pii_tag.as_deref().unwrap_or("PII")),
            expire_after: expire_after
                .map_err(|error| anyhow!("[guardian] expire_after: {error}"))?,
            prompts: keys.prompts,
            models: keys.models,
            write_via: keys.write_via,
        })
    }

    pub fn repo(&self, name: &str) -> Option<&Repo> {
        self.repos
            .iter()
            .find(|repo| repo.name.eq_ignore_ascii_case(name))
    }

    /// The settings for a checkout, of which `remotes` are the `owner/name`s.
    pub fn repo_for(&self, chosen: Option<&str>, remotes: &[String]) -> Result<Repo> {
        let names = || text::list(self.repos.iter().map(|repo| &*repo.name), 10);
        let found = match chosen {
            Some(name) => self.repo(name),
            None => remotes.iter().find_map(|remote| self.repo(remote)),
        };
        match (found, &self.repos[..], chosen) {
            (Some(repo), ..) | (None, [repo], None) => Ok(repo.clone()),
            (None, [], _) => {
                let name = chosen
                    .or(remotes.first().map(String::as_str))
                    .unwrap_or("local");
                Ok(Repo {
                    name: name.to_owned(),
                    ..Repo::default()
                })
            }
            (None, _, Some(name)) => bail!("no [[repo]] is named {name}; there are {}", names()),
            (None, _, None) => bail!(
                "no git remote matches a [[repo]]; choose one of {} with --repo",
                names()
            ),
        }
    }
}
