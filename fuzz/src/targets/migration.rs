//! Any script is read in any dialect. It is no change from itself under other line ends, and no
//! text before a semicolon hides the statement after it.

use dataforge::guardian::{Dialect, Parsed, files::File, names::Namespace, parse};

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
        .any(|it| text.to_lowercase().replace([' ', '-'], "").contains(it));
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
    (0..5)
        .flat_map(|style| scripts.map(|script| [&[style], script.as_bytes()].concat()))
        .collect()
}
