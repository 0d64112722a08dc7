//! Runs a range's statements in order and keeps their net effect on each table. A column that is
//! added and dropped again changes nothing, and neither does a view that is dropped and recreated.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    fact::{Cited, Claim, Fact, Says, Shape, Table},
    names::Namespace,
};
use crate::domain::{Change, Column, schema::same_name};

/// All that a range does to the table of one name.
#[derive(Clone, Debug)]
pub struct Edit {
    pub table: Table,
    pub fate: Cited<Fate>,
    pub changes: Vec<Cited<Change>>,
    /// Each earlier name of a column with its last, even where the column is new in this range.
    pub former_names: Vec<Cited<(String, String)>>,
    pub reused: Vec<Cited<Reuse>>,
    pub claims: Vec<Cited<Claim>>,
    /// The range both makes the table and does away with it.
    pub is_transient: bool,
}

/// A name that outlasts the range, but on another column than it began on.
#[derive(Clone, Debug)]
pub struct Reuse {
    pub column: String,
    /// The steps are those of rebuilding a column: add another, copy the values, drop and rename.
    pub may_be_copy: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Altered,
    Created(Shape),
    /// What stood under the name gives way to this.
    Replaced(Shape),
    Dropped,
    Renamed(Table),
}

#[derive(Clone)]
struct Slot {
    /// Its name before the range, unless it is new.
    origin: Option<String>,
    /// `None` once dropped.
    name: Option<String>,
    former: Vec<String>,
    data_type: Option<String>,
}

/// A table that exists at this point of the range.
struct Live {
    table: Cited<Table>,
    /// The parts of its definition that name no columns, if the range defines it.
    defined: Option<Vec<String>>,
    /// The key that it had before the range, unless it is new.
    origin: Option<String>,
    slots: Vec<Cited<Slot>>,
    reshaped: Vec<Cited<Change>>,
    claims: Vec<Cited<Claim>>,
}

pub fn net(facts: Vec<Cited<(Table, Fact)>>, namespace: &Namespace) -> Vec<Edit> {
    let mut live: BTreeMap<String, Live> = BTreeMap::new();
    // The names that lost their table at some point.
    let mut vacated: BTreeMap<String, Cited<Table>> = BTreeMap::new();
    let mut made = HashSet::new();
    for cited in facts {
        let (table, key) = (cited.with(cited.it.0.clone()), namespace.key(&cited.it.0));
        let origin = (!vacated.contains_key(&key)).then(|| key.clone());
        let known = live.remove(&key);
        let was_live = known.is_some();
        let mut state = known.unwrap_or_else(|| Live::new(table.clone(), origin));
        match &cited.it.1 {
            // Without OR REPLACE, a second definition is one that IF NOT EXISTS skips, or a dump's.
            Fact::Defined { replaces: false, .. } if was_live => {}
            Fact::Defined { shape, replaces } => {
                if *replaces {
                    vacated.entry(key.clone()).or_insert(table.clone());
                }
                let slot = |column: &Column| cited.with(Slot::added(&column.name, &column.data_type));
                let slots = shape.columns.iter().map(slot).collect();
                state = Live { defined: Some(shape.unknown.clone()), slots, ..Live::new(table, None) };
            }
            Fact::Dropped => {
                vacated.insert(key, table);
                continue;
            }
            Fact::Moved(to) => {
                vacated.insert(key, table);
                made.insert(namespace.key(to));
                live.insert(namespace.key(to), Live { table: cited.with(to.clone()), ..state });
                continue;
            }
            Fact::Altered(change) => state.alter(&cited.with(change)),
            Fact::Reshaped(changes) => state.reshaped.extend(changes.iter().map(|change| cited.with(change.clone()))),
            Fact::Claimed(claim) => state.claim(cited.with(claim.clone())),
        }
        made.extend(state.origin.is_none().then(|| key.clone()));
        live.insert(key, state);
    }

    let moved: HashMap<_, _> =
        live.values().filter_map(|state| Some((state.origin.as_ref()?, &state.table.it))).collect();
    let gone = vacated.iter().filter(|(key, _)| !live.contains_key(*key)).map(|(key, table)| Edit {
        table: table.it.clone(),
        fate: table.with(moved.get(key).map_or(Fate::Dropped, |to| Fate::Renamed((*to).clone()))),
        changes: Vec::new(),
        former_names: Vec::new(),
        reused: Vec::new(),
        claims: Vec::new(),
        is_transient: made.contains(key),
    });
    gone.chain(live.iter().map(|(key, state)| state.edit(key, vacated.contains_key(key)))).collect()
}

impl Slot {
    fn added(name: &str, data_type: &str) -> Self {
        Self { origin: None, name: Some(name.to_owned()), former: Vec::new(), data_type: Some(data_type.to_owned()) }
    }

    fn is_named(&self, name: &str) -> bool {
        self.name.as_deref().is_some_and(|own| same_name(own, name))
    }
}

impl Live {
    fn new(table: Cited<Table>, origin: Option<String>) -> Self {
        Self { table, defined: None, origin, slots: Vec::new(), reshaped: Vec::new(), claims: Vec::new() }
    }

