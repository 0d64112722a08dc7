//! Asks language models for JSON, each in turn until one gives an answer that the caller accepts.
//!
//! Rules decide and a model only phrases, so every failure here is an ordinary result.

mod anthropic;
mod openai;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use url::Url;

use crate::{
    config::{Provider, ProviderKind},
    domain::text,
    retry::{self, Policy},
};

pub struct Llm {
    client: reqwest::Client,
    providers: Vec<Provider>,
}

pub struct Question<'a> {
    pub instructions: &'a str,
    /// Untrusted text belongs here, never in the instructions.
    pub material: &'a str,
    /// The name and JSON type of each field of the answer. Every provider takes one flat object.
    pub fields: &'a [(&'a str, &'a str)],
    pub max_tokens: u32,
}

/// What came of asking one provider.
#[derive(Clone, Debug)]
pub struct Call {
    pub provider: &'static str,
    pub model: String,
    pub latency: Duration,
    /// Tokens in and out, when the provider answered.
    pub tokens: Option<(u64, u64)>,
    pub failure: Option<String>,
}

struct Completion {
    /// The JSON text, or why there is none.
    text: Result<String>,
    tokens: (u64, u64),
}

impl Llm {
    pub fn new(providers: &[Provider]) -> Result<Self> {
        Ok(Self {
            client: retry::client()?,
            providers: providers.to_vec(),
        })
    }

    /// `objection` says why an answer will not do, and then the next provider is asked.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        question: &Question<'_>,
        deadline: Instant,
        objection: impl Fn(&T) -> Option<String>,
    ) -> (Option<T>, Vec<Call>) {
        let mut calls = Vec::new();
        for (position, provider) in self.providers.iter().enumerate() {
            let start = Instant::now();
            // A provider that hangs must leave time for those after it.
            let share = deadline.saturating_duration_since(start)
                / (self.providers.len() - position) as u32;
            if share.is_zero() {
                break;
            }
            let completion = timeout(share, self.complete(provider, question, share))
                .await
                .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
            let tokens = completion.as_ref().ok().map(|completion| completion.tokens);
            let answer = completion.and_then(|completion| {
                let answer = serde_json::from_str(&completion.text?)
                    .map_err(|_| anyhow!("its answer is not the JSON asked for"))?;
                objection(&answer).map_or(Ok(answer), |objection| Err(anyhow!(objection)))
            });
            // Providers quote a refused key in their errors.
            let key = provider.api_key.as_ref().map(ExposeSecret::expose_secret);
            let failure = answer
                .as_ref()
                .err()
                .map(|error| text::reported(&format!("{error:#}"), key, 300));
            calls.push(Call {
                provider: provider.kind.name(),
                model: provider.model.clone(),
                latency: start.elapsed(),
                tokens,
                failure,
            });
            if let Ok(answer) = answer {
                return (Some(answer), calls);
            }
        }
        (None, calls)
    }

    async fn complete(
        &self,
        provider: &Provider,
        question: &Question<'_>,
        time: Duration,
    ) -> Result<Completion> {
        let is_anthropic = provider.kind == ProviderKind::Anthropic;
        let request = if is_anthropic {
            anthropic::request
        } else {
            openai::request
        };
        // One slow answer may take all the time, but failures must soon make way for the next provider.
        let policy = Policy {
            throttle_patience: time / 2,
            tries: 3,
            megabytes: 8,
            ..Policy::new(time * 3 / 2)
        };
        let reply = policy
            .send(|| request(&self.client, provider, question))
            .await?;
        let answer = serde_json::from_slice::<Value>(&reply.body);
        if !reply.status.is_success() {
            let error = &answer.unwrap_or_default()["error"];
            bail!(
                "HTTP {}: {}",
                reply.status,
                error["message"]
                    .as_str()
                    .or(error.as_str())
                    .unwrap_or("no message")
            );
        }
        let answer = answer.context("its answer is not JSON; check its base URL")?;
        Ok(if is_anthropic {
            anthropic::completion(&answer)
        } else {
            openai::completion(&answer)
        })
    }
}

impl Question<'_> {
    fn schema(&self) -> Value {
        let properties: serde_json::Map<_, _> = self
            .fields
            .iter()
            .map(|(name, kind)| ((*name).to_owned(), json!({"type": kind})))
            .collect();
        let required: Vec<_> = self.fields.iter().map(|(name, _)| name).collect();
        json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
    }
}

/// Users give a base URL with `/v1` and without. A gateway for OpenAI has a path of its own in place of that.
fn endpoint(provider: &Provider, name: &str) -> Url {
    let (mut url, base) = (
        provider.base_url.clone(),
        provider.base_url.path().trim_end_matches('/'),
    );
    let is_whole =
        base.ends_with("/v1") || (provider.kind == ProviderKind::OpenAi && !base.is_empty());
    url.set_path(&format!(
        "{base}{}/{name}",
        if is_whole { "" } else { "/v1" }
    ));
    url
}
