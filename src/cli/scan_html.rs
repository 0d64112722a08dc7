//! A pass's report as one page that loads nothing and runs nothing. The template escapes all text.

use askama::Template;

use super::scan_text;
use crate::{
    app::scan::{Assessment, FindingReport, ModelReport, Report},
    domain::{Lineage, Urn, text},
    monitor::{CheckKey, Description, Severity, Status},
};

const ROWS_SHOWN: usize = 200;
const MODELS_NAMED: usize = 5;

#[derive(Template)]
#[template(path = "scan.html", whitespace = "minimize")]
struct Page<'a> {
    report: &'a Report,
    lineage: &'a Lineage,
    /// Such as "3 models: 1 failing, 0 unknown, 2 ok".
    headline: &'a str,
    writes: &'a str,
    /// Failing first.
    models: Vec<&'a ModelReport>,
    findings: Vec<(&'a FindingReport, Description)>,
}

pub fn render(report: &Report, assessment: &Assessment) -> askama::Result<String> {
    let mut models: Vec<_> = report.models.iter().collect();
    models.sort_by_key(|model| model.status);
    let findings = report
        .findings
        .iter()
        .filter_map(|finding| Some((finding, describe(finding, assessment)?)));
    let summary = scan_text::summary(report);
    let (headline, writes) = summary.split_once(". ").unwrap_or((&summary, ""));
    let page = Page {
        report,
        lineage: &assessment.scope.lineage,
        headline,
        writes,
        models,
        findings: findings.collect(),
    };
    page.render()
}

/// A check may have `info` notes beside its alert, or notes alone. The title tells them apart.
fn describe(finding: &FindingReport, assessment: &Assessment) -> Option<Description> {
    let key = CheckKey::new(&finding.entity, &finding.check);
    let alert = assessment.alerts.get(&key).map(|alert| &alert.finding);
    let notes = assessment.results.notes.iter();
    let notes = notes.filter(|(own, _)| *own == key).map(|(_, note)| note);
    alert
        .into_iter()
        .chain(notes)
        .map(|found| found.evidence.description(&key.entity))
        .find(|description| description.title == finding.title)
}

// Templates pass every argument by reference.
impl Page<'_> {
    fn overall(&self) -> Status {
        (self.models.first()).map_or(Status::Unknown, |worst| worst.status)
    }

    /// The class that colours a status.
    fn mood(&self, status: &Status) -> &'static str {
        match status {
            Status::Ok => "good",
            Status::Failing => "bad",
            Status::Unknown => "unsure",
        }
    }

    fn severity_mood(&self, severity: &Severity) -> &'static str {
        match severity {
            Severity::Critical => "bad",
            Severity::Warn => "unsure",
            Severity::Info => "good",
        }
    }

    fn names(&self, urns: &[Urn]) -> String {
        text::list(urns.iter().map(|urn| self.lineage.name(urn)), MODELS_NAMED)
    }

    fn plain(&self, markdown: &str) -> String {
        markdown.replace("**", "").replace('`', "")
    }
}
