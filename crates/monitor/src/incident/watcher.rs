//! Whose incident it is. A scan from a laptop or from CI meets the incidents of the process that
//! really watches, and must not resolve or reword them by rules of its own.

use serde::{Deserialize, Serialize};

/// This process. Each field is a short digest.
#[derive(Clone, Debug, Default)]
pub struct Watcher {
    /// Of where its state and its config are, so it outlasts the loss of the state.
    pub id: String,
    /// Of all its rules.
    pub config: String,
    /// Of where it sends messages, if anywhere.
    pub audience: Option<String>,
    /// It runs `watch`, and not one pass.
    pub is_service: bool,
}

/// The watcher of an incident, as its evidence block names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatcherMark {
    pub id: String,
    pub config: String,
    /// A digest of the settings by which the check failed.
    pub rule: String,
    /// It runs `watch` or sends messages, and so outranks a scan that does neither.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub on_call: bool,
    /// The audiences that have been told of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub announced: Vec<String>,
}

/// What this process may do to an open incident.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Authority {
    /// Anything.
    #[default]
    Owner,
    /// Its config differs, but not for this check, and it is not outranked. It may add to the incident, and resolve it when
    /// the check passes.
    SameRule,
    /// It may resolve the incident only once the data meets the expectation that it failed.
    Other,
}

impl Watcher {
    pub fn is_on_call(&self) -> bool {
        self.is_service || self.audience.is_some()
    }

    /// `rule` is `None` for a check that this pass did not run. `was_ours` says that this state has
    /// owned the incident before, which lets a watcher change its rules.
    pub(super) fn authority(
        &self,
        mark: Option<&WatcherMark>,
        rule: Option<&str>,
        was_ours: bool,
    ) -> Authority {
        let Some(mark) = mark else {
            return if was_ours {
                Authority::Owner
            } else {
                Authority::SameRule
            };
        };
        let is_same_rule = rule.is_none_or(|rule| rule == mark.rule);
        if (is_same_rule && self.config == mark.config)
            || (was_ours && self.id == mark.id)
            || self.outranks(mark)
        {
            Authority::Owner
        } else if is_same_rule && !self.is_outranked_by(mark) {
            Authority::SameRule
        } else {
            Authority::Other
        }
    }

    pub(super) fn outranks(&self, mark: &WatcherMark) -> bool {
        self.is_on_call() && !mark.on_call
    }

    /// Whether it is a scan, and the incident belongs to a process elsewhere that is on call.
    pub(super) fn is_outranked_by(&self, mark: &WatcherMark) -> bool {
        mark.on_call && !self.is_on_call() && self.id != mark.id
    }

    /// Whether it is on call, and the incident comes from a scan with another state.
    pub(super) fn distrusts(&self, mark: &WatcherMark) -> bool {
        self.outranks(mark) && self.id != mark.id
    }

    /// Whether it may take an incident over by finding the fault sooner or worse.
    pub(super) fn is_equal_of(&self, mark: &WatcherMark) -> bool {
        self.is_on_call() == mark.on_call
    }

    /// Its mark on an incident that it raises, or that it owns and `earlier` was on.
    pub(super) fn mark(&self, rule: &str, earlier: Option<&WatcherMark>) -> WatcherMark {
        // A copy of the watcher, with the same config in another place, does not replace it.
        let kept = earlier
            .filter(|mark| mark.config == self.config && mark.rule == rule && !self.outranks(mark));
        WatcherMark {
            id: kept.map_or(&self.id, |mark| &mark.id).clone(),
            config: self.config.clone(),
            rule: rule.to_owned(),
            on_call: self.is_on_call() || earlier.is_some_and(|mark| mark.on_call),
            announced: earlier
                .map(|mark| mark.announced.clone())
                .unwrap_or_default(),
        }
    }

    /// Its audience, unless that has been told.
    pub(super) fn untold(&self, mark: &WatcherMark) -> Option<String> {
        self.audience
            .clone()
            .filter(|audience| !mark.announced.contains(audience))
    }
}
