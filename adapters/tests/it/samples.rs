//! Samples and streams of rows.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Int64Array, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use arrow_schema::{DataType, Field};
use dataforge_adapters::{
    Error, Labels, NO_TIME, ReadAs, Request, RowBatch, Sample, SampleValues, Sampling, Source,
    Table, TimeRange, label_key,
};
use jiff::Timestamp;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::*;

const ROWS: i64 = 30_000;
const NAMES: [&str; 8] = ["id", "at", "x", "few", "many", "flag", "day", "s.y"];
const MINUTE: i64 = 60_000_000;
const START: i64 = 1_700_000_000_000_000;

/// Every cell follows from its row's id, and every other column has nulls of its own.
fn present(id: i64, every: i64) -> Option<i64> {
    (id % every != 1 && id / 500 % every != 2).then_some(id)
}

fn at(id: i64) -> Option<i64> {
    present(id, 41).map(|id| START + id * MINUTE)
}

fn x(id: i64) -> Option<f64> {
    present(id, 7).map(|id| (id * 7919 % 1000) as f64 / 8.0)
}

fn few(id: i64) -> Option<String> {
    present(id, 5).map(|id| format!("c{}", id * id % 7))
}

fn many(id: i64) -> Option<String> {
    present(id, 11).map(|id| format!("user{}", id * 31 % 20_011))
}

fn flag(id: i64) -> Option<bool> {
    present(id, 13).map(|id| id % 3 == 0)
}

fn day(id: i64) -> Option<i32> {
    present(id, 17).map(|id| 19_000 + (id % 90) as i32)
}

fn nested(id: i64) -> Option<f64> {
    present(id, 19)
        .and(present(id, 23))
        .map(|id| (id % 50) as f64)
}

fn table(ids: std::ops::Range<i64>) -> RecordBatch {
    let ids = || ids.clone();
    let inner = floats(ids().map(|id| present(id, 23).map(|id| (id % 50) as f64)));
    let parent = StructArray::new(
        vec![Field::new("y", DataType::Float64, true)].into(),
        vec![inner],
        Some(ids().map(|id| present(id, 19).is_some()).collect()),
    );
    batch([
        (
            "id",
            Arc::new(Int64Array::from_iter_values(ids())) as ArrayRef,
        ),
        (
            "at",
            Arc::new(TimestampMicrosecondArray::from_iter(ids().map(at))),
        ),
        ("x", floats(ids().map(x))),
        ("few", Arc::new(StringArray::from_iter(ids().map(few)))),
        ("many", Arc::new(StringArray::from_iter(ids().map(many)))),
        ("flag", Arc::new(BooleanArray::from_iter(ids().map(flag)))),
        ("day", Arc::new(Date32Array::from_iter(ids().map(day)))),
        ("s", Arc::new(parent)),
    ])
}

fn text_cells(id: i64) -> [Option<String>; 8] {
    let time = |micros| Timestamp::from_microsecond(micros).unwrap().to_string();
    [
        Some(id.to_string()),
        at(id).map(time),
        x(id).map(|x| x.to_string()),
        few(id),
        many(id),
        flag(id).map(|flag| flag.to_string()),
        day(id).map(|day| time(i64::from(day) * 1440 * MINUTE)[..10].to_owned()),
        nested(id).map(|y| y.to_string()),
    ]
}

fn csv(ids: std::ops::Range<i64>) -> String {
    let line = |id| text_cells(id).map(Option::unwrap_or_default).join(",") + "\n";
    NAMES.join(",") + "\n" + &ids.map(line).collect::<String>()
}

fn json(ids: std::ops::Range<i64>) -> String {
    let line = |id| {
        let value = |text: String| serde_json::from_str(&text).unwrap_or(text.into());
        let pairs = NAMES.into_iter().zip(text_cells(id));
        let pairs = pairs.filter_map(|(name, cell)| Some((name.to_owned(), value(cell?))));
        format!("{}\n", serde_json::Value::Object(pairs.collect()))
    };
    ids.map(line).collect()
}

