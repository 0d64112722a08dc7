//! `impact` on a local checkout.

use serde_json::json;

use super::{CONFIG, Shop, each, github::GitHub};
use crate::support::assert_contains;

#[test]
fn a_drop_is_followed_to_columns_features_models_and_owners() {
    let mut shop = Shop::new();
    let (orders, daily) = (shop.orders.clone(), shop.world.table("daily"));
    shop.ingest_into(&daily, &["id", "amount"]);
    shop.world
        .upstream_columns(&daily, &[&orders], &[("amount", "amount"), ("id", "id")]);
    let (forecast, report) = (
        shop.world.model("forecast", &[&daily]),
        shop.world.table("report"),
    );
    shop.world.upstreams(&report, &[&orders]);
    let commit = shop.commit(&[(
        "db/V1__a.sql",
        "ALTER TABLE public.orders DROP COLUMN AMOUNT;\nFROBNICATE orders;",
    )]);

    let impact = shop.impact(1);
    assert_eq!(
        impact["changes"],
        json!([{"dataset": orders, "change": "removed", "column": "amount", "type": "INTEGER", "file": "db/V1__a.sql", "line": 1, "commit": commit}])
    );
    assert_eq!(each(&impact["models"], "urn"), [&forecast, &shop.model]);
    assert_eq!(
        each(&impact["models"], "known_by"),
        ["column_lineage", "name_match"]
    );
    assert_eq!(each(&impact["columns"], "urn"), [&daily, &report]);
    assert_eq!(impact["features"].as_array().unwrap().len(), 2);
    assert_eq!(each(&impact["owners"], "urn"), ["urn:li:corpuser:ml-lead"]);
    assert_eq!(
        each(&impact["not_understood"], "text"),
        ["FROBNICATE orders"]
    );

    shop.commit(&[("db/V2__b.sql", "ALTER TABLE orders DROP country;")]);
    assert_eq!(
        each(&shop.impact(1)["models"], "urn"),
        [&shop.model],
        "column lineage clears the forecast"
    );
    shop.commit(&[("db/V3__c.sql", "DROP TABLE orders;")]);
    assert_eq!(
        each(&shop.impact(1)["models"], "known_by"),
        ["table", "table"]
    );
}

#[test]
fn rollbacks_fixtures_and_restated_types_break_nothing() {
    let shop = Shop::new();
    shop.commit(&[
        ("db/1_a.sql", "-- +goose Up\nALTER TABLE orders ADD note text, ALTER id TYPE int4;\n-- +goose down\nALTER TABLE orders DROP amount;"),
        ("db/2_b.down.sql", "DROP TABLE orders;"),
        ("tests/reset.sql", "DROP TABLE orders;"),
    ]);
    let impact = shop.impact(0);
    assert_eq!(each(&impact["changes"], "change"), ["added"]);
    assert_eq!(
        (&impact["not_understood"], &impact["skipped"]),
        (&json!([]), &json!(["tests/reset.sql"]))
    );
}

#[test]
fn a_table_that_is_unknown_or_ambiguous_is_listed() {
    let mut shop = Shop::new();
    shop.world.table("archive.orders");
    shop.world.config("");
    shop.commit(&[(
        "1.sql",
        "ALTER TABLE orders DROP amount; ALTER TABLE nowhere DROP a;",
    )]);
    let impact = shop.impact(1);
    let reasons = each(&impact["not_understood"], "reason");
    assert_contains(reasons[0], "no such table");
    assert_contains(reasons[1], "ambiguous");
    let strict = shop
        .world
        .run(&["impact", "--git", "HEAD~1..HEAD", "--strict"])
        .exits(1);
    assert_contains(
        &strict.stdout,
        "This change may break something: 2 items could not be checked",
    );

    shop.world
        .config(&format!("{CONFIG}[[repo]]\nname = \"acme/other\"\n"));
    assert_contains(
        &shop
            .run(&["impact", "--git", "HEAD~1..HEAD"])
            .exits(2)
            .stderr,
        "--repo",
    );
    shop.git(&[
        "remote",
        "add",
        "origin",
        "git@example.com:acme/warehouse.git",
    ]);
    assert_eq!(each(&shop.impact(1)["models"], "urn"), [&shop.model]);
    assert_contains(
        &shop.run(&["impact", "--git", "nope..HEAD"]).exits(2).stderr,
        "no commit \"nope\"",
    );
}

#[test]
fn a_dbt_model_reaches_the_models_of_its_sibling() {
    let mut shop = Shop::new();
    let twin = shop.world.urn("dataset", "dbt", "shop.marts.fct_orders");
    shop.world.put(
        &twin,
        "siblings",
        json!({"siblings": [shop.orders], "primary": true}),
    );
    let yaml = "models:\n- name: fct_orders\n  columns:\n  - name: id\n";
    shop.commit(&[
        (
            "models/fct_orders.sql",
            "select id, amount from {{ ref('raw') }}",
        ),
        (
            "models/a.yml",
            &format!("{yaml}  - name: amount\n    description: Total\n"),
        ),
    ]);
    shop.commit(&[("models/a.yml", yaml)]);
    assert_eq!(shop.impact(0)["changes"], json!([]));
    shop.commit(&[(
        "models/fct_orders.sql",
        "select id, amount as revenue from {{ ref('raw') }}",
    )]);
    let impact = shop.impact(1);
    assert_eq!(
        (&impact["changes"][0]["to"], &impact["models"][0]["urn"]),
        (&json!("revenue"), &json!(shop.model))
    );
}

