//! The one client and retry policy for every HTTP service that dataforge calls.

use std::time::Duration;

use reqwest::{
    Client, NoProxy, Proxy, RequestBuilder, StatusCode,
    header::{HeaderMap, RETRY_AFTER},
    redirect,
};
use tokio::time::{Instant, sleep};

use crate::environment::variable;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Separate from the request's timeout, so that a failure to connect is known to have sent nothing.
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
const PROXY_SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];
const MOST_REDIRECTS: usize = 5;
/// Permanent refusals often come as 500, so those are not retried for long.
pub const SERVER_ERROR_TRIES: u32 = 6;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// How long a server may stay silent or unavailable.
    pub patience: Duration,
    /// How long to wait, in all, for a server that answers 429.
    pub throttle_patience: Duration,
    pub tries: u32,
    /// Whether a request that may already have taken effect can be sent again.
    pub repeatable: bool,
    /// The limit on a reply's size, after any decompression.
    pub megabytes: usize,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// No complete reply arrived. No message names the URL, which may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum NoReply {
    /// No connection was made, so the request certainly had no effect.
    #[error("{0}")]
    Unsent(String),
    /// The server's certificate was refused, so nothing was sent and no retry would help.
    #[error("{0}; if a private CA signed it, set SSL_CERT_FILE to a PEM bundle that holds that CA")]
    Untrusted(String),
    /// The request may have reached the server and taken effect.
    #[error("{0}")]
    Lost(String),
    #[error("its answer is larger than the limit of {0} MB")]
    TooLarge(usize),
}

/// Follows no redirect, since one could carry a token or a body elsewhere, or turn a write into a
/// read.
pub fn client() -> reqwest::Result<Client> {
    build(redirect::Policy::none)
}

/// For a service that moves things within its own origin, and keeps the method when it does.
pub fn client_following_moves() -> reqwest::Result<Client> {
    build(|| {
        redirect::Policy::custom(|hop| {
            let stays = hop
                .previous()
                .iter()
                .all(|earlier| earlier.origin() == hop.url().origin());
            if stays && hop.previous().len() <= MOST_REDIRECTS {
                hop.follow()
            } else {
                hop.stop()
            }
        })
    })
}

fn build(redirects: fn() -> redirect::Policy) -> reqwest::Result<Client> {
    let builder = || {
        let builder =
            Client::builder().user_agent(concat!("dataforge/", env!("CARGO_PKG_VERSION")));
        let builder = builder
            .redirect(redirects())
            .connect_timeout(TIME_TO_CONNECT)
            .no_proxy();
        proxies().fold(builder, reqwest::ClientBuilder::proxy)
    };
    // A slim container has no CA certificates, and plain HTTP needs none.
    builder()
        .build()
        .or_else(|_| builder().tls_certs_only([]).build())
}

/// The usual variables, except that loopback is never proxied: passwords go there without TLS.
fn proxies() -> impl Iterator<Item = Proxy> {
    let setting = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let direct = NoProxy::from_string(&format!(
        "localhost,127.0.0.0/8,::1,{}",
        setting("NO_PROXY").unwrap_or_default()
    ));
    // Desktops export `socks://`, which would make the whole client fail to build.
    let is_usable = |url: &String| {
        url.split_once("://")
            .is_none_or(|(scheme, _)| PROXY_SCHEMES.contains(&&*scheme.to_lowercase()))
    };
    let proxy = |name| setting(name).filter(is_usable);
    let named = [
        proxy("HTTP_PROXY").map(Proxy::http),
        proxy("HTTPS_PROXY").map(Proxy::https),
        proxy("ALL_PROXY").map(Proxy::all),
    ];
    named
        .into_iter()
        .flatten()
        .flatten()
        .map(move |proxy| proxy.no_proxy(direct.clone()))
}

