//! OpenAI's Chat Completions API, which Ollama and llama.cpp serve too.

use anyhow::anyhow;
use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::question::{Completion, Question, endpoint, stopped_early};
use crate::config::{Provider, ProviderKind};

pub(super) fn request(
    client: &reqwest::Client,
    provider: &Provider,
    question: &Question,
    max_tokens: u32,
) -> RequestBuilder {
    // Reasoning models refuse `max_tokens`, and Ollama knows only that.
    let limit = match provider.kind {
        ProviderKind::Ollama => "max_tokens",
        _ => "max_completion_tokens",
    };
    let body = json!({
        "model": provider.model,
        "messages": [
            {"role": "system", "content": question.instructions},
            {"role": "user", "content": question.material},
        ],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": question.schema(), "strict": true},
        },
        limit: max_tokens,
    });
    let request = client
        .post(endpoint(provider, "chat/completions"))
        .json(&body);
    let request = provider
        .billing
        .iter()
        .fold(request, |request, (header, id)| request.header(*header, id));
    provider.api_key.iter().fold(request, |request, key| {
        request.bearer_auth(key.expose_secret())
    })
}

/// Read loosely, since compatible servers leave fields out.
pub(super) fn completion(answer: &Value) -> Completion {
    let choice = &answer["choices"][0];
    let text = match (
        choice["finish_reason"].as_str(),
        choice["message"]["content"].as_str(),
    ) {
        _ if choice["message"]["refusal"]
            .as_str()
            .is_some_and(|refusal| !refusal.is_empty()) =>
        {
            Err(anyhow!("it refused"))
        }
        (Some("stop"), Some(text)) => Ok(text.to_owned()),
        (reason, _) => Err(stopped_early(reason)),
    };
    let count = |name: &str| answer["usage"][name].as_u64().unwrap_or(0);
    Completion {
        text,
        tokens: (count("prompt_tokens"), count("completion_tokens")),
    }
}
