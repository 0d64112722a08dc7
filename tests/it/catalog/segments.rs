//! Faults that only whole rows show, as `scan` reports them.

use serde_json::json;

use super::rows::{Dice, TIMED, UNTIMED, midnight};
use crate::support::{assert_contains, world::World};

struct Trip {
    carrier: &'static str,
    seats: Option<u32>,
    distance: f64,
    minutes: f64,
}

type Change<'a> = &'a dyn Fn(Trip, &mut Dice) -> Vec<Trip>;

fn unchanged(trip: Trip, _: &mut Dice) -> Vec<Trip> {
    vec![trip]
}

fn zebra_loses_seats(trip: Trip, _: &mut Dice) -> Vec<Trip> {
    let seats = trip.seats.filter(|_| trip.carrier != "zebra");
    vec![Trip { seats, ..trip }]
}

fn trips(world: &World, days_ago: i64, change: Change) -> String {
    let start = midnight(world, days_ago).as_second();
    let mut dice = Dice(start as u64);
    let mut text = "at,carrier,seats,distance,minutes\n".to_owned();
    for row in 0..1000 {
        let distance = 200.0 + 2000.0 * dice.uniform();
        let trip = Trip {
            carrier: match dice.uniform() {
                ..0.06 => "zebra",
                ..0.4 => "heron",
                ..0.7 => "otter",
                _ => "lynx",
            },
            seats: (dice.uniform() > 0.2).then(|| 100 + (dice.uniform() * 80.0) as u32),
            distance,
            minutes: distance / 8.0 + 8.0 * dice.normal(),
        };
        for trip in change(trip, &mut dice) {
            let at = jiff::Timestamp::from_second(start + row * 86).unwrap();
            let seats = trip.seats.map_or(String::new(), |seats| seats.to_string());
            text += &format!(
                "{at},{},{seats},{:.0},{:.0}\n",
                trip.carrier, trip.distance, trip.minutes
            );
        }
    }
    text
}

fn load(world: &World, days_ago: i64, change: Change) {
    let file = format!("orders/{}.csv", midnight(world, days_ago).as_second());
    world.sandbox.write(&file, trips(world, days_ago, change));
}

fn watching() -> (World, String) {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(TIMED);
    (1..=21).for_each(|days_ago| load(&world, days_ago, &unchanged));
    world.scan();
    (world, orders)
}

fn next_day(world: &mut World, table: &str, change: Change) {
    world.wait(24);
    world.modified(table, 1);
    load(world, 1, change);
}

#[test]
fn a_segment_is_named_in_an_incident_only_if_the_rule_says_so() {
    let (mut world, orders) = watching();
    next_day(&mut world, &orders, &zebra_loses_seats);
    let report = world.scan();
    let incident = world.only_incident();
    assert!(!format!("{} {}", report.json, incident.info).contains("zebra"));
    assert_contains(
        incident.description(),
        "%, where carrier has one particular value",
    );
    assert_contains(incident.description(), "list that column in `segments`");

    world.config(&format!("{TIMED}segments = ['carrier']"));
    let report = world.scan();
    let segment = &report.finding(&orders, "distribution")["evidence"]["columns"][0]["segments"][0];
    assert_eq!(
        (&segment["column"], &segment["value"]),
        (&json!("carrier"), &json!("zebra"))
    );
    assert_contains(world.only_incident().description(), "zebra");
    for _ in 0..3 {
        next_day(&mut world, &orders, &zebra_loses_seats);
        world.scan_writes_nothing().finding(&orders, "distribution");
    }
    next_day(&mut world, &orders, &unchanged);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn a_column_on_the_wrong_rows_is_named_with_its_partner() {
    let (mut world, orders) = watching();
    next_day(&mut world, &orders, &|trip, dice| {
        let minutes = (200.0 + 2000.0 * dice.uniform()) / 8.0 + 8.0 * dice.normal();
        vec![Trip { minutes, ..trip }]
    });
    world.scan();
    assert_contains(world.only_incident().description(), "no longer follows");
}

#[test]
fn a_segment_that_stops_arriving_is_a_volume_incident_until_it_is_back() {
    let (mut world, orders) = watching();
    let without_zebra =
        |trip: Trip, _: &mut Dice| Vec::from_iter(Some(trip).filter(|own| own.carrier != "zebra"));
    for _ in 0..3 {
        next_day(&mut world, &orders, &without_zebra);
        let report = world.scan();
        assert!(report.passed(&orders, "distribution"));
        assert!(!report.json.to_string().contains("zebra"));
        let incident = world.only_incident();
        assert!(incident.is_open() && incident.info["type"] == "VOLUME");
        assert_contains(incident.title(), "has lost the rows of one carrier");
    }
    next_day(&mut world, &orders, &unchanged);
    assert_eq!(world.scan().actions(), [0, 0, 1]);
}

#[test]
fn repeated_rows_are_a_volume_incident_that_can_be_accepted() {
    let (mut world, orders) = watching();
    let some_twice = |trip: Trip, dice: &mut Dice| match dice.uniform() < 0.2 {
        true => vec![Trip { ..trip }, trip],
        false => vec![trip],
    };
    next_day(&mut world, &orders, &some_twice);
    world.scan();
    assert_contains(world.only_incident().title(), "has repeated rows");
    world.run(&["accept", &orders]).exits(0);
    next_day(&mut world, &orders, &some_twice);
    assert!(world.scan_writes_nothing().passed(&orders, "volume"));
}

#[test]
fn a_source_without_a_time_column_is_searched_too() {
    let mut world = World::new();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config(&format!("{UNTIMED}segments = ['carrier']"));
    let scan = |days_ago, change: Change| {
        world
            .sandbox
            .write("orders.csv", trips(&world, days_ago, change));
        world.scan()
    };
    scan(3, &unchanged);
    assert!(scan(2, &unchanged).passed(&orders, "distribution"));
    scan(1, &zebra_loses_seats);
    assert_contains(world.only_incident().description(), "zebra");
}
