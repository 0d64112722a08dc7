//! The one retry policy for every HTTP service that dataforge calls.

use std::time::Duration;

use reqwest::{
    RequestBuilder, StatusCode,
    header::{HeaderMap, RETRY_AFTER},
};
use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A server that throttles is alive, and DataHub's rate limits ask for a minute or more.
const THROTTLE_PATIENCE: Duration = Duration::from_secs(150);
/// Permanent refusals often come as 500, so those are not retried for long.
pub const SERVER_ERROR_TRIES: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a server may stay silent or unavailable.
    pub patience: Duration,
    /// Whether a request that may already have taken effect can be sent again.
    pub repeatable: bool,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// No complete reply arrived.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct NoReply {
    cause: String,
    /// False when no connection was made, so that the request certainly had no effect.
    pub was_sent: bool,
}

/// A client that follows no redirect, since that could carry a token or a body elsewhere.
pub fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("dataforge/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .build()
}

/// The pause after `failures` failures in a row: doubling, with jitter.
pub fn backoff(failures: u32) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(1 << failures.saturating_sub(1).min(16)).min(LONGEST_PAUSE);
    pause.mul_f64(rand::random_range(0.5..=1.0))
}

impl Reply {
    /// The wait that the server asks for, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        let until =
            || jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok();
        text.parse().ok().map(|seconds: u32| Duration::from_secs(seconds.into())).or_else(until)
    }
}

impl Policy {
    /// Sends until a reply is final or patience runs out, and returns the last reply, whatever its status.
    pub async fn send(self, request: impl Fn() -> RequestBuilder) -> Result<Reply, NoReply> {
        let start = Instant::now();
        let (mut failures, mut server_errors, mut throttled) = (0, 0, Duration::ZERO);
        loop {
            // One hung connection must leave time to try another.
            let left = (self.patience + throttled).saturating_sub(start.elapsed());
            let result = attempt(request().timeout(left.min(self.patience * 2 / 3).max(FIRST_PAUSE))).await;
            failures += 1;
            let asked = result.as_ref().ok().and_then(Reply::retry_after);
            let pause = backoff(failures).max(asked.unwrap_or_default());
            let has_time = start.elapsed() + pause < self.patience + throttled;
            let again = match &result {
                Err(failure) => has_time && (self.repeatable || !failure.was_sent),
                Ok(reply) => match reply.status.as_u16() {
                    429 => {
                        throttled += pause;
                        throttled <= if asked.is_some() { THROTTLE_PATIENCE } else { self.patience }
                    }
                    500 => {
                        server_errors += 1;
                        has_time && self.repeatable && server_errors < SERVER_ERROR_TRIES
                    }
                    408 | 502..=504 | 529 => has_time && self.repeatable,
                    _ => false,
                },
            };
            if !again {
                return result;
            }
            tracing::debug!(failures, ?pause, "retrying a request");
            sleep(pause).await;
        }
    }
}

async fn attempt(request: RequestBuilder) -> Result<Reply, NoReply> {
    let response = request.send().await?;
    let (status, headers) = (response.status(), response.headers().clone());
    Ok(Reply { status, headers, body: response.bytes().await?.into() })
}

impl From<reqwest::Error> for NoReply {
    fn from(error: reqwest::Error) -> Self {
        let was_sent = !error.is_connect() && !error.is_builder();
        // The outer messages name the URL, which may hold a secret; the innermost names the cause.
        let cause = match error.is_timeout() {
            true => "it did not answer in time".to_owned(),
            false => root_cause(&error.without_url()).to_string(),
        };
        Self { cause, was_sent }
    }
}

pub(crate) fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::error::Error {
    error.source().map_or(error, root_cause)
}
