//! Files in, net effects out.

use super::{fact::Says, net_changes::Fate, paths::is_rollback, *};

fn files(files: &[(&str, &str)]) -> Vec<File> {
    files
        .iter()
        .map(|(path, text)| File::new(path, text))
        .collect()
}

fn words(dialect: Dialect, before: &[(&str, &str)], after: &[(&str, &str)]) -> Vec<String> {
    let parsed = parse(
        &files(before),
        &files(after),
        dialect,
        &Namespace::default(),
    )
    .unwrap();
    let mut lines = Vec::new();
    for edit in parsed.edits {
        let names = |shape: &fact::Shape| {
            shape
                .columns
                .iter()
                .map(|column| &*column.name)
                .collect::<Vec<_>>()
                .join(",")
        };
        let fate = match &edit.fate.value {
            Fate::Altered => None,
            Fate::Created(shape) => Some(format!("created {}", names(shape))),
            Fate::Replaced(shape) => Some(format!("replaced {}", names(shape))),
            Fate::Dropped => Some("dropped".to_owned()),
            Fate::Renamed(to) => Some(format!("moved {to}")),
        };
        let changes = edit
            .changes
            .iter()
            .map(|change| change.value.describe(str::to_owned));
        let claims = edit.claims.iter().map(|claim| match &claim.value.says {
            Says::Description(text) => {
                format!(
                    "{} is {text}",
                    claim.value.column.as_deref().unwrap_or("it")
                )
            }
            Says::Reads(input) => format!("reads {input}"),
            Says::NoLongerReads(input) => format!("no longer reads {input}"),
            other => format!("{other:?}"),
        });
        lines.extend(
            fate.into_iter()
                .chain(changes)
                .chain(claims)
                .map(|line| format!("{}: {line}", edit.table)),
        );
    }
    lines.extend(
        parsed
            .doubts
            .iter()
            .map(|doubt| format!("? {}", doubt.place)),
    );
    lines
}

#[track_caller]
fn check(dialect: Dialect, sql: &str, expected: &[&str]) {
    assert_eq!(words(dialect, &[], &[("m.sql", sql)]), expected);
}

#[test]
fn postgres_clauses_are_read_one_by_one() {
    check(
        Dialect::Postgres,
        "ALTER TABLE ONLY t RENAME a TO b;
         ALTER TABLE t ALTER COLUMN c TYPE numeric(10, 2) USING round(c, 2), ALTER d SET DATA TYPE text USING d::text,
           ALTER e SET NOT NULL, ADD CONSTRAINT k UNIQUE (c, d), ADD key text[], DROP IF EXISTS f CASCADE;
         FROBNICATE t;
         COMMENT ON COLUMN t.b IS 'It''s; fine';",
        &[
            "t: column a renamed to b",
            "t: column c retyped to NUMERIC(10,2)",
            "t: column d retyped to TEXT",
            "t: column key added",
            "t: column f removed",
            "t: b is It's; fine",
            "? m.sql:4",
        ],
    );
}

#[test]
fn the_other_dialects_have_their_own_spellings() {
    check(
        Dialect::MySql,
        "ALTER TABLE `t` CHANGE a b INT NOT NULL COMMENT 'B', ADD INDEX i (b), ADD (c INT, d INT), ALGORITHM=INPLACE;
         DELIMITER $$
         CREATE PROCEDURE p() BEGIN IF 1 THEN DROP TABLE t; END IF; DROP TABLE v; END$$
         DELIMITER ;
         RENAME TABLE u TO w;",
        &[
            "u: moved w",
            "t: column a renamed to b",
            "t: column c added",
            "t: column d added",
            "t: b is B",
            "w: created ",
        ],
    );
    check(
        Dialect::Snowflake,
        "USE SCHEMA db.s; ALTER TABLE t DROP COLUMN a, b; ALTER TABLE t ALTER (COLUMN c COMMENT 'C', d VARCHAR(9));",
        &[
            "db.s.t: column a removed",
            "db.s.t: column b removed",
            "db.s.t: column d retyped to VARCHAR(9)",
            "db.s.t: c is C",
        ],
    );
    check(
        Dialect::BigQuery,
        "ALTER TABLE `p-1.d.t` ADD COLUMN a STRUCT<x INT64, y ARRAY<STRING>> OPTIONS (description = \"A\"), DROP COLUMN b;",
        &[
            "p-1.d.t: column a added",
            "p-1.d.t: column b removed",
            "p-1.d.t: a is A",
        ],
    );
}

