//! A model's log in `scan`: its performance, and what each fault costs it.

use serde_json::{Value, json};

use super::log::{
    Day, Deployment, IN_HOURS, LABELS, LOG, REFERENCE, SOUND, STUCK, TABLE, assert_quiet,
};
use crate::support::{assert_contains, world::World};

const COIN: Day = Day {
    label: |flight| flight.id % 3 == 0,
    ..SOUND
};

#[test]
fn a_fault_upstream_is_one_incident_with_its_cost_estimated_and_then_measured() {
    let mut flights = Deployment::new(21, &[TABLE, LOG, LABELS, REFERENCE]);
    flights.world.scan();
    flights.next(SOUND);
    assert_quiet(&flights.world.scan(), &flights.model);

    flights.next(IN_HOURS);
    let report = flights.world.scan();
    let hurt = report.finding(&flights.model, "performance");
    assert_eq!(hurt["caused_by"], json!(flights.table));
    let estimate = hurt["evidence"]["estimate"].clone();
    let incident = flights.world.only_incident();
    assert_eq!(incident.info["entities"][0], json!(flights.table));
    assert_eq!(incident.evidence()["severity"], "critical");
    assert_contains(incident.description(), "`flight_delay` has lost about 0.");
    assert_contains(incident.description(), "mostly through `delay`");
    assert_contains(
        incident.description(),
        "cannot see a change in what labels mean",
    );
    flights.world.scan_writes_nothing();

    flights.next(IN_HOURS);
    flights.next(IN_HOURS);
    let report = flights.world.scan();
    let measured = &report.finding(&flights.model, "performance")["evidence"];
    let [low, now, high] =
        [&estimate["low"], &measured["now"], &estimate["high"]].map(Value::as_f64);
    assert!(low < now && now < high, "{estimate} {measured}");
    assert_contains(
        flights.world.only_incident().description(),
        "measured on 600 labels",
    );

    // The newest labels are still those of a broken day.
    flights.next(SOUND);
    assert_quiet(&flights.world.scan(), &flights.model);
    assert!(!flights.world.only_incident().is_open());
}

#[test]
fn drift_that_costs_nothing_is_at_most_a_warning() {
    // The model makes no use of the hour.
    let harmless = Day {
        upstream: |flight| flight.hour *= 60.0,
        ..SOUND
    };
    for (labels, severity) in [("", "critical"), (LABELS, "warn")] {
        let mut flights = Deployment::new(21, &[TABLE, LOG, labels]);
        flights.world.scan();
        flights.next(harmless);
        flights.world.scan();
        assert_eq!(
            flights.world.only_incident().evidence()["severity"],
            severity
        );
    }
}

#[test]
fn a_loss_with_no_cause_upstream_is_the_models_own_and_outlives_the_state() {
    let mut flights = Deployment::new(21, &[TABLE, LOG, LABELS]);
    flights.world.scan();
    (0..3).for_each(|_| flights.next(COIN));
    flights.world.scan();
    let incident = flights.world.only_incident();
    assert_eq!(incident.info["entities"], json!([flights.model]));
    assert_eq!(incident.evidence()["evidence"]["basis"], "measured");
    assert_contains(
        incident.description(),
        "No logged feature accounts for the loss",
    );

    (0..12).for_each(|_| flights.next(COIN));
    flights.world.lose_state();
    let report = flights.world.scan();
    let before = &report.finding(&flights.model, "performance")["evidence"]["before"];
    assert!(before.as_f64() > Some(0.85), "{before}");
    assert!(flights.world.only_incident().is_open());

    flights.world.run(&["accept", &flights.model]).exits(0);
    assert_quiet(&flights.world.scan(), &flights.model);
    assert!(!flights.world.only_incident().is_open());
}

#[test]
fn a_loss_within_the_daily_swing_is_found_once_it_has_lasted() {
    // Each mislabels one row in so many, which costs about the inverse of that in AUC.
    let labels: [fn(&super::Flight) -> bool; 3] = [
        SOUND.label,
        |flight| flight.is_late() ^ (flight.id % 10 == 0),
        |flight| flight.is_late() ^ (flight.id % 8 == 0),
    ];
    let mut flights = Deployment::new(0, &[LOG, LABELS]);
    (0..40).for_each(|day| {
        flights.next(Day {
            label: labels[day % 2],
            ..SOUND
        })
    });
    flights.world.scan();
    let worse = Day {
        label: labels[2],
        ..SOUND
    };
    (0..6).for_each(|_| flights.next(worse));
    assert_quiet(&flights.world.scan(), &flights.model);
    (0..12).for_each(|_| flights.next(worse));
    flights.world.scan().finding(&flights.model, "performance");
}

