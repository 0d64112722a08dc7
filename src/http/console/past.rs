//! The list of the root causes that have ended, and the page of each.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    charts::{self, Drawings, Panel},
    detail::node_of,
    frame::{Answer, Asked, ErrorPage, Frame, Pager, render},
};
use crate::{
    app::{
        App,
        read_model::{self, Event, PastIncident, RootCause},
    },
    domain::Urn,
    monitor::plugin::Chart,
};

#[derive(Template)]
#[template(path = "console/past_incidents.html")]
struct PastIncidents<'a> {
    frame: Frame,
    incidents: Vec<&'a PastIncident>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "console/past_incident.html")]
struct PastIncidentPage<'a> {
    frame: Frame,
    past: &'a PastIncident,
    fault: &'a RootCause,
    /// The same check has failed again since.
    is_back: bool,
    panels: Vec<Panel>,
    events: Vec<Event>,
}

pub async fn list(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let all = read_model::past_incidents(&app).await?;
    let page = asked.paging().of(&all.0, |past| past);
    render(&PastIncidents {
        frame: Frame::new(&app, "/incidents", "Resolved incidents", &asked).await?,
        pager: asked.pager("/incidents/resolved", &page),
        incidents: page.items,
    })
}

pub async fn page(app: &Arc<App>, id: &str, asked: &Asked) -> Answer {
    let all = read_model::past_incidents(app).await?;
    let Some(past) = all.find(id) else {
        return Err(ErrorPage::missing(
            "That incident is not known",
            "Only the last 500 that ended are kept. The audit trail may say when it did.",
        ));
    };
    let cause = &past.cause;
    let node = node_of(app, &cause.key.entity).await?;
    let mut drawings = Drawings::load(app, &node).await?;
    // Of the present drawings, only those over time still show the fault.
    (drawings.all).retain(|(check, chart)| {
        *check == cause.key.check && !matches!(chart, Chart::Histogram(_))
    });
    let columns = (past.columns.iter()).map(|column| charts::distribution(app, column, false));
    let columns = columns.map(|chart| crate::chart::Chart {
        legend: vec![("was", "Reference"), ("now", "When it began")],
        ..chart
    });
    let panel = Panel::new(&node.urn, columns.collect()).or(drawings.panel(app, true));
    render(&PastIncidentPage {
        frame: Frame::new(app, "/incidents", &cause.title, asked).await?,
        panels: Vec::from_iter(panel),
        events: read_model::history_of_fault(app, &node, cause.since, Some(past.ended)).await?,
        is_back: read_model::incident(app, &cause.id).await?.is_some(),
        fault: cause,
        past,
    })
}

/// The address of an ended incident. It uses the incident's URN if there is one, since the root
/// cause's id is reused when the check fails again.
pub fn page_of_past(past: &PastIncident) -> String {
    let id = (past.cause.incident.as_ref()).map_or(&*past.cause.id, Urn::as_str);
    format!("/incidents/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))
}
