use dataforge::{
    domain::{Activity, Operation, OperationKind, Snapshot},
    monitor::{
        checks::freshness::{self, CatalogEntry, Inputs},
        observed::{OperationPage, Writes},
    },
};
use jiff::{
    SignedDuration, Timestamp, ToSpan,
    civil::{Date, Weekday, date},
    tz::TimeZone,
};
use serde_json::json;

use super::rows::{Dice, Load, USUAL, next_day, timed};
use crate::support::{assert_contains, world::World};

const CHECK: &str = "freshness";

fn written(hours_ago: impl Iterator<Item = i64>) -> (World, String) {
    let mut world = World::new();
    let orders = world.urn("dataset", "snowflake", "orders");
    world
        .catalog
        .ingest(&orders, "status", json!({"removed": false}), json!({}));
    hours_ago.for_each(|hours| world.operation(&orders, "INSERT", hours, hours));
    (world, orders)
}

#[test]
fn a_weekday_table_is_not_late_on_sunday_and_is_on_monday_evening() {
    // Loaded at 06:00 up to last Friday.
    let (mut world, orders) = written(
        (3..25)
            .filter(|day| ![1, 2].contains(&(day % 7)))
            .map(|day| 24 * day + 6),
    );
    world.model("churn", &[&orders]);
    world.wait(-18);
    assert!(world.scan().passed(&orders, CHECK));
    world.wait(26);
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["expected"],
        "usually loaded on weekdays"
    );
    world.config("[[dataset]]\nfreshness = '5d'");
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn an_hourly_table_is_late_within_hours_from_history_beyond_the_first_page() {
    let (mut world, orders) = written(0..15 * 24);
    world.model("churn", &[&orders]);
    assert!(world.scan().passed(&orders, CHECK));
    world.wait(5);
    assert_eq!(world.scan().actions(), [1, 0, 0]);
    assert_eq!(
        world.only_incident().evidence()["evidence"]["expected"],
        "usually loaded at least hourly"
    );
}

#[test]
fn a_cadence_covers_training_data_and_a_table_that_has_long_been_still() {
    let (mut world, orders) = written((0..6).map(|week| 24 * 40 + 168 * week));
    let model = world.model_with("churn", json!({}));
    world.put(
        &model,
        "mlModelTrainingData",
        json!({"trainingData": [{"dataset": orders}]}),
    );
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["expected"],
        "usually loaded weekly"
    );
}

#[test]
fn irregular_writes_teach_nothing() {
    let (mut world, orders) = written([40, 200, 270, 700, 790, 1500, 1560, 2400].into_iter());
    world.model("churn", &[&orders]);
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["expected"],
        "SLA 24 h"
    );
}

#[test]
fn last_modified_times_teach_over_passes_and_losing_them_resolves_nothing() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    for _ in 0..31 {
        world.modified(&orders, 0);
        world.scan();
        world.wait(12);
    }
    world.wait(6);
    world.modified(&orders, 18);
    assert_eq!(
        world.scan().finding(&orders, CHECK)["evidence"]["learned"],
        true
    );
    world.lose_state();
    assert_contains(
        world.scan_writes_nothing().gap(&orders, CHECK),
        "learned again",
    );
}

#[test]
fn rows_that_come_on_weekdays_only_are_not_missed_at_the_weekend() {
    let load = |day: i64| Load {
        rows: if [1, 2].contains(&day.rem_euclid(7)) {
            0
        } else {
            200
        },
        ..USUAL
    };
    let (mut world, orders) = timed(28, load);
    for day in 0..8 {
        assert_eq!(world.scan().code, 0, "day {day}");
        next_day(&mut world, &orders, load(-day));
    }
    world.wait(54);
    world.scan().finding(&orders, CHECK);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Hourly,
    Weekdays,
    Weekly,
    Monthly,
}

