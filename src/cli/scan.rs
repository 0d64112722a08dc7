//! `dataforge scan`, and the model selection that other commands share with it.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Exit, Format, scan_text};
use crate::{
    app::{
        App,
        notify::outbox,
        scan::{self, ModelFilter, Report, Step, Warning},
    },
    config::{Glob, Selector},
    domain::Urn,
    monitor::Severity,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The mildest result that exits 1
    #[arg(
        long,
        value_enum,
        default_value = "warn",
        value_name = "LEVEL",
        ignore_case = true
    )]
    fail_on: FailOn,
    /// List every model and gap, and not only the first of each
    #[arg(long)]
    all: bool,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Selection {
    /// Only this model. Repeatable
    #[arg(long, value_name = "URN")]
    model: Vec<Urn>,
    /// Only models whose URN or name matches this glob
    #[arg(long = "match", value_name = "GLOB")]
    pattern: Option<Glob>,
    /// Only models with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only models on this platform
    #[arg(long)]
    platform: Option<String>,
    /// Only models in this domain
    #[arg(long)]
    domain: Option<String>,
    /// Only model versions with this alias, such as champion
    #[arg(long)]
    alias: Option<String>,
    /// Only model versions in this MLflow stage, such as production
    #[arg(long)]
    stage: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    /// Any check that could not run, too: the gate before a retrain
    Unknown,
    Warn,
    Critical,
    Never,
}

impl From<Selection> for ModelFilter {
    fn from(
        Selection {
            model,
            pattern,
            tag,
            platform,
            domain,
            alias,
            stage,
        }: Selection,
    ) -> Self {
        Self {
            models: model,
            selector: Selector {
                pattern,
                tag,
                platform,
                domain,
                alias,
                stage,
            },
        }
    }
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let bar = Bar::new();
    let pass = scan::scan(app, &args.selection.into(), &|step| bar.show(step)).await;
    drop(bar);
    // Messages from earlier passes go out even if this one failed.
    let undelivered = outbox::flush(app).await;
    let mut report = pass?.report;
    report.warnings.extend(undelivered?.map(Warning::general));
    format.show(&report, || scan_text::report(&report, args.all))?;
    for error in &report.errors {
        super::print_error(error);
    }
    Ok(exit(&report, args.fail_on))
}

fn exit(report: &Report, fail_on: FailOn) -> Exit {
    let reaches = |level, silenced_too| {
        report
            .findings
            .iter()
            .any(|it| it.severity >= level && (silenced_too || !it.silenced))
    };
    let is_failing = match fail_on {
        FailOn::Unknown => reaches(Severity::Warn, true) || !report.unknown.is_empty(),
        FailOn::Warn => reaches(Severity::Warn, false),
        FailOn::Critical => reaches(Severity::Critical, false),
        FailOn::Never => false,
    };
    match (
        report.errors.is_empty() && !report.looked_at_nothing,
        is_failing,
    ) {
        (false, _) => Exit::CouldNotWork,
        (true, true) => Exit::Failing,
        (true, false) => Exit::Clean,
    }
}

/// A pass's progress, drawn only when stderr is a terminal.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {bar:24} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(5).with_style(style);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        Self(bar)
    }

    pub fn show(&self, step: Step) {
        let (position, message) = match step {
            Step::Listing => (1, "listing models".to_owned()),
            Step::Walking { entities } => (2, format!("walking lineage: {entities} entities")),
            Step::Checking { datasets } => (3, format!("checking {datasets} datasets")),
            Step::Writing { changes } => (4, format!("writing {changes} incident changes")),
        };
        self.0.set_position(position);
        self.0.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
