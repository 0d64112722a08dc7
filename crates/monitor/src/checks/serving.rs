//! What the checks of a model's log share: its newest window, the versions that serve in it, and
//! verdicts that are kept until the log changes.

use std::{collections::BTreeMap, sync::Arc};

use dataforge_adapters::{Sample, TimeRange};
use dataforge_domain::{
    Urn,
    text::{self, code},
    time::{self, HOUR},
};
use dataforge_performance::{Roles, Unusable, Version};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Finding, NextLoad, Outcome, UnknownKind,
    plugin::{BaselineChange, Context, Halt, RowQuery, Side, SideRecord, Subject},
};

/// Fewer rows in a window say nothing of a version.
pub const FEWEST_ROWS: usize = 30;
/// Of a model that stands for all its versions, the busiest are judged and the latest remembered.
const VERSIONS_JUDGED: usize = 4;
const VERSIONS_KEPT: usize = 8;

pub struct ServingLog<'a> {
    pub context: &'a Context<'a>,
    pub roles: Roles,
    /// The newest complete window. Without a time column, the log is judged whole.
    pub window: Option<TimeRange>,
    pub length: SignedDuration,
    fingerprint: Option<&'a str>,
}

/// What a check made of one version, or of all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict<E> {
    Healthy(String),
    Failing {
        evidence: E,
        since: Timestamp,
    },
    /// With a reason and a remedy, as is the next.
    NotYet(String, String),
    Unmet(String, String),
    Idle,
}

/// What a check keeps of each version, by its name. Without a `version_column` the name is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Versions<S> {
    /// Each with the end of the last window in which it served.
    states: BTreeMap<String, (Timestamp, S)>,
    /// The catalog's version of the model, and whether the log held it when it was searched.
    searched: Option<(String, bool)>,
}

/// What people have said of a fault: that it is the new normal, or that it stands.
pub struct Decision<E> {
    pub is_accepted: bool,
    pub since: Timestamp,
    pub evidence: Option<E>,
}

/// The stamp of the rows in which the performance check found a model unhurt, if it did.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Unhurt(Option<String>);

impl SideRecord for Unhurt {
    const KIND: &'static str = "unhurt";
}

impl<E: Clone> Decision<E> {
    /// `standing` is the check's last verdict. `None` if the change is about no fault.
    pub fn of(change: BaselineChange<E>, standing: Option<&Verdict<E>>) -> Option<Self> {
        let is_accepted = !matches!(change, BaselineChange::Restore(_));
        let (since, evidence) = match (change, standing) {
            (BaselineChange::Accept(fault) | BaselineChange::Restore(fault), _) => {
                (fault.since, fault.evidence)
            }
            (BaselineChange::AcceptPresent(_), Some(Verdict::Failing { evidence, since })) => {
                (*since, Some(evidence.clone()))
            }
            _ => return None,
        };
        Some(Self {
            is_accepted,
            since,
            evidence,
        })
    }
}

impl<'a> ServingLog<'a> {
    /// `None` for a model that no rule gives a `prediction`.
    pub fn open(context: &'a Context<'a>) -> Result<Option<Self>, Halt> {
        let subject = context.subject;
        let config = &subject.config;
        // The rules that match an unreadable entity are not known.
        if config.model.prediction.is_none() || subject.asset.unreadable().is_some() {
            return Ok(None);
        }
        if subject.source.is_none() {
            let remedy = "give its log as `source` in a [[model]] rule";
            let reason = UnknownKind::Unmet.because("it has a `prediction` but no log", remedy);
            return Err(reason.into());
        }
        let length = config.window_length();
        let window = context.arrivals()?.map(|arrivals| {
            arrivals.window(length, context.now).ok_or_else(|| {
                let length = time::duration(length);
                UnknownKind::NotYet.because(
                    format!("its log has no complete window of {length} yet"),
                    "wait for more rows, or check its `time_column`",
                )
            })
        });
        Ok(Some(Self {
            context,
            roles: config.model.roles(subject.time_column()),
            window: window.transpose()?,
            length,
            fingerprint: context.source_version()?,
        }))
    }

    /// The time of the rows that are judged. Rows without times count as those of this moment.
    pub fn period(&self) -> TimeRange {
        let now = self.context.now;
        self.window.unwrap_or(TimeRange {
            start: now,
            end: now,
        })
    }

