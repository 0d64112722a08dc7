//! Catches a model that has got worse: measured by its labels, and estimated until they come.
//!
//! `dataforge_performance` gives the figures. This check keeps each version's reference and its
//! metrics over time, and decides which figure to go by.

mod baseline;
mod evidence;
mod labelled;
mod series;
mod weigh;

use dataforge_adapters::TimeRange;
use dataforge_domain::{Kind, text::code, time::Day, words::count};
use dataforge_performance::{Days, Estimate, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::{
    baseline::{Baseline, DAYS_SEARCHED, Search, StoredReference},
    evidence::Evidence,
    labelled::Labelled,
    weigh::{Figures, Weighed},
};
use super::serving::{self, Decision, ServingLog, Unhurt, Verdict, Versions};
use crate::{
    Finding, Outcome,
    observed::Observed,
    plugin::{
        About, BaselineChange, Chart, Check, Context, EstimatedSpan, Halt, MeasuredSpan,
        ModelMetrics, ModelRows, Reference, ReportedFault, SideRecord, Subject,
    },
};

/// Days this long before the newest labelled ones are still measured again, for their late labels.
const DAYS_REVISED: i32 = 28;

pub struct Performance;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    versions: Versions<VersionState>,
    /// With the stamp of the rows that it is about.
    last: Option<(String, Verdict<Evidence>)>,
    /// Every version that serves was seen to be unhurt in the newest window.
    is_unhurt: bool,
}

/// What is kept of one version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct VersionState {
    baseline: Baseline,
    /// When its standing loss began, and how it was last worded.
    loss: Option<(Timestamp, Option<Evidence>)>,
    metrics: Option<ModelMetrics>,
}

impl Check for Performance {
    type State = State;
    type Evidence = Evidence;
    const ABOUT: About = About {
        subjects: &[Kind::Model],
        records: &[StoredReference::KIND, Unhurt::KIND],
        ..About::DEFAULT
    };

    fn evaluate(
        context: &Context,
        state: &mut State,
        unresolved: Option<&ReportedFault<Evidence>>,
    ) -> Result<Option<Outcome>, Halt> {
        if context.subject.config.model.label.is_none() {
            return Ok(None);
        }
        let Some(log) = ServingLog::open(context)? else {
            return Ok(None);
        };
        let fingerprints = context.fingerprints()?;
        let reference = fingerprints.reference.as_deref();
        let segments = context.subject.config.segments();
        let rule = format!("{} {reference:?} {segments:?}", Self::rule(context.subject));
        let stamp = log.stamp(&rule, fingerprints.labels.as_deref());
        let verdict = match &state.last {
            Some((known, verdict)) if *known == stamp => verdict.clone(),
            _ => {
                let reported =
                    unresolved.and_then(|fault| fault.evidence.as_ref()?.version.as_deref());
                let mut is_unhurt = true;
                let verdict = state.versions.judge(&log, reported, |version, judged| {
                    let weighed = judged.judge(&log, version, reference)?;
                    is_unhurt &= weighed.is_unhurt;
                    Ok(weighed.verdict)
                })?;
                state.is_unhurt = is_unhurt && matches!(verdict, Verdict::Healthy(_));
                verdict
            }
        };
        for forgotten in state.versions.prune() {
            if let Some(id) = forgotten.baseline.record() {
                context.delete::<StoredReference>(id);
            }
        }
        log.note_unhurt(state.is_unhurt)?;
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
        let Some(Decision {
            is_accepted,
            since,
            evidence,
        }) = Decision::of(change, standing)
        else {
            return Ok(None);
        };
        let version = evidence
            .as_ref()
            .and_then(|evidence| evidence.version.as_deref());
        let judged = state.versions.named(context.subject, version);
        let accepted_from = &mut judged.baseline.accepted_from;
        if is_accepted && context.subject.time_column().is_none() {
            let reason = "its log has no `time_column` to find the rows since the loss by";
            let remedy = "give it a new `reference`";
            return Err(crate::UnknownKind::Unmet.because(reason, remedy).into());
        } else if is_accepted {
            *accepted_from = Some(since);
            judged.loss = None;
        } else if accepted_from.take_if(|from| *from >= since).is_some() || judged.metrics.is_none()
        {
            judged.loss = Some((since, evidence));
        } else {
            return Ok(None);
        }
        state.last = None;
        let date = Day::of(since).date();
        Ok(is_accepted.then(|| format!("its own labelled rows after {date}")))
    }

