//! GitHub's REST API, for one repository.

use std::{sync::Mutex, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;
use url::Url;

use super::{Blob, Repository, Tree, is_commit_id};
use crate::{
    config::GuardianSettings,
    domain::text,
    retry::{self, Policy, Reply},
};

/// The queue waits out a rate limit, which may last an hour.
const POLICY: Policy = Policy {
    throttle_patience: Duration::ZERO,
    ..Policy::new(Duration::from_secs(30))
};
/// GitHub asks for this much where it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const RATE_LIMITED: u16 = 429;
const READS_AT_ONCE: usize = 8;
const PAGE: usize = 100;
const MOST_COMMENT_PAGES: usize = 100;
const JSON: &str = "application/vnd.github+json";
const RAW: &str = "application/vnd.github.raw+json";

/// Limits count by token, and GitHub may ban one that goes on asking, so every repository waits.
static LIMITED_UNTIL: Mutex<Option<Instant>> = Mutex::new(None);

pub struct GitHub {
    client: reqwest::Client,
    repo_url: Url,
    token: Option<SecretString>,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    status: u16,
    message: String,
}

/// How one commit stands to another.
#[derive(Debug, PartialEq, Eq)]
pub enum Relation {
    /// It has commits that the other lacks, since this common one.
    Ahead {
        since: String,
    },
    Contained,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Deserialize)]
struct Listing {
    tree: Vec<Entry>,
    #[serde(default)]
    truncated: bool,
}

#[derive(Deserialize)]
struct Entry {
    path: String,
    mode: String,
    sha: String,
    #[serde(default)]
    size: u64,
}

impl GitHub {
    pub fn new(settings: &GuardianSettings, repo: &str) -> Result<Self> {
        let parts: Vec<_> = repo.split('/').collect();
        ensure!(
            parts.len() == 2,
            "{repo:?} is not a GitHub repository; name the [[repo]] as owner/name"
        );
        let mut repo_url = settings.github_url.clone();
        repo_url
            .path_segments_mut()
            .map_err(|()| anyhow!("GITHUB_API_URL takes no path"))?
            .pop_if_empty()
            .push("repos")
            .extend(parts);
        // A repository that was renamed or transferred answers with a redirect.
        Ok(Self {
            client: retry::client_following_moves()?,
            repo_url,
            token: settings.github_token.clone(),
        })
    }

    pub async fn default_branch(&self) -> Result<String> {
        let repo: Value = self.get(&[], &[]).await?;
        Ok(repo["default_branch"]
            .as_str()
            .context("GitHub named no default branch")?
            .to_owned())
    }

    pub async fn head_of(&self, branch: &str) -> Result<String> {
        let path: Vec<_> = ["branches"].into_iter().chain(branch.split('/')).collect();
        commit_id(&self.get::<Value>(&path, &[]).await?["commit"])
    }

    pub async fn relation(&self, commit: &str, to: &str) -> Result<Relation> {
        if commit == to {
            return Ok(Relation::Contained);
        }
        let comparison: Value = self
            .get(
                &["compare", &format!("{to}...{commit}")],
                &[("per_page", "1")],
            )
            .await?;
        match comparison["status"].as_str() {
            Some("behind" | "identical") => Ok(Relation::Contained),
            _ => Ok(Relation::Ahead {
                since: commit_id(&comparison["merge_base_commit"])?,
            }),
        }
    }

    /// The base and head of a pull request as they are now, unless it is closed.
    pub async fn open_pull(&self, number: u64) -> Result<Option<(String, String)>> {
        let pull: Value = self.get(&["pulls", &number.to_string()], &[]).await?;
        (pull["state"] != "closed")
            .then(|| Ok((commit_id(&pull["base"])?, commit_id(&pull["head"])?)))
            .transpose()
    }

    /// Keeps one comment that starts with `marker`. Unless `is_news`, it edits that and posts none.
    pub async fn keep_comment(
        &self,
        number: u64,
        marker: &str,
        body: &str,
        is_news: bool,
    ) -> Result<()> {
        let number = number.to_string();
        let content = json!({"body": body});
        let comments = ["issues", &number, "comments"];
        for page in 1..=MOST_COMMENT_PAGES {
            let listed: Vec<Value> = self
                .get(
                    &comments,
                    &[("per_page", &PAGE.to_string()), ("page", &page.to_string())],
                )
                .await?;
            for comment in listed.iter().filter(|comment| {
                comment["body"]
                    .as_str()
                    .is_some_and(|body| body.starts_with(marker))
            }) {
                if comment["body"] == body {
                    return Ok(());
                }
                let id = comment["id"]
                    .as_u64()
                    .context("a comment has no id")?
                    .to_string();
                match self
                    .send(
                        Method::PATCH,
                        &["issues", "comments", &id],
                        &[],
                        JSON,
                        Some(&content),
                    )
                    .await
                {
                    // It is someone else's copy, or was deleted just now.
                    Err(error) if Refusal::is(&error, &[403, 404]) => {}
                    result => return result.map(drop),
                }
            }
            if listed.len() < PAGE {
                break;
            }
        }
        if is_news {
            self.send(Method::POST, &comments, &[], JSON, Some(&content))
                .await?;
        }
        Ok(())
    }

    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T> {
        let body = self.send(Method::GET, path, query, JSON, None).await?;
        serde_json::from_slice(&body)
            .context("GitHub's answer is not the JSON expected; check GITHUB_API_URL")
    }

