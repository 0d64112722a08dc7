//! Counting a Parquet file from its pages gives what the Arrow reader gives.

use dataforge_adapters::{Request, TimeRange};
use jiff::Timestamp;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

use crate::table::{batch, profile, table, timed};

pub fn run(input: &[u8]) {
    let Ok(by_page) = profile(input, &Request::default()) else {
        return;
    };
    if !input.starts_with(b"PAR1") || by_page.column("when").is_some() {
        return;
    }
    // Only the Arrow reader can keep the rows of a range.
    let range = Some(TimeRange {
        start: Timestamp::UNIX_EPOCH,
        end: Timestamp::MAX,
    });
    let Ok(by_row) = table("when=2024-01-05/0", input).profile(&Request {
        range,
        ..timed("when")
    }) else {
        return;
    };
    assert_eq!(by_page.rows, by_row.rows);
    for (paged, decoded) in by_page.columns.iter().zip(&by_row.columns) {
        assert_eq!(
            (paged.nulls, &paged.values),
            (decoded.nulls, &decoded.values)
        );
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let file = |style: usize| {
        let properties = WriterProperties::builder()
            .set_writer_version([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0][style & 1])
            .set_dictionary_enabled(style & 2 == 0)
            .set_compression([Compression::UNCOMPRESSED, Compression::SNAPPY][style >> 4])
            .set_statistics_enabled(EnabledStatistics::None)
            .set_offset_index_disabled(true);
        let column = batch().project(&[style >> 2 & 3]).unwrap();
        let mut writer =
            ArrowWriter::try_new(Vec::new(), column.schema(), Some(properties.build())).unwrap();
        writer.write(&column).unwrap();
        writer.into_inner().unwrap()
    };
    (0..20).map(file).collect()
}