    fn has_baseline(state: &State) -> bool {
        (state.versions.states()).any(|judged| judged.baseline.record().is_some())
    }

    fn rule(subject: &Subject) -> String {
        let reference = subject.source.as_ref().map(|names| &names.reference);
        serde_json::json!([serving::rule(subject), subject.config.model, reference]).to_string()
    }

    fn charts(state: &State, _: &Observed, _: Timestamp) -> Vec<Chart> {
        let metrics = state
            .versions
            .states()
            .filter_map(|judged| judged.metrics.clone());
        metrics
            .map(|metrics| Chart::Performance(Box::new(metrics)))
            .collect()
    }
}

impl VersionState {
    fn judge(
        &mut self,
        log: &ServingLog,
        version: Option<&Version>,
        given: Option<&str>,
    ) -> Result<Weighed, Halt> {
        let context = log.context;
        let mut past_days = self.metrics.iter().flat_map(|metrics| &metrics.days);
        let search = Search {
            log,
            version,
            reference: given,
            failing_since: self.loss.as_ref().map(|(since, _)| *since),
            has_ever_failed: past_days.any(|day| day.is_failing),
        };
        let reference = match self.baseline.reference(&search)? {
            Ok(reference) => reference,
            Err(reason) => {
                let remedy =
                    "wait for labels, or give it a `reference` with predictions and labels";
                return Ok(Weighed {
                    verdict: Verdict::NotYet(reason, remedy.to_owned()),
                    is_unhurt: false,
                });
            }
        };
        let rows = |range| ModelRows::new(range, version);
        let estimate = context.estimate(rows(log.window), &reference, None)?;
        // Labels that cannot be read must not hide a loss that can be seen without them.
        let (counted, outage) =
            match context.measure(rows(self.unsettled(log)), &reference.target, &[]) {
                Ok(counted) => (counted, None),
                Err(Halt::Unknown(reason)) => (None, Some(reason)),
                Err(read) => return Err(read),
            };
        let counted = counted.as_deref();
        if let Some(rows @ 1..) = counted.map(|counted| counted.unknown_classes) {
            let label = code(&log.roles.label);
            context.warn(format!(
                "{label} holds a class that its reference lacks in {} rows, which were left out",
                count(rows)
            ));
        }
        if counted.is_some_and(|counted| counted.has_unmatched_labels) {
            context.warn(
                "no label has the key of a row in its log; if some should, the two sources spell \
                 their keys differently"
                    .to_owned(),
            );
        }
        let labelled =
            counted.and_then(|counted| labelled::newest(counted, log.window, &reference));

        let mut metrics = self.metrics_of(version, &reference);
        note_figures(
            &mut metrics,
            log,
            counted,
            labelled.as_ref(),
            estimate.as_deref().ok(),
        );
        if let Some(span) = &mut metrics.measured {
            span.segments = labelled::worst_segments(context, rows(span.window), &reference)?;
        }
        let figures = Figures {
            log,
            version,
            reference: &reference,
            estimate: estimate.as_deref(),
            labelled: labelled.as_ref(),
            days: &metrics.days,
            is_accepted: self.baseline.accepted_from.is_some(),
        };
        let mut weighed = figures.weigh()?;
        if let Some(outage) = outage.filter(|_| !matches!(weighed.verdict, Verdict::Failing { .. }))
        {
            return Err(outage.into());
        }
        self.note_verdict(&mut weighed.verdict, &mut metrics, log);
        self.metrics = Some(metrics);
        Ok(weighed)
    }

