use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, StringArray, TimestampMicrosecondArray,
};
use dataforge_adapters::{Request, Sampling};
use parquet::file::properties::{WriterProperties, WriterVersion};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde_json::{Value, json};

use super::{DAY, MONDAY, deletion_vector, integers, parquet, refusal, table, values};
use crate::{
    sources::range,
    support::{Sandbox, assert_contains, block_on, world::World},
};

struct Log<'a> {
    sandbox: &'a Sandbox,
    version: u64,
}

impl<'a> Log<'a> {
    /// Each column is a name, a physical name and a type.
    fn create(sandbox: &'a Sandbox, columns: &[(&str, &str, &str)], partitions: &[&str]) -> Self {
        let mut log = Self {
            sandbox,
            version: 0,
        };
        let features = ["columnMapping", "deletionVectors"];
        let protocol = json!({"protocol": {"minReaderVersion": 3, "readerFeatures": features}});
        log.commit(&[protocol, metadata(columns, partitions)]);
        log
    }

    fn commit(&mut self, actions: &[Value]) {
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        self.sandbox
            .write(&format!("t/_delta_log/{:020}.json", self.version), lines);
        self.version += 1;
    }

    /// Writes a file, and returns the action that adds it.
    fn file(&self, path: &str, columns: &[(&str, ArrayRef)]) -> Value {
        self.sandbox
            .write(&format!("t/{path}"), parquet(columns, None));
        add(path, columns[0].1.len())
    }

    fn with_deleted(&self, mut add: Value, rows: &[u16]) -> Value {
        let vector = deletion_vector(rows);
        let name = format!("t/{}.bin", self.version);
        self.sandbox.write(&name, [&[1], &vector[..]].concat());
        add["add"]["deletionVector"] = json!({
            "storageType": "p", "pathOrInlineDv": self.sandbox.path(&name), "offset": 1,
            "sizeInBytes": vector.len() - 8, "cardinality": rows.len(),
        });
        add
    }
}

fn metadata(columns: &[(&str, &str, &str)], partitions: &[&str]) -> Value {
    let field = |(name, physical, kind): &(&str, &str, &str)| json!({"name": name, "type": kind, "metadata": {"delta.columnMapping.physicalName": physical}});
    let schema = json!({"type": "struct", "fields": columns.iter().map(field).collect::<Vec<_>>()});
    json!({"metaData": {
        "schemaString": schema.to_string(), "partitionColumns": partitions,
        "configuration": {"delta.columnMapping.mode": "name"},
    }})
}

fn add(path: &str, rows: usize) -> Value {
    let stats = json!({"numRecords": rows}).to_string();
    json!({"add": {"path": path.replace(' ', "%20"), "dataChange": true, "stats": stats}})
}

fn remove(add: &Value) -> Value {
    json!({"remove": add["add"]})
}

#[test]
fn only_live_rows_are_read_under_their_present_names() {
    let sandbox = Sandbox::new();
    let mut log = Log::create(
        &sandbox,
        &[("id", "c1", "long"), ("old", "c2", "long")],
        &[],
    );
    let file = |log: &Log, path, ids: [i64; 3]| {
        log.file(path, &[("c2", integers([7; 3])), ("c1", integers(ids))])
    };
    let [first, second] = [("a b.parquet", [1, 2, 3]), ("c.parquet", [4, 5, 6])]
        .map(|(path, ids)| file(&log, path, ids));
    file(&log, "never-committed.parquet", [97, 98, 99]);
    log.commit(&[first.clone(), second.clone()]);
    let thinned = log.with_deleted(first.clone(), &[1]);
    log.commit(&[thinned.clone(), remove(&first), remove(&second)]);
    log.commit(&[remove(&thinned), log.with_deleted(first, &[0, 1])]);
    // `id` is renamed, and `old` is dropped and added again.
    log.commit(&[metadata(
        &[("key", "c1", "long"), ("old", "c3", "long")],
        &[],
    )]);
    log.commit(&[log.file(
        "d.parquet",
        &[("c1", integers([10])), ("c3", integers([20]))],
    )]);

    let source = table(&sandbox, "t");
    assert_eq!(values(&source, &Request::default(), "key"), [3, 10]);
    assert_eq!(values(&source, &Request::default(), "old"), [20]);
    assert_eq!(block_on(source.log()).unwrap().unwrap().rows, Some(2));
}

