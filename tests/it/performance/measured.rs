//! Metrics on labelled rows, from the log or joined to it.

use serde_json::{Value, json};

use super::*;
use crate::support::assert_contains;

fn accuracy(flights: &[Flight]) -> f64 {
    let is_right = |flight: &&Flight| (flight.chance(10.0) >= 0.5) == flight.is_late();
    flights.iter().filter(is_right).count() as f64 / flights.len() as f64
}

/// The log, with the labels of some rows.
fn partly_labelled(flights: &[Flight], has_label: impl Fn(&Flight) -> bool) -> String {
    csv(flights, "score,y", |flight| {
        let label = ["0", "1"][usize::from(flight.is_late())];
        format!(
            "{},{}",
            flight.chance(10.0),
            if has_label(flight) { label } else { "" }
        )
    })
}

#[test]
fn every_metric_is_what_a_table_worked_by_hand_gives() {
    let rows = "0.9,1\n0.5,1\n0.5,0\n0.45,1\n0.2,0\n0.1,0\n0.1,0\n0.7,0\n".repeat(5);
    let table = format!("score,y\n{rows},1\n0.3,\n");
    let found = report(&sandbox(&table, &table), "");
    let expected = [
        ("roc_auc", 11.5 / 15.0),
        ("accuracy", 5.0 / 8.0),
        ("precision", 0.5),
        ("recall", 2.0 / 3.0),
        ("f1", 4.0 / 7.0),
        ("brier", 1.3625 / 8.0),
        ("calibration_error", (0.2 + 0.2 + 0.55 + 0.7 + 0.1) / 8.0),
    ];
    for (name, value) in expected {
        assert_near(&metric(&found, name)["measured"], value, 1e-12);
        assert_near(&metric(&found, name)["reference"], value, 1e-12);
    }
    let counts = ["rows", "unscored", "labelled"].map(|key| &found["current"][key]);
    assert_eq!(counts, [42, 1, 40]);
    assert_contains(&found["notes"].to_string(), "There is no estimate");

    let table = format!("score,y\n{}", "1,2.5\n7,4\n3,3\n".repeat(10));
    let found = report(&sandbox(&table, &table), "");
    assert_near(&metric(&found, "mae")["measured"], 1.5, 1e-12);
    assert_near(&metric(&found, "rmse")["measured"], 3.75f64.sqrt(), 1e-12);
}

#[test]
fn labels_show_a_loss_that_no_estimate_can() {
    let others = flights(2_000, 3);
    let flights = changed(flights(2_000, 2), |flight| {
        flight.lateness = others[flight.id % 2_000].lateness
    });
    let report = report(&sandbox_of(&labelled(&flights)), "");
    assert_eq!(
        [&report["status"], &report["basis"]],
        ["failing", "measured"]
    );
    assert_near(
        &metric(&report, "roc_auc")["measured"],
        true_auc(&flights),
        1e-9,
    );
    assert_near(&metric(&report, "roc_auc")["estimated"], 0.91, 0.02);
    assert!(!report["summary"].to_string().contains("about"));
}

#[test]
fn one_class_arriving_first_is_weighted_away() {
    let flights = flights(6_000, 2);
    let log = partly_labelled(&flights, |flight| flight.is_late() || flight.id % 10 == 0);
    let found = report(&sandbox_of(&log), "");
    assert_eq!(
        [&found["status"], &found["current"]["skew"]],
        ["ok", "class"]
    );
    let found_accuracy = metric(&found, "accuracy");
    assert!(found_accuracy["measured"].as_f64().unwrap() < accuracy(&flights) - 0.06);
    assert_near(&found_accuracy["adjusted"], accuracy(&flights), 0.02);

    let found = report(&sandbox_of(&partly_labelled(&flights, Flight::is_late)), "");
    assert_eq!([&found["status"], &found["basis"]], ["ok", "estimated"]);
    assert_contains(&found["notes"].to_string(), "all of one class");

    let found = report(
        &sandbox_of(&partly_labelled(&flights, |flight| flight.id % 4 == 0)),
        "",
    );
    assert_eq!(found["current"]["skew"], Value::Null);
    assert_near(&found["current"]["labelled_share"], 0.25, 1e-9);
}

