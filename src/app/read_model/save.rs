//! Puts a pass on the read model. A whole pass replaces it, and a narrowed one merges into it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
};

use anyhow::Result;
use serde::Serialize;

use super::records::{
    CheckCoverage, CheckState, CommonGap, Coverage, Failure, Head, ModelSummary, Node, NodeDigests,
    ONLY, RootCause, StoredList, only,
};
use super::root_causes::{faults, root_of, sort};
use crate::{
    app::{
        App, check_state,
        scan::{Assessment, ModelFilter, Pass, Report, Tally},
    },
    domain::{Asset, Kind, Urn},
    monitor::{CheckName, Outcome, ResolveReason, Status},
    store::{Batch, Record},
};

const GAPS_KEPT: usize = 6;
const PROBLEMS_KEPT: usize = 10;
/// Bounds the memory that a first pass takes.
const NODES_A_BATCH: usize = 4000;

/// The caller holds the pass lock.
pub async fn save(
    app: &App,
    filter: &ModelFilter,
    Pass { report, assessment }: &Pass,
) -> Result<()> {
    let store = &app.store;
    let mut batch = Batch::default();
    let is_whole = filter.is_empty();
    let mut head: Head = only(store).await?;
    save_nodes(
        app,
        assessment,
        is_whole,
        &mut head.links_digest,
        &mut batch,
    )
    .await?;

    let mut faults = faults(app, assessment);
    let mut models = summaries(assessment, report, &faults);
    if !is_whole {
        let scope = &assessment.scope;
        let is_elsewhere =
            |model: &Urn| !scope.models.contains_key(model) && !scope.retired.contains(model);
        models
            .iter_mut()
            .for_each(|model| model.checked_at = Some(report.at));
        models.extend(
            only::<StoredList<ModelSummary>>(store)
                .await?
                .items
                .into_iter()
                .filter(|model| is_elsewhere(&model.urn)),
        );
        faults = merge_faults(
            assessment,
            faults,
            only::<StoredList<RootCause>>(store).await?.items,
            is_elsewhere,
        );
    }
    models.sort_by(|a, b| {
        (a.status, b.severity, &a.name, &a.urn).cmp(&(b.status, a.severity, &b.name, &b.urn))
    });
    put_list(models, &mut head.models_digest, &mut batch);
    if digest(&faults) != head.faults_digest {
        let before = only::<StoredList<RootCause>>(store).await?.items;
        super::past::note_changes(app, assessment, [&before, &faults], &mut batch).await?;
    }
    put_list(faults, &mut head.faults_digest, &mut batch);

    head.last_pass = Some(report.at);
    head.last_whole_pass = is_whole.then_some(report.at).or(head.last_whole_pass);
    head.last_sweep = filter
        .models
        .is_empty()
        .then_some(report.at)
        .or(head.last_sweep);
    if filter.models.is_empty() || head.last_sweep.is_none() {
        let general = report
            .warnings
            .iter()
            .filter(|warning| warning.entity.is_none())
            .map(|warning| &warning.message);
        head.problems = report
            .errors
            .iter()
            .chain(general)
            .take(PROBLEMS_KEPT)
            .cloned()
            .collect();
        head.failure = None;
    }
    if is_whole || head.last_whole_pass.is_none() {
        head.coverage = coverage(app, assessment, report);
    }
    batch.put(ONLY, &head);
    store.save(batch).await
}

/// The caller holds the pass lock.
pub async fn note_failure(app: &App, error: &anyhow::Error) -> Result<()> {
    let head: Head = only(&app.store).await?;
    let failure = Some(Failure::new(app.now(), error));
    app.store.put(ONLY, &Head { failure, ..head }).await
}

/// Detects a change. The hash need not be stable across releases: a new one only rewrites the read
/// model once.
fn digest(value: &impl Serialize) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(value).expect("records have only string keys"));
    hasher.finish()
}

fn put_list<T: Serialize>(items: Vec<T>, known: &mut u64, batch: &mut Batch)
where
    StoredList<T>: Record,
{
    let digest = digest(&items);
    if std::mem::replace(known, digest) != digest {
        batch.put(ONLY, &StoredList { digest, items });
    }
}

