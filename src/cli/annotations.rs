//! Verdicts and doubts as GitHub Actions workflow commands, which show on the lines of a pull
//! request.

use std::path::Path;

use crate::{
    app::docs::{DocReport, Report},
    docs::Verdict,
    domain::text,
    guardian::fact::Doubt,
};

pub fn are_read() -> bool {
    std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true")
}

/// One for each document that is not fresh, on the first line that needs an edit, and one for each
/// warning.
pub fn of_docs(report: &Report) -> String {
    let warnings = report
        .warnings
        .iter()
        .map(|warning| format!("::warning title=Documentation check::{}\n", escape(warning)));
    report
        .docs
        .iter()
        .filter(|doc| doc.verdict != Verdict::Fresh)
        .map(annotation)
        .chain(warnings)
        .collect()
}

/// A warning for each doubt. GitHub shows it even if the check passes.
pub fn of_doubts(doubts: &[Doubt]) -> String {
    let warning = |doubt: &Doubt| {
        format!(
            "::warning file={},line={},title=Not checked::{}: {}\n",
            property(&doubt.place.file),
            doubt.place.line.unwrap_or(1),
            escape(&doubt.text),
            escape(&doubt.reason)
        )
    };
    doubts.iter().map(warning).collect()
}

fn annotation(doc: &DocReport) -> String {
    let line = doc
        .edits
        .iter()
        .flat_map(|edit| &edit.lines)
        .min()
        .unwrap_or(&1);
    let reasons = doc
        .changes
        .iter()
        .map(|change| &change.reason)
        .chain(doc.reason.iter().filter(|_| doc.changes.is_empty()));
    let lines: Vec<_> = reasons
        .chain(doc.edits.iter().map(|edit| &edit.advice))
        .take(20)
        .map(|line| escape(line))
        .collect();
    let file = property(&in_workspace(&doc.doc));
    format!(
        "::error file={file},line={line},title=Documentation is {}::{}\n",
        doc.verdict,
        lines.join("%0A")
    )
}

/// GitHub reads paths from the checkout's root, whatever the step's working folder.
fn in_workspace(doc: &str) -> String {
    let from_root = || {
        let workspace = Path::new(&std::env::var_os("GITHUB_WORKSPACE")?)
            .canonicalize()
            .ok()?;
        Some(
            Path::new(doc)
                .canonicalize()
                .ok()?
                .strip_prefix(workspace)
                .ok()?
                .display()
                .to_string(),
        )
    };
    from_root().unwrap_or_else(|| doc.to_owned())
}

fn property(text: &str) -> String {
    escape(text).replace(':', "%3A").replace(',', "%2C")
}

fn escape(text: &str) -> String {
    text::one_line(text).replace('%', "%25")
}
