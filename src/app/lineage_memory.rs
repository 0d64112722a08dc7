//! Remembers the lineage of earlier passes. A re-ingestion can empty an entity's upstreams for a
//! moment, and that must neither split an incident nor turn a model green.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    catalog::Walk,
    domain::{Edge, Snapshot, Urn, Via},
    store::{Batch, Record, Store},
};

/// How long links may stay missing before they count as removed.
const GRACE: SignedDuration = SignedDuration::from_hours(2);
const ID: &str = "catalog";

/// Where an entity points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Link {
    #[serde(rename = "d")]
    Data,
    #[serde(rename = "t")]
    Training,
    #[serde(rename = "s")]
    Sibling,
}

#[derive(Default)]
pub struct LineageMemory {
    links: HashMap<Urn, Vec<(Urn, Link)>>,
    /// The entities that have lost links, and since when.
    missing: BTreeMap<Urn, Timestamp>,
}

/// The memory as it is stored. Each URN is spelled once.
#[derive(Default, Serialize, Deserialize)]
struct StoredLineage {
    urns: Vec<Urn>,
    links: Vec<(usize, usize, Link)>,
    missing: BTreeMap<Urn, Timestamp>,
}

/// Of the links that the last whole pass saw, so that a pass which sees the same need not load them.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct LineageDigest(u64);

impl Record for StoredLineage {
    const KIND: &'static str = "lineage";
}

impl Record for LineageDigest {
    const KIND: &'static str = "lineage_digest";
}

/// What the memory adds to a walk.
#[derive(Default)]
pub struct Recalled {
    /// The entities that were given links which the catalog has just lost.
    pub flickering: BTreeSet<Urn>,
    /// For what lies above links that now count as removed: since when they have been missing.
    pub cut_off_since: HashMap<Urn, Timestamp>,
}

fn links_of(snapshot: &Snapshot) -> impl Iterator<Item = (&Urn, Link)> {
    let upstreams = snapshot.upstreams.iter().filter_map(|edge| match edge.via {
        Via::Data => Some((&edge.to, Link::Data)),
        Via::Training => Some((&edge.to, Link::Training)),
        Via::Config => None,
    });
    upstreams.chain(
        snapshot
            .siblings
            .iter()
            .map(|sibling| (sibling, Link::Sibling)),
    )
}

/// It only has to agree with itself: a release that hashes otherwise loads the memory once more.
fn digest(walk: &Walk) -> LineageDigest {
    let hashes = walk.followed().flat_map(|(urn, snapshot)| {
        links_of(snapshot).map(move |link| {
            let mut hasher = DefaultHasher::new();
            (urn, link).hash(&mut hasher);
            hasher.finish()
        })
    });
    LineageDigest(hashes.fold(1, u64::wrapping_add))
}

/// Gives the walk the links that have just vanished, follows them, and notes the lineage for the next pass.
pub async fn recall(
    store: &Store,
    walk: &mut Walk<'_>,
    is_whole: bool,
    now: Timestamp,
    changes: &mut Batch,
) -> Result<Recalled> {
    let mut recalled = Recalled::default();
    if store.get(ID).await? == Some(digest(walk)) {
        return Ok(recalled);
    }
    let mut memory = LineageMemory::load(store).await?;
    let was_missing = memory.missing.clone();
    let mut compared = HashSet::new();
    loop {
        let new = walk
            .followed()
            .filter(|(urn, _)| compared.insert((*urn).clone()));
        let lost = new.filter_map(|(urn, snapshot)| {
            Some((
                urn.clone(),
                memory.lost_links(urn, snapshot, now, &mut recalled)?,
            ))
        });
        let lost: Vec<_> = lost.collect();
        if lost.is_empty() {
            break;
        }
        let mut targets = Vec::new();
        for (urn, links) in lost {
            for (to, link) in links {
                targets.push(to.clone());
                match link {
                    Link::Data => walk.add_upstreams(&urn, [Edge { to, via: Via::Data }]),
                    Link::Training => walk.add_upstreams(
                        &urn,
                        [Edge {
                            to,
                            via: Via::Training,
                        }],
                    ),
                    Link::Sibling => walk.add_sibling(&urn, to),
                }
            }
            recalled.flickering.insert(urn);
        }
        walk.follow(&targets, &|_| {}).await?;
    }

    let has_changed = memory.update(walk, is_whole) || memory.missing != was_missing;
    if has_changed {
        changes.put(ID, &memory.stored());
    }
    if is_whole && memory.missing.is_empty() {
        changes.put(ID, &digest(walk));
    } else if has_changed {
        changes.delete::<LineageDigest>(ID);
    }
    Ok(recalled)
}

