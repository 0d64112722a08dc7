//! Slack's Web API: one message for a matter, edited as that changes.

mod blocks;
mod history;

use std::{collections::HashMap, sync::Mutex, time::Duration};

use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use url::Url;

pub use self::blocks::{fit, section};
use self::history::Search;
use super::{Error, Sending, call};
use crate::domain::text;

/// Slack takes about one message a second in a channel.
const PACE: Duration = Duration::from_millis(1050);
const MAY_REPEAT: &str = "_Slack did not confirm an earlier try, so this message may be a repeat._";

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

/// A method's result, or the code of its refusal, which comes with HTTP 200.
type Answer = Result<Value, String>;

impl Slack {
    pub(super) fn new(client: reqwest::Client, url: &Url, token: SecretString) -> Self {
        let base = url.as_str().trim_end_matches('/').to_owned();
        Self {
            client,
            url: base,
            token,
            next_turn: Mutex::default(),
        }
    }

    /// The bot's name, if the token is good.
    pub async fn whoami(&self) -> Result<String, Error> {
        let answer = self
            .ask(true, || {
                self.client.post(self.address("auth.test")).json(&json!({}))
            })
            .await?;
        Ok(answer.map_err(|code| refusal("auth.test", &code))?["user"]
            .as_str()
            .unwrap_or("the bot")
            .to_owned())
    }

    pub(super) async fn show(&self, channel: &str, sending: Sending<'_>) -> Result<Posted, Error> {
        let mut blocks = blocks::of(sending.message);
        // Slack takes no idempotency key, but keeps this with the message.
        let mark = format!("dataforge-{}", sending.id);
        blocks[0]["block_id"] = json!(mark);
        let text = blocks::summary(sending.message);
        if let Some(earlier) = sending.earlier {
            let body = json!({"channel": earlier.channel, "ts": earlier.ts, "text": text, "parse": "none"});
            match self.write(channel, "chat.update", body, &blocks).await? {
                Ok(_) => return Ok(earlier.clone()),
                // It is deleted or cannot be edited, and the news still has to get out.
                Err(code) if is_past_editing(&code) => {}
                Err(code) => return Err(refusal("chat.update", &code)),
            }
        }
        if let Some(since) = sending.unconfirmed_since {
            match self.search(channel, &mark, since).await? {
                Search::Found(posted) => return Ok(posted),
                Search::Absent => {}
                // A lost alert is worse than one that says it may be a repeat.
                Search::CannotTell => blocks.insert(1, section(MAY_REPEAT)),
            }
        }
        let body =
            json!({"channel": channel, "text": text, "parse": "none", "unfurl_links": false});
        let answer = self
            .write(channel, "chat.postMessage", body, &blocks)
            .await?;
        Posted::deserialize(answer.map_err(|code| refusal("chat.postMessage", &code))?)
            .map_err(|_| Error::Refused("Slack did not say where it posted".to_owned()))
    }

    /// Slack also limits the blocks' length in all, and does not say to what. The first and the last,
    /// which hold the title and the link or the buttons, are better than nothing.
    async fn write(
        &self,
        channel: &str,
        method: &str,
        mut body: Value,
        blocks: &[Value],
    ) -> Result<Answer, Error> {
        let mut shown = blocks.to_vec();
        let is_edit = method == "chat.update";
        loop {
            body["blocks"] = json!(shown);
            self.wait_for_turn(channel).await;
            match self
                .ask(is_edit, || {
                    self.client.post(self.address(method)).json(&body)
                })
                .await?
            {
                Err(code) if is_malformed(&code) && shown.len() > 3 => {
                    shown.splice(
                        1..shown.len() - 1,
                        [section("_The rest was too long for Slack._")],
                    );
                }
                answer => return Ok(answer),
            }
        }
    }

    async fn wait_for_turn(&self, channel: &str) {
        let turn = {
            let mut turns = self.next_turn.lock().expect("no panic holds the lock");
            let turn = turns
                .get(channel)
                .map_or(Instant::now(), |turn| (*turn).max(Instant::now()));
            turns.insert(channel.to_owned(), turn + PACE);
            turn
        };
        sleep_until(turn).await;
    }

    fn address(&self, method: &str) -> String {
        format!("{}/{method}", self.url)
    }

    async fn ask(
        &self,
        repeatable: bool,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<Answer, Error> {
        let token = self.token.expose_secret();
        let reply = call("Slack", repeatable, || request().bearer_auth(token)).await?;
        let reply: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        match reply["error"]
            .as_str()
            .unwrap_or("an answer that is not Slack's")
        {
            _ if reply["ok"] == true => Ok(Ok(reply)),
            code @ ("fatal_error"
            | "internal_error"
            | "service_unavailable"
            | "request_timeout") => Err(Error::Unclear(format!("Slack failed: {code}"), None)),
            code => Ok(Err(text::reported(code, [token], 80))),
        }
    }
}

fn is_closed_channel(code: &str) -> bool {
    matches!(
        code,
        "channel_not_found"
            | "not_in_channel"
            | "is_archived"
            | "is_inactive"
            | "restricted_action"
    )
}

fn is_past_editing(code: &str) -> bool {
    matches!(
        code,
        "message_not_found" | "cant_update_message" | "edit_window_closed"
    ) || is_closed_channel(code)
}

fn is_malformed(code: &str) -> bool {
    matches!(
        code,
        "invalid_blocks" | "invalid_blocks_format" | "msg_too_long" | "msg_blocks_too_long"
    )
}

fn refusal(method: &str, code: &str) -> Error {
    let said = format!("Slack refused {method}: {code}");
    match code {
        _ if is_closed_channel(code) => Error::NoSuchChannel(said),
        _ if is_malformed(code) => Error::Refused(said),
        _ => Error::Retry(said, None),
    }
}
