//! Tells people of incidents, by comparing each with what they were last told.
//!
//! An incident that dataforge neither raised nor remembers was announced before the state was lost,
//! so it is adopted in silence.

use std::{collections::HashMap, mem::discriminant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Audience, Router, outbox};
use crate::{
    app::{App, scan::Assessment},
    catalog::{self, Catalog},
    domain::{Incident, Kind, Urn, text},
    monitor::{
        CheckKey, Severity,
        incident::{Action, Record as Evidence, record_of},
    },
    notify::{Destination, Event, List, Message},
    store::{Batch, Record},
};

const ITEMS_LISTED: usize = 10;

/// What has been said of an open incident, and to whom. By the incident's URN.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Told {
    message: Option<Message>,
    destinations: Vec<Destination>,
}

/// An incident is about to be raised for this check. By the check's fingerprint.
#[derive(Serialize, Deserialize)]
struct Expected {}

impl Record for Told {
    const KIND: &'static str = "incident_notice";
}

impl Record for Expected {
    const KIND: &'static str = "incident_expected";
}

/// Saved before the writes, so that a crash between DataHub and the outbox loses no message.
pub fn expect(actions: &[(CheckKey, Action)], batch: &mut Batch) {
    for (key, _) in actions
        .iter()
        .filter(|(_, action)| matches!(action, Action::Raise(..)))
    {
        batch.put(key.fingerprint(), &Expected {});
    }
}

pub async fn announce(app: &App, catalog: &dyn Catalog, assessment: &Assessment) -> Result<()> {
    let (mut told, expected) = (
        app.store.all::<Told>().await?,
        app.store.all::<Expected>().await?,
    );
    let (ledger, mut batch, mut open) = (assessment.ledger(), Batch::default(), Vec::new());
    for (key, tracked) in ledger
        .entries
        .iter()
        .filter_map(|(key, entry)| Some((key, entry.open()?)))
    {
        let before = told.remove(tracked.incident.urn.as_str());
        let (Some(record), Some(case)) = (&tracked.record, assessment.cases.get(key)) else {
            continue;
        };
        if assessment
            .silences
            .covering(&assessment.estate.lineage, key, case)
            .is_none()
        {
            let asset = |urn| assessment.estate.lineage.asset(urn);
            let entities = if key.entity.kind() == Kind::Platform {
                &case.entities
            } else {
                std::slice::from_ref(&key.entity)
            };
            let audience = Audience {
                entities: entities.iter().map(asset).collect(),
                affected: case.models().map(asset).collect(),
                severity: record.severity,
            };
            open.push((key, &tracked.incident, record, audience, before));
        }
    }
    let lacks_slack = |before: &Option<Told>| {
        before
            .iter()
            .flat_map(|it| &it.destinations)
            .all(|it| !matches!(it, Destination::Slack { .. }))
    };
    let unrouted = open
        .iter()
        .filter(|(.., audience, before)| audience.severity > Severity::Info && lacks_slack(before));
    let unrouted: Vec<_> = unrouted.map(|(.., audience, _)| audience).collect();
    let router = Router::new(app, &unrouted).await?;
    for (key, incident, record, audience, before) in &open {
        let is_expected = expected.contains_key(&key.fingerprint());
        let mut after = before.clone().unwrap_or_default();
        after.tell(
            message(app, incident, record),
            router.destinations(audience),
            before.is_some() || is_expected,
            &mut batch,
        );
        if before.as_ref() != Some(&after) {
            batch.put(&incident.urn, &after);
        }
        if is_expected {
            batch.delete::<Expected>(key.fingerprint());
        }
    }
    close(app, catalog, told, &mut batch).await?;
    app.store.save(batch).await?;
    app.wake_workers();
    Ok(())
}

impl Told {
    /// A service that has been told keeps its destination, so an incident stays one message.
    fn tell(
        &mut self,
        message: Message,
        routed: Vec<Destination>,
        is_news: bool,
        batch: &mut Batch,
    ) {
        if let Some(earlier) = self.message.as_ref().filter(|earlier| **earlier != message) {
            let pages_again = earlier.severity != message.severity
                && message.severity == Severity::Critical.to_string();
            for to in self
                .destinations
                .iter()
                .filter(|to| pages_again || !matches!(to, Destination::Pagerduty { .. }))
            {
                outbox::send(
                    batch,
                    to,
                    &Message {
                        event: Event::Updated,
                        ..message.clone()
                    },
                );
            }
        }
        for to in routed {
            if self
                .destinations
                .iter()
                .all(|known| discriminant(known) != discriminant(&to))
            {
                if is_news {
                    outbox::send(batch, &to, &message);
                }
                self.destinations.push(to);
            }
        }
        self.message = Some(message);
    }
}

/// `told` holds incidents that the pass did not find open. Each is read again, whoever resolved it.
async fn close(
    app: &App,
    catalog: &dyn Catalog,
    told: HashMap<String, Told>,
    batch: &mut Batch,
) -> Result<()> {
    let urns: Vec<_> = told.keys().map(|urn| Urn::new(&**urn)).collect();
    for (urn, answer) in catalog::incidents::read(catalog, &urns).await? {
        let Ok(incident) = answer else { continue };
        if incident.as_ref().is_some_and(|incident| incident.active) {
            continue;
        }
        let Told {
            message: earlier,
            destinations,
        } = &told[urn.as_str()];
        let latest = incident
            .as_ref()
            .and_then(|incident| Some(message(app, incident, &record_of(incident, None)?)));
        if let Some(mut last) = latest.or(earlier.clone()) {
            let note = incident.map_or(
                Some("The incident was deleted in DataHub.".to_owned()),
                |incident| incident.message,
            );
            (last.event, last.paragraphs) = (
                Event::Resolved,
                vec![note.unwrap_or("Resolved in DataHub.".to_owned())],
            );
            destinations
                .iter()
                .for_each(|to| outbox::send(batch, to, &last));
        }
        batch.delete::<Told>(urn);
    }
    Ok(())
}

/// Built from the incident's record, so that it changes only when the incident does.
fn message(app: &App, incident: &Incident, record: &Evidence) -> Message {
    let story = record.evidence.story(&record.key.entity);
    let datahub = &app.settings.datahub;
    let models = record
        .affected_models
        .iter()
        .take(ITEMS_LISTED)
        .map(|model| (model.name().into_owned(), datahub.link(model)));
    let symptoms = record
        .symptoms
        .iter()
        .take(ITEMS_LISTED)
        .map(|symptom| (symptom.title.clone(), None));
    let details = story
        .details
        .iter()
        .take(ITEMS_LISTED)
        .map(|detail| (detail.clone(), None));
    let list = |heading: &str, items: Vec<_>, count| List {
        heading: heading.to_owned(),
        items,
        count,
    };
    Message {
        subject: incident.urn.to_string(),
        event: Event::Raised,
        severity: record.severity.to_string(),
        title: text::one_line(&story.title),
        paragraphs: vec![story.summary, format!("Next step: {}", story.next_step)],
        lists: vec![
            list("Details", details.collect(), story.details.len()),
            list(
                "Affected models",
                models.collect(),
                record.affected_model_count,
            ),
            list("Also explains", symptoms.collect(), record.symptom_count),
        ],
        link: incident
            .entities
            .first()
            .and_then(|entity| datahub.link(entity))
            .map(|page| format!("{page}/Incidents")),
        data: json!({
            "incident": incident.urn,
            "entity": record.key.entity,
            "check": record.key.check,
            "evidence": record.evidence,
            "affected_models": record.affected_models,
            "affected_model_count": record.affected_model_count,
        }),
        slack_blocks: None,
    }
}
