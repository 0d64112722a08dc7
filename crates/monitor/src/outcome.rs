//! What a check can say: it passed, it failed, or it could not look.

use std::{collections::BTreeMap, fmt, sync::Arc};

use dataforge_domain::{Priority, Urn, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    evidence::{Describe, Evidence},
    key::CheckKey,
};

pub type Outcomes = BTreeMap<CheckKey, Outcome>;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warn,
    Critical,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failing,
    Unknown,
    Ok,
}

#[derive(Clone)]
pub enum Outcome {
    /// Grounds for resolving an incident, with the note to resolve it with.
    Clear(ResolveReason, String),
    Failing(Box<Finding>),
    /// Never resolves anything.
    Unknown(UnknownReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResolveReason {
    Healthy,
    /// The change became the baseline.
    Accepted,
    /// Nothing was repaired: the data really changed, and nothing broke.
    Moved,
    /// The check does not apply, so it counts neither as run nor as missed.
    Exempt,
    /// No watched model reads the entity any more.
    Unreached,
    /// Another incident stands for the same fault, or for its cause.
    Duplicate,
}

/// Why a check could not run, and what would let it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownReason {
    pub kind: UnknownKind,
    pub reason: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnknownKind {
    /// It has too little to go on, until someone gives it more.
    Uncovered,
    /// It has too little to go on, until time brings more.
    NotYet,
    /// This pass recorded its baseline, and has nothing to compare it with.
    FirstSight,
    /// The config asks for the check, and it cannot be done.
    Unmet,
    /// What it needs is still being read, or waits for a later pass.
    Queued,
    /// Reading what it needs failed.
    Outage,
}

#[derive(Clone)]
pub struct Finding {
    pub severity: Severity,
    pub evidence: Evidence,
    /// When the fault began, as nearly as is known.
    pub since: Timestamp,
    /// When it should clear by itself once its cause is repaired. Without it, within a day.
    pub next_load: Option<NextLoad>,
    /// Tells this state of the data from another with the same fault, for [`Self::version`].
    pub signature: String,
}

#[derive(Clone)]
pub struct NextLoad {
    /// Given when its input became sound, the time by which it must have been loaded.
    pub due_after: Arc<dyn Fn(Timestamp) -> Timestamp + Send + Sync>,
    /// The time up to which it is known to be failing.
    pub observed: Timestamp,
}

impl Finding {
    pub fn new(severity: Severity, evidence: impl Describe, since: Timestamp) -> Self {
        Self::of(severity, Evidence::new(evidence), since)
    }

    pub fn of(severity: Severity, evidence: Evidence, since: Timestamp) -> Self {
        Self {
            severity,
            evidence,
            since,
            next_load: None,
            signature: String::new(),
        }
    }

    /// Changes when the fault does, so that a person accepts only the fault that they were shown.
    pub fn version(&self) -> String {
        let exact = self.evidence.is_kept_exact.then(|| self.evidence.json());
        let parts = serde_json::json!([self.evidence.fault(), exact, self.signature]);
        text::digest(&parts.to_string(), 16)
    }
}

impl From<Finding> for Outcome {
    fn from(finding: Finding) -> Self {
        Self::Failing(Box::new(finding))
    }
}

impl UnknownKind {
    pub fn because(self, reason: impl Into<String>, remedy: impl Into<String>) -> UnknownReason {
        UnknownReason {
            kind: self,
            reason: reason.into(),
            remedy: remedy.into(),
        }
    }

    /// Whether something that should have been checked was not. No model above it is ok meanwhile.
    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Unmet | Self::Queued | Self::Outage)
    }

    /// Whether a later pass closes the gap with no one's help.
    pub fn passes_by_itself(self) -> bool {
        matches!(self, Self::NotYet | Self::FirstSight | Self::Queued)
    }
}

impl UnknownReason {
    pub fn unreadable(reason: &str) -> Self {
        UnknownKind::Outage.because(
            format!("could not be read: {reason}"),
            "run `dataforge health`; the next pass tries again",
        )
    }
}

impl From<UnknownReason> for Outcome {
    fn from(reason: UnknownReason) -> Self {
        Self::Unknown(reason)
    }
}

impl Outcome {
    pub fn healthy(note: impl Into<String>) -> Self {
        Self::Clear(ResolveReason::Healthy, note.into())
    }

    pub fn exempt(note: impl Into<String>) -> Self {
        Self::Clear(ResolveReason::Exempt, note.into())
    }

    pub fn unknown(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        UnknownKind::Uncovered.because(reason, remedy).into()
    }

    pub fn not_yet(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        UnknownKind::NotYet.because(reason, remedy).into()
    }

    pub fn baseline_recorded() -> Self {
        let remedy = "the next pass compares against it; keep the state between runs";
        UnknownKind::FirstSight
            .because("baseline recorded", remedy)
            .into()
    }

    /// For a check that the config asks for: `Uncovered` becomes `Unmet`, so no model above is ok.
    pub fn required(mut self) -> Self {
        if let Self::Unknown(UnknownReason {
            kind: kind @ UnknownKind::Uncovered,
            ..
        }) = &mut self
        {
            *kind = UnknownKind::Unmet;
        }
        self
    }

    pub fn finding(&self) -> Option<&Finding> {
        match self {
            Self::Failing(finding) => Some(finding),
            _ => None,
        }
    }

    pub fn unknown_kind(&self) -> Option<UnknownKind> {
        match self {
            Self::Unknown(reason) => Some(reason.kind),
            _ => None,
        }
    }

    /// Whether the check has only recorded its baseline.
    pub fn is_first_sight(&self) -> bool {
        self.unknown_kind() == Some(UnknownKind::FirstSight)
    }

    /// Whether the check looked, and found the subject in order or not.
    pub fn has_run(&self) -> bool {
        self.status() != Status::Unknown && !self.is_clear(ResolveReason::Exempt)
    }

    pub fn is_clear(&self, reason: ResolveReason) -> bool {
        matches!(self, Self::Clear(own, _) if *own == reason)
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Clear(..) => Status::Ok,
            Self::Failing(_) => Status::Failing,
            Self::Unknown(_) => Status::Unknown,
        }
    }

    /// One line for people.
    pub fn headline(&self, entity: &Urn) -> String {
        match self {
            Self::Clear(_, note) => note.clone(),
            Self::Failing(finding) => finding.evidence.description(entity).title,
            Self::Unknown(unknown) => unknown.reason.clone(),
        }
    }
}

impl Severity {
    pub fn priority(self) -> Priority {
        match self {
            Self::Info => Priority::Low,
            Self::Warn => Priority::Medium,
            Self::Critical => Priority::Critical,
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
