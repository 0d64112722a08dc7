//! The measurements behind a finding, and what the rest of the product may ask of them.

use std::{fmt::Debug, sync::Arc};

use dataforge_domain::{IncidentType, Urn, text};
use jiff::Timestamp;
use serde::{Serialize, Serializer, de::DeserializeOwned};
use serde_json::{Value, json};

const LONGEST_TITLE: usize = 240;

/// A check's evidence. It is stored in incidents as a JSON object, so every later release must
/// read it, and it must hold no raw value.
pub trait Describe: Debug + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The `kind` in its JSON: the name of its check.
    const KIND: &'static str;
    const INCIDENT_TYPE: IncidentType;
    /// Whether an incident is updated for any change to the evidence, and not only to its fault.
    /// Set it if a lost baseline is rebuilt from the evidence.
    const IS_KEPT_EXACT: bool = false;

    /// The fault's parts, without measurements, such as `removed:amount`. After a person resolves
    /// an incident, only a part that it lacked opens another.
    fn fault(&self) -> Vec<String>;

    fn description(&self, entity: &Urn) -> Description;

    fn fault_kind(&self) -> FaultKind {
        FaultKind::Other
    }

    /// What the fault costs a model, in Markdown. The incident of its cause says so too.
    fn cost(&self, _entity: &Urn) -> Option<String> {
        None
    }

    /// About half of it, for an incident that would be too long. The result counts what it leaves
    /// out in a field named `omitted`.
    fn halved(&self) -> Option<Self> {
        None
    }

    /// When its baseline was taken from the data itself, if it was.
    fn baseline_first_seen(&self) -> Option<Timestamp> {
        None
    }
}

/// What a fault does to the data. That decides what it can cause, and be caused by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Stalled {
        last_write: Timestamp,
        due: Timestamp,
        /// Nothing has been heard, so it may be the ingestion that stopped and not the data.
        is_silent: bool,
    },
    Deleted,
    ColumnsBroken(Vec<String>),
    ColumnsAdded(Vec<String>),
    ColumnsDrifted {
        columns: Vec<String>,
        /// Each of them has gained nulls.
        are_null: bool,
    },
    TooFewRows {
        /// The start of the first bad day that is still reported.
        from: Timestamp,
    },
    TooManyRows,
    /// A model's predictions are unlike its earlier ones.
    ScoresChanged {
        /// They have only moved, as they would if its rows had.
        is_shift: bool,
        are_null: bool,
    },
    ModelHurt {
        /// Those that account for the loss.
        features: Vec<String>,
        /// Its log has no features to account for it.
        is_blind: bool,
    },
    /// It neither explains another fault nor is explained by one.
    Other,
}

/// A finding in words. The title is plain and holds no figure that changes with every pass; the rest is Markdown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub title: String,
    pub summary: String,
    pub details: Vec<String>,
    pub next_step: String,
}

/// The command that accepts an entity's change, as Markdown.
pub(crate) fn accept_command(entity: &Urn) -> String {
    let urn = text::shell_word(entity.as_str());
    text::code(&format!("dataforge accept {urn}"))
}

/// The evidence of any check.
#[derive(Clone, Debug)]
pub struct Evidence {
    inner: Arc<dyn AnyEvidence>,
    pub incident_type: IncidentType,
    pub is_kept_exact: bool,
}

/// [`Describe`] without its type.
trait AnyEvidence: Debug + Send + Sync {
    fn json(&self) -> Value;
    fn fault(&self) -> Vec<String>;
    fn description(&self, entity: &Urn) -> Description;
    fn fault_kind(&self) -> FaultKind;
    fn cost(&self, entity: &Urn) -> Option<String>;
    fn halved(&self) -> Option<Evidence>;
    fn baseline_first_seen(&self) -> Option<Timestamp>;
}

impl<E: Describe> AnyEvidence for E {
    fn json(&self) -> Value {
        let mut json = json!(self);
        json["kind"] = json!(E::KIND);
        json
    }

    fn fault(&self) -> Vec<String> {
        Describe::fault(self)
    }

    fn description(&self, entity: &Urn) -> Description {
        Describe::description(self, entity)
    }

    fn fault_kind(&self) -> FaultKind {
        Describe::fault_kind(self)
    }

    fn cost(&self, entity: &Urn) -> Option<String> {
        Describe::cost(self, entity)
    }

    fn halved(&self) -> Option<Evidence> {
        Describe::halved(self).map(Evidence::new)
    }

    fn baseline_first_seen(&self) -> Option<Timestamp> {
        Describe::baseline_first_seen(self)
    }
}

impl Evidence {
    pub fn new<E: Describe>(evidence: E) -> Self {
        Self {
            inner: Arc::new(evidence),
            incident_type: E::INCIDENT_TYPE,
            is_kept_exact: E::IS_KEPT_EXACT,
        }
    }

    /// Reads stored evidence, if it is of this kind.
    pub fn parse<E: Describe>(json: &Value) -> Option<E> {
        E::deserialize(json)
            .ok()
            .filter(|_| json["kind"] == E::KIND)
    }

    pub fn json(&self) -> Value {
        self.inner.json()
    }

    pub fn fault(&self) -> Vec<String> {
        self.inner.fault()
    }

    pub fn description(&self, entity: &Urn) -> Description {
        let description = self.inner.description(entity);
        let title = text::shorten(&text::one_line(&description.title), LONGEST_TITLE);
        Description {
            title,
            ..description
        }
    }

    pub fn fault_kind(&self) -> FaultKind {
        self.inner.fault_kind()
    }

    pub fn cost(&self, entity: &Urn) -> Option<String> {
        self.inner.cost(entity)
    }

    pub fn halved(&self) -> Option<Self> {
        self.inner.halved()
    }

    pub fn baseline_first_seen(&self) -> Option<Timestamp> {
        self.inner.baseline_first_seen()
    }
}

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl FaultKind {
    pub fn columns(&self) -> &[String] {
        match self {
            Self::ColumnsBroken(columns)
            | Self::ColumnsAdded(columns)
            | Self::ColumnsDrifted { columns, .. } => columns,
            _ => &[],
        }
    }

    pub fn is_silence(&self) -> bool {
        matches!(
            self,
            Self::Stalled {
                is_silent: true,
                ..
            }
        )
    }
}
