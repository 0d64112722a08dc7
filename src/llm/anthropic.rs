//! Anthropic's own Messages API: its OpenAI-compatible layer ignores a response schema.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Completion, Question, versioned_url};
use crate::{config::Provider, retry::Policy};

const API_VERSION: &str = "2023-06-01";

pub(super) async fn complete(
    http: &reqwest::Client,
    provider: &Provider,
    question: &Question<'_>,
    patience: Duration,
) -> Result<Completion> {
    let body = json!({
        "model": provider.model,
        "max_tokens": question.max_tokens,
        "system": question.instructions,
        "messages": [{"role": "user", "content": question.material}],
        "output_config": {"format": {"type": "json_schema", "schema": question.schema()}},
    });
    let request = || {
        let request = http
            .post(format!("{}/messages", versioned_url(provider)))
            .header("anthropic-version", API_VERSION)
            .json(&body);
        provider.api_key.iter().fold(request, |request, key| request.header("x-api-key", key.expose_secret()))
    };
    // The caller's deadline ends the wait, so one slow answer may take all of it.
    let reply = Policy { patience: patience * 2, repeatable: false }.send(request).await?;
    let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    ensure!(
        reply.status.is_success(),
        "HTTP {}: {}",
        reply.status,
        answer["error"]["message"].as_str().unwrap_or("no message")
    );
    // A refusal is HTTP 200 too.
    let text = match answer["stop_reason"].as_str() {
        Some("end_turn") => {
            Ok(answer["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str()).collect())
        }
        Some("refusal") => Err(anyhow!("it refused")),
        reason => Err(anyhow!("it stopped early ({})", reason.unwrap_or("no reason given"))),
    };
    let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
    // `input_tokens` leaves out whatever went through the prompt cache.
    let input = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"].map(count).iter().sum();
    Ok(Completion { text, tokens: (input, count("output_tokens")) })
}
