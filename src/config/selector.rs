//! Picks entities by URN, tag, platform or domain.

use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use crate::domain::{Asset, Snapshot, Urn};

/// Matches an entity that meets every condition given, whatever the letter case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    #[serde(rename = "match")]
    pub pattern: Option<Glob>,
    pub tag: Option<String>,
    pub platform: Option<String>,
    pub domain: Option<String>,
}

/// A pattern for a whole URN, or for the name within it.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Glob {
    text: String,
    matcher: GlobMatcher,
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.pattern.is_none() && self.tag.is_none() && self.platform.is_none() && self.domain.is_none()
    }

    /// Whether any sibling matches.
    pub fn matches(&self, asset: Asset) -> bool {
        asset.members.iter().any(|urn| {
            self.matches_entity(urn, asset.snapshots().find(|(member, _)| *member == urn).map(|(_, snapshot)| snapshot))
        })
    }

    pub fn matches_entity(&self, urn: &Urn, snapshot: Option<&Snapshot>) -> bool {
        let holds = |wanted: &Option<String>, entity_type, found: &[Urn]| {
            wanted.as_deref().is_none_or(|wanted| {
                let wanted = Urn::qualify(entity_type, wanted);
                found.iter().any(|urn| urn.as_str().eq_ignore_ascii_case(wanted.as_str()))
            })
        };
        self.pattern.as_ref().is_none_or(|glob| glob.matches(urn))
            && holds(&self.tag, "tag", snapshot.map_or(&[], |snapshot| &snapshot.tags))
            && holds(&self.domain, "domain", snapshot.map_or(&[], |snapshot| &snapshot.domains))
            && (self.platform.is_none() || holds(&self.platform, "dataPlatform", urn.platform().as_slice()))
    }
}

impl Glob {
    fn matches(&self, urn: &Urn) -> bool {
        // A pasted URN matches itself even if it holds brackets or braces.
        self.text == urn.as_str() || self.matcher.is_match(urn.as_str()) || self.matcher.is_match(&*urn.name())
    }
}

impl FromStr for Glob {
    type Err = globset::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let matcher = GlobBuilder::new(text).case_insensitive(true).build()?.compile_matcher();
        Ok(Self { text: text.to_owned(), matcher })
    }
}

impl TryFrom<String> for Glob {
    type Error = globset::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
