//! Runs the checks of one subject one by one, each to its end.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    catalog_history,
    subject_run::{SubjectRun, Target, Task},
};
use crate::{
    app::App,
    catalog::Catalog,
    monitor::{
        incident::IncidentIndex,
        plugin::{BaselineChange, Evaluation, Read},
    },
    store::Batch,
};

pub struct SingleSubject<'a> {
    app: &'a App,
    catalog: &'a dyn Catalog,
    run: SubjectRun<'a>,
    now: Timestamp,
}

impl<'a> SingleSubject<'a> {
    pub async fn load(
        app: &'a App,
        catalog: &'a dyn Catalog,
        target: Target<'a>,
        incidents: &IncidentIndex,
    ) -> Result<(Self, Vec<Task<'a>>)> {
        let now = app.now();
        let mut runs = SubjectRun::load(app, vec![target], incidents, now).await?;
        catalog_history::operations(catalog, &mut runs, now).await?;
        for part in catalog_history::profile_parts(&mut runs, now) {
            let mut answers = catalog_history::profiles(catalog, &part).await?;
            for (mut run, read) in part {
                catalog_history::add_profiles(app, &mut run, read, &mut answers, now).await?;
                runs.push(run);
            }
        }
        let mut run = runs.pop().context("there is one run for each target")?;
        let tasks = std::mem::take(&mut run.tasks);
        Ok((
            Self {
                app,
                catalog,
                run,
                now,
            },
            tasks,
        ))
    }

    /// A digest of the check's settings.
    pub fn rule(&self, task: &Task) -> String {
        task.check.rule(&self.run.subject)
    }

    /// A later run of the same check sees the side records that this one saved.
    pub async fn run(
        &mut self,
        task: &Task<'a>,
        decision: Option<&BaselineChange<Value>>,
    ) -> Result<Evaluation> {
        let run = &mut self.run;
        loop {
            match run.attempt(self.app, task, decision).await? {
                Ok(evaluation) => return Ok(evaluation),
                Err(Read::PastProfiles(day)) => {
                    catalog_history::past_profiles(self.catalog, run, day).await?
                }
                Err(read) => {
                    let sources = run
                        .sources
                        .as_mut()
                        .context("a check asked for a source that there is not")?;
                    let answer = sources.start(&read, &run.seen, self.now).await;
                    sources.deliver(self.app, read, answer, &mut run.seen, self.now);
                }
            }
        }
    }

    pub fn save_into(self, batch: &mut Batch) {
        self.run.save_into(batch);
    }
}
