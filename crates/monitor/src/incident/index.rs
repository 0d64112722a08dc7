//! Our incidents as DataHub holds them, by the check that each stands for.

use std::collections::{BTreeMap, BTreeSet};

use dataforge_domain::{Asset, Incident, Kind, Stage, Urn, time::MINUTE};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    block::{EvidenceBlock, ParsedBlock},
    lifecycle::IncidentState,
    watcher::{Authority, Watcher, WatcherMark},
};
use crate::{CheckKey, CheckName, Finding, ResolveReason, alert::KnownFault, plugin::Registry};

const URN_PREFIX: &str = "urn:li:incident:dataforge-";
/// How long the search index is given to show an incident whose creation had no clear outcome.
const INDEX_WAIT: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug, Default)]
pub struct IncidentIndex {
    pub checks: BTreeMap<CheckKey, CheckIncidents>,
    /// The incidents that could not be read. Only the URN may say whose each is.
    pub unread: BTreeSet<Urn>,
    /// The process that reads them.
    pub watcher: Watcher,
}

/// The incidents of one check of one entity.
#[derive(Debug, Default)]
pub struct CheckIncidents {
    pub latest: Option<TrackedIncident>,
    /// The others that this pass has read. One that is open is a duplicate.
    pub earlier: Vec<TrackedIncident>,
    /// Why they must be left alone in this pass.
    pub unreadable: Option<String>,
    pub stored: StoredIncident,
}

#[derive(Clone, Debug)]
pub struct TrackedIncident {
    pub incident: Incident,
    /// `None` when a person has removed it and no copy is kept.
    pub block: Option<EvidenceBlock>,
    /// `None` if DataHub chose its URN.
    pub episode: Option<u32>,
}

/// What the state adds to DataHub's own account of a check's incidents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredIncident {
    pub incident: Option<Urn>,
    /// The highest episode known to exist.
    pub episode: u32,
    /// A copy, in case a person removes the block.
    #[serde(rename = "record")]
    pub block: Option<EvidenceBlock>,
    /// The incident is resolved and its fault is over, so it need not be read again.
    pub settled: bool,
    /// This state has seen the incident, and has never owned it.
    pub is_foreign: bool,
    /// Since when complete walks have found no model that reaches the entity.
    pub unreached_since: Option<Timestamp>,
    /// When a write that may have created an incident had no clear outcome.
    pub raising_since: Option<Timestamp>,
}

/// A recurrence after resolution takes the next episode, so a retry can never make a second incident.
pub fn episode_urn(key: &CheckKey, episode: u32) -> Urn {
    Urn::new(format!("{URN_PREFIX}{}-{episode}", key.fingerprint()))
}

/// `None` if DataHub chose the URN.
pub(super) fn episode_number(urn: &Urn) -> Option<u32> {
    urn.as_str()
        .strip_prefix(URN_PREFIX)?
        .split_once('-')?
        .1
        .parse()
        .ok()
}

fn episode_of(urn: &Urn, key: &CheckKey) -> Option<u32> {
    episode_number(urn).filter(|episode| *urn == episode_urn(key, *episode))
}

impl TrackedIncident {
    /// The state that DataHub alone shows.
    pub(super) fn state(&self) -> IncidentState {
        let is_repaired = self
            .block
            .as_ref()
            .is_some_and(|block| block.repaired_at.is_some());
        let needs_no_action = self.incident.stage == Some(Stage::NoActionRequired);
        match (self.incident.active, self.resolution()) {
            (true, Some(_)) => IncidentState::Reopened,
            (true, None) if is_repaired => IncidentState::Recovering,
            (true, None) => IncidentState::Open,
            (false, Some(_)) => IncidentState::Resolved,
            (false, None) if needs_no_action => IncidentState::Accepted,
            (false, None) => IncidentState::Dismissed,
        }
    }

    /// Whether a person has opened it again. After their own resolution, only its status shows that.
    pub(super) fn was_reopened(&self) -> bool {
        let incident = &self.incident;
        let is_back_in_triage = incident.status_changed > incident.created + MINUTE
            && incident.stage.is_none_or(|stage| stage == Stage::Triage);
        is_back_in_triage
            || self.state() == IncidentState::Reopened
            || self.block.as_ref().is_some_and(|block| block.reopened)
    }

    /// What it is about: the check's entity, and for a platform its datasets too.
    pub fn subjects<'a>(&'a self, key: &'a CheckKey) -> impl Iterator<Item = &'a Urn> {
        let is_member =
            |entity: &&Urn| key.entity.kind() == Kind::Platform && entity.kind() == Kind::Dataset;
        self.incident
            .entities
            .iter()
            .filter(is_member)
            .chain([&key.entity])
    }

