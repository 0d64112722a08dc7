//! Finds where a text names a column: as a whole identifier, in any letter case.

use std::{collections::HashMap, ops::Range, sync::OnceLock};

use super::layout::Layout;

/// An everyday word names a column beside one of these.
const NOUNS: [&str; 4] = ["column", "field", "col", "attribute"];
/// And between one of these pairs.
const QUOTES: [(&str, &str); 8] = [
    ("`", "`"),
    ("\"", "\""),
    ("'", "'"),
    ("“", "”"),
    ("‘", "’"),
    ("<code>", "</code>"),
    ("<td>", "</td>"),
    ("<li>", "</li>"),
];

pub struct Text<'a> {
    pub text: &'a str,
    /// In lower case, at the same offsets.
    folded: String,
    /// Where each line starts.
    lines: Vec<usize>,
    /// Parsed only once a name is found.
    layout: OnceLock<Layout>,
}

#[derive(Debug)]
pub struct Mention<'a> {
    pub range: Range<usize>,
    pub line: usize,
    /// The `orders` of `orders.total`.
    pub qualifier: Option<&'a str>,
    /// False where it may be something else: `amount` in a sentence, or `_status_`.
    pub is_plain: bool,
    /// It runs on into letters of its own script, as `金额` does in `退款金额`.
    is_fragment: bool,
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Thai, Chinese, Japanese and Korean put no space between a name and the words around it.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
        && c.is_alphanumeric()
}

