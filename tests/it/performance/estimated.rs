//! Estimates are held against the metrics of the labels that were withheld.

use serde_json::{Value, json};

use super::*;
use crate::support::assert_contains;

#[track_caller]
fn assert_holds(report: &Value, name: &str, truth: f64, widest: f64) {
    let [low, high] = ["low", "high"].map(|end| metric(report, name)[end].as_f64().unwrap());
    assert!(
        (low..=high).contains(&truth) && high - low < widest,
        "{truth}: {report:#}"
    );
}

fn broken(report: &Value) -> Vec<&str> {
    let causes = report["causes"].as_array().unwrap().iter();
    let broken = causes.filter(|cause| cause["is_broken"] == true);
    broken
        .map(|cause| cause["column"].as_str().unwrap())
        .collect()
}

fn current() -> Vec<Flight> {
    flights(2_000, 2)
}

#[test]
fn sound_rows_are_ok_and_the_report_says_what_an_estimate_cannot_see() {
    let report = report(&sandbox_of(&scored(&current())), "");
    assert_eq!([&report["status"], &report["basis"]], ["ok", "estimated"]);
    assert_eq!(report["causes"], json!([]));
    assert_holds(&report, "roc_auc", true_auc(&current()), 0.04);
    assert_eq!(metric(&report, "roc_auc")["measured"], Value::Null);
    assert_contains(
        &report["notes"].to_string(),
        "cannot see a change in what the labels mean",
    );
}

#[test]
fn each_fault_is_named_and_its_cost_is_estimated() {
    type Change = fn(&mut Flight);
    let faults: [(&str, &str, Change); 7] = [
        ("delay", "rescaled", |flight| flight.delay /= 60.0),
        ("delay", "reversed", |flight| {
            flight.delay = 0.0 - flight.delay
        }),
        ("delay", "nulls", |flight| flight.delay = f64::NAN),
        ("delay", "stuck", |flight| {
            flight.delay *= (flight.id % 2) as f64
        }),
        ("distance", "rescaled", |flight| flight.distance *= 30.0),
        ("airport", "relabelled", |flight| {
            flight.airport.make_ascii_uppercase()
        }),
        ("delay", "new_values", |flight| {
            if flight.id % 8 == 0 {
                flight.delay = 999.0;
            }
        }),
    ];
    let sandbox = sandbox_of("");
    for (column, fault, change) in faults {
        let flights = changed(current(), change);
        sandbox.write("current.csv", scored(&flights));
        let report = report(&sandbox, "");
        assert_eq!(report["status"], "failing", "{fault}: {report:#}");
        assert_eq!(broken(&report), [column], "{fault}");
        assert_eq!(report["causes"][0]["fault"], fault);
        assert_holds(&report, "roc_auc", true_auc(&flights), 0.16);
        let cost = true_auc(&current()) - true_auc(&flights);
        assert_near(&report["causes"][0]["cost"], cost, 0.03);
        assert_contains(
            &report["summary"].to_string(),
            &format!("mostly through `{column}`"),
        );
    }
}

#[test]
fn a_fault_in_one_segment_is_placed_without_naming_its_value() {
    let flights = changed(current(), |flight| {
        if flight.airport == "south" {
            flight.delay *= 60.0;
        }
    });
    let report = report(&sandbox_of(&scored(&flights)), "");
    assert_eq!(report["causes"][0]["segment_column"], "airport");
    assert_holds(&report, "roc_auc", true_auc(&flights), 0.06);
    assert!(!report.to_string().contains("south"));
}

#[test]
fn swapped_columns_and_a_harmless_fault_are_ranked_by_cost() {
    let swapped = changed(current(), |flight| {
        std::mem::swap(&mut flight.delay, &mut flight.distance)
    });
    let found = report(&sandbox_of(&scored(&swapped)), "");
    assert_eq!(broken(&found), ["delay", "distance"]);
    assert_eq!(found["causes"][0]["fault"], "swapped");

    let harmless = changed(current(), |flight| flight.hour += 100.0);
    let found = report(&sandbox_of(&scored(&harmless)), "");
    assert_eq!(
        (&found["status"], broken(&found)),
        (&json!("ok"), vec!["hour"])
    );
    assert_near(&found["causes"][0]["cost"], 0.0, 0.003);
}

