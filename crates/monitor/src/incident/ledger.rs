//! Our incidents as DataHub holds them, by the check that each stands for.

use std::collections::BTreeMap;

use dataforge_domain::{Asset, Incident, Kind, Stage, Urn};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::record::{Block, Record};
use crate::{Check, CheckKey, Clearance, Evidence};

const URN_PREFIX: &str = "urn:li:incident:dataforge-";

#[derive(Clone, Debug)]
pub struct Tracked {
    pub incident: Incident,
    /// `None` when a person has removed the evidence block and no copy is kept.
    pub record: Option<Record>,
}

/// What the state adds to DataHub's own account of a check's incidents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    pub incident: Option<Urn>,
    /// The highest episode known to exist.
    pub episode: u32,
    /// A copy, in case a person removes the block.
    pub record: Option<Record>,
    /// The incident is resolved and the check has passed since, so it need not be read again.
    pub settled: bool,
    /// Since when complete walks have found no model that reaches the entity.
    pub unreached_since: Option<Timestamp>,
    /// When `raiseIncident` was called with no clear outcome.
    pub raising_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct Entry {
    pub latest: Option<Tracked>,
    /// Open incidents besides `latest`, which only `raiseIncident` can have made.
    pub duplicates: Vec<Urn>,
    /// Why its incidents must be left alone in this pass.
    pub blocked: Option<String>,
    pub memo: Memo,
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub entries: BTreeMap<CheckKey, Entry>,
}

/// A recurrence after resolution takes the next episode, so a retry can never make a second incident.
pub fn episode_urn(key: &CheckKey, episode: u32) -> Urn {
    Urn::new(format!("{URN_PREFIX}{}-{episode}", key.fingerprint()))
}

fn episode_of(urn: &Urn, key: &CheckKey) -> Option<u32> {
    urn.as_str()
        .strip_prefix(URN_PREFIX)?
        .strip_prefix(&key.fingerprint())?
        .strip_prefix('-')?
        .parse()
        .ok()
}

impl Tracked {
    /// Resolved as needing no action, by a person or by `accept`.
    pub fn is_accepted(&self) -> bool {
        let by_person =
            self.resolution().is_none() && self.incident.stage == Some(Stage::NoActionRequired);
        !self.incident.active && (by_person || self.resolution() == Some(Clearance::Accepted))
    }

    /// dataforge has seen the fault end. The incident is open only if a person reopened it.
    pub fn was_cleared(&self) -> bool {
        self.resolution().is_some()
    }

    /// An open incident outranks a resolved one. Then the later episode stands, or without
    /// episodes the first that was raised of two open ones and the last of two resolved.
    fn outranks(&self, other: &Self, key: &CheckKey) -> bool {
        let standing = |it: &Self| {
            (
                it.incident.active,
                it.resolution() != Some(Clearance::Duplicate),
            )
        };
        let (mine, theirs) = (&self.incident, &other.incident);
        let order = match (episode_of(&mine.urn, key), episode_of(&theirs.urn, key)) {
            (Some(mine), Some(theirs)) => mine.cmp(&theirs),
            _ if mine.active => (theirs.created, &theirs.urn).cmp(&(mine.created, &mine.urn)),
            _ => mine.created.cmp(&theirs.created),
        };
        standing(self).cmp(&standing(other)).then(order).is_ge()
    }

    fn resolution(&self) -> Option<Clearance> {
        self.record.as_ref()?.resolution
    }
}

impl Entry {
    pub fn open(&self) -> Option<&Tracked> {
        self.latest
            .as_ref()
            .filter(|tracked| tracked.incident.active)
    }