#[test]
fn deleted_rows_leave_the_counts_and_sample_of_a_file_without_them() {
    const ROWS: usize = 30_000;
    for seed in 0..4 {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let draws: Vec<_> = (0..ROWS).map(|_| random.random_range(0..1000i64)).collect();
        let is_deleted = |row: &usize| draws[*row] % 11 == 3 || (8000..9100).contains(row);
        let columns = |rows: Vec<usize>| -> Vec<(&str, ArrayRef)> {
            let cells = || {
                rows.iter()
                    .map(|&row| Some(draws[row]).filter(|draw| draw % 7 > 0))
            };
            let times = rows.iter().map(|&row| MONDAY + row as i64 * DAY / 2000);
            vec![
                (
                    "at",
                    Arc::new(TimestampMicrosecondArray::from_iter_values(times)),
                ),
                (
                    "x",
                    Arc::new(
                        cells()
                            .map(|draw| Some(draw? as f64 / 8.0))
                            .collect::<Float64Array>(),
                    ),
                ),
                (
                    "s",
                    Arc::new(
                        cells()
                            .map(|draw| Some(format!("s{}", draw? % 40)))
                            .collect::<StringArray>(),
                    ),
                ),
                (
                    "b",
                    Arc::new(
                        cells()
                            .map(|draw| Some(draw? % 11 < 4))
                            .collect::<BooleanArray>(),
                    ),
                ),
            ]
        };
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(1000 + 9000 * seed as usize))
            .set_data_page_row_count_limit(1500)
            .set_dictionary_enabled(seed % 2 == 0)
            .set_writer_version(if seed < 2 {
                WriterVersion::PARQUET_1_0
            } else {
                WriterVersion::PARQUET_2_0
            });
        let sandbox = Sandbox::new();
        let types = [
            ("at", "at", "timestamp"),
            ("x", "x", "double"),
            ("s", "s", "string"),
            ("b", "b", "boolean"),
        ];
        let mut log = Log::create(&sandbox, &types, &[]);
        let (deleted, live): (Vec<_>, _) = (0..ROWS).partition(is_deleted);
        sandbox.write(
            "t/a.parquet",
            parquet(&columns((0..ROWS).collect()), Some(properties.build())),
        );
        sandbox.write("live.parquet", parquet(&columns(live), None));
        let deleted: Vec<_> = deleted.iter().map(|&row| row as u16).collect();
        log.commit(&[log.with_deleted(add("a.parquet", ROWS), &deleted)]);

        let timed = Request {
            time_column: Some("at".into()),
            ..Request::default()
        };
        let window = Some(range("2026-01-07T03:00:00Z", "2026-01-16T00:00:00Z"));
        for request in [
            Request::default(),
            timed.clone(),
            Request {
                range: window,
                ..timed
            },
        ] {
            let sampling = Sampling {
                limit: 2000,
                ..Sampling::default()
            };
            let read = |name| {
                block_on(table(&sandbox, name).profile_with_sample(&request, &sampling)).unwrap()
            };
            assert!(
                format!("{:?}", read("t")) == format!("{:?}", read("live.parquet")),
                "seed {seed}, {request:?}"
            );
        }
    }
}

#[test]
fn files_outside_a_window_are_not_opened() {
    let sandbox = Sandbox::new();
    let columns = [
        ("x", "c1", "long"),
        ("at", "c2", "timestamp"),
        ("day", "c3", "date"),
    ];
    let mut log = Log::create(&sandbox, &columns, &["day"]);
    for day in [5, 6, 7] {
        // The statistics cut the last time down to the start of its millisecond.
        let times = [0, DAY / 2 + 500].map(|time| MONDAY + (day - 5) * DAY + time);
        let times: ArrayRef = Arc::new(TimestampMicrosecondArray::from_iter_values(times));
        let mut add = log.file(
            &format!("{day}.parquet"),
            &[("c1", integers([day, -day])), ("c2", times)],
        );
        let bound = |hour| json!({"c2": format!("2026-01-0{day}T{hour}:00:00.000Z")});
        add["add"]["stats"] = json!({"minValues": bound("00"), "maxValues": bound("12")})
            .to_string()
            .into();
        add["add"]["partitionValues"] = json!({"c3": format!("2026-01-0{day}")});
        log.commit(&[add]);
    }
    for gone in ["t/5.parquet", "t/7.parquet"] {
        std::fs::remove_file(sandbox.path(gone)).unwrap();
    }
    let window = |column: &str, start, end| {
        let request = Request {
            time_column: Some(column.into()),
            range: Some(range(start, end)),
            against: None,
            files: None,
        };
        values(&table(&sandbox, "t"), &request, "x")
    };
    assert_eq!(
        window("day", "2026-01-06T00:00:00Z", "2026-01-07T00:00:00Z"),
        [-6, 6]
    );
    assert_eq!(
        window("at", "2026-01-06T12:00:00.0004Z", "2026-01-06T20:00:00Z"),
        [-6]
    );
    assert!(window("at", "2026-02-01T00:00:00Z", "2026-02-02T00:00:00Z").is_empty());
}

