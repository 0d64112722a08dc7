//! What a check can say: it passed, it failed, or it could not look.

use std::fmt;

use dataforge_domain::{IncidentType, Priority, Urn, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{distribution, freshness, schema, silent_platform, volume};

const BASELINE_RECORDED: &str = "baseline recorded";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Whether a model's inputs are known at all. It never fails, and raises no incident.
    Lineage,
    Freshness,
    Schema,
    Distribution,
    Volume,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warn,
    Critical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Failing,
    Unknown,
    Ok,
}

/// Identifies an incident: never its text, its measurements or the models it hurts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CheckKey {
    pub entity: Urn,
    pub check: Check,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    /// Grounds for resolving an incident, with the note to resolve it with.
    Clear(Clearance, String),
    Failing(Finding),
    /// Never resolves anything.
    Unknown(Gap),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clearance {
    Healthy,
    /// The change became the baseline.
    Accepted,
    /// The check does not apply, so it counts neither as run nor as missed.
    Exempt,
    /// No watched model reads the entity any more.
    Unreached,
    /// Another incident stands for the same fault.
    Duplicate,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub reason: String,
    pub remedy: String,
    /// The next pass will close the gap by itself.
    pub passing: bool,
    /// There is something to check, and reading it failed. No model that depends on it is ok meanwhile.
    pub is_outage: bool,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub severity: Severity,
    pub evidence: Evidence,
    /// When the fault began, as nearly as is known.
    pub since: Timestamp,
    /// By when a stale dataset should show new data, if its cause recovered now.
    pub next_due: Option<Timestamp>,
}

/// Stored in incidents, so a later release must read every variant and field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Evidence {
    Freshness(freshness::Evidence),
    Schema(schema::Evidence),
    Distribution(distribution::Evidence),
    Volume(volume::Evidence),
    Ingestion(silent_platform::Evidence),
}

/// What each kind of evidence can say about itself.
pub trait Testimony {
    /// The fault's parts, without measurements. After a person resolves an incident, only a part
    /// that it lacked opens another.
    fn fault(&self) -> Vec<String>;

    fn nature(&self) -> Nature;

    fn story(&self, entity: &Urn) -> Story;
}

/// What a fault does to the data, which decides what it can cause and be caused by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Nature {
    Stalled {
        last_write: Timestamp,
        due: Timestamp,
    },
    Deleted,
    ColumnsBroken(Vec<String>),
    ColumnsAdded(Vec<String>),
    ColumnsDrifted(Vec<String>),
    TooFewRows,
    TooManyRows,
    Unobserved,
}

/// The rule text. The title is plain and holds no figure that grows; the rest is Markdown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Story {
    pub title: String,
    pub summary: String,
    pub details: Vec<String>,
    pub next_step: String,
}

impl Evidence {
    pub fn testimony(&self) -> &dyn Testimony {
        match self {
            Self::Freshness(evidence) => evidence,
            Self::Schema(evidence) => evidence,
            Self::Distribution(evidence) => evidence,
            Self::Volume(evidence) => evidence,
            Self::Ingestion(evidence) => evidence,
        }
    }

    pub fn story(&self, entity: &Urn) -> Story {
        let story = self.testimony().story(entity);
        Story {
            title: text::shorten(&text::one_line(&story.title), 240),
            ..story
        }
    }

    pub fn incident_type(&self) -> IncidentType {
        match self {
            Self::Freshness(_) => IncidentType::Freshness,
            Self::Schema(_) => IncidentType::DataSchema,
            Self::Distribution(_) => IncidentType::Field,
            Self::Volume(_) => IncidentType::Volume,
            Self::Ingestion(_) => IncidentType::Operational,
        }
    }
}

impl Nature {
    pub fn columns(&self) -> &[String] {
        match self {
            Self::ColumnsBroken(columns)
            | Self::ColumnsAdded(columns)
            | Self::ColumnsDrifted(columns) => columns,
            _ => &[],
        }
    }
}

impl Finding {
    pub fn new(severity: Severity, evidence: Evidence, since: Timestamp) -> Self {
        Self {
            severity,
            evidence,
            since,
            next_due: None,
        }
    }
}

impl Gap {
    pub fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            remedy: remedy.into(),
            passing: false,
            is_outage: false,
        }
    }

    pub fn for_now(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            passing: true,
            ..Self::new(reason, remedy)
        }
    }

    pub fn outage(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            is_outage: true,
            ..Self::new(reason, remedy)
        }
    }
}

impl Outcome {
    pub fn healthy(note: impl Into<String>) -> Self {
        Self::Clear(Clearance::Healthy, note.into())
    }

    pub fn unknown(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unknown(Gap::new(reason, remedy))
    }

    /// Unknown for now, with nothing for anyone to do.
    pub fn not_yet(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unknown(Gap::for_now(reason, remedy))
    }

    pub fn baseline_recorded() -> Self {
        Self::not_yet(
            BASELINE_RECORDED,
            "the next pass compares against it; keep the state between runs",
        )
    }

    pub fn awaits_baseline(&self) -> bool {
        matches!(self, Self::Unknown(gap) if gap.reason == BASELINE_RECORDED)
    }

    pub fn unreadable(reason: &str) -> Self {
        let reason = format!("could not be read: {reason}");
        Self::Unknown(Gap::outage(
            reason,
            "run `dataforge health`; the next pass tries again",
        ))
    }

    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unknown(gap) if gap.is_outage)
    }

    pub fn finding(&self) -> Option<&Finding> {
        if let Self::Failing(finding) = self {
            Some(finding)
        } else {
            None
        }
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
            Self::Failing(finding) => finding.evidence.story(entity).title,
            Self::Unknown(gap) => gap.reason.clone(),
        }
    }
}

impl CheckKey {
    pub fn new(entity: &Urn, check: Check) -> Self {
        Self {
            entity: entity.clone(),
            check,
        }
    }

    /// Part of every incident's URN, so it must never change.
    pub fn fingerprint(&self) -> String {
        text::digest(&format!("{}\n{}", self.check, self.entity), 16)
    }
}

impl Check {
    /// The checks that can raise an incident.
    pub const OF_DATA: [Self; 4] = [
        Self::Freshness,
        Self::Schema,
        Self::Distribution,
        Self::Volume,
    ];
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

/// Shows each of these as it is spelled in JSON.
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_serialized!(Check, Severity, Status);
