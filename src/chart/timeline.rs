//! A figure period by period: through the reference, and then through the current data.

use super::{Chart, Scale, Tick, Tip, dots, line, rectangle, scale::range};

/// Past these many, periods are too narrow to point at, and to have a dot each.
const MOST_TIPS: usize = 150;
const MOST_DOTS: usize = 31;

pub struct Point {
    pub period: String,
    pub value: f64,
    /// The value in words, with what it rests on.
    pub text: String,
}

impl Chart {
    /// `None` unless both sides have a point. `scale` is [`Scale::new`] or [`Scale::of_shares`].
    pub fn timeline(
        title: String,
        sides: &[Vec<Point>; 2],
        scale: fn(Vec<f64>) -> Scale,
    ) -> Option<Self> {
        let [reference, current] = sides;
        let ends = [(0.0, reference.first()?), (100.0, current.last()?)];
        let scale = scale(sides.iter().flatten().map(|point| point.value).collect());
        // A single current day keeps room enough to be seen.
        let share = reference.len() as f64 / (reference.len() + current.len()) as f64;
        let divide = (100.0 * share).clamp(30.0, 90.0);
        let mut tips = Vec::new();
        let mut lay_out = |points: &[Point], left: f64, right: f64| -> Vec<(f64, f64)> {
            let width = (right - left) / points.len() as f64;
            let place = |(index, point): (usize, &Point)| {
                let left = left + index as f64 * width;
                let text = format!("{}: {}", point.period, point.text);
                tips.extend((points.len() <= MOST_TIPS).then_some(Tip { left, width, text }));
                (left + width / 2.0, scale.y(point.value))
            };
            points.iter().enumerate().map(place).collect()
        };
        let before = lay_out(reference, 0.0, divide);
        let after = lay_out(current, divide, 100.0);
        let [least, most] = range(reference.iter().map(|point| point.value));
        let dotted = after.iter().copied().filter(|_| current.len() <= MOST_DOTS);
        Some(Self {
            title,
            legend: vec![("usual", "Reference's range")],
            paths: vec![
                (
                    "band usual",
                    rectangle(0.0, 100.0, scale.y(most), scale.y(least)),
                ),
                ("divide", line([(divide, 0.0), (divide, 100.0)])),
                ("line was", line(before)),
                ("line now dots", dots(dotted)),
                ("line now", line(after)),
            ],
            x_ticks: ends
                .map(|(at, point)| Tick {
                    at,
                    label: point.period.clone(),
                })
                .into(),
            y_ticks: scale.ticks(),
            tips,
            ..Self::default()
        })
    }
}
