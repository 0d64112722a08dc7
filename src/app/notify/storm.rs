//! When many incidents open at once, each destination gets one summary in place of a message for
//! each. The summary is kept up to date, and ends with the last of its incidents.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use serde_json::json;

use super::{
    outbox,
    told::{STORM_PREFIX, Storm, StormIncident},
};
use crate::{
    app::App,
    domain::text::count,
    monitor::Severity,
    notify::{Destination, Event, List, Message},
    store::Batch,
};

/// More new incidents than this for one destination in one pass are a storm.
pub const STORM_SIZE: usize = 10;
const INCIDENTS_LISTED: usize = 10;
/// PagerDuty logs each further event of an alert without paging again, so a storm's alert gets an
/// entry for each incident. Past this many, that would take too much of its 120 events a minute.
const MOST_LOGGED: usize = 32;

pub struct Storms {
    storms: HashMap<String, Storm>,
    /// The storm that each destination knows an open incident from.
    by_incident: HashMap<(Destination, String), String>,
    /// The storms that have changed, each with its summary from before.
    changed: BTreeMap<String, Message>,
}

impl Storms {
    pub async fn load(app: &App) -> Result<Self> {
        let storms = app.store.all::<Storm>().await?;
        let mut by_incident = HashMap::new();
        for (id, storm) in &storms {
            let open = storm.incidents.values().filter(|member| member.open);
            by_incident.extend(
                open.map(|member| ((storm.to.clone(), member.incident.clone()), id.clone())),
            );
        }
        Ok(Self {
            storms,
            by_incident,
            changed: BTreeMap::new(),
        })
    }

    pub fn begin(&mut self, to: Destination, messages: &[Message], batch: &mut Batch) {
        let id = format!("{STORM_PREFIX}{:016x}", rand::random::<u64>());
        let incidents = messages
            .iter()
            .map(|message| (message.subject.clone(), member(message)));
        let storm = Storm {
            to,
            incidents: incidents.collect(),
        };
        let summary = summary(&id, &storm, Event::Raised);
        if storm.to.pages() && messages.len() <= MOST_LOGGED {
            for message in messages {
                let paragraphs = [
                    std::slice::from_ref(&message.title),
                    &message.paragraphs[..],
                ]
                .concat();
                outbox::send(
                    batch,
                    &storm.to,
                    &Message {
                        paragraphs,
                        link: message.link.clone(),
                        ..summary.clone()
                    },
                );
            }
        } else {
            outbox::send(batch, &storm.to, &summary);
        }
        batch.put(&id, &storm);
    }

    /// Takes news of an incident, and returns whether `to` knows that incident from a storm.
    pub fn update(&mut self, to: &Destination, message: &Message) -> bool {
        let id = self.by_incident.get(&(to.clone(), message.subject.clone()));
        let Some((id, storm)) = id.and_then(|id| Some((id, self.storms.get_mut(id)?))) else {
            return false;
        };
        self.changed
            .entry(id.clone())
            .or_insert_with(|| summary(id, storm, Event::Updated));
        storm
            .incidents
            .insert(message.subject.clone(), member(message));
        true
    }

    pub fn send_updates(self, batch: &mut Batch) {
        for (id, before) in self.changed {
            let storm = &self.storms[&id];
            if storm.incidents.values().any(|member| member.open) {
                let after = summary(&id, storm, Event::Updated);
                if after != before && (!storm.to.pages() || after.is_worse_than(&before)) {
                    outbox::send(batch, &storm.to, &after);
                }
                batch.put(&id, storm);
            } else {
                outbox::send(batch, &storm.to, &summary(&id, storm, Event::Resolved));
                batch.delete::<Storm>(&id);
            }
        }
    }
}

fn member(message: &Message) -> StormIncident {
    StormIncident {
        incident: message.subject.clone(),
        entity: message.data["entity"].clone(),
        check: message.data["check"].clone(),
        title: message.title.clone(),
        severity: message.severity.clone(),
        link: message.link.clone(),
        open: message.event != Event::Resolved,
    }
}

fn summary(id: &str, storm: &Storm, event: Event) -> Message {
    let critical = Severity::Critical.to_string();
    let all: Vec<_> = storm.incidents.values().collect();
    let mut open: Vec<_> = all.iter().filter(|member| member.open).collect();
    open.sort_by_key(|member| member.severity != critical);
    let progress = match open.len() {
        0 => "All of them are resolved.".to_owned(),
        1 => "One of them is open. `dataforge incidents` lists it.".to_owned(),
        left => format!(
            "{left} of them are open. That many often share a cause, such as a scheduler or a warehouse that is down. `dataforge incidents` lists them."
        ),
    };
    let items = open
        .iter()
        .take(INCIDENTS_LISTED)
        .map(|member| (member.title.clone(), member.link.clone()));
    Message {
        subject: id.to_owned(),
        event,
        severity: open
            .first()
            .map_or(Severity::Warn.to_string(), |worst| worst.severity.clone()),
        title: format!("{} opened at once", count(all.len(), "incident")),
        paragraphs: vec![progress],
        lists: vec![List {
            heading: "Open incidents".to_owned(),
            items: items.collect(),
            count: open.len(),
        }],
        link: None,
        data: json!({"incidents": all}),
        slack_blocks: None,
    }
}
