//! Lays an edit over what the catalog holds, which gives its columns their real names and types.

use dataforge_domain::{
    Asset, Change, Column, Urn,
    schema::{Effect, Lookup, Platform},
};
use serde::Serialize;

use super::{
    fact::{Cited, Doubt, Origin, Place},
    names::DBT,
    net_changes::{Edit, Fate},
    shapes::{self, replace},
};

/// One change to one dataset.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bound {
    pub dataset: Urn,
    #[serde(flatten)]
    pub what: What,
    #[serde(flatten)]
    pub place: Place,
    /// The last commit of the range to touch that file.
    pub commit: Option<String>,
    /// False when the dataset has a schema and the changed column is not in it.
    #[serde(skip)]
    pub is_in_catalog: bool,
    #[serde(skip)]
    pub is_conditional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum What {
    TableCreated,
    TableDropped,
    TableRenamed {
        to: String,
    },
    /// Another column has taken the name, which no schema shows.
    ColumnReplaced {
        column: String,
    },
    #[serde(untagged)]
    Column(Change),
}

impl What {
    pub fn is_breaking(&self) -> bool {
        match self {
            Self::TableCreated => false,
            Self::TableDropped | Self::TableRenamed { .. } | Self::ColumnReplaced { .. } => true,
            Self::Column(change) => change.is_breaking(),
        }
    }

    pub fn column_change(&self) -> Option<&Change> {
        if let Self::Column(change) = self {
            Some(change)
        } else {
            None
        }
    }

    /// `None` for a change to the whole table.
    pub fn column(&self) -> Option<&str> {
        if let Self::ColumnReplaced { column } = self {
            Some(column)
        } else {
            self.column_change().map(Change::column)
        }
    }

    pub fn describe(&self, quote: impl Fn(&str) -> String) -> String {
        match self {
            Self::TableCreated => "table created".to_owned(),
            Self::TableDropped => "table dropped".to_owned(),
            Self::TableRenamed { to } => format!("table renamed to {}", quote(to)),
            Self::ColumnReplaced { column } => {
                format!("column {} replaced by another of that name", quote(column))
            }
            Self::Column(change) => change.describe(quote),
        }
    }
}

impl Bound {
    pub fn new(dataset: &Urn, what: Cited<What>) -> Self {
        Self {
            dataset: dataset.clone(),
            what: what.value,
            place: what.place,
            commit: None,
            is_in_catalog: true,
            is_conditional: what.is_conditional,
        }
    }
}

pub fn bind(edit: &Edit, asset: Asset, doubts: &mut Vec<Doubt>) -> Vec<Bound> {
    let mut schemas: Vec<_> = asset
        .snapshots()
        .filter_map(|(urn, snapshot)| Some((urn, snapshot.schema.as_ref()?)))
        .collect();
    // A dbt twin may list only the columns that are documented.
    schemas.sort_by_key(|(urn, _)| urn.is_on(DBT));
    doubts.extend(
        edit.suspicions
            .iter()
            .map(|reason| Doubt::new(&reason.place, &edit.table.to_string(), &reason.value)),
    );
    let whole = |what| vec![Bound::new(asset.urn(), edit.fate.with(what))];
    let platform = Platform::of(schemas.first().map_or(asset.urn(), |(urn, _)| urn));
    let mut bound = Vec::new();
    let changes = match (&edit.fate.value, schemas.first()) {
        (Fate::Dropped, _) => return whole(What::TableDropped),
        (Fate::Renamed(to), _) => return whole(What::TableRenamed { to: to.to_string() }),
        (Fate::Replaced(shape), Some((_, current))) if shape.unknown.is_empty() => {
            replace(current, shape)
                .into_iter()
                .map(|change| edit.fate.with(change))
                .collect()
        }
        (Fate::Replaced(shape), _)
            if edit.table.origin == Origin::Sql && !shape.unknown.is_empty() =>
        {
            doubts.push(Doubt::new(
                &edit.fate.place,
                &edit.table.to_string(),
                shapes::why_unknown(shape),
            ));
            Vec::new()
        }
        // `CREATE TABLE IF NOT EXISTS`, or a dump, may stand before a change to a table that is
        // there.
        (Fate::Created(_), Some((_, current))) => {
            bound = whole(What::TableCreated);
            let breaks = |change: &Change| change.is_breaking() && current.has(change.column());
            edit.changes
                .iter()
                .filter(|change| breaks(&change.value))
                .cloned()
                .collect()
        }
        (Fate::Created(_) | Fate::Replaced(_), _) => return whole(What::TableCreated),
        (Fate::Altered, _) => edit.changes.clone(),
    };
    for cited in changes {
        let mut doubt = |reason| {
            doubts.push(Doubt::new(
                &cited.place,
                &format!("{}.{}", edit.table, cited.value.column()),
                reason,
            ))
        };
        let mut lookups = schemas
            .iter()
            .map(|(_, schema)| schema.find(cited.value.column()));
        let known = match lookups.find(|lookup| *lookup != Lookup::Missing) {
            Some(Lookup::Found(column)) => Some(column),
            Some(_) => {
                doubt("it is ambiguous: several columns differ from it only in letter case");
                None
            }
            None => None,
        };
        let is_absent = !schemas.is_empty()
            && schemas
                .iter()
                .all(|(_, schema)| !schema.has(cited.value.column()));
        let is_listed = |name: &str| schemas.iter().any(|(_, schema)| schema.has(name));
        let is_ingested = matches!(&cited.value, Change::Renamed { to, .. } if is_listed(to));
        if is_absent && cited.value.is_breaking() && !is_ingested {
            doubt(
                "the catalog has no such column, so only lineage and features that name it are \
                 counted",
            );
        }
        if let Some(change) = complete(cited.value.clone(), known, platform) {
            bound.push(Bound {
                is_in_catalog: !is_absent,
                ..Bound::new(asset.urn(), cited.with(What::Column(change)))
            });
        }
    }
    bound
}

