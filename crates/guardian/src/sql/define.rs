//! `CREATE TABLE`, `CREATE VIEW` and the definition of one column.

use dataforge_domain::Column;

use super::{cursor::Cursor, dialect::Dialect, select, statement::Session};
use crate::fact::{Fact, Shape, Unclear};

const CONSTRAINTS: &[&str] = &[
    "CONSTRAINT",
    "PRIMARY KEY",
    "FOREIGN KEY",
    "UNIQUE",
    "CHECK",
    "EXCLUDE USING",
];
/// Elsewhere these are ordinary names for a column.
const MYSQL_INDEXES: &[&str] = &["INDEX", "KEY", "FULLTEXT", "SPATIAL", "PARTITION"];

pub fn is_constraint(cursor: Cursor) -> bool {
    cursor.is_any(CONSTRAINTS) || is_mysql_index(cursor)
}

/// An index has a name or columns next, unlike the column of `DROP key`.
fn is_mysql_index(mut cursor: Cursor) -> bool {
    matches!(cursor.dialect, Dialect::MySql | Dialect::Generic)
        && cursor.eat_any(MYSQL_INDEXES)
        && !cursor.is_done()
        && !cursor.is_any(&["TO", "SET DATA", "CASCADE", "RESTRICT"])
        && !is_retype(cursor)
}

fn is_retype(mut cursor: Cursor) -> bool {
    cursor.eat("TYPE") && cursor.identifier().is_ok() && cursor.dialect == Dialect::Generic
}

/// A view's columns have no type.
pub fn column(mut cursor: Cursor) -> Result<Column, Unclear> {
    let name = cursor.identifier()?;
    let is_typed = !cursor.is_done() && !cursor.is_any(&["COMMENT", "OPTIONS", "AS", "WITH"]);
    let data_type = if is_typed {
        cursor.data_type()?
    } else {
        String::new()
    };
    Ok(Column {
        description: cursor.description(),
        ..Column::new(&name, &data_type)
    })
}

impl Session {
    pub fn create(
        &mut self,
        mut cursor: Cursor,
        replaces: bool,
        is_temporary: bool,
    ) -> Result<(), Unclear> {
        cursor.eat("IF NOT EXISTS");
        let table = self.table(&mut cursor)?;
        if is_temporary {
            self.temporary.insert(table);
            return Ok(());
        }
        let mut shape = Shape::default();
        let mut outcome = Ok(());
        for item in cursor.group().map(Cursor::items).unwrap_or_default() {
            if item.is_any(&["LIKE"]) {
                shape.unknown.push(item.text());
            } else if !is_constraint(item) {
                match column(item) {
                    Ok(column) => shape.columns.push(column),
                    Err(reason) => {
                        shape.unknown.push(item.text());
                        outcome = Err(reason);
                    }
                }
            }
        }
        let comments: Vec<_> = shape
            .columns
            .iter_mut()
            .map(|column| (column.name.clone(), column.description.take()))
            .collect();
        let mut query = cursor;
        if shape == Shape::default() && query.seek("AS") {
            shape = select::shape_of_tokens(query.rest.to_vec(), cursor.dialect, Vec::new());
        } else if cursor.is_any(&["INHERITS", "LIKE", "CLONE", "COPY", "PARTITION OF", "OF"]) {
            shape.unknown.push(cursor.text());
        }
        self.state(&table, Fact::Defined { shape, replaces });
        self.describe(&table, None, cursor.description());
        for (column, comment) in comments {
            self.describe(&table, Some(&column), comment);
        }
        outcome
    }
}