#[test]
fn a_rollback_is_not_a_change() {
    for (up, down) in [
        ("-- +goose Up", "-- +GOOSE down"),
        ("-- migrate:up", "--migrate:down"),
        ("", "-- +migrate Down"),
        ("-- Up Migration", "-- Down Migration"),
        ("-- up", "-- DOWN"),
    ] {
        let sql = format!("{up}\r\nALTER TABLE t ADD a int\r\n{down}\r\nALTER TABLE t DROP b;");
        check(Dialect::Postgres, &sql, &["t: column a added"]);
    }
    check(
        Dialect::Postgres,
        "-- downstream is ready\n-- Down migration is below\nALTER TABLE t DROP b;",
        &["t: column b removed"],
    );
    for path in [
        "1_a.down.sql",
        "1_a/down.sql",
        "db/U2__a.sql",
        "revert/a.sql",
        "2_a_down.sql",
        "models/1_a.down.sql",
        "models/1/down.sql",
    ] {
        assert!(is_rollback(path, |other| other == "2_a_up.sql"), "{path}");
    }
    assert!(is_rollback("2-DOWN.SQL", |other| other == "2-UP.SQL"));
    assert!(
        !is_rollback("V3__drill_down.sql", |_| false)
            && !is_rollback("models/rollback.sql", |_| false)
    );
}

#[test]
fn only_the_net_effect_counts() {
    let after = [
        (
            "V10__c.sql",
            "ALTER TABLE t RENAME tmp TO b; ALTER TABLE t DROP x;",
        ),
        (
            "V2__a.sql",
            "ALTER TABLE ${schema}.t RENAME a TO tmp; ALTER TABLE t ADD x int; CREATE TEMP TABLE s (a int); DROP TABLE s;",
        ),
        (
            "V2.1__b.sql",
            "DROP VIEW v; CREATE VIEW v AS SELECT id, a AS b FROM t;",
        ),
    ];
    assert_eq!(
        words(Dialect::Postgres, &[], &after),
        ["t: column a renamed to b", "v: replaced id,b"]
    );
    let moved = words(
        Dialect::Postgres,
        &[("old/1.sql", "DROP TABLE t; FOO;")],
        &[("new/1.sql", "DROP TABLE t; FOO;")],
    );
    assert_eq!(moved, [""; 0]);
}

#[test]
fn a_block_is_listed_and_its_ddl_still_counts() {
    let sql = "DO $$ BEGIN IF EXISTS (SELECT 1) THEN ALTER TABLE t DROP COLUMN a; END IF; END $$;\nSELECT 'open";
    check(
        Dialect::Postgres,
        sql,
        &["t: column a removed", "? m.sql:1", "? m.sql:2"],
    );
}

#[test]
fn a_dbt_models_columns_are_followed_through_ctes() {
    let model = |columns: &str, input: &str| {
        format!(
            "{{{{ config(materialized='table') }}}} with o as (select * from {{{{ {input} }}}}), final as (select {columns} from o
             {{% if is_incremental() %}} where at > (select max(at) from {{{{ this }}}}) {{% endif %}}) select * from final"
        )
    };
    let before = model("id, {{ cents('total') }} as total, vendor", "ref('o')");
    let after = model(
        "{{ cents('total') }} as revenue, id",
        "source('raw', 'orders')",
    );
    assert_eq!(
        words(
            Dialect::Snowflake,
            &[
                ("models/a/m.sql", &before),
                ("models/gone.sql", "select 1 as a")
            ],
            &[("models/b/m.sql", &after)]
        ),
        [
            "gone: dropped",
            "m: column total renamed to revenue",
            "m: column vendor removed",
            "m: reads raw.orders",
            "m: no longer reads o"
        ]
    );
    let star = words(
        Dialect::Snowflake,
        &[("models/m.sql", "select a from t")],
        &[("models/m.sql", "select * from t")],
    );
    assert_eq!(star, ["m: replaced ", "? models/m.sql"]);
}

