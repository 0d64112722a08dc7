//! A catalog as it stood at an earlier time, for a replay.
//!
//! Operations and profiles end at that time. A catalog keeps no such history of lineage or schemas,
//! so those are today's. It starts without incidents, and writes never leave memory.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, value::to_raw_value};

use super::{Answers, Aspect, Aspects, Catalog, Error, Result, Server, incidents, key_aspect};
use crate::domain::{Activity, Incident, Kind, Summary, Urn};

/// The most operations of a dataset that DataHub gives in one answer.
const OPERATIONS: usize = 1000;

pub struct Past {
    present: Arc<dyn Catalog>,
    known: Mutex<Known>,
}

/// What has been read of the present catalog, so that it is read once, and what has been written.
#[derive(Default)]
struct Known {
    until: Timestamp,
    server: Option<Server>,
    actor: Option<Urn>,
    lists: HashMap<Kind, Vec<Urn>>,
    /// By the names that were asked for.
    aspects: HashMap<String, HashMap<Urn, Option<Aspects>>>,
    producers: Answers<Vec<Urn>>,
    activity: Answers<Activity>,
    incidents: BTreeMap<Urn, Aspect>,
}

impl Past {
    pub fn new(present: Arc<dyn Catalog>) -> Self {
        Self {
            present,
            known: Mutex::default(),
        }
    }

    pub fn move_to(&self, time: Timestamp) {
        self.known().until = time;
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("no panic holds the lock")
    }

    fn incidents(&self) -> Vec<Incident> {
        let known = self.known();
        let decode = |(urn, aspect)| incidents::decode(urn, aspect).ok();
        known.incidents.iter().filter_map(decode).collect()
    }

    /// Fills in when each dataset was last profiled by then, where it has been since.
    async fn date_profiles(&self, answers: &mut Answers<Activity>, until: Timestamp) -> Result<()> {
        let is_later = |(_, answer): &(&Urn, &Result<Activity, String>)| {
            answer
                .as_ref()
                .is_ok_and(|own| own.last_profiled > Some(until))
        };
        let later: Vec<_> = answers
            .iter()
            .filter(is_later)
            .map(|(urn, _)| urn.clone())
            .collect();
        if later.is_empty() {
            return Ok(());
        }
        for (urn, profiles) in self.profiles(&later, 1, None).await? {
            match (answers.get_mut(&urn), profiles) {
                (Some(Ok(activity)), Ok(profiles)) => {
                    activity.last_profiled = profiles.iter().map(|profile| profile.at).max();
                }
                (Some(answer), Err(reason)) => *answer = Err(reason),
                _ => {}
            }
        }
        Ok(())
    }
}

fn unread<T>(urns: &[Urn], known: &HashMap<Urn, T>) -> Vec<Urn> {
    let is_unread = |urn: &&Urn| !known.contains_key(urn);
    urns.iter().filter(is_unread).cloned().collect()
}

fn picked<T: Clone>(urns: &[Urn], known: &HashMap<Urn, T>) -> HashMap<Urn, T> {
    let pick = |urn: &Urn| Some((urn.clone(), known.get(urn)?.clone()));
    urns.iter().filter_map(pick).collect()
}

#[async_trait]
impl Catalog for Past {
    async fn server(&self) -> Result<Server> {
        if let Some(server) = self.known().server.clone() {
            return Ok(server);
        }
        let server = self.present.server().await?;
        Ok(self.known().server.insert(server).clone())
    }

    async fn actor(&self) -> Result<Urn> {
        if let Some(actor) = self.known().actor.clone() {
            return Ok(actor);
        }
        let actor = self.present.actor().await?;
        Ok(self.known().actor.insert(actor).clone())
    }

    async fn list(&self, kind: Kind) -> Result<Vec<Urn>> {
        if let Some(urns) = self.known().lists.get(&kind) {
            return Ok(urns.clone());
        }
        let urns = self.present.list(kind).await?;
        self.known().lists.insert(kind, urns.clone());
        Ok(urns)
    }

    async fn with_property(&self, name: &str) -> Result<Vec<Urn>> {
        self.present.with_property(name).await
    }

    async fn column_history(&self, dataset: &Urn) -> Result<HashMap<String, Timestamp>> {
        self.present.column_history(dataset).await
    }

