//! Finds our incidents in the catalog: by their numbered URNs, since every search lags.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    catalog::{self, Catalog, incidents},
    domain::{Kind, Urn},
    monitor::{
        CheckKey,
        incident::{Ledger, Memo, episode_urn},
    },
    store::{Batch, Record, Store},
};

const WIDEST_PROBE: u32 = 64;

#[derive(Serialize, Deserialize)]
struct StoredMemo {
    key: CheckKey,
    memo: Memo,
}

impl Record for StoredMemo {
    const KIND: &'static str = "incident";
}

pub struct Books {
    pub ledger: Ledger,
    /// Why the list of active incidents may be incomplete.
    pub unlisted: Option<String>,
    saved: HashMap<CheckKey, Memo>,
    looked_up: BTreeSet<CheckKey>,
}

impl Books {
    /// Reads every incident that is active, or that the state knows to be unsettled.
    pub async fn open(catalog: &dyn Catalog, store: &Store) -> Result<Self> {
        let saved: HashMap<_, _> = store
            .all::<StoredMemo>()
            .await?
            .into_values()
            .map(|stored| (stored.key, stored.memo))
            .collect();
        let mut books = Self {
            ledger: Ledger::default(),
            unlisted: None,
            saved,
            looked_up: BTreeSet::new(),
        };
        let mut wanted: BTreeMap<Urn, Option<CheckKey>> = match catalog.active_incidents().await {
            Ok(active) => active.into_iter().map(|urn| (urn, None)).collect(),
            Err(error @ catalog::Error::Unusable(_)) => return Err(error.into()),
            Err(error) => {
                books.unlisted = Some(format!("active incidents could not be listed: {error}"));
                BTreeMap::new()
            }
        };
        for (key, memo) in &books.saved {
            books.ledger.entries.entry(key.clone()).or_default().memo = memo.clone();
            wanted.extend(
                memo.incident
                    .clone()
                    .filter(|_| !memo.settled)
                    .map(|urn| (urn, Some(key.clone()))),
            );
        }
        books.read(catalog, wanted).await?;
        // A lagging index lists earlier episodes, and none of those may pass for the latest.
        let unread = books.ledger.entries.iter().filter_map(|(key, entry)| {
            let (found, known) = (
                &entry.latest.as_ref()?.incident,
                entry.memo.incident.as_ref()?,
            );
            (entry.memo.settled && !found.active && found.urn != *known)
                .then(|| (known.clone(), Some(key.clone())))
        });
        let unread = unread.collect();
        books.read(catalog, unread).await?;
        Ok(books)
    }

    /// Finds each key's latest episode, whatever the state and the search index know.
    pub async fn look_up(
        &mut self,
        catalog: &dyn Catalog,
        keys: impl IntoIterator<Item = CheckKey>,
    ) -> Result<()> {
        let is_new =
            |key: &CheckKey| self.ledger.open(key).is_none() && self.looked_up.insert(key.clone());
        let mut pending: Vec<_> = keys.into_iter().filter(is_new).collect();
        let known = pending
            .iter()
            .filter(|key| self.ledger.latest(key).is_none());
        let mut wanted: BTreeMap<_, _> = known
            .filter_map(|key| Some((self.saved.get(key)?.incident.clone()?, Some(key.clone()))))
            .collect();
        let mut width = 1;
        while !pending.is_empty() {
            let before: Vec<_> = pending.iter().map(|key| self.episode(key)).collect();
            for (key, known) in pending.iter().zip(&before) {
                wanted.extend(
                    (1..=width).map(|ahead| (episode_urn(key, known + ahead), Some(key.clone()))),
                );
            }
            self.read(catalog, std::mem::take(&mut wanted)).await?;
            pending = pending
                .into_iter()
                .zip(before)
                .filter(|(key, before)| self.episode(key) > *before)
                .map(|(key, _)| key)
                .collect();
            width = (width * 4).min(WIDEST_PROBE);
        }
        Ok(())
    }

    /// Looks on the entities themselves for incidents that `raiseIncident` gave random URNs.
    pub async fn look_for_unnumbered(
        &mut self,
        catalog: &dyn Catalog,
        keys: impl IntoIterator<Item = (CheckKey, Urn)>,
    ) -> Result<()> {
        let may_have_one = |(key, entity): &(CheckKey, Urn)| {
            let is_unsure =
                self.ledger.entries.get(key).is_none_or(|entry| {
                    entry.latest.is_none() || entry.memo.raising_since.is_some()
                });
            is_unsure && entity.kind() == Kind::Dataset
        };
        let datasets: BTreeSet<_> = keys
            .into_iter()
            .filter(may_have_one)
            .map(|(_, entity)| entity)
            .collect();
        let found = catalog::incidents_on(catalog, &Vec::from_iter(datasets)).await?;
        self.read(
            catalog,
            found
                .into_values()
                .flatten()
                .flatten()
                .map(|urn| (urn, None))
                .collect(),
        )
        .await
    }

    fn episode(&self, key: &CheckKey) -> u32 {
        self.ledger
            .entries
            .get(key)
            .map_or(0, |entry| entry.memo.episode)
    }

    /// `wanted` pairs each URN with the check it stands for, where that is known beforehand.
    async fn read(
        &mut self,
        catalog: &dyn Catalog,
        wanted: BTreeMap<Urn, Option<CheckKey>>,
    ) -> Result<()> {
        let mut answers =
            incidents::read(catalog, &wanted.keys().cloned().collect::<Vec<_>>()).await?;
        for (urn, key) in wanted {
            match (answers.remove(&urn), key) {
                (Some(Ok(Some(incident))), key) => {
                    if let Some(key) = key.or_else(|| Ledger::key_of(&incident)) {
                        self.ledger
                            .entries
                            .entry(key.clone())
                            .or_default()
                            .track(&key, incident);
                    }
                }
                (Some(Err(reason)), Some(key)) => {
                    self.ledger.entries.entry(key).or_default().blocked =
                        Some(format!("its incident could not be read: {reason}"));
                }
                (Some(Err(reason)), None) => {
                    self.unlisted = Some(format!("{urn} could not be read: {reason}"))
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Notes what the ledger now shows, for the next pass.
    pub fn save_into(&mut self, batch: &mut Batch) {
        for (key, entry) in &mut self.ledger.entries {
            let settled = entry.is_settled();
            if let Some(tracked) = &entry.latest {
                let memo = &mut entry.memo;
                memo.raising_since = memo
                    .raising_since
                    .filter(|_| memo.incident.as_ref() == Some(&tracked.incident.urn));
                (memo.incident, memo.settled) = (Some(tracked.incident.urn.clone()), settled);
                memo.record = tracked.record.clone().filter(|_| !settled);
            }
            if *self.saved.get(key).unwrap_or(&Memo::default()) != entry.memo {
                put_memo(batch, key, &entry.memo);
                self.saved.insert(key.clone(), entry.memo.clone());
            }
        }
    }
}

pub fn put_memo(batch: &mut Batch, key: &CheckKey, memo: &Memo) {
    batch.put(
        key.fingerprint(),
        &StoredMemo {
            key: key.clone(),
            memo: memo.clone(),
        },
    );
}
