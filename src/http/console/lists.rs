//! The overview, and the lists of models and incidents.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};

use super::frame::{Answer, Asked, Frame, Pager, Tab, render};
use crate::{
    app::{
        App,
        guardian::review,
        read_model::{self, IncidentQuery, ModelQuery, ModelSummary, Paging, RootCause},
        silence::{Silence, Silences},
    },
    docs::Verdict,
    guardian::proposal,
    monitor::Status,
};

#[derive(Template)]
#[template(path = "console/overview.html")]
struct Overview {
    frame: Frame,
    headline: String,
    mood: Status,
    faults: Vec<RootCause>,
    models: Vec<ModelSummary>,
    /// `None` while no document is watched.
    stale_docs: Option<usize>,
    held_proposals: usize,
}

#[derive(Template)]
#[template(path = "console/models.html")]
struct Models {
    frame: Frame,
    asked: Asked,
    tabs: Vec<Tab>,
    models: Vec<ModelSummary>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "console/incidents.html")]
struct Incidents {
    frame: Frame,
    asked: Asked,
    tabs: Vec<Tab>,
    faults: Vec<RootCause>,
    silences: Vec<Silence>,
    pager: Pager,
}

pub async fn overview(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let frame = Frame::new(&app, "/", "Overview", &asked).await?;
    let counts = frame.overview.models;
    let docs = read_model::docs(&app).await?;
    let all = frame.count(&counts.total, "model");
    let (mood, headline) = match counts {
        _ if frame.overview.last_good_pass.is_none() => {
            (Status::Unknown, "Nothing has been checked yet".to_owned())
        }
        _ if counts.total == 0 => (Status::Unknown, "No model is being watched".to_owned()),
        _ if counts.failing > 0 => (
            Status::Failing,
            format!("{} of {all} at risk", frame.number(&counts.failing)),
        ),
        _ if counts.unknown > 0 => (
            Status::Unknown,
            format!(
                "{} of {all} could not be checked",
                frame.number(&counts.unknown)
            ),
        ),
        _ if frame.overview.failure.is_some() => {
            (Status::Unknown, "The last pass failed".to_owned())
        }
        _ => (Status::Ok, format!("No fault found in {all}")),
    };
    let first = |limit| Paging { offset: 0, limit };
    render(&Overview {
        frame,
        headline,
        mood,
        faults: read_model::incidents(&app, &IncidentQuery::default(), first(6))
            .await?
            .items,
        models: read_model::models(&app, &ModelQuery::default(), first(10))
            .await?
            .items,
        stale_docs: (!docs.docs.is_empty()).then(|| docs.count(Verdict::Stale)),
        held_proposals: review::list(&app).await?.count(proposal::State::Held),
    })
}

pub async fn models(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let frame = Frame::new(&app, "/models", "Models", &asked).await?;
    let status = [Status::Failing, Status::Unknown, Status::Ok]
        .into_iter()
        .find(|status| status.to_string() == asked.show);
    let filter = ModelQuery {
        search: asked.q.clone(),
        status,
        fault: None,
    };
    let page = read_model::models(&app, &filter, asked.paging()).await?;
    let counts = frame.overview.models;
    let tabs = [
        ("", "All", counts.total),
        ("failing", "Failing", counts.failing),
        ("unknown", "Unknown", counts.unknown),
        ("ok", "Ok", counts.ok),
    ];
    let tabs = tabs.map(|(show, label, count)| {
        asked.tab("/models", show, label, asked.q.is_empty().then_some(count))
    });
    render(&Models {
        frame,
        tabs: tabs.into(),
        pager: asked.pager("/models", &page),
        models: page.items,
        asked,
    })
}

pub async fn incidents(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let check = app.checks.get(&asked.show).map(|check| check.name.clone());
    let filter = IncidentQuery {
        search: asked.q.clone(),
        check,
        ..IncidentQuery::default()
    };
    let page = read_model::incidents(&app, &filter, asked.paging()).await?;
    let of_checks = app
        .checks
        .iter()
        .map(|check| (check.name.as_str(), check.name.capitalized()));
    let tabs = [("", "All".to_owned())].into_iter().chain(of_checks);
    render(&Incidents {
        frame: Frame::new(&app, "/incidents", "Incidents", &asked).await?,
        tabs: tabs
            .map(|(show, label)| asked.tab("/incidents", show, &label, None))
            .collect(),
        pager: asked.pager("/incidents", &page),
        faults: page.items,
        silences: Silences::load(&app).await?.sorted(),
        asked,
    })
}