    pub(super) fn resolution(&self) -> Option<ResolveReason> {
        self.block.as_ref()?.resolution
    }

    /// Whether dataforge resolved it as a symptom of another incident.
    pub(super) fn is_folded(&self) -> bool {
        self.block.as_ref().is_some_and(|block| {
            block.resolution == Some(ResolveReason::Duplicate) && block.caused_by.is_some()
        })
    }

    /// An open incident outranks a resolved one, and then the later episode does. Without episodes
    /// it is the first that was raised of two open ones, and the last of two resolved.
    fn outranks(&self, other: &Self) -> bool {
        let is_copy = |tracked: &Self| {
            tracked.resolution() == Some(ResolveReason::Duplicate) && !tracked.is_folded()
        };
        let mine = &self.incident;
        let theirs = &other.incident;
        let order = match self.episode.zip(other.episode) {
            Some((mine, theirs)) => mine.cmp(&theirs),
            None if mine.active => (theirs.created, &theirs.urn).cmp(&(mine.created, &mine.urn)),
            None => (!is_copy(self), mine.created).cmp(&(!is_copy(other), theirs.created)),
        };
        mine.active.cmp(&theirs.active).then(order).is_ge()
    }
}

impl CheckIncidents {
    pub fn state(&self, now: Timestamp) -> IncidentState {
        let shown = self
            .latest
            .as_ref()
            .map_or(IncidentState::None, TrackedIncident::state);
        let is_raising = self
            .stored
            .raising_since
            .is_some_and(|since| now.duration_since(since).abs() < INDEX_WAIT);
        if self.unreadable.is_some() {
            IncidentState::Unreadable
        } else if shown.is_open() {
            shown
        } else if is_raising {
            IncidentState::Raising
        } else if self.stored.settled && self.remembers_latest() {
            IncidentState::Resolved
        } else {
            shown
        }
    }

    /// Whether there is no incident, or its fault is over.
    pub fn is_settled(&self) -> bool {
        self.latest.as_ref().is_none_or(|latest| {
            let has_passed_since =
                !latest.incident.active && self.stored.settled && self.remembers_latest();
            latest.state() == IncidentState::Resolved || has_passed_since
        })
    }

    pub fn open(&self) -> Option<&TrackedIncident> {
        self.latest
            .as_ref()
            .filter(|tracked| tracked.incident.active)
    }

    pub fn block(&self) -> Option<&EvidenceBlock> {
        self.latest.as_ref()?.block.as_ref()
    }

    pub(super) fn mark(&self) -> Option<&WatcherMark> {
        self.block()?.watcher.as_ref()
    }

    fn remembers_latest(&self) -> bool {
        self.latest
            .as_ref()
            .is_some_and(|latest| self.stored.incident.as_ref() == Some(&latest.incident.urn))
    }

    /// Whether this state owned the latest incident in an earlier pass.
    pub fn was_ours(&self) -> bool {
        self.remembers_latest() && !self.stored.is_foreign
    }

    /// `rule` is the digest of the check's settings, if this pass ran it.
    pub fn authority(&self, watcher: &Watcher, rule: Option<&str>) -> Authority {
        match self.block() {
            Some(block) => watcher.authority(block.watcher.as_ref(), rule, self.was_ours()),
            None => Authority::Owner,
        }
    }

    /// Takes an incident as DataHub now holds it.
    pub fn track(&mut self, key: &CheckKey, incident: Incident) {
        let urn = incident.urn.clone();
        let episode = episode_of(&urn, key);
        self.stored.episode = self.stored.episode.max(episode.unwrap_or(0));
        let block = match ParsedBlock::read(&incident.description) {
            ParsedBlock::Found(block) => Some(*block),
            ParsedBlock::Missing => self
                .stored
                .block
                .clone()
                .filter(|_| self.stored.incident.as_ref() == Some(&urn)),
            ParsedBlock::Newer { version, .. } => {
                self.unreadable = Some(format!(
                    "a newer dataforge wrote {urn} (format {version}), so upgrade"
                ));
                None
            }
        };
        let mut found = TrackedIncident {
            incident,
            block,
            episode,
        };
        self.earlier.retain(|tracked| tracked.incident.urn != urn);
        if let Some(mut known) = self.latest.take().filter(|known| known.incident.urn != urn) {
            if known.outranks(&found) {
                std::mem::swap(&mut known, &mut found);
            }
            self.earlier.push(known);
        }
        self.latest = Some(found);
    }

