//! Slack's Web API: one message for a matter, edited as that changes.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::{Error, Event, List, Message, call};
use crate::domain::text;

const LONGEST_SECTION: usize = 3000;
const LONGEST_HEADER: usize = 150;
const MOST_BLOCKS: usize = 50;
/// Slack takes about one message a second in a channel.
const PACE: Duration = Duration::from_millis(1050);

pub struct Slack {
    client: reqwest::Client,
    url: String,
    token: SecretString,
    next_turn: Mutex<HashMap<String, Instant>>,
}

/// A message that can be edited. Editing takes the channel's id, and not its name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    pub channel: String,
    pub ts: String,
}

impl Slack {
    pub(super) fn new(client: reqwest::Client, url: &Url, token: SecretString) -> Self {
        let base = url.as_str().trim_end_matches('/').to_owned();
        Self { client, url: base, token, next_turn: Mutex::default() }
    }

    /// The bot's name, if the token is good.
    pub async fn whoami(&self) -> Result<String, Error> {
        Ok(self.method("auth.test", true, &json!({})).await?["user"].as_str().unwrap_or("the bot").to_owned())
    }

    pub(super) async fn show(
        &self,
        channel: &str,
        message: &Message,
        earlier: Option<&Posted>,
    ) -> Result<Posted, Error> {
        self.wait_for_turn(channel).await;
        let mut body = json!({
            "text": fit(&headline(message), LONGEST_SECTION),
            "blocks": message.slack_blocks.clone().unwrap_or_else(|| blocks(message)),
            "parse": "none",
        });
        if let Some(earlier) = earlier {
            (body["channel"], body["ts"]) = (json!(earlier.channel), json!(earlier.ts));
            match self.method("chat.update", true, &body).await {
                // Someone deleted it, and the news still has to get out.
                Err(Error::Refused(code)) if code.ends_with("message_not_found") => {
                    drop(body.as_object_mut().map(|body| body.remove("ts")))
                }
                result => return result.map(|_| earlier.clone()),
            }
        }
        (body["channel"], body["unfurl_links"]) = (json!(channel), json!(false));
        let reply = self.method("chat.postMessage", false, &body).await?;
        Posted::deserialize(reply).map_err(|_| Error::Refused("Slack did not say where it posted".to_owned()))
    }

    async fn wait_for_turn(&self, channel: &str) {
        let turn = {
            let mut turns = self.next_turn.lock().expect("no panic holds the lock");
            let turn = turns.get(channel).map_or(Instant::now(), |turn| (*turn).max(Instant::now()));
            turns.insert(channel.to_owned(), turn + PACE);
            turn
        };
        sleep_until(turn).await;
    }

    /// Slack's errors come with HTTP 200.
    async fn method(&self, name: &str, repeatable: bool, body: &Value) -> Result<Value, Error> {
        let request =
            || self.client.post(format!("{}/{name}", self.url)).bearer_auth(self.token.expose_secret()).json(body);
        let reply: Value = serde_json::from_slice(&call("Slack", repeatable, request).await?.body).unwrap_or_default();
        let code = reply["error"].as_str().unwrap_or("an answer that is not Slack's");
        let said = format!("Slack refused {name}: {}", text::shorten(&text::one_line(code), 80));
        match code {
            _ if reply["ok"] == true => Ok(reply),
            "channel_not_found" | "not_in_channel" | "is_archived" | "restricted_action" => {
                Err(Error::NoSuchChannel(said))
            }
            "invalid_blocks"
            | "invalid_blocks_format"
            | "msg_too_long"
            | "msg_blocks_too_long"
            | "message_not_found"
            | "cant_update_message"
            | "edit_window_closed" => Err(Error::Refused(said)),
            _ => Err(Error::Retry(said, None)),
        }
    }
}

/// Without this, text could turn into a mention or a link.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Escapes, and cuts to `limit` as Slack counts it: after escaping, in UTF-16 units.
pub fn fit(text: &str, limit: usize) -> String {
    const CUT: &str = "… (cut short)";
    let escaped = escape(text);
    if length(&escaped) <= limit {
        return escaped;
    }
    let mut room = limit.saturating_sub(length(CUT));
    let pieces = text.chars().map(|c| escape(c.encode_utf8(&mut [0; 4])));
    pieces
        .map_while(|piece| room.checked_sub(length(&piece)).map(|left| room = left).map(|()| piece))
        .chain([CUT.to_owned()])
        .collect()
}

fn length(text: &str) -> usize {
    text.encode_utf16().count()
}

/// A block of text that is escaped already. `verbatim` keeps `@name` and bare URLs as they are.
pub fn section(escaped: &str) -> Value {
    json!({"type": "section", "text": {"type": "mrkdwn", "text": escaped, "verbatim": true}})
}

fn headline(message: &Message) -> String {
    let label = match (message.event, &*message.severity) {
        (Event::Resolved, _) => "Resolved",
        (_, "critical") => "Critical",
        _ => "Warning",
    };
    format!("{label}: {}", message.title)
}

fn blocks(message: &Message) -> Value {
    let header = json!({"type": "header", "text": {"type": "plain_text", "text": fit(&headline(message), LONGEST_HEADER), "emoji": false}});
    let paragraphs = message.paragraphs.iter().filter(|it| !it.is_empty()).map(|it| section(&fit(it, LONGEST_SECTION)));
    let lists = message.lists.iter().filter(|list| list.count > 0).map(|list| section(&list_text(list)));
    let link = message.link.iter().map(|url| section(&format!("<{}|Open in DataHub>", escape(url))));
    [header].into_iter().chain(paragraphs.chain(lists).take(MOST_BLOCKS - 2)).chain(link).collect()
}

/// As many items as fit, and the number left out.
fn list_text(list: &List) -> String {
    let mut text = format!("*{} ({})*", fit(&list.heading, 200), list.count);
    let mut shown = 0;
    for (name, url) in &list.items {
        let name = fit(&text::one_line(name), 300);
        let line = url.as_ref().map_or_else(|| format!("\n• {name}"), |url| format!("\n• <{}|{name}>", escape(url)));
        if length(&text) + length(&line) > LONGEST_SECTION - 30 {
            break;
        }
        text += &line;
        shown += 1;
    }
    if list.count > shown { format!("{text}\nand {} more", list.count - shown) } else { text }
}
