//! Puts a pass on the board. A whole pass replaces it, and a narrowed one merges into it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::{DefaultHasher, Hasher},
};

use anyhow::Result;
use serde::Serialize;

use super::records::{
    CheckCoverage, CheckState, CommonGap, Coverage, Failure, Fault, Head, ModelSummary, Node,
    NodeDigests, ONLY, Shelf, only,
};
use crate::{
    app::{
        App,
        scan::{Assessment, Narrowing, Pass, Report, Tally},
    },
    domain::{Asset, Kind, Urn},
    monitor::{
        Case, Check, CheckKey, Clearance, Outcome, Severity, Status, Story, incident::Tracked,
    },
    store::{Batch, Record, Store},
};

const GAPS_KEPT: usize = 6;
const PROBLEMS_KEPT: usize = 10;
/// Bounds the memory that a first pass takes.
const NODES_A_BATCH: usize = 4000;

/// The caller holds the pass lock.
pub async fn save(
    app: &App,
    narrowing: &Narrowing,
    Pass { report, assessment }: &Pass,
) -> Result<()> {
    let (store, mut batch, is_whole) = (&app.store, Batch::default(), narrowing.is_empty());
    let mut head: Head = only(store).await?;
    save_nodes(store, assessment, is_whole, &mut batch).await?;

    let mut faults = faults(assessment);
    let mut models = summaries(assessment, report, &faults);
    if !is_whole {
        let estate = &assessment.estate;
        let is_elsewhere =
            |model: &Urn| !estate.models.contains_key(model) && !estate.retired.contains(model);
        models
            .iter_mut()
            .for_each(|model| model.checked_at = Some(report.at));
        models.extend(
            only::<Shelf<ModelSummary>>(store)
                .await?
                .items
                .into_iter()
                .filter(|model| is_elsewhere(&model.urn)),
        );
        faults = merge_faults(
            assessment,
            faults,
            only::<Shelf<Fault>>(store).await?.items,
            is_elsewhere,
        );
    }
    models.sort_by(|a, b| {
        (a.status, b.severity, &a.name, &a.urn).cmp(&(b.status, a.severity, &b.name, &b.urn))
    });
    shelve(models, &mut head.models_digest, &mut batch);
    shelve(faults, &mut head.faults_digest, &mut batch);

    head.last_pass = Some(report.at);
    head.last_whole_pass = is_whole.then_some(report.at).or(head.last_whole_pass);
    head.last_sweep = narrowing
        .models
        .is_empty()
        .then_some(report.at)
        .or(head.last_sweep);
    if narrowing.models.is_empty() || head.last_sweep.is_none() {
        let general = report
            .warnings
            .iter()
            .filter(|warning| warning.entity.is_none())
            .map(|it| &it.message);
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
        head.coverage = coverage(assessment, report);
    }
    batch.put(ONLY, &head);
    store.save(batch).await
}

/// The caller holds the pass lock.
pub async fn note_failure(app: &App, error: &anyhow::Error) -> Result<()> {
    let head: Head = only(&app.store).await?;
    let failure = Some(Failure {
        at: app.now(),
        reason: format!("{error:#}"),
    });
    app.store.put(ONLY, &Head { failure, ..head }).await
}

/// It only has to agree with itself: a release that hashes otherwise rewrites the board once.
fn digest(value: &impl Serialize) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(&serde_json::to_vec(value).expect("records have only string keys"));
    hasher.finish()
}

fn shelve<T: Serialize>(items: Vec<T>, known: &mut u64, batch: &mut Batch)
where
    Shelf<T>: Record,
{
    let digest = digest(&items);
    if std::mem::replace(known, digest) != digest {
        batch.put(ONLY, &Shelf { digest, items });
    }
}

async fn save_nodes(
    store: &Store,
    assessment: &Assessment,
    is_whole: bool,
    batch: &mut Batch,
) -> Result<()> {
    let estate = &assessment.estate;
    let NodeDigests(mut known) = only(store).await?;
    let (mut digests, mut changed) = (Vec::new(), 0);
    for urn in estate.models.keys().chain(estate.assets.keys()) {
        let (id, node) = (Node::id(urn), node(assessment, estate.lineage.asset(urn)));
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
    }
    if changed > 0 {
        batch.put(
            ONLY,
            &NodeDigests(known.into_iter().chain(digests).collect()),
        );
    }
    Ok(())
}

