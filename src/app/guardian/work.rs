//! The guardian's jobs. Each reads the present state of what it names, so it is safe to run twice
//! and in any order.

use std::{convert::Infallible, sync::Arc};

use anyhow::Result;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    analyse, comment, commits, impact::impact, intake, propose::propose, review, task::Task,
};
use crate::{
    app::{
        App,
        jobs::{self, JobError},
    },
    config::Repo,
    domain::text::count,
    github::{GitHub, Range, Refusal, Relation, webhook::Event},
    store::{AuditEntry, AuditKind, Batch, Record},
};

/// The stretch of a repository's default branch that has been handled.
#[derive(Serialize, Deserialize)]
struct Handled {
    since: Option<String>,
    until: String,
}

impl Record for Handled {
    const KIND: &'static str = "repository";
}

pub async fn keep_working(app: Arc<App>) -> Infallible {
    jobs::work(&app, run).await
}

/// Queues the upkeep that goes with a pass. Each job is queued once, however often this is called.
pub async fn queue_upkeep(app: &App, with_catch_up: bool) -> Result<()> {
    let mut batch = Batch::default();
    let settings = &app.settings.guardian;
    batch.enqueue("sync", &Task::Sync);
    for repo in settings
        .repos
        .iter()
        .filter(|_| with_catch_up && settings.github_secret.is_some())
    {
        batch.enqueue(
            format!("catch up {}", repo.name),
            &Task::CatchUp {
                repo: repo.name.clone(),
            },
        );
    }
    app.store.save(batch).await?;
    app.wake_workers();
    Ok(())
}

fn run<'a>(app: &'a App, task: &'a Task) -> BoxFuture<'a, Result<(), JobError>> {
    Box::pin(async move {
        let result = match task {
            Task::Delivery { id, repo, event } => deliver(app, id, repo, event).await,
            Task::Decide {
                proposal,
                decision,
                actor,
            } => review::decide(app, *decision, std::slice::from_ref(proposal), actor, None)
                .await
                .map(|reviewed| warn(&reviewed.errors)),
            Task::CatchUp { repo } => catch_up(app, repo).await,
            Task::Sync => sync(app).await,
        };
        let has_asked =
            matches!(task, Task::CatchUp { repo } if app.settings.guardian.repo(repo).is_some());
        crate::app::dependencies::note_github(app, &result, has_asked);
        match result {
            Ok(()) => Ok(()),
            // The next pass queues these again, and a retry would hold up the pushes behind it.
            Err(error) if matches!(task, Task::CatchUp { .. } | Task::Sync) => {
                tracing::warn!(
                    "cannot {}: {error:#}",
                    if matches!(task, Task::Sync) {
                        "move proposals on"
                    } else {
                        "look for missed pushes"
                    }
                );
                Ok(())
            }
            Err(error) if Refusal::is_gone(&error) && can_read_repo(app, task).await => {
                Err(JobError::Permanent(error))
            }
            Err(error) => Err(error.into()),
        }
    })
}

/// Tells a missing commit from a token without access, since GitHub answers both with 404.
async fn can_read_repo(app: &App, task: &Task) -> bool {
    let Task::Delivery { repo, .. } = task else {
        return false;
    };
    let Ok(github) = GitHub::new(&app.settings.guardian, repo) else {
        return false;
    };
    github.default_branch().await.is_ok()
}

fn warn(errors: &[String]) {
    errors.iter().for_each(|error| tracing::warn!("{error}"));
}

async fn sync(app: &App) -> Result<()> {
    intake::forget_old_clicks(app).await?;
    review::sync(app).await.map(|synced| warn(&synced.errors))
}

async fn note(app: &App, summary: String, detail: serde_json::Value) -> Result<()> {
    app.store
        .audit(&[
            AuditEntry::new(app.now(), AuditKind::Event, "github", None, summary).with(detail),
        ])
        .await
}

async fn deliver(app: &App, id: &str, name: &str, event: &Event) -> Result<()> {
    let detail = json!({"delivery": id, "repository": name, "event": event});
    let Some(repo) = app.settings.guardian.repo(name) else {
        return note(
            app,
            format!("ignored a delivery from {name}, which no [[repo]] names"),
            detail,
        )
        .await;
    };
    let github = GitHub::new(&app.settings.guardian, &repo.name)?;
    let summary = match event {
        Event::PullRequest { number } => {
            format!(
                "pull request {name}#{number}: {}",
                check_pull(app, repo, &github, *number).await?
            )
        }
        Event::Push {
            branch,
            default_branch,
            before,
            after,
        } => {
            let default = repo
                .branch
                .as_deref()
                .or(default_branch.as_deref())
                .unwrap_or("main");
            let outcome = match branch == default {
                true => follow(app, repo, &github, before.as_deref(), after).await?,
                false => "not the default branch".to_owned(),
            };
            format!("push of {after:.10} to {branch} of {name}: {outcome}")
        }
    };
    note(app, summary, detail).await
}

