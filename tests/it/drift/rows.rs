//! What whole rows show: faults in one segment, broken relations and repeated rows.

use dataforge::monitor::drift::{Comparison, Wording};
use serde_json::{Value, json};

use super::time::TIMED;
use super::{Dice, compare, csv, first_reason, named, run, sandbox};
use crate::support::assert_contains;

pub const HEADER: &str = "at,carrier,dest,distance,minutes,seats,maker,fare";
const ROWS_A_DAY: usize = 600;

/// A flight's `distance` and `minutes` follow its `dest`, and its aircraft its `carrier`.
pub struct Flight {
    pub carrier: &'static str,
    pub dest: usize,
    pub distance: f64,
    pub minutes: f64,
    pub seats: Option<usize>,
    pub maker: usize,
    pub fare: f64,
}

impl Flight {
    fn new(dice: &mut Dice) -> Self {
        let carrier = (dice.uniform().powi(2) * 6.0) as usize;
        let dest = (dice.uniform() * 12.0) as usize;
        let distance = 200.0 + 150.0 * dest as f64;
        let maker = carrier / 2 + usize::from(dice.chance(0.2));
        Self {
            carrier: ["AA", "BB", "CC", "DD", "EE", "zebra"][carrier],
            dest,
            distance,
            minutes: (distance / 8.0 + 6.0 * dice.normal()).round(),
            seats: Some(100 + 40 * maker + dice.pick(&[0, 10])),
            maker,
            fare: (100.0 + 20.0 * dice.normal()).round(),
        }
    }
}

/// The flights of some days in January. `change` returns whether a flight arrives at all.
pub fn flights(
    days: std::ops::Range<usize>,
    mut change: impl FnMut(&mut Flight, &mut Dice) -> bool,
) -> String {
    let text = csv(
        HEADER,
        days.len() * ROWS_A_DAY,
        days.start as u64,
        |dice, i| {
            let mut flight = Flight::new(dice);
            if !change(&mut flight, dice) {
                return String::new();
            }
            let minute = i % ROWS_A_DAY * 24 * 60 / ROWS_A_DAY;
            format!(
                "2026-01-{:02}T{:02}:{:02}:00Z,{},D{},{},{},{},M{},{}",
                days.start + i / ROWS_A_DAY,
                minute / 60,
                minute % 60,
                flight.carrier,
                flight.dest,
                flight.distance,
                flight.minutes,
                flight
                    .seats
                    .map_or(String::new(), |seats| seats.to_string()),
                flight.maker,
                flight.fare
            )
        },
    );
    let lines = text.lines().filter(|line| !line.is_empty());
    lines.map(|line| format!("{line}\n")).collect()
}

pub fn changed(
    days: std::ops::Range<usize>,
    mut change: impl FnMut(&mut Flight, &mut Dice),
) -> String {
    flights(days, |flight, dice| {
        change(flight, dice);
        true
    })
}

fn reference() -> String {
    changed(1..29, |_, _| {})
}

fn drifted(report: &Value) -> Vec<&str> {
    let columns = report["columns"].as_array().unwrap().iter();
    let drifted = columns.filter(|column| column["drifted"] == true);
    drifted
        .map(|column| column["name"].as_str().unwrap())
        .collect()
}

fn null_for_zebra(flight: &mut Flight, _: &mut Dice) {
    if flight.carrier == "zebra" {
        flight.seats = None;
    }
}

#[test]
fn a_fault_is_placed_in_its_segment_and_told_once() {
    type Fault = fn(&mut Flight, &mut Dice);
    let faults: [(Fault, [&str; 4]); 4] = [
        (
            null_for_zebra,
            ["seats", "carrier", "zebra", "100% null, was 0%"],
        ),
        (
            |flight, _| flight.fare *= if flight.dest == 3 { 100.0 } else { 1.0 },
            ["fare", "dest", "D3", "values are about 100 times larger"],
        ),
        // No value leaves the column's range, and its whole distribution hardly moves.
        (
            |flight, _| flight.minutes += if flight.dest == 2 { 60.0 } else { 0.0 },
            ["minutes", "dest", "D2", "values are about"],
        ),
        // The damaged column's own segments look changed too.
        (
            |flight, _| {
                flight.carrier = if flight.dest == 5 {
                    "BB"
                } else {
                    flight.carrier
                }
            },
            ["carrier", "dest", "D5", "100% of values are \"BB\""],
        ),
    ];
    for (fault, [column, key, value, words]) in faults {
        for options in [&TIMED[..], &[]] {
            let report = compare(&reference(), &changed(29..30, fault), options, 1);
            assert_eq!(drifted(&report), [column]);
            let verdict = named(&report, column);
            assert_eq!(verdict["reasons"].as_array().unwrap().len(), 1, "{verdict}");
            assert_contains(first_reason(verdict), words);
            let segment = &verdict["segments"][0];
            assert_eq!([&segment["column"], &segment["value"]], [key, value]);
        }
    }
}

