//! Sorts a statement: one that changes a table, one that cannot, or one that is not understood.

use std::collections::HashSet;

use sqlparser::tokenizer::Token;

use super::{cursor::Cursor, dialect::Dialect};
use crate::fact::{Fact, Table, Unclear};

#[rustfmt::skip]
const HARMLESS_VERBS: &[&str] = &[
    "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "SELECT", "WITH", "VALUES", "TRUNCATE",
    "COPY", "LOAD", "GRANT", "REVOKE", "BEGIN", "START", "COMMIT", "END", "ROLLBACK", "SAVEPOINT",
    "RELEASE", "SET", "RESET", "LOCK", "UNLOCK", "ANALYZE", "ANALYSE", "VACUUM", "REINDEX",
    "CLUSTER", "REFRESH", "OPTIMIZE", "DECLARE", "DEALLOCATE", "NOTIFY", "SHOW", "EXPLAIN",
    "PRAGMA", "FLUSH", "PRINT",
];
#[rustfmt::skip]
const HARMLESS_OBJECTS: &[&str] = &[
    "INDEX", "SEQUENCE", "FUNCTION", "PROCEDURE", "PROC", "ROUTINE", "TRIGGER", "EVENT", "TYPE",
    "DOMAIN", "EXTENSION", "ROLE", "USER", "POLICY", "RULE", "AGGREGATE", "OPERATOR", "CAST",
    "COLLATION", "STATISTICS", "PUBLICATION", "SUBSCRIPTION", "TEXT SEARCH", "DEFAULT PRIVILEGES",
    "SCHEMA", "DATABASE", "WAREHOUSE", "STAGE", "STREAM", "TASK", "PIPE", "TAG", "FILE FORMAT",
    "SESSION", "SERVER", "TABLESPACE", "PREPARE",
];
/// As many as in `OR REPLACE ALGORITHM = MERGE DEFINER = a@b SQL SECURITY DEFINER`.
const MODIFIERS: usize = 14;
const UNKNOWN: Unclear = "this kind of statement is not understood";
const UNNAMED: Unclear = "it may drop tables or columns that it does not name";

/// What the statements of one file have said, and what they leave in force for later ones.
#[derive(Default)]
pub struct Session {
    pub facts: Vec<(Table, Fact)>,
    database: Option<String>,
    schema: Option<String>,
    pub temporary: HashSet<Table>,
    /// In lower case, the functions that the file creates and that may change a table.
    altering_functions: HashSet<String>,
}

impl Session {
    pub fn read(&mut self, mut cursor: Cursor) -> Result<(), Unclear> {
        if cursor.eat("CREATE") {
            let start = cursor.rest;
            let replaces = cursor.is_any(&["OR REPLACE", "OR ALTER"]);
            let is_table = is_table(&mut cursor)?;
            let modifiers = Cursor {
                rest: &start[..start.len() - cursor.rest.len()],
                ..cursor
            };
            let is_temporary = ["TEMP", "TEMPORARY", "VOLATILE"]
                .iter()
                .any(|word| modifiers.clone().seek(word));
            match is_table {
                true => self.create(cursor, replaces, is_temporary),
                false if replaces && cursor.is_any(&["SCHEMA", "DATABASE"]) => Err(UNNAMED),
                false => {
                    self.note_function(cursor);
                    Ok(())
                }
            }
        } else if cursor.eat_any(&["REPLACE TABLE", "REPLACE VIEW"]) {
            self.create(cursor, true, false)
        } else if cursor.eat("ALTER") {
            match is_table(&mut cursor)? {
                true => self.alter(cursor),
                false
                    if cursor.is_any(&["SCHEMA", "DATABASE"])
                        && (cursor.clone().seek("RENAME") || cursor.seek("SWAP")) =>
                {
                    Err("it renames every table in a schema")
                }
                false
                    if cursor.eat("TYPE")
                        && [
                            "RENAME VALUE",
                            "RENAME ATTRIBUTE",
                            "DROP ATTRIBUTE",
                            "ALTER ATTRIBUTE",
                        ]
                        .iter()
                        .any(|clause| cursor.clone().seek(clause)) =>
                {
                    Err("it changes every column of that type")
                }
                false => Ok(()),
            }
        } else if cursor.eat("DROP") {
            self.drop(cursor)
        } else if cursor.eat_any(&["RENAME TABLE", "RENAME TABLES"]) {
            cursor.items().into_iter().try_for_each(|mut pair| {
                let table = self.table(&mut pair)?;
                pair.eat("TO");
                let to = self.table(&mut pair)?;
                self.state(&table, Fact::Moved(to));
                Ok(())
            })
        } else if cursor.eat_any(&["COMMENT ON", "COMMENT IF EXISTS ON"]) {
            self.comment(cursor)
        } else if cursor.eat("USE") {
            self.choose_namespace(cursor)
        } else if cursor.eat_any(&[
            "SET search_path",
            "SET LOCAL search_path",
            "SET SESSION search_path",
        ]) {
            cursor.skip();
            let first = cursor.string().or_else(|| cursor.identifier().ok());
            self.schema = first.filter(|name| {
                !name.is_empty() && name != "$user" && !name.eq_ignore_ascii_case("default")
            });
            Ok(())
        } else if cursor.is_any(&["RESET search_path", "RESET ALL"]) {
            self.schema = None;
            Ok(())
        } else if cursor.is_any(&["CALL", "EXECUTE", "EXEC", "PREPARE"])
            || cursor.clone().seek("gexec")
            || self.selects_altering_function(cursor)
        {
            Err("what it runs is not known until it runs")
        } else if matches!(
            cursor.rest.last(),
            Some(Token::CopyData {
                terminated: false,
                ..
            })
        ) {
            Err("no `\\.` ends its rows, so the rest of the file is taken for data")
        } else {
            cursor.is_any(HARMLESS_VERBS).then_some(()).ok_or(UNKNOWN)
        }
    }

