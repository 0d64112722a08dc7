//! Runs the checks of many subjects. Those that need only the catalog finish at once, and the
//! others as their sources answer.

use std::{collections::VecDeque, time::Duration};

use anyhow::{Context, Result};
use futures::future::select_all;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::{
    catalog_history,
    results::{CheckResults, Warning},
    sources::PendingRead,
    subject_run::{SubjectRun, Target, Task},
};
use crate::{
    app::{App, incident_store::IncidentStore},
    catalog::Catalog,
    monitor::{
        Outcome, ResolveReason, UnknownKind,
        incident::{Authority, IncidentIndex},
        plugin::{Evaluation, Read},
    },
    store::Batch,
};

/// Bounds the states that are in memory at once.
const SUBJECTS_IN_HAND: usize = 5000;
/// Counting one file already uses every core.
const SOURCES_AT_ONCE: usize = 4;
/// A source that has taken this long gives up its place to the next, and reads on beside it.
const SLOW_SERVER: Duration = Duration::from_secs(2);
const SLOW_FILE: Duration = Duration::from_secs(20);
const MOST_SLOW_SOURCES: usize = 60;
/// Finished checks and unsaved records are dealt with once there are this many, or this large.
const MOST_UNCONFIRMED: usize = 200;
const MOST_UNSAVED_BYTES: usize = 16 << 20;

pub struct Evaluator<'a> {
    app: &'a App,
    catalog: &'a dyn Catalog,
    now: Timestamp,
    /// Whether the pass writes. If not, new states and baselines are dropped.
    saves: bool,
    queued: VecDeque<(SubjectRun<'a>, Read)>,
    reading: Vec<ReadUnderWay<'a>>,
    unconfirmed: Vec<Finished<'a>>,
    changes: Batch,
    /// How many checks have finished.
    pub finished: usize,
}

/// A subject whose source is being read.
struct ReadUnderWay<'a> {
    run: SubjectRun<'a>,
    read: Read,
    pending: PendingRead,
    slow_from: Instant,
}

