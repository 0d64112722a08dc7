//! Anthropic's own Messages API: its OpenAI-compatible layer ignores a response schema.

use anyhow::anyhow;
use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::question::{Completion, Question, endpoint, stopped_early};
use crate::config::Provider;

const API_VERSION: &str = "2023-06-01";

pub(super) fn request(
    client: &reqwest::Client,
    provider: &Provider,
    question: &Question,
    max_tokens: u32,
) -> RequestBuilder {
    let request = client
        .post(endpoint(provider, "messages"))
        .header("anthropic-version", API_VERSION)
        .json(&json!({
            "model": provider.model,
            "max_tokens": max_tokens,
            "system": question.instructions,
            "messages": [{"role": "user", "content": question.material}],
            "output_config": {"format": {"type": "json_schema", "schema": question.schema()}},
        }));
    provider.api_key.iter().fold(request, |request, key| {
        request.header("x-api-key", key.expose_secret())
    })
}

pub(super) fn completion(answer: &Value) -> Completion {
    // A refusal is HTTP 200 too.
    let text = match answer["stop_reason"].as_str() {
        Some("end_turn") => Ok(answer["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str())
            .collect()),
        Some("refusal") => Err(anyhow!("it refused")),
        reason => Err(stopped_early(reason)),
    };
    let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
    // `input_tokens` leaves out whatever went through the prompt cache.
    let input = [
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
    ]
    .map(count)
    .iter()
    .sum();
    Completion {
        text,
        tokens: (input, count("output_tokens")),
    }
}
