//! A message as Slack's blocks, within Slack's limits, and with its text kept as text.

use serde_json::{Value, json};

use crate::{
    domain::text,
    notify::{Event, List, Message},
};

const LONGEST_SECTION: usize = 3000;
const LONGEST_HEADER: usize = 150;
/// Leaves room for the title, the link and a note, out of 50.
const MOST_SECTIONS: usize = 47;

/// Without this, text could turn into a mention or a link.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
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
        .map_while(|piece| {
            room.checked_sub(length(&piece))
                .map(|left| room = left)
                .map(|()| piece)
        })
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

/// What a notification shows.
pub(super) fn summary(message: &Message) -> String {
    fit(&headline(message), LONGEST_SECTION)
}

/// Never empty.
pub(super) fn of(message: &Message) -> Vec<Value> {
    if let Some(ready) = message
        .slack_blocks
        .as_ref()
        .and_then(Value::as_array)
        .filter(|ready| !ready.is_empty())
    {
        return ready.clone();
    }
    let header = json!({"type": "header", "text": {"type": "plain_text", "text": fit(&headline(message), LONGEST_HEADER), "emoji": false}});
    let paragraphs = message
        .paragraphs
        .iter()
        .filter(|paragraph| !paragraph.is_empty())
        .map(|paragraph| section(&fit(paragraph, LONGEST_SECTION)));
    let lists = message
        .lists
        .iter()
        .filter(|list| list.count > 0)
        .map(|list| section(&list_text(list)));
    let link = message
        .link
        .iter()
        .map(|url| section(&format!("<{}|Open in DataHub>", escape(url))));
    [header]
        .into_iter()
        .chain(paragraphs.chain(lists).take(MOST_SECTIONS))
        .chain(link)
        .collect()
}

/// As many items as fit, and the number left out.
fn list_text(list: &List) -> String {
    let mut text = format!("*{} ({})*", fit(&list.heading, 200), list.count);
    let mut shown = 0;
    for (name, url) in &list.items {
        let name = fit(&text::one_line(name), 300);
        let line = url.as_ref().map_or_else(
            || format!("\n• {name}"),
            |url| format!("\n• <{}|{name}>", escape(url)),
        );
        if length(&text) + length(&line) > LONGEST_SECTION - 30 {
            break;
        }
        text += &line;
        shown += 1;
    }
    if list.count > shown {
        format!("{text}\nand {} more", list.count - shown)
    } else {
        text
    }
}
