//! Custom assertions, which DataHub shows in a dataset's Quality tab.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::Urn;

pub struct Assertion {
    pub urn: Urn,
    pub dataset: Urn,
    /// The heading that DataHub groups it under.
    pub category: String,
    pub description: String,
}

pub struct AssertionResult {
    pub at: Timestamp,
    pub verdict: Verdict,
    /// Why, in one line.
    pub note: String,
    /// More to show beside it, as keys and values.
    pub properties: Vec<(&'static str, String)>,
    pub link: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Failure,
    /// The check should have run, and could not.
    Error,
    /// Neither a pass nor a failure: the check has nothing to judge.
    Init,
    Success,
}

impl Assertion {
    /// It names no column, since DataHub could then take the column for the assertion's dataset.
    pub(super) fn input(&self) -> Value {
        json!({
            "entityUrn": self.dataset, "type": self.category, "description": self.description,
            "platform": {"name": "dataforge"},
        })
    }
}

impl AssertionResult {
    pub(super) fn input(&self) -> Value {
        let properties = [("note", &self.note)]
            .into_iter()
            .chain(self.properties.iter().map(|(key, value)| (*key, value)))
            .map(|(key, value)| json!({"key": key, "value": value}));
        let error = (self.verdict == Verdict::Error)
            .then(|| json!({"type": "UNKNOWN_ERROR", "message": self.note}));
        json!({
            "timestampMillis": self.at.as_millisecond(), "type": self.verdict, "error": error,
            "properties": Value::from_iter(properties), "externalUrl": self.link,
        })
    }
}

/// An incident's aspect, with the assertion as its source.
pub fn with_source(mut incident: Value, assertion: &Urn) -> Value {
    incident["source"] = json!({"type": "ASSERTION_FAILURE", "sourceUrn": assertion});
    incident
}
