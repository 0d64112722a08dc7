//! The parts of a Markdown text that decide what a name in it is: an address, code, or a label that
//! stands alone.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use super::front_matter::split_front_matter;

/// HTML attributes that hold a link's target, or are one.
const TARGETS: [&str; 5] = ["href", "src", "srcset", "id", "name"];

pub struct Layout {
    /// Front matter, URLs, URNs and link targets.
    pub addresses: Spans,
    /// Code spans and blocks.
    pub code: Spans,
    /// Each text that is all of a table cell or list item, in order.
    labels: Vec<Range<usize>>,
}

/// In order, and not overlapping.
pub struct Spans(Vec<Range<usize>>);

impl Spans {
    fn new(mut ranges: Vec<Range<usize>>) -> Self {
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        Self(ranges)
    }

    pub fn contain(&self, at: usize) -> bool {
        self.0
            .get(self.0.partition_point(|range| range.end <= at))
            .is_some_and(|range| range.contains(&at))
    }
}

impl Layout {
    /// `text` is in lower case.
    pub fn of(text: &str) -> Self {
        let body = split_front_matter(text).1.trim_start_matches('\u{feff}');
        let start = text.len() - body.len();
        let mut addresses = bare_addresses(body);
        let mut code = Vec::new();
        let mut labels = Vec::new();
        let events = Parser::new_ext(body, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)
            .into_offset_iter();
        let from =
            |range: &Range<usize>, at: Option<usize>| at.map(|at| range.start + at..range.end);
        let definitions = events.reference_definitions().iter();
        addresses.extend(definitions.filter_map(|(_, definition)| {
            from(&definition.span, body[definition.span.clone()].find("]:"))
        }));
        let mut is_opening = false;
        let mut label = None;
        for (event, range) in events {
            match &event {
                Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => code.push(range.clone()),
                Event::Start(
                    Tag::Link {
                        link_type: LinkType::Inline,
                        ..
                    }
                    | Tag::Image {
                        link_type: LinkType::Inline,
                        ..
                    },
                ) => addresses.extend(from(&range, body[range.clone()].rfind("]("))),
                Event::Html(_) | Event::InlineHtml(_) => {
                    addresses.extend(html_targets(body, range.clone()))
                }
                _ => {}
            }
            match event {
                Event::Start(Tag::TableCell | Tag::Item) => is_opening = true,
                Event::Start(Tag::Paragraph | Tag::Strong | Tag::Emphasis)
                | Event::End(TagEnd::Strong | TagEnd::Emphasis) => {}
                Event::Text(_) if is_opening => (is_opening, label) = (false, Some(range)),
                Event::End(TagEnd::TableCell | TagEnd::Item | TagEnd::Paragraph)
                | Event::Start(Tag::List(_)) => {
                    is_opening = false;
                    labels.extend(label.take());
                }
                _ => (is_opening, label) = (false, None),
            }
        }
        let in_text = |ranges: Vec<Range<usize>>| {
            ranges
                .into_iter()
                .map(|span| start + span.start..start + span.end)
        };
        Self {
            addresses: Spans::new(in_text(addresses).chain(Some(0..start)).collect()),
            code: Spans::new(in_text(code).collect()),
            labels: in_text(labels).collect(),
        }
    }

    pub fn is_label(&self, range: &Range<usize>) -> bool {
        self.labels
            .binary_search_by_key(&(range.start, range.end), |label| (label.start, label.end))
            .is_ok()
    }
}

/// Addresses that a Markdown parser passes over: in prose or code, or a definition with no blank
/// line above it.
fn bare_addresses(body: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    for word in body.split_inclusive(|c: char| c.is_whitespace() || c == '|') {
        let start = ["://", "urn:li:", "]("]
            .iter()
            .filter_map(|mark| word.find(mark))
            .min();
        found.extend(start.map(|start| at + start..at + word.len()));
        at += word.len();
    }
    at = 0;
    for line in body.split_inclusive('\n') {
        at += line.len();
        if let Some((label, target)) = line.trim_start().split_once("]:")
            && label.starts_with('[')
            && !label.starts_with("[^")
            && target
                .split_whitespace()
                .nth(1)
                .is_none_or(|title| title.starts_with(['"', '\'', '(']))
        {
            found.push(at - target.len()..at);
        }
    }
    found
}

fn html_targets(body: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut rest = &body[range.clone()];
    while let Some((before, after)) = rest.split_once('=') {
        rest = after.trim_start();
        if before
            .split_whitespace()
            .next_back()
            .is_some_and(|name| TARGETS.contains(&name))
        {
            let length = match rest.chars().next() {
                Some(quote @ ('"' | '\'')) => rest[1..].find(quote).map(|end| end + 2),
                _ => rest.find(|c: char| c.is_whitespace() || c == '>'),
            };
            let start = range.end - rest.len();
            rest = &rest[length.unwrap_or(rest.len())..];
            found.push(start..range.end - rest.len());
        }
    }
    found
}
