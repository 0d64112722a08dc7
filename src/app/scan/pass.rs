//! One pass that writes. Findings that are ready are written while slow sources are still read.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use super::{
    assertions,
    assess::{Assessment, Round},
    phrase,
    progress::{Progress, Step},
    report::Report,
    scope::ModelFilter,
    tags,
};
use crate::{
    app::{
        App,
        evaluate::{Evaluator, Warning},
        incident_store::Applied,
        notify::{announce, outbox},
    },
    catalog::Catalog,
};

/// How long sources are waited for before what is ready gets written.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Pass {
    pub report: Report,
    /// Its index shows the incidents as the pass left them.
    pub assessment: Assessment,
}

/// Says that the next pass is due. A pass that is only waiting for slow sources then ends.
pub type IsNextDue<'a> = &'a (dyn Fn() -> bool + Sync);

pub async fn run(
    app: &App,
    catalog: &dyn Catalog,
    filter: &ModelFilter,
    progress: Progress<'_>,
    is_next_due: IsNextDue<'_>,
) -> Result<Pass> {
    let mut assessment = Assessment::begin(app, catalog, filter, progress).await?;
    let scope = assessment.scope.clone();
    let mut evaluator = Evaluator::new(app, catalog, assessment.now, true);
    evaluator
        .start(
            &scope.targets(),
            &mut assessment.incidents,
            &mut assessment.results,
        )
        .await?;

    let mut writes = Vec::new();
    let mut written_after = 0;
    let mut patience = PATIENCE;
    loop {
        evaluator
            .read_sources(
                Instant::now() + patience,
                &mut assessment.incidents,
                &mut assessment.results,
            )
            .await?;
        if evaluator.is_done() || (evaluator.is_only_waiting() && is_next_due()) {
            break;
        }
        if evaluator.finished > std::mem::replace(&mut written_after, evaluator.finished) {
            let start = Instant::now();
            evaluator.save().await?;
            assessment.is_unfinished = true;
            writes.extend(write(app, catalog, &mut assessment, progress).await?.writes);
            // Relating a large catalog's findings again and again must not take over the pass.
            patience = PATIENCE.max(start.elapsed() * 5);
            outbox::send_early(app).await;
        }
    }
    // Baselines are saved first: an incident can be planned again, but a first sight cannot.
    evaluator.finish().await?;
    assessment.is_unfinished = false;
    let mut applied = write(app, catalog, &mut assessment, progress).await?;
    // An incident that was written twice in the pass counts once, as what was first done to it.
    applied.writes.retain(|later| {
        writes
            .iter()
            .all(|earlier| earlier.incident != later.incident || !later.is_update())
    });
    writes.extend(applied.writes);

    let refusal = assertions::publish(app, catalog, &assessment).await?;
    (assessment.results.warnings).extend(refusal.map(Warning::general));
    add_problems(app, &mut assessment, &mut applied.errors);
    let report = Report::new(&assessment, writes, applied.errors, app.settings.dry_run);
    Ok(Pass { report, assessment })
}

/// Brings the incidents, the messages and the tags into line with the results so far.
async fn write(
    app: &App,
    catalog: &dyn Catalog,
    assessment: &mut Assessment,
    progress: Progress<'_>,
) -> Result<Applied> {
    assessment.relate(app, catalog).await?;
    if !assessment.is_unfinished {
        assessment.note_histories();
    }
    let mut all = Applied::default();
    for round in [Round::Causes, Round::Symptoms] {
        let mut writes = Vec::new();
        for key in assessment.plan(app, round) {
            let Some(plan) = assessment.plans.get_mut(&key) else {
                continue;
            };
            if plan.announces {
                announce::expect(&key, &mut assessment.changes);
            }
            writes.extend(plan.writes.drain(..).map(|write| (key.clone(), write)));
        }
        app.store
            .save(std::mem::take(&mut assessment.changes))
            .await?;
        progress(Step::Writing {
            changes: writes.len(),
        });
        if !app.settings.dry_run {
            let drafts = writes
                .iter_mut()
                .filter_map(|(_, write)| write.draft.as_deref_mut());
            phrase::phrase(app, drafts.collect()).await?;
        }
        let applied = assessment
            .incidents
            .apply(app, catalog, &writes, &assessment.results.rules)
            .await?;
        all.writes.extend(applied.writes);
        all.errors.extend(applied.errors);
    }
    announce::announce(app, catalog, assessment).await?;
    if !assessment.is_unfinished || !all.writes.is_empty() {
        let refusal = tags::apply(app, catalog, assessment)
            .await?
            .filter(|_| !assessment.is_unfinished);
        assessment
            .results
            .warnings
            .extend(refusal.map(Warning::general));
    }
    Ok(all)
}

fn add_problems(app: &App, assessment: &mut Assessment, errors: &mut Vec<String>) {
    let warnings = &mut assessment.results.warnings;
    for (key, incidents) in &assessment.incidents.index.checks {
        let Some(reason) = &incidents.unreadable else {
            continue;
        };
        if assessment.alerts.contains_key(key) {
            errors.push(format!(
                "cannot keep the {} incident on {}: {reason}",
                key.check,
                key.entity.name()
            ));
        } else if incidents.open().is_some() {
            let message = format!("its {} incident stays open: {reason}", key.check);
            warnings.push(Warning {
                entity: Some(key.entity.clone()),
                message,
            });
        }
    }
    let notify = &app.settings.notify;
    if notify.slack_token.is_none()
        && notify
            .targets()
            .any(|targets| targets.slack_channel.is_some())
    {
        warnings.push(Warning::general(
            "the config names a Slack channel, but nothing is sent there without SLACK_BOT_TOKEN",
        ));
    }
}
