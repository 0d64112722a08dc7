//! Reads of DataHub's search, graph and time series indexes. All of them lag behind writes.

use std::collections::BTreeSet;

use super::{
    graphql::{
        DatasetActivity, DatasetIncidents, ListEntities, Producers, dataset_activity, dataset_incidents, list_entities,
        no_data, producers,
    },
    http::{Delivery, Http},
};
use crate::{
    catalog::{Answers, Error, Result, descriptions},
    domain::{Activity, Kind, Operation, OperationKind, Urn, time},
};

const FIRST_EDGE_PAGE: i64 = 100;
const LATER_EDGE_PAGE: i64 = 1100;
/// The index refuses to page further.
const EDGE_WINDOW: i64 = 10_000;

fn texts(urns: &[Urn]) -> Vec<String> {
    urns.iter().map(Urn::to_string).collect()
}

fn entity_type(kind: Kind) -> Result<list_entities::EntityType> {
    use list_entities::EntityType;
    Ok(match kind {
        Kind::Model => EntityType::MLMODEL,
        Kind::FeatureTable => EntityType::MLFEATURE_TABLE,
        Kind::Dataset => EntityType::DATASET,
        Kind::Job => EntityType::DATA_JOB,
        Kind::Flow => EntityType::DATA_FLOW,
        Kind::Dashboard => EntityType::DASHBOARD,
        Kind::Chart => EntityType::CHART,
        other => return Err(Error::Rejected(format!("{other:?} entities cannot be listed"))),
    })
}

pub async fn list(http: &Http, kind: Kind) -> Result<Vec<Urn>> {
    scroll(http, &[kind], None).await
}

pub async fn with_property(http: &Http, name: &str) -> Result<Vec<Urn>> {
    scroll(http, &descriptions::KINDS, Some(&format!("structuredProperties.{name}"))).await
}

/// The entities of these kinds, or only those that have a value in the search field `having`.
async fn scroll(http: &Http, kinds: &[Kind], having: Option<&str>) -> Result<Vec<Urn>> {
    use list_entities::{AndFilterInput, FacetFilterInput, FilterOperator};
    let (mut found, mut after) = (BTreeSet::new(), None);
    loop {
        let kinds = kinds.iter().copied().map(entity_type).collect::<Result<_>>()?;
        let exists =
            |field: &str| FacetFilterInput { field: field.to_owned(), condition: Some(FilterOperator::EXISTS) };
        let filters = having.map(|field| vec![AndFilterInput { and: Some(vec![exists(field)]) }]);
        let variables = list_entities::Variables { kinds, filters, after: after.clone() };
        let page = http
            .graphql::<ListEntities>(variables, Delivery::Repeatable)
            .await?
            .scroll_across_entities
            .ok_or_else(no_data)?;
        found.extend(page.search_results.into_iter().map(|hit| Urn::new(hit.entity.urn)));
        if page.next_scroll_id.is_none() || page.next_scroll_id == after {
            return Ok(found.into_iter().collect());
        }
        after = page.next_scroll_id;
    }
}

pub async fn producers(http: &Http, urns: &[Urn]) -> Result<Answers<Vec<Urn>>> {
    use producers::{ProducersEntities, ProducersEntitiesOn as On};
    let page_of = |entity: ProducersEntities| match entity.on {
        On::Dataset(dataset) => Some((entity.urn, dataset.relationships?)),
        On::MLModel(model) => Some((entity.urn, model.relationships?)),
        On::DataFlow(flow) => Some((entity.urn, flow.relationships?)),
        On::Unknown => None,
    };
    let mut answers: Answers<Vec<Urn>> = Answers::new();
    let (mut pending, mut start, mut count) = (urns.to_vec(), 0, FIRST_EDGE_PAGE);
    while !pending.is_empty() && start < EDGE_WINDOW {
        let variables = producers::Variables { urns: texts(&pending), start, count };
        let pages =
            |data: producers::ResponseData| data.entities.into_iter().flatten().flatten().filter_map(page_of).collect();
        let pages = http.per_entity::<Producers, _>(&pending, variables, pages).await?;
        (start, count) = (start + count, LATER_EDGE_PAGE);
        pending.clear();
        for (urn, page) in pages {
            if page.as_ref().is_ok_and(|page| page.total.is_some_and(|total| total > start)) {
                pending.push(urn.clone());
            }
            let earlier = answers.remove(&urn).and_then(Result::ok).unwrap_or_default();
            let found =
                page.map(|page| page.relationships.into_iter().filter_map(|edge| Some(Urn::new(edge.entity?.urn))));
            answers.insert(urn, found.map(|found| earlier.into_iter().chain(found).collect()));
        }
    }
    Ok(answers)
}

pub async fn activity(http: &Http, datasets: &[Urn], operations: usize) -> Result<Answers<Activity>> {
    use dataset_activity::{DatasetActivityEntities as Entity, DatasetActivityEntitiesOn as On};
    let activity_of = |entity: Entity| {
        let On::Dataset(dataset) = entity.on else { return None };
        let operations = dataset.operations.into_iter().flatten().map(|operation| Operation {
            kind: OperationKind::of(
                serde_json::json!(operation.operation_type).as_str().unwrap_or_default(),
                operation.custom_operation_type.as_deref(),
            ),
            happened_millis: operation.last_updated_timestamp,
            reported_millis: operation.timestamp_millis,
            rows: operation.num_affected_rows.and_then(|rows| rows.try_into().ok()),
        });
        let profiled = dataset.dataset_profiles.iter().flatten().map(|profile| profile.timestamp_millis).max();
        let activity = Activity {
            last_ingested: dataset.last_ingested.and_then(time::from_millis),
            operations: operations.collect(),
            last_profiled: profiled.and_then(time::from_millis),
        };
        Some((entity.urn, activity))
    };
    let variables = dataset_activity::Variables { urns: texts(datasets), operations: operations as i64 };
    let answers = |data: dataset_activity::ResponseData| {
        data.entities.into_iter().flatten().flatten().filter_map(activity_of).collect()
    };
    http.per_entity::<DatasetActivity, _>(datasets, variables, answers).await
}

pub async fn incidents_on(http: &Http, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
    use dataset_incidents::{DatasetIncidentsEntities as Entity, DatasetIncidentsEntitiesOn as On};
    let incidents_of = |entity: Entity| {
        let On::Dataset(dataset) = entity.on else { return None };
        Some((entity.urn, dataset.incidents?.incidents.into_iter().map(|incident| Urn::new(incident.urn)).collect()))
    };
    let answers = |data: dataset_incidents::ResponseData| {
        data.entities.into_iter().flatten().flatten().filter_map(incidents_of).collect()
    };
    http.per_entity::<DatasetIncidents, _>(datasets, dataset_incidents::Variables { urns: texts(datasets) }, answers)
        .await
}
