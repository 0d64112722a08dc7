//! Turns aspects into snapshots. Every stored route from an entity to its upstreams is read here.

mod defined;
mod location;
mod schema;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Mutex,
};

use serde::Deserialize;
use serde_json::Value;

use super::{
    Answers, Aspect, Aspects, Catalog, Result, batch::ASPECT_BATCH, display_names, in_batches,
    key_aspect,
};
use crate::domain::{
    ColumnFlow, Edge, Kind, ModelVersion, Modified, Snapshot, Urn, Via, View, schema::column_name,
    text,
};

/// Which aspects are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AspectSet {
    /// What a pass over the models needs.
    Health,
    /// What a document may describe.
    Definition,
}

fn aspects_of(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Dataset => &[
            "status",
            "deprecation",
            "ownership",
            "globalTags",
            "domains",
            "schemaMetadata",
            "datasetProperties",
            "viewProperties",
            "subTypes",
            "upstreamLineage",
            "siblings",
        ],
        Kind::Model => &[
            "status",
            "deprecation",
            "ownership",
            "globalTags",
            "domains",
            "mlModelProperties",
            "mlModelTrainingData",
            "mlModelEvaluationData",
            "versionProperties",
        ],
        Kind::ModelGroup => &["status", "mlModelGroupProperties"],
        Kind::Feature => &["status", "mlFeatureProperties"],
        Kind::PrimaryKey => &["status", "mlPrimaryKeyProperties"],
        Kind::FeatureTable => &["status", "mlFeatureTableProperties"],
        Kind::Job => &["status", "dataJobInputOutput"],
        Kind::Run => &[
            "status",
            "dataProcessInstanceInput",
            "dataProcessInstanceOutput",
            "dataProcessInstanceRelationships",
        ],
        _ => &["status"],
    }
}

/// Decodes batch by batch, so that the raw aspects of a large catalog are never all in memory.
pub async fn snapshots(catalog: &dyn Catalog, urns: &[Urn]) -> Result<Answers<Snapshot>> {
    read(catalog, urns, AspectSet::Health).await
}

/// Each job or run among `urns`, paired with each entity that it writes and with its pipeline.
pub async fn job_outputs(
    catalog: &dyn Catalog,
    urns: impl IntoIterator<Item = &Urn>,
) -> Result<Vec<(Urn, Urn)>> {
    let is_job = |urn: &&Urn| matches!(urn.kind(), Kind::Job | Kind::Run);
    let jobs: Vec<_> = urns.into_iter().filter(is_job).cloned().collect();
    let mut pairs = Vec::new();
    for (job, snapshot) in snapshots(catalog, &jobs).await? {
        let outputs = snapshot.into_iter().flat_map(|snapshot| snapshot.outputs);
        pairs.extend(
            outputs
                .chain(job.flow())
                .map(|output| (job.clone(), output)),
        );
    }
    Ok(pairs)
}

pub(super) async fn read(
    catalog: &dyn Catalog,
    urns: &[Urn],
    aspect_set: AspectSet,
) -> Result<Answers<Snapshot>> {
    let pool = &Mutex::default();
    in_batches(urns, ASPECT_BATCH, &|batch| {
        Box::pin(async move {
            let key = key_aspect(&batch[0]);
            let names = match aspect_set {
                AspectSet::Health => aspects_of(batch[0].kind()).to_vec(),
                AspectSet::Definition => defined::aspects_of(batch[0].kind()),
            };
            let found = catalog
                .aspects(&batch, &[&names[..], &[&key]].concat())
                .await?;
            let snapshot = |urn| {
                found.get(urn).map_or_else(
                    || Ok(Snapshot::default()),
                    |aspects| decode(urn, &names, aspects),
                )
            };
            let mut answers: Answers<_> = batch
                .iter()
                .map(|urn| (urn.clone(), snapshot(urn)))
                .collect();
            let mut pool = pool.lock().expect("no panic holds the lock");
            answers
                .values_mut()
                .flatten()
                .for_each(|snapshot| snapshot.share_urns(&mut pool));
            Ok(answers)
        })
    })
    .await
}

