//! Finds our incidents: by their numbered URNs, since every search lags.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    app::App,
    catalog::{self, Catalog, incidents},
    domain::{Kind, Urn},
    monitor::{
        CheckKey,
        incident::{CheckIncidents, IncidentIndex, StoredIncident, episode_urn},
    },
    store::{Batch, Record},
};

const WIDEST_PROBE: u32 = 64;
/// How far back a state that has fallen behind catches up on acceptances.
const MOST_EPISODES_REREAD: u32 = 64;

/// By the check's fingerprint.
#[derive(Serialize, Deserialize)]
pub struct StoredCheck {
    pub key: CheckKey,
    #[serde(rename = "memo")]
    pub incident: StoredIncident,
}

impl Record for StoredCheck {
    const KIND: &'static str = "incident";
}

#[derive(Default)]
pub struct IncidentStore {
    pub index: IncidentIndex,
    /// Why the list of active incidents may be incomplete.
    pub unlisted: Option<String>,
    saved: HashMap<CheckKey, StoredIncident>,
    looked_up: BTreeSet<CheckKey>,
    searched: BTreeSet<Urn>,
}

/// URNs to read, each with the check that it stands for, where that is known beforehand.
type Wanted = BTreeMap<Urn, Option<CheckKey>>;

impl IncidentStore {
    /// Reads every incident that is active, or that the state knows not to be over.
    pub async fn open(app: &App, catalog: &dyn Catalog) -> Result<Self> {
        let mut store = Self::default();
        store.index.watcher = app.watcher().clone();
        let mut wanted = Wanted::new();
        match catalog.active_incidents().await {
            Ok(active) => wanted.extend(active.into_iter().map(|urn| (urn, None))),
            Err(error @ catalog::Error::Unusable(_)) => return Err(error.into()),
            Err(error) => {
                store.unlisted = Some(format!("active incidents could not be listed: {error}"))
            }
        }
        for StoredCheck {
            key,
            incident: stored,
        } in app.store.all::<StoredCheck>().await?.into_values()
        {
            let unsettled = stored.incident.clone().filter(|_| !stored.settled);
            wanted.extend(unsettled.map(|urn| (urn, Some(key.clone()))));
            store.entry(&key).stored = stored.clone();
            store.saved.insert(key, stored);
        }
        store.read(app, catalog, wanted).await?;
        // A lagging index lists earlier episodes, and none of those may pass for the latest.
        let unread = store.index.checks.iter().filter_map(|(key, incidents)| {
            let found = &incidents.latest.as_ref()?.incident;
            let known = incidents.stored.incident.as_ref()?;
            (incidents.stored.settled && !found.active && found.urn != *known)
                .then(|| (known.clone(), Some(key.clone())))
        });
        let unread = unread.collect();
        store.read(app, catalog, unread).await?;
        Ok(store)
    }

    pub fn entry(&mut self, key: &CheckKey) -> &mut CheckIncidents {
        self.index.checks.entry(key.clone()).or_default()
    }

    /// Reads each check's episodes after the given one, and always its latest, whatever the state
    /// and the search index know.
    pub async fn look_up(
        &mut self,
        app: &App,
        catalog: &dyn Catalog,
        mut keys: Vec<(CheckKey, u32)>,
    ) -> Result<()> {
        keys.retain(|(key, _)| self.looked_up.insert(key.clone()));
        let mut wanted = Wanted::new();
        for (key, followed) in &keys {
            let Some(incidents) = self.index.checks.get(key) else {
                continue;
            };
            let latest = incidents.stored.episode;
            let first = followed
                .saturating_add(1)
                .max(latest.saturating_sub(MOST_EPISODES_REREAD));
            let earlier = (first..latest).map(|episode| episode_urn(key, episode));
            let remembered = incidents
                .stored
                .incident
                .clone()
                .filter(|_| incidents.latest.is_none());
            wanted.extend(
                earlier
                    .chain(remembered)
                    .map(|urn| (urn, Some(key.clone()))),
            );
        }
        let mut probed: Vec<_> = keys
            .into_iter()
            .map(|(key, _)| key)
            .filter(|key| self.index.open(key).is_none())
            .collect();
        let mut width = 1;
        while !(probed.is_empty() && wanted.is_empty()) {
            let before: Vec<_> = probed.iter().map(|key| self.episode(key)).collect();
            for (key, known) in probed.iter().zip(&before) {
                wanted.extend(
                    (1..=width).map(|ahead| (episode_urn(key, known + ahead), Some(key.clone()))),
                );
            }
            self.read(app, catalog, std::mem::take(&mut wanted)).await?;
            let found_more = probed
                .into_iter()
                .zip(before)
                .filter(|(key, before)| self.episode(key) > *before);
            probed = found_more.map(|(key, _)| key).collect();
            width = (width * 4).min(WIDEST_PROBE);
        }
        Ok(())
    }

