//! `propose` and `proposals`: what reaches the catalog, and what does not.

use serde_json::{Value, json};

use super::{MIGRATED, MIGRATION, PII, Shop, each, find};
use crate::support::assert_contains;

#[test]
fn a_proposal_waits_for_its_column_and_is_withdrawn_once_ingestion_catches_up() {
    let mut shop = Shop::new();
    shop.commit(&[(
        "1.sql",
        "ALTER TABLE orders ADD email text; COMMENT ON COLUMN orders.email IS 'Contact';",
    )]);
    let proposed = shop.propose();
    assert_eq!(each(&proposed["proposals"], "state"), ["waiting"; 2]);
    shop.decide("approve", find(&proposed, "email", "tag"))
        .exits(0);
    assert_eq!(shop.trail("write"), [Value::Null; 0]);

    let path = "[version=2.0].[type=struct].[type=string].EMAIL";
    shop.ingest(&["id", path]);
    shop.run(&["proposals", "sync"]).exits(0);
    let tagged = json!({"tags": [{"tag": PII}]});
    assert_eq!(
        shop.edited(path),
        json!({"fieldPath": path, "description": "Contact", "globalTags": tagged})
    );
    assert_eq!(each(&shop.propose()["proposals"], "state"), ["applied"; 2]);
    assert_eq!(shop.trail("write").len(), 2);

    shop.ingest(&["id", &format!("{path}: Contact")]);
    shop.run(&["proposals", "sync"]).exits(0);
    assert_eq!(
        shop.edited(path),
        json!({"fieldPath": path, "globalTags": tagged})
    );
}

#[test]
fn a_persons_text_is_replaced_only_on_approval_and_only_if_unchanged() {
    let mut shop = Shop::new();
    shop.annotate(
        json!([{"fieldPath": "id", "description": "Mine"}, {"fieldPath": "amount", "description": "Also mine"}]),
    );
    shop.commit(&[(
        "1.sql",
        "COMMENT ON COLUMN orders.id IS 'Key'; COMMENT ON COLUMN orders.amount IS 'Total';",
    )]);
    let proposed = shop.propose();
    assert_eq!(each(&proposed["proposals"], "state"), ["held"; 2]);
    let (id, amount) = (
        find(&proposed, "id", "description"),
        find(&proposed, "amount", "description"),
    );
    assert_eq!(
        (&id["before"], &id["fault"]),
        (&json!("Mine"), &json!("contradictory"))
    );

    shop.annotate(json!([{"fieldPath": "id", "description": "Mine"}, {"fieldPath": "amount", "description": "Newer"}]));
    let both = shop
        .run(&[
            "proposals",
            "approve",
            id["id"].as_str().unwrap(),
            amount["id"].as_str().unwrap(),
        ])
        .exits(3);
    assert_eq!(
        each(&both.json()["proposals"], "state"),
        ["applied", "conflict"]
    );
    assert_eq!(
        [
            &shop.edited("id")["description"],
            &shop.edited("amount")["description"]
        ],
        ["Key", "Newer"]
    );
    shop.decide("undo", id).exits(0);
    shop.propose();
    assert_eq!(shop.edited("id")["description"], "Mine");
}

#[test]
fn a_persons_text_stays_theirs_when_it_is_carried() {
    let mut shop = Shop::new();
    shop.annotate(json!([{"fieldPath": "amount", "description": "Mine"}]));
    shop.ingest(MIGRATED);
    shop.commit(&[("1.sql", MIGRATION)]);
    shop.propose();
    shop.ingest(&["revenue: Ingested"]);
    shop.commit(&[("2.sql", "COMMENT ON COLUMN orders.revenue IS 'Ingested';")]);
    assert_eq!(
        find(&shop.propose(), "revenue", "description")["state"],
        "held"
    );
    assert_eq!(shop.edited("revenue")["description"], "Mine");
}

