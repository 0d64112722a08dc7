//! Which language models to ask, in which order.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use secrecy::SecretString;
use url::Url;

use super::vars::Vars;

#[derive(Clone, Debug)]
pub struct LlmSettings {
    /// In fallback order. Empty means rules only.
    pub providers: Vec<Provider>,
    /// For all the drafts of one pass together.
    pub deadline: Duration,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub kind: ProviderKind,
    pub base_url: Url,
    pub model: String,
    pub api_key: Option<SecretString>,
    /// Headers that tell OpenAI whom to bill.
    pub billing: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderKind {
    OpenAi,
    Anthropic,
    Ollama,
}

impl ProviderKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Anthropic => "anthropic",
            Self::Ollama => "ollama",
        }
    }
}

impl LlmSettings {
    pub(super) fn read(vars: &Vars) -> Result<Self> {
        let order = vars.text("LLM_PROVIDER").unwrap_or_default().to_lowercase();
        let names = order
            .split(',')
            .map(str::trim)
            .filter(|name| !matches!(*name, "" | "none"));
        Ok(Self {
            providers: names
                .map(|name| provider(name, vars))
                .collect::<Result<_>>()?,
            deadline: vars.seconds("LLM_DEADLINE_SECONDS", 20.0)?,
        })
    }
}

fn provider(name: &str, vars: &Vars) -> Result<Provider> {
    let (kind, default_url) = match name {
        "openai" => (ProviderKind::OpenAi, "https://api.openai.com/v1"),
        "anthropic" => (ProviderKind::Anthropic, "https://api.anthropic.com"),
        "ollama" => (ProviderKind::Ollama, "http://localhost:11434"),
        _ => bail!(
            "LLM_PROVIDER names {name:?}; give openai, anthropic or ollama, or several with commas"
        ),
    };
    let prefix = name.to_uppercase();
    let needs = |suffix: &str| format!("LLM_PROVIDER names {name}, so set {prefix}_{suffix}");
    let base_url = vars.url(&format!("{prefix}_BASE_URL"))?;
    let api_key = match kind {
        ProviderKind::Ollama => None,
        // A server of one's own often takes no key.
        _ if base_url.is_some() => vars.secret(&format!("{prefix}_API_KEY"))?,
        _ => Some(
            vars.secret(&format!("{prefix}_API_KEY"))?
                .with_context(|| needs("API_KEY"))?,
        ),
    };
    let model = vars
        .text(&format!("{prefix}_MODEL"))
        .with_context(|| needs("MODEL"))?;
    let billing = [
        ("OpenAI-Organization", "OPENAI_ORG_ID"),
        ("OpenAI-Project", "OPENAI_PROJECT_ID"),
    ]
    .into_iter();
    let billing = billing.filter(|_| kind == ProviderKind::OpenAi);
    let billing = billing
        .filter_map(|(header, name)| Some((header, vars.other(name)?)))
        .collect();
    Ok(Provider {
        kind,
        base_url: base_url.map_or_else(|| default_url.parse(), Ok)?,
        model,
        api_key,
        billing,
    })
}