#[test]
fn a_huge_change_misses_nothing_and_its_comment_says_what_was_left_out() {
    let mut shop = Shop::new();
    let github = GitHub::start(&mut shop.world.sandbox);
    let long = "x".repeat(200);
    let mut files: Vec<_> = (0..400)
        .map(|n| {
            (
                format!("db/{n}.sql"),
                format!("ALTER TABLE orders ADD {long}{n} int;"),
            )
        })
        .collect();
    files.push((
        "db/401.sql".to_owned(),
        "ALTER TABLE orders DROP amount;".to_owned(),
    ));
    shop.commit(
        &files
            .iter()
            .map(|(path, text)| (&**path, &**text))
            .collect::<Vec<_>>(),
    );
    let impact = shop
        .run(&["impact", "--git", "HEAD~1..HEAD", "--comment", "7"])
        .exits(1)
        .json();
    assert_eq!(impact["changes"].as_array().unwrap().len(), 401);
    let comment = github.state().comments[0][0].clone();
    assert_contains(&comment, "more, left out for length");
    assert_contains(&comment, "`churn`");
}

#[test]
fn a_name_that_passes_to_another_column_breaks_its_readers() {
    let shop = Shop::new();
    let commit = |name: &str, clauses: &[&str]| {
        shop.commit(&[(
            name,
            &clauses
                .iter()
                .map(|it| format!("ALTER TABLE orders {it};"))
                .collect::<String>(),
        )])
    };
    let swap = [
        "RENAME amount TO tmp",
        "RENAME country TO amount",
        "RENAME tmp TO country",
    ];
    let breaks = [
        &["DROP amount", "ADD amount int"][..],
        &["RENAME amount TO old", "ADD amount int"],
        &swap,
    ];
    for (n, clauses) in breaks.into_iter().enumerate() {
        commit(&format!("{n}.sql"), clauses);
        let impact = shop.impact(1);
        assert!(
            each(&impact["changes"], "change").contains(&"column_replaced"),
            "{impact:#}"
        );
        assert_eq!(each(&impact["models"], "urn"), [&shop.model]);
    }
    commit(
        "copy.sql",
        &["ADD fresh int", "DROP amount", "RENAME fresh TO amount"],
    );
    assert_eq!(
        each(&shop.impact(1)["not_understood"], "text"),
        ["orders.amount"]
    );
    commit("back.sql", &["RENAME id TO tmp", "RENAME tmp TO id"]);
    assert_eq!(shop.impact(0)["not_understood"], json!([]));
}

#[test]
fn a_migration_that_is_not_sql_is_listed() {
    let shop = Shop::new();
    let unread = [
        "alembic/versions/1.py",
        "db/migrate/2.rb",
        "migrations/3.sql.j2",
    ];
    let others = [
        "migrations/README.md",
        "migrations/__init__.py",
        "src/app.py",
    ];
    let mut files: Vec<_> = unread
        .iter()
        .chain(&others)
        .map(|path| (*path, "drop"))
        .collect();
    files.push(("migrations/4.psql", "ALTER TABLE orders DROP amount;"));
    shop.commit(&files);
    assert_eq!(each(&shop.impact(1)["not_understood"], "file"), unread);
}

#[test]
fn a_direct_reader_is_listed_unless_column_lineage_clears_it() {
    let mut shop = Shop::new();
    let (orders, report, cleared) = (
        shop.orders.clone(),
        shop.world.table("report"),
        shop.world.table("cleared"),
    );
    shop.ingest_into(&report, &["total"]);
    shop.ingest_into(&cleared, &["id"]);
    shop.world.upstreams(&report, &[&orders]);
    shop.world
        .upstream_columns(&cleared, &[&orders], &[("id", "id")]);
    shop.commit(&[("1.sql", "ALTER TABLE orders DROP amount;")]);
    let impact = shop.impact(1);
    assert_eq!(each(&impact["columns"], "urn"), [&report]);
    assert_eq!(each(&impact["columns"], "known_by"), ["table"]);
    assert_contains(
        &shop
            .world
            .run(&["impact", "--git", "HEAD~1..HEAD"])
            .exits(1)
            .stdout,
        "1 downstream table",
    );
}

#[test]
fn a_widening_passes_and_a_narrowing_breaks() {
    let shop = Shop::new();
    shop.commit(&[("1.sql", "ALTER TABLE orders ALTER amount TYPE int8;")]);
    assert_eq!(each(&shop.impact(0)["changes"], "effect"), ["widened"]);
    shop.commit(&[("2.sql", "ALTER TABLE orders ALTER amount TYPE smallint;")]);
    assert_eq!(each(&shop.impact(1)["models"], "urn"), [&shop.model]);
}
