use rusqlite::Connection;
use serde_json::json;

use super::rows::{HEADER, Load, USUAL, load_day, midnight, next_day, timed, write};
use crate::support::{assert_contains, world::World};

const CHECK: &str = "volume";

fn rows(rows: u32) -> Load {
    Load { rows, ..USUAL }
}

#[test]
fn a_pipeline_whose_metadata_says_fresh_has_a_stalled_stage_and_an_empty_day() {
    let mut world = World::new();
    let [raw, staging, mart] =
        ["raw_trips", "staging_trips", "mart_trips"].map(|name| world.table(name));
    world.upstreams(&staging, &[&raw]);
    world.upstreams(&mart, &[&staging]);
    world.model("risk", &[&mart]);
    let database = Connection::open(world.sandbox.path("taxi.db")).unwrap();
    let mut config = String::new();
    for (table, newest_day, empty_day) in [
        ("raw_trips", 1, 0),
        ("staging_trips", 4, 0),
        ("mart_trips", 4, 9),
    ] {
        database
            .execute_batch(&format!(
                "BEGIN; CREATE TABLE {table} (at TEXT, amount REAL)"
            ))
            .unwrap();
        for day in (newest_day..30).filter(|day| *day != empty_day) {
            for line in rows(100).lines(midnight(&world, day)).lines() {
                let cells: Vec<_> = line.split(',').collect();
                database
                    .execute(
                        &format!("INSERT INTO {table} VALUES (?, ?)"),
                        [cells[0], cells[1]],
                    )
                    .unwrap();
            }
        }
        database.execute_batch("COMMIT").unwrap();
        config += &format!(
            "[[dataset]]\nmatch = '*{table}'\nsource = 'sqlite://taxi.db?table={table}'\ntime_column = 'at'\n"
        );
    }
    assert_eq!(world.scan().code, 0);

    world.config(&config);
    let report = world.scan();
    assert!(
        report.passed(&raw, "freshness")
            && report.passed(&raw, CHECK)
            && report.passed(&staging, CHECK)
    );
    assert_eq!(
        report.finding(&staging, "freshness")["evidence"]["signal"],
        "newestRow"
    );
    assert_eq!(report.finding(&mart, "freshness")["caused_by"], staging);
    assert_contains(
        report.finding(&mart, CHECK)["title"].as_str().unwrap(),
        "loaded no rows on 2026-02-21",
    );
    let mut raised: Vec<_> = world
        .incidents()
        .iter()
        .map(|it| format!("{} {}", it.info["type"], it.info["entities"][0]))
        .collect();
    raised.sort();
    assert_eq!(
        raised,
        [
            format!(r#""FRESHNESS" "{staging}""#),
            format!(r#""VOLUME" "{mart}""#)
        ]
    );
    world.scan_writes_nothing();
}

#[test]
fn an_empty_day_stays_until_it_is_backfilled_or_ages_out() {
    let (mut world, orders) = timed(30, |day| rows(if [5, 14].contains(&day) { 0 } else { 600 }));
    assert_eq!(world.scan().finding(&orders, CHECK)["severity"], "critical");
    assert_eq!(
        world.only_incident().evidence()["fault"],
        json!(["too_few:2026-02-16", "too_few:2026-02-25"])
    );
    next_day(&mut world, &orders, USUAL);
    world.scan();
    assert_eq!(
        world.only_incident().evidence()["fault"],
        json!(["too_few:2026-02-25"])
    );
    load_day(&world, 6, USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn fourteen_days_are_enough_and_quiet_weekends_are_no_fault() {
    let by_weekday = |day: i64| {
        rows(if [1, 2].contains(&day.rem_euclid(7)) {
            150
        } else {
            600
        })
    };
    let (mut world, orders) = timed(14, by_weekday);
    assert_contains(world.scan().gap(&orders, CHECK), "14 days");
    for day in 0..9 {
        next_day(&mut world, &orders, by_weekday(-day));
        assert!(world.scan().passed(&orders, CHECK), "day {day}");
    }
    next_day(&mut world, &orders, rows(1200));
    let report = world.scan();
    assert_eq!(report.finding(&orders, CHECK)["severity"], "warn");
    assert_contains(
        world.only_incident().title(),
        "loaded too many rows on 2026-03-11",
    );
}

#[test]
fn a_lasting_collapse_never_becomes_usual_until_it_is_accepted() {
    let (mut world, orders) = timed(16, |_| USUAL);
    let days = |world: &mut World, days: i64, load: Load| {
        (0..days).for_each(|_| next_day(world, &orders, load));
        world.scan()
    };
    days(&mut world, 2, rows(100));
    let incident = world.only_incident();
    for _ in 0..2 {
        days(&mut world, 10, rows(100)).finding(&orders, CHECK);
    }
    world.lose_state();
    world.scan().finding(&orders, CHECK);
    assert_eq!(world.only_incident(), incident);

    assert_contains(
        &world.run(&["accept", &incident.urn]).exits(0).stdout,
        "the row counts from 2026-03-02",
    );
    for _ in 0..3 {
        assert!(days(&mut world, 6, rows(100)).passed(&orders, CHECK));
    }
    days(&mut world, 1, rows(25)).finding(&orders, CHECK);
}

#[test]
fn no_action_required_accepts_one_day_and_not_the_next_fault() {
    let (mut world, orders) = timed(20, |day| rows(if day == 3 { 0 } else { 600 }));
    world.scan();
    world.resolve_by_hand(&world.only_incident(), "NO_ACTION_REQUIRED");
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    world.lose_state();
    assert!(world.scan_writes_nothing().passed(&orders, CHECK));
    next_day(&mut world, &orders, rows(0));
    next_day(&mut world, &orders, USUAL);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_source_that_loses_every_row_is_a_finding() {
    let (world, orders) = timed(3, |_| USUAL);
    world.scan();
    (1..=3).for_each(|day| load_day(&world, day, rows(0)));
    assert_contains(
        world.scan().finding(&orders, CHECK)["title"]
            .as_str()
            .unwrap(),
        "was empty",
    );
    load_day(&world, 1, USUAL);
    (2..=16).for_each(|day| load_day(&world, day, USUAL));
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_date_counts_to_the_end_of_its_day_and_a_future_row_hides_no_stall() {
    let (mut world, orders) = timed(0, |_| USUAL);
    world.sandbox.write(
        "orders/all.csv",
        format!("{HEADER}2026-02-28,1,1,a\n2026-03-01,1,1,a\n9999-12-31,1,1,a\n"),
    );
    assert!(world.scan().passed(&orders, "freshness"));
    world.wait(13);
    world.modified(&orders, 0);
    assert_eq!(
        world.scan().finding(&orders, "freshness")["evidence"]["last_write"],
        "2026-03-02T00:00:00Z"
    );
}

#[test]
fn inserts_that_count_their_rows_show_an_empty_load_and_its_backfill() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    let insert = |world: &mut World, hours_ago: i64, rows: i64| {
        for reported in [hours_ago, 0] {
            let times = (world.ago(hours_ago), world.ago(reported));
            let value = json!({"operationType": "INSERT", "lastUpdatedTimestamp": times.0, "timestampMillis": times.1, "numAffectedRows": rows});
            world.catalog.ingest(&orders, "operation", value, json!({}));
        }
    };
    (0..20).for_each(|day| insert(&mut world, 24 * day + 1, 5000 + 37 * (day % 5)));
    assert!(world.scan().passed(&orders, CHECK));
    for (rows, actions) in [
        (0, [1, 0, 0]),
        (5100, [0, 0, 0]),
        (10_050, [0, 0, 1]),
        (4900, [0, 0, 0]),
    ] {
        world.wait(24);
        insert(&mut world, 1, rows);
        assert_eq!(world.scan().actions(), actions, "after {rows} rows");
    }
}

#[test]
fn a_source_without_a_time_column_is_judged_by_its_total() {
    let (mut world, orders) = timed(0, |_| USUAL);
    world.config(super::rows::UNTIMED);
    for day in 0..14 {
        write(&world, "orders.csv", rows(600 + 7 * (day % 2)));
        world.scan();
        world.wait(24);
        world.modified(&orders, 1);
    }
    assert!(world.scan().passed(&orders, CHECK));
    // A look back loses no history.
    world.wait(-24 * 12);
    world.scan_with(&["--fail-on", "never"]);
    world.wait(24 * 12);
    assert!(world.scan().passed(&orders, CHECK));
    // A count under a clock that ran ahead does not stand for the present.
    world.wait(24 * 365);
    world.scan_with(&["--fail-on", "never"]);
    world.wait(1 - 24 * 365);
    world.modified(&orders, 0);
    world.scan();
    write(&world, "orders.csv", rows(100));
    assert_contains(
        world.scan().finding(&orders, CHECK)["title"]
            .as_str()
            .unwrap(),
        "held too few rows",
    );
    write(&world, "orders.csv", USUAL);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_holiday_is_noted_and_a_slight_dip_is_over_with_its_day() {
    let (mut world, orders) = timed(0, |_| USUAL);
    world.now = "2026-12-24T12:00:00Z".parse().unwrap();
    (1..30).for_each(|days_ago| load_day(&world, days_ago, USUAL));
    let mut day = |count| {
        next_day(&mut world, &orders, rows(count));
        let report = world.scan();
        let finding = report.find("findings", &orders, "volume");
        (finding.map(|own| own["severity"].clone()), report.actions())
    };
    assert_eq!(day(150), (Some("info".into()), [0, 0, 0]));
    assert_eq!(day(30).1, [0, 0, 0]);
    assert_eq!(day(600).1, [0, 0, 0]);
    assert_eq!(day(250), (Some("warn".into()), [1, 0, 0]));
    assert_eq!(day(600), (Some("info".into()), [0, 0, 1]));
    assert_eq!(
        world.only_incident().info["status"]["stage"],
        "NO_ACTION_REQUIRED"
    );
}

#[test]
fn a_busy_holiday_is_noted_and_a_busy_day_after_it_is_a_fault() {
    let (mut world, orders) = timed(0, |_| USUAL);
    // The day that is loaded next is Black Friday.
    world.now = "2026-11-27T12:00:00Z".parse().unwrap();
    (1..30).for_each(|days_ago| load_day(&world, days_ago, USUAL));
    next_day(&mut world, &orders, rows(1800));
    let report = world.scan();
    let title = report.finding(&orders, "volume")["title"].as_str().unwrap();
    assert_contains(title, "was busy on 2026-11-27");
    assert!(world.incidents().is_empty());
    next_day(&mut world, &orders, rows(1800));
    assert_eq!(world.scan().actions(), [1, 0, 0]);
}

#[test]
fn a_daily_scan_sees_a_missing_load_on_its_first_day() {
    let (mut world, orders) = timed(20, |_| USUAL);
    world.scan();
    next_day(&mut world, &orders, USUAL);
    assert!(world.scan().passed(&orders, "freshness"));
    world.wait(24);
    world.scan().finding(&orders, "freshness");
}
