//! `dataforge propose`.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::{Exit, Format, impact::CheckoutArgs, proposals};
use crate::{
    app::{App, guardian::propose::propose},
    domain::text,
};

#[derive(clap::Args)]
pub struct Args {
    /// The merged commits to read
    #[arg(
        long,
        value_name = "BASE..HEAD",
        required_unless_present = "audit",
        conflicts_with = "audit"
    )]
    git: Option<String>,
    /// Compare everything at HEAD with the catalog
    #[arg(long)]
    audit: bool,
    #[command(flatten)]
    checkout: CheckoutArgs,
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let local = args.checkout.open(app).await?;
    let analysis = local.analyse(app, args.git.as_deref()).await?;
    if !app.settings.dry_run
        && let Some(why) = local.why_unmerged(&analysis.range.head).await
    {
        bail!("{why}; use --dry-run to see the proposals, or set `branch` in [[repo]]");
    }
    let proposed = propose(app, &analysis, &local.checkout).await?;
    format.show(&proposed, || {
        let doubts = proposed
            .not_understood
            .iter()
            .map(|doubt| format!("Not understood: {doubt}"));
        let skipped = proposed
            .skipped
            .iter()
            .map(|path| format!("Not read, as a test or outside `paths`: {path}"));
        let notes: String = doubts
            .chain(skipped)
            .map(|line| text::one_line(&line) + "\n")
            .collect();
        format!("{}\n{notes}", proposals::listing(app, &proposed.proposals))
    })?;
    proposals::finish(app, &proposed.errors, false).await
}
