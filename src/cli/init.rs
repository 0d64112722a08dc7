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
            .and_then(|mut file| file.write_all(coverage.starter_config.as_bytes()));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let result = json!({"models": coverage.models, "gaps": coverage.gaps, "suggestions": coverage.suggestions, "config": path, "written": will_write});
    global.format.show(&result, || {
        let fate = if will_write {
            "now holds a rule for each gap and suggestion, commented out"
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
    let parts = [
        models,
        gap_list("Not watched:", gaps, limit),
        suggestions(coverage, limit),
    ];
    parts.map(|part| part.trim_end().to_owned()).join("\n\n")
}

fn suggestions(coverage: &Coverage, limit: usize) -> String {
    let mut rows = Vec::new();
    for suggestion in &coverage.suggestions {
        let inputs = suggestion.inputs.iter();
        let inputs = inputs.map(|input| ("input", &input.urn, suggestion.reason_for_input(input)));
        let logs = suggestion
            .log
            .iter()
            .map(|log| ("log", &log.urn, suggestion.reason_for_log(log)));
        for (role, dataset, reason) in inputs.chain(logs) {
            let platform = dataset
                .platform()
                .map(|platform| platform.name().into_owned());
            let name = format!("{} ({})", dataset.name(), platform.unwrap_or_default());
            rows.push(vec![
                cell(suggestion.model.name()),
                cell(role),
                cell(name),
                cell(reason),
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    let table = table(&["Model", "May have as its", "Dataset", "Because"]);
    format!("For you to confirm:\n{}", render(table, rows, limit))
}
