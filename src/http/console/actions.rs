//! The forms' posts. Each runs in a task of its own, so that a closed tab cuts nothing short.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::frame::{Answer, ErrorPage, href};
use crate::{
    app::{
        App, accept,
        guardian::review::{self, Decision},
        read_model, silence,
    },
    domain::{Kind, Urn, text, time},
    guardian::proposal,
    monitor::CheckName,
    store::{AuditEntry, AuditKind},
};

/// Everyone shares one token, so the trail can name no person.
const ACTOR: &str = "console";
const WAIT_FOR_RECHECK: Duration = Duration::from_secs(8);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct OnCall {
    action: String,
    subject: String,
    check: String,
    version: String,
    length: String,
    reason: String,
    back: String,
}

pub async fn on_call(State(app): State<Arc<App>>, Form(form): Form<OnCall>) -> Answer {
    let refused = |reason: String| ErrorPage::refused("Nothing was changed", &[reason]);
    let subject: Urn = form.subject.parse().map_err(refused)?;
    let acting = {
        let (app, subject, form) = (app.clone(), subject.clone(), form.clone());
        tokio::spawn(async move { act(&app, &subject, &form).await })
    };
    if let Err(error) = acting.await? {
        if error.is::<accept::DataChanged>() {
            // So that the page shows what there is to decide about now.
            let _ = recheck(app, subject).await;
        }
        return Err(refused(format!("{error:#}")));
    }
    let done = match recheck(app, subject).await {
        Some(Ok(())) => form.action.as_str(),
        Some(Err(error)) => {
            return Err(ErrorPage::refused(
                "Done, but the recheck failed",
                &[format!("{error:#}")],
            ));
        }
        None => "pending",
    };
    let is_root_cause =
        !form.back.is_empty() && form.back.bytes().all(|byte| byte.is_ascii_hexdigit());
    let next = match Urn::new(&*form.back).kind() {
        Kind::Model => href("/model", &[("urn", &form.back), ("done", done)]),
        Kind::Dataset => href("/dataset", &[("urn", &form.back), ("done", done)]),
        _ if is_root_cause && form.action != "accept" => {
            href(&format!("/incidents/{}", form.back), &[("done", done)])
        }
        _ => href("/incidents", &[("done", done)]),
    };
    Ok(Redirect::to(&next).into_response())
}

/// Returns `None` if the recheck takes too long to wait for. It then goes on in the background.
async fn recheck(app: Arc<App>, subject: Urn) -> Option<Result<()>> {
    let running = tokio::spawn(async move { read_model::recheck(&app, &subject).await });
    let finished = tokio::time::timeout(WAIT_FOR_RECHECK, running).await;
    finished.ok()?.ok()
}

async fn act(app: &App, subject: &Urn, form: &OnCall) -> Result<()> {
    if app.settings.dry_run {
        bail!("this server is in a dry run");
    }
    let (entity, summary) = match form.action.as_str() {
        "accept" => {
            let check = CheckName::new(&form.check);
            accept::accept_shown(app, subject, check, &form.version, ACTOR).await?;
            return Ok(());
        }
        "silence" => {
            let length = time::parse_duration(&form.length).map_err(|reason| anyhow!(reason))?;
            let reason = text::shorten(&text::one_line(form.reason.trim()), 300);
            if reason.is_empty() {
                bail!("say why it is silenced, for whoever is on call next");
            }
            let done = silence::silence(app, subject, length, &reason).await?;
            (
                done.entity,
                format!("Silenced until {}: {reason}", time::instant(done.until)),
            )
        }
        "lift" => (
            silence::lift(app, subject).await?.entity,
            "Lifted its silence".to_owned(),
        ),
        other => bail!("{other:?} is not accept, silence or lift"),
    };
    app.store
        .audit(&[AuditEntry::new(
            app.now(),
            AuditKind::Decision,
            ACTOR,
            Some(&entity),
            summary,
        )])
        .await?;
    Ok(())
}

/// A button on one proposal is named for its decision, and has the id as its value. The batch's
/// buttons are named `batch`, and act on each ticked `id`.
pub async fn decide(
    State(app): State<Arc<App>>,
    Form(fields): Form<Vec<(String, String)>>,
) -> Answer {
    let refused = |reason: &str| ErrorPage::refused("Nothing was changed", &[reason.to_owned()]);
    let values = |name: &str| {
        Vec::from_iter(
            fields
                .iter()
                .filter(|it| it.0 == name)
                .map(|it| it.1.clone()),
        )
    };
    let decisions = [
        ("approve", Decision::Approve),
        ("reject", Decision::Reject),
        ("undo", Decision::Undo),
    ];
    let mut asked = decisions.into_iter().map(|(name, decision)| {
        (
            name,
            decision,
            if values("batch").iter().any(|it| it == name) {
                values("id")
            } else {
                values(name)
            },
        )
    });
    let Some((name, decision, ids)) = asked.find(|it| !it.2.is_empty()) else {
        return Err(refused("tick at least one proposal"));
    };
    if app.settings.dry_run {
        return Err(refused("this server is in a dry run"));
    }
    let decided =
        tokio::spawn(async move { review::decide(&app, decision, &ids, ACTOR, None).await })
            .await?;
    let mut reviewed = decided
        .map_err(|error| ErrorPage::refused("That did not go through", &[format!("{error:#}")]))?;
    let conflicts = reviewed
        .proposals
        .iter()
        .filter(|it| it.state == proposal::State::Conflict);
    reviewed.errors.extend(conflicts.map(|it| {
        format!(
            "{}: {}",
            it.correction.summary(),
            it.note.as_deref().unwrap_or_default()
        )
    }));
    if !reviewed.errors.is_empty() {
        return Err(ErrorPage::refused(
            "Not everything was done",
            &reviewed.errors,
        ));
    }
    Ok(Redirect::to(&href(
        "/proposals",
        &[("show", &values("show").concat()), ("done", name)],
    ))
    .into_response())
}
