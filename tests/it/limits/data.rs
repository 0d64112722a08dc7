use std::{
    fs::{self, File},
    io::{Seek, SeekFrom, Write},
    os::unix::fs::symlink,
    sync::Arc,
};

use arrow_array::{ArrayRef, Int64Array, NullArray, RecordBatch};
use arrow_ipc::{
    CompressionType,
    writer::{IpcWriteOptions, StreamWriter},
};
use parquet::{arrow::ArrowWriter, basic::Compression, file::properties::WriterProperties};

use super::capped;
use crate::support::{Sandbox, assert_contains};

const MB: usize = 1 << 20;
const BOMB: &str = "unpacks to over 128 MB plus 2,000 times its size";

#[track_caller]
fn assert_refused_in(sandbox: &Sandbox, cause: &str) {
    assert_contains(
        &capped(sandbox, &["drift", "data", "data"]).exits(2).stderr,
        cause,
    );
}

#[track_caller]
fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("data", bytes);
    assert_refused_in(&sandbox, cause);
}

/// A zstd frame of runs of one byte, each of up to 128 KB.
fn zstd(runs: impl IntoIterator<Item = (u8, usize)>) -> Vec<u8> {
    let block = |(byte, length): (u8, usize)| {
        (u32::from(byte) << 24 | (length as u32) << 3 | 2).to_le_bytes()
    };
    [0x28, 0xb5, 0x2f, 0xfd, 0, 0x38]
        .into_iter()
        .chain(runs.into_iter().flat_map(block))
        .chain([1, 0, 0])
        .collect()
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 {
        vec![value as u8]
    } else {
        [vec![value as u8 | 0x80], varint(value >> 7)].concat()
    }
}

fn column(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter([("x", values)]).unwrap()
}