    async fn send(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        accept: &str,
        body: Option<&Value>,
    ) -> Result<Vec<u8>> {
        if let Some(wait) = rate_limit_wait() {
            return Err(Refusal::rate_limited(wait).into());
        }
        let mut url = self.repo_url.clone();
        url.path_segments_mut()
            .expect("checked when it was made")
            .extend(path);
        let request = || {
            let request = self
                .client
                .request(method.clone(), url.clone())
                .query(query)
                .header("accept", accept);
            let request = self.token.iter().fold(request, |request, token| {
                request.bearer_auth(token.expose_secret())
            });
            body.into_iter().fold(
                request.header("x-github-api-version", "2022-11-28"),
                |request, body| request.json(body),
            )
        };
        let policy = Policy {
            repeatable: method != Method::POST,
            ..POLICY
        };
        let reply = policy
            .send(request)
            .await
            .context("no answer from GitHub")?;
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        let status = reply.status.as_u16();
        let said = serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        let token = self.token.as_ref().map(ExposeSecret::expose_secret);
        let said = text::reported(said["message"].as_str().unwrap_or_default(), token, 200);
        if let Some(wait) = asked_wait(&reply, &said) {
            *LIMITED_UNTIL.lock().expect("no panic holds the lock") = Some(Instant::now() + wait);
            return Err(Refusal::rate_limited(wait).into());
        }
        let hint = match status {
            300..=399 | 404 | 406 if said.is_empty() => {
                "; GITHUB_API_URL must be the API's, as in https://HOST/api/v3"
            }
            401..=404 => "; GITHUB_TOKEN must read contents and write pull requests",
            _ => "",
        };
        let message = format!(
            "GitHub answered HTTP {status}: {said} ({method} {}){hint}",
            url.path()
        );
        Err(Refusal { status, message }.into())
    }
}

/// How long it is until GitHub takes requests again, while it does not.
fn rate_limit_wait() -> Option<Duration> {
    LIMITED_UNTIL
        .lock()
        .expect("no panic holds the lock")
        .as_ref()?
        .checked_duration_since(Instant::now())
}

/// A rate limit comes as 429, or as the same 403 as a missing permission.
fn asked_wait(reply: &Reply, said: &str) -> Option<Duration> {
    let reset = reply
        .header("x-ratelimit-reset")
        .filter(|_| reply.header("x-ratelimit-remaining") == Some("0"));
    let reset = reset.and_then(|seconds| Timestamp::from_second(seconds.parse().ok()?).ok());
    let asked = reply
        .retry_after()
        .or_else(|| reset?.duration_since(Timestamp::now()).try_into().ok());
    let is_limit = reply.status == RATE_LIMITED
        || (reply.status == 403 && (asked.is_some() || said.contains("rate limit")));
    is_limit.then(|| asked.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT))
}

impl Refusal {
    fn rate_limited(wait: Duration) -> Self {
        let message = format!(
            "GitHub's rate limit is reached, for another {:.0} s",
            wait.as_secs_f64().ceil()
        );
        Self {
            status: RATE_LIMITED,
            message,
        }
    }

    /// Whether GitHub says that a commit or a pull request does not exist.
    pub fn is_gone(error: &anyhow::Error) -> bool {
        Self::is(error, &[404, 410, 422])
    }

    fn is(error: &anyhow::Error, statuses: &[u16]) -> bool {
        error
            .downcast_ref::<Self>()
            .is_some_and(|refusal| statuses.contains(&refusal.status))
    }
}

fn commit_id(commit: &Value) -> Result<String> {
    Ok(commit["sha"]
        .as_str()
        .filter(|id| is_commit_id(id))
        .context("GitHub's answer names no commit")?
        .to_owned())
}

#[async_trait]
impl Repository for GitHub {
    async fn tree(&self, commit: &str) -> Result<Tree> {
        let mut files = Tree::new();
        let mut pending = vec![(String::new(), commit.to_owned())];
        while let Some((folder, id)) = pending.pop() {
            let mut listing: Listing = self
                .get(&["git", "trees", &id], &[("recursive", "1")])
                .await?;
            let is_too_large = listing.truncated;
            if is_too_large {
                listing = self.get(&["git", "trees", &id], &[]).await?;
                ensure!(
                    !listing.truncated,
                    "GitHub cannot list all of the folder /{folder}"
                );
            }
            for Entry {
                path,
                mode,
                sha,
                size,
            } in listing.tree
            {
                if mode.starts_with("100") {
                    files.insert(format!("{folder}{path}"), Blob { id: sha, size });
                } else if is_too_large && mode == "040000" {
                    pending.push((format!("{folder}{path}/"), sha));
                }
            }
        }
        Ok(files)
    }

    async fn blobs(&self, ids: &[String]) -> Result<Vec<Vec<u8>>> {
        let reads: Vec<_> = ids
            .iter()
            .map(|id| {
                async move {
                    self.send(Method::GET, &["git", "blobs", id], &[], RAW, None)
                        .await
                }
                .boxed()
            })
            .collect();
        stream::iter(reads)
            .buffered(READS_AT_ONCE)
            .try_collect()
            .await
    }

    async fn reaches(&self, head: &str, commit: &str) -> Result<bool> {
        match self.relation(commit, head).await {
            Err(error) if Refusal::is_gone(&error) => Ok(false),
            relation => Ok(relation? == Relation::Contained),
        }
    }

    async fn last_commit(&self, head: &str, path: &str) -> Result<Option<String>> {
        let commits: Vec<Commit> = self
            .get(
                &["commits"],
                &[("sha", head), ("path", path), ("per_page", "1")],
            )
            .await?;
        Ok(commits
            .into_iter()
            .next()
            .map(|commit| commit.sha)
            .filter(|id| is_commit_id(id)))
    }
}
