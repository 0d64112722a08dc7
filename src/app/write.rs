//! The one path by which a user's entity is changed. An aspect is read, written if it has not
//! changed meanwhile, and read back. Every change is audited, and a dry run makes none.

use anyhow::{Result, anyhow};
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::App;
use crate::{
    catalog::{self, Aspect, Replacement},
    domain::Urn,
    store::{AuditEntry, AuditKind},
    together::together,
};

const TRIES: usize = 4;
pub(super) const WRITES_AT_ONCE: usize = 8;
const EDITS_A_BATCH: usize = 100;
const BATCHES_AT_ONCE: usize = 4;

#[derive(Clone, Copy)]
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
    edit_batch(app, &[(edit, change)]).await?.remove(0)
}

/// [`edit_aspect`] on one aspect of many entities, in few requests. Returns those that failed.
pub async fn edit_aspects<R: Send>(
    app: &App,
    mut edits: Vec<(
        Edit<'_>,
        impl Fn(Option<Value>) -> Result<Value, R> + Send + Sync,
    )>,
) -> Vec<(Urn, String)> {
    edits.sort_by_key(|(edit, _)| edit.entity);
    let of_one_type =
        edits.chunk_by(|(a, _), (b, _)| a.entity.entity_type() == b.entity.entity_type());
    let batches: Vec<_> = of_one_type
        .flat_map(|edits| edits.chunks(EDITS_A_BATCH))
        .collect();
    let failures = together(batches, BATCHES_AT_ONCE, |batch| async move {
        let outcomes = edit_batch(app, batch).await;
        let failure = |(position, (edit, _)): (usize, &(Edit, _))| {
            let error = outcomes
                .as_ref()
                .and_then(|outcomes| outcomes[position].as_ref())
                .err()?;
            Some((edit.entity.clone(), format!("{error:#}")))
        };
        Vec::from_iter(batch.iter().enumerate().filter_map(failure))
    });
    failures.concat().await
}

/// The edits are to one aspect, of entities of one type.
async fn edit_batch<R>(
    app: &App,
    edits: &[(Edit<'_>, impl Fn(Option<Value>) -> Result<Value, R>)],
) -> Result<Vec<Result<Edited<R>>>> {
    let (catalog, Edit { aspect, entity, .. }) = (app.catalog().await?, edits[0].0);
    let key = catalog::key_aspect(entity);
    let mut outcomes: Vec<_> = edits.iter().map(|_| None).collect();
    for round in 0..TRIES {
        let open: Vec<_> = edits
            .iter()
            .zip(&mut outcomes)
            .filter(|(_, outcome)| outcome.is_none())
            .collect();
        if open.is_empty() {
            break;
        }
        let entities: Vec<_> = open
            .iter()
            .map(|((edit, _), _)| edit.entity.clone())
            .collect();
        let found = catalog.aspects(&entities, &[aspect, &key]).await?;
        let (mut writes, mut waiting, mut trail) = (Vec::new(), Vec::new(), Vec::new());
        for (
            (
                Edit {
                    entity,
                    actor,
                    reason,
                    ..
                },
                change,
            ),
            outcome,
        ) in open
        {
            // Writing to a mistyped URN would create the entity.
            let Some(current) = found.get(entity).map(|aspects| aspects.get(aspect)) else {
                *outcome = Some(Err(anyhow!("the catalog has no {entity}")));
                continue;
            };
            let before: Option<Value> = current.map(Aspect::decode).transpose()?;
            *outcome = Some(Ok(match change(before.clone()) {
                Err(reason) => Edited::Declined(reason),
                Ok(after) if before.as_ref() == Some(&after) && round == 0 => Edited::Unchanged,
                Ok(after) if before.as_ref() == Some(&after) => {
                    let entry =
                        AuditEntry::new(app.now(), AuditKind::Write, actor, Some(entity), *reason);
                    trail.push(entry.with(json!({"aspect": aspect})));
                    Edited::Written
                }
                Ok(_) if app.settings.dry_run => Edited::Written,
                Ok(value) => {
                    writes.push(Replacement {
                        urn: entity,
                        value,
                        version: current.map(|it| &*it.version),
                    });
                    waiting.push(outcome);
                    continue;
                }
            }));
        }
        app.store.audit(&trail).await?;
        // One refusal fails a whole batch, so after the first round each is written alone.
        if round == 0 && writes.len() > 1 {
            if let Err(error @ catalog::Error::Unusable(_)) =
                catalog.write_all(aspect, &writes).await
            {
                return Err(error.into());
            }
            continue;
        }
        for (write, outcome) in writes.iter().zip(waiting) {
            match catalog
                .write(write.urn, aspect, &write.value, write.version)
                .await
            {
                Ok(()) | Err(catalog::Error::Conflict) => {}
                Err(error @ catalog::Error::Unusable(_)) => return Err(error.into()),
                Err(error) => *outcome = Some(Err(error.into())),
            }
        }
    }
    let unkept = |entity| {
        anyhow!(
            "{aspect} of {entity} did not keep the value that was written; something else may be writing it"
        )
    };
    Ok(edits
        .iter()
        .zip(outcomes)
        .map(|((edit, _), outcome)| outcome.unwrap_or_else(|| Err(unkept(edit.entity))))
        .collect())
}

/// A tag that dataforge adds and removes.
pub struct Tag {
    pub urn: &'static str,
    pub meaning: &'static str,
    /// The part of dataforge that keeps it, and the words for removing and adding it, for the audit trail.
    pub actor: &'static str,
    pub reasons: [&'static str; 2],
}

/// Adds or removes `tag` on each entity, and returns why any of that was refused.
pub async fn set_tags(app: &App, tag: &Tag, changes: &[(Urn, bool)]) -> Result<Vec<String>> {
    if app.settings.dry_run || changes.is_empty() {
        return Ok(Vec::new());
    }
    let (catalog, urn) = (app.catalog().await?, Urn::new(tag.urn));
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
    let mut writes = together(changes, WRITES_AT_ONCE, |(entity, wanted)| {
        catalog
            .set_tag(entity, &urn, *wanted)
            .map(move |result| (entity, *wanted, result))
    });
    let (mut trail, mut refusals) = (Vec::new(), Vec::new());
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
