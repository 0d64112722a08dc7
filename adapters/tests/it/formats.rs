//! Every format and type reaches the same counters.

use std::io::Write;
use std::sync::Arc;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use arrow_schema::{DataType, Field};
use dataforge_adapters::{Request, Table};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::support::*;

pub fn typed() -> RecordBatch {
    let inner: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), Some(2), None]));
    let fields = vec![Field::new("x", DataType::Int32, true)];
    let point = StructArray::new(
        fields.into(),
        vec![inner],
        Some(vec![true, false, true].into()),
    );
    batch([
        (
            "price",
            Arc::new(
                Decimal128Array::from(vec![Some(150), None, Some(-25)])
                    .with_precision_and_scale(20, 2)
                    .unwrap(),
            ),
        ),
        ("big", Arc::new(UInt64Array::from(vec![0, 1, u64::MAX]))),
        ("address", Arc::new(UInt32Array::from(vec![0, 1, u32::MAX]))),
        (
            "took",
            Arc::new(DurationMillisecondArray::from(vec![1500, 0, 0])),
        ),
        (
            "tags",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
                Some([Some(1)]),
                None,
                None,
            ])),
        ),
        ("point", Arc::new(point)),
        (
            "kind",
            Arc::new(
                [Some("a"), None, Some("a")]
                    .into_iter()
                    .collect::<DictionaryArray<Int8Type>>(),
            ),
        ),
        (
            "flag",
            Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
        ),
        (
            "at",
            Arc::new(
                TimestampNanosecondArray::from(vec![Some(1), None, Some(2)])
                    .with_timezone("Europe/Oslo"),
            ),
        ),
        ("day", strings(["2024-01-05", "", "2024-01-06"])),
        ("digits", strings(["1", "2", "2"])),
        ("nothing", Arc::new(NullArray::new(3))),
    ])
}

pub fn arrow_file(batch: &RecordBatch, compression: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default()
        .try_with_compression(compression)
        .unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn logical_types_have_the_right_kinds_and_values() {
    let profile = profile(parquet(&typed()));
    let expected = "price numeric 1, big numeric 0, address numeric 0, took numeric 0, tags nested 2, point.x numeric 2, \
                    kind categorical 1, flag categorical 1, at temporal 1, day temporal 1, digits categorical 0, \
                    nothing empty 3";
    assert_eq!(outline(&profile).join(", "), expected);
    assert_eq!(numeric(&profile, "price").grid.edges, [-0.25, 1.5]);
    assert_eq!(
        (numeric(&profile, "big").max, numeric(&profile, "took").max),
        (u64::MAX as f64, 1.5)
    );
    assert_eq!(numeric(&profile, "address").max, f64::from(u32::MAX));
    assert_eq!(labels(&profile, "flag"), [("false", 1), ("true", 1)]);
}

#[test]
fn every_codec_and_arrow_container_gives_one_profile() {
    let (table, expected) = (typed(), profile(parquet(&typed())));
    let (gzip, zstd, brotli) = Default::default();
    for codec in [
        Compression::SNAPPY,
        Compression::LZ4,
        Compression::LZ4_RAW,
        Compression::GZIP(gzip),
        Compression::ZSTD(zstd),
        Compression::BROTLI(brotli),
    ] {
        assert_eq!(
            profile(parquet_with(
                &table,
                WriterProperties::builder().set_compression(codec).build()
            )),
            expected
        );
    }
    for codec in [
        None,
        Some(CompressionType::LZ4_FRAME),
        Some(CompressionType::ZSTD),
    ] {
        assert_eq!(profile(arrow_file(&table, codec)), expected);
    }
    let stream = Table::from_batches(
        "stream",
        &table.schema(),
        [Ok(table.slice(0, 1)), Ok(table.slice(1, 2))],
    );
    assert_eq!(
        stream.unwrap().profile(&Request::default()).unwrap(),
        expected
    );
}

#[test]
fn compressed_text_is_read_to_its_last_member() {
    let (head, tail) = ("x\ty\n1\ta\n", "2\tb\n");
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let expected = profile(format!("{head}{tail}"));
    assert_eq!(profile([gzip(head), gzip(tail)].concat()), expected);
    assert_eq!(profile([zstd(head), zstd(tail)].concat()), expected);
}

#[test]
fn json_lines_are_flattened_and_keep_their_types() {
    let profile = profile(
        r#"{"n": 1, "s": "caf\u00e9", "user": null, "tags": null, "zip": "10115", "mixed": 1}

{"user": {"age": 30, "home": {"ok": true}}, "s": "café", "n": NaN, "tags": [1, {"a": "]"}], "mixed": "x"}
{ "n" : -2.5e1 , "at": "2024-01-05T10:00:00Z", "user": {}, "s": "a\"b" }"#,
    );
    let expected = "n numeric 1, s categorical 0, tags nested 2, zip categorical 2, mixed categorical 1, \
                    user.age numeric 2, user.home.ok categorical 2, at temporal 2";
    assert_eq!(outline(&profile).join(", "), expected);
    assert_eq!(labels(&profile, "s"), [("a\"b", 1), ("café", 2)]);
    assert_eq!(labels(&profile, "mixed"), [("1", 1), ("x", 1)]);
    assert_eq!(numeric(&profile, "n").grid.edges, [-25.0, 1.0]);
}

#[test]
fn a_json_key_may_first_appear_on_the_last_line() {
    let profile = profile("{\"a\": 1}\n".repeat(60_000) + "{\"b\": 2}");
    assert_eq!(outline(&profile), ["a numeric 1", "b numeric 60000"]);
}

#[test]
fn a_file_without_rows_still_has_its_columns() {
    let empty = batch([("a", floats([0.0; 0])), ("b", strings([""; 0]))]);
    for bytes in [
        parquet(&empty),
        arrow_file(&empty, None),
        b"a,b\n".to_vec(),
        b"a,b".to_vec(),
    ] {
        let profile = profile(bytes);
        assert_eq!(
            (profile.rows, outline(&profile).join(", ").as_str()),
            (0, "a empty 0, b empty 0")
        );
    }
}

#[test]
fn every_column_of_a_wide_file_is_counted() {
    let columns = (0..300).map(|i| (format!("c{i}"), floats([f64::from(i)])));
    let profile = profile(parquet(&RecordBatch::try_from_iter(columns).unwrap()));
    assert!((0..300).all(|i| {
        numeric(&profile, &format!("c{i}"))
            .points()
            .eq([(f64::from(i), 1)])
    }));
}
