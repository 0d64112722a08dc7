//! Finds where a text names a column: as a whole identifier, in any letter case.

use std::{collections::HashMap, ops::Range};

use super::binding::split_front_matter;

pub struct Text<'a> {
    pub text: &'a str,
    /// With ASCII letters in lower case, so that offsets stay the same.
    folded: String,
    /// Where each line starts.
    lines: Vec<usize>,
    /// Front matter, URLs and URNs, in order.
    addresses: Vec<Range<usize>>,
}

#[derive(Debug)]
pub struct Mention<'a> {
    pub range: Range<usize>,
    pub line: usize,
    /// The `orders` of `orders.total`.
    pub qualifier: Option<&'a str>,
    /// False where it may be something else: `Status` in a sentence, or `_status_`.
    pub is_plain: bool,
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        let folded = text.to_ascii_lowercase();
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut at = text.len() - split_front_matter(text).1.len();
        let mut addresses = Vec::from_iter(Some(0..at));
        for word in folded[at..].split_inclusive(|c: char| c.is_whitespace() || c == '|') {
            if let Some(start) = ["://", "urn:li:", "]("].iter().filter_map(|mark| word.find(mark)).min() {
                addresses.push(at + start..at + word.len());
            }
            at += word.len();
        }
        Self { text, folded, lines, addresses }
    }

    /// The table behind each `FROM shop.orders o`, in lower case; empty where one alias stands for several.
    pub fn aliases(&self) -> HashMap<&str, &str> {
        let words: Vec<_> = self
            .folded
            .split_whitespace()
            .map(|it| it.trim_matches(|c| !is_word(c)))
            .filter(|it| *it != "as")
            .collect();
        let mut aliases = HashMap::new();
        for clause in words.windows(3).filter(|clause| matches!(clause[0], "from" | "join")) {
            let table = clause[1].rsplit(|c| !is_word(c)).next().unwrap_or_default();
            let known = aliases.entry(clause[2]).or_insert(table);
            if *known != table {
                *known = "";
            }
        }
        aliases
    }

    pub fn names(&self, column: &str) -> bool {
        !self.mentions(column).is_empty()
    }

    pub fn mentions(&self, column: &str) -> Vec<Mention<'a>> {
        // DataHub's editor, like many, saves an underscore as `\_`.
        let mut spellings = vec![column.to_owned(), column.replace('_', r"\_")];
        spellings.dedup();
        let mut found = Vec::new();
        for spelling in spellings.iter().filter(|spelling| !spelling.is_empty()) {
            let matches = self
                .folded
                .match_indices(&spelling.to_ascii_lowercase())
                .map(|(at, it)| at..at + it.len())
                .collect::<Vec<_>>();
            found.extend(matches.into_iter().filter_map(|range| self.mention(range, spelling)));
        }
        found.sort_by_key(|mention| mention.range.start);
        found
    }

    fn mention(&self, range: Range<usize>, spelling: &str) -> Option<Mention<'a>> {
        let text = self.text;
        let (before, written, after) = (&text[..range.start], &text[range.clone()], &text[range.end..]);
        let (left, right, is_emphasised) = match (before.strip_suffix("__"), after.strip_prefix("__")) {
            (Some(left), Some(right)) => (left, right, true),
            _ => match (before.strip_suffix('_'), after.strip_prefix('_')) {
                (Some(left), Some(right)) => (left, right, true),
                _ => (before, after, false),
            },
        };
        let address = self.addresses.partition_point(|address| address.end <= range.start);
        if left.ends_with(is_word)
            || right.starts_with(is_word)
            || right.starts_with(r"\_")
            || self.addresses.get(address).is_some_and(|address| address.contains(&range.start))
        {
            return None;
        }
        // `user-id` is another word, but `price-tax` may be a subtraction.
        let is_joined = left.strip_suffix(['-', '/']).is_some_and(|rest| rest.ends_with(is_word))
            || right.strip_prefix(['-', '/']).is_some_and(|rest| rest.starts_with(is_word));
        let is_one_case = written == written.to_lowercase() || written == written.to_uppercase();
        let is_file = left.ends_with('/') && right.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_word));
        let is_identifier = spelling.contains('_') && !is_file;
        let quotes = ['"', '`', '[', ']'];
        let qualifier = left.trim_end_matches(quotes).strip_suffix('.').map(|rest| rest.trim_end_matches(quotes));
        Some(Mention {
            line: self.lines.partition_point(|start| *start <= range.start),
            qualifier: qualifier
                .and_then(|rest| rest.rsplit(|c| !is_word(c) && c != '\\').next())
                .filter(|it| !it.is_empty()),
            is_plain: !is_emphasised && (is_identifier || (!is_joined && (written == spelling || is_one_case))),
            range,
        })
    }
}

/// `new`, spelt the way that the text spelt `old`.
pub fn respell(written: &str, old: &str, new: &str) -> String {
    let plain = written.replace(r"\_", "_");
    let new = match plain {
        _ if plain == old => new.to_owned(),
        _ if plain == plain.to_lowercase() => new.to_lowercase(),
        _ if plain == plain.to_uppercase() => new.to_uppercase(),
        _ => new.to_owned(),
    };
    if written.contains(r"\_") { new.replace('_', r"\_") } else { new }
}
