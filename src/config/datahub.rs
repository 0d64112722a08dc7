//! Where DataHub is, and how to talk to it.

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::vars::{self, Vars};
use crate::{domain::Urn, text_file};

const QUICKSTART: &str = "http://localhost:8080";

#[derive(Clone, Debug)]
pub struct DataHubSettings {
    pub url: Url,
    pub token: Option<SecretString>,
    /// Where people open DataHub, for links.
    pub frontend_url: Option<Url>,
    /// How long a dead server is retried.
    pub patience: Duration,
    /// The most requests in flight at once.
    pub concurrency: usize,
    /// Whether `watch` follows the event API.
    pub follows_events: bool,
    /// Whether checks are published as custom assertions.
    pub publishes_assertions: bool,
    pub mcp: Option<McpServer>,
}

/// DataHub's own MCP server.
#[derive(Clone, Debug)]
pub enum McpServer {
    Url(Url),
    /// A program and its arguments, spoken to on stdio.
    Command(Vec<String>),
}

/// DataHub's own MCP server, on stdio.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct McpKeys {
    /// The program and its arguments.
    command: Vec<String>,
}

/// The part of `~/.datahubenv`, the DataHub CLI's own settings, that dataforge uses.
#[derive(Default, Deserialize)]
#[serde(default)]
struct CliSettings {
    gms: Gms,
}

#[derive(Default, Deserialize)]
struct Gms {
    server: Option<String>,
    token: Option<String>,
}

impl DataHubSettings {
    pub(super) fn read(vars: &Vars, mcp: Option<McpKeys>) -> Result<Self> {
        ensure!(
            mcp.as_ref().is_none_or(|mcp| !mcp.command.is_empty()),
            "[mcp]: `command` names no program"
        );
        let mut token = vars.secret("DATAHUB_GMS_TOKEN")?;
        // The CLI's token belongs to the CLI's server, and is never sent to another.
        let url = match vars.url("DATAHUB_GMS_URL")? {
            Some(url) => url,
            None => {
                let gms = cli_settings(vars)?.gms;
                if let (None, Some(text)) = (&token, gms.token.filter(|text| !text.is_empty())) {
                    token = Some(vars::secret("the token in ~/.datahubenv", text)?);
                }
                vars::web_url(
                    "the server in ~/.datahubenv",
                    gms.server.as_deref().unwrap_or(QUICKSTART),
                )?
            }
        };
        Ok(Self {
            frontend_url: vars
                .url("DATAHUB_FRONTEND_URL")?
                .and_then(|url| page_address(&url))
                .or_else(|| usual_frontend(&url)),
            url,
            token,
            patience: vars.seconds("DATAHUB_TIMEOUT_SECONDS", 30.0)?,
            concurrency: vars.number("DATAHUB_CONCURRENCY", 6.0, 1.0..=64.0)? as usize,
            publishes_assertions: vars.switch("DATAHUB_ASSERTIONS", false)?,
            follows_events: vars.switch("DATAHUB_EVENTS", true)?,
            mcp: vars
                .url("MCP_SERVER_URL")?
                .map(McpServer::Url)
                .or(mcp.map(|mcp| McpServer::Command(mcp.command))),
        })
    }

    /// The entity's page in DataHub, where its address is known.
    pub fn link(&self, urn: &Urn) -> Option<String> {
        let section = match urn.entity_type() {
            "mlModel" => "mlModels",
            "dataJob" => "tasks",
            "dataFlow" => "pipelines",
            name @ ("dataset" | "dashboard" | "chart") => name,
            _ => return None,
        };
        let base = self.frontend_url.as_ref()?.as_str().trim_end_matches('/');
        Some(format!(
            "{base}/{section}/{}",
            utf8_percent_encode(urn.as_str(), NON_ALPHANUMERIC)
        ))
    }
}

/// Links go to many people, so they carry no user, password or query.
fn page_address(url: &Url) -> Option<Url> {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
        .parse()
        .ok()
}

/// The quickstart serves its pages on port 9002; a GMS behind the frontend is under a path of it.
fn usual_frontend(gms: &Url) -> Option<Url> {
    let mut frontend: Url = gms.origin().ascii_serialization().parse().ok()?;
    let path = gms.path().trim_end_matches('/');
    match path.strip_suffix("/api/gms").or(path.strip_suffix("/gms")) {
        Some(base) => frontend.set_path(base),
        None if gms.port() == Some(8080) => frontend.set_port(Some(9002)).ok()?,
        None => return None,
    }
    Some(frontend)
}

fn cli_settings(vars: &Vars) -> Result<CliSettings> {
    let path = vars.home().map(|home| Path::new(&home).join(".datahubenv"));
    let Some(path) = path.filter(|path| path.is_file()) else {
        return Ok(CliSettings::default());
    };
    // The parser's own message quotes the file, token and all.
    serde_saphyr::from_str(&text_file::read(&path, 1)?).map_err(|_| {
        anyhow!(
            "{} is not YAML with `gms: {{server, token}}`; run `datahub init` or set DATAHUB_GMS_URL",
            path.display()
        )
    })
}
