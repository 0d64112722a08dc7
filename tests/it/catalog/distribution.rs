use dataforge::{
    app::check_state::charts,
    domain::Urn,
    monitor::plugin::{Chart, Histograms},
};
use serde_json::json;

use super::{
    rows::{
        HEADER, Load, SHIFTED, TIMED, UNTIMED, USUAL, load_day, midnight, next_day, timed, write,
    },
    watched,
};
use crate::support::{assert_contains, block_on, world::World};

const CHECK: &str = "distribution";

/// A table with a source and a first-seen baseline.
fn pinned() -> (World, String) {
    let (world, orders, _) = watched();
    world.config(UNTIMED);
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    assert!(world.scan().passed(&orders, CHECK));
    (world, orders)
}

fn drifted() -> (World, String) {
    let (mut world, orders) = pinned();
    world.wait(1);
    write(&world, "orders.csv", SHIFTED);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    (world, orders)
}

#[test]
fn drift_is_one_incident_until_the_data_is_repaired() {
    let (world, orders) = drifted();
    let incident = world.only_incident();
    assert_eq!(incident.info["type"], "FIELD");
    assert!(
        incident.title().ends_with("orders: amount has drifted"),
        "{}",
        incident.title()
    );
    let record = incident.evidence();
    assert_eq!(
        (&record["severity"], &record["fault"]),
        (&json!("warn"), &json!(["values:amount"]))
    );
    assert!(record["features"]["amount"].is_array());
    let column = &record["evidence"]["columns"][0];
    assert!(
        column["psi"].as_f64().unwrap() > 2.0 && column["ks_statistic"].as_f64().unwrap() > 0.6
    );
    assert_eq!(column["current"], json!({"rows": 600, "null_rate": 0.0}));

    write(
        &world,
        "orders.csv",
        Load {
            amount: Some(125.0),
            ..USUAL
        },
    );
    world.scan_writes_nothing().finding(&orders, CHECK);
    write(
        &world,
        "orders.csv",
        Load {
            amount: None,
            ..USUAL
        },
    );
    assert_eq!(world.scan().actions(), [0, 1, 0]);
    assert_contains(world.only_incident().title(), "amount has gone null");
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_reference_judges_at_once_and_a_small_shift_is_a_warning() {
    let (world, orders, _) = watched();
    world.config(&format!("{UNTIMED}reference = 'train.csv'"));
    write(
        &world,
        "train.csv",
        Load {
            rows: 5000,
            ..USUAL
        },
    );
    write(
        &world,
        "orders.csv",
        Load {
            rows: 5000,
            amount: Some(105.0),
            ..USUAL
        },
    );
    assert_eq!(world.scan().finding(&orders, CHECK)["severity"], "warn");
    std::fs::remove_file(world.sandbox.path("train.csv")).unwrap();
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn labels_are_named_only_where_the_rule_says_and_ignored_columns_are_left_out() {
    let (world, orders) = pinned();
    write(
        &world,
        "orders.csv",
        Load {
            country: "Zanzibar",
            ..SHIFTED
        },
    );
    let told = format!("{} {}", world.scan().json, world.only_incident().info);
    assert!(
        !["Zanzibar", "Chile", "median"]
            .iter()
            .any(|raw| told.contains(raw)),
        "{told}"
    );
    world.config(&format!(
        "{UNTIMED}show_values = ['COUNTRY']\nignore_columns = ['Amount']"
    ));
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["column_count"],
        1
    );
    assert_contains(world.only_incident().description(), "Zanzibar");
}

#[test]
fn a_wide_table_that_drifts_throughout_makes_a_small_incident() {
    let (world, orders, _) = watched();
    let table = |offset: u32| {
        let line =
            |cell: &dyn Fn(u32) -> String| (0..300).map(cell).collect::<Vec<_>>().join(",") + "\n";
        let rows = (0..100).map(|row| line(&|_| format!("{}.5", offset + row % 37)));
        line(&|column| format!("a_rather_long_name_of_a_feature_{column}"))
            + &rows.collect::<String>()
    };
    world.config(&format!("{UNTIMED}reference = 'train.csv'"));
    world.sandbox.write("train.csv", table(0));
    world.sandbox.write("orders.csv", table(20));
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["column_count"],
        300
    );
    assert!(world.only_incident().description().len() < 20_000);
    world.scan_writes_nothing();
}

