//! Picks entities by URN, tag, platform or domain, and models by alias or stage.

use std::str::FromStr;

use anyhow::ensure;
use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{Asset, Snapshot, Urn};

/// Four times the longest URN that DataHub takes.
const LONGEST_PATTERN: usize = 2048;
const WILDCARDS: [char; 2] = ['*', '?'];
const GROUPS: [char; 3] = ['[', '{', '\\'];

/// Matches an entity that meets every condition given, whatever the letter case.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selector {
    /// A glob on the URN, or on the name within it.
    #[serde(rename = "match")]
    pub pattern: Option<Glob>,
    pub tag: Option<String>,
    pub platform: Option<String>,
    pub domain: Option<String>,
    /// An alias of a model's version, such as "champion".
    pub alias: Option<String>,
    /// An MLflow stage, such as "production".
    pub stage: Option<String>,
}

/// A pattern for a whole URN, or for the name within it.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Glob {
    text: String,
    /// `None` for plain text, which needs no compiling.
    matcher: Option<Box<GlobSet>>,
}

impl std::fmt::Debug for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.pattern.is_none()
            && self.tag.is_none()
            && self.platform.is_none()
            && self.domain.is_none()
            && self.alias.is_none()
            && self.stage.is_none()
    }

    /// Whether any sibling matches.
    pub fn matches(&self, asset: Asset) -> bool {
        asset.members.iter().any(|urn| {
            self.matches_entity(
                urn,
                asset
                    .snapshots()
                    .find(|(member, _)| *member == urn)
                    .map(|(_, snapshot)| snapshot),
            )
        })
    }

    pub fn matches_entity(&self, urn: &Urn, snapshot: Option<&Snapshot>) -> bool {
        let holds = |wanted: &Option<String>, entity_type, found: &[Urn]| {
            wanted.as_deref().is_none_or(|wanted| {
                let wanted = Urn::qualify(entity_type, wanted);
                found
                    .iter()
                    .any(|urn| urn.as_str().eq_ignore_ascii_case(wanted.as_str()))
            })
        };
        // DataHub's MLflow connector gives a stage as a tag.
        let stage = self.stage.as_ref().map(|stage| format!("mlflow_{stage}"));
        let has_alias = |wanted: &str| {
            let version = snapshot.and_then(|snapshot| snapshot.version.as_ref());
            let mut aliases = version.iter().flat_map(|version| &version.aliases);
            aliases.any(|alias| alias.eq_ignore_ascii_case(wanted))
        };
        self.pattern.as_ref().is_none_or(|glob| glob.matches(urn))
            && self.alias.as_deref().is_none_or(has_alias)
            && holds(
                &stage,
                "tag",
                snapshot.map_or(&[], |snapshot| &snapshot.tags),
            )
            && holds(
                &self.tag,
                "tag",
                snapshot.map_or(&[], |snapshot| &snapshot.tags),
            )
            && holds(
                &self.domain,
                "domain",
                snapshot.map_or(&[], |snapshot| &snapshot.domains),
            )
            && (self.platform.is_none()
                || holds(&self.platform, "dataPlatform", urn.platform().as_slice()))
    }
}

impl Glob {
    fn matches(&self, urn: &Urn) -> bool {
        let is_match = |text: &str| {
            // A pasted URN matches itself even if it holds brackets or braces.
            self.text.eq_ignore_ascii_case(text)
                || self
                    .matcher
                    .as_ref()
                    .is_some_and(|matcher| matcher.is_match(text))
        };
        is_match(urn.as_str()) || is_match(&urn.name())
    }

    /// Text that everything it matches holds, in some letter case.
    pub(super) fn fixed_text(&self) -> &str {
        let before_choices = self.text.split(GROUPS).next().unwrap_or_default();
        // `**/` may match no slash at all.
        before_choices
            .split(WILDCARDS)
            .map(|run| run.trim_matches('/'))
            .max_by_key(|run| run.len())
            .unwrap_or_default()
    }
}

impl FromStr for Glob {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        ensure!(
            text.len() <= LONGEST_PATTERN,
            "a pattern may have at most {LONGEST_PATTERN} bytes"
        );
        let compile =
            || GlobSet::new([GlobBuilder::new(text).case_insensitive(true).build()?]).map(Box::new);
        let matcher = (text.contains(WILDCARDS) || text.contains(GROUPS))
            .then(compile)
            .transpose()?;
        Ok(Self {
            text: text.to_owned(),
            matcher,
        })
    }
}

impl TryFrom<String> for Glob {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
