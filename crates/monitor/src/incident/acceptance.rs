//! Tells a check what its incidents say about its baseline. DataHub outlives any local state, so an
//! acceptance or a standing fault reaches every state through its incident.

use dataforge_domain::{Urn, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    index::{CheckIncidents, TrackedIncident, episode_number},
    lifecycle::IncidentState,
    watcher::Watcher,
};
use crate::{
    Outcome, ResolveReason, Status,
    plugin::{BaselineChange, ReportedFault},
};

/// How far a check's state has followed its incidents. It is stored with that state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bookmark {
    /// Every episode up to this one has been followed.
    pub episode: u32,
    /// The same for incidents without an episode, by when they were created.
    pub created: Option<Timestamp>,
    /// A later incident whose acceptance is already part of the baseline.
    pub accepted: Option<Urn>,
    /// A digest of the latest incident, as it was when the baseline was last rebuilt from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebuilt_from: Option<String>,
}

/// What a check must be told before it runs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Briefing {
    /// Oldest first.
    pub changes: Vec<BaselineChange<Value>>,
    pub unresolved: Option<ReportedFault<Value>>,
    /// Why it cannot be known what people have accepted.
    pub unreadable: Option<String>,
    /// The check must start from an empty state. Holds the next [`Bookmark::rebuilt_from`].
    pub rebuild: Option<String>,
}

impl TrackedIncident {
    fn fault(&self) -> ReportedFault<Value> {
        ReportedFault {
            evidence: self.block.as_ref().map(|block| block.evidence.clone()),
            since: self
                .block
                .as_ref()
                .map_or(self.incident.started, |block| block.since),
            reported_at: self.incident.created,
        }
    }

    /// Whether it is closed, and its change was accepted by a person or by dataforge.
    fn is_accepted(&self) -> bool {
        let is_noted = !self.incident.active && self.resolution() == Some(ResolveReason::Accepted);
        is_noted || self.state() == IncidentState::Accepted
    }
}

impl Bookmark {
    fn has_followed(&self, tracked: &TrackedIncident) -> bool {
        let is_past = match tracked.episode {
            Some(episode) => episode <= self.episode,
            None => Some(tracked.incident.created) <= self.created,
        };
        is_past || self.accepted.as_ref() == Some(&tracked.incident.urn)
    }

    /// Moves on, once the check has taken in its [`Briefing`].
    pub fn advance(&mut self, incidents: &CheckIncidents, outcome: &Outcome) {
        let Some(latest) = &incidents.latest else {
            return;
        };
        // An acceptance that has been followed stays so, although this pass may not have read it.
        let superseded = self
            .accepted
            .as_ref()
            .filter(|urn| **urn != latest.incident.urn);
        let followed = superseded
            .and_then(episode_number)
            .filter(|episode| Some(*episode) < latest.episode);
        self.episode = self.episode.max(followed.unwrap_or(0));
        for earlier in &incidents.earlier {
            match earlier.episode {
                Some(episode) if Some(episode) < latest.episode => {
                    self.episode = self.episode.max(episode)
                }
                None if earlier.incident.created < latest.incident.created => {
                    self.created = self.created.max(Some(earlier.incident.created));
                }
                _ => {}
            }
        }
        // A reopened incident may still say `accepted`. That must not be replayed when it is closed
        // again, unless it has failed anew in between.
        let is_reopened = latest.state() == IncidentState::Reopened;
        let fits_baseline = outcome.status() == Status::Ok || outcome.is_first_sight();
        if latest.is_accepted() || (is_reopened && fits_baseline) {
            self.accepted = Some(latest.incident.urn.clone());
        } else if latest.incident.active && (!is_reopened || outcome.finding().is_some()) {
            self.accepted = None;
        }
    }
}

impl Briefing {
    /// A scan may have taken its baseline during a fault, before the watcher raised it. So whenever
    /// the watcher's incident has changed, the scan rebuilds its baseline as a new state would.
    pub fn to_rebuild(
        incidents: &CheckIncidents,
        bookmark: &Bookmark,
        watcher: &Watcher,
    ) -> Option<Self> {
        let latest = (incidents.latest.as_ref()).filter(|_| incidents.outranks(watcher))?;
        let gist = json!([
            latest.incident.urn,
            latest.incident.active,
            latest.resolution(),
            latest.fault().evidence
        ]);
        let digest = Some(text::digest(&gist.to_string(), 8));
        (digest != bookmark.rebuilt_from).then(|| Self {
            rebuild: digest,
            ..Self::new(incidents, &Bookmark::default(), watcher, || false)
        })
    }

    pub fn new(
        incidents: &CheckIncidents,
        bookmark: &Bookmark,
        watcher: &Watcher,
        has_baseline: impl Fn() -> bool,
    ) -> Self {
        let mut briefing = Self {
            unreadable: incidents.unreadable.clone(),
            ..Self::default()
        };
        let Some(latest) = &incidents.latest else {
            return briefing;
        };
        let is_new_acceptance =
            |tracked: &&TrackedIncident| tracked.is_accepted() && !bookmark.has_followed(tracked);
        let mut accepted: Vec<_> = incidents.earlier.iter().filter(is_new_acceptance).collect();
        accepted.sort_by_key(|tracked| (tracked.episode, tracked.incident.created));
        // A person's word on a fault that this state saw end says nothing about the fault's return.
        let is_outlived =
            || latest.resolution().is_none() && incidents.is_settled() && has_baseline();
        accepted.extend(
            Some(latest)
                .filter(is_new_acceptance)
                .filter(|_| !is_outlived()),
        );
        briefing.changes.extend(
            accepted
                .into_iter()
                .map(|tracked| BaselineChange::Accept(tracked.fault())),
        );

        // Its own baseline has seen every pass, and the scan's may have been taken during a fault.
        let is_hearsay = || incidents.is_hearsay(watcher) && has_baseline();
        let stands = match latest.state() {
            IncidentState::Open | IncidentState::Recovering if is_hearsay() => false,
            IncidentState::Open | IncidentState::Recovering => {
                briefing.unresolved = Some(latest.fault());
                true
            }
            IncidentState::Dismissed => !has_baseline(),
            _ => false,
        };
        briefing
            .changes
            .extend(stands.then(|| BaselineChange::Restore(latest.fault())));
        briefing
    }
}
