//! Verdicts on documents, as text for a terminal.

use std::collections::{BTreeSet, HashSet};

use crate::{
    app::docs::{Applied, DocReport, Report},
    docs::Verdict,
    domain::{text, time},
};

/// Past this many documents, only those that need attention are listed.
const FRESH_LISTED: usize = 20;

/// `flags` are those that a suggested command needs, to see the catalog as this one did.
pub fn report(report: &Report, explain: bool, flags: &str) -> String {
    let listed = report.docs.iter().filter(|doc| {
        doc.verdict != Verdict::Fresh
            || !doc.awaiting_ingestion.is_empty()
            || report.docs.len() <= FRESH_LISTED
    });
    let mut lines: Vec<_> = listed
        .flat_map(|listed| doc(listed, explain, flags))
        .collect();
    lines.extend(warnings(&report.warnings));
    if report.docs.len() > 1 || report.unbound > 0 {
        let counts = Verdict::ALL
            .map(|verdict| format!("{} {verdict}", report.count(verdict)))
            .join(", ");
        lines.push(format!(
            "{}: {counts}{}",
            text::count(report.docs.len(), "document"),
            unbound(report)
        ));
    }
    join(&lines)
}

pub fn verified(report: &Report, dry_run: bool) -> String {
    let verb = if dry_run { "Would verify" } else { "Verified" };
    let against = |doc: &DocReport| {
        text::list(
            doc.verified_against
                .iter()
                .map(|urn| urn.name())
                .collect::<BTreeSet<_>>(),
            5,
        )
    };
    let mut lines = match &report.docs[..] {
        [only] => vec![format!(
            "{verb} {} against {}{}",
            only.doc,
            against(only),
            unbound(report)
        )],
        docs => vec![format!(
            "{verb} {}{}",
            text::count(docs.len(), "document"),
            unbound(report)
        )],
    };
    lines.extend(report.docs.iter().flat_map(ambiguities));
    lines.extend(warnings(&report.warnings));
    join(&lines)
}

pub fn applied(applied: &Applied, flags: &str) -> String {
    let [report] = &applied.docs;
    let mut lines: Vec<_> = applied.diff.lines().map(str::to_owned).collect();
    lines.extend(doc(report, true, flags));
    lines.extend(warnings(&applied.warnings));
    let outcome = match (applied.written, report.verdict) {
        _ if applied.refused.is_some() => {
            "Nothing was written. A description is edited once the commits are merged."
        }
        (true, Verdict::Fresh) => "Wrote the edits, and verified the document again.",
        (true, _) => "Wrote the edits. Review the other changes, then verify the document.",
        (false, Verdict::Stale) if applied.complete => {
            "Nothing was written. With --yes it is edited and verified again."
        }
        (false, _) if applied.diff.is_empty() => "There is no certain edit to make.",
        (false, _) => "Nothing was written. Add --yes to make these edits.",
    };
    lines.push(outcome.to_owned());
    join(&lines)
}

fn doc(doc: &DocReport, explain: bool, flags: &str) -> Vec<String> {
    let since = doc
        .verified_at
        .map(|at| format!("  (verified {})", time::instant(at)))
        .unwrap_or_default();
    let mut lines = vec![format!("{:<10} {}{since}", doc.verdict, doc.doc)];
    let command = |verb: &str| {
        format!(
            "dataforge docs {verb} {}{flags}",
            text::shell_word(&doc.doc)
        )
    };
    if explain && !doc.changes.is_empty() {
        // Siblings share a name, and so a reason.
        let mut seen = HashSet::new();
        for change in doc
            .changes
            .iter()
            .filter(|change| seen.insert(&change.reason))
        {
            let at = change
                .at
                .map(|at| format!(" on {}", time::instant(at)))
                .unwrap_or_default();
            lines.push(format!("  - {}{at}", change.reason));
        }
    } else {
        lines.extend(doc.reason.iter().map(|reason| format!("  - {reason}")));
    }
    if !doc.awaiting_ingestion.is_empty() {
        let names: BTreeSet<_> = doc
            .awaiting_ingestion
            .iter()
            .map(|urn| urn.name())
            .collect();
        lines.push(format!("  awaiting ingestion of {}", text::list(names, 5)));
    }
    for edit in doc.edits.iter().filter(|_| explain) {
        let noun = if edit.lines.len() == 1 {
            "line"
        } else {
            "lines"
        };
        lines.push(format!(
            "  {noun} {}: {}",
            text::list(edit.lines.iter().map(usize::to_string), 8),
            edit.advice
        ));
        let confirm = |rename: &String| {
            format!(
                "    to confirm: {} --rename {}",
                command("apply-edits"),
                text::shell_word(rename)
            )
        };
        lines.extend(edit.confirm.as_ref().map(confirm));
    }
    lines.extend(ambiguities(doc));
    match doc.verdict {
        _ if !explain || doc.entities.is_empty() => {}
        Verdict::Stale if doc.edits.iter().any(|edit| edit.certain) => {
            lines.push(format!("  to repair: {} --yes", command("apply-edits")));
        }
        Verdict::Stale | Verdict::Unverified => {
            lines.push(format!("  once it is right: {}", command("verify-doc")))
        }
        Verdict::Fresh | Verdict::Unknown => {}
    }
    lines
}

fn ambiguities(doc: &DocReport) -> impl Iterator<Item = String> {
    doc.ambiguous.iter().map(|ambiguity| {
        let candidates = text::list(ambiguity.candidates.iter().map(ToString::to_string), 4);
        format!(
            "  {} in {} is ambiguous, and binds none of {candidates}",
            text::code(&ambiguity.name),
            doc.doc
        )
    })
}

fn warnings(messages: &[String]) -> impl Iterator<Item = String> {
    messages.iter().map(|message| format!("warning: {message}"))
}

fn unbound(report: &Report) -> String {
    match report.unbound {
        0 => String::new(),
        files => format!("; {} bound to no entity", text::count(files, "other file")),
    }
}

/// Every line holds text from the catalog or a file, which may not control the terminal.
fn join(lines: &[String]) -> String {
    lines
        .iter()
        .map(|line| text::one_line(line) + "\n")
        .collect()
}