/// A check that has run, on what was known of its incidents then.
struct Finished<'a> {
    target: Target<'a>,
    task: Task<'a>,
    evaluation: Evaluation,
    rule: Option<String>,
    is_moving: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(app: &'a App, catalog: &'a dyn Catalog, now: Timestamp, saves: bool) -> Self {
        Self {
            app,
            catalog,
            now,
            saves,
            queued: VecDeque::new(),
            reading: Vec::new(),
            unconfirmed: Vec::new(),
            changes: Batch::default(),
            finished: 0,
        }
    }

    /// Runs every check that needs no source, and queues the others.
    pub async fn start(
        &mut self,
        targets: &[Target<'a>],
        incidents: &mut IncidentStore,
        results: &mut CheckResults,
    ) -> Result<()> {
        for part in targets.chunks(SUBJECTS_IN_HAND) {
            self.begin(part.to_vec(), incidents, results).await?;
            self.confirm(incidents, results).await?;
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.reading.is_empty() && self.queued.is_empty()
    }

    /// Reads sources until every check has finished, or until `pause`.
    pub async fn read_sources(
        &mut self,
        pause: Instant,
        incidents: &mut IncidentStore,
        results: &mut CheckResults,
    ) -> Result<()> {
        while !self.is_done() && Instant::now() < pause {
            self.admit()?;
            let turns_slow = self
                .reading
                .iter()
                .map(|reading| reading.slow_from)
                .filter(|at| *at > Instant::now());
            let wake = turns_slow.fold(pause, Instant::min);
            let next = select_all(self.reading.iter().map(|reading| reading.pending.clone()));
            if let Ok((answer, index, _)) = timeout_at(wake, next).await {
                let ReadUnderWay {
                    mut run,
                    read,
                    slow_from,
                    ..
                } = self.reading.swap_remove(index);
                if let Some(sources) = &mut run.sources {
                    sources.deliver(self.app, read, answer, &mut run.seen, self.now);
                }
                if let Some((run, read)) = self.advance(run, &incidents.index, results).await? {
                    self.read(run, read, Some(slow_from))?;
                }
            }
            if self.is_done() || self.unconfirmed.len() >= MOST_UNCONFIRMED {
                self.confirm(incidents, results).await?;
            }
        }
        self.confirm(incidents, results).await
    }

    /// Whether all that is left is to wait for sources that are slow.
    pub fn is_only_waiting(&self) -> bool {
        self.quick_reads() == 0
            && (self.queued.is_empty() || self.reading.len() >= MOST_SLOW_SOURCES)
    }

    /// Ends the pass's work. Reads that are under way go on, for the next pass of this process.
    pub async fn finish(&mut self) -> Result<()> {
        let waiting = self.reading.drain(..).map(|reading| reading.run);
        for mut run in waiting.chain(self.queued.drain(..).map(|(run, _)| run)) {
            if let Some(sources) = run.sources.take() {
                sources.leave_running(self.app, run.subject.urn());
            }
            run.save_into(&mut self.changes);
        }
        self.save().await
    }

    pub async fn save(&mut self) -> Result<()> {
        let changes = std::mem::take(&mut self.changes);
        if self.saves {
            self.app.store.save(changes).await
        } else {
            Ok(())
        }
    }

    async fn begin(
        &mut self,
        targets: Vec<Target<'a>>,
        incidents: &mut IncidentStore,
        results: &mut CheckResults,
    ) -> Result<()> {
        let Self {
            app, catalog, now, ..
        } = *self;
        let mut runs = SubjectRun::load(app, targets, &incidents.index, now).await?;
        catalog_history::operations(catalog, &mut runs, now).await?;
        let parts = catalog_history::profile_parts(&mut runs, now);
        for run in runs {
            let waiting = self.advance(run, &incidents.index, results).await?;
            self.queued.extend(waiting);
        }
        for part in parts {
            let mut answers = catalog_history::profiles(catalog, &part).await?;
            for (mut run, read) in part {
                catalog_history::add_profiles(app, &mut run, read, &mut answers, now).await?;
                let waiting = self.advance(run, &incidents.index, results).await?;
                self.queued.extend(waiting);
            }
            Box::pin(self.confirm(incidents, results)).await?;
        }
        Ok(())
    }

    /// Runs a subject's unfinished checks, and returns it if one of them needs its source read.
    async fn advance(
        &mut self,
        mut run: SubjectRun<'a>,
        incidents: &IncidentIndex,
        results: &mut CheckResults,
    ) -> Result<Option<(SubjectRun<'a>, Read)>> {
        let mut wanted = None;
        run.seen.waiting.clear();
        for task in std::mem::take(&mut run.tasks) {
            match run.attempt(self.app, &task, None).await? {
                Ok(evaluation) => {
                    let outcome = evaluation.outcome.as_ref();
                    let needs_rule = outcome.is_some_and(|outcome| outcome.finding().is_some())
                        || incidents.checks.contains_key(&task.key);
                    let subject = &run.subject;
                    if let Some(name) = subject.log_name() {
                        let log = results.logs.entry(subject.urn().clone()).or_default();
                        log.name = name;
                        log.is_idle |= evaluation.output.is_idle;
                        log.is_unhurt |= evaluation.output.is_unhurt;
                    }
                    let finished = Finished {
                        target: Target {
                            asset: subject.asset,
                            read_members: subject.read_members.clone(),
                            flows: subject.flows,
                            is_partly_known: subject.is_partly_known,
                            only: None,
                        },
                        rule: needs_rule.then(|| task.check.rule(subject)),
                        is_moving: outcome.is_some_and(|outcome| run.is_moving(&task, outcome)),
                        task,
                        evaluation,
                    };
                    if finished.has_nothing_to_confirm(incidents) {
                        self.keep(finished, incidents, results);
                    } else {
                        self.unconfirmed.push(finished);
                    }
                }
                Err(read) => {
                    wanted.get_or_insert(read);
                    run.seen.waiting.push(task.key.check.clone());
                    if results.pending.insert(task.key.clone()) {
                        let reason = UnknownKind::Queued.because(
                            "its source is still being read",
                            "a later pass takes the result",
                        );
                        results.outcomes.insert(task.key.clone(), reason.into());
                    }
                    run.tasks.push(task);
                }
            }
        }
        if let Some(read) = wanted {
            return Ok(Some((run, read)));
        }
        run.save_into(&mut self.changes);
        Ok(None)
    }

    fn quick_reads(&self) -> usize {
        let now = Instant::now();
        self.reading
            .iter()
            .filter(|reading| now < reading.slow_from)
            .count()
    }

    fn admit(&mut self) -> Result<()> {
        while self.quick_reads() < SOURCES_AT_ONCE
            && self.reading.len() < MOST_SLOW_SOURCES
            && let Some((mut run, read)) = self.queued.pop_front()
        {
            if let Some(sources) = run.sources.as_mut().filter(|_| self.saves) {
                sources.resume(self.app, run.subject.urn());
            }
            self.read(run, read, None)?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        mut run: SubjectRun<'a>,
        read: Read,
        slow_from: Option<Instant>,
    ) -> Result<()> {
        let sources = run
            .sources
            .as_mut()
            .context("a check asked for a source that there is not")?;
        let patience = if sources.is_local() {
            SLOW_FILE
        } else {
            SLOW_SERVER
        };
        let pending = sources.start(&read, &run.seen, self.now);
        self.reading.push(ReadUnderWay {
            run,
            read,
            pending,
            slow_from: slow_from.unwrap_or(Instant::now() + patience),
        });
        Ok(())
    }

    /// The search index shows only open incidents, and lags. So before a fault is believed or a first
    /// baseline kept, the check's incidents are read by URN. If they hold news, it runs again.
    async fn confirm(
        &mut self,
        incidents: &mut IncidentStore,
        results: &mut CheckResults,
    ) -> Result<()> {
        while !self.unconfirmed.is_empty() {
            let unconfirmed = std::mem::take(&mut self.unconfirmed);
            let doubtful = unconfirmed
                .iter()
                .filter(|finished| finished.depends_on_incidents(&incidents.index));
            let keys =
                doubtful.map(|Finished { task, .. }| (task.key.clone(), task.followed_episode()));
            incidents
                .look_up(self.app, self.catalog, keys.collect())
                .await?;
            let changed = unconfirmed.iter().filter(|finished| {
                finished.is_failing() && finished.task.check.about.no_baseline.is_none()
            });
            let changed =
                changed.map(|Finished { task, .. }| (task.key.clone(), task.key.entity.clone()));
            incidents
                .look_on_datasets(self.app, self.catalog, changed.collect())
                .await?;

            let mut again: Vec<Target> = Vec::new();
            for finished in unconfirmed {
                if finished.task.briefing == finished.task.briefing_from(&incidents.index) {
                    incidents.save_found(&finished.task.key, &mut self.changes);
                    self.keep(finished, &incidents.index, results);
                    continue;
                }
                let check = finished.task.key.check;
                match again
                    .last_mut()
                    .filter(|last| last.asset.urn() == finished.target.asset.urn())
                {
                    Some(target) => target.only.get_or_insert_default().push(check),
                    None => again.push(Target {
                        only: Some(vec![check]),
                        ..finished.target
                    }),
                }
            }
            if !again.is_empty() || self.changes.size() > MOST_UNSAVED_BYTES || !self.saves {
                self.save().await?;
            }
            self.begin(again, incidents, results).await?;
        }
        Ok(())
    }

    fn keep(
        &mut self,
        finished: Finished<'a>,
        incidents: &IncidentIndex,
        results: &mut CheckResults,
    ) {
        let Finished {
            target,
            mut task,
            mut evaluation,
            rule,
            is_moving,
        } = finished;
        task.save_into(&mut evaluation, incidents, &mut self.changes);
        let key = task.key;
        self.finished += 1;
        if results.pending.remove(&key) {
            results.outcomes.remove(&key);
        }
        let Some(mut outcome) = evaluation.outcome else {
            return;
        };
        let open = incidents
            .checks
            .get(&key)
            .filter(|incidents| incidents.open().is_some());
        (results.held_against_incident).extend(open.map(|_| key.clone()));
        if let (Some(open), Outcome::Clear(reason, _)) = (open, &outcome) {
            let may_clear = match open.authority(self.app.watcher(), rule.as_deref()) {
                Authority::Owner => true,
                Authority::SameRule => *reason != ResolveReason::Exempt,
                // Under another rule it cannot tell whether the symptoms have caught up.
                Authority::Other => {
                    *reason == ResolveReason::Healthy
                        && evaluation.has_recovered
                        && open.block().is_none_or(|block| block.symptom_count == 0)
                }
            };
            if !may_clear {
                if *reason == ResolveReason::Healthy {
                    results.passing_by_own_rule.insert(key.clone());
                }
                outcome = UnknownKind::Unmet.because(
                    "it passes here, but its open incident was raised under another config, which it may still fail",
                    "wait for the process that raised it, scan with its config, or resolve the incident in DataHub",
                ).into();
            }
        }
        if is_moving && outcome.has_run() {
            results.moving.insert(target.asset.urn().clone());
        }
        let warnings = evaluation.output.warnings.into_iter();
        results.warnings.extend(warnings.map(|message| Warning {
            entity: Some(key.entity.clone()),
            message,
        }));
        let notes = evaluation.output.notes.into_iter();
        results.notes.extend(notes.map(|note| (key.clone(), note)));
        results
            .heard
            .extend(evaluation.output.heard.map(|heard| (key.clone(), heard)));
        results.rules.extend(rule.map(|rule| (key.clone(), rule)));
        results.outcomes.insert(key, outcome);
    }
}

impl Finished<'_> {
    fn is_failing(&self) -> bool {
        self.evaluation
            .outcome
            .as_ref()
            .is_some_and(|outcome| outcome.finding().is_some())
    }

    /// Whether the check does not apply and has no incident.
    fn has_nothing_to_confirm(&self, index: &IncidentIndex) -> bool {
        self.evaluation.outcome.is_none()
            && !self.evaluation.has_new_baseline
            && !index.checks.contains_key(&self.task.key)
    }

    /// A check that could not read its data counts too, since it may have an open incident. So
    /// does one whose incident a person has resolved, since another state may have raised the next.
    fn depends_on_incidents(&self, index: &IncidentIndex) -> bool {
        let incidents = index.checks.get(&self.task.key);
        let is_dismissed = incidents
            .is_some_and(|incidents| incidents.open().is_none() && !incidents.is_settled());
        let kind = self
            .evaluation
            .outcome
            .as_ref()
            .and_then(Outcome::unknown_kind);
        self.is_failing()
            || self.evaluation.has_new_baseline
            || matches!(kind, Some(UnknownKind::Outage | UnknownKind::FirstSight))
            || is_dismissed
    }
}
