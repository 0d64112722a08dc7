//! Adds and removes the tags that dataforge keeps, and audits each change.

use anyhow::Result;
use futures::{FutureExt, StreamExt};

use super::WRITES_AT_ONCE;
use crate::{
    app::App,
    catalog,
    concurrent::map_concurrent,
    domain::Urn,
    store::{AuditEntry, AuditKind},
};

/// A tag that dataforge adds and removes.
pub struct Tag {
    pub urn: &'static str,
    pub meaning: &'static str,
    /// The part of dataforge that keeps it, and the words for removing and adding it, for the audit
    /// trail.
    pub actor: &'static str,
    pub reasons: [&'static str; 2],
}

/// Adds or removes `tag` on each entity, and returns why any of that was refused.
pub async fn set_tags(app: &App, tag: &Tag, changes: &[(Urn, bool)]) -> Result<Vec<String>> {
    if app.settings.dry_run || changes.is_empty() {
        return Ok(Vec::new());
    }
    let catalog = app.catalog().await?;
    let urn = Urn::new(tag.urn);
    let refusal = |result| match result {
        Err(error @ catalog::Error::Unusable(_)) => Err(error),
        result => Ok(result.err()),
    };
    if changes.iter().any(|(_, wanted)| *wanted)
        && let Some(error) = refusal(catalog.define_tag(&urn, tag.meaning).await)?
    {
        return Ok(vec![format!(
            "cannot create the tag {urn}: {error}; grant CREATE_TAGS, or create it yourself"
        )]);
    }
    let mut writes = map_concurrent(changes, WRITES_AT_ONCE, |(entity, wanted)| {
        catalog
            .set_tag(entity, &urn, *wanted)
            .map(move |result| (entity, *wanted, result))
    });
    let mut trail = Vec::new();
    let mut refusals = Vec::new();
    while let Some((entity, wanted, result)) = writes.next().await {
        let reason = tag.reasons[usize::from(wanted)];
        match refusal(result) {
            Ok(None) => trail.push(AuditEntry::new(
                app.now(),
                AuditKind::Write,
                tag.actor,
                Some(entity),
                reason,
            )),
            Ok(Some(error)) => refusals.push(format!(
                "cannot set the tag on {}: {error}; grant EDIT_ENTITY_TAGS",
                entity.name()
            )),
            Err(error) => {
                app.store.audit(&trail).await?;
                return Err(error.into());
            }
        }
    }
    app.store.audit(&trail).await?;
    Ok(refusals)
}
