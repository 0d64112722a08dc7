//! How long a source may take.

use std::time::Duration;

use jiff::SignedDuration;

/// How long one reading of a source may take.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
pub(crate) const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);
/// How long a server may stay unreachable.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

/// Splits `?timeout=…` off a path. Any other `?` is a glob's wildcard.
pub(crate) fn split_timeout(text: &str) -> Result<(&str, Option<Duration>), String> {
    match text.rsplit_once("?timeout=") {
        Some((path, timeout)) => Ok((path, Some(parse_timeout(timeout)?))),
        None => Ok((text, None)),
    }
}

/// The `timeout` option of a URL.
pub(crate) fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|timeout| Duration::try_from(timeout).ok());
    let timeout =
        timeout.filter(|timeout| (Duration::from_millis(1)..=LONGEST_TIMEOUT).contains(timeout));
    timeout.ok_or_else(|| "`timeout` is not a duration of up to 24h, such as 30s or 10m".into())
}

pub(crate) fn too_slow(timeout: Duration) -> String {
    let timeout = SignedDuration::try_from(timeout).unwrap_or(SignedDuration::MAX);
    format!("it did not finish in {timeout:#}; give the source a longer `timeout`")
}
