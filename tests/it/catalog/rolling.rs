//! A source with a time column, judged day after day against its recent healthy history.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::rows::{HEADER, Load, SHIFTED, TIMED, USUAL, load_day, midnight, next_day, timed};
use crate::support::{
    assert_contains,
    world::{Report, World},
};

const CHECK: &str = "distribution";
/// With a standard deviation of 10 still, so only the mean tells.
const IN_CENTS: Load = amount(10_000.0);

const fn amount(mean: f64) -> Load {
    Load {
        amount: Some(mean),
        ..USUAL
    }
}

/// Four usual weeks, scanned once.
fn watching() -> (World, String) {
    let (world, orders) = timed(29, |_| USUAL);
    assert_eq!(world.scan().gap(&orders, CHECK), "baseline recorded");
    (world, orders)
}

/// Loads a day for each of `loads`, and scans once at the end.
fn after(world: &mut World, table: &str, loads: impl IntoIterator<Item = Load>) -> Report {
    for load in loads {
        next_day(world, table, load);
    }
    world.scan()
}

fn severities(report: &Report) -> Vec<&str> {
    let findings = report.findings().iter();
    findings
        .filter_map(|own| own["severity"].as_str())
        .collect()
}

/// Rewrites yesterday's file, cell by cell. The cells are the time, amount, weight and country.
fn change_yesterday(world: &World, change: impl Fn(usize, &mut [String])) {
    let start = midnight(world, 1);
    let mut text = HEADER.to_owned();
    for (row, line) in USUAL.lines(start).lines().enumerate() {
        let mut cells: Vec<_> = line.split(',').map(str::to_owned).collect();
        change(row, &mut cells);
        text += &(cells.join(",") + "\n");
    }
    world
        .sandbox
        .write(&format!("orders/{}.csv", start.as_second()), text);
}

fn times_100(_: usize, cells: &mut [String]) {
    cells[1] = (cells[1].parse::<f64>().unwrap() * 100.0).to_string();
}

#[test]
fn slow_movement_is_noted_and_opens_no_incident_unless_the_column_is_pinned() {
    let (mut world, orders) = watching();
    let mut day = 0.0;
    let mut report = world.scan();
    for _ in 0..10 {
        let week = std::iter::repeat_with(|| {
            day += 1.0;
            amount(100.0 + 0.25 * day)
        });
        report = after(&mut world, &orders, week.take(6));
        assert_eq!((report.code, world.incidents().len()), (0, 0), "day {day}");
    }
    let moved = report.finding(&orders, CHECK);
    assert_eq!(
        (&moved["severity"], &moved["incident"]),
        (&json!("info"), &Value::Null)
    );
    assert_contains(moved["title"].as_str().unwrap(), "amount has moved");
    let column = &moved["evidence"]["columns"][0];
    assert!(column["psi"].as_f64() > Some(1.0) && column["ks_statistic"].as_f64() > Some(0.4));
    assert_eq!(report.json["models"][0]["status"], "ok");
    world.scan_with(&["--html", "page.html"]);
    let page = std::fs::read_to_string(world.sandbox.path("page.html")).unwrap();
    assert_contains(&page, "amount has moved");

    world.config(&format!("{TIMED}columns.Amount = {{ pinned = true }}"));
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.run(&["accept", &orders]).exits(0);
    assert!(world.scan().passed(&orders, CHECK));
}

#[test]
fn a_change_of_unit_is_critical_and_stays_open_however_long_it_lasts() {
    let (mut world, orders) = watching();
    next_day(&mut world, &orders, USUAL);
    change_yesterday(&world, times_100);
    let finding = world.scan().finding(&orders, CHECK).clone();
    assert_eq!(finding["severity"], "critical");
    assert_eq!(
        finding["evidence"]["columns"][0]["diagnosis"],
        "unit_change"
    );
    assert_contains(
        world.only_incident().description(),
        "It looks like a change of unit",
    );
    assert_contains(finding["next_step"].as_str().unwrap(), "whether the unit");
    for _ in 0..4 {
        for _ in 0..20 {
            next_day(&mut world, &orders, USUAL);
            change_yesterday(&world, times_100);
        }
        assert_eq!(severities(&world.scan()), ["critical"]);
    }
    assert_eq!(after(&mut world, &orders, [USUAL]).actions(), [0, 0, 1]);
    assert_eq!(world.only_incident().info["status"]["stage"], "FIXED");
    assert_eq!(after(&mut world, &orders, [IN_CENTS]).actions()[0], 1);
}

