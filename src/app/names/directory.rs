//! What entities are called, and which of them a name means.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::OnceLock,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    domain::{Kind, Urn, text},
    spelling,
    store::Record,
};

const CANDIDATES_LISTED: usize = 20;
const SUGGESTIONS: usize = 3;
/// Twice the longest URN that DataHub takes.
const LONGEST_NAME: usize = 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Directory {
    pub(super) entries: BTreeMap<Urn, Entry>,
    /// When the names of people and groups were last all read.
    #[serde(default)]
    pub(super) refreshed: Option<Timestamp>,
    /// The entities that go by each name, in lower case.
    #[serde(skip)]
    index: OnceLock<HashMap<String, Vec<(Fit, Urn)>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Entry {
    /// DataHub's name for it, if its URN does not say the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<str>>,
    /// What to show for a model whose name is also another's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Box<str>>,
    /// A model's groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Urn>,
    /// The sibling under which a dataset is checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leader: Option<Urn>,
    /// Deleted, deprecated or archived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_retired: bool,
}

/// How well a name fits an entity, from the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Whole,
    /// Such as `orders` for `shop.orders`.
    Ending,
    Retired,
}

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Ambiguous(String),
}

impl Record for Directory {
    const KIND: &'static str = "names";
    const IS_CACHED: bool = true;
}

/// `None` for a name that is no URN.
pub(super) fn as_urn(name: &str) -> Result<Option<Urn>, NameError> {
    if name.trim().starts_with("urn:") {
        name.parse().map(Some).map_err(NameError::Malformed)
    } else if name.len() > LONGEST_NAME {
        let message = format!("a name has at most {LONGEST_NAME} bytes");
        Err(NameError::Malformed(message))
    } else {
        Ok(None)
    }
}

impl Directory {
    pub(super) fn new(entries: BTreeMap<Urn, Entry>) -> Self {
        Self {
            entries,
            ..Self::default()
        }
    }

    /// One that knows these entities by the names in their URNs.
    pub fn of(urns: impl IntoIterator<Item = Urn>) -> Self {
        Self::new((urns.into_iter().map(|urn| (urn, Entry::default()))).collect())
    }

    /// What to call an entity. A dataset keeps the name in its URN, which says its schema too.
    pub fn display<'a>(&'a self, urn: &'a Urn) -> Cow<'a, str> {
        (self.entries.get(urn))
            .filter(|_| urn.kind() != Kind::Dataset)
            .and_then(|entry| entry.label.as_deref().or(entry.name.as_deref()))
            .map_or_else(|| urn.name(), Cow::Borrowed)
    }

    /// Whether it is one of the models, datasets and platforms that are listed here.
    pub fn is_checked(&self, urn: &Urn) -> bool {
        super::CHECKED_OR_PLATFORM.contains(&urn.kind()) && self.entries.contains_key(urn)
    }

    /// The entity of one of `kinds` that a name means. A URN means itself.
    pub fn one(&self, name: &str, kinds: &[Kind]) -> Result<Urn, NameError> {
        match <[Urn; 1]>::try_from(self.all(name, kinds)?) {
            Ok([urn]) => Ok(urn),
            Err(versions) => Err(self.ambiguous(name, &versions)),
        }
    }

    /// Like [`Self::one`], but a model group means all its models that are in use.
    pub fn all(&self, name: &str, kinds: &[Kind]) -> Result<Vec<Urn>, NameError> {
        let found = match as_urn(name)? {
            Some(urn) => BTreeSet::from([urn]),
            None => self.matches(name, kinds),
        };
        let is_group = |urn: &&Urn| urn.kind() == Kind::ModelGroup && kinds.contains(&Kind::Model);
        let (groups, others): (Vec<_>, Vec<_>) = found.iter().partition(is_group);
        match (&groups[..], &others[..]) {
            ([], []) => Err(self.unknown(name, kinds)),
            ([], [only]) => Ok(vec![(*only).clone()]),
            ([group], _) => match self.members(group) {
                members if !others.iter().all(|other| members.contains(other)) => {
                    Err(self.ambiguous(name, &found))
                }
                members if members.is_empty() => Err(NameError::Unknown(format!(
                    "the group {group} has no model that is in use"
                ))),
                members => Ok(members),
            },
            _ => Err(self.ambiguous(name, &found)),
        }
    }

