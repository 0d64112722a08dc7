//! Which upstream columns reach a document's entities, where column lineage proves it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use dataforge_domain::{ColumnFlow, Kind, Snapshot, Urn};

use super::{
    hop::{Hop, Snapshots, family},
    mentions::Text,
};

/// The columns of each upstream that matter, in lower case. Of one that is not listed, all may.
pub type Feeds = BTreeMap<Urn, BTreeSet<String>>;

pub fn of(entities: &[Urn], snapshots: &Snapshots) -> Feeds {
    let mut feeds = Feeds::new();
    let mut unproven = HashSet::new();
    for entity in entities {
        let hop = Hop::around(entity, snapshots);
        unproven.extend(hop.own.iter().chain(&hop.outputs).copied());
        let readers = Readers::new(entity, &hop, snapshots);
        for &source in &hop.sources {
            match readers.columns_of(&family(source, snapshots)) {
                Some(columns) => feeds.entry(source.clone()).or_default().extend(columns),
                None => drop(unproven.insert(source)),
            }
        }
    }
    feeds.retain(|source, _| !unproven.contains(source));
    feeds
}

/// A struct feeds whatever one of its fields does, and the other way round.
pub fn includes(feeding: &BTreeSet<String>, column: &str) -> bool {
    let column = column.to_lowercase();
    let inside = format!("{column}.");
    feeding.contains(&column)
        || column
            .match_indices('.')
            .any(|(at, _)| feeding.contains(&column[..at]))
        || feeding
            .range(inside.clone()..)
            .next()
            .is_some_and(|next| next.starts_with(&inside))
}

/// An entity and the jobs or charts through which it reads its upstreams.
struct Readers<'a> {
    snapshots: &'a Snapshots,
    is_dataset: bool,
    readers: Vec<(&'a Snapshot, Vec<&'a ColumnFlow>)>,
    definitions: Vec<Text<'a>>,
    /// Its columns that lineage does not explain, and that may come from a column of the same name.
    unexplained: HashSet<String>,
}

impl<'a> Readers<'a> {
    fn new(entity: &Urn, hop: &Hop<'a>, snapshots: &'a Snapshots) -> Self {
        let is_dataset = entity.kind() == Kind::Dataset;
        let with_flows = |reader: &'a Snapshot| {
            let flows = reader
                .column_flows
                .iter()
                .filter(|flow| !is_dataset || hop.own.contains(&flow.to));
            (reader, flows.collect::<Vec<_>>())
        };
        let readers: Vec<_> = hop
            .own
            .iter()
            .chain(&hop.between)
            .filter_map(|urn| snapshots.get(urn))
            .map(with_flows)
            .collect();
        let pairs = readers
            .iter()
            .flat_map(|(_, flows)| flows)
            .flat_map(|flow| &flow.columns);
        let explained: HashSet<_> = pairs.map(|(_, to)| to.to_lowercase()).collect();
        let schemas = hop
            .own
            .iter()
            .chain(&hop.outputs)
            .filter_map(|urn| snapshots.get(urn)?.schema.as_ref());
        let columns = schemas
            .flat_map(|schema| &schema.columns)
            .map(|column| column.name.to_lowercase());
        Self {
            snapshots,
            is_dataset,
            definitions: readers
                .iter()
                .filter_map(|(reader, _)| Some(Text::new(&reader.view.as_ref()?.logic)))
                .collect(),
            unexplained: columns.filter(|name| !explained.contains(name)).collect(),
            readers,
        }
    }

    fn columns_of(&self, source: &BTreeSet<&Urn>) -> Option<BTreeSet<String>> {
        let names_in = |urn: &Urn| {
            let columns = self
                .snapshots
                .get(urn)
                .and_then(|snapshot| snapshot.schema.as_ref())
                .into_iter()
                .flat_map(|schema| &schema.columns);
            columns.map(|column| column.name.to_lowercase())
        };
        let mut feeding = BTreeSet::new();
        for (reader, flows) in &self.readers {
            let flows: Vec<_> = flows
                .iter()
                .filter(|flow| source.contains(&flow.from))
                .collect();
            // A dataset and its job describe one step, but each job or chart of a whole reads for
            // itself.
            if !self.is_dataset
                && flows.is_empty()
                && reader
                    .upstreams
                    .iter()
                    .any(|edge| source.contains(&edge.to))
            {
                return None;
            }
            for flow in flows {
                let present: BTreeSet<_> = names_in(&flow.from).collect();
                for (from, _) in &flow.columns {
                    // Lineage that names a column which is not there is out of date, and proves
                    // nothing.
                    includes(&present, from).then(|| feeding.insert(from.to_lowercase()))?;
                }
            }
        }
        if feeding.is_empty() {
            return None;
        }
        // Column lineage leaves out the columns that a query only joins or filters on.
        let is_used = |name: &String| {
            self.unexplained.contains(name)
                || self
                    .definitions
                    .iter()
                    .any(|definition| definition.names(name))
        };
        feeding.extend(
            source
                .iter()
                .flat_map(|member| names_in(member))
                .filter(is_used),
        );
        Some(feeding)
    }
}
