//! `dataforge docs`.

pub(super) mod words;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};
use clap::{Args, Subcommand, builder::PossibleValuesParser};

use super::{
    Exit, Format, annotations,
    impact::{CheckoutArgs, print_how_to_allow},
    output, print_error, watch,
};
use crate::{
    app::{
        App,
        docs::{
            self, ConcurrentChange, Descriptions, DocReport, Options, Report, Target, Verification,
        },
        events, names,
        notify::outbox,
    },
    docs::{KINDS, Rename, Verdict},
    domain::text::shell_word,
};

#[derive(Subcommand)]
pub enum Action {
    /// Record that a document is true of the catalog as it is now
    VerifyDoc {
        /// An entity whose description it is, a file, or a folder of Markdown files
        #[arg(required = true, value_name = "NAME|FILE")]
        targets: Vec<Target>,
        /// Depend on this entity, in place of all that is one hop up. Repeatable, and remembered
        #[arg(long, value_name = "NAME")]
        against: Vec<String>,
        /// Forget an earlier --against
        #[arg(long, conflicts_with = "against")]
        one_hop: bool,
        /// Exit 3 unless the fingerprint is still the one that a check showed
        #[arg(long, value_name = "FINGERPRINT")]
        expect: Option<String>,
        #[command(flatten)]
        catalog: CatalogArgs,
    },
    /// Say whether an entity's description can still be trusted; writes nothing
    Status {
        #[arg(value_name = "NAME")]
        target: Target,
        #[command(flatten)]
        checking: CheckArgs,
    },
    /// Say whether files can still be trusted
    CheckDoc {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<Target>,
        #[command(flatten)]
        checking: CheckArgs,
    },
    /// Check the catalog's verified descriptions, and write each verdict to its entity
    CheckCatalog {
        /// Only these entities
        #[arg(value_name = "NAME")]
        entities: Vec<String>,
        /// Also list the descriptions that nobody has verified
        #[arg(long, conflicts_with = "entities")]
        all: bool,
        /// Give every change with its date, and the suggested edits
        #[arg(long)]
        explain: bool,
    },
    /// Check every Markdown file in a folder that git does not ignore
    CheckTree {
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        #[command(flatten)]
        checking: CheckArgs,
    },
    /// Show the renames that are certain as a diff, and make them with --yes
    ApplyEdits {
        #[arg(value_name = "NAME|FILE")]
        target: Target,
        /// Confirm that a column was renamed. Repeatable
        #[arg(long, value_name = "OLD=NEW")]
        rename: Vec<Rename>,
        /// Write the edits, and verify the document again if nothing else has changed
        #[arg(long, short)]
        yes: bool,
        #[command(flatten)]
        catalog: CatalogArgs,
    },
    /// The gate for CI: check a tree, explain what fails, and annotate it on GitHub
    Ci {
        #[arg(value_name = "PATH", default_value = ".")]
        paths: Vec<PathBuf>,
        /// Print GitHub's annotations, as happens by itself in GitHub Actions
        #[arg(long)]
        github: bool,
        #[command(flatten)]
        checking: CheckArgs,
    },
    /// Mark documents stale as the catalog changes, and tell their owners, until stopped
    Watch {
        /// Also watch the verified files of this folder's dataforge.lock
        #[arg(value_name = "DIR", default_value = ".")]
        folder: PathBuf,
        /// The time between full checks: seconds, or such as 5m [default:
        /// AGENT_POLL_INTERVAL_SECONDS, 300]
        #[arg(long, value_name = "TIME", value_parser = watch::interval)]
        interval: Option<std::time::Duration>,
    },
}

/// How the catalog is read.
#[derive(Args)]
pub struct CatalogArgs {
    /// Bind files that have no front matter by any entity name in the catalog
    #[arg(long)]
    discover: bool,
    /// Take the changes of these commits as if the catalog showed them already
    #[arg(long, value_name = "BASE..HEAD")]
    git: Option<String>,
    #[command(flatten)]
    checkout: CheckoutArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Give every change with its date, and the suggested edits
    #[arg(long)]
    explain: bool,
    /// Kinds of change that make nothing stale
    #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(KINDS))]
    ignore: Vec<String>,
    /// With --git, pass although something in the commits was not understood
    #[arg(long)]
    allow_not_understood: bool,
    #[command(flatten)]
    catalog: CatalogArgs,
}

impl Action {
    fn checking(&self) -> Option<&CheckArgs> {
        match self {
            Self::Status { checking, .. }
            | Self::CheckDoc { checking, .. }
            | Self::CheckTree { checking, .. }
            | Self::Ci { checking, .. } => Some(checking),
            _ => None,
        }
    }

    fn catalog(&self) -> Option<&CatalogArgs> {
        match self {
            Self::VerifyDoc { catalog, .. } | Self::ApplyEdits { catalog, .. } => Some(catalog),
            _ => self.checking().map(|checking| &checking.catalog),
        }
    }
}

impl CatalogArgs {
    /// As they were typed.
    fn flags(&self) -> String {
        let git = self
            .git
            .iter()
            .map(|range| format!(" --git {}{}", shell_word(range), self.checkout.flags()));
        git.chain(self.discover.then(|| " --discover".to_owned()))
            .collect()
    }