#[test]
fn a_star_takes_the_columns_of_the_model_that_it_refers_to() {
    let top = "{{ config(post_hook=\"{{ grant() }}\") }} with m as ({{ made() }}) select b.*, m.x from {{ ref('z') }} b, m";
    let found = words(
        Dialect::Generic,
        &[],
        &[
            ("models/top.sql", top),
            ("models/z.sql", "select id from t"),
        ],
    );
    assert_eq!(
        found,
        ["top: replaced id,x", "top: reads z", "z: replaced id"]
    );
}

#[test]
fn dbt_yaml_documents_columns_and_drops_none() {
    let before = "models:\n- name: m\n  columns:\n  - name: gone\n    description: Old\n";
    let after = "models:\n- name: m\n  meta: {owner: ann}\n  columns:\n  - {name: no, description: \"{{ doc('x') }}\"}\n  \
                 - {name: b, description: \"{{ doc('missing') }}\"}\n";
    let docs = ("d.md", "{% docs x %}\nFrom the block\n{% enddocs %}");
    assert_eq!(
        words(
            Dialect::Generic,
            &[("any.yml", before), docs],
            &[("any.yml", after), docs]
        ),
        ["m: Owner(\"ann\")", "m: no is From the block", "? any.yml"]
    );
}

#[test]
fn a_statement_is_found_however_the_one_before_it_ends() {
    for before in [
        "UPDATE t SET b = 1\nGO\n",
        "UPDATE t SET b = 1\r\n  go\r\n",
        "UPDATE t SET b = 1\n",
        "BEGIN TRAN\n",
        "SET NOCOUNT ON ",
        "ALTER PROC p AS DROP TABLE u\nGO 2\n",
        "SHOW CREATE TABLE u;",
        "BEGIN IMMEDIATE;",
        "-- a note\r",
        "CREATE PROCEDURE p AS SELECT 1\nGO\n",
        "--changeset ann:1\nGRANT ALL ON t TO u\n--changeset ann:2 runAlways:true\n",
        "DELIMITER //\nCREATE PROCEDURE p() BEGIN SELECT 1; END // -- done\nDELIMITER ;\n",
        "COPY t FROM stdin;\n\\N\t1\n\\.\n",
        "copy t (b) from STDIN;\nit's data\n\\.\n",
    ] {
        check(
            Dialect::Generic,
            &format!("{before}alter table t drop column a"),
            &["t: column a removed"],
        );
    }
    let within = "ALTER PUBLICATION p\nDROP TABLE t;\nGRANT\nCREATE TABLE ON s TO u; CREATE FUNCTION f(begin date) AS 'x';";
    check(Dialect::Postgres, within, &[]);
}

#[test]
fn names_that_look_like_keywords_or_stand_in_brackets_are_names() {
    check(
        Dialect::Generic,
        "ALTER TABLE [dbo].[t] DROP COLUMN [unit price]",
        &["dbo.t: column unit price removed"],
    );
    check(
        Dialect::Generic,
        "ALTER TABLE t DROP key, RENAME index TO i, ALTER spatial TYPE text, DROP KEY k, RENAME INDEX a TO b",
        &[
            "t: column key removed",
            "t: column index renamed to i",
            "t: column spatial retyped to TEXT",
        ],
    );
    check(
        Dialect::Postgres,
        "ALTER TABLE t ALTER view SET NOT NULL, DROP view;",
        &["t: column view removed"],
    );
    check(
        Dialect::MySql,
        "--rollback DROP TABLE t;\nREPLACE TABLE u (a int)",
        &["u: replaced a"],
    );
    check(
        Dialect::Snowflake,
        "CREATE OR REPLACE TABLE temp.t (a int)",
        &["temp.t: replaced a"],
    );
    check(
        Dialect::Snowflake,
        "CREATE VIEW volatile AS SELECT a FROM t",
        &["volatile: created a"],
    );
}

