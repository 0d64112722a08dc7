//! The ways in which a column can be broken.

use serde::{Deserialize, Serialize};

/// What the caller already knows of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// However far it has moved, its values are true.
    Sound,
    /// It is broken. The likeliest repair is made without asking for proof.
    Broken,
}

/// No variant holds a value from the data, so each can go into an incident.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Nulls,
    Stuck,
    NewValues,
    Replaced,
    Rescaled,
    Reversed,
    Distorted,
    Relabelled,
    Mismatched,
    Noisy,
    Swapped,
    /// The current rows lack the column.
    Missing,
    /// A prediction column's scores no longer follow the features.
    ForeignScores,
}

impl Fault {
    /// Completes a sentence that starts with the column's name.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Nulls => "has gone null",
            Self::Stuck => "is stuck at one value",
            Self::NewValues => "holds values that the reference never did",
            Self::Replaced => "has had some of its values replaced by others",
            Self::Rescaled => "is on another scale",
            Self::Reversed => "runs the other way",
            Self::Distorted => "has kept its order but not its values",
            Self::Relabelled => "has other names for its labels",
            Self::Mismatched => "holds values that do not fit their rows",
            Self::Noisy => "has had noise added",
            Self::Swapped => "has changed places with another column",
            Self::Missing => "is missing",
            Self::ForeignScores => "does not follow the features as it did",
        }
    }
}
