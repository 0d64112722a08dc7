//! The evidence that a model is hurt, and the words for it.

use dataforge_adapters::TimeRange;
use dataforge_domain::{
    IncidentType, Urn,
    text::code,
    words::{count, number, percent},
};
use dataforge_performance::{Basis, Cause, Fault, Interval, MetricChange};
use serde::{Deserialize, Serialize};

use crate::{
    Describe, Description, FaultKind, Severity,
    checks::serving::{from_to, model_name},
    evidence::accept_command,
    plugin::{MeasuredSpan, SegmentMetrics},
};

const SEGMENTS_NAMED: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Given where the catalog's model stands for several versions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<TimeRange>,
    pub basis: Basis,
    #[serde(flatten)]
    pub change: MetricChange,
    /// What the estimate made of the same rows.
    pub estimate: Option<Interval>,
    /// How many of the rows have a label, and their share.
    pub labelled: u64,
    pub labelled_share: f64,
    /// Worst first.
    pub causes: Vec<Cause>,
    /// Where a measured loss is worst.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub segments: Vec<SegmentMetrics>,
    /// No feature is logged, so no cause can be named.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blind: bool,
}

impl Evidence {
    /// A loss with no broken feature behind it is critical only once labels confirm it.
    pub(super) fn severity(&self) -> Severity {
        let is_broken = self.main_causes().any(|cause| cause.is_broken);
        match self.basis == Basis::Measured || is_broken {
            true => Severity::Critical,
            false => Severity::Warn,
        }
    }

    /// Whether it says much the same as `earlier`, which then need not be reworded.
    pub(super) fn resembles(&self, earlier: &Self) -> bool {
        let now = self.change.loss();
        let was = earlier.change.loss();
        (self.basis, self.change.metric, self.fault())
            == (earlier.basis, earlier.change.metric, earlier.fault())
            && (now - was).abs() <= self.change.metric.limit().max(0.3 * was)
    }

    pub(super) fn name_segments(&mut self, measured: Option<&MeasuredSpan>) {
        let span = measured.filter(|_| self.basis == Basis::Measured);
        let segments = span.iter().flat_map(|span| &span.segments);
        self.segments = segments.take(SEGMENTS_NAMED).cloned().collect();
    }

    fn segment_detail(&self, segment: &SegmentMetrics) -> Option<String> {
        let metric = self.change.metric;
        let value = if segment.value.is_empty() {
            "null".to_owned()
        } else {
            code(&segment.value)
        };
        Some(format!(
            "where {} is {value}, {} is {} on {} labels",
            code(&segment.column),
            metric.title(),
            number(*segment.metrics.get(&metric)?, 2),
            count(segment.labelled)
        ))
    }

    fn main_causes(&self) -> impl Iterator<Item = &Cause> {
        self.change.main_causes(&self.causes)
    }

    /// Completes a sentence that starts with the model's name.
    pub(super) fn loss(&self, quote: fn(&str) -> String) -> String {
        let MetricChange { metric, now, .. } = self.change;
        match self.change.loss() < metric.limit() {
            true => format!("does no better than chance ({} {now:.2})", metric.title()),
            false => self.change.describe_loss(self.basis, &self.causes, quote),
        }
    }

    fn sentences(&self, model: &Urn) -> String {
        let rows = format!("its rows{}", from_to(self.window));
        let spell = |value: f64| number(value, 3);
        let grounds = match (self.basis, self.estimate) {
            (Basis::Estimated, Some(Interval { low, high, .. })) => format!(
                "That is estimated from {rows}, before their labels (95% interval {} to {}). An \
                 estimate cannot see a change in what labels mean.",
                spell(low),
                spell(high)
            ),
            (_, estimate) => {
                let estimate = estimate.map(|interval| spell(interval.estimated));
                let estimate =
                    estimate.map(|value| format!(" Without labels, the estimate is {value}."));
                format!(
                    "That is measured on {} labels, {} of {rows}.{}",
                    count(self.labelled),
                    percent(self.labelled_share),
                    estimate.unwrap_or_default()
                )
            }
        };
        let name = model_name(model, self.version.as_deref(), code);
        format!("{name} {}. {grounds}", self.loss(code))
    }

    fn features(&self) -> Vec<String> {
        let features =
            (self.main_causes()).filter(|cause| cause.fault != Some(Fault::ForeignScores));
        features.map(|cause| cause.column.clone()).collect()
    }
}

impl Describe for Evidence {
    const KIND: &'static str = "performance";
    const INCIDENT_TYPE: IncidentType = IncidentType::Operational;

    fn fault(&self) -> Vec<String> {
        let broken = self.main_causes().filter(|cause| cause.is_broken);
        let mut parts: Vec<_> = broken
            .map(|cause| format!("through:{}", cause.column))
            .collect();
        parts.push(format!(
            "loss:{}",
            self.version.as_deref().unwrap_or_default()
        ));
        parts.sort();
        parts
    }

    fn fault_kind(&self) -> FaultKind {
        FaultKind::ModelHurt {
            features: self.features(),
            is_blind: self.is_blind,
        }
    }

    fn cost(&self, entity: &Urn) -> Option<String> {
        Some(self.sentences(entity))
    }

    fn description(&self, entity: &Urn) -> Description {
        let name = model_name(entity, self.version.as_deref(), str::to_owned);
        let accept = accept_command(entity);
        let advice = match self.main_causes().next() {
            Some(cause) if cause.is_broken => format!(
                "Find what changed {} in the serving code or its inputs. Repair it, and this \
                 incident closes itself.",
                code(&cause.column)
            ),
            Some(_) => "It is scoring harder rows than it used to. If that will last, retrain it."
                .to_owned(),
            None => "No logged feature accounts for the loss. Check that the labels are right and \
                     mean what they did; if they do, retrain it."
                .to_owned(),
        };
        let detail = |cause: &Cause| format!("{} {}", code(&cause.column), cause.describe());
        let segments = (self.segments.iter()).filter_map(|segment| self.segment_detail(segment));
        Description {
            title: format!("{name} {}", self.loss(str::to_owned)),
            summary: self.sentences(entity),
            details: self.causes.iter().map(detail).chain(segments).collect(),
            next_step: format!(
                "{advice} To judge it against its present performance, run {accept}."
            ),
        }
    }
}
