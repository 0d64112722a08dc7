//! Reads a migration statement by statement, so that one which is not understood costs only itself.

mod alter;
mod cursor;
mod define;
mod dialect;
mod expression;
mod forward;
mod script;
pub mod select;
mod statement;

use std::collections::HashMap;

use dataforge_domain::Change;
use sqlparser::tokenizer::Token;

use self::{cursor::Cursor, statement::Session};
pub use self::{dialect::Dialect, forward::fill_placeholders};
use crate::fact::{Cited, Extracted, Fact, MOST_FINDINGS, Place, Table, Unclear};

/// `start` is where the text begins: its file, and the line unless that is not known.
pub fn read(start: &Place, text: &str, dialect: Dialect, extracted: &mut Extracted) {
    let place_of = |line: u64| Place {
        file: start.file.clone(),
        line: start.line.map(|first| first + line.saturating_sub(1)),
    };
    let forward = forward::part(&start.file, text, dialect);
    let script = script::split(&forward.sql, dialect);
    let mut session = Session::default();
    let mut facts = Vec::new();
    for (cursor, line) in script.statements() {
        if extracted.is_overfull() || facts.len() > MOST_FINDINGS {
            break;
        }
        let place = place_of(line);
        let is_conditional = script::is_procedural(cursor);
        let outcome = match is_conditional {
            true => read_procedural(cursor, &mut session),
            false => session.read(cursor),
        };
        let cite = |value| {
            (
                line,
                Cited {
                    value,
                    place: place.clone(),
                    is_conditional,
                },
            )
        };
        facts.extend(session.facts.drain(..).map(cite));
        extracted.statements.count(outcome.is_ok());
        if let Err(reason) = outcome {
            extracted.doubt(&place, &cursor.text(), reason);
        }
    }
    let rest_from =
        |line: u64| Vec::from_iter(text.lines().skip(line.saturating_sub(1) as usize)).join(" ");

    if let Some(heading) = first_rollback(&forward.possible_rollbacks, &facts) {
        let reason = "this may begin a rollback, in a convention that is not known; the rest of \
                      the file is not counted";
        extracted.doubt(&place_of(heading), &rest_from(heading), reason);
        facts.retain(|(line, _)| *line < heading);
    }
    extracted
        .facts
        .extend(facts.into_iter().map(|(_, fact)| fact));
    let includes = forward.includes.into_iter();
    extracted
        .includes
        .extend(includes.map(|(line, path)| (place_of(line), path)));
    if let Some((line, reason)) = script.unreadable {
        extracted.statements.count(false);
        let reason = format!("the file cannot be read from here on: {reason}");
        extracted.doubt(&place_of(line), &rest_from(line), reason);
    }
}

/// The first of the `headings` that stands between two changes to one table. If a rollback
/// follows it, reading that would cancel the migration. Headings and facts are given by line.
fn first_rollback(headings: &[u64], facts: &[(u64, Cited<(Table, Fact)>)]) -> Option<u64> {
    let mut first_changed = HashMap::new();
    facts.iter().find_map(|(line, cited)| {
        let (table, fact) = &cited.value;
        if let Fact::Moved(to) = fact {
            first_changed.entry(to).or_insert(line);
        }
        let first = *first_changed.entry(table).or_insert(line);
        let heading = *headings.get(headings.partition_point(|heading| heading < first))?;
        (heading < *line).then_some(heading)
    })
}

/// Guards such as `IF NOT EXISTS (…) THEN ALTER TABLE …` are the usual reason for a block. A
/// `DO` block that only adds things or changes rows is understood.
fn read_procedural(block: Cursor, session: &mut Session) -> Result<(), Unclear> {
    let body = block.rest.iter().find_map(|token| match token {
        Token::DollarQuotedString(body) => Some(script::split(&body.value, block.dialect)),
        _ => None,
    });
    let inner = body.as_ref().map_or(vec![block], |body| {
        body.statements().map(|(cursor, _)| cursor).collect()
    });
    let runs_more = |token: &Token| {
        Cursor::new(std::slice::from_ref(token), block.dialect)
            .is_any(&["EXECUTE", "PERFORM", "CALL"])
    };
    let is_other_language = |mut rest: Cursor| rest.seek("LANGUAGE") && !rest.is_any(&["plpgsql"]);
    let mut is_plain =
        body.as_ref().is_some_and(|body| body.unreadable.is_none()) && !is_other_language(block);
    for mut cursor in inner {
        is_plain &= !cursor.rest.iter().any(runs_more);
        while !cursor.is_done() && !cursor.is_any(&["ALTER", "CREATE", "DROP", "COMMENT"]) {
            cursor.skip();
        }
        is_plain &= cursor.is_done() || session.read(cursor).is_ok();
    }
    let only_adds = session.facts.iter().all(|(_, fact)| {
        matches!(
            fact,
            Fact::Altered(Change::Added { .. })
                | Fact::Claimed(_)
                | Fact::Defined {
                    replaces: false,
                    ..
                }
        )
    });
    (is_plain && only_adds)
        .then_some(())
        .ok_or("procedural code is not run; only the plain DDL in it is counted")
}
