//! Sends requests to GMS, and turns its refusals into errors that say what to do.

use reqwest::{Method, StatusCode};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::events;
use crate::{
    catalog::{Error, Result},
    config::DataHubSettings,
    domain::text,
    retry::{self, NoReply, Policy, Reply},
};

pub struct Http {
    client: reqwest::Client,
    settings: DataHubSettings,
    in_flight: Semaphore,
    last_date: std::sync::Mutex<Option<jiff::Timestamp>>,
}

/// Whether a request may be sent again when its fate is unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Repeatable,
    AtMostOnce,
}

impl Http {
    pub fn new(settings: &DataHubSettings) -> Result<Self> {
        let client = retry::client()
            .map_err(|error| Error::Unusable(format!("cannot set up HTTPS: {error}")))?;
        Ok(Self {
            client,
            settings: settings.clone(),
            in_flight: Semaphore::new(settings.concurrency),
            last_date: None.into(),
        })
    }

    /// The server's URL without any credentials in it.
    pub fn address(&self) -> String {
        let url = &self.settings.url;
        format!(
            "{}{}",
            url.origin().ascii_serialization(),
            url.path().trim_end_matches('/')
        )
    }

    /// The `Date` of the latest good reply.
    pub fn last_date(&self) -> Option<jiff::Timestamp> {
        *self.last_date.lock().expect("no panic holds the lock")
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T> {
        self.send(Method::GET, path, query, None, Delivery::Repeatable)
            .await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &[(&str, &str)],
        body: &Value,
    ) -> Result<T> {
        self.send(Method::POST, path, query, Some(body), Delivery::Repeatable)
            .await
    }

    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<&Value>,
        delivery: Delivery,
    ) -> Result<T> {
        let mut url = self.settings.url.clone();
        // Appending keeps a base path such as /gms.
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        let request = || {
            let mut request = self
                .client
                .request(method.clone(), url.clone())
                .query(query);
            if let Some(token) = &self.settings.token {
                request = request.bearer_auth(token.expose_secret());
            }
            body.into_iter()
                .fold(request, reqwest::RequestBuilder::json)
        };
        let policy = Policy {
            repeatable: delivery == Delivery::Repeatable,
            ..Policy::new(self.settings.patience)
        };
        let _turn = self.in_flight.acquire().await;
        match policy.send(request).await {
            Ok(reply) if reply.status.is_success() => {
                let date = reply
                    .headers
                    .get("date")
                    .and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
                *self.last_date.lock().expect("no panic holds the lock") =
                    date.map(|date| date.timestamp());
                serde_json::from_slice(&reply.body).map_err(|error| match error.is_data() {
                    true => Error::Failed(format!(
                        "its answer to {path} has an unexpected shape: {}",
                        self.safe(&error.to_string())
                    )),
                    false => self.not_gms(path, "something other than JSON"),
                })
            }
            Ok(reply) => Err(self.refusal(path, &reply, delivery)),
            Err(NoReply::Lost(cause)) if !policy.repeatable => Err(Error::Failed(cause)),
            // The caller asks again for less.
            Err(failure @ NoReply::TooLarge(_)) => Err(Error::Rejected(failure.to_string())),
            Err(failure @ NoReply::Untrusted(_)) => Err(Error::Unusable(format!(
                "cannot trust DataHub at {}: {failure}",
                self.address()
            ))),
            Err(failure) => Err(Error::Unusable(format!(
                "cannot reach DataHub at {}: {failure}; check that it is running, and that DATAHUB_GMS_URL names its GMS",
                self.address()
            ))),
        }
    }

    fn refusal(&self, path: &str, reply: &Reply, delivery: Delivery) -> Error {
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = ["message", "error", "errorMessage"]
            .iter()
            .find_map(|key| body[key].as_str());
        let message = said.map_or_else(|| format!("HTTP {}", reply.status), |said| self.safe(said));
        match reply.status {
            StatusCode::UNAUTHORIZED => Error::Unusable(format!(
                "DataHub at {} {} (HTTP 401); create a token under Settings > Access Tokens and set DATAHUB_GMS_TOKEN",
                self.address(),
                if self.settings.token.is_some() {
                    "refused the token"
                } else {
                    "needs a token"
                },
            )),
            StatusCode::FORBIDDEN => Error::Forbidden(message),
            StatusCode::PRECONDITION_FAILED => Error::Conflict,
            StatusCode::NOT_FOUND if path == events::PATH => Error::Rejected(
                "it has no event API, which needs DataHub 1.1 and EVENTS_API_ENABLED".to_owned(),
            ),
            status if status.is_redirection() || matches!(status.as_u16(), 404 | 405) => {
                self.not_gms(path, &format!("HTTP {status}"))
            }
            status
                if status == 429
                    || (matches!(status.as_u16(), 502..=504)
                        && delivery == Delivery::Repeatable) =>
            {
                Error::Unusable(format!(
                    "DataHub at {} stayed unavailable (HTTP {status}); try again when it has recovered",
                    self.address()
                ))
            }
            status if status.is_client_error() => Error::Rejected(message),
            _ => Error::Failed(message),
        }
    }

    fn not_gms(&self, path: &str, answer: &str) -> Error {
        Error::Unusable(format!(
            "{} answered {path} with {answer}, as no DataHub GMS would; set DATAHUB_GMS_URL to the GMS itself, \
             usually port 8080 or a path that ends in /gms",
            self.address()
        ))
    }

    pub fn safe(&self, message: &str) -> String {
        text::reported(
            message,
            self.settings
                .token
                .as_ref()
                .map(ExposeSecret::expose_secret),
            2000,
        )
    }
}