    async fn aspects(&self, urns: &[Urn], names: &[&str]) -> Result<HashMap<Urn, Aspects>> {
        if urns.first().is_some_and(|urn| urn.kind() == Kind::Incident) {
            let known = self.known();
            let aspects = |urn: &Urn| {
                let aspect = known.incidents.get(urn)?;
                let all = [incidents::ASPECT.to_owned(), key_aspect(urn)].into_iter();
                let wanted = all.filter(|name| names.contains(&&**name));
                Some((
                    urn.clone(),
                    wanted.map(|name| (name, aspect.clone())).collect(),
                ))
            };
            return Ok(urns.iter().filter_map(aspects).collect());
        }
        let key = names.join(" ");
        let new = unread(urns, self.known().aspects.entry(key.clone()).or_default());
        let mut found = HashMap::new();
        if !new.is_empty() {
            found = self.present.aspects(&new, names).await?;
        }
        let mut known = self.known();
        let until = known.until;
        let known = known.aspects.entry(key).or_default();
        known.extend(new.into_iter().map(|urn| (urn.clone(), found.remove(&urn))));
        let as_then = |(urn, aspects): (Urn, Option<Aspects>)| {
            let mut aspects = aspects?;
            for aspect in aspects.values_mut() {
                aspect.observed = aspect.observed.filter(|at| *at <= until);
            }
            Some((urn, aspects))
        };
        Ok(picked(urns, known)
            .into_iter()
            .filter_map(as_then)
            .collect())
    }

    async fn producers(&self, urns: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        let new = unread(urns, &self.known().producers);
        if !new.is_empty() {
            let found = self.present.producers(&new).await?;
            self.known().producers.extend(found);
        }
        Ok(picked(urns, &self.known().producers))
    }

    async fn activity(&self, datasets: &[Urn], operations: usize) -> Result<Answers<Activity>> {
        let new = unread(datasets, &self.known().activity);
        let found = super::activity(&*self.present, &new, OPERATIONS).await?;
        self.known().activity.extend(found);
        let mut answers = picked(datasets, &self.known().activity);
        let until = self.known().until;
        for activity in answers.values_mut().flatten() {
            let own = &mut activity.operations;
            own.retain(|operation| operation.reported_millis <= until.as_millisecond());
            own.truncate(operations);
        }
        self.date_profiles(&mut answers, until).await?;
        Ok(answers)
    }

    async fn profiles(
        &self,
        datasets: &[Urn],
        limit: usize,
        until: Option<Timestamp>,
    ) -> Result<Answers<Vec<Summary>>> {
        let until = until.unwrap_or(Timestamp::MAX).min(self.known().until);
        self.present.profiles(datasets, limit, Some(until)).await
    }

    async fn active_incidents(&self) -> Result<Vec<Urn>> {
        let active = self.incidents().into_iter().filter(|own| own.active);
        Ok(active.map(|incident| incident.urn).collect())
    }

    async fn incidents_on(&self, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
        let incidents = self.incidents();
        let on = |dataset: &Urn| {
            let own = incidents
                .iter()
                .filter(|own| own.entities.contains(dataset));
            (
                dataset.clone(),
                Ok(own.map(|own| own.urn.clone()).collect()),
            )
        };
        Ok(datasets.iter().map(on).collect())
    }

    async fn write(
        &self,
        urn: &Urn,
        aspect: &str,
        value: &Value,
        version: Option<&str>,
    ) -> Result<()> {
        if aspect != incidents::ASPECT {
            return Ok(());
        }
        let incidents = &mut self.known().incidents;
        if incidents.get(urn).map(|own| &*own.version) != version {
            return Err(Error::Conflict);
        }
        let writes: u64 = version.and_then(|text| text.parse().ok()).unwrap_or(0);
        let written = Aspect {
            value: to_raw_value(value).map_err(|error| Error::Rejected(error.to_string()))?,
            version: (writes + 1).to_string(),
            observed: None,
        };
        incidents.insert(urn.clone(), written);
        Ok(())
    }

    async fn set_tag(&self, _: &Urn, _: &Urn, _: bool) -> Result<()> {
        Ok(())
    }
}
