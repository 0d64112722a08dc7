//! What the later version of some files says that the earlier did not. A statement that only moved
//! to another file is no change, and neither is a migration that was deleted.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
};

use crate::{
    fact::{Cited, Claim, Doubt, Extracted, Fact, Origin, Says, Table},
    paths, shapes,
};

type Stated = Cited<(Table, Fact)>;

pub fn delta(before: Extracted, after: Extracted) -> (Vec<Stated>, Vec<Doubt>) {
    let mut known = Unmatched::new(before.doubts.iter().map(|(_, digest)| digest).enumerate());
    let new_doubts = after
        .doubts
        .iter()
        .filter(|(_, digest)| known.take(&digest).is_none());
    let mut doubts: Vec<_> = new_doubts.map(|(doubt, _)| doubt.clone()).collect();

    let definitions = after.facts.iter().filter(|stated| is_definition(stated));
    let defined: HashSet<_> = definitions.map(|stated| stated.value.0.clone()).collect();
    let mut earlier = Unmatched::new(before.facts.iter().map(|stated| &stated.value).enumerate());
    let twins: Vec<_> = after
        .facts
        .iter()
        .map(|stated| earlier.take(&&stated.value))
        .collect();
    let kept: HashSet<_> = twins.iter().flatten().collect();
    let lost = before
        .facts
        .iter()
        .enumerate()
        .filter(|(at, _)| !kept.contains(at));
    let lost: Vec<_> = lost.map(|(_, stated)| stated).collect();
    let new = after
        .facts
        .into_iter()
        .zip(&twins)
        .filter(|(_, twin)| twin.is_none());
    let mut facts: Vec<_> = new.map(|(stated, _)| stated).collect();

    compare_definitions(&lost, &mut facts, &mut doubts);
    let removals = removals(&lost, &defined, &facts);
    facts.extend(removals);
    (facts, doubts)
}

fn is_definition(stated: &Stated) -> bool {
    matches!(stated.value.1, Fact::Defined { .. })
}

/// Turns each definition that was edited into its differences from the earlier text.
fn compare_definitions(lost: &[&Stated], facts: &mut Vec<Stated>, doubts: &mut Vec<Doubt>) {
    // A dbt model may move to another folder, but another file's CREATE is another statement.
    let key = |stated: &Stated| {
        let table = &stated.value.0;
        (
            table.clone(),
            (table.origin != Origin::DbtModel).then(|| stated.place.file.clone()),
        )
    };
    let rewritten = lost
        .iter()
        .enumerate()
        .filter(|(_, old)| is_definition(old));
    let mut rewritten = Unmatched::new(rewritten.map(|(at, old)| (at, key(old))));
    let mut suspicions = Vec::new();
    for stated in facts.iter_mut() {
        let (table, Fact::Defined { shape, .. }) = &stated.value else {
            continue;
        };
        let reason = shapes::why_unknown(shape);
        let doubt = Doubt::new(&stated.place, &table.to_string(), &reason);
        let is_opaque_model = table.origin == Origin::DbtModel && !shape.unknown.is_empty();
        match rewritten.take(&key(stated)).map(|at| &lost[at].value.1) {
            Some(Fact::Defined { shape: old, .. }) if old.is_comparable_with(shape) => {
                doubts.extend((old.unknown != shape.unknown).then_some(doubt));
                let (changes, untyped) = shapes::diff(old, shape);
                doubts.extend(untyped.iter().map(|column| {
                    let reason = "its type may change, to one that is not known until it runs";
                    Doubt::new(&stated.place, &format!("{table}.{column}"), reason)
                }));
                stated.value.1 = Fact::Reshaped(changes);
            }
            // Without OR REPLACE nothing later compares it with the catalog.
            Some(Fact::Defined {
                replaces: false, ..
            }) => doubts.push(doubt),
            Some(_) if is_opaque_model => doubts.push(doubt),
            None if is_opaque_model => {
                suspicions.push(stated.with((table.clone(), Fact::Suspected(reason))))
            }
            _ => {}
        }
    }
    facts.extend(suspicions);
}

/// What follows from a declaration that is no longer there.
fn removals(lost: &[&Stated], defined: &HashSet<Table>, new: &[Stated]) -> Vec<Stated> {
    let touched: HashSet<_> = new.iter().map(|stated| stated.value.0.name()).collect();
    let removal = |old: &&Stated| {
        let (table, fact) = &old.value;
        let fact = match (table.origin, fact) {
            (_, Fact::Defined { .. }) if defined.contains(table) => return None,
            (Origin::DbtModel, Fact::Defined { .. }) => Fact::Dropped,
            (
                Origin::DbtModel,
                Fact::Claimed(Claim {
                    says: Says::Reads(input),
                    ..
                }),
            ) if defined.contains(table) => Fact::claim(None, Says::NoLongerReads(input.clone())),
            (Origin::Sql, Fact::Defined { .. })
                if !paths::is_history(&old.place.file) && !touched.contains(table.name()) =>
            {
                let reason = "its definition is gone, so a tool that applies this file may drop it";
                Fact::Suspected(reason.to_owned())
            }
            _ => return None,
        };
        Some(old.with((table.clone(), fact)))
    };
    lost.iter().filter_map(removal).collect()
}

/// Positions by key. Each is handed out once, so a statement that is written a second time is new.
struct Unmatched<K>(HashMap<K, VecDeque<usize>>);

impl<K: Eq + Hash> Unmatched<K> {
    fn new(keys: impl Iterator<Item = (usize, K)>) -> Self {
        let mut pool = HashMap::<_, VecDeque<_>>::new();
        keys.for_each(|(at, key)| pool.entry(key).or_default().push_back(at));
        Self(pool)
    }

    fn take(&mut self, key: &K) -> Option<usize> {
        self.0.get_mut(key)?.pop_front()
    }
}
