//! Answers a check's questions about a model's log: it joins the labels, learns a reference,
//! measures and estimates.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context as _, Result};
use dataforge_adapters::{Error, NO_TIME, Request, Sample, Sampling, Source, TimeRange};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use crate::{
    app::performance::{Counting, Input, has_values, join_sample},
    config::Rule,
    domain::{Urn, text, time::Day},
    monitor::plugin::{
        Fingerprints, LabelledDay, ModelAnswer, ModelConfig, ModelRead, ModelRows, Reference, Side,
    },
    performance::{self, Days, Estimate, Known, Learned, Roles, Step, Target, Unusable, Version},
};

#[derive(Clone)]
pub struct ModelLogReader {
    log: Source,
    /// Only one that a rule names. A model's scores on its own training data are no yardstick.
    reference: Option<Source>,
    labels: Option<Source>,
    config: ModelConfig,
    roles: Roles,
}

impl ModelLogReader {
    pub fn new(log: Source, model: &Urn, rule: &Rule, base: &Path) -> Result<Self, Error> {
        let [reference, labels] = [&rule.reference, &rule.label_source].map(|spec| {
            spec.as_ref()
                .map(|spec| spec.resolve(model, base))
                .transpose()
        });
        let config = rule.checks.model.clone();
        Ok(Self {
            log,
            reference: reference?,
            labels: labels?,
            roles: config.roles(rule.checks.time_column.as_deref()),
            config,
        })
    }

    pub async fn read(self, read: ModelRead) -> Result<ModelAnswer, Error> {
        self.answer(read).await.map_err(|error| {
            error
                .downcast()
                .unwrap_or_else(|error: anyhow::Error| Error::Invalid {
                    name: self.log.to_string(),
                    cause: format!("{error:#}"),
                })
        })
    }

    async fn answer(&self, read: ModelRead) -> Result<ModelAnswer> {
        Ok(match read {
            ModelRead::Fingerprints => ModelAnswer::Fingerprints(self.fingerprints().await),
            ModelRead::LabelledDays(rows) => {
                ModelAnswer::LabelledDays(usable(self.labelled_days(rows).await)?)
            }
            ModelRead::Learn(side, rows) => {
                ModelAnswer::Learned(usable(self.learn(side, rows).await)?)
            }
            ModelRead::Measure(rows, target, segments) => {
                ModelAnswer::Measured(self.measure(rows, &target, &segments).await?)
            }
            ModelRead::Estimate(rows, reference, broken) => {
                ModelAnswer::Estimated(usable(self.estimate(rows, reference, broken).await)?)
            }
        })
    }

    async fn fingerprints(&self) -> Fingerprints {
        let mut fingerprints = Fingerprints {
            reference: None,
            labels: Some(String::new()),
        };
        if let Some(source) = &self.reference {
            fingerprints.reference = Some(format!("{source} {:?}", source.version().await));
        }
        if let Some(source) = &self.labels {
            fingerprints.labels = source
                .version()
                .await
                .map(|version| format!("{source} {version}"));
        }
        fingerprints
    }

    fn is_regression(&self) -> bool {
        self.config.regression == Some(true)
    }

    fn request(&self, range: Option<TimeRange>) -> Request {
        Request {
            time_column: self.roles.time.clone(),
            range,
            ..Request::default()
        }
    }

    /// The labels that are kept apart from the log, and the column that joins them.
    fn labels(&self) -> Result<Option<(Input, &str)>, Error> {
        let key = self
            .config
            .label
            .as_ref()
            .and_then(|label| label.key.as_deref());
        let labels = self.labels.as_ref().zip(key);
        labels
            .map(|(source, key)| Ok((Input::open(source)?, key)))
            .transpose()
    }

    /// A sample of the log. `columns` are those besides the predictions, the key and the version.
    async fn sample(&self, rows: &ModelRows, mut columns: Vec<String>) -> Result<Sample> {
        columns.extend(
            self.roles
                .predictions
                .iter()
                .chain(&self.roles.ignored)
                .cloned(),
        );
        let sampling = Sampling {
            columns: Some(columns),
            ..Sampling::default()
        };
        let sample = self.log.rows(&self.request(rows.range), &sampling).await?;
        of_version(sample, rows.version.as_ref())
    }

    async fn labelled_days(&self, rows: ModelRows) -> Result<Vec<LabelledDay>> {
        let mut sample = self.sample(&rows, vec![self.roles.label.clone()]).await?;
        if sample.rows == 0 {
            return Ok(Vec::new());
        }
        if let Some((labels, key)) = self.labels()? {
            let log = Input::open(&self.log)?;
            join_sample(
                &mut sample,
                &log,
                (&labels, key),
                &self.roles,
                self.is_regression(),
            )
            .await?;
        }
        let weight = sample.drawn_from as f64 / sample.rows as f64;
        let times = self.roles.times(&sample).unwrap_or_default();
        let mut days = BTreeMap::new();
        for (&time, label) in times.iter().zip(self.roles.labels(&sample)?) {
            let Some(time) = Timestamp::from_microsecond(time)
                .ok()
                .filter(|_| time != NO_TIME)
            else {
                continue;
            };
            let day = Day::of(time);
            let counts = days.entry(day).or_insert(LabelledDay {
                day,
                rows: 0.0,
                labelled: 0.0,
            });
            counts.rows += weight;
            counts.labelled += if label.is_nan() { 0.0 } else { weight };
        }
        Ok(days
            .into_values()
            .filter(|day| day.labelled > 0.0)
            .collect())
    }

