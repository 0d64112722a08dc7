//! Verdicts on documents against the stand-in: DataHub's showcase data, faults, 1.7 and change events.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    docs::{Shop, TEXT, bound_to, docs, property, reasons},
    support::{
        assert_contains,
        background::{Background, eventually},
        services::Services,
        world::{World, stamp},
    },
};

const STALE_TAG: &str = "urn:li:tag:dataforge-stale-doc";

fn dataset(platform: &str, name: &str) -> String {
    format!("urn:li:dataset:(urn:li:dataPlatform:{platform},b2fd91.{name},PROD)")
}

fn table(platform: &str, name: &str) -> String {
    match platform {
        "s3" => dataset(platform, &format!("demo-data-bucket/order_entry/{name}")),
        _ => dataset(platform, &format!("order_entry_db.order_entry.{name}")),
    }
}

/// A pipeline and its only job.
fn spark(name: &str) -> [String; 2] {
    let flow = format!("urn:li:dataFlow:(spark,b2fd91.{name},b2fd91.default)");
    [format!("urn:li:dataJob:({flow},b2fd91.{name})"), flow]
}

fn column<'a>(schema: &'a mut Value, name: &str) -> &'a mut Value {
    schema["fields"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .find(|field| field["fieldPath"] == name)
        .unwrap()
}

#[test]
#[ignore = "needs the stand-in"]
fn each_kind_of_change_flags_the_right_showcase_docs_and_no_others() {
    let data =
        std::env::var("DATAFORGE_TEST_DATA").expect("DATAFORGE_TEST_DATA names the metadata files");
    let files =
        ["01-definitions", "02-data"].map(|name| format!("{data}/showcase-ecommerce/{name}.json"));
    let mut world = World::on_double(&["--load", &files[0], &files[1]]);
    let dump = |kind| {
        world
            .server()
            .control(Method::GET, &format!("dump/{kind}?aspects=status"), None)
    };
    let dumps = ["dataset", "dataJob", "dataFlow", "dashboard"].map(dump);
    let all: Vec<_> = dumps
        .iter()
        .flat_map(|dump| dump.as_object().unwrap().keys())
        .map(String::as_str)
        .collect();
    assert_eq!(all.len(), 116);
    docs(&world, &[&["verify-doc"], &all[..]].concat(), 0);

    let mut flags = |urn: &str,
                     aspect: &str,
                     change: &dyn Fn(&mut Value),
                     expected: &[&[String]]| {
        let before = world.catalog.aspect(urn, aspect);
        let mut after = before.clone();
        change(&mut after);
        world.put(urn, aspect, after);
        let report = docs(&world, &["check-catalog"], 1);
        assert_eq!(report["docs"].as_array().unwrap().len(), all.len());
        let filter = json!([{"and": [{"field": "structuredProperties.dataforge.doc.verdict", "values": ["stale"]}]}]);
        let search = "query($f: [AndFilterInput!]) { scrollAcrossEntities(input: {query: \"*\", count: 200, orFilters: $f}) \
                      { searchResults { entity { urn } } } }";
        let hits = world.server().graphql(search, json!({"f": filter}));
        let hits = hits["scrollAcrossEntities"]["searchResults"]
            .as_array()
            .unwrap()
            .iter();
        let stale: BTreeSet<_> = hits
            .map(|hit| hit["entity"]["urn"].as_str().unwrap().to_owned())
            .collect();
        assert_eq!(
            stale,
            expected.concat().into_iter().collect(),
            "{aspect} of {urn}"
        );
        let nothing =
            json!({"owners": [], "deprecated": false, "note": "", "actor": "urn:li:corpuser:ana"});
        world.put(urn, aspect, if before.is_null() { nothing } else { before });
    };
    let [postgres, s3, snowflake, dbt] =
        ["postgres", "s3", "snowflake", "dbt"].map(|platform| table(platform, "orders"));
    let (export, import) = (
        spark("export_table_orders_to_s3"),
        spark("import_table_orders_to_snowflake"),
    );
    let twins = [snowflake.clone(), dbt];
    let details = [
        dataset("snowflake", "order_entry_db.analytics.order_details"),
        dataset("dbt", "ORDER_ENTRY_DB.analytics.order_details"),
    ];
    let [view, explore] = [
        "order-entry-looker.view.order_details",
        "order-entry.explore.order_details",
    ]
    .map(|it| dataset("looker", it));
    let first_hop = [postgres.clone(), s3.clone()];

    let rename =
        |schema: &mut Value| column(schema, "order_total")["fieldPath"] = json!("revenue_amount");
    flags(&postgres, "schemaMetadata", &rename, &[&first_hop, &export]);
    let drop = |schema: &mut Value| {
        schema["fields"]
            .as_array_mut()
            .unwrap()
            .retain(|it| it["fieldPath"] != "order_mode")
    };
    flags(
        &s3,
        "schemaMetadata",
        &drop,
        &[&first_hop[1..], &export, &import, &twins],
    );
    let retype =
        |schema: &mut Value| column(schema, "order_total")["nativeDataType"] = json!("VARCHAR");
    flags(
        &snowflake,
        "schemaMetadata",
        &retype,
        &[&twins, &import, &details],
    );

    // No column of order_details comes from this one, and its query does not name it.
    let regions = ["snowflake", "dbt"].map(|platform| table(platform, "regions"));
    let unused =
        |schema: &mut Value| column(schema, "nls_language")["nativeDataType"] = json!("NUMBER");
    flags(
        &regions[0],
        "schemaMetadata",
        &unused,
        &[&regions, &spark("import_table_regions_to_snowflake")],
    );

    let owner = json!({"owners": [{"owner": "urn:li:corpuser:ana", "type": "TECHNICAL_OWNER"}]});
    flags(
        &postgres,
        "ownership",
        &|it| *it = owner.clone(),
        &[&first_hop, &export],
    );
    let deprecation = json!({"deprecated": true, "note": "", "actor": "urn:li:corpuser:ana"});
    let dashboard = "urn:li:dashboard:(looker,b2fd91.dashboards.53)".to_owned();
    flags(
        &explore,
        "deprecation",
        &|it| *it = deprecation.clone(),
        &[&[explore.clone(), dashboard]],
    );
    let looker = [view.clone(), explore];
    flags(
        &view,
        "viewProperties",
        &|it| it["viewLogic"] = json!("select 1"),
        &[&looker],
    );
    let edge = json!({"dataset": postgres, "type": "COPY", "auditStamp": stamp()});
    flags(
        &view,
        "upstreamLineage",
        &|it| it["upstreams"].as_array_mut().unwrap().push(edge.clone()),
        &[&looker],
    );
    flags(
        &export[0],
        "dataJobInputOutput",
        &|it| it["inputDatasetEdges"] = json!([]),
        &[&export, &first_hop[1..]],
    );

    docs(&world, &["check-catalog"], 0);
    let before = world.writes_sent();
    docs(&world, &["check-catalog"], 0);
    assert_eq!(world.writes_sent(), before);
}

