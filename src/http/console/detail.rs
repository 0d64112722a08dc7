//! The pages of one model, one dataset and one root cause.

use std::sync::Arc;

use anyhow::Result;
use askama::Template;
use axum::extract::{Path, Query, State};

use super::{
    charts::{Drawings, Panel},
    drift_map,
    frame::{Answer, Asked, ErrorPage, Frame, Pager, href, page_of_fault, render},
    graph::Graph,
    past,
    performance::Performance,
};
use crate::{
    app::{
        App,
        read_model::{self, Event, ModelQuery, ModelSummary, Node, RootCause},
        silence::{Silence, Silences},
    },
    chart::Chart,
    domain::Urn,
    monitor::Status,
};

const FAULTS_SHOWN: usize = 20;
const DATASETS_LISTED: usize = 100;
/// How many datasets are loaded to fill the panels. Each takes several queries, and some have
/// nothing to draw.
const DATASETS_CHARTED: usize = 6;
const PANELS_SHOWN: usize = 3;

#[derive(Template)]
#[template(path = "console/model.html")]
struct ModelPage {
    frame: Frame,
    model: ModelSummary,
    is_stale: bool,
    faults: Vec<RootCause>,
    performance: Option<Performance>,
    graph: Graph,
    nodes: Vec<Node>,
    unlisted: usize,
    /// Of its serving log.
    drift_map: Option<Chart>,
    panels: Vec<Panel>,
    events: Vec<Event>,
    silences: Vec<Silence>,
    on_call: OnCall,
}

#[derive(Template)]
#[template(path = "console/dataset.html")]
struct DatasetPage {
    frame: Frame,
    node: Node,
    is_stale: bool,
    drift_map: Option<Chart>,
    panels: Vec<Panel>,
    events: Vec<Event>,
    silences: Vec<Silence>,
    on_call: OnCall,
    trail: String,
}

#[derive(Template)]
#[template(path = "console/incident.html")]
struct IncidentPage {
    frame: Frame,
    fault: RootCause,
    models: Vec<ModelSummary>,
    pager: Pager,
    performance: Option<Performance>,
    panels: Vec<Panel>,
    events: Vec<Event>,
    silences: Vec<Silence>,
    on_call: OnCall,
}

/// The forms that accept and silence.
#[derive(Template)]
#[template(path = "console/on_call.html")]
struct OnCall {
    subject: Urn,
    /// The fault that is shown, if it can be accepted.
    acceptable: Option<RootCause>,
    /// The model or dataset, or the id of the root cause, whose page the form is on.
    back: String,
}

impl OnCall {
    fn of_entity(urn: &Urn) -> Self {
        Self {
            subject: urn.clone(),
            acceptable: None,
            back: urn.to_string(),
        }
    }

    fn of_fault(fault: &RootCause, back: &str) -> Self {
        Self {
            subject: fault.incident.as_ref().unwrap_or(&fault.key.entity).clone(),
            acceptable: fault.version.as_ref().map(|_| fault.clone()),
            back: back.to_owned(),
        }
    }
}

impl ModelPage {
    fn forms_of(&self, fault: &RootCause) -> OnCall {
        OnCall::of_fault(fault, self.model.urn.as_str())
    }
}

pub async fn model(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let urn = Urn::new(asked.urn.trim());
    let Some(detail) = read_model::model(&app, &urn).await? else {
        let why = "No pass has seen it. It may be new, deleted, deprecated or left out by the selectors in `[watch]`.";
        return Err(ErrorPage::missing("That model is not watched", why));
    };
    let graph = Graph::new(
        &detail.lineage,
        &detail.summary.name,
        detail.summary.status,
        detail.is_stale,
    );
    let mut nodes: Vec<_> = detail.lineage.iter().collect();
    nodes.sort_by_key(|node| (node.urn != urn, node.status() != Status::Failing));
    let events = read_model::history(&app, &nodes).await?;
    nodes.retain(|node| !node.checks.is_empty());
    let drawings = drawings(&app, &nodes).await?;
    let past = read_model::past_incidents(&app).await?;
    let open = (detail.incidents.iter()).map(|cause| (cause, page_of_fault(&cause.id)));
    let incidents: Vec<_> = open
        .chain(
            past.reaching(&urn)
                .map(|past| (&past.cause, past::page_of_past(past))),
        )
        .collect();
    let own = drawings.first().filter(|first| first.node.urn == urn);
    let panels = (drawings.iter()).filter_map(|drawings| drawings.panel(&app, nodes.len() == 1));
    render(&ModelPage {
        frame: Frame::new(&app, "/models", &detail.summary.name, &asked).await?,
        is_stale: detail.is_stale,
        graph,
        performance: own.and_then(|own| Performance::of(own, &incidents, detail.is_stale)),
        drift_map: own.and_then(drift_map::map),
        panels: panels.take(PANELS_SHOWN).collect(),
        events,
        unlisted: nodes.len().saturating_sub(DATASETS_LISTED),
        nodes: nodes.into_iter().take(DATASETS_LISTED).cloned().collect(),
        silences: silences(&app, |entity| {
            *entity == urn
                || detail
                    .incidents
                    .iter()
                    .any(|fault| fault.key.entity == *entity)
        })
        .await?,
        faults: detail.incidents.into_iter().take(FAULTS_SHOWN).collect(),
        on_call: OnCall::of_entity(&urn),
        model: detail.summary,
    })
}