fn decode(urn: &Urn, names: &[&str], aspects: &Aspects) -> Result<Snapshot, String> {
    let mut snapshot = Snapshot {
        exists: true,
        is_bare: aspects.keys().all(|name| name.ends_with("Key")),
        ..Snapshot::default()
    };
    for name in names {
        if let Some(aspect) = aspects.get(*name) {
            let result = absorb(urn, &mut snapshot, name, aspect);
            result.map_err(|error| {
                format!(
                    "its {name} aspect is malformed: {}",
                    text::shorten(&error.to_string(), 200)
                )
            })?;
        }
    }
    snapshot.display_name.take_if(|name| **name == *urn.name());
    let is_followed = |urn: &Urn| {
        matches!(
            urn.kind(),
            Kind::Dataset
                | Kind::Model
                | Kind::Feature
                | Kind::PrimaryKey
                | Kind::Job
                | Kind::Run
                | Kind::Chart
                | Kind::Dashboard
        )
    };
    snapshot
        .upstreams
        .retain(|edge| edge.to != *urn && is_followed(&edge.to));
    snapshot
        .upstreams
        .sort_by(|a, b| (&a.to, a.via != Via::Data).cmp(&(&b.to, b.via != Via::Data)));
    snapshot
        .upstreams
        .dedup_by(|later, earlier| later.to == earlier.to);
    snapshot.upstreams.shrink_to_fit();
    snapshot.column_flows.shrink_to_fit();
    snapshot.owners.shrink_to_fit();
    snapshot
        .siblings
        .retain(|sibling| sibling.kind() == Kind::Dataset);
    Ok(snapshot)
}

fn absorb(
    urn: &Urn,
    snapshot: &mut Snapshot,
    name: &str,
    aspect: &Aspect,
) -> serde_json::Result<()> {
    if matches!(name, "schemaMetadata" | "datasetProperties") {
        snapshot.crawled = snapshot.crawled.max(aspect.observed);
    }
    if name == "schemaMetadata" {
        snapshot.schema = schema::decode(aspect)?;
        return Ok(());
    }
    if name == "datasetProperties" {
        let properties: DatasetProperties = aspect.decode()?;
        snapshot.display_name = display_names::tidy(&properties.name);
        let custom = properties.custom_properties.unwrap_or_default();
        snapshot.location = location::location(urn, &custom).map(Into::into);
        snapshot.modified = properties.last_modified.map(|stamp| Modified {
            millis: stamp.time,
            observed: aspect.observed,
        });
        return Ok(());
    }
    if name == "globalTags" {
        snapshot.tags = urns(aspect.decode::<GlobalTags>()?.tags);
        return Ok(());
    }
    if matches!(name, "mlModelProperties" | "versionProperties") {
        let Versioned { version, aliases } = aspect.decode()?;
        if let Some(name) = version.and_then(|version| version.version_tag) {
            let aliases = aliases
                .into_iter()
                .filter_map(|alias| alias.version_tag)
                .collect();
            snapshot.version = Some(Box::new(ModelVersion { name, aliases }));
        }
    }
    if defined::absorb(snapshot, name, aspect)? {
        return Ok(());
    }
    let fields: Fields = aspect.decode()?;
    let mut depend = |via, urns: Vec<Urn>| {
        snapshot
            .upstreams
            .extend(urns.into_iter().map(|to| Edge { to, via }))
    };
    match name {
        "status" => snapshot.removed = fields.removed,
        "deprecation" => snapshot.deprecated = fields.deprecated,
        "ownership" => snapshot.owners = urns(fields.owners),

        "domains" => snapshot.domains = fields.domains,
        "siblings" => snapshot.siblings = fields.siblings,
        "viewProperties" => {
            snapshot.view = Some(View {
                materialized: fields.materialized,
                logic: fields.view_logic,
            })
        }
        "subTypes"
            if fields
                .type_names
                .iter()
                .any(|name| name.eq_ignore_ascii_case("view")) =>
        {
            snapshot.view.get_or_insert_default();
        }
        "upstreamLineage" => {
            snapshot.column_flows = column_flows(fields.fine_grained_lineages);
            depend(Via::Data, urns(fields.upstreams));
            depend(
                Via::Data,
                snapshot
                    .column_flows
                    .iter()
                    .map(|flow| flow.from.clone())
                    .collect(),
            );
        }
        "mlModelProperties" | "mlModelGroupProperties" => {
            depend(Via::Data, fields.ml_features);
            depend(Via::Training, fields.training_jobs);
            snapshot.related = fields.groups;
            snapshot.used_by = fields.downstream_jobs;
            snapshot.display_name = display_names::tidy(&fields.name);
        }
        "mlModelTrainingData" => depend(Via::Training, urns(fields.training_data)),
        "mlModelEvaluationData" => depend(Via::Training, urns(fields.evaluation_data)),
        "mlFeatureProperties" | "mlPrimaryKeyProperties" => depend(Via::Data, fields.sources),
        "mlFeatureTableProperties" => {
            depend(Via::Data, fields.ml_primary_keys);
            snapshot.related = fields.ml_features;
        }
        "dataJobInputOutput" => {
            let edges = [
                urns(fields.input_dataset_edges),
                urns(fields.input_datajob_edges),
            ]
            .concat();
            depend(
                Via::Data,
                [fields.input_datasets, fields.input_datajobs, edges].concat(),
            );
            snapshot.outputs = [fields.output_datasets, urns(fields.output_dataset_edges)].concat();
            snapshot.column_flows = column_flows(fields.fine_grained_lineages);
        }
        "dataProcessInstanceInput" => depend(
            Via::Data,
            [fields.inputs, urns(fields.input_edges)].concat(),
        ),
        "dataProcessInstanceOutput" => {
            snapshot.outputs = [fields.outputs, urns(fields.output_edges)].concat()
        }
        "dataProcessInstanceRelationships" => {
            depend(Via::Data, fields.parent_template.into_iter().collect())
        }
        _ => {}
    }
    Ok(())
}