#[test]
fn labels_of_only_the_reviewed_rows_do_not_decide() {
    let flights = flights(6_000, 2);
    let log = partly_labelled(&flights, |flight| (0.4..0.8).contains(&flight.chance(10.0)));
    let report = report(&sandbox_of(&log), "");
    assert!(metric(&report, "roc_auc")["measured"].as_f64().unwrap() < 0.75);
    assert_eq!([&report["status"], &report["basis"]], ["ok", "estimated"]);
    assert_eq!(report["current"]["skew"], "score");
}

#[test]
fn a_fault_in_the_rows_without_labels_is_not_hidden_by_older_ones() {
    let is_new = |flight: &Flight| flight.id % 4_000 >= 2_000;
    let flights = changed(flights(4_000, 2), |flight| {
        if is_new(flight) {
            flight.delay = 0.0 - flight.delay;
        }
    });
    let report = report(
        &sandbox_of(&partly_labelled(&flights, |flight| !is_new(flight))),
        "",
    );
    assert_eq!(
        [&report["status"], &report["basis"]],
        ["failing", "estimated"]
    );
}

#[test]
fn labels_are_joined_to_both_sides_by_key_however_it_is_spelled() {
    let before = flights(4_000, 1);
    let now = flights(2_000, 2);
    let sandbox = sandbox(&scored(&before), &scored(&now));
    let line = |flight: &Flight| {
        format!(
            "{}.0,{}\n",
            flight.id,
            if flight.is_late() { "Late" } else { "punctual" }
        )
    };
    let lines: String = before.iter().chain(&now[..1_500]).rev().map(line).collect();
    sandbox.write("labels.csv", format!("id,y\n{lines}"));
    let found = report(&sandbox, "--labels labels.csv --on id");
    assert_near(
        &metric(&found, "roc_auc")["reference"],
        true_auc(&before),
        1e-9,
    );
    assert_near(
        &metric(&found, "roc_auc")["measured"],
        true_auc(&now[..1_500]),
        1e-9,
    );
    assert_near(
        &metric(&found, "roc_auc")["estimated"],
        true_auc(&now),
        0.02,
    );
    assert_eq!(found["current"]["labelled"], 1_500);

    sandbox.write("labels.csv", format!("id,y\n{lines}{}", line(&now[0])));
    let repeated = report(&sandbox, "--labels labels.csv --on id");
    assert_eq!(repeated["metrics"], found["metrics"]);
    assert_contains(&repeated["notes"].to_string(), "repeat some keys");

    sandbox.write("labels.csv", format!("id,y\n{lines}7,Late\n7,punctual\n"));
    let refused = run(&sandbox, "--labels labels.csv --on id").exits(2);
    assert_contains(
        &refused.stderr,
        "on `id`: some keys are repeated with different labels",
    );
}

#[test]
fn segments_and_periods_are_measured_apart() {
    let cells = |flight: &Flight| {
        let day = flight.id / 1_000_000 * 10 + flight.id % 3;
        format!("2024-03-{day},{},{}", flight.chance(10.0), flight.is_late())
    };
    let now = flights(2_000, 2);
    let sandbox = sandbox(
        &csv(&flights(4_000, 1), "t,score,y", cells),
        &csv(&now, "t,score,y", cells),
    );
    let report = report(&sandbox, "--segment airport --time-column t");
    let only = |holds: fn(&Flight) -> bool| {
        now.iter()
            .filter(|row| holds(row))
            .cloned()
            .collect::<Vec<_>>()
    };
    let north = &report["segments"][1];
    assert_eq!([&north["column"], &north["value"]], ["airport", "north"]);
    assert_near(
        &north["measured"]["roc_auc"],
        true_auc(&only(|row| row.airport == "north")),
        1e-9,
    );
    assert_near(&north["reference"]["roc_auc"], 0.9, 0.03);
    let last = &report["periods"][2];
    assert_eq!(
        json!([report["period"], last["start"]]),
        json!(["day", "2024-03-22T00:00:00Z"])
    );
    assert_near(
        &last["measured"]["accuracy"],
        accuracy(&only(|row| row.id % 3 == 2)),
        1e-9,
    );
}