    async fn learn(&self, side: Side, rows: ModelRows) -> Result<Arc<Reference>> {
        let source = (self.reference.as_ref()).filter(|_| side == Side::Reference);
        let input = Input::open(source.unwrap_or(&self.log))?;
        let sample = match input
            .rows(&self.request(rows.range), &Sampling::default())
            .await
        {
            // A reference need not have the time column of the log that is held against it.
            Err(Error::NoTimeColumn { .. }) if side == Side::Reference => {
                input
                    .rows(&Request::default(), &Sampling::default())
                    .await?
            }
            sample => sample?,
        };
        let version =
            (rows.version.as_ref()).filter(|version| sample.column(&version.column).is_some());
        let mut sample = of_version(sample, version)?;
        self.roles.scores(&sample)?;
        let labels = self.labels()?;
        let has_own_labels = side == Side::Reference && has_values(&sample, &self.roles.label);
        let labels = (labels.as_ref())
            .filter(|(_, key)| !has_own_labels && sample.column(key).is_some())
            .map(|(input, key)| (input, *key));
        if let Some(labels) = labels {
            join_sample(
                &mut sample,
                &input,
                labels,
                &self.roles,
                self.is_regression(),
            )
            .await?;
        }
        let classes = self.config.classes.as_deref().unwrap_or_default();
        let target = Target::of(&sample, &self.roles, classes, self.is_regression())?;
        let counting = self.counting(&target, None, rows.range, version);
        let measured = counting.count_days(&input, labels).await?.overall.measure();

        let (roles, is_of_version) = (self.roles.clone(), version.is_some());
        let learn = move || {
            let mut learned = match Learned::new(&sample, &roles, &target) {
                Err(Unusable::TooFewRows { .. }) => None,
                learned => Some(learned?),
            };
            if let Some(learned) = &mut learned {
                learned.reference = measured.metrics.clone();
            }
            let id = text::digest(&serde_json::to_string(&(&target, &measured))?, 24);
            Ok(Arc::new(Reference {
                id,
                target,
                measured,
                learned,
                is_of_version,
            }))
        };
        spawn_blocking(learn).await.context("learning stopped")?
    }

    async fn measure(
        &self,
        rows: ModelRows,
        target: &Target,
        segments: &[String],
    ) -> Result<Option<Arc<Days>>> {
        let (log, labels) = (Input::open(&self.log)?, self.labels()?);
        let labels = labels.as_ref().map(|(input, key)| (input, *key));
        let counting = self.counting(
            target,
            rows.range.and(Some(Step::Day)),
            rows.range,
            rows.version.as_ref(),
        );
        let counting = Counting {
            segments,
            ..counting
        };
        match counting.count_days(&log, labels).await {
            Ok(days) => Ok(Some(Arc::new(days))),
            // No label has come yet, or only the reference is ever labelled.
            Err(error) => match error.downcast_ref() {
                Some(Error::NoFiles { .. }) if labels.is_some() => Ok(None),
                Some(Error::NoColumn { column, .. })
                    if labels.is_none() && *column == self.roles.label =>
                {
                    Ok(None)
                }
                _ => Err(error),
            },
        }
    }

    fn counting<'a>(
        &'a self,
        target: &'a Target,
        step: Option<Step>,
        range: Option<TimeRange>,
        version: Option<&'a Version>,
    ) -> Counting<'a> {
        Counting {
            roles: &self.roles,
            target,
            step,
            segments: &[],
            range,
            version,
        }
    }

    async fn estimate(
        &self,
        rows: ModelRows,
        reference: Arc<Reference>,
        broken: Option<String>,
    ) -> Result<Arc<Estimate>> {
        let features = learned(&reference)?.features().map(str::to_owned).collect();
        let sample = self.sample(&rows, features).await?;
        let estimate = move || {
            let known = broken.as_deref().map(|column| (column, Known::Broken));
            let context = performance::Context {
                known: known.as_slice(),
                is_repeated: true,
            };
            Ok(Arc::new(learned(&reference)?.estimate(&sample, context)?))
        };
        spawn_blocking(estimate)
            .await
            .context("estimating stopped")?
    }
}

fn learned(reference: &Reference) -> Result<&Learned, Unusable> {
    reference.learned.as_ref().ok_or(Unusable::SmallReference)
}

fn of_version(sample: Sample, version: Option<&Version>) -> Result<Sample> {
    match version {
        Some(version) => Ok(version.rows_in(&sample)?),
        None => Ok(sample),
    }
}

/// Tells rows that were read and are of no use from a read that failed.
fn usable<T>(result: Result<T>) -> Result<Result<T, Unusable>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}
