//! A pass's report as text: what is wrong first, then what could not be checked, then what was written.

use std::collections::{BTreeMap, HashMap};

use comfy_table::{Cell, Color, Table};

use super::output::{cell, table};
use crate::{
    app::scan::{FindingReport, Report, Verb, Write},
    domain::{
        Urn,
        text::{count, list, one_line},
    },
    monitor::{CheckName, Severity, Status},
};

const ROWS_SHOWN: usize = 25;

pub fn row_limit(all: bool) -> usize {
    if all { usize::MAX } else { ROWS_SHOWN }
}

pub fn report(report: &Report, all: bool) -> String {
    let limit = row_limit(all);
    let warnings = report.warnings.iter().take(limit).map(|warning| {
        let about = warning
            .entity
            .as_ref()
            .map_or(String::new(), |entity| format!("{}: ", entity.name()));
        one_line(&format!("warning: {about}{}", warning.message))
    });
    let sections = [
        models(report, limit),
        findings(report, limit),
        gap_list(
            "Not checked:",
            report
                .unknown
                .iter()
                .map(|gap| (&gap.check, &gap.entity, &*gap.reason, &*gap.remedy)),
            limit,
        ),
        writes(&report.writes, report.dry_run, limit),
        warnings.collect::<Vec<_>>().join("\n"),
        summary(report),
    ];
    sections
        .into_iter()
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub fn summary(report: &Report) -> String {
    let [failing, unknown, ok] =
        [Status::Failing, Status::Unknown, Status::Ok].map(|status| report.count(status));
    let actions = &report.actions;
    format!(
        "{}: {failing} failing, {unknown} unknown, {ok} ok. Incidents{}: {} raised, {} updated, {} resolved.",
        count(report.models.len(), "model"),
        if report.dry_run {
            " (dry run, nothing was written)"
        } else {
            ""
        },
        actions.raised,
        actions.updated,
        actions.resolved,
    )
}

fn status_cell(status: Status) -> Cell {
    Cell::new(status).fg(match status {
        Status::Failing => Color::Red,
        Status::Unknown => Color::Yellow,
        Status::Ok => Color::Green,
    })
}

pub fn severity_cell(severity: Severity) -> Cell {
    Cell::new(severity).fg(match severity {
        Severity::Critical => Color::Red,
        Severity::Warn => Color::Yellow,
        Severity::Info => Color::Blue,
    })
}

/// Nothing for no rows; past `limit`, says how many are left out.
pub fn render(mut table: Table, rows: Vec<Vec<Cell>>, limit: usize) -> String {
    let more = rows.len().saturating_sub(limit);
    table.add_rows(rows.into_iter().take(limit));
    match (table.is_empty(), more) {
        (true, _) => String::new(),
        (false, 0) => table.trim_fmt(),
        (false, more) => format!("{}\n and {more} more; --all lists them", table.trim_fmt()),
    }
}

fn models(report: &Report, limit: usize) -> String {
    let mut models: Vec<_> = report.models.iter().collect();
    models.sort_by_key(|model| model.status);
    let rows = models.into_iter().map(|model| {
        let checks = format!("{} of {}", model.checks.ran, model.checks.total);
        vec![
            cell(&model.name),
            status_cell(model.status),
            cell(checks),
            Cell::new(model.inputs.len()),
        ]
    });
    render(
        table(&["Model", "Status", "Checks ran", "Inputs"]),
        rows.collect(),
        limit,
    )
}

fn findings(report: &Report, limit: usize) -> String {
    let names: HashMap<_, _> = (report.models.iter())
        .map(|model| (&model.urn, &*model.name))
        .collect();
    let row = |finding: &FindingReport| {
        let cause = finding
            .caused_by
            .as_ref()
            .map(|cause| match *cause == finding.entity {
                true => " [a symptom]".to_owned(),
                false => format!(" [caused by {}]", cause.name()),
            });
        let note = cause
            .or_else(|| finding.held.as_ref().map(|held| format!(" [{held}]")))
            .unwrap_or_default();
        let models = (finding.affected_models.iter()).map(|model| {
            names
                .get(model)
                .map_or_else(|| model.name(), |name| (*name).into())
        });
        let models = list(models, 2);
        vec![
            severity_cell(finding.severity),
            cell(finding.check.as_str()),
            cell(format!("{}{note}", finding.title)),
            cell(models),
        ]
    };
    render(
        table(&["Severity", "Check", "Finding", "Models"]),
        report.findings.iter().map(row).collect(),
        limit,
    )
}

/// Each gap is a check, an entity, a reason and a remedy. Many entities share one, which is told once.
pub fn gap_list<'a>(
    heading: &str,
    gaps: impl Iterator<Item = (&'a CheckName, &'a Urn, &'a str, &'a str)>,
    limit: usize,
) -> String {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (check, entity, reason, remedy) in gaps {
        groups
            .entry((check, reason, remedy))
            .or_default()
            .push(entity.name());
    }
    let lines = groups
        .iter()
        .take(limit)
        .map(|((check, reason, remedy), names)| {
            let names = list(
                names.iter().map(AsRef::as_ref),
                if limit == usize::MAX { limit } else { 3 },
            );
            format!(
                " {}\n   {}\n   → {}",
                one_line(&format!("{check} of {names}")),
                one_line(reason),
                one_line(remedy)
            )
        });
    let more = (groups.len() > limit)
        .then(|| format!(" and {} more; --all lists them", groups.len() - limit));
    let lines: Vec<_> = lines.chain(more).collect();
    if lines.is_empty() {
        String::new()
    } else {
        format!("{heading}\n{}", lines.join("\n"))
    }
}

pub fn writes(writes: &[Write], dry_run: bool, limit: usize) -> String {
    let row = |write: &Write| {
        let (done, planned) = match write.action {
            Verb::Raised => ("raised", "would raise"),
            Verb::Updated => ("updated", "would update"),
            Verb::Resolved => ("resolved", "would resolve"),
        };
        vec![
            cell(if dry_run { planned } else { done }),
            cell(format!(
                "{} of {}",
                write.key.check,
                write.key.entity.name()
            )),
            cell(write.incident.as_str()),
        ]
    };
    render(
        table(&["Incident", "About", "URN"]),
        writes.iter().map(row).collect(),
        limit,
    )
}