/// The fields that matter in the small aspects. No two aspects give one name different shapes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    name: Value,
    removed: bool,
    deprecated: bool,
    owners: Vec<Link>,
    domains: Vec<Urn>,
    siblings: Vec<Urn>,
    materialized: bool,
    view_logic: String,
    type_names: Vec<String>,
    upstreams: Vec<Link>,
    fine_grained_lineages: Vec<FieldMapping>,
    ml_features: Vec<Urn>,
    ml_primary_keys: Vec<Urn>,
    training_jobs: Vec<Urn>,
    downstream_jobs: Vec<Urn>,
    groups: Vec<Urn>,
    training_data: Vec<Link>,
    evaluation_data: Vec<Link>,
    sources: Vec<Urn>,
    input_datasets: Vec<Urn>,
    input_dataset_edges: Vec<Link>,
    input_datajobs: Vec<Urn>,
    input_datajob_edges: Vec<Link>,
    output_datasets: Vec<Urn>,
    output_dataset_edges: Vec<Link>,
    inputs: Vec<Urn>,
    input_edges: Vec<Link>,
    outputs: Vec<Urn>,
    output_edges: Vec<Link>,
    parent_template: Option<Urn>,
}

/// Apart from [`Fields`], since a model's properties have `tags` too, as plain text.
#[derive(Deserialize)]
struct GlobalTags {
    #[serde(default)]
    tags: Vec<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Versioned {
    version: Option<VersionTag>,
    aliases: Vec<VersionTag>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VersionTag {
    version_tag: Option<String>,
}

/// A record of which only the entity it points to matters.
#[derive(Deserialize)]
struct Link {
    #[serde(
        rename = "destinationUrn",
        alias = "dataset",
        alias = "owner",
        alias = "tag"
    )]
    urn: Urn,
}

fn urns(links: Vec<Link>) -> Vec<Urn> {
    links.into_iter().map(|link| link.urn).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldMapping {
    upstreams: Vec<Urn>,
    downstreams: Vec<Urn>,
}

fn column_flows(mappings: Vec<FieldMapping>) -> Vec<ColumnFlow> {
    let columns = |fields: &[Urn]| -> Vec<_> {
        fields
            .iter()
            .filter_map(Urn::field)
            .map(|(dataset, path)| (dataset, column_name(&path)))
            .collect()
    };
    let mut flows: BTreeMap<(Urn, Urn), Vec<(String, String)>> = BTreeMap::new();
    for mapping in mappings {
        let targets = columns(&mapping.downstreams);
        for (from, source) in columns(&mapping.upstreams) {
            for (to, target) in &targets {
                flows
                    .entry((from.clone(), to.clone()))
                    .or_default()
                    .push((source.clone(), target.clone()));
            }
        }
    }
    flows.values_mut().for_each(Vec::shrink_to_fit);
    flows
        .into_iter()
        .map(|((from, to), columns)| ColumnFlow { from, to, columns })
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DatasetProperties {
    #[serde(default)]
    name: Value,
    last_modified: Option<Stamp>,
    custom_properties: Option<HashMap<String, Value>>,
}

#[derive(Deserialize)]
struct Stamp {
    time: i64,
}
