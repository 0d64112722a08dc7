//! Brings the read model up to date after a person has accepted or silenced something.

use std::collections::BTreeSet;

use anyhow::Result;

use super::cache::ReadModel;
use crate::{
    app::{
        App,
        scan::{self, ModelFilter},
    },
    domain::{Kind, Urn},
};

/// Runs a pass over the models that the faults of `subject` reach. It is an entity or an incident.
pub async fn recheck(app: &App, subject: &Urn) -> Result<()> {
    let view = ReadModel::read(app).await?;
    let faults = view.faults.items.iter().filter(|fault| {
        fault.key.entity == *subject
            || fault.key.entity.platform().as_ref() == Some(subject)
            || fault.incident.as_ref() == Some(subject)
            || fault
                .symptoms
                .iter()
                .any(|symptom| symptom.key.entity == *subject)
    });
    let mut named: BTreeSet<_> = faults.flat_map(|fault| &fault.affected_models).collect();
    named.extend((subject.kind() == Kind::Model).then_some(subject));
    let watched = view.models.items.iter().map(|model| &model.urn);
    let models: Vec<_> = watched
        .filter(|model| named.contains(model))
        .cloned()
        .collect();
    if !models.is_empty() {
        scan::scan(app, &ModelFilter::of(models), &|_| {}).await?;
    }
    Ok(())
}
