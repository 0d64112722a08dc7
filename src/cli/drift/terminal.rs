//! The report as a table, worst first, with each side's histogram in one line of blocks.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Color, ColumnConstraint, Width};
use dataforge_adapters::Column;

use super::{advice, extent, figures, findings, headline, notes, repeated_rows};
use crate::{
    app::drift::Report,
    cli::output::{cell, table},
    domain::text,
    monitor::histogram::{Bar, Histogram},
};

const BARS: usize = 12;
const LONGEST_NAME: usize = 40;

pub fn render(report: &Report) -> String {
    let mut rows = table(&[
        "Column",
        "Verdict",
        "Reference",
        "Current",
        "PSI",
        "KS",
        "Why",
    ]);
    let sides = report.sides();
    for column in report.comparison.worst_first() {
        let verdict = match (column.drifted, column.judged()) {
            (true, _) => cell("DRIFTED").fg(Color::Red),
            (false, true) => cell("ok").fg(Color::Green),
            (false, false) => cell("skipped").fg(Color::Yellow),
        };
        let [psi, ks, _] =
            figures(column).map(|figure| cell(figure).set_alignment(CellAlignment::Right));
        let [before, after] = sparklines(sides(&column.name)).map(cell);
        let name = cell(text::shorten(&column.name, LONGEST_NAME));
        rows.add_row([
            name,
            verdict,
            before,
            after,
            psi,
            ks,
            cell(findings(report, column).join("; ")),
        ]);
    }
    // Only the words wrap.
    rows.set_constraints(
        [ColumnConstraint::ContentWidth; 6]
            .into_iter()
            .chain([ColumnConstraint::LowerBoundary(Width::Fixed(24))]),
    );
    let sides = [
        ("Reference", &report.reference),
        ("Current  ", &report.current),
    ]
    .map(|(title, side)| {
        format!(
            "{title}  {} ({})",
            text::one_line(&side.source),
            extent(side)
        )
    });
    let closing: Vec<_> = next_steps(report)
        .chain(repeated_rows(report))
        .chain(notes(report))
        .chain([format!("{}.", headline(report))])
        .collect();
    format!(
        "{}\n\n{}\n\n{}",
        sides.join("\n"),
        rows.trim_fmt(),
        closing.join("\n")
    )
}

/// One line for each diagnosis, the most telling first, after the columns that have it.
fn next_steps(report: &Report) -> impl Iterator<Item = String> {
    const MOST_NAMED: usize = 5;
    let mut columns: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for column in report.comparison.drifted() {
        if let Some(diagnosis) = column.diagnosis() {
            let name = text::one_line(&text::shorten(&column.name, LONGEST_NAME));
            columns.entry(diagnosis).or_default().push(name);
        }
    }
    columns.into_iter().map(|(diagnosis, names)| {
        let more = match names.len().saturating_sub(MOST_NAMED) {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let named = names[..names.len().min(MOST_NAMED)].join(", ");
        format!("{named}{more}: {}", advice(diagnosis))
    })
}

/// Both sides on the same bars and the same scale.
fn sparklines(sides: [Option<&Column>; 2]) -> [String; 2] {
    const BLOCKS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let Some(histogram) = Histogram::of(sides, BARS) else {
        return Default::default();
    };
    let tallest = histogram.tallest();
    let block = |share: f64| {
        if share < 0.002 {
            BLOCKS[0]
        } else {
            BLOCKS[(share / tallest * 8.0).round().clamp(1.0, 8.0) as usize]
        }
    };
    let line = |side: fn(&Bar) -> f64| histogram.bars.iter().map(side).map(block).collect();
    [line(|bar| bar.reference), line(|bar| bar.current)]
}
