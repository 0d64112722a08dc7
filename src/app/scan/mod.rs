//! One pass over the models: observe, judge, plan, and write the difference.

mod apply;
mod assess;
mod checks;
mod measure;
mod observe;
mod phrase;
mod report;
mod tags;

use anyhow::{Result, ensure};

pub(super) use self::apply::Writer;
pub use self::{
    apply::{Verb, Write},
    assess::{Assessment, assess},
    observe::{Estate, survey},
    report::{FindingReport, ModelReport, Report, Tally, UnknownReport, Warning},
    tags::AT_RISK,
};
use super::{
    App, board,
    dependencies::{self, Dependency},
    notify, retention,
};
use crate::{
    config::Selector,
    domain::{Kind, Urn},
    monitor::incident::Action,
};

/// Which of the watched models a pass looks at; all of them by default.
#[derive(Clone, Debug, Default)]
pub struct Narrowing {
    pub models: Vec<Urn>,
    pub selector: Selector,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Listing,
    Walking { entities: usize },
    Checking { datasets: usize },
    Writing { changes: usize },
}

pub type Progress<'a> = &'a (dyn Fn(Step) + Sync);

pub struct Pass {
    pub report: Report,
    /// Its ledger shows the incidents as the pass left them.
    pub assessment: Assessment,
}

impl Narrowing {
    pub fn is_empty(&self) -> bool {
        self.models.is_empty() && self.selector.is_empty()
    }
}

pub async fn scan(app: &App, narrowing: &Narrowing, progress: Progress<'_>) -> Result<Pass> {
    for model in &narrowing.models {
        ensure!(model.kind() == Kind::Model, "{model} is not an mlModel");
    }
    let _only_pass = app.store.lock_pass().await?;
    let mut result = pass(app, narrowing, progress).await;
    match &mut result {
        _ if app.settings.dry_run => {}
        Ok(pass) => {
            if let Err(error) = board::save(app, narrowing, pass).await {
                let message = format!("the console will not show this pass: {error:#}");
                pass.report.warnings.push(Warning {
                    entity: None,
                    message,
                });
            }
            if let Err(error) =
                retention::after_pass(app, &pass.assessment, !narrowing.is_empty()).await
            {
                let message = format!("old history was not dropped from the state: {error:#}");
                pass.report.warnings.push(Warning {
                    entity: None,
                    message,
                });
            }
        }
        // A mistyped `--model` says nothing about the watch. The pass's own error is the one to report.
        Err(error) if narrowing.models.is_empty() => drop(board::note_failure(app, error).await),
        Err(_) => {}
    }
    result
}

async fn pass(app: &App, narrowing: &Narrowing, progress: Progress<'_>) -> Result<Pass> {
    let note_failure =
        |error: &anyhow::Error| dependencies::note(app, Dependency::Catalog, &Err::<(), _>(error));
    let catalog = app.catalog().await.inspect_err(note_failure)?;
    let mut assessment = assess(app, &*catalog, narrowing, progress)
        .await
        .inspect_err(|error| {
            if error.is::<crate::catalog::Error>() {
                note_failure(error);
            }
        })?;
    dependencies::note(app, Dependency::Catalog, &anyhow::Ok(()));
    let plans = assessment.plans.iter();
    let mut actions: Vec<_> = plans
        .flat_map(|(key, plan)| {
            plan.actions
                .iter()
                .map(|action| (key.clone(), action.clone()))
        })
        .collect();
    notify::incidents::expect(&actions, &mut assessment.changes);
    // Baselines are saved first: an incident can be planned again, but a first sight cannot.
    app.store
        .save(std::mem::take(&mut assessment.changes))
        .await?;

    progress(Step::Writing {
        changes: actions.len(),
    });
    let dry_run = app.settings.dry_run;
    if !dry_run {
        let drafts = actions.iter_mut().filter_map(|(_, action)| match action {
            Action::Raise(_, draft) | Action::Update(_, draft) => Some(&mut **draft),
            Action::Resolve(..) | Action::NoteAccepted(_) => None,
        });
        phrase::phrase(app, drafts.collect()).await?;
    }
    let mut applied = Writer::new(app, &*catalog, &assessment.server)
        .apply(&mut assessment.books, &actions)
        .await?;
    let stuck = assessment
        .cases
        .keys()
        .filter_map(|key| Some((key, assessment.ledger().blocked(key)?)));
    applied.errors.extend(stuck.map(|(key, reason)| {
        format!(
            "cannot keep the {} incident on {}: {reason}",
            key.check,
            key.entity.name()
        )
    }));
    let entries = assessment
        .ledger()
        .entries
        .iter()
        .filter(|(key, _)| !assessment.cases.contains_key(key));
    let left_open = entries
        .filter(|(_, entry)| entry.open().is_some())
        .filter_map(|(key, entry)| {
            let message = format!(
                "its {} incident stays open: {}",
                key.check,
                entry.blocked.as_ref()?
            );
            Some(Warning {
                entity: Some(key.entity.clone()),
                message,
            })
        });
    let left_open: Vec<_> = left_open.collect();
    assessment.warnings.extend(left_open);
    notify::incidents::announce(app, &*catalog, &assessment).await?;
    if let Some(message) = tags::apply(app, &tags::plan(&assessment)).await? {
        assessment.warnings.push(Warning {
            entity: None,
            message,
        });
    }
    let settings = &app.settings.notify;
    if settings.slack_token.is_none()
        && settings
            .targets()
            .any(|targets| targets.slack_channel.is_some())
    {
        let message =
            "the config names a Slack channel, but nothing is sent there without SLACK_BOT_TOKEN"
                .to_owned();
        assessment.warnings.push(Warning {
            entity: None,
            message,
        });
    }
    Ok(Pass {
        report: Report::new(&assessment, applied.writes, applied.errors, dry_run),
        assessment,
    })
}