    /// Takes an incident as DataHub now holds it.
    pub fn track(&mut self, key: &CheckKey, incident: Incident) {
        self.memo.episode = self
            .memo
            .episode
            .max(episode_of(&incident.urn, key).unwrap_or(0));
        let record = match Block::read(&incident.description) {
            Block::Found(record) => Some(*record),
            Block::Missing => self
                .memo
                .record
                .clone()
                .filter(|_| self.memo.incident.as_ref() == Some(&incident.urn)),
            Block::Newer { version, .. } => {
                self.blocked = Some(format!(
                    "a newer dataforge wrote {} (format {version}), so upgrade",
                    incident.urn
                ));
                None
            }
        };
        let found = Tracked { incident, record };
        let (kept, other) = match self
            .latest
            .as_ref()
            .filter(|known| known.incident.urn != found.incident.urn)
        {
            Some(known) if known.outranks(&found, key) => (known.clone(), Some(found.incident)),
            known => (found, known.map(|known| known.incident.clone())),
        };
        if let Some(other) =
            other.filter(|other| other.active && !self.duplicates.contains(&other.urn))
        {
            self.duplicates.push(other.urn);
        }
        self.latest = Some(kept);
    }

    /// Whether the latest incident is resolved and its fault has been seen to end.
    pub fn is_settled(&self) -> bool {
        self.latest
            .as_ref()
            .is_none_or(|it| !it.incident.active && it.was_cleared())
            || self.is_outlived()
    }

    /// Whether a person resolved the latest incident, and the check has passed since.
    pub fn is_outlived(&self) -> bool {
        let is_by_person = |it: &&Tracked| !it.incident.active && !it.was_cleared();
        let resolved = self.latest.as_ref().filter(is_by_person);
        self.memo.settled
            && resolved.is_some_and(|it| self.memo.incident.as_ref() == Some(&it.incident.urn))
    }
}

impl Ledger {
    /// The check that an incident stands for, if it is ours.
    pub fn key_of(incident: &Incident) -> Option<CheckKey> {
        match Block::read(&incident.description) {
            Block::Found(record) => Some(record.key).filter(|key| is_about(incident, key)),
            Block::Newer { key: Some(key), .. } => Some(key).filter(|key| is_about(incident, key)),
            Block::Missing | Block::Newer { .. }
                if incident.urn.as_str().starts_with(URN_PREFIX) =>
            {
                let entities = incident
                    .entities
                    .iter()
                    .cloned()
                    .chain(incident.entities.first().and_then(Urn::platform));
                let mut keys = entities
                    .flat_map(|entity| Check::OF_DATA.map(|check| CheckKey::new(&entity, check)));
                keys.find(|key| episode_of(&incident.urn, key).is_some())
            }
            Block::Missing | Block::Newer { .. } => None,
        }
    }

    pub fn latest(&self, key: &CheckKey) -> Option<&Tracked> {
        self.entries.get(key)?.latest.as_ref()
    }

    pub fn open(&self, key: &CheckKey) -> Option<&Tracked> {
        self.entries.get(key)?.open()
    }

    /// Why a check's incidents must be left alone in this pass.
    pub fn blocked(&self, key: &CheckKey) -> Option<&str> {
        self.entries.get(key)?.blocked.as_deref()
    }

    pub fn open_evidence(&self, key: &CheckKey) -> Option<&Evidence> {
        Some(&self.open(key)?.record.as_ref()?.evidence)
    }

    /// The key of an asset's check. It stays with the sibling that has an incident, so that a newly
    /// found sibling does not get a second one.
    pub fn key_for(&self, asset: Asset, check: Check) -> CheckKey {
        let mut keys = asset
            .members
            .iter()
            .map(|member| CheckKey::new(member, check));
        let taken = keys.find(|key| {
            self.entries
                .get(key)
                .is_some_and(|entry| !entry.is_settled())
        });
        taken.unwrap_or_else(|| CheckKey::new(asset.urn(), check))
    }
}

/// A block that a person pasted into an incident on something else does not make that one ours.
fn is_about(incident: &Incident, key: &CheckKey) -> bool {
    let is_elsewhere =
        key.entity.kind() == Kind::Dataset && !incident.entities.contains(&key.entity);
    episode_of(&incident.urn, key).is_some() || !is_elsewhere
}
