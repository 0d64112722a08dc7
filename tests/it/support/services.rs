//! Slack, PagerDuty and a webhook receiver on loopback, enforcing the services' documented limits.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use super::{Sandbox, block_on};

pub const SLACK_TOKEN: &str = "xoxb-test-token";

pub struct Services {
    pub url: String,
    seen: Arc<Mutex<Seen>>,
    _server: MockServer,
}

#[derive(Default)]
pub struct Seen {
    /// Every service answers 503 while this is set.
    pub is_down: bool,
    /// Each Slack message: its channel's name, and every version of it.
    pub messages: Vec<(String, Vec<Value>)>,
    /// Each PagerDuty alert: its trigger, and whether it is still open.
    pub alerts: Vec<(Value, bool)>,
    /// Each webhook's signature header and body.
    pub webhooks: Vec<(String, Vec<u8>)>,
    /// Slack takes the next new message, and then answers 502.
    pub loses_next_reply: bool,
    /// The token has the scopes to list private channels and read them.
    pub may_read_history: bool,
    pub refuses_edits: bool,
    pub most_blocks: Option<usize>,
    last_post: HashMap<String, Instant>,
}

impl Services {
    /// Points the sandbox at the mocks. Slack knows every channel but `#gone`.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let (server, seen) = (block_on(MockServer::start()), Arc::<Mutex<Seen>>::default());
        let shared = seen.clone();
        block_on(
            Mock::given(any())
                .respond_with(move |request: &Request| shared.lock().unwrap().answer(request))
                .mount(&server),
        );
        let url = server.uri();
        sandbox
            .env("SLACK_API_URL", format!("{url}/api"))
            .env("SLACK_BOT_TOKEN", SLACK_TOKEN);
        sandbox.env("PAGERDUTY_EVENTS_URL", format!("{url}/v2/enqueue"));
        Self {
            url,
            seen,
            _server: server,
        }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }
}

impl Seen {
    fn answer(&mut self, request: &Request) -> ResponseTemplate {
        let header = |name| {
            request
                .headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        let body: Value = request.body_json().unwrap_or_default();
        match request.url.path() {
            _ if self.is_down => ResponseTemplate::new(503).insert_header("Retry-After", "30"),
            "/v2/enqueue" => ResponseTemplate::new(if self.page(body) { 202 } else { 400 }),
            "/hook" => {
                self.webhooks.push((
                    header("x-dataforge-signature-256").to_owned(),
                    request.body.clone(),
                ));
                ResponseTemplate::new(204)
            }
            _ if header("authorization") != format!("Bearer {SLACK_TOKEN}") => {
                refuse("invalid_auth")
            }
            "/api/auth.test" => {
                ResponseTemplate::new(200).set_body_json(json!({"ok": true, "user": "dataforge"}))
            }
            _ if !fits_slack(&body) => refuse("invalid_blocks"),
            _ if body["blocks"]
                .as_array()
                .zip(self.most_blocks)
                .is_some_and(|(all, most)| all.len() > most) =>
            {
                refuse("msg_blocks_too_long")
            }
            "/api/users.conversations" | "/api/conversations.history" => self.read(request),
            "/api/chat.update" if self.refuses_edits => refuse("edit_window_closed"),
            "/api/chat.postMessage" => self.post(body),
            "/api/chat.update" => {
                let position = body["ts"].as_str().and_then(|ts| ts.parse::<usize>().ok());
                match position.and_then(|position| self.messages.get_mut(position)) {
                    Some((channel, versions)) if body["channel"] == channel_id(channel) => {
                        versions.push(body);
                        ResponseTemplate::new(200).set_body_json(json!({"ok": true}))
                    }
                    _ => refuse("message_not_found"),
                }
            }
            _ => ResponseTemplate::new(404),
        }
    }

    fn post(&mut self, body: Value) -> ResponseTemplate {
        let channel = body["channel"].as_str().unwrap().to_owned();
        if channel == "#gone" {
            return refuse("channel_not_found");
        }
        if self
            .last_post
            .get(&channel)
            .is_some_and(|last| last.elapsed() < Duration::from_secs(1))
        {
            return ResponseTemplate::new(429).insert_header("Retry-After", "1");
        }
        self.last_post.insert(channel.clone(), Instant::now());
        let reply = json!({"ok": true, "channel": channel_id(&channel), "ts": self.messages.len().to_string()});
        self.messages.push((channel, vec![body]));
        ResponseTemplate::new(if std::mem::take(&mut self.loses_next_reply) {
            502
        } else {
            200
        })
        .set_body_json(reply)
    }

    /// The bot is in `#ml`, which is private. These methods take no JSON, and a first page may be empty.
    fn read(&self, request: &Request) -> ResponseTemplate {
        let query: HashMap<_, _> = request.url.query_pairs().collect();
        let is = |name: &str, value: &str| query.get(name).is_some_and(|given| given == value);
        let messages = self
            .messages
            .iter()
            .enumerate()
            .filter(|(_, (channel, _))| is("channel", &channel_id(channel)));
        let messages = messages.map(
            |(ts, (_, all))| json!({"ts": ts.to_string(), "blocks": all.last().unwrap()["blocks"]}),
        );
        let page = match () {
            _ if !self.may_read_history || is("types", "public_channel") => {
                return refuse("missing_scope");
            }
            _ if !is("cursor", "next") => {
                json!({"ok": true, "response_metadata": {"next_cursor": "next"}})
            }
            _ if is("types", "private_channel") => {
                json!({"ok": true, "channels": [{"id": "CML", "name": "ml"}]})
            }
            _ => json!({"ok": true, "messages": messages.collect::<Value>()}),
        };
        ResponseTemplate::new(200).set_body_json(page)
    }

    /// A resolve under another routing key is accepted, and does nothing.
    fn page(&mut self, event: Value) -> bool {
        let is_same = |trigger: &Value| {
            ["routing_key", "dedup_key"]
                .iter()
                .all(|key| trigger[key] == event[key])
        };
        let open = self
            .alerts
            .iter_mut()
            .find(|(trigger, is_open)| *is_open && is_same(trigger));
        let is_valid = length(&event["dedup_key"]) <= 255
            && length(&event["payload"]["summary"]) <= 1024
            && event.to_string().len() <= 512_000;
        match (event["event_action"].as_str(), open) {
            _ if !is_valid => return false,
            (Some("resolve"), open) => open.into_iter().for_each(|(_, is_open)| *is_open = false),
            (Some("trigger"), Some((trigger, _))) => *trigger = event,
            (Some("trigger"), None) => self.alerts.push((event, true)),
            _ => return false,
        }
        true
    }
}

fn channel_id(name: &str) -> String {
    format!("C{}", name.trim_start_matches('#').to_uppercase())
}

fn refuse(error: &str) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(json!({"ok": false, "error": error}))
}

fn length(text: &Value) -> usize {
    text.as_str().map_or(0, |text| text.chars().count())
}

fn fits_slack(body: &Value) -> bool {
    let fits = |block: &Value| match block["type"].as_str() {
        Some("header") => (1..=150).contains(&length(&block["text"]["text"])),
        Some("section") if block["text"].is_object() => {
            (1..=3000).contains(&length(&block["text"]["text"]))
        }
        Some("actions") => block["elements"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| length(&it["text"]["text"]) <= 75 && length(&it["value"]) <= 2000),
        _ => true,
    };
    body["blocks"]
        .as_array()
        .is_none_or(|blocks| blocks.len() <= 50 && blocks.iter().all(fits))
}
