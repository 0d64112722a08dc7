//! OpenAI's Chat Completions API, which Ollama and llama.cpp serve too.
//!
//! async-openai builds the request but does not send it: its client retries by rules of its own,
//! reads a reply of any size, and logs the body of an error, which may quote the key.

use anyhow::anyhow;
use async_openai::types::chat::{
    ChatCompletionRequestSystemMessage, ChatCompletionRequestUserMessage,
    CreateChatCompletionRequest, ResponseFormat, ResponseFormatJsonSchema,
};
use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::question::{Completion, Question, endpoint, stopped_early};
use crate::config::{Provider, ProviderKind};

pub(super) fn request(
    client: &reqwest::Client,
    provider: &Provider,
    question: &Question,
    max_tokens: u32,
) -> RequestBuilder {
    let is_ollama = provider.kind == ProviderKind::Ollama;
    let json_schema = ResponseFormatJsonSchema {
        name: "answer".to_owned(),
        description: None,
        schema: question.schema(),
        strict: Some(true),
    };
    #[expect(
        deprecated,
        reason = "reasoning models refuse `max_tokens`, and Ollama knows only that"
    )]
    let body = CreateChatCompletionRequest {
        model: provider.model.clone(),
        messages: vec![
            ChatCompletionRequestSystemMessage::from(question.instructions).into(),
            ChatCompletionRequestUserMessage::from(question.material).into(),
        ],
        response_format: Some(ResponseFormat::JsonSchema { json_schema }),
        max_tokens: is_ollama.then_some(max_tokens),
        max_completion_tokens: (!is_ollama).then_some(max_tokens),
        ..Default::default()
    };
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