    /// Changes when a verdict may have. `labels` is `None` if only reading can tell; a source like
    /// that is read again each hour.
    pub fn stamp(&self, rule: &str, labels: Option<&str>) -> String {
        let data = self.fingerprint.zip(labels);
        let hour = (data.is_none()).then(|| self.context.now.as_second() / HOUR.as_secs());
        let version = catalog_version(self.context.subject);
        // Another release may judge the same rows differently.
        let release = env!("CARGO_PKG_VERSION");
        let parts = (data, hour, self.window, rule, version, release);
        text::digest(&format!("{parts:?}"), 24)
    }

    /// Tells the later checks, and the pass, whether the model is unhurt in the newest window.
    pub fn note_unhurt(&self, is_unhurt: bool) -> Result<(), Halt> {
        let context = self.context;
        if is_unhurt {
            context.note_unhurt();
        }
        let word = Unhurt(is_unhurt.then(|| self.stamp("", Some(""))));
        if context.load::<Unhurt>(context.home())?.as_deref() != Some(&word) {
            context.save(context.home(), word);
        }
        Ok(())
    }

    pub fn is_unhurt(&self) -> Result<bool, Halt> {
        self.context.after("performance")?;
        let word = self.context.load::<Unhurt>(self.context.home())?;
        Ok(word.is_some_and(|word| word.0 == Some(self.stamp("", Some("")))))
    }

    /// A sample of the predictions, with their times and versions.
    pub fn scores(&self, range: Option<TimeRange>) -> Result<Arc<Sample>, Halt> {
        let version = &self.context.subject.config.model.version_column;
        let columns = self.roles.predictions.iter().chain(version);
        self.context.rows(RowQuery {
            side: Side::Source,
            range,
            columns: Some(columns.cloned().collect()),
        })
    }

    /// A version's name, if the catalog's model stands for several and so does not tell it.
    pub fn name_in_evidence(&self, version: Option<&Version>) -> Option<String> {
        let version = version.filter(|_| catalog_version(self.context.subject).is_none());
        version.map(|version| text::shorten(&text::one_line(&version.name), 60))
    }

    /// The log's next window may still hold rows from before its cause was repaired.
    pub fn outcome<E>(
        &self,
        verdict: Verdict<E>,
        finding: impl FnOnce(E, Timestamp) -> Finding,
    ) -> Outcome {
        match verdict {
            Verdict::Healthy(note) => Outcome::healthy(note),
            Verdict::NotYet(reason, remedy) => Outcome::not_yet(reason, remedy),
            Verdict::Unmet(reason, remedy) => Outcome::unknown(reason, remedy).required(),
            Verdict::Idle => {
                self.context.note_idle();
                Outcome::exempt("this version has stopped serving")
            }
            Verdict::Failing { evidence, since } => {
                let length = self.length;
                let next_load = NextLoad {
                    due_after: Arc::new(move |repaired| repaired + length),
                    observed: self.period().end,
                };
                Finding {
                    next_load: Some(next_load),
                    ..finding(evidence, since)
                }
                .into()
            }
        }
    }
}

impl<S: Default> Versions<S> {
    pub fn states(&self) -> impl Iterator<Item = &S> {
        self.states.values().map(|(_, state)| state)
    }

    /// The state of the version that some evidence names, or else of the model's own.
    pub fn named(&mut self, subject: &Subject, name: Option<&str>) -> &mut S {
        let own = (subject.config.model.version_column.as_ref()).and(catalog_version(subject));
        let name = name.or(own).unwrap_or_default();
        &mut self.states.entry(name.to_owned()).or_default().1
    }

    /// Forgets the versions that stopped longest ago, and returns their states.
    pub fn prune(&mut self) -> Vec<S> {
        let mut ages: Vec<_> = (self.states.iter())
            .map(|(name, (served, _))| (*served, name.clone()))
            .collect();
        ages.sort_unstable();
        ages.truncate(ages.len().saturating_sub(VERSIONS_KEPT));
        let removed = ages.iter().filter_map(|(_, name)| self.states.remove(name));
        removed.map(|(_, state)| state).collect()
    }

