//! The report as text, with its verdict last.

use comfy_table::CellAlignment;

use super::wording::{self, Table};
use crate::app::performance::Report;
use crate::cli::output::{cell, table};
use crate::domain::text::{one_line, shorten};

const LONGEST_CELL: usize = 160;

pub fn render(report: &Report) -> String {
    let sides = [
        ("Reference", &report.reference),
        ("Current  ", &report.current),
    ]
    .map(|(title, side)| {
        format!(
            "{title}  {} ({})",
            one_line(&side.source),
            wording::extent(side)
        )
    });
    let closing = (wording::notes(report).into_iter())
        .chain([format!("{}.", wording::headline(report))])
        .map(|line| one_line(&line));
    let mut blocks = vec![sides.join("\n")];
    blocks.extend(wording::tables(report).iter().map(draw));
    blocks.push(closing.collect::<Vec<_>>().join("\n"));
    blocks.join("\n\n")
}

fn draw(content: &Table) -> String {
    let mut drawn = table(
        &content
            .header
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>(),
    );
    for row in &content.rows {
        drawn.add_row(row.iter().map(|text| cell(shorten(text, LONGEST_CELL))));
    }
    for column in drawn.column_iter_mut().skip(content.word_columns) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    drawn.trim_fmt()
}
