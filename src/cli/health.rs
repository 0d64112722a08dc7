//! `dataforge health`.

use std::sync::Arc;

use anyhow::Result;
use comfy_table::{Cell, Color};

use super::{
    Exit, Format,
    output::{cell, table},
};
use crate::app::{
    App,
    health::{self, ProbeStatus},
};

pub async fn run((): (), app: &Arc<App>, format: Format) -> Result<Exit> {
    let health = health::health(app).await?;
    format.show(&health, || {
        let mut table = table(&["Check", "Status", "Detail"]);
        for probe in &health.checks {
            let (word, colour) = match probe.status {
                ProbeStatus::Ok => ("ok", Color::Green),
                ProbeStatus::Limited => ("limited", Color::Yellow),
                ProbeStatus::Unknown => ("unknown", Color::Yellow),
                ProbeStatus::Failing => ("failing", Color::Red),
            };
            let fix = probe
                .fix
                .as_ref()
                .map_or(String::new(), |fix| format!(" → {fix}"));
            table.add_row([
                cell(&probe.name),
                Cell::new(word).fg(colour),
                cell(format!("{}{fix}", probe.detail)),
            ]);
        }
        table.trim_fmt()
    })?;
    match health
        .checks
        .iter()
        .find(|probe| probe.status == ProbeStatus::Failing)
    {
        Some(probe) if !health.catalog_usable => Err(anyhow::anyhow!("{}", probe.detail)),
        Some(_) => Ok(Exit::Failing),
        None => Ok(Exit::Clean),
    }
}
