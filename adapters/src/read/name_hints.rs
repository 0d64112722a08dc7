//! What a column's name says of values that could be read in two ways.

/// The last word of `userId`, `user_id` or `user.id`, in lower case.
fn last_word(name: &str) -> String {
    let word = name
        .rsplit(|c: char| !c.is_alphanumeric())
        .next()
        .unwrap_or_default();
    let starts = word.char_indices().zip(word.chars().skip(1));
    let starts = starts.filter(|&((_, before), c)| before.is_lowercase() && c.is_uppercase());
    let start = starts
        .last()
        .map_or(0, |((at, before), _)| at + before.len_utf8());
    word[start..].to_lowercase()
}

/// Its digits name things, and measure nothing.
pub(crate) fn names_codes(name: &str) -> bool {
    const WORDS: [&str; 18] = [
        "id", "uid", "key", "code", "zip", "zipcode", "postcode", "phone", "sku", "ean", "upc",
        "isbn", "no", "number", "account", "ref", "user", "userid",
    ];
    WORDS.contains(&last_word(name).as_str())
}

/// Its `2.10` comes after `2.9`.
pub(crate) fn names_versions(name: &str) -> bool {
    matches!(last_word(name).as_str(), "version" | "ver")
}

pub(crate) fn names_times(name: &str) -> bool {
    const WORDS: [&str; 10] = [
        "at",
        "on",
        "date",
        "day",
        "time",
        "timestamp",
        "ts",
        "created",
        "updated",
        "modified",
    ];
    WORDS.contains(&last_word(name).as_str())
}

/// Its keys are people, as in `spend_by_user`.
pub(crate) fn names_people(name: &str) -> bool {
    const PEOPLE: [&str; 10] = [
        "user", "customer", "member", "owner", "author", "reviewer", "employee", "patient",
        "account", "email",
    ];
    let word = last_word(name);
    let front = name
        .get(..name.len().saturating_sub(word.len()))
        .unwrap_or_default();
    let is_grouped = matches!(
        last_word(front.trim_end_matches('_')).as_str(),
        "by" | "per"
    );
    is_grouped && PEOPLE.contains(&word.as_str())
}
