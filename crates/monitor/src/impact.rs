//! Follows a dataset, or some of its columns, downstream to the models that depend on it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use dataforge_domain::{
    Kind, Lineage, Urn, Via,
    schema::{Lookup, same_name},
};
use serde::{Deserialize, Serialize};

/// How a model is known to depend on what failed, from the weakest proof to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    Table,
    NameMatch,
    Config,
    ColumnLineage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub model: Urn,
    /// The datasets between what failed and the model, in the direction that data flows.
    pub through: Vec<Urn>,
    /// `None` where column lineage shows that the model reads none of the columns.
    pub known_by: Option<Proof>,
}

/// Where one column's values end up.
#[derive(Debug, Default)]
pub struct Trace<'a> {
    /// Downstream assets and their columns, in lower case. It includes the column itself.
    pub columns: HashSet<(&'a Urn, String)>,
    /// The best proof for each of those but the column itself.
    pub proofs: HashMap<(&'a Urn, String), Proof>,
    /// Assets that may hold its values in a column that nothing names.
    pub tables: HashSet<&'a Urn>,
    pub features: BTreeSet<&'a Urn>,
    pub models: BTreeMap<&'a Urn, Proof>,
}

/// The lineage seen from upstream, with jobs, runs and features folded into their edges.
pub struct Downstream<'a> {
    lineage: &'a Lineage,
    readers: HashMap<&'a Urn, Vec<Reader<'a>>>,
    flows: HashMap<(&'a Urn, &'a Urn), Vec<&'a (String, String)>>,
}

/// A dataset or model that reads an asset.
struct Reader<'a> {
    urn: &'a Urn,
    feature: Option<&'a Urn>,
    via: Via,
}

impl Proof {
    pub fn words(self) -> &'static str {
        match self {
            Self::Table => "only the table is known",
            Self::NameMatch => "by a name match",
            Self::Config => "by config",
            Self::ColumnLineage => "by column lineage",
        }
    }
}

impl<'a> Downstream<'a> {
    /// Holds what lies upstream of `starts`, and nothing else that the walk happened to read.
    pub fn new(lineage: &'a Lineage, starts: impl IntoIterator<Item = &'a Urn>) -> Self {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        let mut pending: Vec<_> = starts.into_iter().collect();
        let mut known: HashSet<_> = pending.iter().copied().collect();
        while let Some(urn) = pending.pop() {
            let mut seen = HashSet::new();
            let mut edges: Vec<_> = lineage
                .asset(urn)
                .upstreams()
                .map(|edge| (&edge.to, None, edge.via))
                .collect();
            while let Some((to, feature, via)) = edges.pop() {
                let upstream = lineage.asset(to);
                if !seen.insert((upstream.urn(), feature, via == Via::Config)) {
                    continue;
                }
                if matches!(to.kind(), Kind::Dataset | Kind::Model) {
                    readers
                        .entry(upstream.urn())
                        .or_default()
                        .push(Reader { urn, feature, via });
                    pending.extend(known.insert(upstream.urn()).then_some(upstream.urn()));
                } else {
                    let feature = feature.or((to.kind() == Kind::Feature).then_some(to));
                    edges.extend(upstream.upstreams().map(|edge| (&edge.to, feature, via)));
                }
            }
        }
        readers
            .values_mut()
            .for_each(|readers| readers.sort_by_key(|reader| (reader.urn, reader.feature)));
        let mut flows: HashMap<_, Vec<_>> = HashMap::new();
        for flow in lineage
            .snapshots
            .values()
            .filter(|snapshot| !snapshot.removed)
            .flat_map(|snapshot| &snapshot.column_flows)
        {
            flows
                .entry((
                    lineage.asset(&flow.from).urn(),
                    lineage.asset(&flow.to).urn(),
                ))
                .or_default()
                .extend(&flow.columns);
        }
        Self {
            lineage,
            readers,
            flows,
        }
    }

