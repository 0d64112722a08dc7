//! The command line: a thin entry point over `app`. Results go to stdout; logs and progress to stderr.

mod accept;
mod annotations;
mod audit;
mod critmin;
mod demo;
mod docs;
mod drift;
mod explain;
mod health;
mod impact;
mod incidents;
mod init;
mod logging;
mod output;
mod performance;
mod proposals;
mod propose;
mod replay;
mod scan;
mod scan_html;
mod scan_text;
mod silence;
mod watch;

use std::{io::Write, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use jiff::Timestamp;

use self::output::Format;
use crate::{
    app::{App, dependencies},
    config::{self, Flags, Settings},
    domain::{text, time},
};

/// Watches the data behind every ML model in DataHub, and keeps one incident there for each failure.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

const EXIT_CODES: &str = "Exit codes: 0 clean, 1 something failing or stale, 2 could not do the job, 3 aborted by a concurrent change.";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Global {
    /// The config file [default: dataforge.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where baselines and history are kept: a folder or a postgres:// URL [default: .dataforge/state]
    #[arg(long, global = true, value_name = "PLACE")]
    state: Option<String>,
    /// Read this DataHub metadata file in place of a server; writes go to the state. Repeatable
    #[arg(long, global = true, value_name = "FILE")]
    catalog: Vec<PathBuf>,
    /// Log each statement that is sent to a database or warehouse
    #[arg(long, global = true)]
    show_sql: bool,
    /// How to print the result
    #[arg(
        long,
        global = true,
        value_enum,
        default_value = "text",
        ignore_case = true
    )]
    format: Format,
    /// How to write logs [default: DATAFORGE_LOG_FORMAT, text]
    #[arg(
        long,
        global = true,
        value_enum,
        value_name = "FORMAT",
        ignore_case = true
    )]
    log_format: Option<Format>,
    /// Show what would be written, and change neither the catalog nor the state
    #[arg(long, global = true)]
    dry_run: bool,
    /// Judge as if it were this time, such as when a metadata file was written
    #[arg(long, global = true, value_name = "TIME", value_parser = time::parse_instant)]
    now: Option<Timestamp>,
}

#[derive(Subcommand)]
enum Command {
    /// Play the whole story on a generated catalog; needs no DataHub and touches none of your files
    Demo(demo::Args),
    /// Show what can be watched and what cannot, and write a starter config
    Init(init::Args),
    /// Try each configured dependency and privilege, and say how to fix what fails
    Health,
    /// Check every model's inputs once, and bring the incidents into line
    Scan(Box<scan::Args>),
    /// List the incidents that the present config would have opened in the past; writes nothing
    Replay(replay::Args),
    /// Scan on an interval or a cron schedule, until stopped
    Watch(Box<watch::Args>),
    /// List the open incidents
    Incidents(incidents::Args),
    /// Show a model's or dataset's lineage as a tree, with each check's state and history
    Explain(explain::Args),
    /// Make a dataset's present schema and data its baseline
    Accept(accept::Args),
    /// Hold back new incidents and messages about something, for a time
    Silence(silence::Args),
    /// Check documents against the catalog, and repair them
    #[command(subcommand)]
    Docs(docs::Action),
    /// Serve the MCP tools on stdin and stdout
    Mcp,
    /// Show the columns, features, models and docs that some commits would break
    Impact(impact::Args),
    /// Correct the catalog to follow merged commits, or a whole checkout
    Propose(propose::Args),
    /// Review the corrections that have been proposed
    #[command(subcommand)]
    Proposals(proposals::Action),
    /// Show every event, decision, model call and write
    Audit(audit::Args),
    /// Compare two sources, column by column; needs no catalog
    Drift(drift::Args),
    /// Measure a model's performance, or estimate it without labels; needs no catalog
    Performance(Box<performance::Args>),
    /// Score filings and news for critical-mineral risk, with the worked lexicon model
    #[command(subcommand)]
    Critmin(critmin::Action),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of dataforge.toml, for editors
    Schema,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Clean = 0,
    Failing = 1,
    CouldNotWork = 2,
    Aborted = 3,
}

/// Every command and flag.
pub fn grammar() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // The error quotes the argument, which may be a URL with a password.
        let message = error.to_string();
        match text::without_passwords(&message) {
            clean if error.use_stderr() && clean != message => {
                clap::Error::raw(error.kind(), clean.trim_start_matches("error: ")).exit()
            }
            _ => error.exit(),
        }
    });
    let exit = start(cli).unwrap_or_else(|error| {
        print_error(&format!("{error:#}"));
        Exit::CouldNotWork
    });
    ExitCode::from(exit as u8)
}

fn print_error(message: &str) {
    let lines: Vec<_> = text::without_passwords(message)
        .lines()
        .map(text::one_line)
        .collect();
    // `eprintln!` would panic with a full disk under the log, and change the exit code.
    let _ = writeln!(std::io::stderr(), "error: {}", lines.join("\n"));
}

