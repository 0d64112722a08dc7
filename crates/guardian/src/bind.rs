//! Lays an edit over what the catalog holds, which gives its columns their real names and types.

use dataforge_domain::{
    Asset, Change, Column, Schema, Urn,
    schema::{Effect, Lookup, Platform, diff},
};
use serde::Serialize;

use super::{
    delta::unknown_columns,
    fact::{Cited, Doubt, Origin, Place, Shape},
    names::is_dbt,
    net::{Edit, Fate},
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
        let Cited {
            it,
            place,
            is_conditional,
        } = what;
        Self {
            dataset: dataset.clone(),
            what: it,
            place,
            commit: None,
            is_in_catalog: true,
            is_conditional,
        }
    }
}

pub fn bind(edit: &Edit, asset: Asset, doubts: &mut Vec<Doubt>) -> Vec<Bound> {
    let mut schemas: Vec<_> = asset
        .snapshots()
        .filter_map(|(urn, it)| Some((urn, it.schema.as_ref()?)))
        .collect();
    // A dbt twin may list only the columns that are documented.
    schemas.sort_by_key(|(urn, _)| is_dbt(urn));
    let whole = |what| vec![Bound::new(asset.urn(), edit.fate.with(what))];
    let platform = Platform::of(schemas.first().map_or(asset.urn(), |(urn, _)| urn));
    let mut bound = Vec::new();
    let changes = match (&edit.fate.it, schemas.first()) {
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
            doubts.push(unknown_columns(&edit.fate.place, &edit.table, shape));
            Vec::new()
        }
        // `CREATE TABLE IF NOT EXISTS`, or a dump, may stand before a change to a table that is there.
        (Fate::Created(_), Some((_, current))) => {
            bound = whole(What::TableCreated);
            let breaks = |change: &Change| {
                change.is_breaking() && current.find(change.column()) != Lookup::Missing
            };
            edit.changes
                .iter()
                .filter(|change| breaks(&change.it))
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
                &format!("{}.{}", edit.table, cited.it.column()),
                reason,
            ))
        };
        let mut lookups = schemas
            .iter()
            .map(|(_, schema)| schema.find(cited.it.column()));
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
                .all(|(_, it)| it.find(cited.it.column()) == Lookup::Missing);
        let is_ingested = matches!(&cited.it, Change::Renamed { to, .. } if schemas.iter().any(|(_, it)| it.find(to) != Lookup::Missing));
        if is_absent && cited.it.is_breaking() && !is_ingested {
            doubt(
                "the catalog has no such column, so only lineage and features that name it are counted",
            );
        }
        for change in complete(cited.it.clone(), known, platform) {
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
        .filter_map(|(_, it)| it.schema.as_ref())
        .collect();
    // `DROP IF EXISTS` before `ADD` is a way to write a new column.
    let existed = |name: &str| {
        schemas.is_empty() || schemas.iter().any(|it| it.find(name) != Lookup::Missing)
    };
    let mut bound = Vec::new();
    for reuse in edit.reused.iter().filter(|reuse| existed(&reuse.it.column)) {
        let column = reuse.it.column.clone();
        if reuse.it.may_be_copy {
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

/// Types are compared apart, since the code and the catalog spell them differently.
fn replace(current: &Schema, shape: &Shape) -> Vec<Change> {
    let bare = |column: &Column| Column::new(&column.name, "");
    let is_field = |column: &&Column| {
        column
            .name
            .split_once('.')
            .is_some_and(|(parent, _)| current.find(parent) != Lookup::Missing)
    };
    let before = Schema::new(
        current
            .columns
            .iter()
            .filter(|column| !is_field(column))
            .map(bare),
    );
    let mut changes = diff(
        Platform::Other,
        &before,
        &Schema::new(shape.columns.iter().map(bare)),
    );
    let kept = shape.columns.iter().filter(|column| {
        !column.data_type.is_empty() && before.find(&column.name) != Lookup::Missing
    });
    changes.extend(kept.map(|it| Change::Retyped {
        column: it.name.clone(),
        from: String::new(),
        to: it.data_type.clone(),
        effect: Effect::Breaking,
    }));
    changes
}

/// Fills in what only the catalog knows. A statement that only restates a type gives nothing.
fn complete(change: Change, known: Option<&Column>, platform: Platform) -> Vec<Change> {
    let Some(known) = known else {
        return vec![change];
    };
    let retype = |column: &str, to: String| {
        let effect = platform.redeclare(&known.data_type, &to)?;
        Some(Change::Retyped {
            column: column.to_owned(),
            from: known.data_type.clone(),
            to,
            effect,
        })
    };
    let column = known.name.clone();
    match change {
        Change::Added { .. } => vec![change],
        Change::Removed { .. } => vec![Change::Removed {
            column,
            data_type: known.data_type.clone(),
        }],
        Change::Retyped { to, .. } => Vec::from_iter(retype(&column, to)),
        Change::Renamed {
            to,
            data_type,
            certain,
            ..
        } => {
            let data_type = match retype(&to, data_type.clone()) {
                Some(_) => data_type,
                None => known.data_type.clone(),
            };
            vec![Change::Renamed {
                column,
                to,
                data_type,
                certain,
            }]
        }
    }
}
