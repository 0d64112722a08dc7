//! Runs a range's statements in order and keeps their net effect on each table. A column that is
//! added and dropped again changes nothing, and neither does a view that is dropped and recreated.

use std::collections::{BTreeMap, HashMap, HashSet};

use dataforge_domain::{Change, Column, schema::Effect};

use super::{
    fact::{Cited, Claim, Fact, Says, Shape, Table},
    names::Namespace,
};

/// All that a range does to the table of one name.
#[derive(Clone, Debug)]
pub struct Edit {
    pub table: Table,
    pub fate: Cited<Fate>,
    /// For a table that is created, what later statements do to it: it may have been there all
    /// along.
    pub changes: Vec<Cited<Change>>,
    /// Each earlier name of a column with its last, even where the column is new in this range.
    pub former_names: Vec<Cited<(String, String)>>,
    pub reused: Vec<Cited<Reuse>>,
    pub claims: Vec<Cited<Claim>>,
    /// Why the table may have changed in ways that are not known.
    pub suspicions: Vec<Cited<String>>,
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

/// One column, followed through its renames.
#[derive(Default)]
struct TrackedColumn {
    /// Its name before the range or in the definition, unless it was added.
    origin: Option<String>,
    /// `None` once dropped.
    name: Option<String>,
    former: Vec<String>,
    defined_type: String,
    /// Its type before the range, where the code says.
    old_type: String,
    new_type: Option<String>,
}

/// What is claimed of one table or column, each with its position in the range.
type Claims = HashMap<Option<Says>, (usize, Cited<Says>)>;

/// A table that exists at this point of the range. Its columns are looked up in lower case.
struct TrackedTable {
    table: Cited<Table>,
    /// The parts of its definition that name no columns, if the range defines it.
    defined: Option<Vec<String>>,
    /// The key that it had before the range, unless it is new.
    origin: Option<String>,
    slots: Vec<Cited<TrackedColumn>>,
    by_name: HashMap<String, usize>,
    by_origin: HashMap<String, usize>,
    reshaped: Vec<Cited<Change>>,
    suspicions: Vec<Cited<String>>,
    /// With the column's latest spelling.
    claims: HashMap<Option<String>, (Option<String>, Claims)>,
}

pub fn net_changes(facts: Vec<Cited<(Table, Fact)>>, namespace: &Namespace) -> Vec<Edit> {
    let mut live: BTreeMap<String, TrackedTable> = BTreeMap::new();
    // The names that lost their table at some point.
    let mut vacated: BTreeMap<String, Cited<Table>> = BTreeMap::new();
    let mut made = HashSet::new();
    for (position, cited) in facts.into_iter().enumerate() {
        let table = cited.with(cited.value.0.clone());
        let key = namespace.key(&table.value);
        let origin = (!vacated.contains_key(&key)).then(|| key.clone());
        let known = live.remove(&key);
        let was_live = known.is_some();
        let mut state = known.unwrap_or_else(|| TrackedTable::new(table.clone(), origin));
        match &cited.value.1 {
            // Without OR REPLACE, a second definition is one that IF NOT EXISTS skips, or a dump's.
            Fact::Defined {
                replaces: false, ..
            } if was_live => {}
            Fact::Defined { shape, replaces } => {
                if *replaces {
                    vacated.entry(key.clone()).or_insert(table.clone());
                }
                state = TrackedTable {
                    defined: Some(shape.unknown.clone()),
                    ..TrackedTable::new(table, None)
                };
                for column in &shape.columns {
                    let slot = state.slot(&cited.with(&*column.name), true);
                    slot.value.defined_type.clone_from(&column.data_type);
                }
            }
            Fact::Dropped => {
                vacated.insert(key, table);
                continue;
            }
            Fact::Moved(to) => {
                vacated.insert(key, table);
                made.insert(namespace.key(to));
                live.insert(
                    namespace.key(to),
                    TrackedTable {
                        table: cited.with(to.clone()),
                        ..state
                    },
                );
                continue;
            }
            Fact::Altered(change) => state.alter(&cited.with(change)),
            Fact::Reshaped(changes) => state
                .reshaped
                .extend(changes.iter().map(|change| cited.with(change.clone()))),
            Fact::Suspected(reason) => state.suspicions.push(cited.with(reason.clone())),
            Fact::Claimed(claim) => state.claim(position, &cited.with(claim)),
        }
        made.extend(state.origin.is_none().then(|| key.clone()));
        live.insert(key, state);
    }

    let moved: HashMap<_, _> = live
        .values()
        .filter_map(|state| Some((state.origin.as_ref()?, &state.table.value)))
        .collect();
    let gone = vacated
        .iter()
        .filter(|(key, _)| !live.contains_key(*key))
        .map(|(key, table)| Edit {
            table: table.value.clone(),
            fate: table.with(
                moved
                    .get(key)
                    .map_or(Fate::Dropped, |to| Fate::Renamed((*to).clone())),
            ),
            changes: Vec::new(),
            former_names: Vec::new(),
            reused: Vec::new(),
            claims: Vec::new(),
            suspicions: Vec::new(),
            is_transient: made.contains(key),
        });
    gone.chain(
        live.iter()
            .map(|(key, state)| state.edit(key, vacated.contains_key(key))),
    )
    .collect()
}

impl Edit {
    /// Whether it could break a reader, were the table in the catalog.
    pub fn may_break(&self) -> bool {
        !matches!(self.fate.value, Fate::Altered | Fate::Created(_))
            || !self.reused.is_empty()
            || self.changes.iter().any(|change| change.value.is_breaking())
    }
}

impl TrackedColumn {
    fn data_type(&self) -> &str {
        self.new_type.as_ref().unwrap_or(&self.defined_type)
    }
}

impl TrackedTable {
    fn new(table: Cited<Table>, origin: Option<String>) -> Self {
        Self {
            table,
            defined: None,
            origin,
            slots: Vec::new(),
            by_name: HashMap::new(),
            by_origin: HashMap::new(),
            reshaped: Vec::new(),
            suspicions: Vec::new(),
            claims: HashMap::new(),
        }
    }