    fn alter(&mut self, change: &Cited<&Change>) {
        let column = change.it.column();
        let position = self.slots.iter().position(|slot| slot.it.is_named(column)).unwrap_or_else(|| {
            let origin = change.it.is_breaking().then(|| column.to_owned());
            self.slots.push(change.with(Slot { origin, data_type: None, ..Slot::added(column, "") }));
            self.slots.len() - 1
        });
        let mut slot = self.slots[position].it.clone();
        let is_about = |claim: &Cited<Claim>| claim.it.column.as_deref().is_some_and(|it| same_name(it, column));
        match change.it {
            Change::Added { data_type, .. } | Change::Retyped { to: data_type, .. } => {
                slot.data_type = Some(data_type.clone())
            }
            Change::Removed { .. } => {
                slot.name = None;
                self.claims.retain(|claim| !is_about(claim));
            }
            Change::Renamed { to, .. } => {
                slot.former.extend(slot.name.replace(to.clone()));
                self.claims
                    .iter_mut()
                    .filter(|claim| is_about(claim))
                    .for_each(|claim| claim.it.column = Some(to.clone()));
            }
        }
        self.slots[position] = change.with(slot);
    }

    /// A later description takes the place of an earlier one.
    fn claim(&mut self, claim: Cited<Claim>) {
        let column = |claim: &Claim| claim.column.as_deref().map(str::to_lowercase);
        self.claims.retain(|old| match (&old.it.says, &claim.it.says) {
            (Says::Description(_), Says::Description(_)) => column(&old.it) != column(&claim.it),
            _ => old.it != claim.it,
        });
        self.claims.push(claim);
    }

    fn edit(&self, key: &str, was_vacated: bool) -> Edit {
        let is_original = self.origin.as_deref() == Some(key);
        let column =
            |slot: &Slot| Some(Column::new(slot.name.as_ref()?, slot.data_type.as_deref().unwrap_or_default()));
        let shape = || Shape {
            columns: self.slots.iter().filter_map(|slot| column(&slot.it)).collect(),
            unknown: self.defined.clone().unwrap_or_else(|| vec!["the table that was renamed to it".to_owned()]),
        };
        let fate = match (is_original, was_vacated) {
            (true, _) => Fate::Altered,
            (false, true) => Fate::Replaced(shape()),
            (false, false) => Fate::Created(shape()),
        };
        // A schema dump beside the migration tells the same story with less certainty.
        let changes = match is_original {
            true if self.slots.is_empty() => self.reshaped.clone(),
            true => {
                self.slots.iter().flat_map(|slot| self.changes(&slot.it).into_iter().map(|it| slot.with(it))).collect()
            }
            false => Vec::new(),
        };
        let former_names = self.slots.iter().flat_map(|slot| {
            let pair = |old: &String| Some(slot.with((old.clone(), slot.it.name.clone()?)));
            slot.it.former.iter().filter(|old| !self.slots.iter().any(|it| it.it.is_named(old))).filter_map(pair)
        });
        let (table, claims) = (self.table.it.clone(), self.claims.clone());
        Edit {
            table,
            fate: self.table.with(fate),
            changes,
            former_names: former_names.collect(),
            reused: self.slots.iter().filter(|_| is_original).filter_map(|slot| self.reuse(slot)).collect(),
            claims,
            is_transient: false,
        }
    }

    fn reuse(&self, heir: &Cited<Slot>) -> Option<Cited<Reuse>> {
        let column = heir.it.name.clone()?;
        let began_as = |slot: &&Slot| slot.origin.as_deref().is_some_and(|origin| same_name(origin, &column));
        let first = self.slots.iter().map(|slot| &slot.it).find(began_as).filter(|slot| !slot.is_named(&column))?;
        let may_be_copy = match (&first.name, heir.it.former.is_empty()) {
            (None, true) => !first.former.is_empty(),
            (None, false) => true,
            (Some(_), is_unmoved) => !is_unmoved && heir.it.origin.is_none(),
        };
        Some(heir.with(Reuse { column, may_be_copy }))
    }

    /// What the schema will show, where a new column under an old name is at most a retype.
    fn changes(&self, slot: &Slot) -> Vec<Change> {
        let slots = || self.slots.iter().map(|slot| &slot.it);
        let data_type = slot.data_type.clone().unwrap_or_default();
        let retyped = |column: &String| {
            slot.data_type.clone().map(|to| Change::Retyped { column: column.clone(), from: String::new(), to })
        };
        let existed = |name: &str| slots().any(|it| it.origin.as_deref().is_some_and(|origin| same_name(origin, name)));
        let lost = slot.origin.clone().filter(|origin| !slots().any(|it| it.is_named(origin)));
        match (lost, &slot.name) {
            (Some(column), Some(to)) => {
                let retyped = retyped(to).filter(|_| existed(to));
                [Change::Renamed { column, to: to.clone(), data_type, certain: true }]
                    .into_iter()
                    .chain(retyped)
                    .collect()
            }
            (Some(column), None) => vec![Change::Removed { column, data_type: String::new() }],
            (None, Some(name)) if existed(name) => retyped(name).into_iter().collect(),
            (None, Some(name)) => vec![Change::Added { column: name.clone(), data_type }],
            (None, None) => Vec::new(),
        }
    }
}
