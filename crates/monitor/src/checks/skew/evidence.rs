//! The evidence that a model's log lacks features that it was trained on, and the words for it.

use dataforge_domain::{
    IncidentType, Urn,
    text::{code, list},
};
use serde::{Deserialize, Serialize};

use crate::{Describe, Description, FaultKind, evidence::accept_command};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// In order.
    pub missing: Vec<String>,
    /// How many more did not fit in the incident.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<usize>,
}

impl Describe for Evidence {
    const KIND: &'static str = "skew";
    const INCIDENT_TYPE: IncidentType = IncidentType::DataSchema;

    fn fault(&self) -> Vec<String> {
        self.missing
            .iter()
            .map(|name| format!("missing:{name}"))
            .collect()
    }

    fn fault_kind(&self) -> FaultKind {
        FaultKind::ColumnsBroken(self.missing.clone())
    }

    fn halved(&self) -> Option<Self> {
        let (kept, dropped) = self.missing.split_at(self.missing.len() / 2);
        (!kept.is_empty()).then(|| Self {
            missing: kept.to_vec(),
            omitted: Some(self.omitted.unwrap_or(0) + dropped.len()),
        })
    }

    fn description(&self, entity: &Urn) -> Description {
        let names =
            |quote: fn(&str) -> String| list(self.missing.iter().map(|name| quote(name)), 5);
        let accept = accept_command(entity);
        Description {
            title: format!(
                "{}'s serving log lacks {}, which it was trained on",
                entity.name(),
                names(str::to_owned)
            ),
            summary: format!(
                "The training data of {} has {}, and its serving log does not. The model may be \
                 scoring on defaults, with no error.",
                code(&entity.name()),
                names(code)
            ),
            details: Vec::new(),
            next_step: format!(
                "Check that the serving code passes every feature to the model, and logs it under \
                 the same name. For a column that is no feature, add it to `ignore_columns` or \
                 run {accept}."
            ),
        }
    }
}
