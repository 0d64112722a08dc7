//! With a time column: the reference's own swing, and incomplete days.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Dice, compare, csv, first_reason, named};

pub const TIMED: [&str; 2] = ["--time-column", "at"];
const ROWS_AN_HOUR: usize = 20;

/// A shop's orders in some hours counted from a Monday midnight. `level` swings from day to day,
/// `load` follows the hour, `channel` the weekend, and `price` nothing, unless `fault` changes it.
pub fn orders(hours: Range<usize>, fault: fn(f64) -> String) -> String {
    let monday: Timestamp = "2026-01-05T00:00:00Z".parse().unwrap();
    csv(
        "at,id,level,load,channel,price",
        hours.len() * ROWS_AN_HOUR,
        hours.start as u64,
        |dice, i| {
            let row = hours.start * ROWS_AN_HOUR + i;
            let (hour, day) = (row / ROWS_AN_HOUR % 24, row / ROWS_AN_HOUR / 24);
            let at = monday + SignedDuration::from_secs((row * 3600 / ROWS_AN_HOUR) as i64);
            let level = dice.normal()
                + if day == 28 {
                    0.9
                } else {
                    Dice::new(day as u64).uniform() * 2.0 - 1.0
                };
            let channel = if dice.chance(if day % 7 >= 5 { 0.9 } else { 0.2 }) {
                "web"
            } else {
                "store"
            };
            format!(
                "{at},{},{level},{},{channel},{}",
                row * 7,
                hour as f64 + dice.normal(),
                fault(20.0 + dice.normal())
            )
        },
    )
}

pub fn days(days: Range<usize>) -> Range<usize> {
    days.start * 24..days.end * 24
}

pub fn intact(price: f64) -> String {
    price.to_string()
}

#[track_caller]
fn against_four_weeks(current: &str, code: i32) -> Value {
    compare(&orders(days(0..28), intact), current, &TIMED, code)
}

fn drifted(report: &Value) -> Vec<&str> {
    let columns = report["columns"].as_array().unwrap().iter();
    columns
        .filter(|column| column["drifted"] == true)
        .map(|column| column["name"].as_str().unwrap())
        .collect()
}

#[test]
fn the_usual_swing_is_not_drift_but_the_same_shift_in_a_steady_column_is() {
    let current = orders(days(28..29), |price| (price + 0.9).to_string());
    let report = against_four_weeks(&current, 1);
    assert_eq!(drifted(&report), ["price"]);
    assert!(named(&report, "level")["psi"].as_f64().unwrap() > 0.2);
    assert_eq!(named(&report, "id")["skip"]["code"], "counter");
    assert!(drifted(&compare(&orders(days(0..28), intact), &current, &[], 1)).contains(&"level"));
}

#[test]
fn a_weekend_alone_is_not_drift() {
    for weekend in [33..34, 33..35] {
        let report = against_four_weeks(&orders(days(weekend.clone()), intact), 0);
        assert!(named(&report, "channel")["psi"].as_f64().unwrap() > 1.0);
        compare(
            &orders(days(0..7), intact),
            &orders(days(weekend), intact),
            &TIMED,
            0,
        );
    }
}

#[test]
fn a_weekend_is_not_judged_against_weekdays_alone() {
    let report = compare(
        &orders(days(0..5), intact),
        &orders(days(5..7), intact),
        &TIMED,
        2,
    );
    assert_eq!(named(&report, "channel")["skip"]["code"], "other_days");
}

#[test]
fn part_of_a_day_raises_no_false_alarm() {
    let start = days(29..30).start;
    for (hours, code) in [
        (0..3, 2),
        (0..12, 2),
        (9..17, 2),
        (0..20, 0),
        (2..24, 0),
        (0..23, 0),
    ] {
        let report = against_four_weeks(
            &orders(start + hours.start..start + hours.end, intact),
            code,
        );
        assert_eq!(
            named(&report, "load")["skip"]["code"] == "part_of_day",
            code == 2
        );
    }
}

#[test]
fn part_of_a_day_still_shows_what_the_reference_never_does() {
    let morning = orders(29 * 24..29 * 24 + 6, |price| {
        if price > 20.0 {
            String::new()
        } else {
            intact(price)
        }
    });
    let report = against_four_weeks(&morning, 1);
    assert_eq!(drifted(&report), ["price"]);
    assert!(first_reason(named(&report, "price")).ends_with("null, was 0%"));
}

#[test]
fn only_whole_days_are_judged() {
    for hours in [
        29 * 24..30 * 24 + 7,
        28 * 24 + 15..30 * 24,
        28 * 24 + 20..30 * 24 + 9,
    ] {
        let report = against_four_weeks(&orders(hours.clone(), intact), 0);
        assert_eq!(report["window"]["start"], "2026-02-03T00:00:00Z");
        assert_eq!(report["window"]["end"], "2026-02-04T00:00:00Z");
        assert_eq!(
            report["window"]["rows_left_out"],
            (hours.len() - 24) * ROWS_AN_HOUR
        );
        assert_eq!(named(&report, "load")["current"]["rows"], 24 * ROWS_AN_HOUR);
    }
}

#[test]
fn a_day_in_another_time_zone_is_whole() {
    let report = against_four_weeks(&orders(29 * 24 + 5..30 * 24 + 5, intact), 0);
    assert!(report["window"].is_null() && named(&report, "load")["skipped"].is_null());
}

#[test]
fn one_outage_in_the_reference_excuses_no_later_one() {
    let blank = |_| String::new();
    let parts = [
        orders(days(0..9), intact),
        orders(days(9..10), blank),
        orders(days(10..28), intact),
    ];
    let rows = parts
        .iter()
        .enumerate()
        .flat_map(|(i, part)| part.lines().skip(i.min(1)));
    let reference = rows.collect::<Vec<_>>().join("\n");
    compare(&reference, &orders(days(29..30), intact), &TIMED, 0);
    let patchy = orders(days(29..30), |price| {
        if (price * 1e4) as u64 % 5 == 1 {
            String::new()
        } else {
            intact(price)
        }
    });
    assert_eq!(drifted(&compare(&reference, &patchy, &TIMED, 1)), ["price"]);
}
