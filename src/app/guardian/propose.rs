//! Turns merged commits into scored proposals, and sends each on its route.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail};
use jiff::SignedDuration;
use serde::Serialize;

use super::{
    Analysis,
    advance::read_annotations,
    advice::Adviser,
    classified::{Classified, classify},
    commits,
    queue::ProposalQueue,
};
use crate::{
    app::App,
    catalog,
    domain::{Facet, Urn},
    github::Repository,
    guardian::{
        bind::Bound,
        catalog_view::CatalogView,
        correct::{Judge, people_and_terms},
        fact::{Doubt, Origin, Says, Table, Tally},
        names::Resolution,
        proposal::{Correction, Progress, Proposal, State},
    },
};

const REJECTIONS_REMEMBERED: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Debug, Serialize)]
pub struct Proposed {
    pub changes: Vec<Classified>,
    pub proposals: Vec<Proposal>,
    pub not_understood: Vec<Doubt>,
    pub skipped: Vec<String>,
    pub statements: Tally,
    /// Writes that failed. Their proposals stay open and are tried again.
    pub errors: Vec<String>,
}

pub async fn propose(
    app: &App,
    analysis: &Analysis,
    repository: &dyn Repository,
) -> Result<Proposed> {
    let is_audit = analysis.range.base.is_none();
    let mut not_understood = analysis.not_understood.clone();
    if !is_audit {
        commits::remember(app, analysis, true).await?;
    }
    let catalog = app.catalog().await?;
    let (annotations, unreadable) = read_annotations(&*catalog, &analysis.lineage).await?;
    if let Some((urn, reason)) = unreadable.iter().next() {
        bail!("cannot read {urn}: {reason}");
    }
    let existing = live_among(&*catalog, people_and_terms(&analysis.edits)).await?;
    let datasets = datasets(analysis, is_audit, &mut not_understood);
    let earlier = app.store.all::<Proposal>().await?;
    let written = earlier
        .values()
        .filter(|old| old.progress.is_sent)
        .map(|old| &old.correction);
    let written = written
        .filter(|correction| correction.kind == Facet::Description && !correction.is_persons_text);
    let written = written
        .filter_map(|correction| Some((&correction.entity, correction.after.as_deref()?)))
        .collect();
    let judge = Judge {
        view: CatalogView {
            lineage: &analysis.lineage,
            annotations: &annotations,
        },
        datasets: &datasets,
        existing: &existing,
        written: &written,
        pii_tag: &app.settings.guardian.pii_tag,
        is_audit,
    };
    let mut by_dataset: HashMap<&Urn, Vec<&Bound>> = HashMap::new();
    analysis
        .changes
        .iter()
        .for_each(|change| by_dataset.entry(&change.dataset).or_default().push(change));
    let mut cases = Vec::new();
    for edit in &analysis.edits {
        let changes = datasets
            .get(&edit.table)
            .and_then(|urn| by_dataset.get(analysis.lineage.asset(urn).urn()));
        let certainty = match (
            &analysis.tables[&edit.table],
            &analysis.repo.namespace.platform,
        ) {
            (Resolution::Exact(_) | Resolution::Missing, _) => 1.0,
            (_, None) if edit.table.origin == Origin::Sql => 0.5,
            _ => 0.9,
        };
        cases.extend(judge.case(edit, changes.map_or(&[], Vec::as_slice), certainty));
    }

    // A language model may be slow, so it is asked before the queue is locked.
    let adviser = Adviser::new(app);
    let mut changes: Vec<_> = analysis
        .changes
        .iter()
        .filter(|_| !is_audit)
        .map(classify)
        .collect();
    adviser.classify(&mut changes).await?;
    adviser.extend(&mut cases, &earlier).await?;
    let mut seen = HashSet::new();
    let refusals = refusals(app, &analysis.repo.name, &earlier);
    let corrections = cases
        .into_iter()
        .flat_map(|case| case.corrections)
        .filter(|correction| seen.insert(correction.id.clone()));
    let mut fresh: Vec<_> = corrections
        .map(|correction| scored(app, analysis, correction, &earlier, &refusals))
        .collect();
    adviser
        .review(
            fresh
                .iter_mut()
                .filter(|proposal| is_news(proposal, earlier.get(proposal.id())))
                .collect(),
        )
        .await?;

    let mut queue = ProposalQueue::open(app).await?;
    let ids: HashSet<_> = fresh
        .iter()
        .map(|proposal| proposal.id().to_owned())
        .collect();
    fresh.retain(|proposal| is_news(proposal, queue.proposals.get(proposal.id())));
    let newer = queue.newer_commits(&fresh, analysis, repository).await?;
    queue.admit(fresh, &newer, &refusals).await?;
    queue.settle().await?;
    // What an earlier run of the same commits has put right is no fault now, but is still their
    // result.
    let is_result = |proposal: &&Proposal| {
        ids.contains(&proposal.correction.id)
            || (!is_audit && proposal.commit == analysis.range.head)
    };
    let mut proposals: Vec<_> = queue
        .proposals
        .values()
        .filter(is_result)
        .cloned()
        .collect();
    proposals
        .sort_by_cached_key(|proposal| (proposal.correction.target(), proposal.correction.kind));
    let skipped = analysis.skipped.clone();
    let statements = analysis.statements;
    Ok(Proposed {
        changes,
        proposals,
        not_understood,
        skipped,
        statements,
        errors: queue.errors,
    })
}

