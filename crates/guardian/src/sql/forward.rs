//! Takes the rollback and the client's own commands out of a migration.

use super::dialect::Dialect;
use crate::{files, paths};

/// In lower case with no spaces: goose, dbmate, sql-migrate, Play, MyBatis and tern.
#[rustfmt::skip]
const DOWN_MARKERS: &[&str] = &[
    "+goosedown", "migrate:down", "+migratedown", "!downs", "//@undo", "createabove/dropbelow",
];
const UP_MARKERS: &[&str] = &["+gooseup", "migrate:up", "+migrateup", "!ups"];
/// node-pg-migrate's and plain ones. Ordinary comments begin like these, so only a whole line
/// counts.
const WHOLE_DOWN_MARKERS: &[&str] = &["downmigration", "down"];
const WHOLE_UP_MARKERS: &[&str] = &["upmigration", "up"];
/// A short comment with one of these may head a rollback, in some other convention.
#[rustfmt::skip]
const ROLLBACK_WORDS: &[&str] = &[
    "down", "downs", "downgrade", "undo", "rollback", "revert", "reverse", "backward", "backwards",
];
const MOST_WORDS_IN_A_HEADING: usize = 5;
/// The commands of psql, MySQL's client and sqlcmd that run another file.
const INCLUDES: &[&str] = &[
    "\\i",
    "\\ir",
    "\\include",
    "\\include_relative",
    "\\.",
    ":r",
];
/// One value may be filled into any number of placeholders.
const LONGEST_FILLING: usize = 300;

#[derive(Default)]
pub struct Forward {
    /// Every line keeps its number.
    pub sql: String,
    /// The lines of the comments that may head a rollback.
    pub possible_rollbacks: Vec<u64>,
    /// The path of each file that it runs, with the line.
    pub includes: Vec<(u64, String)>,
}

pub fn part(path: &str, text: &str, dialect: Dialect) -> Forward {
    let mut forward = Forward::default();
    let kept = &mut forward.sql;
    let mut is_down = false;
    let mut delimiter = ";";
    // Flyway and Liquibase run all of a file, whatever its comments say.
    let is_liquibase = marker(text.trim_start()).starts_with("liquibaseformatted");
    let has_sections = !is_liquibase && !paths::is_flyways(files::name(path));
    // A `-- down` with nothing above it ends no section.
    let mut has_begun = false;
    for (number, line) in (1..).zip(text.lines()) {
        let trimmed = line.trim();
        let marker = marker(trimmed);
        let is_marked = |markers: &[&str]| markers.iter().any(|known| marker.starts_with(known));
        let is_whole = |markers: &[&str]| has_sections && markers.contains(&&*marker);
        let words: Vec<_> = trimmed.split_whitespace().take(3).collect();
        let opens_down = is_marked(DOWN_MARKERS) || (has_begun && is_whole(WHOLE_DOWN_MARKERS));
        let opens_up = is_marked(UP_MARKERS) || is_whole(WHOLE_UP_MARKERS);
        has_begun |= opens_up || (comment(trimmed).is_none() && !trimmed.is_empty());
        if opens_down || opens_up {
            is_down = opens_down;
            kept.push(';');
        } else if ends_batch(&words, dialect) {
            kept.push(';');
        } else if is_down {
        } else if let [command, file, ..] = words[..]
            && INCLUDES.contains(&command)
        {
            let file = file.trim_matches(['\'', '"', ';']);
            forward.includes.push((number, file.to_owned()));
        } else if let [command, new] = words[..]
            && command.eq_ignore_ascii_case("delimiter")
            && !new.starts_with(|c: char| c.is_alphanumeric() || c == '\'')
        {
            delimiter = new;
            kept.push(';');
        } else {
            if has_sections && may_head_rollback(trimmed) {
                forward.possible_rollbacks.push(number);
            }
            if !is_for_client(trimmed, dialect) {
                let ended = line.trim_end().strip_suffix(delimiter);
                push_without_placeholders(kept, ended.unwrap_or(line));
                kept.extend(ended.map(|_| ';'));
            }
        }
        kept.push('\n');
    }
    forward
}

/// The text of a line that is a comment.
fn comment(line: &str) -> Option<&str> {
    ["--", "#", "/*"]
        .iter()
        .find_map(|mark| line.strip_prefix(mark))
}

/// The start of a comment, in the form of the markers above.
fn marker(line: &str) -> String {
    let letters = comment(line).unwrap_or_default().chars();
    let letters = letters
        .take(200)
        .filter(|c| !c.is_whitespace() && !"-=*".contains(*c));
    let marker: String = letters.take(24).collect();
    marker.trim_end_matches('/').to_lowercase()
}

fn may_head_rollback(line: &str) -> bool {
    let words = comment(line)
        .unwrap_or_default()
        .split(|c: char| !c.is_alphabetic());
    let words: Vec<_> = words
        .filter(|word| !word.is_empty())
        .take(MOST_WORDS_IN_A_HEADING + 1)
        .collect();
    words.len() <= MOST_WORDS_IN_A_HEADING
        && words
            .iter()
            .any(|word| files::is_one_of(word, ROLLBACK_WORDS))
}

/// Fills in each `${name}` that has a value, and leaves the others.
pub fn fill_placeholders<'a>(text: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut pieces = text.split("${");
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece
            .split_once('}')
            .map(|(name, rest)| (value_of(name), rest))
        {
            Some((Some(value), rest)) if value.len() <= LONGEST_FILLING => {
                filled.extend([value, rest])
            }
            _ => filled.extend(["${", piece]),
        }
    }
    filled
}

/// psql's commands, and comments that MySQL's grammar does not know. What runs other SQL stays, to
/// be listed, and so does the `\.` that ends the rows of a COPY.
fn is_for_client(line: &str, dialect: Dialect) -> bool {
    match line
        .strip_prefix('\\')
        .map(|rest| rest.split(' ').next().unwrap_or_default())
    {
        Some(command) => ![".", "gexec", "!"].contains(&command),
        None => dialect == Dialect::MySql && line.starts_with("--"),
    }
}

/// SQL Server's `GO`, and Liquibase's line before each change.
fn ends_batch(words: &[&str], dialect: Dialect) -> bool {
    match words {
        ["--changeset", id, ..] | ["--", "changeset", id] => id.contains(':'),
        [go, times @ ..]
            if dialect == Dialect::Generic
                && times.iter().all(|count| count.parse::<u32>().is_ok()) =>
        {
            go.trim_end_matches(';').eq_ignore_ascii_case("go")
        }
        _ => false,
    }
}

/// Flyway's `${schema}.orders` is the `orders` that the repository's settings place.
fn push_without_placeholders(kept: &mut String, mut line: &str) {
    while let Some((before, rest)) = line.split_once("${") {
        kept.push_str(before);
        let after_name =
            rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_:-".contains(c));
        line = after_name.strip_prefix("}.").unwrap_or_else(|| {
            kept.push_str("${");
            rest
        });
    }
    kept.push_str(line);
}
