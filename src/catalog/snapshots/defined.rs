//! The aspects that say what an entity is, which only documents need: pipelines, dashboards and queries.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Link, urns};
use crate::{
    catalog::Aspect,
    domain::{ColumnFlow, Edge, Kind, Snapshot, Urn, Via, View, schema::column_name},
};

pub fn aspects_of(kind: Kind) -> Vec<&'static str> {
    let own: &[&str] = match kind {
        Kind::Dataset => &[
            "schemaMetadata",
            "viewProperties",
            "upstreamLineage",
            "siblings",
        ],
        Kind::Model => &[
            "mlModelProperties",
            "mlModelTrainingData",
            "mlModelEvaluationData",
        ],
        Kind::Job => &["dataJobInputOutput", "dataTransformLogic"],
        Kind::Dashboard => &["dashboardInfo"],
        Kind::Chart => &["chartInfo", "chartQuery", "inputFields"],
        Kind::Feature => &["mlFeatureProperties"],
        Kind::Flow => &[],
        _ => return super::aspects_of(kind).to_vec(),
    };
    [
        &[
            "status",
            "deprecation",
            "ownership",
            "globalTags",
            "domains",
        ],
        own,
    ]
    .concat()
}

/// False for an aspect that is not one of these.
pub fn absorb(snapshot: &mut Snapshot, name: &str, aspect: &Aspect) -> serde_json::Result<bool> {
    let mut define = |logic| {
        snapshot.view = Some(View {
            materialized: false,
            logic,
        })
    };
    match name {
        "dashboardInfo" | "chartInfo" => {
            let info: Inputs = aspect.decode()?;
            let links = [
                info.chart_edges,
                info.dataset_edges,
                info.dashboards,
                info.input_edges,
            ]
            .into_iter()
            .flat_map(urns);
            let plain = info
                .inputs
                .into_iter()
                .map(|(Input::Plain(urn) | Input::Union { string: urn })| urn);
            let inputs = links.chain(plain).chain(info.charts).chain(info.datasets);
            snapshot
                .upstreams
                .extend(inputs.map(|to| Edge { to, via: Via::Data }));
        }
        "chartQuery" => define(aspect.decode::<Queries>()?.raw_query),
        "dataTransformLogic" => {
            let transforms = aspect.decode::<Queries>()?.transforms.into_iter();
            define(
                transforms
                    .filter_map(|transform| Some(transform.query_statement?.value))
                    .collect::<Vec<_>>()
                    .join("\n"),
            );
        }
        "inputFields" => {
            let mut used: BTreeMap<Urn, Vec<(String, String)>> = BTreeMap::new();
            for field in aspect.decode::<InputFields>()?.fields {
                if let Some((dataset, path)) = field.schema_field_urn.field() {
                    used.entry(dataset)
                        .or_default()
                        .push((column_name(&path), String::new()));
                }
            }
            // A chart has no columns of its own for them to flow into.
            let flows = used.into_iter().map(|(from, columns)| ColumnFlow {
                to: from.clone(),
                from,
                columns,
            });
            snapshot.column_flows = flows.collect();
        }
        _ => return Ok(false),
    }
    Ok(true)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Inputs {
    charts: Vec<Urn>,
    chart_edges: Vec<Link>,
    datasets: Vec<Urn>,
    dataset_edges: Vec<Link>,
    dashboards: Vec<Link>,
    inputs: Vec<Input>,
    input_edges: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Input {
    Plain(Urn),
    Union { string: Urn },
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Queries {
    raw_query: String,
    transforms: Vec<Transform>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Transform {
    query_statement: Option<Statement>,
}

#[derive(Deserialize)]
struct Statement {
    value: String,
}

#[derive(Deserialize)]
struct InputFields {
    fields: Vec<InputField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputField {
    schema_field_urn: Urn,
}