/// Lowers each letter whose two cases take as many bytes.
fn fold(text: &str) -> String {
    let lower = |c: char| {
        c.to_lowercase()
            .next()
            .filter(|lower| lower.len_utf8() == c.len_utf8())
            .unwrap_or(c)
    };
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.chars().map(lower).collect()
    }
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        let folded = fold(text);
        let ends = text
            .match_indices(['\n', '\r'])
            .filter(|(at, _)| !text[*at..].starts_with("\r\n"));
        let lines = [0].into_iter().chain(ends.map(|(at, _)| at + 1)).collect();
        Self {
            text,
            folded,
            lines,
            layout: OnceLock::new(),
        }
    }

    fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| Layout::of(&self.folded))
    }

    /// The table behind each `FROM shop.orders o`, in lower case; empty where one alias stands for
    /// several.
    pub fn aliases(&self) -> HashMap<&str, &str> {
        let words: Vec<_> = self
            .folded
            .split_whitespace()
            .map(|word| word.trim_matches(|c| !is_word(c)))
            .filter(|word| *word != "as")
            .collect();
        let mut aliases = HashMap::new();
        for clause in words
            .windows(3)
            .filter(|clause| matches!(clause[0], "from" | "join"))
        {
            let table = clause[1].rsplit(|c| !is_word(c)).next().unwrap_or_default();
            let known = aliases.entry(clause[2]).or_insert(table);
            if *known != table {
                *known = "";
            }
        }
        aliases
    }

    pub fn names(&self, column: &str) -> bool {
        self.mentions(column)
            .iter()
            .any(|mention| !mention.is_fragment)
    }

    pub fn mentions(&self, column: &str) -> Vec<Mention<'a>> {
        // DataHub's editor, like many, saves an underscore as `\_`.
        let mut spellings = vec![column.to_owned(), column.replace('_', r"\_")];
        spellings.dedup();
        let mut found = Vec::new();
        for spelling in spellings.iter().filter(|spelling| !spelling.is_empty()) {
            let folded = fold(spelling);
            let matches = self
                .folded
                .match_indices(&folded)
                .map(|(at, found)| at..at + found.len());
            found.extend(matches.filter_map(|range| self.mention(range, spelling)));
        }
        found.sort_by_key(|mention| mention.range.start);
        found
    }

    fn mention(&self, range: Range<usize>, spelling: &str) -> Option<Mention<'a>> {
        let text = self.text;
        let before = &text[..range.start];
        let written = &text[range.clone()];
        let after = &text[range.end..];
        let (left, right, is_emphasised) =
            match (before.strip_suffix("__"), after.strip_prefix("__")) {
                (Some(left), Some(right)) => (left, right, true),
                _ => match (before.strip_suffix('_'), after.strip_prefix('_')) {
                    (Some(left), Some(right)) => (left, right, true),
                    _ => (before, after, false),
                },
            };
        let continues = |c| is_word(c) && !is_unspaced(c);
        if left.ends_with(continues)
            || right.starts_with(continues)
            || right.starts_with(r"\_")
            || self.layout().addresses.contain(range.start)
        {
            return None;
        }
        // `user-id` is another word, but `price-tax` may be a subtraction.
        let is_joined = left
            .strip_suffix(['-', '/'])
            .is_some_and(|rest| rest.ends_with(is_word))
            || right
                .strip_prefix(['-', '/'])
                .is_some_and(|rest| rest.starts_with(is_word));
        // Beside such letters, only a name in another script and outside code is plainly a whole
        // one.
        let runs_on = left.ends_with(is_unspaced) || right.starts_with(is_unspaced);
        let is_fragment = runs_on && spelling.contains(is_unspaced);
        let is_in_code = runs_on && self.layout().code.contain(range.start);
        if is_fragment && is_in_code {
            return None;
        }
        let is_one_case = written == written.to_lowercase() || written == written.to_uppercase();
        let is_file = left.ends_with('/')
            && right
                .strip_prefix('.')
                .is_some_and(|rest| rest.starts_with(is_word));
        let is_identifier = spelling.contains('_') && !is_file;
        let quotes = ['"', '`', '[', ']'];
        let qualifier = left
            .trim_end_matches(quotes)
            .strip_suffix('.')
            .map(|rest| rest.trim_end_matches(quotes));
        let qualifier = qualifier
            .and_then(|rest| rest.rsplit(|c| !is_word(c) && c != '\\').next())
            .filter(|text| !text.is_empty());
        let qualifier = qualifier.and_then(|before| {
            before
                .rsplit(is_unspaced)
                .next()
                .filter(|name| !name.is_empty())
                .or(Some(before))
        });
        let is_column = !is_everyday(spelling) || qualifier.is_some() || self.is_marked(&range);
        Some(Mention {
            line: self.lines.partition_point(|start| *start <= range.start),
            qualifier,
            is_plain: is_column
                && !is_emphasised
                && !(is_fragment || is_in_code)
                && (is_identifier || (!is_joined && (written == spelling || is_one_case))),
            is_fragment,
            range,
        })
    }

    /// Whether what surrounds an everyday word shows that it is a column.
    fn is_marked(&self, range: &Range<usize>) -> bool {
        let before = &self.folded[..range.start];
        let after = &self.folded[range.end..];
        let previous = before
            .trim_end_matches([' ', '*', ':'])
            .rsplit(|c| !is_word(c))
            .next()
            .unwrap_or_default();
        let next = after
            .trim_start_matches([' ', '*'])
            .split(|c| !is_word(c))
            .next()
            .unwrap_or_default();
        self.layout().code.contain(range.start)
            || self.layout().is_label(range)
            || QUOTES.iter().any(|(open, close)| before.ends_with(open) && after.starts_with(close))
            // A plural may be the subject of a verb: "these columns amount to".
            || NOUNS.contains(&previous)
            || NOUNS.contains(&next.strip_suffix('s').unwrap_or(next))
    }
}

/// Whether a name could be ordinary language: it has no underscore, digit, dot or camel case.
fn is_everyday(name: &str) -> bool {
    let is_camel = name
        .chars()
        .zip(name.chars().skip(1))
        .any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    !is_camel
        && name
            .chars()
            .all(|c| c.is_alphabetic() || matches!(c, ' ' | '-'))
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
    if written.contains(r"\_") {
        new.replace('_', r"\_")
    } else {
        new
    }
}