#[test]
fn rejections_lower_the_score_of_their_kind_and_a_held_proposal_expires() {
    let mut shop = Shop::new();
    shop.ingest(&["email", "phone", "ssn"]);
    let mut scores = Vec::new();
    for column in ["email", "phone", "ssn"] {
        shop.commit(&[(
            &format!("{column}.sql"),
            &format!("ALTER TABLE orders ADD {column} text;"),
        )]);
        let proposal = find(&shop.propose(), column, "tag").clone();
        scores.push(proposal["score"].as_f64().unwrap());
        if column == "ssn" {
            shop.world.wait(15 * 24);
            assert_contains(
                &shop.decide("approve", &proposal).exits(2).stderr,
                "its state is expired",
            );
        } else {
            shop.decide("reject", &proposal).exits(0);
            assert_eq!(find(&shop.propose(), column, "tag")["state"], "rejected");
        }
    }
    assert!(scores.is_sorted_by(|a, b| a > b), "{scores:?}");
    assert_eq!(shop.trail("write"), [Value::Null; 0]);
}

#[test]
fn only_the_default_branch_is_followed_and_a_dry_run_writes_nothing() {
    let mut shop = Shop::new();
    shop.ingest(MIGRATED);
    shop.git(&["switch", "--create", "change"]);
    shop.commit(&[("1.sql", MIGRATION)]);
    assert_contains(
        &shop
            .run(&["propose", "--git", "main..HEAD"])
            .exits(2)
            .stderr,
        "not on the default branch, main",
    );
    let tried = shop
        .run(&["propose", "--git", "main..HEAD", "--dry-run"])
        .exits(0)
        .json();
    assert_eq!(
        find(&tried, "country", "description")["after"],
        "Where it ships to"
    );
    assert_eq!(
        (shop.edited("country"), &shop.proposals()["proposals"]),
        (Value::Null, &json!([]))
    );
}

#[test]
fn dbt_properties_reach_the_sibling_that_has_the_column() {
    let mut shop = Shop::new();
    let (twin, raw) = (
        shop.world.urn("dataset", "dbt", "shop.public.orders"),
        shop.world.urn("dataset", "postgres", "shop.raw.events"),
    );
    shop.world.put(
        &twin,
        "siblings",
        json!({"siblings": [shop.orders], "primary": true}),
    );
    shop.world.put(
        "urn:li:corpGroup:finance",
        "status",
        json!({"removed": false}),
    );
    shop.ingest_into(&raw, &["id"]);
    shop.ingest(&["ID", "AMOUNT"]);
    shop.commit(&[
        ("models/docs.md", "{% docs key %}The key{% enddocs %}"),
        (
            "models/s.yml",
            "sources:\n- name: app\n  schema: raw\n  tables:\n  - name: events\n",
        ),
    ]);
    let yaml = "models:\n- name: orders\n  deprecation_date: 2030-01-01\n  meta: {owner: finance}\n  columns:\n  \
                - {name: id, description: \"{{ doc('key') }}\"}\n  - {name: amount, description: \"{{ doc('gone') }}\", meta: {term: Revenue}}\n";
    shop.commit(&[
        (
            "models/orders.sql",
            "select id, amount from {{ source('app', 'events') }}",
        ),
        ("models/orders.yml", yaml),
    ]);

    let proposed = shop.propose();
    assert_eq!(
        (&shop.edited("ID")["description"], shop.edited("AMOUNT")),
        (&json!("The key"), Value::Null)
    );
    assert_eq!(
        shop.world.catalog.aspect(&twin, "upstreamLineage")["upstreams"][0]["dataset"],
        raw
    );
    assert_contains(each(&proposed["not_understood"], "reason")[0], "docs block");
    for (column, kind) in [("", "owner"), ("", "deprecation"), ("AMOUNT", "term")] {
        assert_eq!(find(&proposed, column, kind)["state"], "held");
        shop.decide("approve", find(&proposed, column, kind))
            .exits(0);
    }
    assert_eq!(
        shop.world.catalog.aspect(&twin, "ownership")["owners"][0]["owner"],
        "urn:li:corpGroup:finance"
    );
    assert_eq!(
        shop.world.catalog.aspect(&twin, "deprecation")["deprecated"],
        true
    );
    assert_eq!(
        shop.edited("AMOUNT")["glossaryTerms"]["terms"],
        json!([{"urn": "urn:li:glossaryTerm:Revenue"}])
    );

    shop.commit(&[(
        "models/docs.md",
        "{% docs key %}The order's key{% enddocs %}",
    )]);
    shop.propose();
    assert_eq!(shop.edited("ID")["description"], "The order's key");
}

