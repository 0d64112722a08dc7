//! Makes an entity's present state its baseline, and closes the incidents about the change.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;

use super::{
    App,
    evaluate::{SingleSubject, Target, Task},
    incident_store::{IncidentStore, Write},
    incidents::subject_of,
    scan::placement::place,
};
use crate::{
    catalog::Walk,
    domain::{Kind, Urn, time::Day},
    monitor::{
        CheckKey, CheckName, Outcome, Outcomes, Status,
        alert::Alert,
        incident::{Coverage, Situation, plan_acceptance},
        plugin::{BaselineChange, ReportedFault},
    },
    store::{AuditEntry, AuditKind, Batch},
};

/// What a person accepts.
#[derive(Clone, Debug)]
pub enum Decision {
    /// The data as it is now.
    Present,
    /// These columns as they are now. An incident stays open while others fail.
    Columns(Vec<String>),
    /// The week up to a date. That says nothing about the present data, so the next pass decides
    /// about any incident.
    AsOf(Date),
    /// One fault, if it is still as it was shown.
    Shown { check: CheckName, version: String },
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Acceptance {
    pub entity: Urn,
    pub dry_run: bool,
    pub accepted: Vec<Accepted>,
    pub refused: Vec<Refused>,
    pub writes: Vec<Write>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Accepted {
    pub check: CheckName,
    pub baseline: String,
}

/// A check whose baseline could not be moved.
#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct Refused {
    pub check: CheckName,
    pub reason: String,
    pub has_open_incident: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("nothing was accepted: the data has changed since it was shown. Now: {0}")]
pub struct DataChanged(String);

/// Accepts one fault as the console or the API showed it, and notes who did.
pub async fn accept_shown(
    app: &App,
    urn: &Urn,
    check: CheckName,
    version: &str,
    actor: &str,
) -> Result<Acceptance> {
    let decision = Decision::Shown {
        check: check.clone(),
        version: version.to_owned(),
    };
    let acceptance = accept(app, urn, &decision).await?;
    let summary = format!("Accepted its {check} as the baseline");
    let entry = AuditEntry::new(
        app.now(),
        AuditKind::Decision,
        actor,
        Some(&acceptance.entity),
        summary,
    );
    app.store.audit(&[entry]).await?;
    Ok(acceptance)
}

/// `urn` is a dataset or a model, or an incident, which limits this to that incident's check.
pub async fn accept(app: &App, urn: &Urn, decision: &Decision) -> Result<Acceptance> {
    let is_rewind = matches!(decision, Decision::AsOf(_));
    ensure!(
        !matches!(decision, Decision::AsOf(date) if Day::on(*date) > Day::of(app.now())),
        "--as-of is in the future"
    );
    let _only_pass = app.store.lock_pass().await?;
    let catalog = &*app.catalog().await?;
    let server = app.server(catalog).await?;
    let (entity, mut only) = subject_of(app, catalog, urn).await?;
    if let Decision::Shown { check, .. } = decision {
        only = Some(check.clone());
    }
    let mut checks = checks_to_move(app, only)?;
    if matches!(decision, Decision::Columns(_)) {
        let has_columns = |name: &CheckName| {
            app.checks
                .get(name.as_str())
                .is_some_and(|check| check.about.has_columns)
        };
        checks.retain(has_columns);
        ensure!(!checks.is_empty(), "--column applies to distributions only");
    }
    ensure!(
        matches!(entity.kind(), Kind::Dataset | Kind::Model),
        "only a dataset, a model or an incident can be accepted"
    );

    let walk = Walk::new(catalog, Default::default());
    let lineage = match entity.kind() {
        // Its training data may be its reference.
        Kind::Model => {
            walk.upstream_of(std::slice::from_ref(&entity), &|_| {})
                .await?
        }
        _ => walk.with_siblings(&entity).await?,
    };
    let asset = lineage.asset(&entity);
    if let Some(reason) = asset.unreadable() {
        bail!("cannot read {entity}: {reason}");
    }
    let mut incidents = IncidentStore::open(app, catalog).await?;
    let keys = asset
        .members
        .iter()
        .flat_map(|member| checks.iter().map(|check| CheckKey::new(member, check)));
    let keys: Vec<_> = keys.collect();
    incidents
        .look_up(
            app,
            catalog,
            keys.iter().map(|key| (key.clone(), 0)).collect(),
        )
        .await?;
    incidents
        .look_on_datasets(
            app,
            catalog,
            keys.iter()
                .map(|key| (key.clone(), key.entity.clone()))
                .collect(),
        )
        .await?;
    if let Some(reason) = keys.iter().find_map(|key| incidents.index.unreadable(key)) {
        bail!("nothing was accepted: {reason}");
    }

    let target = Target {
        asset,
        read_members: Vec::new(),
        flows: true,
        is_partly_known: true,
        only: Some(checks),
    };
    let (mut subject, tasks) = SingleSubject::load(app, catalog, target, &incidents.index).await?;
    let mut acceptance = Acceptance {
        entity: entity.clone(),
        dry_run: app.settings.dry_run,
        accepted: Vec::new(),
        refused: Vec::new(),
        writes: Vec::new(),
    };
    let mut changes = Batch::default();
    let mut moved = Vec::new();
    let mut writes = Vec::new();
    let mut rules = HashMap::new();
    for mut task in tasks {
        let mut present = subject.run(&task, None).await?;
        task.save_into(&mut present, &incidents.index, &mut changes);
        let change = baseline_change(app, decision, &task, present.outcome.as_ref())?;
        let after = subject.run(&task, Some(&change)).await?;
        let key = task.key.clone();
        let check = key.check.clone();
        let is_unsettled =
            (incidents.index.checks.get(&key)).is_some_and(|known| !known.is_settled());
        let shown = present.outcome.as_ref().filter(|outcome| match change {
            BaselineChange::Accept(_) => true,
            // An incident that a person has reopened or just resolved may have no change left to accept.
            _ => !is_rewind && outcome.has_run() && is_unsettled,
        });
        match after
            .rebased
            .clone()
            .map(|baseline| baseline.or(shown.map(|outcome| outcome.headline(&key.entity))))
        {
            Ok(Some(baseline)) => acceptance.accepted.push(Accepted { check, baseline }),
            Ok(None) => continue,
            Err(why) => {
                let reason = format!("{}; {}", why.reason, why.remedy);
                acceptance.refused.push(Refused {
                    check,
                    reason,
                    has_open_incident: incidents.index.open(&key).is_some(),
                });
                continue;
            }
        }
        let rule = subject.rule(&task);
        let finding = present.outcome.as_ref().and_then(Outcome::finding);
        let mut alert = finding.map(|finding| Alert::alone(&lineage, &key.entity, finding.clone()));
        if let Some(alert) = &mut alert {
            place(app, catalog, &server, &lineage, &key, alert).await;
        }
        let has_no_place = !server.takes_incidents_on_models()
            && (alert.as_ref()).is_some_and(|alert| alert.entities[0].kind() == Kind::Model);
        let situation = Situation {
            key: &key,
            outcome: present.outcome.as_ref(),
            outcomes: &Outcomes::new(),
            rule: Some(&rule),
            alert: alert.as_ref(),
            repaired_at: None,
            cause_incident: None,
            history: None,
            no_raise: None,
            unreached_since: None,
            coverage: &Coverage::default(),
            lineage: &lineage,
            takes_models: server.takes_incidents_on_models(),
            watcher: app.watcher(),
            registry: &app.checks,
            now: app.now(),
        };
        let still_fails = matches!(decision, Decision::Columns(_))
            && after
                .outcome
                .as_ref()
                .is_none_or(|outcome| outcome.status() != Status::Ok);
        if !is_rewind && !still_fails {
            let plan = plan_acceptance(&situation, incidents.entry(&key));
            if let Some(reason) = plan.held {
                bail!("nothing was accepted: {reason}");
            }
            let possible =
                (plan.writes.into_iter()).filter(|write| !(write.is_new && has_no_place));
            writes.extend(possible.map(|write| (key.clone(), write)));
        }
        rules.insert(key, rule);
        moved.push((task, after));
    }
    if moved.is_empty() {
        match acceptance.refused.first() {
            Some(refusal) => bail!("nothing was accepted: {}", refusal.reason),
            None if is_rewind => {
                bail!("--as-of applies to distributions only, and {entity} has none to move")
            }
            None => bail!(
                "there is nothing to accept: the catalog has no schema or profile for {entity}, and no rule gives it a `source`"
            ),
        }
    }

    // An open incident would restore the old baseline, so the new one is saved only once it is closed.
    let applied = incidents.apply(app, catalog, &writes, &rules).await?;
    if let Some(error) = applied.errors.first() {
        bail!("nothing was accepted: {error}");
    }
    for (mut task, mut evaluation) in moved {
        task.save_into(&mut evaluation, &incidents.index, &mut changes);
    }
    subject.save_into(&mut changes);
    app.store.save(changes).await?;
    Ok(Acceptance {
        writes: applied.writes,
        ..acceptance
    })
}

fn checks_to_move(app: &App, only: Option<CheckName>) -> Result<Vec<CheckName>> {
    let Some(name) = only else {
        let movable = app
            .checks
            .iter()
            .filter(|check| check.about.no_baseline.is_none());
        return Ok(movable.map(|check| check.name.clone()).collect());
    };
    match app
        .checks
        .get(name.as_str())
        .map(|check| check.about.no_baseline)
    {
        Some(None) => Ok(vec![name]),
        Some(Some(instead)) => bail!("{name} has no baseline to accept; {instead}"),
        None => bail!("there is no check named {:?}", name.as_str()),
    }
}

/// `present` is what the check finds before the change.
fn baseline_change(
    app: &App,
    decision: &Decision,
    task: &Task,
    present: Option<&Outcome>,
) -> Result<BaselineChange<Value>> {
    let version = match decision {
        Decision::Present => {
            return Ok(BaselineChange::AcceptPresent(
                task.briefing.unresolved.clone(),
            ));
        }
        Decision::Columns(names) => {
            let unresolved = task.briefing.unresolved.clone();
            return Ok(BaselineChange::AcceptColumns(names.clone(), unresolved));
        }
        Decision::AsOf(date) => return Ok(BaselineChange::Rewind(Day::on(*date))),
        Decision::Shown { version, .. } => version,
    };
    match present
        .and_then(Outcome::finding)
        .filter(|finding| finding.version() == *version)
    {
        Some(finding) => Ok(BaselineChange::Accept(ReportedFault {
            evidence: Some(finding.evidence.json()),
            since: finding.since,
            reported_at: app.now(),
        })),
        None => {
            let now = present.map_or("it cannot be checked".to_owned(), |outcome| {
                outcome.headline(&task.key.entity)
            });
            Err(DataChanged(now).into())
        }
    }
}
