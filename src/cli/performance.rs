//! `dataforge performance`: its arguments.

mod chart;
mod html;
mod json;
mod terminal;
mod wording;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dataforge_adapters::Source;

use super::{Exit, Global, output};
use crate::app::performance::{self, Options};
use crate::performance::{Roles, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Scored and labelled rows that the model was not trained on: a file, folder, glob or URL
    reference: String,
    /// The model's log: features and predictions, and any labels that have arrived
    current: String,
    /// A probability, a regression's prediction, or a list with a probability for each class
    #[arg(long, value_name = "COLUMN", value_delimiter = ',', required = true)]
    prediction: Vec<String>,
    /// What really happened
    #[arg(long, value_name = "COLUMN")]
    label: String,
    /// Where the labels are, if not in the log
    #[arg(long, value_name = "SOURCE", requires = "on")]
    labels: Option<String>,
    /// The column that joins --labels to the log
    #[arg(long, value_name = "KEY", requires = "labels")]
    on: Option<String>,
    /// Each row's time. With it, the reference's own swing from day to day raises no alarm
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    /// Also measure the rows of each value of these columns
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    segment: Vec<String>,
    /// The label that each prediction column is the chance of [default: worked out]
    #[arg(
        long,
        value_name = "LABEL",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    class: Vec<String>,
    /// Take the label for a number, even if it has only a few values
    #[arg(long, conflicts_with = "class")]
    regression: bool,
    /// Columns that are no features of the model
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Also write a self-contained report
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub async fn run(args: Args, global: &Global) -> Result<Exit> {
    args.check()?;
    let source = |text: &str| Source::parse(text, Path::new("")).map(Source::attended);
    let labels = args.labels.as_deref().map(source).transpose()?;
    let options = Options {
        roles: Roles {
            predictions: args.prediction,
            label: args.label,
            time: args.time_column,
            ignored: args.ignore.into_iter().chain(args.on.clone()).collect(),
        },
        classes: args.class,
        is_regression: args.regression,
        labels: labels.zip(args.on),
        segments: args.segment,
    };
    let report =
        performance::run(&source(&args.reference)?, &source(&args.current)?, options).await?;
    if let Some(page) = &args.html {
        output::write_page(page, &html::render(&report)?)?;
    }
    (global.format).show(&json::render(&report), || terminal::render(&report))?;
    Ok(match report.verdict.status {
        Status::Failing => Exit::Failing,
        Status::Ok | Status::Unknown => Exit::Clean,
    })
}

impl Args {
    fn check(&self) -> Result<()> {
        let sources = [&self.reference, &self.current]
            .into_iter()
            .chain(&self.labels);
        output::refuse_to_overwrite(self.html.as_deref(), sources)?;
        let columns = self.prediction.len();
        ensure!(
            self.class.is_empty() || self.class.len() == columns,
            "--class needs one label for each --prediction column"
        );
        ensure!(
            !self.regression || columns == 1,
            "--regression needs a single --prediction column"
        );
        let mut named: Vec<_> = self.prediction.iter().chain([&self.label]).collect();
        named.sort_by_key(|name| name.to_lowercase());
        ensure!(
            !named.windows(2).any(|pair| pair[0] == pair[1]),
            "--prediction and --label must name different columns, each once"
        );
        Ok(())
    }
}