#[test]
#[ignore = "needs the stand-in"]
fn the_timeline_dates_a_change_but_its_rename_is_not_believed() {
    let mut shop = Shop::on(World::on_double(&[]));
    let revenue = &shop.revenue.clone();
    shop.world.put(
        revenue,
        "datasetProperties",
        json!({"description": "Split by `vendor_id`."}),
    );
    docs(&shop.world, &["verify-doc", revenue], 0);
    let settings = shop.world.catalog.aspect(
        "urn:li:structuredProperty:dataforge.doc.verdict",
        "structuredPropertySettings",
    );
    assert_eq!(settings["showInSearchFilters"], true);
    shop.world.lose_state();
    shop.orders_have("order_total", "region");
    let change =
        docs(&shop.world, &["status", revenue, "--explain"], 1)["docs"][0]["changes"][0].take();
    assert_eq!(
        (&change["certain"], change["at"].is_string()),
        (&json!(false), true),
        "{change}"
    );
    let before = shop.world.writes_sent();
    docs(&shop.world, &["apply-edits", revenue, "--yes"], 1);
    assert_eq!(shop.world.writes_sent(), before);

    shop.world.inject(json!({"kind": 403, "route": "timeline"}));
    assert!(
        docs(&shop.world, &["status", revenue, "--explain"], 1)["docs"][0]["changes"][0]["at"]
            .is_null()
    );
    docs(
        &shop.world,
        &[
            "apply-edits",
            revenue,
            "--yes",
            "--rename",
            "vendor_id=region",
        ],
        0,
    );
    assert_eq!(
        shop.world
            .catalog
            .aspect(revenue, "editableDatasetProperties")["description"],
        "Split by `region`."
    );
}

#[test]
#[ignore = "needs the stand-in"]
fn on_1_7_the_state_keeps_the_record_and_a_tag_marks_the_doc() {
    let mut shop = Shop::on(World::on_double(&["--version", "1.7.0"]));
    let revenue = &shop.revenue.clone();
    docs(&shop.world, &["verify-doc", revenue], 0);
    shop.orders_have("paid", "vendor_id");
    docs(&shop.world, &["check-catalog"], 1);
    assert!(shop.world.catalog.tags(revenue).contains(STALE_TAG));
    docs(&shop.world, &["apply-edits", revenue, "--yes"], 0);
    assert!(shop.world.catalog.tags(revenue).is_empty());
    assert!(
        !json!(shop.world.writes_sent())
            .to_string()
            .contains("structuredPropert")
    );
}