fn node(assessment: &Assessment, asset: Asset) -> Node {
    let keys = Check::OF_DATA.iter().flat_map(|check| {
        asset
            .members
            .iter()
            .map(|member| CheckKey::new(member, *check))
    });
    let checks = keys.filter_map(|key| {
        let (outcome, case) = (assessment.outcomes.get(&key)?, assessment.cases.get(&key));
        Some(CheckState {
            check: key.check,
            status: outcome.status(),
            exempt: matches!(outcome, Outcome::Clear(Clearance::Exempt, _)),
            severity: case.map(|case| case.finding.severity),
            note: outcome.headline(&key.entity),
            remedy: if let Outcome::Unknown(gap) = outcome {
                Some(gap.remedy.clone())
            } else {
                None
            },
            fault: case.map(|case| root_of(&key, case).fingerprint()),
            is_symptom: case.is_some_and(|case| case.caused_by.is_some()),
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

fn root_of<'a>(key: &'a CheckKey, case: &'a Case) -> &'a CheckKey {
    case.caused_by.as_ref().unwrap_or(key)
}

/// Worst first.
fn faults(assessment: &Assessment) -> Vec<Fault> {
    let (cases, ledger) = (&assessment.cases, assessment.ledger());
    let mut hurt: HashMap<&CheckKey, BTreeSet<&Urn>> = HashMap::new();
    for (key, case) in cases {
        hurt.entry(root_of(key, case))
            .or_default()
            .extend(case.models());
    }
    // A symptom keeps an incident that it had before its cause was known.
    let shown = cases
        .iter()
        .filter(|(key, case)| case.caused_by.is_none() || ledger.open(key).is_some());
    let mut faults: Vec<_> = shown
        .map(|(key, case)| {
            let open = ledger.open(key).map(|tracked| &tracked.incident);
            let Story {
                title,
                summary,
                details,
                next_step,
            } = case.finding.evidence.story(&key.entity);
            Fault {
                id: key.fingerprint(),
                key: key.clone(),
                severity: case.finding.severity,
                title,
                summary,
                details,
                next_step,
                since: case.finding.since,
                evidence: Some(case.finding.evidence.clone()),
                incident: open.map(|incident| incident.urn.clone()),
                stage: open.and_then(|incident| incident.stage),
                owners: open
                    .map_or(&case.owners, |incident| &incident.assignees)
                    .clone(),
                held: assessment
                    .plans
                    .get(key)
                    .and_then(|plan| plan.held.clone())
                    .filter(|_| open.is_none()),
                silenced: assessment
                    .silences
                    .covering(&assessment.estate.lineage, key, case),
                unconfirmed: None,
                symptoms: case.symptoms.clone(),
                affected_models: match hurt.remove(key) {
                    Some(models) => models.into_iter().cloned().collect(),
                    None => case.models().cloned().collect(),
                },
            }
        })
        .collect();
    let caseless = ledger
        .entries
        .iter()
        .filter(|(key, _)| !cases.contains_key(key));
    faults.extend(
        caseless.filter_map(|(key, entry)| Some(unconfirmed(assessment, key, entry.open()?))),
    );
    sort(&mut faults);
    faults
}

fn sort(faults: &mut [Fault]) {
    faults.sort_by_cached_key(|it| {
        (
            Reverse((it.severity, it.affected_models.len())),
            it.since,
            it.id.clone(),
        )
    });
}

/// An open incident whose check did not fail in this pass, as the catalog holds it.
fn unconfirmed(
    assessment: &Assessment,
    key: &CheckKey,
    Tracked { incident, record }: &Tracked,
) -> Fault {
    let record = record.as_ref();
    let story = record.map(|record| record.evidence.story(&key.entity));
    let (summary, details, next_step) = story
        .map(|it| (it.summary, it.details, it.next_step))
        .unwrap_or_default();
    Fault {
        id: key.fingerprint(),
        key: key.clone(),
        severity: record.map_or(Severity::Warn, |record| record.severity),
        title: incident.title.clone(),
        summary,
        details,
        next_step,
        since: record.map_or(incident.started, |record| record.since),
        evidence: record.map(|record| record.evidence.clone()),
        incident: Some(incident.urn.clone()),
        stage: incident.stage,
        owners: incident.assignees.clone(),
        held: None,
        silenced: None,
        unconfirmed: Some(match assessment.outcomes.get(key) {
            Some(Outcome::Clear(_, note)) => {
                format!("the check passes ({note}), but the incident is still open")
            }
            Some(outcome) => outcome.headline(&key.entity),
            None => "no model in the last pass reaches it".to_owned(),
        }),
        symptoms: record
            .map(|record| record.symptoms.clone())
            .unwrap_or_default(),
        affected_models: record
            .map(|record| record.affected_models.clone())
            .unwrap_or_default(),
    }
}

/// A narrowed pass speaks only for the checks that it ran, and only for its own models.
fn merge_faults(
    assessment: &Assessment,
    found: Vec<Fault>,
    known: Vec<Fault>,
    is_elsewhere: impl Fn(&Urn) -> bool,
) -> Vec<Fault> {
    let mut faults: BTreeMap<_, _> = found
        .into_iter()
        .map(|fault| (fault.key.clone(), fault))
        .collect();
    for old in known {
        let was_checked = assessment.outcomes.contains_key(&old.key);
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

fn summaries(assessment: &Assessment, report: &Report, faults: &[Fault]) -> Vec<ModelSummary> {
    let mut reaching: HashMap<&Urn, Vec<&Fault>> = HashMap::new();
    for fault in faults {
        fault
            .affected_models
            .iter()
            .for_each(|model| reaching.entry(model).or_default().push(fault));
    }
    let gaps = report
        .unknown
        .iter()
        .filter(|gap| gap.check == Check::Lineage);
    let gaps: HashMap<_, _> = gaps.map(|gap| (&gap.entity, gap)).collect();
    let summaries = report.models.iter().map(|model| {
        let (faults, gap) = (
            reaching.remove(&model.urn).unwrap_or_default(),
            gaps.get(&model.urn),
        );
        let worst = faults.iter().find(|fault| fault.unconfirmed.is_none());
        let reason = match model.status {
            Status::Failing => Some(worst.map_or("a check upstream fails".to_owned(), |fault| {
                fault.title.clone()
            })),
            Status::Unknown => Some(
                gap.map_or("an open incident upstream could not be checked", |gap| {
                    &gap.reason
                })
                .to_owned(),
            ),
            Status::Ok => None,
        };
        ModelSummary {
            urn: model.urn.clone(),
            name: model.urn.name().into_owned(),
            status: model.status,
            severity: worst.map(|fault| fault.severity),
            checks: model.checks,
            datasets: assessment.estate.models[&model.urn].assets.len(),
            owners: assessment.estate.lineage.asset(&model.urn).owners(),
            faults: faults.iter().map(|fault| fault.id.clone()).collect(),
            reason,
            remedy: gap.map(|gap| gap.remedy.clone()),
            checked_at: None,
        }
    });
    summaries.collect()
}

fn coverage(assessment: &Assessment, report: &Report) -> Coverage {
    let mut tallies: BTreeMap<Check, Tally> =
        Check::OF_DATA.map(|check| (check, Tally::default())).into();
    let models = &assessment.estate.models;
    let traced = models
        .values()
        .filter(|reach| !reach.assets.is_empty() && reach.unreadable.is_empty())
        .count();
    tallies.insert(
        Check::Lineage,
        Tally {
            ran: traced,
            total: models.len(),
        },
    );
    for (key, outcome) in &assessment.outcomes {
        if key.entity.kind() != Kind::Platform
            && !matches!(outcome, Outcome::Clear(Clearance::Exempt, _))
        {
            let tally = tallies.entry(key.check).or_default();
            tally.total += 1;
            tally.ran += usize::from(outcome.status() != Status::Unknown);
        }
    }
    let mut gaps = BTreeMap::new();
    for gap in &report.unknown {
        let first = || CommonGap {
            check: gap.check,
            count: 0,
            example: gap.entity.clone(),
            reason: gap.reason.clone(),
            remedy: gap.remedy.clone(),
        };
        gaps.entry((gap.check, &gap.remedy))
            .or_insert_with(first)
            .count += 1;
    }
    let mut gaps: Vec<_> = gaps.into_values().collect();
    gaps.sort_by_key(|gap| Reverse(gap.count));
    gaps.truncate(GAPS_KEPT);
    let checks = tallies
        .into_iter()
        .map(|(check, tally)| CheckCoverage { check, tally })
        .collect();
    Coverage {
        datasets: assessment.estate.assets.len(),
        checks,
        gaps,
    }
}