    /// Looks on the datasets themselves for incidents that have random URNs. Each check comes with
    /// the entity that its incident would be on.
    pub async fn look_on_datasets(
        &mut self,
        app: &App,
        catalog: &dyn Catalog,
        keys: Vec<(CheckKey, Urn)>,
    ) -> Result<()> {
        let may_have_one = |key: &CheckKey| {
            self.index.checks.get(key).is_none_or(|incidents| {
                let is_numbered = incidents
                    .latest
                    .as_ref()
                    .is_some_and(|latest| latest.episode.is_some());
                (incidents.open().is_none() && !is_numbered)
                    || incidents.stored.raising_since.is_some()
            })
        };
        let entities = keys
            .into_iter()
            .filter(|(key, entity)| entity.kind() == Kind::Dataset && may_have_one(key));
        let mut datasets: Vec<_> = entities.map(|(_, entity)| entity).collect();
        datasets.retain(|dataset| self.searched.insert(dataset.clone()));
        let found = catalog::incidents_on(catalog, &datasets)
            .await?
            .into_values()
            .flatten()
            .flatten();
        self.read(app, catalog, found.map(|urn| (urn, None)).collect())
            .await
    }

    fn episode(&self, key: &CheckKey) -> u32 {
        self.index
            .checks
            .get(key)
            .map_or(0, |incidents| incidents.stored.episode)
    }

    async fn read(&mut self, app: &App, catalog: &dyn Catalog, wanted: Wanted) -> Result<()> {
        let mut answers = incidents::read(catalog, &Vec::from_iter(wanted.keys().cloned())).await?;
        for (urn, key) in wanted {
            let answer = answers.remove(&urn);
            if matches!(answer, Some(Err(_))) {
                self.index.unread.insert(urn.clone());
            }
            match (answer, key) {
                (Some(Ok(Some(incident))), key) => {
                    if let Some(key) = key.or_else(|| IncidentIndex::key_of(&incident, &app.checks))
                    {
                        self.entry(&key).track(&key, incident);
                    }
                }
                (Some(Err(reason)), Some(key)) => {
                    self.entry(&key).unreadable =
                        Some(format!("its incident could not be read: {reason}"));
                }
                (Some(Err(reason)), None) => {
                    self.unlisted = Some(format!("{urn} could not be read: {reason}"))
                }
                (None | Some(Ok(None)), _) => {}
            }
        }
        Ok(())
    }

    /// Goes into the batch that saves a check's state. A check that has a baseline and passes does
    /// not look for its incidents, so a pass that is killed after that batch would lose them.
    pub fn save_found(&self, key: &CheckKey, batch: &mut Batch) {
        let incidents = self.index.checks.get(key);
        if let Some(found) = incidents.and_then(CheckIncidents::newly_found) {
            put(batch, key, found);
        }
    }

    /// Saves what the index now shows. `rules` has the digest of each check's settings.
    pub(super) async fn remember(
        &mut self,
        app: &App,
        rules: &HashMap<CheckKey, String>,
    ) -> Result<()> {
        let mut batch = Batch::default();
        for (key, incidents) in &mut self.index.checks {
            incidents
                .remember(incidents.authority(app.watcher(), rules.get(key).map(String::as_str)));
            if *self.saved.get(key).unwrap_or(&StoredIncident::default()) != incidents.stored {
                put(&mut batch, key, incidents.stored.clone());
                self.saved.insert(key.clone(), incidents.stored.clone());
            }
        }
        app.store.save(batch).await
    }
}

pub(super) fn put(batch: &mut Batch, key: &CheckKey, incident: StoredIncident) {
    batch.put(
        key.fingerprint(),
        &StoredCheck {
            key: key.clone(),
            incident,
        },
    );
}
