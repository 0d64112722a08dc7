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

/// Splits at the commas outside round brackets, so that a URN in a list stays whole.
pub fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    })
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
    shorten(&one_line(&without_passwords(&hidden)), limit)
}

/// Takes any `user:password@` out of each URL in a text, and hides a password in its query.
pub fn without_passwords(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut clean = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_end = |c: char| c.is_whitespace() || "\"'<>`\\".contains(c);
        let (url, after) = piece.split_at(piece.find(is_end).unwrap_or(piece.len()));
        // A password that is not percent-encoded may hold a slash, unlike a port.
        let authority = url.split(['/', '?', '#']).next().unwrap_or_default();
        let has_port = authority
            .rsplit_once(':')
            .is_none_or(|(_, port)| port.parse::<u16>().is_ok());
        let searched = if has_port || authority.contains('@') || authority.ends_with(']') {
            authority
        } else {
            url
        };
        // Azure writes `abfss://container@account`, which has no password.
        let start = searched
            .rfind('@')
            .filter(|at| url[..*at].contains(':'))
            .map_or(0, |at| at + 1);
        clean.push_str("://");
        for parameter in url[start..].split_inclusive(['?', '&', ';']) {
            match parameter
                .split_once('=')
                .filter(|(key, _)| is_secret_key(key))
            {
                Some((key, value)) => {
                    let separator = &value[value.trim_end_matches(['?', '&', ';']).len()..];
                    clean.extend([key, "=[hidden]", separator]);
                }
                None => clean.push_str(parameter),
            }
        }
        clean.push_str(after);
    }
    clean
}

fn is_secret_key(key: &str) -> bool {
    let endings = [
        "password",
        "pwd",
        "secret",
        "token",
        "sig",
        "signature",
        "key",
        "credential",
    ];
    let key = key.to_lowercase();
    !key.contains('/') && endings.iter().any(|ending| key.ends_with(ending))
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_url_loses_its_password_and_nothing_else() {
        for (text, clean) in [
            ("at (https://u:p%40@h:8/a@b) x", "at (https://h:8/a@b) x"),
            ("postgres://u:a/b@c@h/db", "postgres://h/db"),
            (
                "'jdbc:x://h?user=u&password=p&a=1'",
                "'jdbc:x://h?user=u&password=[hidden]&a=1'",
            ),
            (
                "abfss://c@a/key=1/x http://[::1]/a@b",
                "abfss://c@a/key=1/x http://[::1]/a@b",
            ),
        ] {
            assert_eq!(super::without_passwords(text), clean);
        }
    }
}