#[test]
fn a_measured_loss_names_its_worst_segment() {
    let mut flights = Deployment::new(21, &[LOG, LABELS, "segments = ['airport']"]);
    let label = |flight: &super::Flight| flight.is_late() ^ (flight.airport == "west");
    (0..3).for_each(|_| flights.next(Day { label, ..SOUND }));
    flights.world.scan();
    let incident = flights.world.only_incident();
    assert_eq!(
        incident.evidence()["evidence"]["segments"][0]["value"],
        "west"
    );
    assert_contains(
        incident.description(),
        "where `airport` is `west`, AUC is 0.0",
    );
}

#[test]
fn scores_that_follow_other_rows_at_no_cost_are_no_fault() {
    // Most flights move to the late evening and the rest to dawn, with the delays of those hours.
    let evening = |flight: &mut super::Flight| {
        let hour = if flight.id.is_multiple_of(4) {
            6.0
        } else {
            19.0
        } + flight.hour % 3.0;
        let later = 2.0 * (hour - flight.hour);
        flight.hour = hour;
        flight.delay += later;
        flight.lateness += later;
    };
    for (labels, is_finding) in [("", true), (LABELS, false)] {
        let mut flights = Deployment::new(21, &[LOG, labels]);
        flights.world.scan();
        flights.next(Day {
            upstream: evening,
            ..SOUND
        });
        let report = flights.world.scan();
        assert_eq!(
            report.passed(&flights.model, "prediction"),
            !is_finding,
            "{:#}",
            report.json
        );
    }
}

#[test]
fn replay_shows_a_past_fault_with_its_start_and_end() {
    let mut flights = Deployment::new(21, &[LOG, LABELS]);
    (0..3).for_each(|_| flights.next(STUCK));
    (0..4).for_each(|_| flights.next(SOUND));
    let run = flights
        .world
        .run(&["replay", "--since", "9d", "--format", "json"]);
    let incidents = run.json()["incidents"].take();
    let days_ago =
        |days: i64| json!(flights.world.now - jiff::SignedDuration::from_hours(24 * days));
    assert_eq!(incidents.as_array().unwrap().len(), 1, "{incidents:#}");
    assert_eq!(
        [&incidents[0]["opened"], &incidents[0]["closed"]],
        [&days_ago(6), &days_ago(3)]
    );
}

#[test]
fn drift_that_is_seen_a_pass_after_its_cost_opens_no_second_incident() {
    let mut flights = Deployment::new(21, &[LOG, LABELS]);
    flights.next(IN_HOURS);
    for _ in 0..3 {
        flights.world.scan();
        assert!(flights.world.only_incident().is_open());
    }
    flights.world.scan().finding(&flights.model, "distribution");
}

#[test]
fn a_model_that_has_never_beaten_chance_is_not_ok() {
    let flights = Deployment::on(World::on_files(), 14, COIN, &[LOG, LABELS]);
    let report = flights.world.scan();
    let title = &report.finding(&flights.model, "performance")["title"];
    assert_contains(title.as_str().unwrap(), "no better than chance");
}

#[test]
fn a_log_that_stops_or_shrinks_is_a_fault_and_late_labels_are_none() {
    let mut flights = Deployment::new(21, &[LOG, LABELS, REFERENCE]);
    for _ in 0..3 {
        flights.next(SOUND);
        std::fs::remove_dir_all(flights.world.sandbox.path("labels")).unwrap();
        std::fs::create_dir(flights.world.sandbox.path("labels")).unwrap();
        assert_quiet(&flights.world.scan(), &flights.model);
    }
    flights.next(Day { rows: 60, ..SOUND });
    let title = flights.world.scan().finding(&flights.model, "volume")["title"].clone();
    assert_contains(title.as_str().unwrap(), "serving log loaded too few rows");
    flights.world.wait(72);
    let title = flights.world.scan().finding(&flights.model, "freshness")["title"].clone();
    assert_contains(title.as_str().unwrap(), "serving log is stale");
}

#[test]
fn labels_whose_keys_match_no_row_get_a_warning() {
    let labels = LABELS.replace("labels/", "other.csv");
    let flights = Deployment::new(8, &[LOG, &labels, REFERENCE]);
    flights
        .world
        .sandbox
        .write("other.csv", "id,late\nf-1,1\nf-2,0\n");
    let report = flights.world.run(&["scan", "--format", "json"]).json();
    assert_contains(
        &report["warnings"].to_string(),
        "no label has the key of a row",
    );
}

#[test]
fn a_pass_reads_no_row_that_is_later_than_its_clock() {
    let mut flights = Deployment::new(21, &[LOG, LABELS]);
    (0..5).for_each(|_| flights.next(STUCK));
    flights.world.wait(-24 * 5);
    flights.world.scan();
    assert_quiet(&flights.world.scan(), &flights.model);
}

