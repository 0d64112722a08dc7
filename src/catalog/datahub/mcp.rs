//! A client for DataHub's own MCP server, over HTTP or on a program's stdio.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use rmcp::{
    RoleClient, ServiceExt,
    model::{CallToolRequestParams, ClientConfig, ProtocolVersion},
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    catalog::{Answers, json::items},
    concurrent::map_concurrent,
    config::{DataHubSettings, McpServer},
    domain::{Kind, Urn, text},
    retry,
};

/// The tool cannot page, and cuts longer answers to a token budget anyway.
const MOST_RESULTS: u64 = 100;
/// After failing to connect, reads go over GraphQL for this long before another try.
const RECONNECT_AFTER: Duration = Duration::from_secs(60);

type Session = std::sync::Arc<RunningService<RoleClient, ClientConfig>>;

pub struct Mcp {
    server: McpServer,
    settings: DataHubSettings,
    session: Mutex<Option<Result<Session, (Instant, String)>>>,
    in_flight: tokio::sync::Semaphore,
}

impl Mcp {
    /// `None` unless the settings name a server.
    pub fn new(settings: &DataHubSettings) -> Option<Self> {
        let in_flight = tokio::sync::Semaphore::new(settings.concurrency);
        Some(Self {
            server: settings.mcp.clone()?,
            settings: settings.clone(),
            session: Mutex::default(),
            in_flight,
        })
    }

    pub async fn tools(&self) -> Result<Vec<String>> {
        let session = self.session().await?;
        let tools = timeout(self.settings.patience, session.list_all_tools())
            .await
            .context("it did not answer in time")?;
        Ok(tools
            .map_err(|error| self.safe(error))?
            .into_iter()
            .map(|tool| tool.name.into_owned())
            .collect())
    }

    /// The tool's result as JSON.
    pub async fn call(&self, tool: &'static str, arguments: Value) -> Result<Value> {
        let _turn = self.in_flight.acquire().await;
        let session = self.session().await?;
        let request =
            CallToolRequestParams::new(tool).with_arguments(serde_json::from_value(arguments)?);
        let result = match timeout(self.settings.patience, session.call_tool(request)).await {
            Ok(result) => result.map_err(|error| self.safe(error))?,
            Err(_) => {
                // Or every other entity would wait as long.
                *self.session.lock().await = Some(Err((
                    Instant::now(),
                    "it did not answer in time".to_owned(),
                )));
                return Err(anyhow!("DataHub's MCP server did not answer in time"));
            }
        };
        let said: String = result
            .content
            .iter()
            .filter_map(|block| Some(&*block.as_text()?.text))
            .collect();
        ensure!(
            result.is_error != Some(true),
            self.safe(format!("{tool} failed: {said}"))
        );
        Ok(result
            .structured_content
            .or_else(|| serde_json::from_str(&said).ok())
            .unwrap_or(Value::String(said)))
    }

    /// The direct upstreams of each dataset for which the answer can be taken as complete. The tool
    /// lists no runs, which train models and may be all that writes a dataset.
    pub(super) async fn upstreams(&self, urns: &[Urn]) -> Answers<Vec<Urn>> {
        let datasets = urns.iter().filter(|urn| urn.kind() == Kind::Dataset);
        map_concurrent(datasets, self.settings.concurrency, |urn| async move {
            let arguments =
                json!({"urn": urn, "upstream": true, "max_hops": 1, "max_results": MOST_RESULTS});
            let upstreams =
                whole_lineage(&self.call("get_lineage", arguments).await.ok()?["upstreams"])?;
            (!upstreams.is_empty()).then(|| (urn.clone(), Ok(upstreams)))
        })
        .filter_map(std::future::ready)
        .collect()
        .await
    }

    async fn session(&self) -> Result<Session> {
        let mut slot = self.session.lock().await;
        match &*slot {
            Some(Ok(session)) if !session.is_transport_closed() => return Ok(session.clone()),
            Some(Err((since, reason))) if since.elapsed() < RECONNECT_AFTER => {
                return Err(anyhow!("cannot use DataHub's MCP server: {reason}"));
            }
            _ => {}
        }
        let connected = timeout(self.settings.patience, self.connect())
            .await
            .unwrap_or_else(|_| Err(anyhow!("it did not answer in time")));
        let connected = connected.map_err(|error| self.safe(error.root_cause()).to_string());
        *slot = Some(connected.clone().map_err(|reason| (Instant::now(), reason)));
        connected.map_err(|reason| {
            tracing::warn!("cannot use DataHub's MCP server, so GraphQL is used: {reason}");
            anyhow!("cannot use DataHub's MCP server: {reason}")
        })
    }

    async fn connect(&self) -> Result<Session> {
        // DataHub's server stops at this revision.
        let client = ClientConfig::default().with_protocol_version(ProtocolVersion::V_2025_11_25);
        let token = self
            .settings
            .token
            .as_ref()
            .map(ExposeSecret::expose_secret);
        let session = match &self.server {
            McpServer::Url(url) => {
                let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                let config = token
                    .into_iter()
                    .fold(config, StreamableHttpClientTransportConfig::auth_header);
                client
                    .serve(StreamableHttpClientTransport::with_client(
                        retry::client()?,
                        config,
                    ))
                    .await?
            }
            McpServer::Command(words) => {
                let mut command = tokio::process::Command::new(&words[0]);
                command.args(&words[1..]).env(
                    "DATAHUB_GMS_URL",
                    self.settings.url.as_str().trim_end_matches('/'),
                );
                command.envs(token.map(|token| ("DATAHUB_GMS_TOKEN", token)));
                let (process, _) = TokioChildProcess::builder(command)
                    .stderr(Stdio::null())
                    .spawn()
                    .map_err(|error| anyhow!("cannot run {}: {error}", words[0]))?;
                client.serve(process).await?
            }
        };
        Ok(session.into())
    }

    /// The library's messages can quote the URL, and a server's the token.
    fn safe(&self, error: impl ToString) -> anyhow::Error {
        let url = if let McpServer::Url(url) = &self.server {
            Some(url.as_str())
        } else {
            None
        };
        let secrets = url.into_iter().chain(
            self.settings
                .token
                .as_ref()
                .map(ExposeSecret::expose_secret),
        );
        anyhow!(text::reported(&error.to_string(), secrets, 300))
    }
}

/// The URNs in an answer, or `None` if it was cut short. `hasMore` covers only the rows that were
/// fetched, so `total` is checked too.
fn whole_lineage(answer: &Value) -> Option<Vec<Urn>> {
    let urns: Vec<_> = items(&answer["searchResults"])
        .iter()
        .map(|hit| hit["entity"]["urn"].as_str().map(Urn::new))
        .collect::<Option<_>>()?;
    let is_cut = answer["total"].as_u64()? > urns.len() as u64
        || answer["hasMore"] == true
        || answer["truncatedDueToTokenBudget"] == true;
    (!is_cut).then_some(urns)
}
