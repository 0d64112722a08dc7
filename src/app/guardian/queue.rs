//! The queue of proposals under its lock: moves each as far as the catalog and its score allow.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, anyhow};
use serde_json::json;

use super::{ACTOR, card, writer::CatalogWriter};
use crate::{
    app::{App, write::Edited},
    catalog::{self, Catalog, Spot, Walk},
    domain::{Annotations, Facet, Lineage, Urn, text},
    guardian::{
        catalog_view::{CatalogView, Entry, Readiness, same_text},
        proposal::{Proposal, State},
    },
    store::{AuditEntry, AuditKind, Batch, Lock, Record},
};

impl Record for Proposal {
    const KIND: &'static str = "proposal";
    const IS_CACHED: bool = true;
}

pub struct ProposalQueue<'a> {
    pub app: &'a App,
    pub writer: CatalogWriter<'a>,
    pub proposals: BTreeMap<String, Proposal>,
    pub errors: Vec<String>,
    unsaved: Batch,
    trail: Vec<AuditEntry>,
    _alone: Lock,
}

/// Of every live dataset in `lineage`. The second map says why any could not be read.
pub async fn read_annotations(
    catalog: &dyn Catalog,
    lineage: &Lineage,
) -> Result<(HashMap<Urn, Annotations>, HashMap<Urn, String>)> {
    let live: Vec<_> = lineage
        .snapshots
        .iter()
        .filter(|(_, it)| it.is_live())
        .map(|(urn, _)| urn.clone())
        .collect();
    let (mut found, mut unreadable) = (HashMap::new(), lineage.unreadable.clone());
    for (urn, answer) in catalog::annotations(catalog, &live).await? {
        match answer {
            Ok(annotations) => drop(found.insert(urn, annotations)),
            Err(reason) => drop(unreadable.insert(urn, reason)),
        }
    }
    Ok((found, unreadable))
}

impl<'a> ProposalQueue<'a> {
    pub async fn open(app: &'a App) -> Result<Self> {
        let _alone = app.store.lock("proposals").await?;
        let proposals = app.store.all().await?.into_iter().collect();
        let (errors, unsaved, trail) = Default::default();
        Ok(Self {
            app,
            writer: CatalogWriter::new(app)?,
            proposals,
            errors,
            unsaved,
            trail,
            _alone,
        })
    }

    pub fn log(&mut self, kind: AuditKind, actor: &str, proposal: &Proposal, what: &str) {
        let Proposal {
            correction,
            score,
            commit,
            ..
        } = proposal;
        let summary = format!("{} {what}: {}", correction.id, correction.summary());
        let detail = json!({
            "proposal": correction.id, "score": score, "factors": correction.factors, "commit": commit,
            "before": correction.before, "after": correction.after, "reasoning": correction.reasoning,
        });
        self.trail.push(
            AuditEntry::new(
                self.app.now(),
                kind,
                actor,
                Some(&correction.entity),
                summary,
            )
            .with(detail),
        );
    }

    pub fn keep(&mut self, proposal: Proposal) {
        self.unsaved.put(proposal.id(), &proposal);
        self.proposals.insert(proposal.id().to_owned(), proposal);
    }

    /// Keeps a proposal, and tells the audit trail and Slack if its state has changed.
    pub fn update(&mut self, mut proposal: Proposal, actor: &str) {
        let known = &self.proposals[proposal.id()];
        let has_moved = known.state != proposal.state;
        if has_moved || (known.note != proposal.note && proposal.note.is_some()) {
            let note = proposal
                .note
                .as_ref()
                .map(|note| format!(" ({note})"))
                .unwrap_or_default();
            self.log(
                AuditKind::Decision,
                actor,
                &proposal,
                &format!("{}{note}", proposal.state.name()),
            );
        }
        let is_due = if proposal.progress.has_card {
            has_moved
        } else {
            proposal.merits_card()
        };
        if is_due {
            proposal.progress.has_card = card::send(self.app, &mut self.unsaved, &proposal);
        }
        if self.proposals[proposal.id()] != proposal {
            self.keep(proposal);
        }
    }

    pub async fn save(&mut self) -> Result<()> {
        self.app
            .store
            .save(std::mem::take(&mut self.unsaved))
            .await?;
        self.app
            .store
            .audit(&std::mem::take(&mut self.trail))
            .await?;
        self.app.wake_workers();
        Ok(())
    }

