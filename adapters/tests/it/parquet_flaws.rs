//! Parquet files that a writer got wrong and other readers forgive, and ones that are forged.

use dataforge_adapters::Request;
use parquet::basic::Compression;
use parquet::file::metadata::{
    ColumnChunkMetaDataBuilder, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::*;

fn file(rows: usize, codec: Compression, version: WriterVersion) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_compression(codec)
        .set_writer_version(version)
        .set_data_page_row_count_limit(usize::MAX);
    parquet_with(
        &batch([("x", floats(normals(1, rows)))]),
        properties.build(),
    )
}

fn plain() -> Vec<u8> {
    file(1234, Compression::UNCOMPRESSED, WriterVersion::PARQUET_1_0)
}

/// The pages and the footer.
fn split(file: &[u8]) -> (&[u8], &[u8]) {
    let (rest, tail) = file.split_at(file.len() - 8);
    rest.split_at(rest.len() - u32::from_le_bytes(*tail.first_chunk().unwrap()) as usize)
}

fn with_chunk(
    file: &[u8],
    change: fn(ColumnChunkMetaDataBuilder) -> ColumnChunkMetaDataBuilder,
) -> Vec<u8> {
    let (pages, footer) = split(file);
    let metadata = ParquetMetaDataReader::decode_metadata(footer).unwrap();
    let mut group = metadata.row_group(0).clone();
    group.columns_mut()[0] = change(group.column(0).clone().into_builder())
        .build()
        .unwrap();
    let metadata = ParquetMetaData::new(metadata.file_metadata().clone(), vec![group]);
    let mut file = pages.to_vec();
    ParquetMetaDataWriter::new(&mut file, &metadata)
        .finish()
        .unwrap();
    file
}

/// With the first `old` in the footer replaced.
fn patched(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let (pages, footer) = split(file);
    let at = footer
        .windows(old.len())
        .position(|bytes| bytes == old)
        .unwrap();
    let footer = [&footer[..at], new, &footer[at + old.len()..]].concat();
    [
        pages,
        &footer,
        &(footer.len() as u32).to_le_bytes(),
        b"PAR1",
    ]
    .concat()
}

#[test]
fn flaws_in_a_footer_that_other_readers_forgive_are_mended() {
    let no_dictionary = with_chunk(&plain(), |chunk| chunk.set_dictionary_page_offset(Some(0)));
    let no_row_count = patched(&plain(), &[0x16, 0xa4, 0x13], &[0x16, 0]);
    // The length of a Bloom filter, whose place a list of one empty struct then takes.
    let marked = with_chunk(&plain(), |chunk| {
        chunk
            .set_bloom_filter_offset(Some(1))
            .set_bloom_filter_length(Some(0x1555))
    });
    let foreign_field = patched(&marked, &[0x15, 0xaa, 0x55], &[0x19, 0x1c, 0]);
    for flawed in [no_dictionary, no_row_count, foreign_field] {
        assert_eq!(profile(flawed), profile(plain()));
    }
}

#[test]
fn a_page_is_not_unpacked_past_the_size_that_it_claims() {
    for codec in [
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ] {
        let sound = file(50_000, codec, WriterVersion::PARQUET_2_0);
        assert_eq!(profile(sound).rows, 50_000);
        let mut forged = file(50_000, codec, WriterVersion::PARQUET_1_0);
        // After the magic number and the page's type comes its size, in three bytes.
        forged[7..10].copy_from_slice(&[0x82, 0x80, 0x01]);
        let message = try_profile(forged, &Request::default())
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("unpacks to more than it claims"),
            "{message}"
        );
    }
}
