//! `dataforge scan`, and the model selection that other commands share with it.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Exit, Format, Global, output, scan_html, scan_text};
use crate::{
    app::{
        App, names,
        notify::outbox,
        scan::{self, ModelFilter, Pass, Report, Step, Warning},
    },
    config::{Glob, Selector, SourceSpec},
    domain::Kind,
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
    /// Judge these rows in place of a dataset's or a model's own; implies --dry-run. Repeatable
    #[arg(long, num_args = 2, value_names = ["NAME", "SOURCE"])]
    source: Vec<String>,
    /// Compare it with these rows in place of its baseline; implies --dry-run. Repeatable
    #[arg(long, num_args = 2, value_names = ["NAME", "SOURCE"])]
    reference: Vec<String>,
    /// Also write a self-contained report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Selection {
    /// Only this model or model group, by its name or URN. Repeatable
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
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

impl Selection {
    pub async fn filter(self, app: &App) -> Result<ModelFilter> {
        Ok(ModelFilter {
            models: names::all(app, &self.model, &[Kind::Model]).await?,
            selector: Selector {
                pattern: self.pattern,
                tag: self.tag,
                platform: self.platform,
                domain: self.domain,
                alias: self.alias,
                stage: self.stage,
            },
        })
    }
}

/// Opens the app, with any rows that the flags give in place of the config's.
pub async fn open(args: &Args, global: &Global) -> Result<App> {
    let mut settings = global.settings()?;
    // Rows that are not the table's own must move no baseline, and raise or resolve no incident.
    settings.dry_run |= !(args.source.is_empty() && args.reference.is_empty());
    let mut app = App::open(settings, global.now).await?;
    for (pairs, is_reference) in [(&args.source, false), (&args.reference, true)] {
        for [name, place] in pairs.as_chunks().0 {
            let entity = names::one(&app, name, names::CHECKED).await?;
            let rows = Some(SourceSpec::typed(place)?);
            let rule = app.settings.rules.overrides.entry(entity).or_default();
            if is_reference {
                rule.reference = rows;
            } else {
                rule.source = rows;
            }
        }
    }
    Ok(app)
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let places = args.source.iter().chain(&args.reference);
    output::refuse_to_overwrite(args.html.as_deref(), places)?;
    let filter = args.selection.filter(app).await?;
    let bar = Bar::new();
    let pass = scan::scan(app, &filter, &|step| bar.show(step)).await;
    drop(bar);
    // Messages from earlier passes go out even if this one failed.
    let undelivered = outbox::flush(app).await;
    let Pass {
        mut report,
        assessment,
    } = pass?;
    for entity in app.settings.rules.overrides.keys() {
        let scope = &assessment.scope;
        ensure!(
            scope.reaches(entity),
            "no scanned model reaches {entity}, so the rows given for it were not checked"
        );
        ensure!(
            app.settings
                .rules
                .of(scope.lineage.asset(entity))
                .source
                .is_some(),
            "{entity} has a reference but no source to compare with it"
        );
    }
    report.warnings.extend(undelivered?.map(Warning::general));
    if let Some(page) = &args.html {
        output::write_page(page, &scan_html::render(&report, &assessment)?)?;
    }
    let json = output::WithSummary {
        summary: scan_text::summary(&report),
        report: &report,
    };
    format.show(&json, || scan_text::report(&report, args.all))?;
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
            .any(|finding| finding.severity >= level && (silenced_too || !finding.silenced))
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
