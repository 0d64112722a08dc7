//! Documents and the commits of a repository: merged, unmerged, withdrawn and not understood.

use serde_json::json;

use super::{bound_to, docs, property};
use crate::{guardian::Shop, support::assert_contains};

const RENAME: &str = "ALTER TABLE orders RENAME amount TO revenue;";
const TEXT: &str = "Has `amount`.";

/// With `guide.md` verified, on the branch `change`.
fn shop() -> Shop {
    let shop = Shop::new();
    shop.world
        .sandbox
        .write("guide.md", bound_to(&shop.orders, TEXT));
    docs(&shop.world, &["verify-doc", "guide.md"], 0);
    shop.git(&["checkout", "-b", "change"]);
    shop
}

fn merge(shop: &Shop) {
    shop.git(&["branch", "--force", "main", "HEAD"]);
}

#[test]
fn only_a_rename_that_was_merged_and_stands_is_certain() {
    for (is_merged, is_replaced) in [(false, false), (false, true), (true, true), (true, false)] {
        let mut shop = shop();
        shop.commit(&[("db/V2__change.sql", RENAME)]);
        if is_merged {
            merge(&shop);
        }
        shop.impact(1);
        if is_replaced {
            shop.git(&["reset", "--hard", "HEAD~1"]);
            shop.commit(&[(
                "db/V2__change.sql",
                "ALTER TABLE orders DROP amount; ALTER TABLE orders ADD revenue int;",
            )]);
            merge(&shop);
            shop.impact(1);
        }
        shop.ingest(&["id", "revenue", "country"]);
        let stands = is_merged && !is_replaced;
        let applied = docs(
            &shop.world,
            &["apply-edits", "guide.md", "--yes"],
            i32::from(!stands),
        );
        assert_eq!(applied["written"], stands);
    }
}

#[test]
fn a_description_follows_only_what_is_merged() {
    let mut shop = shop();
    let orders = shop.orders.clone();
    shop.world
        .put(&orders, "datasetProperties", json!({"description": TEXT}));
    docs(&shop.world, &["verify-doc", &orders], 0);
    let record = property(&shop.world, &orders, "record");
    shop.commit(&[("db/V2__change.sql", RENAME)]);
    let apply = [
        "docs",
        "apply-edits",
        &orders,
        "--git",
        "HEAD~1..HEAD",
        "--yes",
    ];
    let edited = || {
        shop.world
            .catalog
            .aspect(&orders, "editableDatasetProperties")["description"]
            .clone()
    };

    let refused = shop.world.run(&apply).exits(2);
    assert_contains(&refused.stdout, "+Has `revenue`.");
    assert_contains(&refused.stderr, "is not on the default branch");
    let refused = shop
        .world
        .run(&["docs", "verify-doc", &orders, "--git", "HEAD~1..HEAD"])
        .exits(2);
    assert_contains(&refused.stderr, "is not on the default branch");
    assert_eq!(
        (edited(), property(&shop.world, &orders, "record")),
        (json!(null), record)
    );

    merge(&shop);
    shop.world.run(&apply).exits(0);
    assert_eq!(edited(), "Has `revenue`.");
}

#[test]
fn the_gate_reports_sql_that_it_did_not_understand() {
    let shop = shop();
    shop.commit(&[("db/V2__change.sql", "ALTER TABLE ordrs DROP COLUMN amount;")]);
    let report = docs(&shop.world, &["ci", "--git", "main..HEAD"], 1);
    assert_contains(
        report["warnings"][0].as_str().unwrap(),
        "not understood: db/V2__change.sql",
    );
    let shown = shop
        .world
        .run(&["docs", "ci", "--git", "main..HEAD", "--github"])
        .exits(1)
        .stdout;
    assert_contains(
        &shown,
        "::warning title=Documentation check::not understood: db/V2__change.sql",
    );
}

#[test]
fn ingestion_is_awaited_for_two_weeks() {
    let mut shop = shop();
    shop.commit(&[("db/V2__change.sql", RENAME)]);
    docs(
        &shop.world,
        &["apply-edits", "guide.md", "--git", "main..HEAD", "--yes"],
        0,
    );
    shop.world.wait(13 * 24);
    assert_contains(
        &shop.world.run(&["docs", "ci"]).exits(0).stdout,
        "awaiting ingestion",
    );
    shop.world.wait(2 * 24);
    assert_eq!(docs(&shop.world, &["ci"], 1)["docs"][0]["verdict"], "stale");
    docs(
        &shop.world,
        &["verify-doc", "guide.md", "--git", "main..HEAD"],
        0,
    );
    assert_eq!(
        docs(&shop.world, &["ci"], 0)["docs"][0]["awaiting_ingestion"],
        json!([shop.orders])
    );
    shop.ingest(&["id", "revenue", "country"]);
    shop.world.wait(15 * 24);
    assert_eq!(
        docs(&shop.world, &["ci"], 0)["docs"][0]["awaiting_ingestion"],
        json!(null)
    );
}

#[test]
fn the_suggested_repair_works_as_it_is_printed_and_git_is_not_offered_the_state() {
    let shop = shop();
    shop.commit(&[("db/V2__change.sql", RENAME)]);
    let check = ["docs", "check-doc", "guide.md", "--git", "main..HEAD"];
    let shown = shop.world.run(&check).exits(1).stdout;
    let hint = shlex::split(
        shown
            .split("to repair: dataforge")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap(),
    )
    .unwrap();
    shop.world
        .run(&Vec::from_iter(hint.iter().map(String::as_str)))
        .exits(0);
    shop.world.run(&check).exits(0);
    assert_eq!(
        std::fs::read_to_string(shop.world.sandbox.path(".dataforge/state/.gitignore")).unwrap(),
        "*\n"
    );
}

#[test]
fn a_change_that_is_reverted_is_no_longer_awaited() {
    let shop = shop();
    shop.commit(&[("db/V2__change.sql", RENAME)]);
    docs(
        &shop.world,
        &["apply-edits", "guide.md", "--git", "main..HEAD", "--yes"],
        0,
    );
    shop.commit(&[(
        "db/V3__back.sql",
        "ALTER TABLE orders RENAME revenue TO amount;",
    )]);
    docs(&shop.world, &["ci"], 0);
    docs(&shop.world, &["ci", "--git", "HEAD~1..HEAD"], 1);
    shop.git(&["branch", "--force", "main"]);
    shop.impact(1);
    assert_eq!(docs(&shop.world, &["ci"], 1)["docs"][0]["verdict"], "stale");
}
