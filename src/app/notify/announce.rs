//! Tells people of incidents, by comparing each with what they were last told.
//!
//! An incident that this state neither expected nor remembers was announced already: before the
//! state was lost, or by another process with the same destinations. It is adopted in silence.

use std::{
    collections::{BTreeMap, HashMap},
    mem::discriminant,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    message::incident_message,
    outbox,
    routing::{Audience, Router},
    storm::{STORM_SIZE, Storms},
    told::Told,
};
use crate::{
    app::{App, scan::Assessment},
    catalog::{self, Catalog},
    domain::Urn,
    monitor::{CheckKey, Severity, incident::ParsedBlock},
    notify::{Destination, Event, Message},
    store::{Batch, Record, Store},
};

/// This process is about to raise or take up an incident for this check. By the check's fingerprint.
#[derive(Serialize, Deserialize)]
struct Expected {}

impl Record for Expected {
    const KIND: &'static str = "incident_expected";
}

/// Saved before the write, so that a crash between DataHub and the outbox loses no message.
pub fn expect(key: &CheckKey, batch: &mut Batch) {
    batch.put(key.fingerprint(), &Expected {});
}

/// Rewrites every notice, which replaces any routing key or webhook URL in an old record with its
/// digest.
pub async fn drop_stored_secrets(store: &Store, batch: &mut Batch) -> Result<()> {
    store
        .all::<Told>()
        .await?
        .iter()
        .for_each(|(incident, told)| batch.put(incident, told));
    Ok(())
}

pub async fn announce(app: &App, catalog: &dyn Catalog, assessment: &Assessment) -> Result<()> {
    let mut told = app.store.all::<Told>().await?;
    let expected = app.store.all::<Expected>().await?;
    let lineage = &assessment.scope.lineage;
    let mut open = Vec::new();
    for (key, tracked) in assessment.index().all_open() {
        let before = told.remove(tracked.incident.urn.as_str());
        let (Some(block), Some(alert)) = (&tracked.block, assessment.alerts.get(key)) else {
            continue;
        };
        if assessment.silence_of(key, alert).is_none() {
            let audience = Audience {
                entities: tracked
                    .subjects(key)
                    .map(|entity| lineage.asset(entity))
                    .collect(),
                affected: alert.models().map(|model| lineage.asset(model)).collect(),
                severity: block.severity,
            };
            open.push((
                key,
                incident_message(app, &tracked.incident, block),
                audience,
                before,
            ));
        }
    }
    let unrouted = open.iter().filter(|(.., audience, before)| {
        let mut destinations = before.iter().flat_map(|told| &told.destinations);
        audience.severity > Severity::Info
            && !destinations.any(|to| matches!(to, Destination::Slack { .. }))
    });
    let router = Router::new(
        app,
        &Vec::from_iter(unrouted.map(|(.., audience, _)| audience)),
    )
    .await?;

    let mut news = News {
        batch: Batch::default(),
        storms: Storms::load(app).await?,
        first: BTreeMap::new(),
    };
    let mut changed = HashMap::new();
    for (key, message, audience, before) in open {
        let is_expected = expected.contains_key(&key.fingerprint());
        if is_expected {
            news.batch.delete::<Expected>(key.fingerprint());
        }
        let subject = message.subject.clone();
        let mut after = before.clone().unwrap_or_default();
        news.tell(
            &mut after,
            message,
            router.destinations(&audience),
            before.is_some() || is_expected,
        );
        changed.extend((before.as_ref() != Some(&after)).then_some((subject, after)));
    }
    changed
        .iter()
        .for_each(|(incident, told)| news.batch.put(incident, told));
    news.close(app, catalog, told).await?;
    app.store.save(news.finish()).await?;
    app.wake_workers();
    Ok(())
}

/// The messages of one pass.
struct News {
    batch: Batch,
    storms: Storms,
    /// The incidents that each destination has yet to hear of.
    first: BTreeMap<Destination, Vec<Message>>,
}

impl News {
    /// A service that has been told keeps its destination, so an incident stays one message.
    fn tell(&mut self, told: &mut Told, message: Message, routed: Vec<Destination>, is_news: bool) {
        if let Some(earlier) = told.message.as_ref().filter(|earlier| **earlier != message) {
            let update = Message {
                event: Event::Updated,
                ..message.clone()
            };
            for to in &told.destinations {
                if !self.storms.update(to, &update)
                    && (!to.pages() || update.is_worse_than(earlier))
                {
                    outbox::send(&mut self.batch, to, &update);
                }
            }
        }
        for to in routed {
            if told
                .destinations
                .iter()
                .all(|known| discriminant(known) != discriminant(&to))
            {
                if is_news {
                    self.first
                        .entry(to.clone())
                        .or_default()
                        .push(message.clone());
                }
                told.destinations.push(to);
            }
        }
        told.message = Some(message);
    }

    /// `told` holds incidents that the pass did not find open. Each is read again, whoever resolved it.
    async fn close(
        &mut self,
        app: &App,
        catalog: &dyn Catalog,
        told: HashMap<String, Told>,
    ) -> Result<()> {
        let urns: Vec<_> = told.keys().map(|urn| Urn::new(&**urn)).collect();
        for (urn, answer) in catalog::incidents::read(catalog, &urns).await? {
            let incident = match answer {
                Ok(incident) if incident.as_ref().is_none_or(|incident| !incident.active) => {
                    incident
                }
                _ => continue,
            };
            let Told {
                message: earlier,
                destinations,
            } = &told[urn.as_str()];
            let latest = incident.as_ref().and_then(|incident| {
                Some(incident_message(
                    app,
                    incident,
                    &ParsedBlock::read(&incident.description).found()?,
                ))
            });
            let note = match incident {
                Some(incident) => incident
                    .message
                    .unwrap_or("Resolved in DataHub.".to_owned()),
                None => "The incident was deleted in DataHub.".to_owned(),
            };
            if let Some(last) = latest.or(earlier.clone()) {
                let last = Message {
                    event: Event::Resolved,
                    paragraphs: vec![note],
                    ..last
                };
                for to in destinations
                    .iter()
                    .filter(|to| !self.storms.update(to, &last))
                {
                    outbox::send(&mut self.batch, to, &last);
                }
            }
            self.batch.delete::<Told>(urn);
        }
        Ok(())
    }

    fn finish(mut self) -> Batch {
        for (to, messages) in self.first {
            if messages.len() > STORM_SIZE {
                self.storms.begin(to, &messages, &mut self.batch);
            } else {
                messages
                    .iter()
                    .for_each(|message| outbox::send(&mut self.batch, &to, message));
            }
        }
        self.storms.send_updates(&mut self.batch);
        self.batch
    }
}
