//! What people do with proposals: list, approve, reject and undo them.

use std::{borrow::Cow, cmp::Reverse, sync::Arc};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    advance::{LATER, note_delay, spot},
    queue::ProposalQueue,
    writer::CatalogWriter,
};
use crate::{
    app::{
        App,
        write::{Edited, Unconfirmed},
    },
    guardian::proposal::{Proposal, State},
    store::AuditKind,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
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
        proposals.sort_by_cached_key(|proposal| {
            (
                Reverse(proposal.proposed_at),
                proposal.correction.target(),
                proposal.id().to_owned(),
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
        self.stored.iter().map(|proposal| as_of(self.now, proposal))
    }

    pub fn count(&self, state: State) -> usize {
        self.iter()
            .filter(|proposal| proposal.state == state)
            .count()
    }
}

pub async fn show(app: &App, id: &str) -> Result<Proposal> {
    Ok(as_of(
        app.now(),
        &app.store.get(id).await?.with_context(|| no_such(id))?,
    )
    .into_owned())
}

/// The value that the catalog holds now, in the place that a proposal writes.
pub async fn present_value(app: &App, proposal: &Proposal) -> Result<Option<String>> {
    let spot = spot(proposal, None);
    let aspect = CatalogWriter::new(app)?
        .read(&proposal.correction.entity, spot)
        .await?;
    Ok(spot.get(&aspect))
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

/// Applies what has become ready, expires what is overdue and withdraws what ingestion has caught
/// up with.
pub async fn sync(app: &App) -> Result<Reviewed> {
    let mut queue = ProposalQueue::open(app).await?;
    let before = queue.proposals.clone();
    queue.settle().await?;
    let proposals = queue
        .proposals
        .into_values()
        .filter(|proposal| before[proposal.id()] != *proposal)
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
    let queue = ProposalQueue::open(app).await?;
    if let Some(unknown) = ids.iter().find(|id| !queue.proposals.contains_key(*id)) {
        bail!(no_such(unknown));
    }
    let mut review = Review {
        queue,
        actor,
        reason,
        met_conflict: false,
    };
    let mut approved = Vec::new();
    for id in ids {
        let proposal = as_of(app.now(), &review.queue.proposals[id]).into_owned();
        match (decision, proposal.state) {
            (Decision::Reject, State::Rejected) | (Decision::Undo, State::Undone)
                if proposal.progress.is_being_taken_back =>
            {
                review.finish_taking_back(id).await;
            }
            (Decision::Approve, State::Applied)
            | (Decision::Reject, State::Rejected)
            | (Decision::Undo, State::Undone) => {}
            (Decision::Approve, State::Held | State::Waiting) => {
                review.approve(proposal);
                approved.push(id.clone());
            }
            (Decision::Reject, State::Held | State::Waiting) => review.reject(proposal).await?,
            (Decision::Undo, State::Applied) => review.undo(proposal).await,
            (_, state) => {
                review.queue.update(proposal.clone(), super::ACTOR);
                review.refuse(
                    &proposal,
                    "left alone",
                    &format!("its state is {}", state.name()),
                );
            }
        }
        review.queue.save().await?;
    }
    approved.sort();
    approved.dedup();
    review.write(approved).await?;
    Ok(Reviewed {
        proposals: ids
            .iter()
            .map(|id| review.queue.proposals[id].clone())
            .collect(),
        errors: review.queue.errors,
        met_conflict: review.met_conflict,
    })
}

/// One person's decision on some proposals.
struct Review<'a> {
    queue: ProposalQueue<'a>,
    actor: &'a str,
    reason: Option<&'a str>,
    met_conflict: bool,
}

impl Review<'_> {
    fn approve(&mut self, mut proposal: Proposal) {
        if proposal.decided_by.is_none() {
            proposal.decided_by = Some(self.actor.to_owned());
            let what = self.reason.map_or("approved".to_owned(), |reason| {
                format!("approved ({reason})")
            });
            self.queue
                .log(AuditKind::Decision, self.actor, &proposal, &what);
        }
        self.queue.update(proposal, self.actor);
    }

    /// Writes the approved proposals. In an outage they stay approved, and are written later.
    async fn write(&mut self, approved: Vec<String>) -> Result<()> {
        if let Err(error) = self.queue.advance(approved.clone()).await {
            for id in &approved {
                let mut proposal = self.queue.proposals[id].clone();
                if proposal.state.is_open() {
                    note_delay(&mut proposal, &error, self.queue.app.now());
                    let note = proposal.note.as_deref().unwrap_or_default();
                    self.queue
                        .errors
                        .push(format!("{} is approved; {note}", label(&proposal)));
                    self.queue.update(proposal, self.actor);
                }
            }
            self.queue.save().await?;
        }
        let is_conflict = |id: &String| self.queue.proposals[id].state == State::Conflict;
        self.met_conflict |= approved.iter().any(is_conflict);
        Ok(())
    }

    /// The rejection is saved first, so that no later pass writes the value, whatever else fails.
    async fn reject(&mut self, mut proposal: Proposal) -> Result<()> {
        let id = proposal.id().to_owned();
        let may_be_written = proposal.progress.is_sent;
        proposal.progress.is_being_taken_back = may_be_written;
        self.close(proposal, State::Rejected, may_be_written.then(may_remain));
        if may_be_written {
            self.queue.save().await?;
            self.finish_taking_back(&id).await;
        }
        Ok(())
    }

    async fn finish_taking_back(&mut self, id: &str) {
        if let Err(error) = self.queue.finish_taking_back(id).await {
            self.warn_of_remains(id, &error);
        }
    }

    async fn undo(&mut self, mut proposal: Proposal) {
        let progress = &proposal.progress;
        if !progress.is_sent {
            return self.refuse(
                &proposal,
                "not undone",
                "dataforge did not write it; the catalog came to hold it by itself",
            );
        }
        if progress.is_withdrawn && proposal.correction.replaces.is_none() {
            return self.refuse(
                &proposal,
                "not undone",
                "it has been withdrawn, and the text now comes from ingestion",
            );
        }
        match self.queue.take_back(&proposal, self.actor).await {
            Ok(Edited::Written) => self.close(proposal, State::Undone, None),
            Ok(Edited::Unchanged) => {
                self.close(
                    proposal,
                    State::Undone,
                    Some("someone had taken it back already".to_owned()),
                );
            }
            Ok(Edited::Declined(())) => {
                self.met_conflict = true;
                self.refuse(
                    &proposal,
                    "not undone",
                    "someone has changed the value since it was applied",
                );
            }
            Err(error) if error.is::<Unconfirmed>() => {
                let id = proposal.id().to_owned();
                proposal.progress.is_being_taken_back = true;
                self.close(proposal, State::Undone, Some(may_remain()));
                self.warn_of_remains(&id, &error);
            }
            Err(error) => self.refuse(&proposal, "not undone", &format!("{error:#}")),
        }
    }

    fn close(&mut self, mut proposal: Proposal, state: State, remark: Option<String>) {
        let notes: Vec<_> = self.reason.into_iter().chain(remark.as_deref()).collect();
        proposal.decided_by = Some(self.actor.to_owned());
        proposal.enter(
            state,
            (!notes.is_empty()).then(|| notes.join("; ")),
            self.queue.app.now(),
        );
        self.queue.update(proposal, self.actor);
    }

    fn warn_of_remains(&mut self, id: &str, error: &anyhow::Error) {
        let proposal = &self.queue.proposals[id];
        let message = format!(
            "{} is {}, but {}: {error:#}",
            label(proposal),
            proposal.state.name(),
            may_remain()
        );
        self.queue.errors.push(message);
    }

    fn refuse(&mut self, proposal: &Proposal, outcome: &str, why: &str) {
        self.queue.log(
            AuditKind::Decision,
            self.actor,
            proposal,
            &format!("{outcome} ({why})"),
        );
        self.queue
            .errors
            .push(format!("{} was {outcome}: {why}", label(proposal)));
    }
}

fn label(proposal: &Proposal) -> String {
    format!("{} ({})", proposal.id(), proposal.correction.summary())
}

fn may_remain() -> String {
    format!("the catalog may still hold its value, which will be taken back {LATER}")
}