/// The same rows in several formats, encodings and splits into files.
fn write_layouts(folder: &Path) -> [&'static str; 8] {
    let whole = table(0..ROWS);
    let small_pages = || {
        WriterProperties::builder()
            .set_max_row_group_row_count(Some(7000))
            .set_data_page_row_count_limit(1000)
            .set_dictionary_page_size_limit(20_000)
    };
    let plain = small_pages().set_dictionary_enabled(false).build();
    let second_version = small_pages()
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .build();
    write(folder, "one.parquet", parquet(&whole));
    write(folder, "plain.parquet", parquet_with(&whole, plain));
    write(folder, "v2.parquet", parquet_with(&whole, second_version));
    write(folder, "one.csv", csv(0..ROWS));
    write(folder, "one.jsonl", json(0..ROWS));
    for (i, ids) in [0..11, 11..17_003, 17_003..ROWS].into_iter().enumerate() {
        let part = parquet_with(&table(ids.clone()), small_pages().build());
        write(folder, &format!("parts/{i}.parquet"), &part);
        write(folder, &format!("texts/{i}.csv"), csv(ids.clone()));
        match i {
            1 => write(folder, "mixed/1.csv", csv(ids)),
            _ => write(folder, &format!("mixed/{i}.parquet"), &part),
        }
    }
    [
        "one.parquet",
        "plain.parquet",
        "v2.parquet",
        "one.csv",
        "one.jsonl",
        "parts",
        "texts",
        "mixed",
    ]
}

fn limit(limit: usize) -> Sampling {
    Sampling {
        limit,
        ..Sampling::default()
    }
}

fn window() -> Request {
    let time = |id| Timestamp::from_microsecond(START + id * MINUTE).unwrap();
    Request {
        range: Some(TimeRange {
            start: time(3000),
            end: time(25_000),
        }),
        ..timed("at")
    }
}

fn ids_in_window() -> Vec<i64> {
    (3000..25_000).filter(|&id| at(id).is_some()).collect()
}

fn numbers(sample: &Sample, name: &str) -> Vec<Option<f64>> {
    match &sample.column(name).unwrap().values {
        SampleValues::Numbers { values, .. } => {
            values.iter().map(|&x| (!x.is_nan()).then_some(x)).collect()
        }
        other => panic!("{name} is {other:?}"),
    }
}

fn ids(sample: &Sample) -> Vec<i64> {
    numbers(sample, "id")
        .iter()
        .map(|id| id.unwrap() as i64)
        .collect()
}

/// Each sampled row holds the cells that follow from its id.
fn assert_whole_rows(sample: &Sample, context: &str) {
    let ids = ids(sample);
    assert!(
        ids.is_sorted_by(|a, b| a < b) && ids.len() == sample.rows,
        "{context}"
    );
    let times = |name| match &sample.column(name).unwrap().values {
        SampleValues::Times(times) => times.clone(),
        other => panic!("{name} is {other:?}"),
    };
    let keys = |name| match &sample.column(name).unwrap().values {
        SampleValues::Labels(Labels { codes, levels }) => {
            let key = |&code| Some(levels.get(code as usize)?.key);
            codes.iter().map(key).collect::<Vec<_>>()
        }
        other => panic!("{name} is {other:?}"),
    };
    let key = |label: Option<String>| label.map(|label| label_key(label.as_bytes()));
    let measures = ["x", "s.y"].map(|name| numbers(sample, name));
    let labels = ["few", "many", "flag"].map(keys);
    let times = ["at", "day"].map(times);
    for (row, &id) in ids.iter().enumerate() {
        let midnight = day(id).map(|day| i64::from(day) * 1440 * MINUTE);
        let found = (
            measures.each_ref().map(|column| column[row]),
            labels.each_ref().map(|column| column[row]),
            times.each_ref().map(|column| column[row]),
        );
        let expected = (
            [x(id), nested(id)],
            [few(id), many(id), flag(id).map(|flag| flag.to_string())].map(key),
            [at(id), midnight].map(|time| time.unwrap_or(NO_TIME)),
        );
        assert_eq!(found, expected, "row {id} of {context}");
    }
}

