//! The report as JSON.

use serde_json::{Value, json};

use super::wording;
use crate::app::performance::{Report, Side};
use crate::performance::{Cause, Measured, Metric};

pub fn render(report: &Report) -> Value {
    let estimate = report.estimate.as_ref().ok();
    let current = &report.current.counts;
    let metric = |(name, reference): (&Metric, &f64)| {
        let interval = estimate.and_then(|estimate| estimate.metrics.get(name));
        json!({
            "name": name,
            "reference": reference,
            "estimated": interval.map(|interval| interval.estimated),
            "low": interval.map(|interval| interval.low),
            "high": interval.map(|interval| interval.high),
            "measured": current.overall.metrics.get(name),
            "adjusted": current.overall.adjusted.as_ref().and_then(|metrics| metrics.get(name)),
        })
    };
    let cause = |cause: &Cause| with(json!(cause), json!({"description": cause.describe()}));
    let causes = estimate.iter().flat_map(|estimate| &estimate.causes);
    let periods = (current.periods.iter())
        .map(|(start, measured)| with(slice(measured), json!({"start": start})));
    let segments = current.segments.iter().map(|segment| {
        let before = report.reference.counts.segment_like(segment);
        let names = json!({
            "column": segment.column,
            "value": Some(&segment.value).filter(|value| !value.is_empty()),
            "reference": before.map(|measured| &measured.metrics),
        });
        with(slice(&segment.measured), names)
    });
    let left_out = (report.left_out.iter())
        .map(|(column, reason)| json!({"column": column, "reason": reason}));
    json!({
        "status": report.verdict.status,
        "task": report.task,
        "basis": report.verdict.basis,
        "summary": wording::headline(report),
        "metrics": Value::from_iter(report.reference.counts.overall.metrics.iter().map(metric)),
        "causes": Value::from_iter(causes.map(cause)),
        "reference": side(&report.reference),
        "current": side(&report.current),
        "period": report.step,
        "periods": Value::from_iter(periods),
        "segments": Value::from_iter(segments),
        "left_out": Value::from_iter(left_out),
        "notes": wording::notes(report),
    })
}

/// One object with the keys of both.
fn with(mut object: Value, more: Value) -> Value {
    if let (Value::Object(keys), Value::Object(more)) = (&mut object, more) {
        keys.extend(more);
    }
    object
}

fn counts(measured: &Measured) -> Value {
    json!({
        "rows": measured.rows,
        "unscored": measured.unscored,
        "labelled": measured.labelled,
        "labelled_share": measured.labelled_share(),
        "skew": measured.skew,
        "auc_bound": measured.auc_bound,
    })
}

fn side(side: &Side) -> Value {
    with(counts(&side.counts.overall), json!({"source": side.source}))
}

fn slice(measured: &Measured) -> Value {
    let metrics = json!({"measured": measured.metrics, "adjusted": measured.adjusted});
    with(counts(measured), metrics)
}
