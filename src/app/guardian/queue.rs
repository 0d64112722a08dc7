//! The proposals under their lock, with the audit entries and cards that their changes call for.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::{card, writer::CatalogWriter};
use crate::{
    app::App,
    guardian::proposal::{Proposal, State},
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

impl<'a> ProposalQueue<'a> {
    pub async fn open(app: &'a App) -> Result<Self> {
        let _alone = app.store.lock("proposals").await?;
        let proposals = app.store.all().await?.into_iter().collect();

        Ok(Self {
            app,
            writer: CatalogWriter::new(app)?,
            proposals,
            errors: Vec::new(),
            unsaved: Batch::default(),
            trail: Vec::new(),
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
        let mut values = [&correction.before, &correction.after];
        if proposal.state == State::Undone {
            values.reverse();
        }
        let detail = json!({
            "proposal": correction.id, "score": score, "factors": correction.factors,
            "commit": commit, "before": values[0], "after": values[1],
            "reasoning": correction.reasoning,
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
        let has_new_note = known.note != proposal.note && proposal.note.is_some();
        let is_taken_back =
            known.progress.is_being_taken_back && !proposal.progress.is_being_taken_back;
        let is_newly_decided = known.decided_by != proposal.decided_by;
        if has_moved || has_new_note || is_taken_back {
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
            has_moved || is_taken_back || (is_newly_decided && proposal.state != State::Held)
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
}
