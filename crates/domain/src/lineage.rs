//! The part of the catalog's graph that a walk has read.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::OnceLock,
};

use super::{Edge, Kind, Snapshot, Urn, Via};

#[derive(Debug, Default)]
pub struct Lineage {
    pub snapshots: HashMap<Urn, Snapshot>,
    /// Entities that could not be read, or whose upstreams could not, with the reason.
    pub unreadable: HashMap<Urn, String>,
    /// Each dataset that has siblings, with its whole family in order of preference.
    families: HashMap<Urn, Vec<Urn>>,
    /// The display names that more than one model has, as the versions of a model often do.
    shared_names: OnceLock<HashSet<String>>,
}

/// A dataset together with its siblings, such as a dbt model and the table that it builds.
#[derive(Clone, Copy, Debug)]
pub struct Asset<'a> {
    /// The table itself comes first.
    pub members: &'a [Urn],
    lineage: &'a Lineage,
}

/// Everything upstream of one entity.
#[derive(Debug, Default)]
pub struct Reach {
    /// Each asset by its first member, and whether data still flows from it: false for one that
    /// is reached through training alone.
    pub assets: BTreeMap<Urn, bool>,
    /// What could not be read on the way. While there is any, more may lie upstream.
    pub unreadable: BTreeSet<Urn>,
}

impl Lineage {
    pub fn new(snapshots: HashMap<Urn, Snapshot>, unreadable: HashMap<Urn, String>) -> Self {
        let mut twins: HashMap<&Urn, Vec<&Urn>> = HashMap::new();
        for (urn, snapshot) in &snapshots {
            for sibling in &snapshot.siblings {
                twins.entry(urn).or_default().push(sibling);
                twins.entry(sibling).or_default().push(urn);
            }
        }
        let mut families = HashMap::new();
        for &first in twins.keys() {
            if families.contains_key(first) {
                continue;
            }
            let mut family = vec![first.clone()];
            let mut next = 0;
            while let Some(member) = family.get(next) {
                for &twin in &twins[member] {
                    if !family.contains(twin) {
                        family.push(twin.clone());
                    }
                }
                next += 1;
            }
            family.sort_by_cached_key(|urn| {
                let is_absent = snapshots.get(urn).is_some_and(|snapshot| !snapshot.exists);
                (is_absent, urn.is_on("dbt"), urn.clone())
            });
            families.extend(family.iter().map(|member| (member.clone(), family.clone())));
        }
        Self {
            snapshots,
            unreadable,
            families,
            shared_names: OnceLock::new(),
        }
    }

    /// What to call an entity. A model goes by its display name, with the name in its URN added
    /// where that is needed to tell it from another.
    pub fn name<'a>(&'a self, urn: &'a Urn) -> Cow<'a, str> {
        let display_name = (self.snapshots.get(urn))
            .and_then(|snapshot| snapshot.display_name.as_deref())
            .filter(|_| urn.kind() == Kind::Model);
        match display_name {
            None => urn.name(),
            Some(name) if self.shared_names().contains(name) => {
                format!("{name} ({})", urn.name()).into()
            }
            Some(name) => name.into(),
        }
    }

    fn shared_names(&self) -> &HashSet<String> {
        self.shared_names.get_or_init(|| {
            let mut seen = HashSet::new();
            (self.snapshots.iter())
                .filter(|(urn, model)| urn.kind() == Kind::Model && model.is_live())
                .map(|(urn, model)| match &model.display_name {
                    Some(name) => name.to_string(),
                    None => urn.name().into_owned(),
                })
                .filter(|name| !seen.insert(name.clone()))
                .collect()
        })
    }

    pub fn asset<'a>(&'a self, urn: &'a Urn) -> Asset<'a> {
        let members = self
            .families
            .get(urn)
            .map_or(std::slice::from_ref(urn), Vec::as_slice);
        Asset {
            members,
            lineage: self,
        }
    }

    /// Walks up from `start`, through cycles too.
    pub fn reach(&self, start: &Urn) -> Reach {
        let mut reach = Reach::default();
        let mut seen = HashSet::new();
        // Flowing edges go to the front, so an entity is first met by a flowing path if it has one.
        let mut queue = VecDeque::from([(start, true)]);
        while let Some((urn, flows)) = queue.pop_front() {
            let asset = self.asset(urn);
            if !seen.insert(asset.urn()) {
                continue;
            }
            if urn.kind() == Kind::Dataset {
                reach.assets.insert(asset.urn().clone(), flows);
            }
            let unreadable = asset
                .members
                .iter()
                .filter(|member| self.unreadable.contains_key(member));
            reach.unreadable.extend(unreadable.cloned());
            for edge in asset.upstreams() {
                match flows && edge.via != Via::Training {
                    true => queue.push_front((&edge.to, true)),
                    false => queue.push_back((&edge.to, false)),
                }
            }
        }
        reach
    }
}

