//! `dataforge init`.

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use comfy_table::Cell;
use serde_json::json;

use super::{
    Exit, Global,
    output::{cell, table},
    scan::Bar,
    scan_text::{gap_list, render, row_limit},
};
use crate::{
    app::{
        App,
        init::{self, Coverage},
    },
    config::{DEFAULT_FILE, Settings},
};

#[derive(clap::Args)]
pub struct Args {
    /// List every model and gap, and not only the first of each
    #[arg(long)]
    all: bool,
}

pub async fn run(args: Args, mut global: Global) -> Result<Exit> {
    let path = global.config.clone().unwrap_or(PathBuf::from(DEFAULT_FILE));
    global.config.take_if(|path| !path.exists());
    let settings = global.settings()?;
    let will_write = !settings.dry_run && !path.exists();
    // It only looks, so it leaves no state behind.
    let app = App::open(
        Settings {
            dry_run: true,
            ..settings
        },
        global.now,
    )
    .await?;
    let bar = Bar::new();
    let coverage = init::coverage(&app, &|step| bar.show(step)).await?;
    drop(bar);
    if will_write {
        let written = File::create_new(&path)
            .and_then(|mut file| file.write_all(coverage.starter_config(&app.checks).as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let result = json!({"models": coverage.models, "gaps": coverage.gaps, "config": path, "written": will_write});
    global.format.show(&result, || {
        let fate = if will_write {
            "now holds a rule for each gap, commented out"
        } else {
            "was left as it is"
        };
        format!(
            "{}\n\n{} {fate}. Next, run `dataforge scan`.",
            text(&coverage, row_limit(args.all)).trim_end(),
            path.display()
        )
    })?;
    Ok(Exit::Clean)
}

fn text(coverage: &Coverage, limit: usize) -> String {
    if coverage.models.is_empty() {
        return "The catalog has no live ML model to watch. Ingest some first, from MLflow, SageMaker or Vertex AI."
            .to_owned();
    }
    let rows = coverage.models.iter().map(|model| {
        let watched = coverage.checks.iter().map(|check| {
            cell(format!(
                "{} of {}",
                model.watched.get(check).unwrap_or(&0),
                model.inputs
            ))
        });
        [cell(model.urn.name()), Cell::new(model.inputs)]
            .into_iter()
            .chain(watched)
            .collect()
    });
    let checks: Vec<_> = coverage
        .checks
        .iter()
        .map(|check| check.capitalized())
        .collect();
    let headings: Vec<_> = ["Model", "Inputs"]
        .into_iter()
        .chain(checks.iter().map(String::as_str))
        .collect();
    let models = render(table(&headings), rows.collect(), limit);
    let gaps = coverage
        .gaps
        .iter()
        .map(|gap| (&gap.check, &gap.entity, &*gap.reason, &*gap.remedy));
    format!("{models}\n\n{}", gap_list("Not watched:", gaps, limit))
}
