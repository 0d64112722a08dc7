//! Weighs the labels, which are sure but late, against the estimate of the newest window.

use std::sync::Arc;

use dataforge_adapters::TimeRange;
use dataforge_performance::{
    self as performance, Basis, Doubt, Estimate, MOSTLY_LABELLED, Metric, MetricChange, Status,
    Unusable, Version, judge_estimate, judge_measured,
};

use super::{evidence::Evidence, labelled::Labelled, series};
use crate::{
    checks::serving::{ServingLog, Verdict, from_to},
    plugin::{DayMetric, Halt, ModelRows, Reference},
};

/// An AUC that is surely under this is no better than chance, whatever the reference's was.
const CHANCE_AUC: f64 = 0.55;
const CAUSES_NAMED: usize = 5;

/// All that is known of one version.
pub struct Figures<'a> {
    pub log: &'a ServingLog<'a>,
    pub version: Option<&'a Version>,
    pub reference: &'a Arc<Reference>,
    /// Of the newest window.
    pub estimate: Result<&'a Estimate, &'a Unusable>,
    pub labelled: Option<&'a Labelled>,
    pub days: &'a [DayMetric],
    /// A person has accepted the reference, however poor it is.
    pub is_accepted: bool,
}

/// What the labelled rows show, with their labels and without.
struct Measurement<'a> {
    labelled: &'a Labelled,
    verdict: performance::Verdict,
    change: MetricChange,
    estimate: Option<Arc<Estimate>>,
}

pub struct Weighed {
    pub verdict: Verdict<Evidence>,
    /// The newest window itself has been seen to be unhurt.
    pub is_unhurt: bool,
}