#[test]
fn what_cannot_be_read_rightly_is_refused_by_name() {
    let outside = |path: &str| (add(path, 1), "outside its folder");
    let protocol = |protocol| json!({"protocol": protocol});
    let cases = [
        (
            protocol(json!({"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]})),
            "\"catalogManaged\"",
        ),
        (protocol(json!({"minReaderVersion": 4})), "reader version 4"),
        outside("../secret.parquet"),
        outside("%2E%2E/secret.parquet"),
        outside("/secret.parquet"),
        outside("file:///secret.parquet"),
        (json!({"add": {"path": 7}}), "is no Delta action"),
    ];
    for (action, cause) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("secret.parquet", parquet(&[("x", integers([1]))], None));
        Log::create(&sandbox, &[("x", "x", "long")], &[]).commit(&[action]);
        assert_contains(&refusal(&sandbox, "t"), cause);
    }

    let sandbox = Sandbox::new();
    let mut log = Log::create(&sandbox, &[("x", "x", "long")], &[]);
    let file = log.file("a.parquet", &[("x", integers([1, 2]))]);
    log.commit(&[log.with_deleted(file, &[2])]);
    assert_contains(&refusal(&sandbox, "t"), "a row that the file does not have");
    let mut vector = std::fs::read(sandbox.path("t/1.bin")).unwrap();
    vector[37] ^= 2;
    sandbox.write("t/1.bin", vector);
    assert_contains(&refusal(&sandbox, "t"), "deletion vector is corrupt");
    log.version += 1;
    log.commit(&[]);
    assert_contains(&refusal(&sandbox, "t"), "lacks the commit 2");
}

#[test]
fn freshness_and_volume_come_from_the_log_without_any_data_file() {
    let mut world = World::on_files();
    let orders = world.table("orders");
    world.model("churn", &[&orders]);
    world.config("[[dataset]]\nsource = 't'\nfreshness = '6h'");
    let mut version = Log::create(&world.sandbox, &[("x", "x", "long")], &[]).version;
    let mut commit = |world: &World, operation: &str, rows: usize| {
        let info = json!({"commitInfo": {"operation": operation, "timestamp": world.now.as_millisecond()}});
        let mut log = Log {
            sandbox: &world.sandbox,
            version,
        };
        log.commit(&[info, add(&format!("{version}.parquet"), rows)]);
        version += 1;
    };
    commit(&world, "WRITE", 1000);
    let scan = world.scan();
    assert!(scan.passed(&orders, "freshness"));
    assert_contains(scan.gap(&orders, "distribution"), "1.parquet");
    assert!(!scan.gap(&orders, "volume").contains("1.parquet"));

    world.wait(7);
    commit(&world, "OPTIMIZE", 1000);
    world.scan();
    assert_eq!(
        world.only_incident().evidence()["evidence"]["signal"],
        "tableLog"
    );

    // The catalog's word must not close what the log opened.
    std::fs::rename(world.sandbox.path("t"), world.sandbox.path("away")).unwrap();
    world.modified(&orders, 0);
    assert_contains(world.scan().gap(&orders, "freshness"), "could not be read");
    std::fs::rename(world.sandbox.path("away"), world.sandbox.path("t")).unwrap();
    commit(&world, "WRITE", 1000);
    assert!(world.scan().passed(&orders, "freshness"));
}
