//! Seeded rows that are hard to count, and what must hold wherever they are kept.

use std::{fs::File, path::Path, sync::Arc};

use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use dataforge_adapters::{Profile, Request, Source, Values};
use jiff::Timestamp;
use parquet::arrow::ArrowWriter;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rusqlite::types::Value;

use super::{range, source};
use crate::support::Sandbox;

/// Each type is spelled as PostgreSQL, SQLite and Trino all take it.
pub const COLUMNS: [(&str, &str); 16] = [
    ("event_at", "timestamp"),
    ("score", "double precision"),
    ("refund", "double precision"),
    ("sparse", "double precision"),
    ("income", "double precision"),
    ("wild", "double precision"),
    ("narrow", "double precision"),
    ("rate", "double precision"),
    ("clicks", "bigint"),
    ("huge", "bigint"),
    ("device", "varchar"),
    ("shop", "varchar"),
    ("request", "varchar"),
    ("signup", "varchar"),
    ("member", "boolean"),
    ("unused", "varchar"),
];
/// `clicks` is stuck at zero in one shop alone.
const DRIFTED: [&str; 5] = ["clicks", "device", "huge", "income", "score"];
/// 2026-01-05.
const FIRST_DAY: i64 = 1_767_571_200;
const SECONDS_APART: i64 = 48;

pub struct Rows(pub Vec<[Value; 16]>);

/// Four weeks, and then seven and a half days in which the [`DRIFTED`] columns differ.
pub fn sides() -> [(&'static str, Rows); 2] {
    [
        ("reference", Rows::new(0..50_400, false)),
        ("current", Rows::new(50_400..63_900, true)),
    ]
}

impl Rows {
    fn new(numbers: std::ops::Range<i64>, drifted: bool) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(numbers.start as u64);
        let shift = f64::from(drifted);
        let row = |i: i64| {
            let mut draw = || random.random::<f64>();
            let time = FIRST_DAY + i * SECONDS_APART;
            let devices = if drifted {
                ["web", "ios", "it's \"new\"\\"]
            } else {
                ["web", "ios", "téle"]
            };
            let shop = (draw() * 7.0).exp() as u32;
            let is_stuck = drifted && shop == 3;
            let odd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e300];
            [
                Value::Integer(time),
                Value::Real(draw() + draw() + draw() + 0.3 * shift),
                Value::Real(if draw() < 0.6 {
                    0.0
                } else {
                    (draw() * 1e4).round() / 100.0
                }),
                (draw() < 0.05).then(&mut draw).into(),
                (draw() > 0.02 + 0.3 * shift)
                    .then(|| (draw() * 5.0).exp())
                    .into(),
                Value::Real(
                    odd.get((draw() * 100.0) as usize)
                        .copied()
                        .unwrap_or_else(|| draw() - 0.5),
                ),
                Value::Real(1e9 + draw() / 1e3),
                Value::Real((draw() * 6.0).floor() / 10.0 + 1e-9 * shift),
                Value::Integer((-3.0 * draw().ln()) as i64 * i64::from(!is_stuck)),
                Value::Integer((1 << 60) + (draw() * 100.0 + 30.0 * shift) as i64),
                Value::Text(devices[(draw() * 3.0) as usize].into()),
                Value::Text(format!("shop {shop}")),
                Value::Text(format!("r{i}")),
                Value::Text(
                    Timestamp::from_second(time - (draw() * 3e5) as i64)
                        .unwrap()
                        .strftime("%F")
                        .to_string(),
                ),
                Value::Integer((draw() < 0.4).into()),
                Value::Null,
            ]
        };
        Self(numbers.map(row).collect())
    }

    /// In several files, so that several nodes have work.
    pub fn write_parquet(&self, folder: &Path) {
        std::fs::create_dir_all(folder).unwrap();
        for (number, rows) in self.0.chunks(10_000).enumerate() {
            let arrays = COLUMNS.iter().enumerate().map(|(i, &(name, kind))| {
                let cells = || {
                    rows.iter()
                        .map(|row| rusqlite::types::ValueRef::from(&row[i]))
                };
                let integers = || cells().map(|cell| cell.as_i64().ok());
                let array: ArrayRef = match kind {
                    "timestamp" => Arc::new(TimestampMicrosecondArray::from_iter(
                        integers().map(|s| Some(s? * 1_000_000)),
                    )),
                    "boolean" => Arc::new(BooleanArray::from_iter(
                        integers().map(|flag| Some(flag? == 1)),
                    )),
                    "bigint" => Arc::new(Int64Array::from_iter(integers())),
                    "varchar" => Arc::new(StringArray::from_iter(
                        cells().map(|cell| cell.as_str().ok()),
                    )),
                    _ => Arc::new(Float64Array::from_iter(
                        cells().map(|cell| cell.as_f64().ok()),
                    )),
                };
                (name, array, true)
            });
            let batch = RecordBatch::try_from_iter_with_nullable(arrays).unwrap();
            let file = File::create(folder.join(format!("part-{number}.parquet"))).unwrap();
            let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
            writer.write(&batch).unwrap();
            writer.close().unwrap();
        }
    }
}