#[tokio::test]
async fn the_same_rows_give_the_same_sample_in_any_format_and_split() {
    let folder = tempfile::tempdir().unwrap();
    let layouts = write_layouts(folder.path());
    for request in [Request::default(), timed("at"), window()] {
        let mut first = None;
        for layout in layouts {
            let context = format!("{layout} with {request:?}");
            let source = Source::parse(layout, folder.path()).unwrap();
            let (profile, sample) = source
                .profile_with_sample(&request, &limit(2000))
                .await
                .unwrap();
            assert_eq!(
                (sample.rows, sample.drawn_from),
                (2000, profile.rows),
                "{context}"
            );
            assert_whole_rows(&sample, &context);
            assert_eq!(
                &ids(&sample),
                first.get_or_insert(ids(&sample)),
                "{context}"
            );
            let named = Sampling {
                columns: Some(vec!["ID".into(), "absent".into()]),
                ..limit(2000)
            };
            let alone = source.rows(&request, &named).await.unwrap();
            assert_eq!(ids(&alone), ids(&sample), "{context}");
            assert_eq!(alone.columns.len(), 1 + request.time_column.iter().len());
        }
        if request.range.is_some() {
            let wanted = ids_in_window();
            assert!(
                first
                    .unwrap()
                    .iter()
                    .all(|id| wanted.binary_search(id).is_ok())
            );
        }
    }
}

#[test]
fn threads_do_not_change_the_sample_and_sampling_does_not_change_the_profile() {
    for bytes in [csv(0..ROWS).into_bytes(), parquet(&table(0..ROWS))] {
        let table = Table::from_bytes("input", &bytes[..]).unwrap();
        let [one, many] = [1, 7].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(threads)
                .build()
                .unwrap();
            pool.install(|| {
                table
                    .counts(&Request::default(), Some(&limit(500)))
                    .unwrap()
            })
        });
        assert_whole_rows(&many.1, "7 threads");
        assert_eq!(format!("{:?}", one.1), format!("{:?}", many.1));
        assert_eq!(many.0, table.profile(&Request::default()).unwrap());
    }
}

#[test]
fn a_small_table_is_sampled_whole_with_its_commonest_label_first() {
    let table = Table::from_bytes("input", &b"c,e\nb,\na,\nNA,\na,\n"[..]).unwrap();
    let sample = table
        .rows(&Request::default(), &Sampling::default())
        .unwrap();
    let SampleValues::Labels(labels) = &sample.columns[0].values else {
        panic!("{sample:?}")
    };
    assert_eq!(labels.codes, [1, 0, Labels::NULL, 0]);
    assert_eq!(labels.levels[0].label.as_deref(), Some("a"));
    assert!(matches!(sample.columns[1].values, SampleValues::Empty));
}

#[test]
fn every_row_is_as_likely_to_be_drawn() {
    let text = (0..1000).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n"));
    let table = Table::from_bytes("input", text.as_bytes()).unwrap();
    let mut drawn = [0.0_f64; 20];
    let mut neighbours = 0;
    for seed in 0..200 {
        let sampling = Sampling { seed, ..limit(100) };
        let ids = ids(&table.rows(&Request::default(), &sampling).unwrap());
        ids.iter().for_each(|&id| drawn[id as usize / 50] += 1.0);
        neighbours += ids.windows(2).filter(|pair| pair[0] + 1 == pair[1]).count();
    }
    let chi_square: f64 = drawn
        .iter()
        .map(|count| (count - 1000.0).powi(2) / 1000.0)
        .sum();
    assert!(chi_square < 44.0, "{drawn:?}");
    assert!((1800..2160).contains(&neighbours), "{neighbours}");
}

