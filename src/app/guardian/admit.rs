//! Adds fresh proposals to the queue. Where two commits describe the same thing, the newer wins.

use std::collections::HashMap;

use anyhow::Result;

use super::{ACTOR, Analysis, queue::ProposalQueue};
use crate::{
    domain::{Facet, Urn},
    github::Repository,
    guardian::proposal::{Proposal, State},
    store::AuditKind,
};

impl ProposalQueue<'_> {
    /// The proposals from a repository that stand or may yet be written, by dataset.
    fn standing(&self, repository: &str) -> HashMap<&Urn, Vec<&Proposal>> {
        let mut standing: HashMap<_, Vec<_>> = HashMap::new();
        let stands = |old: &&Proposal| {
            old.repository == repository && (old.state == State::Applied || old.state.is_open())
        };
        for old in self.proposals.values().filter(stands) {
            standing
                .entry(&old.correction.entity)
                .or_default()
                .push(old);
        }
        standing
    }

    /// For each fresh proposal, the commits of rival proposals that may be newer: those that are
    /// not ancestors of the range's head. A commit that the checkout lacks counts too.
    pub async fn newer_commits(
        &mut self,
        fresh: &[Proposal],
        analysis: &Analysis,
        repository: &dyn Repository,
    ) -> Result<HashMap<String, Vec<String>>> {
        let standing = self.standing(&analysis.repo.name);
        let (mut reached, mut newer) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for proposal in fresh {
            for old in standing
                .get(&proposal.correction.entity)
                .into_iter()
                .flatten()
            {
                if !old.correction.rivals(&proposal.correction) {
                    continue;
                }
                if !reached.contains_key(&old.commit) {
                    reached.insert(
                        &old.commit,
                        repository
                            .reaches(&analysis.range.head, &old.commit)
                            .await?,
                    );
                }
                if !reached[&old.commit] {
                    newer
                        .entry(proposal.id().to_owned())
                        .or_default()
                        .push(old.commit.clone());
                }
            }
        }
        Ok(newer)
    }

    /// Saves the fresh proposals and expires those that they replace. Nothing is written to the
    /// catalog yet, so a crash loses none of them.
    pub async fn admit(
        &mut self,
        fresh: Vec<Proposal>,
        newer: &HashMap<String, Vec<String>>,
        refusals: &HashMap<Facet, usize>,
    ) -> Result<()> {
        let mut open: HashMap<Urn, Vec<Proposal>> = HashMap::new();
        for old in self
            .proposals
            .values()
            .filter(|old| old.state.is_open() && !old.progress.is_sent)
        {
            open.entry(old.correction.entity.clone())
                .or_default()
                .push(old.clone());
        }
        for mut proposal in fresh {
            let newer = newer.get(proposal.id()).map_or(&[][..], Vec::as_slice);
            if let Some(commit) = newer.first() {
                let correction = &mut proposal.correction;
                correction.is_delicate = true;
                correction.reasoning +=
                    &format!(" Commit {commit:.10} also describes it, and may be the newer one.");
                let rejections = refusals.get(&correction.kind).copied().unwrap_or_default();
                proposal.score = proposal
                    .score
                    .min(correction.factors.score(true, rejections));
            }
            let is_outdated = |old: &mut Proposal| {
                old.correction.rivals(&proposal.correction)
                    && old.commit != proposal.commit
                    && !newer.contains(&old.commit)
            };
            for mut old in open
                .entry(proposal.correction.entity.clone())
                .or_default()
                .extract_if(.., is_outdated)
            {
                old.enter(
                    State::Expired,
                    Some(format!("proposal {} takes its place", proposal.id())),
                    self.app.now(),
                );
                self.update(old, ACTOR);
            }
            let summary = format!("proposed, with score {:.2}", proposal.score);
            self.log(AuditKind::Decision, ACTOR, &proposal, &summary);
            self.keep(proposal);
        }
        self.save().await
    }
}
