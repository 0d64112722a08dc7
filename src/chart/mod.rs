//! The one chart renderer, for the HTML reports and the console.
//!
//! Coordinates run from 0 to 100 with the origin at the top left, so that a chart stretches to any
//! width while its labels stay the same size. It needs no script and no inline style.

mod calendar;
mod histogram;
mod scale;
mod timeline;

use askama::Template;

pub use self::{calendar::Calendar, scale::Scale, timeline::Point};

/// Whoever shows a chart includes this, and defines the colours that it names.
pub const STYLE: &str = include_str!("../../templates/chart.css");

#[derive(Default, Template)]
#[template(path = "chart.html", whitespace = "minimize")]
pub struct Chart {
    pub title: String,
    pub note: String,
    pub is_failing: bool,
    /// Each with the class of the paths that it explains.
    pub legend: Vec<(&'static str, &'static str)>,
    /// Each with its classes, from the back to the front.
    pub paths: Vec<(&'static str, String)>,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    pub tips: Vec<Tip>,
    pub marks: Vec<Mark>,
    /// Labelled bars, which are drawn in place of a plot.
    pub rows: Vec<Row>,
    /// The rows of a map, which are drawn in place of a plot and share `x_ticks`.
    pub strips: Vec<Strip>,
}

/// A label at a position along an axis.
pub struct Tick {
    pub at: f64,
    pub label: String,
}

/// A strip of a chart that explains itself when pointed at.
pub struct Tip {
    pub left: f64,
    pub width: f64,
    pub text: String,
}

/// A moment on a time axis, such as the start of an incident.
pub struct Mark {
    pub at: f64,
    pub class: &'static str,
    /// Shown beside it, so it is short. It may be empty.
    pub label: String,
    pub text: String,
    pub href: Option<String>,
}

pub struct Row {
    pub label: String,
    /// Each with its class and its width.
    pub bars: Vec<(&'static str, f64)>,
    pub figures: String,
}

pub struct Strip {
    pub label: String,
    pub href: String,
    /// What the paths show, in words.
    pub text: String,
    pub paths: Vec<(&'static str, String)>,
}

/// Two decimals are finer than any screen.
fn at(coordinate: f64) -> f64 {
    (coordinate * 100.0).round() / 100.0
}

/// Which side of its position a label keeps to, so that it stays inside the chart.
fn anchor(position: f64) -> &'static str {
    match position {
        ..4.0 => "start",
        96.0.. => "end",
        _ => "middle",
    }
}

/// A line through some points. One that stands alone is drawn as a dot.
pub fn line(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    let places = points
        .into_iter()
        .map(|(x, y)| format!("{} {}", at(x), at(y)));
    match places.collect::<Vec<_>>().join("L") {
        path if path.is_empty() => path,
        path => format!("M{path}h0"),
    }
}

pub fn dots(points: impl IntoIterator<Item = (f64, f64)>) -> String {
    points.into_iter().map(|point| line([point])).collect()
}

pub fn rectangle(left: f64, width: f64, top: f64, bottom: f64) -> String {
    let [left, width, top, bottom] = [left, width, top, bottom].map(at);
    format!("M{left} {top}h{width}V{bottom}H{left}Z")
}
