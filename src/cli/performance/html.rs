//! The report as one page that loads nothing and runs nothing. The template escapes all text.

use askama::Template;

use super::{chart, wording};
use crate::app::performance::Report;
use crate::cli::drift::plot::Timeline;
use crate::domain::text::one_line;
use crate::performance::Status;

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
    timeline: Option<Timeline>,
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
    };
    page.render()
}