pub fn definition() -> String {
    COLUMNS
        .map(|(name, kind)| format!("{name} {kind}"))
        .join(", ")
}

/// With each side as a folder of Parquet files.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sides()
        .iter()
        .for_each(|(name, rows)| rows.write_parquet(&sandbox.path(name)));
    sandbox
}

/// Either side or both may come from elsewhere, with or without a time column.
pub fn assert_same_verdicts(sandbox: &Sandbox, reference: &str, current: &str) {
    let pairs = [
        [reference, current],
        ["reference", current],
        [reference, "current"],
    ];
    assert_same_verdicts_of(sandbox, &pairs);
}

pub fn assert_same_verdicts_of(sandbox: &Sandbox, pairs: &[[&str; 2]]) {
    for options in [&[][..], &["--time-column", "EVENT_AT"]] {
        let drift = |sides: [&str; 2]| {
            sandbox
                .run(&[&["drift", "--format", "json"], &sides[..], options].concat())
                .exits(1)
                .json()
        };
        let expected = drift(["reference", "current"]);
        let columns = expected["columns"].as_array().unwrap();
        let mut drifted: Vec<_> = columns
            .iter()
            .filter(|c| c["drifted"] == true)
            .map(|c| c["name"].as_str().unwrap())
            .collect();
        drifted.sort_unstable();
        assert_eq!(drifted, DRIFTED);
        let clicks = columns.iter().find(|c| c["name"] == "clicks").unwrap();
        assert_eq!(clicks["segments"][0]["value"], "shop 3", "{clicks}");
        for &sides in pairs {
            let found = drift(sides);
            assert_eq!(found["window"], expected["window"]);
            let mut widest: f64 = 0.0;
            for column in columns {
                let same = found["columns"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|c| c["name"] == column["name"])
                    .unwrap();
                let context = format!("{sides:?} {options:?}\n{same}\n{column}");
                for key in [
                    "/kind",
                    "/drifted",
                    "/segments/0/column",
                    "/segments/0/value",
                    "/reference/rows",
                    "/reference/nulls",
                    "/current/rows",
                    "/current/nulls",
                ] {
                    assert_eq!(same.pointer(key), column.pointer(key), "{key} of {context}");
                }
                let ks =
                    |column: &serde_json::Value| column["ks_statistic"].as_f64().unwrap_or(-1.0);
                widest = widest.max((ks(same) - ks(column)).abs());
                assert!(widest <= 0.002, "KS of {context}");
            }
            let [first, second] = sides.map(|side| side.split(':').next().unwrap());
            println!("{first} against {second} {options:?}: KS differs by at most {widest:.5}");
        }
    }
}

