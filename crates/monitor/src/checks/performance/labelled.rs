//! Finds the newest rows of a log whose labels are enough to judge it by.

use dataforge_adapters::TimeRange;
use dataforge_domain::text;
use dataforge_performance::{Days, FEWEST_LABELS, Measured, Status, Tally, judge_measured};

use crate::plugin::{Context, Halt, ModelRows, Reference, SegmentMetrics};

/// Days are pooled until they hold this many labels, or are this many.
const ENOUGH_LABELS: u64 = 300;
const MOST_DAYS: usize = 28;
/// Where the newest labels cannot be judged, older ones are tried this many days at a time.
const STEP_BACK: usize = 7;
const SEGMENTS_KEPT: usize = 30;

pub struct Labelled {
    /// `None` for a log without times.
    pub range: Option<TimeRange>,
    pub measured: Measured,
}

/// `window` is the log's newest, at whose end `counted` ends.
pub fn newest(
    counted: &Days,
    window: Option<TimeRange>,
    reference: &Reference,
) -> Option<Labelled> {
    let can_be_judged = |measured: &Measured| {
        let verdict = judge_measured(
            reference.target.task,
            &reference.measured,
            measured,
            None,
            0.0,
        );
        verdict.is_some_and(|verdict| verdict.status != Status::Unknown)
    };
    let Some(window) = window else {
        let measured = counted.overall.measure();
        return can_be_judged(&measured).then_some(Labelled {
            range: None,
            measured,
        });
    };
    let days: Vec<_> = (counted.days.iter().rev())
        .filter(|(_, tally)| tally.labelled() > 0)
        .collect();
    let pooled_from = |newest: usize| {
        let end = days[newest].0.end().min(window.end);
        let mut pool = Tally::new(&reference.target);
        for (taken, (day, tally)) in (1..).zip(&days[newest..]) {
            pool.merge(tally).ok()?;
            let start = day.start();
            let is_last = newest + taken == days.len();
            let is_window = end.duration_since(start) >= window.end.duration_since(window.start);
            let is_full = is_last || (is_window && taken >= MOST_DAYS);
            if is_full || (is_window && pool.labelled() >= ENOUGH_LABELS) {
                let measured = pool.measure();
                if can_be_judged(&measured) {
                    let range = Some(TimeRange { start, end });
                    return Some(Labelled { range, measured });
                }
            }
            if is_full {
                break;
            }
        }
        None
    };
    (0..days.len()).step_by(STEP_BACK).find_map(pooled_from)
}

/// The worst values of the `segments` columns that have enough labels, worst first.
pub fn worst_segments(
    context: &Context,
    rows: ModelRows,
    reference: &Reference,
) -> Result<Vec<SegmentMetrics>, Halt> {
    let columns = context.subject.config.segments();
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let counted = context.measure(rows, &reference.target, columns)?;
    let headline = reference.target.task.headline();
    let segments = counted.iter().flat_map(|counted| &counted.segments);
    let mut segments: Vec<_> = segments
        .filter(|segment| segment.measured.labelled >= FEWEST_LABELS)
        .filter(|segment| segment.measured.metrics.contains_key(&headline))
        .map(|segment| SegmentMetrics {
            column: segment.column.clone(),
            value: text::shorten(&text::one_line(&segment.value), 60),
            labelled: segment.measured.labelled,
            metrics: segment.measured.fairest().clone(),
        })
        .collect();
    let loss = |segment: &SegmentMetrics| headline.loss(1.0, segment.metrics[&headline]);
    segments.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
    segments.truncate(SEGMENTS_KEPT);
    Ok(segments)
}
