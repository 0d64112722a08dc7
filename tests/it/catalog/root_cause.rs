use serde_json::json;

use super::rows::{Load, UNTIMED, USUAL, next_day, timed};
use crate::support::{
    assert_contains,
    world::{COLUMNS, World},
};

/// A source under two marts, each under a model, scanned once while healthy.
fn pipeline() -> (World, String, [String; 2]) {
    let mut world = World::new();
    let source = world.table("source");
    let marts = ["mart_a", "mart_b"].map(|name| {
        let mart = world.table(name);
        world.upstreams(&mart, &[&source]);
        world.model(&format!("{name}_model"), &[&mart]);
        mart
    });
    world.scan();
    (world, source, marts)
}

fn stall(world: &mut World, source: &str, marts: &[String]) {
    world.modified(source, 40);
    marts.iter().for_each(|mart| world.modified(mart, 39));
}

#[test]
fn a_stalled_source_is_one_incident_and_hides_no_dropped_column() {
    let (mut world, source, marts) = pipeline();
    stall(&mut world, &source, &marts);
    let report = world.scan();
    let incident = world.only_incident();
    assert_eq!(incident.info["entities"][0], source);
    assert_eq!(
        (
            &incident.evidence()["affected_model_count"],
            &incident.evidence()["symptom_count"]
        ),
        (&json!(2), &json!(2))
    );
    assert_eq!(
        incident.evidence()["links"][0]["through"],
        json!([marts[0]])
    );
    assert_eq!(report.finding(&marts[1], "freshness")["caused_by"], source);

    world.columns(&marts[0], &COLUMNS[1..]);
    assert_eq!(
        world.scan().finding(&marts[0], "schema")["caused_by"],
        json!(null)
    );
    assert_eq!(world.open_incidents().len(), 2);
}

#[test]
fn only_a_symptom_that_misses_its_turn_gets_its_own_incident() {
    let (mut world, source, marts) = pipeline();
    stall(&mut world, &source, &marts);
    world.scan();
    world.modified(&source, 0);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_contains(world.only_incident().description(), "caught up");
    world.wait(6);
    world.modified(&marts[0], 0);
    world.modified(&marts[1], 45);
    assert_eq!(world.scan().actions()[0], 0);
    world.wait(20);
    world.modified(&source, 0);
    world.modified(&marts[1], 65);
    assert_eq!(world.scan().actions(), [1, 0, 1]);
    assert_eq!(world.open_incidents()[0].info["entities"][0], marts[1]);
}

#[test]
fn a_scheduled_symptom_has_until_its_next_run_to_catch_up() {
    let (mut world, source, marts) = pipeline();
    world.config("[[dataset]]\nmatch = '*mart*'\nfreshness = { cron = '0 21 * * *' }");
    stall(&mut world, &source, &marts);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.modified(&source, 0);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    world.wait(11);
    world.modified(&marts[0], 2);
    world.modified(&marts[1], 50);
    assert_eq!(world.scan().actions(), [1, 0, 1]);
}

#[test]
fn a_mart_that_stopped_long_before_its_source_is_its_own_fault() {
    let (mut world, source, marts) = pipeline();
    world.modified(&source, 30);
    world.modified(&marts[0], 200);
    assert_eq!(world.scan().actions(), [2, 0, 0]);
}

#[test]
fn a_column_dropped_all_the_way_down_is_one_incident() {
    let (mut world, source, marts) = pipeline();
    for dataset in [&source, &marts[0]] {
        world.columns(dataset, &COLUMNS[..2]);
    }
    assert_eq!(
        world.scan().finding(&marts[0], "schema")["caused_by"],
        source
    );
    assert_eq!(world.only_incident().info["entities"][0], source);
}

#[test]
fn stale_datasets_in_a_cycle_still_get_one_incident() {
    let (mut world, source, marts) = pipeline();
    world.upstreams(&source, &[&marts[0]]);
    stall(&mut world, &source, &marts);
    world.scan();
    assert_eq!(world.only_incident().info["entities"][0], source);
}