/// Each load is due at a local time, and comes with normal jitter and, one time in 20, a delay.
fn schedule(
    kind: Kind,
    days: impl Iterator<Item = Date>,
    zone: &TimeZone,
    dice: &mut Dice,
) -> Vec<Timestamp> {
    let (hour, weekday) = (
        (dice.uniform() * 23.0) as i8,
        Weekday::Monday.wrapping_add((dice.uniform() * 7.0) as i64),
    );
    let is_workday = |day: Date| day.weekday().to_monday_zero_offset() < 5;
    let (jitter, hours) = match kind {
        Kind::Hourly => (5.0, 0..24),
        Kind::Weekdays => (25.0, hour..hour + 1),
        Kind::Weekly | Kind::Monthly => (120.0, hour..hour + 1),
    };
    let days = days.filter(|day| match kind {
        Kind::Hourly => true,
        Kind::Weekdays => is_workday(*day),
        Kind::Weekly => day.weekday() == weekday,
        Kind::Monthly => {
            day.first_of_month()
                .series(1.day())
                .find(|day| is_workday(*day))
                == Some(*day)
        }
    });
    let due = days.flat_map(|day| {
        hours
            .clone()
            .map(move |hour| zone.to_timestamp(day.at(hour, 10, 0, 0)).unwrap())
    });
    let late = |due: Timestamp| {
        let delay = if dice.uniform() < 0.05 {
            6.0 * dice.uniform()
        } else {
            0.0
        };
        due + SignedDuration::from_secs((60.0 * jitter * (dice.normal() + delay)) as i64)
    };
    let mut times: Vec<_> = due.map(late).collect();
    times.sort();
    times
}

/// Judges just before every write, which is when a table looks its worst, so the result holds for
/// passes at any interval. Returns the false alarms, and whether the planted stall was caught.
fn simulate(kind: Kind, seed: u64) -> (u32, bool) {
    let mut dice = Dice(seed);
    let zone =
        TimeZone::get(["Europe/Berlin", "America/New_York", "Australia/Sydney"][seed as usize % 3])
            .unwrap();
    // The least history that teaches each kind, and how many loads a stall loses.
    let (lead_days, lost) = match kind {
        Kind::Hourly => (15, 6),
        Kind::Weekdays => (18, 1),
        Kind::Weekly => (28, 1),
        Kind::Monthly => (95, 1),
    };
    let first_day = date(2026, 2, 1);
    let days = (first_day - lead_days.days())
        .series(1.day())
        .take(lead_days as usize + 90);
    let mut times = schedule(kind, days, &zone, &mut dice);
    let first = times.partition_point(|time| *time < zone.to_timestamp(first_day.into()).unwrap());
    let stall = first + (dice.uniform() * (times.len() - first - lost) as f64) as usize;
    times.drain(stall..stall + lost);

    let (mut writes, mut memory) = (Writes::default(), freshness::State::default());
    let (mut activity, mut false_alarms, mut is_caught) = (Activity::default(), 0, false);
    let snapshot = Snapshot::default();
    for (index, &time) in times.iter().enumerate() {
        if index >= first {
            let cadence = writes.cadence();
            let subject = Inputs {
                entries: vec![CatalogEntry {
                    activity: &activity,
                    snapshot: &snapshot,
                    hidden_write: None,
                    is_read: true,
                }],
                newest_row: None,
                platform: String::new(),
                logged_write: None,
                sla: None,
                cadence: cadence.as_ref(),
                default_sla: SignedDuration::from_hours(24),
                flows: true,
                view_has_upstreams: None,
                view_tables: None,
                open: None,
            };
            let is_late = freshness::judge(&subject, &mut memory, time)
                .outcome
                .finding()
                .is_some();
            is_caught |= is_late && index == stall;
            false_alarms += u32::from(is_late && index != stall);
        }
        let millis = time.as_millisecond();
        let operation = Operation {
            kind: OperationKind::Insert,
            happened_millis: millis,
            reported_millis: millis,
            rows: None,
        };
        activity.operations.insert(0, operation);
        activity.operations.truncate(2);
        writes.note_operations(
            OperationPage {
                operations: &activity.operations,
                is_full: true,
            },
            time,
        );
    }
    (false_alarms, is_caught)
}

#[test]
fn ninety_days_across_a_clock_change_miss_no_stall_and_seldom_cry_wolf() {
    let (mut months, mut all_false) = (0, 0);
    for (kind, tables) in [
        (Kind::Hourly, 30),
        (Kind::Weekdays, 150),
        (Kind::Weekly, 150),
        (Kind::Monthly, 150),
    ] {
        let results: Vec<_> = (0..tables).map(|seed| simulate(kind, seed)).collect();
        let false_alarms: u32 = results.iter().map(|(false_alarms, _)| false_alarms).sum();
        let caught = results.iter().filter(|(_, is_caught)| *is_caught).count();
        println!(
            "{kind:?}: {caught} of {tables} stalls caught, {false_alarms} false alarms in {} table-months",
            3 * tables
        );
        assert_eq!(caught as u64, tables, "{kind:?}");
        (months, all_false) = (months + 3 * tables, all_false + u64::from(false_alarms));
    }
    assert!(
        all_false * 100 < months,
        "{all_false} false alarms in {months} table-months"
    );
}
