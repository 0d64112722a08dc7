//! The ways in which an entity can differ from the state that a document was verified against.

use std::collections::BTreeSet;

use dataforge_domain::{Change, Kind, Urn, text};
use jiff::Timestamp;
use serde::Serialize;

use super::{Renames, state::State};

/// The kinds of change, by the names that `--ignore` takes.
pub const KINDS: [&str; 9] = [
    "rename",
    "drop",
    "retype",
    "add",
    "owner",
    "deprecation",
    "definition",
    "lineage",
    "deletion",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    pub entity: Urn,
    pub kind: &'static str,
    #[serde(flatten)]
    pub what: What,
    pub reason: String,
    /// When it happened, where the catalog says.
    pub at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum What {
    OwnersChanged {
        added: Vec<Urn>,
        removed: Vec<Urn>,
    },
    Deprecated,
    Undeprecated,
    DefinitionChanged,
    DependencyAdded {
        relation: Relation,
        dependency: Urn,
    },
    DependencyRemoved {
        relation: Relation,
        dependency: Urn,
    },
    Deleted,
    Appeared,
    #[serde(untagged)]
    Column(Change),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Upstream,
    Output,
    Sibling,
    Job,
}

impl Difference {
    pub(super) fn new(entity: &Urn, what: What) -> Self {
        let reason = format!("{}: {}", text::one_line(&entity.name()), what.describe());
        Self {
            entity: entity.clone(),
            kind: what.kind(),
            what,
            reason,
            at: None,
        }
    }

    pub fn column_change(&self) -> Option<&Change> {
        if let What::Column(change) = &self.what {
            Some(change)
        } else {
            None
        }
    }
}

impl What {
    fn kind(&self) -> &'static str {
        match self {
            Self::Column(Change::Renamed { certain: true, .. }) => "rename",
            // Until someone confirms the rename, all that is known is that the column is gone.
            Self::Column(Change::Removed { .. } | Change::Renamed { .. }) => "drop",
            Self::Column(Change::Retyped { .. }) => "retype",
            Self::Column(Change::Added { .. }) => "add",
            Self::OwnersChanged { .. } => "owner",
            Self::Deprecated | Self::Undeprecated => "deprecation",
            Self::DefinitionChanged => "definition",
            Self::DependencyAdded { .. } | Self::DependencyRemoved { .. } | Self::Appeared => {
                "lineage"
            }
            Self::Deleted => "deletion",
        }
    }

    fn describe(&self) -> String {
        let link = |relation: &Relation, urn: &Urn, verb| {
            format!(
                "{} {} {verb}",
                format!("{relation:?}").to_lowercase(),
                text::code(&urn.name())
            )
        };
        match self {
            Self::Column(change) => change.describe(text::code),
            Self::OwnersChanged { added, removed } => {
                let sides = [(added, "added"), (removed, "removed")]
                    .into_iter()
                    .filter(|(urns, _)| !urns.is_empty());
                let names =
                    |urns: &[Urn]| text::list(urns.iter().map(|urn| text::code(&urn.name())), 5);
                sides
                    .map(|(urns, verb)| format!("owner {} {verb}", names(urns)))
                    .collect::<Vec<_>>()
                    .join(", ")
            }
            Self::Deprecated => "deprecated".to_owned(),
            Self::Undeprecated => "no longer deprecated".to_owned(),
            Self::DefinitionChanged => "its view or query definition changed".to_owned(),
            Self::DependencyAdded {
                relation,
                dependency,
            } => link(relation, dependency, "added"),
            Self::DependencyRemoved {
                relation,
                dependency,
            } => link(relation, dependency, "removed"),
            Self::Deleted => "deleted from the catalog".to_owned(),
            Self::Appeared => "appeared in the catalog".to_owned(),
        }
    }
}

/// The error says why the two cannot be compared.
pub(super) fn between(
    before: &State,
    after: &State,
    renames: &Renames,
) -> Result<Vec<What>, String> {
    match (before.gone, after.gone) {
        (false, true) => return Ok(vec![What::Deleted]),
        (true, false) => return Ok(vec![What::Appeared]),
        _ => {}
    }
    let mut found = Vec::new();
    if before.columns != after.columns {
        if after.columns.is_empty() {
            return Err(format!(
                "the catalog lists no columns for {} any more; check its ingestion",
                after.urn.name()
            ));
        }
        found.extend(
            renames
                .diff(&after.urn, before.schema(), &after.schema())
                .into_iter()
                .map(What::Column),
        );
    }
    let only_in = |one: &BTreeSet<Urn>, other: &BTreeSet<Urn>| {
        one.difference(other).cloned().collect::<Vec<_>>()
    };
    if before.owners != after.owners {
        let added = only_in(&after.owners, &before.owners);
        let removed = only_in(&before.owners, &after.owners);
        found.push(What::OwnersChanged { added, removed });
    }
    if before.deprecated != after.deprecated {
        found.push(if after.deprecated {
            What::Deprecated
        } else {
            What::Undeprecated
        });
    }
    if before.definition != after.definition {
        found.push(What::DefinitionChanged);
    }
    let upstream = if after.urn.kind() == Kind::Flow {
        Relation::Job
    } else {
        Relation::Upstream
    };
    for (relation, old, new) in [
        (upstream, &before.upstreams, &after.upstreams),
        (Relation::Output, &before.outputs, &after.outputs),
        (Relation::Sibling, &before.siblings, &after.siblings),
    ] {
        found.extend(
            only_in(new, old)
                .into_iter()
                .map(|dependency| What::DependencyAdded {
                    relation,
                    dependency,
                }),
        );
        found.extend(
            only_in(old, new)
                .into_iter()
                .map(|dependency| What::DependencyRemoved {
                    relation,
                    dependency,
                }),
        );
    }
    Ok(found)
}