    pub async fn settle(&mut self) -> Result<()> {
        let due = self
            .proposals
            .values()
            .filter(|it| it.state.is_open() || it.hides_ingestion());
        self.advance(due.map(|it| it.id().to_owned()).collect())
            .await
    }

    /// A write that fails costs only its own proposal, which stays open.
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
            let mut proposal = known.clone();
            let result = match lineage
                .asset(&known.correction.entity)
                .members
                .iter()
                .find_map(|urn| unreadable.get(urn))
            {
                Some(reason) => Err(anyhow!("cannot read the dataset: {reason}")),
                None if known.state.is_open() => {
                    self.step(&mut proposal, view.readiness(&known.correction))
                        .await
                }
                None => {
                    self.withdraw(
                        &mut proposal,
                        view.entries(&known.correction.entity, known.correction.column.as_deref()),
                    )
                    .await
                }
            };
            match result {
                Err(error) if matches!(error.downcast_ref(), Some(catalog::Error::Unusable(_))) => {
                    return self.save().await.and(Err(error));
                }
                Err(error) => {
                    self.errors
                        .push(format!("cannot {}: {error:#}", known.correction.summary()));
                    proposal.note = Some(text::shorten(
                        &format!("it will be tried again: {error:#}"),
                        300,
                    ));
                }
                Ok(()) => {}
            }
            let actor = proposal.decided_by.clone().unwrap_or(ACTOR.to_owned());
            self.update(proposal, &actor);
        }
        self.save().await
    }

    async fn step(&mut self, proposal: &mut Proposal, readiness: Readiness<'_>) -> Result<()> {
        let now = self.app.now();
        match readiness {
            Readiness::Done => {
                let note = (!proposal.progress.is_sent)
                    .then(|| "the catalog came to hold it by itself".to_owned());
                proposal.enter(State::Applied, note, now);
            }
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
        // An earlier text of ours has been withdrawn since, and the catalog shows the same without it.
        if proposal.correction.kind == Facet::Description && entry.edited.description.is_none() {
            proposal
                .correction
                .replaces
                .take_if(|earlier| entry.shown().is_some_and(|shown| same_text(shown, earlier)));
        }
        let was_sent = proposal.progress.is_sent;
        proposal.progress.is_sent = true;
        proposal
            .progress
            .hid
            .clone_from(&entry.ingested.description);
        self.keep(proposal.clone());
        self.save().await?;
        let correction = &proposal.correction;
        let (from, to) = (correction.replaces.as_deref(), correction.after.as_deref());
        let actor = proposal.decided_by.as_deref().unwrap_or(ACTOR);
        let reason = format!("{} applied: {}", correction.id, correction.summary());
        let (state, note) = match self
            .writer
            .swap(
                entry.entity,
                spot(proposal, Some(entry)),
                (from, to),
                actor,
                &reason,
            )
            .await?
        {
            Edited::Written => (State::Applied, None),
            Edited::Unchanged if was_sent => (State::Applied, None),
            Edited::Unchanged => (
                State::Applied,
                Some("the catalog came to hold it by itself"),
            ),
            Edited::Declined(()) => (
                State::Conflict,
                Some("someone changed the value after it was proposed; nothing was written"),
            ),
        };
        proposal.progress.is_sent = note.is_none();
        proposal.enter(state, note.map(str::to_owned), self.app.now());
        Ok(())
    }

    /// Our edit would hide every later ingested description, so it goes once ingestion has caught up.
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
                .any(|it| it.as_ref() == Some(ingested));
        if !(same_text(ingested, ours) || is_newer)
            || entry
                .edited
                .description
                .as_deref()
                .is_some_and(|it| it != ours)
        {
            return Ok(());
        }
        let reason = format!(
            "{} withdrawn, since ingestion has caught up: {}",
            correction.id,
            correction.summary()
        );
        if self
            .writer
            .swap(
                entry.entity,
                spot(proposal, Some(entry)),
                (Some(ours), None),
                ACTOR,
                &reason,
            )
            .await?
            != Edited::Declined(())
        {
            proposal.progress.is_withdrawn = true;
            proposal.note = Some("withdrawn, since ingestion has caught up".to_owned());
        }
        Ok(())
    }
}

/// Without an entry, the column's name serves to find a value that is there already.
pub fn spot<'a>(proposal: &'a Proposal, entry: Option<Entry<'a>>) -> Spot<'a> {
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
