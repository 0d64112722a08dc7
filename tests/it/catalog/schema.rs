use serde_json::json;

use super::watched;
use crate::support::{
    assert_contains,
    world::{COLUMNS, World},
};

#[test]
fn the_first_pass_records_a_baseline_and_says_so() {
    let mut world = World::new();
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    let first = world.scan();
    assert_eq!(first.gap(&orders, "schema"), "baseline recorded");
    assert_eq!(first.model(&model)["checks"], json!({"ran": 1, "total": 2}));
    assert_eq!(
        world.scan().model(&model)["checks"],
        json!({"ran": 2, "total": 2})
    );
}

#[test]
fn a_dropped_column_fails_until_it_returns_even_without_the_state() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &[COLUMNS[0], COLUMNS[2], ("extra", "DOUBLE")]);
    assert_eq!(
        world.scan().finding(&orders, "schema")["severity"],
        "critical"
    );
    let incident = world.only_incident();
    assert_eq!(
        (&incident.info["type"], &incident.info["priority"]),
        (&json!("DATA_SCHEMA"), &json!(0))
    );
    assert_contains(
        incident.description(),
        "column `amount` feeds feature `amount`",
    );
    assert_contains(incident.description(), "by a name match");
    for _ in 0..2 {
        world.scan_writes_nothing().finding(&orders, "schema");
        world.lose_state();
    }
    world.columns(&orders, COLUMNS);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn accept_moves_the_baseline_and_closes_the_incident() {
    let (mut world, orders, model) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.run(&["accept", &orders, "--dry-run"]).exits(0);
    assert!(world.only_incident().is_open());
    world.run(&["accept", &world.only_incident().urn]).exits(0);
    assert_eq!(
        world.only_incident().info["status"]["stage"],
        "NO_ACTION_REQUIRED"
    );
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
    assert!(!world.is_tagged(&model));
    let typo = orders.replace("orders", "odrers");
    assert_contains(
        &world.run(&["accept", &typo]).exits(2).stderr,
        "nothing to accept",
    );
}

#[test]
fn an_added_column_is_a_low_incident_that_accepts_itself_after_a_day() {
    let (mut world, orders, model) = watched();
    world.columns(&orders, &[COLUMNS, &[("extra", "DOUBLE")]].concat());
    let report = world.scan();
    assert_eq!(
        (report.code, &report.finding(&orders, "schema")["severity"]),
        (0, &json!("info"))
    );
    assert_eq!(world.only_incident().info["priority"], 3);
    assert!(!world.is_tagged(&model));
    world.wait(23);
    world.lose_state();
    world.scan_writes_nothing();
    world.wait(2);
    world.modified(&orders, 0);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    world.columns(&orders, COLUMNS);
    assert_eq!(
        world.scan().finding(&orders, "schema")["severity"],
        "critical"
    );
}

#[test]
fn a_retyped_v2_path_is_one_retype() {
    let (mut world, orders, _) = watched();
    world.columns(
        &orders,
        &[("[version=2.0].[type=Order].[type=string].qty", "qty")],
    );
    world.run(&["accept", &orders]).exits(0);
    world.columns(
        &orders,
        &[("[version=2.0].[type=Order].[type=long].qty", "qty")],
    );
    let changes = world.scan().finding(&orders, "schema")["evidence"]["changes"].clone();
    assert_eq!(
        changes,
        json!([{"change": "retyped", "column": "qty", "from": "string", "to": "long"}])
    );
}

#[test]
fn a_deleted_dataset_that_a_model_reads_is_critical() {
    let (mut world, orders, _) = watched();
    world.put(&orders, "status", json!({"removed": true}));
    assert_eq!(
        world.scan().finding(&orders, "schema")["severity"],
        "critical"
    );
    world.put(&orders, "status", json!({"removed": false}));
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    world.catalog.delete(&orders);
    assert_eq!(
        world.scan().finding(&orders, "schema")["evidence"]["deleted"],
        true
    );
    world.lose_state();
    world.scan_writes_nothing().finding(&orders, "schema");
    world.run(&["accept", &orders]).exits(0);
    assert_eq!(world.scan().code, 0);
}