#[test]
fn harder_rows_hurt_the_model_without_being_called_broken() {
    let mut harder = flights(8_000, 2);
    harder.retain(|flight| (5.0..20.0).contains(&flight.delay));
    let report = report(&sandbox_of(&scored(&harder)), "");
    assert_eq!(
        (&report["status"], broken(&report)),
        (&json!("failing"), vec![])
    );
    assert_eq!(report["causes"][0]["column"], "delay");
    assert_holds(&report, "roc_auc", true_auc(&harder), 0.08);
}

#[test]
fn scores_on_the_wrong_rows_are_blamed_on_the_prediction() {
    let others = flights(2_000, 3);
    let score = |flight: &Flight| others[flight.id % 2_000].chance(10.0).to_string();
    let report = report(&sandbox_of(&csv(&current(), "score", score)), "");
    assert_eq!(
        (&report["status"], broken(&report)),
        (&json!("failing"), vec!["score"])
    );
    assert_near(&metric(&report, "roc_auc")["estimated"], 0.5, 0.03);
}

#[test]
fn it_is_unknown_where_the_log_does_not_show_what_the_model_saw() {
    let without_delay = scored(&current()).replacen("delay", "other", 1);
    let found = report(&sandbox_of(&without_delay), "");
    assert_eq!(found["status"], "unknown");
    assert_contains(&found["summary"].to_string(), "the rows lack `delay`");

    let intact = current();
    let unlogged = changed(current(), |flight| flight.delay = f64::NAN);
    let score = |flight: &Flight| intact[flight.id % 2_000].chance(10.0).to_string();
    let found = report(&sandbox_of(&csv(&unlogged, "score", score)), "");
    assert_eq!(found["status"], "unknown");
    assert_contains(
        &found["summary"].to_string(),
        "as if the model had its values",
    );
}

#[test]
fn it_is_unknown_where_either_of_two_columns_may_be_on_the_wrong_rows() {
    // Only the hour says anything of the delay, and only the delay of the hour.
    let others = flights(2_000, 3);
    let flights = changed(current(), |flight| {
        flight.delay = others[flight.id % 2_000].delay
    });
    let report = report(&sandbox_of(&scored(&flights)), "");
    assert_eq!(
        [&report["status"], &report["causes"][0]["fault"]],
        ["unknown", "mismatched"]
    );
    assert_contains(
        &report["summary"].to_string(),
        "`delay` and `hour` no longer go together",
    );
    assert_holds(&report, "roc_auc", true_auc(&flights), 0.5);
    assert_holds(&report, "roc_auc", true_auc(&current()), 0.5);
}

#[test]
fn ids_clocks_and_leaked_labels_do_not_mislead_it() {
    let header = "request,epoch,landed_late,refund,score,y";
    let cells = |flight: &Flight, has_landed: bool| {
        let lateness = if has_landed { flight.lateness } else { 0.0 };
        let refund = u8::from(lateness >= 10.0 && flight.id.is_multiple_of(2));
        let label = if has_landed {
            u8::from(flight.is_late()).to_string()
        } else {
            String::new()
        };
        let epoch = flight.id / 500;
        format!(
            "r{0:x},{epoch},{lateness},{refund},{1},{label}",
            flight.id,
            flight.chance(10.0)
        )
    };
    let reference = csv(&flights(4_000, 1), header, |flight| cells(flight, true));
    let log = csv(&current(), header, |flight| cells(flight, false));
    let report = report(&sandbox(&reference, &log), "");
    assert_eq!((&report["status"], broken(&report)), (&json!("ok"), vec![]));
    assert_holds(&report, "roc_auc", true_auc(&current()), 0.04);
    for (column, reason) in [
        ("id", "id"),
        ("request", "id"),
        ("epoch", "time"),
        ("landed_late", "leak"),
        ("refund", "leak"),
    ] {
        let entry = json!({"column": column, "reason": reason});
        assert!(
            report["left_out"].as_array().unwrap().contains(&entry),
            "{report:#}"
        );
    }
}