#[test]
fn what_may_take_a_column_unseen_is_listed() {
    for sql in [
        "COPY t FROM stdin;\nDROP TABLE t;",
        "SELECT 'DROP TABLE t'\n\\gexec\n",
        "CREATE OR REPLACE SCHEMA s",
        "ALTER TABLE t SET UNUSED (a)",
        "ALTER TABLE t DROP (CHECK c) DROP (a)",
    ] {
        check(Dialect::Generic, sql, &["? m.sql:1"]);
    }
    let edited =
        |before, after| words(Dialect::Postgres, &[("m.sql", before)], &[("m.sql", after)]);
    assert_eq!(edited("CALL p();", "CALL p();\nCALL p();"), ["? m.sql:2"]);
    assert_eq!(
        edited(
            "CREATE VIEW v AS SELECT * FROM t",
            "CREATE VIEW v AS SELECT a FROM t"
        ),
        ["v: created a", "? m.sql:1"]
    );
    assert_eq!(
        edited("DO $$\nBEGIN\nEND $$;", "DO $$\r\nBEGIN\r\nEND $$;"),
        [""; 0]
    );
}

#[test]
fn a_change_to_the_jinja_that_decides_columns_is_listed() {
    let is_listed = |before: &str, after: &str| {
        let found = words(
            Dialect::Generic,
            &[("models/m.sql", before)],
            &[("models/m.sql", after)],
        );
        found.contains(&"? models/m.sql".to_owned())
    };
    let looped = "{% set all = ['card', 'cash'] %} select id {% for m in all %}, sum(x) as {{ m }}_paid {% endfor %} from t";
    assert!(is_listed(looped, &looped.replace(", 'cash'", "")));
    assert!(!is_listed(looped, &looped.replace("from t", "from u")));
    assert!(is_listed(
        "select id, a from t",
        "select id {% if target.name == 'dev' %}, a {% endif %} from t"
    ));
    let filtered = "{% set days = 3 %} select id from t {% if is_incremental() %} where age < {{ days }} {% endif %}";
    assert!(!is_listed(filtered, &filtered.replace('3', "7")));
    let nested = "{{ config(meta={'a': {'b': 1}}, alias=\"other\") }} select id from t";
    assert_eq!(
        words(Dialect::Generic, &[], &[("models/m.sql", nested)]),
        ["other: replaced id"]
    );
}

#[test]
fn dbt_yaml_is_read_however_it_is_written() {
    for yaml in [
        "---\n# A note\nversion: 2\n---\nmodels:\n- name: m\n  meta: {pii: true}\n...\n",
        "  version: 2\r\n  \"models\" :\r\n  - name: m\r\n    meta:\r\n      pii: Yes\r\n",
        r#"{"version": 2, "models": [{"name": "m", "meta": {"pii": true}}]}"#,
        "x: &personal {meta: {pii: true}}\nmodels:\n- name: old\n  name: m\n  <<: *personal\n",
    ] {
        assert_eq!(
            words(Dialect::Generic, &[], &[("A.YAML", yaml)]),
            ["m: Personal(true)"],
            "{yaml}"
        );
    }
    let broken = |rest: &str| format!("models:\n- name: \"a\" b\n{rest}");
    assert_eq!(
        words(
            Dialect::Generic,
            &[("a.yml", &broken(""))],
            &[("a.yml", &broken("- name: c"))]
        ),
        ["? a.yml"]
    );
}

#[test]
fn a_dropped_column_is_found_though_the_same_commit_changes_some_jinja() {
    let before = "select id, amount, {{ star(ref('b')) }} from t";
    let after =
        "select id, {{ star(ref('b')) }} from t {% if is_incremental() %} where id > 0 {% endif %}";
    let found = words(
        Dialect::Postgres,
        &[("models/a.sql", before)],
        &[("models/a.sql", after)],
    );
    assert_eq!(found, ["a: column amount removed", "? models/a.sql"]);
}
