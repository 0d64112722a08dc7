//! The checks of one subject in one pass, with all that has been read for them.

use std::collections::HashMap;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::sources::Sources;
use crate::{
    app::{App, check_state::CheckRecord},
    domain::{Asset, Urn},
    monitor::{
        CheckKey, CheckName, Outcome, UnknownReason,
        incident::{Briefing, IncidentIndex},
        observed::Observed,
        plugin::{
            BaselineChange, Context, Defaults, Evaluation, Observations, Read, Registered,
            SourceNames, Subject,
        },
    },
    store::{Batch, damaged_record},
};

/// Far more than any check needs. One that never stops asking must not stop the pass.
const MOST_READS: usize = 1000;

/// An asset to check, and how models reach it.
#[derive(Clone)]
pub struct Target<'a> {
    pub asset: Asset<'a>,
    pub read_members: Vec<&'a Urn>,
    pub flows: bool,
    pub is_partly_known: bool,
    /// Every check that applies, if `None`.
    pub only: Option<Vec<CheckName>>,
}

pub struct SubjectRun<'a> {
    pub subject: Subject<'a>,
    pub sources: Option<Sources>,
    pub seen: Observations,
    /// `seen.kept` as the state holds it.
    stored: Option<Box<Observed>>,
    /// The checks that have yet to finish.
    pub tasks: Vec<Task<'a>>,
    /// What has been observed and is not part of `seen.kept`.
    pub changes: Batch,
    reads: usize,
    now: Timestamp,
}

/// One check of the subject.
pub struct Task<'a> {
    pub check: &'a Registered,
    pub key: CheckKey,
    /// The sibling under whose URN its record is kept.
    home: &'a Urn,
    pub record: CheckRecord,
    pub briefing: Briefing,
}

impl<'a> SubjectRun<'a> {
    /// Loads the states of many subjects at once.
    pub async fn load(
        app: &'a App,
        targets: Vec<Target<'a>>,
        incidents: &IncidentIndex,
        now: Timestamp,
    ) -> Result<Vec<Self>> {
        let members: Vec<_> = targets
            .iter()
            .flat_map(|target| target.asset.members)
            .collect();
        let ids: Vec<_> = members.iter().map(|urn| urn.as_str()).collect();
        let mut observed: HashMap<_, Box<Observed>> = app
            .store
            .get_of_kind(<Observed as crate::store::Record>::KIND, &ids)
            .await?;
        let mut records = Vec::new();
        for check in app.checks.iter() {
            let subjects = members
                .iter()
                .filter(|urn| check.about.subjects.contains(&urn.kind()));
            let ids: Vec<_> = subjects.map(|urn| urn.as_str()).collect();
            records.push((
                check,
                app.store
                    .get_of_kind::<CheckRecord>(check.state_kind, &ids)
                    .await?,
            ));
        }

        let mut runs = Vec::with_capacity(targets.len());
        for target in targets {
            let asset = target.asset;
            let mut tasks = Vec::new();
            for (check, records) in &mut records {
                let is_wanted = target
                    .only
                    .as_ref()
                    .is_none_or(|only| only.contains(&check.name));
                if is_wanted && check.about.subjects.contains(&asset.urn().kind()) {
                    tasks.push(Task::new(check, asset, records, incidents));
                }
            }
            let (home, stored) = take_first(asset.members.iter(), &mut observed).unzip();
            let seen = Observations::new(
                home.unwrap_or(asset.urn()),
                stored.as_deref().cloned().unwrap_or_default(),
            );
            runs.push(Self::new(app, target, seen, stored, tasks, now));
        }
        Ok(runs)
    }

    fn new(
        app: &'a App,
        target: Target<'a>,
        mut seen: Observations,
        stored: Option<Box<Observed>>,
        tasks: Vec<Task<'a>>,
        now: Timestamp,
    ) -> Self {
        let settings = &app.settings;
        let mut rule = settings.rules.of(target.asset);
        // Rows without a time have no past to replay.
        if app.replay.is_some() && rule.checks.time_column.is_none() {
            rule.source = None;
        }
        let (names, sources) = match Sources::of(settings, target.asset, &rule) {
            None => (None, None),
            Some(Ok(sources)) => (Some(sources.names()), Some(sources)),
            Some(Err(error)) => {
                seen.survey = Some(Err(error.to_string()));
                (Some(SourceNames::default()), None)
            }
        };
        if let Some(replay) = &app.replay {
            seen.parsed_before = replay.records(&seen.home);
        }
        let subject = Subject {
            asset: target.asset,
            read_members: target.read_members,
            flows: target.flows,
            is_partly_known: target.is_partly_known,
            config: rule.checks,
            source: names,
            defaults: Defaults {
                freshness_sla: settings.freshness_sla,
                drift_rule: settings.drift_rule(),
            },
            rules: &settings.rules,
        };
        Self {
            subject,
            sources,
            seen,
            stored,
            tasks,
            changes: Batch::default(),
            reads: 0,
            now,
        }
    }

