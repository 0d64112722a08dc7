//! What a GitHub delivery is about. It only names commits: their content is read from the API.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::is_commit_id;

/// It waits in the job queue as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Push {
        branch: String,
        default_branch: Option<String>,
        before: Option<String>,
        after: String,
    },
    PullRequest {
        number: u64,
    },
}

#[derive(Deserialize)]
struct Payload {
    repository: Option<Repository>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    before: Option<String>,
    after: Option<String>,
    action: Option<String>,
    pull_request: Option<Pull>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
}

/// The repository's name and the event. `None` for one that changes no code.
pub fn parse(kind: &str, body: &[u8]) -> Result<Option<(String, Event)>> {
    if !matches!(kind, "push" | "pull_request") {
        return Ok(None);
    }
    let payload: Payload = match body.starts_with(b"payload=") {
        true => serde_json::from_str(
            &url::form_urlencoded::parse(body)
                .next()
                .unwrap_or_default()
                .1,
        )?,
        false => serde_json::from_slice(body)?,
    };
    let repository = payload.repository.context("it names no repository")?;
    // All zeros stand for the side of a push on which the branch did not exist.
    let commit = |id: Option<String>| {
        let id = id
            .filter(|id| is_commit_id(id))
            .context("`before` and `after` must be commit ids")?;
        Ok::<_, anyhow::Error>(id.contains(|digit| digit != '0').then_some(id))
    };
    let event = if kind == "push" {
        let before = commit(payload.before)?;
        let after = commit(payload.after)?;
        let branch = payload
            .reference
            .context("it has no `ref`")?
            .strip_prefix("refs/heads/")
            .map(str::to_owned);
        branch.zip(after).map(|(branch, after)| Event::Push {
            branch,
            default_branch: repository.default_branch,
            before,
            after,
        })
    } else {
        ensure!(payload.pull_request.is_some(), "it has no `pull_request`");
        let moves_code = matches!(
            payload.action.as_deref(),
            Some("opened" | "reopened" | "synchronize" | "edited" | "ready_for_review")
        );
        payload
            .pull_request
            .filter(|_| moves_code)
            .map(|pull| Event::PullRequest {
                number: pull.number,
            })
    };
    Ok(event.map(|event| (repository.full_name, event)))
}