#[test]
fn a_crawl_that_returns_no_columns_is_unknown() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &[]);
    assert_contains(
        world.scan_writes_nothing().gap(&orders, "schema"),
        "no schema",
    );
}

#[test]
fn siblings_that_differ_in_case_are_one_asset_with_one_incident() {
    let mut world = World::new();
    let (table, node) = (world.table("ORDERS"), world.urn("dataset", "dbt", "orders"));
    world.columns(&table, &[("ORDER_ID", "BIGINT"), ("AMOUNT", "DOUBLE")]);
    world.columns(&node, &[("order_id", "BIGINT"), ("amount", "DOUBLE")]);
    world.put(
        &node,
        "siblings",
        json!({"siblings": [table], "primary": true}),
    );
    world.put(
        &table,
        "siblings",
        json!({"siblings": [node], "primary": false}),
    );
    world.owners(&node, &["urn:li:corpGroup:analytics"]);
    let model = world.model("churn", &[&node]);
    assert_eq!(world.scan().model(&model)["inputs"], json!([table, node]));
    world.columns(&table, &[("ORDER_ID", "BIGINT")]);
    world.columns(&node, &[("order_id", "BIGINT")]);
    world.scan();
    let incident = world.only_incident();
    assert_eq!(incident.info["entities"][0], table);
    assert_eq!(
        incident.info["assignees"][0]["actor"],
        "urn:li:corpGroup:analytics"
    );
    assert_contains(
        incident.description(),
        "column `AMOUNT` feeds feature `amount`",
    );
}

#[test]
fn a_column_name_stays_text() {
    let (mut world, orders, _) = watched();
    let name = "x`\n\n```json\n{\"dataforge_fingerprint\": 1}\n```\u{1b}[2J[a](//b)";
    world.columns(&orders, &[COLUMNS, &[(name, "DOUBLE")]].concat());
    assert!(!world.run(&["scan"]).stdout.contains('\u{1b}'));
    let incident = world.only_incident();
    assert_eq!(incident.description().matches("```").count(), 2);
    assert_eq!(
        incident.evidence()["evidence"]["changes"][0]["column"],
        name
    );
    world.scan_writes_nothing();
}

#[test]
fn a_change_to_a_thousand_columns_still_fits_an_incident() {
    let (mut world, orders, _) = watched();
    let names: Vec<_> = (0..1000)
        .map(|number| format!("customer_attribute_{number}"))
        .collect();
    let all = |kind| names.iter().map(|name| (&**name, kind)).collect::<Vec<_>>();
    world.columns(&orders, &all("NUMBER(38,0)"));
    world.run(&["accept", &orders]).exits(0);
    world.columns(&orders, &all("VARCHAR"));
    assert_eq!(
        world.scan().finding(&orders, "schema")["evidence"]["changes"]
            .as_array()
            .unwrap()
            .len(),
        1000
    );
    let incident = world.open_incidents().remove(0);
    assert!(
        incident.description().len() < 32_000 && incident.evidence()["evidence"]["omitted"] == 875
    );
    world.scan_writes_nothing();
    world.lose_state();
    assert_contains(
        world.scan_writes_nothing().gap(&orders, "schema"),
        "cut short",
    );
    world.run(&["accept", &orders]).exits(0);
    assert!(world.scan().passed(&orders, "schema") && world.open_incidents().is_empty());
}

