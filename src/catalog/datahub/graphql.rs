//! The typed GraphQL operations, and the reading of errors that arrive beside partial data.

use graphql_client::{GraphQLQuery, PathFragment, Response};
use reqwest::Method;

use super::http::{Delivery, Http};
use crate::{
    catalog::{Answers, Error, Result},
    domain::Urn,
    retry,
};

type Long = i64;

macro_rules! operations {
    ($($name:ident: $path:tt,)*) => {$(
        #[derive(GraphQLQuery)]
        #[graphql(
            schema_path = "queries/schema.graphql",
            query_path = $path,
            variables_derives = "Deserialize",
            fragments_other_variant = "true",
            skip_serializing_none
        )]
        pub struct $name;
    )*};
}

operations! {
    Me: "queries/me.graphql",
    Privileges: "queries/privileges.graphql",
    ListEntities: "queries/list_entities.graphql",
    Producers: "queries/producers.graphql",
    DatasetActivity: "queries/dataset_activity.graphql",
    DatasetProfiles: "queries/dataset_profiles.graphql",
    DatasetIncidents: "queries/dataset_incidents.graphql",
    RaiseIncident: "queries/raise_incident.graphql",
    UpdateIncident: "queries/update_incident.graphql",
    CreateTag: "queries/create_tag.graphql",
    AddTag: "queries/add_tag.graphql",
    RemoveTag: "queries/remove_tag.graphql",
    UpsertAssertion: "queries/upsert_assertion.graphql",
    ReportAssertion: "queries/report_assertion.graphql",
}

impl Http {
    /// Runs an operation that is of no use unless all of it succeeds.
    pub async fn graphql<Q: GraphQLQuery>(
        &self,
        variables: Q::Variables,
        delivery: Delivery,
    ) -> Result<Q::ResponseData> {
        let body = serde_json::json!(Q::build_query(variables));
        let mut failures = 0;
        loop {
            let response: Response<Q::ResponseData> = self
                .send(Method::POST, "/api/graphql", &[], Some(&body), delivery)
                .await?;
            let error = match response.errors.iter().flatten().next() {
                Some(error) => self.graphql_error(error),
                None => return response.data.ok_or_else(no_data),
            };
            failures += 1;
            if !matches!(error, Error::Failed(_))
                || delivery == Delivery::AtMostOnce
                || failures == retry::SERVER_ERROR_TRIES
            {
                return Err(error);
            }
            drop(response);
            tokio::time::sleep(retry::backoff(failures)).await;
        }
    }

    /// Runs a query on `entities(urns:)`. An entity under an error's path is unknown, whatever
    /// `answers` makes of its nulls.
    pub async fn per_entity<Q: GraphQLQuery, T>(
        &self,
        urns: &[Urn],
        variables: Q::Variables,
        answers: impl FnOnce(Q::ResponseData) -> Vec<(String, T)>,
    ) -> Result<Answers<T>> {
        let body = serde_json::json!(Q::build_query(variables));
        let response: Response<Q::ResponseData> = self.post("/api/graphql", &[], &body).await?;
        let mut failed = Answers::new();
        for error in response.errors.iter().flatten() {
            match error.path.as_deref() {
                Some([_, PathFragment::Index(index), ..])
                    if let Some(urn) = urns.get(*index as usize) =>
                {
                    failed.insert(urn.clone(), Err(self.graphql_error(error).to_string()));
                }
                _ => return Err(self.graphql_error(error)),
            }
        }
        let found = answers(response.data.ok_or_else(no_data)?).into_iter();
        Ok(found
            .map(|(urn, answer)| (Urn::new(urn), Ok(answer)))
            .chain(failed)
            .collect())
    }

    fn graphql_error(&self, error: &graphql_client::Error) -> Error {
        let message = self.safe(&error.message);
        let code = error
            .extensions
            .as_ref()
            .and_then(|extensions| extensions.get("code")?.as_u64());
        match code {
            Some(403) => Error::Forbidden(message),
            Some(400..500) => Error::Rejected(message),
            // Only a document that failed validation has neither, and then nothing ran.
            None if error.path.is_none() => Error::Rejected(message),
            _ => Error::Failed(message),
        }
    }
}

pub fn no_data() -> Error {
    Error::Failed("GraphQL answered with neither data nor an error".to_owned())
}