fn arrow(batch: &RecordBatch, compression: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default()
        .try_with_compression(compression)
        .unwrap();
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

fn replaced(bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    match bytes.windows(old.len()).position(|part| part == old) {
        Some(at) => [
            &bytes[..at],
            new,
            &replaced(&bytes[at + old.len()..], old, new),
        ]
        .concat(),
        None => bytes.to_vec(),
    }
}

/// 1,234 rows in one plain page.
fn parquet() -> Vec<u8> {
    let batch = column(Arc::new(Int64Array::from(vec![7; 1234])));
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false);
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn with_footer(pages: &[u8], footer: &[u8]) -> Vec<u8> {
    [pages, footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

/// A Parquet footer whose schema has these nodes, each a name and a number of children.
fn with_schema(nodes: &[(&str, u64)]) -> Vec<u8> {
    let node = |&(name, children): &(&str, u64)| {
        [
            &[0x48],
            &*varint(name.len() as u64),
            name.as_bytes(),
            &[0x15],
            &varint(2 * children),
            &[0],
        ]
        .concat()
    };
    let start = [vec![0x15, 2, 0x19, 0xfc], varint(nodes.len() as u64)];
    with_footer(
        b"PAR1",
        &start
            .into_iter()
            .chain(nodes.iter().map(node))
            .flatten()
            .collect::<Vec<_>>(),
    )
}

#[test]
fn too_many_columns_are_refused() {
    let each = |cell: fn(usize) -> String| (0..20_001).map(cell).collect::<Vec<_>>().join(",");
    assert_refused(each(|i| format!("c{i}")), "over 20,000 columns");
    assert_refused(
        format!("{{{}}}", each(|i| format!("\"c{i}\":1"))),
        "over 20,000 columns",
    );
    assert_refused(with_schema(&[("root", 1 << 30)]), "over 20,000 columns");
}

#[test]
fn deep_nesting_and_long_parent_names_are_refused() {
    let long = "n".repeat(1001);
    assert_refused("{\"a\":".repeat(100_000), "nested over 64 deep");
    assert_refused(with_schema(&vec![("a", 1); 100_000]), "nested over 64 deep");
    assert_refused(format!("{{\"{long}\":{{\"a\":1}}}}"), "over 1,000 bytes");
    assert_refused(
        with_schema(&[("root", 1), (&long, 1), ("a", 0)]),
        "over 1,000 bytes",
    );
}

#[test]
fn an_endless_record_is_refused() {
    assert_refused(
        zstd(vec![(b'a', MB / 8); 8 * 4096]),
        "the record on line 1 is over 64 MB",
    );
}

#[test]
fn a_record_of_nothing_but_delimiters_is_refused() {
    let commas = [(b'a', 1)].into_iter().chain(vec![(b',', MB / 8); 8 * 17]);
    assert_refused(zstd(commas), "over 16 million delimiters and quotes");
}

#[test]
fn text_that_unpacks_too_far_is_refused() {
    // Each line is an object with one string, of just under a megabyte.
    let single = |text: &str| text.bytes().map(|byte| (byte, 1)).collect::<Vec<_>>();
    let line = [
        single("{\"a\":[\""),
        vec![(b'a', MB / 8); 7],
        single("\"]}\n"),
    ]
    .concat();
    let sandbox = Sandbox::new();
    sandbox.write("data", zstd(line.repeat(200)));
    assert_refused_in(&sandbox, BOMB);
}

#[test]
fn a_parquet_page_that_claims_two_gigabytes_is_refused() {
    let size = |bytes: u64| [vec![0x15], varint(2 * bytes), vec![0x15]].concat();
    let (whole, longer) = (parquet(), size(i32::MAX as u64));
    // The header grows, so the page's first bytes go to keep every offset.
    let mut lying = replaced(&whole, &size(8 * 1234), &longer);
    lying.drain(40..40 + lying.len() - whole.len());
    assert_refused(lying, BOMB);
}

#[test]
fn a_parquet_footer_that_is_or_claims_too_much_is_refused() {
    let whole = parquet();
    let (rest, tail) = whole.split_last_chunk::<8>().unwrap();
    let (pages, footer) =
        rest.split_at(rest.len() - u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize);
    let rows = |rows: u64| [vec![0x16], varint(2 * rows)].concat();
    assert_refused(
        with_footer(pages, &replaced(footer, &rows(1234), &rows(1 << 60))),
        "over 100,000 for each byte",
    );
    assert_refused(
        [rest, &(200 * MB as u32).to_le_bytes(), b"PAR1"].concat(),
        "its footer is longer than the file",
    );

    let sandbox = Sandbox::new();
    let mut sparse = File::create(sandbox.path("data")).unwrap();
    sparse.write_all(pages).unwrap();
    sparse.seek(SeekFrom::Start(1 << 30)).unwrap();
    sparse
        .write_all(&[&(1_u32 << 29).to_le_bytes(), &b"PAR1"[..]].concat())
        .unwrap();
    assert_refused_in(&sandbox, "its footer is over 256 MB");
}

#[test]
fn an_arrow_batch_that_claims_too_much_is_refused() {
    let packed = arrow(
        &column(Arc::new(Int64Array::from(vec![7; 1234]))),
        Some(CompressionType::ZSTD),
    );
    assert_refused(
        replaced(
            &packed,
            &(8 * 1234_u64).to_le_bytes(),
            &(1_u64 << 40).to_le_bytes(),
        ),
        BOMB,
    );
    let nulls = arrow(&column(Arc::new(NullArray::new(1234))), None);
    assert_refused(
        replaced(
            &nulls,
            &1234_u64.to_le_bytes(),
            &(1_u64 << 60).to_le_bytes(),
        ),
        "100,000 for each byte",
    );
}

#[test]
fn a_folder_of_over_a_million_files_is_refused() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("data")).unwrap();
    for i in 0..1000 {
        sandbox.write(&format!("parts/{i}.csv"), "");
        symlink("../parts", sandbox.path(&format!("data/{i}"))).unwrap();
    }
    assert_refused_in(&sandbox, "over 1,000,000 files and folders");
}
