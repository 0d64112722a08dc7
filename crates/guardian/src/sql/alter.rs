//! `ALTER TABLE` and `ALTER VIEW`, one clause at a time.

use sqlparser::tokenizer::Token;

use super::{
    cursor::Cursor,
    define::{column, is_constraint},
    dialect::Dialect,
    statement::Session,
};
use crate::fact::{Fact, Table, Unclear};

const VERBS: [&str; 6] = ["ADD", "DROP", "RENAME", "ALTER", "MODIFY", "CHANGE"];
/// Clauses that leave names and types alone, though some carry a description.
#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    "SET", "UNSET", "RESET", "COMMENT", "OWNER", "ENABLE", "DISABLE", "FORCE", "NO", "VALIDATE",
    "REPLICA", "CLUSTER", "ATTACH", "DETACH", "ENGINE", "ALGORITHM", "LOCK", "AUTO_INCREMENT",
    "CONVERT", "DEFAULT", "CHARACTER", "CHARSET", "COLLATE", "ROW_FORMAT", "KEY_BLOCK_SIZE",
    "PARTITION", "REORGANIZE", "REMOVE", "ORDER", "SUSPEND", "RESUME", "REFRESH", "UPDATE",
    "DELETE", "MATERIALIZE", "NOCHECK",
];
const TABLE_FEATURES: &[&str] = &[
    "ROW ACCESS",
    "ALL ROW ACCESS",
    "CLUSTERING KEY",
    "SEARCH OPTIMIZATION",
    "DATA METRIC",
    "DEFAULT",
];
const COLUMN_OPTIONS: &[&str] = &[
    "SET", "UNSET", "RESET", "DROP", "ADD", "RESTART", "COMMENT", "NOT NULL", "NULL",
];
const UNKNOWN: Unclear = "a clause is not understood; the others are counted";

impl Session {
    pub fn alter(&mut self, mut cursor: Cursor) -> Result<(), Unclear> {
        cursor.eat("IF EXISTS");
        cursor.eat("ONLY");
        let table = self.table(&mut cursor)?;
        cursor.eat_token(&Token::Mul);
        let mut outcome = (!cursor.is_done()).then_some(()).ok_or(UNKNOWN);
        let mut verb = None;
        for mut clause in cursor.items() {
            // Snowflake lists several columns after one verb.
            let carried = verb.filter(|_| cursor.dialect == Dialect::Snowflake);
            verb = VERBS.into_iter().find(|verb| clause.eat(verb)).or(carried);
            // Hive and Spark put a word before a list.
            let mut listed = clause;
            if listed.eat("COLUMNS") && listed.rest.first() == Some(&Token::LParen) {
                clause = listed;
            }
            let mut after = clause;
            let is_list = clause.rest.first() == Some(&Token::LParen);
            for item in after
                .group()
                .filter(|_| is_list)
                .map_or_else(|| vec![clause], Cursor::items)
            {
                outcome = outcome.and(self.clause(&table, verb, item));
            }
            // Oracle puts no comma between `ADD (…)` and `DROP (…)`.
            if is_list && !after.is_done() {
                outcome = Err(UNKNOWN);
            }
        }
        outcome
    }

    fn clause(
        &mut self,
        table: &Table,
        verb: Option<&str>,
        mut cursor: Cursor,
    ) -> Result<(), Unclear> {
        let Some(verb) = verb else {
            return self.option(table, cursor);
        };
        if !cursor.eat("COLUMN") {
            if is_constraint(cursor) || cursor.is_any(TABLE_FEATURES) {
                return Ok(());
            }
            if verb == "RENAME" && (cursor.eat_any(&["TO", "AS"]) || !cursor.clone().seek("TO")) {
                let mut parts = cursor.path()?;
                if parts.len() == 1 {
                    parts.splice(..0, table.parts[..table.parts.len() - 1].iter().cloned());
                }
                self.state(table, Fact::Moved(Table { parts, ..*table }));
                return Ok(());
            }
        }
        cursor.eat_any(&["IF EXISTS", "IF NOT EXISTS"]);
        match verb {
            "ADD" => {
                let list = cursor
                    .clone()
                    .group()
                    .filter(|_| cursor.rest.first() == Some(&Token::LParen));
                list.map_or_else(|| vec![cursor], Cursor::items)
                    .into_iter()
                    .try_for_each(|item| {
                        Fact::added(column(item)?)
                            .into_iter()
                            .for_each(|fact| self.state(table, fact));
                        Ok(())
                    })
            }
            "DROP" => {
                let column = cursor.identifier()?;
                cursor.eat_any(&["CASCADE", "RESTRICT"]);
                cursor.is_done().then_some(()).ok_or(UNKNOWN)?;
                self.state(table, Fact::removed(column));
                Ok(())
            }
            "RENAME" => {
                let old = cursor.identifier()?;
                cursor.eat("TO").then_some(()).ok_or(UNKNOWN)?;
                self.state(table, Fact::renamed(old, cursor.identifier()?));
                Ok(())
            }
            "CHANGE" => {
                let old = cursor.identifier()?;
                self.state(table, Fact::renamed(old, cursor.clone().identifier()?));
                self.alter_column(table, cursor, true)
            }
            _ => self.alter_column(
                table,
                cursor,
                verb == "MODIFY" && cursor.dialect != Dialect::Snowflake,
            ),
        }
    }

    fn alter_column(
        &mut self,
        table: &Table,
        mut cursor: Cursor,
        restates_type: bool,
    ) -> Result<(), Unclear> {
        let name = cursor.identifier()?;
        if restates_type
            || cursor.eat_any(&["TYPE", "SET DATA TYPE"])
            || !cursor.is_any(COLUMN_OPTIONS)
        {
            let to = cursor.data_type()?;
            // Anything may pass for the name of a type, so only these may follow one.
            let may_follow = cursor.is_done()
                || cursor.is_any(&["USING", "COLLATE"])
                || cursor.is_any(COLUMN_OPTIONS);
            (restates_type || may_follow).then_some(()).ok_or(UNKNOWN)?;
            // A collation is a part of the type.
            let collation = cursor.eat("COLLATE").then(|| cursor.path().ok()).flatten();
            let to = collation
                .into_iter()
                .fold(to, |to, name| format!("{to} COLLATE {}", name.join(".")));
            self.state(table, Fact::retyped(name.clone(), String::new(), to));
        }
        self.describe(table, Some(&name), cursor.description());
        Ok(())
    }

    fn option(&mut self, table: &Table, mut cursor: Cursor) -> Result<(), Unclear> {
        if cursor.eat("SET SCHEMA") {
            let parts = vec![cursor.identifier()?, table.name().to_owned()];
            self.state(table, Fact::Moved(Table { parts, ..*table }));
            return Ok(());
        }
        self.describe(table, None, cursor.description());
        (cursor.is_any(OPTIONS) && !cursor.is_any(&["SET UNUSED"]))
            .then_some(())
            .ok_or(UNKNOWN)
    }
}
