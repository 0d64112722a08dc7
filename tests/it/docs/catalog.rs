//! The life of a catalog description, and what happens when the catalog moves or fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::path_regex};

use super::{Shop, bound_to, docs, property, reasons};
use crate::support::{Sandbox, assert_contains, block_on};

#[test]
fn a_description_goes_stale_is_repaired_and_is_fresh_again() {
    let mut shop = Shop::new();
    let revenue = &shop.revenue.clone();
    let theirs =
        json!({"propertyUrn": "urn:li:structuredProperty:retention", "values": [{"double": 30.0}]});
    shop.world.put(
        revenue,
        "structuredProperties",
        json!({"properties": [theirs]}),
    );
    assert_eq!(
        docs(&shop.world, &["status", revenue], 1)["docs"][0]["verdict"],
        "unverified"
    );
    docs(&shop.world, &["verify-doc", revenue], 0);
    assert_eq!(
        property(&shop.world, revenue, "verifiedAt").unwrap(),
        "2026-03-02T12:00:00Z"
    );

    shop.world.lose_state();
    shop.orders_have("revenue_amount", "vendor_id");
    let reason = "shop.orders: column `order_total` renamed to `revenue_amount`";
    assert_eq!(reasons(&shop.world, revenue), [reason]);
    assert_eq!(property(&shop.world, revenue, "verdict").unwrap(), "fresh");
    docs(&shop.world, &["check-catalog"], 1);
    assert_eq!(property(&shop.world, revenue, "verdict").unwrap(), "stale");
    assert_contains(&property(&shop.world, revenue, "reason").unwrap(), reason);

    let shown = docs(&shop.world, &["apply-edits", revenue], 1);
    assert_contains(
        shown["diff"].as_str().unwrap(),
        "+Sums `revenue_amount` by day.",
    );
    assert!(
        shop.world
            .catalog
            .aspect(revenue, "editableDatasetProperties")
            .is_null()
    );
    docs(&shop.world, &["apply-edits", revenue, "--yes"], 0);
    let edited = shop
        .world
        .catalog
        .aspect(revenue, "editableDatasetProperties");
    assert_eq!(edited["description"], "Sums `revenue_amount` by day.\n");
    assert_eq!(property(&shop.world, revenue, "verdict").unwrap(), "fresh");
    assert_eq!(property(&shop.world, revenue, "reason"), None);
    assert_eq!(
        shop.world.catalog.aspect(revenue, "structuredProperties")["properties"][0],
        theirs
    );
}

#[test]
fn a_damaged_record_is_unverified_until_it_is_replaced() {
    let mut shop = Shop::new();
    let record = json!({"propertyUrn": "urn:li:structuredProperty:dataforge.doc.record", "values": [{"string": "000|{|"}]});
    shop.world.put(
        &shop.revenue,
        "structuredProperties",
        json!({"properties": [record]}),
    );
    assert_contains(
        docs(&shop.world, &["status", &shop.revenue], 1)["docs"][0]["reason"]
            .as_str()
            .unwrap(),
        "damaged",
    );
    docs(&shop.world, &["verify-doc", &shop.revenue], 0);
    docs(&shop.world, &["check-catalog"], 0);
}

#[test]
fn a_dry_run_records_nothing() {
    let shop = Shop::new();
    shop.world
        .sandbox
        .write("guide.md", bound_to(&shop.revenue, ""));
    docs(
        &shop.world,
        &["verify-doc", &shop.revenue, "guide.md", "--dry-run"],
        0,
    );
    assert_eq!(property(&shop.world, &shop.revenue, "verdict"), None);
    assert!(!shop.world.sandbox.path("dataforge.lock").exists());
}

#[test]
fn a_mistyped_urn_is_unknown_and_is_not_created() {
    let shop = Shop::new();
    let typo = shop.revenue.replace("daily", "dialy");
    assert_eq!(
        docs(&shop.world, &["status", &typo], 2)["docs"][0]["verdict"],
        "unknown"
    );
    assert_contains(
        &shop
            .world
            .run(&["docs", "verify-doc", &typo])
            .exits(2)
            .stderr,
        "the catalog has no",
    );
    assert_eq!(property(&shop.world, &typo, "verdict"), None);
}

#[test]
fn a_change_since_the_review_exits_3() {
    let mut shop = Shop::new();
    let reviewed =
        docs(&shop.world, &["status", &shop.revenue], 1)["docs"][0]["fingerprint"].take();
    shop.orders_have("revenue_amount", "vendor_id");
    shop.world
        .run(&[
            "docs",
            "verify-doc",
            &shop.revenue,
            "--expect",
            reviewed.as_str().unwrap(),
        ])
        .exits(3);
    assert_eq!(property(&shop.world, &shop.revenue, "verdict"), None);
}

#[test]
fn a_crawl_that_lost_the_columns_is_unknown() {
    let mut shop = Shop::new();
    docs(&shop.world, &["verify-doc", &shop.revenue], 0);
    shop.world.columns(&shop.orders, &[]);
    assert_contains(
        docs(&shop.world, &["check-catalog"], 2)["docs"][0]["reason"]
            .as_str()
            .unwrap(),
        "no columns",
    );
    assert_eq!(
        property(&shop.world, &shop.revenue, "verdict").unwrap(),
        "fresh"
    );
}

#[test]
fn a_change_during_verification_exits_3_and_records_nothing() {
    let urn = "urn:li:dataset:(urn:li:dataPlatform:hive,orders,PROD)";
    let reads = AtomicUsize::new(0);
    let aspects = move |_: &Request| {
        let column = if reads.fetch_add(1, Ordering::SeqCst) == 0 {
            "total"
        } else {
            "amount"
        };
        let schema = json!({"value": {"fields": [{"fieldPath": column, "nativeDataType": "int"}]}});
        ResponseTemplate::new(200).set_body_json(json!([{"urn": urn, "schemaMetadata": schema}]))
    };
    let entity = json!({"__typename": "Dataset", "urn": urn, "relationships": {"total": 0, "relationships": []}});
    let producers: Value = json!({"data": {"entities": [entity]}});
    let server = block_on(MockServer::start());
    block_on(
        Mock::given(path_regex("batchGet"))
            .respond_with(aspects)
            .mount(&server),
    );
    block_on(
        Mock::given(path_regex("graphql"))
            .respond_with(ResponseTemplate::new(200).set_body_json(producers))
            .mount(&server),
    );
    let mut sandbox = Sandbox::new();
    sandbox
        .env("DATAHUB_GMS_URL", server.uri())
        .write("guide.md", bound_to(urn, ""));

    assert_contains(
        &sandbox
            .run(&["docs", "verify-doc", "guide.md"])
            .exits(3)
            .stderr,
        "changed during verification",
    );
    assert!(!sandbox.path("dataforge.lock").exists());
    sandbox.run(&["docs", "verify-doc", "guide.md"]).exits(0);
}
