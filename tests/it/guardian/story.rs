//! One rename, from its commit to everything that follows.

use serde_json::json;

use super::{Shop, each, find};
use crate::support::assert_contains;

fn write_guide(shop: &Shop) {
    shop.world.sandbox.write(
        "guide.md",
        format!(
            "---\ndocfreshness_urn: \"{}\"\n---\nSum `amount`.\n",
            shop.orders
        ),
    );
    shop.run(&["docs", "verify-doc", "guide.md"]).exits(0);
}

#[test]
fn a_change_and_the_doc_that_it_breaks_are_fixed_in_one_pull_request() {
    let mut shop = Shop::new();
    write_guide(&shop);
    shop.git(&["switch", "--create", "change"]);
    shop.commit(&[("db/1.sql", "ALTER TABLE orders RENAME amount TO revenue;")]);
    shop.run(&["docs", "ci", "--git", "main..HEAD"]).exits(1);
    shop.run(&[
        "docs",
        "apply-edits",
        "guide.md",
        "--git",
        "main..HEAD",
        "--yes",
    ])
    .exits(0);
    assert_contains(
        &std::fs::read_to_string(shop.world.sandbox.path("guide.md")).unwrap(),
        "Sum `revenue`.",
    );
    shop.run(&["docs", "ci", "--git", "main..HEAD"]).exits(0);
    assert_eq!(shop.impact(1)["docs"], json!([]));
    shop.ingest(&["id", "revenue", "country"]);
    shop.run(&["docs", "ci"]).exits(0);
}

#[test]
fn one_rename_is_followed_from_the_commit_onwards() {
    let mut shop = Shop::new();
    shop.annotate(json!([{"fieldPath": "amount", "description": "Order total"}]));
    write_guide(&shop);
    shop.world.scan();
    let commit = shop.commit(&[(
        "db/V1__rename.sql",
        "ALTER TABLE orders RENAME COLUMN amount TO revenue;",
    )]);
    shop.commit(&[("notes.txt", "A later commit")]);
    let impact = shop
        .run(&["impact", "--git", "HEAD~2..HEAD"])
        .exits(1)
        .json();
    assert_eq!(each(&impact["models"], "urn"), [&shop.model]);
    assert_eq!(each(&impact["docs"], "doc"), ["guide.md"]);

    shop.ingest(&["id", "revenue", "country"]);
    shop.world.scan();
    let incident = shop.world.only_incident();
    assert_contains(incident.title(), "column amount renamed to revenue");
    assert_contains(
        incident.description(),
        &format!("made by commit `{commit}` of `acme/warehouse`"),
    );
    shop.world.scan_writes_nothing();

    let stale = shop.run(&["docs", "check-doc", "guide.md"]).exits(1).json();
    assert_eq!(
        [&stale["docs"][0]["verdict"], &stale["docs"][0]["reason"]],
        [
            "stale",
            "shop.public.orders: column `amount` renamed to `revenue`"
        ]
    );

    let proposed = shop
        .run(&["propose", "--git", "HEAD~2..HEAD"])
        .exits(0)
        .json();
    assert_eq!(
        find(&proposed, "revenue", "description")["state"],
        "applied"
    );
    assert_eq!(shop.edited("revenue")["description"], "Order total");
}

#[test]
fn an_incident_is_not_certain_of_a_rename_that_was_seen_only_on_a_branch() {
    let mut shop = Shop::new();
    shop.world.scan();
    shop.git(&["switch", "--create", "change"]);
    let commit = shop.commit(&[("db/1.sql", "ALTER TABLE orders RENAME amount TO revenue;")]);
    shop.run(&["impact", "--git", "main..HEAD"]).exits(1);
    shop.ingest(&["id", "revenue", "country"]);
    shop.world.scan();
    let incident = shop.world.only_incident();
    assert_contains(incident.title(), "probably renamed to revenue");
    assert_contains(
        incident.description(),
        &format!("perhaps made by commit `{commit}`"),
    );
}
