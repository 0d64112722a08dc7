//! `dataforge audit`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{
    Exit, Format,
    output::{cell, table},
};
use crate::{
    app::{App, names},
    domain::time,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only the entries about this entity
    #[arg(long, value_name = "NAME")]
    entity: Option<String>,
    /// How many entries to show, newest first
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Start below the entry with this id
    #[arg(long, value_name = "ID")]
    before: Option<String>,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let entity = match &args.entity {
        Some(name) => Some(names::one(app, name, names::CHECKED).await?),
        None => None,
    };
    let entries = app
        .store
        .audit_trail(entity.as_ref(), args.before.as_deref(), args.limit)
        .await?;
    let next = entries
        .last()
        .filter(|_| entries.len() == args.limit as usize)
        .map(|entry| &entry.id);
    format.show(&json!({"entries": entries, "next": next}), || {
        if entries.is_empty() {
            return "The audit trail is empty.".to_owned();
        }
        let mut table = table(&["Time", "Kind", "By", "What"]);
        for entry in &entries {
            let kind = json!(entry.kind)
                .as_str()
                .unwrap_or_default()
                .replace('_', " ");
            table.add_row(
                [
                    &time::instant(entry.at),
                    &kind,
                    &entry.actor,
                    &entry.summary,
                ]
                .map(cell),
            );
        }
        table.trim_fmt()
            + &next
                .map(|id| format!("\nFor older entries, add --before {id}"))
                .unwrap_or_default()
    })?;
    Ok(Exit::Clean)
}