    /// Every model downstream of `entity` by its shortest path. With `traces`, the proof is for
    /// those columns; without, for the table.
    pub fn links(&self, entity: &'a Urn, traces: &[Trace]) -> Vec<Link> {
        let start = self.lineage.asset(entity).urn();
        let mut came_from = HashMap::from([(start, (start, Via::Data))]);
        let mut queue = VecDeque::from([start]);
        while let Some(urn) = queue.pop_front() {
            for reader in self.readers.get(urn).into_iter().flatten() {
                came_from.entry(reader.urn).or_insert_with(|| {
                    queue.push_back(reader.urn);
                    (urn, reader.via)
                });
            }
        }
        let link = |(&model, &(previous, via)): (&&Urn, &(&'a Urn, Via))| {
            let steps = std::iter::successors(Some(previous), |urn| Some(came_from[urn].0))
                .take_while(|urn| *urn != start);
            let mut through: Vec<_> = steps.cloned().collect();
            through.reverse();
            let known_by = match traces {
                [] => Some(if via == Via::Config {
                    Proof::Config
                } else {
                    Proof::Table
                }),
                _ => traces
                    .iter()
                    .filter_map(|trace| trace.models.get(model).copied())
                    .max(),
            };
            Link {
                model: model.clone(),
                through,
                known_by,
            }
        };
        let mut links: Vec<_> = came_from
            .iter()
            .filter(|(urn, _)| urn.kind() == Kind::Model)
            .map(link)
            .collect();
        links.sort_by(|a, b| a.model.cmp(&b.model));
        links
    }

    /// The datasets and features that read `asset` directly.
    pub fn readers_of(&self, asset: &'a Urn) -> impl Iterator<Item = &'a Urn> {
        let readers = self.readers.get(asset).into_iter().flatten();
        readers.filter_map(|reader| {
            reader
                .feature
                .or((reader.urn.kind() == Kind::Dataset).then_some(reader.urn))
        })
    }

    pub fn trace(&self, entity: &'a Urn, column: &str) -> Trace<'a> {
        let mut trace = Trace::default();
        let start = self.lineage.asset(entity).urn();
        if start.kind() == Kind::Model {
            trace.models.insert(start, Proof::Config);
        }
        // A step is an asset, the column there if one is known, and the weakest proof so far.
        let mut pending = vec![(start, Some(column.to_lowercase()), None)];
        let mut seen = HashSet::new();
        while let Some(step) = pending.pop() {
            let (urn, column, proof): (&Urn, Option<String>, Option<Proof>) = step;
            if !seen.insert((urn, column.clone(), proof.map(|proof| proof as u8))) {
                continue;
            }
            if let (Some(column), Some(proof)) = (&column, proof) {
                trace
                    .proofs
                    .entry((urn, column.clone()))
                    .and_modify(|best| *best = proof.max(*best))
                    .or_insert(proof);
            }
            match &column {
                Some(column) => trace.columns.insert((urn, column.clone())),
                None => trace.tables.insert(urn),
            };
            for reader in self.readers.get(urn).into_iter().flatten() {
                if reader.urn.kind() == Kind::Model {
                    trace.note_model(reader, column.as_deref(), proof);
                    pending.push((reader.urn, None, Some(Proof::Table)));
                } else {
                    let steps = self.carry(urn, reader.urn, column.as_deref());
                    pending.extend(steps.into_iter().map(|(column, step)| {
                        (
                            reader.urn,
                            column,
                            Some(proof.map_or(step, |proof| proof.min(step))),
                        )
                    }));
                }
            }
        }
        trace
    }

    /// What a column becomes one dataset further down. Only column lineage can show that it ends.
    fn carry(
        &self,
        from: &'a Urn,
        to: &'a Urn,
        column: Option<&str>,
    ) -> Vec<(Option<String>, Proof)> {
        let Some(column) = column else {
            return vec![(None, Proof::Table)];
        };
        let flows = self.flows.get(&(from, to));
        let mapped = flows
            .into_iter()
            .flatten()
            .filter(|(source, _)| same_name(source, column));
        let mut steps: Vec<_> = mapped
            .map(|(_, target)| (Some(target.to_lowercase()), Proof::ColumnLineage))
            .collect();
        let mut schemas = self
            .lineage
            .asset(to)
            .snapshots()
            .filter_map(|(_, snapshot)| snapshot.schema.as_ref());
        if steps.is_empty() && schemas.any(|schema| schema.find(column) != Lookup::Missing) {
            steps.push((Some(column.to_owned()), Proof::NameMatch));
        }
        if flows.is_none() {
            steps.push((None, Proof::Table));
        }
        steps
    }
}

impl<'a> Trace<'a> {
    /// Nothing in DataHub ties a feature to a column, so a feature of another name proves nothing.
    fn note_model(&mut self, reader: &Reader<'a>, column: Option<&str>, so_far: Option<Proof>) {
        let named = reader
            .feature
            .filter(|feature| column.is_some_and(|column| same_name(&feature.name(), column)));
        self.features.extend(named);
        let proof = match (named, reader.feature, reader.via) {
            (Some(_), ..) => so_far.unwrap_or(Proof::NameMatch),
            (None, _, Via::Config) => Proof::Config,
            (None, Some(_), _) => Proof::Table,
            (None, None, _) => so_far.unwrap_or(Proof::Table),
        };
        let best = self.models.entry(reader.urn).or_insert(proof);
        *best = proof.max(*best);
    }

    /// Whether the column may feed any part of `asset`.
    pub fn touches(&self, asset: &Urn) -> bool {
        self.tables.contains(asset) || self.columns.iter().any(|(urn, _)| *urn == asset)
    }
}
