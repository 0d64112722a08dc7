//! The state of everything that a document depends on, at one moment.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use dataforge_domain::{Change, Lineage, Overlay, Schema, Urn, schema::Lookup, text};
use jiff::Timestamp;

use super::{
    feeds::{self, Feeds},
    hop::{Hop, Snapshots},
    state::State,
};

/// What a document is about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub entities: Vec<Urn>,
    /// When there are any, they stand in place of all that is one hop from `entities`.
    pub against: Vec<Urn>,
}

#[derive(Clone, Debug)]
pub struct Fingerprint {
    pub scope: Scope,
    pub(super) states: BTreeMap<Urn, Arc<State>>,
    pub(super) feeds: Feeds,
    /// What the catalog still showed of the entities that were taken under an overlay.
    pub(super) behind: BTreeMap<Urn, Arc<State>>,
}

/// A person's or agent's word that a document was true of this fingerprint.
#[derive(Clone, Debug)]
pub struct Record {
    pub verified: Timestamp,
    pub fingerprint: Fingerprint,
}

/// The catalog as it was just read, under an overlay.
pub struct Present {
    pub lineage: Lineage,
    states: HashMap<Urn, OnceLock<Arc<State>>>,
    behind: HashMap<Urn, Arc<State>>,
}

impl Scope {
    pub fn is_empty(&self) -> bool {
        self.entities.is_empty() && self.against.is_empty()
    }

    pub fn named(&self) -> impl Iterator<Item = &Urn> {
        self.entities.iter().chain(&self.against)
    }

    /// Every entity that the fingerprint covers, as far as `snapshots` tell.
    pub fn covered<'a>(&'a self, snapshots: &'a Snapshots) -> BTreeSet<&'a Urn> {
        let mut covered: BTreeSet<_> = self.named().collect();
        for entity in self.entities.iter().filter(|_| self.against.is_empty()) {
            covered.extend(Hop::around(entity, snapshots).all());
        }
        covered
    }
}

impl Fingerprint {
    /// Equal digests mean that nothing covered has changed.
    pub fn digest(&self) -> String {
        text::digest(
            &self
                .states
                .values()
                .map(|state| state.id())
                .collect::<String>(),
            16,
        )
    }

    pub fn covered(&self) -> impl Iterator<Item = &Urn> {
        self.states.keys()
    }

    /// Each entity with a job or run that wrote it.
    pub fn producers(&self) -> impl Iterator<Item = (&Urn, &Urn)> {
        self.states
            .iter()
            .flat_map(|(urn, state)| state.producers().map(move |producer| (urn, producer)))
    }

    /// Whether it holds changes that the catalog did not show yet.
    pub fn is_ahead(&self) -> bool {
        !self.behind.is_empty()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.scope, &self.feeds, self.digest()) == (&other.scope, &other.feeds, other.digest())
            && self.behind.keys().eq(other.behind.keys())
    }
}

impl Present {
    pub fn new(mut lineage: Lineage, overlay: &Overlay) -> Self {
        let mut behind = HashMap::new();
        for (urn, changes) in overlay {
            let Some(snapshot) = lineage.snapshots.get_mut(urn) else {
                continue;
            };
            let before = State::of(urn, snapshot);
            let Some(schema) = &mut snapshot.schema else {
                continue;
            };
            let changes: Vec<_> = changes
                .iter()
                .filter_map(|change| as_spelled_in(schema, change))
                .collect();
            schema.apply(changes);
            if State::of(urn, snapshot).columns != before.columns {
                behind.insert(urn.clone(), Arc::new(before));
            }
        }
        let states = lineage
            .snapshots
            .keys()
            .map(|urn| (urn.clone(), OnceLock::new()))
            .collect();
        Self {
            lineage,
            states,
            behind,
        }
    }

    /// The error says what could not be read.
    pub fn fingerprint(&self, scope: &Scope) -> Result<Fingerprint, String> {
        Ok(Fingerprint {
            feeds: self.feeds(scope),
            ..self.without_feeds(scope)?
        })
    }

    /// Feeds are the costly part, and matter only once an upstream column has changed.
    pub(super) fn without_feeds(&self, scope: &Scope) -> Result<Fingerprint, String> {
        let mut states = BTreeMap::new();
        let mut behind = BTreeMap::new();
        for urn in scope.covered(&self.lineage.snapshots) {
            let (None, Some(snapshot)) = (
                self.lineage.unreadable.get(urn),
                self.lineage.snapshots.get(urn),
            ) else {
                let reason = self
                    .lineage
                    .unreadable
                    .get(urn)
                    .map_or("it was not asked for", String::as_str);
                return Err(format!("cannot read {}: {reason}", urn.name()));
            };
            states.insert(
                urn.clone(),
                self.states[urn]
                    .get_or_init(|| Arc::new(State::of(urn, snapshot)))
                    .clone(),
            );
            behind.extend(
                self.behind
                    .get(urn)
                    .map(|state| (urn.clone(), state.clone())),
            );
        }
        Ok(Fingerprint {
            scope: scope.clone(),
            states,
            feeds: Feeds::new(),
            behind,
        })
    }

    /// Empty with `against`, since every column of an entity that is named there counts.
    pub(super) fn feeds(&self, scope: &Scope) -> Feeds {
        if scope.against.is_empty() {
            feeds::of(&scope.entities, &self.lineage.snapshots)
        } else {
            Feeds::new()
        }
    }
}

/// A commit's change under the catalog's names and types. `None` if the schema shows it already.
fn as_spelled_in(schema: &Schema, change: &Change) -> Option<Change> {
    let mut change = change.clone();
    let Lookup::Found(known) = schema.find(change.column()) else {
        return matches!(change, Change::Added { .. }).then_some(change);
    };
    match &mut change {
        Change::Added { .. } => return None,
        Change::Renamed {
            column, data_type, ..
        } => {
            column.clone_from(&known.name);
            data_type.clone_from(&known.data_type);
        }
        Change::Removed { column, .. } | Change::Retyped { column, .. } => {
            column.clone_from(&known.name)
        }
    }
    Some(change)
}