    /// Runs a check, loading the side records that it asks for. The inner error is any other read
    /// that it needs first. `decision` is a person's, and comes after the task's briefing.
    pub async fn attempt(
        &mut self,
        app: &App,
        task: &Task<'a>,
        decision: Option<&BaselineChange<Value>>,
    ) -> Result<Result<Evaluation, Read>> {
        let Briefing {
            changes,
            unresolved,
            unreadable,
            rebuild,
        } = &task.briefing;
        let state = task.record.state.as_deref().filter(|_| rebuild.is_none());
        if let Some(reason) = unreadable
            .as_ref()
            .filter(|_| task.check.about.no_baseline.is_none())
        {
            return Ok(Ok(Evaluation::skipped(UnknownReason::unreadable(reason))));
        }
        let (changes, unresolved) = match decision {
            Some(decision) => (std::slice::from_ref(decision), None),
            None => (&changes[..], unresolved.as_ref()),
        };
        loop {
            let context = Context::new(&self.subject, &self.seen, self.now);
            let attempt = task.check.run(context, state, changes, unresolved);
            let attempt = attempt
                .with_context(|| damaged_record(task.check.state_kind, task.home.as_str()))?;
            self.reads += usize::from(attempt.is_err());
            ensure!(
                self.reads < MOST_READS,
                "the {} check never stops asking for more of {}",
                task.key.check,
                task.key.entity
            );
            match attempt {
                Err(Read::Records(kind, ids)) => {
                    let wanted: Vec<_> = ids.iter().map(String::as_str).collect();
                    let mut found = app.store.get_json(kind, &wanted).await?;
                    for id in ids {
                        let json = found.remove(&id);
                        self.seen.add_record((kind, id), json);
                    }
                }
                Err(read) => {
                    if let Some(sources) = &mut self.sources {
                        sources.load_file_times(app, &self.seen.home).await?;
                    }
                    return Ok(Err(read));
                }
                Ok(evaluation) => {
                    if let Some(replay) = app.replay.as_ref().filter(|_| self.sources.is_some()) {
                        replay.keep_records(&self.seen.home, self.seen.parsed());
                    }
                    self.seen.add_records(&evaluation.output);
                    return Ok(Ok(evaluation));
                }
            }
        }
    }

    /// Whether a check that ran on this subject shows that something which changes is in order.
    pub fn is_moving(&self, task: &Task, outcome: &Outcome) -> bool {
        let is_loaded = self.subject.flows && self.subject.asset.has_live_table();
        outcome.has_run()
            && !self.subject.config.is_static()
            && (task.check.about.watches_data || is_loaded)
    }

    /// Saves what was observed, whatever the checks made of it.
    pub fn save_into(self, batch: &mut Batch) {
        if self.seen.kept != self.stored.map_or_else(Observed::default, |stored| *stored) {
            batch.put(&self.seen.home, &self.seen.kept);
        }
        if let Some(sources) = &self.sources {
            sources.save_into(&self.seen.home, batch);
        }
        batch.append(self.changes);
    }
}

impl<'a> Task<'a> {
    fn new(
        check: &'a Registered,
        asset: Asset<'a>,
        records: &mut HashMap<String, CheckRecord>,
        incidents: &IncidentIndex,
    ) -> Self {
        let key = incidents.key_for(asset, &check.name);
        let own_first = asset
            .members
            .iter()
            .filter(|urn| **urn == key.entity)
            .chain(asset.members);
        let (home, record) =
            take_first(own_first, records).unwrap_or((asset.urn(), CheckRecord::default()));
        let mut task = Self {
            check,
            key,
            home,
            record,
            briefing: Briefing::default(),
        };
        task.briefing = task.briefing_from(incidents);
        task
    }

    pub fn briefing_from(&self, incidents: &IncidentIndex) -> Briefing {
        let watcher = &incidents.watcher;
        let Some(incidents) = incidents.checks.get(&self.key) else {
            return Briefing::default();
        };
        let CheckRecord { bookmark, state } = &self.record;
        if self.check.can_rebuild
            && let Some(briefing) = Briefing::to_rebuild(incidents, bookmark, watcher)
        {
            return briefing;
        }
        let mut briefing = Briefing::new(incidents, bookmark, watcher, || {
            self.check.about.no_baseline.is_none() && self.check.has_baseline(state.as_deref())
        });
        if self.check.about.no_baseline.is_some() {
            briefing.changes.clear();
            briefing.unreadable = None;
        }
        briefing
    }

    /// The last episode whose acceptance this check need not be told of.
    pub fn followed_episode(&self) -> u32 {
        if self.check.about.no_baseline.is_some() {
            u32::MAX
        } else {
            self.record.bookmark.episode
        }
    }

    /// Takes on the state that an evaluation left, and saves it with the side records.
    pub fn save_into(
        &mut self,
        evaluation: &mut Evaluation,
        incidents: &IncidentIndex,
        batch: &mut Batch,
    ) {
        let before = self.record.bookmark.clone();
        // A check with nothing to go on has had nothing to apply an acceptance to.
        let outcome = (evaluation.outcome.as_ref())
            .filter(|_| evaluation.rebased.is_ok() && self.check.about.no_baseline.is_none());
        if let Some((incidents, outcome)) = incidents.checks.get(&self.key).zip(outcome) {
            if let Some(digest) = self.briefing.rebuild.take() {
                // The bookmark stays, or earlier acceptances would be made again on the new baseline.
                self.record.state = None;
                self.record.bookmark.rebuilt_from = Some(digest);
            }
            self.record.bookmark.advance(incidents, outcome);
        }
        if evaluation.state.is_some() || self.record.bookmark != before {
            self.record.state = evaluation.state.take().or(self.record.state.take());
            let json = serde_json::to_string(&self.record).expect("records have only string keys");
            batch.put_json(self.check.state_kind, self.home.as_str(), Some(json));
        }
        for ((kind, id), json) in evaluation.output.records() {
            batch.put_json(*kind, id, json);
        }
    }
}

fn take_first<'a, R>(
    mut urns: impl Iterator<Item = &'a Urn>,
    records: &mut HashMap<String, R>,
) -> Option<(&'a Urn, R)> {
    urns.find_map(|urn| Some((urn, records.remove(urn.as_str())?)))
}