#[test]
fn an_audit_finds_each_fault_in_a_whole_checkout() {
    let mut shop = Shop::new();
    shop.ingest(&["id: Other words", "revenue", "country", "email_hash"]);
    shop.annotate(json!([{"fieldPath": "amount", "description": "Order total"}]));
    let create = "CREATE TABLE orders (id int, amount int, country text); COMMENT ON COLUMN orders.id IS 'Key';";
    shop.commit(&[("db/V2__a.sql", create), ("db/V10__b.sql", MIGRATION)]);
    let found = shop.run(&["propose", "--audit"]).exits(0).json();
    for (column, kind, fault, state) in [
        ("id", "description", "contradictory", "held"),
        ("country", "description", "missing", "applied"),
        ("revenue", "description", "missing", "applied"),
        ("amount", "description", "orphaned", "held"),
        ("email_hash", "tag", "missing", "held"),
    ] {
        let proposal = find(&found, column, kind);
        assert_eq!(
            [&proposal["fault"], &proposal["state"]],
            [fault, state],
            "{column}"
        );
    }
    shop.decide("approve", find(&found, "amount", "description"))
        .exits(0);
    assert_eq!(
        (
            shop.edited("amount"),
            &shop.edited("revenue")["description"]
        ),
        (Value::Null, &json!("Order total"))
    );
}

#[test]
fn a_renamed_table_takes_its_notes_along_once_it_is_ingested() {
    let mut shop = Shop::new();
    shop.annotate(json!([{"fieldPath": "amount", "description": "Order total"}]));
    shop.commit(&[("1.sql", "ALTER TABLE orders RENAME TO sales;")]);
    assert_eq!(find(&shop.propose(), "", "deprecation")["state"], "held");
    let sales = shop.world.urn("dataset", "postgres", "shop.public.sales");
    shop.ingest_into(&sales, &["amount"]);
    shop.run(&["proposals", "sync"]).exits(0);
    assert_eq!(
        shop.edited_in(&sales, "amount")["description"],
        "Order total"
    );
}

#[test]
fn an_older_commit_does_not_overwrite_a_newer_ones_description() {
    let mut shop = Shop::new();
    let describe = |shop: &Shop, text: &str| {
        let sql = format!(
            "COMMENT ON COLUMN orders.id IS '{text}'; COMMENT ON COLUMN orders.late IS '{text}';"
        );
        shop.commit(&[(&format!("{text}.sql"), &sql)])
    };
    describe(&shop, "Older");
    describe(&shop, "Newer");
    shop.propose();
    let older = shop
        .run(&["propose", "--git", "HEAD~2..HEAD~1"])
        .exits(0)
        .json();
    assert_eq!(find(&older, "id", "description")["state"], "held");
    shop.ingest(&["id", "late"]);
    shop.run(&["proposals", "sync"]).exits(0);
    assert_eq!(
        [
            &shop.edited("id")["description"],
            &shop.edited("late")["description"]
        ],
        ["Newer"; 2]
    );

    describe(&shop, "Newest");
    shop.propose();
    assert_eq!(shop.edited("id")["description"], "Newest");
}