    /// The column of that name, which is taken to exist if it has not been met.
    fn slot(&mut self, name: &Cited<&str>, existed: bool) -> &mut Cited<TrackedColumn> {
        let key = name.value.to_lowercase();
        let position = *self.by_name.entry(key.clone()).or_insert(self.slots.len());
        if position == self.slots.len() {
            if existed {
                self.by_origin.entry(key).or_insert(position);
            }
            self.slots.push(name.with(TrackedColumn {
                origin: existed.then(|| name.value.to_owned()),
                name: Some(name.value.to_owned()),
                ..TrackedColumn::default()
            }));
        }
        &mut self.slots[position]
    }

    fn has(&self, name: &str) -> bool {
        self.by_name.contains_key(&name.to_lowercase())
    }

    fn began_as(&self, name: &str) -> Option<usize> {
        self.by_origin.get(&name.to_lowercase()).copied()
    }

    fn alter(&mut self, change: &Cited<&Change>) {
        let key = change.value.column().to_lowercase();
        let slot = self.slot(
            &change.with(change.value.column()),
            change.value.is_breaking(),
        );
        *slot = change.with(std::mem::take(&mut slot.value));
        match change.value {
            Change::Added { data_type, .. } => slot.value.new_type = Some(data_type.clone()),
            Change::Retyped { from, to, .. } => {
                if slot.value.new_type.replace(to.clone()).is_none() {
                    slot.value.old_type.clone_from(from);
                }
            }
            Change::Removed { .. } => {
                slot.value.name = None;
                self.by_name.remove(&key);
                self.claims.remove(&Some(key));
            }
            Change::Renamed { to, .. } => {
                slot.value
                    .former
                    .extend(slot.value.name.replace(to.clone()));
                let position = self.by_name.remove(&key);
                let claims = self.claims.remove(&Some(key));
                self.by_name
                    .extend(position.map(|position| (to.to_lowercase(), position)));
                self.claims.extend(
                    claims.map(|(_, claims)| (Some(to.to_lowercase()), (Some(to.clone()), claims))),
                );
            }
        }
    }

    /// A later description takes the place of an earlier one.
    fn claim(&mut self, position: usize, claim: &Cited<&Claim>) {
        let Claim { column, says } = claim.value;
        let (spelling, claims) = self
            .claims
            .entry(column.as_deref().map(str::to_lowercase))
            .or_default();
        spelling.clone_from(column);
        let key = (!matches!(says, Says::Description(_))).then(|| says.clone());
        claims.insert(key, (position, claim.with(says.clone())));
    }

