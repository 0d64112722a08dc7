//! Tries each configured dependency and privilege, and says how to fix what fails.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use dataforge_adapters::Request;
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{App, notify::outbox};
use crate::{
    catalog::{self, Catalog, DataHub, Mcp, Topic},
    config::{DataHubSettings, GuardianSettings, Provider, Selector, SourceSpec},
    domain::{Kind, Urn, text},
    github::GitHub,
    llm::{Llm, Question},
};

/// Someone is waiting for the answer, so a dead server gets less time than in a pass.
const PATIENCE: Duration = Duration::from_secs(5);
const SOURCE_PATIENCE: Duration = Duration::from_secs(30);
const GRANT: &str = "grant it with the policy in docs/datahub.md";

#[derive(Debug, Serialize)]
pub struct Health {
    pub checks: Vec<Probe>,
    /// No pass can run until the catalog answers.
    pub catalog_usable: bool,
}

#[derive(Debug, Serialize)]
pub struct Probe {
    pub name: String,
    pub status: ProbeStatus,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeStatus {
    Ok,
    /// It works, less well than it could.
    Limited,
    /// It was not or could not be tried.
    Unknown,
    Failing,
}

impl Health {
    fn note(&mut self, name: &str, status: ProbeStatus, detail: impl ToString, fix: Option<&str>) {
        self.checks.push(Probe {
            name: name.to_owned(),
            status,
            detail: text::without_passwords(&detail.to_string()),
            fix: fix.map(str::to_owned),
        });
    }