/// The columns whose readers would get another column's values.
pub fn bind_reused(edit: &Edit, asset: Asset, doubts: &mut Vec<Doubt>) -> Vec<Bound> {
    let schemas: Vec<_> = asset
        .snapshots()
        .filter_map(|(_, snapshot)| snapshot.schema.as_ref())
        .collect();
    // `DROP IF EXISTS` before `ADD` is a way to write a new column.
    let existed = |name: &str| schemas.is_empty() || schemas.iter().any(|schema| schema.has(name));
    let mut bound = Vec::new();
    for reuse in edit
        .reused
        .iter()
        .filter(|reuse| existed(&reuse.value.column))
    {
        let column = reuse.value.column.clone();
        if reuse.value.may_be_copy {
            let reason =
                "another column takes its name; its readers break unless the values were copied";
            doubts.push(Doubt::new(
                &reuse.place,
                &format!("{}.{column}", edit.table),
                reason,
            ));
        } else {
            bound.push(Bound::new(
                asset.urn(),
                reuse.with(What::ColumnReplaced { column }),
            ));
        }
    }
    bound
}

/// Fills in what only the catalog knows. A statement that only restates a type gives nothing.
fn complete(change: Change, known: Option<&Column>, platform: Platform) -> Option<Change> {
    let column = known
        .map_or(change.column(), |known| &known.name)
        .to_owned();
    let known_type = known.map_or("", |known| &known.data_type).to_owned();
    Some(match change {
        Change::Added { .. } => change,
        Change::Removed { .. } => Change::Removed {
            column,
            data_type: known_type,
        },
        Change::Retyped {
            from: stated, to, ..
        } => {
            let is_known = |data_type: &str| platform.is_type(data_type);
            if is_known(&stated)
                && platform.redeclare(&stated, &to).is_none()
                && platform.redeclare(&to, &stated).is_none()
            {
                return None;
            }
            let from = if is_known(&known_type) {
                known_type
            } else {
                stated
            };
            let effect = match is_known(&from) {
                true => platform.redeclare(&from, &to)?,
                false => Effect::Breaking,
            };
            Change::Retyped {
                column,
                from,
                to,
                effect,
            }
        }
        Change::Renamed {
            to,
            data_type,
            certain,
            ..
        } => {
            let keeps_type =
                known.is_some() && platform.redeclare(&known_type, &data_type).is_none();
            Change::Renamed {
                column,
                to,
                data_type: if keeps_type { known_type } else { data_type },
                certain,
            }
        }
    })
}
