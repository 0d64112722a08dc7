//! The report as one page that loads nothing and runs nothing. The template escapes all text.

use askama::Template;

use super::{
    advice, extent, figures, findings, headline, notes, repeated_rows,
    trend::{self, Trend},
};
use crate::{
    app::drift::Report,
    chart::{Chart, Point, Scale},
    domain::{text::one_line, words::count},
    monitor::drift::{ColumnComparison, Method, Reason, Status, words::percent},
    monitor::histogram::Histogram,
};

const BARS: usize = 42;

#[derive(Template)]
#[template(path = "drift.html", whitespace = "minimize")]
struct Page {
    headline: String,
    /// The class that colours the verdict.
    mood: &'static str,
    /// Each side's source and extent.
    sides: [[String; 2]; 2],
    notes: Vec<String>,
    repeated_rows: Option<String>,
    default_rule: bool,
    timed: bool,
    groups: Vec<Group>,
}

struct Group {
    title: &'static str,
    mood: &'static str,
    columns: Vec<Column>,
}

struct Column {
    name: String,
    source_type: String,
    drifted: bool,
    findings: Vec<String>,
    advice: Option<String>,
    /// It was found in a segment or between columns, which the charts do not draw.
    is_local: bool,
    figures: [String; 3],
    /// The share of each side.
    nulls: [String; 2],
    /// Its two distributions, drawn small in its row.
    outlines: Vec<(&'static str, String)>,
    charts: Vec<Chart>,
}

pub fn render(report: &Report) -> askama::Result<String> {
    let ranked = report.comparison.worst_first();
    let sides = report.sides();
    let group = |title, mood, drifted, judged| {
        let members = ranked
            .iter()
            .filter(|column| (column.drifted, column.judged()) == (drifted, judged));
        Group {
            title,
            mood,
            columns: members
                .map(|column| Column::new(report, column, sides(&column.name)))
                .collect(),
        }
    };
    let groups = [
        group("Drifted", "bad", true, true),
        group("Not judged", "unsure", false, false),
        group("Steady", "good", false, true),
    ];
    let page = Page {
        headline: headline(report),
        mood: match report.comparison.status {
            Status::Ok => "good",
            Status::Failing => "bad",
            Status::Unknown => "unsure",
        },
        sides: [&report.reference, &report.current]
            .map(|side| [one_line(&side.source), extent(side)]),
        notes: notes(report),
        repeated_rows: repeated_rows(report),
        default_rule: report.comparison.rule.method == Method::Default,
        timed: report.reference.profile.periods.is_some(),
        groups: groups
            .into_iter()
            .filter(|group| !group.columns.is_empty())
            .collect(),
    };
    page.render()
}

impl Column {
    fn new(
        report: &Report,
        column: &ColumnComparison,
        sides: [Option<&dataforge_adapters::Column>; 2],
    ) -> Self {
        let reference = &*report.reference.profile;
        let current = &*report.current.profile;
        let histogram = Histogram::of(sides, BARS);
        Self {
            name: one_line(&column.name),
            source_type: sides
                .iter()
                .flatten()
                .next()
                .map(|side| one_line(&side.source_type))
                .unwrap_or_default(),
            drifted: column.drifted,
            findings: findings(report, column),
            advice: column.diagnosis().map(advice),
            is_local: (column.reasons.iter()).any(|reason| {
                matches!(reason, Reason::InSegment { .. } | Reason::Unrelated { .. })
            }),
            figures: figures(column),
            nulls: [(sides[0], column.reference), (sides[1], column.current)]
                .map(|(side, counts)| side.map_or("-".into(), |_| percent(counts.null_share()))),
            outlines: (histogram.iter())
                .flat_map(|drawn| Chart::overlay(&drawn.bars, drawn.tallest(), Vec::new()).paths)
                .collect(),
            charts: (histogram.iter().map(Chart::of_histogram))
                .chain(Trend::of(reference, current, sides, column).and_then(timeline))
                .collect(),
        }
    }
}

fn timeline(trend: Trend) -> Option<Chart> {
    let point = |trend::Point { time, share }| Point {
        period: time,
        value: share.rate(),
        text: format!(
            "{} of {} rows",
            percent(share.rate()),
            count(share.rows as u64)
        ),
    };
    let sides = [trend.reference, trend.current].map(|side| side.into_iter().map(point).collect());
    Chart::timeline(trend.title, &sides, Scale::of_shares)
}