#[test]
fn a_mild_step_that_lasts_becomes_a_move_and_a_large_one_does_not() {
    let (mut world, orders) = watching();
    let stepped = Load {
        weight: 70.0,
        ..amount(107.0)
    };
    assert_eq!(severities(&after(&mut world, &orders, [stepped])), ["warn"]);
    let report = after(&mut world, &orders, [stepped; 7]);
    assert_eq!(severities(&report), ["warn", "info"]);
    assert_eq!(
        world.only_incident().evidence()["fault"],
        json!(["values:weight"])
    );

    // On a shared server, a second world would wait for this one's turn to end.
    drop(world);
    let (mut world, orders) = watching();
    after(&mut world, &orders, [amount(107.0)]);
    let report = after(&mut world, &orders, [amount(107.0); 6]);
    assert_eq!(severities(&report), ["info"]);
    assert!(report.finding(&orders, CHECK)["evidence"]["columns"][0]["stepped_at"].is_string());
    let status = &world.only_incident().info["status"];
    assert_eq!(status["stage"], "NO_ACTION_REQUIRED");
    assert_contains(status["message"].as_str().unwrap(), "no sign of breakage");
    assert_eq!(
        after(&mut world, &orders, [amount(107.0)]).actions(),
        [0, 0, 0]
    );
}

#[test]
fn nulls_that_creep_up_are_a_fault() {
    let (mut world, orders) = watching();
    for day in 1..=60 {
        next_day(&mut world, &orders, USUAL);
        change_yesterday(&world, |row, cells| {
            if row * 7 % 600 < day {
                cells[2].clear();
            }
        });
        if day % 6 == 0 {
            world.scan();
        }
    }
    let open = world.open_incidents();
    assert_eq!(open[0].evidence()["fault"], json!(["nulls:weight"]));
}

#[test]
fn a_fault_that_began_between_two_passes_stays_out_of_the_history() {
    let (mut world, orders) = watching();
    assert_eq!(
        after(&mut world, &orders, [SHIFTED; 5]).actions(),
        [1, 0, 0]
    );
}

#[test]
fn a_fault_that_came_and_went_before_the_first_pass_is_not_taken_as_usual() {
    let (mut world, orders) = timed(40, |day| match day {
        10..14 => Load {
            country: "CHILE",
            ..USUAL
        },
        _ => USUAL,
    });
    world.scan();
    assert!(world.scan().passed(&orders, CHECK));
    let recased = Load {
        country: "CHILE",
        ..USUAL
    };
    assert_eq!(after(&mut world, &orders, [recased]).actions(), [1, 0, 0]);
}

#[test]
fn a_lost_state_is_counted_again_from_the_rows_before_the_fault() {
    let (mut world, orders) = watching();
    after(&mut world, &orders, [IN_CENTS]);
    after(&mut world, &orders, [IN_CENTS; 9]);
    world.lose_state();
    world.scan().finding(&orders, CHECK);
    assert!(world.only_incident().is_open());
    assert_eq!(after(&mut world, &orders, [USUAL]).actions(), [0, 0, 1]);
}

#[test]
fn a_repair_in_place_and_late_rows_are_noticed() {
    let (mut world, orders) = watching();
    assert_eq!(after(&mut world, &orders, [IN_CENTS]).actions(), [1, 0, 0]);
    load_day(&world, 1, USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);

    let late = Load {
        rows: 300,
        amount: None,
        ..USUAL
    };
    let lines = late.lines(midnight(&world, 1));
    world
        .sandbox
        .write("orders/late.csv", HEADER.to_owned() + &lines);
    let finding = world.scan().finding(&orders, CHECK).clone();
    assert_eq!(finding["evidence"]["columns"][0]["current"]["rows"], 900);
}

#[test]
fn the_history_outlasts_the_rows_that_it_was_counted_from() {
    let (mut world, orders) = watching();
    for days_ago in 2..=29 {
        let file = format!("orders/{}.csv", midnight(&world, days_ago).as_second());
        std::fs::remove_file(world.sandbox.path(&file)).unwrap();
    }
    let report = after(&mut world, &orders, [SHIFTED]);
    let column = &report.finding(&orders, CHECK)["evidence"]["columns"][0];
    assert_eq!(column["reference"]["rows"], 29 * 600);
}

#[test]
fn a_column_has_its_own_severity_and_threshold() {
    let (mut world, orders) = watching();
    let both = Load {
        amount: None,
        weight: 57.0,
        ..USUAL
    };
    assert_eq!(
        severities(&after(&mut world, &orders, [both])),
        ["critical"]
    );
    let tuned = |keys: &str| {
        world.config(&format!("{TIMED}{keys}"));
        world.scan()
    };
    let report = tuned("columns.amount.max_severity = 'warn'\ncolumns.weight.psi_threshold = 2");
    assert_eq!(severities(&report), ["warn"]);
    assert_eq!(
        world.only_incident().evidence()["fault"],
        json!(["all_null:amount"])
    );
    let report = tuned("columns.amount.max_severity = 'info'\ncolumns.weight.psi_threshold = 2");
    assert_eq!((severities(&report), report.code), (vec!["info"], 0));
    assert!(!world.only_incident().is_open());

    world.config(&format!("{TIMED}columns.amount.psi_threshold = 0"));
    assert_contains(
        &world.run(&["scan"]).exits(2).stderr,
        "must be a number above 0",
    );
}

