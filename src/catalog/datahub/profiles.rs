//! Reads `datasetProfile` histories, with the decoder that metadata files also use.

use graphql_client::{GraphQLQuery, QueryBody};
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    graphql::{DatasetProfiles, dataset_profiles::Variables},
    http::Http,
};
use crate::{
    catalog::{Answers, Result, profiles::Profile},
    domain::{Extent, Summary, Urn},
};

#[derive(Deserialize)]
struct Reply {
    entities: Option<Vec<Option<Dataset>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dataset {
    urn: String,
    /// Those of the whole table.
    dataset_profiles: Option<Vec<Profile>>,
    samples: Option<Vec<Profile>>,
    partitions: Option<Vec<Profile>>,
}

impl Dataset {
    fn into_summaries(self) -> (String, Vec<Summary>) {
        let lists = [
            (Extent::Table, self.dataset_profiles),
            (Extent::TableSample, self.samples),
            (Extent::Partition, self.partitions),
        ];
        let summaries = lists.into_iter().flat_map(|(extent, profiles)| {
            let profiles = profiles.into_iter().flatten();
            profiles.filter_map(move |profile| profile.into_summary_of(extent))
        });
        (self.urn, summaries.collect())
    }
}

impl GraphQLQuery for Reply {
    type Variables = Variables;
    type ResponseData = Self;

    fn build_query(variables: Variables) -> QueryBody<Variables> {
        DatasetProfiles::build_query(variables)
    }
}

pub async fn read(
    http: &Http,
    datasets: &[Urn],
    limit: usize,
    until: Option<Timestamp>,
) -> Result<Answers<Vec<Summary>>> {
    let urns = datasets.iter().map(Urn::to_string).collect();
    let variables = Variables {
        urns,
        limit: limit as i64,
        until: until.map(Timestamp::as_millisecond),
    };
    let answers = |reply: Reply| {
        reply
            .entities
            .into_iter()
            .flatten()
            .flatten()
            .map(Dataset::into_summaries)
            .collect()
    };
    http.per_entity::<Reply, _>(datasets, variables, answers)
        .await
}
