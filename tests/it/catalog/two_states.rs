//! A scan from a laptop or from CI meets the incidents of the process that really watches.

use reqwest::Method;
use serde_json::json;

use super::rows::{HEADER, SHIFTED, UNTIMED, USUAL, midnight, write};
use crate::support::{
    assert_contains,
    services::Services,
    world::{COLUMNS, World},
};

const STRICT: &str = "[[dataset]]\nmatch = '*orders*'\nfreshness = '2h'\n";

/// One table under one model, watched by a process that pages.
fn production(config: &str) -> (World, Services, String, String) {
    let mut world = World::on_server();
    let services = Services::start(&mut world.sandbox);
    world.sandbox.env("PAGERDUTY_ROUTING_KEY", "key");
    world.config(&format!("{config}[notify]\nslack_channel = '#ml'"));
    let orders = world.table("orders");
    let model = world.model("churn", &[&orders]);
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().code, 0);
    (world, services, orders, model)
}

#[test]
fn a_looser_config_leaves_the_incident_until_the_table_meets_the_rule_that_it_failed() {
    let (mut world, services, orders, model) = production(STRICT);
    world.wait(9);
    world.modified(&orders, 10);
    world.scan();
    let raised = world.only_incident();
    for config in [
        "",
        "[[dataset]]\nfreshness = 'static'",
        "[watch]\nmatch = '*churn*'",
    ] {
        let report = world.scan_in(&world.laptop(config), &[]);
        assert_eq!(report.status(&model), "unknown", "{config}");
        assert_contains(report.gap(&orders, "freshness"), "another config");
        assert_eq!(world.only_incident(), raised);
        assert!(world.is_tagged(&model));
        world.scan_writes_nothing();
    }
    world.modified(&orders, 5);
    assert_eq!(world.scan_in(&world.laptop(""), &[]).actions(), [0, 0, 0]);
    world.modified(&orders, 1);
    assert_eq!(world.scan_in(&world.laptop(""), &[]).actions(), [0, 0, 1]);
    world.scan_writes_nothing();
    let seen = services.seen();
    assert_eq!((seen.alerts.len(), seen.alerts[0].1), (1, false));
}

