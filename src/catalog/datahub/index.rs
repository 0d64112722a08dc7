//! Reads of DataHub's search, graph and time series indexes. All of them lag behind writes.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::json;

use super::{
    aspects::Entity,
    graphql::{
        DatasetActivity, DatasetIncidents, ListEntities, Producers, dataset_activity,
        dataset_incidents, list_entities, no_data, producers,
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
        other => {
            return Err(Error::Rejected(format!(
                "{other:?} entities cannot be listed"
            )));
        }
    })
}

pub async fn list(http: &Http, kind: Kind) -> Result<Vec<Urn>> {
    scroll(|after| page(http, std::slice::from_ref(&kind), None, after)).await
}

pub async fn first_page(http: &Http, kind: Kind) -> Result<Vec<Urn>> {
    Ok(page(http, &[kind], None, None).await?.0)
}

pub async fn with_property(http: &Http, name: &str) -> Result<Vec<Urn>> {
    let field = format!("structuredProperties.{name}");
    scroll(|after| page(http, &descriptions::KINDS, Some(&field), after)).await
}

pub async fn active_incidents(http: &Http) -> Result<Vec<Urn>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Incidents {
        scroll_id: Option<String>,
        #[serde(default)]
        entities: Vec<Entity>,
    }
    // GraphQL cannot list incidents. Servers before 1.3 ignore the filter.
    let filter = json!({"and": [{"criteria": [{"field": "state", "values": ["ACTIVE"]}]}]});
    let body = &json!({"entities": ["incident"], "aspects": ["incidentKey"], "filter": filter});
    scroll(|after| async move {
        let mut query = vec![("count", "1000"), ("skipCache", "true")];
        query.extend(after.as_deref().map(|id| ("scrollId", id)));
        let page: Incidents = http.post("/openapi/v3/entity/scroll", &query, body).await?;
        Ok((
            page.entities.into_iter().map(|entity| entity.urn).collect(),
            page.scroll_id,
        ))
    })
    .await
}

/// Its entities, and where the next one starts.
type Page = (Vec<Urn>, Option<String>);

async fn scroll<F: Future<Output = Result<Page>>>(
    page: impl Fn(Option<String>) -> F,
) -> Result<Vec<Urn>> {
    let mut found = BTreeSet::new();
    let mut visited = HashSet::new();
    let mut after = None;
    while visited.insert(after.clone()) {
        let (urns, next) = page(after).await?;
        let is_past_the_end = urns.is_empty() && visited.contains(&next);
        found.extend(urns);
        if next.is_none() || is_past_the_end {
            return Ok(found.into_iter().collect());
        }
        after = next;
    }
    // A part of the list must not pass for the whole.
    Err(Error::Failed(
        "its search keeps returning the same pages".to_owned(),
    ))
}

/// Entities of these kinds, or only those that have a value in the search field `having`.
async fn page(
    http: &Http,
    kinds: &[Kind],
    having: Option<&str>,
    after: Option<String>,
) -> Result<Page> {
    use list_entities::{AndFilterInput, FacetFilterInput, FilterOperator};
    let kinds = kinds
        .iter()
        .copied()
        .map(entity_type)
        .collect::<Result<_>>()?;
    let exists = |field: &str| FacetFilterInput {
        field: field.to_owned(),
        values: None,
        negated: None,
        condition: Some(FilterOperator::EXISTS),
    };
    let filters = having.map(|field| {
        vec![AndFilterInput {
            and: Some(vec![exists(field)]),
        }]
    });
    let data = http
        .graphql::<ListEntities>(
            list_entities::Variables {
                kinds,
                filters,
                after,
            },
            Delivery::Repeatable,
        )
        .await?;
    let page = data.scroll_across_entities.ok_or_else(no_data)?;
    Ok((
        page.search_results
            .into_iter()
            .map(|hit| Urn::new(hit.entity.urn))
            .collect(),
        page.next_scroll_id,
    ))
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
    let mut pending = urns.to_vec();
    let mut start = 0;
    let mut count = FIRST_EDGE_PAGE;
    while !pending.is_empty() && start < EDGE_WINDOW {
        let variables = producers::Variables {
            urns: texts(&pending),
            start,
            count,
        };
        let pages = |data: producers::ResponseData| {
            data.entities
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(page_of)
                .collect()
        };
        let pages = http
            .per_entity::<Producers, _>(&pending, variables, pages)
            .await?;
        pending.clear();
        for (urn, page) in pages {
            // The edges of this page that are deleted or hidden are taken off `total`, and no others.
            if page
                .as_ref()
                .is_ok_and(|page| page.total > Some(start + page.relationships.len() as i64))
            {
                pending.push(urn.clone());
            }
            let earlier = answers
                .remove(&urn)
                .and_then(Result::ok)
                .unwrap_or_default();
            let found = page.map(|page| {
                page.relationships
                    .into_iter()
                    .filter_map(|edge| Some(Urn::new(edge.entity?.urn)))
            });
            answers.insert(
                urn,
                found.map(|found| earlier.into_iter().chain(found).collect()),
            );
        }
        (start, count) = (start + count, LATER_EDGE_PAGE);
    }
    Ok(answers)
}

pub async fn activity(
    http: &Http,
    datasets: &[Urn],
    operations: usize,
) -> Result<Answers<Activity>> {
    use dataset_activity::{DatasetActivityEntities as Entity, DatasetActivityEntitiesOn as On};
    let activity_of = |entity: Entity| {
        let On::Dataset(dataset) = entity.on else {
            return None;
        };
        let operations = dataset
            .operations
            .into_iter()
            .flatten()
            .map(|operation| Operation {
                kind: OperationKind::of(
                    json!(operation.operation_type).as_str().unwrap_or_default(),
                    operation.custom_operation_type.as_deref(),
                ),
                happened_millis: operation.last_updated_timestamp,
                reported_millis: operation.timestamp_millis,
                rows: operation
                    .num_affected_rows
                    .and_then(|rows| rows.try_into().ok()),
            });
        let profiled = dataset
            .dataset_profiles
            .iter()
            .flatten()
            .map(|profile| profile.timestamp_millis)
            .max();
        let activity = Activity {
            operations: operations.collect(),
            last_profiled: profiled.and_then(time::from_millis),
        };
        Some((entity.urn, activity))
    };
    let variables = dataset_activity::Variables {
        urns: texts(datasets),
        operations: operations as i64,
    };
    let answers = |data: dataset_activity::ResponseData| {
        data.entities
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(activity_of)
            .collect()
    };
    http.per_entity::<DatasetActivity, _>(datasets, variables, answers)
        .await
}

pub async fn incidents_on(http: &Http, datasets: &[Urn]) -> Result<Answers<Vec<Urn>>> {
    use dataset_incidents::{DatasetIncidentsEntities as Entity, DatasetIncidentsEntitiesOn as On};
    let incidents_of = |entity: Entity| {
        let On::Dataset(dataset) = entity.on else {
            return None;
        };
        Some((
            entity.urn,
            dataset
                .incidents?
                .incidents
                .into_iter()
                .map(|incident| Urn::new(incident.urn))
                .collect(),
        ))
    };
    let answers = |data: dataset_incidents::ResponseData| {
        data.entities
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(incidents_of)
            .collect()
    };
    http.per_entity::<DatasetIncidents, _>(
        datasets,
        dataset_incidents::Variables {
            urns: texts(datasets),
        },
        answers,
    )
    .await
}
