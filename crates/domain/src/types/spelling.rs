//! Splits a type's text into a name, arguments and modifiers, whichever tool wrote it.

/// Stands between the members of a union.
pub const UNION_SEPARATOR: &str = " | ";

/// Words that say nothing of the values a column can hold.
const IDLE_WORDS: &[&str] = &[
    "not",
    "null",
    "signed",
    "zerofill",
    "identity",
    "auto_increment",
];

/// SQL's `INT(11) UNSIGNED` and SQLAlchemy's `INTEGER(display_width=11, unsigned=True)` alike.
#[derive(Default)]
pub struct Spelling<'a> {
    /// The words around the brackets, joined by spaces: `timestamp with time zone`.
    pub name: String,
    pub arguments: Vec<&'a str>,
    /// Keyword arguments, and the modifiers that stand for them in SQL.
    options: Vec<(&'a str, &'a str)>,
}

impl<'a> Spelling<'a> {
    /// `text` is in lower case.
    pub fn of(text: &'a str) -> Self {
        let mut spelling = Self::default();
        let (head, inside, tail) = split_at_brackets(text);
        for argument in split(inside, ',') {
            let is_key = |key: &str| key.chars().all(|c| c.is_alphanumeric() || c == '_');
            match argument.split_once('=') {
                Some((key, value)) if is_key(key.trim()) => {
                    spelling.options.push((key.trim(), unquote(value)));
                }
                _ => spelling.arguments.push(argument),
            }
        }
        let mut words = head
            .split_whitespace()
            .chain(tail.split_whitespace())
            .peekable();
        let mut name = Vec::new();
        while let Some(word) = words.next() {
            let option = match word {
                _ if name.is_empty() => None,
                "collate" => Some("collation"),
                "charset" => Some("charset"),
                "character" => words.next_if_eq(&"set").map(|_| "charset"),
                _ => None,
            };
            match (option, word) {
                (Some(key), _) => spelling
                    .options
                    .extend(words.next().map(|value| (key, unquote(value)))),
                (None, "unsigned") => spelling.options.push(("unsigned", "true")),
                _ if !name.is_empty() && IDLE_WORDS.contains(&word) => {}
                _ => name.push(word.trim_start_matches("pg_catalog.").trim_matches('"')),
            }
        }
        spelling.name = name.join(" ").replace('_', " ");
        spelling
    }

    pub fn option(&self, key: &str) -> Option<&'a str> {
        let (_, value) = self.options.iter().find(|(name, _)| *name == key)?;
        Some(*value).filter(|value| *value != "none")
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.option(key) == Some("true")
    }

    /// The argument at `position`, else the one called `key`.
    pub fn argument(&self, position: usize, key: &str) -> Option<&'a str> {
        self.arguments.get(position).copied().or(self.option(key))
    }

    /// That argument as a number. Oracle writes a unit after it: `50 CHAR`.
    pub fn number(&self, position: usize, key: &str) -> Option<i64> {
        self.argument(position, key)?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    }
}

pub fn letters(text: &str) -> String {
    text.replace(char::is_whitespace, "")
}

pub fn unquote(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"', '`'])
}

/// The parts of `text` between each `separator` that is outside brackets and quotes.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (at, _) in outermost(text).filter(|(_, c)| *c == separator) {
        parts.push(text[start..at].trim());
        start = at + separator.len_utf8();
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

/// A struct's field as its name and type: `a:int`, `a: int`, `a INT` or `"unit price" INT`.
pub fn split_field(field: &str) -> Option<(&str, &str)> {
    let (at, _) = outermost(field).find(|(_, c)| matches!(c, ':' | ' '))?;
    Some((
        unquote(&field[..at]),
        field[at..].trim_start_matches([':', ' ']),
    ))
}

/// What stands before, in and after the first pair of brackets.
fn split_at_brackets(text: &str) -> (&str, &str, &str) {
    let mut brackets = outermost(text).filter(|(_, c)| "(<[]>)".contains(*c));
    match (brackets.next(), brackets.next()) {
        (Some((open, _)), Some((close, _))) => {
            (&text[..open], &text[open + 1..close], &text[close + 1..])
        }
        _ => (text, "", ""),
    }
}

/// The characters outside quotes and brackets, and the outermost brackets themselves.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quote = None;
    let mut depth = 0_u32;
    text.char_indices().filter(move |&(_, c)| {
        let depth_before = depth;
        match (quote, c) {
            (Some(open), _) if open == c => quote = None,
            (None, '\'' | '"' | '`') => quote = Some(c),
            (None, '(' | '<' | '[') => depth += 1,
            (None, ')' | '>' | ']') => depth = depth.saturating_sub(1),
            _ => {}
        }
        quote.is_none() && depth.min(depth_before) == 0
    })
}
