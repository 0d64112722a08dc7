//! Lays out the headline metric over time, in the drift report's coordinates: 0 to 100 from the
//! top left.

use super::wording::figure;
use crate::app::performance::{Report, Side};
use crate::cli::drift::plot::{Tick, Timeline, Tip, at};
use crate::domain::words::{count, number};
use crate::monitor::histogram::round_step;

/// A period with fewer labels is too noisy to draw.
const FEWEST_LABELS: u64 = 20;

struct Point {
    period: String,
    value: f64,
    labelled: u64,
}

/// `None` unless both sides have periods to draw.
pub fn timeline(report: &Report) -> Option<Timeline> {
    let step = report.step?;
    let metric = report.task.headline();
    let points = |side: &Side| -> Vec<Point> {
        let periods = side.counts.periods.iter();
        let point = |(start, measured): &(_, crate::performance::Measured)| {
            Some(Point {
                period: step.spell(*start),
                value: *measured.metrics.get(&metric)?,
                labelled: measured.labelled,
            })
        };
        periods
            .filter_map(point)
            .filter(|point| point.labelled >= FEWEST_LABELS)
            .collect()
    };
    let sides = [&report.reference, &report.current].map(points);
    let ends = [sides[0].first()?, sides[1].last()?].map(|point| point.period.clone());
    let range = |points: &[Point]| {
        [f64::min, f64::max].map(|pick| points.iter().map(|point| point.value).fold(f64::NAN, pick))
    };
    let [usual, now] = sides.each_ref().map(|points| range(points));
    let least = usual[0].min(now[0]);
    let most = usual[1].max(now[1]);
    let gap = round_step((most - least).max(0.01 * most).max(1e-12) / 4.0);
    let bottom = (least / gap).floor() * gap;
    let gaps = ((most - bottom) / gap).ceil().max(1.0);
    let y = |value: f64| 100.0 - (value - bottom) / (gap * gaps) * 100.0;

    let share = sides[0].len() as f64 / (sides[0].len() + sides[1].len()) as f64;
    let divide = (100.0 * share).clamp(30.0, 90.0);
    let mut tips = Vec::new();
    let mut places = |points: &[Point], left: f64, right: f64| -> Vec<String> {
        let width = (right - left) / points.len() as f64;
        let place = |(index, point): (usize, &Point)| {
            let start = left + index as f64 * width;
            let value = figure(metric, Some(&point.value));
            tips.push(Tip {
                left: at(start),
                width: at(width),
                text: format!(
                    "{}: {value} on {} rows",
                    point.period,
                    count(point.labelled)
                ),
            });
            format!("{} {}", at(start + width / 2.0), at(y(point.value)))
        };
        points.iter().enumerate().map(place).collect()
    };
    let reference = places(&sides[0], 0.0, divide);
    let current = places(&sides[1], divide, 100.0);
    let tick = |index: u32| {
        let value = bottom + f64::from(index) * gap;
        Tick {
            at: at(y(value)),
            label: number(value, 4),
        }
    };
    Some(Timeline {
        title: format!("Measured {}, by {}", metric.title(), step.name()),
        reference: format!("M{}", reference.join("L")),
        current: format!("M{}", current.join("L")),
        dots: format!("M{}h0", current.join("h0M")),
        band: [at(y(usual[1])), at(y(usual[0]) - y(usual[1]))],
        divide: at(divide),
        ends,
        y_ticks: (0..=gaps as u32).map(tick).collect(),
        tips,
    })
}