/// The pause after `failures` failures in a row: doubling, with jitter.
pub fn backoff(failures: u32) -> Duration {
    let pause = FIRST_PAUSE
        .saturating_mul(1 << failures.saturating_sub(1).min(16))
        .min(LONGEST_PAUSE);
    pause.mul_f64(rand::random_range(0.5..=1.0))
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().ok()?.trim())
    }

    /// The wait that the server asks for, in seconds or as a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.header(RETRY_AFTER.as_str())?;
        let until = || {
            jiff::fmt::rfc2822::parse(text)
                .ok()?
                .timestamp()
                .duration_since(jiff::Timestamp::now())
                .try_into()
                .ok()
        };
        text.parse()
            .ok()
            .map(|seconds: u32| Duration::from_secs(seconds.into()))
            .or_else(until)
    }
}

impl Policy {
    pub const fn new(patience: Duration) -> Self {
        // A server that throttles is alive, and DataHub's rate limits ask for a minute or more.
        let throttle_patience = Duration::from_secs(150);
        Self {
            patience,
            throttle_patience,
            tries: u32::MAX,
            repeatable: true,
            megabytes: 64,
        }
    }

    /// Sends until a reply is final or patience runs out, and returns the last reply, whatever its
    /// status.
    pub async fn send(self, request: impl Fn() -> RequestBuilder) -> Result<Reply, NoReply> {
        let start = Instant::now();
        // If the request may be repeated, one hung attempt must leave time for another.
        let slowest = if self.repeatable {
            self.patience * 2 / 3
        } else {
            self.patience
        };
        let mut failures = 0;
        let mut server_errors = 0;
        let mut throttled = Duration::ZERO;
        loop {
            let left = (self.patience + throttled).saturating_sub(start.elapsed());
            let result = self
                .attempt(request().timeout(left.min(slowest).max(FIRST_PAUSE)))
                .await;
            failures += 1;
            let asked = result.as_ref().ok().and_then(Reply::retry_after);
            let pause = backoff(failures).max(asked.unwrap_or_default());
            let has_time = start.elapsed() + pause < self.patience + throttled;
            let again = match &result {
                Err(NoReply::Unsent(_)) => has_time,
                Err(NoReply::Lost(_)) => has_time && self.repeatable,
                Err(NoReply::Untrusted(_) | NoReply::TooLarge(_)) => false,
                Ok(reply) => match reply.status.as_u16() {
                    429 => {
                        throttled += pause;
                        throttled <= self.throttle_patience
                            && (asked.is_some() || throttled <= self.patience)
                    }
                    500 => {
                        server_errors += 1;
                        has_time && self.repeatable && server_errors < SERVER_ERROR_TRIES
                    }
                    408 | 502..=504 | 529 => has_time && self.repeatable,
                    _ => false,
                },
            };
            if !again || failures >= self.tries {
                return result;
            }
            tracing::debug!(failures, ?pause, "retrying a request");
            sleep(pause).await;
        }
    }

    async fn attempt(self, request: RequestBuilder) -> Result<Reply, NoReply> {
        let mut response = request.send().await?;
        let headers = std::mem::take(response.headers_mut());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            let length = body.len() + chunk.len();
            if length > self.megabytes << 20 {
                return Err(NoReply::TooLarge(self.megabytes));
            }
            // Plain doubling could reserve twice the limit.
            body.reserve_exact(length.next_power_of_two().min(self.megabytes << 20) - body.len());
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status(),
            headers,
            body,
        })
    }
}

impl From<reqwest::Error> for NoReply {
    fn from(error: reqwest::Error) -> Self {
        let was_sent = !error.is_connect() && !error.is_builder();
        // The outer messages name the URL; the innermost names the cause.
        let cause = match error.is_timeout() {
            true => "it did not answer in time".to_owned(),
            false => root_cause(&error.without_url()).to_string(),
        };
        match was_sent {
            true => Self::Lost(cause),
            // The TLS library's own error type cannot be reached through the wrappers around it.
            false if cause.starts_with("invalid peer certificate") => Self::Untrusted(cause),
            false => Self::Unsent(cause),
        }
    }
}

pub(crate) fn root_cause<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> &'a dyn std::error::Error {
    error.source().map_or(error, root_cause)
}
