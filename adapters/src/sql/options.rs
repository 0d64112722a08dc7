//! The `?name=value` options of a database's URL. No message here repeats a value.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::environment::variable;
use crate::timeout::{DEFAULT_TIMEOUT, parse_timeout};

pub(crate) struct Options {
    given: Vec<(String, String)>,
    asked: Vec<&'static str>,
    has_password: bool,
}

impl Options {
    pub fn split(text: &str) -> (&str, Self) {
        let (front, query) = text
            .trim_end()
            .split_once('?')
            .unwrap_or((text.trim_end(), ""));
        let pairs = query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let given = pairs
            .map(|(name, value)| (name.to_lowercase(), decoded(value)))
            .collect();
        (
            front,
            Self {
                given,
                asked: Vec::new(),
                has_password: query.to_lowercase().contains("password="),
            },
        )
    }

    pub fn of_server(scheme: &str, rest: &str) -> Result<(Url, Self), String> {
        if rest.contains("${") {
            return Err(
                "variables are not expanded; name a password's variable with ?password_env=NAME"
                    .into(),
            );
        }
        let (front, options) = Self::split(rest);
        // With `/`, `?` or `#` in a password, the rest of it would be shown as the host or
        // database.
        let after_host = &rest[rest.find(['/', '?', '#']).unwrap_or(rest.len())..];
        if after_host.contains('@') || front.contains('#') {
            return Err(
                "it has `@` or `#` out of place; percent-encode it, or keep a password in the environment".into()
            );
        }
        let url = Url::parse(&format!("{scheme}://{front}"))
            .map_err(|error| format!("it is not a URL ({error})"))?;
        Ok((url, options))
    }

    pub fn take(&mut self, name: &'static str) -> Option<String> {
        self.asked.push(name);
        self.given
            .extract_if(.., |(given, _)| given == name)
            .last()
            .map(|(_, value)| value)
    }

    /// The options that fit a `pattern` such as `option.KEY`: each key with its value.
    pub fn take_all(&mut self, pattern: &'static str) -> Vec<(String, String)> {
        self.asked.push(pattern);
        let prefix = pattern.trim_end_matches("KEY");
        let taken = self
            .given
            .extract_if(.., |(given, _)| given.starts_with(prefix));
        taken
            .map(|(name, value)| (name[prefix.len()..].to_owned(), value))
            .collect()
    }

    pub fn timeout(&mut self) -> Result<Duration, String> {
        self.take("timeout")
            .map_or(Ok(DEFAULT_TIMEOUT), |text| parse_timeout(&text))
    }

    /// Fails if an option was given that nothing has taken.
    pub fn finish(self) -> Result<(), String> {
        let Some((name, _)) = self.given.first() else {
            return Ok(());
        };
        // After a password with `&` in it, the name is the rest of that password.
        let name = if self.has_password { "…" } else { name };
        Err(format!(
            "it has no option `{name}`; there are {}",
            self.asked.join(", ")
        ))
    }
}

pub(crate) fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The decoded parts of a URL's path, without empty ones.
pub(crate) fn path_parts(path: &str) -> Vec<String> {
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.map(decoded).collect()
}

pub(crate) fn user_of(url: &Url) -> Option<String> {
    Some(decoded(url.username())).filter(|user| !user.is_empty())
}

/// The password in the variable that the option `password_env` names.
pub(crate) fn password_from(name: Option<&str>) -> Result<Option<String>, &'static str> {
    name.map(|name| variable(name).ok_or("the variable that `password_env` names is not set"))
        .transpose()
}

/// The HTTP origin of a server's URL, by the option `ssl`. `None` if it has no host.
pub(crate) fn web_origin(url: &Url, options: &mut Options) -> Result<Option<Url>, String> {
    let scheme = match options
        .take("ssl")
        .map(|text| text.to_lowercase())
        .as_deref()
    {
        Some("true") => "https",
        None if matches!(url.port(), None | Some(443 | 8443)) => "https",
        None | Some("false") => "http",
        Some(_) => return Err("`ssl` is true or false".into()),
    };
    let port = url
        .port()
        .map(|port| format!(":{port}"))
        .unwrap_or_default();
    Ok(url
        .host_str()
        .and_then(|host| format!("{scheme}://{host}{port}").parse().ok()))
}

/// True over TLS, and for this machine.
pub(crate) fn may_carry_credentials(url: &Url) -> bool {
    url.scheme() == "https" || matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}
