//! A column's distribution in the reference and in the current data.

use super::{Chart, Row, Scale, Tick, Tip, at};
use crate::{
    domain::words::percent,
    monitor::histogram::{Bar, Histogram},
};

const LEGEND: [(&str, &str); 2] = [("was", "Reference"), ("now", "Current")];

impl Chart {
    /// Two outlines, one over the other. `x_ticks` label the axis that the bars stand on.
    pub fn overlay(bars: &[Bar], tallest: f64, x_ticks: Vec<Tick>) -> Self {
        let scale = Scale::of_shares([0.0, tallest]);
        let width = 100.0 / bars.len() as f64;
        let outline = |side: fn(&Bar) -> f64| {
            let steps = bars.iter().zip(1..).map(|(bar, count)| {
                format!(
                    "V{}H{}",
                    at(scale.y(side(bar))),
                    at(f64::from(count) * width)
                )
            });
            format!("M0 100{}V100", steps.collect::<String>())
        };
        let tip = |(index, bar): (usize, &Bar)| Tip {
            left: index as f64 * width,
            width,
            text: format!(
                "{}: {} now, was {}",
                bar.label,
                percent(bar.current),
                percent(bar.reference)
            ),
        };
        Self {
            legend: LEGEND.into(),
            paths: vec![
                ("area was", outline(|bar| bar.reference)),
                ("area now", outline(|bar| bar.current)),
            ],
            x_ticks,
            y_ticks: scale.ticks(),
            tips: bars.iter().enumerate().map(tip).collect(),
            ..Self::default()
        }
    }

    /// A pair of bars for each category. `rest` gets figures only, since it can dwarf the others.
    pub fn pairs(bars: &[Bar], rest: Option<&Bar>, tallest: f64) -> Self {
        let row = |bar: &Bar, is_drawn: bool| Row {
            label: bar.label.clone(),
            bars: [("was", bar.reference), ("now", bar.current)]
                .into_iter()
                .filter(|_| is_drawn)
                .map(|(class, share)| (class, share / tallest * 100.0))
                .collect(),
            figures: format!("{} → {}", percent(bar.reference), percent(bar.current)),
        };
        let rows = bars.iter().map(|bar| row(bar, true));
        Self {
            legend: LEGEND.into(),
            rows: rows.chain(rest.map(|bar| row(bar, false))).collect(),
            ..Self::default()
        }
    }

    /// An [`overlay`](Self::overlay) of numbers, or [`pairs`](Self::pairs) for categories.
    pub fn of_histogram(histogram: &Histogram) -> Self {
        let bars = &histogram.bars;
        let tallest = histogram.tallest();
        let title = "Share of non-null values".to_owned();
        let Some(axis) = &histogram.axis else {
            return Self {
                title,
                ..Self::pairs(bars, histogram.rest.as_ref(), tallest)
            };
        };
        let width = 100.0 / bars.len() as f64;
        // The outermost bars hold what lies off the axis, and say so when that is much.
        let outer = [(bars.first(), 0.0, "lower"), (bars.last(), 100.0, "higher")];
        let outer: Vec<_> = (outer.into_iter())
            .filter(|(bar, ..)| bar.is_some_and(|bar| bar.reference.max(bar.current) >= 0.01))
            .map(|(_, x, label)| (x, label.to_owned()))
            .collect();
        let inner = (axis.ticks().into_iter())
            .map(|(position, label)| (width + position * (100.0 - 2.0 * width), label))
            .filter(|(x, _)| outer.iter().all(|(end, _)| (x - end).abs() > 14.0));
        let ticks = inner
            .chain(outer.clone())
            .map(|(at, label)| Tick { at, label });
        Self {
            title,
            note: if axis.is_logarithmic() {
                "log axis"
            } else {
                ""
            }
            .to_owned(),
            ..Self::overlay(bars, tallest, ticks.collect())
        }
    }
}