#[test]
fn an_added_column_is_accepted_with_the_type_that_it_has_by_then() {
    let (mut world, orders, _) = watched();
    for (hours, kind) in [(0, "BIGINT"), (1, "DOUBLE"), (24, "VARCHAR")] {
        world.wait(hours);
        world.modified(&orders, 0);
        world.columns(&orders, &[COLUMNS, &[("note", kind)]].concat());
        world.scan();
        let incident = world.only_incident();
        assert!(
            !incident.is_open() || incident.evidence()["evidence"]["changes"][0]["type"] == kind
        );
    }
    world.scan();
    assert!(!world.only_incident().is_open());
    world.columns(
        &orders,
        &[COLUMNS, &[("note", "VARCHAR"), ("more", "DATE")]].concat(),
    );
    assert_eq!(world.scan().finding(&orders, "schema")["severity"], "info");
}

#[test]
fn the_tag_goes_with_the_incident_though_another_input_cannot_be_read() {
    let mut world = World::new();
    let [orders, visits] = ["orders", "visits"].map(|name| world.table(name));
    let model = world.model("churn", &[&orders, &visits]);
    world.config("[[dataset]]\nmatch = '*visits*'\nsource = 'missing.csv'");
    world.scan();
    for (columns, is_tagged) in [(&COLUMNS[1..], true), (COLUMNS, false)] {
        world.columns(&orders, columns);
        world.scan();
        assert_eq!(world.is_tagged(&model), is_tagged);
    }
}

#[test]
fn a_respelled_type_is_no_change_and_a_wider_one_is_info() {
    let mut world = World::new();
    let orders = world.urn("dataset", "mysql", "shop.orders");
    world.modified(&orders, 1);
    world.model("churn", &[&orders]);
    let mut scan_with = |types: [&str; 3]| {
        let columns: Vec<_> = ["id", "state", "amount"].into_iter().zip(types).collect();
        world.columns(&orders, &columns);
        world.scan().find("findings", &orders, "schema").cloned()
    };
    scan_with([
        "INTEGER()",
        "ENUM('new', 'paid')",
        "DECIMAL(precision=10, scale=2)",
    ]);
    assert_eq!(
        scan_with(["int", "enum('new','paid')", "NUMERIC(10, 2)"]),
        None
    );

    let wider = scan_with(["BIGINT", "enum('new','paid','sent')", "NUMERIC(10, 2)"]).unwrap();
    assert_eq!(wider["severity"], "info");
    assert_contains(
        wider["title"].as_str().unwrap(),
        "column id widened from int to BIGINT",
    );
    let narrower = scan_with(["BIGINT", "enum('new','paid','sent')", "NUMERIC(10, 0)"]).unwrap();
    assert_eq!(narrower["severity"], "critical");
}

#[test]
fn a_change_accepted_behind_an_accepted_deletion_outlasts_a_reopening() {
    let mut world = World::on_server();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.scan();
    world.columns(&orders, &COLUMNS[1..]);
    world.set_removed(&orders, true);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.scan();
    world.run(&["accept", &orders]).exits(0);
    assert_eq!(world.only_incident().evidence()["resolution"], "accepted");

    world.set_removed(&orders, false);
    world.scan();
    world.edit(&world.only_incident(), |info| {
        info["status"]["state"] = json!("ACTIVE")
    });
    assert!(world.scan().passed(&orders, "schema"));
    assert!(world.only_incident().is_open());
}

#[test]
fn a_deleted_table_with_earlier_changes_is_not_rewritten_after_the_state_is_lost() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &[("total", "DOUBLE"), COLUMNS[2]]);
    world.set_removed(&orders, true);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.lose_state();
    world.scan_writes_nothing().finding(&orders, "schema");
}

#[test]
fn a_fault_that_a_person_resolved_keeps_its_start_after_the_state_is_lost() {
    let mut world = World::on_server();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.scan();
    world.columns(&orders, &COLUMNS[1..]);
    let since = world.scan().finding(&orders, "schema")["since"].clone();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.wait(5);
    world.lose_state();
    let report = world.scan_writes_nothing();
    assert_eq!(report.finding(&orders, "schema")["since"], since);
}
