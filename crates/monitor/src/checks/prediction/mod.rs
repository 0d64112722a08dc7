//! Catches a model whose scores are stuck, null, rescaled or suddenly shifted.
//!
//! Each window is judged against the log's own earlier windows, so it needs no reference and no
//! labels. A failing window stays out of that history, and a lasting fault never becomes usual.

mod evidence;
mod summary;

use std::collections::BTreeMap;

use dataforge_adapters::{NO_TIME, Sample, TimeRange};
use dataforge_domain::{
    Kind, text,
    time::{DAY, Day},
};
use dataforge_performance::{Roles, Unusable, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::{
    evidence::{Change, Evidence},
    summary::{Scores, Summary},
};
use super::serving::{self, FEWEST_ROWS, ServingLog, Verdict, Versions, too_few_rows, unusable};
use crate::{
    Finding, Outcome,
    observed::Observed,
    plugin::{
        About, BaselineChange, Chart, Check, Context, Halt, ReportedFault, ScoreWindow, Subject,
    },
};

/// The history holds the first number of windows, or up to the second if that spans under 8 days.
const WINDOWS_KEPT: [i64; 2] = [56, 400];

pub struct Prediction;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The settings that the histories were gathered under.
    rule: String,
    versions: Versions<History>,
    /// With the stamp of the rows that it is about.
    last: Option<(String, Verdict<Evidence>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct History {
    /// Each sound window by its start, with a summary for each prediction column. It is `None`
    /// until it has been read from the log.
    windows: Option<BTreeMap<Timestamp, Vec<Summary>>>,
    /// When the fault that a person accepted began. Earlier windows no longer count.
    accepted_from: Option<Timestamp>,
    failing_since: Option<Timestamp>,
    /// The recent windows that failed, which are only drawn.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    failed: BTreeMap<Timestamp, Summary>,
}

impl Check for Prediction {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Model],
        ..About::DEFAULT
    };

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        let Some(log) = ServingLog::open(context)? else {
            return Ok(None);
        };
        let rule = text::digest(&Self::rule(context.subject), 12);
        if !state.rule.is_empty() && state.rule != rule {
            *state = State::default();
            if let Some(fault) = unresolved {
                Self::rebase(context, state, BaselineChange::Restore(fault.clone()))?;
            }
        }
        let is_unhurt = log.is_unhurt()?;
        let stamp = log.stamp(&format!("{rule} {is_unhurt}"), Some(""));
        let verdict = match &state.last {
            Some((known, verdict)) if *known == stamp => verdict.clone(),
            _ => {
                let reported = unresolved.and_then(|fault| fault.evidence.as_ref());
                // An incident whose evidence cannot be read may be of any change.
                let needs_history =
                    unresolved.is_some() && reported.is_none_or(Evidence::needs_history);
                let judge = |version: Option<&Version>, history: &mut History| {
                    history.judge(&log, version, is_unhurt, needs_history)
                };
                let version = reported.and_then(|evidence| evidence.version.as_deref());
                state.versions.judge(&log, version, judge)?
            }
        };
        state.versions.prune();
        state.rule = rule;
        state.last = Some((stamp, verdict.clone()));
        let finding =
            |evidence: Evidence, since| Finding::new(evidence.severity(), evidence, since);
        Ok(Some(log.outcome(verdict, finding)))
    }

    fn rebase(
        context: &Context,
        state: &mut State,
        change: BaselineChange<Evidence>,
    ) -> Result<Option<String>, Halt> {
        let standing = state.last.as_ref().map(|(_, verdict)| verdict);
        let change = match (change, standing) {
            // Its history is lost, so only the incident knows the fault.
            (BaselineChange::AcceptPresent(Some(fault)), Some(Verdict::Unmet(..))) => {
                BaselineChange::Accept(fault)
            }
            (change, _) => change,
        };
        let Some(decision) = serving::Decision::of(change, standing) else {
            return Ok(None);
        };
        let version = decision.evidence.and_then(|evidence| evidence.version);
        let history = state.versions.named(context.subject, version.as_deref());
        let since = Some(decision.since);
        if decision.is_accepted {
            *history = History {
                accepted_from: since,
                ..History::default()
            };
        } else if history.windows.is_none() || history.accepted_from >= since {
            *history = History {
                accepted_from: history.accepted_from.filter(|from| *from < decision.since),
                failing_since: since,
                ..History::default()
            };
        } else {
            return Ok(None);
        }
        state.last = None;
        Ok((decision.is_accepted).then(|| "its predictions as they are now".to_owned()))
    }

    fn has_baseline(state: &State) -> bool {
        (state.versions.states()).any(|history| history.windows.is_some())
    }

    fn rule(subject: &Subject) -> String {
        serving::rule(subject).to_string()
    }

    /// The first prediction column, of the version that served last.
    fn charts(state: &State, _: &Observed, _: Timestamp) -> Vec<Chart> {
        let versions = state.versions.states().map(History::score_windows);
        let latest = versions.max_by_key(|windows| windows.last().map(|window| window.start));
        Vec::from_iter(latest.map(Chart::Scores))
    }
}