#[test]
fn the_watcher_may_change_its_own_rule_and_takes_its_incident_back_after_losing_its_state() {
    let (mut world, _services, orders, _) = production(STRICT);
    world.modified(&orders, 3);
    world.scan();
    world.lose_state();
    world.wait(2);
    world.modified(&orders, 5);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    world.config("[notify]\nslack_channel = '#ml'");
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn an_incident_that_a_laptop_raised_first_is_announced_once() {
    let (mut world, services, orders, model) = production("");
    world.modified(&orders, 100);
    let gate = ["--model", &model, "--fail-on", "unknown"];
    assert_eq!(world.scan_in(&world.laptop(""), &gate).actions(), [1, 0, 0]);
    world.scan();
    world.scan_writes_nothing();
    world.lose_state();
    world.scan_writes_nothing();
    let seen = services.seen();
    assert_eq!((seen.alerts.len(), seen.messages.len()), (1, 1));
}

#[test]
fn an_older_state_undoes_no_acceptance() {
    let (mut world, _services, orders, _) = production("");
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.columns(&orders, &COLUMNS[..2]);
    world.scan();
    world.run(&["accept", &orders]).exits(0);
    // The second change is accepted before any pass has raised it.
    world.columns(&orders, &COLUMNS[..1]);
    world.run(&["accept", &orders]).exits(0);
    let report = world.scan_in(&laptop, &[]);
    assert_eq!((report.code, report.actions()), (0, [0, 0, 0]));
    assert_eq!(world.scan_writes_nothing().code, 0);
    assert_eq!(world.open_incidents(), []);
}

#[test]
fn a_new_state_takes_no_fault_as_its_baseline() {
    let (mut world, _services, orders, model) = production(UNTIMED);
    world.wait(1);
    world.columns(&orders, &COLUMNS[1..]);
    write(&world, "orders.csv", SHIFTED);
    assert_eq!(world.scan().actions(), [2, 0, 0]);
    let before = world.incidents();
    for config in ["", UNTIMED] {
        let laptop = world.laptop(config);
        laptop.write(
            "orders.csv",
            HEADER.to_owned() + &SHIFTED.lines(midnight(&world, 0)),
        );
        for _ in 0..2 {
            assert_eq!(world.scan_in(&laptop, &[]).status(&model), "failing");
        }
        assert_eq!(world.incidents(), before);
    }
}

#[test]
fn a_scan_of_one_model_takes_no_other_off_the_incident() {
    let (mut world, _services, orders, model) = production("");
    let other = world.model("fraud", &[&orders]);
    world.modified(&orders, 100);
    world.scan();
    let laptop = world.laptop("[watch]\nmatch = '*churn*'");
    for _ in 0..2 {
        world.scan_in(&laptop, &[]);
    }
    let named = &world.only_incident().evidence()["affected_models"];
    assert_eq!(*named, json!([model, other]));
    assert!(world.is_tagged(&other));
}

#[test]
fn the_watcher_takes_over_an_incident_in_one_pass_with_its_own_view_of_the_symptoms() {
    let (mut world, _services, orders, _) = production("");
    let mart = world.table("mart");
    world.upstreams(&mart, &[&orders]);
    world.model("fraud", &[&mart]);
    world.modified(&orders, 30);
    world.modified(&mart, 23);
    world.scan_in(&world.laptop("[[dataset]]\nfreshness = '20h'"), &[]);
    assert_eq!(world.only_incident().evidence()["symptom_count"], 1);
    world.scan();
    assert_eq!(world.only_incident().evidence()["symptom_count"], 0);
    world.scan_writes_nothing();
}

#[test]
fn a_laptop_does_not_date_the_repair_of_the_watchers_incident() {
    let (mut world, _services, orders, _) = production("");
    let mart = world.table("mart");
    world.upstreams(&mart, &[&orders]);
    world.model("fraud", &[&mart]);
    world.modified(&orders, 25);
    world.modified(&mart, 23);
    world.scan();
    world.wait(2);
    world.modified(&orders, 0);
    world.modified(&mart, 25);
    assert_eq!(
        world
            .scan_in(&world.laptop("[[dataset]]\nfreshness = '24h'"), &[])
            .actions(),
        [0, 0, 0]
    );
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert!(world.only_incident().evidence()["repaired_at"].is_string());
}

#[test]
fn a_laptop_does_not_revive_a_schema_fault_that_a_person_resolved() {
    let (mut world, _services, orders, _) = production("");
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.wait(1);
    world.columns(&orders, &[COLUMNS[1], COLUMNS[2], ("note", "VARCHAR")]);
    let laptop = world.laptop(STRICT.replace("2h", "48h").as_str());
    world.scan_in(&laptop, &[]);
    world.columns(&orders, &COLUMNS[1..]);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [0, 0, 0]);
    world.scan_writes_nothing();
    world.columns(&orders, &COLUMNS[2..]);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_laptop_with_another_rule_gives_the_last_table_of_a_chain_its_turn() {
    let (mut world, _services, orders, _) = production(STRICT);
    let [staging, mart] = ["staging", "mart"].map(|name| world.table(name));
    world.upstreams(&staging, &[&orders]);
    world.upstreams(&mart, &[&staging]);
    world.model("fraud", &[&mart]);
    for table in [&orders, &staging, &mart] {
        world.modified(table, 30);
    }
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.modified(&orders, 0);
    world.modified(&staging, 0);
    let report = world.scan_in(&world.laptop(""), &[]);
    assert_eq!(report.actions(), [0, 0, 0]);
    assert_eq!(report.finding(&mart, "freshness")["caused_by"], orders);
}

#[test]
fn a_laptop_leaves_a_schema_change_to_the_watcher_for_a_day() {
    let (mut world, _services, orders, model) = production("");
    for columns in [&COLUMNS[1..], COLUMNS] {
        world.columns(&orders, columns);
        world.scan();
    }
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.wait(1);
    world.columns(&orders, &COLUMNS[..2]);
    let report = world.scan_in(&laptop, &[]);
    assert_eq!(
        (report.status(&model), report.actions()),
        ("failing", [0; 3])
    );
    assert_contains(
        report.finding(&orders, "schema")["held"].as_str().unwrap(),
        "left to the process that watches it until",
    );
    world.wait(24);
    world.modified(&orders, 0);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [1, 0, 0]);
}

