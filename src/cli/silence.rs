//! `dataforge silence`.

use std::sync::Arc;

use anyhow::Result;
use jiff::SignedDuration;
use serde_json::json;

use super::{
    Exit, Format,
    output::{cell, table},
};
use crate::{
    app::{
        App, names,
        silence::{self, Silences},
    },
    domain::{text::one_line, time},
};

#[derive(clap::Args)]
pub struct Args {
    /// A dataset, model or platform, by its name or URN; or an incident. Without one, lists the silences in force
    #[arg(requires = "what")]
    name: Option<String>,
    /// How long, such as 4h or 2d
    #[arg(long = "for", value_name = "TIME", value_parser = time::parse_duration, group = "what", requires = "name")]
    length: Option<SignedDuration>,
    /// Why, for whoever finds it silenced
    #[arg(long, default_value = "no reason given")]
    reason: String,
    /// End its silence now
    #[arg(long, group = "what", requires = "name")]
    lift: bool,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let dry_run = if app.settings.dry_run {
        " (dry run, nothing was saved)"
    } else {
        ""
    };
    let urn = match &args.name {
        Some(name) => Some(names::one(app, name, names::CHECKED_OR_PLATFORM).await?),
        None => None,
    };
    match (urn, args.length) {
        (Some(urn), Some(length)) => {
            let made = silence::silence(app, &urn, length, &args.reason).await?;
            format.show(&made, || {
                one_line(&format!(
                    "{} is silenced until {}{dry_run}.",
                    made.entity.name(),
                    time::instant(made.until)
                ))
            })?;
        }
        (Some(urn), None) => {
            let lifted = silence::lift(app, &urn).await?;
            format.show(&lifted, || {
                one_line(&format!(
                    "{} is no longer silenced{dry_run}.",
                    lifted.entity.name()
                ))
            })?;
        }
        (None, _) => {
            let silences = Silences::load(app).await?.sorted();
            format.show(&json!({"silences": silences}), || {
                let mut table = table(&["Entity", "Until", "Reason"]);
                table.add_rows(silences.iter().map(|silence| {
                    [
                        cell(silence.entity.as_str()),
                        cell(time::instant(silence.until)),
                        cell(&silence.reason),
                    ]
                }));
                if silences.is_empty() {
                    "Nothing is silenced.".to_owned()
                } else {
                    table.trim_fmt()
                }
            })?;
        }
    }
    Ok(Exit::Clean)
}
