//! Asks language models for JSON, each in turn until one gives an answer that the caller accepts.
//!
//! Rules decide and a model only phrases, so every failure here is an ordinary result.

mod anthropic;
mod openai;
mod question;

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use self::question::Completion;
pub use self::question::Question;
use crate::{
    config::{Provider, ProviderKind},
    domain::text,
    retry::{self, Policy},
};

/// The tokens that a model may spend on reasoning, which count against the same cap as its answer.
/// Only those that it uses are billed. A model whose limit is lower refuses the request, and is
/// then offered the next amount.
const REASONING_ROOM: [u32; 4] = [25_000, 7_000, 3_000, 0];

pub struct Llm {
    client: reqwest::Client,
    /// Each with the position in [`REASONING_ROOM`] of the most that it has not refused.
    providers: Vec<(Provider, AtomicUsize)>,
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

impl Llm {
    pub fn new(providers: &[Provider]) -> Result<Self> {
        Ok(Self {
            client: retry::client()?,
            providers: providers
                .iter()
                .map(|provider| (provider.clone(), AtomicUsize::new(0)))
                .collect(),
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
        for (position, (provider, room)) in self.providers.iter().enumerate() {
            let start = Instant::now();
            // A provider that hangs must leave time for those after it.
            let share = deadline.saturating_duration_since(start)
                / (self.providers.len() - position) as u32;
            if share.is_zero() {
                break;
            }
            let completion = timeout(share, self.complete(provider, room, question, share))
                .await
                .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
            let tokens = completion.as_ref().ok().map(|completion| completion.tokens);
            let answer = completion.and_then(|completion| {
                let answer = serde_json::from_str(without_reasoning(&completion.text?))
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
        room: &AtomicUsize,
        question: &Question<'_>,
        time: Duration,
    ) -> Result<Completion> {
        let is_anthropic = provider.kind == ProviderKind::Anthropic;
        let request = if is_anthropic {
            anthropic::request
        } else {
            openai::request
        };
        // One slow answer may take all the time, but failures must soon make way for the next
        // provider.
        let policy = Policy {
            throttle_patience: time / 2,
            tries: 3,
            megabytes: 8,
            ..Policy::new(time * 3 / 2)
        };
        let answer = loop {
            let step = room.load(Ordering::Relaxed);
            let cap = question.answer_tokens + REASONING_ROOM[step];
            let reply = policy
                .send(|| request(&self.client, provider, question, cap))
                .await?;
            let answer = serde_json::from_slice::<Value>(&reply.body);
            if reply.status.is_success() {
                break answer;
            }
            let body = answer.unwrap_or_default();
            let said = [&body["error"]["message"], &body["error"], &body["message"]]
                .into_iter()
                .find_map(Value::as_str)
                .unwrap_or("no message");
            let is_too_much = matches!(reply.status.as_u16(), 400 | 422) && refuses_cap(said);
            if !is_too_much || step + 1 == REASONING_ROOM.len() {
                bail!("HTTP {}: {said}", reply.status);
            }
            room.fetch_max(step + 1, Ordering::Relaxed);
        };
        let answer = answer.context("its answer is not JSON; check its base URL")?;
        Ok(if is_anthropic {
            anthropic::completion(&answer)
        } else {
            openai::completion(&answer)
        })
    }
}

/// Whether a provider's error says that the cap on tokens is more than the model has.
fn refuses_cap(message: &str) -> bool {
    let message = message.to_lowercase().replace('_', " ");
    [
        "max tokens",
        "max completion tokens",
        "output tokens",
        "context length",
        "context limit",
        "context size",
        "max new tokens",
    ]
    .iter()
    .any(|words| message.contains(words))
}

/// Some local servers leave a model's reasoning in front of its answer.
fn without_reasoning(text: &str) -> &str {
    let has_reasoning = !text.trim_start().starts_with('{');
    text.split_once("</think>")
        .filter(|_| has_reasoning)
        .map_or(text, |(_, answer)| answer)
}
