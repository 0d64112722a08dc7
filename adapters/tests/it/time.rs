//! Timelines, time ranges and counts by period.

use dataforge_adapters::{Bucket, History, Profile, Request, Table, TimeRange, label_key};
use jiff::{SignedDuration, Timestamp};
use parquet::file::properties::WriterProperties;

use crate::support::*;

const MONDAY: i64 = 1_704_067_200;
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// A row a minute for ten days. `x` is the day's number, and null on the last.
fn ten_days() -> Vec<u8> {
    let minutes = || 0..14_400_i64;
    let table = batch([
        ("At", seconds(minutes().map(|i| MONDAY + 60 * i))),
        (
            "x",
            floats(minutes().map(|i| (i < 9 * 1440).then_some((i / 1440) as f64))),
        ),
        (
            "label",
            strings(minutes().map(|i| {
                if i % 1440 < 2 {
                    format!("day {}", i / 1440)
                } else {
                    format!("l{}", i % 30)
                }
            })),
        ),
    ]);
    parquet_with(
        &table,
        WriterProperties::builder()
            .set_max_row_group_row_count(Some(1000))
            .build(),
    )
}

fn history<'a>(profile: &'a Profile, column: &str) -> &'a History {
    profile.column(column).unwrap().history.as_ref().unwrap()
}

#[test]
fn a_timeline_counts_rows_by_the_hour() {
    let table = batch([(
        "at",
        seconds([
            Some(MONDAY + 2 * HOUR),
            None,
            Some(MONDAY + 5),
            Some(MONDAY + HOUR - 1),
        ]),
    )]);
    let timeline = Table::from_bytes("input", &parquet(&table)[..])
        .unwrap()
        .timeline("AT")
        .unwrap();
    assert_eq!(
        timeline.counts,
        [(at(MONDAY), 2), (at(MONDAY + 2 * HOUR), 1)]
    );
    assert_eq!(
        (timeline.oldest, timeline.newest, timeline.nulls),
        (Some(at(MONDAY + 5)), Some(at(MONDAY + 2 * HOUR)), 1)
    );
}

#[test]
fn long_spans_are_coarsened_but_stray_dates_coarsen_nothing() {
    let long = parquet(&batch([(
        "at",
        seconds((0..30_000).map(|i| MONDAY + i * HOUR)),
    )]));
    let timeline = Table::from_bytes("input", &long[..])
        .unwrap()
        .timeline("at")
        .unwrap();
    assert_eq!(
        (timeline.step.as_secs(), timeline.counts.len()),
        (DAY, 1250)
    );
    let weeks = try_profile(long, &timed("at")).unwrap().periods.unwrap();
    assert_eq!(
        (weeks.step.as_secs(), weeks.starts[0], weeks.rows[0]),
        (7 * DAY, at(MONDAY), 168)
    );

    let stray = try_profile(
        "at,x\n0001-01-01,1\n2024-01-01,2\n9999-12-31 23:59:59,3\n",
        &timed("at"),
    )
    .unwrap();
    assert_eq!(
        stray
            .periods
            .map(|periods| (periods.step.as_secs(), periods.rows)),
        Some((DAY, vec![1, 1, 1]))
    );
}

#[test]
fn a_range_includes_its_start_and_not_its_end() {
    let range = TimeRange {
        start: at(MONDAY + 2 * DAY),
        end: at(MONDAY + 4 * DAY),
    };
    let profile = try_profile(
        ten_days(),
        &Request {
            range: Some(range),
            ..timed("at")
        },
    )
    .unwrap();
    assert_eq!(
        numeric(&profile, "x").points().collect::<Vec<_>>(),
        [(2.0, 1440), (3.0, 1440)]
    );
    let periods = profile.periods.unwrap();
    assert_eq!(
        (profile.rows, periods.step, periods.rows),
        (2880, SignedDuration::from_hours(1), vec![60; 48])
    );

    let range = TimeRange {
        start: at(0),
        end: at(1),
    };
    let none = try_profile(
        ten_days(),
        &Request {
            range: Some(range),
            ..timed("at")
        },
    )
    .unwrap();
    assert_eq!(
        (none.rows, outline(&none).join(", ").as_str()),
        (0, "At empty 0, x empty 0, label empty 0")
    );
}

#[test]
fn a_history_has_each_periods_counts() {
    let profile = try_profile(ten_days(), &timed("at")).unwrap();
    let x = history(&profile, "x");
    assert_eq!(
        x.of(Bucket::Null).unwrap().to_vec(),
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 1440]
    );
    assert_eq!(
        x.at_most(2.0).unwrap().to_vec(),
        [1440, 1440, 1440, 0, 0, 0, 0, 0, 0, 0]
    );
    let label = history(&profile, "label");
    assert_eq!(
        label
            .of(Bucket::Category(label_key(b"l7")))
            .unwrap()
            .to_vec(),
        [48; 10]
    );
    assert_eq!(
        label.of(Bucket::Unseen).unwrap().to_vec(),
        [2; 10],
        "two rows a day have that day's own label"
    );
    assert_eq!(label.present().to_vec(), [1440; 10]);
}

#[test]
fn a_history_against_a_baseline_has_its_buckets_and_what_is_new() {
    let baseline = try_profile(ten_days(), &timed("at")).unwrap();
    let current = "at,x,label\n".to_owned()
        + &"2024-02-01,3.000000001,l1\n2024-02-01,-1,new\n".repeat(99)
        + "2024-02-01,1,rare\n";
    let current = try_profile(
        current,
        &Request {
            time_column: Some("at".into()),
            ..against(&baseline)
        },
    )
    .unwrap();
    for column in ["x", "label"] {
        assert!(
            history(&baseline, column)
                .buckets
                .iter()
                .all(|bucket| history(&current, column).buckets.contains(bucket))
        );
    }
    let rows = |column, bucket| history(&current, column).of(bucket).unwrap().sum();
    assert_eq!(
        (
            rows("x", Bucket::Equal(3.0)),
            rows("x", Bucket::Equal(-1.0))
        ),
        (99, 99)
    );
    assert_eq!(
        (
            rows("label", Bucket::Category(label_key(b"new"))),
            rows("label", Bucket::Unseen)
        ),
        (99, 1)
    );
}

#[test]
fn peaks_show_a_point_mass_that_lasts_one_period() {
    let values = normals(1, 30_000)
        .into_iter()
        .enumerate()
        .map(|(i, z)| if i < 300 { 0.77 } else { z });
    let table = batch([
        ("at", seconds((0..30_000).map(|i| MONDAY + i / 1000 * DAY))),
        ("x", floats(values)),
    ]);
    let profile = try_profile(parquet(&table), &timed("at")).unwrap();
    let peaks = &history(&profile, "x").peaks;
    assert!(
        peaks[0].abs_diff(300) < 15 && peaks[1..].iter().all(|&peak| peak < 20),
        "{peaks:?}"
    );
}

#[test]
fn a_wrong_time_column_is_named() {
    let message = |column| {
        try_profile("at,x\n2024-01-01,1\nsoon,2\n", &timed(column))
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        message("when"),
        "input has no time column `when`; its columns are at, x"
    );
    assert!(
        message("at")
            .contains("on line 3, text shaped like `aaaa` in the time column is not a date")
    );
    assert!(message("x").contains("a number shaped like `9` in the time column is neither a date"));
}
