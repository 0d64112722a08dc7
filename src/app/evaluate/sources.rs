//! Reads a subject's source for its checks. Each read is a task of its own, under the source's own
//! deadline, so a slow one holds up nothing else.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use dataforge_adapters::{Error, FileTimes, Profile, Request, Sample, Sampling, Source, TableLog};
use futures::{
    FutureExt,
    future::{RemoteHandle, Shared},
};
use jiff::Timestamp;

use super::model_log::ModelLogReader;
use super::replay_cache::Frozen;
use super::survey::{Stamped, Surveyed, Surveyor};
use crate::{
    app::{
        App,
        dependencies::{self, Dependency},
    },
    config::{Rule, Settings},
    domain::{Asset, Kind, Urn},
    monitor::plugin::{Counts, ModelAnswer, Observations, Read, Sampled, Side, SourceNames},
    store::Batch,
};

/// Where a subject's rows are, and the reads of them that have been started.
pub struct Sources {
    source: Table,
    reference: Option<Table>,
    model_log: Box<ModelLogReader>,
    started: Vec<(Read, PendingRead)>,
    /// The times of its files as the state holds them, once they have been loaded.
    stored_files: Option<Option<Arc<FileTimes>>>,
}

#[derive(Clone)]
struct Table {
    source: Source,
    time_column: Option<String>,
    files: Option<Arc<FileTimes>>,
    frozen: Option<Frozen>,
}

/// Dropping the last copy stops the read.
pub type PendingRead = Shared<RemoteHandle<Result<Answer, Arc<Error>>>>;

#[derive(Clone)]
pub enum Answer {
    Survey(Box<Surveyed>),
    /// The version and the log of a table that has one, and no time column.
    Log(Option<String>, TableLog),
    Counts(Arc<Profile>),
    Sampled(Arc<Sampled>),
    Rows(Arc<Sample>),
    Model(Arc<ModelAnswer>),
}

/// The reads that a pass of `watch` could not wait for, by subject. The next pass takes them up.
#[derive(Default)]
pub struct SlowReads(Mutex<HashMap<Urn, Vec<(Read, PendingRead)>>>);

impl Sources {
    /// `None` when no rule gives it a source. A model without a `reference` has its sole training
    /// dataset's source as one.
    pub fn of(settings: &Settings, asset: Asset, rule: &Rule) -> Option<Result<Self, Error>> {
        let base = &settings.base_dir;
        let time_column = &rule.checks.time_column;
        let source = rule.source.as_ref()?.resolve(asset.urn(), base);
        let reference = match (&rule.reference, asset.urn().kind()) {
            (Some(spec), _) => Some((spec.resolve(asset.urn(), base), None)),
            (None, Kind::Model) => {
                <[Asset; 1]>::try_from(asset.training_data())
                    .ok()
                    .and_then(|[training]| {
                        let rule = settings.rules.of(training);
                        Some((
                            rule.source?.resolve(training.urn(), base),
                            rule.checks.time_column,
                        ))
                    })
            }
            (None, _) => None,
        };
        let reference = reference.map(|(source, own_column)| {
            source.map(|source| Table::new(source, own_column.or(time_column.clone())))
        });
        Some(source.and_then(|source| {
            let model_log = Box::new(ModelLogReader::new(
                source.clone(),
                asset.urn(),
                rule,
                base,
            )?);
            Ok(Self {
                source: Table::new(source, time_column.clone()),
                stored_files: None,
                reference: reference.transpose()?,
                model_log,
                started: Vec::new(),
            })
        }))
    }

    pub fn names(&self) -> SourceNames {
        SourceNames {
            source: self.source.source.to_string(),
            reference: self
                .reference
                .as_ref()
                .map(|table| table.source.to_string()),
        }
    }

    /// Counting a local file keeps this machine's cores busy, where other reads mostly wait.
    pub fn is_local(&self) -> bool {
        self.source.source.kind() == "File"
    }

