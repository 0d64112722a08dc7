//! The single-valued settings. Each is an environment variable, and a lower-case key in the config file.

use Shape::{Number, Switch, Text};

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Number,
    Switch,
}

/// Each with what an editor shows about it.
pub const SETTINGS: &[(&str, Shape, &str)] = &[
    (
        "AGENT_DRY_RUN",
        Switch,
        "Change neither the catalog nor the state.",
    ),
    (
        "AGENT_POLL_INTERVAL_SECONDS",
        Number,
        "The time between the passes of `watch`.",
    ),
    (
        "AGENT_SCHEDULE",
        Text,
        "A five-field cron expression in UTC, in place of the interval.",
    ),
    ("ANTHROPIC_API_KEY", Text, SECRET),
    (
        "ANTHROPIC_BASE_URL",
        Text,
        "Another server that speaks Anthropic's Messages API.",
    ),
    ("ANTHROPIC_MODEL", Text, "The model to ask at Anthropic."),
    ("DATAFORGE_DRIFT_RULE", Text, "`default` or `textbook`."),
    (
        "DATAFORGE_RETENTION_DAYS",
        Number,
        "How long the state keeps history.",
    ),
    (
        "DATAFORGE_STATE",
        Text,
        "Where baselines and history are kept: a folder or a postgres:// URL.",
    ),
    ("DATAFORGE_TOKEN", Text, SECRET),
    ("DATAFORGE_WEBHOOK_SECRET", Text, SECRET),
    (
        "DATAFORGE_WEBHOOK_URL",
        Text,
        "The webhook for incidents that no route covers.",
    ),
    (
        "DATAHUB_ASSERTIONS",
        Switch,
        "Publish each check of a dataset in DataHub's Quality tab.",
    ),
    (
        "DATAHUB_CONCURRENCY",
        Number,
        "The most requests to DataHub in flight.",
    ),
    (
        "DATAHUB_EVENTS",
        Switch,
        "Whether `watch` follows DataHub's change events between passes.",
    ),
    (
        "DATAHUB_FRONTEND_URL",
        Text,
        "Where people open DataHub, for links.",
    ),
    ("DATAHUB_GMS_TOKEN", Text, SECRET),
    (
        "DATAHUB_GMS_URL",
        Text,
        "DataHub's GMS, with its base path if it has one.",
    ),
    (
        "DATAHUB_TIMEOUT_SECONDS",
        Number,
        "How long a dead server is retried.",
    ),
    (
        "DISTRIBUTION_PSI_THRESHOLD",
        Number,
        "The population stability index that counts as drift.",
    ),
    (
        "FRESHNESS_SLA_HOURS",
        Number,
        "For a dataset with no rule and no learned cadence.",
    ),
    ("GITHUB_API_URL", Text, "For GitHub Enterprise."),
    ("GITHUB_TOKEN", Text, SECRET),
    ("GITHUB_WEBHOOK_SECRET", Text, SECRET),
    (
        "LLM_DEADLINE_SECONDS",
        Number,
        "For all the drafts of one pass.",
    ),
    (
        "LLM_PROVIDER",
        Text,
        "`openai`, `anthropic` or `ollama`; a comma list is a fallback order.",
    ),
    ("MCP_SERVER_URL", Text, "DataHub's own MCP server."),
    ("OLLAMA_BASE_URL", Text, "Where Ollama listens."),
    ("OLLAMA_MODEL", Text, "The model to ask at Ollama."),
    ("OPENAI_API_KEY", Text, SECRET),
    (
        "OPENAI_BASE_URL",
        Text,
        "Another server that speaks OpenAI's chat API.",
    ),
    ("OPENAI_MODEL", Text, "The model to ask at OpenAI."),
    (
        "PAGERDUTY_EVENTS_URL",
        Text,
        "For another region or a proxy.",
    ),
    ("PAGERDUTY_ROUTING_KEY", Text, SECRET),
    ("SLACK_API_URL", Text, "For another region or a proxy."),
    (
        "SLACK_APPROVERS",
        Text,
        "A comma list of the Slack member ids that may decide proposals.",
    ),
    ("SLACK_BOT_TOKEN", Text, SECRET),
    ("SLACK_SIGNING_SECRET", Text, SECRET),
];

const SECRET: &str = "A secret: better set in the environment, in upper case.";

pub fn all() -> impl Iterator<Item = &'static str> {
    SETTINGS.iter().map(|(name, ..)| *name)
}

/// The keys that stand for a setting in the config file, where our own prefix says nothing.
pub fn keys(name: &str) -> impl Iterator<Item = String> {
    [Some(name), name.strip_prefix("DATAFORGE_")]
        .into_iter()
        .flatten()
        .map(str::to_lowercase)
}
