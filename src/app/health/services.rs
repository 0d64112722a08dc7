//! Tries the language models, Slack and GitHub. It sends nothing that would alert a person.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::{Health, PATIENCE, ProbeStatus};
use crate::{
    app::App,
    config::{GuardianSettings, Provider},
    domain::text,
    github::GitHub,
    llm::{Llm, Question},
};

pub async fn probe(app: &App, health: &mut Health) -> Result<()> {
    for provider in &app.settings.llm.providers {
        let name = format!("LLM {}", provider.kind.name());
        let fix = "check its key, URL and model; until then the rule text is used";
        health.tried(
            &name,
            language_model(provider, app.settings.llm.deadline).await,
            (ProbeStatus::Failing, fix),
        );
    }
    notifications(app, health).await?;
    webhooks(&app.settings.guardian, health).await;
    Ok(())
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
