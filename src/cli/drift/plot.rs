//! Lays out the HTML report's charts. Coordinates run from 0 to 100 with the origin at the top
//! left, so that a chart stretches to any width while its labels stay the same size.

use std::fmt::Write;

use super::trend::{Point, Trend};
use crate::monitor::drift::{
    Share,
    words::{count, percent},
};
use crate::monitor::histogram::{Bar, Histogram, round_step};

/// Past this many, periods are too narrow to point at.
const MOST_TIPS: usize = 150;

/// A label at a position along an axis.
pub struct Tick {
    pub at: String,
    pub label: String,
}

/// A strip of a chart that explains itself when pointed at.
pub struct Tip {
    pub left: String,
    pub width: String,
    pub text: String,
}

/// Two histograms, one over the other.
pub struct Overlay {
    pub reference: String,
    pub current: String,
    pub logarithmic: bool,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    pub tips: Vec<Tip>,
}

/// One category's pair of bars.
pub struct Pair {
    pub label: String,
    /// Absent for the remainder.
    pub widths: Option<[String; 2]>,
    pub shares: [String; 2],
}

/// A share over time: the reference, then the current data.
pub struct Timeline {
    pub title: String,
    pub reference: String,
    pub current: String,
    /// The current periods as dots, since there may be only one.
    pub dots: String,
    /// The top and height of the band that the reference stayed in.
    pub band: [String; 2],
    /// Where the current data begins.
    pub divide: String,
    pub ends: [String; 2],
    pub y_ticks: Vec<Tick>,
    pub tips: Vec<Tip>,
}

pub fn at(coordinate: f64) -> String {
    ((coordinate * 100.0).round() / 100.0).to_string()
}

/// A vertical axis of shares with round ends.
struct Scale {
    low: f64,
    step: f64,
    steps: f64,
}

impl Scale {
    fn new(least: f64, most: f64) -> Self {
        let step = round_step((most - least).max(0.01) / 4.0);
        let low = ((least / step).floor() * step).min(1.0 - step);
        Self {
            low,
            step,
            steps: ((most - low) / step - 1e-9).ceil().max(1.0),
        }
    }

    fn y(&self, share: f64) -> f64 {
        100.0 - (share - self.low) / (self.step * self.steps) * 100.0
    }

    fn ticks(&self) -> Vec<Tick> {
        let shares = (0..=self.steps as u32).map(|i| self.low + f64::from(i) * self.step);
        shares
            .map(|share| Tick {
                at: at(self.y(share)),
                label: format!("{}%", at(share * 100.0)),
            })
            .collect()
    }
}

impl Overlay {
    pub fn new(histogram: &Histogram) -> Self {
        let (bars, scale) = (&histogram.bars, Scale::new(0.0, histogram.tallest()));
        let width = 100.0 / bars.len() as f64;
        let outline = |side: fn(&Bar) -> f64| {
            let steps = bars.iter().zip(1..).map(|(bar, i)| {
                format!("V{}H{}", at(scale.y(side(bar))), at(f64::from(i) * width))
            });
            format!("M0 100{}V100", steps.collect::<String>())
        };
        // The outermost bars hold what lies off the axis, and say so when that is much.
        let outer = [
            (bars.first(), width / 2.0, "lower"),
            (bars.last(), 100.0 - width / 2.0, "higher"),
        ];
        let outer = outer
            .into_iter()
            .filter(|(bar, ..)| bar.is_some_and(|bar| bar.reference.max(bar.current) >= 0.01));
        let outer: Vec<_> = outer.map(|(_, x, label)| (x, label.to_owned())).collect();
        let inner = histogram.axis.iter().flat_map(|axis| axis.ticks());
        let inner =
            inner.map(|(position, label)| (width + position * (100.0 - 2.0 * width), label));
        let ticks = inner
            .filter(|(x, _)| outer.iter().all(|(end, _)| (x - end).abs() > 10.0))
            .chain(outer.clone());
        let tip = |(i, bar): (usize, &Bar)| Tip {
            left: at(i as f64 * width),
            width: at(width),
            text: format!(
                "{}: {} now, was {}",
                bar.label,
                percent(bar.current),
                percent(bar.reference)
            ),
        };
        Self {
            reference: outline(|bar| bar.reference),
            current: outline(|bar| bar.current),
            logarithmic: histogram
                .axis
                .as_ref()
                .is_some_and(|axis| axis.is_logarithmic()),
            x_ticks: ticks.map(|(x, label)| Tick { at: at(x), label }).collect(),
            y_ticks: scale.ticks(),
            tips: bars.iter().enumerate().map(tip).collect(),
        }
    }
}

impl Pair {
    pub fn all(histogram: &Histogram) -> Vec<Self> {
        let tallest = histogram.tallest();
        let pair = |bar: &Bar, drawn: bool| {
            let shares = [bar.reference, bar.current];
            let widths = drawn.then(|| shares.map(|share| at(share / tallest * 100.0)));
            Self {
                label: bar.label.clone(),
                widths,
                shares: shares.map(percent),
            }
        };
        histogram
            .bars
            .iter()
            .map(|bar| pair(bar, true))
            .chain(histogram.rest.iter().map(|bar| pair(bar, false)))
            .collect()
    }
}

impl Timeline {
    pub fn new(trend: Trend) -> Option<Self> {
        let Trend {
            title,
            reference,
            current,
        } = trend;
        let range = |points: &[Point]| {
            points
                .iter()
                .map(|point| point.share.rate())
                .fold((1.0, 0.0), |(low, high), rate| {
                    (rate.min(low), rate.max(high))
                })
        };
        let (usual, now) = (range(&reference), range(&current));
        let scale = Scale::new(usual.0.min(now.0), usual.1.max(now.1));
        // A single current day keeps room enough to be seen.
        let divide = (100.0 * reference.len() as f64 / (reference.len() + current.len()) as f64)
            .clamp(30.0, 90.0);
        let (mut lines, mut dots, mut tips) =
            ([String::new(), String::new()], String::new(), Vec::new());
        for (side, (points, left, right)) in [(&reference, 0.0, divide), (&current, divide, 100.0)]
            .into_iter()
            .enumerate()
        {
            let width = (right - left) / points.len() as f64;
            for (i, Point { time, share }) in points.iter().enumerate() {
                let start = left + i as f64 * width;
                let place = format!("{} {}", at(start + width / 2.0), at(scale.y(share.rate())));
                write!(lines[side], "{}{place}", if i == 0 { 'M' } else { 'L' }).ok()?;
                if side == 1 && points.len() <= 31 {
                    write!(dots, "M{place}h0").ok()?;
                }
                if points.len() <= MOST_TIPS {
                    tips.push(Tip {
                        left: at(start),
                        width: at(width),
                        text: format!("{time}: {}", of_rows(*share)),
                    });
                }
            }
        }
        let ends = [
            reference.first()?.time.clone(),
            current.last()?.time.clone(),
        ];
        let [reference, current] = lines;
        let band = [
            at(scale.y(usual.1)),
            at(scale.y(usual.0) - scale.y(usual.1)),
        ];
        Some(Self {
            title,
            reference,
            current,
            dots,
            band,
            divide: at(divide),
            ends,
            y_ticks: scale.ticks(),
            tips,
        })
    }
}

fn of_rows(share: Share) -> String {
    format!(
        "{} of {} rows",
        percent(share.rate()),
        count(share.rows as u64)
    )
}
