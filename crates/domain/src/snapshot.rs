//! What the catalog says about one entity at one moment.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Schema, Urn};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// False for a URN that is only referred to, or was hard-deleted.
    pub exists: bool,
    /// It has a key and nothing more. Raising an incident on a hard-deleted dataset brings that much back.
    pub is_bare: bool,
    /// Soft-deleted.
    pub removed: bool,
    pub deprecated: bool,
    /// What DataHub shows as the name of a model or a dataset, if its URN does not say the same.
    pub display_name: Option<Box<str>>,
    pub tags: Vec<Urn>,
    pub domains: Vec<Urn>,
    pub owners: Vec<Urn>,
    pub schema: Option<Schema>,
    /// A view's definition, or the query of a job or chart.
    pub view: Option<View>,
    pub modified: Option<Modified>,
    /// Where a dataset's files are, as the catalog has it. Anyone who can edit that chooses it.
    pub location: Option<Box<str>>,
    /// When its own connector last wrote its properties or schema. Other connectors write its
    /// lineage, and people its tags, so those say nothing of when the table was last looked at.
    pub crawled: Option<Timestamp>,
    pub siblings: Vec<Urn>,
    pub upstreams: Vec<Edge>,
    /// The jobs that score with a model.
    pub used_by: Vec<Urn>,
    /// What a job or run writes.
    pub outputs: Vec<Urn>,
    /// A model's groups, a feature table's features, or a run that a dataset's upstreams came from.
    pub related: Vec<Urn>,
    pub column_flows: Vec<ColumnFlow>,
    pub version: Option<Box<ModelVersion>>,
}

/// Which version of a registered model an entity is.
#[derive(Clone, Debug, Default)]
pub struct ModelVersion {
    pub name: String,
    /// Names that move from version to version, such as `champion`.
    pub aliases: Vec<String>,
}

impl Snapshot {
    pub fn is_live(&self) -> bool {
        self.exists && !self.removed
    }

    /// Makes its URNs share their text with those in `pool`. A large catalog names each many times.
    pub fn share_urns(&mut self, pool: &mut HashSet<Urn>) {
        let lists = [
            &mut self.tags,
            &mut self.domains,
            &mut self.owners,
            &mut self.siblings,
            &mut self.outputs,
            &mut self.related,
        ];
        let edges = self.upstreams.iter_mut().map(|edge| &mut edge.to);
        let flows = self
            .column_flows
            .iter_mut()
            .flat_map(|flow| [&mut flow.from, &mut flow.to]);
        for urn in lists.into_iter().flatten().chain(edges).chain(flows) {
            match pool.get(urn) {
                Some(shared) => urn.clone_from(shared),
                None => drop(pool.insert(urn.clone())),
            }
        }
    }

    /// Deleted, or left with nothing that a crawl would have written.
    pub fn is_gone(&self) -> bool {
        !self.is_live() || self.is_bare
    }
}

#[derive(Clone, Debug, Default)]
pub struct View {
    pub materialized: bool,
    pub logic: String,
}

/// The platform's "last altered" time, unchecked, and when a crawl last reported it.
#[derive(Clone, Copy, Debug)]
pub struct Modified {
    pub millis: i64,
    pub observed: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub to: Urn,
    pub via: Via,
}

/// How an entity depends on its upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    /// Data keeps flowing along the edge.
    Data,
    /// A model learned from it once.
    Training,
    /// The config names it as a model's input.
    Config,
}

/// Column lineage from one dataset into another, as (upstream, downstream) column names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnFlow {
    pub from: Urn,
    pub to: Urn,
    pub columns: Vec<(String, String)>,
}