async fn check_pull(app: &App, repo: &Repo, github: &GitHub, number: u64) -> Result<String> {
    let Some((base, head)) = github.open_pull(number).await? else {
        return Ok("it is closed".to_owned());
    };
    let base = match github.relation(&head, &base).await? {
        Relation::Ahead { since } => since,
        Relation::Contained => head.clone(),
    };
    let analysis = analyse(
        app,
        repo,
        github,
        Range {
            base: Some(base),
            head,
        },
    )
    .await?;
    commits::remember(app, &analysis, false).await?;
    let impact = impact(app, &analysis, None).await?;
    comment::post(app, github, number, &impact).await?;
    Ok(impact.headline())
}

async fn catch_up(app: &App, name: &str) -> Result<()> {
    let Some(repo) = app.settings.guardian.repo(name) else {
        return Ok(());
    };
    let github = GitHub::new(&app.settings.guardian, &repo.name)?;
    let branch = match &repo.branch {
        Some(branch) => branch.clone(),
        None => github.default_branch().await?,
    };
    let head = github.head_of(&branch).await?;
    match app.store.get::<Handled>(&repo.name).await? {
        // History from before dataforge was set up is for `propose --audit`.
        None => {
            app.store
                .put(
                    &repo.name,
                    &Handled {
                        since: Some(head.clone()),
                        until: head,
                    },
                )
                .await
        }
        Some(handled) if handled.until == head => Ok(()),
        Some(_) => {
            let outcome = follow(app, repo, &github, None, &head).await?;
            note(
                app,
                format!("caught up with {head:.10} on {branch} of {name}: {outcome}"),
                json!({"repository": name}),
            )
            .await
        }
    }
}

/// Handles everything from the last commit handled, so that a missed push is not lost.
async fn follow(
    app: &App,
    repo: &Repo,
    github: &GitHub,
    before: Option<&str>,
    after: &str,
) -> Result<String> {
    let before = before.map(str::to_owned);
    let as_pushed = || {
        (
            before.clone(),
            Handled {
                since: before.clone(),
                until: after.to_owned(),
            },
        )
    };
    let (base, handled) = match app.store.get::<Handled>(&repo.name).await? {
        None => as_pushed(),
        Some(known) => match github.relation(after, &known.until).await {
            Ok(Relation::Ahead { since }) => (
                Some(since),
                Handled {
                    until: after.to_owned(),
                    ..known
                },
            ),
            // It came late, and reaches back past the first commit that was handled.
            Ok(Relation::Contained) if reaches_back(github, before.as_deref(), &known).await? => (
                before.clone(),
                Handled {
                    since: before.clone(),
                    ..known
                },
            ),
            Ok(Relation::Contained) => return Ok("handled already".to_owned()),
            // History was rewritten, and the last commit handled is no more.
            Err(error) if Refusal::is_gone(&error) && before.is_some() => as_pushed(),
            Err(error) => return Err(error),
        },
    };
    let analysis = analyse(
        app,
        repo,
        github,
        Range {
            base,
            head: handled.until.clone(),
        },
    )
    .await?;
    let proposed = propose(app, &analysis, github).await?;
    warn(&proposed.errors);
    if !proposed.not_understood.is_empty() {
        let summary = format!(
            "{} of {} at {:.10} not understood",
            count(proposed.not_understood.len(), "item"),
            repo.name,
            handled.until
        );
        note(
            app,
            summary,
            json!({"not_understood": proposed.not_understood}),
        )
        .await?;
    }
    app.store.put(&repo.name, &handled).await?;
    Ok(count(proposed.proposals.len(), "proposal"))
}

async fn reaches_back(github: &GitHub, before: Option<&str>, known: &Handled) -> Result<bool> {
    match before.zip(known.since.as_deref()) {
        Some((before, since)) => Ok(github.relation(since, before).await? != Relation::Contained),
        None => Ok(false),
    }
}