    /// Loads what earlier passes learned of its files, before the first read.
    pub async fn load_file_times(&mut self, app: &App, home: &str) -> anyhow::Result<()> {
        if self.stored_files.is_some() || self.source.time_column.is_none() {
            return Ok(());
        }
        if let Some(replay) = &app.replay {
            self.source.frozen = Some(replay.survey(home));
            return Ok(());
        }
        self.source.files = app.store.get(home).await?.map(Arc::new);
        self.stored_files = Some(self.source.files.clone());
        Ok(())
    }

    pub fn save_into(&self, home: &str, batch: &mut Batch) {
        if let Some((stored, files)) = self.stored_files.as_ref().zip(self.source.files.as_ref())
            && stored.as_ref() != Some(files)
        {
            batch.put(home, &**files);
        }
    }

    pub fn resume(&mut self, app: &App, subject: &Urn) {
        self.started = app
            .slow_reads
            .0
            .lock()
            .expect("no panic holds the lock")
            .remove(subject)
            .unwrap_or_default();
    }

    pub fn leave_running(self, app: &App, subject: &Urn) {
        app.slow_reads
            .0
            .lock()
            .expect("no panic holds the lock")
            .insert(subject.clone(), self.started);
    }

    fn table(&self, read: &Read) -> &Table {
        let side = match read {
            Read::Counts(counts) | Read::Sampled(counts, _) => counts.side,
            Read::Rows(query) => query.side,
            _ => Side::Source,
        };
        self.reference
            .as_ref()
            .filter(|_| side == Side::Reference)
            .unwrap_or(&self.source)
    }

    /// Starts a read, unless it has been started.
    pub fn start(&mut self, read: &Read, seen: &Observations, now: Timestamp) -> PendingRead {
        if let Some((_, pending)) = self.started.iter().find(|(started, _)| started == read) {
            return pending.clone();
        }
        let known = seen.kept.arrivals.clone();
        let work = match read {
            Read::Model(read) => (self.model_log.clone().read((**read).clone()))
                .map(|answer| Ok(Answer::Model(Arc::new(answer?))))
                .boxed(),
            _ => self
                .table(read)
                .clone()
                .read(read.clone(), known, now)
                .boxed(),
        };
        let (task, handle) = work.map(|answer| answer.map_err(Arc::new)).remote_handle();
        tokio::spawn(task);
        let pending = handle.shared();
        self.started.push((read.clone(), pending.clone()));
        pending
    }

    /// Adds the result of a read to what has been seen.
    pub fn deliver(
        &mut self,
        app: &App,
        read: Read,
        answer: Result<Answer, Arc<Error>>,
        seen: &mut Observations,
        now: Timestamp,
    ) {
        let table = self.table(&read);
        // A model's read may be of its labels, which says nothing of the log's kind of source.
        let was_untouched = matches!(&answer, Ok(Answer::Survey(found)) if found.arrivals.is_none())
            || matches!(read, Read::Model(_));
        if !was_untouched
            && !matches!(
                answer.as_ref().map_err(|error| &**error),
                Err(Error::NoTimeColumn { .. })
            )
        {
            dependencies::note(app, Dependency::Source(table.source.kind()), &answer);
        }
        match (read, answer.map_err(|error| error.to_string())) {
            (Read::Counts(counts), Ok(Answer::Counts(profile))) => {
                note_total(&counts, &profile, seen, now);
                seen.counts.push((counts, Ok(profile)));
            }
            (Read::Counts(counts), Err(reason)) => seen.counts.push((counts, Err(reason))),
            (Read::Sampled(counts, rows), Ok(Answer::Sampled(read))) => {
                note_total(&counts, &read.profile, seen, now);
                seen.sampled.push(((counts, rows), Ok(read)));
            }
            (Read::Sampled(counts, rows), Err(reason)) => {
                seen.sampled.push(((counts, rows), Err(reason)))
            }
            (Read::Rows(query), Ok(Answer::Rows(sample))) => seen.rows.push((query, Ok(sample))),
            (Read::Rows(query), Err(reason)) => seen.rows.push((query, Err(reason))),
            (Read::Model(read), Ok(Answer::Model(answer))) => seen.model.push((*read, Ok(answer))),
            (Read::Model(read), Err(reason)) => seen.model.push((*read, Err(reason))),
            (_, Ok(Answer::Survey(found))) => self.source.note_survey(*found, seen, now),
            (_, Ok(Answer::Log(version, log))) => {
                self.source
                    .note_survey(Surveyed::of_version(version), seen, now);
                seen.table_log = Some(log);
                if let Some(rows) = log.rows {
                    seen.kept.counted.totals.note_present(now, rows);
                    seen.is_counted = true;
                }
            }
            (_, other) => seen.survey = other.err().map(Err),
        }
    }
}