#[test]
fn an_unreadable_source_is_unknown_and_no_source_is_no_check() {
    let (mut world, orders) = drifted();
    let users = world.table("users");
    world.model("fraud", &[&users]);
    std::fs::remove_file(world.sandbox.path("orders.csv")).unwrap();
    let report = world.scan_writes_nothing();
    assert_contains(report.gap(&orders, CHECK), "cannot read orders.csv");
    assert!(report.passed(&users, CHECK) && report.passed(&users, "freshness"));
}

#[test]
fn a_drifted_column_that_cannot_be_judged_keeps_its_incident() {
    let (world, orders) = drifted();
    let ids =
        (0..600).map(|row| format!("{row},{}\n", if row % 2 == 0 { "Chile" } else { "Norway" }));
    world.sandbox.write(
        "train.csv",
        format!("weight,country\n{}", ids.collect::<String>()),
    );
    world.config(&format!(
        "{UNTIMED}reference = 'train.csv'\nignore_columns = ['weight']"
    ));
    assert_contains(
        world.scan_writes_nothing().gap(&orders, CHECK),
        "amount had drifted and cannot be judged",
    );
    write(&world, "orders.csv", Load { rows: 8, ..USUAL });
    assert_contains(
        world.scan_writes_nothing().gap(&orders, CHECK),
        "no column could be judged",
    );
}

#[test]
fn an_accepted_baseline_stands_until_the_reference_setting_changes() {
    let (world, orders, _) = watched();
    world.config(&format!("{UNTIMED}reference = 'train.csv'"));
    write(&world, "train.csv", USUAL);
    write(&world, "orders.csv", SHIFTED);
    world.scan();
    assert_contains(
        &world.run(&["accept", &orders]).exits(0).stdout,
        "Accepted the distribution",
    );
    assert!(!world.only_incident().is_open());
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    world.lose_state();
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));

    write(&world, "retrain.csv", USUAL);
    world.config(&format!("{UNTIMED}reference = 'retrain.csv'"));
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn no_action_required_accepts_what_the_person_saw_once() {
    let (mut world, orders) = drifted();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    write(
        &world,
        "orders.csv",
        Load {
            amount: Some(140.0),
            ..USUAL
        },
    );
    assert_eq!(world.scan().actions(), [1, 0, 0]);

    world.resolve_by_hand(&world.open_incidents()[0], "NO_ACTION_REQUIRED");
    write(
        &world,
        "orders.csv",
        Load {
            amount: Some(140.0),
            weight: 80.0,
            ..USUAL
        },
    );
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(
        world.open_incidents()[0].evidence()["fault"],
        json!(["values:weight"])
    );
}

#[test]
fn resolving_as_fixed_moves_no_baseline() {
    let (mut world, orders) = drifted();
    world.resolve_by_hand(&world.only_incident(), "FIXED");
    assert_eq!(
        world.scan_writes_nothing().finding(&orders, CHECK)["held"],
        "a person resolved its incident"
    );
}

#[test]
fn after_losing_the_state_an_incident_waits_for_a_reference_or_an_acceptance() {
    for remedy in ["reference", "accept"] {
        let (world, orders) = drifted();
        world.lose_state();
        for _ in 0..2 {
            assert_contains(world.scan_writes_nothing().gap(&orders, CHECK), "is lost");
        }
        if remedy == "accept" {
            world.run(&["accept", &orders]).exits(0);
        } else {
            world.config(&format!("{UNTIMED}reference = 'train.csv'"));
            write(&world, "train.csv", USUAL);
            assert_eq!(world.scan().actions(), [0, 1, 0]);
            write(&world, "orders.csv", USUAL);
        }
        assert!(world.scan().passed(&orders, CHECK));
        assert!(!world.only_incident().is_open());
    }
}

#[test]
fn a_baseline_recorded_while_the_incident_was_hidden_cannot_resolve_it() {
    let (mut world, orders) = drifted();
    let incident = world.only_incident();
    world.resolve_by_hand(&incident, "FIXED");
    world.lose_state();
    world.wait(1);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    world.edit(&incident, |info| info.clone_from(&incident.info));
    assert_contains(world.scan_writes_nothing().gap(&orders, CHECK), "is lost");
}

