//! The forms' posts. Each runs in a task of its own, so that a closed tab cuts nothing short.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, bail};
use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Redirect},
};
use serde::Deserialize;

use super::frame::{Answer, ErrorPage, href, page_of_fault};
use crate::{
    app::{
        App, accept,
        guardian::review::{self, Decision},
        read_model, silence,
    },
    domain::{Kind, Urn, text, time},
    guardian::proposal::{self, Proposal},
    monitor::CheckName,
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
        let app = app.clone();
        let subject = subject.clone();
        let form = form.clone();
        tokio::spawn(async move { act(&app, &subject, &form).await })
    };
    let entity = match acting.await? {
        Ok(entity) => entity,
        Err(error) => {
            if error.is::<accept::DataChanged>() {
                // So that the page shows what there is to decide about now.
                let _ = recheck(app, subject).await;
            }
            let typed = (!form.reason.is_empty())
                .then(|| format!("The reason that you gave: {}", form.reason));
            let lines = Vec::from_iter([format!("{error:#}")].into_iter().chain(typed));
            return Err(ErrorPage::refused("Nothing was changed", &lines));
        }
    };
    // A recheck would only wait out the outage, and the page says that the last pass failed.
    let is_down = read_model::overview(&app).await?.failure.is_some();
    let done = match is_down
        || recheck(app, subject)
            .await
            .is_some_and(|result| result.is_ok())
    {
        true => form.action.as_str(),
        false => "pending",
    };
    let done = [("done", done), ("about", entity.as_str())];
    let is_root_cause =
        !form.back.is_empty() && form.back.bytes().all(|byte| byte.is_ascii_hexdigit());
    let next = match Urn::new(&*form.back).kind() {
        Kind::Model => href("/model", &[("urn", &form.back), done[0], done[1]]),
        Kind::Dataset => href("/dataset", &[("urn", &form.back), done[0], done[1]]),
        _ if is_root_cause && form.action != "accept" => href(&page_of_fault(&form.back), &done),
        _ => href("/incidents", &done),
    };
    Ok(Redirect::to(&next).into_response())
}

/// Returns `None` if the recheck takes too long to wait for. It then goes on in the background.
async fn recheck(app: Arc<App>, subject: Urn) -> Option<Result<()>> {
    let running = tokio::spawn(async move { read_model::recheck(&app, &subject).await });
    let finished = tokio::time::timeout(WAIT_FOR_RECHECK, running).await;
    finished.ok()?.ok()
}

/// Returns the entity that it acted on.
async fn act(app: &App, subject: &Urn, form: &OnCall) -> Result<Urn> {
    if app.settings.dry_run {
        bail!("this server is in a dry run");
    }
    match form.action.as_str() {
        "accept" => {
            let check = CheckName::new(&form.check);
            Ok(
                accept::accept_shown(app, subject, check, &form.version, ACTOR)
                    .await?
                    .entity,
            )
        }
        "silence" => {
            let length = time::parse_duration(&form.length).map_err(|reason| anyhow!(reason))?;
            let reason = text::shorten(&text::one_line(form.reason.trim()), 300);
            if reason.is_empty() {
                bail!("say why it is silenced, for whoever is on call next");
            }
            Ok(silence::silence_as(app, ACTOR, subject, length, &reason)
                .await?
                .entity)
        }
        "lift" => Ok(silence::lift_as(app, ACTOR, subject).await?.entity),
        other => bail!("{other:?} is not accept, silence or lift"),
    }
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
                .filter(|(key, _)| key == name)
                .map(|(_, value)| value.clone()),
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
            if values("batch").iter().any(|pressed| pressed == name) {
                values("id")
            } else {
                values(name)
            },
        )
    });
    let Some((name, decision, ids)) = asked.find(|(.., ids)| !ids.is_empty()) else {
        return Err(refused("tick at least one proposal"));
    };
    if app.settings.dry_run {
        return Err(refused("this server is in a dry run"));
    }
    let deciding = {
        let app = app.clone();
        tokio::spawn(async move { review::decide(&app, decision, &ids, ACTOR, None).await })
    };
    let reviewed = deciding
        .await?
        .map_err(|error| ErrorPage::refused("That did not go through", &[format!("{error:#}")]))?;
    let is_conflict = |proposal: &Proposal| proposal.state == proposal::State::Conflict;
    if !reviewed.errors.is_empty() || reviewed.proposals.iter().any(is_conflict) {
        return super::review::outcome(&app, decision, reviewed).await;
    }
    Ok(Redirect::to(&href(
        "/proposals",
        &[("show", &values("show").concat()), ("done", name)],
    ))
    .into_response())
}
