//! Keeps a tag on each model that an open incident hurts. Few DataHub versions show a model's
//! incidents, and every one shows its tags.

use std::collections::HashSet;

use anyhow::Result;
use futures::{FutureExt, TryStreamExt};

use super::Assessment;
use crate::{
    catalog::{Catalog, Error},
    domain::{Kind, Urn, text},
    monitor::Severity,
    together::together,
};

pub const AT_RISK: &str = "urn:li:tag:dataforge-at-risk";
const MEANING: &str = "Data that this model depends on has an open incident. dataforge adds and removes this tag.";
const WRITES_AT_ONCE: usize = 8;

/// Each model whose tag is wrong, and whether it should have one.
pub fn plan(assessment: &Assessment) -> Vec<(Urn, bool)> {
    let (estate, ledger, tag) = (&assessment.estate, assessment.ledger(), Urn::new(AT_RISK));
    let (mut hurt, mut in_doubt) = (HashSet::new(), HashSet::new());
    for (key, entry) in &ledger.entries {
        in_doubt.extend(entry.blocked.as_ref().map(|_| estate.lineage.asset(&key.entity).urn()));
        if let Some(open) =
            entry.open().filter(|open| open.record.as_ref().is_none_or(|record| record.severity > Severity::Info))
        {
            let datasets = open
                .incident
                .entities
                .iter()
                .filter(|it| key.entity.kind() == Kind::Platform && it.kind() == Kind::Dataset);
            hurt.extend(datasets.chain([&key.entity]).map(|entity| estate.lineage.asset(entity).urn()));
        }
    }
    let has_tag = |model: &Urn| estate.lineage.snapshots.get(model).map(|snapshot| snapshot.tags.contains(&tag));
    let watched = estate.models.iter().filter_map(|(model, reach)| {
        let reaches =
            |entities: &HashSet<&Urn>| reach.assets.keys().chain([model]).any(|entity| entities.contains(entity));
        let is_sure = reach.unreadable.is_empty() && assessment.books.unlisted.is_none() && !reaches(&in_doubt);
        let wanted = reaches(&hurt);
        (has_tag(model)? != wanted && (wanted || is_sure)).then(|| (model.clone(), wanted))
    });
    let retired =
        estate.retired.iter().filter(|model| has_tag(model) == Some(true)).map(|model| (model.clone(), false));
    watched.chain(retired).collect()
}

/// Returns what went wrong, if anything did.
pub async fn apply(catalog: &dyn Catalog, changes: &[(Urn, bool)]) -> Result<Option<String>> {
    let tag = Urn::new(AT_RISK);
    let tolerate = |result| match result {
        Err(error @ Error::Unusable(_)) => Err(error),
        result => Ok(result.err()),
    };
    if changes.iter().any(|(_, wanted)| *wanted)
        && let Some(error) = tolerate(catalog.define_tag(&tag, MEANING).await)?
    {
        return Ok(Some(format!("cannot create the tag {tag}: {error}; grant CREATE_TAGS, or create it yourself")));
    }
    let writes =
        together(changes, WRITES_AT_ONCE, |(model, wanted)| catalog.set_tag(model, &tag, *wanted).map(tolerate));
    let errors: Vec<_> = writes.try_collect().await?;
    let errors: Vec<_> = errors.into_iter().flatten().collect();
    Ok(errors.first().map(|error| {
        format!(
            "cannot set the tag on {}: {error}; the token's user needs EDIT_ENTITY_TAGS on models",
            text::count(errors.len(), "model")
        )
    }))
}