#[test]
fn column_lineage_tells_a_column_that_no_model_reads_from_one_that_a_model_does() {
    let mut world = World::new();
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.columns(
        &raw,
        &[("total", "DOUBLE"), ("note", "VARCHAR"), ("id", "BIGINT")],
    );
    world.upstream_columns(&mart, &[&raw], &[("total", "amount"), ("id", "id")]);
    world.model("churn", &[&mart]);
    world.scan();
    world.columns(&raw, &[("total", "DOUBLE"), ("id", "BIGINT")]);
    assert_eq!(world.scan().finding(&raw, "schema")["severity"], "warn");
    assert_contains(
        world.only_incident().description(),
        "reads none of these columns",
    );
    world.columns(&raw, &[("id", "BIGINT")]);
    let report = world.scan();
    assert_eq!(
        report.finding(&raw, "schema")["links"][0]["known_by"],
        "column_lineage"
    );
    assert_eq!(world.only_incident().info["priority"], 0);
}

#[test]
fn a_platform_that_goes_silent_is_one_incident_about_its_ingestion() {
    let mut world = World::new();
    let tables = ["a", "b", "c", "d"].map(|name| world.table(name));
    let model = world.model("churn", &tables.each_ref().map(String::as_str));
    world.scan();
    // The crawl reaches the last table an hour after the others, so it falls silent later too.
    world.wait(1);
    world.modified(&tables[3], 1);
    world.wait(30);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.wait(1);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    let incident = world.only_incident();
    assert_eq!(incident.info["type"], "OPERATIONAL");
    assert_eq!(
        incident.info["entities"].as_array().unwrap()[..4],
        tables.each_ref().map(|it| json!(it))[..]
    );
    assert!(world.is_tagged(&model));
    world.lose_state();
    world.scan_writes_nothing();
    tables.iter().for_each(|table| world.modified(table, 0));
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_cause_that_cannot_be_checked_still_explains_its_symptoms() {
    let (mut world, source, marts) = pipeline();
    stall(&mut world, &source, &marts);
    world.scan();
    world.put(&source, "datasetProperties", json!({}));
    assert_eq!(
        world.scan_writes_nothing().finding(&marts[0], "freshness")["caused_by"],
        source
    );
}

#[test]
fn the_incident_ends_when_the_last_symptom_has_caught_up() {
    let (mut world, source, marts) = pipeline();
    stall(&mut world, &source, &marts);
    world.scan();
    world.modified(&source, 0);
    for mart in &marts {
        assert_eq!(
            (world.scan().actions()[0], world.open_incidents().len()),
            (0, 1)
        );
        world.wait(1);
        world.modified(mart, 0);
    }
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    assert!(!world.only_incident().is_open());
}

#[test]
fn one_overdue_table_or_a_narrowed_pass_does_not_make_a_silent_platform() {
    let mut world = World::new();
    let tables = ["strict", "b", "c"].map(|name| world.table(name));
    let model = world.model("churn", &tables.each_ref().map(String::as_str));
    world.config("[[dataset]]\nmatch = '*strict*'\nfreshness = '2h'");
    world.wait(3);
    world.scan();
    assert_eq!(world.only_incident().info["type"], "FRESHNESS");
    world.wait(30);
    let alive = world.table("alive");
    world.model("other", &[&alive]);
    assert_eq!(world.scan_with(&["--model", &model]).actions(), [2, 1, 0]);
    world.scan_writes_nothing();
}

#[test]
fn a_symptom_that_was_raised_first_is_folded_into_its_cause() {
    let (mut world, source, [mart, _]) = pipeline();
    world.columns(&mart, &COLUMNS[1..]);
    world.scan();
    let first = world.only_incident().urn;
    world.columns(&source, &COLUMNS[1..]);
    assert_eq!(world.scan().actions(), [1, 0, 1]);
    let symptom = world
        .incidents()
        .into_iter()
        .find(|incident| incident.urn == first)
        .unwrap();
    assert_eq!(
        symptom.evidence()["caused_by"],
        json!({"entity": source, "check": "schema"})
    );
    assert_contains(
        symptom.info["status"]["message"].as_str().unwrap(),
        &format!("a symptom of {}", world.open_incidents()[0].urn),
    );
    world.scan_writes_nothing();
    world.lose_state();
    assert_eq!(world.scan().actions()[0], 0);
}

#[test]
fn symptoms_with_a_tighter_sla_are_folded_once_their_source_is_late_too() {
    let (mut world, source, marts) = pipeline();
    world.config("[[dataset]]\nmatch = '*mart*'\nfreshness = '2h'\n[[dataset]]\nfreshness = '4h'");
    for (hours, actions) in [(3, [2, 0, 0]), (5, [1, 0, 2])] {
        world.wait(2);
        marts
            .iter()
            .chain([&source])
            .for_each(|table| world.modified(table, hours));
        assert_eq!(world.scan().actions(), actions);
    }
    assert_eq!(world.open_incidents()[0].info["entities"][0], source);
}

#[test]
fn lineage_that_vanishes_for_a_pass_changes_nothing() {
    let (mut world, source, marts) = pipeline();
    let model = world.urn("mlModel", "mlflow", "mart_a_model");
    stall(&mut world, &source, &marts);
    world.columns(&source, &COLUMNS[1..]);
    assert_eq!(world.scan().actions(), [2, 0, 0]);
    marts.iter().for_each(|mart| world.upstreams(mart, &[]));
    assert_eq!(world.scan_writes_nothing().status(&model), "failing");
    assert_eq!(world.scan_with(&["--model", &model]).actions(), [0, 0, 0]);
    marts
        .iter()
        .for_each(|mart| world.upstreams(mart, &[&source]));
    world.feature("mart_a_model", "amount", &[]);
    assert_eq!(world.scan_writes_nothing().status(&model), "failing");
    assert!(world.is_tagged(&model));
    world.feature("mart_a_model", "amount", &[&marts[0]]);
    world.scan_writes_nothing();
}

#[test]
fn a_stall_explains_the_nulls_that_a_join_with_it_leaves() {
    let (mut world, orders) = timed(21, |_| USUAL);
    let weather = world.table("weather");
    world.upstreams(&orders, &[&weather]);
    world.scan();
    assert!(world.scan().passed(&orders, "distribution"));
    next_day(
        &mut world,
        &orders,
        Load {
            amount: None,
            ..USUAL
        },
    );
    world.modified(&weather, 25);
    assert_eq!(
        world.scan().finding(&orders, "distribution")["caused_by"],
        weather
    );
    assert_eq!(world.only_incident().info["type"], "FRESHNESS");
}

#[test]
fn a_column_that_no_model_reads_is_a_warning_in_the_rows_too() {
    let mut world = World::new();
    let [orders, mart] = ["orders", "mart"].map(|name| world.table(name));
    world.columns(&mart, &COLUMNS[..2]);
    world.upstream_columns(&mart, &[&orders], &[("amount", "amount"), ("id", "id")]);
    world.model("churn", &[&mart]);
    world.config(UNTIMED);
    let rows =
        |extra: &str| String::from_iter((0..100).map(|id| format!("{id},{}{extra}\n", id % 7)));
    world.sandbox.write(
        "orders.csv",
        format!("id,amount,country\n{}", rows(",Chile")),
    );
    world.scan();
    world.columns(&orders, &COLUMNS[..2]);
    world
        .sandbox
        .write("orders.csv", format!("id,amount\n{}", rows("")));
    let report = world.scan();
    for check in ["schema", "distribution"] {
        assert_eq!(report.finding(&orders, check)["severity"], "warn");
    }
    assert_eq!(world.only_incident().evidence()["severity"], "warn");
}

#[test]
fn lineage_that_flickers_keeps_no_stall_under_a_column_that_was_only_added() {
    let mut world = World::new();
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.upstreams(&mart, &[&raw]);
    world.model("churn", &[&mart]);
    world.scan();
    world.wait(25);
    world.modified(&raw, 0);
    world.modified(&mart, 26);
    world.columns(&raw, &COLUMNS[1..]);
    assert_eq!(world.scan().finding(&mart, "freshness")["caused_by"], raw);

    world.wait(1);
    world.columns(&raw, &[COLUMNS, &[("note", "VARCHAR")]].concat());
    world.upstreams(&mart, &[]);
    let report = world.scan();
    assert_eq!(report.finding(&raw, "schema")["severity"], "info");
    assert!(report.finding(&mart, "freshness")["caused_by"].is_null());
}

#[test]
fn the_old_fault_of_a_reopened_incident_explains_no_stall() {
    let mut world = World::on_server();
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.upstreams(&mart, &[&raw]);
    world.model("churn", &[&mart]);
    world.scan();
    world.columns(&raw, &COLUMNS[1..]);
    world.run(&["accept", &raw]).exits(0);
    let accepted = world.only_incident();
    world.wait(25);
    world.modified(&raw, 0);
    world.modified(&mart, 26);
    assert_eq!(world.scan().actions(), [1, 0, 0]);

    world.edit(&accepted, |info| info["status"]["state"] = json!("ACTIVE"));
    world.lose_state();
    for _ in 0..2 {
        let report = world.scan_writes_nothing();
        assert!(report.finding(&mart, "freshness")["caused_by"].is_null());
    }
}

#[test]
fn a_repaired_cause_that_cannot_be_checked_holds_a_symptom_only_for_its_turn() {
    let mut world = World::new();
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.upstreams(&mart, &[&raw]);
    world.model("churn", &[&mart]);
    world.scan();
    world.wait(48);
    world.modified(&raw, 49);
    world.modified(&mart, 49);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.modified(&raw, 0);
    world.scan();

    world.set_removed(&raw, true);
    world.wait(1);
    world.modified(&mart, 50);
    assert_eq!(world.scan().finding(&mart, "freshness")["caused_by"], raw);
    world.wait(24);
    world.modified(&mart, 74);
    let report = world.scan();
    assert!(report.finding(&mart, "freshness")["caused_by"].is_null());
    assert_eq!(report.actions()[0], 1);
}

#[test]
fn a_new_state_takes_a_model_off_an_incident_above_a_deleted_table_in_one_pass() {
    let (mut world, source, marts) = pipeline();
    world.columns(&source, &COLUMNS[1..]);
    world.scan();
    let incident = world.only_incident().urn;
    world.set_removed(&marts[0], true);
    world.lose_state();
    world.scan();
    let block =
        (world.incidents().into_iter()).find_map(|it| (it.urn == incident).then(|| it.evidence()));
    assert_eq!(block.unwrap()["affected_model_count"], 1);
    world.scan_writes_nothing();
}

#[test]
fn a_cause_that_returns_after_a_person_resolved_it_gives_its_symptom_a_new_turn() {
    let mut world = World::on_server();
    let [raw, mart] = ["raw", "mart"].map(|name| world.table(name));
    world.upstreams(&mart, &[&raw]);
    world.model("churn", &[&mart]);
    world.scan();
    let mut age = 0;
    let mut scan_after = |world: &mut World, hours, is_deleted| {
        world.wait(hours);
        age += hours;
        world.modified(&raw, 0);
        world.modified(&mart, age);
        world.set_removed(&raw, is_deleted);
        world.scan().actions()
    };
    assert_eq!(scan_after(&mut world, 30, true), [1, 0, 0]);
    assert_eq!(scan_after(&mut world, 1, false), [0, 1, 0]);
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    assert_eq!(scan_after(&mut world, 1, true), [0, 0, 0]);
    assert_eq!(scan_after(&mut world, 30, false), [0, 0, 0]);
    assert_eq!(scan_after(&mut world, 25, false), [1, 0, 0]);
}

#[test]
fn a_new_state_folds_no_incident_into_a_cause_that_a_deleted_table_has_cut_off() {
    let mut world = World::on_server();
    let [raw, staging, mart] = ["raw", "staging", "mart"].map(|name| world.table(name));
    world.upstreams(&staging, &[&raw]);
    world.upstreams(&mart, &[&staging]);
    world.model("churn", &[&mart]);
    for table in [&raw, &staging, &mart] {
        world.modified(table, 60);
    }
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.set_removed(&staging, true);
    assert_eq!(world.scan().actions()[0], 2);
    world.run(&["accept", &staging]).exits(0);
    world.lose_state();
    for _ in 0..2 {
        world.scan_writes_nothing();
    }
}
