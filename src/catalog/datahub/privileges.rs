//! Finds out what the token may do, without changing anything.

use serde_json::json;

use super::{
    DataHub,
    graphql::{Privileges, privileges},
    http::Delivery,
};
use crate::{
    catalog::{Catalog, Error, Result, incidents},
    domain::Urn,
};

impl DataHub {
    /// Tries a write whose precondition cannot hold. DataHub checks the privilege first.
    pub async fn may_write_incidents(&self, dataset: &Urn) -> Result<bool> {
        let stamp = json!({"time": 0, "actor": self.actor().await?});
        let probe = json!({"type": "OPERATIONAL", "entities": [dataset], "status": {"state": "RESOLVED", "lastUpdated": stamp}, "created": stamp});
        match self
            .write(
                &Urn::qualify("incident", "dataforge-probe"),
                incidents::ASPECT,
                &probe,
                Some("999999999"),
            )
            .await
        {
            Ok(()) | Err(Error::Conflict) => Ok(true),
            Err(Error::Forbidden(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The privileges that the monitor needs on a dataset or a model, and that the token lacks there.
    /// `with_fallback` adds the one that only `raiseIncident` needs.
    pub async fn missing_privileges(
        &self,
        entity: &Urn,
        with_fallback: bool,
    ) -> Result<Vec<&'static str>> {
        use privileges::PrivilegesEntitiesOn as On;
        let data = self
            .http
            .graphql::<Privileges>(
                privileges::Variables {
                    urns: vec![entity.to_string()],
                },
                Delivery::AtMostOnce,
            )
            .await?;
        let held = match data
            .entities
            .into_iter()
            .flatten()
            .flatten()
            .next()
            .map(|entity| entity.on)
        {
            Some(On::Dataset(ref dataset)) if let Some(granted) = &dataset.privileges => vec![
                (
                    "EDIT_ENTITY_INCIDENTS",
                    granted
                        .can_edit_incidents
                        .map(|is_held| is_held || !with_fallback),
                ),
                (
                    "VIEW_DATASET_OPERATIONS",
                    granted.can_view_dataset_operations,
                ),
                ("VIEW_DATASET_PROFILE", granted.can_view_dataset_profile),
            ],
            Some(On::MLModel(ref model)) if let Some(granted) = &model.privileges => {
                vec![("EDIT_ENTITY_TAGS", granted.can_edit_tags)]
            }
            _ => Vec::new(),
        };
        if held.is_empty() || held.iter().any(|(_, is_held)| is_held.is_none()) {
            return Err(Error::Failed("its answer leaves privileges out".to_owned()));
        }
        Ok(held
            .into_iter()
            .filter(|(_, is_held)| *is_held == Some(false))
            .map(|(name, _)| name)
            .collect())
    }
}
