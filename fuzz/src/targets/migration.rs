//! Any script is read in any dialect. It is no change from itself under other line ends, and no
//! text before a semicolon hides the statement after it. Alembic revisions, Liquibase changelogs
//! and other code are no change from themselves either.

use dataforge::guardian::{Dialect, Parsed, files::File, names::Namespace, parse};

const OTHER_FILES: [&str; 4] = ["a.py", "a.xml", "a.yaml", "a.sh"];

pub fn dialect(byte: u8) -> Dialect {
    [
        Dialect::Postgres,
        Dialect::MySql,
        Dialect::Snowflake,
        Dialect::BigQuery,
        Dialect::Generic,
    ][usize::from(byte % 5)]
}

pub fn assert_no_change(parsed: &Parsed) {
    assert!(
        parsed.edits.is_empty() && parsed.doubts.is_empty(),
        "{parsed:?}"
    );
}

pub fn run(input: &[u8]) {
    let Some((&style, text)) = input.split_first() else {
        return;
    };
    let Ok(text) = str::from_utf8(text) else {
        return;
    };
    if style & 64 > 0 {
        let files = [File::new(OTHER_FILES[usize::from(style % 4)], text)];
        return assert_no_change(
            &parse(&files, &files, dialect(style), &Namespace::default()).unwrap(),
        );
    }
    let read = |before: &str, after: &str| {
        parse(
            &[File::new("1.sql", before)],
            &[File::new("1.sql", after)],
            dialect(style),
            &Namespace::default(),
        )
        .unwrap()
    };
    if style & 128 > 0 && !text.contains('\r') {
        return assert_no_change(&read(text, &text.replace('\n', "\r\n")));
    }
    let parsed = read("", &format!("{text}\n;\nDROP TABLE a.b.c.sentinel;"));
    let is_seen = parsed
        .edits
        .iter()
        .any(|edit| edit.table.name() == "sentinel")
        || !parsed.doubts.is_empty();
    // A rollback runs to the end, and a dbt template is no migration.
    let may_hide = ["down", "undo", "{"]
        .iter()
        .any(|word| text.to_lowercase().replace([' ', '-'], "").contains(word));
    assert!(
        is_seen || may_hide || text.contains(|c: char| c.is_whitespace() && !" \n".contains(c)),
        "{text:?}"
    );
}

pub fn seeds() -> Vec<Vec<u8>> {
    let scripts = [
        "ALTER TABLE ONLY s.t RENAME a TO b, ALTER c TYPE numeric(10, 2)[] USING c::int, DROP IF EXISTS f CASCADE;",
        "CREATE OR REPLACE TABLE `p-1.d.t` (a STRUCT<x INT64, y ARRAY<STRING>> OPTIONS (description = \"A\"), LIKE u)",
        "DELIMITER $$\nCREATE PROCEDURE p() BEGIN IF 1 THEN DROP TABLE t; END IF; CASE END CASE; END$$\nDELIMITER ;",
        "DO $$ BEGIN IF EXISTS (SELECT 1) THEN ALTER TABLE t CHANGE a b INT COMMENT 'é'; END IF; END $$;",
        "-- +goose Up\nUSE SCHEMA d.s; SET search_path TO x; COMMENT ON COLUMN ${s}.t.b IS E'a\\'b'; /* c */",
        "CREATE TEMP VIEW v AS WITH c (x) AS (SELECT 1) SELECT c.*, * EXCEPT (a) FROM c; RENAME TABLE [a] TO b",
    ];
    let others = [
        "T = 't'\ndef upgrade():\n with op.batch_alter_table(T) as b:\n  \
         b.alter_column('é', type_=sa.Text())\n op.execute(f\"DROP TABLE {T}\" ';')",
        "<databaseChangeLog><changeSet><dropTable tableName='${t}'/><sql>a &lt; b</sql>\
         </changeSet></databaseChangeLog>",
        "databaseChangeLog:\n- changeSet: {changes: [{addColumn: {columns: [{column: {}}]}}]}",
        "psql -c \"ALTER TABLE é DROP a; drop table if exists b\"",
    ];
    let others = (64..)
        .zip(others)
        .map(|(style, text)| [&[style], text.as_bytes()].concat());
    (0..5)
        .flat_map(|style| scripts.map(|script| [&[style], script.as_bytes()].concat()))
        .chain(others)
        .collect()
}
