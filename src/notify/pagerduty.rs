//! PagerDuty's Events API, version 2.

use std::collections::BTreeMap;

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
            "custom_details": custom_details(message),
        });
    }
    match call("PagerDuty", true, || client.post(url.clone()).json(&event)).await {
        Err(Error::Refused(said)) => Err(Error::Refused(format!(
            "{said}; check that the key is an Events API v2 key"
        ))),
        result => result.map(drop),
    }
}

/// Each list under its heading. The paragraphs come first under "Details", which may head a list too.
fn custom_details(message: &Message) -> BTreeMap<&str, Vec<&str>> {
    let paragraphs = message.paragraphs.iter().map(String::as_str).collect();
    let mut details: BTreeMap<&str, Vec<&str>> = BTreeMap::from([("Details", paragraphs)]);
    for list in &message.lists {
        let items = list.items.iter().map(|(text, _)| text.as_str());
        details.entry(&list.heading).or_default().extend(items);
    }
    details
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::notify::List;

    #[test]
    fn an_incidents_list_of_details_follows_its_paragraphs() {
        let message = Message {
            paragraphs: vec!["Two columns drifted.".to_owned()],
            lists: vec![List {
                heading: "Details".to_owned(),
                items: vec![("`fare` is null".to_owned(), None)],
                count: 1,
            }],
            ..Message::default()
        };
        assert_eq!(
            custom_details(&message)["Details"],
            ["Two columns drifted.", "`fare` is null"]
        );
    }
}