#[test]
fn one_column_can_be_accepted_while_another_still_fails() {
    let (mut world, orders) = watching();
    let both = Load {
        weight: 80.0,
        ..SHIFTED
    };
    after(&mut world, &orders, [both]);
    let accept = |column| world.run(&["accept", &orders, "--column", column]);
    assert_contains(&accept("wieght").exits(2).stderr, "no column `wieght`");
    assert_contains(
        &accept("WEIGHT").exits(0).stdout,
        "the present values of weight.",
    );
    world.scan();
    assert_eq!(
        world.open_incidents()[0].evidence()["fault"],
        json!(["values:amount"])
    );
    accept("amount").exits(0);
    assert_eq!(world.open_incidents(), []);
    assert!(after(&mut world, &orders, [both; 9]).passed(&orders, CHECK));
}

#[test]
fn an_hour_is_held_against_the_same_hour_of_other_days() {
    // Amounts climb through each day, and the first two hours bring few rows.
    let day = |world: &World, days_ago, hours: i64, broken_hour| {
        let start = midnight(world, days_ago);
        let mut text = HEADER.to_owned();
        for hour in 0..hours {
            let from = start + SignedDuration::from_hours(hour);
            let mut load = amount(100.0 + 3.0 * hour as f64);
            load.rows = if hour < 2 { 4 } else { 60 };
            load.weight += if Some(hour) == broken_hour { 40.0 } else { 0.0 };
            for (minute, line) in (0..).zip(load.lines(from).lines()) {
                let at = from + SignedDuration::from_mins(59 - minute);
                text += &format!("{at},{}\n", line.split_once(',').unwrap().1);
            }
        }
        world
            .sandbox
            .write(&format!("orders/{}.csv", start.as_second()), text);
    };
    let (mut world, orders) = timed(0, |_| USUAL);
    world.config(&format!("{TIMED}window = '1h'"));
    world.now = midnight(&world, 0);
    (1..12).for_each(|days_ago| day(&world, days_ago, 24, None));
    world.scan();
    for hours in 1..=12 {
        world.wait(1);
        day(&world, 0, hours, Some(11));
        let report = world.scan();
        assert!(
            report.find("unknown", &orders, CHECK).is_none(),
            "{hours}: {}",
            report.json
        );
        assert_eq!(world.incidents().len(), usize::from(hours == 12), "{hours}");
    }
    assert_eq!(
        world.only_incident().evidence()["fault"],
        json!(["values:weight"])
    );
}

#[test]
fn a_window_of_a_week_slides_by_the_day() {
    let few = |load| Load { rows: 15, ..load };
    let (mut world, orders) = timed(60, |_| few(USUAL));
    world.config(&format!("{TIMED}window = '7d'"));
    world.scan();
    assert!(after(&mut world, &orders, [few(USUAL)]).passed(&orders, CHECK));
    assert_eq!(
        after(&mut world, &orders, [few(IN_CENTS); 2]).actions(),
        [1, 0, 0]
    );
    assert_eq!(
        after(&mut world, &orders, [few(USUAL); 7]).actions(),
        [0, 0, 1]
    );
}

#[test]
fn ids_that_count_up_are_no_fault() {
    let (mut world, orders) = timed(0, |_| USUAL);
    let load = |world: &World, days_ago| {
        let start = midnight(world, days_ago);
        let lines = USUAL.lines(start);
        let rows = (start.as_second()..).zip(lines.lines());
        let text: String = rows.map(|(id, line)| format!("{id},{line}\n")).collect();
        world.sandbox.write(
            &format!("orders/{start}.csv").replace(':', ""),
            format!("id,{HEADER}{text}"),
        );
    };
    (1..=12).for_each(|days_ago| load(&world, days_ago));
    world.scan();
    for _ in 0..3 {
        world.wait(24);
        world.modified(&orders, 1);
        load(&world, 1);
        assert_eq!(world.scan().findings(), [] as [Value; 0]);
    }
}

#[test]
fn a_fault_in_the_newest_day_is_reported_by_the_first_pass() {
    let (world, _) = timed(21, |day| if day == 1 { IN_CENTS } else { USUAL });
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    world.scan_writes_nothing();
}
