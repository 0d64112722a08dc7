//! What the later version of some files says that the earlier did not. A statement that only moved
//! to another file is no change, and neither is a migration that was deleted.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
};

use dataforge_domain::{
    Schema,
    schema::{Platform, diff},
    text,
};

use super::{
    fact::{Cited, Claim, Doubt, Fact, Origin, Place, Reading, Says, Shape, Table},
    sql::select::TEMPLATED,
};

type Stated = Cited<(Table, Fact)>;

pub fn delta(before: Reading, after: Reading) -> (Vec<Stated>, Vec<Doubt>) {
    let mut known = Pool::new(before.doubts.iter().map(|(_, digest)| digest).enumerate());
    let mut doubts: Vec<_> = after
        .doubts
        .iter()
        .filter(|(_, digest)| known.take(&digest).is_none())
        .map(|it| it.0.clone())
        .collect();

    let is_definition = |cited: &Stated| matches!(cited.it.1, Fact::Defined { .. });
    let defined: HashSet<_> = after
        .facts
        .iter()
        .filter(|it| is_definition(it))
        .map(|it| it.it.0.clone())
        .collect();
    let mut earlier = Pool::new(before.facts.iter().map(|cited| &cited.it).enumerate());
    let twins: Vec<_> = after
        .facts
        .iter()
        .map(|cited| earlier.take(&&cited.it))
        .collect();
    let kept: HashSet<_> = twins.iter().flatten().collect();
    let lost: Vec<_> = before
        .facts
        .iter()
        .enumerate()
        .filter(|(at, _)| !kept.contains(at))
        .collect();
    let mut facts: Vec<_> = after
        .facts
        .into_iter()
        .zip(&twins)
        .filter(|it| it.1.is_none())
        .map(|it| it.0)
        .collect();

    // A dbt model may move to another folder, but another file's CREATE is another statement.
    let text_of = |table: &Table, place: &Place| {
        (
            table.clone(),
            (table.origin != Origin::DbtModel).then(|| place.file.clone()),
        )
    };
    let rewritten = lost.iter().filter(|(_, old)| is_definition(old));
    let mut rewritten = Pool::new(rewritten.map(|(at, old)| (*at, text_of(&old.it.0, &old.place))));
    for Cited {
        it: (table, fact),
        place,
        ..
    } in &mut facts
    {
        let Fact::Defined { shape, .. } = &*fact else {
            continue;
        };
        match rewritten
            .take(&text_of(table, place))
            .map(|at| &before.facts[at].it.1)
        {
            Some(Fact::Defined { shape: old, .. }) if old.hides_as(shape) => {
                doubts.extend(
                    (old.unknown != shape.unknown).then(|| unknown_columns(place, table, shape)),
                );
                *fact = Fact::Reshaped(diff(Platform::Other, &schema(old), &schema(shape)));
            }
            // Without OR REPLACE nothing later compares it with the catalog.
            Some(Fact::Defined {
                replaces: false, ..
            }) => doubts.push(unknown_columns(place, table, shape)),
            _ if table.origin == Origin::DbtModel && !shape.unknown.is_empty() => {
                doubts.push(unknown_columns(place, table, shape))
            }
            _ => {}
        }
    }

    // A dbt model is declared, so one that is no longer there is no longer built.
    for (_, old) in lost
        .iter()
        .filter(|(_, old)| old.it.0.origin == Origin::DbtModel)
    {
        let (table, fact) = &old.it;
        let fact = match fact {
            Fact::Defined { .. } if !defined.contains(table) => Fact::Dropped,
            Fact::Claimed(Claim {
                says: Says::Reads(input),
                ..
            }) if defined.contains(table) => Fact::claim(None, Says::NoLongerReads(input.clone())),
            _ => continue,
        };
        facts.push(old.with((table.clone(), fact)));
    }
    (facts, doubts)
}

/// Positions by key. Each is handed out once, so a statement that is written a second time is new.
struct Pool<K>(HashMap<K, VecDeque<usize>>);

impl<K: Eq + Hash> Pool<K> {
    fn new(keys: impl Iterator<Item = (usize, K)>) -> Self {
        let mut pool = HashMap::<_, VecDeque<_>>::new();
        keys.for_each(|(at, key)| pool.entry(key).or_default().push_back(at));
        Self(pool)
    }

    fn take(&mut self, key: &K) -> Option<usize> {
        self.0.get_mut(key)?.pop_front()
    }
}

fn schema(shape: &Shape) -> Schema {
    Schema::new(shape.columns.iter().cloned())
}

pub fn unknown_columns(place: &Place, table: &Table, shape: &Shape) -> Doubt {
    let parts = shape.unknown.iter().map(|it| {
        if it.contains(TEMPLATED) {
            "a macro"
        } else {
            it
        }
    });
    let reason = match text::shorten(&text::list(parts, 2), 160) {
        parts if parts.is_empty() => "not all its earlier columns can be known".to_owned(),
        parts => format!("not all its columns can be known: some come from {parts}"),
    };
    Doubt::new(place, &table.to_string(), reason)
}