/// Histories, timelines and counts on a baseline's edges are exact, so they equal those of the files.
pub async fn assert_same_counts(sandbox: &Sandbox, reference: &Source, current: &Source) {
    super::samples::assert_same_rows(sandbox, current).await;
    let files = |name| source(sandbox.path(name).to_str().unwrap());
    assert_eq!(
        current.timeline("event_at").await.unwrap(),
        files("current").timeline("event_at").await.unwrap()
    );

    let request = Request {
        time_column: Some("event_at".into()),
        ..Request::default()
    };
    let baseline = Arc::new(files("reference").profile(&request).await.unwrap());
    let own = reference.profile(&request).await.unwrap();
    let counts = |profile: &Profile, name| {
        profile
            .column(name)
            .unwrap()
            .history
            .clone()
            .map(|h| (h.buckets, h.counts))
    };
    for name in [
        "event_at", "clicks", "rate", "device", "shop", "signup", "member", "unused",
    ] {
        assert_eq!(counts(&own, name), counts(&baseline, name), "{name}");
    }
    // Peaks are estimates, and each database hashes in its own way.
    let peaks = |profile: &Profile, name| {
        profile
            .column(name)
            .unwrap()
            .history
            .as_ref()
            .unwrap()
            .peaks
            .iter()
            .sum::<u64>() as f64
    };
    for name in ["shop", "clicks"] {
        assert!(
            (0.6..1.6).contains(&(peaks(&own, name) / peaks(&baseline, name))),
            "{name}"
        );
    }

    let window = range("2026-02-03T06:00:00Z", "2026-02-06T00:00:00Z");
    let request = Request {
        range: Some(window),
        against: Some(baseline.clone()),
        ..request
    };
    let (found, expected) = (
        current.profile(&request).await.unwrap(),
        files("current").profile(&request).await.unwrap(),
    );
    assert_eq!((found.rows, &found.periods), (66 * 75, &expected.periods));
    for (name, _) in COLUMNS {
        assert_eq!(counts(&found, name), counts(&expected, name), "{name}");
        match [&*baseline, &found, &expected].map(|profile| &profile.column(name).unwrap().values) {
            [
                Values::Numeric(baseline),
                Values::Numeric(found),
                Values::Numeric(expected),
            ] => {
                assert_eq!(
                    found.counts_on(&baseline.grid),
                    expected.counts_on(&baseline.grid),
                    "{name}"
                );
                assert_eq!(
                    (found.min, found.max, found.total()),
                    (expected.min, expected.max, expected.total()),
                    "{name}"
                );
            }
            [_, found, expected] => assert_eq!(found, expected, "{name}"),
        }
    }

    let before_any_row = Request {
        range: Some(range("2020-01-01T00:00:00Z", "2020-01-02T00:00:00Z")),
        ..request
    };
    let none = current.profile(&before_any_row).await.unwrap();
    assert_eq!(
        (none.rows, none.columns.len(), none.periods),
        (0, COLUMNS.len(), None)
    );
    assert!(
        none.columns
            .iter()
            .all(|column| column.values == Values::Empty)
    );
}

#[test]
fn csv_names_the_segment_that_parquet_does() {
    let sandbox = Sandbox::new();
    for (name, rows) in sides() {
        let cell = |(at, cell): (usize, &Value)| match cell {
            Value::Integer(time) if at == 0 => Timestamp::from_second(*time).unwrap().to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => format!("{number:e}"),
            Value::Text(text) => format!("\"{}\"", text.replace('"', "\"\"")),
            Value::Null | Value::Blob(_) => String::new(),
        };
        let line = |row: &[Value; 16]| {
            row.iter()
                .enumerate()
                .map(cell)
                .collect::<Vec<_>>()
                .join(",")
        };
        let header = COLUMNS.map(|(name, _)| name).join(",");
        let lines: Vec<_> = [header]
            .into_iter()
            .chain(rows.0.iter().map(line))
            .collect();
        sandbox.write(&format!("{name}.csv"), lines.join("\n"));
    }
    let arguments = ["drift", "reference.csv", "current.csv", "--format", "json"];
    let report = sandbox.run(&arguments).exits(1).json();
    assert_eq!(report["columns"][8]["name"], "clicks");
    assert_eq!(report["columns"][8]["segments"][0]["value"], "shop 3");
}
