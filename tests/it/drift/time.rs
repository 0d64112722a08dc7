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
fn part_of_a_day_raises_no_false_alarm_long_after_the_reference() {
    let start = days(36..37).start;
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
    let morning = orders(36 * 24..36 * 24 + 6, |price| {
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

#[test]
fn an_hour_is_judged_against_the_same_hour_of_the_last_week() {
    // Five times the rows, so that one hour holds 100.
    let busy = |hours: Range<usize>, late: f64| {
        let monday: Timestamp = "2026-01-05T00:00:00Z".parse().unwrap();
        let seed = hours.start as u64;
        csv("at,load,price", hours.len() * 100, seed, |dice, i| {
            let hour = hours.start + i / 100;
            let at = monday + SignedDuration::from_secs((hour * 3600 + i % 100 * 36) as i64);
            let load = (hour % 24) as f64 + late + dice.normal();
            format!("{at},{load},{}", dice.normal())
        })
    };
    let reference = busy(days(0..14), 0.0);
    for hour in [0, 3, 12, 23] {
        let start = days(14..15).start + hour;
        let report = compare(&reference, &busy(start..start + 1, 0.0), &TIMED, 0);
        assert!(named(&report, "load")["skipped"].is_null(), "{report}");
        assert_eq!(report["reference_window"]["start"], "2026-01-12T00:00:00Z");
    }
    // Noon's load is usual, but not at eight in the morning.
    let start = days(14..15).start + 8;
    let report = compare(&reference, &busy(start..start + 1, 4.0), &TIMED, 1);
    assert_eq!(drifted(&report), ["load"]);
}

/// 200 rows on each of some days from a Monday, of a column `x` that is given the day.
fn daily(days: impl IntoIterator<Item = i64>, mut x: impl FnMut(&mut Dice, i64) -> f64) -> String {
    let monday: Timestamp = "2026-01-05T00:00:00Z".parse().unwrap();
    let days: Vec<i64> = days.into_iter().collect();
    csv("at,x", days.len() * 200, days[0] as u64, |dice, i| {
        let day = days[i / 200];
        let at = monday + SignedDuration::from_secs(day * 86_400 + (i % 200 * 432) as i64);
        format!("{at},{}", x(dice, day))
    })
}

#[test]
fn a_trend_is_followed_across_gaps_and_a_jump_ahead_of_it_is_found() {
    let growing = |jump: f64| move |dice: &mut Dice, day| day as f64 * 0.05 + jump + dice.normal();
    let reference = daily((0..56).filter(|day| day % 17 < 13), growing(0.0));
    let report = compare(&reference, &daily([56], growing(0.0)), &TIMED, 0);
    assert!(named(&report, "x")["psi"].as_f64().unwrap() > 1.0);
    compare(&reference, &daily([56], growing(1.0)), &TIMED, 1);
}

#[test]
fn a_weekly_pattern_hides_no_shift() {
    let weekly = |shift: f64| {
        move |dice: &mut Dice, day| if day % 7 >= 5 { 1.5 } else { 0.0 } + shift + dice.normal()
    };
    let reference = daily(0..56, weekly(0.0));
    compare(&reference, &daily([56], weekly(-0.8)), &TIMED, 1);
    compare(&reference, &daily([61], weekly(0.0)), &TIMED, 0);
    // A holiday may look like a weekend.
    compare(&reference, &daily([56], weekly(1.5)), &TIMED, 0);
}

#[test]
fn rows_that_come_in_clumps_count_as_fewer() {
    // Forty rows in a run share one reading, as they would share an hour's weather.
    let readings = |factor: f64| {
        let mut run = (0, 0.0);
        move |dice: &mut Dice, _| {
            if run.0 % 40 == 0 {
                run.1 = (50.0 + 10.0 * dice.normal()).round();
            }
            run.0 += 1;
            run.1 * factor
        }
    };
    let reference = daily(0..56, readings(1.0));
    for day in 56..63 {
        compare(&reference, &daily([day], readings(1.0)), &TIMED, 0);
    }
    compare(&reference, &daily([56], readings(10.0)), &TIMED, 1);
}

#[test]
fn nulls_that_swing_with_another_column_are_found_when_they_rise_alone() {
    let flights = |days: Range<usize>, cancelled: fn(usize) -> f64, lost: f64| {
        csv("at,left,landed", days.len() * 500, 1, |dice, i| {
            let day = days.start + i / 500;
            let is_flown = !dice.chance(cancelled(day));
            let cell = |is_known| if is_known { "1" } else { "" };
            let landed = cell(is_flown && !dice.chance(lost));
            format!("2026-01-{day:02},{},{landed}", cell(is_flown))
        })
    };
    let reference = flights(1..29, |day| if day % 9 == 0 { 0.3 } else { 0.01 }, 0.0);
    compare(&reference, &flights(29..30, |_| 0.2, 0.0), &TIMED, 0);
    let report = compare(&reference, &flights(29..30, |_| 0.01, 0.2), &TIMED, 1);
    assert_eq!(drifted(&report), ["landed"]);
}
