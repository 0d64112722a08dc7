//! Publishes each check of a dataset as a custom assertion, for DataHub's Quality tab.
//!
//! A result is reported when a verdict changes or new data has been judged. The state remembers
//! what was reported, so an idle pass sends nothing.

use std::collections::HashMap;

use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::assess::Assessment;
use crate::{
    app::{
        App,
        write::{self, Edit, WRITES_AT_ONCE},
    },
    catalog::{
        self, Catalog,
        assertions::{Assertion, AssertionResult, Verdict, with_source},
    },
    domain::{Kind, Urn, text},
    monitor::{CheckKey, Outcome, ResolveReason, Severity, UnknownKind, observed::Observed},
    store::{AuditEntry, AuditKind, Batch, Record},
};

/// Each takes a request or two. The rest follow in later passes, failures first.
const RESULTS_A_PASS: usize = 2000;
const LONGEST_NOTE: usize = 1000;
const ACTOR: &str = "monitor";

/// What DataHub has been told of one check, by the check's fingerprint.
#[derive(Clone, Serialize, Deserialize)]
struct Published {
    key: CheckKey,
    is_defined: bool,
    /// A digest of all that makes a result news, once one has been reported.
    reported: Option<String>,
    /// The incident that has been given this assertion as its source.
    linked: Option<Urn>,
    /// When the last try failed, if it did.
    failed_at: Option<Timestamp>,
}

impl Record for Published {
    const KIND: &'static str = "assertion";
}

/// A result that DataHub lacks.
struct Due {
    record: Published,
    result: AssertionResult,
    digest: String,
    /// Its own open incident.
    incident: Option<Urn>,
    /// This pass has defined its assertion.
    is_new: bool,
    failure: Option<catalog::Error>,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Define,
    Report,
}

/// Returns what went wrong, if anything did.
pub async fn publish(
    app: &App,
    catalog: &dyn Catalog,
    assessment: &Assessment,
) -> Result<Option<String>> {
    let settings = &app.settings;
    if !settings.datahub.publishes_assertions
        || settings.dry_run
        || !settings.catalog_files.is_empty()
    {
        return Ok(None);
    }
    let mut due = plan(app, assessment).await?;
    // What has just been refused goes last, so that it cannot keep the others waiting.
    due.sort_by_key(|due| (due.record.failed_at, due.result.verdict));
    let left = due.split_off(due.len().min(RESULTS_A_PASS)).len();
    // All are defined before any is reported on, which gives DataHub's index time to show them.
    for step in [Step::Define, Step::Report] {
        send(app, catalog, &mut due, step).await;
    }
    let problems = remember(app, due, assessment.now).await?;
    Ok(match &problems[..] {
        [] => (left > 0).then(|| format!("{left} more assertion results follow in later passes")),
        [only] => Some(only.clone()),
        [first, others @ ..] => Some(format!("{first} (and {} more)", others.len())),
    })
}

async fn plan(app: &App, assessment: &Assessment) -> Result<Vec<Due>> {
    let scope = &assessment.scope;
    let mut known = app.store.all::<Published>().await?;
    let ids: Vec<_> = scope.datasets().map(Urn::as_str).collect();
    let observed = app.store.get_many::<Observed>(&ids).await?;
    let mut due = Vec::new();
    for (key, outcome) in &assessment.results.outcomes {
        let record = known.remove(&key.fingerprint());
        // An assertion on a dataset that is gone would bring a part of it back.
        let is_gone =
            (scope.lineage.snapshots.get(&key.entity)).is_some_and(|dataset| dataset.is_gone());
        if key.entity.kind() != Kind::Dataset || (is_gone && record.is_none()) {
            continue;
        }
        let Some(verdict) = verdict(assessment, key, outcome) else {
            continue;
        };
        // A check that has never had anything to judge would only be clutter.
        if verdict == Verdict::Init && record.is_none() {
            continue;
        }
        let result = result(app, assessment, key, outcome, verdict);
        let fault = outcome.finding().map(|finding| finding.evidence.fault());
        let data = outcome
            .has_run()
            .then(|| newest_data(app, assessment, key, &observed));
        let news = json!([verdict, result.properties, fault, data]).to_string();
        let open = assessment.index().open(key);
        let incident = open.map(|open| open.incident.urn.clone());
        due.extend(Due::new(key, record, result, &news, incident));
    }
    // Left alone, the last verdict of a check that no longer runs would stand for ever.
    let has_seen_all =
        scope.is_complete() && scope.coverage.is_whole && assessment.results.pending.is_empty();
    for record in known.into_values().filter(|_| has_seen_all) {
        let result = AssertionResult {
            at: assessment.now,
            verdict: Verdict::Init,
            note: "dataforge no longer runs this check".to_owned(),
            properties: Vec::new(),
            link: None,
        };
        due.extend(Due::new(
            &record.key.clone(),
            Some(record),
            result,
            "retired",
            None,
        ));
    }
    Ok(due)
}

