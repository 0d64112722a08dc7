//! Settings, parsed once at start-up into typed values.
//!
//! Flags win over the environment, then `.env`, then `dataforge.toml`.

mod datahub;
mod file;
mod guardian;
mod llm;
mod model_keys;
mod names;
mod notify;
mod rule_list;
mod rules;
mod schema;
mod selector;
mod source;
mod vars;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use jiff::SignedDuration;
use secrecy::SecretString;

pub use self::{
    datahub::{DataHubSettings, McpServer},
    guardian::{GuardianSettings, Repo, Stage, WriteVia},
    llm::{LlmSettings, Provider, ProviderKind},
    notify::{NotifySettings, Route},
    rule_list::RuleList,
    rules::{Rule, Rules},
    schema::json_schema,
    selector::{Glob, Selector},
    source::SourceSpec,
    vars::read_dotenv,
};
use self::{file::ConfigFile, vars::Vars};
use crate::{domain::Cron, monitor::drift};

pub const DEFAULT_FILE: &str = "dataforge.toml";
const DEFAULT_STATE: &str = ".dataforge/state";

#[derive(Clone, Debug)]
pub struct Settings {
    pub datahub: DataHubSettings,
    /// Metadata files to read in place of a server.
    pub catalog_files: Vec<PathBuf>,
    pub state: StateLocation,
    /// How long the state keeps history.
    pub retention_days: u32,
    pub dry_run: bool,
    /// What callers of the HTTP routes must bear.
    pub token: Option<SecretString>,
    pub freshness_sla: SignedDuration,
    pub psi_threshold: f64,
    pub drift_method: drift::Method,
    pub poll_interval: Duration,
    pub schedule: Option<Cron>,
    pub llm: LlmSettings,
    pub notify: NotifySettings,
    /// Which models to watch.
    pub watch: Selector,
    pub rules: Rules,
    pub guardian: GuardianSettings,
    /// The folder that relative paths in the config file start from.
    pub base_dir: PathBuf,
    /// Where the config file is, or would be.
    pub config_file: PathBuf,
}

#[derive(Clone, Debug)]
pub enum StateLocation {
    Folder(PathBuf),
    Postgres(SecretString),
}

/// What the command line sets.
#[derive(Debug, Default)]
pub struct Flags {
    pub config: Option<PathBuf>,
    pub state: Option<String>,
    pub catalog_files: Vec<PathBuf>,
    pub dry_run: bool,
}

impl Settings {
    pub fn load(flags: Flags) -> Result<Self> {
        Self::from_parts(flags, |name| std::env::var(name).ok())
    }

    /// Settings that take nothing from the user's environment.
    pub fn isolated(flags: Flags) -> Result<Self> {
        Self::from_parts(flags, |_| None)
    }

    pub fn drift_rule(&self) -> drift::Rule {
        drift::Rule {
            method: self.drift_method,
            psi_threshold: self.psi_threshold,
        }
    }

    fn from_parts(flags: Flags, environment: fn(&str) -> Option<String>) -> Result<Self> {
        let path = flags
            .config
            .or_else(|| Some(PathBuf::from(DEFAULT_FILE)).filter(|path| path.exists()));
        let file = path
            .as_deref()
            .map(ConfigFile::read)
            .transpose()?
            .unwrap_or_default();
        let base_dir = path
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(Path::new(""))
            .to_owned();
        let vars = Vars::new(environment, file.settings);
        let state = match flags
            .state
            .or_else(|| environment("DATAFORGE_STATE"))
            .filter(|text| !text.is_empty())
        {
            Some(text) => StateLocation::parse(text, Path::new(""))?,
            None => StateLocation::parse(
                vars.text("DATAFORGE_STATE").unwrap_or(DEFAULT_STATE.into()),
                &base_dir,
            )?,
        };
        let sla_hours = vars.number("FRESHNESS_SLA_HOURS", 24.0, 0.0001..=87_840.0)?;
        Ok(Self {
            datahub: DataHubSettings::read(&vars, file.mcp)?,
            catalog_files: flags.catalog_files,
            state,
            retention_days: vars
                .number("DATAFORGE_RETENTION_DAYS", 90.0, 1.0..=36_500.0)?
                .ceil() as u32,
            dry_run: vars.switch("AGENT_DRY_RUN", false)? || flags.dry_run,
            token: vars.secret("DATAFORGE_TOKEN")?,
            freshness_sla: SignedDuration::from_secs_f64(sla_hours * 3600.0),
            psi_threshold: vars.number("DISTRIBUTION_PSI_THRESHOLD", 0.2, 0.0001..=100.0)?,
            drift_method: vars.parsed("DATAFORGE_DRIFT_RULE")?.unwrap_or_default(),
            poll_interval: vars.seconds("AGENT_POLL_INTERVAL_SECONDS", 300.0)?,
            schedule: vars.parsed("AGENT_SCHEDULE")?,
            llm: LlmSettings::read(&vars)?,
            notify: NotifySettings::read(file.notify, &vars)?,
            watch: file.watch,
            rules: file.rules,
            guardian: GuardianSettings::read(file.repos, file.guardian, &vars)?,
            base_dir,
            config_file: path.unwrap_or(DEFAULT_FILE.into()),
        })
    }
}

impl StateLocation {
    fn parse(text: String, base_dir: &Path) -> Result<Self> {
        match text.split_once("://") {
            None => Ok(Self::Folder(base_dir.join(text))),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(text.into())),
            Some((scheme, _)) => {
                anyhow::bail!(
                    "the state cannot be kept at {scheme}://; give a folder or a postgres:// URL"
                )
            }
        }
    }
}