    /// Judges each version that serves, the busiest first, and gives the verdict that matters
    /// most. `reported` is the version that an unresolved fault names.
    pub fn judge<E>(
        &mut self,
        log: &ServingLog,
        reported: Option<&str>,
        mut judge: impl FnMut(Option<&Version>, &mut S) -> Result<Verdict<E>, Halt>,
    ) -> Result<Verdict<E>, Halt> {
        let serving = match self.serving(log)? {
            Ok(serving) => serving,
            Err(verdict) => return Ok(verdict),
        };
        let mut verdicts = Vec::new();
        for version in &serving {
            let name = log.name_in_evidence(version.as_ref());
            let own = version.as_ref().map(|version| version.name.clone());
            let key = name.clone().or(own).unwrap_or_default();
            let (served, state) = self.states.entry(key).or_default();
            *served = log.period().end;
            let verdict = judge(version.as_ref(), state)?;
            let is_reported = name.is_some() && name.as_deref() == reported;
            let rank = match (&verdict, is_reported) {
                (Verdict::Failing { .. }, true) => 0,
                (Verdict::Failing { .. }, false) => 1,
                (Verdict::Unmet(..), _) | (Verdict::NotYet(..), true) => 2,
                (Verdict::Healthy(_), _) => 3,
                // A new version that has yet to gather history holds no other back.
                (Verdict::NotYet(..) | Verdict::Idle, _) => 4,
            };
            verdicts.push((rank, verdict));
        }
        let first = verdicts.into_iter().min_by_key(|(rank, _)| *rank);
        Ok(first.map_or_else(too_few_rows, |(_, verdict)| verdict))
    }

    /// The versions to judge, or else the verdict on a model that has none.
    fn serving<E>(
        &mut self,
        log: &ServingLog,
    ) -> Result<Result<Vec<Option<Version>>, Verdict<E>>, Halt> {
        let subject = log.context.subject;
        let Some(column) = &subject.config.model.version_column else {
            return Ok(Ok(vec![None]));
        };
        let sample = log.scores(log.window)?;
        let Some(name) = catalog_version(subject) else {
            let found = Version::all_in(&sample, column).map_err(unusable)?;
            if found.is_empty() {
                return Err(unusable(Unusable::AllNull(column.clone())));
            }
            let busy = found.into_iter().filter(|(_, rows)| *rows >= FEWEST_ROWS);
            let busiest = busy.take(VERSIONS_JUDGED);
            return Ok(Ok(busiest.map(|(version, _)| Some(version)).collect()));
        };
        let version = Version::new(column, name, &[&subject.urn().name()]);
        let is_in = |sample: &Sample| -> Result<bool, Halt> {
            Ok(version.rows_in(sample).map_err(unusable)?.rows > 0)
        };
        if is_in(&sample)? {
            return Ok(Ok(vec![Some(version)]));
        }
        if self
            .searched
            .as_ref()
            .is_none_or(|(known, _)| known != name)
        {
            let all = log.window.map(|window| TimeRange {
                start: Timestamp::UNIX_EPOCH,
                end: window.end,
            });
            self.searched = Some((name.to_owned(), is_in(&*log.scores(all)?)?));
        }
        let has_served = self.states.contains_key(name) || matches!(self.searched, Some((_, true)));
        Ok(Err(match has_served {
            true => Verdict::Idle,
            false => Verdict::Unmet(
                format!("no row of its log has its version in {}", code(column)),
                "log the catalog's name for each version, or leave out those that do not serve \
                 with `alias` or `stage` in [watch]"
                    .to_owned(),
            ),
        }))
    }
}

fn catalog_version<'a>(subject: &Subject<'a>) -> Option<&'a str> {
    let mut snapshots = subject.asset.snapshots();
    snapshots.find_map(|(_, snapshot)| Some(snapshot.version.as_ref()?.name.as_str()))
}

pub fn too_few_rows<E>() -> Verdict<E> {
    Verdict::NotYet(
        format!("the newest window of its log has under {FEWEST_ROWS} rows"),
        "wait for more rows, or lengthen its `window`".to_owned(),
    )
}

pub fn unusable(cause: Unusable) -> Halt {
    let remedy = "check `prediction`, `label` and `version_column` in its [[model]] rule";
    let reason = format!("its log cannot be used: {cause}");
    UnknownKind::Unmet.because(reason, remedy).into()
}

/// The model, or one of its versions. `quote` sets off a name.
pub fn model_name(model: &Urn, version: Option<&str>, quote: fn(&str) -> String) -> String {
    match version {
        Some(version) => format!("{} (version {})", quote(&model.name()), quote(version)),
        None => quote(&model.name()),
    }
}

/// ` from … to …`, for rows that have times.
pub fn from_to(window: Option<TimeRange>) -> String {
    let words = |TimeRange { start, end }| {
        format!(" from {} to {}", time::instant(start), time::instant(end))
    };
    window.map(words).unwrap_or_default()
}

/// The settings that decide the verdict of a check of the log.
pub fn rule(subject: &Subject) -> serde_json::Value {
    let config = &subject.config;
    serde_json::json!([
        subject.source.as_ref().map(|names| &names.source),
        subject.time_column(),
        config.window.map(|window| window.as_secs()),
        config.model.prediction,
        config.model.version_column,
    ])
}
