//! `dataforge impact`.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};

use super::{Exit, Format, annotations, output, print_error};
use crate::{
    app::{
        App,
        guardian::{Local, comment, commits, impact::impact},
    },
    domain::text,
    github::GitHub,
};

#[derive(clap::Args)]
pub struct Args {
    /// The commits to read, from where the two ends parted
    #[arg(long, value_name = "BASE..HEAD")]
    git: String,
    #[command(flatten)]
    checkout: CheckoutArgs,
    /// Keep the result in one comment on this GitHub pull request
    #[arg(long, value_name = "NUMBER")]
    comment: Option<u64>,
    /// Pass although something that may break was not understood
    #[arg(long)]
    allow_not_understood: bool,
    /// Exit 1 also when a description or an addition was not understood
    #[arg(long, conflicts_with = "allow_not_understood")]
    strict: bool,
}

#[derive(clap::Args)]
pub struct CheckoutArgs {
    /// The git checkout
    #[arg(long, value_name = "DIR", default_value = ".")]
    checkout: PathBuf,
    /// The repo section of the config to use [default: the only one, or the one that a remote
    /// matches]
    #[arg(long, value_name = "NAME")]
    repo: Option<String>,
}

impl CheckoutArgs {
    /// Those that differ from the defaults.
    pub fn flags(&self) -> String {
        let checkout = self.checkout.to_str().filter(|folder| *folder != ".");
        let given = [("checkout", checkout), ("repo", self.repo.as_deref())].into_iter();
        given
            .filter_map(|(name, value)| Some(format!(" --{name} {}", text::shell_word(value?))))
            .collect()
    }

    pub async fn open(&self, app: &App) -> Result<Local> {
        Local::open(app, &self.checkout, self.repo.as_deref()).await
    }
}

pub async fn run(args: Args, app: &Arc<App>, format: Format) -> Result<Exit> {
    let local = args.checkout.open(app).await?;
    let analysis = local.analyse(app, Some(&args.git)).await?;
    let is_merged = local.why_unmerged(&analysis.range.head).await.is_none();
    commits::remember(app, &analysis, is_merged).await?;
    let impact = impact(app, &analysis, Some(&args.checkout.checkout)).await?;
    if annotations::are_read() && format == Format::Text && !impact.not_understood.is_empty() {
        output::print(&annotations::of_doubts(&impact.not_understood))?;
    }
    format.show(&impact, || {
        let sections = impact.sections(text::one_line).into_iter();
        let sections = sections
            .map(|section| format!("{}\n  {}\n\n", section.heading, section.lines.join("\n  ")));
        format!("{}{}.", sections.collect::<String>(), impact.headline())
    })?;
    if let Some(pull) = args.comment {
        comment::post(
            app,
            &GitHub::new(&app.settings.guardian, &local.repo.name)?,
            pull,
            &impact,
        )
        .await?;
    }
    let may_break = !impact.not_understood.is_empty() && !args.allow_not_understood;
    if may_break {
        print_how_to_allow();
    }
    if impact.breaks_anything() || may_break || (args.strict && !impact.notes.is_empty()) {
        return Ok(Exit::Failing);
    }
    if !impact.unreadable.is_empty() {
        bail!("part of the lineage could not be read, so a break cannot be ruled out");
    }
    Ok(Exit::Clean)
}

/// Says why a gate fails with nothing known to be broken, and what to do about it.
pub fn print_how_to_allow() {
    print_error(
        "what was not understood may break something; review it, then pass it with \
         --allow-not-understood",
    );
}