    async fn options(self, app: &App) -> Result<Options> {
        let mut options = Options {
            discover: self.discover,
            ..Options::default()
        };
        if let Some(range) = &self.git {
            let local = self.checkout.open(app).await?;
            let analysis = local.analyse(app, Some(range)).await?;
            options.unmerged = local.why_unmerged(&analysis.range.head).await;
            options.warnings = analysis
                .not_understood
                .iter()
                .map(|doubt| format!("not understood: {doubt}"))
                .collect();
            options.overlay = analysis.overlay();
            options.not_understood = analysis
                .not_understood
                .into_iter()
                .filter(|doubt| doubt.may_break)
                .collect();
        }
        Ok(options)
    }
}

impl CheckArgs {
    async fn options(self, app: &App) -> Result<Options> {
        let ignore = self.ignore.iter().map(|kind| kind.to_lowercase()).collect();
        Ok(Options {
            ignore,
            dated: self.explain,
            ..self.catalog.options(app).await?
        })
    }
}

pub async fn run(action: Action, app: &Arc<App>, format: Format) -> Result<Exit> {
    match act(action, app, format).await {
        Err(error) if error.is::<ConcurrentChange>() => {
            print_error(&format!("{error:#}"));
            Ok(Exit::Aborted)
        }
        result => result,
    }
}

async fn act(action: Action, app: &Arc<App>, format: Format) -> Result<Exit> {
    let flags = action.catalog().map(CatalogArgs::flags).unwrap_or_default();
    let allows_doubts = action
        .checking()
        .is_some_and(|checking| checking.allow_not_understood);
    let show = |report: Report, explain: bool| {
        format.show(&report, || words::report(&report, explain, &flags))?;
        report.errors.iter().for_each(|error| print_error(error));
        let may_be_stale = !report.not_understood.is_empty() && !allows_doubts;
        if may_be_stale {
            print_how_to_allow();
        }
        Ok(match exit(&report.docs) {
            _ if !report.errors.is_empty() => Exit::CouldNotWork,
            Exit::Clean if may_be_stale => Exit::Failing,
            exit => exit,
        })
    };
    match action {
        Action::VerifyDoc {
            targets,
            against,
            one_hop,
            expect,
            catalog,
        } => {
            let targets = Target::resolve(app, targets).await?;
            let against = names::described(app, &against).await?;
            let against = Some(against).filter(|against| one_hop || !against.is_empty());
            let verification = Verification {
                against,
                expected: expect,
            };
            let report =
                docs::verify(app, &targets, &verification, &catalog.options(app).await?).await?;
            format.show(&report, || words::verified(&report, app.settings.dry_run))?;
            Ok(Exit::Clean)
        }
        Action::Status { target, checking } => {
            let targets = Target::resolve(app, vec![target]).await?;
            let options = checking.options(app).await?;
            show(
                docs::check_tree(app, &targets, &options).await?,
                options.dated,
            )
        }
        Action::CheckDoc { files, checking } => {
            let options = checking.options(app).await?;
            show(docs::check_tree(app, &files, &options).await?, true)
        }
        Action::CheckCatalog {
            entities,
            all,
            explain,
        } => {
            let entities = names::described(app, &entities).await?;
            let descriptions = if all {
                Descriptions::All
            } else {
                Descriptions::Verified
            };
            let options = Options {
                dated: explain,
                ..Options::default()
            };
            show(
                docs::check_catalog(app, &entities, descriptions, &options).await?,
                explain,
            )
        }
        Action::CheckTree { folder, checking } => {
            let options = checking.options(app).await?;
            show(
                docs::check_tree(app, &[Target::Path(folder)], &options).await?,
                options.dated,
            )
        }
        Action::ApplyEdits {
            target,
            rename,
            yes,
            catalog,
        } => {
            let options = Options {
                renames: rename,
                ..catalog.options(app).await?
            };
            let target = Target::resolve(app, vec![target]).await?.remove(0);
            let applied = docs::apply_edits(app, &target, &options, yes).await?;
            format.show(&applied, || words::applied(&applied, &flags))?;
            if let Some(why) = applied.refused.filter(|_| yes && !app.settings.dry_run) {
                bail!("the description was not edited: {why}");
            }
            Ok(exit(&applied.docs))
        }
        Action::Ci {
            paths,
            github,
            checking,
        } => {
            let paths: Vec<_> = paths.into_iter().map(Target::Path).collect();
            let report = docs::check_tree(app, &paths, &checking.options(app).await?).await?;
            let annotations = annotations::of_docs(&report);
            if (github || annotations::are_read())
                && format == Format::Text
                && !annotations.is_empty()
            {
                output::print(&annotations)?;
            }
            show(report, true)
        }
        Action::Watch { folder, interval } => {
            let every = interval.unwrap_or(app.settings.poll_interval);
            let show =
                |report: &Report| format.show(report, || words::report(report, true, &flags));
            tokio::select! {
                () = watch::stop_signal()? => Ok(Exit::Clean),
                Err(error) = docs::Live::new(app, &folder).run(every, true, show) => Err(error),
                never = events::follow(app) => match never {},
                never = outbox::keep_delivering(app) => match never {},
            }
        }
    }
}

fn exit(docs: &[DocReport]) -> Exit {
    let has = |verdict| docs.iter().any(|doc| doc.verdict == verdict);
    match (
        has(Verdict::Unknown),
        has(Verdict::Stale) || has(Verdict::Unverified),
    ) {
        (true, _) => Exit::CouldNotWork,
        (false, true) => Exit::Failing,
        (false, false) => Exit::Clean,
    }
}