impl Figures<'_> {
    pub fn weigh(&self) -> Result<Weighed, Halt> {
        let measurement = self
            .labelled
            .map(|labelled| self.measure(labelled))
            .transpose()?
            .flatten();
        let estimate = self.estimate.ok();
        let is_overruled = (measurement.as_ref().zip(estimate))
            .is_some_and(|(measurement, estimate)| self.overrules(measurement, estimate));
        let estimated_loss = estimate
            .filter(|_| !is_overruled)
            .and_then(|estimate| self.estimated_loss(estimate));
        let measured_loss = (measurement.as_ref())
            .filter(|measurement| self.is_hurt(measurement) && !self.is_over(measurement))
            .map(|measurement| self.measured_loss(measurement))
            .transpose()?;
        let loss = match (measured_loss, estimated_loss) {
            // The labels have yet to show the worst of it.
            (Some(measured), Some(estimated))
                if !self.is_current(measured.window)
                    && estimated.change.loss() > 2.0 * measured.change.loss() =>
            {
                Some(estimated)
            }
            (measured, estimated) => measured.or(estimated),
        };
        if let Some(evidence) = loss {
            let since = evidence.window.unwrap_or(self.log.period()).start;
            return Ok(Weighed {
                verdict: Verdict::Failing { evidence, since },
                is_unhurt: false,
            });
        }

        let sound = measurement.filter(|measurement| measurement.verdict.status == Status::Ok);
        let is_current =
            (sound.as_ref()).is_some_and(|sound| self.is_current(sound.labelled.range));
        let doubt = estimate.and_then(|estimate| estimate.doubt.as_ref());
        let is_estimated = estimate.is_some() && doubt.is_none() && !is_overruled;
        let verdict = match (sound, self.estimate, doubt) {
            (_, _, Some(doubt)) if !is_overruled => Verdict::Unmet(
                format!("it cannot be judged without labels: {}", doubt.describe()),
                "check its log and `reference`; the labels of these rows will settle it".to_owned(),
            ),
            (_, Err(cause @ Unusable::NotProbabilities { .. }), _) => Verdict::Unmet(
                format!("its newest window cannot be used: {cause}"),
                "check what it logs as its `prediction`".to_owned(),
            ),
            (_, Ok(estimate), _) if is_estimated && !is_current => {
                let task = self.reference.target.task;
                let verdict = judge_estimate(task, &self.reference.measured, estimate);
                let change = verdict.and_then(|verdict| verdict.change);
                let steady = change.map(|change| change.describe_steady(Basis::Estimated));
                Verdict::Healthy(format!("it {}, by estimate", steady.unwrap_or_default()))
            }
            (Some(sound), ..) => Verdict::Healthy(format!(
                "it {}, by its labels{}",
                sound.verdict.summary,
                from_to(sound.labelled.range)
            )),
            (None, estimate, _) => Verdict::NotYet(
                format!(
                    "too few of its rows have a label, and there is no estimate{}",
                    estimate
                        .err()
                        .map(|cause| format!(": {cause}"))
                        .unwrap_or_default()
                ),
                "wait for more rows, or lengthen its `window`".to_owned(),
            ),
        };
        let is_healthy = matches!(verdict, Verdict::Healthy(_));
        Ok(Weighed {
            verdict,
            // Without its features, an estimate cannot tell that a model is unhurt by them.
            is_unhurt: is_healthy && (is_current || (is_estimated && !self.is_blind())),
        })
    }

    fn headline(&self) -> Metric {
        self.reference.target.task.headline()
    }

    fn is_blind(&self) -> bool {
        let features = self
            .reference
            .learned
            .iter()
            .flat_map(|learned| learned.features());
        (self.estimate).map_or(true, |estimate| estimate.missing.len() == features.count())
    }

    /// Whether a span reaches the end of the newest window.
    fn is_current(&self, span: Option<TimeRange>) -> bool {
        span.zip(self.log.window)
            .is_none_or(|(span, window)| span.end >= window.end)
    }

    fn own_swing(&self, span: Option<TimeRange>) -> f64 {
        let swing =
            |span| series::usual_swing(self.days, span, &self.reference.measured, self.headline());
        span.map_or(0.0, swing)
    }

    fn measure<'a>(&self, labelled: &'a Labelled) -> Result<Option<Measurement<'a>>, Halt> {
        let Reference {
            target,
            measured: before,
            ..
        } = &**self.reference;
        let judge = |estimate: Option<&Estimate>| {
            let swing = estimate.map_or(0.0, |estimate| estimate.usual_swing);
            let swing = swing.max(self.own_swing(labelled.range));
            // An estimated loss that is within the usual swing is left out.
            let estimate = estimate.filter(|estimate| {
                estimate.status != Status::Failing || self.is_beyond_swing(estimate, labelled.range)
            });
            judge_measured(target.task, before, &labelled.measured, estimate, swing)
        };
        let loss = judge(None)
            .and_then(|verdict| verdict.change)
            .map(|change| change.loss());
        let is_quiet = loss < Some(self.headline().limit())
            && !self
                .estimate
                .is_ok_and(|estimate| estimate.status != Status::Ok);
        let rows = self.rows(labelled.range);
        let estimate = match is_quiet {
            true => None,
            false => self.log.context.estimate(rows, self.reference, None)?.ok(),
        };
        Ok(judge(estimate.as_deref()).and_then(|verdict| {
            Some(Measurement {
                labelled,
                change: verdict.change?,
                verdict,
                estimate,
            })
        }))
    }

    fn is_hurt(&self, measurement: &Measurement) -> bool {
        let MetricChange { metric, now, .. } = measurement.change;
        let best = now + 2.0 * measurement.labelled.measured.standard_error;
        let is_lasting = |span| series::has_lasted(self.days, span, measurement.change);
        measurement.verdict.status == Status::Failing
            || measurement.labelled.range.is_some_and(is_lasting)
            || (metric == Metric::RocAuc && best < CHANCE_AUC && !self.is_accepted)
    }

    /// Whether the labels show the cost of something that could be seen without them, and that the
    /// newest window is free of. Otherwise a repair would go unnoticed for as long as labels take.
    fn is_over(&self, measurement: &Measurement) -> bool {
        let spans = measurement.labelled.range.zip(self.log.window);
        let is_older = spans.is_some_and(|(span, window)| span.start < window.start);
        let loss = measurement.change.loss();
        let Some((then, now)) = measurement.estimate.as_deref().zip(self.estimate.ok()) else {
            return false;
        };
        // A fault that was only suspected then may be missed now.
        let was_seen =
            then.status != Status::Ok && suspects(then).is_empty() && then.loss >= loss / 2.0;
        let is_broken_in = |estimate: &Estimate, column: &str| {
            let mut causes = estimate.causes.iter();
            causes.any(|cause| cause.is_broken && cause.column == column)
        };
        let mut broken = then
            .causes
            .iter()
            .filter(|cause| cause.is_broken)
            .peekable();
        let is_gone = match broken.peek() {
            Some(_) => !broken.any(|cause| is_broken_in(now, &cause.column)),
            None => now.loss < loss / 2.0,
        };
        is_older && was_seen && is_gone && now.status == Status::Ok
    }

    /// Whether labels have shown the model to be unhurt on rows that looked just like the newest.
    fn overrules(&self, measurement: &Measurement, now: &Estimate) -> bool {
        let Labelled { range, measured } = measurement.labelled;
        let first_cause = |estimate: &Estimate| Some(estimate.causes.first()?.column.clone());
        let looked_alike = |then: &Arc<Estimate>| {
            (then.status, &then.doubt) == (now.status, &now.doubt)
                && (now.status == Status::Unknown || first_cause(then) == first_cause(now))
                && now.loss <= 2.0 * then.loss.max(self.headline().limit())
        };
        // A fault may lie in the rows that have no label yet.
        let may_hide = self.is_current(*range)
            && measured.labelled_share() < MOSTLY_LABELLED
            && now.status == Status::Failing;
        now.status != Status::Ok
            && measurement.verdict.status == Status::Ok
            && !self.is_hurt(measurement)
            && !may_hide
            && measurement.estimate.as_ref().is_some_and(looked_alike)
    }

    fn is_beyond_swing(&self, estimate: &Estimate, span: Option<TimeRange>) -> bool {
        estimate.fault_cost >= self.headline().limit() / 2.0 || estimate.loss > self.own_swing(span)
    }

    fn estimated_loss(&self, estimate: &Estimate) -> Option<Evidence> {
        let verdict = judge_estimate(
            self.reference.target.task,
            &self.reference.measured,
            estimate,
        )?;
        let window = self.log.window;
        let is_hurt = verdict.status == Status::Failing && self.is_beyond_swing(estimate, window);
        let change = verdict.change.filter(|_| is_hurt)?;
        Some(self.evidence(Basis::Estimated, change, window, Some(estimate)))
    }

    fn measured_loss(&self, measurement: &Measurement) -> Result<Evidence, Halt> {
        let Labelled { range, measured } = measurement.labelled;
        let estimate = measurement.estimate.as_deref();
        let mut evidence = Evidence {
            labelled: measured.labelled,
            labelled_share: measured.labelled_share(),
            ..self.evidence(Basis::Measured, measurement.change, *range, estimate)
        };
        // The labels settle a doubt: a suspect is broken if that accounts for the loss better.
        let miss = |estimate: &Estimate| (estimate.loss - measurement.change.loss()).abs();
        let mut least_miss = estimate.map_or(0.0, miss);
        for suspect in estimate.map(suspects).unwrap_or_default() {
            let rows = self.rows(*range);
            let context = self.log.context;
            if let Ok(other) = context.estimate(rows, self.reference, Some(suspect))?
                && miss(&other) < least_miss
            {
                least_miss = miss(&other);
                evidence.causes = other.causes.iter().take(CAUSES_NAMED).cloned().collect();
                evidence.estimate = None;
            }
        }
        Ok(evidence)
    }

    fn rows(&self, range: Option<TimeRange>) -> ModelRows {
        ModelRows::new(range, self.version)
    }

    fn evidence(
        &self,
        basis: Basis,
        change: MetricChange,
        window: Option<TimeRange>,
        estimate: Option<&Estimate>,
    ) -> Evidence {
        let causes = estimate.iter().flat_map(|estimate| &estimate.causes);
        Evidence {
            version: self.log.name_in_evidence(self.version),
            window,
            basis,
            change,
            estimate: estimate.and_then(|estimate| estimate.metrics.get(&change.metric).copied()),
            labelled: 0,
            labelled_share: 0.0,
            causes: causes.take(CAUSES_NAMED).cloned().collect(),
            segments: Vec::new(),
            is_blind: self.is_blind(),
        }
    }
}

/// The columns that an estimate could not call broken or sound.
fn suspects(estimate: &Estimate) -> &[String] {
    match &estimate.doubt {
        Some(Doubt::BrokenOrMoved(column)) => std::slice::from_ref(column),
        Some(Doubt::EitherBroken(columns)) => columns,
        _ => &[],
    }
}
