//! Tells values from names. Messages and column names go on to incidents, chat and prompts, where
//! values from the data must not.

use std::cmp::Reverse;

/// Whether text looks like an e-mail address, alone or among other words.
pub(crate) fn has_email(text: &str) -> bool {
    text.split_once('@').is_some_and(|(user, host)| {
        user.ends_with(char::is_alphanumeric) && host.trim_matches('.').contains('.')
    })
}

/// Whether text identifies someone or something, as no column's name would: an e-mail address, a
/// URL, an IP address, a UUID or hash, or a long number.
pub(crate) fn is_identifier(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let only = |others: &[u8]| {
        text.bytes()
            .all(|byte| byte.is_ascii_digit() || others.contains(&byte))
    };
    has_email(text)
        || text.contains("://")
        || text.parse::<std::net::IpAddr>().is_ok()
        || (digits >= 7 && only(b"+-/() "))
        || (digits >= 4 && text.len() >= 16 && only(b"abcdefABCDEF-"))
}

/// A path without the values in it: those of `key=value` folders, and names that are identifiers.
pub(crate) fn masked_path(path: &str) -> String {
    let (start, rest) = path.split_at(path.find("://").map_or(0, |at| at + 3));
    let mask = |part: &str| match part.split_once('=') {
        Some((key, _)) if !is_identifier(key) => format!("{key}=…"),
        Some(_) => "…".to_owned(),
        None if has_email(&part.replace("%40", "@")) => "…".to_owned(),
        None => part.to_owned(),
    };
    let (folders, name) = rest.rsplit_once('/').unwrap_or(("", rest));
    if folders.is_empty() {
        return path.to_owned();
    }
    let parts: Vec<_> = folders.split('/').chain([name]).map(mask).collect();
    format!("{start}{}", parts.join("/"))
}

/// `text` with `***` in place of each secret. The longest goes first, since a connection string
/// would no longer be found once a host or user inside it had been replaced.
pub(crate) fn without_secrets(text: &str, secrets: &[String]) -> String {
    let mut secrets: Vec<&String> = secrets.iter().collect();
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets
        .into_iter()
        .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_holds_another_is_hidden_whole() {
        let secrets = ["loader", "postgres://loader:hunter2@db/shop"].map(String::from);
        assert_eq!(
            without_secrets(
                "loader cannot reach postgres://loader:hunter2@db/shop",
                &secrets
            ),
            "*** cannot reach ***"
        );
    }
}
