//! Reads a subject's source for its checks. Each read is a task of its own, under the source's own
//! deadline, so a slow one holds up nothing else.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use dataforge_adapters::{Error, Profile, Request, Sample, Sampling, Source, TableLog, Timeline};
use futures::{
    FutureExt,
    future::{RemoteHandle, Shared},
};
use jiff::Timestamp;

use super::model_log::ModelLog;
use crate::{
    app::{
        App,
        dependencies::{self, Dependency},
    },
    config::{Rule, Settings},
    domain::{Asset, Kind, Urn, text},
    monitor::{
        observed::Arrivals,
        plugin::{ModelAnswer, Observations, Read, Side, SourceNames},
    },
};

/// Where a subject's rows are, and the reads of them that have been started.
pub struct Sources {
    source: Table,
    reference: Option<Table>,
    model_log: Box<ModelLog>,
    started: Vec<(Read, PendingRead)>,
}

#[derive(Clone)]
struct Table {
    source: Source,
    time_column: Option<String>,
}

/// Dropping the last copy stops the read.
pub type PendingRead = Shared<RemoteHandle<Result<Answer, Arc<Error>>>>;

#[derive(Clone)]
pub enum Answer {
    /// The source's version, and its timeline unless the known one still holds.
    Survey(Option<String>, Option<Arc<Timeline>>),
    /// The version and the log of a table that has one, and no time column.
    Log(Option<String>, TableLog),
    Counts(Arc<Profile>),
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
            source.map(|source| Table {
                source,
                time_column: own_column.or(time_column.clone()),
            })
        });
        Some(source.and_then(|source| {
            let model_log = Box::new(ModelLog::new(source.clone(), asset.urn(), rule, base)?);
            let source = Table {
                source,
                time_column: time_column.clone(),
            };
            Ok(Self {
                source,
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
            Read::Counts(counts) => counts.side,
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
        let known = seen
            .kept
            .arrivals
            .as_ref()
            .filter(|(_, arrivals)| arrivals.outdated_at.is_none_or(|at| now < at));
        let known = known.and_then(|(stamp, _)| stamp.clone());
        let work = match read {
            Read::Model(read) => (self.model_log.clone().read((**read).clone()))
                .map(|answer| Ok(Answer::Model(Arc::new(answer?))))
                .boxed(),
            _ => self.table(read).clone().read(read.clone(), known).boxed(),
        };
        let (task, handle) = work.map(|answer| answer.map_err(Arc::new)).remote_handle();
        tokio::spawn(task);
        let pending = handle.shared();
        self.started.push((read.clone(), pending.clone()));
        pending
    }

    /// Adds the result of a read to what has been seen.
    pub fn deliver(
        &self,
        app: &App,
        read: Read,
        answer: Result<Answer, Arc<Error>>,
        seen: &mut Observations,
        now: Timestamp,
    ) {
        let table = self.table(&read);
        // A model's read may be of its labels, which says nothing of the log's kind of source.
        let was_untouched =
            matches!(answer, Ok(Answer::Survey(_, None))) || matches!(read, Read::Model(_));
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
                if counts.side == Side::Source && counts.range.is_none() {
                    seen.kept.counted.totals.note_present(now, profile.rows);
                    seen.kept.counted.version =
                        seen.survey.clone().and_then(|version| version.ok()?);
                    seen.is_counted = true;
                }
                seen.counts.push((counts, Ok(profile)));
            }
            (Read::Counts(counts), Err(reason)) => seen.counts.push((counts, Err(reason))),
            (Read::Rows(query), Ok(Answer::Rows(sample))) => seen.rows.push((query, Ok(sample))),
            (Read::Rows(query), Err(reason)) => seen.rows.push((query, Err(reason))),
            (Read::Model(read), Ok(Answer::Model(answer))) => seen.model.push((*read, Ok(answer))),
            (Read::Model(read), Err(reason)) => seen.model.push((*read, Err(reason))),
            (_, Ok(Answer::Survey(version, timeline))) => {
                table.note_survey(version, timeline, seen, now)
            }
            (_, Ok(Answer::Log(version, log))) => {
                table.note_survey(version, None, seen, now);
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

impl Table {
    /// Changes when its timeline may have. `None` if only reading can tell.
    fn stamp(&self, version: Option<&str>) -> Option<String> {
        Some(text::digest(
            &format!(
                "{} {} {}",
                version?,
                self.source,
                self.time_column.as_ref()?
            ),
            24,
        ))
    }

    async fn read(self, read: Read, known_stamp: Option<String>) -> Result<Answer, Error> {
        let Self {
            source,
            time_column,
        } = &self;
        match read {
            Read::Counts(counts) => {
                let time_column = time_column.clone().filter(|_| counts.is_timed);
                let request = Request {
                    time_column,
                    range: counts.range,
                    against: counts.against,
                };
                let profile = match source.profile(&request).await {
                    // Training data need not have the time column of the log that is held against it.
                    Err(Error::NoTimeColumn { .. }) if counts.side == Side::Reference => {
                        source
                            .profile(&Request {
                                time_column: None,
                                ..request
                            })
                            .await
                    }
                    counted => counted,
                };
                Ok(Answer::Counts(Arc::new(profile?)))
            }
            Read::Rows(query) => {
                let time_column = time_column.clone().filter(|_| query.range.is_some());
                let request = Request {
                    time_column,
                    range: query.range,
                    against: None,
                };
                let sampling = Sampling {
                    columns: query.columns,
                    ..Sampling::default()
                };
                Ok(Answer::Rows(Arc::new(
                    source.rows(&request, &sampling).await?,
                )))
            }
            _ => {
                let version = source.version().await;
                if time_column.is_none()
                    && let Some(log) = source.log().await?
                {
                    return Ok(Answer::Log(version, log));
                }
                let is_known =
                    known_stamp.is_some() && known_stamp == self.stamp(version.as_deref());
                let timeline = match time_column.as_ref().filter(|_| !is_known) {
                    Some(column) => Some(Arc::new(source.timeline(column).await?)),
                    None => None,
                };
                Ok(Answer::Survey(version, timeline))
            }
        }
    }

    fn note_survey(
        &self,
        version: Option<String>,
        timeline: Option<Arc<Timeline>>,
        seen: &mut Observations,
        now: Timestamp,
    ) {
        let kept = &mut seen.kept;
        if let Some(timeline) = timeline {
            kept.arrivals = Some((
                self.stamp(version.as_deref()),
                Arrivals::new(&timeline, now),
            ));
        } else if self.time_column.is_none() {
            kept.arrivals = None;
            seen.is_counted = version.is_some() && version == kept.counted.version;
            if let Some((_, rows)) = kept.counted.totals.last().filter(|_| seen.is_counted) {
                kept.counted.totals.note_present(now, rows);
            }
        }
        seen.survey = Some(Ok(version));
    }
}
