//! Moves each proposal as far as the catalog and its score allow.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, anyhow};

use super::{
    ACTOR,
    queue::ProposalQueue,
    writer::{Direction, Swap},
};
use crate::{
    app::write::{Edited, Unconfirmed},
    catalog::{self, Catalog, Spot, Walk},
    domain::{Annotations, Facet, Lineage, Urn, text},
    guardian::{
        catalog_view::{CatalogView, Entry, Readiness, same_text},
        proposal::{Proposal, State},
    },
};

const LONGEST_NOTE: usize = 400;
const BY_ITSELF: &str = "the catalog came to hold it by itself";
const WITHDRAWN: &str = "withdrawn, since ingestion has caught up";
/// Completes "it will be written …", for a write that failed.
pub const LATER: &str =
    "when DataHub is back or allows it, by `watch` or `dataforge proposals sync`";

/// The annotations of every live dataset in `lineage`, and why any could not be read.
pub async fn read_annotations(
    catalog: &dyn Catalog,
    lineage: &Lineage,
) -> Result<(HashMap<Urn, Annotations>, HashMap<Urn, String>)> {
    let live: Vec<_> = lineage
        .snapshots
        .iter()
        .filter(|(_, snapshot)| snapshot.is_live())
        .map(|(urn, _)| urn.clone())
        .collect();
    let mut found = HashMap::new();
    let mut unreadable = lineage.unreadable.clone();
    for (urn, answer) in catalog::annotations(catalog, &live).await? {
        match answer {
            Ok(annotations) => drop(found.insert(urn, annotations)),
            Err(reason) => drop(unreadable.insert(urn, reason)),
        }
    }
    Ok((found, unreadable))
}

