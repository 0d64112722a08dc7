//! A model's scores in `scan`, held against the log's own history.

use serde_json::json;

use super::log::{Day, Deployment, LABELS, LOG, SOUND, STUCK};
use crate::support::assert_contains;

#[test]
fn scores_are_judged_by_the_logs_own_history_from_the_first_pass() {
    type Score = fn(&super::Flight) -> String;
    let faults: [(Score, &str, &str); 4] = [
        (STUCK.score, "stuck", "critical"),
        (|_| String::new(), "null", "critical"),
        (
            |flight| (flight.chance(10.0) * 100.0).to_string(),
            "rescaled",
            "warn",
        ),
        (|flight| flight.chance(-5.0).to_string(), "shifted", "warn"),
    ];
    for (score, change, severity) in faults {
        let mut flights = Deployment::new(14, &[LOG]);
        (0..2).for_each(|_| flights.next(Day { score, ..SOUND }));
        let report = flights.world.scan();
        let finding = report.finding(&flights.model, "prediction");
        assert_eq!(
            (&finding["evidence"]["change"], &finding["severity"]),
            (&json!(change), &json!(severity))
        );
        assert_eq!(report.findings().len(), 1, "{:#}", report.json);
        flights.next(SOUND);
        assert!(flights.world.scan().passed(&flights.model, "prediction"));
        assert!(!flights.world.only_incident().is_open());
    }
}

#[test]
fn shifted_scores_are_not_resolved_by_a_state_that_has_lost_their_history() {
    let untimed = "[[model]]\nsource = 'today.csv'\nprediction = 'score'\n";
    let mut flights = Deployment::new(0, &[untimed]);
    for (day, lowest) in (0..).zip([0.1, 0.1, 0.1, 0.4]) {
        let line = |flight: &super::Flight| {
            format!(
                "{},{}\n",
                flight.hour,
                lowest + flight.distance.fract() / 2.0
            )
        };
        let rows: String = super::flights(600, day).iter().map(line).collect();
        let world = &mut flights.world;
        world
            .sandbox
            .write("today.csv", format!("hour,score\n{rows}"));
        world.wait(24);
        world.modified(&flights.table, 1);
        world.scan();
    }
    assert_contains(flights.world.only_incident().title(), "have shifted");

    flights.world.lose_state();
    let report = flights.world.scan();
    assert_contains(report.gap(&flights.model, "prediction"), "is lost");
    assert!(flights.world.only_incident().is_open());

    flights.world.run(&["accept", &flights.model]).exits(0);
    flights.world.scan();
    assert!(!flights.world.only_incident().is_open());
}

#[test]
fn stuck_scores_never_become_usual_and_their_loss_is_no_second_incident() {
    let mut flights = Deployment::new(21, &[LOG, LABELS]);
    flights.world.scan();
    for _ in 0..3 {
        (0..4).for_each(|_| flights.next(STUCK));
        flights.world.scan();
        let incident = flights.world.only_incident();
        assert!(incident.is_open());
        assert_contains(incident.title(), "stuck at one value");
        assert_contains(incident.description(), "of AUC");
    }
}