/// `None` if this pass has nothing to say about the check.
fn verdict(assessment: &Assessment, key: &CheckKey, outcome: &Outcome) -> Option<Verdict> {
    Some(match outcome {
        Outcome::Clear(ResolveReason::Exempt, _) | Outcome::Unknown(_)
            if assessment.scope.is_narrowed =>
        {
            return None;
        }
        Outcome::Unknown(gap) if gap.kind == UnknownKind::Queued => return None,
        Outcome::Unknown(gap) if gap.kind.leaves_doubt() => Verdict::Error,
        Outcome::Unknown(_) | Outcome::Clear(ResolveReason::Exempt, _) => Verdict::Init,
        Outcome::Clear(..) => Verdict::Success,
        // A finding that fails no model must not turn the dataset's badge red.
        Outcome::Failing(finding) => {
            let alert = assessment.alerts.get(key);
            match alert.map_or(finding.severity, |alert| alert.finding.severity) {
                Severity::Info => Verdict::Success,
                Severity::Warn | Severity::Critical => Verdict::Failure,
            }
        }
    })
}

fn result(
    app: &App,
    assessment: &Assessment,
    key: &CheckKey,
    outcome: &Outcome,
    verdict: Verdict,
) -> AssertionResult {
    let mut properties = Vec::new();
    let mut link = None;
    if let Some(alert) = assessment.alerts.get(key) {
        let own_and_cause = [key].into_iter().chain(&alert.caused_by);
        let mut incidents = own_and_cause.filter_map(|key| assessment.index().open(key));
        if let Some(open) = incidents.next() {
            properties.push(("incident", open.incident.urn.to_string()));
            let page =
                (open.incident.entities.first()).and_then(|urn| app.settings.datahub.link(urn));
            link = page.map(|page| format!("{page}/Incidents"));
        }
        properties.extend((alert.caused_by.iter()).map(|cause| {
            (
                "caused_by",
                format!("{} of {}", cause.check, cause.entity.name()),
            )
        }));
    }
    AssertionResult {
        at: assessment.now,
        verdict,
        note: text::shorten(&outcome.headline(&key.entity), LONGEST_NOTE),
        properties,
        link,
    }
}

/// Changes when a check that judges rows or profiles has newer ones to judge.
fn newest_data(
    app: &App,
    assessment: &Assessment,
    key: &CheckKey,
    observed: &HashMap<String, Observed>,
) -> Option<String> {
    (app.checks.get(key.check.as_str())).filter(|check| check.about.watches_data)?;
    let asset = assessment.scope.lineage.asset(&key.entity);
    let observed = (asset.members.iter()).find_map(|urn| observed.get(urn.as_str()))?;
    let length = app.settings.rules.of(asset).checks.window_length();
    let window = (observed.arrivals()).and_then(|arrivals| arrivals.window(length, assessment.now));
    let profiled = observed.profiled.as_ref().map(|profiled| profiled.newest);
    let rows = observed.counted.totals.last().map(|(_, rows)| rows);
    Some(json!([window, profiled, observed.counted.version, rows]).to_string())
}

impl Due {
    /// `None` if DataHub has been told `news` already.
    fn new(
        key: &CheckKey,
        record: Option<Published>,
        result: AssertionResult,
        news: &str,
        incident: Option<Urn>,
    ) -> Option<Self> {
        let digest = text::digest(news, 16);
        let record = record.unwrap_or_else(|| Published {
            key: key.clone(),
            is_defined: false,
            reported: None,
            linked: None,
            failed_at: None,
        });
        (record.reported.as_ref() != Some(&digest)).then_some(Self {
            record,
            result,
            digest,
            incident,
            is_new: false,
            failure: None,
        })
    }
}

