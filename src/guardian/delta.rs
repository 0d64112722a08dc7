//! What the later version of some files says that the earlier did not. A statement that only moved
//! to another file is no change, and neither is a migration that was deleted.

use std::collections::{HashMap, HashSet};

use super::fact::{Cited, Claim, Doubt, Fact, Origin, Reading, Says, Shape, Table};
use crate::domain::{Schema, schema::diff, text};

pub fn delta(before: Reading, after: Reading) -> (Vec<Cited<(Table, Fact)>>, Vec<Doubt>) {
    let known: HashSet<_> = before.doubts.into_iter().map(|(_, digest)| digest).collect();
    let mut doubts: Vec<_> =
        after.doubts.into_iter().filter(|(_, digest)| !known.contains(digest)).map(|it| it.0).collect();

    let mut earlier: HashMap<Table, Vec<Cited<Fact>>> = HashMap::new();
    for cited in &before.facts {
        earlier.entry(cited.it.0.clone()).or_default().push(cited.with(cited.it.1.clone()));
    }
    let is_definition = |cited: &&Cited<(Table, Fact)>| matches!(cited.it.1, Fact::Defined { .. });
    let defined: HashSet<_> = after.facts.iter().filter(is_definition).map(|cited| cited.it.0.clone()).collect();
    let mut facts = after.facts;
    facts.retain(|cited| take(&mut earlier, &cited.it.0, |old| old.it == cited.it.1).is_none());

    for Cited { it: (table, fact), place, .. } in &mut facts {
        let Fact::Defined { shape, .. } = &*fact else { continue };
        let is_same_text = |old: &Cited<Fact>| old.place.file == place.file || table.origin == Origin::DbtModel;
        let old = take(&mut earlier, table, |old| matches!(old.it, Fact::Defined { .. }) && is_same_text(old));
        match old {
            Some(Fact::Defined { shape: old, .. }) if old.unknown == shape.unknown => {
                *fact = Fact::Reshaped(diff(&schema(&old), &schema(shape)));
            }
            _ if table.origin == Origin::DbtModel && !shape.unknown.is_empty() => {
                doubts.push(unknown_columns(place, table, shape))
            }
            _ => {}
        }
    }

    // A dbt model is declared, so one that is no longer there is no longer built.
    for Cited { it: (table, fact), place, .. } in before.facts {
        let is_gone = table.origin == Origin::DbtModel && take(&mut earlier, &table, |old| old.it == fact).is_some();
        let fact = match fact {
            Fact::Defined { .. } if is_gone && !defined.contains(&table) => Fact::Dropped,
            Fact::Claimed(Claim { says: Says::Reads(input), .. }) if is_gone && defined.contains(&table) => {
                Fact::claim(None, Says::NoLongerReads(input))
            }
            _ => continue,
        };
        facts.push(Cited { it: (table, fact), place, is_conditional: false });
    }
    (facts, doubts)
}

fn take(
    facts: &mut HashMap<Table, Vec<Cited<Fact>>>,
    table: &Table,
    test: impl Fn(&Cited<Fact>) -> bool,
) -> Option<Fact> {
    let facts = facts.get_mut(table)?;
    Some(facts.remove(facts.iter().position(test)?).it)
}

fn schema(shape: &Shape) -> Schema {
    Schema::new(shape.columns.iter().cloned())
}

pub fn unknown_columns(place: &super::fact::Place, table: &Table, shape: &Shape) -> Doubt {
    let parts = shape.unknown.iter().map(|it| if it.contains(super::sql::select::TEMPLATED) { "a macro" } else { it });
    let reason =
        format!("not all its columns can be known: some come from {}", text::shorten(&text::list(parts, 2), 160));
    Doubt::new(place, &table.to_string(), reason)
}
