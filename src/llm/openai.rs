//! OpenAI's Chat Completions API, which Ollama and llama.cpp serve too.

use anyhow::{Result, anyhow};
use async_openai::{Client, config::OpenAIConfig, error::OpenAIError};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Completion, Question, versioned_url};
use crate::{
    config::{Provider, ProviderKind},
    retry::NoReply,
};

pub(super) async fn complete(
    http: &reqwest::Client,
    provider: &Provider,
    question: &Question<'_>,
) -> Result<Completion> {
    let is_ollama = provider.kind == ProviderKind::Ollama;
    let base = match is_ollama || provider.base_url.path() == "/" {
        true => versioned_url(provider),
        false => provider.base_url.as_str().trim_end_matches('/').to_owned(),
    };
    // The library falls back on OpenAI's own variables, which must not reach Ollama.
    let key = provider.api_key.as_ref().map_or("none", ExposeSecret::expose_secret);
    let mut config = OpenAIConfig::new().with_api_base(base).with_api_key(key);
    if is_ollama {
        config = config.with_org_id("").with_project_id("");
    }
    // Reasoning models refuse the older name, and Ollama knows only that one.
    let limit = if is_ollama { "max_tokens" } else { "max_completion_tokens" };
    let request = json!({
        "model": provider.model,
        "messages": [{"role": "system", "content": question.instructions}, {"role": "user", "content": question.material}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": question.schema()}},
        limit: question.max_tokens,
    });
    let reply: Value =
        Client::build(http.clone(), config).chat().create_byot(request).await.map_err(|error| match error {
            OpenAIError::Reqwest(error) => anyhow!(NoReply::from(error)),
            other => anyhow!("{other}"),
        })?;
    let choice = &reply["choices"][0];
    let text = match (choice["finish_reason"].as_str(), choice["message"]["content"].as_str()) {
        _ if choice["message"]["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) => {
            Err(anyhow!("it refused"))
        }
        (Some("stop"), Some(text)) => Ok(text.to_owned()),
        (reason, _) => Err(anyhow!("it stopped early ({})", reason.unwrap_or("no reason given"))),
    };
    let count = |name: &str| reply["usage"][name].as_u64().unwrap_or(0);
    Ok(Completion { text, tokens: (count("prompt_tokens"), count("completion_tokens")) })
}