    fn note_function(&mut self, mut cursor: Cursor) {
        let body = cursor.text().to_lowercase();
        let alters = ["alter table", "drop table", "drop view", "execute"]
            .iter()
            .any(|verb| body.contains(verb));
        if alters && cursor.eat("FUNCTION") {
            let name = cursor.path().ok().and_then(|mut parts| parts.pop());
            self.altering_functions
                .extend(name.map(|name| name.to_lowercase()));
        }
    }

    /// Another file's function is not looked into, but its name may say what it does.
    fn selects_altering_function(&self, cursor: Cursor) -> bool {
        let calls_one = |pair: &[Token]| {
            let [Token::Word(name), Token::LParen] = pair else {
                return false;
            };
            let name = name.value.to_lowercase();
            let has_verb = ["drop", "rename", "alter"]
                .iter()
                .any(|verb| name.contains(verb));
            let has_object = ["table", "col", "view"]
                .iter()
                .any(|object| name.contains(object));
            self.altering_functions.contains(&name) || (has_verb && has_object)
        };
        cursor.is_any(&["SELECT"]) && cursor.rest.windows(2).any(calls_one)
    }

    pub fn table(&self, cursor: &mut Cursor) -> Result<Table, Unclear> {
        Ok(self.qualify(cursor.path()?))
    }

    fn qualify(&self, mut parts: Vec<String>) -> Table {
        for (length, qualifier) in [(1, &self.schema), (2, &self.database)] {
            if let Some(qualifier) = qualifier.as_ref().filter(|_| parts.len() == length) {
                parts.insert(0, qualifier.clone());
            }
        }
        Table::of_sql(parts)
    }

    pub fn state(&mut self, table: &Table, fact: Fact) {
        if !self.temporary.contains(table) {
            self.facts.push((table.clone(), fact));
        }
    }

    pub fn describe(&mut self, table: &Table, column: Option<&str>, text: Option<String>) {
        if let Some(text) = text {
            self.state(table, Fact::described(column, &text));
        }
    }

    fn drop(&mut self, mut cursor: Cursor) -> Result<(), Unclear> {
        let is_temporary = cursor.is_any(&["TEMPORARY"]);
        if !is_table(&mut cursor)? {
            let takes_tables = match cursor.dialect {
                Dialect::Postgres | Dialect::BigQuery => cursor.is_any(&["DATABASE"]),
                _ => cursor.is_any(&["DATABASE", "SCHEMA"]),
            };
            let cascades =
                cursor.is_any(&["SCHEMA", "TYPE", "DOMAIN", "EXTENSION"]) && cursor.seek("CASCADE");
            return if takes_tables || cascades {
                Err(UNNAMED)
            } else {
                Ok(())
            };
        }
        cursor.eat("IF EXISTS");
        for mut item in cursor.items().into_iter().filter(|_| !is_temporary) {
            let table = self.table(&mut item)?;
            self.state(&table, Fact::Dropped);
            self.temporary.remove(&table);
        }
        Ok(())
    }

    fn comment(&mut self, mut cursor: Cursor) -> Result<(), Unclear> {
        let is_column = cursor.eat("COLUMN");
        if !is_column && !cursor.eat_any(&["TABLE", "VIEW", "MATERIALIZED VIEW", "FOREIGN TABLE"]) {
            return Ok(());
        }
        let mut parts = cursor.path()?;
        let column = if is_column { parts.pop() } else { None };
        if parts.is_empty() || !cursor.eat("IS") {
            return Err("a table's name and IS were expected");
        }
        let text = if cursor.eat("NULL") {
            String::new()
        } else {
            cursor.string().ok_or("a string was expected")?
        };
        self.describe(&self.qualify(parts), column.as_deref(), Some(text));
        Ok(())
    }

    fn choose_namespace(&mut self, mut cursor: Cursor) -> Result<(), Unclear> {
        if cursor.is_any(&["ROLE", "WAREHOUSE", "SECONDARY"]) {
            return Ok(());
        }
        let is_schema = cursor.eat("SCHEMA")
            || (!cursor.eat("DATABASE") && cursor.dialect != Dialect::Snowflake);
        let mut parts = cursor.path()?;
        if is_schema || parts.len() > 1 {
            self.schema = parts.pop();
        } else {
            self.schema = Some("public".to_owned());
        }
        self.database = parts.pop().or(self.database.take());
        Ok(())
    }
}

/// Passes the modifiers of CREATE, ALTER or DROP. Stops after `TABLE` or `VIEW`, or before any
/// other kind.
fn is_table(cursor: &mut Cursor) -> Result<bool, Unclear> {
    for _ in 0..MODIFIERS {
        if cursor.is_any(HARMLESS_OBJECTS) || cursor.is_any(&["TABLE FUNCTION"]) {
            return Ok(false);
        }
        if cursor.eat_any(&["TABLE", "VIEW"]) {
            return Ok(true);
        }
        if cursor.rest.first() == Some(&Token::LParen) {
            break;
        }
        cursor.skip();
    }
    Err(UNKNOWN)
}
