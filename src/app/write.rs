//! The one path by which an aspect of a user's entity is changed: read, decide, write if it has
//! not changed meanwhile, read back, and audit.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::App;
use crate::{
    catalog::{self, Aspect, Catalog},
    domain::Urn,
    store::{AuditEntry, AuditKind},
};

const TRIES: usize = 4;

pub struct Edit<'a> {
    pub entity: &'a Urn,
    pub aspect: &'a str,
    /// Who asked for it, and why, for the audit trail.
    pub actor: &'a str,
    pub reason: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Edited<R> {
    /// In a dry run: it would have been.
    Written,
    /// The catalog already held the value.
    Unchanged,
    /// `change` declined, with its own reason.
    Declined(R),
}

/// `change` gets the aspect as it is now, and again whenever someone else writes it first. It must
/// leave a value that already has its change as it is, since a lost reply is retried.
pub async fn edit_aspect<R>(
    app: &App,
    edit: Edit<'_>,
    change: impl Fn(Option<Value>) -> Result<Value, R>,
) -> Result<Edited<R>> {
    let Edit { entity, aspect, .. } = edit;
    let catalog = app.catalog().await?;
    let mut was_sent = false;
    for _ in 0..TRIES {
        let current = read(&*catalog, entity, aspect).await?;
        let before: Option<Value> = current.as_ref().map(Aspect::decode).transpose()?;
        let after = match change(before.clone()) {
            Ok(after) if before.as_ref() != Some(&after) => after,
            Ok(_) if was_sent => {
                let entry = AuditEntry::new(app.now(), AuditKind::Write, edit.actor, Some(entity), edit.reason);
                app.store.audit(&[entry.with(json!({"aspect": aspect}))]).await?;
                return Ok(Edited::Written);
            }
            Ok(_) => return Ok(Edited::Unchanged),
            Err(reason) => return Ok(Edited::Declined(reason)),
        };
        if app.settings.dry_run {
            return Ok(Edited::Written);
        }
        match catalog.write(entity, aspect, &after, current.as_ref().map(|it| &*it.version)).await {
            Ok(()) | Err(catalog::Error::Conflict) => was_sent = true,
            Err(error) => return Err(error.into()),
        }
    }
    bail!("{aspect} of {entity} did not keep the value that was written; something else may be writing it")
}

/// Fails for an entity that does not exist, since writing to a mistyped URN would create it.
async fn read(catalog: &dyn Catalog, entity: &Urn, aspect: &str) -> Result<Option<Aspect>> {
    match catalog.aspects(std::slice::from_ref(entity), &[aspect, &catalog::key_aspect(entity)]).await?.remove(entity) {
        Some(mut aspects) => Ok(aspects.remove(aspect)),
        None => bail!("the catalog has no {entity}"),
    }
}