async fn save_nodes(
    app: &App,
    assessment: &Assessment,
    is_whole: bool,
    links_digest: &mut u64,
    batch: &mut Batch,
) -> Result<()> {
    let store = &app.store;
    let scope = &assessment.scope;
    let NodeDigests(mut known) = only(store).await?;
    let mut digests = Vec::new();
    let mut changed = 0;
    let mut links = DefaultHasher::new();
    for urn in scope.models.keys().chain(scope.assets.keys()) {
        let id = Node::id(urn);
        let node = node(app, assessment, scope.lineage.asset(urn));
        (&node.urn, &node.siblings, &node.parents).hash(&mut links);
        let digest = digest(&node);
        if known.remove(&id) != Some(digest) {
            batch.put(&id, &node);
            changed += 1;
            if changed % NODES_A_BATCH == 0 {
                // Were the pass cut short here, the old digests would vouch for nodes that are no longer stored.
                let unvouched = known
                    .keys()
                    .chain(digests.iter().map(|(id, _)| id))
                    .map(|id| (id.clone(), 0));
                if changed == NODES_A_BATCH {
                    batch.put(ONLY, &NodeDigests(unvouched.collect()));
                }
                store.save(std::mem::take(batch)).await?;
            }
        }
        digests.push((id, digest));
    }
    if is_whole {
        changed += known.len();
        std::mem::take(&mut known)
            .into_keys()
            .for_each(|id| batch.delete::<Node>(id));
        *links_digest = links.finish();
    } else if changed > 0 {
        // It has seen only some of the links, so the digest of the others is carried along.
        links_digest.hash(&mut links);
        *links_digest = links.finish();
    }
    if changed > 0 {
        batch.put(
            ONLY,
            &NodeDigests(known.into_iter().chain(digests).collect()),
        );
    }
    Ok(())
}

pub fn node(app: &App, assessment: &Assessment, asset: Asset) -> Node {
    let keys = check_state::keys(&app.checks, asset);
    let checks = keys.into_iter().filter_map(|key| {
        let outcome = assessment.results.outcomes.get(&key)?;
        let alert = assessment.alerts.get(&key);
        Some(CheckState {
            check: key.check.clone(),
            status: outcome.status(),
            exempt: outcome.is_clear(ResolveReason::Exempt),
            is_unread: outcome
                .unknown_kind()
                .is_some_and(|kind| kind.leaves_doubt()),
            severity: alert.map(|alert| alert.finding.severity),
            note: outcome.headline(&key.entity),
            remedy: if let Outcome::Unknown(gap) = outcome {
                Some(gap.remedy.clone())
            } else {
                None
            },
            fault: alert.map(|alert| root_of(assessment, &key, alert).fingerprint()),
            is_symptom: alert.is_some_and(|alert| alert.caused_by.is_some()),
        })
    });
    Node {
        urn: asset.urn().clone(),
        siblings: asset.members[1..].to_vec(),
        parents: asset
            .parents()
            .into_iter()
            .map(|parent| parent.urn().clone())
            .collect(),
        checks: checks.collect(),
    }
}

/// Merges a narrowed pass's root causes into the stored ones. It changes only the checks that it
/// ran, and only its own models.
fn merge_faults(
    assessment: &Assessment,
    found: Vec<RootCause>,
    known: Vec<RootCause>,
    is_elsewhere: impl Fn(&Urn) -> bool,
) -> Vec<RootCause> {
    let mut faults: BTreeMap<_, _> = found
        .into_iter()
        .map(|fault| (fault.key.clone(), fault))
        .collect();
    for old in known {
        let was_checked = assessment.results.outcomes.contains_key(&old.key);
        match faults.get_mut(&old.key) {
            Some(new) if was_checked => {
                new.affected_models
                    .extend(old.affected_models.into_iter().filter(&is_elsewhere));
                new.affected_models.sort();
                new.affected_models.dedup();
            }
            Some(new) => *new = old,
            None if was_checked || old.incident.is_some() => {}
            None => drop(faults.insert(old.key.clone(), old)),
        }
    }
    let mut faults: Vec<_> = faults.into_values().collect();
    sort(&mut faults);
    faults
}