fn note_total(counts: &Counts, profile: &Profile, seen: &mut Observations, now: Timestamp) {
    if counts.side == Side::Source && counts.range.is_none() {
        seen.kept.counted.totals.note_present(now, profile.rows);
        seen.kept.counted.version = seen.survey.clone().and_then(|version| version.ok()?);
        seen.is_counted = true;
    }
}

impl Table {
    fn new(source: Source, time_column: Option<String>) -> Self {
        Self {
            source,
            time_column,
            files: None,
            frozen: None,
        }
    }

    async fn read(
        self,
        read: Read,
        known: Option<Stamped>,
        now: Timestamp,
    ) -> Result<Answer, Error> {
        let source = &self.source;
        match read {
            Read::Counts(counts) => {
                let profile =
                    self.count(
                        counts,
                        |request| async move { source.profile(&request).await },
                    );
                Ok(Answer::Counts(Arc::new(profile.await?)))
            }
            Read::Sampled(counts, limit) => {
                let sampling = &Sampling {
                    limit,
                    // Only a baseline's swing is ever asked for.
                    replaces_history: counts.against.is_some(),
                    ..Sampling::default()
                };
                let count =
                    |request| async move { source.profile_with_sample(&request, sampling).await };
                let (profile, sample) = self.count(counts, count).await?;
                let profile = Arc::new(profile);
                Ok(Answer::Sampled(Arc::new(Sampled { profile, sample })))
            }
            Read::Rows(query) => {
                let request = Request {
                    time_column: self.time_column.filter(|_| query.range.is_some()),
                    range: query.range,
                    against: None,
                    files: self.files,
                };
                let sampling = Sampling {
                    columns: query.columns,
                    ..Sampling::default()
                };
                Ok(Answer::Rows(Arc::new(
                    source.rows(&request, &sampling).await?,
                )))
            }
            _ => self.survey(known, now).await,
        }
    }

    async fn count<T, F: Future<Output = Result<T, Error>>>(
        &self,
        counts: Counts,
        count: impl Fn(Request) -> F,
    ) -> Result<T, Error> {
        let request = Request {
            time_column: self.time_column.clone().filter(|_| counts.is_timed),
            range: counts.range,
            against: counts.against,
            files: self.files.clone(),
        };
        match count(request.clone()).await {
            // Training data need not have the time column of the log that is held against it.
            Err(Error::NoTimeColumn { .. }) if counts.side == Side::Reference => {
                let untimed = Request {
                    time_column: None,
                    ..request
                };
                count(untimed).await
            }
            counted => counted,
        }
    }

    async fn survey(&self, known: Option<Stamped>, now: Timestamp) -> Result<Answer, Error> {
        let Some(time_column) = &self.time_column else {
            let version = self.source.version().await;
            return Ok(match self.source.log().await? {
                Some(log) => Answer::Log(version, log),
                None => Answer::Survey(Box::new(Surveyed::of_version(version))),
            });
        };
        let surveyor = Surveyor {
            source: &self.source,
            time_column,
            files: self.files.clone(),
            frozen: self.frozen.clone(),
            now,
        };
        Ok(Answer::Survey(Box::new(surveyor.survey(known).await?)))
    }

    fn note_survey(&mut self, found: Surveyed, seen: &mut Observations, now: Timestamp) {
        let kept = &mut seen.kept;
        self.files = found.files.or(self.files.take());
        if found.arrivals.is_some() {
            kept.arrivals = found.arrivals;
        } else if self.time_column.is_none() {
            kept.arrivals = None;
            seen.is_counted = found.version.is_some() && found.version == kept.counted.version;
            if let Some((_, rows)) = kept.counted.totals.last().filter(|_| seen.is_counted) {
                kept.counted.totals.note_present(now, rows);
            }
        }
        seen.survey = Some(Ok(found.version));
    }
}
