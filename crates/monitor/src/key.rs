//! What identifies a check, and one check of one entity.

use std::{fmt, sync::Arc};

use dataforge_domain::{Urn, text};
use serde::{Deserialize, Serialize};

/// A check's name, such as `freshness`. One that is read from an incident may name a check that
/// this release lacks.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct CheckName(Arc<str>);

/// Identifies an incident: never by its text, its measurements or the models that it hurts.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct CheckKey {
    pub entity: Urn,
    pub check: CheckName,
}

impl CheckName {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// The name under which gaps in a model's lineage are reported. No check has it.
    pub fn lineage() -> Self {
        Self::new("lineage")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name as a heading.
    pub fn capitalized(&self) -> String {
        let mut letters = self.0.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        first.chain(letters).collect()
    }
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl CheckKey {
    pub fn new(entity: &Urn, check: &CheckName) -> Self {
        Self {
            entity: entity.clone(),
            check: check.clone(),
        }
    }

    /// Part of every incident's URN, so it must never change.
    pub fn fingerprint(&self) -> String {
        text::digest(&format!("{}\n{}", self.check, self.entity), 16)
    }
}