    /// What the state must keep so that the next pass reads the latest incident, if it does not yet.
    /// It claims neither that the incident is this state's own nor that its fault is over.
    pub fn newly_found(&self) -> Option<StoredIncident> {
        let latest = self.latest.as_ref()?;
        let is_new = !self.remembers_latest() && !self.is_settled();
        is_new.then(|| StoredIncident {
            incident: Some(latest.incident.urn.clone()),
            block: latest.block.clone(),
            settled: false,
            is_foreign: true,
            raising_since: None,
            ..self.stored
        })
    }

    /// Brings what the state keeps up to date with the latest incident.
    pub fn remember(&mut self, authority: Authority) {
        let Some(latest) = &self.latest else { return };
        let is_foreign = authority != Authority::Owner && !self.was_ours();
        // Another's incident may be reopened and closed again between two of this state's passes.
        let settled = self.is_settled() && authority != Authority::Other;
        let raising_since = self
            .stored
            .raising_since
            .filter(|_| self.remembers_latest());
        self.stored = StoredIncident {
            incident: Some(latest.incident.urn.clone()),
            block: latest.block.clone().filter(|_| !settled),
            settled,
            is_foreign,
            raising_since,
            ..self.stored
        };
    }
}

impl IncidentIndex {
    /// The check that an incident stands for, if it is ours.
    pub fn key_of(incident: &Incident, registry: &Registry) -> Option<CheckKey> {
        // A block that a person pasted into an incident on something else does not make that one ours.
        let is_about = |key: &CheckKey| {
            let is_elsewhere =
                key.entity.kind() == Kind::Dataset && !incident.entities.contains(&key.entity);
            episode_of(&incident.urn, key).is_some() || !is_elsewhere
        };
        match ParsedBlock::read(&incident.description) {
            ParsedBlock::Found(block) => Some(block.key).filter(is_about),
            ParsedBlock::Newer { key: Some(key), .. } => Some(key).filter(is_about),
            ParsedBlock::Missing | ParsedBlock::Newer { .. } => {
                let platform = incident.entities.first().and_then(Urn::platform);
                let entities = incident.entities.iter().chain(&platform);
                let mut keys = entities.flat_map(|entity| {
                    registry
                        .iter()
                        .map(|check| CheckKey::new(entity, &check.name))
                });
                keys.find(|key| episode_of(&incident.urn, key).is_some())
            }
        }
    }

    pub fn open(&self, key: &CheckKey) -> Option<&TrackedIncident> {
        self.checks.get(key)?.open()
    }

    pub fn all_open(&self) -> impl Iterator<Item = (&CheckKey, &TrackedIncident)> {
        self.checks
            .iter()
            .filter_map(|(key, incidents)| Some((key, incidents.open()?)))
    }

    /// Why a check's incidents must be left alone in this pass.
    pub fn unreadable(&self, key: &CheckKey) -> Option<&str> {
        self.checks.get(key)?.unreadable.as_deref()
    }

    pub fn has_unread(&self, key: &CheckKey) -> bool {
        let after = self.unread.range(episode_urn(key, 0)..).next();
        after.is_some_and(|urn| episode_of(urn, key).is_some())
    }

    /// The key of an asset's check. It stays with the sibling that has an incident, so that a newly
    /// found sibling does not get a second one.
    pub fn key_for(&self, asset: Asset, check: &CheckName) -> CheckKey {
        let mut keys = asset
            .members
            .iter()
            .map(|member| CheckKey::new(member, check));
        let is_taken = |key: &CheckKey| {
            self.checks
                .get(key)
                .is_some_and(|incidents| !incidents.is_settled())
        };
        let taken = (asset.members.len() > 1)
            .then(|| keys.find(is_taken))
            .flatten();
        taken.unwrap_or_else(|| CheckKey::new(asset.urn(), check))
    }

    /// The faults of the incidents that are not over.
    pub fn known_faults(&self, registry: &Registry) -> BTreeMap<CheckKey, KnownFault> {
        let unsettled = self
            .checks
            .iter()
            .filter(|(_, incidents)| !incidents.is_settled());
        let faults = unsettled.filter_map(|(key, incidents)| {
            let block = incidents.block()?;
            let known = KnownFault {
                finding: Finding::of(block.severity, block.typed_evidence(registry)?, block.since),
                is_open: incidents.open().is_some(),
                has_ended: block.resolution.is_some(),
                repaired_at: block.repaired_at,
                symptoms: block
                    .symptoms
                    .iter()
                    .map(|symptom| symptom.key.clone())
                    .collect(),
            };
            Some((key.clone(), known))
        });
        faults.collect()
    }
}
