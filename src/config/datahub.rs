//! Where DataHub is, and how to talk to it.

use std::{path::Path, time::Duration};

use anyhow::{Result, anyhow};
use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

use super::vars::{self, Vars};
use crate::text_file;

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
    pub(super) fn read(vars: &Vars) -> Result<Self> {
        let mut token = vars.secret("DATAHUB_GMS_TOKEN")?;
        // The CLI's token belongs to the CLI's server, and is never sent to another.
        let url = match vars.url("DATAHUB_GMS_URL")? {
            Some(url) => url,
            None => {
                let gms = cli_settings(vars)?.gms;
                if let (None, Some(text)) = (&token, gms.token.filter(|text| !text.is_empty())) {
                    token = Some(vars::secret("the token in ~/.datahubenv", text)?);
                }
                vars::web_url("the server in ~/.datahubenv", gms.server.as_deref().unwrap_or(QUICKSTART))?
            }
        };
        Ok(Self {
            url,
            token,
            frontend_url: vars.url("DATAHUB_FRONTEND_URL")?,
            patience: vars.seconds("DATAHUB_TIMEOUT_SECONDS", 30.0)?,
            concurrency: vars.number("DATAHUB_CONCURRENCY", 6.0, 1.0..=64.0)? as usize,
        })
    }
}

fn cli_settings(vars: &Vars) -> Result<CliSettings> {
    let path = vars.home().map(|home| Path::new(&home).join(".datahubenv"));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(CliSettings::default()) };
    // The parser's own message quotes the file, token and all.
    serde_saphyr::from_str(&text_file::read(&path, 1)?).map_err(|_| {
        anyhow!(
            "{} is not YAML with `gms: {{server, token}}`; run `datahub init` or set DATAHUB_GMS_URL",
            path.display()
        )
    })
}
