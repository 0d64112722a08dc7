//! Weighs measured and estimated metrics into one verdict.

use dataforge_domain::text::code;
use dataforge_domain::words::count;
use serde::Serialize;

use crate::{Basis, Estimate, Measured, Metric, MetricChange, Skew, Status, Task};

/// With this share of the rows labelled, the others cannot hide much.
pub const MOSTLY_LABELLED: f64 = 0.9;
/// Fewer give no measured figure worth judging.
pub const FEWEST_LABELS: u64 = 30;
/// A measured loss within this many standard deviations of chance is no alarm.
const DEVIATIONS: f64 = 2.5;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub status: Status,
    /// `None` if there is neither kind of figure.
    pub basis: Option<Basis>,
    /// Completes a sentence that starts with the model's name. It holds no value from the data.
    pub summary: String,
    /// The figures behind it.
    #[serde(skip)]
    pub change: Option<MetricChange>,
}

/// Labels decide where they can: where there are enough, and they stand for all the rows.
pub fn judge(
    task: Task,
    reference: &Measured,
    current: &Measured,
    estimate: Option<&Estimate>,
) -> Verdict {
    let swing = estimate.map_or(0.0, |estimate| estimate.usual_swing);
    let measured = judge_measured(task, reference, current, estimate, swing);
    let estimated = estimate.and_then(|estimate| judge_estimate(task, reference, estimate));
    let is_mostly_labelled = current.labelled_share() >= MOSTLY_LABELLED;
    let is_fault = estimate.is_some_and(|found| found.fault_cost >= task.headline().limit());
    match (measured, estimated) {
        (Some(measured), Some(estimated)) => match (measured.status, estimated.status) {
            (Status::Failing, _) => measured,
            // The fault may lie in the rows that have no label yet.
            (Status::Ok, Status::Failing) if is_fault && !is_mostly_labelled => estimated,
            (Status::Ok, _) => measured,
            (Status::Unknown, Status::Ok) if is_mostly_labelled => measured,
            (Status::Unknown, _) => estimated,
        },
        (Some(verdict), None) | (None, Some(verdict)) => verdict,
        (None, None) => Verdict {
            status: Status::Unknown,
            basis: None,
            change: None,
            summary: format!(
                "cannot be judged: {} rows have a label, and there is no estimate",
                count(current.labelled)
            ),
        },
    }
}

/// By the labels alone. `estimate` is of the same rows, and `swing` is the loss that sound rows of
/// such a span may show. `None` if too few rows have a label.
pub fn judge_measured(
    task: Task,
    reference: &Measured,
    current: &Measured,
    estimate: Option<&Estimate>,
    swing: f64,
) -> Option<Verdict> {
    // The mean AUC of several classes moves with their mix, and cannot be adjusted for it.
    let (metric, standard_error) = if task == Task::Multiclass && current.skew == Some(Skew::Class)
    {
        let errors = |side: &Measured| 0.5 / (side.labelled as f64).sqrt();
        current.adjusted.as_ref()?;
        (Metric::Accuracy, errors(reference).hypot(errors(current)))
    } else {
        (
            task.headline(),
            reference.standard_error.hypot(current.standard_error),
        )
    };
    let change = MetricChange {
        metric,
        before: *reference.fairest().get(&metric)?,
        now: *current.fairest().get(&metric)?,
    };
    if current.labelled < FEWEST_LABELS {
        return None;
    }
    let loss = change.loss();
    let standard_error = if metric.has_units() {
        standard_error / change.before.max(1e-300)
    } else {
        standard_error
    };
    let chance = DEVIATIONS * standard_error;
    let is_foreseen = estimate.is_some_and(|estimate| estimate.status == Status::Failing);
    let is_unfair = current.skew == Some(Skew::Score) && current.labelled_share() < MOSTLY_LABELLED;
    let limit = metric.limit();
    let (status, summary) =
        if loss >= limit && (is_foreseen || loss > chance.hypot(swing)) && !is_unfair {
            let causes = estimate.map_or(&[][..], |estimate| &estimate.causes);
            (
                Status::Failing,
                change.describe_loss(Basis::Measured, causes, code),
            )
        } else if is_unfair {
            let why = "the rows that have a label so far are unlike the rest";
            (Status::Unknown, format!("cannot be judged: {why}"))
        } else if loss + chance > 4.0 * limit
            && (loss >= limit || chance > 4.0 * limit)
            && chance > swing
        {
            let why = "too few rows have a label to tell that from chance";
            (
                Status::Unknown,
                format!("cannot be judged: {}, but {why}", change.as_figures("")),
            )
        } else {
            (Status::Ok, change.describe_steady(Basis::Measured))
        };
    Some(Verdict {
        status,
        basis: Some(Basis::Measured),
        change: Some(change),
        summary,
    })
}

/// By an estimate alone.
pub fn judge_estimate(task: Task, reference: &Measured, estimate: &Estimate) -> Option<Verdict> {
    let metric = task.headline();
    let change = MetricChange {
        metric,
        before: *reference.metrics.get(&metric)?,
        now: estimate.metrics.get(&metric)?.estimated,
    };
    let summary = match (&estimate.doubt, estimate.status) {
        (Some(doubt), _) => format!("cannot be judged without labels: {}", doubt.describe()),
        (None, Status::Failing) => change.describe_loss(Basis::Estimated, &estimate.causes, code),
        (None, _) => change.describe_steady(Basis::Estimated),
    };
    Some(Verdict {
        status: estimate.status,
        basis: Some(Basis::Estimated),
        change: Some(change),
        summary,
    })
}
