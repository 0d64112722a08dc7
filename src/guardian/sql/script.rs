//! Takes the rollback and the client's own commands out of a migration, and splits the rest.

use sqlparser::tokenizer::{Token, Tokenizer};

use super::{Dialect, cursor::Cursor};

/// In lower case with no spaces: goose, dbmate, sql-migrate, Play and MyBatis.
const DOWN_MARKERS: &[&str] = &["+goosedown", "migrate:down", "+migratedown", "!downs", "//@undo"];
const UP_MARKERS: &[&str] = &["+gooseup", "migrate:up", "+migrateup", "!ups"];
/// node-pg-migrate's and plain ones. Ordinary comments begin like these, so only a whole line counts.
const WHOLE_DOWN_MARKERS: &[&str] = &["downmigration", "down"];
const WHOLE_UP_MARKERS: &[&str] = &["upmigration", "up"];

pub struct Statement {
    /// Without white space or comments.
    pub tokens: Vec<Token>,
    pub line: u64,
}

pub struct Script {
    pub statements: Vec<Statement>,
    /// The line past which the text is not SQL, and why.
    pub unreadable: Option<(u64, String)>,
}

/// Every line keeps its number.
pub fn forward_part(text: &str) -> String {
    let (mut kept, mut is_down, mut is_data) = (String::with_capacity(text.len()), false, false);
    let mut delimiter = ";";
    for line in text.lines() {
        let trimmed = line.trim();
        let marker = marker(trimmed);
        let is_marked = |markers: &[&str]| markers.iter().any(|known| marker.starts_with(known));
        let words: Vec<_> = trimmed.split_whitespace().take(3).collect();
        let opens_down = is_marked(DOWN_MARKERS) || WHOLE_DOWN_MARKERS.contains(&&*marker);
        if opens_down || is_marked(UP_MARKERS) || WHOLE_UP_MARKERS.contains(&&*marker) {
            is_down = opens_down;
            kept.push(';');
        } else if is_down || is_data || trimmed.starts_with('\\') {
            is_data &= trimmed != "\\.";
        } else if let [command, new] = words[..]
            && command.eq_ignore_ascii_case("delimiter")
            && !new.starts_with(|c: char| c.is_alphanumeric() || c == '\'')
        {
            delimiter = new;
        } else {
            is_data = trimmed.starts_with("COPY ") && trimmed.ends_with("FROM stdin;");
            let ended = line.trim_end().strip_suffix(delimiter);
            push_without_placeholders(&mut kept, ended.unwrap_or(line));
            kept.extend(ended.map(|_| ';'));
        }
        kept.push('\n');
    }
    kept
}

fn marker(line: &str) -> String {
    let comment = line.strip_prefix("--").or_else(|| line.strip_prefix('#')).unwrap_or_default();
    comment.chars().filter(|c| !c.is_whitespace() && *c != '-').take(16).collect::<String>().to_lowercase()
}

/// Flyway's `${schema}.orders` is the `orders` that the repository's settings place.
fn push_without_placeholders(kept: &mut String, mut line: &str) {
    while let Some((before, rest)) = line.split_once("${") {
        kept.push_str(before);
        let after_name = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_:-".contains(c));
        line = after_name.strip_prefix("}.").unwrap_or_else(|| {
            kept.push_str("${");
            rest
        });
    }
    kept.push_str(line);
}

pub fn split(text: &str, dialect: Dialect) -> Script {
    let mut tokens = Vec::new();
    let failure = Tokenizer::new(dialect.grammar(), text).tokenize_with_location_into_buf(&mut tokens).err();
    let mut tokens = tokens.into_iter().filter(|it| !matches!(it.token, Token::Whitespace(_))).peekable();
    let (mut statements, mut current, mut depth) = (Vec::new(), Statement { tokens: Vec::new(), line: 0 }, 0_u32);
    while let Some(next) = tokens.next() {
        if next.token == Token::SemiColon && depth == 0 {
            statements.push(std::mem::replace(&mut current, Statement { tokens: Vec::new(), line: 0 }));
            continue;
        }
        if current.tokens.is_empty() {
            current.line = next.span.start.line;
        }
        let is = |token: &Token, words: &[&str]| Cursor::new(std::slice::from_ref(token), dialect).is_any(words);
        if is(&next.token, &["BEGIN"]) && is_routine(Cursor::new(&current.tokens, dialect))
            || depth > 0 && is(&next.token, &["CASE"])
        {
            depth += 1;
        } else if depth > 0 && is(&next.token, &["END"]) {
            let closed = tokens.next_if(|it| is(&it.token, &["IF", "LOOP", "WHILE", "REPEAT", "FOR", "CASE"]));
            depth -= u32::from(closed.is_none_or(|it| is(&it.token, &["CASE"])));
        }
        current.tokens.push(next.token);
    }
    let unreadable = match failure {
        Some(error) if current.tokens.is_empty() => Some((error.location.line, error.message)),
        Some(error) => Some((current.line, error.message)),
        None if depth > 0 => Some((current.line, "a BEGIN has no END".to_owned())),
        None => {
            statements.push(current);
            None
        }
    };
    statements.retain(|statement| !statement.tokens.is_empty());
    Script { statements, unreadable }
}

/// The statements in a routine's body run when it is called, and not when it is created.
fn is_routine(mut cursor: Cursor) -> bool {
    cursor.eat("CREATE")
        && (0..10).find_map(|_| {
            let is_routine = cursor.is_any(&["FUNCTION", "PROCEDURE", "TRIGGER", "EVENT", "TASK"]);
            let is_decided = is_routine || cursor.is_any(&["TABLE", "VIEW", "INDEX", "TYPE"]);
            cursor.skip();
            is_decided.then_some(is_routine)
        }) == Some(true)
}

/// `BEGIN` followed by a statement, unlike the `BEGIN` of a transaction.
pub fn opens_block(mut cursor: Cursor) -> bool {
    cursor.eat("BEGIN") && !cursor.is_done() && !cursor.is_any(&["TRANSACTION", "WORK", "ISOLATION", "READ", "NAME"])
}