    fn claims(&self) -> Vec<Cited<Claim>> {
        let mut all = BTreeMap::new();
        for (column, claims) in self.claims.values() {
            let claim = |says: &Cited<Says>| {
                says.with(Claim {
                    column: column.clone(),
                    says: says.value.clone(),
                })
            };
            all.extend(
                claims
                    .values()
                    .map(|(position, says)| (position, claim(says))),
            );
        }
        all.into_values().collect()
    }

    fn edit(&self, key: &str, was_vacated: bool) -> Edit {
        let is_original = self.origin.as_deref() == Some(key);
        let column =
            |slot: &TrackedColumn| Some(Column::new(slot.name.as_ref()?, slot.data_type()));
        let shape = || Shape {
            columns: self
                .slots
                .iter()
                .filter_map(|slot| column(&slot.value))
                .collect(),
            unknown: self
                .defined
                .clone()
                .unwrap_or_else(|| vec!["the table that was renamed to it".to_owned()]),
        };
        let fate = match (is_original, was_vacated) {
            (true, _) => Fate::Altered,
            (false, true) => Fate::Replaced(shape()),
            (false, false) => Fate::Created(shape()),
        };
        // A schema dump shows the same changes as its migration, less certainly, so it counts only
        // where there is none.
        let changes = match fate {
            Fate::Altered if self.slots.is_empty() => self.reshaped.clone(),
            Fate::Replaced(_) => Vec::new(),
            _ => self
                .slots
                .iter()
                .flat_map(|slot| {
                    self.changes(&slot.value)
                        .into_iter()
                        .map(|change| slot.with(change))
                })
                .collect(),
        };
        let former_names = self.slots.iter().flat_map(|slot| {
            let pair = |old: &String| Some(slot.with((old.clone(), slot.value.name.clone()?)));
            slot.value
                .former
                .iter()
                .filter(|old| !self.has(old))
                .filter_map(pair)
        });
        Edit {
            table: self.table.value.clone(),
            fate: self.table.with(fate),
            changes,
            former_names: former_names.collect(),
            reused: self
                .slots
                .iter()
                .filter(|_| is_original)
                .filter_map(|slot| self.reuse(slot))
                .collect(),
            claims: self.claims(),
            suspicions: self.suspicions.clone(),
            is_transient: false,
        }
    }

    fn reuse(&self, heir: &Cited<TrackedColumn>) -> Option<Cited<Reuse>> {
        let column = heir.value.name.clone()?;
        let first = self
            .began_as(&column)
            .filter(|first| self.by_name.get(&column.to_lowercase()) != Some(first))?;
        let first = &self.slots[first].value;
        let may_be_copy = match (&first.name, heir.value.former.is_empty()) {
            (None, true) => !first.former.is_empty(),
            (None, false) => true,
            (Some(_), is_unmoved) => !is_unmoved && heir.value.origin.is_none(),
        };
        Some(heir.with(Reuse {
            column,
            may_be_copy,
        }))
    }

    /// What the schema will show, where a new column under an old name is at most a retype.
    fn changes(&self, slot: &TrackedColumn) -> Vec<Change> {
        let data_type = slot.new_type.clone().unwrap_or_default();
        let retyped = |column: &String| {
            slot.new_type.clone().map(|to| Change::Retyped {
                column: column.clone(),
                from: slot.old_type.clone(),
                to,
                effect: Effect::Breaking,
            })
        };
        let existed = |name: &str| self.began_as(name).is_some();
        let lost = slot.origin.clone().filter(|origin| !self.has(origin));
        match (lost, &slot.name) {
            (Some(column), Some(to)) => {
                let retyped = retyped(to).filter(|_| existed(to));
                [Change::Renamed {
                    column,
                    to: to.clone(),
                    data_type,
                    certain: true,
                }]
                .into_iter()
                .chain(retyped)
                .collect()
            }
            (Some(column), None) => vec![Change::Removed {
                column,
                data_type: String::new(),
            }],
            (None, Some(name)) if existed(name) => retyped(name).into_iter().collect(),
            (None, Some(name)) => vec![Change::Added {
                column: name.clone(),
                data_type,
            }],
            (None, None) => Vec::new(),
        }
    }
}
