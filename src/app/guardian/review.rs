//! What people do with proposals: list, approve, reject and undo them.

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    queue::{ProposalQueue, spot},
    writer::CatalogWriter,
};
use crate::{
    app::{App, write::Edited},
    guardian::proposal::{Proposal, State},
    store::AuditKind,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    Reject,
    Undo,
}

#[derive(Debug, Serialize)]
pub struct Reviewed {
    /// As they stand now.
    pub proposals: Vec<Proposal>,
    /// What could not be done. The rest was.
    pub errors: Vec<String>,
    /// Some were not written, since the catalog's value had changed.
    #[serde(skip)]
    pub met_conflict: bool,
}

/// Newest first. It reads the state alone.
pub async fn list(app: &App) -> Result<Listing> {
    let sorted = async {
        let mut proposals = Vec::from_iter(app.store.all::<Proposal>().await?.into_values());
        proposals.sort_by_cached_key(|it| {
            (
                Reverse(it.proposed_at),
                it.correction.target(),
                it.id().to_owned(),
            )
        });
        Ok(proposals)
    };
    Ok(Listing {
        stored: app
            .proposals
            .at(app.store.revision::<Proposal>().await?, sorted)
            .await?,
        now: app.now(),
    })
}

pub struct Listing {
    stored: Arc<Vec<Proposal>>,
    now: Timestamp,
}

impl Listing {
    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Proposal>> {
        self.stored.iter().map(|it| as_of(self.now, it))
    }

    pub fn count(&self, state: State) -> usize {
        self.iter().filter(|it| it.state == state).count()
    }
}

pub async fn show(app: &App, id: &str) -> Result<Proposal> {
    Ok(as_of(
        app.now(),
        &app.store.get(id).await?.with_context(|| no_such(id))?,
    )
    .into_owned())
}

fn as_of(now: Timestamp, stored: &Proposal) -> Cow<'_, Proposal> {
    let mut proposal = Cow::Borrowed(stored);
    if stored.is_overdue(now) {
        proposal
            .to_mut()
            .enter(State::Expired, stored.note.clone(), stored.expires_at);
    }
    proposal
}

fn no_such(id: &str) -> String {
    format!("there is no proposal {id:?}; `dataforge proposals list` shows their ids")
}

/// Applies what has become ready, expires what is overdue and withdraws what ingestion has caught up with.
pub async fn sync(app: &App) -> Result<Reviewed> {
    let mut queue = ProposalQueue::open(app).await?;
    let before = queue.proposals.clone();
    queue.settle().await?;
    let proposals = queue
        .proposals
        .into_values()
        .filter(|it| before[it.id()] != *it)
        .collect();
    Ok(Reviewed {
        proposals,
        errors: queue.errors,
        met_conflict: false,
    })
}

/// Making the same decision twice changes nothing. An unknown id stops the whole batch.
pub async fn decide(
    app: &App,
    decision: Decision,
    ids: &[String],
    actor: &str,
    reason: Option<&str>,
) -> Result<Reviewed> {
    let mut queue = ProposalQueue::open(app).await?;
    if let Some(unknown) = ids.iter().find(|id| !queue.proposals.contains_key(*id)) {
        bail!(no_such(unknown));
    }
    let (mut approved, mut met_conflict) = (Vec::new(), false);
    for id in ids {
        let mut proposal = as_of(app.now(), &queue.proposals[id]).into_owned();
        let (state, reason) = (proposal.state, reason.map(str::to_owned));
        match (decision, state) {
            (Decision::Approve, State::Applied)
            | (Decision::Reject, State::Rejected)
            | (Decision::Undo, State::Undone) => {}
            (Decision::Approve, State::Held | State::Waiting) => {
                if proposal.decided_by.is_none() {
                    proposal.decided_by = Some(actor.to_owned());
                    queue.log(AuditKind::Decision, actor, &proposal, "approved");
                }
                approved.push(id.clone());
            }
            (Decision::Reject, State::Held | State::Waiting) => {
                proposal.decided_by = Some(actor.to_owned());
                proposal.enter(State::Rejected, reason, app.now());
            }
            (Decision::Undo, State::Applied) => match undo(&queue.writer, &proposal, actor).await {
                Ok(Edited::Declined(())) => {
                    met_conflict = true;
                    queue.errors.push(format!(
                        "{id} was not undone: someone has changed the value since it was applied"
                    ));
                }
                Ok(_) => {
                    proposal.decided_by = Some(actor.to_owned());
                    proposal.enter(State::Undone, reason, app.now());
                }
                Err(error) => queue.errors.push(format!("{id} was not undone: {error:#}")),
            },
            _ => queue.errors.push(format!(
                "{id} was left alone: its state is {}",
                state.name()
            )),
        }
        queue.update(proposal, actor);
        queue.save().await?;
    }
    approved.sort();
    approved.dedup();
    queue.advance(approved.clone()).await?;
    met_conflict |= approved
        .iter()
        .any(|id| queue.proposals[id].state == State::Conflict);
    Ok(Reviewed {
        proposals: ids.iter().map(|id| queue.proposals[id].clone()).collect(),
        errors: queue.errors,
        met_conflict,
    })
}

async fn undo(writer: &CatalogWriter<'_>, proposal: &Proposal, actor: &str) -> Result<Edited<()>> {
    let correction = &proposal.correction;
    ensure!(
        proposal.progress.is_sent,
        "dataforge did not write it; the catalog came to hold it by itself"
    );
    let held = correction
        .after
        .as_deref()
        .filter(|_| !proposal.progress.is_withdrawn);
    ensure!(
        held.is_some() || correction.replaces.is_some(),
        "it has been withdrawn, and the text now comes from ingestion"
    );
    let reason = format!("{} undone: {}", correction.id, correction.summary());
    writer
        .swap(
            &correction.entity,
            spot(proposal, None),
            (held, correction.replaces.as_deref()),
            actor,
            &reason,
        )
        .await
}