#[test]
fn a_wide_table_has_fewer_rows_even_if_its_columns_come_late() {
    let wide: String = (1..128).map(|i| format!(r#","c{i}":1"#)).collect();
    let line = |id| {
        format!(
            "{{\"id\":{id}{}}}\n",
            if id == ROWS - 1 { &wide } else { "" }
        )
    };
    let text: String = (0..ROWS).map(line).collect();
    let table = Table::from_bytes("input", text.as_bytes()).unwrap();
    let (_, sample) = table
        .counts(&Request::default(), Some(&limit(4000)))
        .unwrap();
    assert_eq!((sample.rows, sample.columns.len()), (2000, 128));
    assert_eq!(ids(&sample).len(), 2000);
}

async fn stream(
    source: &Source,
    request: &Request,
    columns: &[(&str, ReadAs)],
) -> Result<Vec<RowBatch>, Error> {
    let columns: Vec<_> = columns
        .iter()
        .map(|&(name, read_as)| (name.to_owned(), read_as))
        .collect();
    let mut batches = Vec::new();
    source
        .stream(request, &columns, |batch| batches.push(batch))
        .await?;
    batches.sort_by_key(|batch| batch.place);
    Ok(batches)
}

#[tokio::test]
async fn a_stream_has_every_row_in_range() {
    let folder = tempfile::tempdir().unwrap();
    let columns = [
        ("id", ReadAs::Key),
        ("X", ReadAs::Number),
        ("flag", ReadAs::Number),
        ("few", ReadAs::Label),
        ("at", ReadAs::Time),
    ];
    for layout in write_layouts(folder.path()) {
        let source = Source::parse(layout, folder.path()).unwrap();
        let mut wanted = ids_in_window().into_iter();
        for batch in stream(&source, &window(), &columns).await.unwrap() {
            for (row, id) in (0..batch.rows).zip(&mut wanted) {
                let number =
                    |i: usize| Some(batch.columns[i].numbers()[row]).filter(|x| !x.is_nan());
                let text = |i: usize| {
                    Some(
                        str::from_utf8(batch.columns[i].text(row)?)
                            .unwrap()
                            .to_owned(),
                    )
                };
                assert_eq!(
                    (
                        text(0),
                        number(1),
                        number(2),
                        text(3),
                        batch.columns[4].times()[row]
                    ),
                    (
                        Some(id.to_string()),
                        x(id),
                        flag(id).map(f64::from),
                        few(id),
                        at(id).unwrap()
                    ),
                    "{layout}"
                );
            }
        }
        assert_eq!(wanted.next(), None, "{layout}");
    }
}

#[tokio::test]
async fn a_stream_joins_on_whole_numbers_and_names_what_it_cannot_read() {
    let folder = tempfile::tempdir().unwrap();
    let early = "7.0,high,2024-01-01\n".repeat(20_000);
    write(
        folder.path(),
        "a.csv",
        format!("id,score,at\n{early}8.5,low,13/01/2024\n"),
    );
    let source = Source::parse("a.csv", folder.path()).unwrap();
    let columns = [("id", ReadAs::Key), ("at", ReadAs::Time)];
    let batches = stream(&source, &timed("at"), &columns).await.unwrap();
    assert_eq!(batches[0].columns[0].text(0), Some(&b"7"[..]));
    assert_eq!(
        batches.iter().map(|batch| batch.rows).sum::<usize>(),
        20_001
    );
    for (column, cause) in [
        ("score", "in `score` is not a number"),
        (
            "label",
            "has no column `label`; its columns are id, score, at",
        ),
    ] {
        let failure = stream(&source, &Request::default(), &[(column, ReadAs::Number)]).await;
        let failure = failure.unwrap_err().to_string();
        assert!(
            failure.contains(cause) && !failure.contains("high"),
            "{failure}"
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn files_that_hang_meet_their_deadline_and_hold_up_no_other() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "quick.csv", "x\n1\n");
    let made = std::process::Command::new("mkfifo")
        .arg(folder.path().join("stuck"))
        .status();
    assert!(made.unwrap().success());
    let request = Request::default();
    let stuck = (0..8).map(|_| read(folder.path(), "stuck?timeout=2s", &request));
    let mut stuck = std::pin::pin!(futures::future::join_all(stuck));
    tokio::select! {
        biased;
        _ = &mut stuck => panic!("the quick file waited"),
        quick = read(folder.path(), "quick.csv", &request) => assert_eq!(quick.unwrap().rows, 1),
    }
    for outcome in stuck.await {
        assert!(
            outcome
                .unwrap_err()
                .to_string()
                .contains("did not finish in 2s")
        );
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_dropped_reading_stops() {
    use std::io::Write;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("endless");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    // Writing fails once the reader has closed the pipe.
    let (opened, has_opened) = tokio::sync::oneshot::channel();
    let writer = std::thread::spawn(move || {
        let mut pipe = std::fs::File::create(path).unwrap();
        opened.send(()).unwrap();
        let start = Instant::now();
        while pipe.write_all(b"1\n").is_ok() {
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "it is still being read"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    let request = Request::default();
    tokio::select! {
        _ = read(folder.path(), "endless", &request) => panic!("the pipe has no end"),
        _ = has_opened => {}
    }
    writer.join().unwrap();
}
