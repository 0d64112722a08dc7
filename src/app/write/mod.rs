//! The one path by which a user's entity is changed. An aspect is read, written if it has not
//! changed meanwhile, and read back. Every change is audited, and a dry run makes none.

mod tag;

use anyhow::{Result, anyhow};
use futures::StreamExt;
use serde_json::{Value, json};

pub use self::tag::{Tag, set_tags};
use super::App;
use crate::{
    catalog::{self, Aspect, Replacement},
    concurrent::map_concurrent,
    domain::Urn,
    store::{AuditEntry, AuditKind},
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
    /// The value before and after, for the audit trail.
    pub values: Option<[Option<&'a str>; 2]>,
}

/// Marks the error of an edit that was sent, so that the catalog may hold it all the same.
#[derive(Debug, thiserror::Error)]
#[error("the write was sent, but DataHub did not confirm it")]
pub struct Unconfirmed;

impl Edit<'_> {
    /// The entry that says that it was written.
    pub fn audit_entry(&self, app: &App) -> AuditEntry {
        let mut detail = json!({"aspect": self.aspect});
        if let Some([before, after]) = self.values {
            detail["before"] = before.into();
            detail["after"] = after.into();
        }
        AuditEntry::new(
            app.now(),
            AuditKind::Write,
            self.actor,
            Some(self.entity),
            self.reason,
        )
        .with(detail)
    }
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
    edit_batch(app, &[(edit, change)]).await.remove(0)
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
    let failures = map_concurrent(batches, BATCHES_AT_ONCE, |batch| async move {
        let outcomes = edit_batch(app, batch).await;
        let failure = |((edit, _), outcome): (&(Edit, _), Result<Edited<R>>)| {
            Some((edit.entity.clone(), format!("{:#}", outcome.err()?)))
        };
        Vec::from_iter(batch.iter().zip(outcomes).filter_map(failure))
    });
    failures.concat().await
}

/// How far one edit has come.
struct Attempt<R> {
    outcome: Option<Result<Edited<R>>>,
    /// A write went out, and was not refused.
    is_sent: bool,
}

/// The edits are to one aspect, of entities of one type.
async fn edit_batch<R>(
    app: &App,
    edits: &[(Edit<'_>, impl Fn(Option<Value>) -> Result<Value, R>)],
) -> Vec<Result<Edited<R>>> {
    let mut attempts: Vec<_> = edits
        .iter()
        .map(|_| Attempt {
            outcome: None,
            is_sent: false,
        })
        .collect();
    let mut failure = None;
    for round in 0..TRIES {
        if failure.is_none() && attempts.iter().any(|attempt| attempt.outcome.is_none()) {
            failure = try_round(app, edits, &mut attempts, round == 0).await.err();
        }
    }
    let mut trail = Vec::new();
    let mut outcomes = Vec::new();
    for ((edit, _), attempt) in edits.iter().zip(attempts) {
        let outcome = attempt.outcome.unwrap_or_else(|| {
            Err(match &failure {
                Some(error) => copy_error(error),
                None => anyhow!(
                    "{} of {} did not keep the value that was written; something else may be \
                     writing it",
                    edit.aspect,
                    edit.entity
                ),
            })
        });
        let entry = edit.audit_entry(app);
        outcomes.push(match outcome {
            Err(error) if attempt.is_sent => {
                trail.push(AuditEntry {
                    summary: format!("unconfirmed: {}", edit.reason),
                    ..entry
                });
                Err(error.context(Unconfirmed))
            }
            Ok(Edited::Written) => {
                trail.push(entry);
                outcome
            }
            _ => outcome,
        });
    }
    if let Err(error) = app.store.audit(&trail).await {
        for written in outcomes
            .iter_mut()
            .filter(|outcome| matches!(outcome, Ok(Edited::Written)))
        {
            *written = Err(copy_error(&error).context(Unconfirmed));
        }
    }
    outcomes
}

/// Copies a batch's error for one of its edits. An outage keeps its type, since callers test for
/// it.
fn copy_error(error: &anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        Some(catalog::Error::Unusable(cause)) => catalog::Error::Unusable(cause.clone()).into(),
        _ => anyhow!("{error:#}"),
    }
}

/// Reads each aspect that is still open, and writes it unless it holds the change.
async fn try_round<R>(
    app: &App,
    edits: &[(Edit<'_>, impl Fn(Option<Value>) -> Result<Value, R>)],
    attempts: &mut [Attempt<R>],
    is_first: bool,
) -> Result<()> {
    let catalog = app.catalog().await?;
    let Edit { aspect, entity, .. } = edits[0].0;
    let open: Vec<_> = edits
        .iter()
        .zip(attempts)
        .filter(|(_, attempt)| attempt.outcome.is_none())
        .collect();
    let entities: Vec<_> = open
        .iter()
        .map(|((edit, _), _)| edit.entity.clone())
        .collect();
    let found = catalog
        .aspects(&entities, &[aspect, &catalog::key_aspect(entity)])
        .await?;
    let mut writes = Vec::new();
    let mut writing = Vec::new();
    for ((edit, change), attempt) in open {
        // Writing to a mistyped URN would create the entity.
        let Some(current) = found.get(edit.entity).map(|aspects| aspects.get(aspect)) else {
            attempt.outcome = Some(Err(anyhow!("the catalog has no {}", edit.entity)));
            continue;
        };
        let before: Option<Value> = current.map(Aspect::decode).transpose()?;
        attempt.outcome = Some(Ok(match change(before.clone()) {
            Err(reason) => Edited::Declined(reason),
            Ok(after) if before.as_ref() == Some(&after) && is_first => Edited::Unchanged,
            Ok(after) if before.as_ref() == Some(&after) || app.settings.dry_run => Edited::Written,
            Ok(value) => {
                let version = current.map(|aspect| &*aspect.version);
                writes.push(Replacement {
                    urn: edit.entity,
                    value,
                    version,
                });
                writing.push(attempt);
                continue;
            }
        }));
    }
    // One refusal fails a whole batch, so after the first round each is written alone.
    if is_first && writes.len() > 1 {
        let result = catalog.write_all(aspect, &writes).await;
        writing
            .into_iter()
            .for_each(|attempt| attempt.is_sent = !is_refusal(&result));
        return match result {
            Err(error @ catalog::Error::Unusable(_)) => Err(error.into()),
            _ => Ok(()),
        };
    }
    for (write, attempt) in writes.iter().zip(writing) {
        let result = catalog
            .write(write.urn, aspect, &write.value, write.version)
            .await;
        attempt.is_sent |= !is_refusal(&result);
        match result {
            // A conflict may be with this very write, if its first reply was lost.
            Ok(()) | Err(catalog::Error::Conflict) => {}
            Err(error @ catalog::Error::Unusable(_)) => return Err(error.into()),
            Err(error) => attempt.outcome = Some(Err(error.into())),
        }
    }
    Ok(())
}

fn is_refusal(result: &catalog::Result<()>) -> bool {
    matches!(
        result,
        Err(catalog::Error::Forbidden(_) | catalog::Error::Rejected(_))
    )
}
