//! The timeline of some assets: commits, checks that turned, and what was done about them.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::records::Node;
use crate::{
    app::{App, check_state::Histories},
    domain::{
        Kind, Urn, text,
        time::{DAY, HOUR},
    },
    monitor::{Status, observed::CommitSightings},
};

const COMMIT: &str = "commit ";
const NODES_READ: usize = 100;
/// How many entities' audit trails are read, at a query each.
const TRAILS_READ: usize = 8;

#[derive(Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Event {
    #[schemars(with = "crate::domain::time::TimeText")]
    pub at: Timestamp,
    pub entity: Urn,
    /// What a check turned to. Commits and actions have none.
    pub status: Option<Status>,
    pub label: String,
    pub text: String,
}

/// The history of a dataset, or of a model and what is upstream of it. `None` if it is not watched.
pub async fn history_of(app: &App, urn: &Urn) -> Result<Option<Vec<Event>>> {
    let nodes = match super::model(app, urn).await? {
        Some(model) => model.lineage,
        None => Vec::from_iter(super::asset(app, urn).await?),
    };
    let mut nodes: Vec<_> = nodes.iter().collect();
    nodes.sort_by_key(|node| (node.urn != *urn, node.status() != Status::Failing));
    Ok(Some(history(app, &nodes).await?).filter(|_| !nodes.is_empty()))
}

/// What happened to a node from the start of a fault to its end, with the commits of the day before.
pub async fn history_of_fault(
    app: &App,
    node: &Node,
    since: Timestamp,
    ended: Option<Timestamp>,
) -> Result<Vec<Event>> {
    let mut events = history(app, &[node]).await?;
    events.retain(|event| {
        let lead = if event.label.starts_with(COMMIT) {
            DAY
        } else {
            SignedDuration::ZERO
        };
        // A pass dates its writes a little later than its verdicts.
        event.at >= since - lead && ended.is_none_or(|ended| event.at <= ended + HOUR)
    });
    Ok(events)
}

/// Newest first. Only the first hundred of `nodes` are read, so put those that matter first.
pub async fn history(app: &App, nodes: &[&Node]) -> Result<Vec<Event>> {
    let members: Vec<_> = nodes
        .iter()
        .take(NODES_READ)
        .flat_map(|node| node.members())
        .collect();
    let ids: Vec<_> = members.iter().map(Urn::as_str).collect();
    let histories = app.store.get_many::<Histories>(&ids).await?;
    let sightings = app.store.get_many::<CommitSightings>(&ids).await?;
    let mut events = Vec::new();
    let mut eventful = Vec::new();
    for entity in &members {
        let known = events.len();
        let mut add = |at, status, label, text| {
            events.push(Event {
                at,
                entity: entity.clone(),
                status,
                label,
                text,
            })
        };
        for (at, commit) in sightings
            .get(entity.as_str())
            .into_iter()
            .flat_map(CommitSightings::merged)
        {
            let short: String = commit.id.chars().take(7).collect();
            let place = text::code(&commit.place);
            add(
                at,
                None,
                format!("{COMMIT}{short}"),
                format!("{place} in {} changed it", commit.repository),
            );
        }
        for (check, history) in histories
            .get(entity.as_str())
            .into_iter()
            .flat_map(|stored| &stored.checks)
        {
            let mut last_known = None;
            for turn in &history.changes {
                let verb = match (last_known, turn.status) {
                    (_, Status::Failing) => Some("failed"),
                    (Some(Status::Failing), Status::Ok) => Some("recovered"),
                    (Some(_), Status::Unknown) => Some("became unknown"),
                    _ => None,
                };
                if let Some(verb) = verb {
                    add(
                        turn.at,
                        Some(turn.status),
                        format!("{check} {verb}"),
                        turn.note.clone(),
                    );
                }
                last_known = Some(turn.status)
                    .filter(|status| *status != Status::Unknown)
                    .or(last_known);
            }
        }
        if events.len() > known || entity.kind() == Kind::Model || nodes.len() == 1 {
            eventful.push(entity);
        }
    }
    let entries = if nodes.len() == 1 { 200 } else { 10 };
    for entity in eventful.into_iter().take(TRAILS_READ) {
        for entry in app
            .store
            .audit_trail(Some(entity), None, entries)
            .await?
            .into_iter()
            .rev()
        {
            let at = entry.at;
            let label = entry.actor;
            let text = entry.summary;
            events.push(Event {
                at,
                entity: entity.clone(),
                status: None,
                label,
                text,
            });
        }
    }
    events.sort_by_key(|event| event.at);
    events.dedup_by(|a, b| {
        (a.at, &a.label, &a.text, &a.entity) == (b.at, &b.label, &b.text, &b.entity)
    });
    Ok(events.into_iter().rev().collect())
}
