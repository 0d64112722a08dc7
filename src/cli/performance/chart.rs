//! The headline metric over time.

use super::wording::figure;
use crate::app::performance::{Report, Side};
use crate::chart::{Chart, Point, Scale};
use crate::domain::words::count;

/// A period with fewer labels is too noisy to draw.
const FEWEST_LABELS: u64 = 20;

/// `None` unless both sides have periods to draw.
pub fn timeline(report: &Report) -> Option<Chart> {
    let step = report.step?;
    let metric = report.task.headline();
    let points = |side: &Side| {
        let periods =
            (side.counts.periods.iter()).filter(|(_, measured)| measured.labelled >= FEWEST_LABELS);
        let points = periods.filter_map(|(start, measured)| {
            let value = measured.metrics.get(&metric)?;
            Some(Point {
                period: step.spell(*start),
                value: *value,
                text: format!(
                    "{} on {} rows",
                    figure(metric, Some(value)),
                    count(measured.labelled)
                ),
            })
        });
        points.collect()
    };
    let title = format!("Measured {}, by {}", metric.title(), step.name());
    Chart::timeline(
        title,
        &[&report.reference, &report.current].map(points),
        Scale::new,
    )
}
