//! Follows a dataset, or some of its columns, downstream to the models that depend on it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque},
    sync::OnceLock,
};

use dataforge_domain::{Kind, Lineage, Urn, Via};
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
    readers: HashMap<&'a Urn, Readers<'a>>,
    flows: HashMap<(&'a Urn, &'a Urn), Flows<'a>>,
}

/// What reads one asset.
#[derive(Default)]
struct Readers<'a> {
    /// One for each reader and kind of route, however many features lie between.
    distinct: Vec<Reader<'a>>,
    /// Each feature that is made from the asset, with a model that uses it.
    features: Vec<(&'a Urn, &'a Urn)>,
    /// The same by the feature's name in lower case, once a column is traced through here.
    by_name: OnceLock<HashMap<String, Vec<(&'a Urn, &'a Urn)>>>,
}

/// The column lineage from one dataset into another.
#[derive(Default)]
struct Flows<'a> {
    pairs: Vec<&'a (String, String)>,
    /// The columns that each column feeds, all in lower case, once a column is traced through here.
    by_source: OnceLock<HashMap<String, Vec<String>>>,
}

/// A dataset or model that reads an asset.
#[derive(PartialEq)]
struct Reader<'a> {
    urn: &'a Urn,
    is_by_feature: bool,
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
        let mut readers: HashMap<_, Readers> = HashMap::new();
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
                    let of_upstream = readers.entry(upstream.urn()).or_default();
                    of_upstream.distinct.push(Reader {
                        urn,
                        is_by_feature: feature.is_some(),
                        via,
                    });
                    of_upstream
                        .features
                        .extend(feature.map(|feature| (feature, urn)));
                    pending.extend(known.insert(upstream.urn()).then_some(upstream.urn()));
                } else {
                    let feature = feature.or((to.kind() == Kind::Feature).then_some(to));
                    edges.extend(upstream.upstreams().map(|edge| (&edge.to, feature, via)));
                }
            }
        }
        for Readers { distinct, .. } in readers.values_mut() {
            distinct.sort_by_key(|reader| (reader.urn, reader.is_by_feature));
            distinct.dedup();
        }
        let mut flows: HashMap<_, Flows> = HashMap::new();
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
                .pairs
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
            for reader in self.readers(urn) {
                came_from.entry(reader.urn).or_insert_with(|| {
                    queue.push_back(reader.urn);
                    (urn, reader.via)
                });
            }
        }
        let mut proofs: HashMap<&Urn, Proof> = HashMap::new();
        for (model, proof) in traces.iter().flat_map(|trace| &trace.models) {
            let best = proofs.entry(model).or_insert(*proof);
            *best = (*proof).max(*best);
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
                _ => proofs.get(model).copied(),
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
        let features = self
            .readers
            .get(asset)
            .into_iter()
            .flat_map(|readers| &readers.features);
        let datasets = self
            .readers(asset)
            .filter(|reader| !reader.is_by_feature && reader.urn.kind() == Kind::Dataset);
        features
            .map(|(feature, _)| *feature)
            .chain(datasets.map(|reader| reader.urn))
    }

    fn readers(&self, asset: &'a Urn) -> impl Iterator<Item = &Reader<'a>> {
        self.readers
            .get(asset)
            .into_iter()
            .flat_map(|readers| &readers.distinct)
    }

    /// The features of an asset that have a column's name, each with a model that uses it.
    fn features_named(&self, asset: &'a Urn, column: &str) -> &[(&'a Urn, &'a Urn)] {
        let Some(readers) = self.readers.get(asset) else {
            return &[];
        };
        let by_name = readers.by_name.get_or_init(|| {
            let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
            for &(feature, model) in &readers.features {
                by_name
                    .entry(feature.name().to_lowercase())
                    .or_default()
                    .push((feature, model));
            }
            by_name
        });
        by_name.get(column).map_or(&[], Vec::as_slice)
    }

    /// Whether column lineage says where any of the columns of `to` come from in `from`.
    pub fn has_column_lineage(&self, from: &'a Urn, to: &'a Urn) -> bool {
        self.flows.contains_key(&(from, to))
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
            // Nothing in DataHub ties a feature to a column, so a feature of another name proves nothing.
            for &(feature, model) in column
                .iter()
                .flat_map(|column| self.features_named(urn, column))
            {
                trace.features.insert(feature);
                trace.note_model(model, proof.unwrap_or(Proof::NameMatch));
            }
            for reader in self.readers(urn) {
                if reader.urn.kind() == Kind::Model {
                    let by_route = match (reader.via, reader.is_by_feature) {
                        (Via::Config, _) => Proof::Config,
                        (_, true) => Proof::Table,
                        (_, false) => proof.unwrap_or(Proof::Table),
                    };
                    trace.note_model(reader.urn, by_route);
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
        let targets = flows.and_then(|flows| flows.by_source().get(column));
        let mapped = targets
            .into_iter()
            .flatten()
            .map(|target| (Some(target.clone()), Proof::ColumnLineage));
        let mut steps: Vec<_> = mapped.collect();
        if steps.is_empty() && self.lineage.asset(to).has_column(column) {
            steps.push((Some(column.to_owned()), Proof::NameMatch));
        }
        if flows.is_none() {
            steps.push((None, Proof::Table));
        }
        steps
    }
}

impl Flows<'_> {
    fn by_source(&self) -> &HashMap<String, Vec<String>> {
        self.by_source.get_or_init(|| {
            let mut by_source: HashMap<_, Vec<_>> = HashMap::new();
            for (source, target) in &self.pairs {
                by_source
                    .entry(source.to_lowercase())
                    .or_default()
                    .push(target.to_lowercase());
            }
            by_source
        })
    }
}

impl<'a> Trace<'a> {
    fn note_model(&mut self, model: &'a Urn, proof: Proof) {
        let best = self.models.entry(model).or_insert(proof);
        *best = proof.max(*best);
    }

    /// Whether the column may feed any part of `asset`.
    pub fn touches(&self, asset: &Urn) -> bool {
        self.tables.contains(asset) || self.columns.iter().any(|(urn, _)| *urn == asset)
    }
}
