//! Small pieces of wording, and the ways in which untrusted text is kept as text.

use sha2::{Digest, Sha256};

/// `1 model`, `2 models`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `a, b and c`, or `a, b and 7 more` past `limit` items.
pub fn list(items: impl IntoIterator<Item = impl Into<String>>, limit: usize) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(limit).map(Into::into).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("{more} more")),
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Replaces what could move a terminal's cursor, start a new line or reverse the text.
pub fn one_line(text: &str) -> String {
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(is_hidden, " ")
}

/// Cuts `text` to `limit` characters, the last being an ellipsis.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text
            .chars()
            .take(limit.saturating_sub(1))
            .chain(['…'])
            .collect(),
        None => text.to_owned(),
    }
}

/// Another service's words, short, on one line, and without any of the `secrets` should it echo one.
pub fn reported<'a>(
    message: &str,
    secrets: impl IntoIterator<Item = &'a str>,
    limit: usize,
) -> String {
    let hidden = secrets
        .into_iter()
        .fold(message.to_owned(), |message, secret| {
            message.replace(secret, "[token]")
        });
    shorten(&one_line(&hidden), limit)
}

/// A Markdown code span, inside which a name from the catalog cannot become a link or markup.
pub fn code(text: &str) -> String {
    format!("`{}`", shorten(&one_line(text), 600).replace('`', "'"))
}

/// One shell word, for commands that people copy.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// The first `length` hex digits of a SHA-256. Stored data depends on it.
pub fn digest(text: &str, length: usize) -> String {
    hex::encode(Sha256::digest(text))[..length].to_owned()
}