impl History {
    fn score_windows(&self) -> Vec<ScoreWindow> {
        let sound = (self.windows.iter().flatten())
            .filter_map(|(start, columns)| Some((start, (columns.first()?, false))));
        let failed = (self.failed.iter()).map(|(start, summary)| (start, (summary, true)));
        let all: BTreeMap<_, _> = sound.chain(failed).collect();
        (all.into_iter())
            .filter_map(|(&start, (summary, is_failing))| {
                Some(ScoreWindow {
                    start,
                    percentiles: summary.spread()?,
                    is_failing,
                })
            })
            .collect()
    }

    /// The scores of a model that `is_unhurt` have only followed its rows, and may shift.
    /// `needs_history` says that the unresolved fault cannot be seen without earlier windows.
    fn judge(
        &mut self,
        log: &ServingLog,
        version: Option<&Version>,
        is_unhurt: bool,
        needs_history: bool,
    ) -> Result<Verdict<Evidence>, Halt> {
        let (_, columns) = read(log, log.window, version)?;
        if columns
            .first()
            .is_none_or(|scores| scores.len() < FEWEST_ROWS)
        {
            return Ok(too_few_rows());
        }
        // A log without times has one place in the history for each day.
        let today = Day::of(log.context.now).start();
        let start = log.window.map_or(today, |window| window.start);
        if self.windows.is_none() {
            self.windows = Some(self.earlier_windows(log, version)?);
        }
        let windows = self.windows.get_or_insert_default();
        let earlier = |(at, _): &(&Timestamp, _)| **at < start || log.window.is_none();
        let past: Vec<_> = windows
            .iter()
            .filter(earlier)
            .map(|(_, columns)| columns)
            .collect();
        let scores: Vec<_> = (columns.iter())
            .map(|scores| Scores::new(scores.iter().copied()))
            .collect();
        let changes = scores.iter().enumerate().filter_map(|(column, scores)| {
            let past: Vec<_> = past
                .iter()
                .filter_map(|columns| columns.get(column))
                .collect();
            Some((column, scores.change(&past, self.accepted_from.is_some())?))
        });
        let worst = changes.min_by_key(|(_, (change, _))| *change);
        let evidence = worst.map(|(column, (change, figures))| Evidence {
            version: log.name_in_evidence(version),
            window: log.window,
            column: log.roles.predictions[column].clone(),
            change,
            figures,
        });
        let is_harmless = |evidence: &Evidence| is_unhurt && evidence.change == Change::Shifted;
        let has_shifted = evidence.as_ref().is_some_and(is_harmless);
        if let Some(evidence) = evidence.filter(|_| !has_shifted) {
            // Late rows may have spoiled a window that looked sound.
            windows.retain(|at, _| *at < start || log.window.is_none());
            self.failed.insert(start, scores[0].summary.clone());
            while self.failed.len() as i64 > windows_kept(log) {
                self.failed.pop_first();
            }
            let since = *self.failing_since.get_or_insert(log.period().start);
            return Ok(Verdict::Failing { evidence, since });
        }
        if past.is_empty() && self.failing_since.is_some() && needs_history {
            return Ok(Verdict::Unmet(
                "the history that its open incident was raised against is lost".to_owned(),
                "run `dataforge accept` once its predictions are right".to_owned(),
            ));
        }
        let is_first = past.is_empty() && self.failing_since.is_none();
        self.failing_since = None;
        self.failed.remove(&start);
        windows.insert(
            start,
            scores.into_iter().map(|scores| scores.summary).collect(),
        );
        while windows.len() as i64 > windows_kept(log) {
            windows.pop_first();
        }
        Ok(match is_first {
            true => Verdict::NotYet(
                "its predictions have no earlier window to be compared with".to_owned(),
                "wait for the next window".to_owned(),
            ),
            false if has_shifted => Verdict::Healthy(
                "its predictions have shifted with its rows, at no cost".to_owned(),
            ),
            false => Verdict::Healthy("its predictions are as usual".to_owned()),
        })
    }