#[test]
#[ignore = "needs the stand-in"]
fn a_lagging_index_or_a_failed_read_is_unknown() {
    let mut shop = Shop::on(World::on_double(&["--index-lag", "3600"]));
    let job = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,prod),sum)";
    let io =
        |outputs: &[&String]| json!({"inputDatasets": [shop.orders], "outputDatasets": outputs});
    let (writes_it, writes_nothing) = (io(&[&shop.revenue]), io(&[]));
    shop.world.put(job, "dataJobInputOutput", writes_it.clone());
    shop.world.calm();
    shop.guide(TEXT);
    shop.world.put(job, "dataJobInputOutput", writes_nothing);
    assert_eq!(
        reasons(&shop.world, "guide.md"),
        ["shop.daily_revenue: upstream `sum` removed"]
    );
    shop.world.calm();
    shop.world.put(job, "dataJobInputOutput", writes_it);
    assert_contains(
        docs(&shop.world, &["ci"], 2)["docs"][0]["reason"]
            .as_str()
            .unwrap(),
        "index lags",
    );
    shop.world.calm();
    docs(&shop.world, &["ci"], 0);
    for fault in [
        json!({"kind": 403, "route": "batchGet"}),
        json!({"kind": "partial", "field": "Dataset.relationships"}),
    ] {
        shop.world.inject(fault);
        assert_eq!(
            docs(&shop.world, &["ci"], 2)["docs"][0]["verdict"],
            "unknown"
        );
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn a_change_event_stamps_the_docs_and_tells_their_owners_once() {
    for watch in [
        &["docs", "watch"][..],
        &["watch", "--listen", "127.0.0.1:0"],
    ] {
        let mut shop = Shop::on(World::on_double(&[]));
        let (orders, revenue) = (&shop.orders.clone(), &shop.revenue.clone());
        let services = Services::start(&mut shop.world.sandbox);
        let team = "urn:li:corpGroup:finance";
        shop.world.put(
            team,
            "corpGroupInfo",
            json!({"slack": "#finance", "admins": [], "members": [], "groups": []}),
        );
        shop.world.owners(orders, &[team]);
        shop.world
            .sandbox
            .write("guide.md", bound_to(revenue, TEXT));
        docs(&shop.world, &["verify-doc", "guide.md", orders], 0);

        let running =
            Background::start(shop.world.command(&[watch, &["--interval", "1h"]].concat()));
        let counts = || shop.world.server().control(Method::GET, "counts", None);
        eventually("an offset", || {
            counts()["routes"]["GET /openapi/v1/events/poll"].as_u64() > Some(1)
        });
        docs(&shop.world, &["verify-doc", revenue], 0);
        shop.orders_have("paid", "vendor_id");
        eventually("the stamps", || {
            [orders, revenue]
                .iter()
                .all(|urn| property(&shop.world, urn, "verdict").unwrap() == "stale")
        });
        eventually("the message", || !services.seen().messages.is_empty());
        assert_eq!(running.stop(), Some(0));

        shop.world.lose_state();
        docs(&shop.world, &["check-catalog"], 1);
        let messages = services.seen().messages.clone();
        assert_eq!(
            (messages.len(), messages[0].0.trim_start_matches('#')),
            (1, "finance")
        );
        assert_contains(
            &messages[0].1[0].to_string(),
            "These 3 docs are now wrong because shop.orders changed",
        );
    }
}

#[test]
#[ignore = "needs the stand-in"]
fn many_descriptions_take_few_requests_and_a_refused_batch_costs_only_the_refused() {
    let mut world = World::on_double(&[]);
    let tables: Vec<_> = (0..150)
        .map(|number| world.table(&format!("table{number}")))
        .collect();
    let verify: Vec<_> = ["docs", "verify-doc"]
        .into_iter()
        .chain(tables.iter().map(String::as_str))
        .collect();
    let verified_now = |world: &World| {
        let latest = tables
            .iter()
            .filter_map(|table| property(world, table, "verifiedAt"))
            .max();
        tables
            .iter()
            .filter(|table| property(world, table, "verifiedAt") == latest)
            .count()
    };
    world.calm();
    world.run(&verify).exits(0);
    let requests = world.server().control(Method::GET, "counts", None)["total"]
        .as_u64()
        .unwrap();
    assert!(requests < 45, "{requests}");
    assert_eq!(verified_now(&world), 150);

    // Both batches are refused, and then the first write of one entity alone.
    world.wait(1);
    world.inject(json!({"kind": 403, "count": 3, "writes_only": true}));
    assert_contains(&world.run(&verify).exits(2).stderr, "denied");
    assert_eq!(verified_now(&world), 149);
    let trail = world
        .run(&["audit", "--limit", "1000", "--format", "json"])
        .json();
    assert_eq!(trail["entries"].as_array().unwrap().len(), 150 + 149);
}