pub async fn dataset(State(app): State<Arc<App>>, Query(asked): Query<Asked>) -> Answer {
    let urn = Urn::new(asked.urn.trim());
    let Some(node) = read_model::asset(&app, &urn).await? else {
        let why = "No watched model reaches it, or it is checked under the name of a sibling.";
        return Err(ErrorPage::missing("That dataset is not watched", why));
    };
    let frame = Frame::new(&app, "", &urn.name(), &asked).await?;
    let drawings = Drawings::load(&app, &node).await?;
    render(&DatasetPage {
        is_stale: frame.overview.is_out_of_date(),
        frame,
        drift_map: drift_map::map(&drawings),
        panels: Vec::from_iter(drawings.panel(&app, true)),
        events: read_model::history(&app, &[&node]).await?,
        silences: silences(&app, |entity| *entity == urn).await?,
        on_call: OnCall::of_entity(&urn),
        trail: href("/audit", &[("urn", urn.as_str())]),
        node,
    })
}

pub async fn incident(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    Query(asked): Query<Asked>,
) -> Answer {
    let Some(fault) = read_model::incident(&app, &id).await? else {
        return past::page(&app, &id, &asked).await;
    };
    let filter = ModelQuery {
        fault: Some(fault.id.clone()),
        ..ModelQuery::default()
    };
    let page = read_model::models(&app, &filter, asked.paging()).await?;
    let entity = &fault.key.entity;
    let node = node_of(&app, entity).await?;
    let mut drawings = Drawings::load(&app, &node).await?;
    let frame = Frame::new(&app, "/incidents", &fault.title, &asked).await?;
    let is_stale = frame.overview.is_out_of_date();
    let performance = Performance::of(&drawings, &[(&fault, page_of_fault(&fault.id))], is_stale);
    if drawings
        .all
        .iter()
        .any(|(check, _)| *check == fault.key.check)
    {
        drawings.all.retain(|(check, _)| *check == fault.key.check);
    }
    render(&IncidentPage {
        frame,
        pager: asked.pager(&page_of_fault(&fault.id), &page),
        models: page.items,
        performance,
        panels: Vec::from_iter(drawings.panel(&app, true)),
        events: read_model::history_of_fault(&app, &node, fault.since, None).await?,
        silences: silences(&app, |silenced| {
            silenced == entity || Some(silenced) == entity.platform().as_ref()
        })
        .await?,
        on_call: OnCall::of_fault(&fault, &fault.id),
        fault,
    })
}

/// A platform has no node, and nor has what no model reaches any more.
pub async fn node_of(app: &App, entity: &Urn) -> Result<Node> {
    Ok(read_model::asset(app, entity)
        .await?
        .unwrap_or_else(|| Node {
            urn: entity.clone(),
            siblings: Vec::new(),
            parents: Vec::new(),
            checks: Vec::new(),
        }))
}

async fn drawings<'a>(app: &App, nodes: &[&'a Node]) -> Result<Vec<Drawings<'a>>> {
    let mut all = Vec::new();
    for node in nodes.iter().take(DATASETS_CHARTED) {
        all.push(Drawings::load(app, node).await?);
    }
    Ok(all)
}

async fn silences(app: &App, is_wanted: impl Fn(&Urn) -> bool) -> Result<Vec<Silence>> {
    Ok(Silences::load(app)
        .await?
        .sorted()
        .into_iter()
        .filter(|silence| is_wanted(&silence.entity))
        .collect())
}