    /// The entities and model groups that a name fits best.
    pub(super) fn matches(&self, name: &str, kinds: &[Kind]) -> BTreeSet<Urn> {
        let found = self.index().get(&name.trim().to_lowercase());
        let found = (found.into_iter().flatten()).filter(|(_, urn)| is_among(urn, kinds));
        let best = found.clone().map(|(fit, _)| *fit).min();
        (found.filter(|(fit, _)| Some(*fit) == best))
            .map(|(_, urn)| urn.clone())
            .collect()
    }

    fn members(&self, group: &Urn) -> Vec<Urn> {
        (self.entries.iter())
            .filter(|(_, model)| !model.is_retired && model.groups.contains(group))
            .map(|(urn, _)| urn.clone())
            .collect()
    }

    fn index(&self) -> &HashMap<String, Vec<(Fit, Urn)>> {
        self.index.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for (urn, entry) in &self.entries {
                let mut add = |name: &str, fit| {
                    let fit = if entry.is_retired { Fit::Retired } else { fit };
                    let meant = entry.leader.as_ref().unwrap_or(urn).clone();
                    (index.entry(name.to_lowercase()).or_default()).push((fit, meant));
                };
                let own = urn.name();
                add(&own, Fit::Whole);
                for (at, _) in own.match_indices(['.', '/']) {
                    add(&own[at + 1..], Fit::Ending);
                }
                // A table's display name is usually the end of its URN's, and no surer than that.
                let fit = match urn.kind() {
                    Kind::Dataset => Fit::Ending,
                    _ => Fit::Whole,
                };
                for name in entry.name.iter().chain(&entry.label) {
                    add(name, fit);
                }
            }
            index.remove("");
            index
        })
    }

    fn unknown(&self, name: &str, kinds: &[Kind]) -> NameError {
        let known = (self.index().iter())
            .filter(|(_, found)| found.iter().any(|(_, urn)| is_among(urn, kinds)));
        let near = spelling::near(name.trim(), known.map(|(name, _)| name));
        let near: Vec<_> = (near.iter().take(SUGGESTIONS))
            .map(|name| text::code(name))
            .collect();
        let nouns: Vec<_> = kinds.iter().map(|kind| noun(*kind)).collect();
        let mut message = format!("no {} is named {}", either(&nouns), text::code(name));
        if !near.is_empty() {
            message += &format!("; did you mean {}?", either(&near));
        }
        NameError::Unknown(message)
    }

    fn ambiguous<'a>(&self, name: &str, found: impl IntoIterator<Item = &'a Urn>) -> NameError {
        let line = |urn: &Urn| match self.entries.get(urn).and_then(|entry| entry.name.as_ref()) {
            Some(name) => format!("- {urn} ({name})"),
            None => format!("- {urn}"),
        };
        let mut lines: Vec<_> = found.into_iter().map(line).collect();
        let count = lines.len();
        if count > CANDIDATES_LISTED {
            lines.truncate(CANDIDATES_LISTED);
            lines.push(format!("- and {} more", count - CANDIDATES_LISTED));
        }
        NameError::Ambiguous(format!(
            "{} could mean any of these {count}; give a fuller name or the URN:\n{}",
            text::code(name),
            lines.join("\n")
        ))
    }
}

fn is_among(urn: &Urn, kinds: &[Kind]) -> bool {
    kinds.contains(&match urn.kind() {
        Kind::ModelGroup => Kind::Model,
        kind => kind,
    })
}

fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Model => "model",
        Kind::Dataset => "dataset",
        Kind::Platform => "platform",
        Kind::Job => "job",
        Kind::Flow => "pipeline",
        Kind::Dashboard => "dashboard",
        Kind::Chart => "chart",
        _ => "entity",
    }
}

/// "a, b or c".
fn either(words: &[impl AsRef<str>]) -> String {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    match words.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}
