//! `dataforge drift`: its arguments, and the wording that its terminal and HTML reports share.

mod html;
mod terminal;
mod trend;

use std::path::{Path, PathBuf};

use anyhow::Result;
use dataforge_adapters::Source;

use super::{Exit, Global, output};
use crate::{
    app::drift::{self, Options, Report, Side},
    domain::{text, time},
    monitor::drift::{
        ColumnComparison, Diagnosis, Method, RepeatedRows, Rule, Status, Wording, words,
    },
};

#[derive(clap::Args)]
pub struct Args {
    /// The data as it should be, such as the training set: a file, folder, glob or source URL
    reference: String,
    /// The data to judge
    current: String,
    /// Each row's time. With it, the reference's own swing from day to day raises no alarm
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// Always search this column's segments, however small. May be repeated
    #[arg(long = "segment", value_name = "COLUMN")]
    segments: Vec<String>,
    /// Also write a self-contained report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// `default`, or `textbook` for PSI above the threshold or a KS p-value below 0.05
    #[arg(long, value_name = "NAME")]
    rule: Option<Method>,
}

pub async fn run(args: Args, global: &Global) -> Result<Exit> {
    let configured = global.settings()?.drift_rule();
    let rule = Rule {
        method: args.rule.unwrap_or(configured.method),
        ..configured
    };
    output::refuse_to_overwrite(args.html.as_deref(), [&args.reference, &args.current])?;
    let source = |text: &str| Source::parse(text, Path::new("")).map(Source::attended);
    let options = Options {
        time_column: args.time_column,
        segments: args.segments,
        rule,
        is_charted: args.html.is_some(),
    };
    let report = drift::run(&source(&args.reference)?, &source(&args.current)?, &options).await?;
    if let Some(page) = &args.html {
        output::write_page(page, &html::render(&report)?)?;
    }
    let json = output::WithSummary {
        summary: summary(&report),
        report: &report,
    };
    global.format.show(&json, || terminal::render(&report))?;
    match report.comparison.why_unknown() {
        Some(why) => anyhow::bail!("no column could be judged: {why}"),
        None if report.comparison.status == Status::Failing => Ok(Exit::Failing),
        None => Ok(Exit::Clean),
    }
}

/// The headline, and the one finding that belongs to no column.
fn summary(report: &Report) -> String {
    let sentences = [headline(report)].into_iter().chain(repeated_rows(report));
    sentences.collect::<Vec<_>>().join(". ")
}

/// "3 of 16 columns drifted".
fn headline(report: &Report) -> String {
    let columns = &report.comparison.columns;
    let judged = columns.iter().filter(|column| column.judged()).count();
    let verdict = match report.comparison.status {
        Status::Failing if columns.iter().all(|column| !column.drifted) => {
            format!(
                "Rows are repeated; no drift in {}",
                text::count(judged, "column")
            )
        }
        Status::Failing => {
            format!(
                "{} of {} drifted",
                report.comparison.drifted().count(),
                text::count(judged, "column")
            )
        }
        Status::Ok => format!("No drift in {}", text::count(judged, "column")),
        Status::Unknown => return "No column could be judged".into(),
    };
    match columns.len() - judged {
        0 => verdict,
        skipped => format!("{verdict}; {skipped} more not judged"),
    }
}

/// What a reader must know to weigh the verdicts.
fn notes(report: &Report) -> Vec<String> {
    let cut = report.window.iter().map(|window| {
        let start = time::instant(window.range.start);
        let end = time::instant(window.range.end);
        format!(
            "Judged whole days only, {start} to {end}; {} rows outside them were left out.",
            words::count(window.rows_left_out)
        )
    });
    let textbook = (report.comparison.rule.method == Method::Textbook).then(|| {
        format!(
            "Textbook rule: PSI above {}, or a KS p-value below 0.05.",
            report.comparison.rule.psi_threshold
        )
    });
    let by_hour = report.reference_window.map(|_| {
        "The current data is part of a day, so it was judged against the reference's last week, \
         hour by hour."
            .to_owned()
    });
    let sides = [
        ("the reference", &report.reference),
        ("the current data", &report.current),
    ];
    let left_out = sides.into_iter().flat_map(|(name, side)| {
        let notes = side.left_out.iter();
        notes.map(move |note| format!("In {name}, {}.", text::one_line(note)))
    });
    left_out.chain(cut).chain(by_hour).chain(textbook).collect()
}

/// "52,000 rows, 2013-03-04 to 2013-04-28".
fn extent(side: &Side) -> String {
    let rows = output::row_count(side.rows);
    match side.profile.periods.as_ref().map(|periods| {
        [periods.oldest, periods.newest].map(|at| at.strftime("%Y-%m-%d").to_string())
    }) {
        Some([first, last]) if first == last => format!("{rows}, {first}"),
        Some([first, last]) => format!("{rows}, {first} to {last}"),
        None => rows,
    }
}

/// Why a column drifted, was not judged, or is steady although it may not look so.
fn findings(report: &Report, column: &ColumnComparison) -> Vec<String> {
    let high_psi = column
        .psi
        .is_some_and(|psi| psi > report.comparison.rule.psi_threshold);
    match &column.skipped {
        Some(skip) => vec![text::one_line(&skip.to_string())],
        None if column.drifted => column.clauses(Wording::Full),
        None if column.kind.has_only_nulls_judged() => vec!["only its nulls are judged".into()],
        None if high_psi && report.reference.profile.periods.is_some() => {
            vec!["within chance or its usual swing".into()]
        }
        None if high_psi => vec!["within chance".into()],
        None => Vec::new(),
    }
}

/// What a drifted column looks like, and the next step.
fn advice(diagnosis: Diagnosis) -> String {
    format!(
        "Looks like {}. {}",
        diagnosis.looks_like(),
        diagnosis.next_step()
    )
}

/// The finding on repeated rows, which belongs to no column, and its next step.
fn repeated_rows(report: &Report) -> Option<String> {
    let repeated = report.comparison.repeated_rows?;
    Some(format!(
        "Repeated rows: {repeated}. {}",
        RepeatedRows::NEXT_STEP
    ))
}

/// PSI, the KS statistic and its p-value.
fn figures(column: &ColumnComparison) -> [String; 3] {
    let fixed = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.3}"));
    let tiny = column.ks_p_value.is_some_and(|p_value| p_value < 0.001);
    [
        fixed(column.psi),
        fixed(column.ks_statistic),
        if tiny {
            "<0.001".into()
        } else {
            fixed(column.ks_p_value)
        },
    ]
}