impl ProposalQueue<'_> {
    pub async fn settle(&mut self) -> Result<()> {
        let ids = |is_due: fn(&Proposal) -> bool| -> Vec<_> {
            self.proposals
                .values()
                .filter(|proposal| is_due(proposal))
                .map(|proposal| proposal.id().to_owned())
                .collect()
        };
        let closing = ids(|proposal| proposal.progress.is_being_taken_back);
        let moving = ids(|proposal| proposal.state.is_open() || proposal.hides_ingestion());
        for id in closing {
            let outcome = self.finish_taking_back(&id).await;
            self.save().await?;
            match outcome {
                Err(error) if is_outage(&error) => return Err(error),
                Err(error) => self
                    .errors
                    .push(format!("{id} is not taken back yet: {error:#}")),
                Ok(()) => {}
            }
        }
        self.advance(moving).await
    }

    /// A write that fails costs only its own proposal, which stays open. An outage stops the rest.
    pub async fn advance(&mut self, ids: Vec<String>) -> Result<()> {
        if ids.is_empty() {
            return self.save().await;
        }
        let catalog = self.app.catalog().await?;
        let datasets: BTreeSet<_> = ids
            .iter()
            .map(|id| self.proposals[id].correction.entity.clone())
            .collect();
        let lineage = Walk::new(&*catalog, HashMap::new())
            .with_siblings_of(&Vec::from_iter(datasets))
            .await?;
        let (annotations, unreadable) = read_annotations(&*catalog, &lineage).await?;
        let view = CatalogView {
            lineage: &lineage,
            annotations: &annotations,
        };
        for id in ids {
            let known = self.proposals[&id].clone();
            let correction = &known.correction;
            let mut proposal = known.clone();
            let members = lineage.asset(&correction.entity).members;
            let result = match members.iter().find_map(|urn| unreadable.get(urn)) {
                Some(reason) => Err(anyhow!("cannot read the dataset: {reason}")),
                None if known.state.is_open() => {
                    self.step(&mut proposal, view.readiness(correction)).await
                }
                None => {
                    self.withdraw(
                        &mut proposal,
                        view.entries(&correction.entity, correction.column.as_deref()),
                    )
                    .await
                }
            };
            let outage = match result {
                Err(error) => self.postpone(&mut proposal, error),
                Ok(()) => None,
            };
            let actor = proposal.decided_by.clone().unwrap_or(ACTOR.to_owned());
            self.update(proposal, &actor);
            if let Some(error) = outage {
                return self.save().await.and(Err(error));
            }
        }
        self.save().await
    }

    /// Notes why a proposal got no further. An outage is handed back, since it stops the others
    /// too.
    fn postpone(&mut self, proposal: &mut Proposal, error: anyhow::Error) -> Option<anyhow::Error> {
        note_delay(proposal, &error, self.app.now());
        if is_outage(&error) {
            return Some(error);
        }
        let note = proposal.note.as_deref().unwrap_or_default();
        self.errors
            .push(format!("cannot {}: {note}", proposal.correction.summary()));
        None
    }

    async fn step(&mut self, proposal: &mut Proposal, readiness: Readiness<'_>) -> Result<()> {
        let now = self.app.now();
        match readiness {
            Readiness::Done if proposal.progress.is_sent => self.confirm(proposal).await?,
            Readiness::Done => proposal.enter(State::Applied, Some(BY_ITSELF.to_owned()), now),
            _ if proposal.is_overdue(now) => {
                proposal.enter(State::Expired, proposal.note.clone(), now)
            }
            Readiness::Waiting(reason) => {
                proposal.enter(State::Waiting, Some(reason.to_owned()), now)
            }
            Readiness::Ready(entry) => {
                let correction = &mut proposal.correction;
                correction.entity = entry.entity.clone();
                correction.column = entry
                    .column
                    .map(|column| column.name.clone())
                    .or(correction.column.take());
                if proposal.may_be_written() {
                    return self.write(proposal, entry).await;
                }
                if proposal.state == State::Waiting {
                    proposal.expires_at = now + self.app.settings.guardian.expire_after;
                }
                proposal.enter(State::Held, None, now);
            }
        }
        Ok(())
    }

    async fn write(&mut self, proposal: &mut Proposal, entry: Entry<'_>) -> Result<()> {
        // An earlier text of ours has been withdrawn since, and the catalog shows the same without
        // it.
        if proposal.correction.kind == Facet::Description && entry.edited.description.is_none() {
            proposal
                .correction
                .replaces
                .take_if(|earlier| entry.shown().is_some_and(|shown| same_text(shown, earlier)));
        }
        let was_sent = proposal.progress.is_sent;
        let spot = spot(proposal, Some(entry));
        let aspect = self.writer.read(entry.entity, spot).await?;
        // If an earlier try got through, what it displaced is no longer there to be seen.
        if spot.get(&aspect) == proposal.correction.replaces {
            proposal.progress.displaced = spot.displaced(&aspect);
        }
        proposal.progress.is_sent = true;
        proposal
            .progress
            .hid
            .clone_from(&entry.ingested.description);
        self.keep(proposal.clone());
        self.save().await?;
        let reason = reason(proposal, "applied");
        let outcome = self
            .writer
            .swap(forward(proposal, Some(entry), &reason))
            .await;
        let (state, note) = match outcome {
            Err(error) => {
                proposal.progress.is_sent = was_sent || error.is::<Unconfirmed>();
                return Err(error);
            }
            Ok(Edited::Written) => (State::Applied, None),
            Ok(Edited::Unchanged) if was_sent => return self.confirm(proposal).await,
            Ok(Edited::Unchanged) => (State::Applied, Some(BY_ITSELF)),
            Ok(Edited::Declined(())) if was_sent => (
                State::Conflict,
                Some(
                    "someone changed the value, before or after an unconfirmed write; theirs \
                     stands",
                ),
            ),
            Ok(Edited::Declined(())) => (
                State::Conflict,
                Some("someone changed the value after it was proposed; nothing was written"),
            ),
        };
        proposal.progress.is_sent = note.is_none();
        proposal.enter(state, note.map(str::to_owned), self.app.now());
        Ok(())
    }

    /// A write that was sent earlier turns out to have got through.
    async fn confirm(&mut self, proposal: &mut Proposal) -> Result<()> {
        let reason = reason(proposal, "applied");
        let entry = forward(proposal, None, &reason)
            .edit()
            .audit_entry(self.app);
        self.app.store.audit(&[entry]).await?;
        proposal.enter(State::Applied, None, self.app.now());
        Ok(())
    }

    /// Restores what the proposal replaced, if the catalog holds its value and nothing more.
    pub async fn take_back(&mut self, proposal: &Proposal, actor: &str) -> Result<Edited<()>> {
        let reason = reason(proposal, "undone");
        let forward = forward(proposal, None, &reason);
        let back = Swap {
            from: forward.to.filter(|_| !proposal.progress.is_withdrawn),
            to: forward.from,
            direction: Direction::Back(proposal.progress.displaced.as_ref()),
            actor,
            ..forward
        };
        self.writer.swap(back).await
    }

    /// For a rejected or undone proposal whose write the catalog may still hold.
    pub async fn finish_taking_back(&mut self, id: &str) -> Result<()> {
        let mut proposal = self.proposals[id].clone();
        let actor = proposal.decided_by.clone().unwrap_or(ACTOR.to_owned());
        let note = match self.take_back(&proposal, &actor).await? {
            Edited::Written => "it had been written, and was taken back",
            Edited::Unchanged => "the catalog was checked, and does not hold it",
            Edited::Declined(()) => "someone has changed the value, and theirs stands",
        };
        proposal.progress.is_being_taken_back = false;
        proposal.note = Some(note.to_owned());
        self.update(proposal, &actor);
        Ok(())
    }

    /// Our edit would hide every later ingested description, so it goes once ingestion has caught
    /// up.
    async fn withdraw(&mut self, proposal: &mut Proposal, entries: Vec<Entry<'_>>) -> Result<()> {
        let correction = &proposal.correction;
        let Some(&entry) = entries
            .iter()
            .find(|entry| *entry.entity == correction.entity)
        else {
            return Ok(());
        };
        let Some((ingested, ours)) = entry
            .ingested
            .description
            .as_ref()
            .zip(correction.after.as_deref())
        else {
            return Ok(());
        };
        // A person who wrote or approved the text chose it over whatever ingestion says.
        let is_newer = proposal.decided_by.is_none()
            && !correction.is_persons_text
            && ![&proposal.progress.hid, &correction.replaces]
                .iter()
                .any(|earlier| earlier.as_ref() == Some(ingested));
        if !(same_text(ingested, ours) || is_newer)
            || entry
                .edited
                .description
                .as_deref()
                .is_some_and(|edited| edited != ours)
        {
            return Ok(());
        }
        let reason = reason(proposal, WITHDRAWN);
        let withdrawal = Swap {
            from: Some(ours),
            to: None,
            actor: ACTOR,
            ..forward(proposal, Some(entry), &reason)
        };
        if self.writer.swap(withdrawal).await? != Edited::Declined(()) {
            proposal.progress.is_withdrawn = true;
            proposal.note = Some(WITHDRAWN.to_owned());
        }
        Ok(())
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(catalog::Error::Unusable(_)))
}