    /// `otherwise` is the status and the fix should it have failed.
    fn tried(&mut self, name: &str, result: Result<String>, otherwise: (ProbeStatus, &str)) {
        match result {
            Ok(detail) => self.note(name, ProbeStatus::Ok, detail, None),
            Err(error) => self.note(
                name,
                otherwise.0,
                format!("{error:#}"),
                Some(otherwise.1).filter(|fix| !fix.is_empty()),
            ),
        }
    }
}

pub async fn health(app: &App) -> Result<Health> {
    let mut health = Health {
        checks: Vec::new(),
        catalog_usable: true,
    };
    match outbox::backlog(app).await? {
        Some(backlog) => health.note(
            "state",
            ProbeStatus::Limited,
            backlog,
            Some("the next pass tries again"),
        ),
        None => health.note("state", ProbeStatus::Ok, "open and up to date", None),
    }
    let settings = DataHubSettings {
        patience: app.settings.datahub.patience.min(PATIENCE),
        ..app.settings.datahub.clone()
    };
    let datasets = match app.settings.catalog_files.is_empty() {
        true => server(app, &settings, &mut health).await,
        false => files(app, &mut health).await,
    };
    let datasets = datasets.unwrap_or_else(|error| {
        health.catalog_usable = false;
        health.note("catalog", ProbeStatus::Failing, format!("{error:#}"), None);
        Vec::new()
    });
    if let Some(mcp) = Mcp::new(&app.settings.datahub) {
        let tools = mcp.tools().await.and_then(|tools| {
            ensure!(
                tools.iter().any(|tool| tool == "get_lineage"),
                "it has no get_lineage tool"
            );
            Ok(text::count(tools.len(), "tool"))
        });
        health.tried(
            "DataHub MCP server",
            tools,
            (
                ProbeStatus::Failing,
                "check MCP_SERVER_URL or [mcp]; until then lineage is read over GraphQL",
            ),
        );
    }
    for (selector, spec) in sources(app) {
        if !spec.is_lake() {
            source(app, selector, spec, &datasets, &mut health).await;
        } else if let Some(located) = one_in_lake(app, selector, spec, &datasets).await {
            source(app, selector, &located, &datasets, &mut health).await;
        } else {
            let detail =
                format!("{spec:?} was not tried: no dataset that was looked at lies in that lake");
            health.note("source", ProbeStatus::Unknown, detail, None);
        }
    }
    for provider in &app.settings.llm.providers {
        let name = format!("LLM {}", provider.kind.name());
        let fix = "check its key, URL and model; until then the rule text is used";
        health.tried(
            &name,
            language_model(provider, app.settings.llm.deadline).await,
            (ProbeStatus::Failing, fix),
        );
    }
    notifications(app, &mut health).await?;
    webhooks(&app.settings.guardian, &mut health).await;
    Ok(health)
}

fn sources(app: &App) -> impl Iterator<Item = (&Selector, &SourceSpec)> {
    let rules = app.settings.rules.all();
    rules.flat_map(|(selector, rule)| rule.sources().map(move |spec| (selector, spec)))
}

async fn files(app: &App, health: &mut Health) -> Result<Vec<Urn>> {
    let catalog = app.catalog().await?;
    health.note(
        "catalog",
        ProbeStatus::Ok,
        text::count(app.settings.catalog_files.len(), "metadata file"),
        None,
    );
    models(&*catalog, health).await?;
    Ok(catalog.list(Kind::Dataset).await?)
}

async fn models(catalog: &dyn Catalog, health: &mut Health) -> Result<Vec<Urn>> {
    let models = catalog.list(Kind::Model).await?;
    match models.len() {
        0 => health.note(
            "models",
            ProbeStatus::Limited,
            "none is visible",
            Some("ingest your model registry, or let the token's user see it"),
        ),
        all => health.note("models", ProbeStatus::Ok, text::count(all, "model"), None),
    }
    Ok(models)
}

async fn server(app: &App, settings: &DataHubSettings, health: &mut Health) -> Result<Vec<Urn>> {
    let datahub = DataHub::new(settings)?;
    let version = app
        .server(&datahub)
        .await?
        .version
        .unwrap_or("of unknown version".to_owned());
    let actor = datahub.actor().await?;
    health.note(
        "catalog",
        ProbeStatus::Ok,
        format!(
            "DataHub {version} at {}, as {}",
            datahub.address(),
            actor.name()
        ),
        None,
    );
    let models = models(&datahub, health).await?;
    // A catalog may hold a million datasets, and only a rule without a table needs more than one.
    let datasets = match sources(app).any(|(_, spec)| spec.lacks_table() || spec.is_lake()) {
        true => datahub.list(Kind::Dataset).await?,
        false => datahub.some(Kind::Dataset).await?,
    };
    if let Some(model) = models.first() {
        let read = catalog::snapshots(&datahub, std::slice::from_ref(model))
            .await?
            .into_values()
            .find_map(Result::err);
        health.tried(
            "read aspects",
            read.map_or(Ok("allowed".to_owned()), |reason| Err(anyhow!(reason))),
            (ProbeStatus::Failing, GRANT),
        );
    }
    let listed = datahub
        .active_incidents()
        .await
        .map(|active| text::count(active.len(), "active incident"));
    health.tried(
        "read incidents",
        listed.map_err(Into::into),
        (ProbeStatus::Failing, GRANT),
    );
    privileges(app, &datahub, datasets.first(), models.first(), health).await;
    if settings.follows_events {
        let mut polled = datahub.events(Topic::ChangeLog, None, 1, 1).await;
        if polled.is_err() {
            polled = datahub.events(Topic::Platform, None, 1, 1).await;
        }
        let fix = "grant GET_METADATA_CHANGE_LOG_EVENTS or GET_PLATFORM_EVENTS; until then `watch` only polls";
        health.tried(
            "change events",
            polled.map(|_| "available".to_owned()).map_err(Into::into),
            (ProbeStatus::Limited, fix),
        );
    }
    Ok(datasets)
}

async fn privileges(
    app: &App,
    datahub: &DataHub,
    dataset: Option<&Urn>,
    model: Option<&Urn>,
    health: &mut Health,
) {
    let mut may_need_fallback = true;
    if let Some(dataset) = dataset.filter(|_| !app.settings.dry_run) {
        match datahub.may_write_incidents(dataset).await {
            Ok(true) => {
                may_need_fallback = false;
                health.note(
                    "write incidents",
                    ProbeStatus::Ok,
                    "exactly once, under dataforge's own URNs",
                    None,
                );
            }
            Ok(false) => {
                let detail = "EDIT_ENTITY on incidents is denied, so raiseIncident is used, which avoids duplicates only by best effort";
                health.note("write incidents", ProbeStatus::Limited, detail, Some(GRANT));
            }
            Err(error) => health.note("write incidents", ProbeStatus::Unknown, error, None),
        }
    }
    for entity in dataset.into_iter().chain(model) {
        let name = format!("{} privileges", entity.entity_type());
        let on = entity.name();
        match datahub.missing_privileges(entity, may_need_fallback).await {
            Ok(missing) if missing.is_empty() => {
                health.note(&name, ProbeStatus::Ok, format!("all held on {on}"), None)
            }
            Ok(missing) => health.note(
                &name,
                ProbeStatus::Failing,
                format!("{} denied on {on}", text::list(missing, 9)),
                Some(GRANT),
            ),
            Err(error) => health.note(
                &name,
                ProbeStatus::Unknown,
                format!("the server did not say: {error}"),
                None,
            ),
        }
    }
}

/// A connection without a table is tried on a dataset that its rule matches.
async fn source(
    app: &App,
    selector: &Selector,
    spec: &SourceSpec,
    datasets: &[Urn],
    health: &mut Health,
) {
    let anything = Urn::qualify("mlModel", "any");
    let matching = || {
        datasets
            .iter()
            .find(|dataset| selector.matches_entity(dataset, None))
    };
    let Some(entity) = (if spec.lacks_table() {
        matching()
    } else {
        Some(&anything)
    }) else {
        return health.note(
            "source",
            ProbeStatus::Unknown,
            format!("{spec:?} was not tried: no dataset's URN matches its rule"),
            None,
        );
    };
    let read = async {
        let source = spec.resolve(entity, &app.settings.base_dir)?;
        let found = async {
            Ok::<_, anyhow::Error>(match source.probe().await? {
                Some(columns) => text::count(columns, "column"),
                None => text::count(
                    source.profile(&Request::default()).await?.rows as usize,
                    "row",
                ),
            })
        };
        match timeout(SOURCE_PATIENCE, found).await {
            Ok(found) => Ok(Ok(format!("{source}: {}", found?))),
            Err(_) => Ok::<_, anyhow::Error>(Err(format!(
                "{source} was still being read after {} s",
                SOURCE_PATIENCE.as_secs()
            ))),
        }
    };
    match read.await {
        Ok(Err(slow)) => health.note("source", ProbeStatus::Unknown, slow, None),
        result => health.tried(
            "source",
            result.map(Result::unwrap_or_default),
            (
                ProbeStatus::Failing,
                "correct `source` or `reference`, or its credentials",
            ),
        ),
    }
}

/// A lake with the location of one of the first datasets that its rule may match.
async fn one_in_lake(
    app: &App,
    selector: &Selector,
    lake: &SourceSpec,
    datasets: &[Urn],
) -> Option<SourceSpec> {
    const MOST_READ: usize = 1000;
    let matching = datasets
        .iter()
        .filter(|dataset| selector.matches_entity(dataset, None));
    let matching: Vec<_> = matching.take(MOST_READ).cloned().collect();
    let catalog = app.catalog().await.ok()?;
    let snapshots = catalog::snapshots(&*catalog, &matching).await.ok()?;
    matching.iter().find_map(|dataset| {
        let located = lake.located(snapshots.get(dataset)?.iter())?;
        located
            .resolve(dataset, &app.settings.base_dir)
            .is_ok()
            .then_some(located)
    })
}

async fn language_model(provider: &Provider, deadline: Duration) -> Result<String> {
    let instructions = r#"Reply with the JSON object {"ok": true}."#;
    let question = Question {
        instructions,
        material: "Are you there?",
        fields: &[("ok", "boolean")],
        answer_tokens: 500,
    };
    let (_, calls) = Llm::new(std::slice::from_ref(provider))?
        .ask::<Value>(&question, Instant::now() + deadline, |_| None)
        .await;
    let call = calls
        .into_iter()
        .next()
        .ok_or_else(|| anyhow!("LLM_DEADLINE_SECONDS left no time"))?;
    call.failure.map_or(
        Ok(format!(
            "{} answered in {:.1} s",
            call.model,
            call.latency.as_secs_f64()
        )),
        |failure| Err(anyhow!(failure)),
    )
}

async fn notifications(app: &App, health: &mut Health) -> Result<()> {
    let settings = &app.settings.notify;
    if settings.slack_token.is_some()
        || settings
            .targets()
            .any(|targets| targets.slack_channel.is_some())
    {
        let notifier = app.notifier().await?;
        let asked = async {
            Ok(format!(
                "signed in as {}",
                notifier.slack()?.whoami().await?
            ))
        };
        health.tried(
            "Slack",
            asked.await,
            (
                ProbeStatus::Failing,
                "set SLACK_BOT_TOKEN to a bot token with chat:write",
            ),
        );
    }
    let untried = [
        (
            "PagerDuty",
            settings
                .targets()
                .any(|targets| targets.pagerduty_key.is_some()),
        ),
        (
            "webhook",
            settings
                .targets()
                .any(|targets| targets.webhook_url.is_some()),
        ),
    ];
    for (name, _) in untried.iter().filter(|(_, is_configured)| *is_configured) {
        health.note(
            name,
            ProbeStatus::Unknown,
            "configured, and not tried since that would alert someone",
            None,
        );
    }
    Ok(())
}

async fn webhooks(settings: &GuardianSettings, health: &mut Health) {
    if settings.slack_secret.is_some() && settings.approvers.is_empty() {
        let fix = "list their Slack member ids as `approvers` in [guardian]";
        health.note(
            "Slack approvals",
            ProbeStatus::Limited,
            "nobody may press a card's buttons",
            Some(fix),
        );
    }
    for repo in settings
        .repos
        .iter()
        .filter(|_| settings.github_secret.is_some())
    {
        let read = async {
            let github = GitHub::new(settings, &repo.name)?;
            let branch = github.default_branch().await?;
            Ok(format!(
                "{} is at {:.10}",
                text::one_line(&branch),
                github.head_of(&branch).await?
            ))
        };
        let read = timeout(PATIENCE, read)
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        let fix = "check GITHUB_TOKEN, GITHUB_API_URL and the `name` in [[repo]]";
        health.tried(
            &format!("GitHub {}", repo.name),
            read,
            (ProbeStatus::Failing, fix),
        );
    }
}