impl<'a> Asset<'a> {
    pub fn urn(self) -> &'a Urn {
        &self.members[0]
    }

    pub fn snapshots(self) -> impl Iterator<Item = (&'a Urn, &'a Snapshot)> {
        self.members
            .iter()
            .filter_map(|urn| Some((urn, self.lineage.snapshots.get(urn)?)))
    }

    /// The siblings that stand for the table itself: those outside dbt, if any was ever ingested.
    pub fn tables(self) -> impl Iterator<Item = (&'a Urn, &'a Snapshot)> {
        let is_table = |(urn, snapshot): &(&Urn, &Snapshot)| snapshot.exists && !urn.is_on("dbt");
        let are_all_alike =
            self.members.len() == 1 || !self.snapshots().any(|member| is_table(&member));
        self.snapshots()
            .filter(move |member| are_all_alike || is_table(member))
    }

    /// Whether any member's schema has this column, in any letter case.
    pub fn has_column(self, name: &str) -> bool {
        let mut schemas = self
            .snapshots()
            .filter_map(|(_, snapshot)| snapshot.schema.as_ref());
        schemas.any(|schema| schema.has(name))
    }

    pub fn has_live_table(self) -> bool {
        self.tables().any(|(_, snapshot)| snapshot.is_live())
    }

    /// Why a member's own aspects could not be read.
    pub fn unreadable(self) -> Option<&'a str> {
        let mut missing = self
            .members
            .iter()
            .filter(|urn| !self.lineage.snapshots.contains_key(urn));
        missing
            .find_map(|urn| self.lineage.unreadable.get(urn))
            .map(String::as_str)
    }

    /// Nothing flows through a soft-deleted entity, so its edges are left out.
    pub fn upstreams(self) -> impl Iterator<Item = &'a Edge> {
        let kept = self.snapshots().filter(|(_, snapshot)| !snapshot.removed);
        kept.flat_map(|(_, snapshot)| &snapshot.upstreams)
            .filter(|edge| !self.members.contains(&edge.to))
    }

    /// The nearest assets upstream, looking through jobs, runs and features.
    pub fn parents(self) -> Vec<Asset<'a>> {
        let mut parents = Vec::new();
        let mut seen = HashSet::from([self.urn()]);
        let mut pending = vec![self];
        while let Some(next) = pending.pop() {
            for upstream in next.upstreams().map(|edge| self.lineage.asset(&edge.to)) {
                if seen.insert(upstream.urn()) {
                    match upstream.urn().kind() {
                        Kind::Dataset => parents.push(upstream),
                        _ => pending.push(upstream),
                    }
                }
            }
        }
        parents.sort_by_key(|parent| parent.urn());
        parents
    }

    /// Its members, and the jobs, runs and features between it and its parents.
    pub fn route(self) -> impl Iterator<Item = &'a Urn> {
        let mut route: Vec<_> = self.members.iter().collect();
        let mut seen = HashSet::new();
        let mut pending: Vec<_> = self.upstreams().collect();
        while let Some(edge) = pending.pop() {
            if edge.to.kind() != Kind::Dataset && seen.insert(&edge.to) {
                route.push(&edge.to);
                pending.extend(self.lineage.asset(&edge.to).upstreams());
            }
        }
        route.into_iter()
    }

    /// The nearest datasets that a model learned from.
    pub fn training_data(self) -> Vec<Asset<'a>> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut pending: Vec<_> = self.upstreams().map(|edge| (edge, false)).collect();
        while let Some((edge, is_trained_on)) = pending.pop() {
            let upstream = self.lineage.asset(&edge.to);
            let is_trained_on = is_trained_on || edge.via == Via::Training;
            match edge.to.kind() {
                _ if !seen.insert((upstream.urn(), is_trained_on)) => {}
                Kind::Dataset => found.extend(is_trained_on.then_some(upstream)),
                Kind::Model => {}
                _ => pending.extend(upstream.upstreams().map(|edge| (edge, is_trained_on))),
            }
        }
        found
    }

    /// The users and groups that own any member. DataHub cannot list an incident with any other assignee.
    pub fn owners(self) -> Vec<Urn> {
        let owners = self.snapshots().flat_map(|(_, snapshot)| &snapshot.owners);
        let people = owners.filter(|owner| matches!(owner.kind(), Kind::User | Kind::Group));
        people
            .cloned()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}