fn summaries(assessment: &Assessment, report: &Report, faults: &[RootCause]) -> Vec<ModelSummary> {
    let mut reaching: HashMap<&Urn, Vec<&RootCause>> = HashMap::new();
    for fault in faults {
        fault
            .affected_models
            .iter()
            .for_each(|model| reaching.entry(model).or_default().push(fault));
    }
    let gaps = report
        .unknown
        .iter()
        .filter(|gap| gap.check == CheckName::lineage());
    let gaps: HashMap<_, _> = gaps.map(|gap| (&gap.entity, gap)).collect();
    let summaries = report.models.iter().map(|model| {
        let faults = reaching.remove(&model.urn).unwrap_or_default();
        let gap = gaps.get(&model.urn);
        let worst = faults.iter().find(|fault| fault.unconfirmed.is_none());
        let reason = match model.status {
            Status::Failing => Some(worst.map_or("a check upstream fails".to_owned(), |fault| {
                fault.title.clone()
            })),
            Status::Unknown => gap.map(|gap| gap.reason.clone()).or_else(|| {
                let key = model.unread.as_ref()?;
                let why = assessment.results.outcomes.get(key)?.headline(&key.entity);
                Some(format!(
                    "the {} of {} was not checked: {why}",
                    key.check,
                    key.entity.name()
                ))
            }),
            Status::Ok => None,
        };
        ModelSummary {
            urn: model.urn.clone(),
            name: model.name.clone(),
            status: model.status,
            severity: worst.map(|fault| fault.severity),
            checks: model.checks,
            datasets: assessment.scope.models[&model.urn].assets.len(),
            owners: assessment.scope.lineage.asset(&model.urn).owners(),
            faults: faults.iter().map(|fault| fault.id.clone()).collect(),
            reason,
            remedy: gap.map(|gap| gap.remedy.clone()),
            checked_at: None,
        }
    });
    summaries.collect()
}

/// Every dataset counts towards each check's total, unless the check does not apply to it.
fn coverage(app: &App, assessment: &Assessment, report: &Report) -> Coverage {
    let scope = &assessment.scope;
    let traced = scope
        .models
        .values()
        .filter(|reach| !reach.assets.is_empty() && reach.unreadable.is_empty());
    let tally = Tally {
        ran: traced.count(),
        total: scope.models.len(),
    };
    let mut checks = vec![CheckCoverage {
        check: CheckName::lineage(),
        tally,
    }];
    checks.extend(app.checks.iter().map(|check| {
        let total = if check.about.subjects.contains(&Kind::Dataset) {
            scope.assets.len()
        } else {
            0
        };
        CheckCoverage {
            check: check.name.clone(),
            tally: Tally { ran: 0, total },
        }
    }));
    for (key, outcome) in assessment
        .results
        .outcomes
        .iter()
        .filter(|(key, _)| key.entity.kind() != Kind::Platform)
    {
        if let Some(CheckCoverage { tally, .. }) =
            checks.iter_mut().find(|counted| counted.check == key.check)
        {
            tally.ran += usize::from(outcome.has_run());
            tally.total += usize::from(key.entity.kind() == Kind::Model);
            tally.total = tally
                .total
                .saturating_sub(outcome.is_clear(ResolveReason::Exempt).into());
        }
    }
    let mut gaps = BTreeMap::new();
    for gap in &report.unknown {
        let first = || CommonGap {
            check: gap.check.clone(),
            count: 0,
            example: gap.entity.clone(),
            reason: gap.reason.clone(),
            remedy: gap.remedy.clone(),
        };
        gaps.entry((&gap.check, &gap.remedy))
            .or_insert_with(first)
            .count += 1;
    }
    let mut gaps: Vec<_> = gaps.into_values().collect();
    gaps.sort_by_key(|gap| Reverse(gap.count));
    gaps.truncate(GAPS_KEPT);
    Coverage {
        datasets: assessment.scope.assets.len(),
        checks,
        gaps,
    }
}
