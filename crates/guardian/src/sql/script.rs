//! Splits a script into statements.

use std::ops::Range;

use sqlparser::tokenizer::{Token, Tokenizer};

use super::{cursor::Cursor, dialect::Dialect};

/// T-SQL needs no semicolon, so one of these begins a statement.
#[rustfmt::skip]
const OPENINGS: &[&str] = &[
    "ALTER TABLE", "ALTER VIEW", "DROP TABLE", "DROP VIEW", "CREATE TABLE", "CREATE VIEW",
    "CREATE OR", "RENAME TABLE", "EXEC sp_rename",
];
/// Except within these.
#[rustfmt::skip]
const ENCLOSING: &[&str] = &[
    "GRANT", "REVOKE", "DENY", "AUDIT", "EXPLAIN", "SHOW", "CREATE SCHEMA", "ALTER PUBLICATION",
    "ALTER EXTENSION", "ALTER DEFAULT",
];
#[rustfmt::skip]
const TRANSACTION_WORDS: &[&str] = &[
    "TRANSACTION", "TRAN", "WORK", "ISOLATION", "READ", "NAME", "DEFERRED", "IMMEDIATE",
    "EXCLUSIVE",
];

pub struct Script {
    /// Without white space or comments.
    tokens: Vec<Token>,
    dialect: Dialect,
    statements: Vec<(Range<usize>, u64)>,
    /// The line past which the text is not SQL, and why.
    pub unreadable: Option<(u64, String)>,
}

impl Script {
    /// Each with its first line.
    pub fn statements(&self) -> impl Iterator<Item = (Cursor<'_>, u64)> {
        self.statements.iter().map(|(range, line)| {
            (
                Cursor::new(&self.tokens[range.clone()], self.dialect),
                *line,
            )
        })
    }
}

pub fn split(text: &str, dialect: Dialect) -> Script {
    let mut located = Vec::new();
    let failure = Tokenizer::new(dialect.grammar(), text)
        .tokenize_with_location_into_buf(&mut located)
        .err();
    located.retain(|span| !matches!(span.token, Token::Whitespace(_)));
    let lines: Vec<_> = located.iter().map(|token| token.span.start.line).collect();
    let tokens: Vec<_> = located.into_iter().map(|span| span.token).collect();

    let mut statements = Vec::new();
    let mut start = 0;
    let mut unreadable = None;
    while start < tokens.len() {
        let length = length_of(Cursor::new(&tokens[start..], dialect));
        let Some(end) = length
            .map(|length| start + length)
            .filter(|end| *end < tokens.len() || failure.is_none())
        else {
            unreadable = Some(lines[start]);
            break;
        };
        statements.extend((end > start).then_some((start..end, lines[start])));
        start = end + usize::from(tokens.get(end) == Some(&Token::SemiColon));
    }
    let unreadable = match failure {
        Some(error) => Some((unreadable.unwrap_or(error.location.line), error.message)),
        None => unreadable.map(|line| (line, "a BEGIN has no END".to_owned())),
    };
    Script {
        tokens,
        dialect,
        statements,
        unreadable,
    }
}

/// How many tokens the first statement has. `None` for a routine whose body does not end.
fn length_of(whole: Cursor) -> Option<usize> {
    let head = Cursor {
        rest: &whole.rest[..whole.rest.len().min(32)],
        ..whole
    };
    let head = Cursor {
        rest: head.rest.split(|token| *token == Token::SemiColon).next()?,
        ..head
    };
    let is_routine = is_routine(head);
    let encloses = is_routine || is_procedural(head) || head.is_any(ENCLOSING);
    let mut cursor = whole;
    let mut blocks = 0_u32;
    let mut brackets = 0_u32;
    while let Some((token, after)) = cursor.rest.split_first() {
        let at = whole.rest.len() - cursor.rest.len();
        let opens_next = !encloses && at > 0 && opens_statement(cursor);
        if blocks == 0 && (*token == Token::SemiColon || (opens_next && brackets == 0)) {
            return Some(at);
        }
        if (is_routine && brackets == 0 && cursor.eat("BEGIN"))
            || (blocks > 0 && cursor.eat("CASE"))
        {
            blocks += 1;
        } else if blocks > 0 && cursor.eat("END") {
            let closes =
                cursor.eat("CASE") || !cursor.eat_any(&["IF", "LOOP", "WHILE", "REPEAT", "FOR"]);
            blocks -= u32::from(closes);
        } else {
            brackets += u32::from(*token == Token::LParen);
            brackets = brackets.saturating_sub(u32::from(*token == Token::RParen));
            cursor.rest = after;
        }
    }
    (blocks == 0).then_some(whole.rest.len())
}

/// A name follows, unlike in a clause that drops or retypes a column called `view`.
fn opens_statement(mut cursor: Cursor) -> bool {
    cursor.eat_any(OPENINGS)
        && !matches!(
            cursor.rest.first(),
            None | Some(Token::Comma | Token::SemiColon)
        )
        && !cursor.is_any(&["TYPE", "SET", "DROP", "CASCADE", "RESTRICT"])
}

/// The statements in a routine's body run when it is called, and not when it is created.
fn is_routine(mut cursor: Cursor) -> bool {
    cursor.eat_any(&["CREATE", "ALTER"])
        && (0..10).find_map(|_| {
            let is_routine =
                cursor.is_any(&["FUNCTION", "PROCEDURE", "PROC", "TRIGGER", "EVENT", "TASK"]);
            let is_decided = is_routine || cursor.is_any(&["TABLE", "VIEW", "INDEX", "TYPE"]);
            cursor.skip();
            is_decided.then_some(is_routine)
        }) == Some(true)
}

/// `BEGIN` counts when a statement follows it, unlike the `BEGIN` of a transaction.
pub fn is_procedural(mut cursor: Cursor) -> bool {
    cursor.is_any(&["DO", "IF", "ELSE", "ELSEIF"])
        || (cursor.eat("BEGIN") && !cursor.is_done() && !cursor.is_any(TRANSACTION_WORDS))
}