impl LineageMemory {
    pub async fn load(store: &Store) -> Result<Self> {
        let StoredLineage {
            urns,
            links,
            missing,
        } = store.get(ID).await?.unwrap_or_default();
        let mut memory = Self {
            links: HashMap::new(),
            missing,
        };
        for (from, to, link) in links {
            if let Some((from, to)) = urns.get(from).zip(urns.get(to)) {
                memory
                    .links
                    .entry(from.clone())
                    .or_default()
                    .push((to.clone(), link));
            }
        }
        Ok(memory)
    }

    /// `starts` and everything upstream of them.
    pub fn upstream_of<'a>(
        &'a self,
        starts: impl IntoIterator<Item = &'a Urn>,
    ) -> HashSet<&'a Urn> {
        let mut pending: Vec<_> = starts.into_iter().collect();
        let mut seen = HashSet::new();
        while let Some(urn) = pending.pop() {
            if seen.insert(urn) {
                pending.extend(self.links.get(urn).into_iter().flatten().map(|(to, _)| to));
            }
        }
        seen
    }

    pub fn entities(&self) -> impl Iterator<Item = &Urn> {
        self.links.keys()
    }

    /// The links to keep for an entity that has lost some. One that has also gained some was
    /// pointed elsewhere on purpose.
    fn lost_links(
        &mut self,
        urn: &Urn,
        snapshot: &Snapshot,
        now: Timestamp,
        recalled: &mut Recalled,
    ) -> Option<Vec<(Urn, Link)>> {
        let since = self.missing.remove(urn).map_or(now, |since| since.min(now));
        let known = self.links.get(urn)?;
        let present: HashSet<_> = links_of(snapshot).map(|(to, _)| to).collect();
        let (kept, mut lost): (Vec<_>, Vec<_>) =
            known.iter().partition(|(to, _)| present.contains(to));
        // Nothing flows through a deleted entity, but it is still the same table as its siblings.
        lost.retain(|(_, link)| !snapshot.removed || *link == Link::Sibling);
        let kept: HashSet<_> = kept.into_iter().map(|(to, _)| to).collect();
        if lost.is_empty() || kept.len() < present.len() {
            return None;
        }
        if now >= since + GRACE {
            let above = self.upstream_of(lost.iter().map(|(to, _)| to));
            recalled
                .cut_off_since
                .extend(above.into_iter().map(|urn| (urn.clone(), since)));
            return None;
        }
        let lost = lost.into_iter().cloned().collect();
        self.missing.insert(urn.clone(), since);
        Some(lost)
    }

    /// Returns whether anything changed.
    fn update(&mut self, walk: &Walk, is_whole: bool) -> bool {
        let mut has_changed = false;
        let mut earlier = std::mem::take(&mut self.links);
        for (urn, snapshot) in walk.followed() {
            let links: Vec<_> = links_of(snapshot)
                .map(|(to, link)| (to.clone(), link))
                .collect();
            has_changed |= earlier.remove(urn).unwrap_or_default() != links;
            self.links
                .extend((!links.is_empty()).then(|| (urn.clone(), links)));
        }
        if is_whole && walk.has_read_all() {
            has_changed |= !earlier.is_empty();
        } else {
            self.links.extend(earlier);
        }
        self.missing.retain(|urn, _| self.links.contains_key(urn));
        has_changed
    }

    fn stored(&self) -> StoredLineage {
        let mut stored = StoredLineage {
            missing: self.missing.clone(),
            ..StoredLineage::default()
        };
        let mut positions = HashMap::new();
        for (from, links) in &self.links {
            for (to, link) in links {
                let [from, to] = [from, to].map(|urn| {
                    *positions.entry(urn).or_insert_with(|| {
                        stored.urns.push(urn.clone());
                        stored.urns.len() - 1
                    })
                });
                stored.links.push((from, to, *link));
            }
        }
        stored
    }
}
