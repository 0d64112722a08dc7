//! Says what to do about a state that is damaged or has no room.

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use sqlx::{Error, Row, any::AnyRow};

pub(super) const DAMAGED: &str = "the state is damaged: restore it from a backup, or start with an empty one, \
                                  which loses baselines and silences but no incident";
const NO_ROOM: &str = "its disk is full or failing: make room, and the next pass carries on";

pub(super) trait Doing<T> {
    /// `what` follows the word "cannot".
    fn doing(self, what: &str) -> Result<T>;
}

impl<T> Doing<T> for sqlx::Result<T> {
    fn doing(self, what: &str) -> Result<T> {
        self.map_err(|error| explained(&error).context(format!("cannot {what}")))
    }
}

pub(super) fn explained(error: &Error) -> anyhow::Error {
    let Error::Database(cause) = error else {
        let is_garbled = matches!(error, Error::Decode(_) | Error::ColumnDecode { .. });
        return if is_garbled {
            anyhow!("{error}; {DAMAGED}")
        } else {
            anyhow!("{error}")
        };
    };
    let code = cause.code().unwrap_or_default();
    let message = cause.message();
    // PostgreSQL's codes have five characters. SQLite's are numbers, whose low byte gives the kind.
    match (
        &*code,
        code.parse::<u32>()
            .ok()
            .filter(|_| code.len() < 5)
            .map(|number| number & 0xff),
    ) {
        ("53100", _) | (_, Some(10 | 13)) => anyhow!("{message}; {NO_ROOM}"),
        ("XX001" | "XX002", _) | (_, Some(1 | 11 | 26)) => anyhow!("{message}; {DAMAGED}"),
        _ => anyhow!("{message}"),
    }
}

/// A row that starts with its id and its JSON. One that does not parse is never taken as absent,
/// since a baseline would then be recorded from what may be broken.
pub(super) fn decode_row<T: DeserializeOwned>(
    table: &str,
    kind: &str,
    row: &AnyRow,
) -> Result<(String, T)> {
    parse_row(table, kind, row, |json| serde_json::from_str(json))
}

pub(super) type Parse<T> = fn(&str) -> serde_json::Result<T>;

pub(super) fn parse_row<T>(
    table: &str,
    kind: &str,
    row: &AnyRow,
    parse: Parse<T>,
) -> Result<(String, T)> {
    let text = |column| row.try_get::<String, _>(column).doing("read the state");
    let id = text(0)?;
    let value = parse(&text(1)?).with_context(|| damaged_row(table, kind, &id))?;
    Ok((id, value))
}

pub fn damaged_record(kind: &str, id: &str) -> String {
    damaged_row("records", kind, id)
}

fn damaged_row(table: &str, kind: &str, id: &str) -> String {
    let of_kind = if kind.is_empty() {
        String::new()
    } else {
        format!("kind = '{kind}' AND ")
    };
    format!(
        "a row of the state is damaged; restore the state from a backup, or forget that row alone \
         with `DELETE FROM {table} WHERE {of_kind}id = '{}'`",
        id.replace('\'', "''")
    )
}