fn assertion(key: &CheckKey) -> Assertion {
    Assertion {
        urn: Urn::qualify("assertion", &format!("dataforge-{}", key.fingerprint())),
        dataset: key.entity.clone(),
        category: key.check.capitalized(),
        description: format!("dataforge's {} check passes", key.check),
    }
}

/// Takes one step for each that is ready for it, until it is plain that the rest would fail too.
async fn send(app: &App, catalog: &dyn Catalog, due: &mut [Due], step: Step) {
    let is_ready = |due: &&mut Due| due.record.is_defined == (step == Step::Report);
    let mut ready: Vec<_> = due.iter_mut().filter(is_ready).collect();
    for round in ready.chunks_mut(WRITES_AT_ONCE) {
        let mut attempts = Vec::new();
        for due in round {
            attempts.push(attempt(app, catalog, due, step));
        }
        if join_all(attempts).await == [true; WRITES_AT_ONCE] {
            return;
        }
    }
}

/// Returns whether it failed in a way that others may. A first refusal may concern one dataset alone.
async fn attempt(app: &App, catalog: &dyn Catalog, due: &mut Due, step: Step) -> bool {
    due.failure = match step {
        Step::Define => define(catalog, due).await.err(),
        Step::Report => report(app, catalog, due).await.err(),
    };
    match due.failure {
        None => false,
        Some(catalog::Error::Forbidden(_)) => due.record.failed_at.is_some(),
        Some(_) => true,
    }
}

async fn define(catalog: &dyn Catalog, due: &mut Due) -> catalog::Result<()> {
    catalog
        .define_assertion(&assertion(&due.record.key))
        .await?;
    due.record.is_defined = true;
    due.is_new = true;
    Ok(())
}

async fn report(app: &App, catalog: &dyn Catalog, due: &mut Due) -> catalog::Result<()> {
    let urn = assertion(&due.record.key).urn;
    catalog.report_assertion(&urn, &due.result).await?;
    let record = &mut due.record;
    record.reported = Some(due.digest.clone());
    record.failed_at = None;
    if let Some(incident) = (due.incident.take()).filter(|urn| record.linked.as_ref() != Some(urn))
    {
        link(app, &incident, &urn).await;
        record.linked = Some(incident);
    }
    Ok(())
}

/// Saves how far each came, and returns why any did not get there.
async fn remember(app: &App, due: Vec<Due>, now: Timestamp) -> Result<Vec<String>> {
    let (mut batch, mut trail, mut problems) = (Batch::default(), Vec::new(), Vec::new());
    for Due {
        mut record,
        is_new,
        failure,
        ..
    } in due
    {
        let key = &record.key;
        if is_new {
            let summary = format!("published its {} check as an assertion", key.check);
            trail.push(AuditEntry::new(
                now,
                AuditKind::Write,
                ACTOR,
                Some(&key.entity),
                summary,
            ));
        }
        if let Some(error) = &failure {
            problems.push(problem(key, error));
            record.failed_at = Some(now);
            // A new one is not indexed yet. An old one may have been deleted, so it is defined again.
            record.is_defined = is_new;
        }
        batch.put(key.fingerprint(), &record);
    }
    app.store.save(batch).await?;
    app.store.audit(&trail).await?;
    Ok(problems)
}

fn problem(key: &CheckKey, error: &catalog::Error) -> String {
    let advice = match error {
        catalog::Error::Forbidden(_) => "grant EDIT_ENTITY_ASSERTIONS",
        _ => "the next pass tries again",
    };
    format!(
        "the {} assertion of {} was not reported: {error}; {advice}",
        key.check,
        key.entity.name()
    )
}

/// The result names the incident anyway, so a token that may not edit incident entities loses little.
async fn link(app: &App, incident: &Urn, assertion: &Urn) {
    let edit = Edit {
        entity: incident,
        aspect: catalog::incidents::ASPECT,
        actor: ACTOR,
        reason: "linked the incident to its assertion",
        values: None,
    };
    let change = |stored: Option<_>| {
        stored
            .map(|stored| with_source(stored, assertion))
            .ok_or(())
    };
    if let Err(error) = write::edit_aspect(app, edit, change).await {
        tracing::info!("{incident} was not linked to its assertion: {error:#}");
    }
}