    /// The history that the log itself still holds, up to the start of any standing fault. Windows
    /// that fail against the rest of it are left out.
    fn earlier_windows(
        &self,
        log: &ServingLog,
        version: Option<&Version>,
    ) -> Result<BTreeMap<Timestamp, Vec<Summary>>, Halt> {
        let Some(window) = log.window else {
            return Ok(BTreeMap::new());
        };
        let end = self
            .failing_since
            .map_or(window.start, |since| since.min(window.start));
        let reach = log.length.saturating_mul(windows_kept(log) as i32);
        let start = end.checked_sub(reach).unwrap_or(Timestamp::MIN);
        // The accepted change may have come part-way through its first window.
        let start = self
            .accepted_from
            .map_or(start, |from| start.max(from + log.length));
        if start >= end {
            return Ok(BTreeMap::new());
        }
        let (times, columns) = read(log, Some(TimeRange { start, end }), version)?;
        let length = (log.length.as_micros() as i64).max(1);
        let mut members: BTreeMap<i32, Vec<usize>> = BTreeMap::new();
        for (row, time) in times
            .iter()
            .enumerate()
            .filter(|(_, time)| **time != NO_TIME)
        {
            let back = (end.as_microsecond() - 1 - time).div_euclid(length) + 1;
            members.entry(back as i32).or_default().push(row);
        }
        members.retain(|_, rows| rows.len() >= FEWEST_ROWS);
        let summarise = |rows: &[usize]| -> Vec<Scores> {
            let of_column = |scores: &Vec<f64>| Scores::new(rows.iter().map(|&row| scores[row]));
            columns.iter().map(of_column).collect()
        };
        let mut windows: BTreeMap<Timestamp, Vec<Summary>> = BTreeMap::new();
        for (back, rows) in members.iter().rev() {
            let scores = summarise(rows);
            let is_sound = scores.iter().enumerate().all(|(column, scores)| {
                let past: Vec<_> = windows.values().map(|columns| &columns[column]).collect();
                scores.change(&past, self.accepted_from.is_some()).is_none()
            });
            if is_sound {
                let summaries = scores.into_iter().map(|scores| scores.summary).collect();
                windows.insert(end - log.length * *back, summaries);
            }
        }
        Ok(windows)
    }
}

fn windows_kept(log: &ServingLog) -> i64 {
    let eight_days = 8 * DAY.as_secs() / log.length.as_secs().max(1);
    eight_days.clamp(WINDOWS_KEPT[0], WINDOWS_KEPT[1])
}

/// The times of a version's sampled rows, if they have any, and each prediction column.
fn read(
    log: &ServingLog,
    range: Option<TimeRange>,
    version: Option<&Version>,
) -> Result<(Vec<i64>, Vec<Vec<f64>>), Halt> {
    let all = log.scores(range)?;
    let own = version
        .map(|version| version.rows_in(&all))
        .transpose()
        .map_err(unusable)?;
    let sample: &Sample = own.as_ref().unwrap_or(&all);
    let column = |name: &String| {
        let roles = Roles {
            predictions: vec![name.clone()],
            ..Roles::default()
        };
        match roles.scores(sample) {
            Ok(mut columns) => Ok(columns.remove(0)),
            Err(Unusable::AllNull(_)) => Ok(vec![f64::NAN; sample.rows]),
            Err(_) if sample.rows == 0 => Ok(Vec::new()),
            Err(cause) => Err(unusable(cause)),
        }
    };
    let columns = log
        .roles
        .predictions
        .iter()
        .map(column)
        .collect::<Result<_, _>>()?;
    Ok((
        log.roles.times(sample).unwrap_or_default().to_vec(),
        columns,
    ))
}