#[test]
fn skew_and_a_training_feature_that_the_log_lacks_are_found_in_the_first_pass() {
    let skewed = Day {
        serving: |flight| flight.distance *= 1.609,
        ..SOUND
    };
    let mut flights = Deployment::on(World::on_files(), 3, skewed, &[LOG, LABELS, REFERENCE]);
    flights
        .world
        .put(&flights.model, "mlModelProperties", json!({}));
    // Training data has no scores.
    let line = |flight: &super::Flight| {
        let super::Flight {
            id,
            hour,
            delay,
            distance,
            airport,
            ..
        } = flight;
        format!(
            "r{id},{hour},{delay},{distance:.0},{airport},{},{}\n",
            id % 7,
            flight.is_late()
        )
    };
    let rows: String = super::flights(3000, 998).iter().map(line).collect();
    let header = "row,hour,delay,distance,airport,gate,late\n";
    flights
        .world
        .sandbox
        .write("holdout.csv", header.to_owned() + &rows);

    let report = flights.world.scan();
    assert_eq!(
        report.finding(&flights.model, "skew")["evidence"]["missing"],
        json!(["gate"])
    );
    let drifted = report.finding(&flights.model, "distribution")["title"]
        .as_str()
        .unwrap();
    assert!(
        drifted.contains("distance") && !drifted.contains("late"),
        "{drifted}"
    );
    flights.world.run(&["accept", &flights.model]).exits(0);
    assert!(flights.world.scan().passed(&flights.model, "skew"));
}

/// Version 2 leaves the airport out, so it scores otherwise, and is a little worse.
#[test]
fn settings_that_do_not_fit_the_log_leave_the_model_unknown_and_say_why() {
    let wrong_label = LABELS.replace("'id'", "'flight'");
    for (config, check, cause) in [
        (
            [&*LOG.replace("'score'", "'proba'"), ""],
            "prediction",
            "no column `proba`",
        ),
        (
            [&*LOG.replace("'score'", "'airport'"), ""],
            "prediction",
            "must hold numbers",
        ),
        (
            [LOG, "label = 'outcome'"],
            "performance",
            "no column `outcome`",
        ),
        ([LOG, &*wrong_label], "performance", "no column `flight`"),
        (
            ["[[model]]\nprediction = 'score'", ""],
            "prediction",
            "no log",
        ),
    ] {
        let flights = Deployment::new(8, &config);
        let report = flights.world.scan();
        assert_contains(report.gap(&flights.model, check), cause);
        assert_eq!(report.model(&flights.model)["status"], "unknown");
    }
    let world = World::on_files();
    for (config, cause) in [
        (
            "[[dataset]]\nprediction = 'score'",
            "`prediction` belongs in a [[model]] rule",
        ),
        ("[[model]]\nprediction = []", "give a column"),
        (
            "[[model]]\nprediction = 'score'\nclasses = ['1', '0']",
            "one label for each",
        ),
        (
            "[[model]]\nlabel = { column = 'y', source = 'labels/' }",
            "`source` and `on` go together",
        ),
    ] {
        world.config(config);
        assert_contains(&world.run(&["scan"]).exits(2).stderr, cause);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_days_metrics_are_kept_and_the_reference_is_learned_once() {
    use dataforge::{app::check_state, domain::Urn, monitor::plugin::Chart};

    let mut flights = Deployment::new(40, &[LOG, LABELS]);
    flights.world.scan();
    // What has been learned no longer needs the rows that it was learned from.
    for day in 0..35 {
        std::fs::remove_file(flights.world.sandbox.path(&format!("log/{day}.csv"))).unwrap();
    }
    flights.next(IN_HOURS);
    flights.world.scan().finding(&flights.model, "performance");

    let app = flights.world.app().await;
    let charts = check_state::charts(&app, &[Urn::new(&*flights.model)])
        .await
        .unwrap();
    let mut of_models = charts.into_iter().filter_map(|(_, chart)| match chart {
        Chart::Performance(metrics) => Some(metrics),
        _ => None,
    });
    let metrics = of_models.next().unwrap();
    let measured = metrics.days.iter().filter_map(|day| day.measured);
    assert_eq!(
        measured.filter(|auc| (0.85..0.99).contains(auc)).count(),
        39
    );
    let [.., sound, broken] = &metrics.days[..] else {
        panic!()
    };
    assert!(broken.is_failing && !sound.is_failing && broken.measured.is_none());
    assert!(broken.estimated.unwrap().high < sound.estimated.unwrap().low);
}

#[test]
#[ignore = "needs the DataHub stand-in"]
fn an_old_server_takes_the_incident_on_the_log_and_never_on_an_input() {
    let world = World::on_double(&["--version", "1.6"]);
    let mut flights = Deployment::on(world, 3, STUCK, &[LOG]);
    let report = flights.world.scan();
    let held = &report.finding(&flights.model, "prediction")["held"];
    assert_contains(held.as_str().unwrap(), "`log_dataset`");
    assert!(flights.world.incidents().is_empty());

    let log = flights.world.table("predictions");
    flights.world.config(&format!(
        "{LOG}[[dataset]]\nmatch = '*predictions'\nsource = 'log/'\n"
    ));
    flights.world.scan();
    assert_eq!(flights.world.only_incident().info["entities"], json!([log]));
    flights.world.scan_writes_nothing();
}
