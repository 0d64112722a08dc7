//! A correction to the catalog, and its life from being proposed to being undone.

use dataforge_domain::{Facet, Urn, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::score::{AUTOMATIC, Factors, WORTH_ASKING};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Correction {
    /// The same whenever the same fault is found again.
    pub id: String,
    pub entity: Urn,
    pub column: Option<String>,
    pub kind: Facet,
    pub fault: Discrepancy,
    /// What the catalog shows.
    pub before: Option<String>,
    /// `None` removes.
    pub after: Option<String>,
    /// The editable value, on which the write is conditional and which `undo` restores. Unlike
    /// `before`, it is never ingested text.
    pub replaces: Option<String>,
    pub reasoning: String,
    pub factors: Factors,
    /// The file and line that call for it.
    pub source: String,
    /// It overwrites a person's work, or a language model wrote it.
    pub is_delicate: bool,
    /// The text is a person's, carried from a column's or table's old name.
    pub is_persons_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Discrepancy {
    Missing,
    Stale,
    Contradictory,
    Orphaned,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Proposal {
    #[serde(flatten)]
    pub correction: Correction,
    pub score: f64,
    pub state: State,
    /// Why it is in that state, where that needs saying.
    pub note: Option<String>,
    pub repository: String,
    pub commit: String,
    #[schemars(with = "dataforge_domain::time::TimeText")]
    pub proposed_at: Timestamp,
    #[schemars(with = "dataforge_domain::time::TimeText")]
    pub changed_at: Timestamp,
    #[schemars(with = "dataforge_domain::time::TimeText")]
    pub expires_at: Timestamp,
    /// Who approved, rejected or undid it. While it is open, that is an approval.
    pub decided_by: Option<String>,
    #[serde(default)]
    pub progress: Progress,
}

/// What has been done about a proposal, so that none of it is done twice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Progress {
    pub has_card: bool,
    /// Saved before the write, so that after a crash the value is known to be ours.
    pub is_sent: bool,
    /// The ingested description that the write hid.
    pub hid: Option<String>,
    pub is_withdrawn: bool,
    /// What the write removed or overwrote, in the catalog's own form: an edge with its properties,
    /// say. An undo puts exactly that back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub displaced: Option<serde_json::Value>,
    /// It was rejected or undone, and the catalog is not yet known to be free of its write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_being_taken_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProposalState")]
pub enum State {
    Applied,
    Held,
    Waiting,
    Rejected,
    Expired,
    Conflict,
    Undone,
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Applied,
        Self::Held,
        Self::Waiting,
        Self::Rejected,
        Self::Expired,
        Self::Conflict,
        Self::Undone,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Held => "held",
            Self::Waiting => "waiting",
            Self::Rejected => "rejected",
            Self::Expired => "expired",
            Self::Conflict => "conflict",
            Self::Undone => "undone",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Held | Self::Waiting)
    }
}

impl Correction {
    pub fn needs_person(&self) -> bool {
        self.is_delicate
            || self.after.is_none()
            || !matches!(self.kind, Facet::Description | Facet::Lineage)
    }

    /// The URN that it adds or removes.
    pub fn member(&self) -> &str {
        self.after
            .as_deref()
            .or(self.before.as_deref())
            .unwrap_or_default()
    }

    /// `shop.orders.total`.
    pub fn target(&self) -> String {
        self.column
            .iter()
            .fold(self.entity.name().into_owned(), |table, column| {
                format!("{table}.{column}")
            })
    }

    /// `add tag PII`, `set description`.
    pub fn action(&self) -> String {
        match (self.kind, self.after.is_some()) {
            (Facet::Description, true) => "set description".to_owned(),
            (Facet::Description, false) => "remove description".to_owned(),
            (Facet::Deprecation, _) => "deprecate".to_owned(),
            (kind, adds) => {
                let noun = if kind == Facet::Lineage {
                    "upstream"
                } else {
                    kind.name()
                };
                format!(
                    "{} {noun} {}",
                    if adds { "add" } else { "remove" },
                    Urn::new(self.member()).name()
                )
            }
        }
    }

    pub fn summary(&self) -> String {
        text::one_line(&format!("{} on {}", self.action(), self.target()))
    }

    /// Whether both set the one description of the same table or column.
    pub fn rivals(&self, other: &Self) -> bool {
        let column = |correction: &Self| correction.column.as_deref().map(str::to_lowercase);
        self.kind == Facet::Description
            && (self.kind, &self.entity) == (other.kind, &other.entity)
            && column(self) == column(other)
    }
}

impl Proposal {
    pub fn id(&self) -> &str {
        &self.correction.id
    }

    pub fn may_be_written(&self) -> bool {
        self.state.is_open() && (self.decided_by.is_some() || self.score >= AUTOMATIC)
    }

    pub fn merits_card(&self) -> bool {
        self.state == State::Held && self.score >= WORTH_ASKING
    }

    /// One whose write may have gone out stays open until that is known.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.state.is_open() && now >= self.expires_at && !self.progress.is_sent
    }

    /// Our edit stands over the ingested description.
    pub fn hides_ingestion(&self) -> bool {
        let Self {
            correction,
            progress,
            ..
        } = self;
        let is_written = self.state == State::Applied && progress.is_sent && !progress.is_withdrawn;
        is_written && correction.kind == Facet::Description && correction.after.is_some()
    }

    pub fn enter(&mut self, state: State, note: Option<String>, now: Timestamp) {
        if state != self.state {
            self.changed_at = now;
        }
        self.state = state;
        self.note = note;
    }
}
