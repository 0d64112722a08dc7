//! Weighs measured and estimated metrics into one verdict, and puts it in words.

use dataforge_domain::text::code;
use dataforge_domain::words::{contrast, count, percent};
use serde::{Deserialize, Serialize};

use crate::{Estimate, Measured, Metric, Skew, Status, Task};

/// With this share of the rows labelled, the others cannot hide much.
const MOSTLY_LABELLED: f64 = 0.9;
const FEWEST_LABELS: u64 = 30;
/// A measured loss within this many standard deviations of chance is no alarm.
const DEVIATIONS: f64 = 2.5;

/// Which kind of figure a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Measured,
    Estimated,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub status: Status,
    /// `None` if there is neither kind of figure.
    pub basis: Option<Basis>,
    /// Completes a sentence that starts with the model's name. It holds no value from the data.
    pub summary: String,
}

/// A change in the metric that decides.
struct Change {
    metric: Metric,
    before: f64,
    now: f64,
}

/// Labels decide where they can: where there are enough, and they stand for all the rows.
pub fn judge(
    task: Task,
    reference: &Measured,
    current: &Measured,
    estimate: Option<&Estimate>,
) -> Verdict {
    let measured = measured_verdict(task, reference, current, estimate);
    let estimated = estimate.and_then(|estimate| estimated_verdict(task, reference, estimate));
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
            summary: format!(
                "cannot be judged: {} rows have a label, and there is no estimate",
                count(current.labelled)
            ),
        },
    }
}

fn measured_verdict(
    task: Task,
    reference: &Measured,
    current: &Measured,
    estimate: Option<&Estimate>,
) -> Option<Verdict> {
    // The mean AUC of several classes moves with their mix, and cannot be adjusted for it.
    let (metric, chance) = if task == Task::Multiclass && current.skew == Some(Skew::Class) {
        let errors = |side: &Measured| 0.5 / (side.labelled as f64).sqrt();
        current.adjusted.as_ref()?;
        (Metric::Accuracy, errors(reference).hypot(errors(current)))
    } else {
        (
            task.headline(),
            reference.standard_error.hypot(current.standard_error),
        )
    };
    let change = Change {
        metric,
        before: *reference.fairest().get(&metric)?,
        now: *current.fairest().get(&metric)?,
    };
    if current.labelled < FEWEST_LABELS {
        return None;
    }
    let loss = change.loss();
    let chance = DEVIATIONS
        * if metric.has_units() {
            chance / change.before.max(1e-300)
        } else {
            chance
        };
    let swing = estimate.map_or(0.0, |estimate| estimate.usual_swing);
    let is_foreseen = estimate.is_some_and(|estimate| estimate.status == Status::Failing);
    let is_unfair = current.skew == Some(Skew::Score) && current.labelled_share() < MOSTLY_LABELLED;
    let limit = metric.limit();
    let (status, summary) =
        if loss >= limit && (is_foreseen || loss > chance.hypot(swing)) && !is_unfair {
            let through = estimate
                .map(|estimate| through(estimate, loss))
                .unwrap_or_default();
            (Status::Failing, format!("{}{through}", change.as_loss("")))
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
            (Status::Ok, change.as_steady(""))
        };
    Some(Verdict {
        status,
        basis: Some(Basis::Measured),
        summary,
    })
}

fn estimated_verdict(task: Task, reference: &Measured, estimate: &Estimate) -> Option<Verdict> {
    let metric = task.headline();
    let change = Change {
        metric,
        before: *reference.metrics.get(&metric)?,
        now: estimate.metrics.get(&metric)?.estimated,
    };
    let summary = match (&estimate.doubt, estimate.status) {
        (Some(doubt), _) => format!("cannot be judged without labels: {}", doubt.describe()),
        (None, Status::Failing) => change.as_loss("about ") + &through(estimate, estimate.loss),
        (None, _) => change.as_steady("about "),
    };
    Some(Verdict {
        status: estimate.status,
        basis: Some(Basis::Estimated),
        summary,
    })
}

/// Names the worst cause, if it explains a good part of `loss`.
fn through(estimate: &Estimate, loss: f64) -> String {
    let Some(cause) = estimate
        .causes
        .first()
        .filter(|cause| cause.cost > 0.15 * loss)
    else {
        return String::new();
    };
    let degree = if cause.cost > 0.5 * loss {
        "mostly"
    } else {
        "partly"
    };
    let way = if cause.is_broken { "" } else { "a shift in " };
    format!(", {degree} through {way}{}", code(&cause.column))
}

impl Change {
    fn loss(&self) -> f64 {
        self.metric.loss(self.before, self.now)
    }

    fn figures(&self) -> (String, String) {
        match self.metric.has_units() {
            true => contrast(self.before, self.now),
            false => (format!("{:.2}", self.before), format!("{:.2}", self.now)),
        }
    }

    /// `about` qualifies a figure that is estimated.
    fn as_loss(&self, about: &str) -> String {
        let (before, now) = self.figures();
        let title = self.metric.title();
        match self.loss() {
            loss if !self.metric.has_units() => {
                format!("has lost {about}{loss:.2} of {title} ({before} to {now})")
            }
            rise if rise < 0.99 => {
                format!(
                    "has {about}{} more error ({title} {before} to {now})",
                    percent(rise)
                )
            }
            rise => format!(
                "has {about}{:.1} times its error ({title} {before} to {now})",
                rise + 1.0
            ),
        }
    }

    fn as_figures(&self, about: &str) -> String {
        let (before, now) = self.figures();
        format!("{} is {about}{now}, and was {before}", self.metric.title())
    }

    fn as_steady(&self, about: &str) -> String {
        match self.loss() < self.metric.limit() {
            true => format!("is holding up: {}", self.as_figures(about)),
            false => format!("is within its usual swing: {}", self.as_figures(about)),
        }
    }
}
