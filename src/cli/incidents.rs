//! `dataforge incidents`.

use std::sync::Arc;

use anyhow::Result;
use comfy_table::Cell;
use serde_json::json;

use super::{
    Exit, Format,
    output::{cell, table},
    scan_text::severity_cell,
};
use crate::{
    app::{App, incidents},
    domain::time,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only those on this dataset, or that hurt this model or model group
    name: Option<String>,
    /// Also list the latest resolved incident of each check
    #[arg(long)]
    all: bool,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let incidents = incidents::about(app, args.name.as_deref(), args.all).await?;
    format.show(&json!({"incidents": incidents}), || {
        if incidents.is_empty() {
            return "No open incidents.".to_owned();
        }
        let mut table = table(&["Severity", "Since", "Title", "Models", "Incident"]);
        for report in &incidents {
            let severity = report
                .severity
                .filter(|_| report.incident.active)
                .map_or_else(|| cell(report.state.to_lowercase()), severity_cell);
            let since = cell(time::instant(report.incident.started));
            let models = Cell::new(report.affected_model_count);
            table.add_row([
                severity,
                since,
                cell(&report.incident.title),
                models,
                cell(report.incident.urn.as_str()),
            ]);
        }
        table.trim_fmt()
    })?;
    Ok(Exit::Clean)
}
