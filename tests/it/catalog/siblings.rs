//! Every sibling that a model reads is judged.

use serde_json::json;

use crate::support::world::{COLUMNS, World, stamp};

/// One table under two names. The model reads the second.
fn twins() -> (World, String, String, String) {
    let mut world = World::new();
    let [hive, trino] = ["hive", "trino"].map(|platform| {
        let urn = world.urn("dataset", platform, "orders");
        world.columns(&urn, COLUMNS);
        world.modified(&urn, 1);
        urn
    });
    world.siblings(&trino, &hive);
    let model = world.model("churn", &[&trino]);
    world.scan();
    (world, hive, trino, model)
}

#[test]
fn a_change_to_either_sibling_is_one_incident() {
    let (mut world, hive, trino, model) = twins();
    for sibling in [&trino, &hive] {
        world.columns(sibling, &COLUMNS[1..]);
        assert_eq!(world.scan().status(&model), "failing");
        assert_eq!(world.only_incident().evidence()["fault"][0], "removed:id");
    }
    world.columns(&hive, COLUMNS);
    assert_eq!(world.scan().status(&model), "failing");
    world.columns(&trino, COLUMNS);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_retired_sibling_is_no_fault_and_hides_none() {
    let (mut world, hive, trino, model) = twins();
    world.set_removed(&hive, true);
    assert_eq!(world.scan_writes_nothing().status(&model), "ok");
    world.columns(&trino, &COLUMNS[1..]);
    world.modified(&trino, 100);
    assert_eq!(world.scan().actions(), [2, 0, 0]);
}

#[test]
fn the_sibling_that_is_read_is_not_excused_by_the_other() {
    let (mut world, _, trino, model) = twins();
    world.modified(&trino, 100);
    assert_eq!(world.scan().status(&model), "failing");
    world.modified(&trino, 1);
    assert_eq!(world.scan().status(&model), "ok");
    world.set_removed(&trino, true);
    assert_eq!(world.scan().status(&model), "failing");
}

#[test]
fn a_change_that_was_accepted_on_one_sibling_may_reach_the_other_later() {
    let (mut world, hive, trino, model) = twins();
    world.columns(&hive, &COLUMNS[1..]);
    world.scan();
    world.run(&["accept", &trino]).exits(0);
    world.columns(&trino, &COLUMNS[1..]);
    assert_eq!(world.scan_writes_nothing().status(&model), "ok");
}

#[test]
fn a_sibling_that_is_found_later_gets_no_second_incident() {
    let mut world = World::new();
    let node = world.urn("dataset", "dbt", "orders");
    world.columns(&node, COLUMNS);
    world.model("churn", &[&node]);
    world.scan();
    world.columns(&node, &COLUMNS[1..]);
    world.scan();
    let table = world.table("orders");
    world.columns(&table, &COLUMNS[1..]);
    world.siblings(&node, &table);
    for _ in 0..2 {
        world.scan();
        assert!(world.only_incident().is_open());
    }
}

#[test]
fn reopening_an_acceptance_takes_it_back_for_both_siblings() {
    let (mut world, hive, trino, _) = twins();
    let scan_with_note = |world: &mut World, kind| {
        for sibling in [&hive, &trino] {
            world.columns(sibling, &[COLUMNS, &[("note", kind)]].concat());
        }
        world.scan()
    };
    scan_with_note(&mut world, "BIGINT");
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.scan();
    world.edit(&world.only_incident(), |info| {
        info["status"] = json!({"state": "ACTIVE", "lastUpdated": stamp()})
    });
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    let report = scan_with_note(&mut world, "VARCHAR");
    assert_eq!((report.code, report.actions()), (0, [0, 0, 0]));
}
