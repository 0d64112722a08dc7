//! Which changes reach a document, and which do not.

use serde_json::json;

use super::{Shop, TEXT, bound_to, docs, reasons};
use crate::support::world::stamp;

const NONE: [&str; 0] = [];

#[test]
fn each_kind_of_upstream_change_gives_its_reason() {
    type Change = fn(&mut Shop);
    let changes: [(Change, &str); 7] = [
        (
            |shop| shop.world.owners(&shop.orders, &["urn:li:corpuser:ana"]),
            "owner `ana` added",
        ),
        (
            |shop| {
                shop.world.put(
                    &shop.orders,
                    "deprecation",
                    json!({"deprecated": true, "note": ""}),
                )
            },
            "deprecated",
        ),
        (
            |shop| {
                shop.world.put(
                    &shop.orders,
                    "viewProperties",
                    json!({"viewLogic": "select 1"}),
                )
            },
            "its view or query definition changed",
        ),
        (
            |shop| {
                shop.world.upstreams(
                    &shop.orders,
                    &["urn:li:dataset:(urn:li:dataPlatform:s3,raw,PROD)"],
                )
            },
            "upstream `raw` added",
        ),
        (
            |shop| shop.world.upstreams(&shop.orders, &[]),
            "upstream `raw` removed",
        ),
        (
            |shop| shop.orders_have("order_total", "region"),
            "column `vendor_id` removed, probably renamed to `region`",
        ),
        (
            |shop| {
                shop.world
                    .put(&shop.orders, "status", json!({"removed": true}))
            },
            "deleted from the catalog",
        ),
    ];
    let mut shop = Shop::new();
    for (change, reason) in changes {
        shop.guide(TEXT);
        change(&mut shop);
        assert_eq!(
            reasons(&shop.world, "guide.md"),
            [format!("shop.orders: {reason}")]
        );
    }
}

#[test]
fn two_hops_up_and_cosmetic_changes_leave_it_fresh() {
    let mut shop = Shop::new();
    let raw = shop.world.table("raw");
    shop.world.upstreams(&shop.orders, &[&raw]);
    shop.world.put(
        &shop.orders,
        "viewProperties",
        json!({"viewLogic": "select *\n  from raw"}),
    );
    shop.guide(TEXT);
    shop.world.columns(&raw, &[("other", "DATE")]);
    shop.world.put(
        &shop.orders,
        "viewProperties",
        json!({"viewLogic": "select * from raw\n"}),
    );
    shop.world.columns(
        &shop.orders,
        &[
            ("VENDOR_ID", "bigint"),
            ("ORDER_TOTAL", "bigint"),
            ("ID", "bigint"),
        ],
    );
    assert_eq!(reasons(&shop.world, "guide.md"), NONE);
}

#[test]
fn column_lineage_clears_only_a_column_that_neither_feeds_nor_is_named() {
    for (text, logic, is_stale) in [
        (TEXT, "", false),
        ("Split by VENDOR_ID.", "", true),
        (TEXT, "select 1 where vendor_id > 0", true),
    ] {
        let mut shop = Shop::new();
        shop.world.upstream_columns(
            &shop.revenue,
            &[&shop.orders],
            &[("order_total", "revenue")],
        );
        shop.world
            .put(&shop.revenue, "viewProperties", json!({"viewLogic": logic}));
        shop.guide(text);
        shop.orders_have("order_total", "region");
        assert_eq!(
            !reasons(&shop.world, "guide.md").is_empty(),
            is_stale,
            "{text} {logic}"
        );
    }
}

#[test]
fn lineage_that_followed_a_rename_or_lags_behind_it_hides_nothing() {
    let mut shop = Shop::new();
    shop.world.upstream_columns(
        &shop.revenue,
        &[&shop.orders],
        &[("order_total", "revenue")],
    );
    shop.guide("Revenue by day.");
    shop.orders_have("paid", "vendor_id");
    assert_eq!(reasons(&shop.world, "guide.md").len(), 1);
    shop.guide("Revenue by day.");
    shop.orders_have("paid_eur", "vendor_id");
    assert_eq!(
        reasons(&shop.world, "guide.md"),
        ["shop.orders: column `paid` renamed to `paid_eur`"]
    );
}

#[test]
fn jobs_pipelines_dashboards_and_models_see_what_they_read() {
    let mut shop = Shop::new();
    let (world, orders) = (&mut shop.world, &shop.orders.clone());
    let (flow, dashboard) = (
        "urn:li:dataFlow:(airflow,nightly,prod)",
        "urn:li:dashboard:(looker,1)",
    );
    let (job, chart, export) = (
        format!("urn:li:dataJob:({flow},export)"),
        "urn:li:chart:(looker,2)",
        world.table("export"),
    );
    world.put(flow, "dataFlowInfo", json!({"name": "nightly"}));
    world.put(
        &job,
        "dataJobInputOutput",
        json!({"inputDatasets": [orders], "outputDatasets": [export]}),
    );
    world.put(chart, "chartInfo", json!({"inputs": [{"string": orders}]}));
    world.put(dashboard, "dashboardInfo", json!({"charts": [chart]}));
    let model = world.model("churn", &[orders]);
    let all = [flow, &job, &export, dashboard, &model];
    docs(world, &[&["verify-doc"], &all[..]].concat(), 0);

    shop.orders_have("paid", "vendor_id");
    for urn in all {
        assert_eq!(
            reasons(&shop.world, urn),
            ["shop.orders: column `order_total` renamed to `paid`"],
            "{urn}"
        );
    }
    shop.orders_have("order_total", "vendor_id");
    shop.world.put(
        &job,
        "dataJobInputOutput",
        json!({"inputDatasets": [orders], "outputDatasets": [export, shop.revenue]}),
    );
    assert_eq!(
        reasons(&shop.world, flow),
        ["export: output `shop.daily_revenue` added"]
    );
    assert_eq!(reasons(&shop.world, &export), NONE);
}

#[test]
fn a_new_run_of_the_same_work_is_no_change() {
    let mut shop = Shop::new();
    let export = shop.world.table("export");
    let run = |shop: &mut Shop, id: &str| {
        let urn = format!("urn:li:dataProcessInstance:{id}");
        shop.world.put(
            &urn,
            "dataProcessInstanceInput",
            json!({"inputs": [shop.orders], "created": stamp()}),
        );
        shop.world.put(
            &urn,
            "dataProcessInstanceOutput",
            json!({"outputs": [export]}),
        );
    };
    run(&mut shop, "monday");
    docs(&shop.world, &["verify-doc", &export], 0);
    run(&mut shop, "tuesday");
    assert_eq!(reasons(&shop.world, &export), NONE);
    shop.orders_have("paid", "vendor_id");
    assert_eq!(reasons(&shop.world, &export).len(), 1);
}

#[test]
fn against_replaces_the_hop_and_is_remembered() {
    let mut shop = Shop::new();
    let rates = shop.world.table("rates");
    shop.world
        .sandbox
        .write("guide.md", bound_to(&shop.revenue, TEXT));
    docs(
        &shop.world,
        &["verify-doc", "guide.md", "--against", &rates],
        0,
    );
    assert_eq!(
        docs(&shop.world, &["verify-doc", "guide.md"], 0)["docs"][0]["verified_against"],
        json!([rates, shop.revenue])
    );
    shop.orders_have("paid", "vendor_id");
    assert_eq!(reasons(&shop.world, "guide.md"), NONE);
    shop.world.owners(&rates, &["urn:li:corpuser:ana"]);
    assert_eq!(
        reasons(&shop.world, "guide.md"),
        ["rates: owner `ana` added"]
    );
}