#[test]
fn the_newest_complete_day_is_judged_against_the_days_before_it() {
    let (mut world, orders) = timed(15, |_| USUAL);
    let morning: Vec<_> = SHIFTED
        .lines(midnight(&world, 0))
        .lines()
        .take(250)
        .map(str::to_owned)
        .collect();
    world
        .sandbox
        .write("orders/today.csv", HEADER.to_owned() + &morning.join("\n"));
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    assert!(world.scan().passed(&orders, CHECK));
    std::fs::remove_file(world.sandbox.path("orders/today.csv")).unwrap();
    next_day(&mut world, &orders, SHIFTED);
    let report = world.scan();
    let evidence = &report.finding(&orders, CHECK)["evidence"];
    assert_eq!(
        evidence["window"],
        json!({"start": "2026-03-02T00:00:00Z", "end": "2026-03-03T00:00:00Z"})
    );
    assert_eq!(evidence["columns"][0]["reference"]["rows"], 15 * 600);
    next_day(&mut world, &orders, SHIFTED);
    world.scan_writes_nothing();
    next_day(&mut world, &orders, USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn accepting_one_column_leaves_the_others_their_history() {
    let swinging = |day: i64, load: Load| Load {
        weight: 50.0 + [0.0, 5.0, -5.0][day as usize % 3],
        ..load
    };
    let (mut world, orders) = timed(22, |day| swinging(day, USUAL));
    world.scan();
    next_day(&mut world, &orders, swinging(1, SHIFTED));
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_contains(
        &world.run(&["accept", &orders]).exits(0).stdout,
        "the present values of amount.",
    );
    for day in 2..8 {
        next_day(
            &mut world,
            &orders,
            swinging(
                day,
                Load {
                    amount: Some(117.0 + day as f64),
                    ..USUAL
                },
            ),
        );
        assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    }
    next_day(&mut world, &orders, USUAL);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_few_days_of_rows_are_not_pinned_as_a_baseline() {
    let (world, orders) = timed(3, |_| USUAL);
    assert_contains(world.scan().gap(&orders, CHECK), "needs 7 days of rows");
    (4..9).for_each(|days_ago| load_day(&world, days_ago, USUAL));
    world.config(TIMED);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
}

#[test]
fn a_serving_log_is_compared_with_the_training_data_but_not_its_label() {
    let mut world = World::new();
    let orders = world.table("orders");
    let model = world.model_with("churn", json!({}));
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": orders}]}),
    );
    let log = world.table("served");
    world.config(&format!(
        "{UNTIMED}[[model]]\nsource = 'served.csv'\nlog_dataset = '{log}'"
    ));
    let labelled = USUAL.lines(midnight(&world, 9)).replace('\n', ",yes\n");
    world
        .sandbox
        .write("orders.csv", HEADER.replace('\n', ",churned\n") + &labelled);
    write(&world, "served.csv", USUAL);
    assert!(world.scan().passed(&model, CHECK));
    write(&world, "served.csv", SHIFTED);
    assert_eq!(world.scan().model(&model)["status"], "failing");
    let incident = world.only_incident();
    assert_eq!(incident.evidence()["entity"], json!(model));
    // DataHub takes an incident on a model from 1.7 on.
    assert!([json!(model), json!(log)].contains(&incident.info["entities"][0]));
    world.scan_writes_nothing();
    world.run(&["accept", &model]).exits(0);
    assert!(world.scan_writes_nothing().passed(&model, CHECK));
}

#[test]
fn a_model_with_no_dataset_gets_an_incident_or_says_why_not() {
    let mut world = World::new();
    let model = world.model_with("churn", json!({}));
    world.config("[[model]]\nsource = 'served.csv'\nreference = 'train.csv'");
    write(&world, "train.csv", USUAL);
    write(&world, "served.csv", SHIFTED);
    let report = world.scan();
    assert_eq!((report.code, &report.json["errors"]), (1, &json!([])));
    match report.finding(&model, CHECK)["held"].as_str() {
        Some(reason) => assert_contains(reason, "name one as `log_dataset`"),
        None => assert_eq!(world.only_incident().info["entities"], json!([model])),
    }
    world.scan_writes_nothing();
}

#[test]
fn accept_as_of_makes_a_weekly_snapshot_the_baseline() {
    let (mut world, orders) = pinned();
    world.wait(8 * 24);
    world.modified(&orders, 1);
    write(&world, "orders.csv", SHIFTED);
    world.run(&["accept", &orders]).exits(0);
    assert!(world.scan().passed(&orders, CHECK));
    assert_contains(
        &world
            .run(&["accept", &orders, "--as-of", "2026-02-01"])
            .exits(2)
            .stderr,
        "there are 2026-03-02",
    );
    assert_contains(
        &world
            .run(&["accept", &orders, "--as-of", "2026-03-05"])
            .exits(0)
            .stdout,
        "snapshot of 2026-03-02",
    );
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world
        .run(&["accept", &orders, "--as-of", "2026-03-10"])
        .exits(0);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn accept_as_of_reads_the_week_from_a_source_that_still_has_it() {
    let (world, orders) = timed(30, |day| if day > 20 { USUAL } else { SHIFTED });
    assert_contains(
        &world
            .run(&["accept", &orders, "--as-of", "2026-02-08"])
            .exits(0)
            .stdout,
        "week up to 2026-02-08",
    );
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["columns"][0]["reference"]["rows"],
        7 * 600
    );
}

#[test]
fn a_serving_log_that_has_stopped_is_not_healthy() {
    let (mut world, _) = timed(9, |_| USUAL);
    let model = world.urn("mlModel", "mlflow", "churn");
    world.config("[[model]]\nsource = 'orders/'\ntime_column = 'at'");
    world.scan();
    assert!(world.scan().passed(&model, CHECK));
    world.wait(7 * 24);
    assert_contains(
        world.scan().gap(&model, CHECK),
        "its serving log ends at 2026-03-01",
    );
}

#[test]
fn charts_are_kept_and_an_unchanged_source_is_not_compared_again() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(TIMED);
    (2..20).for_each(|day| {
        load_day(
            &world,
            day,
            Load {
                rows: if day == 3 { 0 } else { 600 },
                ..USUAL
            },
        )
    });
    load_day(&world, 1, SHIFTED);
    let first_pass = world.now;
    world.scan();
    world.wait(1);
    world.scan().finding(&orders, CHECK);

    let (charts, stored) = block_on(async {
        let app = world.app().await;
        let stored = app
            .store
            .get_of_kind::<Histograms>("histograms", &[&orders])
            .await;
        (
            charts(&app, &[Urn::new(&*orders)]).await.unwrap(),
            stored.unwrap(),
        )
    });
    let histograms = &stored[&orders];
    assert_eq!(histograms.at, first_pass);
    let days = charts
        .iter()
        .find_map(|(_, chart)| match chart {
            Chart::RowsByDay(days) => Some(days),
            _ => None,
        })
        .unwrap();
    let worst = &histograms.columns[0];
    assert_eq!(
        (&*worst.name, worst.drifted, worst.may_show_values),
        ("amount", true, false)
    );
    assert!((worst.bars.iter().map(|bar| bar.current).sum::<f64>() - 1.0).abs() < 1e-6);
    let failing: Vec<_> = days
        .iter()
        .filter(|day| day.is_failing)
        .map(|day| (day.date.to_string(), day.rows))
        .collect();
    assert_eq!(
        (days.len(), failing),
        (18, vec![("2026-02-27".to_owned(), 0)])
    );
}

#[test]
fn a_column_that_only_older_or_newer_files_have_raises_nothing() {
    let (mut world, orders) = timed(15, |_| USUAL);
    let with_column = |world: &World, name: &str, days_ago| {
        let start = midnight(world, days_ago);
        let text =
            HEADER.replace('\n', &format!(",{name}\n")) + &USUAL.lines(start).replace('\n', ",1\n");
        let file = format!("orders/{}.csv", start.as_second());
        world.sandbox.write(&file, text);
        world.sandbox.path(&file)
    };
    let oldest = with_column(&world, "retired", 200);
    with_column(&world, "added", 1);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    assert!(world.scan().passed(&orders, CHECK));
    world.run(&["accept", &orders]).exits(0);
    std::fs::remove_file(oldest).unwrap();
    world.wait(1);
    assert!(world.scan().passed(&orders, CHECK));
}

#[test]
fn an_unreadable_cell_is_reported_without_its_text() {
    let (world, orders) = timed(1, |_| USUAL);
    world.sandbox.write(
        "orders/shifted.csv",
        format!("{HEADER}ada@example.com,1,2,Chile\n"),
    );
    let report = world.scan();
    assert_contains(
        report.gap(&orders, CHECK),
        "on line 2, text shaped like `aaa@aaaaaaa.aaa`",
    );
    assert!(!report.json.to_string().contains("ada@"));
}

#[test]
fn drift_from_a_baseline_taken_after_a_resolution_gets_an_incident() {
    let (mut world, orders) = drifted();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    world.lose_state();
    world.wait(1);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    world.wait(1);
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_static_file_does_not_drift_from_itself_on_its_last_day() {
    let (world, orders) = timed(30, |days_ago| if days_ago == 1 { SHIFTED } else { USUAL });
    world.config(&format!("{TIMED}freshness = 'static'"));
    world.scan();
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    load_day(
        &world,
        2,
        Load {
            amount: None,
            rows: 20_000,
            ..USUAL
        },
    );
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}