fn start(cli: Cli) -> Result<Exit> {
    /// What a shell reports for a program that was interrupted.
    const INTERRUPTED: i32 = 130;
    // These run in any folder, such as at a shell's start, so another program's `.env` must not stop them.
    let takes_settings = !matches!(
        cli.command,
        Command::Demo(_) | Command::Completions { .. } | Command::Schema
    );
    let dotenv = if takes_settings {
        config::read_dotenv()?
    } else {
        Vec::new()
    };
    // Database and object store clients read their credentials from the real environment.
    for (name, value) in dotenv.into_iter().rev() {
        if std::env::var_os(&name).is_none_or(|set| set.is_empty()) {
            // SAFETY: no other thread has been started yet.
            unsafe { std::env::set_var(name, value) };
        }
    }
    let log_format = logging::format(cli.global.log_format)?;
    logging::start(log_format, cli.global.show_sql)?;
    if matches!(cli.command, Command::Drift(_) | Command::Performance(_)) {
        dataforge_adapters::keep_freed_memory();
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let listens_for_stop = matches!(cli.command, Command::Watch(_) | Command::Docs(_));
    let exit = runtime.block_on(async {
        tokio::select! {
            exit = run(cli) => Some(exit),
            Ok(()) = stop_after_first_query(), if !listens_for_stop => None,
        }
    });
    dataforge_adapters::cancel_queries();
    let exit = exit.unwrap_or_else(|| std::process::exit(INTERRUPTED));
    // A stop must not wait for a file that is still being counted.
    runtime.shutdown_background();
    match (exit, log_format) {
        (Err(error), Format::Json) => {
            tracing::error!("{error:#}");
            Ok(Exit::CouldNotWork)
        }
        (exit, _) => exit,
    }
}

/// Once a warehouse is in use, a signal must not end the process before its queries.
async fn stop_after_first_query() -> Result<()> {
    dataforge_adapters::first_query().await;
    watch::stop_signal()?.await;
    Ok(())
}

async fn run(Cli { command, global }: Cli) -> Result<Exit> {
    match command {
        Command::Demo(args) => demo::run(args, &global).await,
        Command::Init(args) => init::run(args, global).await,
        Command::Health => global.with_app((), health::run).await,
        Command::Explain(args) => global.with_app(args, explain::run).await,
        Command::Scan(args) => {
            let app = scan::open(&args, &global).await?;
            global.run_on(app, *args, scan::run).await
        }
        Command::Replay(args) => replay::run(args, &global).await,
        Command::Watch(args) => global.with_app(*args, watch::run).await,
        Command::Incidents(args) => global.with_app(args, incidents::run).await,
        Command::Accept(args) => global.with_app(args, accept::run).await,
        Command::Silence(args) => global.with_app(args, silence::run).await,
        Command::Docs(action) => global.with_app(action, docs::run).await,
        Command::Mcp => {
            global
                .with_app((), async |(), app, _| {
                    crate::mcp::serve_stdio(app.clone())
                        .await
                        .map(|()| Exit::Clean)
                })
                .await
        }
        Command::Impact(args) => global.with_app(args, impact::run).await,
        Command::Propose(args) => global.with_app(args, propose::run).await,
        Command::Proposals(action) => global.with_app(action, proposals::run).await,
        Command::Audit(args) => global.with_app(args, audit::run).await,
        Command::Drift(args) => drift::run(args, &global).await,
        Command::Performance(args) => performance::run(*args, &global).await,
        Command::Critmin(action) => critmin::run(action, &global).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), "dataforge", &mut script);
            output::print(&String::from_utf8(script)?).map(|()| Exit::Clean)
        }
        Command::Schema => {
            output::print(&format!("{:#}", config::json_schema())).map(|()| Exit::Clean)
        }
    }
}

impl Global {
    async fn with_app<A>(
        &self,
        args: A,
        command: impl AsyncFnOnce(A, &Arc<App>, Format) -> Result<Exit>,
    ) -> Result<Exit> {
        let app = App::open(self.settings()?, self.now).await?;
        self.run_on(app, args, command).await
    }

    async fn run_on<A>(
        &self,
        app: App,
        args: A,
        command: impl AsyncFnOnce(A, &Arc<App>, Format) -> Result<Exit>,
    ) -> Result<Exit> {
        let app = Arc::new(app);
        let exit = command(args, &app, self.format).await;
        dependencies::save(&app).await;
        app.store.close().await;
        exit
    }

    fn settings(&self) -> Result<Settings> {
        Settings::load(Flags {
            config: self.config.clone(),
            state: self.state.clone(),
            catalog_files: self.catalog.clone(),
            dry_run: self.dry_run,
        })
    }
}
