//! What the catalog holds about some datasets, read across siblings as DataHub's pages show it.

use std::collections::{BTreeMap, HashMap};

use dataforge_domain::{
    Annotations, Column, Facet, Lineage, Notes, Urn,
    schema::{Lookup, same_name},
};

use super::proposal::{Correction, Discrepancy};

pub struct CatalogView<'a> {
    pub lineage: &'a Lineage,
    pub annotations: &'a HashMap<Urn, Annotations>,
}

/// One sibling's notes on a table or column.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub entity: &'a Urn,
    /// `None` for the table, and for a column that is not in the schema.
    pub column: Option<&'a Column>,
    pub edited: &'a Notes,
    pub ingested: &'a Notes,
}

pub enum Readiness<'a> {
    Ready(Entry<'a>),
    Waiting(&'static str),
    /// The catalog has come to hold it.
    Done,
}

type NotesByColumn = BTreeMap<Option<String>, Notes>;

static NO_NOTES: Notes = Notes {
    description: None,
    tags: Vec::new(),
    terms: Vec::new(),
};

impl<'a> Entry<'a> {
    pub fn shown(self) -> Option<&'a str> {
        self.edited
            .description
            .as_deref()
            .or(self.ingested.description.as_deref())
    }

    pub fn labels(self) -> impl Iterator<Item = (Facet, &'a Urn)> {
        self.edited.labels().chain(self.ingested.labels())
    }
}

/// Ingestion and YAML wrap lines as they please.
pub fn same_text(a: &str, b: &str) -> bool {
    a.split_whitespace().eq(b.split_whitespace())
}

impl<'a> CatalogView<'a> {
    /// An entry for each live sibling, those that have the column first, and `dataset` first among
    /// equals.
    pub fn entries(&self, dataset: &'a Urn, name: Option<&str>) -> Vec<Entry<'a>> {
        let live = self
            .lineage
            .asset(dataset)
            .snapshots()
            .filter(|(_, snapshot)| snapshot.is_live());
        let entries = live.map(|(entity, snapshot)| {
            let column = match name
                .zip(snapshot.schema.as_ref())
                .map(|(name, schema)| schema.find(name))
            {
                Some(Lookup::Found(column)) => Some(column),
                _ => None,
            };
            let annotations = self.annotations.get(entity);
            let notes = |of: fn(&Annotations) -> &NotesByColumn| {
                let found = annotations.and_then(|all| notes_on(of(all), name, column));
                found.unwrap_or(&NO_NOTES)
            };
            Entry {
                entity,
                column,
                edited: notes(|all| &all.edited),
                ingested: notes(|all| &all.ingested),
            }
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| (entry.column.is_none(), entry.entity != dataset));
        entries
    }

    /// Whether any sibling has the tag, term, owner or upstream.
    pub fn has(&self, dataset: &'a Urn, column: Option<&str>, kind: Facet, member: &Urn) -> bool {
        let asset = self.lineage.asset(dataset);
        match kind {
            Facet::Owner => asset.owners().contains(member),
            Facet::Lineage => asset
                .upstreams()
                .any(|edge| self.lineage.asset(&edge.to).members.contains(member)),
            _ => self
                .entries(dataset, column)
                .into_iter()
                .flat_map(Entry::labels)
                .any(|label| label == (kind, member)),
        }
    }

    pub fn readiness(&self, correction: &'a Correction) -> Readiness<'a> {
        let Correction {
            entity,
            column,
            kind,
            after,
            ..
        } = correction;
        let entries = self.entries(entity, column.as_deref());
        let entry = if after.is_none() {
            entries.iter().find(|entry| entry.entity == entity)
        } else {
            entries.first()
        };
        let Some(&entry) = entry else {
            return Readiness::Waiting("DataHub has not ingested the dataset");
        };
        if correction.fault == Discrepancy::Orphaned && entry.column.is_some() {
            return Readiness::Waiting("DataHub still lists the column");
        }
        let Some(after) = after else {
            return Readiness::Ready(entry);
        };
        if column.is_some() && entry.column.is_none() {
            return Readiness::Waiting("DataHub has not ingested the column");
        }
        let is_done = match kind {
            Facet::Description => entry.shown().is_some_and(|shown| same_text(shown, after)),
            Facet::Deprecation => self.lineage.snapshots[entry.entity].deprecated,
            _ => self.has(entity, column.as_deref(), *kind, &Urn::new(&**after)),
        };
        if is_done {
            Readiness::Done
        } else {
            Readiness::Ready(entry)
        }
    }
}

/// The notes on the column called `name`, or on the table. `column` is that column in the schema.
fn notes_on<'a>(
    all: &'a NotesByColumn,
    name: Option<&str>,
    column: Option<&Column>,
) -> Option<&'a Notes> {
    let key = column.map(|column| &*column.name).or(name);
    all.get(&key.map(str::to_owned)).or_else(|| {
        // The schema no longer gives the spelling of a column that has gone, so any case will do.
        let gone = name.filter(|_| column.is_none())?;
        all.iter()
            .find_map(|(known, notes)| same_name(known.as_deref()?, gone).then_some(notes))
    })
}
