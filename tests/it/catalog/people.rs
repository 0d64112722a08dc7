//! People's edits win.

use serde_json::json;

use super::watched;
use crate::support::{
    assert_contains,
    world::{COLUMNS, stamp},
};

#[test]
fn assignees_priority_stage_title_and_notes_outlive_escalation_and_recovery() {
    let (mut world, orders, _) = watched();
    world.modified(&orders, 30);
    world.scan();
    let incident = world.only_incident();
    world.edit(&incident, |info| {
        info["priority"] = json!(3);
        info["title"] = json!("Known: vendor outage");
        info["status"]["stage"] = json!("INVESTIGATION");
        info["assignees"] = json!([{"actor": "urn:li:corpuser:on-call", "assignedAt": stamp()}]);
        info["description"] = json!(format!(
            "Vendor ticket is open.\n\n{}\n\nExpect it by Friday.",
            incident.description()
        ));
    });
    world.scan_writes_nothing();
    world.lose_state();
    world.wait(24);
    world.modified(&orders, 54);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    let escalated = world.only_incident();
    assert_eq!(escalated.evidence()["severity"], "critical");
    assert_contains(escalated.description(), "54 h old");
    assert!(!escalated.description().contains("30 h old"));
    world.modified(&orders, 0);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
    for it in [escalated, world.only_incident()] {
        assert_eq!(
            (it.title(), &it.info["priority"]),
            ("Known: vendor outage", &json!(3))
        );
        assert_eq!(it.info["status"]["stage"], "INVESTIGATION");
        assert_eq!(it.info["assignees"][0]["actor"], "urn:li:corpuser:on-call");
        assert!(
            it.description().starts_with("Vendor ticket is open.")
                && it.description().ends_with("Expect it by Friday.")
        );
    }
}

#[test]
fn a_description_rewritten_whole_makes_no_duplicate() {
    let (mut world, orders, _) = watched();
    world.modified(&orders, 30);
    world.scan();
    world.edit(&world.only_incident(), |info| {
        info["description"] = json!("We know.")
    });
    world.scan_writes_nothing();
    world.lose_state();
    world.scan();
    assert!(
        world
            .only_incident()
            .description()
            .starts_with("We know.\n\n```json")
    );
}

#[test]
fn after_a_person_resolves_it_the_same_fault_stays_quiet_and_another_does_not() {
    let (mut world, orders, model) = watched();
    world.modified(&orders, 30);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.wait(30);
    world.modified(&orders, 60);
    assert_eq!(
        world.scan_writes_nothing().finding(&orders, "freshness")["held"],
        "a person resolved its incident"
    );
    assert!(!world.is_tagged(&model));
    world.lose_state();
    world.scan_writes_nothing();
    world.modified(&orders, 26);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn resolving_as_fixed_moves_no_baseline_and_a_fault_that_ended_can_return() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &COLUMNS[..2]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    world.scan_writes_nothing().finding(&orders, "schema");
    world.columns(&orders, COLUMNS);
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
    world.columns(&orders, &COLUMNS[..2]);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn no_action_required_accepts_what_the_person_saw_and_nothing_later() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &COLUMNS[..2]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.columns(&orders, &COLUMNS[..1]);
    let changes = world.scan().finding(&orders, "schema")["evidence"]["changes"].clone();
    assert_eq!(
        changes,
        json!([{"change": "removed", "column": "amount", "type": "DOUBLE"}])
    );
    world.columns(&orders, &COLUMNS[..2]);
    assert_eq!(world.scan().code, 0);
    assert_eq!(world.open_incidents(), []);
}

#[test]
fn an_incident_that_a_person_reopens_stays_open() {
    let (mut world, orders, _) = watched();
    for age in [30, 0] {
        world.modified(&orders, age);
        world.scan();
    }
    world.edit(&world.only_incident(), |info| {
        info["status"]["state"] = json!("ACTIVE")
    });
    world.scan_writes_nothing();
    assert!(world.only_incident().is_open());
}

#[test]
fn a_change_that_is_accepted_after_a_resolution_by_hand_stays_accepted_without_the_state() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    let status = world.only_incident().info["status"].clone();
    world.run(&["accept", &orders]).exits(0);
    assert_eq!(world.only_incident().info["status"], status);
    world.lose_state();
    world.scan_writes_nothing();
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
}

#[test]
fn an_acceptance_can_be_taken_back_and_given_again() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    for _ in 0..2 {
        world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
        assert!(world.scan().passed(&orders, "schema"));
        world.edit(&world.only_incident(), |info| {
            info["status"]["state"] = json!("ACTIVE")
        });
        assert_eq!(world.scan().code, 1);
    }
}

#[test]
fn a_new_change_in_a_reopened_incident_can_be_accepted() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.run(&["accept", &orders]).exits(0);
    world.edit(&world.only_incident(), |info| {
        info["status"]["state"] = json!("ACTIVE")
    });
    world.columns(&orders, &COLUMNS[2..]);
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
}

#[test]
fn an_acceptance_covers_no_column_that_came_and_went() {
    let (mut world, orders, _) = watched();
    for columns in [
        &[&COLUMNS[1..], &[("note", "TEXT")]].concat(),
        &COLUMNS[1..],
    ] {
        world.columns(&orders, columns);
        world.scan();
    }
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
}

#[test]
fn with_neither_state_nor_evidence_an_incident_stays_open_until_it_is_accepted() {
    let (mut world, orders, model) = watched();
    world.columns(&orders, &COLUMNS[1..]);
    world.scan();
    world.edit(&world.only_incident(), |info| {
        info["description"] = json!("Ask the orders team.")
    });
    world.lose_state();
    world.scan_writes_nothing();
    assert_eq!(
        world.scan_writes_nothing().model(&model)["status"],
        "unknown"
    );
    world.run(&["accept", &orders]).exits(0);
    assert!(
        world.scan_writes_nothing().passed(&orders, "schema") && !world.only_incident().is_open()
    );
}

#[test]
fn closing_a_reopened_incident_does_not_accept_its_old_change_again() {
    let (mut world, orders, _) = watched();
    world.columns(&orders, &[COLUMNS, &[("note", "BIGINT")]].concat());
    world.scan();
    world.run(&["accept", &orders]).exits(0);
    world.edit(&world.only_incident(), |info| {
        info["status"]["state"] = "ACTIVE".into()
    });
    world.lose_state();
    world.columns(&orders, &[COLUMNS, &[("note", "VARCHAR")]].concat());
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    assert!(world.scan_writes_nothing().passed(&orders, "schema"));
}
