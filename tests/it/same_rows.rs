//! The same rows give the same verdict in any two formats, whichever is the reference. The text is
//! spelled as each tool was seen to write it.

use std::sync::Arc;

use arrow_array::builder::{Int64Builder, MapBuilder, StringBuilder};
use arrow_array::types::Int32Type;
use arrow_array::*;
use parquet::arrow::ArrowWriter;
use serde_json::Value;

use crate::support::Sandbox;

const ROWS: usize = 600;

/// `cells` as the column `c`, beside a column `x` of numbers.
fn parquet(cells: impl Array + 'static) -> Vec<u8> {
    let x: ArrayRef = Arc::new(Float64Array::from_iter_values((0..cells.len()).map(x)));
    let columns = [("c", Arc::new(cells) as ArrayRef, true), ("x", x, true)];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn x(row: usize) -> f64 {
    (row * 37 % 101) as f64 + 0.5
}

fn repeated<T: Clone>(cells: &[T]) -> impl Iterator<Item = T> {
    cells.iter().cloned().cycle().take(ROWS)
}

fn strings(cells: &[Option<&str>]) -> Vec<u8> {
    parquet(StringArray::from_iter(repeated(cells)))
}

/// `header`, then `row` for each cell, with the cell for `{c}`, a number for `{x}` and the row's
/// number for `{n}`.
fn text(header: &str, row: &str, cells: &[&str]) -> Vec<u8> {
    let line = |(i, cell): (usize, &str)| {
        let row = row
            .replace("{x}", &x(i).to_string())
            .replace("{n}", &(i + 1).to_string());
        row.replace("{c}", cell) + "\n"
    };
    (header.to_owned() + &repeated(cells).enumerate().map(line).collect::<String>()).into()
}

fn csv(cells: &[&str]) -> Vec<u8> {
    text("c,x\n", "{c},{x}", cells)
}

fn json(cells: &[&str]) -> Vec<u8> {
    text("", r#"{"c":{c},"x":{x}}"#, cells)
}

fn report(reference: &[u8], current: &[u8]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("a", reference);
    sandbox.write("b", current);
    let run = sandbox.run(&["drift", "a", "b", "--format", "json"]);
    assert_eq!(run.stderr, "");
    run.json()
}

/// Each file against the first, and the first against each.
#[track_caller]
fn assert_agree(files: &[Vec<u8>]) {
    for (i, other) in files.iter().enumerate().skip(1) {
        for (reference, current) in [(&files[0], other), (other, &files[0])] {
            let report = report(reference, current);
            let rows = ["reference", "current"].map(|side| report[side]["rows"].as_u64());
            let columns = report["columns"].as_array().unwrap();
            let judged = columns
                .iter()
                .filter(|column| column["skipped"].is_null())
                .count();
            assert!(
                report["status"] == "ok" && judged == 2,
                "file {i}: {report:#}"
            );
            assert_eq!(rows, [Some(ROWS as u64); 2], "file {i}");
        }
    }
}

#[track_caller]
fn reason(reference: &[u8], current: &[u8]) -> String {
    let report = report(reference, current);
    let reason = report["columns"][0]["reasons"][0].as_str();
    reason.unwrap_or_else(|| panic!("{report:#}")).to_owned()
}

#[test]
fn empty_strings_and_nulls() {
    let typed = strings(&[Some("a"), Some(""), None]);
    let postgres = csv(&["a", "\"\"", ""]);
    assert_agree(&[
        typed.clone(),
        postgres.clone(),
        csv(&["a", "", ""]),
        csv(&["\"a\"", "\"\"", "NA"]),
        text("\"c\",\"x\"\n", "\"{c}\",\"{x}\"", &["a", "", ""]),
        text("c\tx\n", "{c}\t{x}", &["a", "", "\\N"]),
        json(&["\"a\"", "\"\"", "null"]),
    ]);
    let only_nulls = strings(&[Some("a"), None, None]);
    assert_agree(&[
        only_nulls.clone(),
        text("c,x\n", "\"{c}\",{x}", &["a", "", ""]),
    ]);
    // Where both sides tell the two apart, a change from one to the other is drift.
    assert_eq!(reason(&typed, &only_nulls), "67% null, was 33%");
    assert_eq!(reason(&postgres, &only_nulls), "67% null, was 33%");
    assert_eq!(reason(&only_nulls, &postgres), "33% null, was 67%");
}

#[test]
fn labels_that_look_like_nulls_or_have_spaces_or_escapes() {
    let regions = strings(&[Some("NA"), Some("EU"), Some("None"), None]);
    assert_agree(&[
        regions.clone(),
        csv(&["NA", "EU", "None", ""]),
        csv(&["NA", "EU", "None", "NA"]),
    ]);
    assert_agree(&[strings(&[Some("NA"), Some("EU")]), csv(&["NA", "EU"])]);
    assert_agree(&[
        strings(&[Some("a  "), Some(" b")]),
        csv(&["a  ", " b"]),
        csv(&["a", "b"]),
    ]);
    let escaped = text("c\tx\n", "{c}\t{x}", &["a\\\\b", "c\\nd"]);
    assert_agree(&[strings(&[Some("a\\b"), Some("c\nd")]), escaped]);
    let typed_nulls = strings(&[Some("a"), None]);
    assert_eq!(
        reason(&typed_nulls, &strings(&[Some("a"), Some("None")])),
        "0% null, was 50%"
    );
}

#[test]
fn booleans() {
    let typed = parquet(BooleanArray::from_iter(repeated(&[
        Some(true),
        Some(false),
        Some(false),
        None,
    ])));
    let spellings = [
        ["t", "f"],
        ["TRUE", "FALSE"],
        ["1", "0"],
        ["1.0", "0.0"],
        ["Y", "N"],
        ["yes", "no"],
    ];
    let files = spellings.map(|[yes, no]| csv(&[yes, no, no, ""]));
    assert_agree(&[&[typed.clone()][..], &files].concat());
    assert_agree(&[
        strings(&[Some("True"), Some("False")]),
        csv(&["True", "False"]),
    ]);
    assert!(reason(&csv(&["t", "t", "f", ""]), &typed).contains("67%"));
    assert!(reason(&csv(&["Y", "N"]), &csv(&["yes", "no"])).contains("new categories"));
}

#[test]
fn ids_amounts_and_versions() {
    let digits = strings(&[Some("107"), Some("2200"), None]);
    let integers = parquet(Int64Array::from_iter(repeated(&[
        Some(107),
        Some(2200),
        None,
    ])));
    let quoted = json(&["\"107\"", "\"2200\"", "null"]);
    assert_agree(&[digits.clone(), csv(&["107", "2200", ""]), quoted.clone()]);
    assert_agree(&[
        integers.clone(),
        csv(&["107.0", "2200.0", ""]),
        quoted.clone(),
    ]);
    assert_eq!(reason(&digits, &integers), "holds numbers, was labels");
    assert_eq!(report(&quoted, &quoted)["columns"][0]["kind"], "numeric");

    let versions = |cells| text("app_version,x\n", "{c},{x}", cells);
    assert!(reason(&versions(&["2.1", "2.9"]), &versions(&["2.10", "2.9"])).contains("\"2.10\""));
    let quoted = json(&["\"2.9\"", "\"2.10\""]);
    assert_eq!(
        report(&quoted, &quoted)["columns"][0]["kind"],
        "categorical"
    );
}

#[test]
fn dates_as_keys_and_as_numbers() {
    let keys = |cells: &[i32]| parquet(Int32Array::from_iter_values(repeated(cells)));
    let january = keys(&[20_260_105, 20_260_131]);
    assert_agree(&[
        parquet(Date32Array::from_iter_values(repeated(&[20_458, 20_484]))),
        january.clone(),
        csv(&["20260105", "20260131"]),
        strings(&[Some("20260105"), Some("20260131")]),
        json(&["1767571200000", "1769817600000"]),
    ]);
    assert_agree(&[january, keys(&[20_260_201, 20_260_228])]);
    let amounts = keys(&[20_260_105, 20_260_199]);
    assert_eq!(report(&amounts, &amounts)["columns"][0]["kind"], "numeric");
}

#[test]
fn zone_names_clocks_and_durations() {
    let instants = TimestampSecondArray::from_iter_values(repeated(&[1_767_625_200]));
    let zones = [
        " America/New_York",
        ".000 EST",
        " CST",
        "[Europe/Paris]",
        "-05:00[America/New_York]",
    ];
    let mut files = vec![parquet(instants.with_timezone("America/New_York"))];
    files.extend(zones.map(|zone| csv(&[&format!("2026-01-05 10:00:00{zone}")])));
    assert_agree(&files);
    let clocks = parquet(Time64MicrosecondArray::from_iter_values(repeated(&[
        58_800_000_000,
    ])));
    assert_agree(&[clocks, csv(&["16:20:00"]), csv(&["16:20:00.000000"])]);
    assert_agree(&[
        parquet(DurationSecondArray::from_iter_values(repeated(&[
            3600, 180_077,
        ]))),
        csv(&["0 days 01:00:00", "2 days 02:01:17"]),
        csv(&["01:00:00", "50:01:17"]),
        json(&["\"P0DT1H0M0S\"", "\"P2DT2H1M17S\""]),
    ]);
}

#[test]
fn uuids_lists_and_maps() {
    let uuids = FixedSizeBinaryArray::try_from_iter(repeated(&[[0xab; 16], [1; 16]])).unwrap();
    let spelled = [
        "abababab-abab-abab-abab-abababababab",
        "01010101-0101-0101-0101-010101010101",
    ];
    assert_agree(&[parquet(uuids), csv(&spelled)]);

    let lists = |cells: &[Option<Vec<Option<i32>>>]| {
        parquet(ListArray::from_iter_primitive::<Int32Type, _, _>(repeated(
            cells,
        )))
    };
    let typed = lists(&[Some(vec![Some(1)]), Some(vec![]), None]);
    assert_agree(&[
        typed.clone(),
        json(&["[1]", "[]", "null"]),
        csv(&["{1}", "{}", ""]),
    ]);
    for reference in [typed, lists(&[Some(vec![Some(1)])]), json(&["[1, NaN]"])] {
        for current in [lists(&[None]), json(&["null"])] {
            assert!(reason(&reference, &current).contains("null"));
        }
    }

    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    for key in repeated(&["a", "b"]) {
        maps.keys().append_value(key);
        maps.values().append_value(1);
        maps.append(true).unwrap();
    }
    let maps = parquet(maps.finish());
    let objects = json(&[r#"{"a":1}"#, r#"{"b":1}"#]);
    assert_eq!(report(&maps, &objects)["status"], "ok");
    assert_eq!(report(&objects, &maps)["status"], "ok");
}

#[test]
fn numbers_that_differ_by_rounding_or_a_sliver() {
    const BIG: i64 = 6_374_628_540_732_951_412;
    let floats = |cells: &[f64]| parquet(Float64Array::from_iter_values(repeated(cells)));
    assert_agree(&[
        parquet(Int64Array::from(vec![BIG; ROWS])),
        floats(&[BIG as f64]),
        csv(&[&BIG.to_string()]),
    ]);
    let singles = Float32Array::from_iter_values(repeated(&[0.1, 1_234_567.9]));
    assert_agree(&[parquet(singles), csv(&["0.1", "1234567.9"])]);
    let moved = |by: f64| floats(&[1.0, 2.0, 3.0, 4.0, 5.0].map(|value| value + by));
    assert_agree(&[moved(0.0), moved(1e-9), moved(1e-4), moved(-5e-3)]);
    assert_eq!(report(&moved(0.0), &moved(0.3))["status"], "failing");
}

#[test]
fn words_among_numbers_do_not_flip_the_type() {
    let with_words = |words: usize, scale: usize| {
        let cell = |i: usize| {
            if i % 200 < words {
                "T".into()
            } else {
                (i * scale).to_string()
            }
        };
        let cells: Vec<String> = (1..=ROWS).map(|i| cell(i + 50)).collect();
        csv(&cells.iter().map(String::as_str).collect::<Vec<_>>())
    };
    assert_agree(&[with_words(9, 1), with_words(11, 1)]);
    assert!(reason(&with_words(40, 1), &with_words(40, 100)).contains("100 times larger"));
    assert_eq!(
        reason(&with_words(0, 1), &with_words(150, 1)),
        "holds labels, was numbers"
    );
}

#[test]
fn each_writers_quoting_and_layout() {
    let labels = [r#"5" pipe"#, r#""Best" ever"#, "a,b"];
    let escaped = [r#""5\" pipe""#, r#""\"Best\" ever""#, r#""a,b""#];
    let doubled = [r#""5"" pipe""#, r#""""Best"" ever""#, r#""a,b""#];
    let as_json = escaped.map(|cell| format!("{{\n  \"c\": {cell},\n  \"x\": 0\n}}"));
    let items = repeated(&as_json)
        .enumerate()
        .map(|(i, item)| item.replace(": 0", &format!(": {}", x(i))));
    let items: Vec<_> = items.collect();
    assert_agree(&[
        strings(&labels.map(Some)),
        csv(&doubled),
        // Spark, with and without a header.
        csv(&escaped),
        text("", "{c},{x}", &escaped),
        // PostgreSQL's and Hive's text formats.
        text("c\tx\n", "{c}\t{x}", &labels),
        text("", "{c}\u{1}{x}", &labels),
        // R's write.csv and write.table.
        text("\"\",\"c\",\"x\"\n", "\"{n}\",{c},{x}", &doubled),
        text("\"c\" \"x\"\n", "\"{n}\" {c} {x}", &escaped),
        text("\"c\"\t\"x\"\n", "\"{n}\"\t{c}\t{x}", &escaped),
        // A JSON array, on one line and indented, and jq's stream of objects.
        format!("[{}]", items.join(",").replace('\n', "")).into(),
        format!("[\n{}\n]\n", items.join(",\n")).into(),
        items.join("\n").into(),
    ]);
    let aligned = text("c     x\n", " {c}   {x}", &["a", "b"]);
    assert_agree(&[strings(&[Some("a"), Some("b")]), aligned]);
}

#[test]
fn stray_quotes_swallow_no_rows() {
    for delimiter in ["\t", ","] {
        let mut cells = vec!["good"; ROWS];
        cells[100] = "\"so so";
        cells[400] = "about 12\"";
        let row = format!("{{c}}{delimiter}{{x}}");
        let file = text(&format!("c{delimiter}x\n"), &row, &cells);
        assert_agree(&[
            strings(&cells.into_iter().map(Some).collect::<Vec<_>>()),
            file,
        ]);
    }
}

#[test]
fn rows_that_are_null_throughout() {
    let cells: ArrayRef = Arc::new(Int64Array::from_iter(repeated(&[Some(1), Some(2), None])));
    for (names, lines) in [
        (&["a"][..], ["1", "2", ""]),
        (&["a", "b"], ["1,1", "2,2", ","]),
    ] {
        let batch =
            RecordBatch::try_from_iter(names.iter().map(|name| (name, cells.clone()))).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        let typed = writer.into_inner().unwrap();
        let text = text(&(names.join(",") + "\n"), "{c}", &lines);
        assert_eq!(report(&text, &typed)["status"], "ok");
        let report = report(&typed, &text);
        assert_eq!(report["status"], "ok");
        assert_eq!(
            report["current"]["left_out"][0],
            "left out 200 lines without any value"
        );
    }
}

#[test]
fn a_part_of_nan_is_missing_among_labels() {
    let sandbox = Sandbox::new();
    sandbox.write("a.parquet", strings(&[Some("a"), None]));
    sandbox.write(
        "b/0.parquet",
        parquet(Float64Array::from(vec![f64::NAN; ROWS])),
    );
    sandbox.write("b/1.parquet", strings(&[Some("a")]));
    sandbox.run(&["drift", "a.parquet", "b"]).exits(0);
    sandbox.run(&["drift", "b", "a.parquet"]).exits(0);
}

#[test]
fn structs_and_bytes_that_text_cannot_hold_are_no_drift() {
    let objects = json(&[r#"{"a":1,"b":"u"}"#]);
    let bytes = parquet(BinaryArray::from_iter_values(repeated(&[
        &b"\0\xff"[..],
        b"ab",
    ])));
    for (typed, text) in [
        (objects, csv(&["\"{'a': 1, 'b': u}\""])),
        (bytes, csv(&["AP8=", "YWI="])),
    ] {
        assert_eq!(report(&typed, &text)["status"], "ok");
        assert_eq!(report(&text, &typed)["status"], "ok");
    }
}
