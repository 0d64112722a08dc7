//! `dataforge accept`.

use std::sync::Arc;

use anyhow::Result;
use jiff::civil::Date;

use super::{Exit, Format, scan_text};
use crate::{
    app::{
        App,
        accept::{self, Decision},
        names,
    },
    domain::text,
};

#[derive(clap::Args)]
pub struct Args {
    /// A dataset or a model, by its name or URN; or an incident, to accept only what that is about
    name: String,
    /// Make the distribution of the week up to this date the baseline, in place of the present one
    #[arg(long, value_name = "DATE")]
    as_of: Option<Date>,
    /// Accept only the distribution of this column. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "as_of")]
    column: Vec<String>,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let decision = match args.as_of {
        Some(date) => Decision::AsOf(date),
        None if args.column.is_empty() => Decision::Present,
        None => Decision::Columns(args.column),
    };
    let urn = names::one(app, &args.name, names::CHECKED).await?;
    let acceptance = accept::accept(app, &urn, &decision).await?;
    format.show(&acceptance, || {
        let verb = if acceptance.dry_run {
            "Would accept"
        } else {
            "Accepted"
        };
        let name = text::one_line(&acceptance.entity.name());
        let lines: Vec<_> = acceptance
            .accepted
            .iter()
            .map(|accepted| {
                format!(
                    "{verb} the {} of {name}: {}.",
                    accepted.check, accepted.baseline
                )
            })
            .chain(acceptance.refused.iter().map(|refused| {
                format!(
                    "Could not accept the {} of {name}: {}.",
                    refused.check,
                    text::one_line(&refused.reason)
                )
            }))
            .collect();
        format!(
            "{}\n\n{}",
            lines.join("\n"),
            scan_text::writes(&acceptance.writes, acceptance.dry_run, usize::MAX)
        )
    })?;
    Ok(
        if acceptance
            .refused
            .iter()
            .any(|refused| refused.has_open_incident)
        {
            Exit::Failing
        } else {
            Exit::Clean
        },
    )
}
