//! How every command shows its result: on stdout, as text or JSON.

use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use comfy_table::{Attribute, Cell, ContentArrangement, Table, presets};
use serde::Serialize;

use crate::domain::{text, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn show(self, result: &impl Serialize, as_text: impl FnOnce() -> String) -> Result<()> {
        match self {
            Self::Json => print_with(|out| Ok(serde_json::to_writer(out, result)?)),
            Self::Text => print(&as_text()),
        }
    }
}

/// A report's JSON, with its verdict in one line.
#[derive(Serialize)]
pub struct WithSummary<'a, R> {
    pub summary: String,
    #[serde(flatten)]
    pub report: &'a R,
}

pub fn print(text: &str) -> Result<()> {
    print_with(|out| out.write_all(text.trim_end().as_bytes()))
}

/// Ends the line. A reader that leaves early, such as `head`, is no error.
fn print_with(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out)
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write the result")
        }
        _ => Ok(()),
    }
}

/// Stops `--html` from writing its page over one of the sources.
pub fn refuse_to_overwrite<'a>(
    page: Option<&Path>,
    sources: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    let Some(page) = page.and_then(|page| page.canonicalize().ok()) else {
        return Ok(());
    };
    let is_page = |source: &String| {
        Path::new(source)
            .canonicalize()
            .is_ok_and(|path| path == page)
    };
    ensure!(
        !sources.into_iter().any(is_page),
        "--html would overwrite {}",
        page.display()
    );
    Ok(())
}

/// Saves the report that `--html` asks for.
pub fn write_page(path: &Path, html: &str) -> Result<()> {
    std::fs::write(path, html).with_context(|| format!("cannot write {}", path.display()))
}

/// "1 row", or "52,000 rows".
pub fn row_count(rows: u64) -> String {
    format!(
        "{} row{}",
        words::count(rows),
        if rows == 1 { "" } else { "s" }
    )
}

/// A borderless table that wraps to the terminal's width, and is coloured only on a terminal.
pub fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic);
    if std::env::var_os("NO_COLOR").is_some() {
        table.force_no_tty();
    }
    table.set_header(
        header
            .iter()
            .map(|title| Cell::new(title).add_attribute(Attribute::Bold)),
    );
    table
}

/// A cell whose text, perhaps from the catalog or the data, cannot control the terminal.
pub fn cell(content: impl AsRef<str>) -> Cell {
    Cell::new(text::one_line(content.as_ref()))
}
