//! What is asked of a model and what comes back, for any provider.

use anyhow::{Result, anyhow};
use serde_json::{Value, json};
use url::Url;

use crate::config::{Provider, ProviderKind};

pub struct Question<'a> {
    pub instructions: &'a str,
    /// Untrusted text belongs here, never in the instructions.
    pub material: &'a str,
    /// The name and JSON type of each field of the answer. Every provider takes one flat object.
    pub fields: &'a [(&'a str, &'a str)],
    /// The length of the answer itself. Room for a model's reasoning is added to it.
    pub answer_tokens: u32,
}

pub struct Completion {
    /// The JSON text, or why there is none.
    pub text: Result<String>,
    pub tokens: (u64, u64),
}

impl Question<'_> {
    pub(super) fn schema(&self) -> Value {
        let properties: serde_json::Map<_, _> = self
            .fields
            .iter()
            .map(|(name, kind)| ((*name).to_owned(), json!({"type": kind})))
            .collect();
        let required: Vec<_> = self.fields.iter().map(|(name, _)| name).collect();
        json!({
            "type": "object", "properties": properties, "required": required,
            "additionalProperties": false,
        })
    }
}

/// Users give a base URL with `/v1` and without. A gateway for OpenAI has a path of its own in
/// place of that.
pub fn endpoint(provider: &Provider, name: &str) -> Url {
    let mut url = provider.base_url.clone();
    let base = provider.base_url.path().trim_end_matches('/');
    let is_whole =
        base.ends_with("/v1") || (provider.kind == ProviderKind::OpenAi && !base.is_empty());
    url.set_path(&format!(
        "{base}{}/{name}",
        if is_whole { "" } else { "/v1" }
    ));
    url
}

pub fn stopped_early(reason: Option<&str>) -> anyhow::Error {
    match reason {
        Some(reason @ ("length" | "max_tokens")) => anyhow!(
            "it stopped early ({reason}): it used up its tokens or its context before it had \
             answered"
        ),
        _ => anyhow!("it stopped early ({})", reason.unwrap_or("no reason given")),
    }
}
