//! Green means looked: a model is not ok while something that was asked for goes unread.

use dataforge::app::read_model;
use serde_json::json;

use super::{
    rows::{HEADER, USUAL, write},
    watched,
};
use crate::support::{assert_contains, block_on, world::World};

#[test]
fn a_rule_that_cannot_be_followed_makes_the_model_unknown() {
    let (world, orders, model) = watched();
    write(&world, "orders.csv", USUAL);
    world.sandbox.write("header.csv", HEADER);
    world.sandbox.write("nothing/_SUCCESS", "");
    let input = |urn: String| format!("[[model]]\ninputs = ['{urn}']");
    let rules = [
        input(orders.replace("orders", "public.orders")),
        input(orders.replace("PROD", "DEV")),
        input(orders.replace("snowflake", "bigquery")),
        "[[model]]\nsource = 'no_such_log/'".to_owned(),
        "[[dataset]]\nsource = 'order.csv'".to_owned(),
        "[[dataset]]\nsource = 'header.csv'".to_owned(),
        "[[dataset]]\nsource = 'nothing/'".to_owned(),
        "[[dataset]]\nsource = 'orders.csv'\ntime_column = 'created'".to_owned(),
        "[[dataset]]\nsource = 'orders.csv'\nreference = 'train.csv'".to_owned(),
        "[[dataset]]\nsource = { command = ['false'] }".to_owned(),
        "[[dataset]]\nsource = 'orders.csv'\nignore_columns = ['at', 'amount', 'weight', 'country']".to_owned(),
        "[[dataset]]\nfreshness = 'static'".to_owned(),
    ];
    for rule in rules {
        world.config(&rule);
        world.scan();
        assert_eq!(world.scan().status(&model), "unknown", "{rule}");
        world.lose_state();
    }
}

#[test]
fn an_sla_on_a_table_that_has_no_times_makes_the_model_unknown() {
    let (mut world, orders, _) = watched();
    let untimed = world.urn("dataset", "postgres", "users");
    world.columns(&untimed, &[("id", "BIGINT")]);
    let model = world.model("fraud", &[&orders, &untimed]);
    world.scan();
    assert_eq!(world.scan().status(&model), "ok");
    world.config("[[dataset]]\nmatch = '*users*'\nfreshness = '6h'");
    assert_eq!(world.scan().status(&model), "unknown");
}

#[test]
fn a_scan_that_matches_no_model_prints_its_report_and_exits_2() {
    let (mut world, _, model) = watched();
    for selector in ["--match", "--tag", "--platform", "--domain"] {
        let report = world.scan_with(&[selector, "nothing", "--fail-on", "never"]);
        assert_eq!((report.code, &report.json["models"]), (2, &json!([])));
    }
    world.config("[watch]\nmatch = '*chrun*'");
    assert_eq!(world.scan().code, 2);
    world.config("");
    world.set_removed(&model, true);
    assert_eq!(world.scan_with(&["--model", &model]).code, 2);
}

#[test]
fn a_model_is_not_ok_while_its_profiles_wait_for_a_later_pass() {
    let mut world = World::on_files();
    let mut last = String::new();
    for number in 0..201 {
        let table = world.table(&format!("t{number:03}"));
        last = world.model(&format!("m{number:03}"), &[&table]);
        for day in 0..9 {
            let nulls = if (number, day) == (200, 0) { 1000 } else { 0 };
            let fields = json!([{"fieldPath": "amount", "nullCount": nulls}]);
            let profile = json!({"timestampMillis": world.ago(1 + 24 * day), "rowCount": 1000, "fieldProfiles": fields});
            world
                .catalog
                .ingest(&table, "datasetProfile", profile, json!({}));
        }
    }
    assert_ne!(world.scan().status(&last), "ok");
    assert_eq!(world.scan().status(&last), "failing");
}

#[test]
fn a_stall_is_found_behind_any_number_of_upkeep_operations() {
    for upkeep in [
        json!({"operationType": "CUSTOM", "customOperationType": "OPTIMIZE"}),
        json!({"operationType": "CUSTOM", "customOperationType": "VACUUM END"}),
        json!({"operationType": "CUSTOM", "customOperationType": "SELECT"}),
        json!({"operationType": "CUSTOM", "customOperationType": "SET TBLPROPERTIES"}),
        json!({"operationType": "INSERT", "numAffectedRows": 0}),
        json!({"operationType": "ALTER"}),
    ] {
        let mut world = World::new();
        let events = world.urn("dataset", "delta-lake", "events");
        world.columns(&events, &[("id", "BIGINT")]);
        world.model("churn", &[&events]);
        world.operation(&events, "INSERT", 72, 72);
        for hours_ago in 0..45 {
            let mut operation = upkeep.clone();
            operation["timestampMillis"] = json!(world.ago(hours_ago));
            operation["lastUpdatedTimestamp"] = json!(world.ago(hours_ago));
            world
                .catalog
                .ingest(&events, "operation", operation, json!({}));
        }
        let report = world.scan();
        assert_eq!(
            report.finding(&events, "freshness")["severity"],
            "critical",
            "{upkeep}"
        );
    }
}

#[test]
fn coverage_counts_every_dataset() {
    let mut world = World::on_files();
    let tables = ["orders", "users", "items"].map(|name| world.table(name));
    world.model("churn", &tables.each_ref().map(String::as_str));
    world.config("[[dataset]]\nmatch = '*orders*'\nsource = 'orders.csv'");
    write(&world, "orders.csv", USUAL);
    world.scan();
    world.scan();
    let overview = block_on(async {
        let app = world.app().await;
        read_model::overview(&app).await.unwrap()
    });
    assert_contains(
        &json!(overview.coverage.checks).to_string(),
        &json!({"check": "distribution", "ran": 1, "total": 3}).to_string(),
    );
}
