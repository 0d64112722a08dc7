//! Reads a migration statement by statement, so that one which is not understood costs only itself.

mod alter;
mod cursor;
mod define;
mod script;
pub mod select;
mod statement;

use serde::Deserialize;
use sqlparser::{
    dialect::{
        self, BigQueryDialect, GenericDialect, MySqlDialect, PostgreSqlDialect, SnowflakeDialect,
    },
    tokenizer::Token,
};

use self::{cursor::Cursor, statement::Session};
use super::fact::{Cited, Place, Reading};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Dialect {
    #[serde(alias = "postgresql")]
    Postgres,
    MySql,
    Snowflake,
    BigQuery,
    #[default]
    Generic,
}

/// Why a statement, or a clause of it, is not understood.
type Unclear = &'static str;

impl Dialect {
    pub fn of_platform(platform: &str) -> Self {
        match platform {
            "postgres" | "redshift" | "cockroachdb" => Self::Postgres,
            "mysql" | "mariadb" => Self::MySql,
            "snowflake" => Self::Snowflake,
            "bigquery" => Self::BigQuery,
            _ => Self::Generic,
        }
    }

    fn grammar(self) -> &'static dyn dialect::Dialect {
        match self {
            Self::Postgres => &PostgreSqlDialect {},
            Self::MySql => &MySqlDialect {},
            Self::Snowflake => &SnowflakeDialect,
            Self::BigQuery => &BigQueryDialect,
            Self::Generic => &GenericDialect,
        }
    }
}

pub fn read(file: &str, text: &str, dialect: Dialect, reading: &mut Reading) {
    let script = script::split(&script::forward_part(text, dialect), dialect);
    let mut session = Session::default();
    for (cursor, line) in script.statements() {
        if reading.is_overfull() {
            return;
        }
        let (place, is_procedural) = (
            Place {
                file: file.to_owned(),
                line: Some(line),
            },
            script::is_procedural(cursor),
        );
        let outcome = match is_procedural {
            true => {
                read_procedural(cursor, &mut session);
                Err("procedural code is not run; only the plain DDL in it is counted")
            }
            false => session.read(cursor),
        };
        let cite = |it| Cited {
            it,
            place: place.clone(),
            is_conditional: is_procedural,
        };
        reading.facts.extend(session.facts.drain(..).map(cite));
        reading.statements.read += 1;
        match outcome {
            Ok(()) => reading.statements.understood += 1,
            Err(reason) => reading.doubt(&place, &cursor.text(), reason),
        }
    }
    if let Some((line, reason)) = script.unreadable {
        reading.statements.read += 1;
        let rest: Vec<_> = text.lines().skip(line.saturating_sub(1) as usize).collect();
        let place = Place {
            file: file.to_owned(),
            line: Some(line),
        };
        reading.doubt(
            &place,
            &rest.join(" "),
            format!("the file cannot be read from here on: {reason}"),
        );
    }
}

/// Guards such as `IF NOT EXISTS (…) THEN ALTER TABLE …` are the usual reason for a block.
fn read_procedural(block: Cursor, session: &mut Session) {
    let body = block.rest.iter().find_map(|token| match token {
        Token::DollarQuotedString(body) => Some(script::split(&body.value, block.dialect)),
        _ => None,
    });
    let inner = body.as_ref().map_or(vec![block], |body| {
        body.statements().map(|(cursor, _)| cursor).collect()
    });
    for mut cursor in inner {
        while !cursor.is_done() && !cursor.is_any(&["ALTER", "CREATE", "DROP", "COMMENT"]) {
            cursor.skip();
        }
        // The block as a whole is listed already.
        session.read(cursor).ok();
    }
}