/// The dataset of each table. After a commit, a new table gets the URN that ingestion will give it.
/// In an audit, a missing table is added to `doubts`.
fn datasets(analysis: &Analysis, is_audit: bool, doubts: &mut Vec<Doubt>) -> BTreeMap<Table, Urn> {
    let mut datasets: BTreeMap<_, _> = analysis
        .tables
        .iter()
        .filter_map(|(table, found)| Some((table.clone(), found.urn()?.clone())))
        .collect();
    for edit in &analysis.edits {
        match analysis
            .dataset_of(edit)
            .filter(|_| !datasets.contains_key(&edit.table))
        {
            Some(_) if is_audit => doubts.push(Doubt::new(
                &edit.fate.place,
                &edit.table.to_string(),
                Resolution::Missing.why_unresolved(),
            )),
            Some(expected) => drop(datasets.insert(edit.table.clone(), expected)),
            None => {}
        }
    }
    for claim in analysis
        .edits
        .iter()
        .filter(|edit| datasets.contains_key(&edit.table))
        .flat_map(|edit| &edit.claims)
    {
        if let Says::Reads(input) = &claim.value.says
            && !datasets.contains_key(input)
        {
            doubts.push(Doubt::new(
                &claim.place,
                &input.to_string(),
                analysis.tables[input].why_unresolved(),
            ));
        }
    }
    datasets
}

async fn live_among(catalog: &dyn catalog::Catalog, mut urns: Vec<Urn>) -> Result<HashSet<Urn>> {
    urns.sort();
    urns.dedup();
    let answers = catalog::snapshots(catalog, &urns).await?.into_iter();
    Ok(answers
        .filter(|(_, answer)| answer.as_ref().is_ok_and(|snapshot| snapshot.is_live()))
        .map(|(urn, _)| urn)
        .collect())
}

/// How many proposals of each kind people have lately rejected or undone.
fn refusals(
    app: &App,
    repository: &str,
    earlier: &HashMap<String, Proposal>,
) -> HashMap<Facet, usize> {
    let mut counts = HashMap::new();
    for old in earlier.values().filter(|old| {
        matches!(old.state, State::Rejected | State::Undone) && old.repository == repository
    }) {
        *counts.entry(old.correction.kind).or_default() +=
            usize::from(app.now().duration_since(old.changed_at) < REJECTIONS_REMEMBERED);
    }
    counts
}

fn scored(
    app: &App,
    analysis: &Analysis,
    mut correction: Correction,
    earlier: &HashMap<String, Proposal>,
    refusals: &HashMap<Facet, usize>,
) -> Proposal {
    let now = app.now();
    let rejections = refusals.get(&correction.kind).copied().unwrap_or_default();
    if rejections > 0 {
        correction.reasoning += &format!(
            " Its score is lowered, since people turned down {rejections} of its kind from this \
             repository."
        );
    }
    if correction.replaces.is_none()
        && earlier
            .get(&correction.id)
            .is_some_and(|old| old.state == State::Applied && !old.progress.is_withdrawn)
    {
        correction.is_delicate = true;
        correction.reasoning += " It was applied once, and has been taken out since.";
    }
    Proposal {
        score: correction
            .factors
            .score(correction.needs_person(), rejections),
        correction,
        state: State::Waiting,
        note: None,
        repository: analysis.repo.name.clone(),
        commit: analysis.range.head.clone(),
        proposed_at: now,
        changed_at: now,
        expires_at: now + app.settings.guardian.expire_after,
        decided_by: None,
        progress: Progress::default(),
    }
}

/// Whether `fresh` should replace the `known` proposal with its id. One that is open, or that a
/// person refused, is never replaced.
fn is_news(fresh: &Proposal, known: Option<&Proposal>) -> bool {
    known.is_none_or(|known| match known.state {
        State::Held | State::Waiting | State::Rejected | State::Undone => false,
        State::Conflict => known.correction.replaces != fresh.correction.replaces,
        State::Applied | State::Expired => known.commit != fresh.commit,
    })
}
