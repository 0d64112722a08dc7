//! What people and ingestion have said about a dataset and its columns.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Urn;

/// A kind of metadata that can be corrected.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Facet {
    Description,
    Tag,
    Term,
    Owner,
    Deprecation,
    Lineage,
}

#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub description: Option<String>,
    pub tags: Vec<Urn>,
    pub terms: Vec<Urn>,
}

/// Each map is by column name, with the dataset's own notes under `None`.
#[derive(Clone, Debug, Default)]
pub struct Annotations {
    pub ingested: BTreeMap<Option<String>, Notes>,
    /// These hide an ingested description, and outlive their column.
    pub edited: BTreeMap<Option<String>, Notes>,
}

impl Facet {
    pub fn name(self) -> &'static str {
        match self {
            Self::Description => "description",
            Self::Tag => "tag",
            Self::Term => "term",
            Self::Owner => "owner",
            Self::Deprecation => "deprecation",
            Self::Lineage => "lineage",
        }
    }

    /// Whether its values are text, of which there is one, and not URNs, of which there is a set.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Description | Self::Deprecation)
    }
}

impl Notes {
    pub fn labels(&self) -> impl Iterator<Item = (Facet, &Urn)> {
        self.tags
            .iter()
            .map(|tag| (Facet::Tag, tag))
            .chain(self.terms.iter().map(|term| (Facet::Term, term)))
    }
}