#[test]
fn a_fault_in_every_row_is_placed_in_no_segment() {
    let current = changed(29..30, |flight, _| flight.distance *= 1.609);
    let report = compare(&reference(), &current, &TIMED, 1);
    assert_eq!(drifted(&report), ["distance"]);
    assert_eq!(named(&report, "distance")["segments"], json!([]));
}

#[test]
fn a_segment_that_often_swings_may_swing_again() {
    let windy = |is_windy: bool| {
        move |flight: &mut Flight, _: &mut Dice| {
            flight.minutes += if is_windy && flight.dest == 2 {
                60.0
            } else {
                0.0
            };
        }
    };
    let days = (1..29).map(|day| changed(day..day + 1, windy(day % 9 == 0)));
    let rows: String = days
        .map(|day| day.replace(&format!("{HEADER}\n"), ""))
        .collect();
    compare(
        &format!("{HEADER}\n{rows}"),
        &changed(29..30, windy(true)),
        &TIMED,
        0,
    );
}

#[test]
fn a_new_segment_may_not_bring_nulls() {
    let with_newcomer = |seats| {
        changed(29..30, move |flight, dice| {
            if dice.chance(0.1) {
                flight.carrier = "new";
                flight.seats = flight.seats.filter(|_| seats);
            }
        })
    };
    let report = compare(&reference(), &with_newcomer(false), &TIMED, 1);
    assert_eq!(named(&report, "seats")["segments"][0]["value"], "new");
    let report = compare(&reference(), &with_newcomer(true), &TIMED, 1);
    assert_eq!(drifted(&report), ["carrier"]);
}

#[test]
fn a_segment_that_stops_is_told_as_that_and_not_as_the_mix_it_changes() {
    let current = flights(29..30, |flight, _| flight.carrier != "AA");
    let report = compare(&reference(), &current, &TIMED, 1);
    assert_eq!(drifted(&report), ["carrier"]);
    let verdict = named(&report, "carrier");
    assert_eq!(
        verdict["reasons"],
        json!(["rows where carrier = \"AA\" have stopped arriving, and were 41% of all"])
    );
    assert_eq!(verdict["diagnosis"]["kind"], "stopped_segment");

    // Here the rows still come, under other labels.
    let relabelled = changed(29..30, |flight, dice| {
        if flight.carrier == "AA" {
            flight.carrier = dice.pick(&["BB", "CC", "DD", "EE", "zebra"]);
        }
    });
    let report = compare(&reference(), &relabelled, &TIMED, 1);
    assert_eq!(
        named(&report, "carrier")["diagnosis"]["kind"],
        "lost_labels"
    );
}

#[test]
fn values_on_the_wrong_rows_are_blamed_on_their_column() {
    for (share, words) in [(1.0, ""), (0.5, " in about 50% of rows")] {
        let current = changed(29..31, |flight, dice| {
            if dice.chance(share) {
                flight.minutes = Flight::new(dice).minutes;
            }
        });
        let report = compare(&reference(), &current, &TIMED, 1);
        assert_eq!(drifted(&report), ["minutes"]);
        let verdict = named(&report, "minutes");
        assert_eq!(verdict["diagnosis"]["kind"], "misplaced_values");
        assert_eq!(
            first_reason(verdict),
            format!("no longer follows dest or distance{words}")
        );
    }
}

