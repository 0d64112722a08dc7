//! The report as one page that loads nothing and runs nothing. The template escapes all text.

use askama::Template;

use super::{chart, wording};
use crate::app::performance::Report;
use crate::chart::Chart;
use crate::domain::text::one_line;
use crate::performance::Status;

const CAUSES_SUMMARISED: usize = 5;

#[derive(Template)]
#[template(path = "performance.html", whitespace = "minimize")]
struct Page {
    headline: String,
    /// The class that colours the verdict.
    mood: &'static str,
    /// Each side's source and extent.
    sides: [[String; 2]; 2],
    notes: Vec<String>,
    tables: Vec<wording::Table>,
    timeline: Option<Chart>,
    /// The headline metric of each kind: a heading, the figure and a remark.
    tiles: Vec<[String; 3]>,
    /// The worst columns, and what is wrong with each.
    causes: Vec<[String; 2]>,
}

pub fn render(report: &Report) -> askama::Result<String> {
    let page = Page {
        headline: wording::headline(report).replace('`', ""),
        mood: match report.verdict.status {
            Status::Ok => "good",
            Status::Failing => "bad",
            Status::Unknown => "unsure",
        },
        sides: [&report.reference, &report.current]
            .map(|side| [one_line(&side.source), wording::extent(side)]),
        notes: wording::notes(report),
        tables: wording::tables(report),
        timeline: chart::timeline(report),
        tiles: tiles(report),
        causes: (report.estimate.iter().flat_map(|estimate| &estimate.causes))
            .take(CAUSES_SUMMARISED)
            .map(|cause| [one_line(&cause.column), cause.describe().replace('`', "")])
            .collect(),
    };
    page.render()
}

fn tiles(report: &Report) -> Vec<[String; 3]> {
    let metric = report.task.headline();
    let figure = |value: &f64| wording::figure(metric, Some(value));
    let tile =
        |kind: &str, value, remark| [format!("{kind} {}", metric.title()), figure(value), remark];
    let sides = [
        ("Reference", &report.reference),
        ("Measured", &report.current),
    ];
    let measured = sides.into_iter().filter_map(|(kind, side)| {
        Some(tile(
            kind,
            side.counts.overall.metrics.get(&metric)?,
            String::new(),
        ))
    });
    let estimated = report.estimate.iter().filter_map(|estimate| {
        let interval = estimate.metrics.get(&metric)?;
        let remark = match estimate.doubt {
            Some(_) => "in doubt".to_owned(),
            None => format!("{} to {}", figure(&interval.low), figure(&interval.high)),
        };
        Some(tile("Estimated", &interval.estimated, remark))
    });
    measured.chain(estimated).collect()
}