    /// The rows whose labels may have changed since the last pass.
    fn unsettled(&self, log: &ServingLog) -> Option<TimeRange> {
        let window = log.window?;
        let earliest = series::last_day(window) + -DAYS_SEARCHED;
        let measured = self
            .metrics
            .as_ref()
            .and_then(|metrics| metrics.measured.as_ref()?.window);
        let settled = measured.map(|span| Day::of(span.start.min(window.start)) + -DAYS_REVISED);
        let start = settled.map_or(earliest, |day| day.max(earliest));
        // Rows from before an accepted change are not held against the reference from after it.
        let accepted = self.baseline.accepted_from.map(|from| Day::of(from) + 1);
        Some(TimeRange {
            start: accepted
                .map_or(start, |day| day.max(start))
                .start()
                .min(window.start),
            end: window.end,
        })
    }

    /// The days so far, under the present reference.
    fn metrics_of(&self, version: Option<&Version>, reference: &Reference) -> ModelMetrics {
        let headline = reference.target.task.headline();
        let known = self
            .metrics
            .as_ref()
            .filter(|metrics| metrics.headline == headline);
        ModelMetrics {
            version: version.map(|version| version.name.clone()),
            headline,
            reference: reference.measured.fairest().clone(),
            summary: String::new(),
            measured: None,
            estimated: None,
            days: known
                .map(|metrics| metrics.days.clone())
                .unwrap_or_default(),
        }
    }

    /// A loss that stands keeps its start, and its figures until they have really changed.
    fn note_verdict(
        &mut self,
        verdict: &mut Verdict<Evidence>,
        metrics: &mut ModelMetrics,
        log: &ServingLog,
    ) {
        metrics.summary = match verdict {
            Verdict::Failing { evidence, since } => {
                let day = series::last_day(evidence.window.unwrap_or(log.period()));
                series::entry(&mut metrics.days, day).is_failing = true;
                let summary = evidence.loss(code);
                evidence.name_segments(metrics.measured.as_ref());
                if let Some((began, worded)) = self.loss.take() {
                    *since = began.min(*since);
                    *evidence = (worded.filter(|worded| evidence.resembles(worded)))
                        .unwrap_or(evidence.clone());
                }
                self.loss = Some((*since, Some(evidence.clone())));
                summary
            }
            Verdict::Healthy(note) => {
                self.loss = None;
                note.trim_start_matches("it ").to_owned()
            }
            Verdict::NotYet(..) | Verdict::Unmet(..) | Verdict::Idle => {
                "cannot be judged yet".to_owned()
            }
        };
        series::trim(&mut metrics.days);
    }
}

fn note_figures(
    metrics: &mut ModelMetrics,
    log: &ServingLog,
    counted: Option<&Days>,
    labelled: Option<&Labelled>,
    estimate: Option<&Estimate>,
) {
    let headline = metrics.headline;
    let today = series::last_day(log.period());
    let whole = counted
        .filter(|_| log.window.is_none())
        .map(|counted| (today, &counted.overall));
    let days = counted.iter().flat_map(|counted| &counted.days);
    for (day, tally) in days.map(|(day, tally)| (*day, tally)).chain(whole) {
        series::note_measured(&mut metrics.days, day, &tally.measure(), headline);
    }
    metrics.measured = labelled.map(|Labelled { range, measured }| MeasuredSpan {
        window: *range,
        labelled: measured.labelled,
        labelled_share: measured.labelled_share(),
        metrics: measured.fairest().clone(),
        segments: Vec::new(),
    });
    metrics.estimated = estimate.map(|estimate| EstimatedSpan {
        window: log.window,
        metrics: estimate.metrics.clone(),
        causes: estimate.causes.clone(),
        doubt: estimate.doubt.as_ref().map(|doubt| doubt.describe()),
    });
    let trusted = estimate.filter(|estimate| estimate.doubt.is_none());
    series::entry(&mut metrics.days, today).estimated =
        trusted.and_then(|estimate| estimate.metrics.get(&headline).copied());
}