#[test]
fn the_columns_of_one_wrong_join_are_blamed_together() {
    let table = |seed, is_wrong: bool| {
        csv("id,kind,size,weight,volume", 3000, seed, |dice, _| {
            let id = (dice.uniform() * 10.0) as usize;
            let joined = if is_wrong {
                (dice.uniform() * 10.0) as usize
            } else {
                id
            };
            let weight = joined as f64 + dice.normal();
            format!(
                "p{id},k{},{},{weight},{}",
                id / 2,
                id * 3,
                weight * 2.0 + dice.normal()
            )
        })
    };
    let report = compare(&table(1, false), &table(2, true), &[], 1);
    assert_eq!(drifted(&report), ["weight", "volume"]);
}

#[test]
fn rows_loaded_twice_are_found_and_rows_alike_by_chance_are_not() {
    let day = changed(29..30, |_, _| {});
    let twice = day.clone() + day.split_once('\n').unwrap().1;
    let sandbox = sandbox(&reference(), &twice);
    let shown = run(&sandbox, &[&TIMED[..], &["--html", "page.html"]].concat())
        .exits(1)
        .stdout;
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    for text in [&shown, &page] {
        assert_contains(text, "about 50% of rows are copies of others, was 0%");
        assert_contains(text, "Rows are repeated; no drift in 8 columns");
    }
    let coarse = |rows, seed| csv("x", rows, seed, |dice, _| (dice.uniform() * 1e5) as u32);
    let report = compare(&coarse(1000, 1), &coarse(15_000, 2), &[], 0);
    assert!(report["repeated_rows"].is_null());
}

#[test]
fn a_segment_is_shown_in_full_and_kept_out_of_private_wording() {
    let sandbox = sandbox(&reference(), &changed(29..30, null_for_zebra));
    let shown = run(&sandbox, &["--html", "page.html"]).exits(1).stdout;
    assert_contains(&shown, "100% null, was 0%, where carrier = \"zebra\" (");
    assert_contains(&shown, "of rows); unchanged elsewhere");
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert_contains(&page, "where carrier = &#34;zebra&#34;");

    let report = run(&sandbox, &["--format", "json"]).exits(1).json();
    let comparison: Comparison = serde_json::from_value(report).unwrap();
    let private = comparison
        .drifted()
        .next()
        .unwrap()
        .describe(Wording::Private);
    assert_contains(&private, "where carrier has one particular value (");
    assert!(!private.contains("zebra"), "{private}");
}

#[test]
fn a_named_column_is_read_again_where_the_sample_is_too_thin() {
    // One row in 2,000 is a trial, and those come from one shop. The sample holds about four.
    let table = |seed, fault: f64| {
        csv("shop,is_trial,x", 100_000, seed, |dice, i| {
            let is_trial = i % 2000 == 7;
            let shop = if is_trial { 999 } else { i % 40 };
            let flag = if is_trial { "True" } else { "False" };
            format!(
                "{shop},{flag},{:.3}",
                dice.normal() + if is_trial { fault } else { 0.0 }
            )
        })
    };
    let sandbox = sandbox(&table(1, 0.0), &table(2, 3.0));
    run(&sandbox, &[]).exits(0);
    for (key, value) in [("SHOP", "999"), ("is_trial", "true")] {
        let report = run(&sandbox, &["--segment", key, "--format", "json"])
            .exits(1)
            .json();
        let segment = json!({"column": key.to_lowercase(), "value": value, "share": 0.0005});
        assert_eq!(named(&report, "x")["segments"], json!([segment]));
    }
    let refused = run(&sandbox, &["--segment", "store"]).exits(2).stderr;
    assert_contains(&refused, "--segment `store` is no column of reference.csv");
}

#[test]
fn a_new_route_brings_its_own_distance_but_not_a_default() {
    let new_route = |distance: f64| {
        let current = changed(29..30, |flight, dice| {
            if dice.chance(0.08) {
                flight.dest = 99;
                flight.distance = distance;
            }
        });
        let arguments = [&TIMED[..], &["--format", "json"]].concat();
        let report = run(&sandbox(&reference(), &current), &arguments).json();
        drifted(&report).contains(&"distance")
    };
    assert!(!new_route(875.0));
    assert!(new_route(0.0) && new_route(9999.0));
}