#[test]
fn a_laptop_that_misses_a_link_raises_no_symptom_of_the_watchers_incident() {
    let (mut world, _services, orders, _) = production("");
    let mart = world.table("mart");
    world.model("fraud", &[&mart]);
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.upstreams(&mart, &[&orders]);
    world.modified(&orders, 30);
    world.modified(&mart, 30);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.upstreams(&mart, &[]);
    let report = world.scan_in(&laptop, &[]);
    assert_eq!(report.actions(), [0, 0, 0]);
    assert_contains(
        report.finding(&mart, "freshness")["held"].as_str().unwrap(),
        "lists it as a symptom",
    );
}

#[test]
fn a_laptop_does_not_raise_again_what_the_watcher_has_folded() {
    let (mut world, _services, orders, _) = production("");
    let mart = world.table("mart");
    world.model("fraud", &[&mart]);
    world.modified(&mart, 30);
    world.scan();
    world.upstreams(&mart, &[&orders]);
    world.modified(&orders, 30);
    assert_eq!(world.scan().actions(), [1, 0, 1]);
    world.resolve_by_hand(&world.open_incidents()[0], "FIXED");
    world.upstreams(&mart, &[]);
    assert_eq!(world.scan_in(&world.laptop(""), &[]).actions(), [0, 0, 0]);
}

#[test]
fn the_watcher_closes_a_repair_that_a_laptop_raised_before_the_index_lists_it() {
    let mut world = World::on_hub();
    let services = Services::start(&mut world.sandbox);
    world.config("[notify]\nslack_channel = '#ml'");
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.upstreams(&mart, &[&raw]);
    world.model("churn", &[&mart]);
    let flush = |world: &World| drop(world.server().control(Method::POST, "flush", None));
    flush(&world);
    world.scan();
    let laptop = world.laptop("");
    for table in [&raw, &mart] {
        world.columns(table, &COLUMNS[1..]);
    }
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    flush(&world);
    // The mart has no incident of its own, so the laptop records its broken schema.
    world.scan_in(&laptop, &[]);
    world.wait(1);
    for table in [&raw, &mart] {
        world.columns(table, COLUMNS);
    }
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    flush(&world);
    world.wait(1);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [1, 0, 0]);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    assert_eq!(services.seen().messages.len(), 1);
}

#[test]
fn a_laptop_that_last_saw_a_cause_before_its_fault_gives_a_symptom_its_whole_turn() {
    let (mut world, _services, orders, _) = production("");
    let mart = world.table("mart");
    world.upstreams(&mart, &[&orders]);
    world.model("fraud", &[&mart]);
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.wait(48);
    world.modified(&orders, 49);
    world.modified(&mart, 49);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.modified(&orders, 0);
    let report = world.scan_in(&laptop, &[]);
    assert_eq!(report.actions()[0], 0);
    assert_eq!(report.finding(&mart, "freshness")["caused_by"], orders);
}

#[test]
fn a_laptop_does_not_raise_the_repair_of_a_schema_that_it_recorded_on_a_watched_table() {
    let (mut world, _services, orders, _) = production("");
    for hours in [30, 0] {
        world.modified(&orders, hours);
        world.scan();
    }
    let laptop = world.laptop("");
    for columns in [&COLUMNS[1..], COLUMNS] {
        world.columns(&orders, columns);
        assert_eq!(world.scan_in(&laptop, &[]).actions(), [0, 0, 0]);
    }
    world.scan_writes_nothing();

    // By now the watcher may be gone.
    world.wait(7 * 24);
    world.modified(&orders, 0);
    world.columns(&orders, &COLUMNS[2..]);
    assert_eq!(world.scan_in(&laptop, &[]).actions(), [1, 0, 0]);
}

#[test]
fn a_looser_laptop_does_not_resolve_an_incident_that_the_index_has_yet_to_list() {
    let mut world = World::on_hub();
    let _services = Services::start(&mut world.sandbox);
    world.config(&format!("{STRICT}[notify]\nslack_channel = '#ml'"));
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.server().control(Method::POST, "flush", None);
    let laptop = world.laptop("");
    world.scan_in(&laptop, &[]);
    world.modified(&orders, 5);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.columns(&orders, &COLUMNS[1..]);
    let report = world.scan_in(&laptop, &[]);
    assert_eq!(report.actions(), [0, 0, 0]);
    assert_contains(report.gap(&orders, "freshness"), "another process");
}
