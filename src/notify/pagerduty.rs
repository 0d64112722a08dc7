//! PagerDuty's Events API, version 2.

use serde_json::json;
use url::Url;

use super::{Error, Event, Message, call};
use crate::domain::text;

const LONGEST_SUMMARY: usize = 1024;
const LONGEST_KEY: usize = 255;

pub(super) async fn send(
    client: &reqwest::Client,
    url: &Url,
    routing_key: &str,
    message: &Message,
) -> Result<(), Error> {
    let mut url = url.clone();
    if url.path() == "/" {
        url.set_path("/v2/enqueue");
    }
    let dedup_key = if message.subject.len() <= LONGEST_KEY {
        message.subject.clone()
    } else {
        text::digest(&message.subject, 64)
    };
    let mut event =
        json!({"routing_key": routing_key, "dedup_key": dedup_key, "event_action": "resolve"});
    if message.event != Event::Resolved {
        let lists = message.lists.iter().map(|list| {
            (
                list.heading.clone(),
                list.items.iter().map(|(text, _)| text.as_str()).collect(),
            )
        });
        let details: serde_json::Map<_, _> = lists
            .chain([("Details".to_owned(), json!(message.paragraphs))])
            .collect();
        event["event_action"] = json!("trigger");
        event["links"] = message
            .link
            .iter()
            .map(|href| json!({"href": href, "text": "Open in DataHub"}))
            .collect();
        event["payload"] = json!({
            "summary": text::shorten(&message.title, LONGEST_SUMMARY / 4),
            "source": "dataforge",
            "severity": if message.severity == "critical" { "critical" } else { "warning" },
            "custom_details": details,
        });
    }
    match call("PagerDuty", true, || client.post(url.clone()).json(&event)).await {
        Err(Error::Refused(said)) => Err(Error::Refused(format!(
            "{said}; check that the key is an Events API v2 key"
        ))),
        result => result.map(drop),
    }
}
