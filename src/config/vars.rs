//! Reads the single-valued settings from the environment, `.env` and the config file.

use std::{
    collections::HashMap, fmt::Display, ops::RangeInclusive, path::Path, str::FromStr,
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use secrecy::SecretString;
use url::Url;

use super::names;
use crate::text_file;

/// What Linux allows a variable that is passed to another program.
const LONGEST_VALUE: usize = 128 * 1024;

/// The entries of `./.env`. Other programs share that file, so only a near miss of one of our
/// names is an error.
pub fn read_dotenv() -> Result<Vec<(String, String)>> {
    let path = Path::new(".env");
    if !path.is_file() {
        return Ok(Vec::new());
    }
    let text = text_file::read(path, 1)?;
    let entries = dotenvy::from_read_iter(text.as_bytes()).map(|entry| {
        // The parser's own message quotes the line, which may hold a secret.
        let (name, value) = entry.map_err(|error| {
            let start = if let dotenvy::Error::LineParse(line, _) = &error { line.lines().next() } else { None };
            let number = text.lines().position(|line| start.is_some_and(|start| line.contains(start)));
            let place = number.map_or("a line".to_owned(), |number| format!("line {}", number + 1));
            anyhow!(".env: {place} is not NAME=value; put quotes round a value with spaces or quotes in it")
        })?;
        // With bare carriage returns the whole file would be one value, secrets and all.
        ensure!(
            !value.contains(['\0', '\r']),
            ".env: {name} holds a null or a carriage return; end lines with LF or CRLF"
        );
        // Values that quote each other can double with each line.
        ensure!(value.len() <= LONGEST_VALUE, ".env: {name} is longer than the limit of 128 KB");
        let near = names::all().find(|known| strsim::levenshtein(&name.to_uppercase(), known) <= 1);
        match near {
            Some(known) if !names::all().any(|ours| ours == name) => {
                bail!(".env: unknown setting {name}; did you mean {known}?")
            }
            _ => Ok((name, value)),
        }
    });
    entries.collect()
}

pub struct Vars {
    environment: fn(&str) -> Option<String>,
    file: HashMap<&'static str, String>,
}

impl Vars {
    pub fn new(
        environment: fn(&str) -> Option<String>,
        file: HashMap<&'static str, String>,
    ) -> Self {
        Self { environment, file }
    }

    pub fn home(&self) -> Option<String> {
        self.other("HOME").or_else(|| self.other("USERPROFILE"))
    }

    /// A variable that is not one of our settings.
    pub fn other(&self, name: &str) -> Option<String> {
        (self.environment)(name).filter(|text| !text.is_empty())
    }

    /// An empty value counts as unset.
    pub fn text(&self, name: &str) -> Option<String> {
        debug_assert!(
            names::all().any(|known| known == name),
            "{name} is not in SETTINGS"
        );
        let values = [(self.environment)(name), self.file.get(name).cloned()];
        values
            .into_iter()
            .flatten()
            .map(|text| text.trim().to_owned())
            .find(|text| !text.is_empty())
    }

    pub fn secret(&self, name: &str) -> Result<Option<SecretString>> {
        self.text(name).map(|text| secret(name, text)).transpose()
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name)
            .map(|text| text.parse().map_err(|error| anyhow!("{name}: {error}")))
            .transpose()
    }

    pub fn number(&self, name: &str, default: f64, allowed: RangeInclusive<f64>) -> Result<f64> {
        let Some(text) = self.text(name) else {
            return Ok(default);
        };
        text.parse()
            .ok()
            .filter(|number| allowed.contains(number))
            .ok_or_else(|| {
                anyhow!(
                    "{name} is {text:?}; give a number from {} to {}, such as {default}",
                    allowed.start(),
                    allowed.end()
                )
            })
    }

    pub fn seconds(&self, name: &str, default: f64) -> Result<Duration> {
        Ok(Duration::from_secs_f64(self.number(
            name,
            default,
            0.01..=31_622_400.0,
        )?))
    }

    pub fn switch(&self, name: &str, default: bool) -> Result<bool> {
        match self.text(name).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("false" | "no" | "off" | "0") => Ok(false),
            Some("true" | "yes" | "on" | "1") => Ok(true),
            Some(other) => bail!("{name} is {other:?}; give true or false"),
        }
    }

    pub fn url(&self, name: &str) -> Result<Option<Url>> {
        self.text(name).map(|text| web_url(name, &text)).transpose()
    }

    pub fn url_or(&self, name: &str, default: &str) -> Result<Url> {
        web_url(name, self.text(name).as_deref().unwrap_or(default))
    }
}

/// A secret goes into a header, and a header is one line of visible ASCII.
pub fn secret(name: &str, text: String) -> Result<SecretString> {
    ensure!(
        text.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
        "{name} holds a line break or a character outside ASCII"
    );
    Ok(text.into())
}

/// The message leaves the text out, since a URL may hold a password.
pub fn web_url(name: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| anyhow!("{name} is not a URL that starts with http:// or https://"))
}
