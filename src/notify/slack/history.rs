//! Looks in a channel for a message whose posting was never confirmed.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Error, Posted, Slack};

/// Slack's clock may be behind ours.
const MARGIN: SignedDuration = SignedDuration::from_mins(10);
const MOST_PAGES: usize = 20;

pub(super) enum Search<T> {
    Found(T),
    Absent,
    /// Usually the token lacks a scope.
    CannotTell,
}

impl Slack {
    /// The message whose first block has the id `mark`.
    pub(super) async fn search(
        &self,
        channel: &str,
        mark: &str,
        since: Timestamp,
    ) -> Result<Search<Posted>, Error> {
        let Some(channel) = self.channel_id(channel).await? else {
            return Ok(Search::CannotTell);
        };
        let oldest = (since.as_second() - MARGIN.as_secs()).to_string();
        let posted = |message: &Value| {
            let ts = message["ts"]
                .as_str()
                .filter(|_| message["blocks"][0]["block_id"] == mark)?;
            Some(Posted {
                channel: channel.clone(),
                ts: ts.to_owned(),
            })
        };
        self.find(
            "conversations.history",
            &[("channel", &channel), ("oldest", &oldest)],
            "messages",
            posted,
        )
        .await
    }

    /// A message can be posted to a name, but history is read by id.
    async fn channel_id(&self, channel: &str) -> Result<Option<String>, Error> {
        // A name has no capitals.
        if channel.starts_with(['C', 'G', 'D']) {
            return Ok(Some(channel.to_owned()));
        }
        let name = channel.trim_start_matches('#').to_lowercase();
        let id = |listed: &Value| {
            Some(
                listed["id"]
                    .as_str()
                    .filter(|_| listed["name"] == name)?
                    .to_owned(),
            )
        };
        // Each kind has a scope of its own, and asking for both needs both.
        for kind in ["public_channel", "private_channel"] {
            if let Search::Found(id) = self
                .find("users.conversations", &[("types", kind)], "channels", id)
                .await?
            {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Only an outage or a rate limit is an error, since nothing else would pass with time.
    async fn find<T>(
        &self,
        method: &str,
        query: &[(&str, &str)],
        list: &str,
        pick: impl Fn(&Value) -> Option<T>,
    ) -> Result<Search<T>, Error> {
        let mut paging = vec![("limit", "200".to_owned())];
        for _ in 0..MOST_PAGES {
            let page = match self
                .ask(true, || {
                    self.client
                        .get(self.address(method))
                        .query(query)
                        .query(&paging)
                })
                .await
            {
                Ok(Ok(page)) => page,
                Err(error @ (Error::Unclear(..) | Error::Retry(_, Some(_)))) => return Err(error),
                _ => break,
            };
            if let Some(found) = page[list].as_array().into_iter().flatten().find_map(&pick) {
                return Ok(Search::Found(found));
            }
            match page["response_metadata"]["next_cursor"].as_str() {
                None | Some("") => return Ok(Search::Absent),
                Some(cursor) => drop(paging.splice(1.., [("cursor", cursor.to_owned())])),
            }
        }
        Ok(Search::CannotTell)
    }
}