#[test]
fn a_regression_has_its_errors_estimated() {
    let cells = |flight: &Flight| format!("{},{}", flight.predicted_lateness(), flight.lateness);
    let flights = changed(current(), |flight| flight.delay *= 3.0);
    let log = csv(&flights, "score", |flight| {
        flight.predicted_lateness().to_string()
    });
    let report = report(
        &sandbox(&csv(&super::flights(4_000, 1), "score,y", cells), &log),
        "",
    );
    let errors = flights
        .iter()
        .map(|flight| (flight.lateness - flight.predicted_lateness()).abs());
    assert_holds(&report, "mae", errors.sum::<f64>() / 2_000.0, 4.0);
    assert_eq!(
        [&report["task"], &report["status"]],
        ["regression", "failing"]
    );
    assert_contains(&report["summary"].to_string(), "times its error (MAE 7.");
}

#[test]
fn several_classes_are_paired_with_their_columns_by_name() {
    let class =
        |flight: &Flight| usize::from(flight.lateness >= -5.0) + usize::from(flight.is_late());
    let chances = |flight: &Flight| {
        let [not_early, late] = [-5.0, 10.0].map(|minutes| flight.chance(minutes));
        [1.0 - not_early, not_early - late, late]
    };
    let cells = |flight: &Flight| {
        let [early, on_time, late] = chances(flight);
        format!(
            "{early},{on_time},{late},{}",
            ["Early", "On time", "Late"][class(flight)]
        )
    };
    let header = "p_early,p_on_time,p_late,y";
    let broken_rows = changed(current(), |flight| flight.delay /= 60.0);
    let sandbox = sandbox(
        &csv(&flights(4_000, 1), header, cells),
        &csv(&broken_rows, header, cells),
    );
    let report = report(&sandbox, "--prediction p_late,p_early,p_on_time");
    let one_against_rest = |scored: usize| {
        auc(broken_rows
            .iter()
            .map(|flight| (chances(flight)[scored], class(flight) == scored)))
    };
    let truth = (0..3).map(one_against_rest).sum::<f64>() / 3.0;
    assert_near(&metric(&report, "roc_auc")["measured"], truth, 1e-9);
    assert_holds(&report, "roc_auc", truth, 0.08);
    assert_eq!(
        (&report["task"], broken(&report)),
        (&json!("multiclass"), vec!["delay"])
    );
}

#[test]
fn a_day_within_the_references_own_swing_is_no_alarm() {
    // On some days every delay is near the line, where the model ranks worse.
    let day = |number: u64, is_hard: bool| {
        let mut rows = flights(2_000, number);
        rows.retain(|flight| !is_hard || (-2.0..25.0).contains(&flight.delay));
        rows.truncate(600);
        rows
    };
    let cells = |flight: &Flight| {
        let date = flight.id / 1_000_000;
        format!(
            "2024-03-{date:02},{},{}",
            flight.chance(10.0),
            u8::from(flight.is_late())
        )
    };
    let reference: Vec<_> = (1..=12)
        .flat_map(|number| day(number, number % 2 == 0))
        .collect();
    let log = csv(&day(20, true), "t,score,unread", cells);
    let sandbox = sandbox(&csv(&reference, "t,score,y", cells), &log);
    assert_eq!(report(&sandbox, "")["status"], "failing");
    let timed = report(&sandbox, "--time-column t");
    assert_eq!(timed["status"], "ok", "{timed:#}");
    assert_contains(&timed["summary"].to_string(), "within its usual swing");
}