/// Says in the proposal what `error` means for it.
pub fn note_delay(proposal: &mut Proposal, error: &anyhow::Error, now: jiff::Timestamp) {
    let (state, outlook) = match proposal.may_be_written() {
        true if proposal.progress.is_sent => (
            State::Waiting,
            format!("it may have been written, and if not it will be {LATER}"),
        ),
        true => (State::Waiting, format!("it will be written {LATER}")),
        false => (proposal.state, "it will be tried again".to_owned()),
    };
    let note = text::shorten(&format!("{outlook}: {error:#}"), LONGEST_NOTE);
    proposal.enter(state, Some(note), now);
}

fn reason(proposal: &Proposal, what: &str) -> String {
    format!(
        "{} {what}: {}",
        proposal.id(),
        proposal.correction.summary()
    )
}

/// The write that applies a proposal.
fn forward<'a>(proposal: &'a Proposal, entry: Option<Entry<'a>>, reason: &'a str) -> Swap<'a> {
    Swap {
        entity: &proposal.correction.entity,
        spot: spot(proposal, entry),
        from: proposal.correction.replaces.as_deref(),
        to: proposal.correction.after.as_deref(),
        direction: Direction::Forward,
        actor: proposal.decided_by.as_deref().unwrap_or(ACTOR),
        reason,
    }
}

/// Where a proposal writes. Without an entry the column's stored path is unknown, but its name is
/// enough to find an existing value.
pub(super) fn spot<'a>(proposal: &'a Proposal, entry: Option<Entry<'a>>) -> Spot<'a> {
    let correction = &proposal.correction;
    let path = entry
        .and_then(|entry| entry.column)
        .map(|column| column.stored_path())
        .or(correction.column.as_deref());
    Spot {
        facet: correction.kind,
        path,
        member: correction.member(),
    }
}
